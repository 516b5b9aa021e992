"""Reads the fields and links of a page's YAML front matter, and escapes edits to those links.

Values are read as written, without type conversion, and the YAML is never serialized again.
"""

import json
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from wikitool.core.text import BOM
from wikitool.markdown.links import (
    EXTERNAL_URL,
    Link,
    LinkSyntax,
    TextEdit,
    apply_text_edits,
    find_enclosing_span,
)
from wikitool.markdown.patterns import TITLE

MAX_FRONT_MATTER_BYTES = 1 << 20
MAX_YAML_DEPTH = 100

_MAX_SUMMARY_LENGTH = 200
_MAX_TITLE_SEARCH_BYTES = 500
_OPENING_DELIMITER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---[ \t]*\r?\n(?![ \t]*\r?\n[^:\n]*\n)")
_CLOSING_DELIMITER = re.compile(rb"\n(?:---|\.\.\.)[ \t]*\r?$", re.M)
_SINGLE_LINE_FIELD = r"(?m)^([\w-]+):[ \t]+(\S.*?)\s*$"
_LINK = (
    rb"\[(?:[^\[\]]|\[\d+\])*\]\((?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\))+))\)"
    rb"|\[\[(?P<wikilink>[^\[\]|]+)(?:\|[^\[\]]*)?\]\]"
)
_NESTED_FLOW_LIST = rb"""\[\[\s*(?:["']|[\d.-]+\s*,)"""
_NOT_A_MAPPING = "expected a mapping of keys to values"

type Fields = dict[str, str | list[str]]


class QuoteStyle(Enum):
    """How a string is quoted, which decides how text in it is escaped."""

    PLAIN = ""
    SINGLE = "'"
    DOUBLE = '"'
    BLOCK = "|"  # needs no escaping
    BARE = "["  # an unquoted wikilink, which YAML parses as a nested list
    JSON = "json"


_QUOTE_STYLES = {
    "'": QuoteStyle.SINGLE,
    '"': QuoteStyle.DOUBLE,
    "|": QuoteStyle.BLOCK,
    ">": QuoteStyle.BLOCK,
}


class QuotedString(NamedTuple):
    """The byte span and quote style of a YAML or JSON string."""

    start: int
    end: int
    style: QuoteStyle

    def unescape(self, source: str) -> str:
        """Return the value of `source`, which is a substring of this string."""
        try:
            if self.style is QuoteStyle.JSON:
                return str(json.loads(f'"{source}"')).encode(errors="replace").decode()
            if self.style is QuoteStyle.DOUBLE:
                return str(yaml.load(f'"{source}"', get_yaml_loader()))
        except ValueError, yaml.YAMLError:
            return source
        if self.style is QuoteStyle.SINGLE:
            source = source.replace("''", "'")
        return re.sub(r"\s*\n\s*", " ", source)


class FrontMatter(NamedTuple):
    """The fields of a page by lowercase key. Invalid YAML sets `error_message`."""

    fields: Fields
    end: int  # the offset at which the body starts
    error_message: str = ""
    error_line: int = 1
    start: int = 0  # the offset after the opening delimiter; 0 if there is no front matter

    def get_text(self, *keys: str) -> str:
        """Return the first non-empty string among the values of `keys`, on one line."""
        for key in keys:
            value = self.fields.get(key)
            if value and isinstance(value, str):
                return " ".join(value.split())
        return ""

    def get_list(self, *keys: str) -> list[str]:
        """Return the items of `keys`, each a YAML list or a comma-separated string."""
        items: list[str] = []
        for key in keys:
            value = self.fields.get(key, [])
            items += value.strip("[]").split(",") if isinstance(value, str) else value
        return [stripped for item in items if (stripped := item.strip(" \"'"))]

    def get_source(self, data: bytes) -> bytes:
        """Return the YAML between the delimiters in `data`, which must have front matter."""
        return data[self.start : data.rindex(b"\n", 0, self.end) + 1]


class _Block(NamedTuple):
    source: str
    start: int
    end: int


def get_yaml_loader() -> Any:
    """Return the fastest loader. A constant would import `yaml` for pages that do not need it."""
    return getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def find_body_start(data: bytes) -> int:
    """Return the offset after the BOM and the front matter, without parsing any YAML."""
    if block := _find_block(data):
        return block.end
    return len(BOM) if data.startswith(BOM) else 0


def parse_front_matter(data: bytes) -> FrontMatter:
    """Parse the front matter of `data`. Of invalid YAML, only single-line fields are read."""
    block = _find_block(data)
    if not block:
        return FrontMatter({}, end=find_body_start(data))
    source, start, end = block
    try:
        return FrontMatter(_parse_fields(source), end, start=start)
    except yaml.YAMLError as error:
        error_message = f"invalid YAML: {getattr(error, 'problem', None) or error}"
        mark = getattr(error, "problem_mark", None)
        line_index = min(mark.line, source.count("\n") - 1) if mark else 0
        line_number = data.count(b"\n", 0, start) + 1 + line_index
        pairs = re.findall(_SINGLE_LINE_FIELD, source)
        fields: Fields = {key.lower(): value.strip("\"'") for key, value in pairs}
        return FrontMatter(fields, end, error_message, line_number, start)


def get_page_title(front_matter: FrontMatter, data: bytes, path: str) -> str:
    """Return the `title` field, or else a leading level-1 heading, or else the file's stem."""
    if title := front_matter.get_text("title"):
        return title
    body = data[front_matter.end : front_matter.end + _MAX_TITLE_SEARCH_BYTES]
    if (match := re.match(TITLE, body)) and (heading := (match[1] or match[2] or b"").strip()):
        return heading.decode(errors="replace")
    return path.rpartition("/")[2].removesuffix(".md")


def list_page_names(data: bytes, path: str) -> list[str]:
    """Return the title and the aliases of the page at `path`."""
    front_matter = parse_front_matter(data)
    return [get_page_title(front_matter, data, path), *front_matter.get_list("aliases", "alias")]


def get_page_summary(front_matter: FrontMatter) -> str:
    return front_matter.get_text("description", "summary")[:_MAX_SUMMARY_LENGTH]


def may_contain_links(source: bytes) -> bool:
    return b"[[" in source or b"](" in source


def parse_front_matter_links(
    data: bytes, front_matter: FrontMatter
) -> tuple[list[Link], list[QuotedString]]:
    """Return the links in the front matter, and the sorted strings that contain them."""
    source = data[: front_matter.end]
    is_valid = not front_matter.error_message
    scalars = _find_scalars(data, front_matter) if is_valid else []
    links, strings = [], set()
    for match in re.finditer(_LINK, source):
        string = _find_link_string(scalars, match) if is_valid else _guess_link_string(match)
        if not string:
            continue
        destination = string.unescape(match[match.lastindex or 0].decode(errors="replace"))
        syntax = LinkSyntax.WIKILINK if match["wikilink"] else LinkSyntax.INLINE
        is_url = syntax is LinkSyntax.INLINE and EXTERNAL_URL.match(destination)
        if not is_url and "://" not in destination:
            links.append(Link(syntax, destination, *match.span()))
            strings.add(string)
    return links, sorted(strings, key=lambda string: string.start)


def escape_edits(
    data: bytes, strings: Sequence[QuotedString], edits: Iterable[TextEdit]
) -> list[TextEdit]:
    """Escape or quote those `edits` that fall within one of `strings`, so that it stays valid."""
    edits_by_string = defaultdict(list)
    for edit in edits:
        edits_by_string[find_enclosing_span(strings, edit.start)].append(edit)
    results = []
    for string, string_edits in edits_by_string.items():
        results += _escape_string_edits(data, string, string_edits) if string else string_edits
    return results


def parse_yaml_mapping(text: str) -> dict[str, Any]:
    """Parse a YAML file whose scalars all stay strings. Raise ValueError if it is invalid."""
    try:
        mapping = yaml.load(text, yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise ValueError("invalid YAML") from error  # its message may quote a secret
    if not isinstance(mapping, dict):
        raise ValueError(_NOT_A_MAPPING)
    return mapping


def _find_block(data: bytes) -> _Block | None:
    opening = _OPENING_DELIMITER.match(data)
    closing = opening and _CLOSING_DELIMITER.search(data, opening.end() - 1)
    if not opening or not closing:
        return None
    source = data[opening.end() : closing.start() + 1].decode(errors="replace")
    if source.strip() and ":" not in source:  # prose between two thematic breaks
        return None
    return _Block(source, opening.end(), closing.end())


@lru_cache(maxsize=4096)  # each phase of a batch edit reads both versions of every page
def _parse_fields(source: str) -> Fields:
    """Map each top-level key to its scalar, or to all the scalars nested in its value.

    Compared with loading the document, reading events preserves `no`, `1.10` and dates, takes a
    third of the time, and cannot overflow the stack. Callers must not mutate the shared result.
    """
    if len(source) > MAX_FRONT_MATTER_BYTES:
        raise yaml.YAMLError(f"the front matter exceeds {MAX_FRONT_MATTER_BYTES >> 20} MiB")
    events = iter(get_yaml_loader()(source).get_event, None)
    if "*" in source:
        events = _validate_aliases(events)
    nodes = _flatten_top_level_nodes(events)
    pairs = zip(nodes[::2], nodes[1::2], strict=False)
    return {key.lower(): value for key, value in pairs if isinstance(key, str)}


def _flatten_top_level_nodes(events: Iterator[Any]) -> list[Any]:
    """Return alternating keys and values, each a string or a flat list of strings."""
    nodes: list[Any] = []
    depth = 0
    for event in events:
        if type(event) is yaml.ScalarEvent:
            if depth == 0 and event.value:
                raise yaml.YAMLError(_NOT_A_MAPPING)
            (nodes if depth <= 1 else nodes[-1]).append(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            depth += 1
            if depth == 1 and type(event) is yaml.SequenceStartEvent:
                raise yaml.YAMLError(_NOT_A_MAPPING)
            if depth > MAX_YAML_DEPTH:
                raise yaml.YAMLError(f"values are nested more than {MAX_YAML_DEPTH} deep")
            if depth == 2:
                nodes.append([])
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif type(event) is yaml.AliasEvent and depth == 1:
            nodes.append("")
    return nodes


def _validate_aliases(events: Iterator[Any]) -> Iterator[Any]:
    anchors = set()
    for event in events:
        anchor = getattr(event, "anchor", None)
        if type(event) is yaml.AliasEvent and anchor not in anchors:
            raise yaml.YAMLError(f"undefined alias *{anchor}; quote text that starts with *")
        anchors.add(anchor)
        yield event


def _find_scalars(data: bytes, front_matter: FrontMatter) -> list[QuotedString]:
    text = front_matter.get_source(data).decode(errors="surrogateescape")
    index, offset = 0, front_matter.start

    def advance_to(mark: Any) -> int:
        """Convert the character index of `mark` to a byte offset. Marks must come in order."""
        nonlocal index, offset
        offset += len(text[index : mark.index].encode(errors="surrogateescape"))
        index = mark.index
        return offset

    return [
        QuotedString(
            advance_to(event.start_mark),
            advance_to(event.end_mark),
            _QUOTE_STYLES.get(event.style or "", QuoteStyle.PLAIN),
        )
        for event in yaml.parse(text.encode(errors="replace"), get_yaml_loader())
        if isinstance(event, yaml.ScalarEvent)
    ]


def _find_link_string(scalars: list[QuotedString], match: re.Match[bytes]) -> QuotedString | None:
    """Return the string that contains the link `match`, or None if it is not really a link."""
    if scalar := find_enclosing_span(scalars, match.start()):
        return scalar if match.end() <= scalar.end else None
    next_index = bisect(scalars, match.start(), key=lambda string: string.start)
    is_in_comment = next_index == len(scalars) or scalars[next_index].start >= match.end()
    if is_in_comment or b"\n" in match[0] or re.match(_NESTED_FLOW_LIST, match[0]):
        return None
    return QuotedString(*match.span(), QuoteStyle.BARE)


def _guess_link_string(match: re.Match[bytes]) -> QuotedString | None:
    """In invalid YAML, infer the quote style from the characters adjacent to the link `match`."""
    if b"\n" in match[0]:
        return None
    before, after = chr(match.string[match.start() - 1]), chr(match.string[match.end()])
    is_quoted = before == after and before in "'\""
    return QuotedString(*match.span(), _QUOTE_STYLES[before] if is_quoted else QuoteStyle.BLOCK)


def _escape_string_edits(
    data: bytes, string: QuotedString, edits: list[TextEdit]
) -> list[TextEdit]:
    if string.style in (QuoteStyle.DOUBLE, QuoteStyle.JSON):
        return [edit._replace(text=_escape_double_quotes(edit.text)) for edit in edits]
    if string.style is QuoteStyle.SINGLE:
        return [edit._replace(text=edit.text.replace("'", "''")) for edit in edits]
    edited = apply_text_edits(data[string.start : string.end], edits, string.start)
    text = edited.decode(errors="replace")
    if string.style is QuoteStyle.BLOCK or _is_valid_unquoted(string.style, text):
        return edits
    return [TextEdit(string.start, string.end, f'"{_escape_double_quotes(text)}"')]


def _is_valid_unquoted(style: QuoteStyle, text: str) -> bool:
    if style is QuoteStyle.PLAIN:
        return not re.search(r":\s|\s#", text)
    try:
        return bool(yaml.load(text, get_yaml_loader()) == [[text[2:-2].strip()]])
    except yaml.YAMLError:
        return False


def _escape_double_quotes(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
