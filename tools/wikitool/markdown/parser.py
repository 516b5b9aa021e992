"""Extracts links, headings and code spans from the events of the CommonMark parser.

Where wikis differ from CommonMark, bytes of the input are masked, that is, replaced with as many
other bytes, and the text is parsed again. Byte offsets therefore stay valid.
"""

import html
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyromark

from wikitool.markdown.links import EXTERNAL_URL, Link, LinkSyntax, Span

# Tables are disabled because a wikilink's unescaped pipe would split its cell and hide the link.
PARSER_OPTIONS = (
    pyromark.Options.ENABLE_WIKILINKS
    | pyromark.Options.ENABLE_MATH
    | pyromark.Options.ENABLE_FOOTNOTES
)

_DOLLAR_MASK = b"\x7f"  # replaces a dollar sign that is not a math delimiter
_MAX_UNMASKED_BRACKETS = 100_000
_MAX_BRACKET_DEPTH = 8
# A long run with more than `_MAX_BRACKET_DEPTH` brackets of one kind, and none of the other.
_OPENING_BRACKET_RUN = rb"\](?=(?:[^\[\]]*+\[){%d})[^\]]{100,}" % (_MAX_BRACKET_DEPTH + 1)
_CLOSING_BRACKET_RUN = rb"\[(?=(?:[^\[\]]*+\]){%d})[^\[]{100,}" % (_MAX_BRACKET_DEPTH + 1)
_MAX_URL_BYTES = 2000
# `!!! note`, `??? note`, `=== "Tab"` and `:   definition` contain Markdown indented by four.
_CONTAINER = rb"""(\n[ \t>]*+)([!?]{3}\+? ?\w\w|===[!+]? "|:   (?=\S))"""
_HTML_WITH_MARKDOWN = rb"""(?m)^[ \t]*<\w+ [^<>\n]*?\bmarkdown(?==["']?[1bs]|[ >])"""
_CODE_ELEMENT_CONTENT = re.compile(rb"[^<\n]*</code>")
_PARENTHESIZED_URL = re.compile(rb"\(<?(?:[a-z]+:|[#/]|\.\.?/|[^\s()]*\.[a-z]\w{0,5}[#?)>\s])")
_HTML_ATTRIBUTE = re.compile(
    rb"""<!--.*?(?:-->|\Z)|\s(href|src|id|name)=(?:"([^"<>]*)"|'([^'<>]*)')""", re.S
)
_DEFINITION_HINT = re.compile(rb"\]:")  # twice as fast as `in`

type _Range = dict[str, int]
type Events = Iterator[tuple[Any, Any]]


class Heading(NamedTuple):
    """A heading with its rendered text. `end` is the offset after its line or underline."""

    level: int
    text: str
    start: int
    end: int


class ParsedMarkdown:
    """The links, headings and HTML ids of `data`, which starts at `offset` in its file.

    All positions are offsets in the file.
    """

    links: list[Link]
    headings: list[Heading]
    html_ids: list[str]
    _masks: dict[int, bytes]  # by offset in `data`, for the next pass
    _has_raw_blocks: bool  # HTML blocks or indented code, which may be containers

    def __init__(self, data: bytes, offset: int = 0) -> None:
        self._data = data
        self._offset = offset
        source = mask_stray_brackets(data)
        self._parse(source)
        masked_source = mask_containers(source) if self._has_raw_blocks else source
        if masked_source != source:
            self._parse(masked_source)
        if self._masks:
            self._parse(_apply_masks(masked_source, self._masks))
            self.links = [
                link._replace(destination=_unmask_dollars(link.destination)) for link in self.links
            ]

    def find_code_spans(self) -> list[Span]:
        if not (self._has_raw_blocks or "`" in self._text or "~~~" in self._text):
            return []
        return [
            self._to_file_span(span)
            for event, span in self.iter_events()
            if "Code" in event or event == {"End": "CodeBlock"}
        ]

    def iter_events(self) -> Events:
        """Parse the text again. The positions are relative to `data`, not to the file."""
        return pyromark.events_with_range(self._text, options=PARSER_OPTIONS, merge_text=True)

    def _parse(self, source: bytes) -> None:
        self.links, self.headings, self.html_ids = [], [], []
        self._masks, self._has_raw_blocks = {}, False
        try:
            self._text = source.decode()
        except UnicodeDecodeError:
            # Each invalid byte becomes one "?", which preserves the offsets.
            self._text = source.decode(errors="surrogateescape").encode(errors="replace").decode()
        events = self.iter_events()
        may_have_inlines = b"$" in source or (b"<" in source and b">" in source)
        for event, span in events:
            # This loop dominates a first `lint`, so common events are dispatched without a call.
            if "Start" in event:
                tag = event["Start"]
                if "Link" in tag:
                    self._add_link(tag["Link"], span)
                elif tag != "Item" and tag != "Paragraph" and tag != "Strong":
                    self._handle_start(tag, span, events)
            elif may_have_inlines and ("InlineHtml" in event or "InlineMath" in event):
                self._handle_inline(event, span)
        if _DEFINITION_HINT.search(source):
            self._add_definitions()

    def _handle_start(self, tag: Any, span: _Range, events: Events) -> None:
        if "Link" in tag:
            self._add_link(tag["Link"], span)
        elif "Image" in tag:
            self._add_link(tag["Image"], span)
        elif "Heading" in tag:
            level = int(tag["Heading"]["level"][1])
            text = self._consume_heading_text(events)
            self.headings.append(Heading(level, text, *self._to_file_span(span)))
        elif tag == "HtmlBlock":
            self._has_raw_blocks = True
            self._add_html_attributes(span)
        elif tag == {"CodeBlock": "Indented"}:
            self._has_raw_blocks = True

    def _handle_inline(self, event: Any, span: _Range) -> None:
        if "InlineHtml" in event:
            self._add_html_attributes(span)
        else:
            self._mask_prices(span["start"], span["end"])

    def _consume_heading_text(self, events: Events) -> str:
        text = ""
        for event, span in events:
            if "Text" in event:
                text += event["Text"]
            elif "End" in event and "Heading" in event["End"]:
                break
            elif "Code" in event:
                text += event["Code"]
            elif "InlineMath" in event or "InlineHtml" in event:
                text += event.get("InlineMath", "")
                self._handle_inline(event, span)
            elif "Start" in event:
                self._handle_start(event["Start"], span, events)
        return _unmask_dollars(text).strip()

    def _add_link(self, tag: dict[str, Any], span: _Range) -> None:
        link_type, destination = tag["link_type"], tag["dest_url"]
        start, end = span["start"], span["end"]
        if link_type == "Inline":
            if (":" in destination or "//" in destination) and EXTERNAL_URL.match(destination):
                return
            syntax = LinkSyntax.INLINE
        elif "WikiLink" in link_type:
            self._mask_bracketed_label(start, end)
            if b"\n" in self._data[start:end] or "://" in destination:
                return
            syntax = LinkSyntax.WIKILINK
        else:
            return
        self.links.append(Link(syntax, destination, self._offset + start, self._offset + end))

    def _add_definitions(self) -> None:
        definitions = pyromark.reference_definitions(self._text, options=PARSER_OPTIONS)
        for definition in definitions.values():
            if not EXTERNAL_URL.match(definition["dest"]):
                span = self._to_file_span(definition["span"])
                self.links.append(Link(LinkSyntax.REFERENCE, definition["dest"], *span))
        # If `[1]:` is defined, `[[1]]` is a reference link in brackets.
        numeric_labels = set(filter(str.isdigit, definitions))
        self.links = [
            link
            for link in self.links
            if not (link.destination in numeric_labels and link.syntax is LinkSyntax.WIKILINK)
        ]

    def _add_html_attributes(self, span: _Range) -> None:
        if self._data[span["start"] : span["end"]] == b"<code>":
            self._mask_code_element(span["end"])
        for match in _HTML_ATTRIBUTE.finditer(self._data, span["start"], span["end"]):
            if not match.lastindex:
                continue  # an HTML comment
            value = html.unescape(match[match.lastindex].decode(errors="replace"))
            if match[1] in (b"id", b"name"):
                self.html_ids.append(value)
            elif not EXTERNAL_URL.match(value):
                start, end = (self._offset + position for position in match.span(match.lastindex))
                self.links.append(Link(LinkSyntax.HTML, value, start, end))

    def _mask_prices(self, start: int, end: int) -> None:
        """Mask the delimiters of inline math that is really the text between two prices.

        That is so if a digit follows the math, or if it has a link between two numbers.
        """
        data = self._data
        content = data[start + 1 : end - 1]
        starts_with_number = data[start - 1 : start].isdigit() or content[:1].isdigit()
        contains_link = b" " in content and (b"[[" in content or b"](" in content)
        is_link_between_numbers = starts_with_number and content[-1:].isdigit() and contains_link
        if is_link_between_numbers or data[end : end + 1].isdigit():
            self._masks |= {start: _DOLLAR_MASK, end - 1: _DOLLAR_MASK}

    def _mask_bracketed_label(self, start: int, end: int) -> None:
        """Make `[[1]](b.md)` an inline link labeled `[1]`. `[[Page]](2024)` stays a wikilink."""
        data = self._data
        if data[end : end + 1] != b"(":
            return
        inner_bracket = data.index(b"[", start) + 1
        is_number = data[inner_bracket + 1 : end - 2].isdigit()
        if is_number or _PARENTHESIZED_URL.match(data, end, end + _MAX_URL_BYTES):
            self._masks |= {inner_bracket: b"(", end - 2: b")"}

    def _mask_code_element(self, content_start: int) -> None:
        """Mask the wikilinks between `<code>` and `</code>`, which are literal text."""
        content = _CODE_ELEMENT_CONTENT.match(self._data, content_start)
        for match in re.finditer(rb"\[\[", content[0] if content else b""):
            self._masks[content_start + match.start()] = b"("

    def _to_file_span(self, span: Any) -> Span:
        return Span(self._offset + span["start"], self._offset + span["end"])


def mask_containers(data: bytes) -> bytes:
    """Make the parser read the content of admonitions, tabs and `<div markdown>` as Markdown."""
    data = re.sub(_CONTAINER, _mask_as_list_item, b"\n" + data)[1:]  # `^` is far slower than LF
    if b"markdown" not in data:
        return data
    return re.sub(_HTML_WITH_MARKDOWN, _mask_as_paragraph, data)


def mask_stray_brackets(data: bytes) -> bytes:
    """Mask the brackets that cannot be in a link, since the parser allocates 80 bytes for each."""
    if len(data) < _MAX_UNMASKED_BRACKETS:
        return data
    if data.count(b"[") + data.count(b"]") < _MAX_UNMASKED_BRACKETS:
        return data
    data = re.sub(_OPENING_BRACKET_RUN, _mask_opening_brackets, b"]" + data)[1:]
    return re.sub(_CLOSING_BRACKET_RUN, _mask_closing_brackets, b"[" + data)[1:]


def _apply_masks(data: bytes, masks: dict[int, bytes]) -> bytes:
    result = bytearray(data)
    for position, mask in masks.items():
        result[position : position + 1] = mask
    return bytes(result)


def _unmask_dollars(text: str) -> str:
    return text.replace(_DOLLAR_MASK.decode(), "$")


def _mask_opening_brackets(match: re.Match[bytes]) -> bytes:
    head, *tail = match[0].rsplit(b"[", _MAX_BRACKET_DEPTH)
    return b"[".join([head.replace(b"[", b"("), *tail])


def _mask_closing_brackets(match: re.Match[bytes]) -> bytes:
    *head, tail = match[0].split(b"]", _MAX_BRACKET_DEPTH)
    return b"]".join([*head, tail.replace(b"]", b")")])


def _mask_as_list_item(match: re.Match[bytes]) -> bytes:
    """A list item contains the indented lines below it, as the container does."""
    indent, marker = match.groups()
    return indent + b"-   ".ljust(len(marker), b"x")


def _mask_as_paragraph(match: re.Match[bytes]) -> bytes:
    """A tag that follows a letter does not start an HTML block."""
    return match[0][:-1].replace(b"<", b"x<")
