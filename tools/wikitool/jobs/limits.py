"""The limits across runs. A job is paused while it is at one of them."""

import time
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from wikitool.core.durations import DAY
from wikitool.core.text import format_count
from wikitool.jobs.history import NOT_STARTED_OUTCOMES, JobOutcome
from wikitool.jobs.settings import Job
from wikitool.storage.state_keys import JobRunRecord

MAX_UNPRODUCTIVE_RUNS = "max_unproductive_runs"
MAX_RUNS_PER_DAY = "max_runs_per_day"


class PausedJob(NamedTuple):
    name: str
    limit: str  # the setting's key
    reason: str
    next_step: str
    since: float


def format_resume_command(job_name: str) -> str:
    return f'wikitool --override-budget "REASON" --job {job_name}'


def check_job_limits(
    job: Job, history: Sequence[JobRunRecord], proposal_count: int
) -> PausedJob | None:
    """Return why `job` may not start now, if it may not. `history` is oldest first."""
    now = time.time()
    records = [record for record in history if record.job == job.name]
    runs = [record for record in records if record.outcome not in NOT_STARTED_OUTCOMES]
    unproductive_count = _count_unproductive_runs(job, records, now)
    # With a sliding window, a few seconds of jitter would refuse a schedule that is at the limit.
    daily_count = sum(run.started_at // DAY == now // DAY for run in runs)
    if unproductive_count >= job.max_unproductive_runs:
        limit, next_step = MAX_UNPRODUCTIVE_RUNS, format_resume_command(job.name)
        reason = f"{format_count(unproductive_count, 'run')} in a row published or proposed nothing"
    elif proposal_count >= job.max_pending_proposals:
        limit, next_step = "max_pending_proposals", "wikitool review"
        reason = f"the inbox has {format_count(proposal_count, 'proposal')}"
    elif daily_count >= job.max_runs_per_day:
        limit, next_step = MAX_RUNS_PER_DAY, "It can run again after midnight UTC."
        reason = f"it has had {format_count(daily_count, 'run')} today"
    else:
        return None
    since = runs[-1].started_at if runs else now
    return PausedJob(job.name, limit, f"{reason} ({limit})", next_step, since)


def list_paused_jobs(
    jobs: Sequence[Job], history: Sequence[JobRunRecord], proposal_count: int
) -> list[PausedJob]:
    """A job that has merely used its runs of the day is listed only once it was refused one."""
    last_outcomes = {record.job: record.outcome for record in history}
    return [
        paused
        for job in jobs
        if (paused := check_job_limits(job, history, proposal_count))
        and (paused.limit != MAX_RUNS_PER_DAY or last_outcomes[job.name] == JobOutcome.PAUSED)
    ]


def _count_unproductive_runs(job: Job, records: Sequence[JobRunRecord], now: float) -> int:
    """A run that reported no end counts once its timeout has passed, because it has crashed."""
    recent_records = takewhile(
        lambda record: (
            not (record.published or record.proposals) and record.outcome != JobOutcome.RESUMED
        ),
        reversed(records),
    )
    return sum(
        record.duration_seconds is not None or now > record.started_at + job.timeout_seconds
        for record in recent_records
        if record.outcome not in NOT_STARTED_OUTCOMES
    )
