"""The history of jobs: one record for each run, and for each time that one is paused or resumed."""

import os
import time
from enum import StrEnum

from wikitool.storage.state_keys import JOB_RUNS, JobRunRecord
from wikitool.storage.state_store import StateStore


class JobOutcome(StrEnum):
    COMPLETED = "completed"
    NO_PROGRESS = "no-progress"
    FAILED = "failed"
    TIMEOUT = "timeout"
    STALLED = "stalled"
    # The command was not started:
    SKIPPED = "skipped"
    PAUSED = "paused"
    RESUMED = "resumed"


NOT_STARTED_OUTCOMES = (JobOutcome.SKIPPED, JobOutcome.PAUSED, JobOutcome.RESUMED)


def list_job_runs(store: StateStore, job_name: str | None = None) -> list[JobRunRecord]:
    """Return the records of `job_name`, or of all jobs, oldest first."""
    return [record for record in JOB_RUNS.list_values(store) if job_name in (None, record.job)]


def create_run_name(job_name: str) -> str:
    return f"{job_name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(2).hex()}"


def build_job_record(
    store: StateStore, job_name: str, outcome: JobOutcome, run_name: str = ""
) -> JobRunRecord:
    """Return a record that sorts after the known ones, even if another clone's clock is ahead."""
    latest = max((record.started_at for record in list_job_runs(store, job_name)), default=0)
    return JobRunRecord(
        job=job_name,
        run=run_name or create_run_name(job_name),
        started_at=round(max(time.time(), latest + 0.002), 3),
        duration_seconds=0 if outcome in NOT_STARTED_OUTCOMES else None,
        outcome=outcome.value,
        published=[],
        proposals=[],
        tokens=None,
    )
