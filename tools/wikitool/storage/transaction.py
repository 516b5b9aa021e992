"""`FileTransaction`, the only code path that modifies a wiki's files."""

import os
import posixpath
from collections.abc import Mapping

from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable, fold_case
from wikitool.storage.files import FileChange, FileChanges, UnreadContent
from wikitool.storage.lock import lock_workspace
from wikitool.storage.snapshots import (
    RetentionPolicy,
    Snapshot,
    SnapshotMetadata,
    snapshot_replaced_files,
)
from wikitool.storage.staging import StagingArea
from wikitool.storage.workspace import Workspace


class ConcurrentModificationError(CommandError):
    """The content of a file differs from `FileChange.old`."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"{escape_unprintable(path)} was changed by someone else meanwhile, "
            "so nothing was changed",
            "Run the command again.",
        )


class FileTransaction:
    """An atomic compare-and-swap of several files, with a snapshot of what it overwrites.

    Configuration files, hidden files and paths outside the wiki require `allow_config_files`.
    """

    def __init__(
        self,
        workspace: Workspace,
        changes: FileChanges,
        metadata: SnapshotMetadata,
        *,
        allow_config_files: bool = False,
    ) -> None:
        self._workspace = workspace
        self._metadata = metadata
        self._allow_config_files = allow_config_files
        self._changes = {
            path: change
            for path, change in changes.items()
            if change.new != change.old or change.mode is not None
        }
        self._deleted_paths = {path for path, change in self._changes.items() if change.new is None}
        self._created_paths = [path for path, change in self._changes.items() if change.old is None]
        # A rename destroys no content, so it needs no comparison, saved copy or rollback.
        self._renames = {
            change.moved_from: path
            for path, change in changes.items()
            if change.moved_from and isinstance(change.new, UnreadContent)
        }
        renamed_paths = {*self._renames, *self._renames.values()}
        self._swaps = {
            path: change for path, change in self._changes.items() if path not in renamed_paths
        }

    def commit(self) -> Snapshot | None:
        """Apply all the changes or none, and return the snapshot if one was needed."""
        if not self._changes:
            return None
        workspace = self._workspace
        with lock_workspace(workspace.wiki_paths):
            self._require_writable()
            if not self._allow_config_files:
                self._require_editable()
            self._require_unchanged()
            snapshot = snapshot_replaced_files(
                workspace.wiki_paths, self._swaps, self._metadata, self._renames
            )
            # Private files must be fingerprinted while they are still at their ignored paths.
            private_files = workspace.private_files if self._may_expose_private_files() else None
            workspace.invalidate_scan()
            self._swap_files()
            if private_files:
                private_files.mark_copies(self._created_paths)
        return snapshot

    def _require_writable(self) -> None:
        """Raise now for any condition that would interrupt the renames."""
        for directory in {posixpath.dirname(path) for path in self._changes}:
            self._require_writable_directory(directory)
        for path in self._created_paths:
            if self._is_remaining_directory(path):
                raise CommandError(
                    f"{escape_unprintable(path)} is a directory", "Move it or choose another path."
                )

    def _require_writable_directory(self, directory: str) -> None:
        """Check the nearest existing ancestor of `directory`, which must not be a symlink."""
        root = self._workspace.root
        while directory and (
            directory in self._deleted_paths or not os.path.lexists(root / directory)
        ):
            directory = posixpath.dirname(directory)
        absolute_path = os.path.normpath(root / directory)
        display_path = escape_unprintable(directory or ".")
        if not os.path.isdir(absolute_path) or os.path.realpath(absolute_path) != absolute_path:
            raise CommandError(
                f"{display_path} is a file or a symlink, not a directory", "Choose another path."
            )
        if not os.access(absolute_path, os.W_OK | os.X_OK):
            raise CommandError(
                f"the directory {display_path} is read-only", "Make it writable, then try again."
            )

    def _is_remaining_directory(self, path: str) -> bool:
        """Return whether `path` is a directory that the deletions will not remove."""
        root = self._workspace.root
        directory = root / path
        if not directory.is_dir() or directory.is_symlink():
            return False
        paths = {os.path.relpath(file, root) for file in directory.rglob("*") if not file.is_dir()}
        return not paths or not paths <= self._deleted_paths

    def _require_editable(self) -> None:
        # `_require_writable` has excluded symlinked directories, so only the file can be a symlink.
        workspace = self._workspace
        for path in self._changes:
            if not workspace.is_document(path) or os.path.islink(workspace.root / path):
                workspace.require_editable(path)

    def _require_unchanged(self) -> None:
        folded_deletions = {fold_case(path) for path in self._deleted_paths}
        for path in self._renames.values():
            if os.path.lexists(self._workspace.root / path):
                raise ConcurrentModificationError(path)
        for path, change in self._swaps.items():
            # On a case-insensitive file system, a case-only rename finds the file under both names.
            is_case_rename = change.old is None and fold_case(path) in folded_deletions
            if is_case_rename and self._workspace.match_disk_case(path) != path:
                continue
            if self._workspace.read_bytes(path) != change.old:
                raise ConcurrentModificationError(path)

    def _may_expose_private_files(self) -> bool:
        """Return whether the changes move or delete a file, or modify an ignore rule."""
        return bool(self._deleted_paths) or ".gitignore" in map(posixpath.basename, self._changes)

    def _swap_files(self) -> None:
        replaced_contents = StagingArea(self._workspace.wiki_paths).apply_changes(
            self._swaps, self._renames
        )
        for path, change in self._swaps.items():
            if path not in replaced_contents or replaced_contents[path] != change.old:
                self._roll_back(replaced_contents)
                raise ConcurrentModificationError(path)

    def _roll_back(self, replaced_contents: Mapping[str, bytes | None]) -> None:
        """Snapshot the content of a concurrent writer, then restore the replaced files."""
        workspace, changes = self._workspace, self._changes
        metadata = self._metadata._replace(retention=RetentionPolicy.IF_UNCOMMITTED)
        overwritten_changes = {
            path: FileChange(content, changes[path].new)
            for path, content in replaced_contents.items()
            if content != changes[path].old
        }
        snapshot_replaced_files(workspace.wiki_paths, overwritten_changes, metadata)
        inverse_changes = {
            path: FileChange(changes[path].new, content)
            for path, content in replaced_contents.items()
            if workspace.read_bytes(path) == changes[path].new
        }
        FileTransaction(workspace, inverse_changes, metadata, allow_config_files=True).commit()
