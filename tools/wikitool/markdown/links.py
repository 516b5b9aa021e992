"""Link types, byte spans and text edits, and the link dialect of a wiki.

This module does not import the Markdown parser.
"""

import os
import re
from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from wikitool.core.paths import WikiDirectories, WikiPaths
from wikitool.git.repository import Repository

EXTERNAL_URL = re.compile(r"[a-zA-Z][\w+.-]*:|//")

_OBSIDIAN_DIRECTORY = ".obsidian"
_OBSIDIAN_IGNORE_RULE = rb"(?m)^(?:\S*/)?\.obsidian[/*]*\s*$"
_MKDOCS_FILES = ("mkdocs.yml", "mkdocs.yaml", "zensical.toml")
_GITHUB_WIKI_FILES = ("_Sidebar.md", "_Footer.md")
_GITHUB_WIKI_HOME = "Home.md"
_MARKER_FILES = (_OBSIDIAN_DIRECTORY, *_MKDOCS_FILES, *_GITHUB_WIKI_FILES)


class LinkSyntax(StrEnum):
    """How a link is written."""

    WIKILINK = "wikilink"
    INLINE = "inline"
    REFERENCE = "reference"  # a link reference definition
    HTML = "html"
    CANVAS_FILE = "card"  # a file on an Obsidian canvas
    CITATION = "citation"  # a source named in plain text or under `sources:`


NAME_SYNTAXES = (LinkSyntax.WIKILINK, LinkSyntax.CANVAS_FILE)  # the target is a name, not a URL
_UNENCODED_SYNTAXES = {*NAME_SYNTAXES, LinkSyntax.CITATION}
# In each of these patterns, group 1 is the target and group 2 is the fragment.
_WIKILINK_PARTS = rb"\s*(.*?)\s*(?:#(.*?)\s*)?(?:\\*\||\]\])"
_BRACKETED_PARTS = rb"<([^>#?]*)[^>#]*(?:#([^>]*))?>"
_BARE_PARTS = rb"((?:[^\s()\\#?]|\\.|\([^\s()]*\))*)(?:\?[^\s#]*)?(?:#(\S*))?"
_INLINE_END = rb"""(?:\s+["'(].*)?\s*\)\Z"""
_PART_PATTERNS = {
    LinkSyntax.WIKILINK: [rb"!?\[\[" + _WIKILINK_PARTS],
    LinkSyntax.INLINE: [
        rb".*\]\(\s*" + _BRACKETED_PARTS + _INLINE_END,
        rb".*\]\(\s*" + _BARE_PARTS + _INLINE_END,
    ],
    LinkSyntax.REFERENCE: [
        rb".*?\]:\s*" + _BRACKETED_PARTS,
        rb".*?\]:\s*([^\s#?]*)(?:\?[^\s#]*)?(?:#(\S*))?",
    ],
    LinkSyntax.HTML: [rb"([^#?]*)[^#]*(?:#(.*))?"],
}
# A GitHub wiki has `[[label|target]]`, except in `[[image.png|alt=text]]`.
_LABEL_FIRST_PARTS = rb"\[\[[^|]*\|(?![^|]*=)" + _WIKILINK_PARTS

# Maps a syntax and a target to the fragment of each link that has them.
type LinkTargets = dict[tuple[LinkSyntax, str], list[str]]


class Link(NamedTuple):
    """A local link. `start` and `end` are byte offsets in the file."""

    syntax: LinkSyntax
    destination: str
    start: int
    end: int

    @property
    def target(self) -> str:
        return split_destination(self.syntax, self.destination)[0]

    @property
    def fragment(self) -> str:
        return split_destination(self.syntax, self.destination)[1]


class Span(NamedTuple):
    """A half-open range of byte offsets."""

    start: int
    end: int


class TextEdit(NamedTuple):
    """A replacement of the bytes from `start` to `end` with `text`."""

    start: int
    end: int
    text: str


class Flavor(StrEnum):
    """The program whose link rules a wiki follows."""

    PLAIN = "plain"
    OBSIDIAN = "obsidian"
    MKDOCS = "mkdocs"
    GITHUB_WIKI = "github-wiki"


class Dialect(NamedTuple):
    """The settings that link resolution depends on."""

    pages: str = ""
    sources: str = "raw/"
    prefix: str = ""  # the wiki's directory, relative to the work-tree root
    flavor: Flavor = Flavor.PLAIN

    @property
    def directories(self) -> WikiDirectories:
        return WikiDirectories(pages=self.pages, sources=self.sources)


class _HasOffsets(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


def find_enclosing_span[T: _HasOffsets](spans: Sequence[T], position: int) -> T | None:
    """Return the item of `spans` that contains `position`. They must be sorted and disjoint."""
    index = bisect(spans, position, key=lambda span: span.start)
    return spans[index - 1] if index and position < spans[index - 1].end else None


def apply_text_edits(data: bytes, edits: Iterable[TextEdit], offset: int = 0) -> bytes:
    """Apply `edits` to `data`, which starts at `offset` in the file that they refer to."""
    parts, position = [], 0
    for edit in sorted(edits):
        parts += [data[position : edit.start - offset], edit.text.encode()]
        position = edit.end - offset
    return b"".join([*parts, data[position:]])


def group_by_target(links: Iterable[Link]) -> LinkTargets:
    targets: LinkTargets = {}
    for syntax, destination, _, _ in links:
        target, fragment = split_destination(syntax, destination)
        targets.setdefault((syntax, target), []).append(fragment)
    return targets


def remove_placeholders(links: list[Link]) -> list[Link]:
    """Return `links` without those whose destination contains a template expression."""
    return [
        link
        for link in links
        if "{{" not in (destination := link.destination)
        and "{%" not in destination
        and "<%" not in destination
    ]


def split_destination(syntax: LinkSyntax, destination: str) -> tuple[str, str]:
    """Return the decoded target and fragment of `destination`."""
    target, _, fragment = destination.partition("#")
    if syntax in _UNENCODED_SYNTAXES:
        if not fragment:
            target = target.removesuffix("\\")  # from an escaped pipe in a table
        return target.strip(), fragment.removesuffix("\\").strip()
    if "?" in target:
        target = target.partition("?")[0]
    if "%" in destination:
        return unquote(target), unquote(fragment)
    return target, fragment


def match_link_parts(data: bytes, link: Link, dialect: Dialect) -> re.Match[bytes] | None:
    """Match `link` in `data`, with its target as group 1 and its fragment as group 2."""
    patterns = _PART_PATTERNS[link.syntax]
    if link.syntax is LinkSyntax.WIKILINK and dialect.flavor is Flavor.GITHUB_WIKI:
        patterns = [_LABEL_FIRST_PARTS, *patterns]
    for pattern in patterns:
        if match := re.compile(pattern, re.S).match(data, link.start, link.end):
            return match
    return None


def parse_label_first_link(data: bytes, link: Link) -> Link | None:
    """Return `link` as a GitHub wiki reads it, or None if it is then an external link."""
    match = re.match(_LABEL_FIRST_PARTS, data[link.start : link.end])
    if link.syntax is not LinkSyntax.WIKILINK or not match:
        return link
    destination = b"#".join(part for part in match.groups() if part is not None)
    if b"://" in destination:
        return None
    return link._replace(destination=destination.decode(errors="replace"))


def detect_worktree_dialect(wiki_paths: WikiPaths, directories: WikiDirectories) -> Dialect:
    """Detect the dialect from the files on disk and the repository's remotes."""
    marker_paths: set[str] = set()
    ignore_rules = b""
    for directory in _get_search_directories(directories, wiki_paths.prefix):
        absolute_directory = f"{wiki_paths.worktree_root}/{directory}"
        with suppress(OSError):
            marker_paths.update(directory + name for name in _list_markers(absolute_directory))
            with open(f"{absolute_directory}.gitignore", "rb") as file:
                ignore_rules += file.read() + b"\n"
    has_wiki_remote = _GITHUB_WIKI_HOME in marker_paths and _has_wiki_remote(wiki_paths)
    return _build_dialect(
        directories, wiki_paths.prefix, marker_paths, ignore_rules, has_wiki_remote=has_wiki_remote
    )


def detect_tree_dialect(
    directories: WikiDirectories,
    prefix: str,
    has: Callable[[str], object],
    read: Callable[[str], bytes],
) -> Dialect:
    """Detect the dialect of a git tree. `has` and `read` take paths from the tree's root."""
    search_directories = _get_search_directories(directories, prefix)
    candidates = (directory + name for directory in search_directories for name in _MARKER_FILES)
    marker_paths = set(filter(has, candidates))
    ignore_rules = b"\n".join(read(f"{directory}.gitignore") for directory in search_directories)
    return _build_dialect(directories, prefix, marker_paths, ignore_rules, has_wiki_remote=False)


def _build_dialect(
    directories: WikiDirectories,
    prefix: str,
    marker_paths: Collection[str],
    ignore_rules: bytes,
    *,
    has_wiki_remote: bool,
) -> Dialect:
    names = {path.rpartition("/")[2] for path in marker_paths}
    if _OBSIDIAN_DIRECTORY in names or re.search(_OBSIDIAN_IGNORE_RULE, ignore_rules):
        flavor = Flavor.OBSIDIAN
    elif names.intersection(_MKDOCS_FILES):
        flavor = Flavor.MKDOCS
    elif names.intersection(_GITHUB_WIKI_FILES) or has_wiki_remote:
        flavor = Flavor.GITHUB_WIKI
    else:
        flavor = Flavor.PLAIN
    return Dialect(directories.pages, directories.sources, prefix, flavor)


def _get_search_directories(directories: WikiDirectories, prefix: str) -> set[str]:
    parent_directory = prefix[: prefix.rstrip("/").rfind("/") + 1]
    return {"", parent_directory, prefix, prefix + directories.pages}


def _list_markers(directory: str) -> list[str]:
    """Listing `directory` is slow, but only that tells `Home.md` from `home.md` on macOS."""
    candidates = (*_MARKER_FILES, _GITHUB_WIKI_HOME)
    names = [name for name in candidates if os.path.lexists(directory + name)]
    return names if all(map(str.islower, names)) else os.listdir(directory)


def _has_wiki_remote(wiki_paths: WikiPaths) -> bool:
    return any(
        re.fullmatch(r"remote\..+\.url", key) and re.search(r"\.wiki(?:\.git)?/?$", url)
        for key, url in Repository(wiki_paths).config.items()
    )
