"""The write-ahead journal of `FileTransaction`, which makes it atomic under SIGKILL.

New contents are written to a staging directory first. The atomic write of the manifest is the
commit point: the next process that finds a manifest completes the renames.
"""

import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from wikitool.core.paths import STATE_DIRECTORY, WikiPaths
from wikitool.storage.files import (
    FileChanges,
    create_file,
    get_regular_file_mode,
    read_file_or_link,
    write_atomically,
)


class _ManifestEntry(NamedTuple):
    staged_number: int  # the name of the staged file
    path: str
    is_deletion: bool
    signature: list[int] | None  # of the file that the entry replaces


class StagingArea:
    """The staging directory of one wiki. Methods that write require the workspace lock."""

    def __init__(self, wiki_paths: WikiPaths) -> None:
        self._root = wiki_paths.root
        self._directory = f"{wiki_paths.root}/{STATE_DIRECTORY}/staging"
        self._manifest_path = f"{self._directory}/manifest"
        self._renames_path = f"{self._directory}/renames"

    def has_manifest(self) -> bool:
        return os.path.exists(self._manifest_path)

    def apply_changes(
        self, changes: FileChanges, renames: Mapping[str, str]
    ) -> dict[str, bytes | None]:
        """Apply `changes` and return the content that each one replaced.

        Stop at the first file whose content differs from `FileChange.old`. If none does, finish
        with `renames`, which maps old paths to new ones.
        """
        os.mkdir(self._directory)
        try:
            entries = self._stage_files(changes)
            if renames:
                create_file(self._renames_path, json.dumps(renames).encode(), None)
            write_atomically(self._manifest_path, _serialize_manifest(entries))
        except BaseException:
            shutil.rmtree(self._directory)
            raise
        replaced_contents: dict[str, bytes | None] = {}
        for entry in entries:
            expected = changes[entry.path].old
            with _open_original(self._get_target_path(entry.path)) as read_original:
                if read_original() != expected:
                    break
                self._apply_entry(entry)
                replaced_contents[entry.path] = read_original()
            if replaced_contents[entry.path] != expected:
                break
        else:
            self._rename_files(renames)
        self._remove_directory()
        return replaced_contents

    def recover_changes(self) -> None:
        """Complete the changes of a killed process, or discard them if it wrote no manifest."""
        for entry in _parse_manifest(read_file_or_link(self._manifest_path) or b"[]"):
            # A different signature means that the entry was applied, or the file edited since.
            if _get_signature(self._get_target_path(entry.path)) in (entry.signature, None):
                self._apply_entry(entry)
        if self.has_manifest():
            self._rename_files(json.loads(read_file_or_link(self._renames_path) or b"{}"))
        if os.path.exists(self._directory):
            self._remove_directory()

    def _stage_files(self, changes: FileChanges) -> list[_ManifestEntry]:
        entries = []
        for number, (path, change) in enumerate(changes.items()):
            if change.new is not None:
                source_path = self._get_target_path(change.moved_from or path)
                mode = change.mode or get_regular_file_mode(source_path)
                create_file(f"{self._directory}/{number}", change.new, mode)
            signature = _get_signature(self._get_target_path(path))
            entries.append(_ManifestEntry(number, path, change.new is None, signature))
        # Deletions come first: a file may become a directory, or change only its letter case.
        return sorted(entries, key=lambda entry: not entry.is_deletion)

    def _apply_entry(self, entry: _ManifestEntry) -> None:
        target_path = self._get_target_path(entry.path)
        staged_path = f"{self._directory}/{entry.staged_number}"
        if entry.is_deletion:
            if _get_signature(target_path):
                os.unlink(target_path)
            self._remove_empty_directories(os.path.dirname(target_path))
        elif os.path.lexists(staged_path):  # otherwise a killed process has already renamed it
            os.makedirs(os.path.dirname(target_path), exist_ok=True)
            os.replace(staged_path, target_path)

    def _rename_files(self, renames: Mapping[str, str]) -> None:
        """Skip a file that a killed process has already renamed, and overwrite nothing."""
        for paths in renames.items():
            old_path, new_path = map(self._get_target_path, paths)
            if os.path.lexists(old_path) and not os.path.lexists(new_path):
                os.makedirs(os.path.dirname(new_path), exist_ok=True)
                os.rename(old_path, new_path)
                self._remove_empty_directories(os.path.dirname(old_path))

    def _remove_empty_directories(self, directory: str) -> None:
        with suppress(OSError):
            while directory not in (self._root, os.getcwd()):
                os.rmdir(directory)
                directory = os.path.dirname(directory)

    def _remove_directory(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._manifest_path)
        shutil.rmtree(self._directory)

    def _get_target_path(self, path: str) -> str:
        return os.path.normpath(f"{self._root}/{path}")


def _serialize_manifest(entries: list[_ManifestEntry]) -> bytes:
    rows = [
        [entry.staged_number, entry.path, entry.is_deletion, entry.signature] for entry in entries
    ]
    return json.dumps(rows).encode()


def _parse_manifest(manifest: bytes) -> list[_ManifestEntry]:
    return [
        _ManifestEntry(
            staged_number=number, path=path, is_deletion=is_deletion, signature=signature
        )
        for number, path, is_deletion, signature in json.loads(manifest)
    ]


@contextmanager
def _open_original(path: str) -> Iterator[Callable[[], bytes | None]]:
    """Yield a reader of the inode at `path`, which also sees a write that races the rename."""
    if get_regular_file_mode(path, follow_symlinks=False) is None:
        content = read_file_or_link(path)
        yield lambda: content
        return
    with open(path, "rb", buffering=0) as file:

        def read_content() -> bytes:
            file.seek(0)
            return file.readall()

        yield read_content


def _get_signature(path: str) -> list[int] | None:
    """Return the inode, mtime and size of `path`, or None if it is missing or a directory."""
    try:
        status = os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return None
    return [status.st_ino, status.st_mtime_ns, status.st_size]
