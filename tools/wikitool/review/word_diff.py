"""Line and word diffs for a review: each edit with its context and its risk."""

import posixpath
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

from wikitool.changeset.model import ChangedFile
from wikitool.core.diff import diff_sequences
from wikitool.core.text import fold_case
from wikitool.markdown.patterns import LINK_DESTINATION
from wikitool.review.render import Style, StyledText

# Matching may take quadratic time, so longer ranges are split at unique lines.
_MAX_MATCHED_LINES = 2000
_LOOKAHEAD_LINES = 8
BLANK_LINE = "(blank line)"  # placeholder in a LinePair for added or removed blank lines
_WORD_PATTERN = re.compile(r"[^\W\d]+|\d")

_NUMBER_PATTERN = re.compile(r"\d+(?:[.,:/-]\d+)*")  # also matches dates and times
_WORD_OR_NUMBER_PATTERN = re.compile(rf"{_NUMBER_PATTERN.pattern}|[^\W\d]+")
_DIGIT_PATTERN = re.compile(r"\d")
_TIMESTAMP_LINE_PATTERN = re.compile(
    r"(?i)\W*(?:last|date)?[ _-]?(?:updated|modified|edited|reviewed)\W*?:"
)
_ORDINAL_PATTERN = re.compile(r"^\d+[.)] ")

_CONTEXT_LENGTH = 40  # characters on each side
_MAX_LINE_TOKENS = 600  # matching may take quadratic time
_MAX_REVIEW_TOKENS = 30_000  # beyond this, the edits of a line are shown as one
MIN_LOST_WORDS = 5
# A number stays with its unit, so that "21 million" is read as one.
_TOKEN_PATTERN = re.compile(
    rf"{LINK_DESTINATION}|{_NUMBER_PATTERN.pattern}(?: ?[^\W\d]+|%)?|\w+|\s+|."
)


class NumberedLine(NamedTuple):
    number: int
    text: str


class LinePair(NamedTuple):
    """A changed line. `old` is empty for an added line, and `new` for a removed one."""

    number: int  # in the new text, if the line is there
    old: str
    new: str


type _Alignment = Iterator[tuple[NumberedLine | None, NumberedLine | None]]


class _NumberContext(NamedTuple):
    number: str
    neighbor: str  # an adjacent word; a leading or trailing space marks its side


class Risk(IntEnum):
    """The sort order of edits, most important first."""

    NUMBER = 0
    LOST = 1
    OTHER = 2
    LINK = 3  # a link target that was updated for a rename


class WordEdit(NamedTuple):
    """Adjacent changes in one line, with their context."""

    line: int
    risk: Risk
    spans: list[StyledText]


class _DiffSegment(NamedTuple):
    before: str  # the unchanged text since the previous segment
    old: str
    new: str


def diff_lines(old_text: str, new_text: str) -> Iterator[LinePair]:
    """Yield the changed lines. Indentation and blank lines count, as they affect structure."""
    old_lines, new_lines = old_text.split("\n"), new_text.split("\n")
    start, end = _count_common_ends(old_lines, new_lines)
    # Widen the range to the nearest text, so that each run of blank lines is counted whole.
    while start and not old_lines[start - 1].strip():
        start -= 1
    while end and not old_lines[-end].strip():
        end -= 1
    alignment = _align_lines(
        _number_nonblank_lines(old_lines, start, end), _number_nonblank_lines(new_lines, start, end)
    )
    sentinel = (
        NumberedLine(len(old_lines) - end + 1, ""),
        NumberedLine(len(new_lines) - end + 1, ""),
    )
    old_number = new_number = start
    removed_count = added_count = 0
    for old, new in chain(alignment, [sentinel]):
        if old and new:
            old_blanks = old.number - old_number - 1 - removed_count
            new_blanks = new.number - new_number - 1 - added_count
            # Blank lines next to added or removed text are reported only if two blocks join.
            is_joined = old_number > 0 and new_blanks == 0
            if new_blanks < old_blanks and (is_joined or not removed_count):
                yield LinePair(new.number, BLANK_LINE, "")
            elif new_blanks > old_blanks and not added_count:
                yield LinePair(new.number - 1, "", BLANK_LINE)
            if old.text != new.text:
                yield LinePair(new.number, old.text, new.text)
            old_number, new_number = old.number, new.number
            removed_count = added_count = 0
        elif old:
            removed_count += 1
            yield LinePair(old.number, old.text, "")
        elif new:
            added_count += 1
            yield LinePair(new.number, "", new.text)


def has_changed_number(old_text: str, new_text: str) -> bool:
    """Return whether a number was replaced by another beside the same word. Needs no diff."""
    old_lines, new_lines = set(old_text.split("\n")), set(new_text.split("\n"))
    removed, added = old_lines - new_lines, new_lines - old_lines
    if _count_numbers(removed) <= _count_numbers(added):
        return False  # fast path: no number was removed
    before, after = _extract_number_contexts(removed), _extract_number_contexts(added)
    old_numbers = {context.number for context in before}
    new_numbers = {context.number for context in after}
    removed_neighbors = {
        context.neighbor for context in before if context.number not in new_numbers
    }
    added_neighbors = {context.neighbor for context in after if context.number not in old_numbers}
    replaced = {context.neighbor for context in before - after}
    replacing = {context.neighbor for context in after - before}
    return bool(removed_neighbors & replacing or added_neighbors & replaced)


class RenameIndex:
    """Matches pairs of link targets against the renames of a changeset."""

    def __init__(self, changes: Iterable[ChangedFile]) -> None:
        moved = [change for change in changes if change.is_moved]
        self._moves = {
            (old, new)
            for change in moved
            for old in _list_path_suffixes(change.old_path)
            for new in _list_path_suffixes(change.path)
        }

    def is_renamed_target(self, old_target: str, new_target: str) -> bool:
        old, _, old_heading = old_target.partition("#")
        new, _, new_heading = new_target.partition("#")
        return (
            old_heading == new_heading
            and (_normalize_target(old), _normalize_target(new)) in self._moves
        )


class WordDiffer:
    """Computes word diffs. Its limit is in tokens, not seconds, so a review is deterministic."""

    def __init__(self, renames: RenameIndex) -> None:
        self._renames = renames
        self._remaining_tokens = _MAX_REVIEW_TOKENS

    def diff_texts(self, old_text: str, new_text: str) -> list[WordEdit]:
        return [edit for pair in diff_lines(old_text, new_text) for edit in self._diff_line(pair)]

    def _diff_line(self, pair: LinePair) -> Iterator[WordEdit]:
        if not (pair.old and pair.new):
            risk = Risk.LOST if pair.old not in ("", BLANK_LINE) else Risk.OTHER
            yield WordEdit(
                pair.number, risk, _style_segment(_DiffSegment("", pair.old, pair.new), risk)
            )
            return
        *segments, last_segment = self._split_segments(pair)
        targets = {*re.findall(LINK_DESTINATION, pair.old), *re.findall(LINK_DESTINATION, pair.new)}
        spans: list[StyledText] = []
        risks = []
        for segment, next_segment in zip(segments, [*segments[1:], last_segment], strict=False):
            risks.append(self._classify_segment(segment, targets, pair.new))
            spans.append(StyledText(segment.before if spans else _truncate_start(segment.before)))
            spans += _style_segment(segment, risks[-1])
            if next_segment is last_segment or len(next_segment.before) > 2 * _CONTEXT_LENGTH:
                spans.append(StyledText(_truncate_end(next_segment.before)))
                yield WordEdit(pair.number, min(risks), spans)
                spans, risks = [], []

    def _split_segments(self, pair: LinePair) -> list[_DiffSegment]:
        """Return the changed segments, and a last one with only the unchanged end of the line."""
        old, new = _TOKEN_PATTERN.findall(pair.old), _TOKEN_PATTERN.findall(pair.new)
        start, end = _count_common_ends(old, new)
        head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
        old, new = old[start : len(old) - end], new[start : len(new) - end]
        token_count = max(len(old), len(new))
        if token_count > min(_MAX_LINE_TOKENS, max(self._remaining_tokens, 0)):
            return [_DiffSegment(head, "".join(old), "".join(new)), _DiffSegment(tail, "", "")]
        self._remaining_tokens -= token_count
        segments, unchanged = [], head
        ranges = diff_sequences(old, new, is_junk=str.isspace, autojunk=False)
        for is_equal, old_range, new_range in ranges:
            old_text, new_text = "".join(old[old_range]), "".join(new[new_range])
            if is_equal:
                unchanged += old_text
            else:
                segments.append(_DiffSegment(unchanged, old_text, new_text))
                unchanged = ""
        return [*segments, _DiffSegment(unchanged + tail, "", "")]

    def _classify_segment(self, segment: _DiffSegment, targets: set[str], line: str) -> Risk:
        if segment.old in targets and segment.new in targets:
            is_renamed = self._renames.is_renamed_target(segment.old, segment.new)
            return Risk.LINK if is_renamed else Risk.OTHER
        if _has_different_numbers(segment.old, segment.new) and not _is_timestamp_line(line):
            return Risk.NUMBER
        if len(segment.old.split()) - len(segment.new.split()) >= MIN_LOST_WORDS:
            return Risk.LOST
        return Risk.OTHER


def _count_common_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """Return the lengths of the common prefix and of the non-overlapping common suffix."""
    max_count = min(len(old), len(new))
    start = end = 0
    while start < max_count and old[start] == new[start]:
        start += 1
    while start + end < max_count and old[-1 - end] == new[-1 - end]:
        end += 1
    return start, end


def _number_nonblank_lines(lines: list[str], start: int, end: int) -> list[NumberedLine]:
    middle = enumerate(lines[start : len(lines) - end], start + 1)
    return [NumberedLine(number, line) for number, line in middle if line.strip()]


def _align_lines(old: list[NumberedLine], new: list[NumberedLine]) -> _Alignment:
    is_long = max(len(old), len(new)) > _MAX_MATCHED_LINES
    old_start = new_start = 0
    for old_index, new_index in _find_anchors(old, new) if is_long else []:
        yield from _match_lines(old[old_start:old_index], new[new_start:new_index])
        yield old[old_index], new[new_index]
        old_start, new_start = old_index + 1, new_index + 1
    yield from _match_lines(old[old_start:], new[new_start:])


def _find_anchors(old: list[NumberedLine], new: list[NumberedLine]) -> list[tuple[int, int]]:
    """Return the index pairs of a longest common subsequence of the unique lines."""
    old_counts, new_counts = (Counter(line.text for line in side) for side in (old, new))
    new_indexes = {line.text: index for index, line in enumerate(new)}
    tails: list[tuple[int, int]] = []  # the last anchor of the best subsequence of each length
    predecessors = {}
    for old_index, line in enumerate(old):
        if old_counts[line.text] == new_counts[line.text] == 1:
            anchor = old_index, new_indexes[line.text]
            length = bisect(tails, anchor[1], key=lambda tail: tail[1])
            if length:
                predecessors[anchor] = tails[length - 1]
            tails[length : length + 1] = [anchor]
    anchors = tails[-1:]
    while anchors and anchors[-1] in predecessors:
        anchors.append(predecessors[anchors[-1]])
    return anchors[::-1]


def _match_lines(old: list[NumberedLine], new: list[NumberedLine]) -> _Alignment:
    if not (old and new) or max(len(old), len(new)) > _MAX_MATCHED_LINES:
        yield from _pair_similar_lines(old, new)
        return
    old_texts, new_texts = ([line.text.strip() for line in side] for side in (old, new))
    for is_equal, old_range, new_range in diff_sequences(old_texts, new_texts):
        if is_equal:
            yield from zip(old[old_range], new[new_range], strict=True)
        else:
            yield from _pair_similar_lines(old[old_range], new[new_range])


def _pair_similar_lines(old: list[NumberedLine], new: list[NumberedLine]) -> _Alignment:
    if len(old) == len(new) == 1:
        yield old[0], new[0]
        return
    new_words = [_extract_word_set(line.text) for line in new] if old else []
    next_index = 0
    for line in old:
        offset = _find_similar_line(
            line.text, new_words[next_index : next_index + _LOOKAHEAD_LINES]
        )
        if offset is None:
            yield line, None
            continue
        *added, match = new[next_index : next_index + offset + 1]
        yield from ((None, added_line) for added_line in added)
        yield line, match
        next_index += offset + 1
    yield from ((None, added_line) for added_line in new[next_index:])


def _find_similar_line(text: str, candidates: list[set[str]]) -> int | None:
    words = _extract_word_set(text)
    for index, other in enumerate(candidates):
        if 3 * len(words & other) > len(words | other):
            return index
    return None


def _extract_word_set(text: str) -> set[str]:
    """Return the words of `text`, normalized so that changed links and numbers still match."""
    words = _WORD_PATTERN.findall(re.sub(LINK_DESTINATION, "link", text))
    return {"0" if word.isdecimal() else word for word in words} or {text.strip()}


def _is_timestamp_line(line: str) -> bool:
    return bool(_TIMESTAMP_LINE_PATTERN.match(line))


def _has_different_numbers(old: str, new: str) -> bool:
    """Return whether `old` and `new` both contain numbers, and those differ."""
    before, after = _NUMBER_PATTERN.findall(old), _NUMBER_PATTERN.findall(new)
    return bool(before and after) and before != after


def _count_numbers(lines: set[str]) -> Counter[str]:
    return Counter(_NUMBER_PATTERN.findall("\n".join(lines)))


def _extract_number_contexts(lines: set[str]) -> set[_NumberContext]:
    contexts = set()
    for line in filter(_DIGIT_PATTERN.search, lines):
        if _is_timestamp_line(line):
            continue
        prose = re.sub(LINK_DESTINATION, "", _ORDINAL_PATTERN.sub("", line.strip()))
        words = ["", *_WORD_OR_NUMBER_PATTERN.findall(prose), ""]
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            if word[0].isdecimal():
                contexts |= {_NumberContext(word, f"{before} "), _NumberContext(word, f" {after}")}
    return contexts


def _list_path_suffixes(path: str) -> list[str]:
    """Return each suffix of `path` by which a link can refer to it."""
    parts = fold_case(path).removesuffix(".md").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _normalize_target(target: str) -> str:
    path = posixpath.normpath(unquote(target).strip("<>\\ "))
    return fold_case(path).removesuffix(".md").lstrip("./")


def _style_segment(segment: _DiffSegment, risk: Risk) -> list[StyledText]:
    old_style, new_style = Style.REMOVED, Style.ADDED
    if risk is Risk.NUMBER:
        old_style, new_style = Style.OLD_NUMBER, Style.NEW_NUMBER
    spans = [StyledText(segment.old, old_style), StyledText(segment.new, new_style)]
    return [span for span in spans if span.text]


def _truncate_start(text: str) -> str:
    if len(text) <= _CONTEXT_LENGTH:
        return text
    return "… " + text[-_CONTEXT_LENGTH:].split(" ", 1)[-1]


def _truncate_end(text: str) -> str:
    if len(text) <= _CONTEXT_LENGTH:
        return text
    return text[:_CONTEXT_LENGTH].rsplit(" ", 1)[0] + " …"
