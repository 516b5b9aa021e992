"""Alignment of two sequences, on which every line, word and block diff is built."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher


def diff_sequences[T: Hashable](
    old: Sequence[T],
    new: Sequence[T],
    *,
    is_junk: Callable[[T], bool] | None = None,
    autojunk: bool = True,
) -> Iterator[tuple[bool, slice, slice]]:
    """Yield `(is_equal, old_range, new_range)` for consecutive slices that cover both sequences.

    A match never starts at an item for which `is_junk` is true. `autojunk` treats very frequent
    items of a long sequence similarly, which is faster but finds fewer matches.
    """
    matcher = SequenceMatcher(is_junk, old, new, autojunk=autojunk)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield tag == "equal", slice(old_start, old_end), slice(new_start, new_end)
