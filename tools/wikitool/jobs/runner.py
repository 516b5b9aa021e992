"""Runs a job: checks its limits, starts its command as one run, and records the result."""

import fcntl
import os
import signal
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wikitool.agents.registry import JOB_VARIABLE, RUN_VARIABLE
from wikitool.core.config import Settings
from wikitool.core.durations import HOUR
from wikitool.core.errors import CommandError
from wikitool.core.paths import STATE_DIRECTORY, WikiPaths
from wikitool.git.proposal_refs import list_proposals
from wikitool.git.remote import Remote, RemoteTips
from wikitool.git.status import get_last_published_commit
from wikitool.git.worktree import require_identity
from wikitool.jobs.history import JobOutcome, build_job_record, create_run_name, list_job_runs
from wikitool.jobs.limits import MAX_UNPRODUCTIVE_RUNS, PausedJob, check_job_limits
from wikitool.jobs.process import JobProcess, RotatingLog
from wikitool.jobs.settings import Job, fetch_published_settings, require_job
from wikitool.jobs.tasks import list_tasks
from wikitool.jobs.unfinished_work import propose_unfinished_work
from wikitool.publish.proposals import refresh_proposal_reviews
from wikitool.publish.push import recover_interrupted_push
from wikitool.publish.session import PublishSession
from wikitool.publish.shared_state import SharedState, save_job_record
from wikitool.publish.sync import sync_worktree
from wikitool.runs.baseline import record_baseline
from wikitool.runs.model import LEVELS_REQUIRING_USER
from wikitool.runs.notifications import NOTIFY_TIMEOUT_SECONDS, send_notification
from wikitool.storage.lock import lock_workspace
from wikitool.storage.state_keys import ACTIVE_JOB_RUN, PUBLISHING_RUN, ActiveJobRun, JobRunRecord
from wikitool.storage.state_store import StateStore

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.2, 5
_SKIP_RECORD_INTERVAL_SECONDS = 12 * HOUR  # a frequent schedule must not flood the history


class JobResult(NamedTuple):
    record: JobRunRecord
    reason: str = ""  # why the outcome is not `completed`
    paused: PausedJob | None = None


class _CommandEnd(NamedTuple):
    outcome: JobOutcome
    reason: str


def get_log_path(job_name: str) -> str:
    """Return the path of the job's log, relative to the wiki root."""
    return f"{STATE_DIRECTORY}/logs/{job_name}.log"


class JobRunner:
    """Holds the workspace lock only before and after the command, whose own calls need it.

    `open_session(run_name, settings)` returns a session of that run, with no cached file scan.
    `open_remote()` authorizes the remote, and drops what is cached of the repository.
    """

    def __init__(
        self,
        wiki_paths: WikiPaths,
        store: StateStore,
        open_session: Callable[[str, Settings], PublishSession],
        open_remote: Callable[[], Remote],
        count_tokens: Callable[[JobRunRecord], int | None],
    ) -> None:
        self._wiki_paths = wiki_paths
        self._store = store
        self._shared_state = SharedState(store)
        self._open_session = open_session
        self._open_remote = open_remote
        self._count_tokens = count_tokens
        self._process: JobProcess | None = None
        self._stop_signal: int | None = None

    def run_job(self, name: str) -> JobResult:
        with _lock_jobs(self._wiki_paths) as self._lock_fd:
            with lock_workspace(self._wiki_paths):
                remote = self._open_remote()
                tips = remote.list_branches()
                self._settings = fetch_published_settings(remote, tips.branch_tip)
                job, run_name = require_job(self._settings, name), create_run_name(name)
                if active := ACTIVE_JOB_RUN.get(self._store):
                    self._recover_run(active)
                    remote = self._open_remote()
                    tips = remote.list_branches()
                session = self._open_session(run_name, self._settings)
                _sync_checkout(session, remote, tips)
                self._sync_history(session, remote)
            if paused := self._check_limits(job, session):
                return JobResult(self._pause_job(session, remote, paused), paused.reason, paused)
            if job.skip_if_no_work and not list_tasks(session):
                return JobResult(self._skip_job(job, session, remote), "there is no task")
            with self._catch_stop_signals():
                return self._execute_job(job, session, remote)

    def _recover_run(self, active: ActiveJobRun) -> None:
        """Finish a run that was killed, or whose end met a full disk or no remote."""
        for record in list_job_runs(self._store):
            if record.run == active.run:
                self._collect_results(record, active)
        ACTIVE_JOB_RUN.delete(self._store)

    def _check_limits(self, job: Job, session: PublishSession) -> PausedJob | None:
        proposal_count = len(list_proposals(session.workspace.repo))
        return check_job_limits(job, list_job_runs(session.store), proposal_count)

    def _pause_job(
        self, session: PublishSession, remote: Remote | None, paused: PausedJob
    ) -> JobRunRecord:
        """Record the pause and notify the user, once however often the scheduler calls."""
        store = session.store
        history = list_job_runs(store, paused.name)
        if history and history[-1].outcome == JobOutcome.PAUSED:
            return history[-1]
        text = f"The job {paused.name} is paused: {paused.reason}. Run: wikitool inbox"
        run = session.caller.run
        if error := send_notification(self._wiki_paths, run, "paused", text, job=paused.name):
            session.feedback.add_notice(error)
        record = build_job_record(store, paused.name, JobOutcome.PAUSED)
        save_job_record(store, record)
        self._sync_history(session, remote)
        return record

    def _skip_job(self, job: Job, session: PublishSession, remote: Remote) -> JobRunRecord:
        store = session.store
        record = build_job_record(store, job.name, JobOutcome.SKIPPED, session.caller.run.name)
        cutoff = record.started_at - _SKIP_RECORD_INTERVAL_SECONDS
        latest = list_job_runs(store, job.name)[-1:]
        if not any(last.outcome == record.outcome and last.started_at > cutoff for last in latest):
            save_job_record(store, record)
            self._sync_history(session, remote)
        return record

    def _sync_history(self, session: PublishSession, remote: Remote | None) -> None:
        if remote and (error_message := self._shared_state.sync(remote)):
            session.feedback.add_notice(error_message)

    def _execute_job(self, job: Job, session: PublishSession, remote: Remote) -> JobResult:
        store, run_name = session.store, session.caller.run.name
        record_baseline(self._wiki_paths, store, run_name, is_run_start=True)
        # The run counts as failed until it reports its end, even if this clone is discarded.
        record = build_job_record(store, job.name, JobOutcome.FAILED, run_name)
        active = ActiveJobRun(run=run_name, base=get_last_published_commit(remote.repo))
        with session.caller.run:  # this also pins the published settings
            save_job_record(store, record)
            ACTIVE_JOB_RUN.put(store, active)
        self._sync_history(session, remote)
        end = self._run_command(job, session)
        record = record.replace(outcome=end.outcome.value)
        with lock_workspace(self._wiki_paths):
            record, session, final_remote = self._collect_results(record, active)
        reason = "" if record.outcome == JobOutcome.COMPLETED else end.reason
        paused = self._check_limits(job, session)
        if paused and paused.limit == MAX_UNPRODUCTIVE_RUNS:
            self._pause_job(session, final_remote, paused)
            return JobResult(record, reason, paused)
        self._sync_history(session, final_remote)
        return JobResult(record, reason)

    def _run_command(self, job: Job, session: PublishSession) -> _CommandEnd:
        run = session.caller.run
        log = RotatingLog(Path(self._wiki_paths.root, get_log_path(job.name)))
        log.append(f"wikitool: run {run.name}\n".encode())
        env = os.environ | {JOB_VARIABLE: job.name, RUN_VARIABLE: run.name}
        process = JobProcess(job.command, self._wiki_paths.root, env, log, self._lock_fd)
        self._process, started_at, has_exited = process, time.monotonic(), False
        try:
            while not (has_exited or self._stop_signal or _get_stall_reason(session)):
                elapsed = time.monotonic() - started_at
                if elapsed >= job.timeout_seconds:
                    break
                interval = min(_MAX_POLL_SECONDS, _MIN_POLL_SECONDS + elapsed / 60)
                has_exited = process.poll(min(interval, job.timeout_seconds - elapsed))
            stall_reason = _get_stall_reason(session)
            if stall_reason and self._settings.notify:
                process.poll(NOTIFY_TIMEOUT_SECONDS)  # the refused call is notifying the user
        finally:
            exit_code = process.stop()
        if stall_reason:
            return _CommandEnd(JobOutcome.STALLED, stall_reason)
        if self._stop_signal:
            name = signal.Signals(self._stop_signal).name
            return _CommandEnd(JobOutcome.FAILED, f"the runner received {name}")
        if not has_exited:
            reason = f"the command was ended at timeout_seconds = {job.timeout_seconds}"
            return _CommandEnd(JobOutcome.TIMEOUT, reason)
        if exit_code:
            return _CommandEnd(JobOutcome.FAILED, f"the command exited with {exit_code}")
        return _CommandEnd(JobOutcome.NO_PROGRESS, "the command exited 0, but delivered no change")

    def _collect_results(
        self, record: JobRunRecord, active: ActiveJobRun
    ) -> tuple[JobRunRecord, PublishSession, Remote | None]:
        """Propose unfinished work and complete `record`. The remote is None if it is unreachable.

        This method is idempotent. It leaves `ACTIVE_JOB_RUN` set if the next run must repeat it.
        """
        ended_at_ns = os.fstat(self._lock_fd).st_mtime_ns
        remote, is_finished = None, False
        try:
            opened_remote = self._open_remote()
            tips, remote = opened_remote.list_branches(), opened_remote
            session = self._open_session(record.run, self._settings)
            recover_interrupted_push(session, remote, tips.branch_tip)
            propose_unfinished_work(session, remote, record, ended_at_ns)
            is_finished = True
        except (CommandError, OSError) as error:
            session = self._open_session(record.run, self._settings)
            cause = getattr(error, "reason", error)
            session.feedback.add_notice(
                f"any unpublished work of run {record.run} is still in the work tree: {cause}"
            )
        store, repo = self._store, session.workspace.repo
        tip = get_last_published_commit(repo)
        commits = repo.list_commits(tip, [active.base]) if tip and tip != active.base else []
        published = [
            commit for commit in commits[::-1] if PUBLISHING_RUN.get(store, commit) == record.run
        ]
        proposals = _list_run_proposals(session, record.run, remote)
        record = record.replace(
            duration_seconds=round(max(0, ended_at_ns / 1e9 - record.started_at), 1),
            published=published,
            proposals=list(dict.fromkeys([*record.proposals, *proposals])),
            tokens=self._count_tokens(record),
        )
        if record.outcome == JobOutcome.NO_PROGRESS and (record.published or record.proposals):
            record.outcome = JobOutcome.COMPLETED.value
        elif record.outcome == JobOutcome.NO_PROGRESS and not is_finished:
            record.outcome = JobOutcome.FAILED.value
        with store:
            save_job_record(store, record)
            if is_finished:
                ACTIVE_JOB_RUN.delete(store)
        return record, session, remote

    @contextmanager
    def _catch_stop_signals(self) -> Iterator[None]:
        """A signal ends only the command, so that the runner still proposes its work."""

        def handle_signal(signal_number: int, _frame: object) -> None:
            self._stop_signal = signal_number
            if self._process:
                self._process.request_stop()

        numbers = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        previous_handlers = [signal.signal(number, handle_signal) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, previous_handlers, strict=True):
                signal.signal(number, handler)


@contextmanager
def _lock_jobs(wiki_paths: WikiPaths) -> Iterator[int]:
    """Yield the lock's descriptor. The supervisor inherits it, and the command does not."""
    with open(wiki_paths.get_state_path("job.lock"), "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(
                "another job is running in this checkout",
                "Wait until it ends, or give each job a clone of its own.",
            ) from None
        yield file.fileno()


def _sync_checkout(session: PublishSession, remote: Remote, tips: RemoteTips) -> None:
    require_identity(remote.repo)  # before the agent does work that it could not publish
    recover_interrupted_push(session, remote, tips.branch_tip)
    sync_worktree(session, remote, tips.branch_tip)
    if tips.branch_tip:
        remote.update_tracking_ref(tips.branch_tip)
    refresh_proposal_reviews(session, remote, tips)


def _list_run_proposals(session: PublishSession, run_name: str, remote: Remote | None) -> list[str]:
    """Omit those that were withheld from a remote that takes proposals.

    They may be lost with the clone, so they are no progress, and their names may be private.
    """
    requires_push = remote is None or remote.accepts_proposals
    reviews = session.reviews.list_all()
    names = {pending.proposal for pending in reviews if pending.run and pending.run[0] == run_name}
    return [
        proposal.name
        for proposal in (list_proposals(session.workspace.repo) if names else [])
        if proposal.name in names and (proposal.is_pushed or not requires_push)
    ]


def _get_stall_reason(session: PublishSession) -> str:
    """Return why the run needs a user, or "". A sub-agent that stalls returns to its parent."""
    with suppress(sqlite3.OperationalError), session.caller.run as tracker:
        if tracker.state.level in LEVELS_REQUIRING_USER:
            return f"the run reached {tracker.state.level}: {tracker.state.reason}"
    return ""
