"""Read versions: what a run has seen of each page, so that it overwrites no unseen text.

A page's read version advances when the run is shown all of its lines, or edits its current read
version. A partial read of a newer version is recorded separately, and covers only its lines.
"""

from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from wikitool.agents.caller import USER_AUTHOR, Caller
from wikitool.core.errors import CommandError
from wikitool.core.lines import count_lines
from wikitool.core.text import escape_unprintable
from wikitool.storage.files import FileChanges, hash_content
from wikitool.storage.state_keys import PARTIAL_READS, READ_VERSIONS

type LineRange = tuple[int, int]  # zero-based start, exclusive end
type _PartialReads = dict[str, tuple[int, list[LineRange]]]  # by path: version and ranges read


class PageRead(NamedTuple):
    """The `line_range` of `content` that a command printed."""

    path: str
    content: bytes
    line_range: LineRange


class ReadVersions:
    """The version of each page that one caller has been shown or has written itself."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def record_full_reads(self, contents: Mapping[str, bytes]) -> None:
        reads = (PageRead(path, data, (0, count_lines(data))) for path, data in contents.items())
        self.record_reads(reads)

    def record_reads(self, reads: Iterable[PageRead]) -> None:
        """Record `reads`. Even a partial first read of a page sets its read version."""
        with self._caller.store:
            versions, partial_reads = self._load_versions(), self._load_partial_reads()
            updated_reads = dict(partial_reads)
            for path, content, line_range in reads:
                version = hash_content(content)
                read_version, ranges = updated_reads.pop(path, (version, []))
                ranges = _merge_ranges([*(ranges if read_version == version else []), line_range])
                if path not in versions or _contains_range(ranges, (0, count_lines(content))):
                    versions[path] = version
                if versions[path] != version:
                    updated_reads[path] = (version, ranges)
            self._save_versions(versions)
            if updated_reads != partial_reads:
                self._save_partial_reads(updated_reads)

    def advance_versions(self, changes: FileChanges) -> None:
        """Advance the read versions over `changes`, which are the run's own edits."""
        versions, partial_reads = self._load_versions(), self._load_partial_reads()
        updated_versions, updated_reads = dict(versions), dict(partial_reads)
        # `merge` copies the text of the page that it deletes, which the run may not have read.
        origins = {change.moved_from for change in changes.values()}
        can_advance = all(
            versions.get(path) == hash_content(change.old)
            for path, change in changes.items()
            if change.new is None and path not in origins
        )
        for path, change in changes.items():
            origin = change.moved_from or path
            # A deleted page keeps its read version, since `restore` or `sync` can bring it back.
            if change.new is None or origin not in versions:
                continue
            old = changes.get(origin, change).old
            old_version, new_version = hash_content(old), hash_content(change.new)
            is_current = can_advance and versions[origin] == old_version
            updated_versions[path] = new_version if is_current else versions[origin]
            read_version, ranges = partial_reads.get(origin, (None, []))
            if can_advance and read_version == old_version:
                updated_reads[path] = (new_version, _shift_ranges(ranges, old or b"", change.new))
        if updated_versions != versions:
            self._save_versions(updated_versions)
        if updated_reads != partial_reads:
            self._save_partial_reads(updated_reads)

    def pin_versions(self, changes: FileChanges) -> None:
        """Treat the text before incoming `changes` as read, since other tools may have shown it."""
        previous = {path: hash_content(change.old) for path, change in changes.items()}
        self._save_versions(previous | self._load_versions())

    def require_current(
        self, path: str, content: bytes, line_range: LineRange | None = None
    ) -> None:
        """Raise unless the run has seen `line_range` of `content`, by default all of it.

        A run that never read the page may replace it, unless its `sync` changed the page.
        """
        version, all_lines = hash_content(content), (0, count_lines(content))
        full_read = (self._load_versions().get(path, version), [all_lines])
        # A partial read is the more recent one, so the caller's line numbers may come from it.
        read_version, ranges = self._load_partial_reads().get(path, full_read)
        if read_version != version or not _contains_range(ranges, line_range or all_lines):
            raise CommandError(
                f"{escape_unprintable(path)} has changed since you last read or wrote it, "
                "so it was not modified",
                escape_unprintable(
                    f"Run `wikitool read {path}`, then make your change to that text."
                ),
            )

    def _load_partial_reads(self) -> _PartialReads:
        return PARTIAL_READS.get(self._caller.store, *self._get_key_parts()) or {}

    def _save_partial_reads(self, reads: _PartialReads) -> None:
        PARTIAL_READS.put(self._caller.store, reads, *self._get_key_parts())

    def _load_versions(self) -> dict[str, int]:
        return READ_VERSIONS.get(self._caller.store, *self._get_key_parts()) or {}

    def _save_versions(self, versions: dict[str, int]) -> None:
        READ_VERSIONS.put(self._caller.store, versions, *self._get_key_parts())

    def _get_key_parts(self) -> tuple[str, str]:
        """Return the run name and sub-agent: a sub-agent has not seen what its parent read."""
        if self._caller.is_user:
            return USER_AUTHOR, ""
        return self._caller.run.name, self._caller.run.agent


def _merge_ranges(ranges: Iterable[LineRange]) -> list[LineRange]:
    merged: list[LineRange] = []
    for start, end in sorted((start, end) for start, end in ranges if start < end):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _contains_range(ranges: list[LineRange], line_range: LineRange) -> bool:
    start, end = line_range
    return start >= end or any(low <= start and end <= high for low, high in ranges)


def _shift_ranges(ranges: list[LineRange], old: bytes, new: bytes) -> list[LineRange]:
    """Map `ranges` of `old` to `new`. The edited lines are included if all were in `ranges`."""
    old_lines, new_lines = old.splitlines(), new.splitlines()
    edit_start = _count_common_prefix(old_lines, new_lines)
    suffix_length = _count_common_prefix(
        reversed(old_lines[edit_start:]), reversed(new_lines[edit_start:])
    )
    edit_end, offset = len(old_lines) - suffix_length, len(new_lines) - len(old_lines)
    shifted = [(start, min(end, edit_start)) for start, end in ranges]
    shifted += [(max(start, edit_end) + offset, end + offset) for start, end in ranges]
    if _contains_range(ranges, (edit_start, edit_end)):
        shifted.append((edit_start, edit_end + offset))
    return _merge_ranges(shifted)


def _count_common_prefix(left: Iterable[bytes], right: Iterable[bytes]) -> int:
    return sum(takewhile(bool, map(bytes.__eq__, left, right, strict=False)))
