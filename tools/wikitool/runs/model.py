"""The stall engine's data types: calls, outcomes, verdicts and the state of a run."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any

from wikitool.core.startup import Record, StoredRecord


class NoveltyMark(StrEnum):
    """Classifies what one call contributed to its run."""

    NEW = "n"
    NEUTRAL = "-"  # no evidence either way
    KNOWN = "s"  # a different call that showed only known content
    REPEATED = "r"  # the same call again, with no new result
    FORGOTTEN = "f"  # a re-read of content that a compaction dropped


UNPRODUCTIVE_MARKS = (NoveltyMark.KNOWN, NoveltyMark.REPEATED, NoveltyMark.FORGOTTEN)


class Progress(StrEnum):
    """How much a productive call added. `RunState.window` stores these beside `NoveltyMark`."""

    NONE = ""
    MARGINAL = "1"  # a long output that is almost all known
    MINOR = "2"  # a few new lines, or a brief result of a call with unobservable effects
    MAJOR = "n"  # a new file state, or much new output; it clears the window


# What each mark in the window adds to the count of unproductive steps.
_MARK_WEIGHTS: dict[str, int] = {
    **dict.fromkeys(UNPRODUCTIVE_MARKS, 1),
    NoveltyMark.NEUTRAL: 0,
    Progress.MARGINAL: -1,
    Progress.MINOR: -2,
}


class EscalationLevel(StrEnum):
    OK = "ok"
    NOTICE = "notice"
    REPLAN = "replan"
    ASK = "ask"
    ABORT = "abort"


STOPPED_LEVELS = (EscalationLevel.REPLAN, EscalationLevel.ASK, EscalationLevel.ABORT)
LEVELS_REQUIRING_USER = (EscalationLevel.ASK, EscalationLevel.ABORT)


class StallSignal(StrEnum):
    NONE = ""
    EXACT_REPEAT = "exact-repeat"
    NEAR_DUPLICATE = "near-duplicate"
    NOTHING_NEW = "nothing-new"
    SAME_FAILURE = "same-failure"
    WAITING = "waiting"
    BUDGET = "budget"
    SPIN = "spin"  # repeated compactions without a milestone


class StallKind(StrEnum):
    NONE = ""
    AMNESIA = "amnesia"  # the run rereads what it read before a compaction
    NO_GRADIENT = "no-gradient"  # the calls differ, but the outcomes do not improve
    LOOP = "loop"


class RunEventType(StrEnum):
    """An event other than a call that affects a run's counters."""

    USER = "user"
    COMPACTION = "compaction"
    PLAN = "plan"
    OVERRIDE = "override"
    BATCH_END = "batch-end"


class Call(Record):
    """One tool call or wikitool command, reduced to what the engine compares."""

    tool: str = ""
    label: str = ""
    signature: int = 0
    normalized_signature: int = 0  # the signature without ids and timestamps
    ids: Collection[int] = ()
    timestamp: float = 0.0
    step: object = None  # shared by calls chosen together; without it, overlap in time decides
    is_native_tool: bool = False  # one of the agent's own tools, which use `budget.steps`

    is_read_only: bool = False
    has_unknown_effects: bool = False  # it may have effects that its output does not show
    is_noop: bool = False  # it prints only its own arguments
    paths: Collection[str] = ()  # for a read or an edit, the arguments that look like file names
    edit_targets: Collection[str] = ()  # for a shell edit, the words that may name written files
    wait_seconds: float = 0.0
    is_bookkeeping: bool = False
    check: str = ""  # the name of the test, build or lint that this call runs
    commits: bool = False  # it creates a git commit, so its milestone needs no snapshot

    @property
    def can_earn_milestone(self) -> bool:
        return self.commits or bool(self.check)


class WorktreeState(Record):
    """Hashes of the work tree's state at `timestamp`."""

    timestamp: float = 0.0
    changes: Collection[int] = ()  # the states of edit targets, or of recently changed files
    status_hash: int | None = None  # hash of HEAD's tree and the uncommitted paths, if git ran
    line_set_hashes: Collection[int] = ()  # `changes`, ignoring the order and count of lines


class Outcome(Record):
    """The result of a call, as hashes."""

    timestamp: float = 0.0
    is_missing: bool = False  # no result was recorded
    failed: bool = False
    output_hash: int = 0
    failure_hash: int = 0  # for a failure, its output without counters and positions
    line_count: int = 0

    content_hashes: Collection[int] = ()  # shown content; progress if any hash is unseen
    line_hashes: Collection[int] = ()  # the lines of an output that is hashed as a whole
    normalized_line_hashes: Collection[int] = ()  # output lines without their numbers
    echoes_id: bool = False  # the output repeats an id from the arguments
    implied_hashes: Collection[int] = ()  # recorded as seen, but never progress

    written_hashes: Collection[int] = ()  # file states after the call; progress if unseen
    previous_hashes: Collection[int] = ()  # file states before the call
    line_set_hashes: Collection[int] = ()  # `written_hashes`, ignoring the order and count of lines
    written_paths: Collection[str] = ()
    worktree_state: WorktreeState | None = None

    milestones: Collection[tuple[int, str]] = ()  # (unique key, label)


class NoveltyResult(Record):
    """The result of comparing an outcome with everything that its run has seen."""

    mark: NoveltyMark = NoveltyMark.NEUTRAL
    progress: Progress = Progress.NONE
    changed_files: bool = False
    may_have_changed_files: bool = False
    is_retry: bool = False  # the call's ids and timestamps are noise, not its subject
    last_seen: int = 0  # for FORGOTTEN: the compaction count when the content was last read
    milestones: Collection[str] = ()


class BudgetVerdict(Record):
    allowed: bool = True
    level: EscalationLevel = EscalationLevel.OK
    signal: StallSignal = StallSignal.NONE
    kind: StallKind = StallKind.NONE
    reason: str = ""


class Repeat(Record):
    """The number of steps that made the same call and got the same output."""

    key: int
    output_hash: int
    count: int
    step: int  # the latest of those steps


class RunState(StoredRecord):
    """The counters of one agent in a run. Their size does not grow with the run."""

    level: EscalationLevel = EscalationLevel.OK
    signal: StallSignal = StallSignal.NONE
    kind: StallKind = StallKind.NONE
    reason: str = ""
    is_over_limit: bool = False  # in observe mode: the last call would have been refused
    plan_spent: bool = False  # `plan` was used since the last milestone
    refused_step_count: int = 0

    calls: int = 0
    steps: int = 0
    steps_since_milestone: int = 0
    milestones: int = 0
    write_count: int = 0  # calls known to have produced a new file state
    possible_write_count: int = 0  # calls that may have produced one
    uses_native_tools: bool = False

    window: str = ""  # a mark for each recent step since the last major progress
    repeats: tuple[Repeat, ...] = ()
    near_repeats: tuple[Repeat, ...] = ()
    failures: tuple[Repeat, ...] = ()  # keyed by `Outcome.failure_hash`, and counted across edits
    edited_files: tuple[int, ...] = ()  # hashes of the most recently edited paths
    waited_seconds: float = 0.0  # since the last new output
    total_waited_seconds: float = 0.0  # since the last major progress outside a wait
    previous_wait_seconds: float = 0.0  # the call after a wait counts as part of that wait

    compaction_count: int = 0
    recent_compaction_count: int = 0
    epoch: int = 0  # incremented by each compaction, user message, milestone and idle period
    allows_rereads: bool = False  # the first re-read in this epoch is neutral
    epoch_has_progress: bool = False

    active_at: float = 0.0
    last_progress_at: float = 0.0
    last_scan_at: float = 0.0
    open_call_count: int = 0
    has_batch_events: bool = False  # the agent CLI reports the end of each step
    step_id: object = None
    step_size: int = 0
    step_completed_at: float = 0.0
    is_step_counted: bool = False  # the current step was counted against the budget
    is_step_marked: bool = False  # the current step has a mark at the end of `window`
    step_has_progress: bool = False  # one productive call makes the whole step productive

    STORED_KEYS = {
        "level": "rung",
        "signal": "signal",
        "kind": "kind",
        "reason": "reason",
        "is_over_limit": "over_limit",
        "plan_spent": "plan_spent",
        "refused_step_count": "refused",
        "calls": "calls",
        "steps": "steps",
        "steps_since_milestone": "spent",
        "milestones": "milestones",
        "write_count": "writes",
        "possible_write_count": "edits",
        "uses_native_tools": "native",
        "window": "window",
        "repeats": "repeats",
        "near_repeats": "near_repeats",
        "failures": "failures",
        "edited_files": "edited_files",
        "waited_seconds": "waited",
        "total_waited_seconds": "total_waited",
        "previous_wait_seconds": "resting",
        "compaction_count": "compactions",
        "recent_compaction_count": "recent_compactions",
        "epoch": "epoch",
        "allows_rereads": "forgiving",
        "epoch_has_progress": "learned",
        "active_at": "active_at",
        "last_progress_at": "news_at",
        "last_scan_at": "looked_at",
        "open_call_count": "unanswered",
        "has_batch_events": "batches",
        "step_id": "step_id",
        "step_size": "step_size",
        "step_completed_at": "step_answered_at",
        "is_step_counted": "step_counted",
        "is_step_marked": "step_marked",
        "step_has_progress": "step_cleared",
    }

    @property
    def unproductive_steps(self) -> int:
        """The unproductive steps in the window, less those that later progress cancelled."""
        count = 0
        for mark in self.window:
            count = max(0, count + _MARK_WEIGHTS[mark])
        return count

    @property
    def unproductive_streak(self) -> int:
        streak = self.window.rpartition(Progress.MINOR)[2].rpartition(Progress.MARGINAL)[2]
        return len(streak) - streak.count(NoveltyMark.NEUTRAL)

    @property
    def same_failure_count(self) -> int:
        """How often the most frequent failure has recurred."""
        return max((repeat.count - 1 for repeat in self.failures), default=0)

    @property
    def has_stall_evidence(self) -> bool:
        counts = [repeat.count for repeat in (*self.repeats, *self.near_repeats)]
        return self.unproductive_steps > 0 or max(counts, default=0) > 1

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "repeats": _serialize_repeats(self.repeats),
            "near_repeats": _serialize_repeats(self.near_repeats),
            "failures": _serialize_repeats(self.failures),
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> RunState:
        state = super().from_dict(fields)
        state.level = EscalationLevel(state.level)
        state.signal = StallSignal(state.signal)
        state.kind = StallKind(state.kind)
        state.repeats = _parse_repeats(fields.get("repeats", []))
        state.near_repeats = _parse_repeats(fields.get("near_repeats", []))
        state.failures = _parse_repeats(fields.get("failures", []))
        state.edited_files = tuple(state.edited_files)
        # Version 0.1.0 also stored the marks of productive steps.
        state.window = state.window.rpartition(NoveltyMark.NEW)[2]
        return state


def _serialize_repeats(repeats: tuple[Repeat, ...]) -> list[list[int]]:
    return [[repeat.key, repeat.output_hash, repeat.count, repeat.step] for repeat in repeats]


def _parse_repeats(rows: list[list[int]]) -> tuple[Repeat, ...]:
    return tuple(
        Repeat(key=key, output_hash=output_hash, count=count, step=step)
        for key, output_hash, count, step in rows
    )
