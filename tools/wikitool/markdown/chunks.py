"""Splits a long page into chunks that parse separately exactly as they do together.

An edit then needs only one chunk to be parsed again, and the parser's memory stays bounded. The
boundaries are content-defined, so a new line moves only the nearest one.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise

import pyromark

from wikitool.core.lines import find_changed_lines
from wikitool.core.text import hash_bytes, hash_values
from wikitool.markdown.links import Span
from wikitool.markdown.parser import (
    PARSER_OPTIONS,
    Heading,
    ParsedMarkdown,
    mask_containers,
    mask_stray_brackets,
)

FIRST_CHUNK_KEY = 0  # the key of a page's first chunk, whatever its content
MIN_CHUNKED_PAGE_BYTES = 32 << 10

_MIN_CHUNK_BYTES = 4 << 10
_MEAN_BOUNDARY_INTERVAL_LINES = 16  # after `_MIN_CHUNK_BYTES`
_MAX_BOUNDARY_SEARCH_BYTES = 8 << 10  # after this, any line or link is a candidate
_HASHED_LINE_BYTES = 80
_BLOCK_MARKER = rb"([-*+] |#{1,6} |\d{1,9}\. )(?=\S)"
_LINE_START = re.compile(rb"\n(?=%b|[a-zA-Z\[|\x80-\xff])" % _BLOCK_MARKER)
_LINE_OR_LINK_START = re.compile(_LINE_START.pattern + rb"|[^\[!\\\s] ?(?=\[(?![^\[\]]*\]:))")
_DEFINITION_HINT = re.compile(rb"\]:(?<![^\\]\]\]:)")
_DEFINITION = re.compile(rb"\n[-*+>\d.) \t]*+\[(?:[^\[\]\\]|\\[\s\S])++\]:")
_SETEXT_UNDERLINE = re.compile(rb"\n(?<!\n\n)(?<!\n\r\n) {0,3}(?:=+|-+)[ \t\r]*$", re.M)
_HEADING_MARKERS = (re.compile(rb"#(?!\S)"), re.compile(rb"\n[ \t>]*+[=-]++[^\S\n]*+$", re.M))
_RAW_BLOCK_OPENERS = (b"```", b"~~~", b"<")
_PAIRED_DELIMITERS = (b"$$", b"%%")  # these pair up across blocks
_SENTINEL = "wikitoolsentinel"
_HTML_BLOCK_START = re.compile(r"<(?:li|p|h\d)>\Z")
_HTML_CODE = re.compile(r"<code>[^<]*</code>")
_HTML_INLINE_OPENERS = ("`", "[", "$", "&lt;", 'class="math')

# The versions of a page share most chunks. An `lru_cache` would keep their texts in memory.
_sentinel_results: dict[tuple[int, bytes | None, bool], bool] = {}


class Chunk:
    """A part of a page that is parsed on demand. After the first, `key` is a content hash."""

    def __init__(self, page: bytes, span: Span, key: int = FIRST_CHUNK_KEY) -> None:
        self._page = page
        self._parsed: ParsedMarkdown | None = None
        self.start, self.end = span
        self.key = key

    @property
    def text(self) -> bytes:
        return self._page[self.start : self.end]

    @property
    def parsed(self) -> ParsedMarkdown:
        is_long = self.end - self.start >= MIN_CHUNKED_PAGE_BYTES
        parse = _parse_long_chunk if is_long else ParsedMarkdown
        self._parsed = self._parsed or parse(self.text, self.start)
        return self._parsed

    @property
    def headings(self) -> list[Heading]:
        """The parser is not run on a chunk that has no heading marker."""
        has_marker = any(pattern.search(self.text) for pattern in _HEADING_MARKERS)
        return self.parsed.headings if has_marker else []

    @property
    def is_closed(self) -> bool:
        """Whether text after a blank line would be a paragraph of its own."""
        return _is_self_contained(self.text + b"\n\n", None, has_setext_underline=True)

    @cached_property
    def code_spans(self) -> list[Span]:
        return self.parsed.find_code_spans()

    def clear_cache(self) -> None:
        """Free the parse result."""
        self._parsed = None


def split_into_chunks(page: bytes, body_start: int) -> list[Chunk]:
    """Split the body of `page`, which starts at `body_start`."""
    if len(page) < MIN_CHUNKED_PAGE_BYTES:
        return [Chunk(page, Span(body_start, len(page)))]
    boundaries = _find_boundaries(page, body_start)
    first_span, *other_spans = (Span(*pair) for pair in pairwise(boundaries))
    chunks = [Chunk(page, first_span)]
    occurrences: Counter[int] = Counter()
    for span in other_spans:
        content_hash = hash_bytes(page[span.start : span.end])
        occurrences[content_hash] += 1
        chunks.append(Chunk(page, span, hash_values(content_hash, occurrences[content_hash])))
    return chunks


def find_changed_sections(old: bytes, new: bytes, body_start: int) -> tuple[Chunk, Chunk] | None:
    """Return the sections that differ in two versions of a page, if they parse separately."""
    start, end = find_changed_lines(old, new)
    if start < body_start or any(
        _has_definitions(page, body_start) or any(marker in page for marker in _PAIRED_DELIMITERS)
        for page in (old, new)
    ):
        return None
    previous, following = old.rfind(b"\n\n#", body_start, start), old.find(b"\n\n#", end)
    start = body_start if previous < 0 else previous + 2
    suffix_length = 0 if following < 0 else len(old) - following - 2
    sections = [Chunk(page, Span(start, len(page) - suffix_length)) for page in (old, new)]
    preceding = Chunk(old, Span(body_start, start))
    is_separate = all(chunk.is_closed for chunk in (preceding, *sections))
    return (sections[0], sections[1]) if is_separate else None


@lru_cache(maxsize=2)  # an edit opens the old and the new version several times
def _find_boundaries(page: bytes, body_start: int) -> tuple[int, ...]:
    if _has_definitions(page, body_start):  # they have page scope
        return body_start, len(page)
    return body_start, *_Splitter(page, body_start).iter_boundaries(), len(page)


@lru_cache(maxsize=2)  # likewise; this serves a page that cannot be split
def _parse_long_chunk(text: bytes, offset: int) -> ParsedMarkdown:
    return ParsedMarkdown(text, offset)


def _has_definitions(page: bytes, body_start: int) -> bool:
    has_hint = _DEFINITION_HINT.search(page, body_start)
    return bool(has_hint and _DEFINITION.search(b"\n" + page[body_start:]))


class _Splitter:
    def __init__(self, page: bytes, body_start: int) -> None:
        self._page = page
        self._body_start = body_start
        # A one-byte search is the fastest precheck.
        self._delimited_ranges = [
            range(page.find(delimiter), page.rfind(delimiter) + 1)
            for delimiter in _PAIRED_DELIMITERS
            if delimiter[:1] in page
        ]

    def iter_boundaries(self) -> Iterator[int]:
        start, min_length = self._body_start, _MIN_CHUNK_BYTES
        while match := self._find_candidate(start + min_length):
            end = match.end()
            is_delimited = any(end in offsets for offsets in self._delimited_ranges)
            if not is_delimited and _is_self_contained(
                self._page[start:end], match[1], self._has_setext_underline
            ):
                yield end
                start, min_length = end, _MIN_CHUNK_BYTES
            else:
                min_length = 2 * (end - start)  # doubling keeps the time for a long block linear

    def _find_candidate(self, position: int) -> re.Match[bytes] | None:
        page, search_end = self._page, position + _MAX_BOUNDARY_SEARCH_BYTES
        for match in _LINE_START.finditer(page, position, search_end):
            line_hash = hash_bytes(page[match.end() : match.end() + _HASHED_LINE_BYTES])
            if line_hash % _MEAN_BOUNDARY_INTERVAL_LINES == 0:
                return match
        return _LINE_OR_LINK_START.search(page, search_end)

    @cached_property
    def _has_setext_underline(self) -> bool:
        """An underline turns the whole paragraph above it into a heading."""
        return bool(_SETEXT_UNDERLINE.search(self._page, self._body_start))


def _is_self_contained(text: bytes, next_marker: bytes | None, has_setext_underline: bool) -> bool:
    """Return whether `text` leaves nothing open for a line that starts with `next_marker`."""
    interrupts_paragraph = next_marker and not next_marker[:1].isdigit()
    starts_block = interrupts_paragraph or text.endswith((b"\n\n", b"\n\r\n"))
    if starts_block and not any(opener in text for opener in _RAW_BLOCK_OPENERS):
        return True
    key = (hash_bytes(text), next_marker, has_setext_underline)
    if key not in _sentinel_results:
        _sentinel_results[key] = _is_sentinel_independent(text, next_marker, has_setext_underline)
    return _sentinel_results[key]


def _is_sentinel_independent(
    text: bytes, next_marker: bytes | None, has_setext_underline: bool
) -> bool:
    """Render `text` followed by a sentinel word, and return whether nothing open includes it."""
    source = mask_containers(mask_stray_brackets(text)) + (next_marker or b"")
    html = pyromark.html(source.decode(errors="replace") + _SENTINEL, options=PARSER_OPTIONS)
    before, _, after = html.rpartition(_SENTINEL)
    if next_marker:
        return bool(_HTML_BLOCK_START.search(before[-4:]))
    if after != "</p>\n":
        return False
    if before.endswith("\n<p>") and b"<p>" not in text:
        return True
    return not has_setext_underline and _can_split_paragraph(
        text, before[before.rfind("\n<p>") + 1 :]
    )


def _can_split_paragraph(text: bytes, paragraph_html: str) -> bool:
    if b"<code" in text or b"<p>" in text:
        return False
    outside_code = _HTML_CODE.sub("", paragraph_html)
    return not any(opener in outside_code for opener in _HTML_INLINE_OPENERS)
