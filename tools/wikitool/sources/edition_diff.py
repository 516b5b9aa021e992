"""The passages in which two editions of a source differ."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, takewhile
from operator import eq, itemgetter
from typing import NamedTuple

from wikitool.core.diff import diff_sequences
from wikitool.core.text import collapse_whitespace, format_label

_MAX_ALIGNED_LINES = 1000  # a longer gap between anchors is one passage
_CONTEXT_CHARACTERS = 50
_MAX_EXCERPT_LENGTH = 240


class ChangedPassage(NamedTuple):
    """Excerpts of both editions, with line numbers in the new one."""

    first_line: int
    last_line: int
    old: str
    new: str


def find_changed_passages(old_text: str, new_text: str) -> list[ChangedPassage]:
    """Compare the texts by line, ignoring changes of whitespace and line wrapping."""
    old_lines, new_lines = _index_lines(old_text), _index_lines(new_text)
    old, new = list(old_lines.values()), list(new_lines.values())
    line_numbers = list(new_lines) or [1]
    passages = []
    for old_range, new_range in _diff_lines(old, new):
        removed, added = " ".join(old[old_range]), " ".join(new[new_range])
        if removed != added:
            numbers = line_numbers[new_range] or [line_numbers[max(0, new_range.start - 1)]]
            passages.append(ChangedPassage(numbers[0], numbers[-1], *_excerpt_pair(removed, added)))
    return passages


def _index_lines(text: str) -> dict[int, str]:
    lines = enumerate(map(collapse_whitespace, text.split("\n")), start=1)
    return {number: line for number, line in lines if line}


def _diff_lines(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    """Yield the differing ranges. Only the gaps between anchors need the quadratic alignment."""
    anchors = [(-1, -1), *_find_anchors(old, new), (len(old), len(new))]
    for (old_anchor, new_anchor), (old_end, new_end) in pairwise(anchors):
        old_start, new_start = old_anchor + 1, new_anchor + 1
        old_gap, new_gap = old[old_start:old_end], new[new_start:new_end]
        if old_gap == new_gap:
            continue
        if max(len(old_gap), len(new_gap)) > _MAX_ALIGNED_LINES:
            yield slice(old_start, old_end), slice(new_start, new_end)
            continue
        for is_equal, old_range, new_range in diff_sequences(old_gap, new_gap):
            if not is_equal:
                yield (
                    slice(old_start + old_range.start, old_start + old_range.stop),
                    slice(new_start + new_range.start, new_start + new_range.stop),
                )


def _find_anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Return the index pairs of the longest common subsequence of the lines unique in each."""
    old_counts, new_counts = Counter(old), Counter(new)
    new_indexes = {line: index for index, line in enumerate(new)}
    tails: list[tuple[int, int]] = []  # the last pair of the best subsequence of each length
    predecessors = {}
    for index, line in enumerate(old):
        if old_counts[line] == new_counts[line] == 1:
            pair = (index, new_indexes[line])
            length = bisect_left(tails, pair[1], key=itemgetter(1))
            if length:
                predecessors[pair] = tails[length - 1]
            tails[length : length + 1] = [pair]
    anchors = tails[-1:]
    while anchors and anchors[-1] in predecessors:
        anchors.append(predecessors[anchors[-1]])
    return anchors[::-1]


def _excerpt_pair(old: str, new: str) -> tuple[str, str]:
    """Omit what the texts share at either end, except for some context."""
    start, suffix_length = (
        max(0, length - _CONTEXT_CHARACTERS) for length in _measure_common_ends(old, new)
    )

    def build_excerpt(text: str) -> str:
        excerpt = text[start : len(text) - suffix_length][: 2 * _MAX_EXCERPT_LENGTH]
        marked = f"{'…' if start else ''}{excerpt}{'…' if suffix_length else ''}"
        return format_label(marked, _MAX_EXCERPT_LENGTH)

    return build_excerpt(old), build_excerpt(new)


def _measure_common_ends(old: str, new: str) -> tuple[int, int]:
    """Return the lengths of the common prefix and of the common suffix after it."""
    prefix_length = sum(takewhile(bool, map(eq, old, new, strict=False)))
    suffix_length = sum(takewhile(bool, map(eq, reversed(old), reversed(new), strict=False)))
    return prefix_length, min(suffix_length, min(len(old), len(new)) - prefix_length)
