"""Scans the work tree to observe what a call changed. It writes nothing."""

import glob
import os
import stat
import time
from collections.abc import Iterable

from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths
from wikitool.core.text import MAX_HASHED_BYTES, hash_values
from wikitool.git.repository import Repository
from wikitool.runs.fingerprint import hash_file_state, hash_line_set
from wikitool.runs.model import Call, RunState, WorktreeState

_GIT_TIMEOUT_SECONDS = 2  # a work tree for which git takes longer is not scanned
_LOG_SUFFIXES = (".log", ".out", ".err")  # such a file grows whatever the agent does


def scan_edit_targets(wiki_paths: WikiPaths, call: Call, cwd: str) -> WorktreeState | None:
    """Hash the files that a shell edit names, tracked or not. Return None if there are none."""
    if not call.edit_targets:
        return None
    scan = _hash_files(wiki_paths, _expand_paths(wiki_paths, call.edit_targets, cwd), since=0)
    return scan if scan.changes else None


def scan_worktree(
    wiki_paths: WikiPaths, state: RunState, call: Call, cwd: str
) -> WorktreeState | None:
    """Hash the files that changed since the run's last progress. Return None if git fails.

    With hooks, every write is a call of its own, so a read depends only on the files it names.
    """
    if call.is_read_only and state.uses_native_tools:
        paths = _expand_paths(wiki_paths, call.paths, cwd)
        return _hash_files(wiki_paths, paths, since=state.last_progress_at)
    repo = Repository(wiki_paths)
    try:
        status = repo.get_status(timeout_seconds=_GIT_TIMEOUT_SECONDS)
    except CommandError:
        return None
    uncommitted = sorted(path for path in status if not path.lower().endswith(_LOG_SUFFIXES))
    paths = [f"{wiki_paths.worktree_root}/{path}" for path in uncommitted]
    scan = _hash_files(wiki_paths, paths, since=state.last_progress_at)

    # Commits, moves and deletions have no timestamp, so they need an earlier scan to compare.
    scan.status_hash = hash_values("listing", repo.get_head_tree(), *uncommitted)
    if state.last_scan_at >= state.last_progress_at:
        scan.changes = {*scan.changes, scan.status_hash}
        scan.line_set_hashes = {*scan.line_set_hashes, scan.status_hash}
    return scan


def _expand_paths(wiki_paths: WikiPaths, patterns: Iterable[str], cwd: str) -> list[str]:
    directory = cwd or wiki_paths.root
    matches = (match for word in patterns for match in glob.glob(word, root_dir=directory))
    return [os.path.realpath(os.path.join(directory, match)) for match in matches]


def _hash_files(wiki_paths: WikiPaths, paths: Iterable[str], since: float) -> WorktreeState:
    """Hash each file that changed after `since`."""
    changes, line_set_hashes = set(), set()
    for path in paths:
        try:
            content = _read_changed_file(path, since)
        except OSError:
            continue  # deleted or unreadable
        if content is not None:
            name = path.removeprefix(f"{wiki_paths.root}/")
            changes.add(hash_file_state(name, content))
            line_set_hashes.add(hash_line_set(name, content))
    return WorktreeState(timestamp=time.time(), changes=changes, line_set_hashes=line_set_hashes)


def _read_changed_file(path: str, since: float) -> bytes | None:
    status = os.lstat(path)
    if status.st_ctime <= since or not stat.S_ISREG(status.st_mode):
        return None
    if status.st_size > MAX_HASHED_BYTES:
        return b"%d %d" % (status.st_size, status.st_mtime_ns)
    with open(path, "rb") as file:
        return file.read()
