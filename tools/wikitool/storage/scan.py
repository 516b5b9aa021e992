"""The scan of a wiki's files: their paths, and a signature that changes when a file does."""

import os
import time
from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from wikitool.core.paths import include_parent_directories
from wikitool.core.text import hash_values

MAX_DIRECTORY_DEPTH = 40
_SKIPPED_NAMES = {"node_modules", "__pycache__"}
_FOREIGN_TREE_MARKERS = {".git", "pyvenv.cfg"}  # a nested repository or a virtual environment
_PARSED_SUFFIXES = (".md", ".Md", ".mD", ".MD", ".canvas")
_TIMESTAMP_RESOLUTION_NS = 20_000_000


class PathProbe(NamedTuple):
    """The result of an existence check for a path that the scan does not cover."""

    path: str
    exists: bool


class FileScan:
    """The paths under `root`, less hidden ones. Symlinks and nested repositories are not entered.

    `signatures` covers sources and files that can contain links, and depends on their `stat`.
    `other_signatures` covers the other files and the directories, and depends only on the path.
    No two paths have the same signature.
    """

    def __init__(self, root: str, sources_directory: str) -> None:
        self._root = root
        self._sources_directory = sources_directory
        self._probe_results: dict[str, bool] = {}
        self.signatures: dict[str, int] = {}
        self.other_signatures: dict[str, int] = {}
        self.directories: set[str] = set()
        self.symlinks: set[str] = set()
        self.unscanned_directories: set[str] = set()  # includes symlinks to directories
        self.skipped_paths: list[str] = []
        self.non_utf8_paths: list[str] = []
        self._scan_directory("")
        self.all_signatures = self.signatures | self.other_signatures

    def copy_with_changes(self, files: Mapping[str, bool]) -> FileScan:
        """Return the scan as if each of `files` had been modified (True) or deleted (False)."""
        scan, now = copy(self), time.time_ns()
        scan.signatures, scan.other_signatures = dict(self.signatures), dict(self.other_signatures)
        existing = include_parent_directories(path for path, exists in files.items() if exists)
        scan._probe_results = {**files, **dict.fromkeys(existing, True)}
        scan.directories = self.directories | set(filter(_is_scannable, existing - files.keys()))
        for path, exists in scan._probe_results.items():
            scan.signatures.pop(path, None)
            scan.other_signatures.pop(path, None)
            if not (exists and _is_scannable(path)):
                continue
            if path in files and self._is_content_tracked(path):
                scan.signatures[path] = hash_values(path, now)  # differs from every other scan
            else:
                scan.other_signatures[path] = _hash_path(path)
        scan.all_signatures = scan.signatures | scan.other_signatures
        return scan

    def get_size(self, path: str) -> int:
        """Return the size of `path` in bytes, or -1 if `stat` fails."""
        try:
            return os.stat(f"{self._root}/{path}").st_size
        except OSError:
            return -1

    def probe_path(self, path: str) -> PathProbe | None:
        """Check an unlisted `path` on disk. Return None if the scan proves that it is missing."""
        prefix = ""
        for name in path.split("/"):
            if not self._is_scanned(prefix.removesuffix("/")) or _is_skipped_name(name):
                # The probe of a missing directory is valid for every path under it.
                probe = PathProbe(prefix + name, self.has_path(prefix + name))
                if not probe.exists or probe.path == path:
                    return probe
            elif prefix + name not in self.all_signatures:
                return None
            prefix += f"{name}/"
        return None

    def has_path(self, path: str) -> bool:
        """Return whether `path` exists on disk. The result is cached."""
        if path not in self._probe_results:
            self._probe_results[path] = os.path.exists(f"{self._root}/{path}")
        return self._probe_results[path]

    def _scan_directory(self, prefix: str) -> None:
        try:
            entries = list(os.scandir(f"{self._root}/{prefix}"))
        except OSError:
            self.unscanned_directories.add(prefix.removesuffix("/"))
            return
        is_foreign = prefix and any(entry.name in _FOREIGN_TREE_MARKERS for entry in entries)
        if is_foreign or prefix.count("/") > MAX_DIRECTORY_DEPTH:
            self.unscanned_directories.add(prefix.removesuffix("/"))
            return
        for entry in entries:
            path = prefix + entry.name
            if _is_skipped_name(entry.name):
                self.skipped_paths.append(path)
            elif not _is_utf8(path):
                self.non_utf8_paths.append(path)
            elif entry.is_dir(follow_symlinks=False):
                self.directories.add(path)
                self.other_signatures[path] = _hash_path(path)
                self._scan_directory(f"{path}/")
            else:
                self._add_file(path, entry)

    def _add_file(self, path: str, entry: os.DirEntry[str]) -> None:
        if entry.is_symlink():
            self.symlinks.add(path)
            if os.path.isdir(entry):
                self.unscanned_directories.add(path)
        if self._is_content_tracked(path):
            self.signatures[path] = _compute_signature(path, entry)
        else:
            self.other_signatures[path] = _hash_path(path)

    def _is_content_tracked(self, path: str) -> bool:
        return path.endswith(_PARSED_SUFFIXES) or path.startswith(self._sources_directory)

    def _is_scanned(self, directory: str) -> bool:
        is_listed = not directory or directory in self.directories
        return is_listed and directory not in self.unscanned_directories


def _compute_signature(path: str, entry: os.DirEntry[str]) -> int:
    try:
        status = entry.stat()
    except OSError:
        return _hash_path(path)
    ctime, now = status.st_ctime_ns, time.time_ns()
    if abs(now - ctime) < _TIMESTAMP_RESOLUTION_NS:
        ctime = now  # a second write could keep the same timestamps, so the next scan must differ
    return hash((xxh3_64_intdigest(path.encode()), status.st_size, ctime, status.st_mtime_ns))


def _hash_path(path: str) -> int:
    return xxh3_64_intdigest(path.encode()) >> 1  # fits a signed 64-bit integer


def _is_skipped_name(name: str) -> bool:
    # A file named ".md" is a page with an empty name, and its links count.
    return (name[:1] == "." and name != ".md") or name in _SKIPPED_NAMES


def _is_scannable(path: str) -> bool:
    return _is_utf8(path) and not any(map(_is_skipped_name, path.split("/")))


def _is_utf8(name: str) -> bool:
    return name.isascii() or name == name.encode(errors="replace").decode()
