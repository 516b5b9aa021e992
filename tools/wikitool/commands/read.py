"""`read`: prints pages, parts of them, or their outlines."""

from collections.abc import Sequence
from typing import Annotated

import typer

from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError
from wikitool.core.paths import is_hidden
from wikitool.core.startup import Record
from wikitool.core.text import decode_text, escape_unprintable, format_count, hash_values
from wikitool.links.lookup import LineRange, find_page, parse_page_address, resolve_line_range
from wikitool.markdown.document import Document, Section, measure_sections
from wikitool.pages.read_versions import PageRead
from wikitool.runs.fingerprint import encode_text, hash_lines, split_nonblank_lines, truncate_middle
from wikitool.storage.workspace import Workspace


class Excerpt(Record):
    """A range of lines of a page."""

    path: str
    first_line: int
    last_line: int
    line_count: int  # of the whole page
    text: str


class Outline(Record):
    """The size of a page, and its sections within the requested range."""

    path: str
    line_count: int
    byte_count: int
    sections: list[Section]


class _Selection(Record):
    path: str
    data: bytes
    line_range: LineRange


class ReadCommand(LocalCommand[Sequence[Excerpt | Outline]]):
    """Reads `pages`, and records the versions that the run has seen."""

    is_read_only = True
    pages: Sequence[str]
    lines: str
    outline: bool

    def run(self, context: CommandContext) -> Sequence[Excerpt | Outline]:
        selections = [_select_lines(context.workspace, name, self.lines) for name in self.pages]
        context.read_versions.record_reads(
            [self._describe_read(context, page) for page in selections]
        )
        if self.outline:
            return [_build_outline(page) for page in selections]
        excerpts = [_build_excerpt(page) for page in selections]
        output = encode_text("\n".join(excerpt.text for excerpt in excerpts))
        line_hashes = hash_lines(split_nonblank_lines(truncate_middle(output)))
        context.feedback.evidence.content_hashes = line_hashes | {
            hash_values("opened", page.path) for page in selections
        }
        return excerpts

    def _describe_read(self, context: CommandContext, page: _Selection) -> PageRead:
        """An outline prints no text, but its line numbers belong to this version."""
        first_line, last_line = page.line_range.first_line, page.line_range.last_line
        line_range = (0, 0) if self.outline else (first_line - 1, last_line)
        return PageRead(context.workspace.resolve_symlinks(page.path), page.data, line_range)


def _select_lines(workspace: Workspace, name: str, lines: str) -> _Selection:
    address = parse_page_address(workspace, name)
    path = find_page(workspace, address.page)
    if is_hidden(path):
        raise CommandError(
            f"{escape_unprintable(path)} is hidden, so it is not a page", "Name a page or a source."
        )
    data = workspace.read_page(path)
    line_range = resolve_line_range(path, data, address._replace(lines=address.lines or lines))
    return _Selection(path=path, data=data, line_range=line_range)


def _build_excerpt(page: _Selection) -> Excerpt:
    lines = page.data.splitlines(keepends=True)
    first_line, last_line = page.line_range.first_line, page.line_range.last_line
    text = decode_text(b"".join(lines[first_line - 1 : last_line]))
    return Excerpt(
        path=page.path, first_line=first_line, last_line=last_line, line_count=len(lines), text=text
    )


def _build_outline(page: _Selection) -> Outline:
    sections = measure_sections(page.data, Document(page.data).heading_tree.section_ends)
    selected_sections = [
        section
        for section in sections
        if page.line_range.first_line <= section.first_line <= page.line_range.last_line
    ]
    line_count = len(page.data.splitlines())
    return Outline(
        path=page.path, line_count=line_count, byte_count=len(page.data), sections=selected_sections
    )


def parse_read_options(
    pages: Annotated[
        list[str], typer.Argument(metavar="PAGE...", help="A path or name; add #Heading or :10-40.")
    ],
    lines: Annotated[
        str | None, typer.Option(metavar="FROM-TO", help="Only these lines, counted from 1.")
    ] = None,
    outline: Annotated[
        bool, typer.Option("--outline", help="Only the headings, with their lines and sizes.")
    ] = False,
) -> Request[Sequence[Excerpt | Outline]]:
    """Print pages, parts of them, or their outlines.

    Example: wikitool read concepts/mining "glossary#Hash rate" log:1-40
    """
    return Request(ReadCommand(pages=pages, lines=lines or "", outline=outline), _render_pages)


def _render_pages(pages: Sequence[Excerpt | Outline]) -> CommandResult:
    text = "\n".join(_format_page(page, is_only_page=len(pages) == 1) for page in pages)
    return CommandResult(
        text=text, data={"pages": [_serialize_page(page) for page in pages]}, verbatim=True
    )


def _format_page(page: Excerpt | Outline, *, is_only_page: bool) -> str:
    name = escape_unprintable(page.path)
    if isinstance(page, Outline):
        lines, size = format_count(page.line_count, "line"), format_count(page.byte_count, "byte")
        return "\n".join([f"{name}: {lines}, {size}", *map(str, page.sections)])
    return page.text if is_only_page else f"==> {name} <==\n{page.text}"


def _serialize_page(page: Excerpt | Outline) -> dict[str, object]:
    if isinstance(page, Excerpt):
        return {
            "path": page.path,
            "first": page.first_line,
            "last": page.last_line,
            "lines": page.line_count,
            "text": page.text,
        }
    return {
        "path": page.path,
        "lines": page.line_count,
        "bytes": page.byte_count,
        "outline": [section.to_json() for section in page.sections],
    }
