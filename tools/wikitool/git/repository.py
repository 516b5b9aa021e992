"""`Repository`: typed queries of a git repository's layout, configuration, history and files."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths, find_wiki_paths
from wikitool.core.text import escape_unprintable
from wikitool.git.process import (
    Environment,
    GitProcess,
    build_git_environment,
    build_pathspecs,
    join_with_nul,
    split_at_nul,
)

SANDBOX_NEXT_STEP = (
    "Run wikitool by itself, with no pipe or chain. If that fails too, stop and tell your user. "
    "They run `wikitool hooks check`, which tells how to make the exception."
)

_OPERATIONS_BY_DIRECTORY = {"rebase-merge": "rebase", "rebase-apply": "rebase"}
_OPERATIONS_BY_REF = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class CachedIndex(NamedTuple):
    """A copy of an index without staged changes, after `tree` was staged in the copy."""

    tree: str
    content: bytes
    mtime_ns: int  # git rehashes the entries that are not older than their index
    original_signature: tuple[int, ...]  # the stat signature of the index that was copied
    commit: str | None = None  # the commit that was created from `tree`


class _Layout(NamedTuple):
    git_dir: Path
    common_dir: Path
    is_shallow: bool


class Repository:
    """The repository of the wiki at `wiki_paths`, or else the one of the current directory.

    The latter may be bare. Paths are relative to the work-tree root, and a directory matches all
    files under it. `env` replaces the default environment of git.
    """

    def __init__(self, wiki_paths: WikiPaths | None = None, env: Environment | None = None) -> None:
        self._wiki_paths = wiki_paths
        if env is None:
            in_pre_receive = wiki_paths is None and "GIT_QUARANTINE_PATH" in os.environ
            env = build_git_environment(keep_quarantine=in_pre_receive)
        # git runs at the work-tree root, so that paths do not depend on the current directory.
        self.working_directory = wiki_paths.worktree_root if wiki_paths else _find_root(env)
        # Only the modules of the `git` package may use these two.
        self.git = GitProcess(self.working_directory, env, self.require_writable)
        self.cached_index: CachedIndex | None = None

    # Layout

    @property
    def wiki_paths(self) -> WikiPaths:
        assert self._wiki_paths, "this operation requires a work tree"
        return self._wiki_paths

    @property
    def git_dir(self) -> Path:
        return self._layout.git_dir

    @property
    def common_dir(self) -> Path:
        """The main work tree's git directory, which contains the objects, refs and config."""
        return self._layout.common_dir

    @property
    def is_shallow(self) -> bool:
        return self._layout.is_shallow

    @cached_property
    def hooks_dir(self) -> Path | None:
        """None if an empty `core.hooksPath` disables hooks, as in Gemini CLI's shell."""
        if "core.hookspath" not in self.config:
            return self.common_dir / "hooks"
        if not self.config["core.hookspath"]:
            return None
        path = self.git.read_text("rev-parse", "--path-format=absolute", "--git-path", "hooks")
        return Path(path)

    def exists(self) -> bool:
        return self.git.try_run("rev-parse", "--git-dir").returncode == 0

    def is_bare(self) -> bool:
        return self.git.try_read_text("rev-parse", "--is-bare-repository") == "true"

    def is_sparse(self) -> bool:
        return self.get_config_bool("core.sparsecheckout", default=False)

    def initialize(self, *, bare: bool = False) -> None:
        """Run `git init`. The branch is `main` unless `init.defaultBranch` is set."""
        options = ["--bare"] if bare else []
        if "init.defaultbranch" not in self.config:
            options.append("--initial-branch=main")
        self.git.run("init", "--quiet", *options)
        del self.config

    def require_no_operation(self) -> None:
        """Raise if a merge, rebase, cherry-pick or revert is in progress."""
        if operation := self._find_operation_in_progress():
            raise CommandError(
                f"a {operation} is under way",
                f"Finish it, or run `git {operation} --abort`; then try again.",
            )

    def require_writable(self) -> None:
        for directory in (self.git_dir, self.common_dir):
            if not os.access(directory, os.W_OK):
                raise CommandError(
                    f"{escape_unprintable(str(directory))} is read-only, "
                    "as a sandbox such as Codex's makes it",
                    SANDBOX_NEXT_STEP,
                )

    @contextmanager
    def create_temporary_directory(self) -> Iterator[Path]:
        """In a wiki, the directory is on its file system, and the caller must hold its lock."""
        parent = self._wiki_paths.get_state_path("") if self._wiki_paths else None
        with TemporaryDirectory(prefix="scratch-", dir=parent) as directory:
            yield Path(directory)

    # Configuration

    @cached_property
    def config(self) -> dict[str, str]:
        """The last value of each key. Section and variable names are in lower case."""
        return parse_config(self.git.read_fields("config", "--list", "-z"))

    def get_config_bool(self, key: str, *, default: bool) -> bool:
        if key not in self.config:
            return default
        return self.git.read_text("config", "--type=bool", "--get", key) == "true"

    def get_config_path(self, key: str) -> Path:
        return Path(self.working_directory, self.git.read_text("config", "--type=path", key))

    def get_local_config(self, key: str) -> str | None:
        return self.git.try_read_text("config", "--local", key)

    def get_credential_helper(self, url: str) -> str | None:
        return self.git.try_read_text("config", "--get-urlmatch", "credential.helper", url)

    def list_remote_urls(self) -> list[str]:
        """Return the fetch and push URLs of all remotes, sorted."""
        lines = (self.git.try_read_text("remote", "-v") or "").splitlines()
        return sorted({line.partition("\t")[2].rpartition(" (")[0] for line in lines})

    def add_remote(self, name: str, url: str) -> None:
        self.git.run("remote", "add", "--", name, url)

    def has_hook(self, name: str) -> bool:
        """Any `hook.*` key counts, since git itself matches configured hooks to events."""
        if any(key.startswith("hook.") for key in self.config):
            return True
        return self.hooks_dir is not None and os.access(self.hooks_dir / name, os.X_OK)

    # Refs and objects

    @cached_property
    def branch(self) -> str:
        """The current branch. Raises if HEAD is detached or an operation is in progress."""
        self.require_no_operation()
        ref = self.get_symbolic_ref("HEAD") or ""
        if not ref.startswith("refs/heads/"):
            raise CommandError(
                "HEAD is detached, so there is no branch",
                "Run `git switch BRANCH`, then try again.",
            )
        return ref.removeprefix("refs/heads/")

    @cached_property
    def empty_tree(self) -> str:
        return self.git.read_text("hash-object", "-t", "tree", "--stdin")

    @cached_property
    def hash_algorithm(self) -> str:
        return self.git.read_text("rev-parse", "--show-object-format")

    def get_symbolic_ref(self, name: str) -> str | None:
        """Return the ref that `name` points to, or None if `name` is not symbolic."""
        return self.git.try_read_text("symbolic-ref", "--quiet", name)

    def get_head_ref(self) -> str:
        """Return the ref that HEAD points to. Raise if HEAD is detached."""
        return self.git.read_text("symbolic-ref", "HEAD")

    def list_branch_aliases(self, ref: str) -> list[str]:
        """Return the symbolic refs under `refs/heads` that point to `ref`."""
        output = self.git.read_text("for-each-ref", "--format=%(symref) %(refname)", "refs/heads")
        rows = (row.partition(" ") for row in output.split("\n"))
        return [name for target, _, name in rows if target == ref]

    def resolve_object(self, name: str) -> str | None:
        return self.git.try_read_text("rev-parse", "-q", "--verify", "--end-of-options", name)

    def resolve_commit(self, name: str) -> str | None:
        return self.resolve_object(f"{name}^{{commit}}")

    def get_tree(self, revision: str) -> str:
        """Return the tree id of a commit or tree that must exist."""
        return self.git.read_text("rev-parse", f"{revision}^{{tree}}")

    def get_head_tree(self) -> str | None:
        return self.resolve_object("HEAD^{tree}")

    def read_blob(self, name: str) -> bytes:
        return self.git.run("cat-file", "blob", name)

    def write_blob(self, content: bytes) -> str:
        return self.git.read_text("hash-object", "-w", "--stdin", stdin=content)

    # History

    def is_ancestor(self, ancestor: str, descendant: str | None) -> bool:
        if descendant is None:
            return False
        if ancestor == descendant:
            return True
        return self.git.try_run("merge-base", "--is-ancestor", ancestor, descendant).returncode == 0

    def get_merge_base(self, commit: str, *others: str) -> str | None:
        """Return the best common ancestor of `commit` and a merge of `others`, if any."""
        return self.git.try_read_text("merge-base", commit, *others)

    def list_commits(self, head: str, excluded: Iterable[str | None] = ()) -> list[str]:
        """Return the commits reachable from `head` and not from `excluded`, newest first."""
        return self._run_rev_list(head, excluded=excluded)

    def list_commits_parents_first(self, head: str, base: str | None) -> list[str]:
        """Return the commits of `base..head` in reverse topological order."""
        return self._run_rev_list("--reverse", "--topo-order", head, excluded=[base])

    def list_ancestry_path(self, base: str, head: str) -> list[str]:
        """Return the commits that descend from `base` and are reachable from `head`."""
        return self._run_rev_list("--ancestry-path", f"{base}..{head}")

    def list_single_parent_commits(
        self, max_count: int, directory: str | None = None, excluded_pattern: str | None = None
    ) -> list[str]:
        """Return HEAD's last `max_count` commits that change `directory`, oldest first.

        Merges, root commits and commits whose message matches `excluded_pattern` are omitted.
        """
        options = [f"-{max_count}", "--reverse", "--min-parents=1", "--max-parents=1"]
        if excluded_pattern:
            options += ["--invert-grep", f"--grep={excluded_pattern}"]
        return self._run_rev_list(*options, "HEAD", paths=[] if directory is None else [directory])

    def count_diverged_commits(self, left: str, right: str, pattern: str) -> tuple[int, int]:
        """Count the commits matching `pattern` that only `left` has, and that only `right` has."""
        options = ("--left-right", f"--grep={pattern}", f"{left}...{right}", "--")
        output = self.git.try_read_text("rev-list", *options) or ""
        return output.count("<"), output.count(">")

    def find_last_commit(self, path: str) -> str | None:
        """Return the newest commit of HEAD that changes `path`."""
        return self.git.try_read_text("rev-list", "-1", "HEAD", "--", *build_pathspecs([path]))

    def has_changes_in(self, directory: str, head: str, excluded: Iterable[str]) -> bool:
        """Whether a commit reachable from `head` and not from `excluded` changes `directory`."""
        options = ("-1", "--full-history", head)
        return bool(self._run_rev_list(*options, excluded=excluded, paths=[directory]))

    # Index and work tree

    def get_status(
        self, directory: str = "", *, untracked: bool = True, timeout_seconds: float | None = None
    ) -> dict[str, str]:
        """Map each file under `directory` that differs from HEAD to its two status letters."""
        result = self.git.try_run(
            *("status", "--porcelain", "-z", "--no-renames"),
            f"--untracked-files={'all' if untracked else 'no'}",
            *("--", *build_pathspecs([directory])),
            timeout_seconds=timeout_seconds,
        )
        if result.returncode:
            raise self.git.build_error(result)
        return {row[3:]: row[:2] for row in split_at_nul(result.stdout)}

    def list_added_files(self, base: str | None, directory: str) -> list[str]:
        """Return the files under `directory` that are in the index and not in `base`."""
        options = ("--cached", "--name-only", "-z", "--no-renames", "--diff-filter=A")
        return self.git.read_fields(
            "diff-index", *options, base or self.empty_tree, "--", *build_pathspecs([directory])
        )

    def list_tracked_files(self, paths: Iterable[str]) -> list[str]:
        return self._run_ls_files("--", *build_pathspecs(paths))

    def list_untracked_files(
        self, paths: Iterable[str], *, include_ignored: bool = False, ignore_case: bool = False
    ) -> list[str]:
        options = [] if include_ignored else ["--exclude-standard"]
        pathspecs = build_pathspecs(paths, ignore_case=ignore_case)
        return self._run_ls_files("--others", *options, "--", *pathspecs)

    def list_ignored_paths(self, paths: Iterable[str]) -> list[str]:
        """Return the ignored, untracked files and directories. Directories end with a slash."""
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        return self._run_ls_files(*options, "--", *build_pathspecs(paths))

    def find_nested_files(self, name: str) -> list[str]:
        """Return the files called `name` in subdirectories, unless they are ignored."""
        options = ("--cached", "--others", "--exclude-standard")
        return self._run_ls_files(*options, f":(glob)*/**/{name}")

    def filter_ignored(self, paths: Collection[str], directory: str = "") -> set[str]:
        """Return the `paths`, relative to `directory`, that match an ignore rule.

        The files may be tracked or missing. `directory` is empty or ends with a slash.
        """
        if not paths:
            return set()
        prefix = f"./{directory}"  # so that a leading colon is not read as pathspec magic
        stdin = join_with_nul(prefix + path for path in paths)
        result = self.git.try_run("check-ignore", "--no-index", "-z", "--stdin", stdin=stdin)
        return {path.removeprefix(prefix) for path in split_at_nul(result.stdout)}

    def is_untracked_and_ignored(self, path: Path) -> bool:
        return self.git.try_run("check-ignore", "-q", "--", str(path)).returncode == 0

    # Private helpers

    @cached_property
    def _layout(self) -> _Layout:
        options = ("--git-dir", "--git-common-dir", "--is-shallow-repository")
        output = self.git.read_text("rev-parse", "--path-format=absolute", *options)
        git_dir, common_dir, is_shallow = output.split("\n")
        return _Layout(Path(git_dir), Path(common_dir), is_shallow == "true")

    def _run_ls_files(self, *args: str) -> list[str]:
        return self.git.read_fields("ls-files", "-z", *args)

    def _run_rev_list(
        self, *args: str, excluded: Iterable[str | None] = (), paths: Iterable[str] = ()
    ) -> list[str]:
        stdin = os.fsencode("".join(f"^{commit}\n" for commit in excluded if commit))
        pathspecs = build_pathspecs(paths)
        return self.git.read_text(
            "rev-list", *args, "--stdin", "--", *pathspecs, stdin=stdin
        ).split()

    def _find_operation_in_progress(self) -> str | None:
        for name, operation in (_OPERATIONS_BY_DIRECTORY | _OPERATIONS_BY_REF).items():
            if (self.git_dir / name).exists():
                return operation
        if "extensions.refstorage" not in self.config:
            return None
        # With reftable, refs are not files. `%(rest)` echoes the operation of each ref that exists.
        stdin = "".join(f"{ref} {name}\n" for ref, name in _OPERATIONS_BY_REF.items()).encode()
        lines = self.git.read_text("cat-file", "--batch-check=%(rest)", stdin=stdin).splitlines()
        return next((line for line in lines if line in _OPERATIONS_BY_REF.values()), None)


def parse_config(entries: Iterable[str]) -> dict[str, str]:
    """Parse the fields that `git config --list -z` prints."""
    return {key: value for key, _, value in (entry.partition("\n") for entry in entries)}


def _find_root(env: Environment) -> str:
    """Return the current directory's work-tree root, or the directory itself if it has none."""
    directory = os.getcwd()
    wiki_paths = find_wiki_paths(directory)
    if wiki_paths is None or "GIT_DIR" in env or os.path.isfile("HEAD"):
        return directory
    return wiki_paths.worktree_root
