"""`run`: runs a job for a scheduler. Also resumes a paused job for `--override-budget --job`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from wikitool.agents.registry import RUN_VARIABLE, get_agent_marker, get_current_job
from wikitool.analysis.recordings import RecordingReader
from wikitool.commands.base import CommandResult, OnDemandRemoteCommand, RemoteOpener, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.text import abbreviate_commit, format_count, format_label
from wikitool.gates.approval import require_approval
from wikitool.gates.publish_remote import authorize_remote
from wikitool.git.remote import Remote
from wikitool.git.repository import Repository
from wikitool.jobs.history import JobOutcome, build_job_record, list_job_runs
from wikitool.jobs.limits import MAX_UNPRODUCTIVE_RUNS, check_job_limits, format_resume_command
from wikitool.jobs.runner import JobResult, JobRunner, get_log_path
from wikitool.jobs.settings import fetch_published_settings, require_job
from wikitool.publish.shared_state import save_job_record, sync_shared_state
from wikitool.runs.model import STOPPED_LEVELS
from wikitool.storage.state_keys import JOB_TRANSCRIPTS, JobRunRecord
from wikitool.storage.state_store import StateStore

_BUDGET_OUTCOMES = (JobOutcome.TIMEOUT, JobOutcome.STALLED, JobOutcome.PAUSED)


class RunJobCommand(OnDemandRemoteCommand[JobResult]):
    job: str

    def is_scheduled_call(self, context: CommandContext) -> bool:
        """Such a call counts against the job's limits, and not against a budget."""
        if get_agent_marker() or get_current_job():
            return False
        if not os.environ.get(RUN_VARIABLE):
            return True
        with context.caller.run as tracker:
            return tracker.state.level not in STOPPED_LEVELS

    def run(self, context: CommandContext, open_remote: RemoteOpener) -> JobResult:
        if get_agent_marker() or get_current_job():
            raise GateRefusal(
                "budget",
                "an agent or a job may not start a job, which would have a new budget",
                "Run `wikitool todo` and do the work yourself, or ask your user to start the job.",
            )

        def reopen_remote() -> Remote:
            context.repo = Repository(context.wiki_paths)
            return open_remote(None)

        runner = JobRunner(
            context.wiki_paths,
            context.store,
            context.switch_run,
            reopen_remote,
            partial(_count_tokens, context.store),
        )
        try:
            return runner.run_job(self.job)
        except CommandError as error:
            error.details |= {"outcome": JobOutcome.FAILED, "run": None, "tokens": None}
            error.details |= {"published": [], "proposals": []}
            raise


def parse_run_options(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A NAME of the published [jobs.NAME].")],
) -> Request[JobResult]:
    """Run a job's command as one run, and propose what it leaves unpublished. For schedulers.

    Example: wikitool run nightly
    """
    return Request(RunJobCommand(job=job), _render_result)


def resume_job(context: CommandContext, name: str, reason: str) -> CommandResult:
    """Restart the count of unproductive runs of the job `name`, if a user approves."""
    store, command = context.store, format_resume_command(format_label(name))
    if get_current_job():
        raise GateRefusal(
            "budget", "a job may not resume a job", f"Stop. Your user runs: {command}"
        )
    remote = authorize_remote(context.repo, None, context.settings.timeouts["remote"])
    settings = fetch_published_settings(remote, remote.list_branches().branch_tip)
    job = require_job(settings, name)
    _require_synced_history(store, remote)
    paused = check_job_limits(job, list_job_runs(store), proposal_count=0)
    if paused is None or paused.limit != MAX_UNPRODUCTIVE_RUNS:
        text = f"the job {name} is not paused for unproductive runs, so nothing changed"
        return CommandResult(text=text, data={"job": name, "resumed": False})
    prompt_text = f"Resume the job {name}\n  paused for  {paused.reason}\n  reason      {reason}"
    method = require_approval(
        "budget", settings.approval, command, prompt_text, prompted=context.caller.was_prompted
    )
    save_job_record(store, build_job_record(store, name, JobOutcome.RESUMED))
    context.caller.record_audit("approval", f"resume {name}", by=method, reason=reason)
    _require_synced_history(store, remote)
    text = f"the job {name} is resumed"
    if not remote.accepts_proposals:
        text += ' in this clone only, because its allowlist does not set "proposals": true'
    return CommandResult(text=text, data={"job": name, "resumed": True})


def serialize_job_run(record: JobRunRecord) -> dict[str, object]:
    return {
        "job": record.job,
        "outcome": record.outcome,
        "run": record.run,
        "at": record.started_at,
        "seconds": record.duration_seconds,
        "published": record.published,
        "proposals": record.proposals,
        "tokens": record.tokens,
    }


def format_job_run(record: JobRunRecord) -> str:
    """Return one line with the outcome of `record` and what the run achieved."""
    if record.duration_seconds is None:
        return f"job {record.job}: started, and has not reported its end"
    parts = [f"job {record.job}: {record.outcome}"]
    parts += [f"published {abbreviate_commit(commit)}" for commit in record.published]
    parts += [f"proposed {name}" for name in record.proposals]
    if record.duration_seconds:
        parts.append(f"{record.duration_seconds:,.0f} s")
    if record.tokens:
        parts.append(format_count(record.tokens, "token"))
    return "; ".join(parts)


def _require_synced_history(store: StateStore, remote: Remote) -> None:
    if error_message := sync_shared_state(store, remote):
        raise CommandError(error_message, "Fix the cause, then run the same command again.")


def _count_tokens(store: StateStore, record: JobRunRecord) -> int | None:
    """Sum the tokens in the transcripts that the run's hooks reported, sub-agents' included."""
    files = JOB_TRANSCRIPTS.get(store, record.run)
    if not files:
        return None
    paths = [path for file in files for path in (file, str(Path(file).with_suffix("")))]
    token_count = sum(
        event.tokens
        for recording in RecordingReader(filter(os.path.exists, paths)).read_recordings()
        for event in recording.events
        # A resumed session also has the events of earlier runs.
        if not 0 < event.timestamp < record.started_at - 1
    )
    return token_count or None


def _render_result(result: JobResult) -> CommandResult:
    record, paused = result.record, result.paused
    data, text = serialize_job_run(record), format_job_run(record)
    if result.reason:
        text += f"; {result.reason}"
    if record.outcome in (JobOutcome.COMPLETED, JobOutcome.SKIPPED):
        return CommandResult(text=text, data=data)
    next_step = f"Read {get_log_path(record.job)}, and run: wikitool inbox"
    if paused and record.outcome == JobOutcome.PAUSED:
        next_step = paused.next_step
        if paused.next_step.startswith("wikitool"):
            next_step = f"A user runs: {paused.next_step}"
    elif paused:
        next_step = (
            f"The job is now paused. Read {get_log_path(record.job)}, and then run: "
            f"{paused.next_step}"
        )
    if record.outcome in _BUDGET_OUTCOMES:
        raise GateRefusal("budget", text, next_step, **data)
    raise CommandError(text, next_step, **data)
