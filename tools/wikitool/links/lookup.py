"""Resolves command-line page arguments: a path or link name, with a heading or line range."""

import os
import re
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple
from unicodedata import category

from wikitool.core.errors import CommandError, UsageError
from wikitool.core.lines import count_lines
from wikitool.core.text import escape_unprintable, fold_case, format_count
from wikitool.links.graph import LinkGraph
from wikitool.links.resolver import LinkResolver, PathIndex, Resolution, get_name_key
from wikitool.markdown.document import Document, measure_sections
from wikitool.markdown.links import Dialect, LinkSyntax, Span
from wikitool.markdown.parser import Heading
from wikitool.markdown.sections import is_at_line_start
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.workspace import Workspace, is_explicit_path

_MAX_SIMILAR_NAMES = 3
_MAX_SUGGESTIONS = 5
_MAX_BLOCK_MATCHES = 100


class MissingHeadingError(CommandError):
    """A page has no heading or block with the requested name."""


class PageAddress(NamedTuple):
    page: str
    heading: str = ""
    lines: str = ""

    @property
    def is_whole_page(self) -> bool:
        return not (self.heading or self.lines)


class LineRange(NamedTuple):
    """Whole lines of a page, counted from 1."""

    first_line: int
    last_line: int
    heading: "Heading | None" = None
    prefix: bytes = b""  # starts each line of a section in a quote, list item or footnote
    block_id: bytes = b""  # set if the last line holds only this id


def find_page(workspace: Workspace, name: str) -> str:
    """Resolve `name` as a path, or else as a wikilink target."""
    return workspace.find_existing_path(name) or _find_page_by_name(workspace, name)


def find_page_in_graph(graph: LinkGraph, name: str) -> str:
    """Like `find_page`, but faster for a caller that has the graph."""
    if not name.strip():
        raise UsageError("the page's name is empty", "Name a page, as in concepts/mining.")
    path = graph.workspace.find_existing_path(name) or _require_unique_path(
        graph.workspace, name, _resolve_name(graph.resolver, name)
    )
    if not path:
        raise _build_missing_page_error(graph, name)
    if path in graph.page_cache.sparse_excluded:
        error_message = f"{escape_unprintable(path)} lies outside this sparse checkout"
        raise CommandError(error_message, "Add its directory with `git sparse-checkout add`.")
    return path


def find_exact_in_graph(graph: LinkGraph, name: str) -> str:
    """Like `find_page_in_graph`, but an explicit path must match exactly. Used for writes."""
    if not is_explicit_path(name):
        return find_page_in_graph(graph, name)
    path = _find_explicit_path(graph.workspace, name)
    if not path:
        raise _build_missing_page_error(graph, name)
    return path


def find_exact_page(workspace: Workspace, name: str) -> str:
    """Like `find_exact_in_graph`, but load the graph only if it is needed."""
    find_path = _find_explicit_path if is_explicit_path(name) else find_page
    if path := find_path(workspace, name):
        return path
    return run_with_page_cache(
        workspace, lambda page_cache: find_exact_in_graph(LinkGraph(page_cache), name)
    )


def split_page_and_heading(workspace: Workspace, name: str) -> tuple[str, str]:
    """Split `PAGE#HEADING`, unless a file has exactly that name."""
    if "#" not in name or workspace.find_existing_path(name):
        return name, ""
    page, _, heading = name.removeprefix("[[").removesuffix("]]").partition("#")
    return page, heading.strip()


def build_missing_heading_error(path: str, document: Document, name: str) -> CommandError:
    heading_list = "; ".join(heading.text for heading in document.headings[:30]) or "none"
    return MissingHeadingError(
        escape_unprintable(f"{path} has no heading {name}"),
        escape_unprintable(f"Its headings: {heading_list}"),
    )


def find_similar_paths(graph: LinkGraph, name: str, *, only_pages: bool) -> list[str]:
    """Return the paths whose file names are most similar to `name`, best first."""
    keys = graph.list_name_keys()
    similar_keys = get_close_matches(get_name_key(name), keys, n=len(keys) + 1)
    allowed_paths = graph.pages if only_pages else graph.page_cache.paths
    path_groups = (
        [path for path in graph.resolver.path_index.find_by_key(key) if path in allowed_paths]
        for key in similar_keys
    )
    return [
        path for paths in islice(filter(None, path_groups), _MAX_SIMILAR_NAMES) for path in paths
    ]


def parse_page_address(workspace: Workspace, name: str) -> PageAddress:
    page, heading = split_page_and_heading(workspace, name)
    match = re.fullmatch(r"(.+?):(\d+(?:-\d*)?)", page)
    if match and not workspace.find_existing_path(page):
        return PageAddress(match[1], heading, match[2])
    return PageAddress(page, heading)


def resolve_line_range(
    path: str, data: bytes, address: PageAddress, *, require_unique: bool = False
) -> LineRange:
    """Return the lines that `address` selects. `require_unique` requires a unique, exact match."""
    if address.heading:
        return _resolve_fragment(path, data, address.heading, require_unique)
    line_count = count_lines(data)
    if not address.lines:
        return LineRange(1, line_count)
    first, last = _parse_line_range(address.lines)
    if first > max(line_count, 1):
        error_message = f"{escape_unprintable(path)} has only {format_count(line_count, 'line')}"
        raise CommandError(error_message, "Pass a line range within the page.")
    return LineRange(first, min(last or line_count, line_count))


def _find_explicit_path(workspace: Workspace, name: str) -> str | None:
    is_cwd_relative = name.startswith(("./", "../"))
    matches = workspace.list_existing_paths(os.path.abspath(name) if is_cwd_relative else name)
    if not matches:
        return None
    # If both a.md and a directory `a` exist, `a` means the page.
    others = [path for path in matches[1:] if f"{path}.md" != matches[0]]
    if others:
        raise _build_ambiguous_error(name, [matches[0], *others])
    return matches[0]


def _find_page_by_name(workspace: Workspace, name: str) -> str:
    """Try the file names first, as only a title or alias requires parsing every page."""
    resolver = LinkResolver(
        PathIndex(_list_candidate_paths(workspace, name)),
        Dialect(workspace.pages_directory, workspace.sources_directory),
    )
    path = _require_unique_path(workspace, name, _resolve_name(resolver, name))
    if path:
        return path
    return run_with_page_cache(
        workspace, lambda page_cache: find_page_in_graph(LinkGraph(page_cache), name)
    )


def _list_candidate_paths(workspace: Workspace, name: str) -> set[str]:
    """Prefilter the paths that `name` could resolve to, which avoids indexing all of them."""
    word = max(re.split("[^a-z0-9]", get_name_key(_strip_wikilink_syntax(name))), key=len)
    paths = workspace.scan_files().all_signatures
    return {path for path in paths if word in path.lower() or not path.isascii()}


def _resolve_name(resolver: LinkResolver, name: str) -> Resolution:
    return resolver.resolve("", LinkSyntax.WIKILINK, _strip_wikilink_syntax(name))


def _require_unique_path(workspace: Workspace, name: str, result: Resolution) -> str | None:
    if result.other_candidates:
        raise _build_ambiguous_error(name, [result.path or "", *result.other_candidates])
    return workspace.require_inside_wiki(result.path) if result.path else None


def _build_ambiguous_error(name: str, paths: list[str]) -> CommandError:
    error_message = f"several pages are named {escape_unprintable(name)}"
    return CommandError(error_message, escape_unprintable(f"Name one of: {', '.join(paths[:10])}"))


def _build_missing_page_error(graph: LinkGraph, name: str) -> CommandError:
    similar_paths = find_similar_paths(graph, _strip_wikilink_syntax(name), only_pages=True)
    suggestions = similar_paths[:_MAX_SUGGESTIONS]
    if suggestions:
        next_step = f"Did you mean {', '.join(suggestions)}?"
    else:
        next_step = "Find it with `wikitool search WORDS`."
    return CommandError(
        f"there is no page {escape_unprintable(name)}",
        escape_unprintable(next_step),
        suggestions=suggestions,
    )


def _strip_wikilink_syntax(name: str) -> str:
    return name.removeprefix("[[").removesuffix("]]").partition("|")[0]


def _parse_line_range(text: str) -> tuple[int, int | None]:
    match = re.fullmatch(r"(\d{0,9})([-:,]?)(\d{0,9})", text.strip())
    if match:
        first = int(match[1] or 1)
        if first >= 1 and match[2] and not match[3]:
            return first, None
        last = int(match[3] or first)
        if 1 <= first <= last:
            return first, last
    error_message = f"{escape_unprintable(text)} is no range of lines"
    raise UsageError(error_message, "Give it as FROM-TO, such as 10-40.")


def _resolve_fragment(path: str, data: bytes, name: str, require_unique: bool) -> LineRange:
    document = Document(data)
    is_block = name.startswith("^")
    matches = (
        _find_blocks(document, name) if is_block else _find_sections(document, name, require_unique)
    )
    if not matches:
        raise build_missing_heading_error(path, document, name)
    if len(matches) > 1 and require_unique:
        ranges = ", ".join(
            f"{path}:{line_range.first_line}-{line_range.last_line}" for line_range in matches[:10]
        )
        kind, hint = ("blocks", "") if is_block else ("headings", "as PAGE#PARENT#HEADING, or ")
        raise CommandError(
            escape_unprintable(f"{path} has {len(matches)} {kind} {name}, so nothing was changed"),
            escape_unprintable(f"Name one {hint}by its lines: {ranges}"),
        )
    return matches[0]


def _find_sections(document: Document, name: str, exact: bool) -> list[LineRange]:
    tree = document.heading_tree
    headings = tree.find_headings(name, exact=True)
    if not (headings or exact):
        headings = [
            heading
            for heading in tree.find_headings(name)
            if not _has_other_symbols(name.lstrip("# "), document.data[heading.start : heading.end])
        ]
    ends = {heading: tree.section_ends[heading] for heading in headings}
    line_ranges = []
    for heading, section in zip(ends, measure_sections(document.data, ends), strict=True):
        prefix = document.get_container_prefix(heading)
        line_ranges.append(LineRange(section.first_line, section.last_line, heading, prefix))
    return line_ranges


def _find_blocks(document: Document, name: str) -> list[LineRange]:
    block_ids = [block_id for block_id in document.block_ids if block_id.name == fold_case(name)]
    line_ranges = []
    for block_id in block_ids[:_MAX_BLOCK_MATCHES]:
        first, last = _get_line_range(document, document.find_block_span(block_id))
        is_last_line = first < last == document.get_line_number(block_id.start)
        is_alone = is_last_line and is_at_line_start(document.data, block_id.start)
        marker = document.data[block_id.start : block_id.end] if is_alone else b""
        line_ranges.append(LineRange(first, last, block_id=marker))
    return line_ranges


def _get_line_range(document: Document, span: Span) -> tuple[int, int]:
    """The parser's spans may start with the previous line's end, and end with blank lines."""
    text = document.data[span.start : span.end]
    start, end = span.end - len(text.lstrip()), span.start + len(text.rstrip())
    return document.get_line_number(start), document.get_line_number(end)


def _has_other_symbols(name: str, heading: bytes) -> bool:
    """Links ignore symbols, but the arguments C++ and C# must not match the heading C."""
    last_segment = name.rpartition("#")[2] or name
    symbols = {char for char in last_segment if char == "#" or category(char).startswith("S")}
    return not symbols <= set(heading.decode(errors="replace").strip().lstrip("#"))
