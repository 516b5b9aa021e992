"""`inbox`: lists pending reviews, stopped runs, jobs and recent unreviewed publishes."""

import re
import time
from datetime import datetime
from functools import partial
from typing import Annotated, NamedTuple

import typer

from wikitool.changeset.history import walk_publishes
from wikitool.commands.base import (
    CommandResult,
    OnDemandRemoteCommand,
    RemoteName,
    RemoteOpener,
    Request,
)
from wikitool.commands.context import CommandContext
from wikitool.commands.diff import build_paged_result
from wikitool.commands.run import format_job_run, serialize_job_run
from wikitool.core.durations import DAY, HOUR
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.secrets import redact_secrets
from wikitool.core.text import format_count, format_label, format_local_time, format_truncated_list
from wikitool.gates.budget import format_override_command
from wikitool.git.objects import Commit, ObjectReader
from wikitool.git.proposal_refs import list_proposals
from wikitool.git.remote import Remote
from wikitool.git.status import get_last_published_commit
from wikitool.jobs.history import list_job_runs
from wikitool.jobs.limits import PausedJob, list_paused_jobs
from wikitool.jobs.settings import get_jobs, load_published_settings
from wikitool.publish.pending_reviews import get_first_token
from wikitool.publish.proposals import refresh_proposal_reviews
from wikitool.publish.push import recover_interrupted_push
from wikitool.publish.session import PublishSession
from wikitool.publish.shared_state import sync_shared_state
from wikitool.review.render import Style, StyledLine, StyledText, build_line
from wikitool.runs.model import LEVELS_REQUIRING_USER
from wikitool.storage.lock import lock_workspace
from wikitool.storage.state_keys import JobRunRecord, PendingReview

_STOPPED_RUN_RETENTION_SECONDS = 7 * DAY
_MAX_LISTED_REASONS = 2
_MAX_LISTED_JOB_RUNS = 20
_MAX_SUBJECT_LENGTH = 70
_SECONDS_PER_UNIT = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}
_DURATION_PATTERN = re.compile(r"(\d{1,6}) ?([a-z]+?)s?(?: ago)?")


class StoppedRun(NamedTuple):
    name: str
    level: str
    active_at: float
    reason: str
    override_command: str


class InboxResult(NamedTuple):
    pending_reviews: list[PendingReview]
    stopped_runs: list[StoppedRun]
    paused_jobs: list[PausedJob]
    job_runs: list[JobRunRecord]  # newest first
    unreviewed_commits: list[Commit]  # newest first
    remote_error: str | None
    local_proposals: set[str]  # the names of those that have no branch on the remote


class InboxCommand(OnDemandRemoteCommand[InboxResult]):
    """Falls back to local data if the remote is unreachable or not allowed."""

    max_remote_timeout_seconds = 10

    since: float
    remote: str | None

    def run(self, context: CommandContext, open_remote: RemoteOpener) -> InboxResult:
        session, repo = context.publish_session, context.repo
        remote_error = None
        try:
            with lock_workspace(context.wiki_paths):
                tip = _refresh_from_remote(session, open_remote(self.remote))
        except CommandError as error:
            tip, remote_error = get_last_published_commit(repo), error.reason
        pending_reviews, history = session.reviews.list_open(repo), list_job_runs(context.store)
        job_run_names = {record.run for record in history}  # these have ended for good
        stopped_runs = _list_stopped_runs(context, self.since)
        return InboxResult(
            pending_reviews,
            [run for run in stopped_runs if run.name not in job_run_names],
            _list_paused_jobs(context, tip, history, pending_reviews) if history else [],
            [record for record in reversed(history) if record.started_at >= self.since],
            _list_unreviewed_commits(context, tip, self.since) if tip else [],
            remote_error,
            {proposal.name for proposal in list_proposals(repo) if not proposal.is_pushed},
        )


def parse_inbox_options(
    since: Annotated[
        str, typer.Option(metavar="TIME", help="List publishes since then: 12h, 3d or 2026-05-01.")
    ] = "24h",
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if anything is pending.")] = False,
    remote: RemoteName = None,
) -> Request[InboxResult]:
    """List pending reviews, stopped runs and paused jobs, then what was published without a review.

    Example: wikitool inbox --since 3d
    """
    timestamp = parse_since(since)
    command = InboxCommand(since=timestamp, remote=remote)
    return Request(command, partial(_render_result, since=timestamp, check=check))


def parse_since(value: str) -> float:
    """Convert a duration before now, or an ISO date, to a timestamp."""
    text = value.strip().lower()
    match = _DURATION_PATTERN.fullmatch("1d" if text == "yesterday" else text)
    for unit, seconds in _SECONDS_PER_UNIT.items():
        if match and unit.startswith(match[2]):
            return time.time() - int(match[1]) * seconds
    try:
        return datetime.fromisoformat(text.upper()).timestamp()
    except ValueError, OverflowError:
        raise UsageError(
            f"invalid --since value '{format_label(value)}': it is not a duration or a date",
            "Pass 90m, 12h, 3d, 2w, or a date such as 2026-05-01.",
        ) from None


def _refresh_from_remote(session: PublishSession, remote: Remote) -> str | None:
    """Fetch the branch and the proposals, and return the tip of the branch."""
    tips = remote.list_branches()
    recover_interrupted_push(session, remote, tips.branch_tip)
    if tips.branch_tip:
        remote.fetch_if_missing(tips.branch_tip)
    refresh_proposal_reviews(session, remote, tips)
    if error_message := sync_shared_state(session.store, remote):
        session.feedback.add_notice(error_message)
    return tips.branch_tip


def _list_paused_jobs(
    context: CommandContext,
    tip: str | None,
    history: list[JobRunRecord],
    pending_reviews: list[PendingReview],
) -> list[PausedJob]:
    try:
        jobs = get_jobs(load_published_settings(context.repo, tip))
    except CommandError as error:  # a pending review may be the correction
        context.feedback.add_notice(error.reason)
        return []
    proposal_count = sum(bool(pending.proposal) for pending in pending_reviews)
    return list_paused_jobs(list(jobs.values()), history, proposal_count)


def _list_unreviewed_commits(context: CommandContext, tip: str, since: float) -> list[Commit]:
    commits = []
    with ObjectReader(context.repo) as reader:
        for publish in walk_publishes(reader, tip):
            if publish.commit.time < since:
                break
            if publish.trailer and not publish.trailer.reviewed:
                commits.append(publish.commit)
            if publish.base and reader.get_info(publish.base) is None:
                context.feedback.add_notice(
                    "this clone is shallow, so earlier publishes are not listed"
                )
    return commits


def _list_stopped_runs(context: CommandContext, since: float) -> list[StoppedRun]:
    """Omit runs at `replan`, which continue without a user."""
    cutoff = min(since, time.time() - _STOPPED_RUN_RETENTION_SECONDS)
    runs: dict[str, StoppedRun] = {}
    for row in context.store.list_runs():
        if row.level not in LEVELS_REQUIRING_USER or row.name in runs:
            continue
        run = context.caller.get_run(row.name, row.agent)
        with run as tracker:
            state = tracker.state
        if state.active_at >= cutoff:
            command = format_override_command(run)
            runs[row.name] = StoppedRun(row.name, row.level, state.active_at, state.reason, command)
    return list(runs.values())


def _render_result(result: InboxResult, *, since: float, check: bool) -> CommandResult:
    lines = []
    if result.remote_error:
        warning = f"The remote was not reached, so only local data is shown: {result.remote_error}"
        lines.append(build_line(0, warning, Style.FLAG))
    item_count = len(result.pending_reviews) + len(result.stopped_runs) + len(result.paused_jobs)
    lines.append(build_line(0, f"Waiting for a user: {item_count or 'nothing'}", Style.HEADING))
    for pending in result.pending_reviews:
        lines += _render_pending_review(pending, pending.proposal in result.local_proposals)
    for run in result.stopped_runs:
        lines += _render_stopped_run(run)
    for job in result.paused_jobs:
        lines += _render_paused_job(job)
    start = format_local_time(since)
    if result.job_runs:
        lines.append(build_line(0, f"Jobs since {start}: {len(result.job_runs)}", Style.HEADING))
        lines += map(_render_job_run, result.job_runs[:_MAX_LISTED_JOB_RUNS])
    commits = result.unreviewed_commits
    heading = f"Published without a review since {start}: {len(commits) or 'nothing'}"
    lines += [build_line(0, heading, Style.HEADING), *map(_render_commit, commits)]
    data = {
        "holds": list(map(_serialize_pending_review, result.pending_reviews)),
        "stopped": list(map(_serialize_stopped_run, result.stopped_runs)),
        "paused_jobs": list(map(_serialize_paused_job, result.paused_jobs)),
        "job_runs": list(map(serialize_job_run, result.job_runs)),
        "published": list(map(_serialize_commit, commits)),
        "offline": result.remote_error,
    }
    return build_paged_result(lines, data).replace(failed=check and item_count > 0)


def _render_pending_review(pending: PendingReview, is_local: bool) -> list[StyledLine]:
    kind = f"proposal {pending.proposal}" if pending.proposal else "pending review"
    token = get_first_token(pending.proposal) if pending.proposal else pending.token
    command = f"wikitool sync --proposal {pending.proposal}"
    subject = format_label(pending.message.partition("\n")[0], _MAX_SUBJECT_LENGTH)
    return [
        _render_title(pending.created_at, kind, subject),
        *([build_line(2, pending.summary)] if pending.summary else []),
        build_line(2, f"why: {_describe_reasons(pending)}"),
        *([build_line(2, "it is in this clone, and not on the remote")] if is_local else []),
        build_line(2, f"wikitool review {token}", Style.PATH),
        *([build_line(2, f"to resolve it: {command}")] if pending.conflicts else []),
    ]


def _describe_reasons(pending: PendingReview) -> str:
    if pending.conflicts:
        return f"it conflicts with later publishes in {format_truncated_list([*pending.conflicts])}"
    texts = [reason["text"] for reason in pending.reasons]
    if len(texts) > _MAX_LISTED_REASONS:
        texts[_MAX_LISTED_REASONS:] = [f"and {len(texts) - _MAX_LISTED_REASONS} more"]
    if texts:
        return "; ".join(texts)
    if pending.proposal:
        return "a proposal always needs a review"
    return "it no longer needs a review, but is still unpublished"


def _render_stopped_run(run: StoppedRun) -> list[StyledLine]:
    return [
        _render_title(run.active_at, f"run stopped at {run.level}", run.name),
        build_line(2, f"why: {run.reason}"),
        build_line(2, run.override_command, Style.PATH),
    ]


def _render_paused_job(job: PausedJob) -> list[StyledLine]:
    return [
        _render_title(job.since, "paused job", job.name),
        build_line(2, f"why: {job.reason}"),
        build_line(2, job.next_step, Style.PATH),
    ]


def _render_job_run(record: JobRunRecord) -> StyledLine:
    prefix = StyledText(f"{_format_age(record.started_at):>14}  ", Style.DIM)
    return StyledLine(1, [prefix, StyledText(format_label(format_job_run(record), 200))])


def _render_title(timestamp: float, kind: str, title: str) -> StyledLine:
    prefix = StyledText(f"{_format_age(timestamp)}, {kind}: ")
    return StyledLine(1, [prefix, StyledText(title, Style.TITLE)])


def _render_commit(commit: Commit) -> StyledLine:
    prefix = StyledText(f"{commit.short_id} {_format_age(commit.time):>14}  ", Style.DIM)
    subject = format_label(redact_secrets(commit.subject), _MAX_SUBJECT_LENGTH)
    return StyledLine(1, [prefix, StyledText(subject)])


def _format_age(timestamp: float) -> str:
    age_seconds = time.time() - timestamp
    for unit in ("day", "hour", "minute"):
        if age_seconds >= _SECONDS_PER_UNIT[unit]:
            return f"{format_count(int(age_seconds // _SECONDS_PER_UNIT[unit]), unit)} ago"
    return "just now"


def _serialize_pending_review(pending: PendingReview) -> dict[str, object]:
    return {
        "token": pending.token,
        "message": pending.message,
        "reasons": pending.reasons,
        "proposal": pending.proposal,
        "summary": pending.summary,
        "conflicts": pending.conflicts,
        "since": pending.created_at,
        "run": pending.run[0] if pending.run else None,
    }


def _serialize_stopped_run(run: StoppedRun) -> dict[str, object]:
    return {
        "run": run.name,
        "rung": run.level,
        "since": run.active_at,
        "reason": run.reason,
        "command": run.override_command,
    }


def _serialize_paused_job(job: PausedJob) -> dict[str, object]:
    return {
        "job": job.name,
        "limit": job.limit,
        "since": job.since,
        "reason": job.reason,
        "next": job.next_step,
    }


def _serialize_commit(commit: Commit) -> dict[str, object]:
    return {"commit": commit.id, "message": redact_secrets(commit.subject), "at": commit.time}
