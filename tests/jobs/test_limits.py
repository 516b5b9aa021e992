"""The limits across runs, and the state that clones share."""

import json
import time

import pytest

from wikitool.core.durations import DAY
from wikitool.core.paths import WikiPaths
from wikitool.gates.publish_remote import authorize_remote
from wikitool.git.repository import Repository
from wikitool.jobs.history import JobOutcome, build_job_record, list_job_runs
from wikitool.jobs.limits import check_job_limits, list_paused_jobs
from wikitool.jobs.settings import Job
from wikitool.publish.shared_state import STATE_REF, save_job_record, sync_shared_state
from wikitool.runs.rejections import save_rejection
from wikitool.storage.state_keys import JobRunRecord, RejectionRecord
from wikitool.storage.state_store import StateStore

JOB = Job("nightly", "true", 3600, False, 3, 24, 10)


def build_history(outcomes, **fields):
    defaults = {"job": "nightly", "started_at": time.time(), "duration_seconds": 1, "proposals": []}
    return [
        JobRunRecord(
            outcome=outcome, published=["abc"] * (outcome == "completed"), **defaults | fields
        )
        for outcome in outcomes.split()
    ]


@pytest.fixture
def connect(published, monkeypatch):
    monkeypatch.setattr("os.environ", published.env)

    def open_store_and_remote(wiki):
        wiki.allow_remotes({"url": wiki.remote, "proposals": True})
        wiki_paths = WikiPaths(str(wiki.root), str(wiki.root))
        return StateStore(wiki_paths), authorize_remote(Repository(wiki_paths), None, 60)

    return open_store_and_remote


@pytest.mark.parametrize(
    ("outcomes", "is_paused"),
    [
        ("failed timeout no-progress", True),
        ("failed skipped failed paused stalled", True),
        ("failed failed completed failed failed", False),
        ("failed failed failed paused resumed failed failed", False),
        ("skipped skipped skipped", False),
    ],
)
def test_only_consecutive_unproductive_runs_pause_a_job(outcomes, is_paused):
    assert bool(check_job_limits(JOB, build_history(outcomes), 0)) is is_paused


def test_run_without_an_end_counts_only_after_its_timeout():
    running = build_history("failed " * 3, duration_seconds=None)
    assert check_job_limits(JOB, running, 0) is None
    crashed = [record.replace(started_at=time.time() - DAY) for record in running]
    assert check_job_limits(JOB, crashed, 0).limit == "max_unproductive_runs"


def test_daily_limit_is_in_the_inbox_only_after_a_refusal():
    history = build_history("completed " * 24)
    assert check_job_limits(JOB, history, 0).limit == "max_runs_per_day"
    assert not list_paused_jobs([JOB], history, 0)
    assert list_paused_jobs([JOB], history + build_history("paused"), 0)
    yesterday = build_history("completed " * 24, started_at=time.time() // DAY * DAY - 1)
    assert check_job_limits(JOB, yesterday, 0) is None


def test_pending_proposals_pause_a_job():
    assert check_job_limits(JOB, [], 9) is None
    assert check_job_limits(JOB, [], 10).limit == "max_pending_proposals"


def test_clone_that_loses_the_race_merges_and_retries(published, connect, monkeypatch):
    (store, remote), other = connect(published), connect(published.create_clone("other"))
    save_job_record(store, build_job_record(store, "first", JobOutcome.SKIPPED))
    save_job_record(other[0], build_job_record(other[0], "second", JobOutcome.SKIPPED))
    replace_ref = remote.replace_ref

    def push_after_other_clone(*arguments):
        sync_shared_state(*other)
        replace_ref(*arguments)

    monkeypatch.setattr(remote, "replace_ref", push_after_other_clone)
    assert sync_shared_state(store, remote) == sync_shared_state(*other) == ""
    assert [record.job for record in list_job_runs(other[0])] == ["first", "second"]


def test_rejection_of_a_local_only_change_is_not_pushed(published, connect):
    store, remote = connect(published)
    for name, is_local_only in (("public", False), ("diary", True)):
        fields = {"message": name, "reason": "No", "timestamp": time.time()}
        save_rejection(store, RejectionRecord(name=name, is_local_only=is_local_only, **fields))
    sync_shared_state(store, remote)
    state = published.run_git("show", f"{STATE_REF}:state.json", cwd=published.remote)
    assert "public" in state and "diary" not in state


@pytest.mark.parametrize(
    "content", ["{", "[]", json.dumps({"format": 1, "runs": [{"job": 1}, None], "rejections": "x"})]
)
def test_corrupt_remote_state_is_replaced(published, connect, content):
    published.write_files({"state.json": content})
    published.commit_all()
    published.run_git("push", "-q", "origin", f"HEAD:{STATE_REF}")
    store, remote = connect(published)
    save_job_record(store, build_job_record(store, "nightly", JobOutcome.SKIPPED))
    assert sync_shared_state(store, remote) == ""
    state = published.run_git("show", f"{STATE_REF}:state.json", cwd=published.remote)
    assert [run["job"] for run in json.loads(state)["runs"]] == ["nightly"]
