"""`Tracker` applies the stall engine to one agent, and `Run` persists it in the state store.

The CLI, the hooks, replay and the Python API all use the same tracker.
"""

import json
import os
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from wikitool.core.config import BudgetLimits
from wikitool.runs.engine import (
    evaluate_call,
    get_required_budget,
    get_step_budget,
    record_allowed_call,
    record_event,
    record_file_changes,
    record_milestones,
    record_outcome,
    record_refused_call,
    start_call,
    update_level,
)
from wikitool.runs.model import (
    LEVELS_REQUIRING_USER,
    STOPPED_LEVELS,
    BudgetVerdict,
    Call,
    EscalationLevel,
    NoveltyMark,
    NoveltyResult,
    Outcome,
    Progress,
    RunEventType,
    RunState,
    StallSignal,
    WorktreeState,
)
from wikitool.runs.novelty import (
    SeenHashes,
    claim_new_milestones,
    classify_outcome,
    detect_tool_milestones,
    has_new_file_state,
    record_seen_hashes,
)
from wikitool.storage.state_keys import CURRENT_RUN
from wikitool.storage.state_store import JournalEntry, StateStore

type PinnedSettings = dict[str, Any]

_ADVICE = {
    StallSignal.EXACT_REPEAT: "This call keeps giving the same output; do something else.",
    StallSignal.NEAR_DUPLICATE: "Only ids and times differ between these calls; do something else.",
    StallSignal.NOTHING_NEW: "You have seen all this; act on it or try another way.",
    StallSignal.SAME_FAILURE: "This failure has not changed; look for another cause.",
    StallSignal.WAITING: "You have waited for a long time; check that the job will finish.",
    StallSignal.SPIN: "Your context was compacted again; run `wikitool recall` before you re-read.",
    StallSignal.BUDGET: "Finish and verify one piece of the work.",
}


class Tracker:
    """Tracks one agent's calls. `record` receives one journal entry for each event."""

    def __init__(
        self,
        state: RunState,
        seen: SeenHashes,
        limits: BudgetLimits,
        record: Callable[[JournalEntry], None],
    ) -> None:
        self.state = state
        self.seen = seen
        self.limits = limits
        self._append_entry = record

    def check_call(self, call: Call, now: float) -> BudgetVerdict:
        state = self.state
        start_call(state, call, self.limits)
        verdict = evaluate_call(state, call, self.limits)
        if not verdict.allowed:
            self._journal_limit("refusal", call, verdict, now)
            record_refused_call(state, verdict, now)
        else:
            if verdict.signal and not state.is_over_limit:
                self._journal_limit("would-refuse", call, verdict, now)
            record_allowed_call(state, call, verdict)
        state.active_at = now
        return verdict

    def record_outcome(self, call: Call, outcome: Outcome, *, tokens: int = 0) -> NoveltyResult:
        state, seen = self.state, self.seen
        if not state.open_call_count:  # some agent CLIs report a call only after it has run
            start_call(state, call, self.limits)
            record_allowed_call(state, call, BudgetVerdict())
            state.active_at = call.timestamp
        novelty = classify_outcome(seen, state, call, outcome)
        tool_milestones = detect_tool_milestones(seen, state, call, outcome)
        record_outcome(state, call, outcome, novelty, self.limits)
        record_seen_hashes(seen, state, call, outcome)
        if outcome.worktree_state:
            self.store_worktree_state(outcome.worktree_state)
        self._journal_call(call, outcome, novelty, tokens)
        was_ok = state.level is EscalationLevel.OK
        novelty.milestones = self.credit_milestones(
            [*outcome.milestones, *tool_milestones], outcome.timestamp
        )
        if was_ok and state.level is EscalationLevel.NOTICE:
            self.append_journal(
                "notice", outcome.timestamp, call.label, signal=state.signal, kind=state.kind
            )
        return novelty

    def should_scan_before(self, call: Call) -> bool:
        """Whether file changes since the last call could alter the verdict on `call`."""
        if self.state.level in STOPPED_LEVELS:
            return False
        if self.state.has_stall_evidence and not self.state.uses_native_tools:
            return True  # without hooks, all of the agent's own edits happen between two calls
        trial_state = self.state.replace()
        start_call(trial_state, call, self.limits)
        return bool(evaluate_call(trial_state, call, self.limits).signal)

    def should_scan_after(self, call: Call, outcome: Outcome) -> bool:
        """Whether file changes made by `call` could alter how it is counted."""
        state = self.state
        if call.is_bookkeeping or not call.has_unknown_effects:
            return False
        if not (state.has_stall_evidence or state.level is EscalationLevel.NOTICE):
            return False
        return classify_outcome(self.seen, state, call, outcome).progress is not Progress.MAJOR

    def record_worktree_state(self, worktree_state: WorktreeState) -> None:
        """Count changes between two calls as progress, unless the state was seen before."""
        if has_new_file_state(self.seen, worktree_state):
            record_file_changes(self.state, worktree_state.timestamp)
            update_level(self.state, self.limits)
        self.store_worktree_state(worktree_state)

    def store_worktree_state(self, worktree_state: WorktreeState) -> None:
        self.seen.put([*worktree_state.changes, *worktree_state.line_set_hashes], 0)
        if worktree_state.status_hash is not None:
            self.seen.put([worktree_state.status_hash], 0)
            self.state.last_scan_at = worktree_state.timestamp

    def credit_milestones(self, milestones: Collection[tuple[int, str]], now: float) -> list[str]:
        """Count the `milestones` that are new, and return their labels."""
        new_labels = claim_new_milestones(self.seen, milestones)
        for milestone in new_labels:
            self.append_journal("milestone", now, milestone)
        record_milestones(self.state, len(new_labels))
        self._update_level(now)
        return new_labels

    def record_event(
        self, event_type: RunEventType, now: float, text: str = "", *, record: bool = True
    ) -> None:
        if record:
            accepted_plan = (
                event_type == RunEventType.PLAN and self.state.level is EscalationLevel.REPLAN
            )
            restarts = accepted_plan or event_type in (RunEventType.USER, RunEventType.OVERRIDE)
            self.append_journal(event_type, now, text, restarts=restarts)
        record_event(self.state, event_type)
        self._update_level(now)

    def append_journal(self, entry_type: str, now: float, label: str, **details: object) -> None:
        position = {"step": self.state.steps, "spent": self.state.steps_since_milestone}
        self._append_entry({"what": entry_type, "at": now, "label": label, **position, **details})

    def format_counters(self) -> str:
        state = self.state
        budget = get_step_budget(state, self.limits)
        return (
            f"{state.steps_since_milestone}/{budget} steps since the last milestone, "
            f"{state.unproductive_steps}/{self.limits.stale} recent steps with nothing new"
        )

    def format_notice(self) -> str:
        """Return the line that is added to each output at the `notice` level."""
        if self.state.level is not EscalationLevel.NOTICE:
            return ""
        signal = self.state.signal
        return f"wikitool notice ({signal}): {self.format_counters()}. {_ADVICE[signal]}"

    def _update_level(self, now: float) -> None:
        update_level(self.state, self.limits)
        self.state.active_at = now

    def _journal_limit(
        self, entry_type: str, call: Call, verdict: BudgetVerdict, now: float
    ) -> None:
        self.append_journal(
            entry_type,
            now,
            call.label,
            gate="budget",
            allowed=verdict.allowed,
            rung=verdict.level,
            signal=verdict.signal,
            kind=verdict.kind,
            reason=verdict.reason,
        )

    def _journal_call(
        self, call: Call, outcome: Outcome, novelty: NoveltyResult, tokens: int
    ) -> None:
        entry = {"mark": novelty.mark, "signature": call.signature, "outcome": outcome.output_hash}
        if novelty.mark is NoveltyMark.FORGOTTEN:
            entry["last_seen"] = novelty.last_seen
        optional_fields = {
            "tokens": tokens,
            "failed": outcome.failed,
            "reads": call.is_read_only,
            "wrote": novelty.changed_files,
            "native": call.is_native_tool,
            "budget_needed": get_required_budget(self.state),
        }
        entry |= {name: value for name, value in optional_fields.items() if value}
        self.append_journal("call", outcome.timestamp, call.label, **entry)


class StoredSeenHashes(SeenHashes):
    """The seen hashes of one run, in the state store."""

    def __init__(self, store: StateStore, run: int) -> None:
        self._db = store.db
        self._run_key = run

    def get(self, keys: Collection[int]) -> list[int]:
        if not keys:
            return []
        query = (
            "SELECT seen.value FROM json_each(?) AS requested "
            "CROSS JOIN seen ON run = ? AND hash = requested.value"
        )
        return [value for (value,) in self._db.execute(query, (str([*keys]), self._run_key))]

    def put(self, keys: Collection[int], value: int) -> None:
        if keys:
            query = (
                "INSERT INTO seen SELECT ?, value, ? FROM json_each(?) WHERE true "
                "ON CONFLICT DO UPDATE SET value = excluded.value WHERE value != excluded.value"
            )
            self._db.execute(query, (self._run_key, value, str([*keys])))


class Run:
    """A persistent tracker. `with run as tracker:` is one transaction, and may be nested."""

    def __init__(
        self, store: StateStore, name: str, agent: str, settings: Callable[[], PinnedSettings]
    ) -> None:
        self.store = store
        self.name = name
        self.agent = agent
        self._load_settings = settings
        self._nesting_depth = 0

    def __enter__(self) -> Tracker:
        if not self._nesting_depth:
            self._begin_transaction()
        self._nesting_depth += 1
        return self.tracker

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._nesting_depth -= 1
        if self._nesting_depth:
            return
        try:
            if error is None:
                self._save_state()
        except BaseException as save_error:
            error = save_error
            raise
        finally:
            self.store.__exit__(kind, error, trace)

    def broadcast_event(self, event_type: RunEventType, text: str = "") -> None:
        """Record a user's action in this run and in each of its sub-agents."""
        with self:
            query = "SELECT agent FROM runs WHERE name = ? AND agent != ?"
            for (agent,) in self.store.db.execute(query, (self.name, self.agent)).fetchall():
                with Run(self.store, self.name, agent, self._load_settings) as tracker:
                    tracker.record_event(event_type, time.time(), record=False)
            self.tracker.record_event(event_type, time.time(), text)

    def get_changed_settings(self) -> PinnedSettings:
        """Return the current settings that differ from those pinned at the start of the run."""
        current = self._load_settings()
        return {
            key: value for key, value in current.items() if value != self.pinned_settings.get(key)
        }

    def reload_settings(self) -> None:
        with self.store:
            row = (json.dumps(self._load_settings()), self.name)
            self.store.db.execute("UPDATE runs SET settings = ? WHERE name = ?", row)

    def _begin_transaction(self) -> None:
        self.store.__enter__()
        try:
            self.key, state, self.pinned_settings = self._load_row()
        except BaseException as error:
            self.store.__exit__(None, error, None)
            raise
        seen = StoredSeenHashes(self.store, self.key)
        limits = BudgetLimits(**self.pinned_settings["budget"])
        self.tracker = Tracker(state, seen, limits, partial(self.store.append_journal, self.key))
        self._loaded_state = state.to_dict()

    def _load_row(self) -> tuple[int, RunState, PinnedSettings]:
        query = "SELECT key, state, settings FROM runs WHERE name = ? AND agent = ?"
        row = self.store.db.execute(query, (self.name, self.agent)).fetchone()
        if row is None:
            self._insert_row()
            return self._load_row()
        key, state, settings = row
        return key, RunState.from_dict(json.loads(state)), json.loads(settings)

    def _insert_row(self) -> None:
        """A sub-agent inherits the settings that its run pinned."""
        db = self.store.db
        sibling = db.execute("SELECT settings FROM runs WHERE name = ?", (self.name,)).fetchone()
        settings = sibling[0] if sibling else json.dumps(self._load_settings())
        state = json.dumps(RunState.from_dict({}).to_dict())
        row = (self.name, self.agent, state, settings, time.time())
        db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", row)

    def _save_state(self) -> None:
        state = self.tracker.state.to_dict()
        if state != self._loaded_state:
            row = (json.dumps(state), time.time(), self.key)
            self.store.db.execute("UPDATE runs SET state = ?, at = ? WHERE key = ?", row)


def get_current_run_name(store: StateStore, settings: Callable[[], PinnedSettings]) -> str:
    """Return the run of callers that name none, and start a new one after an idle period."""
    with store:
        name = CURRENT_RUN.get(store)
        if name is None or _has_ended(Run(store, name, "", settings)):
            name = f"run-{os.urandom(4).hex()}"
            CURRENT_RUN.put(store, name)
        return name


def _has_ended(run: Run) -> bool:
    """An idle period ends a run, unless the run is waiting for the user."""
    with run as tracker:
        state = tracker.state
    if not state.calls or state.level in LEVELS_REQUIRING_USER:
        return False
    return time.time() - state.active_at >= tracker.limits.idle_minutes * 60
