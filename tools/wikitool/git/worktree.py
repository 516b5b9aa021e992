"""Converts between the work tree and git trees, and commits them.

Files are staged in a temporary index. The user's index changes only when the branch moves.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from unicodedata import normalize

from wikitool.core.errors import CommandError
from wikitool.core.paths import STATE_DIRECTORY, WikiPaths, is_editor_session_file, is_markdown
from wikitool.core.text import fold_case
from wikitool.git.objects import GITLINK_MODE, diff_trees, redirect_object_writes
from wikitool.git.process import (
    GIT_ERROR_NEXT_STEP,
    MAX_PATH_ARGUMENTS,
    Environment,
    build_pathspecs,
    format_git_error,
    join_with_nul,
)
from wikitool.git.repository import CachedIndex, Repository


def get_status(repo: Repository, *, untracked: bool = True) -> dict[str, str]:
    """Return `Repository.get_status` for the wiki's files, with paths relative to its root."""
    prefix = repo.wiki_paths.prefix
    return {
        path.removeprefix(prefix): status
        for path, status in repo.get_status(prefix, untracked=untracked).items()
        if not path.startswith(f"{prefix}{STATE_DIRECTORY}/")
        and not (status == "??" and is_editor_session_file(path))
    }


def list_ignored_artifacts(repo: Repository) -> set[str]:
    """Return the modified files that are tracked but ignored. Publish and sync skip them."""
    artifacts = _list_tracked_artifacts(repo, {})
    return artifacts.intersection(repo.get_status(repo.wiki_paths.prefix)) if artifacts else set()


def write_worktree_tree(repo: Repository, head: str | None, *, run_hooks: bool = False) -> str:
    """Write the tree of `head` with the wiki's directory as on disk, minus incidental changes."""
    with repo.create_temporary_directory() as directory:
        index_path, signature = directory / "index", _get_index_signature(repo)
        env = {"GIT_INDEX_FILE": str(index_path)}
        matches_user_index = _initialize_index(repo, head, env)
        if repo.get_config_bool("core.ignorecase", default=False):
            _unstage_case_renames(repo, env)
        _stage_wiki_files(repo, env)
        if incidental_paths := _find_incidental_changes(repo, head, env):
            _reset_paths(repo, incidental_paths, "--no-refresh", head or repo.empty_tree, env=env)
        if run_hooks:
            _run_hook(repo, "pre-commit", env=env)
        tree = repo.git.read_text("write-tree", env=env)
        if matches_user_index:
            mtime_ns = index_path.stat().st_mtime_ns
            repo.cached_index = CachedIndex(tree, index_path.read_bytes(), mtime_ns, signature)
        return tree


@contextmanager
def open_worktree_tree(wiki_paths: WikiPaths) -> Iterator[tuple[Repository, str]]:
    """Yield a repository and the work tree's tree, whose objects exist only within the block.

    The caller holds the workspace lock.
    """
    repo = Repository(wiki_paths)
    with repo.create_temporary_directory() as directory:
        redirect_object_writes(repo, directory)
        yield repo, write_worktree_tree(repo, repo.resolve_commit("HEAD"))


def export_files(
    repo: Repository, tree: str, paths: Collection[str], directory: Path
) -> dict[str, Path | None]:
    """Check `paths` out of `tree` into `directory`, with git's filters and file modes.

    A path that is not in `tree` maps to None. Submodules and files outside a sparse checkout are
    omitted.
    """
    if not paths:
        return {}
    env = {"GIT_INDEX_FILE": str(directory / "index")}
    # Unlike read-tree, reset sets skip-worktree on the entries outside a sparse checkout.
    _reset_paths(repo, [""], "--no-refresh", tree, env=env)
    tree_paths, exportable_paths = set(), set()
    pathspecs = build_pathspecs(paths) if len(paths) <= MAX_PATH_ARGUMENTS else []
    for row in repo.git.read_fields("ls-files", "-z", "-t", "--stage", "--", *pathspecs, env=env):
        entry, _, path = row.partition("\t")
        tag, mode, *_ = entry.split()
        tree_paths.add(path)
        if tag != "S" and mode != GITLINK_MODE:
            exportable_paths.add(path)
    files = {path: directory / "files" / path for path in paths if path in exportable_paths}
    options = (f"--prefix={directory}/files/", "-z", "--stdin")
    repo.git.run("checkout-index", *options, stdin=join_with_nul(files), env=env)
    missing = [path for path in paths if path not in tree_paths and not _is_directory(repo, path)]
    return dict.fromkeys(missing) | files


def find_case_renames(worktree_root: str, tracked: Collection[str]) -> list[str]:
    """Return the `tracked` paths of which a component has a different letter case on disk."""
    renamed_prefixes = []
    for directory, names in _group_names_by_directory(tracked).items():
        disk_names = _list_normalized_names(os.path.join(worktree_root, directory))
        # Two tracked names that differ only in case share one file, which is not a rename.
        untracked_names = set(map(fold_case, disk_names - names))
        for name in names - disk_names:
            if fold_case(name) in untracked_names and normalize("NFC", name) not in disk_names:
                renamed_prefixes.append(os.path.join(directory, name, ""))
    return [path for path in tracked if f"{path}/".startswith(tuple(renamed_prefixes))]


def run_commit_msg_hook(repo: Repository, message: str) -> str:
    """Return `message` after the user's commit-msg hook has edited it."""
    if not repo.has_hook("commit-msg"):
        return message
    with repo.create_temporary_directory() as directory:
        message_path = directory / "message"
        message_path.write_bytes(os.fsencode(message + "\n"))
        _run_hook(repo, "commit-msg", "--", str(message_path), env={})
        return os.fsdecode(message_path.read_bytes()).strip()


def require_identity(repo: Repository) -> None:
    if repo.config.get("user.name") and repo.config.get("user.email"):
        return
    for variable in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
        if repo.git.try_run("var", variable).returncode:
            raise CommandError(
                "git has no identity to commit with",
                'Run `git config user.name "NAME"` and `git config user.email "ADDRESS"`, '
                "then try again.",
            )


def get_commit_identity(repo: Repository) -> str:
    """Return each name and email address that git could put in a commit, one per line."""
    env = repo.git.env
    values = [env.get("EMAIL")]
    for role, field in product(("user", "author", "committer"), ("name", "email")):
        values += [repo.config.get(f"{role}.{field}"), env.get(f"GIT_{role}_{field}".upper())]
    return "\n".join(filter(None, values))


def create_commit(
    repo: Repository, tree: str, parents: Collection[str | None], message: str, *, sign: bool = True
) -> str:
    """Create a commit without moving a ref. It is signed if `sign` and `commit.gpgSign` are set."""
    options = [option for parent in parents if parent for option in ("-p", parent)]
    is_signed = sign and repo.get_config_bool("commit.gpgsign", default=False)
    if is_signed:
        options.append("-S")
    stdin = os.fsencode(message + "\n")
    output = repo.git.run("commit-tree", *options, tree, stdin=stdin, allow_prompt=is_signed)
    commit = output.decode().strip()
    if repo.cached_index and repo.cached_index.tree == tree:
        repo.cached_index = repo.cached_index._replace(commit=commit)
    return commit


def move_branch(
    repo: Repository, branch: str, old: str | None, new: str, extra_paths: Collection[str] = ()
) -> None:
    """Move `branch` from `old` to `new`, and reset the wiki and `extra_paths` in the index.

    This is idempotent, and does nothing if another process has moved `branch` elsewhere.
    """
    if not _update_branch_ref(repo, branch, old, new):
        return
    if branch == repo.branch:
        if not _install_cached_index(repo, new):
            # --refresh and write-tree spare later commands from hashing these files again.
            _reset_paths(repo, [repo.wiki_paths.prefix, *extra_paths], "--refresh", env={})
            repo.git.try_run("write-tree")
        if os.path.exists(f"{repo.working_directory}/.gitmodules"):
            _create_submodule_directories(repo, old, new)
    # `git commit` does this too. Without it, loose objects are never packed.
    if repo.get_config_bool("maintenance.auto", default=True):
        repo.git.try_run("maintenance", "run", "--auto", "--quiet")


def _initialize_index(repo: Repository, head: str | None, env: Environment) -> bool:
    """Fill the index that `env` names with `head`. Return whether the user's index equals it."""
    if not (head and _is_index_reusable(repo)):
        repo.git.run("read-tree", head or "--empty", env=env)
        return False
    # A copy retains the stat data of unchanged files, so that they are not hashed again.
    shutil.copy2(repo.git_dir / "index", env["GIT_INDEX_FILE"])
    options = ("--cached", "--quiet", "--ignore-submodules=none")
    if repo.git.try_run("diff-index", *options, head, "--", env=env).returncode == 0:
        return True
    _reset_paths(repo, [""], "--no-refresh", head, env=env)
    return False


def _is_index_reusable(repo: Repository) -> bool:
    """Whether no entry is assume-unchanged or skip-worktree. Raise on unmerged entries."""
    tags = {row[:1] for row in repo.git.run("ls-files", "-z", "-v").split(b"\0")[:-1]}
    if tags & {b"M", b"m"}:
        raise CommandError(
            "some files have unresolved merge conflicts",
            "Resolve them and `git add` them; try again.",
        )
    return tags == {b"H"}


def _get_index_signature(repo: Repository) -> tuple[int, ...]:
    """Return a value that changes whenever git writes the user's index."""
    try:
        status = os.stat(repo.git_dir / "index")
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _install_cached_index(repo: Repository, commit: str) -> bool:
    """Replace the user's index with the cached one, which spares git a scan of all files.

    Return False unless the cached index matches `commit` and the user's index is unchanged.
    """
    cached = repo.cached_index
    if cached is None or cached.commit != commit:
        return False
    index_path, lock_path = repo.git_dir / "index", repo.git_dir / "index.lock"
    with repo.create_temporary_directory() as directory:
        temporary_path = directory / "index"
        try:
            temporary_path.write_bytes(cached.content)
            os.utime(temporary_path, ns=(cached.mtime_ns, cached.mtime_ns))
            shutil.copymode(index_path, temporary_path)
            os.link(temporary_path, lock_path)  # acquires git's lock with the content in place
        except OSError:
            return False
        if _get_index_signature(repo) != cached.original_signature:
            lock_path.unlink()
            return False
        lock_path.replace(index_path)
    return True


def _reset_paths(repo: Repository, paths: Collection[str], *args: str, env: Environment) -> None:
    stdin = join_with_nul(build_pathspecs(paths))
    options = ("-q", "--pathspec-from-file=-", "--pathspec-file-nul")
    repo.git.run("reset", *options, *args, stdin=stdin, env=env)


def _unstage_case_renames(repo: Repository, env: Environment) -> None:
    """Remove these files from the index, so that `git add` stages them under their new names."""
    pathspecs = build_pathspecs([repo.wiki_paths.prefix])
    tracked = repo.git.read_fields("ls-files", "-z", "--", *pathspecs, env=env)
    if paths := find_case_renames(repo.working_directory, tracked):
        stdin = join_with_nul(paths)
        repo.git.run("update-index", "--force-remove", "-z", "--stdin", stdin=stdin, env=env)


def _stage_wiki_files(repo: Repository, env: Environment) -> None:
    overrides = ("-c", "core.fsmonitor=false", "-c", "core.ignoreStat=false")
    pathspecs = build_pathspecs([repo.wiki_paths.prefix])
    result = repo.git.try_run(*overrides, "add", "-A", "--", *pathspecs, env=env)
    # In a sparse checkout, exit code 1 means that only new files outside it were skipped.
    if result.returncode and not (result.returncode == 1 and repo.is_sparse()):
        raise repo.git.build_error(result)


def _find_incidental_changes(repo: Repository, head: str | None, env: Environment) -> set[str]:
    """Return the staged nested work trees, outdated submodules, and machine-local files."""
    options = ("--cached", "-z", "--no-renames", "--diff-filter=AM", "--ignore-submodules=none")
    fields = repo.git.read_fields("diff-index", *options, head or repo.empty_tree, env=env)
    incidental_paths, modified_paths = set(), set()
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, object_id, status = header.split()
        if mode == GITLINK_MODE:
            if _is_nested_worktree(repo, path) or _is_submodule_behind(repo, head, path, object_id):
                incidental_paths.add(path)
        elif status == "A" and is_editor_session_file(path):
            incidental_paths.add(path)
        elif status == "M" and not is_markdown(path):
            modified_paths.add(path)
    if modified_paths:
        incidental_paths |= modified_paths & _list_tracked_artifacts(repo, env)
    return incidental_paths


def _list_tracked_artifacts(repo: Repository, env: Environment) -> set[str]:
    """Return the tracked, ignored files. A force-added page is content, so it is excluded."""
    options = ("-z", "--cached", "--ignored", "--exclude-standard")
    pathspecs = build_pathspecs([repo.wiki_paths.prefix])
    paths = repo.git.read_fields("ls-files", *options, "--", *pathspecs, env=env)
    return {path for path in paths if not is_markdown(path)}


def _is_nested_worktree(repo: Repository, path: str) -> bool:
    """Whether `path` is another work tree of this repository, as `claude -w` creates."""
    options = ("--path-format=absolute", "--git-common-dir")
    return Path(repo.git.read_text("-C", path, "rev-parse", *options)) == repo.common_dir


def _is_submodule_behind(repo: Repository, head: str | None, path: str, commit: str) -> bool:
    """Whether the submodule at `path` is at a `commit` that an ancestor of `head` recorded."""
    if head is None:
        return False
    options = ("--format=%H", "-1", "-m", "--no-patch", f"--find-object={commit}")
    overrides = ("--no-show-signature", "--ignore-submodules=none")
    pathspecs = build_pathspecs([path])
    return bool(repo.git.read_text("log", *options, *overrides, head, "--", *pathspecs))


def _create_submodule_directories(repo: Repository, old: str | None, new: str) -> None:
    """git reports a submodule without a directory as deleted."""
    for entry in diff_trees(repo, old, new, renames=False):
        if entry.mode == GITLINK_MODE != entry.old_mode:
            repo.git.try_run("checkout-index", "--", entry.path)


def _update_branch_ref(repo: Repository, branch: str, old: str | None, new: str) -> bool:
    """Return False if another process has moved `branch` to a commit other than `new`."""
    ref = f"refs/heads/{branch}"
    result = repo.git.try_run("update-ref", "-m", "wikitool", ref, new, old or "")
    if result.returncode == 0:
        return True
    current = repo.resolve_commit(ref)
    if current == old != new:
        error_message = f"git cannot move {branch}: {format_git_error(result)}"
        raise CommandError(error_message, GIT_ERROR_NEXT_STEP)
    return current == new


def _run_hook(repo: Repository, name: str, *args: str, env: Environment) -> None:
    if not repo.has_hook(name):
        return
    arguments = ("hook", "run", "--ignore-missing", name, *args)
    result = repo.git.try_run(*arguments, env=env, allow_prompt=True)
    if result.returncode:
        raise CommandError(
            f"git's {name} hook failed: {format_git_error(result)}",
            "Fix the error that the hook reports, then try again.",
        )


def _group_names_by_directory(paths: Collection[str]) -> dict[str, set[str]]:
    names_by_directory: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            if name in names_by_directory[path]:
                break
            names_by_directory[path].add(name)
    return names_by_directory


def _list_normalized_names(directory: str) -> set[str]:
    """Return the entries of `directory` in Unicode NFC, as git stores them on macOS."""
    if not os.path.isdir(directory):
        return set()
    return {normalize("NFC", name) for name in os.listdir(directory)}


def _is_directory(repo: Repository, path: str) -> bool:
    return Path(repo.working_directory, path).is_dir(follow_symlinks=False)
