"""Compares the wiki's files with a commit. Paths are relative to the wiki's root."""

import hashlib
import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable
from wikitool.git.destination import get_tracking_ref
from wikitool.git.process import MAX_PATH_ARGUMENTS, build_pathspecs, join_with_nul
from wikitool.git.repository import Repository

_SHA1_HEX_LENGTH = 40


class DiffBase(NamedTuple):
    """The commit that the work tree is compared with, and its name in messages."""

    commit: str
    name: str


def get_last_published_commit(repo: Repository) -> str | None:
    """Return the commit of the remote-tracking ref, without contacting the remote."""
    try:
        return repo.resolve_commit(get_tracking_ref(repo))
    except CommandError:  # HEAD is detached, or an operation is in progress
        return None


def get_blob_ids(repo: Repository, commit: str | None, paths: Collection[str]) -> dict[str, str]:
    """Map each of `paths` that exists in `commit` to its blob id."""
    if commit is None or not paths:
        return {}
    by_repo_path = {repo.wiki_paths.to_repo_path(path): path for path in paths}
    pathspecs = build_pathspecs(by_repo_path) if len(paths) <= MAX_PATH_ARGUMENTS else []
    blobs = {}
    for row in repo.git.read_fields("ls-tree", "-r", "-z", commit, "--", *pathspecs):
        entry, _, repo_path = row.partition("\t")
        if repo_path in by_repo_path:
            blobs[by_repo_path[repo_path]] = entry.split()[2]
    return blobs


def filter_committed_paths(
    repo: Repository, commit: str | None, contents: Mapping[str, bytes]
) -> set[str]:
    """Return the paths of `contents` that have the same bytes in `commit`."""
    committed_paths = set()
    for path, blob in get_blob_ids(repo, commit, contents).items():
        algorithm = "sha1" if len(blob) == _SHA1_HEX_LENGTH else "sha256"
        if blob == compute_blob_id(contents[path], algorithm):
            committed_paths.add(path)
    return committed_paths


def compute_blob_id(content: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()


def resolve_diff_base(repo: Repository, ref: str) -> DiffBase:
    """Return the merge base of HEAD and `ref`, or `ref` itself if a shallow clone has none."""
    commit = repo.resolve_commit(ref)
    if not commit:
        raise CommandError(
            f"this clone has no commit {escape_unprintable(ref)}",
            "Fetch it, as with `git fetch --depth=1 origin main`, and give --base FETCH_HEAD.",
        )
    return DiffBase(repo.get_merge_base("HEAD", commit) or commit, ref)


def find_published_base(repo: Repository) -> DiffBase | None:
    """Return the last publish, or else HEAD. Return None if there is no commit."""
    if published := get_last_published_commit(repo):
        return DiffBase(repo.get_merge_base("HEAD", published) or published, "the last publish")
    head = repo.resolve_commit("HEAD")
    return DiffBase(head, "the last commit") if head else None


def diff_worktree(repo: Repository, commit: str, files: Collection[str]) -> dict[str, str | None]:
    """Map each changed file of the work tree to its blob in `commit`, or to None if it is new.

    `files` lists the wiki's files, so that git need not search for untracked ones. Outside the
    wiki only deletions are reported, since those files matter only as link targets.
    """
    wiki_paths = repo.wiki_paths
    in_wiki = ("--literal-pathspecs", "-C", wiki_paths.root)
    options = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-relative", "--ignore-submodules")
    fields = repo.git.read_fields(*in_wiki, "diff", *options, commit, "--")
    tracked = repo.git.read_fields(*in_wiki, "ls-files", "-z") if files else []
    untracked = set(files).difference(tracked)
    ignored = repo.filter_ignored(untracked, wiki_paths.prefix)
    blobs: dict[str, str | None] = dict.fromkeys(untracked - ignored)
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        _, _, blob, _, status = header.split()
        if status == "D" or path.startswith(wiki_paths.prefix):
            blobs[wiki_paths.to_wiki_path(path)] = None if status == "A" else blob
    return blobs


def list_untracked_files(repo: Repository) -> list[str]:
    paths = repo.list_untracked_files([repo.wiki_paths.prefix])
    return list(map(repo.wiki_paths.to_wiki_path, paths))


def list_sparse_excluded(repo: Repository) -> set[str]:
    """Return the tracked files that a sparse checkout omits from the work tree."""
    if not repo.is_sparse():
        return set()
    pathspecs = build_pathspecs([repo.wiki_paths.prefix])
    rows = repo.git.read_fields("ls-files", "-z", "-t", "--", *pathspecs)
    return {repo.wiki_paths.to_wiki_path(row[2:]) for row in rows if row.startswith("S ")}


def filter_outside_sparse_checkout(repo: Repository, paths: Collection[str]) -> list[str]:
    """Return the `paths` on disk that `git add` would skip as outside the sparse checkout."""
    if not (paths and repo.is_sparse()):
        return []
    to_repo_path = repo.wiki_paths.to_repo_path
    stdin = join_with_nul(build_pathspecs(map(to_repo_path, paths)))
    options = ("--dry-run", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
    with repo.create_temporary_directory() as directory:
        env = {"GIT_INDEX_FILE": str(directory / "index")}
        output = os.fsdecode(repo.git.try_run("add", *options, stdin=stdin, env=env).stdout)
    return [path for path in paths if f"'{to_repo_path(path)}'\n" not in output]
