"""`links`: lists the incoming, outgoing and broken links of a page or section."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import typer

from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.text import escape_unprintable, fold_case, format_count
from wikitool.links.findings import BROKEN_LINK_KINDS, find_citation_links
from wikitool.links.graph import IncomingLink, LinkGraph, ResolvedLink
from wikitool.links.lookup import (
    PageAddress,
    find_page_in_graph,
    resolve_line_range,
    split_page_and_heading,
)
from wikitool.markdown.document import Document
from wikitool.markdown.links import Link
from wikitool.markdown.parser import Heading

_MAX_LISTED_PAGES = 60
_MAX_LINES_PER_PAGE = 10


class LinksResult(NamedTuple):
    path: str
    heading: str | None
    incoming: list[IncomingLink]
    outgoing: list[ResolvedLink]


class LinksCommand(LocalCommand[LinksResult]):
    is_read_only = True

    page: str

    def run(self, context: CommandContext) -> LinksResult:
        name, fragment = split_page_and_heading(context.workspace, self.page)
        return context.citations.run_with_link_graph(
            lambda graph: _find_links(graph, name, fragment)
        )


def parse_links_options(
    page: Annotated[str, typer.Argument(metavar="PAGE", help="A path or name; may add #Heading.")],
) -> Request[LinksResult]:
    """List the links into a page or section, out of it, and those of its own that are broken.

    Example: wikitool links "concepts/mining#Hash rate"
    """
    return Request(LinksCommand(page=page), _format_result)


def _find_links(graph: LinkGraph, name: str, fragment: str) -> LinksResult:
    path = find_page_in_graph(graph, name)
    document = graph.load_document(path)
    if path.startswith(graph.workspace.sources_directory) and not fragment:
        incoming = list(_find_citations(graph, path))
    else:
        incoming = list(graph.find_incoming_links(path))
    outgoing = list(graph.resolve_links(path, document))
    if not fragment:
        return LinksResult(path, None, incoming, outgoing)
    line_range = resolve_line_range(path, document.original, PageAddress(path, fragment))
    incoming += [
        IncomingLink(path, link.line_number, link.link)
        for link in outgoing
        if link.resolution.path == path
    ]
    heading, lines = line_range.heading, range(line_range.first_line, line_range.last_line + 1)
    return LinksResult(
        path,
        heading.text if heading else fragment,
        [link for link in incoming if _targets_section(document, link.link, heading, fragment)],
        [link for link in outgoing if link.line_number in lines],
    )


def _find_citations(graph: LinkGraph, source: str) -> Iterator[IncomingLink]:
    """Yield the links to `source` or its sidecar, and its names in text and under `sources:`."""
    paths = graph.workspace.list_with_sidecar(source)
    for page in graph.list_linking_pages(*paths):
        document = graph.load_document(page)
        links = [*document.links, *find_citation_links(document, graph.workspace.sources_directory)]
        links.sort(key=lambda link: link.start)
        for line_number, link in document.enumerate_link_lines(links):
            if graph.resolver.resolve_link(page, link).path in paths:
                yield IncomingLink(page, line_number, link)


def _targets_section(document: Document, link: Link, heading: Heading | None, name: str) -> bool:
    if not heading:
        return fold_case(link.fragment.rpartition("#")[2]) == fold_case(name)  # a ^block
    path = document.heading_tree.resolve_fragment(link.fragment.partition("#^")[0])
    return any(segment.heading == heading for segment in path)


def _format_result(result: LinksResult) -> CommandResult:
    incoming = [{"path": path, "line": line} for path, line, _ in result.incoming]
    outgoing = [
        {"path": resolved.path, "line": line}
        for line, _, resolved, _ in result.outgoing
        if resolved.path
    ]
    broken = [
        {"target": link.destination.removesuffix("\\"), "line": line, "kind": kind}
        for line, link, _, kind in result.outgoing
        if kind in BROKEN_LINK_KINDS
    ]
    lines = [
        *_format_group("in", incoming, "path", "  {}:{}"),
        *_format_group("out", outgoing, "path", "  {} (line {})"),
        *_format_group("broken", broken, "target", "  {} (line {})"),
    ]
    data = {"path": result.path, "in": incoming, "out": outgoing, "broken": broken}
    if result.heading is not None:
        data["heading"] = result.heading
    return CommandResult(text="\n".join(lines), data=data)


def _format_group(
    title: str, links: list[dict[str, Any]], key: str, row_format: str
) -> Iterator[str]:
    lines_by_name = defaultdict(list)
    for link in links:
        lines_by_name[link[key]].append(str(link["line"]))
    yield f"{title}: {format_count(len(links), 'link')}, {format_count(len(lines_by_name), 'page')}"
    for name, lines in list(lines_by_name.items())[:_MAX_LISTED_PAGES]:
        yield escape_unprintable(row_format.format(name, ",".join(lines[:_MAX_LINES_PER_PAGE])))
    if len(lines_by_name) > _MAX_LISTED_PAGES:
        yield "  --json lists the rest"
