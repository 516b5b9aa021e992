"""The private files: those that git ignores, those that it ignored, and new copies of either.

Each scan adds their fingerprints to the store of restricted text, which the publish check consults.
The paths known here keep a private page's name out of the index, the log and rewritten links.
"""

import fcntl
import heapq
import json
import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from wikitool.core.paths import ALLOWLIST_FILE, STATE_DIRECTORY, WikiPaths
from wikitool.git.repository import Repository
from wikitool.git.status import compute_blob_id, get_blob_ids, get_last_published_commit
from wikitool.git.worktree import get_status
from wikitool.storage.files import read_file_or_link, write_atomically
from wikitool.storage.restricted_text import (
    CopyDetector,
    FingerprintStore,
    Restriction,
    fingerprint_content,
    fingerprint_lines,
    has_fingerprint_store,
    open_fingerprint_store,
)

MAX_FINGERPRINTED_BYTES = 10 << 20
MAX_FINGERPRINTED_FILES = 20_000
_MAX_COMPARED_FILES = 1000  # the newest unpublished ones; the publish check compares them all
# Generated files are ignored but not confidential, so they are not fingerprinted.
_GENERATED_NAMES = {
    *(".git", STATE_DIRECTORY, ALLOWLIST_FILE, ".obsidian", ".DS_Store", ".history", ".stversions"),
    *("node_modules", "__pycache__", ".venv", "venv"),
}
# Editor backups and rendered sites duplicate the drafts of public pages.
_BACKUP_SUFFIXES = ("~", ".swp", ".swo", ".md.bak", ".md.orig")
_EXACT_ONLY_SUFFIXES = (".html", ".json", ".xml", ".js", ".css", ".map", ".log")
_MARK_GRACE_SECONDS = 60  # a file is marked just before it is written


class _PrivateState(NamedTuple):
    """The content of `private.json`."""

    ignored_paths: list[str]  # a directory ends in a slash
    marked_paths: dict[str, float]  # private files that are not ignored, with the time of marking
    legacy_versions: dict[str, tuple[int, int, str]]  # size, ctime and blob, from version 0.2.0


class PrivateFiles:
    """The set of private paths. The constructor scans the ignored files and updates the stores."""

    def __init__(self, wiki_paths: WikiPaths) -> None:
        self._wiki_paths = wiki_paths
        self._repo = Repository(wiki_paths)
        with self._lock_state() as state:
            self._ignored_paths = self._list_ignored_paths()
            marks = dict.fromkeys(self._detect_exposed_files(state), time.time())
            marks = self._prune_marks(marks | state.marked_paths)
            self._save_state(state, _PrivateState(sorted(self._ignored_paths), marks, {}))

    def __contains__(self, path: str) -> bool:
        return path in self._marks or self.is_ignored(path)

    def is_ignored(self, path: str) -> bool:
        return _is_covered(path, self._ignored_paths)

    def list_paths(self) -> list[str]:
        """Return the private files and directories. A directory ends in a slash."""
        return sorted({*self._ignored_paths, *self._marks})

    def filter_private(self, added: Collection[str]) -> set[str]:
        """Return the `added` paths that are private, including those from `git add --force`."""
        return {path for path in added if path in self._marks} | self.filter_ignored(added)

    def mark_paths(self, paths: Collection[str]) -> None:
        """Mark `paths`, which are about to be created from private files."""
        with self._lock_state() as state:
            marks = state.marked_paths | dict.fromkeys(paths, time.time())
            self._save_state(state, state._replace(marked_paths=marks))

    def mark_copies(self, paths: Collection[str]) -> None:
        """Mark the new `paths` that are copies of private files."""
        if paths and has_fingerprint_store(self._wiki_paths):
            with open_fingerprint_store(self._wiki_paths) as store:
                copies = self._find_copies(store, set(paths) - self.filter_ignored(paths))
            self.mark_paths(copies)

    def filter_ignored(self, paths: Collection[str]) -> set[str]:
        """Return the `paths` that match an ignore rule. They need not exist."""
        return self._repo.filter_ignored(paths, self._wiki_paths.prefix)

    @contextmanager
    def _lock_state(self) -> Iterator[_PrivateState]:
        """Yield the stored state, which no other process modifies until the block ends."""
        if self._wiki_paths.is_read_only:
            yield _PrivateState([], {}, {})
            return
        with open(self._wiki_paths.get_state_path("private.lock"), "w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield _parse_state(read_file_or_link(self._wiki_paths.get_state_path("private.json")))

    def _save_state(self, previous_state: _PrivateState, state: _PrivateState) -> None:
        self._marks = state.marked_paths
        if state != previous_state and not self._wiki_paths.is_read_only:
            write_atomically(
                self._wiki_paths.get_state_path("private.json"), _serialize_state(state)
            )

    def _list_ignored_paths(self) -> set[str]:
        paths = self._to_wiki_paths(self._repo.list_ignored_paths([self._wiki_paths.prefix]))
        paths = {path for path in paths if not path.startswith(f"{STATE_DIRECTORY}/")}
        # git also lists a directory that contains only ignored files, but no rule matches it.
        return paths.difference(*(_iterate_parents(path.rstrip("/")) for path in paths))

    def _detect_exposed_files(self, state: _PrivateState) -> set[str]:
        """Update the fingerprints, and return the new files that were ignored or are copies."""
        if self._wiki_paths.is_read_only:
            return set()
        ignored_files = list(islice(self._iterate_ignored_files(), MAX_FINGERPRINTED_FILES))
        ignored_before = set(state.ignored_paths)
        has_history = (
            state.marked_paths or state.legacy_versions or ignored_before - self._ignored_paths
        )
        if not (ignored_files or has_history or has_fingerprint_store(self._wiki_paths)):
            return set()
        new_files = self._list_new_files()
        unignored = {path for path in new_files if _is_covered(path, ignored_before)}
        marked = new_files & {*unignored, *state.marked_paths}
        candidates = self._select_newest(new_files - marked)
        signatures = {
            path: f"{group}:{status.st_size}:{status.st_ctime_ns}:{status.st_ino}"
            for group, paths in {"new": candidates, "marked": marked, "": ignored_files}.items()
            for path in paths
            if (status := self._get_stat(path))
        }
        with open_fingerprint_store(self._wiki_paths) as store:
            for path, (_, _, blob) in state.legacy_versions.items():
                store.add_document(Restriction.PRIVATE, "", path, blob, set())
            changed = set(store.update_signatures(signatures))
            # A copy is not stored, since several copies would count as a shared template.
            originals = changed.difference(candidates, self._find_copies(store, changed & marked))
            self._store_fingerprints(store, {path: signatures[path] for path in originals}, marked)
            store.expire_documents(Restriction.PRIVATE, signatures.values())
            return unignored | self._find_copies(store, changed.intersection(candidates))

    def _store_fingerprints(
        self, store: FingerprintStore, signatures: dict[str, str], marked: set[str]
    ) -> None:
        """Store fingerprints, less those of older public drafts, which build output duplicates."""
        if not signatures:
            return
        unpublished = {*get_status(self._repo), *self._list_new_files()}
        drafts = self._select_newest(unpublished - marked)
        public_blobs: set[str] = set()
        public_fingerprints: set[int] = set()
        for path in sorted(signatures, key=self._get_ctime):
            while drafts and self._get_ctime(drafts[-1]) < self._get_ctime(path):
                draft = self._read_content(drafts.pop())
                public_blobs.add(compute_blob_id(draft, self._repo.hash_algorithm))
                public_fingerprints |= fingerprint_content(draft)
            content = self._read_content(path)
            blob = compute_blob_id(content, self._repo.hash_algorithm)
            if content.strip() and blob not in public_blobs:
                text = b"" if path.lower().endswith(_EXACT_ONLY_SUFFIXES) else content
                fingerprints = fingerprint_lines(text) - public_fingerprints
                store.add_document(Restriction.PRIVATE, signatures[path], path, blob, fingerprints)

    def _find_copies(self, store: FingerprintStore, paths: Collection[str]) -> set[str]:
        if not (paths and store.has_documents(Restriction.PRIVATE)):
            return set()
        detector = CopyDetector(store, self._repo, self._published_commit)
        copies = set()
        for path in paths:
            content = self._read_content(path)
            blob = compute_blob_id(content, self._repo.hash_algorithm)
            originals = detector.find_originals(path, blob, content)
            if any(original.restriction == Restriction.PRIVATE for original in originals):
                copies.add(path)
        return copies

    def _select_newest(self, paths: Iterable[str]) -> list[str]:
        """Return up to `_MAX_COMPARED_FILES` of `paths`, newest first."""
        return heapq.nlargest(_MAX_COMPARED_FILES, paths, key=self._get_ctime)

    def _iterate_ignored_files(self) -> Iterator[str]:
        for path in sorted(self._ignored_paths):
            if _GENERATED_NAMES.isdisjoint(path.split("/")):
                files = self._walk_ignored_directory(path) if path.endswith("/") else [path]
                yield from (file for file in files if not file.endswith(_BACKUP_SUFFIXES))

    def _walk_ignored_directory(self, path: str) -> Iterator[str]:
        """Unlike `FileScan`, include hidden files and nested repositories: both can be private."""
        for directory, subdirectories, names in os.walk(f"{self._wiki_paths.root}/{path}"):
            if ".git" in names:  # a linked work tree duplicates the wiki's pages
                subdirectories.clear()
                continue
            subdirectories[:] = [name for name in subdirectories if name not in _GENERATED_NAMES]
            for name in names:
                yield os.path.join(directory, name).removeprefix(f"{self._wiki_paths.root}/")

    def _list_new_files(self) -> set[str]:
        """Return the files that a publish would add, committed or not."""
        untracked = self._repo.list_untracked_files([self._wiki_paths.prefix])
        added = self._repo.list_added_files(self._published_commit, self._wiki_paths.prefix)
        return self._to_wiki_paths([*untracked, *added])

    def _prune_marks(self, marks: dict[str, float]) -> dict[str, float]:
        """Drop the marks of files that are published, or are in neither work tree nor commits."""
        if not marks:
            return {}
        published_paths = get_blob_ids(self._repo, self._published_commit, marks)
        has_local_commits = self._repo.resolve_commit("HEAD") != self._published_commit
        cutoff = time.time() - _MARK_GRACE_SECONDS
        return {
            path: marked_at
            for path, marked_at in marks.items()
            if path not in published_paths
            and (has_local_commits or marked_at > cutoff or self._get_stat(path))
        }

    @cached_property
    def _published_commit(self) -> str | None:
        return get_last_published_commit(self._repo)

    def _get_stat(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(f"{self._wiki_paths.root}/{path}")
        except OSError:
            return None

    def _get_ctime(self, path: str) -> int:
        status = self._get_stat(path)
        return status.st_ctime_ns if status else 0

    def _read_content(self, path: str) -> bytes:
        """Return b"" if `path` is unreadable or larger than `MAX_FINGERPRINTED_BYTES`."""
        status = self._get_stat(path)
        if status and status.st_size <= MAX_FINGERPRINTED_BYTES:
            with suppress(OSError):
                return read_file_or_link(f"{self._wiki_paths.root}/{path}") or b""
        return b""

    def _to_wiki_paths(self, paths: Iterable[str]) -> set[str]:
        return {path.removeprefix(self._wiki_paths.prefix) for path in paths}


def _serialize_state(state: _PrivateState) -> bytes:
    data = {
        "ignored": state.ignored_paths,
        "marked": state.marked_paths,
        "versions": state.legacy_versions,
    }
    return json.dumps(data).encode()


def _parse_state(content: bytes | None) -> _PrivateState:
    try:
        data = json.loads(content or b"")
        return _PrivateState(data["ignored"], data["marked"], data["versions"])
    except ValueError, TypeError, KeyError:
        return _PrivateState([], {}, {})


def _is_covered(path: str, ignored_paths: set[str]) -> bool:
    return path in ignored_paths or not ignored_paths.isdisjoint(_iterate_parents(path))


def _iterate_parents(path: str) -> Iterator[str]:
    """Yield each parent directory of `path`, with a trailing slash."""
    index = path.find("/")
    while index >= 0:
        yield path[: index + 1]
        index = path.find("/", index + 1)
