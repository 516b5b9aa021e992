"""Appends a source page to a target page as a section, and finds the resulting duplicates."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import PathRole
from wikitool.core.text import escape_unprintable, fold_case, format_label
from wikitool.links.graph import LinkGraph
from wikitool.links.lookup import LineRange
from wikitool.markdown.anchors import normalize_anchor
from wikitool.markdown.document import Document, escape_markdown
from wikitool.markdown.frontmatter import get_page_title
from wikitool.markdown.frontmatter_merge import merge_lists
from wikitool.markdown.links import TextEdit, apply_text_edits
from wikitool.markdown.parser import Heading
from wikitool.markdown.patterns import ATX_MARKER, LIST_MARKER
from wikitool.markdown.references import parse_definitions, plan_label_suffixes
from wikitool.pages.edit import insert_after

_TITLE_LEVEL = 2
_MAX_HEADING_LEVEL = 6
_TOP_LEVEL_ITEM = re.compile(rb"(?m)^%b[ \t]*[*_]*(\S[^\r\n]*)" % LIST_MARKER)
# The text before the link of an index entry, which is a list item or a table row.
_ENTRY_PREFIX = re.compile(rb"[ \t]*(?:%b[ \t*_]*|\|.*)" % LIST_MARKER)


class Duplicate(NamedTuple):
    """A heading, list item or link that a merge made redundant."""

    path: str
    line: int
    detail: str


class _Element(NamedTuple):
    """A heading or list item. Duplicates have the same `description`."""

    line: int
    description: str


def merge_documents(
    source_path: str, source: Document, target_path: str, target: Document
) -> bytes:
    """Return the content of `target` with the body and the front matter lists of `source`."""
    if error_message := _get_merge_error(source_path, source, target_path, target):
        raise CommandError(
            escape_unprintable(f"{error_message}, so nothing was merged"),
            "Fix that first, with `wikitool edit`.",
        )
    data = target.original
    if source.data[source.body_start :].strip():
        section = _convert_to_section(source_path, source, target)
        data = insert_after(
            data, LineRange(1, len(data.splitlines())), section, below_definitions=True
        )
    return merge_lists(target_path, data, source, target)


def allocate_block_ids(source: Document, target: Document) -> dict[str, str]:
    """Map each block id that both pages have to an id that neither has."""
    source_ids = {block_id.name for block_id in source.block_ids}
    target_ids = {block_id.name for block_id in target.block_ids}
    used_ids = source_ids | target_ids
    return {name: name + _allocate_suffix(name, used_ids) for name in source_ids & target_ids}


def find_duplicates_in_merged_page(
    graph: LinkGraph, path: str, target: Document, merged: Document
) -> list[Duplicate]:
    """Return the self-links of `merged`, and the appended elements that `target` already had."""
    target_body = target.data[target.body_start :].rstrip()
    last_target_line = merged.get_line_number(merged.body_start + len(target_body))
    self_link_lines = set(_iter_link_lines(graph, path, merged, path))
    duplicates = [Duplicate(path, line, "links to its own page") for line in self_link_lines]
    headings = [
        _Element(merged.get_line_number(heading.start), f"the heading {heading.text}")
        for heading in merged.headings
    ]
    first_lines: dict[tuple[str, str], int] = {}
    for element in (*headings, *_iter_list_items(graph, path, merged)):
        if element.line in self_link_lines:
            continue
        # An item is a duplicate only within sections that have the same heading.
        index = bisect(headings, element.line, key=lambda heading: heading.line)
        section = headings[index - 1].description if index else ""
        key = fold_case(section), fold_case(element.description)
        if element.line <= last_target_line:
            first_lines.setdefault(key, element.line)
        elif key in first_lines:
            duplicates.append(_build_duplicate(path, element, first_lines[key]))
    return sorted(duplicates)


def find_duplicate_links(
    graph: LinkGraph, path: str, document: Document, target_path: str
) -> list[Duplicate]:
    """Return the repeated list entries for `target_path`, and the lines that link to it twice."""
    description = _describe_entry(target_path, "")
    items = _iter_list_items(graph, path, document)
    entries = [item for item in items if item.description == description]
    duplicates = [_build_duplicate(path, entry, entries[0].line) for entry in entries[1:]]
    for line, link_count in Counter(_iter_link_lines(graph, path, document, target_path)).items():
        if link_count > 1:
            duplicates.append(Duplicate(path, line, f"links to {target_path} twice"))
    return sorted(duplicates)


def remove_merged_entries(
    graph: LinkGraph, index: str, data: bytes, source_path: str, target_path: str
) -> bytes:
    """Return `data`, the redirected `index`, without the source's entries if the target has one.

    An entry stays if it has nested lines, or if it is the only link to a third page.
    """
    document = graph.load_document(index)
    entry_pages: dict[int, str | None] = {}  # by row
    rows_by_page = defaultdict(set)
    for line_number, link, resolution, _ in graph.resolve_links(index, document):
        rows_by_page[resolution.path].add(line_number - 1)
        prefix = document.data[document.data.rfind(b"\n", 0, link.start) + 1 : link.start]
        if _ENTRY_PREFIX.fullmatch(prefix) and link.start >= document.body_start:
            entry_pages.setdefault(line_number - 1, None if link.fragment else resolution.path)
    if target_path not in entry_pages.values():
        return data
    lines = data.splitlines(keepends=True)
    indents = [len(line) - len(line.lstrip(b" \t")) for line in [*lines, b""]]
    removed_rows = {
        row
        for row, page in entry_pages.items()
        if page == source_path and indents[row + 1] <= indents[row]
    }
    for page in graph.list_by_role(PathRole.PAGE):
        if page != source_path and rows_by_page[page] <= removed_rows:
            removed_rows -= rows_by_page[page]
    return b"".join(line for row, line in enumerate(lines) if row not in removed_rows)


def _get_merge_error(
    source_path: str, source: Document, target_path: str, target: Document
) -> str | None:
    front_matter = source.front_matter
    if front_matter.error_message:
        return f"{source_path}:{front_matter.error_line} has {front_matter.error_message}"
    if not source.is_utf8:
        return f"{source_path} has bytes that are not UTF-8"
    if source.data.startswith(b"+++", source.body_start):
        return f"{source_path} has front matter in TOML, which would become text"
    if line_number := target.find_unclosed_fence():
        return f"{target_path}:{line_number} has a code block that is never closed"
    return None


def _convert_to_section(source_path: str, source: Document, target: Document) -> bytes:
    """Return the body of `source` under a level-2 title, with its other headings below that."""
    title = get_page_title(source.front_matter, source.data, source_path)
    has_title_heading = _starts_with_title(source, title)
    edits = [*_plan_label_renames(source, target), *_plan_block_id_renames(source, target)]
    subheadings = source.headings
    if has_title_heading:
        title_heading, *subheadings = subheadings
        edits += _plan_heading_level(source, title_heading, _TITLE_LEVEL)
    shift = max([0, *(_TITLE_LEVEL + 1 - heading.level for heading in subheadings)])
    for heading in subheadings:
        edits += _plan_heading_level(
            source, heading, min(heading.level + shift, _MAX_HEADING_LEVEL)
        )
    body = apply_text_edits(source.data[source.body_start :], edits, source.body_start)
    if has_title_heading:
        return body
    return f"{'#' * _TITLE_LEVEL} {escape_markdown(title)}\n\n".encode() + body.lstrip(b"\r\n")


def _starts_with_title(document: Document, title: str) -> bool:
    if not document.headings:
        return False
    heading = document.headings[0]
    if document.data[document.body_start : heading.start].strip():
        return False
    return heading.level == 1 or normalize_anchor(heading.text) == normalize_anchor(title)


def _plan_heading_level(document: Document, heading: Heading, level: int) -> list[TextEdit]:
    start, marker = heading.start, "#" * level
    source = document.data[start : heading.end]
    if match := re.match(ATX_MARKER, source):
        return [TextEdit(start, start + match.end(), marker)]
    text_lines = source.splitlines()[:-1]
    if len(text_lines) > 1:
        return []  # an ATX heading cannot span several lines
    underline_deletion = TextEdit(start + len(text_lines[0]), start + len(source.rstrip()), "")
    return [TextEdit(start, start, f"{marker} "), underline_deletion]


def _plan_block_id_renames(source: Document, target: Document) -> list[TextEdit]:
    new_ids = allocate_block_ids(source, target)
    return [
        TextEdit(start, end, new_ids[name])
        for name, start, end in source.block_ids
        if name in new_ids
    ]


def _plan_label_renames(source: Document, target: Document) -> Iterator[TextEdit]:
    """Rename the footnotes and references of `source` that `target` defines differently."""
    source_definitions, target_definitions = parse_definitions(source), parse_definitions(target)
    used_labels = {*source_definitions, *target_definitions}
    suffixes = {
        label: _allocate_suffix(label, used_labels)
        for label, definition in source_definitions.items()
        if target_definitions.get(label, definition) != definition
    }
    return plan_label_suffixes(source, suffixes)


def _allocate_suffix(name: str, used_names: Collection[str]) -> str:
    return next(f"-{number}" for number in count(2) if f"{name}-{number}" not in used_names)


def _iter_link_lines(
    graph: LinkGraph, path: str, document: Document, target_path: str
) -> Iterator[int]:
    """Yield the line number of each link to `target_path` that has no fragment."""
    for line_number, link, resolution, _ in graph.resolve_links(path, document):
        if resolution.path == target_path and not link.fragment:
            yield line_number


def _iter_list_items(graph: LinkGraph, path: str, document: Document) -> Iterator[_Element]:
    """An item that starts with a link is described by the link's target, not by its text."""
    entries = {}
    for _, link, resolution, _ in graph.resolve_links(path, document):
        if resolution.path:
            entries[link.start] = _describe_entry(resolution.path, link.fragment)
    line_number, position = 1, 0
    for match in _TOP_LEVEL_ITEM.finditer(document.data, document.body_start):
        line_number += document.data.count(b"\n", position, match.start())
        position = match.start()
        if not document.is_in_code(position):
            text = match[1].decode(errors="replace").strip()
            yield _Element(line_number, entries.get(match.start(1), f"the item {text}"))


def _describe_entry(target_path: str, fragment: str) -> str:
    return f"the entry for {target_path}#{fragment}".removesuffix("#")


def _build_duplicate(path: str, element: _Element, first_line: int) -> Duplicate:
    detail = f"repeats line {first_line}: {format_label(element.description)}"
    return Duplicate(path, element.line, detail)
