"""Line counts, line offsets and line differences, in time that suits a page of many megabytes."""

from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate

from wikitool.core.text import BOM, normalize_carriage_returns


def count_lines(data: bytes) -> int:
    """Return `len(data.splitlines())` without building the list."""
    has_open_line = bool(data) and not data.endswith((b"\n", b"\r"))
    return normalize_carriage_returns(data).count(b"\n") + has_open_line


@lru_cache(maxsize=1)  # an edit converts between lines and offsets several times
def list_line_starts(data: bytes) -> tuple[int, ...]:
    """Return the offset of each line, followed by `len(data)`."""
    return tuple(accumulate(map(len, data.splitlines(keepends=True)), initial=0))


def find_changed_lines(old: bytes, new: bytes) -> tuple[int, int]:
    """Return the offsets in `old` between the lines that start and that end both versions."""
    view, max_length = memoryview(old), min(len(old), len(new))
    prefix_length = bisect_left(
        range(1, max_length + 1), True, key=lambda length: not new.startswith(view[:length])
    )
    start = old.rfind(b"\n", 0, prefix_length) + 1
    suffix_length = bisect_left(
        range(1, max_length - start + 1), True, key=lambda length: not new.endswith(view[-length:])
    )
    return start, old.find(b"\n", len(old) - suffix_length) + 1 or len(old)


def strip_common_lines(old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """Return `old` and `new` without the lines that start or end them both."""
    start, end = find_changed_lines(old, new)
    return old[start:end], new[start : end + len(new) - len(old)]


@lru_cache(maxsize=1)  # several checks read the lines that one change adds
def extract_added_lines(old: bytes, new: bytes) -> bytes:
    """Return the lines of `new` that `old` lacks, joined by LF. A BOM and CRLF are ignored."""
    old, new = (
        (data.replace(b"\r\n", b"\n") if b"\r" in data else data).removeprefix(BOM) + b"\n"
        for data in (old, new)
    )
    lines = strip_common_lines(old, new)[1].split(b"\n")[:-1]
    added_lines = set(lines).difference(old[:-1].split(b"\n"))
    return b"\n".join(filter(added_lines.__contains__, lines))
