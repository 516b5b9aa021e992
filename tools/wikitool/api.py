"""The stall gate for agent frameworks: ask before a call, report after it. See docs/api.md."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from wikitool.agents.tool_calls import analyze_tool_result, build_tool_call
from wikitool.core.config import BudgetLimits, validate_budget_limits
from wikitool.core.text import hash_values
from wikitool.runs.model import STOPPED_LEVELS, BudgetVerdict, Call, RunEventType, RunState
from wikitool.runs.novelty import SeenHashes
from wikitool.runs.tracker import Tracker
from wikitool.storage.state_store import JournalEntry

__all__ = ["Decision", "Watch"]


class _PendingCall(NamedTuple):
    tracker: Tracker
    call: Call
    arguments: dict[str, Any]


@dataclass
class Decision:
    """`message` is for the model: empty at `ok`, else the counters or the reason for a refusal."""

    allowed: bool
    rung: str
    signal: str
    kind: str
    message: str
    _pending_call: _PendingCall = field(repr=False)


class Watch:
    """One run, kept in memory. `limits` are the `[budget]` settings; `record` gets the journal."""

    def __init__(
        self, *, record: Callable[[JournalEntry], None] | None = None, **limits: Any
    ) -> None:
        unknown = limits.keys() - set(BudgetLimits.NAMES)
        if unknown:
            raise TypeError(
                f"unknown limits {sorted(unknown)}; valid names are {BudgetLimits.NAMES}"
            )
        self._limits = validate_budget_limits(limits)
        self._record = record
        self._trackers: dict[str, Tracker] = {}

    def ask(
        self,
        tool: str,
        arguments: dict[str, Any],
        *,
        step: object = None,
        agent: str = "",
        at: float | None = None,
    ) -> Decision:
        """Decide whether this call may run. Calls that share a `step` were issued together."""
        tracker = self._get_tracker(agent)
        now = _get_timestamp(at)
        call = build_tool_call(tool, arguments, now, object() if step is None else step)
        verdict = tracker.check_call(call, now)
        if verdict.allowed:
            message = tracker.format_notice()
        else:
            message = f"refused ({verdict.level}): {verdict.reason}"
        return _build_decision(verdict, message, _PendingCall(tracker, call, arguments))

    def report(
        self,
        decision: Decision,
        output: str | None,
        *,
        failed: bool = False,
        at: float | None = None,
        tokens: int = 0,
    ) -> Decision:
        """Report the `output` of an allowed call, or None if it is unknown."""
        tracker, call, arguments = decision._pending_call
        # A recording has only the call's start time, so its sleep must not count as idle time.
        end_time = max(_get_timestamp(at), call.timestamp + call.wait_seconds)
        outcome = analyze_tool_result(call, arguments, output, failed=failed, at=end_time)
        tracker.record_outcome(call, outcome, tokens=tokens)
        return _build_decision(tracker.state, tracker.format_notice(), decision._pending_call)

    def compacted(self, *, agent: str = "", at: float | None = None) -> None:
        self._get_tracker(agent).record_event(RunEventType.COMPACTION, _get_timestamp(at))

    def planned(self, text: str, *, agent: str = "", at: float | None = None) -> None:
        """Record a plan, which clears `replan` once for each milestone."""
        self._get_tracker(agent).record_event(RunEventType.PLAN, _get_timestamp(at), text)

    def milestone(self, name: str, *, agent: str = "", at: float | None = None) -> None:
        """Record progress that your own code verified. Each `name` counts once."""
        self._get_tracker(agent).credit_milestones(
            [(hash_values("milestone", name), name)], _get_timestamp(at)
        )

    def user_spoke(self, *, at: float | None = None) -> None:
        """A real message from the user restarts the counters and clears `ask`."""
        self._broadcast_event(RunEventType.USER, "", _get_timestamp(at))

    def override(self, reason: str, *, at: float | None = None) -> None:
        """Record that a user lets the run continue, from any escalation level."""
        self._broadcast_event(RunEventType.OVERRIDE, reason, _get_timestamp(at))

    def _broadcast_event(self, event_type: RunEventType, text: str, now: float) -> None:
        self._get_tracker("").record_event(event_type, now, text)
        for agent, tracker in self._trackers.items():
            if agent:
                tracker.record_event(event_type, now, text, record=False)

    def _get_tracker(self, agent: str) -> Tracker:
        if agent not in self._trackers:
            record = partial(_forward_entry, self._record, agent)
            self._trackers[agent] = Tracker(RunState(), SeenHashes(), self._limits, record)
        return self._trackers[agent]


def _forward_entry(
    record: Callable[[JournalEntry], None] | None, agent: str, entry: JournalEntry
) -> None:
    if agent:
        entry["agent"] = agent
    if record:
        record(entry)


def _build_decision(
    status: BudgetVerdict | RunState, message: str, pending_call: _PendingCall
) -> Decision:
    is_allowed = status.level not in STOPPED_LEVELS
    return Decision(
        is_allowed, str(status.level), str(status.signal), str(status.kind), message, pending_call
    )


def _get_timestamp(at: float | None) -> float:
    return time.time() if at is None else at
