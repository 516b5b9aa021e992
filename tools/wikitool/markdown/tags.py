"""The tags of a page: the items of the `tags` key, and inline tags such as `#history/rome`."""

import re
from collections.abc import Iterator

from wikitool.core.text import fold_case, normalize_carriage_returns
from wikitool.markdown.document import Document
from wikitool.markdown.frontmatter import find_body_start
from wikitool.markdown.frontmatter_editor import remove_list_item
from wikitool.markdown.links import TextEdit, apply_text_edits

TAG_KEYS = ("tags", "tag")
TAG_NAME = re.compile(r"[\w/\u0300-\u1fff-]*")

# A `#` after a non-ASCII character is a candidate, since that character may be white space.
_INLINE_TAG = re.compile(rb"#(?<![!-~]#)([\w/\x80-\xff-]+)")
_MAX_CHARACTER_BYTES = 4
# Many wikis have invalid YAML under other keys, so the field is located without the parser.
_TAGS_VALUE = rb"""(?im)^["']?tags?["']?[ \t]*:(.*(?:\n(?!---)(?:[ \t\r#\]-].*|$))*)"""
_TAGS_ITEM = (
    rb"""(?m)(?<!\S)#.*|(?:^[ \t]*-[ \t]+)?(?:["']#?|#)?"""
    rb"""(?P<name>[^\s,"'\[\]#](?:[^\r\n,"'\[\] \t]|[ \t]++(?=[^\s,"'\[\]#]))*)"""
)


def iter_inline_tags(data: bytes, body_start: int) -> Iterator[tuple[int, str]]:
    """Yield the offset and name of each inline tag. The offset is that after the `#`."""
    document = None
    for match in _INLINE_TAG.finditer(data, body_start):
        start, name = match.start(), TAG_NAME.findall(match[1].decode(errors="replace"))[0]
        preceding = data[max(start - _MAX_CHARACTER_BYTES, 0) : start].decode(
            "utf-8-sig", "replace"
        )
        if name and not (name.isdecimal() or preceding[-1:].strip()):
            document = document or Document(data)
            if not (document.is_in_code(start) or document.is_in_comment(start)):
                yield match.start(1), name


def fold_inline_candidates(data: bytes) -> str:
    """Return the case-folded words of `data` that may be inline tags, without parsing it."""
    return fold_case(b" ".join(_INLINE_TAG.findall(data)).decode(errors="replace"))


def rename_tag(path: str, data: bytes, old_tag: str, new_tag: str) -> tuple[bytes, int]:
    """Rename `old_tag`, in any letter case, and the tags nested in it. Also return their count."""
    body_start, depth = find_body_start(normalize_carriage_returns(data)), old_tag.count("/") + 1
    tags = list(_iter_front_matter_tags(normalize_carriage_returns(data[:body_start])))
    item_count = len(tags)
    if fold_case(old_tag) in fold_inline_candidates(data):  # otherwise the body is not parsed
        tags += iter_inline_tags(data, body_start)
    edits = []
    for start, name in tags:
        prefix = "/".join(name.split("/")[:depth])
        if fold_case(prefix) == fold_case(old_tag):
            edits.append(TextEdit(start, start + len(prefix.encode()), new_tag))
    may_have_duplicate = edits and (
        new_tag in (name for _, name in tags[:item_count]) or len(edits) > 1
    )
    data = apply_text_edits(data, edits)
    return _remove_duplicate(path, data, new_tag) if may_have_duplicate else data, len(edits)


def _iter_front_matter_tags(source: bytes) -> Iterator[tuple[int, str]]:
    for value in re.finditer(_TAGS_VALUE, source):
        for item in re.compile(_TAGS_ITEM).finditer(source, *value.span(1)):
            if item["name"]:
                yield item.start("name"), item["name"].decode(errors="replace")


def _remove_duplicate(path: str, data: bytes, tag: str) -> bytes:
    front_matter = Document(data).front_matter
    for key in TAG_KEYS:
        if front_matter.get_list(key).count(tag) > 1 and not front_matter.error_message:
            data = remove_list_item(path, data, key, tag)
    return data
