"""`PageWriter`, through which commands modify files and update the run's records."""

import time
from collections.abc import Callable
from contextlib import suppress

from wikitool.agents.caller import Caller, Feedback
from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable, format_truncated_list
from wikitool.git.status import filter_outside_sparse_checkout, list_sparse_excluded
from wikitool.links.findings import find_windows_names
from wikitool.pages.read_versions import ReadVersions
from wikitool.pages.restore import REMOTE_AUTHOR
from wikitool.runs.fingerprint import hash_file_state, hash_line_set
from wikitool.storage.files import FileChanges, hash_content
from wikitool.storage.snapshots import RetentionPolicy, Snapshot, SnapshotMetadata
from wikitool.storage.state_keys import CHANGE_RECORDS, ChangeRecord
from wikitool.storage.state_store import StateStore
from wikitool.storage.transaction import ConcurrentModificationError, FileTransaction
from wikitool.storage.workspace import Workspace

MAX_WRITE_ATTEMPTS = 3


class PageWriter:
    """Applies a command's file changes, and records their author and their stall evidence."""

    def __init__(
        self,
        workspace: Workspace,
        caller: Caller,
        feedback: Feedback,
        command_name: str,
        label: str,
    ) -> None:
        self._workspace = workspace
        self._caller = caller
        self._feedback = feedback
        self._command_name = command_name
        self._label = label

    def run_with_retry[T](self, operation: Callable[[], T]) -> T:
        """Retry `operation` after a concurrent modification. The caller holds the lock."""
        for _ in range(MAX_WRITE_ATTEMPTS - 1):
            self._workspace.invalidate_scan()
            with suppress(ConcurrentModificationError):
                return operation()
        self._workspace.invalidate_scan()
        return operation()

    def save_changes(
        self,
        changes: FileChanges,
        *,
        retention: RetentionPolicy = RetentionPolicy.IF_UNCOMMITTED,
        allow_config_files: bool = False,
        author: str | None = None,
        advance_read_versions: bool = True,
    ) -> Snapshot | None:
        """Apply `changes` on behalf of `author`, which defaults to the caller.

        Pass `advance_read_versions=False` if the new text comes from a commit or a snapshot.
        """
        author = self._caller.author if author is None else author
        kind = self._command_name.replace(" ", "-")
        metadata = SnapshotMetadata(kind, f"before {self._label}", author, retention)
        snapshot = FileTransaction(
            self._workspace, changes, metadata, allow_config_files=allow_config_files
        ).commit()
        with self._caller.store:
            record_authorship(self._caller.store, author, changes)
            if author == REMOTE_AUTHOR:
                ReadVersions(self._caller).pin_versions(changes)
            elif advance_read_versions:
                ReadVersions(self._caller).advance_versions(changes)
        evidence = self._feedback.evidence
        for path, change in changes.items():
            evidence.previous_hashes.add(hash_file_state(path, change.old))
            evidence.written_hashes.add(hash_file_state(path, change.new))
            evidence.line_set_hashes.add(hash_line_set(path, change.new))
            evidence.written_paths.add(path)
        return snapshot

    def require_in_checkout(self, path: str) -> None:
        """Raise if the new file `path` already exists outside the sparse checkout."""
        if path in list_sparse_excluded(self._workspace.repo):
            raise CommandError(
                f"the page {escape_unprintable(path)} exists outside this sparse checkout",
                "Add its directory with `git sparse-checkout add`, or choose another name.",
            )

    def warn_if_unpublishable(self, changes: FileChanges) -> None:
        """Add a notice for written files that a publish will exclude, or that cause trouble."""
        private_files = self._workspace.private_files
        paths = [path for path, change in changes.items() if change.new is not None]
        if ignored_paths := private_files.filter_ignored(paths):
            self._feedback.add_notice(
                f"git ignores {format_truncated_list(ignored_paths)}, so it will not be published"
            )
        if excluded_paths := filter_outside_sparse_checkout(self._workspace.repo, paths):
            self._feedback.add_notice(
                f"{format_truncated_list(excluded_paths)} is outside this sparse checkout, so it "
                "will not be published until `git sparse-checkout add` includes its directory"
            )
        new_paths = [path for path in paths if changes[path].old is None]
        if findings := list(find_windows_names(new_paths)):
            self._feedback.add_notice(
                f"Windows cannot check out {format_truncated_list([f.path for f in findings])}, "
                f"which {findings[0].detail}; `wikitool mv` renames it"
            )
        exposed_paths = [
            path for path in paths if path in private_files and path not in ignored_paths
        ]
        if exposed_paths:
            self._feedback.add_notice(
                f"{format_truncated_list(exposed_paths)} was private, "
                "so publishing it needs a person's review"
            )


def record_authorship(store: StateStore, author: str, changes: FileChanges) -> None:
    """Store a change record, from which `restore` determines who changed each file."""
    record = ChangeRecord(
        author=author,
        old_hashes={path: hash_content(change.old) for path, change in changes.items()},
        new_hashes={path: hash_content(change.new) for path, change in changes.items()},
        moves={change.moved_from: path for path, change in changes.items() if change.moved_from},
    )
    CHANGE_RECORDS.put(store, record, time.time_ns())


def require_editable_page(workspace: Workspace, path: str) -> str:
    """Return the real path of the page `path`, which may be a symlink. Raise if it is no page."""
    real_path = workspace.resolve_symlinks(workspace.require_editable(path))
    if real_path.startswith(workspace.sources_directory):
        raise CommandError(
            f"{escape_unprintable(path)} is a source, and sources stay untouched",
            "Write a page about it.",
        )
    if not workspace.is_document(real_path):
        raise CommandError(f"{escape_unprintable(path)} is not a page", "Name a Markdown page.")
    return real_path
