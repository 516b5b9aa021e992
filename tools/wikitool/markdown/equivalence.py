"""Decides whether two versions of a page parse to the same document."""

import re
from collections.abc import Iterator
from itertools import chain, zip_longest

import pyromark
import yaml

from wikitool.core.text import BOM
from wikitool.markdown.frontmatter import FrontMatter, get_yaml_loader, parse_front_matter
from wikitool.markdown.parser import PARSER_OPTIONS, mask_containers, mask_stray_brackets

# CommonMark reads these lines as part of a paragraph, but their extent matters to other readers:
# table rows, callout and admonition titles, fenced containers and Dataview fields.
_LINE_SYNTAX = rb"(?m)^[ \t>]*+((?:\||\[!\w|!!!|\?\?\?|===|:::|%%|[\w-]++::).*)"
_DELIMITER_ROW = rb"[-:| \t]+"
_PARAGRAPH_START = {"Start": "Paragraph"}
_PARAGRAPH_END = {"End": "Paragraph"}


def is_equivalent(old: bytes, new: bytes) -> bool:
    """Return whether `old` and `new` have the same front matter, blocks, text and code.

    Line wrapping, trailing spaces, cell padding and blank lines between list items are ignored.
    """
    old, new = normalize_line_ends(old), normalize_line_ends(new)
    if old == new:
        return True
    token_pairs = zip_longest(_tokenize_page(old), _tokenize_page(new))
    return all(old_token == new_token for old_token, new_token in token_pairs)


def normalize_line_ends(data: bytes) -> bytes:
    """Remove the BOM, CRLF and trailing whitespace, and end any text with exactly one newline."""
    lines = data.removeprefix(BOM).replace(b"\r\n", b"\n").split(b"\n")
    text = b"\n".join(map(_strip_line_end, lines)).rstrip(b"\n")
    return text and text + b"\n"


def _strip_line_end(line: bytes) -> bytes:
    stripped = line.rstrip(b" \t\r")
    # A space after a backslash cancels a line continuation.
    return line if stripped.endswith(b"\\") else stripped


def _tokenize_page(data: bytes) -> Iterator[object]:
    front_matter = parse_front_matter(data)
    body = data[front_matter.end :]
    return chain(
        _tokenize_front_matter(data, front_matter),
        _tokenize_body(body),
        _tokenize_line_syntax(body),
    )


def _tokenize_front_matter(data: bytes, front_matter: FrontMatter) -> list[object]:
    if not front_matter.start:
        return []
    source = data[front_matter.start : front_matter.end]
    # Most readers accept front matter only on the first line.
    is_on_first_line = data.startswith(b"---")
    lines = [line for line in source.split(b"\n") if line]
    if front_matter.error_message:
        return [is_on_first_line, *lines]
    try:
        # An event's repr has its anchor, tag and value, but no position.
        return [is_on_first_line, *map(repr, yaml.parse(source, get_yaml_loader()))]
    except yaml.YAMLError:
        return [is_on_first_line, *lines]


def _tokenize_body(body: bytes) -> Iterator[object]:
    """Yield the parser's events, with each run of prose as one string of collapsed whitespace."""
    text = mask_containers(mask_stray_brackets(body)).decode(errors="replace")
    source = text.encode()
    options = PARSER_OPTIONS | pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_TASKLISTS
    prose: list[str] = []
    previous: object = None
    is_in_code = False
    for event, span in pyromark.events_with_range(text, options=options, merge_text=True):
        match event:
            case "SoftBreak" | "HardBreak":
                prose.append(" ")
                continue
            case {"Text": str(content)} if not is_in_code:
                prose.append(content)
                continue
        if prose:
            yield _collapse_whitespace("".join(prose))
            prose.clear()
        match event:
            case {"Start": "Paragraph"} | {"End": "Paragraph"}:
                # A tight list has no paragraph events, so only a break between two is a token.
                if (previous, event) == (_PARAGRAPH_END, _PARAGRAPH_START):
                    yield event
            case {"Start": {"Link": {"link_type": {"WikiLink": _}}}}:
                # A wikilink that spans two lines is no link.
                yield event, b"\n" in source[span["start"] : span["end"]]
            case {"InlineMath": str(content)} | {"InlineHtml": str(content)}:
                yield *event, _collapse_whitespace(content)
            case {"Start": {"CodeBlock": _}} | {"End": "CodeBlock"}:
                is_in_code = not is_in_code
                yield event
            case _:
                yield event
        previous = event


def _tokenize_line_syntax(body: bytes) -> Iterator[object]:
    for line in re.findall(_LINE_SYNTAX, body):
        if re.fullmatch(_DELIMITER_ROW, line):
            line = re.sub(rb"-+", b"-", line)
        yield [cell.split() for cell in line.split(b"|")]


def _collapse_whitespace(text: str) -> str:
    """Also remove the padding around pipes, for a table that the parser does not recognize."""
    return re.sub(r" ?\| ?", "|", re.sub(r"[ \t\n]+", " ", text))
