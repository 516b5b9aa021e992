"""The `damage` rule: lost or garbled text, tool artifacts, broken front matter and broken links.

It applies to a change of any size, and the agent can usually fix a violation without a user.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from wikitool.changeset.classify import classify_change
from wikitool.changeset.losses import extract_words, measure_losses
from wikitool.changeset.model import BrokenLink, ChangedFile, ChangeKind, Changeset
from wikitool.changeset.renames import pair_successors
from wikitool.core.config import Settings
from wikitool.core.paths import LOG_HEADING, PathRole, WikiDirectories, get_path_role
from wikitool.core.text import escape_unprintable, format_count, format_truncated_list
from wikitool.gates.garbled_text import find_garbled_text
from wikitool.gates.reasons import Reason, Rule, truncate_reasons
from wikitool.gates.tool_artifacts import find_tool_artifacts
from wikitool.git.objects import ABSENT_MODE, REGULAR_FILE_MODE, ChangeStatus
from wikitool.markdown.document import Document
from wikitool.markdown.frontmatter import FrontMatter, find_body_start, parse_front_matter
from wikitool.markdown.links import group_by_target

_SHRUNK_SIZE_RATIO = 0.8
_EXPANDED_SIZE_RATIO = 1.5
_URL_PATTERN = r"https?://[^\s<>()\[\]\"']+"
_MIN_STRUCTURE_ELEMENTS = 4
_MIN_RETAINED_RATIO = 1 / 4

# Labels appear in the review text, whose hash is a stored token.
_TEXT_LOST = "text lost"
_SOURCE_OVERWRITTEN = "source overwritten"
_TOOL_ARTIFACT = "a tool's debris"
_FRONT_MATTER_LOST = "front matter lost"
_FRONT_MATTER_INVALID = "front matter invalid"
_GARBLED_TEXT = "garbled text"
_BROKEN_LINKS = "broken links"
_REMEDIATIONS = {
    _TEXT_LOST: "Put the lost text back (`wikitool diff` shows it), and add yours to it.",
    _SOURCE_OVERWRITTEN: "Restore the source, then `wikitool ingest FILE --replaces SOURCE`.",
    _TOOL_ARTIFACT: "Write the page again with its whole text, and nothing that a tool added.",
    _FRONT_MATTER_LOST: "Put the front matter back at the very top of the page.",
    _FRONT_MATTER_INVALID: "Correct the YAML: quote a value that has a colon or a link.",
    _BROKEN_LINKS: "Fix the broken links (`wikitool lint` lists them), or restore the file.",
}
_MAX_FRONT_MATTER_OFFSET = 100


class LossThreshold(NamedTuple):
    """A loss is damage if it reaches both `min_ratio` of the file's words and `words` words."""

    min_ratio: float
    words: int


_SHRUNK_THRESHOLD = LossThreshold(1 / 3, 10)
_REWRITTEN_THRESHOLD = LossThreshold(1 / 2, 20)
_EXPANDED_THRESHOLD = LossThreshold(3 / 4, 50)
_INDEX_OR_LOG_THRESHOLD = LossThreshold(1 / 2, 50)
_LOG_ENTRY_THRESHOLD = LossThreshold(0, 50)


type Versions = tuple[bytes | None, bytes | None]


def check_damage(changeset: Changeset) -> list[Reason]:
    """Check each file, each deleted file against its successor, and the links."""
    renames = pair_successors(changeset.files, changeset.settings.scratch_pages)
    reasons = [reason for change in changeset.files for reason in _check_file(change)]
    # Each successor has been checked as a new file, which may have given the same reason.
    reasons += [
        reason for change in renames for reason in _check_file(change) if reason not in reasons
    ]
    reasons += _report_broken_links(changeset.broken_links)
    return truncate_reasons(reasons, "damage: more in")


def check_file_damage(files: Mapping[str, Versions], settings: Settings) -> list[Reason]:
    """Check `files`, which maps wiki paths to old and new content. Links are not checked.

    A content of None means that the file does not exist.
    """
    changes = [
        _build_changed_file(path, *versions, settings.directories)
        for path, versions in files.items()
    ]
    measure_losses(changes, settings.scratch_pages)
    return [reason for change in changes for reason in _check_file(change)]


def _is_mostly_deleted(change: ChangedFile) -> bool:
    """Return whether the words that `change` lost reach its threshold."""
    lost = change.lost
    if not lost.words:
        return False
    if not change.new.strip():
        return True
    threshold = _select_threshold(change)
    return lost.words >= threshold.words and lost.words >= threshold.min_ratio * lost.total_words


def _select_threshold(change: ChangedFile) -> LossThreshold:
    if change.was_index_or_log:
        return _LOG_ENTRY_THRESHOLD if _has_lost_log_entry(change) else _INDEX_OR_LOG_THRESHOLD
    if _has_shrunk(change):
        return _SHRUNK_THRESHOLD
    is_expanded = change.size >= _EXPANDED_SIZE_RATIO * change.old_size
    threshold = _EXPANDED_THRESHOLD if is_expanded else _REWRITTEN_THRESHOLD
    min_words = max(threshold.words, _SHRUNK_THRESHOLD.min_ratio * change.lost.total_words)
    has_large_loss = change.lost.words >= min_words  # otherwise the page need not be parsed
    if has_large_loss and _is_unrelated_page(Document(change.old), Document(change.new)):
        return threshold._replace(min_ratio=_SHRUNK_THRESHOLD.min_ratio)
    return threshold


def _has_shrunk(change: ChangedFile) -> bool:
    return change.size < _SHRUNK_SIZE_RATIO * change.old_size


def _has_lost_log_entry(change: ChangedFile) -> bool:
    """Allow a rolling log, which drops its oldest entries and keeps about the same size."""
    if change.old_role is not PathRole.LOG:
        return False
    entries = set(_list_log_entries(change.new))
    is_retained = [entry in entries for entry in _list_log_entries(change.old)]
    if _has_shrunk(change):
        return not all(is_retained)
    return (True, False) in pairwise(is_retained)


def _is_unrelated_page(old: Document, new: Document) -> bool:
    """Return whether `new` overwrites `old` with a different title or structure."""
    old_title, title = _extract_title_words(old), _extract_title_words(new)
    if old_title and title and old_title.isdisjoint(title):
        return True
    old_elements = _extract_structure(old)
    if len(old_elements) < _MIN_STRUCTURE_ELEMENTS:
        return False
    return len(old_elements & _extract_structure(new)) < _MIN_RETAINED_RATIO * len(old_elements)


def _extract_title_words(document: Document) -> set[str]:
    title = next((heading.text for heading in document.headings if heading.level == 1), "")
    return set(extract_words(title))


def _extract_structure(document: Document) -> set[str]:
    """Return the section headings, link targets and URLs, which survive a rewording."""
    names = [heading.text for heading in document.headings if heading.level > 1]
    names += [target for _, target in group_by_target(document.links) if target]
    names += re.findall(_URL_PATTERN, document.data.decode(errors="replace"))
    return {name.lower() for name in names}


def _list_log_entries(log: bytes) -> list[bytes]:
    """Return the entry headings of `log`, oldest first, for either order of the file."""
    matches = re.findall(rb"(?m)^(?:\xef\xbb\xbf)?(%b.*)" % LOG_HEADING, log)
    dates = [date for _, date in matches]
    is_newest_first = dates[:1] > dates[-1:]
    if is_newest_first:
        matches.reverse()
    # Position orders only entries of the same date, since some logs grow at both ends.
    return [heading.rstrip() for heading, _ in sorted(matches, key=lambda entry: entry[1])]


def _check_file(change: ChangedFile) -> Iterator[Reason]:
    if change.kind in (ChangeKind.LINKS, ChangeKind.RENAMED):
        return
    name = escape_unprintable(change.path)
    subject = f"{name} (was {escape_unprintable(change.old_path)})" if change.is_moved else name
    amount = f"{change.lost.words:,} of its {change.lost.total_words:,} words"
    if change.lost.binary_size:
        yield _build_reason(change, _SOURCE_OVERWRITTEN, f"the source {subject} has other content")
    elif change.was_source and _is_mostly_deleted(change):
        yield _build_reason(change, _SOURCE_OVERWRITTEN, f"the source {subject} lost {amount}")
    if not change.is_page:
        return
    if change.was_page and _is_mostly_deleted(change):
        yield _build_reason(
            change, _TEXT_LOST, f"{subject} lost {amount}, which no other page gained"
        )
    for artifact in find_tool_artifacts(change.old, change.new):
        yield _build_reason(
            change, _TOOL_ARTIFACT, f"{name}:{artifact.line} has {artifact.description}"
        )
    if change.was_page and _has_lost_front_matter(change.old, change.new):
        yield _build_reason(change, _FRONT_MATTER_LOST, f"{subject} lost its front matter")
    if change.was_page and (invalid := _find_invalidated_front_matter(change.old, change.new)):
        text = f"{name}:{invalid.error_line} now has front matter with {invalid.error_message}"
        yield _build_reason(change, _FRONT_MATTER_INVALID, escape_unprintable(text))
    for line, description, remediation in find_garbled_text(change.old, change.new):
        text = f"damage: {name}:{line} has {description}"
        yield Reason(Rule.DAMAGE, text, (change.path,), remediation, _GARBLED_TEXT)


def _find_invalidated_front_matter(old: bytes, new: bytes) -> FrontMatter | None:
    """Return the front matter of `new` if it is invalid and that of `old` was valid."""
    if old[: find_body_start(old)] == new[: find_body_start(new)]:
        return None  # an ordinary edit need not load the YAML parser
    front_matter = parse_front_matter(new)
    if not front_matter.error_message:
        return None
    old_front_matter = parse_front_matter(old)
    return front_matter if old_front_matter.fields and not old_front_matter.error_message else None


def _has_lost_front_matter(old: bytes, new: bytes) -> bool:
    opening = old[: old.find(b"\n", old.find(b"---")) + 1]
    has_delimiters = new.startswith(opening) and new.count(b"\n---") >= old.count(b"\n---")
    if b"---" not in old[:_MAX_FRONT_MATTER_OFFSET] or has_delimiters:
        return False  # an ordinary edit need not load the YAML parser
    return bool(parse_front_matter(old).fields) and not parse_front_matter(new).start


def _report_broken_links(links: list[BrokenLink]) -> Iterator[Reason]:
    by_target = defaultdict(list)
    for link in links:
        by_target[link.previous_target].append(link)
    for target, broken in sorted(by_target.items()):
        description = f"{format_count(len(broken), 'link')} to {escape_unprintable(target)}"
        locations = format_truncated_list([f"{link.page}:{link.line}" for link in broken])
        text = f"damage: a delete or rename broke {description}, at {locations}"
        paths = (target, *sorted({link.page for link in broken}))
        yield Reason(Rule.DAMAGE, text, paths, _REMEDIATIONS[_BROKEN_LINKS], _BROKEN_LINKS)


def _build_reason(change: ChangedFile, label: str, text: str) -> Reason:
    return Reason(Rule.DAMAGE, f"damage: {text}", (change.path,), _REMEDIATIONS[label], label)


def _build_changed_file(
    path: str, old: bytes | None, new: bytes | None, directories: WikiDirectories
) -> ChangedFile:
    role = get_path_role(path, directories, text=old)
    old_mode = ABSENT_MODE if old is None else REGULAR_FILE_MODE
    mode = ABSENT_MODE if new is None else REGULAR_FILE_MODE
    change = ChangedFile(
        ChangeStatus.MODIFIED, path, path, old_mode, mode, "old", "new", role, role
    )
    change.old, change.new = old or b"", new or b""
    change.old_size, change.size = len(change.old), len(change.new)
    change.kind = classify_change(change)
    return change
