"""The order in which a review lists files, riskiest first."""

from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

from wikitool.changeset.model import ChangedFile, ChangeKind, Changeset
from wikitool.gates.reasons import Reason, Rule
from wikitool.git.objects import ChangeStatus
from wikitool.review.word_diff import has_changed_number

NUMBER_CHANGED = "number changed"

_EXPOSURE_RULES = (Rule.SECRET, Rule.PRIVATE, Rule.REJECTED, Rule.STEERING)


class _Priority(IntEnum):
    EXPOSED = 0  # irreversible disclosure, or a steering file
    NUMBER = 1
    FLAGGED = 2
    IN_HISTORY = 3
    DELETED = 4
    TEXT = 5
    LIST = 6
    RENAMED = 7
    NEW = 8


_PRIORITY_BY_KIND = {
    ChangeKind.DELETED: _Priority.DELETED,
    ChangeKind.RENAMED: _Priority.RENAMED,
    ChangeKind.NEW: _Priority.NEW,
}


class ReviewEntry(NamedTuple):
    """A file that a review lists, with its warning labels."""

    change: ChangedFile
    flags: list[str]
    priority: _Priority


def rank_files(changeset: Changeset, reasons: list[Reason]) -> list[ReviewEntry]:
    """Return entries, riskiest first, omitting mechanical changes that no reason refers to."""
    reasons_by_path: defaultdict[str, list[Reason]] = defaultdict(list)
    for reason in reasons:
        # The slices rule may list every file, so it does not affect the ranking.
        for path in () if reason.rule is Rule.SLICES else reason.paths:
            reasons_by_path[path].append(reason)
    final_paths = {change.path for change in changeset.files}
    changes = [
        change
        for change in changeset.files
        if not change.is_mechanical or change.path in reasons_by_path
    ]
    changes += [
        change
        for change in changeset.intermediate_versions
        if change.path not in final_paths or change.path in reasons_by_path
    ]
    return sorted(
        (_build_entry(change, reasons_by_path.get(change.path, [])) for change in changes),
        key=_get_sort_key,
    )


def _build_entry(change: ChangedFile, reasons: list[Reason]) -> ReviewEntry:
    flags = list(dict.fromkeys(reason.label for reason in reasons))
    priorities = [_get_base_priority(change)]
    priorities += [
        _Priority.EXPOSED if reason.rule in _EXPOSURE_RULES else _Priority.FLAGGED
        for reason in reasons
    ]
    if _has_changed_number(change):
        flags.append(NUMBER_CHANGED)
        priorities.append(_Priority.NUMBER)
    return ReviewEntry(change, flags, min(priorities))


def _get_base_priority(change: ChangedFile) -> _Priority:
    if change.status is ChangeStatus.IN_HISTORY:
        return _Priority.IN_HISTORY
    if change.was_index_or_log and change.kind is ChangeKind.TEXT:
        return _Priority.LIST
    return _PRIORITY_BY_KIND.get(change.kind, _Priority.TEXT)


def _has_changed_number(change: ChangedFile) -> bool:
    if change.kind is not ChangeKind.TEXT or change.was_index_or_log or not change.removed:
        return False
    old, new = change.old.decode(errors="replace"), change.new.decode(errors="replace")
    return has_changed_number(old, new)


def _get_sort_key(entry: ReviewEntry) -> tuple[int, int, int, str]:
    change = entry.change
    if entry.priority is _Priority.NUMBER:
        # A changed number is easiest to miss in an otherwise small edit.
        return entry.priority, change.lost.words, change.removed, change.path
    return entry.priority, -change.lost.words, -change.removed, change.path
