"""Three-way merge of a log by entries, whatever lines the entries have in common."""

import re
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from wikitool.core.diff import diff_sequences
from wikitool.core.text import detect_newline
from wikitool.git.merge import MergeInputs, format_conflict
from wikitool.pages.log import find_entry_pattern

_BARE_DATE_HEADING = re.compile(rb"#+ \W*[\d/.-]{10}[^\w\n]*\n")
_ANY_HEADING = re.compile(rb"^#{2,6} ", re.M)

type LineMerger = Callable[[MergeInputs], bytes]


class _EntryDiff(NamedTuple):
    """One side's entries, by index in the base. An index absent from `retained` was removed."""

    retained: dict[int, bytes]
    inserted_before: dict[int, list[bytes]]


def merge_log(versions: MergeInputs, merge_lines: LineMerger) -> bytes:
    """Merge by entries. `merge_lines` gets the preamble or an entry that both sides edited.

    Each version must be empty or end with a newline.
    """
    heading = find_entry_pattern(*versions) or _ANY_HEADING
    base, ours, theirs = (_split_log(text.removeprefix(BOM_UTF8), heading) for text in versions)
    blocks = [
        _merge_block(MergeInputs(base[0], ours[0], theirs[0]), merge_lines),
        *_merge_entries(base[1:], ours[1:], theirs[1:], merge_lines),
    ]
    newline = detect_newline(versions.ours)
    has_blank_separators = any(map(_ends_with_blank_line, [*base[:-1], *ours[:-1], *theirs[:-1]]))
    text = b"".join(
        block + newline if has_blank_separators and not _ends_with_blank_line(block) else block
        for block in blocks
        if block
    )
    bom = BOM_UTF8 if versions.ours.startswith(BOM_UTF8) else b""
    return bom + text.rstrip(b"\r\n") + newline


def _ends_with_blank_line(block: bytes) -> bool:
    return block.endswith((b"\n\n", b"\n\r\n"))


def _split_log(text: bytes, heading: re.Pattern[bytes]) -> list[bytes]:
    """Return the preamble, which may be empty, and then each entry."""
    offsets = [0, *(match.start() for match in heading.finditer(text)), len(text)]
    return [text[start:end] for start, end in pairwise(offsets)]


def _merge_entries(
    base: list[bytes], ours: list[bytes], theirs: list[bytes], merge_lines: LineMerger
) -> Iterator[bytes]:
    our_diff, their_diff = _diff_entries(base, ours), _diff_entries(base, theirs)
    # An insertion by both sides counts once, so repeating an interrupted merge adds nothing.
    their_insertions = Counter(
        _normalize_block(entry)
        for entries in their_diff.inserted_before.values()
        for entry in entries
    )
    for index in range(len(base) + 1):
        yield from their_diff.inserted_before[index]
        for entry in our_diff.inserted_before[index]:
            key = _normalize_block(entry)
            their_insertions[key] -= 1
            if their_insertions[key] < 0:
                yield entry
        if index < len(base):
            sides = (diff.retained.get(index, b"") for diff in (our_diff, their_diff))
            yield _merge_block(MergeInputs(base[index], *sides), merge_lines)


def _diff_entries(base: list[bytes], side: list[bytes]) -> _EntryDiff:
    """Pair equal entries first. Between those, an entry with the same heading is an edit."""
    diff = _EntryDiff({}, defaultdict(list))
    for is_equal, base_range, side_range in _align_blocks(base, side, _normalize_block):
        old, new = base[base_range], side[side_range]
        single_pair = [(True, slice(0, len(old)), slice(0, len(new)))]
        for is_paired, old_range, new_range in (
            single_pair if is_equal else _align_blocks(old, new, _get_heading)
        ):
            if is_paired:
                diff.retained.update(enumerate(new[new_range], base_range.start + old_range.start))
            else:
                diff.inserted_before[base_range.start + old_range.stop] += new[new_range]
    return diff


def _align_blocks(
    old: list[bytes], new: list[bytes], get_key: Callable[[bytes], bytes]
) -> Iterator[tuple[bool, slice, slice]]:
    """Yield consecutive slices of `old` and `new`, and whether their keys are equal."""
    return diff_sequences([*map(get_key, old)], [*map(get_key, new)], autojunk=False)


def _merge_block(versions: MergeInputs, merge_lines: LineMerger) -> bytes:
    """An empty version means that the side does not have the block."""
    base, ours, theirs = map(_normalize_block, versions)
    if versions.ours == versions.base:
        return versions.theirs
    if theirs in (base, ours):
        return versions.ours
    if ours == base:
        return versions.theirs
    if not (ours and theirs):
        return format_conflict(versions, detect_newline(versions.base))
    if (
        _BARE_DATE_HEADING.match(base)
        and ours.startswith(base + b"\n- ")
        and theirs.startswith(base + b"\n- ")
    ):
        # Both sides added entries under the heading of one day.
        our_lines, their_lines = ours.split(b"\n"), theirs.split(b"\n")
        added_lines = [line for line in our_lines if line not in their_lines]
        return detect_newline(versions.ours).join([*their_lines, *added_lines, b""])
    # Without the separators, a line that one side appends does not land after a blank line.
    newline = detect_newline(versions.ours)
    trimmed = (block.rstrip(b"\r\n") + newline if block else b"" for block in versions)
    return merge_lines(MergeInputs(*trimmed))


def _normalize_block(block: bytes) -> bytes:
    """Drop line-ending differences and the trailing separator, which depends on what follows."""
    return block.replace(b"\r\n", b"\n").rstrip().removesuffix(b"\n\n---").rstrip()


def _get_heading(entry: bytes) -> bytes:
    return entry.partition(b"\n")[0].rstrip()
