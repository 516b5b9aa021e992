"""The workspace lock, which serializes the commands that modify one wiki.

Acquiring it also completes the transaction of a killed process.
"""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths
from wikitool.storage.staging import StagingArea

_lock_files: dict[str, IO[str]] = {}  # keyed by wiki root


@contextmanager
def lock_workspace(wiki_paths: WikiPaths) -> Iterator[None]:
    """Hold the exclusive lock of the wiki. The lock is reentrant."""
    if wiki_paths.root in _lock_files:
        yield
        return
    if wiki_paths.is_read_only:
        raise CommandError("this wiki is read-only", "Make its directory writable, then try again.")
    with open(wiki_paths.get_state_path("lock"), "w") as lock_file:
        _lock_files[wiki_paths.root] = lock_file
        try:
            _acquire_lock(wiki_paths)
            yield
        finally:
            del _lock_files[wiki_paths.root]


@contextmanager
def suspend_lock(wiki_paths: WikiPaths) -> Iterator[None]:
    """Release the lock for the block, so that other commands run during a prompt."""
    fcntl.flock(_lock_files[wiki_paths.root], fcntl.LOCK_UN)
    yield
    _acquire_lock(wiki_paths)


def recover_interrupted_transaction(wiki_paths: WikiPaths) -> None:
    """Complete an interrupted transaction, so that a reader never sees it half applied."""
    if StagingArea(wiki_paths).has_manifest():
        with lock_workspace(wiki_paths):
            pass


def _acquire_lock(wiki_paths: WikiPaths) -> None:
    fcntl.flock(_lock_files[wiki_paths.root], fcntl.LOCK_EX)
    StagingArea(wiki_paths).recover_changes()
    # Only the lock holder creates these, so any that exist belong to a killed process.
    for stale_directory in Path(wiki_paths.get_state_path("")).glob("scratch-*"):
        shutil.rmtree(stale_directory, ignore_errors=True)
