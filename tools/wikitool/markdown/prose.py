"""The prose of a page: its paragraphs, its footnotes, and the quotations in them."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from wikitool.core.text import fold_case
from wikitool.markdown.document import Document
from wikitool.markdown.links import Link, Span
from wikitool.markdown.sections import Block

_FOOTNOTE_LABEL = r"\[\^([^\[\]\s]{1,100})\]"
# The syntax that a reader does not see: destinations, footnote labels, tags and quote markers.
_MARKUP = (
    r"\]\((?:[^()\n]|\([^()\n]*\)){0,2000}+\)|\[\[[^\[\]|\n]{1,300}\||\[\^[^\[\]\s]{1,100}\]"
    r"|</?[a-zA-Z][a-zA-Z0-9]*(?: [^<>\n]{0,2000})?/?>|\n(?: {0,3}>)+"
)
# What a page displays but does not assert: page names, URLs, comments, block ids, list markers.
_NON_ASSERTIONS = (
    r"\[\[[^\[\]|\n]{1,300}\]\]|https?://[^\s)>]+|(?s:<!--.*?(?:-->|\Z)|%%.*?%%)"
    r"|\^[\w-]+\s*\Z|\A\s*\d+[.)] |\[\d{1,3}\]"
)
_CLOSING_MARKS = {'"': '"”', "“": '”"', "„": "“”", "«": "»", "「": "」", "『": "』"}
_QUOTATION_MARK = '["“”„«»「」『』]'


class Paragraph(NamedTuple):
    """A paragraph, list item, table or heading. In `text`, all but the prose is blanked."""

    line_number: int
    text: str
    footnote_labels: list[str]  # case-folded
    is_heading: bool

    def get_line_number(self, index: int) -> int:
        return self.line_number + self.text.count("\n", 0, index)


class QuotedCitation(NamedTuple):
    """A quotation in a footnote, with the local links that precede it there."""

    label: str
    line_number: int
    links: list[Link]
    quotation: str


class Prose:
    """The prose of `document`, parsed lazily."""

    def __init__(self, document: Document) -> None:
        self.document = document

    @cached_property
    def paragraphs(self) -> list[Paragraph]:
        """The paragraphs outside footnotes, in page order."""
        data = bytearray(self.document.data)
        for start, end in self.document.code_spans:
            data[start:end] = re.sub(rb"[^\n]", b"`", data[start:end])
        paragraphs = []
        for line_number, block in self._leaf_blocks:
            if block.tag != "FootnoteDefinition":
                source = data[block.start : block.end].decode(errors="replace")
                labels = [fold_case(label) for label in re.findall(_FOOTNOTE_LABEL, source)]
                text = blank_markup(re.sub(_NON_ASSERTIONS, _blank_match, source))
                paragraphs.append(Paragraph(line_number, text, labels, block.tag == "Heading"))
        return paragraphs

    @cached_property
    def quoted_citations(self) -> list[QuotedCitation]:
        return [
            citation
            for label, line_number, span in self._footnotes
            for citation in self._parse_citations(label, line_number, span)
        ]

    def list_footnote_labels(self, prefix: bytes) -> list[str]:
        """Return the labels of the footnotes that start with the lowercase `prefix`."""
        return [
            label
            for label, _, (start, end) in self._footnotes
            if self.document.data[start:end].lstrip().lower().startswith(prefix)
        ]

    def _parse_citations(
        self, label: str, line_number: int, span: Span
    ) -> Iterator[QuotedCitation]:
        data = self.document.data
        links = [link for link in self.document.links if span.start <= link.start < span.end]
        if not links:
            return
        start = min(link.end for link in links)
        text = data[start : span.end].decode(errors="surrogateescape")
        for opening, closing in find_quotations(blank_markup(text)):
            offset = start + len(text[:opening].encode(errors="surrogateescape"))
            quotation = text[opening:closing].encode(errors="surrogateescape")
            preceding = [link for link in links if link.end <= offset]
            yield QuotedCitation(label, line_number, preceding, quotation.decode(errors="replace"))

    @cached_property
    def _footnotes(self) -> list[tuple[str, int, Span]]:
        """The case-folded label, the line number and the content of each footnote."""
        data = self.document.data
        if b"[^" not in data:
            return []
        footnotes = []
        for line_number, block in self._leaf_blocks:
            if block.tag == "FootnoteDefinition":
                label_end = data.index(b"]:", block.start)
                label = data[block.start : label_end].partition(b"[^")[2].decode(errors="replace")
                footnotes.append((fold_case(label), line_number, Span(label_end + 2, block.end)))
        return footnotes

    @cached_property
    def _leaf_blocks(self) -> list[tuple[int, Block]]:
        """The footnotes and the innermost blocks of text, each after its line number."""
        blocks, stack = [], list(self.document.block_tree.children)
        while stack:
            block = stack.pop()
            if block.tag in ("FootnoteDefinition", "Paragraph", "Heading", "HtmlBlock"):
                blocks.append(block)
                continue
            stack += block.children
            if block.tag == "Item":  # the text of a tight list item is in no paragraph
                blocks.append(
                    block._replace(end=block.children[0].start) if block.children else block
                )
        numbered_blocks, line_number, position = [], 1, 0
        for block in sorted(blocks, key=lambda block: block.start):
            line_number += self.document.data.count(b"\n", position, block.start)
            position = block.start
            numbered_blocks.append((line_number, block))
        return numbered_blocks


def blank_markup(text: str) -> str:
    """Replace invisible Markdown syntax with spaces, which preserves indexes and line numbers."""
    return re.sub(_MARKUP, _blank_match, text)


def find_quotations(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end index of each outermost passage in double quotation marks."""
    openings: list[re.Match[str]] = []
    last_closing = 0
    for mark in re.finditer(_QUOTATION_MARK, text):
        before, after = text[mark.start() - 1 : mark.start()], text[mark.end() : mark.end() + 1]
        starts_word = before in " \n([" and after.isalnum()
        is_nested_opening = mark[0] == '"' and starts_word
        if openings and mark[0] in _CLOSING_MARKS[openings[-1][0]] and not is_nested_opening:
            opening, last_closing = openings.pop(), mark.start()
            if not openings:
                yield opening.end(), last_closing
        elif mark[0] in _CLOSING_MARKS:
            openings.append(mark)
    if openings and last_closing > openings[0].end():  # a nested mark has no partner
        yield openings[0].end(), last_closing


def _blank_match(match: re.Match[str]) -> str:
    """Keep the bracket that ends a link's label."""
    text = match[0]
    blank = re.sub(".", " ", text) if "\n" in text else " " * len(text)
    return f"]{blank[1:]}" if text[0] == "]" else blank
