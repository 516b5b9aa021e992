"""The text of an index page: its generated block, its entries, and where new entries go."""

import posixpath
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import INDEX_START_MARKER
from wikitool.core.text import (
    collapse_whitespace,
    count_conflict_markers,
    detect_newline,
    escape_unprintable,
    fold_case,
)
from wikitool.links.resolver import LinkResolver
from wikitool.links.targets import encode_link_path, format_wikilink_target, get_relative_path
from wikitool.markdown.document import Document, escape_markdown
from wikitool.markdown.frontmatter import FrontMatter, get_page_summary
from wikitool.markdown.links import LinkSyntax, split_destination

BLOCK_START = INDEX_START_MARKER + b". Text outside these markers is kept. -->"
BLOCK_END = b"<!-- wikitool index: end -->"
_BLOCK = rb"(?ms)^%b[^\n]*?-->((?:(?!%b).)*?)%b" % (
    INDEX_START_MARKER,
    INDEX_START_MARKER,
    BLOCK_END,
)
_DEFAULT_HEADING = "Pages"  # for the pages in the index's own directory
_WIKILINK_ENTRY = re.compile(r"- \[\[([^\[\]|#]+)(?:\|([^\[\]]*))?\]\](.*)")
_INLINE_LINK_ENTRY = re.compile(r"- \[((?:[^\\\[\]]|\\.)*)\]\(([^\s()#]+)\)(.*)")
_TABLE_DELIMITER = re.compile(r"\|[ :|]*-[-:| ]*")
_TABLE_LINK = re.compile(r"\[\[[^\[\]]+\]\]|\[(?:[^\\\[\]]|\\.)*\]\([^\s()]+\)")
_TABLE_CELL = re.compile(r"\|((?:\[\[[^\[\]]*\]\]|\\.|[^|\\])*)(?=\|)")
_SUMMARY_COLUMN = re.compile(r"summary|description|about|notes?\b")
_LIST_MARKERS = ("- ", "* ", "+ ")
_HEADING_SEPARATOR = re.compile(r"[&+,:(\u2013\u2014]| [-/] | and ", re.I)
_HEADING_DECORATION = re.compile(r"\A[\W_]*(?:\d+\\?[.)] )?|[\W_]+\Z")
_MIN_SIBLING_ENTRIES = 3  # fewer do not show that a section is meant for their directory
_THEMATIC_BREAK = re.compile(r"(?:[-*_] *){3,}")


class EntryText(NamedTuple):
    """The text of an entry without its link target, which `mv` may change at any time."""

    label: str
    suffix: str


class IndexEntry(NamedTuple):
    syntax: LinkSyntax
    target: str
    text: EntryText


class IndexTable(NamedTuple):
    """A table of pages in an index."""

    header: list[str]  # the header row and the delimiter row
    link_column: int

    def format_row(self, link: str, front_matter: FrontMatter) -> str:
        """Fill each column from the front matter key of its name, or from a synonym."""
        cells = []
        names = [
            fold_case(name.replace("*", "").strip()) for name in _TABLE_CELL.findall(self.header[0])
        ]
        for name in names:
            key = name.replace(" ", "_")
            value = front_matter.get_text(key) or ", ".join(front_matter.get_list(key))
            if _SUMMARY_COLUMN.search(name) or (len(names) == 2 and not value):
                value = get_page_summary(front_matter)
            elif name == "date":
                value = front_matter.get_text("date", "created", "updated")
            cells.append(escape_markdown(value))
        cells[self.link_column] = link
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


class IndexDocument:
    """An index as editable lines. Line endings and bytes that are not UTF-8 are preserved."""

    def __init__(self, path: str, data: bytes) -> None:
        self._path = path
        self._newline = detect_newline(data).decode()
        self.lines = [line.decode(errors="surrogateescape") for line in data.splitlines(True)]
        self._parse_structure()

    def to_bytes(self) -> bytes:
        return "".join(self.lines).encode(errors="surrogateescape")

    def get_line(self, row: int) -> str:
        """Return the 0-based line `row` without its line ending, or "" past the end."""
        return self.lines[row].rstrip("\r\n") if row < len(self.lines) else ""

    def replace_line(self, row: int, text: str) -> None:
        self.lines[row] = text + self.lines[row].removeprefix(self.get_line(row))

    def delete_lines(self, rows: Collection[int]) -> None:
        if rows:
            self.lines = [line for row, line in enumerate(self.lines) if row not in rows]
            self._parse_structure()

    def get_section(self, heading_row: int) -> range:
        """Return the rows below a heading, up to the next heading or block marker."""
        start = end = self._section_starts[heading_row]
        while end < len(self.lines) and end not in self.headings and not self._is_marker(end):
            end += 1
        return range(start, end)

    def find_table(self, row: int) -> IndexTable | None:
        """Return the table that contains `row`, unless it has rows and `row` has no link."""
        start = self._table_starts.get(row)
        if start is None:
            return None
        header = [self.get_line(start).rstrip(), self.get_line(start + 1).rstrip()]
        column_count = len(_TABLE_CELL.findall(header[0]))
        cells = _TABLE_CELL.findall(self.get_line(row))[:column_count]
        columns = [index for index, cell in enumerate(cells) if _TABLE_LINK.search(cell)]
        if not column_count or not (columns or row == start + 1):
            return None
        return IndexTable(header, columns[0] if columns else 0)

    def find_section_table(self, heading: str) -> IndexTable | None:
        """Return the table that lists the pages of `heading`.

        A missing heading follows the last section that has entries.
        """
        key = normalize_heading(heading)
        rows = [row for row, text in self.headings.items() if normalize_heading(text) == key]
        for row in rows[:1] or sorted(self.headings, reverse=True):
            section = self.get_section(row)
            if end := self._find_table_end(section):
                return self.find_table(end - 1)
            if any(map(self._is_list_item, section)):
                break
        return None

    def choose_heading(self, heading: str, curated_rows: Mapping[str, int]) -> str:
        """Return the existing or new heading for the directory whose default is `heading`.

        `curated_rows` is the result of `find_curated_sections`.
        """
        key = normalize_heading(heading)
        row = self._get_first_heading_rows().get(key)
        if row is None and heading != _DEFAULT_HEADING:
            row = curated_rows.get(key)
        if row is None or row in self.block:
            return self._match_heading_case(heading)
        return self.headings[row]

    def find_curated_sections(self, resolve: Callable[[IndexEntry], str | None]) -> dict[str, int]:
        """Map normalized directory headings to the rows of the hand-written headings for them.

        A section qualifies if it has most of the directory's entries and mostly such entries,
        or else if a part of its heading names the directory. `resolve` returns an entry's page.
        """
        title_row = min(self.headings, default=None)
        rows = [
            row
            for row in sorted(self._get_first_heading_rows().values(), reverse=True)
            if row not in self.block and (row != title_row or self.lines[row].startswith("##"))
        ]
        curated_rows = {name: row for row in rows for name in _split_heading(self.headings[row])}
        section_counts = {
            row: Counter(
                normalize_heading(get_index_heading(self._path, page))
                for page in map(resolve, self._list_section_links(row))
                if page
            )
            for row in rows
        }
        total_counts = Counter(
            key for counts in section_counts.values() for key in counts.elements()
        )
        for row, counts in section_counts.items():
            for key, count in counts.most_common(1):
                if count >= _MIN_SIBLING_ENTRIES and 2 * count > max(
                    total_counts[key], counts.total()
                ):
                    curated_rows[key] = row
        return curated_rows

    def _list_section_links(self, heading_row: int) -> list[IndexEntry]:
        """Return the first link of each list item and table row, as an entry."""
        links = (
            _TABLE_LINK.search(self.lines[row])
            for row in self.get_section(heading_row)
            if self._is_list_item(row) or row in self._table_starts
        )
        entries = (parse_index_entry(f"|{link[0]}") for link in links if link)
        return [entry for entry in entries if entry]

    def _get_first_heading_rows(self) -> dict[str, int]:
        """Map each normalized heading to the row of its first occurrence."""
        return {normalize_heading(text): row for row, text in reversed(self.headings.items())}

    def _match_heading_case(self, heading: str) -> str:
        """Capitalize the directory name `heading` if all subheadings of the index are so."""
        texts = [
            text
            for row, text in self.headings.items()
            if self.lines[row].startswith("##") and text != _DEFAULT_HEADING
        ]
        if not texts or any(text[:1].islower() for text in texts):
            return heading
        name = re.sub(r"-|\\?_", " ", heading)
        if all(text.isupper() for text in texts):
            return name.upper()
        has_title_case = any(" " in text and text.istitle() for text in texts)
        return re.sub(
            r"(?<![^ /])\w", lambda match: match[0].upper(), name, count=not has_title_case
        )

    def add_entries(
        self, lines_by_heading: Mapping[str, list[str]], pages_by_line: Mapping[str, str]
    ) -> None:
        """Insert sorted entries under their headings, and create the missing headings."""
        existing = set(map(normalize_heading, self.headings.values()))
        missing = [name for name in lines_by_heading if normalize_heading(name) not in existing]
        if missing and not self.block.start:
            self._append_block()
        first_rows = self._get_first_heading_rows()
        insertions: dict[int, list[str]] = defaultdict(list)
        for heading in lines_by_heading.keys() - set(missing):
            row = first_rows[normalize_heading(heading)]
            # A hand-written list has its own order, so entries are appended to it.
            sort_keys = pages_by_line if row in self.block else {}
            section = self.get_section(row)
            insertions |= self._plan_insertions(section, lines_by_heading[heading], sort_keys)
        heading_rows = [row for row in self.headings if row in self.block]
        heading_keys = [_get_heading_sort_key(self.headings[row]) for row in heading_rows]
        is_sorted = heading_keys == sorted(heading_keys)
        for heading in sorted(missing, key=_get_heading_sort_key):
            position = bisect(heading_keys, _get_heading_sort_key(heading)) if is_sorted else -1
            row = [*heading_rows, self.block.stop][position]
            previous_lines = insertions[row] or [self.get_line(row - 1)]
            if previous_lines[-1].strip():
                insertions[row].append("")
            table = self.find_section_table(heading)
            header = table.header if table else []
            insertions[row] += [f"## {heading}", "", *header, *lines_by_heading[heading], ""]
        for row in sorted(insertions, reverse=True):
            self._insert_lines(row, insertions[row])
        self._parse_structure()

    def _parse_structure(self) -> None:
        """Set `headings`, `code_rows` and `block`, the rows between the two markers."""
        data = self.to_bytes()
        document = Document(data)
        offsets = [0, *accumulate(map(len, data.splitlines(True)))]
        self.code_rows = {
            row
            for start, end in document.code_spans
            for row in range(bisect(offsets, start), bisect(offsets, end - 1))
        }
        self.headings: dict[int, str] = {}
        self._section_starts: dict[int, int] = {}
        for heading in document.headings:
            row = bisect(offsets, heading.start) - 1
            # `=======` makes a setext heading of a conflict's first line.
            is_conflict = self.lines[row].startswith("<<<<<<< ")
            if not (is_conflict or document.get_container_prefix(heading)):
                self.headings[row] = escape_markdown(heading.text)
                self._section_starts[row] = bisect(offsets, heading.end - 1)
        self.block = self._find_block()
        self._table_starts: dict[int, int] = {}  # the header row, by each later row of its table
        for row, line in enumerate(self.lines):
            if row and line.startswith("|") and row not in self.code_rows:
                if row - 1 in self._table_starts:
                    self._table_starts[row] = self._table_starts[row - 1]
                elif _TABLE_DELIMITER.fullmatch(line.rstrip()):
                    self._table_starts[row] = row - 1

    def _is_marker(self, row: int) -> bool:
        return self.lines[row].startswith("<!-- wikitool index") and row not in self.code_rows

    def _find_block(self) -> range:
        start = None
        for row in filter(self._is_marker, range(len(self.lines))):
            if self.lines[row].startswith(INDEX_START_MARKER.decode()):
                start = row + 1
            elif start and self.lines[row].startswith(BLOCK_END.decode()):
                return range(start, row)
        return range(0)

    def _append_block(self) -> None:
        # A truncated index can have a start marker with no end marker.
        markers = filter(self._is_marker, range(len(self.lines)))
        self.delete_lines({row for row in markers if self.get_line(row) == BLOCK_START.decode()})
        if not "".join(self.lines).strip():
            self._insert_lines(len(self.lines), ["# Index"])
        if self.lines[-1].strip():
            self._insert_lines(len(self.lines), [""])
        self._insert_lines(len(self.lines), [BLOCK_START.decode(), BLOCK_END.decode()])
        self._parse_structure()
        if not self.block.start:
            raise CommandError(
                f"{escape_unprintable(self._path)} ends inside a code fence; no index was changed",
                "Close the code fence, then run the command again.",
            )

    def _plan_insertions(
        self, section: range, new_lines: list[str], pages_by_line: Mapping[str, str]
    ) -> dict[int, list[str]]:
        """Map each new line to the row of the first entry that sorts after it, or the list end."""
        if end := self._find_table_end(section):
            return {end: new_lines}
        end = self._find_list_end(section)
        if not any(map(self._is_list_item, section)):
            return {end: ["", *new_lines]}
        item_rows = filter(self._is_list_item, section)
        rows = [row for row in item_rows if self.get_line(row) in pages_by_line]
        pages = [pages_by_line[self.get_line(row)] for row in rows]
        rows.append(end)
        insertions = defaultdict(list)
        for line in new_lines:
            insertions[rows[bisect(pages, pages_by_line.get(line, ""))]].append(line)
        return insertions

    def _is_list_item(self, row: int) -> bool:
        return self.lines[row].startswith(_LIST_MARKERS) and row not in self.code_rows

    def _find_table_end(self, section: range) -> int | None:
        """Return the row after the last table of pages, unless a list of links follows it."""
        for row in reversed(section):
            if self._is_list_item(row) and _TABLE_LINK.search(self.lines[row]):
                break
            is_empty_table = row + 1 not in self._table_starts
            has_link = _TABLE_LINK.search(self.lines[row])
            if (has_link or is_empty_table) and self.find_table(row):
                return row + 1
        return None

    def _find_list_end(self, section: range) -> int:
        """Return the row after the last list item and its continuation, or after the last text."""
        list_end, text_end = 0, section.start
        for row in section:
            line = self.get_line(row)
            if line.strip() and not _THEMATIC_BREAK.fullmatch(line):
                text_end = row + 1
                if self._is_list_item(row) or (list_end and line[0] in " \t"):
                    list_end = row + 1
        return list_end or text_end

    def _insert_lines(self, row: int, lines: list[str]) -> None:
        if row and self.get_line(row - 1) == self.lines[row - 1]:
            self.lines[row - 1] += self._newline  # the file had no final newline
        self.lines[row:row] = [line + self._newline for line in lines]


def merge_generated_blocks(data: bytes) -> bytes:
    """Merge all generated blocks into the first. Merging two clones' first lists leaves two."""
    if data.count(BLOCK_END) < 2:
        return data
    document = Document(data)
    blocks = [
        match for match in re.finditer(_BLOCK, data) if not document.is_in_code(match.start())
    ]
    if len(blocks) < 2:
        return data
    lines, seen = [], set()
    for line in (line for block in blocks for line in block[1].splitlines()[1:]):
        if line not in seen or not line:
            lines.append(line)
        seen.add(line)
    merged_block = detect_newline(data).join([BLOCK_START, *lines, BLOCK_END])
    for block in reversed(blocks):
        replacement = merged_block if block is blocks[0] else b""
        data = data[: block.start()] + replacement + data[block.end() :]
    return data


def has_conflict_across_markers(data: bytes) -> bool:
    """Return whether a block marker is inside a merge conflict, so the list has two versions."""
    if not count_conflict_markers(data):
        return False
    hunks = re.findall(rb"(?ms)^<{7} .*?^>{7} ", data)
    return any(INDEX_START_MARKER in hunk or BLOCK_END in hunk for hunk in hunks)


def parse_index_entry(line: str) -> IndexEntry | None:
    """Parse a line in the format of `format_index_entry`; return None for any other line."""
    if line.startswith("|") and (link := _TABLE_LINK.search(line)):
        other_cells = line[: link.start()] + line[link.end() :].rstrip()
        return parse_index_entry(f"- {link[0].replace('\\|', '|')}{other_cells}")
    if match := _WIKILINK_ENTRY.fullmatch(line.rstrip()):
        return IndexEntry(LinkSyntax.WIKILINK, match[1], EntryText(match[2] or match[1], match[3]))
    if match := _INLINE_LINK_ENTRY.fullmatch(line.rstrip()):
        target, _ = split_destination(LinkSyntax.INLINE, match[2])
        return IndexEntry(LinkSyntax.INLINE, target, EntryText(match[1], match[3]))
    return None


def build_entry_text(syntax: LinkSyntax, title: str, summary: str) -> EntryText:
    suffix = f" — {escape_markdown(summary)}".rstrip() if summary else ""
    if syntax is LinkSyntax.INLINE:
        return EntryText(escape_markdown(title), suffix)
    label = re.sub(r"[\[\]|`<>$\\]|%%", " ", collapse_whitespace(title))
    return EntryText(" ".join(label.split()), suffix)


def format_index_entry(
    resolver: LinkResolver, index: str, page: str, syntax: LinkSyntax, text: EntryText
) -> str:
    if syntax is LinkSyntax.INLINE:
        return f"- [{text.label}]({encode_link_path(get_relative_path(page, index))}){text.suffix}"
    target = format_wikilink_target(resolver, index, page)
    if text.label in ("", target):
        return f"- [[{target}]]{text.suffix}"
    return f"- [[{target}|{text.label}]]{text.suffix}"


def get_index_heading(index: str, page: str) -> str:
    """Return the heading to list `page` under: its directory, relative to `index`."""
    return _format_directory_heading(index, page.rpartition("/")[0])


@cache
def normalize_heading(heading: str) -> str:
    """Return a form that is equal for a directory name and a hand-written heading for it."""
    return " ".join(re.sub(r"[-_\\]", " ", fold_case(heading)).split())


def _split_heading(heading: str) -> list[str]:
    """Return the normalized parts of `heading`: "1. Tools & Tips (4)" has "tools" and "tips"."""
    parts = _HEADING_SEPARATOR.split(heading)
    return [normalize_heading(_HEADING_DECORATION.sub("", part)) for part in (heading, *parts)]


@cache
def _format_directory_heading(index: str, directory: str) -> str:
    directory = posixpath.dirname(get_relative_path(posixpath.join(directory, "page.md"), index))
    return escape_markdown(re.sub(r"\A(?:\.\.(?:/|\Z))+", "", directory)) or _DEFAULT_HEADING


def _get_heading_sort_key(heading: str) -> str:
    return "" if heading == _DEFAULT_HEADING else fold_case(heading)
