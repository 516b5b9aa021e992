"""A run's baseline: the uncommitted files, with their hashes, when wikitool first sees the run.

A file that still matches the baseline is not the run's change. Paths are relative to the wiki root.
"""

import os
from collections.abc import Iterable, Mapping

from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths
from wikitool.core.text import MAX_HASHED_BYTES, hash_values
from wikitool.git.repository import Repository
from wikitool.storage.files import hash_content, read_file_or_link
from wikitool.storage.state_keys import RUN_BASELINE, RunBaseline
from wikitool.storage.state_store import StateStore

_GIT_TIMEOUT_SECONDS = 5  # below the agent CLIs' hook timeout


def record_baseline(
    wiki_paths: WikiPaths, store: StateStore, run_name: str, *, is_run_start: bool
) -> None:
    """Record the baseline of `run_name`, unless it has one.

    `is_run_start` means that a job or a hook saw the run start, so it has changed no file yet.
    """
    if RUN_BASELINE.get(store, run_name) or wiki_paths.is_read_only:
        return
    try:
        status = Repository(wiki_paths).get_status(
            wiki_paths.prefix, timeout_seconds=_GIT_TIMEOUT_SECONDS
        )
    except CommandError:
        return  # the run's next call tries again
    hashes = hash_files(wiki_paths, map(wiki_paths.to_wiki_path, status))
    baseline = RunBaseline(hashes=hashes, is_run_start=is_run_start, ingested_paths=[])
    with store:
        if not RUN_BASELINE.get(store, run_name):
            RUN_BASELINE.put(store, baseline, run_name)


def record_ingested_paths(store: StateStore, run_name: str, paths: Iterable[str]) -> None:
    """Record that the run ingested `paths`, so that it publishes them even if they predate it."""
    with store:
        baseline = RUN_BASELINE.get(store, run_name)
        if baseline and (ingested := baseline.hashes.keys() & paths):
            baseline.ingested_paths = sorted(ingested.union(baseline.ingested_paths))
            RUN_BASELINE.put(store, baseline, run_name)


def rehash_baseline_paths(
    wiki_paths: WikiPaths, store: StateStore, run_name: str, paths: Iterable[str]
) -> None:
    """Make the current content of `paths` part of the baseline, as the run did not write it."""
    with store:
        if baseline := RUN_BASELINE.get(store, run_name):
            baseline.hashes |= hash_files(wiki_paths, paths)
            RUN_BASELINE.put(store, baseline, run_name)


def list_baseline_paths(wiki_paths: WikiPaths, store: StateStore, run_name: str) -> set[str]:
    """Return the files that still match the baseline of `run_name`."""
    baseline = RUN_BASELINE.get(store, run_name)
    return filter_unchanged(wiki_paths, baseline.hashes) if baseline else set()


def hash_files(wiki_paths: WikiPaths, paths: Iterable[str]) -> dict[str, int]:
    """Map each of `paths` to a hash of its content, which is 0 for a missing file."""
    return {path: _hash_file(f"{wiki_paths.root}/{path}") for path in paths}


def filter_unchanged(wiki_paths: WikiPaths, hashes: Mapping[str, int]) -> set[str]:
    """Return the paths of `hashes`, a result of `hash_files`, whose content is the same now."""
    return {path for path, value in hash_files(wiki_paths, hashes).items() if hashes[path] == value}


def _hash_file(path: str) -> int:
    try:
        status = os.lstat(path)
        if status.st_size > MAX_HASHED_BYTES:
            return hash_values(status.st_size, status.st_mtime_ns)
        return hash_content(read_file_or_link(path))
    except OSError:
        return 0
