"""The Budget/Stall gate: turns the stall engine's verdict into a refusal, and records outcomes."""

import time
from collections.abc import Callable
from shlex import quote

from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.paths import WikiPaths
from wikitool.core.text import format_label
from wikitool.gates.approval import format_approval_step
from wikitool.runs.model import (
    LEVELS_REQUIRING_USER,
    BudgetVerdict,
    Call,
    EscalationLevel,
    Outcome,
    StallKind,
)
from wikitool.runs.notifications import notify_run_stopped
from wikitool.runs.recall import write_handover
from wikitool.runs.tracker import Run
from wikitool.runs.worktree_state import scan_edit_targets, scan_worktree
from wikitool.storage.snapshots import MILESTONE_SNAPSHOT, SnapshotMetadata, create_snapshot

# Never counted or refused, by the CLI or by a hook.
FREE_COMMANDS = ("status", "recall", "plan", "report", "inbox", "review", "reject", "verify")
RECALIBRATION_OVERRIDE_COUNT = 3
_MAX_OVERRIDE_REASON_LENGTH = 300
_MIN_PLAN_WORDS = 3
_MAX_COMPARED_PLANS = 20
_PLAN_COMMAND = 'wikitool plan "what failed, and what you will do instead"'
_FIRST_IDEOGRAPH = "\u2e80"


def check_budget(
    wiki_paths: WikiPaths,
    run: Run,
    call: Call,
    cwd: str = "",
    then: Callable[[], None] | None = None,
) -> None:
    """Raise GateRefusal unless `call` may run. `cwd` is its directory, if not the wiki root.

    If the call is allowed, `then` runs in the same transaction, which saves a disk sync.
    """
    _scan_before_call(wiki_paths, run, call, cwd)
    with run as tracker:
        previous_level = tracker.state.level
        verdict = tracker.check_call(call, time.time())
        if verdict.allowed and then:
            then()
    if verdict.allowed:
        return
    reason = f"{verdict.reason}; stall: {verdict.kind}; rung: {verdict.level}."
    if verdict.level is EscalationLevel.ABORT and previous_level is not EscalationLevel.ABORT:
        reason += f" {_save_handover(wiki_paths, run, verdict)}"
    if verdict.level in LEVELS_REQUIRING_USER and verdict.level is not previous_level:
        notify_run_stopped(wiki_paths, run, verdict)
    raise GateRefusal(
        "budget",
        reason,
        format_budget_next_step(run, verdict.level, verdict.kind),
        rung=verdict.level,
        signal=verdict.signal,
        kind=verdict.kind,
        run=run.name,
    )


def record_call_outcome(
    wiki_paths: WikiPaths, run: Run, call: Call, outcome: Outcome, cwd: str = ""
) -> str:
    """Record the `outcome` of an allowed call, and return the notice for its caller, if any."""
    outcome.worktree_state = scan_edit_targets(wiki_paths, call, cwd)
    with run as tracker:
        needs_scan = not outcome.worktree_state and tracker.should_scan_after(call, outcome)
    if needs_scan:  # between two transactions, so that no other hook waits for git
        outcome.worktree_state = scan_worktree(wiki_paths, tracker.state, call, cwd)
    with run as tracker:
        novelty = tracker.record_outcome(call, outcome)
    if novelty.milestones and not call.commits:
        _snapshot_milestone(wiki_paths, run, [*novelty.milestones])
    return tracker.format_notice()


def format_override_command(run: Run) -> str:
    return f'wikitool --override-budget "REASON" --run {quote(run.name)}'


def format_override_reason(reason: str) -> str:
    return format_label(reason, _MAX_OVERRIDE_REASON_LENGTH)


def format_override_summary(run: Run, reason: str) -> str:
    """Return the text that a user reads before overriding the budget of `run`."""
    with run as tracker:
        state = tracker.state
    counters = tracker.format_counters()
    lines = [f"Override the budget of run {run.name}, which is at {state.level}: {counters}"]
    if state.reason:
        lines.append(f"  stopped for  {state.reason}")
    lines.append(f"  reason       {reason}")
    lines += [
        f"  it takes on the changed {key}: {value!a}"
        for key, value in run.get_changed_settings().items()
    ]
    return "\n".join(lines)


def validate_plan(run: Run, plan: str, *, strict: bool) -> None:
    """Raise CommandError if `plan` is too short or, with `strict`, repeats an earlier plan."""
    previous_plans = run.store.get_latest_entries(run.key, "plan", _MAX_COMPARED_PLANS)
    min_word_count = _MIN_PLAN_WORDS if strict else 1
    if _count_words(plan) < min_word_count:
        raise CommandError("this plan is too short to name what failed", f"Run: {_PLAN_COMMAND}")
    if strict and any(entry["label"].casefold() == plan.casefold() for entry in previous_plans):
        raise CommandError("this plan was tried", f"Run: {_PLAN_COMMAND}")


def _snapshot_milestone(wiki_paths: WikiPaths, run: Run, milestones: list[str]) -> None:
    label = f"{'; '.join(milestones)} (run {run.name})"
    create_snapshot(wiki_paths, SnapshotMetadata(MILESTONE_SNAPSHOT, label, run.name))


def format_budget_next_step(run: Run, level: EscalationLevel, kind: StallKind) -> str:
    if level is EscalationLevel.REPLAN and kind is StallKind.AMNESIA:
        return f"Run `wikitool recall` to see what you already know. Then run: {_PLAN_COMMAND}"
    if level is EscalationLevel.REPLAN:
        return f"You must run: {_PLAN_COMMAND}"
    instruction = "The run has ended." if level is EscalationLevel.ABORT else "Ask how to go on."
    step = format_approval_step(run.pinned_settings["approval"], format_override_command(run))
    return f"{instruction} {step}"


def _scan_before_call(wiki_paths: WikiPaths, run: Run, call: Call, cwd: str) -> None:
    with run as tracker:
        needs_scan = tracker.should_scan_before(call)
    if needs_scan and (scan := scan_worktree(wiki_paths, tracker.state, call, cwd)):
        with run as tracker:
            tracker.record_worktree_state(scan)
    # Stored so that an existing file that the edit leaves as it is does not count as new.
    if scan := scan_edit_targets(wiki_paths, call, cwd):
        with run as tracker:
            tracker.store_worktree_state(scan)


def _count_words(text: str) -> int:
    """Count words. Two characters of a script that has no spaces count as one word."""
    ideographs = [char for char in text if char >= _FIRST_IDEOGRAPH]
    return len(text.split()) + len(ideographs) // 2


def _save_handover(wiki_paths: WikiPaths, run: Run, verdict: BudgetVerdict) -> str:
    try:
        return write_handover(wiki_paths, run, verdict)
    except (CommandError, OSError) as error:  # the call is refused even if the disk is full
        cause = error.reason if isinstance(error, CommandError) else error
        return f"The files are as the run left them; no snapshot could be made ({cause})."
