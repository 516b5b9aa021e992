"""The wiki's log: dated entries that name the pages which changed."""

import re
import time
from itertools import pairwise
from typing import NamedTuple

from wikitool.core.paths import PathRole, include_parent_directories
from wikitool.core.text import (
    BOM,
    decode_text,
    detect_newline,
    escape_unprintable,
    normalize_carriage_returns,
)
from wikitool.git.objects import ObjectReader
from wikitool.git.status import diff_worktree, find_published_base, list_untracked_files
from wikitool.links.equivalence import strip_link_targets
from wikitool.links.resolver import get_name_key
from wikitool.markdown.document import Document, escape_markdown
from wikitool.markdown.links import Span, detect_worktree_dialect
from wikitool.storage.files import hash_content
from wikitool.storage.state_keys import CHANGE_RECORDS, LOGGED_LINK_KEYS, LOGGED_PAGES
from wikitool.storage.state_store import StateStore
from wikitool.storage.workspace import Workspace

_DATE = rb"(?P<date>\d{4}[-/.]\d\d[-/.]\d\d)(?P<time>[ T]\d\d:\d\d(?::\d\d)?Z?)?"
_AFTER_DATE = (
    rb"(?P<closing>[\]*`)]*)"
    rb"(?P<separator>[ \t]*(?:(?:[-|:]|\xe2\x80[\x93\x94])\**[ \t]*)?)(?P<text>[^\r\n]*)"
)
# What precedes the date in a heading, a list item, a table row or a plain line, in that priority.
_ENTRY_MARKERS = (rb"## +", rb"#{1,6} +", rb"[-*+] +", rb"\| *", rb"")
_CELL_DELIMITER = rb"(?<!\\)\|"
_DEFAULT_ENTRY = b"## [2000-01-01] text"
_MAX_PATHS_PER_VERB = 10  # git has the full list
_TEXT_HASHES_KEY = "wording"  # a stored key


class LogEntry(NamedTuple):
    text: str
    first_line: int


class ChangeSummary(NamedTuple):
    created: list[str]
    updated: list[str]
    renamed: dict[str, str]
    deleted: list[str]


def find_log_path(workspace: Workspace) -> str:
    default_path = f"{workspace.pages_directory}log.md"
    return (
        workspace.find_case_collision(default_path)
        or workspace.find_case_collision("log.md")
        or default_path
    )


def find_entry_pattern(*logs: bytes) -> re.Pattern[bytes] | None:
    """Return the pattern of the first line of an entry, or None if no line starts with a date."""
    for marker in _ENTRY_MARKERS:
        pattern = re.compile(rb"(?m)^(?P<opening>%b[\[*`(]*)%b%b" % (marker, _DATE, _AFTER_DATE))
        if any(map(pattern.search, logs)):
            return pattern
    return None


class LogDocument:
    """A log. A new entry has the form of the newest one, and goes at the same end."""

    def __init__(self, data: bytes) -> None:
        self._bom = BOM if data.startswith(BOM) else b""
        self._original = data.removeprefix(BOM)
        self._data = normalize_carriage_returns(self._original)
        self._newline = detect_newline(data)
        self._pattern = find_entry_pattern(self._data)
        self._matches = list(self._pattern.finditer(self._data)) if self._pattern else []
        dates = [match["date"] + (match["time"] or b"") for match in self._matches]
        self._is_newest_first = dates[:1] > dates[-1:]
        self._template = self._find_template()

    def get_latest_entries(self, count: int) -> list[LogEntry]:
        """Return the newest `count` entries, oldest first."""
        data = self._data
        return [
            LogEntry(decode_text(data[start:end]).strip(), data.count(b"\n", 0, start) + 1)
            for start, end in self._list_spans()[-count:]
        ]

    def count_entries(self, heading: str) -> int:
        """Count the entries that `add_entry` wrote for `heading`."""
        text = re.escape(self._escape_text(heading).encode())
        return len(re.findall(rb"(?m) %b(?: \([A-Z]\w+: `.*\))?[ |\r]*$" % text, self._data))

    def is_latest_entry(self, heading: str) -> bool:
        """Return whether the newest entry is from today and has `heading`."""
        is_from_today = re.sub(rb"\D", b"", self._template["date"]).decode() == time.strftime(
            "%Y%m%d"
        )
        texts = [entry.text for entry in self.get_latest_entries(1)]
        return is_from_today and any(self._escape_text(heading) in text for text in texts)

    def add_entry(self, heading: str, summary: ChangeSummary) -> tuple[bytes, str]:
        """Return the new content of the log, and the text of the entry."""
        template, details = self._template, _format_summary(summary)
        text = self._escape_text(heading)
        is_heading = template["opening"].startswith(b"#")
        if details and not (is_heading and template["text"]):
            text += f" ({'; '.join(details)})"
        start = _format_entry_start(template)
        if not is_heading:
            entry = start + text
            if template["opening"].startswith(b"|"):
                entry += " |" * (
                    self._count_cells() - len(re.findall(_CELL_DELIMITER, text.encode()))
                )
            return self._insert_line(entry), entry
        if template["text"]:
            entry = "\n".join([start + text, "", *(f"- {line}" for line in details)]).strip()
        elif template[0].decode() == start:  # the headings are bare dates, and today has one
            return self._insert_after(self._list_spans()[-1].end, f"\n- {text}"), f"- {text}"
        else:
            entry = f"{start}\n\n- {text}"
        if self._is_newest_first:
            return self._insert_text(template.start(), f"{entry}\n\n"), entry
        if not self._data.strip():
            return self._insert_text(0, f"# Log\n\n{entry}\n"), entry
        trailing_newlines = self._data[len(self._data.rstrip()) :].count(b"\n")
        separator = "\n" * max(2 - trailing_newlines, 0)
        return self._insert_text(len(self._data), f"{separator}{entry}\n"), entry

    def _find_template(self) -> re.Match[bytes]:
        if not self._matches:
            return LogDocument(_DEFAULT_ENTRY)._template
        return self._matches[0 if self._is_newest_first else -1]

    def _list_spans(self) -> list[Span]:
        """Return the span of each entry, oldest first."""
        offsets = [*(match.start() for match in self._matches), len(self._data)]
        spans = list(map(Span._make, pairwise(offsets)))
        return spans[::-1] if self._is_newest_first else spans

    def _escape_text(self, heading: str) -> str:
        text = escape_markdown(heading)
        if not self._template["opening"].startswith(b"|"):
            return text
        # In a table, `KIND | TEXT` fills as many cells as there are.
        return text.replace("|", "\\|").replace("\\|", "|", self._count_cells() - 1)

    def _count_cells(self) -> int:
        """Count the cells after the date in the newest row of a table."""
        return max(len(re.findall(_CELL_DELIMITER, self._template["text"])), 1)

    def _insert_line(self, entry: str) -> bytes:
        """Insert a list item, row or line, separated as the newest entry is from its neighbor."""
        later_matches = self._matches[1:2] if self._is_newest_first else self._matches[1:][-1:]
        is_loose = any(
            self._data.endswith(self._newline * 2, 0, match.start()) for match in later_matches
        )
        separator = "\n\n" if is_loose else "\n"
        if self._is_newest_first:
            return self._insert_text(self._template.start(), entry + separator)
        continuation = re.compile(rb"(?:\s*\n[ \t]+\S.*)*").match(self._data, self._template.end())
        assert continuation
        return self._insert_after(continuation.end(), separator + entry)

    def _insert_after(self, end: int, text: str) -> bytes:
        """Insert `text` after the last character before `end` that is not white space."""
        return self._insert_text(len(self._data[:end].rstrip()), text)

    def _insert_text(self, offset: int, text: str) -> bytes:
        inserted = text.encode().replace(b"\n", self._newline)
        return self._bom + self._original[:offset] + inserted + self._original[offset:]


def _format_entry_start(template: re.Match[bytes]) -> str:
    """Return the line `template` up to its text, with the current date and time."""
    opening, date, clock, closing, separator = (
        (part or b"").decode() for part in template.groups()[:5]
    )
    time_format = date[4].join(["%Y", "%m", "%d"])
    if clock:
        time_format += clock[0] + ":".join(["%H", "%M", "%S"][: clock.count(":") + 1])
    if clock.endswith("Z"):
        timestamp = time.strftime(f"{time_format}Z", time.gmtime())
    else:
        timestamp = time.strftime(time_format)
    if not separator.endswith(" ") and (template["text"] or not opening.startswith("#")):
        separator += " "
    return opening + timestamp + closing + separator


def _format_summary(summary: ChangeSummary) -> list[str]:
    """Paths are code spans instead of links, so that a later `mv` does not rewrite the log."""
    renames = [
        f"{format_code_span(old)} to {format_code_span(new)}"
        for old, new in summary.renamed.items()
    ]
    names_by_verb = {
        "Created": list(map(format_code_span, summary.created)),
        "Updated": list(map(format_code_span, summary.updated)),
        "Renamed": renames,
        "Deleted": list(map(format_code_span, summary.deleted)),
    }
    return [f"{verb}: {_format_path_list(names)}" for verb, names in names_by_verb.items() if names]


def format_code_span(path: str) -> str:
    return "`" + escape_unprintable(path).replace("`", "'") + "`"


def _format_path_list(names: list[str]) -> str:
    text = ", ".join(names[:_MAX_PATHS_PER_VERB])
    if len(names) > _MAX_PATHS_PER_VERB:
        text += f" and {len(names) - _MAX_PATHS_PER_VERB:,} more"
    return text


class _PageFingerprint(NamedTuple):
    text_hash: int  # of the page without its link targets
    link_keys: list[str]  # the name keys of those targets


class UnloggedChanges:
    """The unpublished page changes that no log entry names yet."""

    def __init__(self, workspace: Workspace, store: StateStore, omitted_paths: set[str]) -> None:
        self._store = store
        self._repo = repo = workspace.repo
        self._dialect = detect_worktree_dialect(workspace.wiki_paths, workspace.directories)
        base = find_published_base(repo)
        self._base_blobs = diff_worktree(repo, base.commit if base else repo.empty_tree, files=())
        self._base_blobs |= dict.fromkeys(list_untracked_files(repo))
        self._logged_versions = LOGGED_PAGES.get(store) or {}
        link_keys = LOGGED_LINK_KEYS.get(store) or {}
        self._logged_fingerprints = {
            path: _PageFingerprint(text_hash, link_keys.get(path, []))
            for path, text_hash in (LOGGED_PAGES.get(store, _TEXT_HASHES_KEY) or {}).items()
        }
        # git does not report a page that was created, logged and deleted between two publishes.
        missing_paths = [
            path
            for path, version in self._logged_versions.items()
            if version and not (workspace.root / path).exists()
        ]
        self.versions: dict[str, int] = {}  # the hash of each unpublished page; 0 if it is deleted
        self._fingerprints: dict[str, _PageFingerprint] = {}
        for path in sorted({*self._base_blobs, *missing_paths} - omitted_paths):
            if not _is_loggable(workspace, path):
                continue
            content = workspace.read_bytes(path)
            self.versions[path] = hash_content(content)
            if path in link_keys and self._logged_versions.get(path) == self.versions[path]:
                self._fingerprints[path] = self._logged_fingerprints[path]
            else:
                self._fingerprints[path] = self._compute_fingerprint(content or b"")

    def summarize(self) -> ChangeSummary:
        summary = ChangeSummary([], [], {}, [])
        for path, version in self.versions.items():
            if self._logged_versions.get(path) == version:
                continue
            if not version:
                summary.deleted.append(path)
            elif self._logged_versions.get(path, self._base_blobs.get(path)):
                summary.updated.append(path)
            else:
                summary.created.append(path)
        return self._detect_renames(summary) if summary.deleted else summary

    def mark_logged(self) -> None:
        """Record that a log entry names the current version of every unpublished page."""
        text_hashes = {path: page.text_hash for path, page in self._fingerprints.items()}
        link_keys = {path: page.link_keys for path, page in self._fingerprints.items()}
        with self._store:
            LOGGED_PAGES.put(self._store, self.versions)
            LOGGED_PAGES.put(self._store, text_hashes, _TEXT_HASHES_KEY)
            LOGGED_LINK_KEYS.put(self._store, link_keys)

    def _detect_renames(self, summary: ChangeSummary) -> ChangeSummary:
        """Pair deleted with created pages, by the record of `mv` or else by equal text.

        A page whose only change is that its links follow moved files is not reported as updated.
        """
        old = self._load_old_fingerprints([*summary.deleted, *summary.updated])
        new = self._fingerprints
        recorded_moves = [record.moves for record in CHANGE_RECORDS.list_values(self._store)]
        created = set(summary.created)
        created_by_hash = {new[path].text_hash: path for path in summary.created}
        renamed = {}
        for path in summary.deleted:
            new_path = path
            for moves in recorded_moves:
                new_path = moves.get(new_path, new_path)
            if new_path not in created:
                new_path = created_by_hash.get(old[path].text_hash, "")
            if new_path in created:
                created.remove(new_path)
                renamed[path] = new_path
        moved_paths = include_parent_directories(set(summary.deleted).union(*recorded_moves))
        moved_keys = {"", *map(get_name_key, moved_paths)}  # a target such as ../ has an empty key
        updated = [
            new_path
            for path, new_path in ({path: path for path in summary.updated} | renamed).items()
            if old[path].text_hash != new[new_path].text_hash
            or not moved_keys.union(new[new_path].link_keys).issuperset(old[path].link_keys)
        ]
        deleted = [path for path in summary.deleted if path not in renamed]
        return ChangeSummary(sorted(created), sorted(updated), renamed, deleted)

    def _load_old_fingerprints(self, paths: list[str]) -> dict[str, _PageFingerprint]:
        """Return the fingerprints of `paths` as last logged, or else as published."""
        with ObjectReader(self._repo) as objects:
            return {
                path: self._logged_fingerprints.get(path)
                or self._compute_fingerprint(objects.read(self._base_blobs.get(path) or ""))
                for path in paths
            }

    def _compute_fingerprint(self, content: bytes) -> _PageFingerprint:
        document = Document(content.replace(b"\r\n", b"\n"), self._dialect)
        targets = {link.target for link in document.links}
        link_keys = sorted(set(map(get_name_key, targets)))
        return _PageFingerprint(hash_content(strip_link_targets(document)), link_keys)


def _is_loggable(workspace: Workspace, path: str) -> bool:
    return (
        workspace.is_page(path)
        and workspace.get_role(path) is not PathRole.INDEX
        and path not in workspace.private_files
    )
