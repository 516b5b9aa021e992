"""The stall engine: the limits, the escalation levels and the state transitions of a run.

It does no I/O. `evaluate_call` and the getters are pure; the other functions update `state`.
"""

from wikitool.core.config import BudgetLimits, BudgetMode
from wikitool.core.text import hash_values
from wikitool.runs.model import (
    LEVELS_REQUIRING_USER,
    STOPPED_LEVELS,
    UNPRODUCTIVE_MARKS,
    BudgetVerdict,
    Call,
    EscalationLevel,
    NoveltyMark,
    NoveltyResult,
    Outcome,
    Progress,
    Repeat,
    RunEventType,
    RunState,
    StallKind,
    StallSignal,
)

REFUSED_STEPS_PER_LEVEL = 3
# A run gets a notice at these shares of the limits.
REPEAT_NOTICE_RATIO = 1 / 2
WAIT_NOTICE_RATIO = 1 / 2
UNPRODUCTIVE_NOTICE_RATIO = 2 / 3
BUDGET_NOTICE_RATIO = 3 / 4
SPIN_COMPACTION_COUNT = 2
DOMINANT_MARK_RATIO = 1 / 2  # of the unproductive marks; such a mark decides the stall's kind
MAX_UNPRODUCTIVE_STEPS_OVER_BUDGET = 3
STRICT_BUDGET_FACTOR = 2  # from this multiple of the budget on, one unproductive step is refused
# Recorded steps have up to 10 calls. The cap keeps a lost result from hiding a loop.
MAX_CALLS_PER_STEP = 25
MAX_TRACKED_REPEATS = 16
MAX_EDITED_FILES = 3  # a run that edits more files in turn is working through different things
LONG_WAIT_FACTOR = 2  # times `wait_minutes`, for a notice while the output keeps changing
MIN_CHARGED_WAIT_SECONDS = 15.0  # so that short sleeps cannot loop for long
_MAX_OVERLAP_SECONDS = 10  # a longer overlap means that the clock was set back
_LOOP_SIGNALS = (StallSignal.EXACT_REPEAT, StallSignal.NEAR_DUPLICATE, StallSignal.WAITING)


def evaluate_call(state: RunState, call: Call, limits: BudgetLimits) -> BudgetVerdict:
    """Decide whether `call` may run, and at which escalation level the run then is."""
    is_exempt = call.can_earn_milestone and _is_stopped_by_budget(state)
    if state.level in STOPPED_LEVELS and not is_exempt:
        signal, kind, reason = state.signal, state.kind, state.reason
    else:
        signal = _find_exceeded_limit(state, call, limits)
        if not signal:
            return BudgetVerdict(level=EscalationLevel.NOTICE if is_exempt else state.level)
        kind = classify_stall(state, signal)
        reason = _format_reason(signal, state, call, limits)
    if limits.mode == BudgetMode.OBSERVE:
        return BudgetVerdict(level=EscalationLevel.NOTICE, signal=signal, kind=kind, reason=reason)
    return BudgetVerdict(
        allowed=False, level=_get_next_level(state), signal=signal, kind=kind, reason=reason
    )


def get_notice_signal(state: RunState, limits: BudgetLimits) -> StallSignal:
    if any(repeat.count >= REPEAT_NOTICE_RATIO * limits.repeats for repeat in state.repeats):
        return StallSignal.EXACT_REPEAT
    near_repeat_threshold = REPEAT_NOTICE_RATIO * limits.near_repeats
    if any(repeat.count >= near_repeat_threshold for repeat in state.near_repeats):
        return StallSignal.NEAR_DUPLICATE
    if state.unproductive_steps >= UNPRODUCTIVE_NOTICE_RATIO * limits.stale:
        return StallSignal.NOTHING_NEW
    if state.same_failure_count >= UNPRODUCTIVE_NOTICE_RATIO * limits.stale:
        return StallSignal.SAME_FAILURE
    wait_limit = limits.wait_minutes * 60
    if (
        state.waited_seconds >= WAIT_NOTICE_RATIO * wait_limit
        or state.total_waited_seconds >= LONG_WAIT_FACTOR * wait_limit
    ):
        return StallSignal.WAITING
    if state.steps_since_milestone < BUDGET_NOTICE_RATIO * get_step_budget(state, limits):
        return StallSignal.NONE
    if state.recent_compaction_count >= SPIN_COMPACTION_COUNT:
        return StallSignal.SPIN
    # Warn only if one more unproductive step could lead to a refusal.
    is_near_refusal = state.unproductive_streak >= MAX_UNPRODUCTIVE_STEPS_OVER_BUDGET - 1
    if is_near_refusal or not state.uses_native_tools or is_over_budget(state, limits):
        return StallSignal.BUDGET
    return StallSignal.NONE


def classify_stall(state: RunState, signal: StallSignal) -> StallKind:
    if not signal:
        return StallKind.NONE
    if signal is StallSignal.SAME_FAILURE:
        return StallKind.NO_GRADIENT
    threshold = DOMINANT_MARK_RATIO * sum(map(state.window.count, UNPRODUCTIVE_MARKS))
    if signal is StallSignal.SPIN or state.window.count(NoveltyMark.FORGOTTEN) >= threshold > 0:
        return StallKind.AMNESIA
    if signal in _LOOP_SIGNALS or state.window.count(NoveltyMark.REPEATED) > threshold:
        return StallKind.LOOP
    return StallKind.NO_GRADIENT


def get_step_budget(state: RunState, limits: BudgetLimits) -> int:
    return limits.steps if state.uses_native_tools else limits.calls


def is_over_budget(state: RunState, limits: BudgetLimits) -> bool:
    return get_required_budget(state) >= get_step_budget(state, limits)


def get_required_budget(state: RunState) -> int:
    """Return the largest budget under which the next step would be refused.

    A long run is not a stall. When all of an agent's calls are observed, an exhausted budget only
    lowers the allowed number of unproductive steps: to a few, and at twice the budget to one.
    """
    streak_length = state.unproductive_streak
    if not state.uses_native_tools or streak_length >= MAX_UNPRODUCTIVE_STEPS_OVER_BUDGET:
        return state.steps_since_milestone
    return state.steps_since_milestone // STRICT_BUDGET_FACTOR if streak_length else 0


def _is_stopped_by_budget(state: RunState) -> bool:
    return state.level is EscalationLevel.REPLAN and state.signal is StallSignal.BUDGET


def _find_exceeded_limit(state: RunState, call: Call, limits: BudgetLimits) -> StallSignal:
    if call.wait_seconds or state.previous_wait_seconds:
        if state.waited_seconds >= limits.wait_minutes * 60:
            return StallSignal.WAITING
        return StallSignal.NONE
    if _get_attempt_number(state.repeats, call.signature, state) >= limits.repeats:
        return StallSignal.EXACT_REPEAT
    if (
        _get_attempt_number(state.near_repeats, call.normalized_signature, state)
        >= limits.near_repeats
    ):
        return StallSignal.NEAR_DUPLICATE
    if state.is_step_counted or call.is_bookkeeping:
        return StallSignal.NONE
    if state.unproductive_steps >= limits.stale:
        return StallSignal.NOTHING_NEW
    if state.same_failure_count >= limits.stale:
        return StallSignal.SAME_FAILURE
    if is_over_budget(state, limits) and not call.can_earn_milestone:
        return StallSignal.BUDGET
    return StallSignal.NONE


def _format_reason(signal: StallSignal, state: RunState, call: Call, limits: BudgetLimits) -> str:
    match signal:
        case StallSignal.WAITING:
            minutes = round(state.waited_seconds / 60)
            return f"waited {minutes} minutes for a change (limit {limits.wait_minutes})"
        case StallSignal.EXACT_REPEAT:
            attempt_number = _get_attempt_number(state.repeats, call.signature, state)
            limit = limits.repeats - 1
            return f"the same call {attempt_number} times with nothing new (limit {limit})"
        case StallSignal.NEAR_DUPLICATE:
            attempt_number = _get_attempt_number(
                state.near_repeats, call.normalized_signature, state
            )
            limit = limits.near_repeats - 1
            return f"the same call but for ids and times, {attempt_number} times (limit {limit})"
        case StallSignal.NOTHING_NEW:
            step_count = state.unproductive_steps
            return f"{step_count} recent steps brought nothing new (limit {limits.stale})"
        case StallSignal.SAME_FAILURE:
            return f"the same failure {state.same_failure_count} more times (limit {limits.stale})"
    budget = get_step_budget(state, limits)
    return f"{state.steps_since_milestone} steps since the last milestone (limit {budget})"


def _get_attempt_number(repeats: tuple[Repeat, ...], key: int, state: RunState) -> int:
    """Duplicate calls within one step were issued together, so they count as one attempt."""
    for repeat in repeats:
        if repeat.key == key:
            return repeat.count if repeat.step == state.steps else repeat.count + 1
    return 1


def _get_next_level(state: RunState) -> EscalationLevel:
    if state.level not in STOPPED_LEVELS:
        return EscalationLevel.ASK if state.plan_spent else EscalationLevel.REPLAN
    if state.is_step_counted or state.refused_step_count + 1 < REFUSED_STEPS_PER_LEVEL:
        return state.level
    if state.level is EscalationLevel.REPLAN:
        return EscalationLevel.ASK
    return EscalationLevel.ABORT


def start_call(state: RunState, call: Call, limits: BudgetLimits) -> None:
    was_idle = call.timestamp - state.active_at >= limits.idle_minutes * 60
    if was_idle and state.calls and state.level not in LEVELS_REQUIRING_USER:
        _start_new_task(state)
    if was_idle or _is_new_step(state, call):
        state.steps += 1
        state.step_id = call.step
        state.step_size = 0
        state.step_completed_at = 0.0
        state.is_step_counted = state.is_step_marked = state.step_has_progress = False
    state.calls += 1
    state.step_size += 1
    state.last_progress_at = state.last_progress_at or call.timestamp
    state.uses_native_tools = state.uses_native_tools or call.is_native_tool


def record_allowed_call(state: RunState, call: Call, verdict: BudgetVerdict) -> None:
    state.open_call_count += 1
    if call.is_bookkeeping:
        return
    state.is_over_limit = bool(verdict.signal)
    if not (state.is_step_counted or call.wait_seconds or state.previous_wait_seconds):
        state.steps_since_milestone += 1
        state.is_step_counted = True


def record_refused_call(state: RunState, verdict: BudgetVerdict, now: float) -> None:
    if verdict.level is not state.level:
        state.refused_step_count = 1 if verdict.level is EscalationLevel.REPLAN else 0
    elif not state.is_step_counted:
        state.refused_step_count += 1
    state.level = verdict.level
    state.signal = verdict.signal
    state.kind = verdict.kind
    state.reason = verdict.reason
    state.is_step_counted = True
    state.step_completed_at = state.step_completed_at or now


def record_outcome(
    state: RunState, call: Call, outcome: Outcome, novelty: NoveltyResult, limits: BudgetLimits
) -> None:
    state.open_call_count = max(0, state.open_call_count - 1)
    state.step_completed_at = state.step_completed_at or outcome.timestamp
    if call.is_bookkeeping:
        state.repeats = _count_repeat(
            state.repeats, call.signature, outcome.output_hash, state.steps
        )
        return
    is_waiting = call.wait_seconds or state.previous_wait_seconds
    state.previous_wait_seconds = call.wait_seconds
    if novelty.changed_files:
        state.write_count += 1
    # A commit must not count as the work that it records.
    if novelty.may_have_changed_files and not call.commits:
        state.possible_write_count += 1
    if call.wait_seconds:
        elapsed_seconds = outcome.timestamp - state.active_at
        seconds = max(call.wait_seconds, elapsed_seconds, MIN_CHARGED_WAIT_SECONDS)
        state.total_waited_seconds += seconds
        if not novelty.may_have_changed_files:
            state.waited_seconds += seconds
    elif novelty.progress is Progress.MAJOR and not is_waiting:
        state.total_waited_seconds = 0.0
    _record_progress(state, novelty, outcome.timestamp, limits)
    if is_waiting or outcome.is_missing:
        return
    _track_failures(state, call, outcome, novelty)
    state.repeats = _count_repeat(state.repeats, call.signature, outcome.output_hash, state.steps)
    if novelty.is_retry:
        state.near_repeats = _count_repeat(
            state.near_repeats, call.normalized_signature, outcome.output_hash, state.steps
        )
    if not state.step_has_progress and not (
        state.is_step_marked and novelty.mark is NoveltyMark.NEUTRAL
    ):
        _mark_step(state, novelty.mark, limits)


def record_file_changes(state: RunState, now: float) -> None:
    """Record that the files reached a new state between two calls."""
    state.write_count += 1
    state.possible_write_count += 1
    state.failures = ()  # the changed files are unknown
    state.waited_seconds = 0.0
    state.last_progress_at = now
    state.epoch_has_progress = True
    _clear_window(state)


def record_event(state: RunState, event_type: RunEventType) -> None:
    match event_type:
        case RunEventType.BATCH_END:
            state.has_batch_events = True
            state.step_size = 0
        case RunEventType.COMPACTION:
            state.compaction_count += 1
            state.recent_compaction_count += 1
            # Re-reading is excused only if the previous context made progress.
            _start_epoch(state, allows_rereads=state.epoch_has_progress)
        case RunEventType.PLAN if state.level is EscalationLevel.REPLAN:
            _reset_counters(state)
            state.plan_spent = True
        case RunEventType.USER if state.level is EscalationLevel.ABORT:
            pass
        case RunEventType.USER | RunEventType.OVERRIDE:
            _start_new_task(state)
            state.step_size = 0


def record_milestones(state: RunState, count: int) -> None:
    if not count:
        return
    state.milestones += count
    if state.level in LEVELS_REQUIRING_USER:
        _start_epoch(state, allows_rereads=True)
    else:
        _start_new_task(state)  # the next task may begin with the same pages
    state.epoch_has_progress = True


def update_level(state: RunState, limits: BudgetLimits) -> None:
    """Raise or clear the notice level according to the counters."""
    if state.level in STOPPED_LEVELS:
        return
    state.signal = get_notice_signal(state, limits)
    state.kind = classify_stall(state, state.signal)
    state.level = EscalationLevel.NOTICE if state.signal else EscalationLevel.OK


def _is_new_step(state: RunState, call: Call) -> bool:
    if not 0 < state.step_size < MAX_CALLS_PER_STEP:
        return True
    if call.step is not None:
        return call.step != state.step_id
    if state.has_batch_events or not state.step_completed_at:
        return False
    return not 0 < state.step_completed_at - call.timestamp < _MAX_OVERLAP_SECONDS


def _record_progress(
    state: RunState, novelty: NoveltyResult, now: float, limits: BudgetLimits
) -> None:
    """Major progress clears the window, and lesser progress is marked in it."""
    if not novelty.progress:
        return
    if novelty.mark is NoveltyMark.NEW:
        state.waited_seconds = 0.0
        state.last_progress_at = now
    if novelty.progress is Progress.MAJOR:
        state.epoch_has_progress = True
        _clear_window(state)
    else:
        state.repeats = state.near_repeats = ()
        _mark_step(state, novelty.progress, limits)
    state.step_has_progress = True


def _track_failures(state: RunState, call: Call, outcome: Outcome, novelty: NoveltyResult) -> None:
    """Count identical failures until a check passes or the work leaves `edited_files`."""
    if outcome.failed:
        if outcome.failure_hash:
            state.failures = _count_repeat(state.failures, outcome.failure_hash, 0, state.steps)
        return
    files = [hash_values(path) for path in outcome.written_paths or call.paths]
    is_other_work = not files or not set(files).issubset(state.edited_files)
    if call.check or (is_other_work and novelty.progress in (Progress.MINOR, Progress.MAJOR)):
        state.failures = ()
    if novelty.may_have_changed_files:
        other_files = (file for file in state.edited_files if file not in files)
        state.edited_files = (*other_files, *files)[-MAX_EDITED_FILES:]


def _clear_window(state: RunState) -> None:
    state.window = ""
    state.is_step_marked = False
    state.repeats = state.near_repeats = ()


def _mark_step(state: RunState, mark: str, limits: BudgetLimits) -> None:
    """Append the current step's `mark` to the window, replacing that of a parallel call."""
    previous_marks = state.window[:-1] if state.is_step_marked else state.window
    state.window = (previous_marks + mark)[-limits.window :]
    state.is_step_marked = True


def _count_repeat(
    repeats: tuple[Repeat, ...], key: int, output_hash: int, step: int
) -> tuple[Repeat, ...]:
    count = 1
    other_repeats = []
    for repeat in repeats:
        if repeat.key != key:
            other_repeats.append(repeat)
        elif repeat.output_hash == output_hash:
            count = repeat.count if repeat.step == step else repeat.count + 1
    latest = Repeat(key=key, output_hash=output_hash, count=count, step=step)
    return (*other_repeats, latest)[-MAX_TRACKED_REPEATS:]


def _start_new_task(state: RunState) -> None:
    _reset_counters(state)
    _start_epoch(state, allows_rereads=True)
    state.plan_spent = False


def _reset_counters(state: RunState) -> None:
    _clear_window(state)
    state.level = EscalationLevel.OK
    state.reason = ""
    state.steps_since_milestone = state.refused_step_count = state.recent_compaction_count = 0
    state.waited_seconds = state.total_waited_seconds = state.previous_wait_seconds = 0.0
    state.failures = ()
    state.is_over_limit = False


def _start_epoch(state: RunState, *, allows_rereads: bool) -> None:
    state.epoch += 1
    state.allows_rereads = allows_rereads
    state.epoch_has_progress = False
    state.repeats = state.near_repeats = ()
