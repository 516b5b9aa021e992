"""Merges commits and files without touching the work tree or the index."""

from collections.abc import Callable, Mapping
from itertools import batched
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.git.objects import ABSENT_MODE, REGULAR_FILE_MODE, update_tree
from wikitool.git.process import format_git_error, split_at_nul
from wikitool.git.repository import Repository

OURS_MARKER = b"<<<<<<< yours"
_THEIRS_MARKER = b">>>>>>> theirs"


class Conflict(NamedTuple):
    """The blob ids of a path that both sides changed. None where a side lacks the file."""

    base: str | None = None
    ours: str | None = None
    theirs: str | None = None


class MergeInputs(NamedTuple):
    """The three versions of a file's content."""

    base: bytes
    ours: bytes
    theirs: bytes


class MergeResult(NamedTuple):
    """The merged tree, and the conflicts that remain in it, by path."""

    tree: str
    conflicts: dict[str, Conflict]


# Returns the merged content of a path, or None to use git's own result.
type ConflictResolver = Callable[[str, MergeInputs], bytes | None]


def merge_commits(
    repo: Repository, ours: str, theirs: str, resolve: ConflictResolver, *, always_resolve: str
) -> MergeResult:
    """Merge `theirs` into `ours`, calling `resolve` for each conflict.

    `resolve` is also called for each file that is named `always_resolve`, in any case, and that
    both sides changed, even if git merges it cleanly.
    """
    tree, conflicts = _run_merge_tree(repo, ours, theirs)
    pathspec = f":(top,glob,icase)**/{always_resolve}"
    new_blobs = {}
    for path, blobs in _find_changed_by_both(repo, ours, theirs, pathspec).items():
        content = None if path in conflicts else resolve(path, read_conflict_versions(repo, blobs))
        if content is not None and OURS_MARKER not in content:
            new_blobs[path] = repo.write_blob(content)
    for path, conflict in list(conflicts.items()):
        if not (conflict.ours and conflict.theirs):
            continue
        versions = read_conflict_versions(repo, conflict)
        content = resolve(path, versions)
        if content is None:
            content = _relabel_markers(_try_read_blob(repo, f"{tree}:{path}"), ours, theirs)
        elif content.count(OURS_MARKER) <= versions.base.count(OURS_MARKER):
            del conflicts[path]
        if OURS_MARKER in content or path not in conflicts:
            new_blobs[path] = repo.write_blob(content)
    return MergeResult(replace_tree_blobs(repo, tree, new_blobs), conflicts)


def read_conflict_versions(repo: Repository, conflict: Conflict) -> MergeInputs:
    """A side that lacks the file, or has a submodule at its path, is read as empty."""
    return MergeInputs(*(_try_read_blob(repo, blob) if blob else b"" for blob in conflict))


def format_conflict(versions: MergeInputs, newline: bytes) -> bytes:
    """Return both sides between conflict markers. Each must be empty or end with a newline."""
    return newline.join(
        [OURS_MARKER, versions.ours + b"=======", versions.theirs + _THEIRS_MARKER, b""]
    )


def merge_file_diff3(repo: Repository, versions: MergeInputs, marker_size: int) -> bytes:
    """Return the merged content, in which each conflict lists ours, the base and theirs."""
    contents = {"ours": versions.ours, "base": versions.base, "theirs": versions.theirs}
    with repo.create_temporary_directory() as directory:
        for name, content in contents.items():
            (directory / name).write_bytes(content)
        options = ("-p", "--diff3", f"--marker-size={marker_size}")
        paths = [str(directory / name) for name in contents]
        return repo.git.try_run("merge-file", *options, *paths).stdout


def replace_tree_blobs(repo: Repository, tree: str, blobs: Mapping[str, str | None]) -> str:
    """Write `tree` with each path set to its blob id in `blobs`. None removes the path."""
    entries = [
        (REGULAR_FILE_MODE, blob, path) if blob else (ABSENT_MODE, "0" * len(tree), path)
        for path, blob in blobs.items()
    ]
    return update_tree(repo, tree, entries) if entries else tree


def _run_merge_tree(repo: Repository, ours: str, theirs: str) -> MergeResult:
    overrides = ("-c", "merge.directoryRenames=false")
    options = ("--write-tree", "-z", "--no-messages", "--allow-unrelated-histories")
    result = repo.git.try_run(*overrides, "merge-tree", *options, ours, theirs)
    if result.returncode > 1 or not result.stdout:
        raise CommandError(
            f"git cannot merge: {format_git_error(result)}", "Check that git is 2.38 or later."
        )
    tree, *rows = filter(None, split_at_nul(result.stdout))
    stages_by_path: dict[str, list[str | None]] = {}
    for row in rows:
        entry, _, path = row.partition("\t")
        _, blob, stage = entry.split()
        stages_by_path.setdefault(path, [None] * 3)[int(stage) - 1] = blob
    conflicts = {path: Conflict(*stages_by_path[path]) for path in sorted(stages_by_path)}
    return MergeResult(tree, conflicts)


def _find_changed_by_both(
    repo: Repository, ours: str, theirs: str, pathspec: str
) -> dict[str, Conflict]:
    """Return the regular files matching `pathspec` that both sides changed since the merge base."""
    options = ("-r", "-z", "--diff-filter=M")
    fields = repo.git.read_fields("diff-tree", *options, ours, theirs, "--", pathspec)
    if not fields:
        return {}
    bases = (repo.git.try_read_text("merge-base", "--all", ours, theirs) or "").split()
    if len(bases) != 1:
        return {}
    blobs_by_path = {}
    for header, path in batched(fields, 2, strict=True):
        _, mode, our_blob, their_blob, _ = header.split()
        base_blob = repo.resolve_object(f"{bases[0]}:{path}")
        if mode == REGULAR_FILE_MODE and base_blob not in (our_blob, their_blob):
            blobs_by_path[path] = Conflict(base_blob, our_blob, their_blob)
    return blobs_by_path


def _try_read_blob(repo: Repository, name: str) -> bytes:
    return repo.git.try_run("cat-file", "blob", name).stdout


def _relabel_markers(content: bytes, ours: str, theirs: str) -> bytes:
    """Replace the commit ids in git's conflict markers with `yours` and `theirs`."""
    content = content.replace(f"<<<<<<< {ours}".encode(), OURS_MARKER)
    return content.replace(f">>>>>>> {theirs}".encode(), _THEIRS_MARKER)
