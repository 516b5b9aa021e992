"""Styled text, and its rendering as plain text, ANSI-colored text or HTML."""

from collections.abc import Iterable
from enum import StrEnum
from html import escape
from importlib.resources import files
from string import Template
from typing import NamedTuple

from wikitool.core.secrets import redact_secrets
from wikitool.core.text import escape_unprintable

REVIEW_HTML_MARKER = '<meta name="generator" content="wikitool review">'


class Style(StrEnum):
    """The role of a span. The values are CSS classes of the HTML template."""

    PLAIN = "plain"
    TITLE = "title"
    HEADING = "heading"
    DIM = "quiet"
    PATH = "path"
    FLAG = "flag"
    DIFF_REMOVED = "gone"  # a line of a unified diff, which includes its "-" prefix
    DIFF_ADDED = "came"
    REMOVED = "removed"
    ADDED = "added"
    OLD_NUMBER = "old-number"
    NEW_NUMBER = "new-number"


class StyledText(NamedTuple):
    """A span of text with one style."""

    text: str  # untrusted; escaped when it is rendered
    style: Style = Style.PLAIN


class StyledLine(NamedTuple):
    """A line of spans, indented by `depth` levels."""

    depth: int
    spans: list[StyledText]


REMOVALS = (Style.REMOVED, Style.OLD_NUMBER)
ADDITIONS = (Style.ADDED, Style.NEW_NUMBER)

_ANSI_CODES = {
    Style.TITLE: "1",
    Style.HEADING: "1",
    Style.DIM: "2",
    Style.PATH: "36",
    Style.FLAG: "1;33",
    Style.DIFF_REMOVED: "31",
    Style.DIFF_ADDED: "32",
    Style.REMOVED: "31",
    Style.ADDED: "32",
    Style.OLD_NUMBER: "1;7;31",
    Style.NEW_NUMBER: "1;7;32",
}

_HEADING_TAGS = {Style.TITLE: "h1", Style.HEADING: "h2"}


def build_line(depth: int, text: str, style: Style = Style.PLAIN) -> StyledLine:
    """Return a line of one span, with secrets redacted, since a file name may contain one."""
    return StyledLine(depth, [StyledText(redact_secrets(text), style)])


def render_text(lines: Iterable[StyledLine], *, colored: bool = False) -> str:
    format_span = _format_colored_span if colored else _format_plain_span
    return "".join(
        "  " * line.depth + "".join(map(format_span, line.spans)) + "\n" for line in lines
    )


def render_html(lines: list[StyledLine]) -> str:
    """Return a standalone HTML page whose title is the first of `lines`."""
    template = Template(files("wikitool").joinpath("templates/review.html").read_text("utf-8"))
    body = "\n".join(map(_format_html_line, lines))
    return template.substitute(
        mark=REVIEW_HTML_MARKER, title=_escape_html(lines[0].spans[0].text), body=body
    )


def _format_plain_span(span: StyledText) -> str:
    """Use the markers of git's word diff, which are visible without color."""
    text = escape_unprintable(span.text)
    if span.style in REMOVALS:
        return f"[-{text}-]"
    if span.style in ADDITIONS:
        return f"{{+{text}+}}"
    return text


def _format_colored_span(span: StyledText) -> str:
    if span.style is Style.PLAIN:
        return _format_plain_span(span)
    return f"\x1b[{_ANSI_CODES[span.style]}m{_format_plain_span(span)}\x1b[0m"


def _format_html_line(line: StyledLine) -> str:
    first_span = line.spans[0]
    if first_span.style in _HEADING_TAGS:
        tag = _HEADING_TAGS[first_span.style]
        return f"<{tag}>{_escape_html(first_span.text)}</{tag}>"
    css_class = "edit" if line.depth == 2 else "fact"
    if any(span.style is Style.PATH for span in line.spans):
        css_class = "file"
    return f'<p class="{css_class}">{"".join(map(_format_html_span, line.spans))}</p>'


def _format_html_span(span: StyledText) -> str:
    tag = "span"
    if span.style in REMOVALS:
        tag = "del"
    elif span.style in ADDITIONS:
        tag = "ins"
    return f'<{tag} class="{span.style}">{_escape_html(span.text)}</{tag}>'


def _escape_html(text: str) -> str:
    return escape(escape_unprintable(text))
