"""The structure of a page: its heading tree, its block tree, and the blocks that ids identify."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from typing import NamedTuple

from wikitool.core.text import BOM, fold_case
from wikitool.markdown.anchors import (
    EXPLICIT_ID,
    build_unique_slugs,
    normalize_anchor,
    slugify,
    strip_heading_attributes,
)
from wikitool.markdown.links import Span
from wikitool.markdown.parser import Events, Heading

BLOCK_ID = re.compile(rb"\^(?<![\w\\]\^)([\w-]+)(?=[ \t]*\r?$)", re.M)
COMMENT_DELIMITER = re.compile(rb"%%")
FORMULA_DELIMITER = re.compile(rb"\$(?<![\\$]\$)\$(?!\$)")

_BLANK_LINE = re.compile(rb"\n[ \t>\r]*\n")
_MAX_PREFIX_BYTES = 200
_CONTAINER_TAGS = {"BlockQuote", "List", "Item", "FootnoteDefinition"}
_BLOCK_TAGS = {*_CONTAINER_TAGS, "Paragraph", "Heading", "CodeBlock", "HtmlBlock"}
_MAX_PATH_SEGMENTS = 12
_ATX_MARKERS = re.compile(r"\A#+[ \t]+|(?<![ \t])[ \t]+#+\Z")
_TRAILING_BLOCK_ID = re.compile(r" \^[\w-]+\Z")


class Segment(NamedTuple):
    """One name of a heading path, and the heading that it resolves to."""

    name: str
    heading: Heading


type HeadingPath = tuple[Segment, ...]
type _Index = dict[str, list[Heading]]


class BlockId(NamedTuple):
    """An Obsidian block id, such as `^note`."""

    name: str  # case-folded, with its caret
    start: int
    end: int


class Block(NamedTuple):
    """A node of the block tree. `tag` is the parser's name for its type."""

    tag: str
    start: int
    end: int
    children: list[Block]


class HeadingTree:
    """The nesting of a page's headings, the end of each section, and lookup by name."""

    def __init__(
        self, data: bytes, headings: Sequence[Heading], containers: Sequence[Span | None]
    ) -> None:
        """`containers` has the span of each heading's enclosing block, or None at top level."""
        self._data = data
        self._headings = headings
        self.section_ends: dict[Heading, int] = {}
        self._parents: dict[Heading, Heading | None] = {}
        stack: list[tuple[Heading, Span | None]] = []
        for heading, container in zip(headings, containers, strict=True):
            while stack:
                previous, previous_container = stack[-1]
                if previous_container == container and previous.level >= heading.level:
                    self.section_ends[previous] = data.rfind(b"\n", 0, heading.start) + 1
                elif heading.start < self.section_ends[previous]:
                    break
                stack.pop()
            self._parents[heading] = stack[-1][0] if stack else None
            self.section_ends[heading] = container.end if container else len(data)
            stack.append((heading, container))

    def iter_ancestors(self, heading: Heading) -> Iterator[Heading]:
        parent = self._parents[heading]
        while parent:
            yield parent
            parent = self._parents[parent]

    def find_headings(self, name: str, *, exact: bool = False) -> list[Heading]:
        """Return the best matches for `name` in page order.

        Unless `exact` is set, a heading that differs in punctuation matches as a last resort.
        """
        return [path[-1].heading for path in self._find_paths(name, exact)]

    def resolve_fragment(self, fragment: str) -> HeadingPath:
        """Return the path that a link follows: the heading with that id, or the first match."""
        if fragment in self._by_id:
            return (Segment(fragment, self._by_id[fragment]),)
        return next(iter(self._find_paths(fragment, exact=False)), ())

    def _find_paths(self, name: str, exact: bool) -> list[HeadingPath]:
        if name.startswith("^"):
            return []
        names = name.lstrip("# ").split("#", _MAX_PATH_SEGMENTS)  # as in PAGE### Heading
        paths = self._match_path(names, exact=True)
        return paths if paths or exact else self._match_path(names, exact=False)

    def _match_path(self, names: list[str], *, exact: bool) -> list[HeadingPath]:
        """A `#` is a separator or part of a heading such as `C# tips`, so each split is tried."""
        paths_by_length: dict[int, dict[Heading, HeadingPath]] = {}
        for end in range(1, len(names) + 1):
            for start in [0, *paths_by_length]:
                name = "#".join(names[start:end])
                if paths := self._match_segment(name, paths_by_length.get(start), exact):
                    paths_by_length[end] = paths
                    break
        return list(paths_by_length.get(len(names), {}).values())

    def _match_segment(
        self, name: str, parent_paths: dict[Heading, HeadingPath] | None, exact: bool
    ) -> dict[Heading, HeadingPath]:
        for candidates in self._iter_candidates(name.strip(), exact):
            paths: dict[Heading, HeadingPath] = {}
            for heading in candidates:
                if parent_paths is None:
                    paths[heading] = (Segment(name, heading),)
                    continue
                ancestors = self.iter_ancestors(heading)
                if parent := next(filter(parent_paths.__contains__, ancestors), None):
                    paths[heading] = (*parent_paths[parent], Segment(name, heading))
            if paths:
                return paths
        return {}

    def _iter_candidates(self, name: str, exact: bool) -> Iterator[list[Heading]]:
        """Yield groups of matching headings, the best group first."""
        yield self._by_text.get(name, [])
        yield self._by_folded_text.get(fold_case(name), [])
        yield self._by_lossless_id.get(fold_case(name), [])
        if not exact:
            yield self._by_approximation.get(slugify(name), [])
            yield self._by_approximation.get(normalize_anchor(name), [])

    @cached_property
    def _texts(self) -> dict[Heading, set[str]]:
        """Each heading as rendered and as in the source, with and without its ids."""
        texts = {}
        for heading in self._headings:
            source = self._data[heading.start : heading.end].decode(errors="replace")
            forms = {heading.text, _ATX_MARKERS.sub("", source.partition("\n")[0].strip())}
            forms |= {_TRAILING_BLOCK_ID.sub("", strip_heading_attributes(form)) for form in forms}
            texts[heading] = forms
        return texts

    @cached_property
    def _slugs(self) -> dict[Heading, str]:
        slugs = build_unique_slugs(heading.text for heading in self._headings)
        return dict(zip(self._headings, slugs, strict=True))

    @cached_property
    def _explicit_ids(self) -> dict[str, Heading]:
        return {
            fold_case(explicit_id): heading
            for heading in self._headings
            for explicit_id in re.findall(EXPLICIT_ID, heading.text)
        }

    @cached_property
    def _by_id(self) -> dict[str, Heading]:
        return {slug: heading for heading, slug in self._slugs.items()} | self._explicit_ids

    @cached_property
    def _by_text(self) -> _Index:
        return _invert_keys(self._texts)

    @cached_property
    def _by_folded_text(self) -> _Index:
        return _invert_keys(
            {heading: set(map(fold_case, texts)) for heading, texts in self._texts.items()}
        )

    @cached_property
    def _by_lossless_id(self) -> _Index:
        """Explicit ids, numbered slugs, and slugs that drop no character: `c` is not `C++`."""
        ids = {}
        for heading, slug in self._slugs.items():
            text = strip_heading_attributes(heading.text)
            ids[heading] = {fold_case(text).replace(" ", "-"), *({slug} - {slugify(text)})}
        return _invert_keys(ids) | {name: [heading] for name, heading in self._explicit_ids.items()}

    @cached_property
    def _by_approximation(self) -> _Index:
        keys = {}
        for heading, texts in self._texts.items():
            names = {*texts, self._slugs[heading]}
            keys[heading] = {*map(slugify, names), *map(normalize_anchor, names)} - {""}
        return _invert_keys(keys)


def build_block_tree(events: Events, body: Span) -> Block:
    """Return the root block. The positions in `events` are relative to `body.start`."""
    stack = [Block("Document", *body, [])]
    for event, span in events:
        if "Start" in event and (tag := _get_tag(event["Start"])) in _BLOCK_TAGS:
            block = Block(tag, body.start + span["start"], body.start + span["end"], [])
            stack[-1].children.append(block)
            stack.append(block)
        elif "End" in event and _get_tag(event["End"]) in _BLOCK_TAGS:
            stack.pop()
    return stack[0]


def find_enclosing_blocks(root: Block, position: int) -> list[Block]:
    """Return the blocks that contain `position`, from `root` to the innermost."""
    path = [root]
    while (block := _find_preceding_child(path[-1], position)) and position < block.end:
        path.append(block)
    return path


def find_container(root: Block, position: int) -> Block | None:
    """Return the innermost quote, list item or footnote that contains `position`."""
    path = reversed(find_enclosing_blocks(root, position))
    return next((block for block in path if block.tag in _CONTAINER_TAGS), None)


def find_identified_span(data: bytes, root: Block, block_id: BlockId) -> Span:
    """Return the span of the block that `block_id` identifies, including the id."""
    *ancestors, block = find_enclosing_blocks(root, block_id.start)
    if block.tag == "Item":  # the items of a tight list have no paragraph
        return Span(block.start, block.end)
    if not ancestors:  # a link definition, for which the parser emits no event
        return Span(block_id.start, block_id.end)
    parent = ancestors[-1]
    if parent.tag == "Item" and block is parent.children[0]:
        return Span(parent.start, parent.end)
    if block.start == block_id.start:  # a separate paragraph identifies the previous block
        block = _find_preceding_child(parent, block.start - 1) or block
    elif parent.tag == "BlockQuote" and not get_line_prefix(data, block_id.start):
        block = ancestors[1]  # an id directly below a quote is a lazy continuation line
    return Span(block.start, block.end if block.tag == "Heading" else block_id.end)


def find_block_comments(data: bytes, delimiters: Sequence[int]) -> Iterator[Span]:
    """Yield the `%%` pairs that can contain headings: one delimiter must start a line."""
    if len(delimiters) % 2:  # the unpaired one may precede a real comment
        yield from find_delimited_blocks(data, delimiters)
        return
    for opening, closing in batched(delimiters, 2, strict=True):
        if is_at_line_start(data, opening) or is_at_line_start(data, closing):
            yield Span(opening, closing + 2)


def find_delimited_blocks(data: bytes, delimiters: Sequence[int]) -> Iterator[Span]:
    """Yield the `$$` or `%%` pairs that can contain headings. One in prose stays unpaired."""
    opening = None
    for position in delimiters:
        if opening is None:
            opening = position
            continue
        is_block = is_at_line_start(data, opening)
        if not is_block and _BLANK_LINE.search(data, opening, position):
            opening = position
            continue
        if is_block or is_at_line_start(data, position):
            yield Span(opening, position + 2)
        opening = None


def get_line_prefix(data: bytes, position: int) -> bytes:
    """Return the bytes between the start of the line and `position`."""
    preceding = data[max(position - _MAX_PREFIX_BYTES, 0) : position]
    return preceding.rpartition(b"\n")[2].removeprefix(BOM)


def is_at_line_start(data: bytes, position: int) -> bool:
    """Return whether only indentation and quote markers precede `position` on its line."""
    return not get_line_prefix(data, position).strip(b" \t>")


def _find_preceding_child(parent: Block, position: int) -> Block | None:
    index = bisect(parent.children, position, key=lambda child: child.start)
    return parent.children[index - 1] if index else None


def _get_tag(tag: str | dict[str, object]) -> str:
    return tag if isinstance(tag, str) else next(iter(tag))


def _invert_keys(keys_by_heading: dict[Heading, set[str]]) -> _Index:
    index = defaultdict(list)
    for heading, keys in keys_by_heading.items():
        for key in keys:
            index[key].append(heading)
    return index
