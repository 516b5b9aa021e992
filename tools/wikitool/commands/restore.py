"""`restore`: lists snapshots, or reverts the changes that a run made after one of them."""

from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, FileCommand, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.text import format_count, format_local_time, format_truncated_list
from wikitool.pages.restore import (
    find_restorable_files,
    is_restorable_path,
    plan_restore,
    select_files_by_name,
)
from wikitool.publish.revert import revert_change
from wikitool.storage.snapshots import RetentionPolicy, Snapshot, find_snapshot, list_snapshots
from wikitool.storage.state_keys import REVERT_COMMIT

_MAX_LISTED_FILES = 10
_MAX_LISTED_SNAPSHOTS = 40


class RestoreResult(NamedTuple):
    snapshot_name: str
    undo_snapshot_id: str | None  # the snapshot of the files that the restore replaced
    changed_paths: list[str]
    skipped_paths: list[str]  # not restored, since the run did not change them
    overwritten_paths: list[str]  # restored by name, although others changed them


class ListSnapshotsCommand(LocalCommand[list[Snapshot]]):
    def run(self, context: CommandContext) -> list[Snapshot]:
        return list_snapshots(context.wiki_paths)


class RestoreCommand(FileCommand[RestoreResult]):
    name: str
    pages: list[str]

    def apply(self, context: CommandContext) -> RestoreResult:
        snapshot = find_snapshot(context.wiki_paths, self.name)
        commit = REVERT_COMMIT.get(context.store, snapshot.id)
        if not self.pages and commit and context.repo.resolve_commit(commit):
            return self._undo_revert(context, snapshot, commit)
        return self._restore_files(context, snapshot)

    def _restore_files(self, context: CommandContext, snapshot: Snapshot) -> RestoreResult:
        files = find_restorable_files(context.workspace, context.store, snapshot)
        if self.pages:
            selected_files = [
                file
                for name in self.pages
                for file in select_files_by_name(context.workspace, name, files)
            ]
        else:
            selected_files = [file for file in files if file.is_changed_by_run]
        changes = context.citations.run_with_link_graph(
            lambda graph: plan_restore(graph, files, selected_files)
        )
        undo_snapshot = context.writer.save_changes(
            changes,
            retention=RetentionPolicy.CHANGED_FILES,
            author=snapshot.run,
            advance_read_versions=False,
        )
        context.citations.skip_citation_milestones()
        skipped_paths = [file.path for file in files if file.path not in changes]
        paths_of_others = [file.path for file in selected_files if file.is_changed_by_others]
        return RestoreResult(
            snapshot_name=self.name,
            undo_snapshot_id=undo_snapshot.id if undo_snapshot else None,
            changed_paths=sorted(changes),
            skipped_paths=[] if self.pages else sorted(skipped_paths),
            overwritten_paths=sorted(path for path in paths_of_others if path in changes),
        )

    def _undo_revert(
        self, context: CommandContext, snapshot: Snapshot, commit: str
    ) -> RestoreResult:
        """Merge back what `reject`, `propose` or `undo` reverted, preserving later changes."""

        def is_excluded(path: str) -> bool:
            return not is_restorable_path(context.workspace, path)

        session = context.publish_session
        result = revert_change(session, context.repo, f"{commit}^", commit, is_excluded)
        if result.conflicts:
            context.feedback.add_notice(
                f"later changes conflict in {format_truncated_list(result.conflicts)}. "
                f"To discard them, run: wikitool restore {snapshot.id} PAGE"
            )
        conflicts = sorted(result.conflicts)
        return RestoreResult(self.name, result.snapshot, result.changed, conflicts, [])


def parse_restore_options(
    snapshot: Annotated[
        str | None, typer.Argument(metavar="[SNAPSHOT]", help="Its id or number.")
    ] = None,
    pages: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PAGE]...", help="Only these files or directories."),
    ] = None,
) -> Request[RestoreResult] | Request[list[Snapshot]]:
    """List the snapshots, or undo what a run did after one. What it replaces is saved first.

    Files that others have changed since stay as they are, unless you name them.

    Example: wikitool restore 3-abort
    """
    if snapshot is None:
        return Request(ListSnapshotsCommand(), _render_snapshots)
    return Request(RestoreCommand(name=snapshot, pages=pages or []), _render_restore_result)


def _render_snapshots(snapshots: list[Snapshot]) -> CommandResult:
    lines = []
    for snapshot in snapshots[:_MAX_LISTED_SNAPSHOTS]:
        timestamp = format_local_time(snapshot.created_at)
        lines.append(f"{snapshot.id:<14} {timestamp}  {snapshot.label}")
    if len(snapshots) > _MAX_LISTED_SNAPSHOTS:
        lines.append(f"and {len(snapshots) - _MAX_LISTED_SNAPSHOTS:,} older; --json lists them all")
    data = {"snapshots": [_serialize_snapshot(snapshot) for snapshot in snapshots]}
    return CommandResult.from_lines(lines or ["there are no snapshots"], data)


def _serialize_snapshot(snapshot: Snapshot) -> dict[str, object]:
    return {
        "id": snapshot.id,
        "kind": snapshot.kind,
        "at": snapshot.created_at,
        "label": snapshot.label,
        "files": len(snapshot.paths),
    }


def _render_restore_result(result: RestoreResult) -> CommandResult:
    file_count = format_count(len(result.changed_paths), "file")
    lines = [f"restored {result.snapshot_name}: {file_count} changed"]
    if result.undo_snapshot_id:
        lines[0] += f"; to undo: wikitool restore {result.undo_snapshot_id}"
    for prefix, paths in (
        ("changed:", result.changed_paths),
        ("kept, since they are not this run's to undo:", result.skipped_paths),
        ("this discards all that others changed in", result.overwritten_paths),
    ):
        if paths:
            lines.append(f"{prefix} {format_truncated_list(paths, _MAX_LISTED_FILES)}")
    data = {
        "snapshot": result.snapshot_name,
        "saved": result.undo_snapshot_id,
        "changed": result.changed_paths,
        "kept": result.skipped_paths,
        "overruled": result.overwritten_paths,
    }
    return CommandResult.from_lines(lines, data)
