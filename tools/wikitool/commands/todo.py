"""`todo`: lists the waiting tasks, and the recent rejections that an agent must not repeat."""

import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Annotated, NamedTuple

import typer

from wikitool.agents.registry import get_current_job
from wikitool.commands.base import CommandResult, OnDemandRemoteCommand, RemoteOpener, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError
from wikitool.core.text import format_count, format_label
from wikitool.jobs.tasks import Task, TaskKind, list_tasks
from wikitool.publish.proposals import refresh_proposal_reviews
from wikitool.publish.shared_state import sync_shared_state
from wikitool.runs.rejections import MAX_REASON_LENGTH, format_rejection, list_recent_rejections
from wikitool.storage.lock import lock_workspace
from wikitool.storage.state_keys import RejectionRecord

# Together they keep the default output under 2 KB.
_MAX_REJECTION_BYTES = 700
_MAX_TASK_BYTES = 950
_MAX_MESSAGE_LENGTH = 60


class TodoResult(NamedTuple):
    tasks: list[Task]
    rejections: list[RejectionRecord]  # newest first


class TodoCommand(OnDemandRemoteCommand[TodoResult]):
    """Falls back to local data if the remote is unreachable or not allowed."""

    is_read_only = True
    max_remote_timeout_seconds = 10

    def run(self, context: CommandContext, open_remote: RemoteOpener) -> TodoResult:
        session, feedback = context.publish_session, context.feedback
        if not get_current_job() and context.repo.list_remote_urls():  # the runner has just synced
            try:
                with lock_workspace(context.wiki_paths):
                    remote = open_remote(None)
                    refresh_proposal_reviews(session, remote, remote.list_branches())
                    sync_shared_state(context.store, remote)
            except CommandError as error:
                feedback.add_notice(f"only local data is shown: {format_label(error.reason)}")
        rejections = list_recent_rejections(context.store)[::-1]
        listed = tuple(map(format_rejection, rejections))  # the output repeats these notices
        feedback.notices = [notice for notice in feedback.notices if not notice.endswith(listed)]
        tasks = list_tasks(session)
        if any(task.kind is TaskKind.UPDATE_PAGE for task in tasks):
            feedback.add_notice(
                "if a page needs no change after its source is ingested, run: "
                f"wikitool edit PAGE --set checked={time.strftime('%Y-%m-%d')}"
            )
        return TodoResult(tasks, rejections)


def parse_todo_options(
    show_all: Annotated[
        bool, typer.Option("--all", help="Do not limit the output to 2 KB.")
    ] = False,
) -> Request[TodoResult]:
    """List sources to ingest, pages to update, conflicting proposals and recent rejections.

    Example: wikitool todo
    """
    return Request(TodoCommand(), partial(_render_result, show_all=show_all))


def _render_result(result: TodoResult, *, show_all: bool) -> CommandResult:
    tasks, rejections = result
    if not show_all:
        tasks = _truncate_items(tasks, _serialize_task, _MAX_TASK_BYTES)
        rejections = _truncate_items(rejections, _serialize_rejection, _MAX_REJECTION_BYTES)
    omitted_count = len(result.tasks) + len(result.rejections) - len(tasks) - len(rejections)
    lines = [format_count(len(result.tasks), "task") if tasks else "there is no task"]
    lines += [f"{task.kind} {task.path}; next: {task.next_step}" for task in tasks]
    lines += map(format_rejection, rejections)
    if omitted_count:
        lines.append(f"and {omitted_count:,} more; --all shows them")
    data = {
        "tasks": list(map(_serialize_task, tasks)),
        "rejections": list(map(_serialize_rejection, rejections)),
        "more": omitted_count,
    }
    return CommandResult.from_lines(lines, data)


def _truncate_items[T](
    items: Sequence[T], serialize: Callable[[T], object], max_bytes: int
) -> list[T]:
    """Return the first item, and those after it whose JSON still fits in `max_bytes`."""
    texts = (json.dumps(serialize(item), ensure_ascii=False) for item in items)
    totals = accumulate(len(text.encode(errors="replace")) + len(", ") for text in texts)
    return list(items[: max(1, sum(total <= max_bytes for total in totals))])


def _serialize_task(task: Task) -> dict[str, str]:
    return {"kind": task.kind, "path": task.path, "next": task.next_step}


def _serialize_rejection(rejection: RejectionRecord) -> dict[str, str]:
    return {
        "message": format_label(rejection.message, _MAX_MESSAGE_LENGTH),
        "reason": format_label(rejection.reason, MAX_REASON_LENGTH),
    }
