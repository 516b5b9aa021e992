"""`undo`: reverts a publish in the work tree. Publishing the revert passes the usual gates."""

from dataclasses import replace
from itertools import islice
from typing import Annotated, NamedTuple

import typer

from wikitool.changeset.history import PublishedCommit, walk_publishes
from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.diff import diff_sequences
from wikitool.core.errors import CommandError
from wikitool.core.paths import STEERING_ROLES, PathRole, get_path_role, is_markdown
from wikitool.core.text import escape_unprintable, format_count, format_label, format_truncated_list
from wikitool.git.objects import (
    ABSENT_MODE,
    Commit,
    DiffEntry,
    ObjectReader,
    apply_diff_entries,
    diff_trees,
)
from wikitool.git.repository import Repository
from wikitool.git.status import get_last_published_commit
from wikitool.publish.revert import RevertResult, revert_change
from wikitool.storage.lock import lock_workspace
from wikitool.storage.workspace import Workspace

_MAX_SEARCHED_COMMITS = 1000  # to find the last publish below commits made with plain git


class UndoResult(NamedTuple):
    commit: Commit
    revert: RevertResult


class UndoCommand(LocalCommand[UndoResult]):
    commit: str | None

    def run(self, context: CommandContext) -> UndoResult:
        repo = context.repo

        def is_excluded(path: str) -> bool:
            # An agent could otherwise restore looser settings, or a version without the hooks.
            is_configuration = get_path_role(path, context.workspace.directories) in STEERING_ROLES
            return path.startswith("../") or (is_configuration and not context.is_user)

        with lock_workspace(context.wiki_paths):
            repo.require_writable()
            repo.require_no_operation()
            publish = _find_publish(repo, self.commit)
            _require_revertible(repo, publish)
            before, after = _build_target_tree(context.workspace, repo, publish), publish.commit.id
            revert = revert_change(context.publish_session, repo, before, after, is_excluded)
        return UndoResult(publish.commit, revert)


def parse_undo_options(
    commit: Annotated[
        str | None, typer.Argument(metavar="[COMMIT]", help="By default, the last publish.")
    ] = None,
) -> Request[UndoResult]:
    """Revert a publish in the work tree, keeping later work and the log. Publishes nothing.

    Example: wikitool undo
    """
    return Request(UndoCommand(commit=commit), _render_result)


def _find_publish(repo: Repository, revision: str | None) -> PublishedCommit:
    """Return the publish at `revision`, or the last one if `revision` is None."""
    start = repo.resolve_commit(revision) if revision else get_last_published_commit(repo)
    if start is None and revision:
        raise CommandError(
            f"this clone has no commit {escape_unprintable(revision)}",
            "Run `wikitool inbox` to list the latest publishes.",
        )
    if start is None:
        raise CommandError("nothing has been published from this branch", "None is needed.")
    with ObjectReader(repo) as reader:
        history = islice(walk_publishes(reader, start), _MAX_SEARCHED_COMMITS)
        newest = next(history)
        if revision or newest.trailer:
            return newest
        return next((publish for publish in history if publish.trailer), newest)


def _require_revertible(repo: Repository, publish: PublishedCommit) -> None:
    short_id = publish.commit.short_id
    if not repo.is_ancestor(publish.commit.id, repo.resolve_commit("HEAD")):
        raise CommandError(
            f"this branch does not contain {short_id}", "Run `wikitool sync`, then undo it."
        )
    if publish.base is None:
        raise CommandError(
            f"{short_id} is the first publish, so there is no base to revert to",
            "Remove the unwanted pages with `wikitool rm`.",
        )
    if repo.resolve_commit(publish.base) is None:
        raise CommandError(
            f"this clone is shallow, and lacks the base of {short_id}",
            "Run `git fetch --deepen=100`, then undo it.",
        )


def _build_target_tree(workspace: Workspace, repo: Repository, publish: PublishedCommit) -> str:
    """Return the tree before `publish`, plus the log lines that it added: a log is history."""
    logs = []
    for change in diff_trees(repo, publish.base, publish.commit.id, renames=False):
        path = repo.wiki_paths.to_wiki_path(change.path)
        is_page = change.mode != ABSENT_MODE and is_markdown(path)
        if is_page and workspace.get_role(path) is PathRole.LOG:
            logs.append(_restore_removed_lines(repo, change))
    return apply_diff_entries(repo, publish.base, logs)


def _restore_removed_lines(repo: Repository, change: DiffEntry) -> DiffEntry:
    """Return `change` with a blob that has the lines of both its versions."""
    if change.old_mode == ABSENT_MODE:
        return change
    old, new = (repo.read_blob(blob).splitlines(True) for blob in (change.old_blob, change.blob))
    lines = []
    for _, old_range, new_range in diff_sequences(old, new):
        new_lines = new[new_range]
        retained = {line.rstrip() for line in new_lines}
        removed = [line for line in old[old_range] if line.rstrip() not in retained]
        lines += [line.rstrip(b"\n") + b"\n" for line in removed] + new_lines
    return replace(change, blob=repo.write_blob(b"".join(lines)))


def _render_result(result: UndoResult) -> CommandResult:
    commit, revert = result
    label = f'{commit.short_id} "{format_label(commit.subject, 60)}"'
    lines = [f"no file was changed to revert {label}"]
    if revert.changed:
        count = format_count(len(revert.changed), "file")
        lines = [f"reverted {label} in {count}: {format_truncated_list(revert.changed)}"]
    if revert.skipped:
        paths = format_truncated_list(revert.skipped)
        lines.append(f"left to a user, as configuration or outside the wiki: {paths}")
    data: dict[str, object] = {
        "commit": commit.id,
        "changed": revert.changed,
        "kept": revert.skipped,
        "conflicts": revert.conflicts,
        "snapshot": revert.snapshot,
    }
    if revert.conflicts:
        paths = format_truncated_list(revert.conflicts, 20)
        reason = f"not reverted, because later edits conflict: {paths}"
        next_step = f"Fix those files by hand; `git show {commit.short_id}` shows the publish."
        lines += [reason, f"next: {next_step}"]
        data |= {"reason": reason, "next": next_step}
    elif revert.changed:
        lines.append("next: Nothing is published yet. Check `wikitool diff`, then publish.")
    return CommandResult(text="\n".join(lines), data=data, failed=bool(revert.conflicts))
