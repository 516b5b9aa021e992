"""Installation, removal and diagnosis of git's pre-push and pre-receive hooks."""

import os
import posixpath
import shlex
import shutil
import subprocess
from pathlib import Path

from wikitool.changeset.builder import load_committed_settings
from wikitool.core.config import Settings
from wikitool.core.errors import CommandError
from wikitool.core.paths import HOOK_MARKER, SETTINGS_FILE, WikiPaths
from wikitool.git.objects import ObjectReader, list_tree_blobs
from wikitool.git.repository import Repository
from wikitool.hooks.launcher import (
    BROKEN_HOOK_MESSAGE,
    MOVED_HOOK_MESSAGE,
    build_launcher_command,
    format_reinstall_step,
)
from wikitool.hooks.pre_push import PRE_PUSH_EXIT_CODE
from wikitool.hooks.pre_receive import FIRST_COMMIT_STEP, PRE_RECEIVE_EXIT_CODE
from wikitool.storage.files import write_atomically

_BROKEN_SERVER_HOOK_MESSAGE = (
    "wikitool: its hook on the remote cannot run, so the push is refused. Tell the admin."
)
_GITLAB_STORAGE_DIRECTORIES = {"@hashed", "@cluster"}


class GitHookScript:
    """A hook script that runs wikitool, and then the hook that was previously at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._previous_path = path.with_name(f"{path.name}.before-wikitool")

    @property
    def is_managed(self) -> bool:
        return self.path.is_file() and HOOK_MARKER.encode() in self.path.read_bytes()

    def build_script(self, command: str, *, refusal_exit_code: int, error_message: str) -> bytes:
        """Return the script. An unexpected exit code prints `error_message` and refuses."""
        return os.fsencode(f"""#!/bin/sh
# Written by `wikitool hooks install`; `wikitool hooks remove` undoes it.
updates=$(cat)
feed() {{ [ -z "$updates" ] || printf '%s\\n' "$updates"; }}
feed | {command} "$@"
case $? in 0) ;; {refusal_exit_code}) exit 1;; *) echo '{error_message}' >&2; exit 1;; esac
[ ! -x "$0.before-wikitool" ] || feed | {self._build_previous_command()} "$@"
""")

    def require_inside(self, *allowed_directories: Path | str) -> None:
        """Raise `CommandError` unless the hook is under one of `allowed_directories`."""
        directory = self.path.parent
        if not any(directory.resolve().is_relative_to(allowed) for allowed in allowed_directories):
            raise CommandError(
                f"git's hooks are in {directory}, which other repositories may share",
                "Set `git config core.hooksPath` to a directory inside this repository, "
                "then try again.",
            )

    def write(self, script: bytes) -> bool:
        """Install `script`, backing up an unmanaged hook. Return whether the file changed."""
        if self._is_unmanaged():
            self._back_up_previous()
        if os.access(self.path, os.X_OK) and self.path.read_bytes() == script:
            return False
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, script)
        self.path.chmod(0o755)
        return True

    def remove(self) -> bool:
        """Restore the previous hook, if any. Return whether wikitool's hook was installed."""
        if not self.is_managed:
            return False
        if os.path.lexists(self._previous_path):
            self._previous_path.replace(self.path)
        else:
            self.path.unlink()
        return True

    def diagnose(self, script: bytes, target: str) -> str | None:
        """Return how the file differs from `script`, with the command that reinstalls `target`."""
        if not self.is_managed:
            return f"missing; {format_reinstall_step(target)}"
        if not os.access(self.path, os.X_OK):
            return f"disabled: {self.path} is not executable; {format_reinstall_step(target)}"
        if self.path.read_bytes() != script:
            return f"{MOVED_HOOK_MESSAGE}; {format_reinstall_step(target)}"
        return None

    def _is_unmanaged(self) -> bool:
        return os.path.lexists(self.path) and not self.is_managed

    def _back_up_previous(self) -> None:
        if os.path.lexists(self._previous_path):
            raise CommandError(
                f"both {self.path} and {self._previous_path.name} are other tools' hooks",
                "Merge them into one, then try again.",
            )
        self.path.rename(self._previous_path)

    def _build_previous_command(self) -> str:
        """Source a shell script under its original name, since hook managers dispatch on `$0`."""
        previous_path = self.path if self._is_unmanaged() else self._previous_path
        text = previous_path.read_bytes() if previous_path.is_file() else b""
        first_line = text.partition(b"\n")[0].decode(errors="replace")
        interpreter = first_line.removeprefix("#!").strip()
        if first_line.startswith("#!") and interpreter.endswith(("/sh", " sh", "bash")):
            return f'{interpreter} -c \'. "$0.before-wikitool"\' "$0"'
        return '"$0.before-wikitool"'


def is_pre_push_installed(wiki_paths: WikiPaths) -> bool:
    return _locate_pre_push(wiki_paths).is_managed


def install_pre_push(wiki_paths: WikiPaths) -> list[str]:
    """Install the hook, and return the paths that changed."""
    hook = _locate_pre_push(wiki_paths)
    hook.require_inside(wiki_paths.worktree_root, Repository(wiki_paths).common_dir)
    changed = hook.write(_build_pre_push_script(wiki_paths, hook))
    return [os.path.relpath(hook.path, wiki_paths.root)] if changed else []


def remove_pre_push(wiki_paths: WikiPaths) -> list[str]:
    hook = _locate_pre_push(wiki_paths)
    return [os.path.relpath(hook.path, wiki_paths.root)] if hook.remove() else []


def diagnose_pre_push(wiki_paths: WikiPaths) -> list[str]:
    """Return the problems that keep the installed hook from working."""
    hook = _locate_pre_push(wiki_paths)
    if problem := hook.diagnose(_build_pre_push_script(wiki_paths, hook), "git"):
        return [problem]
    if wiki_paths.prefix or not wiki_paths.is_wiki:
        return []
    update = f"HEAD {'1' * 40} refs/heads/sample {'0' * 40}\n"
    result = subprocess.run(
        [hook.path, "sample", "sample"],
        input=update,
        capture_output=True,
        text=True,
        cwd=wiki_paths.worktree_root,
    )
    if "refused by" in result.stderr:
        return []
    return [f"unexpected response to a sample push: {result.stderr.strip()[-300:]}"]


def install_pre_receive() -> list[str]:
    """Install the hook in the current bare repository, and return the paths that changed."""
    repo = _open_bare_repository()
    hook = _locate_pre_receive(repo)
    hook.require_inside(repo.common_dir)
    changed = hook.write(_build_pre_receive_script(repo, hook))
    return [os.path.relpath(hook.path)] if changed else []


def remove_pre_receive() -> list[str]:
    hook = _locate_pre_receive(_open_bare_repository())
    return [os.path.relpath(hook.path)] if hook.remove() else []


def diagnose_pre_receive() -> list[str]:
    repo = _open_bare_repository()
    hook = _locate_pre_receive(repo)
    if problem := hook.diagnose(_build_pre_receive_script(repo, hook), "server"):
        return [problem]
    if repo.hooks_dir is None and not _is_gitlab_repository(repo):
        return ["disabled: core.hooksPath is empty; run `git config --unset core.hooksPath`"]
    return _run_pre_receive_sample(repo, hook)


def list_server_warnings() -> list[str]:
    """Return the reasons why the server would refuse even an approved change."""
    repo = _open_bare_repository()
    tip = repo.resolve_commit("HEAD")
    if tip is None:
        return [f"the default branch does not exist, so every push is refused. {FIRST_COMMIT_STEP}"]
    with ObjectReader(repo) as objects:
        settings, error_message = load_committed_settings(
            objects, tip, _find_wiki_prefix(repo), Settings()
        )
    if settings.approval != "signed":
        cause = error_message or f'the default branch\'s {SETTINGS_FILE} lacks approval = "signed"'
        return [
            f"{cause}, so no change that needs a review can be pushed. "
            "Remove this hook, publish that setting with its signers, and install the hook again."
        ]
    if not shutil.which("ssh-keygen"):
        return ["ssh-keygen is not installed, so no approval can be checked. Install OpenSSH."]
    return []


def _locate_pre_push(wiki_paths: WikiPaths) -> GitHookScript:
    """Fall back to the default directory if this shell disables hooks; other shells use it."""
    repo = Repository(wiki_paths)
    return GitHookScript((repo.hooks_dir or repo.common_dir / "hooks") / "pre-push")


def _build_pre_push_script(wiki_paths: WikiPaths, hook: GitHookScript) -> bytes:
    command = f"{build_launcher_command()} git {shlex.quote(wiki_paths.prefix or '.')}"
    return hook.build_script(
        command, refusal_exit_code=PRE_PUSH_EXIT_CODE, error_message=BROKEN_HOOK_MESSAGE
    )


def _open_bare_repository() -> Repository:
    repo = Repository()
    if not repo.is_bare():
        raise CommandError(
            "the current directory is not a bare git repository",
            "Run the command on the server, in the repository that the wiki is pushed to.",
        )
    return repo


def _is_gitlab_repository(repo: Repository) -> bool:
    return not _GITLAB_STORAGE_DIRECTORIES.isdisjoint(repo.common_dir.resolve().parts)


def _locate_pre_receive(repo: Repository) -> GitHookScript:
    if _is_gitlab_repository(repo):
        # Gitaly overrides core.hooksPath for each push, so nothing in hooks/ ever runs.
        return GitHookScript(repo.common_dir / "custom_hooks" / "pre-receive.d" / "wikitool")
    directory = repo.hooks_dir or repo.common_dir / "hooks"
    main_hook = GitHookScript(directory / "pre-receive")
    # Gitea and Forgejo regenerate the main hook, which runs each file in pre-receive.d.
    is_dispatcher = main_hook.path.is_file() and b".d/" in main_hook.path.read_bytes()
    if is_dispatcher and (directory / "pre-receive.d").is_dir() and not main_hook.is_managed:
        return GitHookScript(directory / "pre-receive.d" / "wikitool")
    return main_hook


def _build_pre_receive_script(repo: Repository, hook: GitHookScript) -> bytes:
    command = f"{build_launcher_command()} server {shlex.quote(_find_wiki_prefix(repo) or '.')}"
    return hook.build_script(
        command, refusal_exit_code=PRE_RECEIVE_EXIT_CODE, error_message=_BROKEN_SERVER_HOOK_MESSAGE
    )


def _find_wiki_prefix(repo: Repository) -> str:
    """Return the wiki's directory with a trailing slash, or an empty string for the root.

    It is written into the hook script, so that a push cannot change it.
    """
    if repo.resolve_commit("HEAD") is None:
        return ""
    paths = list_tree_blobs(repo, "HEAD", "")
    settings_paths = [path for path in paths if posixpath.basename(path) == SETTINGS_FILE]
    if SETTINGS_FILE in settings_paths or not settings_paths:
        return ""
    if len(settings_paths) > 1:
        raise CommandError(
            f"this repository contains {len(settings_paths)} wikis, but the hook supports one",
            "Move each wiki to a separate repository.",
        )
    return settings_paths[0].removesuffix(SETTINGS_FILE)


def _run_pre_receive_sample(repo: Repository, hook: GitHookScript) -> list[str]:
    branch = repo.get_head_ref()
    null_id = "0" * len(repo.empty_tree)
    deletion = f"{repo.resolve_commit('HEAD') or null_id} {null_id} {branch}\n"
    result = subprocess.run(
        [hook.path], input=os.fsencode(deletion), capture_output=True, cwd=repo.common_dir
    )
    stderr = result.stderr.decode(errors="replace").strip()
    if result.returncode and "refused by" in stderr:
        return []
    return [f"unexpected response to a sample push: {stderr[-300:]}"]
