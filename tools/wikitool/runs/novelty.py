"""Compares an outcome with what its run has seen, and detects milestones.

A call counts as unproductive only on evidence; otherwise it is neutral.
"""

from collections.abc import Collection

from wikitool.core.text import hash_values
from wikitool.runs.model import (
    Call,
    NoveltyMark,
    NoveltyResult,
    Outcome,
    Progress,
    RunState,
    WorktreeState,
)

# In memory, a hash that does not recur within this many others may be evicted.
_GENERATION_SIZE = 600_000
_MAX_BRIEF_OUTPUT_LINES = 4  # leaves room for an unknown wrapper around a one-line output
_MAX_STATUS_LINES = 20  # the report of a download or an installation
_MIN_UNCHANGED_LINE_RATIO = 0.97
_MIN_MAJOR_LINES = 3  # unseen lines
_MAX_MARGINAL_RATIO = 0.25  # unseen lines, as a share of the output
_NOVELTY_SAMPLE_SIZE = 32
_EPOCH_RANGE = 1 << 20
_LOW_BITS_MASK = (1 << 40) - 1


class SeenHashes:
    """An in-memory map from hashes to integers. `StoredSeenHashes` is the persistent one."""

    def __init__(self) -> None:
        self._values: dict[int, int] = {}
        self._previous_generation: dict[int, int] = {}

    def get(self, keys: Collection[int]) -> list[int]:
        """Return the values of the `keys` that are present."""
        values, previous_values = self._values, self._previous_generation
        results = [values[key] for key in keys if key in values]
        if previous_values:
            results += [
                previous_values[key] for key in keys if key in previous_values and key not in values
            ]
        return results

    def put(self, keys: Collection[int], value: int) -> None:
        if len(self._values) > _GENERATION_SIZE:
            self._previous_generation, self._values = self._values, {}
        self._values.update(dict.fromkeys(keys, value))

    def has_all(self, keys: Collection[int]) -> bool:
        return len(self.get(keys)) == len(keys)


class ContextPosition:
    """When content was last shown in a run. `SeenHashes` stores it as one integer."""

    def __init__(self, compaction_count: int, epoch: int) -> None:
        self.compaction_count = compaction_count
        self.epoch = epoch

    @classmethod
    def from_int(cls, number: int) -> ContextPosition:
        return cls(*divmod(number, _EPOCH_RANGE))

    def to_int(self) -> int:
        return self.compaction_count * _EPOCH_RANGE + self.epoch


def classify_outcome(
    seen: SeenHashes, state: RunState, call: Call, outcome: Outcome
) -> NoveltyResult:
    """Classify what `outcome` adds to `seen`."""
    if call.is_bookkeeping:
        return NoveltyResult()
    evidence = _CallEvidence(seen, state, call, outcome)
    novelty = NoveltyResult(
        mark=evidence.get_mark(), changed_files=evidence.changed_files, is_retry=evidence.is_retry
    )
    novelty.may_have_changed_files = evidence.changed_files or evidence.may_have_side_effects
    if novelty.mark is NoveltyMark.NEW or novelty.may_have_changed_files:
        novelty.progress = evidence.get_progress()
    if novelty.mark is NoveltyMark.FORGOTTEN:
        novelty.last_seen = evidence.last_seen_position.compaction_count
    return novelty


def record_seen_hashes(seen: SeenHashes, state: RunState, call: Call, outcome: Outcome) -> None:
    """Add `outcome` to `seen`. Call it after `state` has counted the outcome."""
    if call.is_bookkeeping:
        return
    line_hashes = [*_get_call_line_hashes(call, outcome), *_sample_line_hashes(outcome)]
    seen.put([*line_hashes, *outcome.line_set_hashes], 0)
    if _is_shortest_check_output(seen, call, outcome):
        seen.put([hash_values("lines", call.signature)], outcome.line_count)
    output_hashes = [*outcome.content_hashes, *outcome.implied_hashes, outcome.output_hash]
    if outcome.failure_hash:
        output_hashes.append(outcome.failure_hash)
    state_hashes = [*outcome.written_hashes, *outcome.previous_hashes]
    call_hashes = [
        call.signature,
        call.normalized_signature,
        _hash_call_with_file_state(call, state),
        _hash_call_status(call, failed=outcome.failed),
    ]
    seen.put(
        [*output_hashes, *state_hashes, *call_hashes],
        ContextPosition(state.compaction_count, state.epoch).to_int(),
    )


def has_new_file_state(seen: SeenHashes, worktree_state: WorktreeState) -> bool:
    return not seen.has_all(worktree_state.changes)


class _CallEvidence:
    """The predicates from which one call's `NoveltyMark` is derived."""

    def __init__(self, seen: SeenHashes, state: RunState, call: Call, outcome: Outcome) -> None:
        self.seen = seen
        self.state = state
        self.call = call
        self.outcome = outcome
        self.was_called_before = bool(seen.get([call.signature]))
        self.seen_positions = seen.get(outcome.content_hashes)
        self.changed_files = _has_new_writes(seen, outcome, is_rerun=self.was_called_before)

    def get_mark(self) -> NoveltyMark:
        if self.call.is_noop:
            return NoveltyMark.REPEATED if self.was_called_before else NoveltyMark.KNOWN
        if self.changed_files or self.has_new_content or self.is_first_success:
            return NoveltyMark.NEW
        if self.may_have_side_effects or not self.was_unproductive:
            return NoveltyMark.NEUTRAL
        if self.state.allows_rereads and self.last_seen_position.epoch < self.state.epoch:
            return NoveltyMark.NEUTRAL  # the first re-read in a new task
        if self.last_seen_position.compaction_count < self.state.compaction_count:
            return NoveltyMark.FORGOTTEN
        return NoveltyMark.REPEATED if self.was_called_before else NoveltyMark.KNOWN

    def get_progress(self) -> Progress:
        """Grade a productive call."""
        if self.changed_files or self.is_first_success:
            return Progress.MAJOR
        line_count, ratio = self.outcome.line_count, self.unseen_line_ratio
        if ratio < _MAX_MARGINAL_RATIO and line_count > _MAX_BRIEF_OUTPUT_LINES:
            return Progress.MARGINAL
        return Progress.MAJOR if ratio * line_count >= _MIN_MAJOR_LINES else Progress.MINOR

    @property
    def has_new_content(self) -> bool:
        if len(self.seen_positions) == len(self.outcome.content_hashes):
            return False
        return not (self.is_known_excerpt or self.is_known_failure or self.has_only_numeric_drift)

    @property
    def unseen_line_ratio(self) -> float:
        """The share of the output's lines that are new. Numbers count only in a read."""
        if self.call.is_read_only or len(self.seen_positions) == len(self.outcome.content_hashes):
            return 1 - len(self.seen_positions) / max(1, len(self.outcome.content_hashes))
        sample = _sample_line_hashes(self.outcome)
        return 1 - len(self.seen.get(sample)) / len(sample) if sample else 1.0

    @property
    def is_first_success(self) -> bool:
        """Whether a call that had only failed now works. A long output is judged by its lines."""
        outcome = self.outcome
        if outcome.failed or outcome.is_missing or outcome.line_count > _MAX_STATUS_LINES:
            return False
        if not self.seen.get([_hash_call_status(self.call, failed=True)]):
            return False
        return not self.seen.get([_hash_call_status(self.call, failed=False)])

    @property
    def is_known_failure(self) -> bool:
        if self.is_waiting or not self.outcome.failure_hash:
            return False
        return bool(self.seen.get([self.outcome.failure_hash]))

    @property
    def is_waiting(self) -> bool:
        return bool(self.call.wait_seconds or self.state.previous_wait_seconds)

    @property
    def is_known_excerpt(self) -> bool:
        """Whether the output is a new selection of lines that the run has already read."""
        if self.seen_positions or not self.outcome.line_hashes:
            return False
        return self.seen.has_all(self.outcome.line_hashes)

    @property
    def has_only_numeric_drift(self) -> bool:
        """Whether a repeated call's output differs only in numbers, which a wait expects."""
        if self.is_waiting or not self.is_repeat:
            return False
        if _is_shortest_check_output(self.seen, self.call, self.outcome):
            return False
        line_hashes = _get_call_line_hashes(self.call, self.outcome)
        unchanged_count = len(self.seen.get(line_hashes))
        return unchanged_count >= _MIN_UNCHANGED_LINE_RATIO * len(line_hashes) > 0

    @property
    def is_repeat(self) -> bool:
        return bool(self.seen.get([_hash_call_with_file_state(self.call, self.state)]))

    @property
    def is_retry(self) -> bool:
        """Whether calls that differ from this one only in ids and times are the same call."""
        if self.was_called_before:
            return True
        if self.call.ids and self.seen.has_all(self.call.ids):
            return False  # the run was shown these ids, so they identify real objects
        return not self.call.has_unknown_effects or self.outcome.failed or self.outcome.echoes_id

    @property
    def may_have_side_effects(self) -> bool:
        """A new call that succeeded may have had effects that are not observable."""
        if not self.call.has_unknown_effects or self.outcome.failed:
            return False
        if self.outcome.written_hashes or self.is_noop_edit or self.is_known_excerpt:
            return False  # its effect is known
        return not (self.is_retry and self.seen.get([self.call.normalized_signature]))

    @property
    def is_noop_edit(self) -> bool:
        scan = self.outcome.worktree_state
        has_hashed_targets = scan is not None and scan.status_hash is None
        return has_hashed_targets and not self.changed_files

    @property
    def was_unproductive(self) -> bool:
        """Whether there is evidence against a call that showed and wrote nothing new."""
        outcome = self.outcome
        if outcome.is_missing:
            return False
        if self.is_repeat or outcome.written_hashes or self.is_noop_edit:
            return True
        if self.was_called_before and not self.call.is_read_only:
            return False  # rerunning a check after a change is legitimate
        is_brief = outcome.line_count <= _MAX_BRIEF_OUTPUT_LINES and not outcome.failed
        if is_brief and self.seen.get([outcome.output_hash]):
            return False  # an output such as "none" is a valid result of many different queries
        return bool(outcome.content_hashes) and (
            outcome.failed or self.is_known_excerpt or not self.call.has_unknown_effects
        )

    @property
    def last_seen_position(self) -> ContextPosition:
        """When the oldest part of the output was last shown."""
        if self.seen_positions:
            return ContextPosition.from_int(min(self.seen_positions))
        return ContextPosition(self.state.compaction_count, self.state.epoch)


def _has_new_writes(seen: SeenHashes, outcome: Outcome, *, is_rerun: bool) -> bool:
    """A rerun of a call writes nothing new if it only duplicates lines, as an append does."""
    if scan := outcome.worktree_state:
        file_states = scan.line_set_hashes if is_rerun else scan.changes
        if not seen.has_all(file_states):
            return True
    if is_rerun and outcome.line_set_hashes and seen.has_all(outcome.line_set_hashes):
        return False
    return not seen.has_all({*outcome.written_hashes} - {*outcome.previous_hashes})


def _hash_call_status(call: Call, *, failed: bool) -> int:
    return call.signature ^ (2 if failed else 1)  # SQLite stores it next to the signature


def _hash_call_with_file_state(call: Call, state: RunState) -> int:
    return hash_values(call.signature, state.write_count)


def _is_shortest_check_output(seen: SeenHashes, call: Call, outcome: Outcome) -> bool:
    """Whether a check's output is shorter than ever, which means that failures are being fixed."""
    if not call.check:
        return False
    return all(
        outcome.line_count < min_line_count
        for min_line_count in seen.get([hash_values("lines", call.signature)])
    )


def _get_call_line_hashes(call: Call, outcome: Outcome) -> set[int]:
    """Return the number-free line hashes of the output, salted with the call's signature.

    They differ only in their low bits, so that SQLite stores them on adjacent pages.
    """
    return {call.signature ^ (line & _LOW_BITS_MASK) for line in outcome.normalized_line_hashes}


def _sample_line_hashes(outcome: Outcome) -> list[int]:
    return sorted(outcome.normalized_line_hashes)[:_NOVELTY_SAMPLE_SIZE]


def claim_new_milestones(seen: SeenHashes, milestones: Collection[tuple[int, str]]) -> list[str]:
    """Record `milestones` as seen, and return the labels of those that are new."""
    new_milestones = {key: label for key, label in milestones if not seen.get([key])}
    seen.put(new_milestones, 0)
    return list(new_milestones.values())


def detect_fixed_check(
    seen: SeenHashes, check: str, files_hash: int, failure: int
) -> list[tuple[int, str]]:
    """A check is a milestone when it passes on a new `files_hash`, once for each failure."""
    failure_key = hash_values("failure", check)
    state_key = hash_values("state", check, files_hash)
    last_failure = sum(seen.get([failure_key]))
    has_run_on_state = seen.get([state_key])
    seen.put([state_key], 0)
    seen.put([failure_key], failure)
    if failure or not last_failure or has_run_on_state:
        return []
    return [(hash_values("mended", check, last_failure), f"{check} now passes")]


def detect_tool_milestones(
    seen: SeenHashes, state: RunState, call: Call, outcome: Outcome
) -> list[tuple[int, str]]:
    """Detect the milestones of an agent's own tools. The write count stands for the file state."""
    if outcome.is_missing or not call.is_native_tool:
        return []
    milestones = []
    if call.check:
        failure = outcome.output_hash if outcome.failed else 0
        milestones += detect_fixed_check(seen, call.check, state.possible_write_count, failure)
    if call.commits and not outcome.failed and state.possible_write_count:
        milestones.append((hash_values("commit", state.possible_write_count), "committed new work"))
    return milestones
