"""Reads, compares and writes commits, trees and blobs. All of it works in a bare repository."""

import json
import os
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Self

from wikitool.core.errors import CommandError
from wikitool.core.text import abbreviate_commit
from wikitool.git.process import build_pathspecs, join_with_nul, log_git_command, split_at_nul
from wikitool.git.repository import Repository

REGULAR_FILE_MODE, SYMLINK_MODE, GITLINK_MODE, ABSENT_MODE = "100644", "120000", "160000", "000000"

_DIFF_TREE = ("diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--ignore-submodules=none")
_RENAME_OPTIONS = ("-M", "-l2000")
_CAT_FILE = ("cat-file", "--batch-command")
_BINARY_PROBE_BYTES = 8000
# A temporary commit is never pushed. With a fixed identity and date, git stores it only once.
_TEMPORARY_COMMIT_ENV = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "wikitool", "EMAIL": "", "DATE": "@0 +0000"}.items()
}


class ChangeStatus(StrEnum):
    """The status letters of `git diff`, and `IN_HISTORY`."""

    ADDED = "A"
    MODIFIED = "M"
    DELETED = "D"
    RENAMED = "R"
    RETYPED = "T"
    IN_HISTORY = "H"  # a version that is in an intermediate commit but not in the final tree


@dataclass
class DiffEntry:
    """One file of a raw diff. Paths are relative to the repository's root."""

    status: ChangeStatus
    path: str
    old_path: str
    old_mode: str
    mode: str
    old_blob: str
    blob: str


class Commit(NamedTuple):
    """A parsed commit object. `time` is the committer date, in Unix seconds."""

    id: str
    tree: str
    parents: list[str]
    time: int
    message: str
    header: str  # includes the names and email addresses of the author and committer

    @property
    def short_id(self) -> str:
        return abbreviate_commit(self.id)

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]


class ObjectInfo(NamedTuple):
    id: str
    type: str
    size: int


class ObjectReader:
    """A context manager that reads many objects through one `git cat-file` process."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self._start_time = time.monotonic()
        self._process = repo.git.start(*_CAT_FILE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._process.communicate()
        log_git_command(_CAT_FILE, self._process.returncode, self._start_time)

    def get_info(self, name: str) -> ObjectInfo | None:
        return self._send_command("info", name)

    def get_size(self, name: str) -> int | None:
        info = self.get_info(name)
        return info.size if info else None

    def read(self, name: str) -> bytes:
        """Return the object's content, or empty bytes if it is missing."""
        info = self._send_command("contents", name)
        return self._read_content(info) if info else b""

    def read_commit(self, name: str) -> Commit | None:
        """Return the commit with its real parents, even if a shallow clone lacks them."""
        info = self._send_command("contents", f"{name}^{{commit}}")
        return _parse_commit(info.id, self._read_content(info)) if info else None

    def _send_command(self, command: str, name: str) -> ObjectInfo | None:
        assert self._process.stdin and self._process.stdout
        if "\n" in name:
            return None
        self._process.stdin.write(os.fsencode(f"{command} {name}\n"))
        self._process.stdin.flush()
        fields = self._process.stdout.readline().split()
        if not fields:
            raise CommandError(
                "git cat-file exited without output",
                "Check that git is 2.38 or later, and run `git fsck`.",
            )
        if not fields[-1].isdigit():
            return None
        return ObjectInfo(fields[0].decode(), fields[1].decode(), int(fields[2]))

    def _read_content(self, info: ObjectInfo) -> bytes:
        assert self._process.stdout
        content = self._process.stdout.read(info.size)
        self._process.stdout.read(1)  # the newline after the content
        return content


def diff_trees(
    repo: Repository, old: str | None, new: str, *, renames: bool = True
) -> list[DiffEntry]:
    """Compare two commits or trees. If `old` is None, compare with the empty tree."""
    options = _RENAME_OPTIONS if renames else ("--no-renames",)
    fields = iter(repo.git.read_fields(*_DIFF_TREE, *options, old or repo.empty_tree, new))
    return [_parse_diff_entry(header, fields) for header in fields]


def diff_commits(repo: Repository, bases: dict[str, str]) -> dict[str, list[DiffEntry]]:
    """Compare each commit in `bases` with the base that it maps to, in one git process."""
    entries_by_commit: dict[str, list[DiffEntry]] = {commit: [] for commit in bases}
    lines = [f"{commit} {base}" for commit, base in bases.items()]
    for commit, entry in _iterate_diff_entries(repo, lines, *_RENAME_OPTIONS):
        entries_by_commit[commit].append(entry)
    return entries_by_commit


def iterate_commit_changes(
    repo: Repository, commits: list[str], directory: str
) -> Iterator[tuple[str, DiffEntry]]:
    """Yield each of `commits` with each of its changes under `directory`.

    A merge changes only the files that differ from all of its parents.
    """
    pathspecs = build_pathspecs([directory])
    return _iterate_diff_entries(repo, commits, "--root", "-c", "-M", "--", *pathspecs)


def list_intermediate_versions(
    repo: Repository, commits: list[str], final_entries: list[DiffEntry]
) -> list[DiffEntry]:
    """Return the file versions that `commits` add and that are not in `final_entries`."""
    seen = {(entry.path, entry.blob) for entry in final_entries}
    seen |= {(entry.old_path, entry.old_blob) for entry in final_entries}
    versions = []
    for _, entry in _iterate_diff_entries(repo, commits, "--root", "-c", "--no-renames"):
        if entry.mode != ABSENT_MODE and (entry.path, entry.blob) not in seen:
            seen.add((entry.path, entry.blob))
            entry.status = ChangeStatus.IN_HISTORY
            versions.append(entry)
    return versions


def format_patch(repo: Repository, old: str | None, new: str) -> str:
    """Return the unified diff of two commits or trees, without filters or external drivers."""
    options = ("-r", "-p", "-M", "--text", "--no-color", "--no-ext-diff", "--no-textconv")
    return repo.git.read_text("diff-tree", *options, old or repo.empty_tree, new)


def list_unpublished_commits(
    objects: ObjectReader, head: str | None, published: str | None
) -> list[Commit]:
    """Return the commits of `published..head`, newest first."""
    if head is None or head == published:
        return []
    head_commit = objects.read_commit(head)
    if head_commit and head_commit.parents == [published]:
        return [head_commit]  # the common case, which needs no further process
    commit_ids = objects.repo.list_commits(head, [published])
    return [commit for commit in map(objects.read_commit, commit_ids) if commit]


def list_tree_blobs(repo: Repository, tree: str, directory: str) -> dict[str, str]:
    """Map the path of each file under `directory`, relative to it, to its blob id."""
    pathspecs = build_pathspecs([directory])
    blobs = {}
    for row in repo.git.read_fields("ls-tree", "-r", "-z", "--full-tree", tree, "--", *pathspecs):
        entry, _, path = row.partition("\t")
        blobs[path.removeprefix(directory)] = entry.rpartition(" ")[2]
    return blobs


def grep_tree(repo: Repository, tree: str, directory: str, texts: Collection[str]) -> Iterator[str]:
    """Yield the files under `directory` that contain one of `texts`, ignoring ASCII case."""
    options = ("-lziF", "--no-color", "--no-recurse-submodules", "--text", "--full-name", "-f", "-")
    result = repo.git.try_run(
        *("grep", *options, tree, "--", *build_pathspecs([directory])),
        stdin=os.fsencode("\n".join(texts) + "\n"),
        env={"LC_ALL": "C"},  # in a UTF-8 locale, git rejects a pattern that is not UTF-8
    )
    if result.returncode > 1:
        raise repo.git.build_error(result)
    for name in split_at_nul(result.stdout):
        yield name.removeprefix(f"{tree}:")


def has_object(repo: Repository, name: str) -> bool:
    return repo.git.try_run("cat-file", "-e", "--end-of-options", name).returncode == 0


def is_binary(data: bytes) -> bool:
    """Apply git's own heuristic."""
    return b"\0" in data[:_BINARY_PROBE_BYTES]


def update_tree(repo: Repository, tree: str | None, entries: Iterable[tuple[str, str, str]]) -> str:
    """Write `tree`, or the empty tree, with each (mode, blob, path) of `entries` applied in order.

    `ABSENT_MODE` removes the path.
    """
    stdin = join_with_nul(f"{mode} {blob}\t{path}" for mode, blob, path in entries)
    with repo.create_temporary_directory() as directory:
        env = {"GIT_INDEX_FILE": str(directory / "index")}
        repo.git.run("read-tree", tree or "--empty", env=env)
        repo.git.run("update-index", "-z", "--index-info", stdin=stdin, env=env)
        return repo.git.read_text("write-tree", env=env)


def write_single_file_tree(repo: Repository, name: str, blob: str) -> str:
    stdin = join_with_nul([f"{REGULAR_FILE_MODE} blob {blob}\t{name}"])
    return repo.git.read_text("mktree", "-z", stdin=stdin)


def apply_diff_entries(repo: Repository, tree: str | None, entries: Iterable[DiffEntry]) -> str:
    """Write `tree`, or the empty tree, with the new side of each of `entries`."""
    removals, additions = [], []
    for entry in entries:
        removals.append((ABSENT_MODE, "0" * len(entry.blob), entry.old_path))
        additions.append((entry.mode, entry.blob, entry.path))
    return update_tree(repo, tree, removals + additions)


def create_temporary_commit(repo: Repository, tree: str, parent: str | None = None) -> str:
    """Commit `tree`, or the tree of a commit, for the git commands that merge only commits."""
    options = ("--no-gpg-sign", *(("-p", parent) if parent else ()))
    revision = f"{tree}^{{tree}}"
    return repo.git.read_text("commit-tree", *options, revision, env=_TEMPORARY_COMMIT_ENV)


def redirect_object_writes(repo: Repository, directory: Path) -> None:
    """Write new objects to `directory`, so that queries work where `.git` is read-only."""
    alternate = json.dumps(str(repo.common_dir / "objects"), ensure_ascii=False)  # C-style quoting
    repo.git.env["GIT_OBJECT_DIRECTORY"] = str(directory)
    repo.git.env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = alternate


def _iterate_diff_entries(
    repo: Repository, lines: list[str], *options: str
) -> Iterator[tuple[str, DiffEntry]]:
    """Yield the commits and entries that `git diff-tree --stdin` prints for the input `lines`."""
    if not lines:
        return
    stdin = "".join(f"{line}\n" for line in lines).encode()
    fields = iter(repo.git.read_fields(*_DIFF_TREE, "--stdin", *options, stdin=stdin))
    commit = ""
    for field in fields:
        if field.startswith(":"):
            yield commit, _parse_diff_entry(field, fields)
        else:
            commit = field


def _parse_diff_entry(header: str, fields: Iterator[str]) -> DiffEntry:
    """Parse `header`, and consume the entry's paths from `fields`."""
    # A merge's entry has a mode and a blob for each parent, and always a single path.
    *columns, letters = header.lstrip(":").split()
    modes, blobs = columns[: len(columns) // 2], columns[len(columns) // 2 :]
    status = ChangeStatus(letters[0])
    old_path = next(fields)
    path = next(fields) if status is ChangeStatus.RENAMED and len(modes) == 2 else old_path
    return DiffEntry(status, path, old_path, modes[0], modes[-1], blobs[0], blobs[-1])


def _parse_commit(commit_id: str, content: bytes) -> Commit:
    header, _, message = os.fsdecode(content).partition("\n\n")
    tree_line, *lines = header.split("\n")
    parents = []
    while lines and lines[0].startswith("parent "):
        parents.append(lines.pop(0).removeprefix("parent "))
    committer = next((line for line in lines if line.startswith("committer ")), "")
    seconds = committer.rpartition("> ")[2].partition(" ")[0]
    timestamp = int(seconds[:20]) if seconds.isdecimal() else 0
    return Commit(commit_id, tree_line.removeprefix("tree "), parents, timestamp, message, header)
