"""Stall detection on scripted and random runs."""

import itertools
import json
import random

import pytest

from scenarios import (
    HEALTHY_RUNS,
    STALLED_RUNS,
    build_trajectory,
    edit_call,
    encode_as_letters,
    read_call,
    shell_call,
)
from wikitool.agents.tool_calls import analyze_tool_result, build_tool_call
from wikitool.analysis.recordings import parse_atif_trajectory
from wikitool.analysis.replay import replay_run
from wikitool.analysis.report import analyze_run
from wikitool.api import Watch
from wikitool.core.config import BudgetLimits, Settings
from wikitool.core.paths import WikiPaths
from wikitool.runs.model import Call, Outcome, RunEventType, RunState
from wikitool.runs.novelty import SeenHashes
from wikitool.runs.tracker import Run, Tracker
from wikitool.storage.state_store import StateStore


def replay_steps(*steps):
    return replay_run("run", parse_atif_trajectory(build_trajectory(*steps))).summary


@pytest.mark.parametrize("name", HEALTHY_RUNS)
def test_healthy_run_is_never_refused(name):
    assert replay_steps(*HEALTHY_RUNS[name]).first_refusal is None


@pytest.mark.parametrize("name", STALLED_RUNS)
def test_stalled_run_is_refused_with_expected_kind(name):
    steps, expected_kind = STALLED_RUNS[name]
    summary = replay_steps(*steps)
    assert summary.first_notice < summary.first_refusal and summary.kind == expected_kind


def test_spin_signal_gives_notice_that_suggests_recall():
    watch = Watch(steps=20)
    for number in range(15):
        if number in (3, 6):
            watch.compacted()
        decision = watch.report(watch.ask("Bash", {"command": f"try {number}"}), f"result {number}")
    assert (decision.rung, decision.signal, decision.kind) == ("notice", "spin", "amnesia")
    assert "recall" in decision.message


@pytest.fixture
def looping_watch():
    """A Watch whose main agent has repeated `ls` up to the limit, beside a sub-agent."""
    watch = Watch()
    for _ in range(4):
        for agent in ("", "helper"):
            watch.report(watch.ask("ls", {}, agent=agent), "a")
    return watch


@pytest.fixture
def aborted_watch(looping_watch):
    levels = [looping_watch.ask("ls", {}).rung for _ in range(6)]
    assert levels[-1] == "abort"
    return looping_watch


def test_parallel_refusals_escalate_as_one_step(looping_watch):
    assert {looping_watch.ask("ls", {}, step=1).rung for _ in range(9)} == {"replan"}
    levels = [looping_watch.ask("ls", {}).rung for _ in range(5)]
    assert levels == ["replan", "ask", "ask", "ask", "abort"]


def test_abort_does_not_affect_sub_agent(aborted_watch):
    assert aborted_watch.ask("pwd", {}, agent="helper").allowed


def test_user_message_does_not_clear_abort(aborted_watch):
    aborted_watch.user_spoke()
    assert not aborted_watch.ask("pwd", {}).allowed


def test_override_clears_abort(aborted_watch):
    aborted_watch.override("approved by the user")
    assert aborted_watch.ask("ls", {}).allowed


def test_plans_and_new_milestones_reset_stale_count():
    watch = Watch(stale=2)

    def get_level_after_failures(count):
        for _ in range(count):
            decision = watch.ask("open", {"name": encode_as_letters(next(numbers))})
            watch.report(decision, "denied", failed=True)
        return watch.ask("ls", {}).rung

    numbers = itertools.count()
    assert get_level_after_failures(3) == "replan"
    watch.planned("Another way")
    assert get_level_after_failures(1) == "ok"
    watch.milestone("deployed")
    assert get_level_after_failures(2) == "ok"  # the first is a re-read in a new segment
    watch.milestone("deployed")
    assert get_level_after_failures(1) == "replan"


@pytest.mark.parametrize(
    ("limits", "error", "phrase"),
    [
        ({"step": 2}, TypeError, "unknown limits"),
        ({"mode": "obsrve"}, ValueError, "must be 'enforce' or 'observe'"),
        ({"repeats": 1}, ValueError, "between 2 and"),
        ({"steps": "9"}, ValueError, "a whole number"),
        ({"window": 5}, ValueError, "cannot be larger"),
    ],
)
def test_invalid_limits_raise(limits, error, phrase):
    with pytest.raises(error, match=phrase):
        Watch(**limits)


@pytest.mark.parametrize(
    ("name", "notice", "refusal"),
    [
        ("guessed names behind a pipe", 7, 11),
        ("a short stretch past the budget", 152, 154),
        ("one re-read at twice the budget", 301, 302),
    ],
)
def test_first_notice_and_refusal_occur_at_expected_calls(name, notice, refusal):
    summary = replay_steps(*STALLED_RUNS[name][0])
    assert (summary.first_notice, summary.first_refusal) == (notice, refusal)


def test_long_run_that_keeps_learning_gets_no_notice():
    assert replay_steps(*HEALTHY_RUNS["a long run of new pages"]).first_notice is None


def test_an_hour_on_a_moving_progress_bar_gets_a_notice_but_no_refusal():
    summary = replay_steps(*(shell_call("sleep 300; status", f"{n}% done") for n in range(60)))
    assert (summary.first_notice, summary.first_refusal) == (12, None)


@pytest.mark.parametrize("stale", [3, 9, 20])
def test_stale_setting_is_the_number_of_consecutive_unproductive_steps_allowed(stale):
    steps = [read_call("a.py", 0, 99), *(read_call("a.py", n, 5) for n in range(30))]
    events = parse_atif_trajectory(build_trajectory(*steps))
    assert replay_run("run", events, stale=stale).summary.first_refusal == stale + 2


def test_state_stored_by_0_2_0_keeps_its_stale_count():
    state = RunState.from_dict({"window": "sr-f", "quiet": True, "repeats": [[1, 2, 3, 4]]})
    assert (state.unproductive_steps, state.same_failure_count, state.repeats[0].count) == (3, 0, 3)


@pytest.fixture
def exhausted_tracker():
    """A tracker without hooks, after 60 calls that each wrote a new file state."""
    tracker = Tracker(RunState(), SeenHashes(), BudgetLimits(), lambda entry: None)
    for number in range(60):
        assert run_command(tracker, Call(signature=number << 8), written_hashes=[number - 99])
    return tracker


def run_command(tracker, call, **outcome_fields):
    call = call.replace(step=object())
    is_allowed = tracker.check_call(call, 0).allowed
    if is_allowed:
        tracker.record_outcome(call, Outcome(**outcome_fields))
    return is_allowed


PUBLISH_CALL = Call(signature=7, commits=True)


def test_publish_is_allowed_over_the_call_budget(exhausted_tracker):
    assert run_command(exhausted_tracker, PUBLISH_CALL)


def test_publish_clears_a_refusal_for_the_call_budget(exhausted_tracker):
    assert not run_command(exhausted_tracker, Call(signature=9))
    assert run_command(exhausted_tracker, PUBLISH_CALL, milestones=[(5, "published")])
    assert run_command(exhausted_tracker, Call(signature=9))


def test_repeated_failing_publish_is_refused_over_the_call_budget(exhausted_tracker):
    assert not run_command(exhausted_tracker, Call(signature=9))
    verdicts = [run_command(exhausted_tracker, PUBLISH_CALL, failed=True) for _ in range(6)]
    assert verdicts == [True] * 4 + [False] * 2


def test_copied_context_is_not_replayed():
    trajectory = build_trajectory(*[shell_call("make")] * 7)
    for step in trajectory["steps"][:6]:
        step["is_copied_context"] = True
    assert replay_run("run", parse_atif_trajectory(trajectory)).summary.call_count == 1


@pytest.mark.parametrize("key", ["exit_code", "is_error", "tool_result_is_error"])
def test_atif_failure_flag_is_read(key):
    trajectory = build_trajectory(shell_call("make"))
    trajectory["steps"][0]["observation"]["results"][0]["extra"] = {key: True}
    (event,) = parse_atif_trajectory(trajectory)
    assert event.calls[0].failed


def generate_call(rng):
    n = rng.randrange(rng.choice([2, 9, 300]))
    choices = [
        read_call("a.py", n, 5),
        shell_call(f"make {n % 2}", f"out {n}", n % 3 == 0),
        edit_call(f"{n}", f"{n + 1}"),
        shell_call(f"grep {n} a"),
    ]
    return rng.choice([*choices, shell_call("sleep 300; ci", f"{n % 2}")])


def generate_step(rng):
    if rng.random() < 0.02:
        return rng.choice(["compaction", "user"])
    return generate_call(rng)


@pytest.mark.parametrize("seed", range(25))
def test_replay_matches_persisted_run(tmp_path, seed):
    rng = random.Random(seed)
    atif_trajectory = build_trajectory(*(generate_step(rng) for _ in range(200)))
    state_store = StateStore(WikiPaths(str(tmp_path), str(tmp_path)))
    state_store.db.execute("PRAGMA synchronous = OFF")
    run = Run(state_store, "live", "", Settings().get_pinned_settings)
    first_refusal, marks = None, ""
    for number, event in enumerate(parse_atif_trajectory(atif_trajectory)):
        if event.kind != "step":
            with run as tracker:
                tracker.record_event(RunEventType(event.kind), event.timestamp)
            continue
        (recorded_call,) = event.calls
        call = build_tool_call(recorded_call.tool, recorded_call.arguments, event.timestamp, number)
        with run as tracker:
            if not tracker.check_call(call, event.timestamp).allowed:
                first_refusal = len(marks) + 1
                break
        end_timestamp = event.timestamp + call.wait_seconds
        outcome = analyze_tool_result(
            call,
            recorded_call.arguments,
            recorded_call.output,
            failed=recorded_call.failed,
            at=end_timestamp,
        )
        with run as tracker:
            marks += tracker.record_outcome(call, outcome).mark
        assert len(json.dumps(tracker.state.to_dict())) < 3000
    journal = replay_run("run", parse_atif_trajectory(atif_trajectory))
    assert journal.summary.first_refusal == first_refusal
    assert analyze_run(journal).timeline.startswith(marks)


@pytest.mark.parametrize("seed", range(25))
def test_run_with_novelty_in_every_step_is_never_refused(seed):
    rng = random.Random(seed)

    def build_step(number):
        word = encode_as_letters(number)
        novel_call = rng.choice(
            [read_call(word, 0, 3), shell_call("same", f"chunk {word}"), edit_call("a", word)]
        )
        calls = [novel_call, *(shell_call("ls", "a") for _ in range(rng.randrange(4)))]
        return rng.sample(calls, len(calls))

    assert replay_steps(*map(build_step, range(320))).first_refusal is None
