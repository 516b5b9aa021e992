"""Derives a timeline, stalls and the segments between milestones from a run's journal."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from wikitool.analysis.replay import Journal
from wikitool.core.text import JsonObject
from wikitool.runs.model import UNPRODUCTIVE_MARKS, NoveltyMark, RunEventType, StallKind
from wikitool.storage.state_store import JournalEntry

DISCOUNT_FACTOR = 0.95  # gamma in BEACON, arXiv:2605.06078
_MAX_EVIDENCE_LINES = 8
_MIN_EPOCH_SECONDS = 1e8  # a recording without timestamps counts seconds from zero
_STALL_KINDS = (StallKind.AMNESIA, StallKind.NO_GRADIENT, StallKind.LOOP)
_AUDITED_EVENTS = ("refusal", "would-refuse", "approval", "override")


@dataclass
class Stall:
    """The calls without new output around a reached limit. Call numbers are 1-based."""

    kind: str
    signal: str
    reason: str
    first_call: int
    limit_call: int  # the first call that was, or would have been, refused
    last_call: int
    call_count: int
    seconds: float | None
    tokens: int | None
    evidence: list[str]

    def to_json(self) -> JsonObject:
        return {
            "kind": self.kind,
            "signal": self.signal,
            "reason": self.reason,
            "first_call": self.first_call,
            "limit_call": self.limit_call,
            "last_call": self.last_call,
            "calls": self.call_count,
            "seconds": self.seconds,
            "tokens": self.tokens,
            "evidence": self.evidence,
        }


@dataclass
class Segment:
    """The steps up to a milestone, or from the last milestone to the end of the run."""

    step_count: int
    milestone: str | None
    is_stalled: bool
    budget_usage: int  # steps charged to the budget; the longest stretch between user messages
    required_budget: int  # the lowest budget that refuses none of the steps
    score: float  # the mean of `rewards`
    rewards: list[float]
    baseline: float | None = None  # the mean score at the same segment index in earlier runs

    def to_json(self) -> JsonObject:
        return {
            "steps": self.step_count,
            "milestone": self.milestone,
            "stalled": self.is_stalled,
            "counted": self.budget_usage,
            "refused_under": self.required_budget,
            "score": self.score,
            "rewards": self.rewards,
            "baseline": self.baseline,
        }


@dataclass
class RunAnalysis:
    """All that a report shows of one run."""

    run_name: str
    call_count: int
    is_native: bool  # whether it has calls of the agent CLI's own tools
    timeline: str  # one NoveltyMark per call
    events: list[JournalEntry]  # the key "call" is the number of calls before the event
    stalls: list[Stall]
    segments: list[Segment]

    def to_json(self) -> JsonObject:
        return {
            "run": self.run_name,
            "calls": self.call_count,
            "native": self.is_native,
            "timeline": self.timeline,
            "events": self.events,
            "stalls": [stall.to_json() for stall in self.stalls],
            "segments": [segment.to_json() for segment in self.segments],
        }


@dataclass
class StallCost:
    """The totals of all stalls of one kind. None means unknown."""

    run_count: int
    call_count: int
    seconds: float | None
    tokens: int | None

    def to_json(self) -> JsonObject:
        return {
            "runs": self.run_count,
            "calls": self.call_count,
            "seconds": self.seconds,
            "tokens": self.tokens,
        }


def analyze_run(journal: Journal) -> RunAnalysis:
    calls: list[JournalEntry] = []
    events = []
    for entry in journal.entries:
        if entry["what"] == "call":
            calls.append(entry)
        else:
            events.append(entry | {"call": len(calls)})
    stalls = _find_stalls(calls, events)
    return RunAnalysis(
        run_name=journal.summary.run_name,
        call_count=len(calls),
        is_native=any(call.get("native") for call in calls),
        timeline="".join(call["mark"] for call in calls),
        events=_drop_repeated_limit_events(events, stalls),
        stalls=stalls,
        segments=_find_segments(journal.entries),
    )


def add_baselines(analyses: Iterable[RunAnalysis]) -> None:
    """Set the `baseline` of each segment from the runs that precede it in `analyses`."""
    score_totals: dict[int, float] = defaultdict(float)
    run_counts: Counter[int] = Counter()
    for analysis in analyses:
        for index, segment in enumerate(analysis.segments):
            if run_counts[index]:
                segment.baseline = round(score_totals[index] / run_counts[index], 4)
            score_totals[index] += segment.score
            run_counts[index] += 1


def summarize_stall_costs(analyses: list[RunAnalysis]) -> dict[StallKind, StallCost]:
    return {kind: _sum_stall_costs(kind, analyses) for kind in _STALL_KINDS}


def count_unfinished_runs(analyses: list[RunAnalysis]) -> int:
    """Count the runs that reached a milestone and then ended in a segment without one."""
    return sum(
        len(analysis.segments) > 1 and analysis.segments[-1].milestone is None
        for analysis in analyses
    )


def list_audit_entries(analyses: list[RunAnalysis]) -> list[JournalEntry]:
    """Return all refusals, approvals and overrides, oldest first, each with its "run"."""
    entries = [
        {"run": analysis.run_name, **event}
        for analysis in analyses
        for event in analysis.events
        if event["what"] in _AUDITED_EVENTS
    ]
    return sorted(entries, key=lambda entry: entry["at"])


def has_timestamp(entry: JournalEntry) -> bool:
    return bool(entry["at"] > _MIN_EPOCH_SECONDS)


def _is_limit_event(entry: JournalEntry) -> bool:
    """Whether `entry` records that the run reached a limit of the Budget/Stall gate."""
    return entry["what"] in ("refusal", "would-refuse") and "signal" in entry


def _find_stalls(calls: list[JournalEntry], events: list[JournalEntry]) -> list[Stall]:
    """Between two resets of the counters, all limit events of one kind form one stall."""
    resets = [0, *(event["call"] for event in events if _is_counter_reset(event)), len(calls)]
    groups: dict[tuple[int, str], tuple[JournalEntry, set[int]]] = {}
    for event in filter(_is_limit_event, events):
        reset_index = bisect_left(resets, event["call"], lo=1)
        bounds = range(resets[reset_index - 1], resets[reset_index])
        _, call_indexes = groups.setdefault((bounds.start, event["kind"]), (event, set()))
        if event["call"] not in call_indexes:
            call_indexes.update(_find_unproductive_range(calls, event["call"], bounds))
    # A run that exceeded its budget without an unproductive call was long, but did not stall.
    return [
        _build_stall(event, sorted(call_indexes), calls)
        for event, call_indexes in groups.values()
        if event["signal"] != "budget"
        or any(calls[index]["mark"] in UNPRODUCTIVE_MARKS for index in call_indexes)
    ]


def _is_counter_reset(event: JournalEntry) -> bool:
    return event["what"] == "milestone" or bool(event.get("restarts"))


def _find_unproductive_range(calls: list[JournalEntry], index: int, bounds: range) -> range:
    """Return the widest range around `index`, within `bounds`, of calls without new output."""
    start = stop = index
    while start > bounds.start and calls[start - 1]["mark"] != NoveltyMark.NEW:
        start -= 1
    while stop < bounds.stop and calls[stop]["mark"] != NoveltyMark.NEW:
        stop += 1
    return range(start, stop)


def _build_stall(limit_event: JournalEntry, indexes: list[int], calls: list[JournalEntry]) -> Stall:
    stalled_calls = [calls[index] for index in indexes]
    return Stall(
        kind=limit_event["kind"],
        signal=limit_event["signal"],
        reason=limit_event["reason"],
        first_call=indexes[0] + 1 if indexes else limit_event["call"],
        limit_call=limit_event["call"] + 1,
        last_call=indexes[-1] + 1 if indexes else limit_event["call"],
        call_count=len(indexes),
        seconds=round(sum(_get_call_seconds(calls, index) for index in indexes), 1) or None,
        tokens=sum(call.get("tokens", 0) for call in stalled_calls) or None,
        evidence=_format_evidence(stalled_calls),
    )


def _get_call_seconds(calls: list[JournalEntry], index: int) -> float:
    if index == 0 or not has_timestamp(calls[index - 1]):
        return 0
    return float(max(0, calls[index]["at"] - calls[index - 1]["at"]))


def _format_evidence(calls: list[JournalEntry]) -> list[str]:
    counts = Counter(_format_call(call) for call in calls if call["mark"] in UNPRODUCTIVE_MARKS)
    return [
        f"{text} ({count} times)" if count > 1 else text
        for text, count in counts.most_common(_MAX_EVIDENCE_LINES)
    ]


def _format_call(call: JournalEntry) -> str:
    if call["mark"] == NoveltyMark.FORGOTTEN:
        return f"{call['label']}: re-read across compaction {call['last_seen'] + 1}"
    return str(call["label"])


def _drop_repeated_limit_events(
    events: list[JournalEntry], stalls: list[Stall]
) -> list[JournalEntry]:
    """Keep the first limit event of each stall: an observed run reaches its limit repeatedly."""
    stall_ends = {stall.limit_call - 1: stall.last_call for stall in stalls}
    remaining_events = []
    current_stall_end = -1
    for event in events:
        if event["what"] in ("notice", "would-refuse") and event["call"] <= current_stall_end:
            continue
        remaining_events.append(event)
        if event["what"] == "would-refuse":
            current_stall_end = stall_ends.get(event["call"], -1)
    return remaining_events


def _sum_stall_costs(kind: StallKind, analyses: list[RunAnalysis]) -> StallCost:
    stalls_by_run = [[stall for stall in run.stalls if stall.kind == kind] for run in analyses]
    stalls = [stall for run_stalls in stalls_by_run for stall in run_stalls]
    return StallCost(
        run_count=sum(map(bool, stalls_by_run)),
        call_count=sum(stall.call_count for stall in stalls),
        seconds=sum(stall.seconds or 0 for stall in stalls) or None,
        tokens=sum(stall.tokens or 0 for stall in stalls) or None,
    )


def _find_segments(entries: list[JournalEntry]) -> list[Segment]:
    segments = []
    builder = _SegmentBuilder()
    for entry in entries:
        builder.add_entry(entry)
        if entry["what"] == "milestone" and builder.steps:
            segments.append(builder.build_segment(entry["label"]))
            builder = _SegmentBuilder()
    if builder.steps:
        segments.append(builder.build_segment(None))
    return segments


class _SegmentBuilder:
    """Accumulates the journal entries of one segment."""

    def __init__(self) -> None:
        self.steps: set[tuple[str, int]] = set()
        self._is_stalled = False
        self._budget_usage = 0
        self._required_budget = 0
        # By agent: the budget used before a plan or an override reset its counter.
        self._usage_before_reset: Counter[str] = Counter()
        # By agent: the lowest budget that admits its next native call.
        self._next_required_budget: Counter[str] = Counter()

    def add_entry(self, entry: JournalEntry) -> None:
        agent = entry.get("agent", "")
        if entry["what"] == "call":
            self._add_call(entry, agent)
        elif entry["what"] == RunEventType.USER:
            self._usage_before_reset.clear()
            self._next_required_budget.clear()
        elif entry.get("restarts"):
            self._usage_before_reset[agent] += entry["spent"]
        elif _is_limit_event(entry) and entry["signal"] != "budget":
            self._is_stalled = True

    def build_segment(self, milestone: str | None) -> Segment:
        """Step t earns DISCOUNT_FACTOR^(k-t) if `milestone` is reached at step k, or else 0."""
        step_count = len(self.steps)
        rewards = [
            DISCOUNT_FACTOR ** (step_count - step) if milestone else 0.0
            for step in range(1, step_count + 1)
        ]
        return Segment(
            step_count=step_count,
            milestone=milestone,
            is_stalled=self._is_stalled,
            budget_usage=self._budget_usage,
            required_budget=self._required_budget,
            score=round(fmean(rewards), 4),
            rewards=[round(reward, 4) for reward in rewards],
        )

    def _add_call(self, call: JournalEntry, agent: str) -> None:
        usage = self._usage_before_reset[agent] + call["spent"]
        self.steps.add((agent, call["step"]))
        self._budget_usage = max(self._budget_usage, usage)
        if call.get("native"):
            self._required_budget = max(self._required_budget, self._next_required_budget[agent])
            self._next_required_budget[agent] = call.get("budget_needed", 0) + 1
        else:
            self._required_budget = max(self._required_budget, usage)
