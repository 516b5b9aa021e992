"""Sets and removes front matter keys and list items, preserving the style of the YAML.

Each edit replaces only the necessary characters, and is verified by parsing the result. The `path`
parameters are used only in error messages.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from wikitool.core.errors import CommandError
from wikitool.core.text import (
    BOM,
    detect_newline_at,
    escape_unprintable,
    fold_case,
    is_printable_text,
    normalize_carriage_returns,
)
from wikitool.markdown.frontmatter import get_yaml_loader, parse_front_matter

# Numbers in YAML 1.2 that PyYAML, which implements YAML 1.1, resolves as strings.
_YAML_1_2_NUMBER = re.compile(r"0o[0-7]+|[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?")
# Values that parsers agree on and that lose no character: not 007, 1.10, 12:30 or no.
_CANONICAL_VALUE = re.compile(
    r"(?i:true|false|null)|-?(?:0|[1-9]\d*)(?:\.0|\.\d*[1-9])?|\d{4}-\d\d-\d\d(?:[T ].+)?"
)
_NON_STRING_VALUE = re.compile(r"true|false|null|-?\d+(\.\d+)?")
_DEFAULT_ITEM_PREFIX = "  - "
_EDIT_AS_TEXT = "Edit it as text with `wikitool edit PAGE --old TEXT --new TEXT`."


class _NodeType(Enum):
    EMPTY = auto()
    SCALAR = auto()
    FLOW_LIST = auto()  # [a, b]
    BLOCK_LIST = auto()  # one line for each item
    OTHER = auto()


class _Node(NamedTuple):
    """A YAML node. `start` and `end` are character indexes in the front matter."""

    type: _NodeType
    start: int
    end: int
    text: str = ""
    quote: str = ""
    items: tuple[_Node, ...] = ()


class _Field(NamedTuple):
    key: _Node
    value: _Node


_LIST_TYPES = (_NodeType.FLOW_LIST, _NodeType.BLOCK_LIST)
_STRING_NODE = _Node(_NodeType.SCALAR, 0, 0, "text")


def set_key(path: str, data: bytes, key: str, value: str) -> bytes:
    """Set `key` to `value`. A scalar stays a scalar and a list a list; else `[a, b]` is a list."""
    editor = _FieldEditor(path, data, key)
    node = editor.value
    if node.type is _NodeType.SCALAR:
        if node.text == value:
            return data
        source = _format_scalar(value, _choose_quote(value, node))
        return editor.replace_span(node.start, node.end, source, value)
    items = _parse_flow_list(value)
    if items is not None:
        quoted_items = [item for item in items if f'"{item}"' in value or f"'{item}'" in value]
        return editor.replace_with_list(items, quoted_items)
    if node.type in _LIST_TYPES:
        return editor.replace_with_list([value])
    return editor.replace_value(" " + _format_scalar(value, editor.choose_new_quote(value)), value)


def add_list_item(path: str, data: bytes, key: str, item: str) -> bytes:
    """Append `item` to the list of `key`, unless it is there. A scalar becomes a list."""
    editor = _FieldEditor(path, data, key)
    editor.require_list()
    node, items = editor.value, editor.get_items()
    if item in items:
        return data
    if node.type is _NodeType.SCALAR and editor.is_comma_separated() and "," not in item:
        text = f"{node.text}, {item}"
        return editor.replace_span(node.start, node.end, _format_scalar(text, node.quote), text)
    if not node.items:
        return editor.replace_with_list([*items, item])
    quote = _choose_quote(item, node.items[-1])
    source = _format_scalar(item, quote, in_flow=node.type is _NodeType.FLOW_LIST)
    return editor.append_item(source, [item])


def add_nested_item(path: str, data: bytes, key: str, item: yaml.Node) -> bytes:
    """Append `item`, such as a mapping, to the list of `key`, in the style that `item` has."""
    editor = _FieldEditor(path, data, key)
    editor.require_list()
    if editor.value.text:
        editor = _FieldEditor(path, editor.replace_with_list(editor.get_items()), key)
    in_flow = bool(editor.value.items) and editor.value.type is _NodeType.FLOW_LIST
    return editor.append_item(format_node(item, in_flow=in_flow), list_scalars(item))


def remove_key(path: str, data: bytes, key: str) -> bytes:
    editor = _FieldEditor(path, data, key)
    if not editor.field:
        return data
    start = editor.find_line_start(editor.field.key.start)
    return editor.replace_span(start, editor.find_line_end(editor.value.end), "", None)


def remove_list_item(path: str, data: bytes, key: str, item: str) -> bytes:
    editor = _FieldEditor(path, data, key)
    nodes, items = editor.value.items, editor.get_items()
    if item not in items:
        return data
    index = items.index(item)
    del items[index]
    if not (items and nodes):
        return editor.replace_with_list(items)
    node = nodes[index]
    if editor.value.type is _NodeType.BLOCK_LIST:
        start, end = editor.find_line_start(node.start), editor.find_line_end(node.end)
    elif index:
        start, end = nodes[index - 1].end, node.end
    else:
        start, end = node.start, nodes[1].start
    expected = [*editor.parsed_value]
    expected.remove(item)
    return editor.replace_span(start, end, "", expected)


def format_node(node: yaml.Node, *, in_flow: bool) -> str:
    """Serialize `node` in its own style, or on one line if `in_flow` is set."""
    if in_flow and isinstance(node, yaml.CollectionNode):
        node = type(node)(node.tag, node.value, flow_style=True)
    text = yaml.serialize(node, Dumper=yaml.BaseDumper, width=sys.maxsize, allow_unicode=True)
    return text.strip()


def list_scalars(node: yaml.Node) -> list[str]:
    """Return the scalars nested in `node`, including mapping keys, in order."""
    events = yaml.parse(yaml.serialize(node, Dumper=yaml.BaseDumper), get_yaml_loader())
    return [event.value for event in events if isinstance(event, yaml.ScalarEvent)]


class _FieldEditor:
    """Edits the field `key` of the page `data`. Each edit returns the new page."""

    def __init__(self, path: str, data: bytes, key: str) -> None:
        self._path = path
        self._key = key
        self._newline = detect_newline_at(data, 0).decode()
        self._data = _ensure_front_matter(path, data)
        normalized = normalize_carriage_returns(self._data)
        self._front_matter = parse_front_matter(normalized)
        self._source = self._front_matter.get_source(normalized).decode(errors="surrogateescape")
        self._fields = _parse_fields(self._source)
        matches = [field for field in self._fields if fold_case(field.key.text) == fold_case(key)]
        if len(matches) > 1:
            raise _build_error(f"{path} has the key {key} more than once")
        self.field = matches[0] if matches else None
        self.value = matches[0].value if matches else _Node(_NodeType.EMPTY, 0, 0)
        self.parsed_value = self._front_matter.fields.get(key.lower(), "")

    def require_list(self) -> None:
        if self.value.type is _NodeType.OTHER:
            raise _build_error(f"{self._key} in {self._path} is not a list")

    def get_items(self) -> list[str]:
        if not self.value.text:
            return [item.text for item in self.value.items]
        if self.is_comma_separated():
            return [item.strip() for item in self.value.text.split(",")]
        return [self.value.text]

    def is_comma_separated(self) -> bool:
        """Return whether the value is a list in the form `tags: a, b`."""
        return self._key.lower() in ("tags", "aliases") and "," in self.parsed_value

    def choose_new_quote(self, value: str) -> str:
        """Return the quote for a new scalar, preferring the most common one of the other fields."""
        quote_counts = Counter(
            node.quote
            for _, node in self._fields
            if node.type is _NodeType.SCALAR and not _NON_STRING_VALUE.fullmatch(node.text)
        )
        default_quote = quote_counts.most_common(1)[0][0] if quote_counts else ""
        if self._key.lower() == "title":
            return _choose_quote(value, _STRING_NODE._replace(quote=default_quote))
        required_quote = _choose_quote(value, self.value)
        if _NON_STRING_VALUE.fullmatch(value) and not required_quote:
            return ""
        return default_quote or required_quote

    def find_line_start(self, index: int) -> int:
        return self._source.rfind("\n", 0, index) + 1

    def find_line_end(self, index: int) -> int:
        return self._source.index("\n", index) + 1

    def append_item(self, source: str, scalars: list[str]) -> bytes:
        """Append the YAML `source`, which has `scalars`. An empty value becomes a block list."""
        node, expected = self.value, [*self.parsed_value, *scalars]
        if node.items and node.type is _NodeType.FLOW_LIST:
            end = node.items[-1].end
            return self.replace_span(end, end, self._get_flow_separator() + source, expected)
        prefix = self._get_item_prefix(node) if node.items else _DEFAULT_ITEM_PREFIX
        lines = prefix + source.replace("\n", self._newline + " " * len(prefix))
        if not node.items:
            return self.replace_value(self._newline + lines, expected)
        end = self.find_line_end(node.items[-1].end)
        return self.replace_span(end, end, lines + self._newline, expected)

    def replace_with_list(self, items: list[str], strings: Collection[str] = ()) -> bytes:
        """Write `items` in the style of the field's list, or else of the page's first list.

        The items in `strings` stay strings, whatever type the field's items had.
        """
        values = [field.value for field in (self.field, *self._fields) if field]
        template = next((value for value in values if value.type in _LIST_TYPES), None)
        previous = next(iter(self.value.items), self.value)
        string = _STRING_NODE._replace(quote=previous.quote)
        quotes = {
            item: _choose_quote(item, string if item in strings else previous) for item in items
        }
        if template and template.type is _NodeType.BLOCK_LIST and items:
            prefix = self._get_item_prefix(template)
            lines = [prefix + _format_scalar(item, quotes[item]) for item in items]
            return self.replace_value(self._newline.join(["", *lines]), items)
        source = ", ".join(_format_scalar(item, quotes[item], in_flow=True) for item in items)
        return self.replace_value(f" [{source}]", items)

    def replace_value(self, source: str, expected: str | list[str]) -> bytes:
        """Replace everything after the key's colon with `source`, adding the key if necessary."""
        if self.field:
            start = self._source.index(":", self.field.key.end) + 1
            return self.replace_span(start, max(start, self.value.end), source, expected)
        first_key_start = next((field.key.start for field in self._fields), 0)
        indent = self._source[self.find_line_start(first_key_start) : first_key_start]
        line = f"{indent}{_format_scalar(self._key, '')}:{source}{self._newline}"
        return self.replace_span(len(self._source), len(self._source), line, expected)

    def replace_span(
        self, start: int, end: int, source: str, expected: str | list[str] | None
    ) -> bytes:
        """Replace a range of characters with `source`.

        Raise unless the field then parses as `expected` (None: absent) and no other has changed.
        """
        before, after = self._data[: self._to_offset(start)], self._data[self._to_offset(end) :]
        new_data = before + source.encode(errors="surrogateescape") + after
        expected_fields = self._front_matter.fields | {self._key.lower(): expected}
        if expected is None:
            del expected_fields[self._key.lower()]
        result = parse_front_matter(normalize_carriage_returns(new_data))
        if result.error_message or result.fields != expected_fields:
            raise _build_error(f"the YAML of {self._key} in {self._path} is too complex to edit")
        return new_data

    def _get_flow_separator(self) -> str:
        for item, next_item in pairwise(self.value.items):
            separator = self._source[item.end : next_item.start]
            if separator.strip() == ",":
                return separator
        return ", "

    def _get_item_prefix(self, block_list: _Node) -> str:
        """Return the indentation and dash that precede the items of `block_list`."""
        start = block_list.items[0].start
        prefix = self._source[self.find_line_start(start) : start]
        return prefix if prefix.strip() == "-" else _DEFAULT_ITEM_PREFIX

    def _to_offset(self, index: int) -> int:
        return self._front_matter.start + len(self._source[:index].encode(errors="surrogateescape"))


def _build_error(error_message: str) -> CommandError:
    return CommandError(escape_unprintable(error_message), _EDIT_AS_TEXT)


def _ensure_front_matter(path: str, data: bytes) -> bytes:
    """Return `data` with empty front matter if it has none. Raise if it has invalid YAML."""
    front_matter = parse_front_matter(normalize_carriage_returns(data))
    if front_matter.error_message:
        location = f"{path}:{front_matter.error_line}"
        raise _build_error(f"{location} has front matter with {front_matter.error_message}")
    if front_matter.start:
        return data
    body = data.removeprefix(BOM)
    if body.startswith(b"+++"):
        raise _build_error(f"the front matter of {path} is TOML, not YAML")
    delimiter = b"---" + detect_newline_at(data, 0)
    return data.removesuffix(body) + delimiter + delimiter + body


def _parse_fields(source: str) -> list[_Field]:
    """`source` must be valid YAML, and empty or a mapping."""
    events = yaml.parse(source.encode(errors="replace"), get_yaml_loader())
    for event in events:
        if isinstance(event, yaml.MappingStartEvent):
            nodes, _ = _parse_children(source, events)
            return [_Field(*pair) for pair in zip(nodes[::2], nodes[1::2], strict=True)]
    return []


def _parse_children(source: str, events: Iterator[Any]) -> tuple[list[_Node], int]:
    """Consume the current collection, and return its nodes and the index of its end."""
    nodes = []
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            break
        nodes.append(_parse_node(source, event, events))
    return nodes, event.end_mark.index


def _parse_node(source: str, event: Any, events: Iterator[Any]) -> _Node:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, yaml.ScalarEvent):
        if start == end:
            return _Node(_NodeType.EMPTY, start, end)
        quote = (event.style or "").strip("|>")  # a block indicator is not a quote
        end = start + len(source[start:end].rstrip())
        return _Node(_NodeType.SCALAR, start, end, event.value, quote)
    if isinstance(event, yaml.AliasEvent):
        return _Node(_NodeType.OTHER, start, end)
    items, end = _parse_children(source, events)
    if not event.flow_style:
        end = items[-1].end  # the end mark of a block collection is at the next key
    if isinstance(event, yaml.MappingStartEvent):
        return _Node(_NodeType.OTHER, start, end)
    list_type = _NodeType.FLOW_LIST if event.flow_style else _NodeType.BLOCK_LIST
    return _Node(list_type, start, end, items=tuple(items))


def _load_yaml(source: str) -> object:
    """Return the value of `source`, or None if it is invalid."""
    try:
        return yaml.load(source, get_yaml_loader())
    except yaml.YAMLError:
        return None


def _parse_flow_list(text: str) -> list[str] | None:
    """Return the items of `text` if it has the form `[a, b]`."""
    value = _load_yaml(text) if re.fullmatch(r"\[[^\[{]*", text) else None
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    return None


def _choose_quote(text: str, previous: _Node) -> str:
    """Return the quote that gives `text` the type of `previous`, which it replaces or follows."""
    if previous.quote or _is_plain_string(text):
        return previous.quote
    if previous.type is _NodeType.SCALAR and previous.text.lower() not in ("null", "~"):
        return '"' if _is_plain_string(previous.text) else ""
    return "" if _CANONICAL_VALUE.fullmatch(text) else '"'


def _is_plain_string(text: str) -> bool:
    """Return whether both YAML 1.1 and YAML 1.2 resolve the unquoted `text` as a string."""
    resolvers = yaml.SafeLoader.yaml_implicit_resolvers.get(text[:1], [])
    patterns = [_YAML_1_2_NUMBER, *(pattern for _, pattern in resolvers)]
    return not any(pattern.fullmatch(text) for pattern in patterns)


def _format_scalar(text: str, quote: str, *, in_flow: bool = False) -> str:
    """Format `text` with `quote`, or with double quotes if `quote` cannot represent it."""
    if quote == "'" and is_printable_text(text):
        return "'" + text.replace("'", "''") + "'"
    if not quote and _round_trips_unquoted(text, in_flow):
        return text
    return '"' + "".join(map(_escape_character, text)) + '"'


def _escape_character(character: str) -> str:
    if is_printable_text(character) or character in "\n\t":
        return json.dumps(character, ensure_ascii=False)[1:-1]
    return f"\\U{ord(character):08x}"


def _round_trips_unquoted(text: str, in_flow: bool) -> bool:
    if not text or not is_printable_text(text) or text.startswith(("[", "{", "- ", "? ")):
        return False
    if in_flow and not set(text).isdisjoint("[]{}?"):  # parsers disagree on `?`
        return False
    return _load_yaml(f"[{text}]" if in_flow else f"- {text}") == [text]
