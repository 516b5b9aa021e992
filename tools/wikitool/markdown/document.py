"""`Document`, the parser of a page's links, headings, blocks and code spans.

`Canvas` reads the links of an Obsidian canvas through the same interface. The module also builds
outlines and escapes text. All positions are byte offsets.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, override

from wikitool.core.lines import list_line_starts
from wikitool.core.text import (
    JsonObject,
    collapse_whitespace,
    fold_case,
    format_count,
    format_label,
    normalize_carriage_returns,
)
from wikitool.markdown.anchors import (
    EXPLICIT_ID,
    WILDCARD_ANCHOR,
    Anchors,
    AnchorTargets,
    build_unique_slugs,
    normalize_anchor,
)
from wikitool.markdown.chunks import FIRST_CHUNK_KEY, Chunk, split_into_chunks
from wikitool.markdown.frontmatter import (
    FrontMatter,
    QuotedString,
    QuoteStyle,
    escape_edits,
    find_body_start,
    may_contain_links,
    parse_front_matter,
    parse_front_matter_links,
)
from wikitool.markdown.links import (
    Dialect,
    Flavor,
    Link,
    LinkSyntax,
    LinkTargets,
    Span,
    TextEdit,
    apply_text_edits,
    find_enclosing_span,
    group_by_target,
    match_link_parts,
    parse_label_first_link,
    remove_placeholders,
)
from wikitool.markdown.parser import Heading, ParsedMarkdown
from wikitool.markdown.sections import (
    BLOCK_ID,
    COMMENT_DELIMITER,
    FORMULA_DELIMITER,
    Block,
    BlockId,
    HeadingTree,
    build_block_tree,
    find_block_comments,
    find_container,
    find_delimited_blocks,
    find_identified_span,
    get_line_prefix,
)

CANVAS_SUFFIX = ".canvas"

_DEFAULT_DIALECT = Dialect()
# MkDocs syntax that generates headings: includes, plugin blocks, tabs and heading placeholders.
_GENERATED_CONTENT = rb"(?m)^[ \t]*(?:-+8<-+|::: ?\w|\{[%!] ?\w|#+ <!--|<!-- md:|=== \x22)"
_JSON_STRING = rb'"([^"\\]*(?:\\.[^"\\]*)*)"'
_CANVAS_TEXT = rb'"text"\s*:\s*' + _JSON_STRING
_CANVAS_CARD = rb'"(?:file|background)"\s*:\s*%b(?:\s*,\s*"subpath"\s*:\s*"#%b)?' % (
    _JSON_STRING,
    _JSON_STRING.removeprefix(b'"'),
)
# Each replacement is as long as its escape sequence, which preserves the offsets.
_WHITESPACE_ESCAPES = {rb"\n": b" \n", rb"\t": b"  ", rb"\r": b"  "}


class LinkSummary(NamedTuple):
    """The link targets and anchors of a chunk, without positions."""

    targets: LinkTargets
    anchor_targets: AnchorTargets


class Section(NamedTuple):
    """An outline entry. Line numbers start at 1, and `first_line` is the heading's line."""

    level: int
    heading: str
    first_line: int
    last_line: int
    byte_count: int

    def __str__(self) -> str:
        heading = f"{'#' * self.level} {format_label(self.heading)}"
        size = format_count(self.byte_count, "byte")
        return f"{self.first_line}-{self.last_line} {heading} ({size})"

    def to_json(self) -> JsonObject:
        return {
            "level": self.level,
            "heading": self.heading,
            "first": self.first_line,
            "last": self.last_line,
            "bytes": self.byte_count,
        }


class Document:
    """A Markdown page, parsed lazily. `data` is `original` with each lone CR replaced by LF."""

    def __init__(self, data: bytes, dialect: Dialect = _DEFAULT_DIALECT) -> None:
        self.original = data
        self.data = normalize_carriage_returns(data)
        self.body_start = find_body_start(self.data)
        self._dialect = dialect
        self._front_matter_links: list[Link] = []
        self._quoted_strings: list[QuotedString] = []
        if may_contain_links(self.data[: self.body_start]):
            self._front_matter_links, self._quoted_strings = parse_front_matter_links(
                self.data, self.front_matter
            )

    @cached_property
    def front_matter(self) -> FrontMatter:
        return parse_front_matter(self.data)

    @cached_property
    def chunks(self) -> list[Chunk]:
        return split_into_chunks(self.data, self.body_start)

    @cached_property
    def links(self) -> list[Link]:
        return self.get_chunk_links(self.chunks)

    @cached_property
    def headings(self) -> list[Heading]:
        return [heading for chunk in self.chunks for heading in self._get_headings(chunk)]

    @cached_property
    def slugs(self) -> list[str]:
        """The unique slug of each item of `headings`."""
        return build_unique_slugs(heading.text for heading in self.headings)

    @cached_property
    def heading_tree(self) -> HeadingTree:
        containers = [self._find_container(heading.start) for heading in self.headings]
        return HeadingTree(self.data, self.headings, containers)

    @cached_property
    def block_ids(self) -> list[BlockId]:
        return [block_id for chunk in self.chunks for block_id in self._get_block_ids(chunk)]

    @cached_property
    def code_spans(self) -> list[Span]:
        """Fenced, indented and inline code, in page order."""
        return [span for chunk in self.chunks for span in chunk.code_spans]

    @property
    def is_utf8(self) -> bool:
        try:
            self.data.decode()
        except UnicodeDecodeError:
            return False
        return True

    def get_line_number(self, position: int) -> int:
        return self.data.count(b"\n", 0, position) + 1

    def get_chunk_links(self, chunks: Iterable[Chunk]) -> list[Link]:
        """Return the links of `chunks`. Those of the front matter belong to the first chunk."""
        links = []
        for chunk in chunks:
            if chunk.key == FIRST_CHUNK_KEY:
                links += self._front_matter_links
            links += chunk.parsed.links
        if self._dialect.flavor is Flavor.GITHUB_WIKI:
            links = [
                result for link in links if (result := parse_label_first_link(self.data, link))
            ]
        if self._comment_delimiters:
            links = [link for link in links if not self.is_in_comment(link.start)]
        return remove_placeholders(links)

    def summarize_chunk(self, chunk: Chunk) -> LinkSummary:
        targets = group_by_target(self.get_chunk_links([chunk]))
        return LinkSummary(targets, self.get_anchor_targets(chunk))

    def enumerate_link_lines(self, links: Iterable[Link]) -> Iterator[tuple[int, Link]]:
        """Yield `links` in page order, each after its line number."""
        line_number, position = 1, 0
        for link in sorted(links, key=lambda link: link.start):
            line_number += self.data.count(b"\n", position, link.start)
            position = link.start
            yield line_number, link

    def get_target_span(self, link: Link) -> Span | None:
        """Return the span of the path in `link`, without brackets, label, fragment or title."""
        match = self._match_link_parts(link)
        return Span(*match.span(1)) if match else None

    def get_fragment_span(self, link: Link) -> Span | None:
        """Return the span of the fragment of `link`, after its first `#`."""
        match = self._match_link_parts(link)
        return Span(*match.span(2)) if match and match[2] is not None else None

    def apply_edits(self, edits: Iterable[TextEdit]) -> bytes:
        """Return `original` with `edits` applied, escaping those within a quoted string."""
        escaped_edits = escape_edits(self.original, self._quoted_strings, edits)
        return apply_text_edits(self.original, escaped_edits)

    def get_anchors(self) -> Anchors:
        anchor_targets = [self.get_anchor_targets(chunk) for chunk in self.chunks]
        return Anchors(self.list_anchor_names(anchor_targets), self.resolve_heading)

    def list_anchor_names(self, anchor_targets: list[AnchorTargets]) -> list[str]:
        """Combine the `anchor_targets` of all chunks with the page's explicit ids."""
        names = build_unique_slugs(text for targets in anchor_targets for text in targets.headings)
        names += [name for targets in anchor_targets for name in targets.other_names]
        if b"{" in self.data:
            explicit_ids = re.findall(EXPLICIT_ID.encode(), self.data)
            names += [fold_case(name.decode(errors="replace")) for name in explicit_ids]
        if self._dialect.flavor is Flavor.MKDOCS and re.search(_GENERATED_CONTENT, self.data):
            names.append(WILDCARD_ANCHOR)
        return names

    def resolve_heading(self, fragment: str) -> Heading | None:
        """Return the heading that a link with `fragment` refers to."""
        path = self.heading_tree.resolve_fragment(fragment)
        return path[-1].heading if path else None

    def find_block_span(self, block_id: BlockId) -> Span:
        """Return the block that `block_id` identifies. It splits no comment or formula."""
        start, end = find_identified_span(self.data, self.block_tree, block_id)
        opening = find_enclosing_span(self._opaque_spans, start)
        closing = find_enclosing_span(self._opaque_spans, end - 1)
        return Span(opening.start if opening else start, closing.end if closing else end)

    def get_container_prefix(self, heading: Heading) -> bytes:
        """Return the quote markers and indentation that keep a line in the heading's container."""
        if not self._find_container(heading.start):
            return b""
        return re.sub(rb"[^>\t]", b" ", get_line_prefix(self.data, heading.start))

    def is_in_code(self, position: int) -> bool:
        chunk = find_enclosing_span(self.chunks, position)
        return bool(chunk and find_enclosing_span(chunk.code_spans, position))

    def is_in_comment(self, position: int) -> bool:
        """Return whether `position` is within an Obsidian `%%` comment."""
        return bisect(self._comment_delimiters, position) % 2 == 1

    def find_line_outside_code(self, prefix: bytes) -> int | None:
        """Return the offset of the first line that starts with `prefix` and is not code."""
        pattern = re.compile(b"(?m)^" + re.escape(prefix))
        return next(self._iter_offsets_outside_code(pattern, 0), None)

    def find_unclosed_fence(self) -> int | None:
        """Return the line number of a code fence that would include any appended text."""
        if b"```" not in self.data and b"~~~" not in self.data:
            return None
        if self.chunks[-1].is_closed:
            return None
        extended = self.data + b"\n\ntext\n"
        last_chunk = Chunk(extended, Span(self.chunks[-1].start, len(extended)))
        fence = find_enclosing_span(last_chunk.code_spans, len(self.data) + 2)
        return self.get_line_number(fence.start) if fence else None

    def _match_link_parts(self, link: Link) -> re.Match[bytes] | None:
        return match_link_parts(self.data, link, self._dialect)

    def _get_headings(self, chunk: Chunk) -> list[Heading]:
        """A heading is tested at its last line, since a setext heading may start at a delimiter."""
        if not self._opaque_spans:
            return chunk.headings
        return [
            heading
            for heading in chunk.headings
            if not self._is_opaque(max(heading.start, self.data.rfind(b"\n", 0, heading.end - 1)))
        ]

    def _get_block_ids(self, chunk: Chunk) -> list[BlockId]:
        return [
            BlockId(fold_case(match[0].decode()), *match.span())
            for match in BLOCK_ID.finditer(self.data, chunk.start, chunk.end)
            if not (self.is_in_code(match.start()) or self._is_opaque(match.start()))
        ]

    def get_anchor_targets(self, chunk: Chunk) -> AnchorTargets:
        headings = self._get_headings(chunk)
        # In Obsidian, the anchor of a heading with a wikilink includes the link's target.
        lines = (self.data[heading.start : heading.end] for heading in headings)
        names = [normalize_anchor(line.decode(errors="replace")) for line in lines if b"[[" in line]
        names += [block_id.name for block_id in self._get_block_ids(chunk)]
        names += map(fold_case, chunk.parsed.html_ids)
        return AnchorTargets([heading.text for heading in headings], names)

    def _find_container(self, position: int) -> Span | None:
        """Return the quote, list item or footnote around the block at `position`, if any."""
        if not get_line_prefix(self.data, position):
            return None
        container = find_container(self.block_tree, position)
        return Span(container.start, container.end) if container else None

    def _is_opaque(self, position: int) -> bool:
        return find_enclosing_span(self._opaque_spans, position) is not None

    def _iter_offsets_outside_code(self, pattern: re.Pattern[bytes], start: int) -> Iterator[int]:
        offsets = (match.start() for match in pattern.finditer(self.data, start))
        return (offset for offset in offsets if not self.is_in_code(offset))

    @cached_property
    def _comment_delimiters(self) -> list[int]:
        """The offsets of the paired `%%` delimiters."""
        if b"%" not in self.data:  # a one-byte search is much faster than the pattern
            return []
        offsets = list(self._iter_offsets_outside_code(COMMENT_DELIMITER, 0))
        return offsets[:-1] if len(offsets) % 2 else offsets

    @cached_property
    def _opaque_spans(self) -> list[Span]:
        """Block comments and formulas, whose content the parser misreads as Markdown blocks."""
        if b"%" not in self.data and b"$" not in self.data:
            return []
        percents = list(self._iter_offsets_outside_code(COMMENT_DELIMITER, self.body_start))
        dollars = self._iter_offsets_outside_code(FORMULA_DELIMITER, self.body_start)
        delimiters = [offset for offset in dollars if not self.is_in_comment(offset)]
        comments = find_block_comments(self.data, percents)
        spans: list[Span] = []
        for span in sorted([*comments, *find_delimited_blocks(self.data, delimiters)]):
            if not spans or spans[-1].end <= span.start:  # skip a comment within a formula
                spans.append(span)
        return spans

    @cached_property
    def block_tree(self) -> Block:
        """A list or table may span several chunks, so a long page is parsed as a whole."""
        is_split = len(self.chunks) > 1
        parsed = ParsedMarkdown(self.data[self.body_start :]) if is_split else self.chunks[0].parsed
        return build_block_tree(parsed.iter_events(), Span(self.body_start, len(self.data)))


class Canvas(Document):
    """An Obsidian canvas. Its links are its file cards and the links in its text cards."""

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        super().__init__(b"", dialect)
        self.original = self.data = data
        self.chunks = [Chunk(data, Span(0, len(data)))]
        self.headings = []
        links = []
        for card in re.finditer(_CANVAS_CARD, data):
            string = self._add_string(*card.span())
            parts = (part.decode(errors="replace") for part in card.groups() if part is not None)
            links.append(
                Link(LinkSyntax.CANVAS_FILE, string.unescape("#".join(parts)), *card.span())
            )
        for text in re.finditer(_CANVAS_TEXT, data):
            string = self._add_string(*text.span(1))
            source = re.sub(
                rb"\\.", lambda match: _WHITESPACE_ESCAPES.get(match[0], match[0]), text[1]
            )
            for link in ParsedMarkdown(source, string.start).links:
                links.append(link._replace(destination=string.unescape(link.destination)))
        self.links = remove_placeholders(links)
        self._quoted_strings.sort(key=lambda string: string.start)

    @override
    def get_chunk_links(self, chunks: Iterable[Chunk]) -> list[Link]:
        return self.links

    @override
    def list_anchor_names(self, anchor_targets: list[AnchorTargets]) -> list[str]:
        return []

    @override
    def get_anchor_targets(self, chunk: Chunk) -> AnchorTargets:
        return AnchorTargets([], [])

    @override
    def _match_link_parts(self, link: Link) -> re.Match[bytes] | None:
        if link.syntax is LinkSyntax.CANVAS_FILE:
            return re.compile(_CANVAS_CARD).match(self.data, link.start, link.end)
        return super()._match_link_parts(link)

    def _add_string(self, start: int, end: int) -> QuotedString:
        self._quoted_strings.append(QuotedString(start, end, QuoteStyle.JSON))
        return self._quoted_strings[-1]


def parse_document(path: str, data: bytes, dialect: Dialect) -> Document:
    """Parse `data` as a canvas or a page, according to the extension of `path`."""
    return Canvas(data, dialect) if path.endswith(CANVAS_SUFFIX) else Document(data, dialect)


def escape_markdown(text: str) -> str:
    """Return `text` as one line in which no character starts inline Markdown syntax."""
    line = collapse_whitespace(text)
    return re.sub(r"[\\`*\[\]<$]|%(?=%)|&(?=#?\w+;)|(?<!\w)_|_(?!\w)", r"\\\g<0>", line)


def mask_code(page: bytes, *, keep_indented: bool = False) -> bytes:
    """Replace each line of code in `page` with one backtick, which preserves line numbers."""
    parts = []
    position = 0
    for start, end in Document(page).code_spans:
        code = page[start:end]
        if keep_indented and not code.startswith((b"`", b"~~~")):
            continue
        parts += [page[position:start], re.sub(rb"[^\n]+", b"`", code)]
        position = end
    return b"".join([*parts, page[position:]])


def build_outline(data: bytes, headings: Sequence[Heading]) -> list[Section]:
    """Return a section for each of `headings`, up to the next of the same or a higher rank."""
    return measure_sections(data, HeadingTree(data, headings, [None] * len(headings)).section_ends)


def measure_sections(data: bytes, section_ends: Mapping[Heading, int]) -> list[Section]:
    """Convert the byte offsets in `section_ends` to whole lines."""
    line_starts = list_line_starts(data)
    sections = []
    for heading, end in section_ends.items():
        first_line, last_line = bisect(line_starts, heading.start), bisect(line_starts, end - 1)
        byte_count = line_starts[last_line] - line_starts[first_line - 1]
        sections.append(Section(heading.level, heading.text, first_line, last_line, byte_count))
    return sections
