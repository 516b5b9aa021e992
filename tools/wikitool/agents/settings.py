"""Settings files of agent CLIs: wikitool's hook handlers, and JSON edits that keep comments.

Under "hooks", each event has a list of groups, and each group has a list of handlers.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from wikitool.core.paths import HOOK_MARKER
from wikitool.core.text import JsonObject

_STRING_OR_COMMENT_PATTERN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|(//[^\n]*|/\*.*?(?:\*/|\Z))', re.S)
_SEPARATOR_PATTERN = re.compile(r"\s*(,?)\s*")
_COLON_PATTERN = re.compile(r"\s*:\s*")
_INDENT = "  "


class HookHandler(NamedTuple):
    """A wikitool handler and its location in the settings."""

    event: str
    group_index: int
    handler_index: int
    entry: JsonObject
    matches_all_tools: bool  # False if its group has a restrictive `matcher`


class _JsonMember(NamedTuple):
    key: str
    value: object
    start: int  # just after the comma or brace before it
    value_start: int
    end: int


def has_valid_hooks(settings: JsonObject) -> bool:
    return isinstance(settings.get("hooks", {}), dict) and all(
        _is_list_of_objects(groups)
        and all(_is_list_of_objects(group.get("hooks", [])) for group in groups)
        for groups in _get_event_groups(settings).values()
    )


def find_wikitool_handlers(settings: JsonObject) -> Iterator[HookHandler]:
    for event, groups in _get_event_groups(settings).items():
        for group_index, group in enumerate(groups):
            matches_all_tools = group.get("matcher", "") in ("", "*")
            for handler_index, entry in enumerate(group.get("hooks", [])):
                if HOOK_MARKER in str(entry.get("command")):
                    yield HookHandler(event, group_index, handler_index, entry, matches_all_tools)


def get_installed_handlers(settings: JsonObject) -> dict[str, JsonObject]:
    """Return wikitool's handler for each event, except those restricted by a matcher."""
    return {
        handler.event: handler.entry
        for handler in find_wikitool_handlers(settings)
        if handler.matches_all_tools
    }


def add_handlers(settings: JsonObject, entries: Mapping[str, JsonObject]) -> None:
    for event, entry in entries.items():
        settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [entry]})


def remove_handlers(settings: JsonObject) -> bool:
    """Remove wikitool's handlers and any container left empty. Return whether any existed."""
    handlers = list(find_wikitool_handlers(settings))
    for handler in reversed(handlers):
        groups = settings["hooks"][handler.event]
        entries = groups[handler.group_index]["hooks"]
        del entries[handler.handler_index]
        if not entries:
            del groups[handler.group_index]
        if not groups:
            del settings["hooks"][handler.event]
    if handlers and not settings["hooks"]:
        del settings["hooks"]
    return bool(handlers)


def parse_json_object(text: str) -> JsonObject:
    settings = json.loads(text) if text.strip() else {}
    if not isinstance(settings, dict):
        raise ValueError("the top-level value is not a JSON object")
    return settings


def parse_json_with_comments(text: str) -> JsonObject:
    return parse_json_object(_mask_comments(text))


def parse_plugin_settings(text: str) -> JsonObject:
    """Return the JSON object that a generated plugin assigns to `settings`."""
    if not text.strip():
        return {}
    _, separator, rest = text.partition("settings = ")
    if not (separator and rest.startswith("{")):
        raise ValueError("it is not wikitool's plugin")
    settings: JsonObject = json.JSONDecoder().raw_decode(rest)[0]
    return settings


def get_nested_value(settings: object, *keys: str) -> Any:
    """Return `settings[keys[0]][keys[1]]...`, or None if a level is missing or not an object."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def rewrite_json(text: str, settings: JsonObject) -> str:
    """Return `text` updated to `settings`. Raise ValueError if a comment would be lost."""
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n")
    if not _mask_comments(text).strip():
        text = f"{text.strip()}\n{{}}\n".lstrip()
    masked_text = _mask_comments(text)
    start, end = masked_text.index("{"), masked_text.rindex("}") + 1
    new_text = text[:start] + _rewrite_object(text, start, end, settings, depth=1) + text[end:]
    if _list_comments(new_text) != _list_comments(text):
        raise ValueError("a comment inside a list that must change would be lost")
    return new_text.replace("\n", newline)


def _get_event_groups(settings: JsonObject) -> JsonObject:
    """Return the handler groups by event. Lowercase keys, such as `enabled`, are not events."""
    return {key: value for key, value in settings.get("hooks", {}).items() if key[:1].isupper()}


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _rewrite_object(text: str, start: int, end: int, new_object: JsonObject, depth: int) -> str:
    members = _parse_members(_mask_comments(text), start)
    member_texts = []
    for member in members:
        if member.key in new_object:
            prefix = text[member.start : member.value_start]
            member_texts.append(
                prefix + _rewrite_value(text, member, new_object[member.key], depth)
            )
    existing_keys = {member.key for member in members}
    for key, value in new_object.items():
        if key not in existing_keys:
            member_texts.append(
                f"\n{_INDENT * depth}{json.dumps(key)}: {_format_json(value, depth)}"
            )
    last_end = members[-1].end if members else start + 1
    suffix = text[last_end:end]
    if suffix == "}" and new_object.keys() - existing_keys:
        suffix = f"\n{_INDENT * (depth - 1)}}}"
    return "{" + ",".join(member_texts) + suffix


def _rewrite_value(text: str, member: _JsonMember, new_value: object, depth: int) -> str:
    if member.value == new_value:
        return text[member.value_start : member.end]
    if isinstance(member.value, dict) and isinstance(new_value, dict):
        return _rewrite_object(text, member.value_start, member.end, new_value, depth + 1)
    return _format_json(new_value, depth)


def _parse_members(masked_text: str, start: int) -> list[_JsonMember]:
    decoder = json.JSONDecoder()
    members: list[_JsonMember] = []
    offset = start + 1
    while separator := _SEPARATOR_PATTERN.match(masked_text, offset):
        if masked_text[separator.end()] == "}":
            break
        key, key_end = decoder.raw_decode(masked_text, separator.end())
        colon = _COLON_PATTERN.match(masked_text, key_end)
        assert colon, "the caller has already parsed this text"
        value, end = decoder.raw_decode(masked_text, colon.end())
        member_start = separator.end(1) if separator[1] else offset
        members.append(_JsonMember(key, value, member_start, colon.end(), end))
        offset = end
    return members


def _format_json(value: object, depth: int) -> str:
    text = json.dumps(value, indent=_INDENT, ensure_ascii=False)
    return text.replace("\n", f"\n{_INDENT * depth}")


def _mask_comments(text: str) -> str:
    """Replace the comments in `text` with spaces, preserving all offsets."""

    def mask_match(match: re.Match[str]) -> str:
        return re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0]

    return _STRING_OR_COMMENT_PATTERN.sub(mask_match, text)


def _list_comments(text: str) -> list[str]:
    return [comment for comment in _STRING_OR_COMMENT_PATTERN.findall(text) if comment]
