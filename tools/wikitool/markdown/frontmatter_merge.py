"""Merges front matter: the lists of two different pages, or two versions of one page."""

import re
from itertools import pairwise

import yaml

from wikitool.core.errors import CommandError
from wikitool.markdown.document import Document
from wikitool.markdown.frontmatter import get_yaml_loader, parse_front_matter
from wikitool.markdown.frontmatter_editor import (
    add_list_item,
    add_nested_item,
    format_node,
    list_scalars,
    remove_list_item,
)

_ALIAS_KEYS = ("aliases", "alias")
# The accepted keys of each merged list. The first is the default.
_LIST_KEYS = (("tags", "tag"), _ALIAS_KEYS, ("sources", "source"))
_NON_STRING_IF_UNQUOTED = r"(?i)true|false|yes|no|on|off|null|~|[-+]?[\d.][\d.:_e-]*"
_MODIFICATION_DATE_KEY = r"(?:date|last)?[ _-]?(?:updated?|modified|mod)(?:[ _-]?at)?"
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+Z?)?"

type _Item = str | yaml.Node


def merge_lists(target_path: str, data: bytes, source: Document, target: Document) -> bytes:
    """Add the items that only `source` has to `data`, which has the front matter of `target`."""
    for keys in _LIST_KEYS:
        target_key = _choose_key(target, keys)
        existing = {_get_comparison_key(item) for key in keys for item in _list_items(target, key)}
        for item in (item for key in keys for item in _list_items(source, key)):
            if _get_comparison_key(item) in existing:
                continue
            if isinstance(item, str):
                data = add_list_item(target_path, data, target_key, item)
            else:
                data = add_nested_item(target_path, data, target_key, item)
    return data


def add_alias(path: str, document: Document, alias: str) -> bytes:
    return add_list_item(path, document.original, _choose_key(document, _ALIAS_KEYS), alias)


def find_dropped_fields(source: Document, merged: Document) -> dict[str, str]:
    """Return the fields of `source` that `merged` lacks, with each value on one line."""
    merged_keys = {key for keys in _LIST_KEYS for key in keys}
    titles = [heading.text for heading in merged.headings]
    if source.front_matter.get_text("title") in titles + merged.front_matter.get_list(*_ALIAS_KEYS):
        merged_keys.add("title")
    return {
        key: _format_value(value)
        for key, value in _compose_fields(source).items()
        if key not in merged_keys
        and source.front_matter.fields[key] != merged.front_matter.fields.get(key)
    }


def merge_front_matter_versions(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Merge the front matter of two versions of the page `base`, key by key, preserving its style.

    Return it with its delimiters, or None if a key conflicts or a version has no valid YAML.
    """
    try:
        base_fields, our_fields, their_fields = map(_split_fields, (base, ours, theirs))
        fields = [
            _merge_field(
                key, *(side.get(key, b"") for side in (base_fields, our_fields, their_fields))
            )
            for key in our_fields | their_fields
        ]
        front_matter = parse_front_matter(ours)
        closing_delimiter = ours[
            front_matter.start + len(front_matter.get_source(ours)) : front_matter.end
        ]
        merged = b"".join([*fields, closing_delimiter])
        _split_fields(merged)  # one side may have deleted an anchor that the other side uses
    except CommandError, ValueError:
        return None
    return merged


def _split_fields(data: bytes) -> dict[str, bytes]:
    """Map each key to its lines, and "" to the text before the first key. Raise `ValueError`."""
    front_matter = parse_front_matter(data)
    if front_matter.error_message or not front_matter.fields:
        raise ValueError("the page has no valid front matter")
    source = front_matter.get_source(data).decode()
    root = _compose_yaml(source)
    keys = ["", *(str(key.value).lower() for key, _ in root.value)]
    if root.flow_style or len(set(keys)) < len(keys):
        raise ValueError("the front matter is a flow mapping, or has a duplicate key")
    starts = [source.rfind("\n", 0, key.start_mark.index) + 1 for key, _ in root.value]
    blocks = [source[start:end].encode() for start, end in pairwise([0, *starts, len(source)])]
    blocks[0] = data[: front_matter.start] + blocks[0]
    return dict(zip(keys, blocks, strict=True))


def _merge_field(key: str, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Merge the lines of `key`, empty if it is absent. A conflict raises `ValueError`."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    if not (key and ours and theirs):
        raise ValueError(f"one side changed the key {key!r}, and the other deleted it")
    our_node, their_node = _compose_value(ours), _compose_value(theirs)
    dates = [str(node.value) for node in (our_node, their_node)]
    if re.fullmatch(_MODIFICATION_DATE_KEY, key) and all(
        re.fullmatch(_ISO_DATE, date) for date in dates
    ):
        return ours if dates[0] > dates[1] else theirs
    base_items = _list_scalar_items(_compose_value(base)) if base else []
    our_items, their_items = _list_scalar_items(our_node), _list_scalar_items(their_node)
    added = [item for item in their_items if item not in base_items + our_items]
    retained = [item for item in their_items if item in base_items]
    is_reordered = retained != [item for item in base_items if item in their_items]
    is_replaced_twice = (
        added
        and {*base_items} - {*our_items, *their_items}
        and {*our_items} - {*base_items, *their_items}
    )
    if is_reordered or is_replaced_twice:
        raise ValueError(f"the changes to the list {key!r} are not independent")
    delimiter = b"---\r\n" if ours.endswith(b"\r\n") else b"---\n"
    data = delimiter + ours + delimiter
    for item in added:
        data = add_list_item("", data, key, item)
    for item in base_items:
        if item not in their_items:
            data = remove_list_item("", data, key, item)
    return data[len(delimiter) : -len(delimiter)]


def _compose_yaml(source: str) -> yaml.MappingNode:
    try:
        root = yaml.compose(source, get_yaml_loader())
    except yaml.YAMLError as error:
        raise ValueError(error) from None
    if not isinstance(root, yaml.MappingNode):
        raise ValueError("the YAML is not a mapping")
    return root


def _compose_value(field: bytes) -> yaml.Node:
    value: yaml.Node = _compose_yaml(field.decode()).value[0][1]
    return value


def _list_scalar_items(node: yaml.Node) -> list[str]:
    """Raise `ValueError` unless `node` is empty or a list of scalars."""
    items = [item.value for item in node.value] if isinstance(node, yaml.SequenceNode) else []
    if len(items) != len(node.value) or not all(isinstance(item, str) for item in items):
        raise ValueError("the value is not a list of scalars")
    return items


def _choose_key(document: Document, keys: tuple[str, str]) -> str:
    return next((key for key in keys if key in document.front_matter.fields), keys[0])


def _compose_fields(document: Document) -> dict[str, yaml.Node]:
    front_matter = document.front_matter
    if front_matter.error_message or not front_matter.fields:
        return {}
    source = front_matter.get_source(document.data).decode(errors="replace")
    root = yaml.compose(source, get_yaml_loader())
    assert root
    return {key.value.lower(): value for key, value in root.value if isinstance(key.value, str)}


def _list_items(document: Document, key: str) -> list[_Item]:
    """An item stays a node if a string cannot represent it, such as a source with a title."""
    node = _compose_fields(document).get(key)
    if node is None:
        return []
    if isinstance(node, yaml.MappingNode):
        return [node]
    if isinstance(node, yaml.SequenceNode):
        return [_simplify_item(item) for item in node.value if item.value]
    is_single_item = key.startswith("source") or "[[" in node.value
    if is_single_item and node.value:
        return [node.value]
    return list(document.front_matter.get_list(key))


def _simplify_item(node: yaml.Node) -> _Item:
    if isinstance(node, yaml.ScalarNode):
        needs_quotes = node.style in ("'", '"') and re.fullmatch(
            _NON_STRING_IF_UNQUOTED, node.value
        )
        return node if needs_quotes else str(node.value)
    if isinstance(node, yaml.SequenceNode) and len(scalars := list_scalars(node)) == 1:
        return f"[[{scalars[0]}]]"  # an unquoted wikilink
    return node


def _get_comparison_key(item: _Item) -> tuple[str, ...]:
    """URLs that differ only in a trailing slash are equal."""
    scalars = [item] if isinstance(item, str) else list_scalars(item)
    return tuple(scalar.removesuffix("/") for scalar in scalars)


def _format_value(node: yaml.Node) -> str:
    if isinstance(node, yaml.CollectionNode):
        return format_node(node, in_flow=True)
    return str(node.value).strip()
