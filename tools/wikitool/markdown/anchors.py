"""Heading slugs, and the set of fragments that are valid for a page."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from wikitool.core.text import fold_case
from wikitool.markdown.links import Dialect, Flavor, LinkSyntax

# `{#id}`, `{ #id .class }`, `{: #id }` and `{ id="id" }`, as in Pandoc, MkDocs and Jekyll.
EXPLICIT_ID = r"""\{:?(?:[^{}\n#]{0,200}\s)?(?:#|id=["']?)([^\s{}"']{1,200})[^{}\n]{0,200}\}"""
WILDCARD_ANCHOR = "*"  # marks a page to which a site generator adds headings

_HEADING_ATTRIBUTES = re.compile(r"(?<!\s)\s*\{:?\s*(?:[#.]|[\w-]+=)[^{}]*\}\Z")
# Browsers and renderers resolve these: the top of the page, text fragments and footnotes.
_IMPLICIT_FRAGMENT = re.compile(r"\Z|top\Z|:~:|fn(?:ref)?[:-]")
_HEADING_PATH = re.compile(r"[^#^]+#[^^]+")


class _SlugTable(dict[int, str | None]):
    """A lazily filled `str.translate` table that keeps letters, marks, digits, `-` and `_`."""

    def __missing__(self, code_point: int) -> str | None:
        character = chr(code_point)
        is_allowed = character in "-_" or unicodedata.category(character)[0] in "LMN"
        self[code_point] = character if is_allowed else None
        return self[code_point]


_SLUG_TABLE = _SlugTable({ord(" "): "-"})
_SPACE_TO_HYPHEN = bytes.maketrans(b" ", b"-")
_ASCII_PUNCTUATION = bytes(code_point for code_point in range(128) if not _SLUG_TABLE[code_point])


class AnchorTargets(NamedTuple):
    """The heading texts of a chunk, and its other anchor names, which are case-folded."""

    headings: list[str]
    other_names: list[str]


class Anchors:
    """The anchors of a page: case-folded heading slugs, explicit ids and `^block` ids.

    `resolve_path` resolves a `Parent#Child` fragment, which needs the page's heading tree.
    """

    def __init__(self, names: Iterable[str], resolve_path: Callable[[str], object]) -> None:
        self.names = frozenset(names)
        self._resolve_path = resolve_path

    def find_missing(self, fragments: list[str], *, ignore_punctuation: bool) -> list[str]:
        """Return the items of `fragments` that match no anchor, including repetitions."""
        if WILDCARD_ANCHOR in self.names:
            return []
        candidates = set(fragments) - self.names
        missing = {name for name in candidates if not self._has_anchor(name, ignore_punctuation)}
        return [fragment for fragment in fragments if fragment in missing] if missing else []

    def _has_anchor(self, fragment: str, ignore_punctuation: bool) -> bool:
        if is_heading_path(fragment):
            return bool(self._resolve_path(fragment))
        name = fold_case(fragment.rpartition("#")[2].strip()).removeprefix("user-content-")
        if name in self.names or _IMPLICIT_FRAGMENT.match(name):
            return True
        if name.startswith("^"):
            return False
        slug = _translate_to_slug(name)
        if slug in self.names:
            return True
        if not ignore_punctuation or "^" in fragment:
            return False
        return not self._normalized_names.isdisjoint(map(normalize_anchor, (name, slug)))

    @cached_property
    def _normalized_names(self) -> set[str]:
        return {normalize_anchor(name) for name in self.names if not name.startswith("^")}


def is_heading_path(fragment: str) -> bool:
    """Return whether `fragment` has the form `Parent#Child`."""
    return "#" in fragment and bool(_HEADING_PATH.fullmatch(fragment))


def ignores_anchor_punctuation(syntax: LinkSyntax, dialect: Dialect) -> bool:
    """Return whether a link matches a heading that differs from it only in punctuation."""
    return syntax is LinkSyntax.WIKILINK or dialect.flavor in (Flavor.OBSIDIAN, Flavor.MKDOCS)


def build_unique_slugs(headings: Iterable[str]) -> list[str]:
    """Return the slug of each heading, with a numeric suffix if it repeats an earlier one."""
    counts: dict[str, int] = {}
    slugs = []
    for heading in headings:
        slug = slugify(strip_heading_attributes(heading))
        count = counts.get(slug, 0)
        slugs.append(f"{slug}-{count}" if count else slug)
        counts[slug] = count + 1
    return slugs


def strip_heading_attributes(heading: str) -> str:
    """Remove a trailing attribute list, such as `{#id .class}`."""
    return _HEADING_ATTRIBUTES.sub("", heading) if heading.endswith("}") else heading


def slugify(text: str) -> str:
    """Return GitHub's slug for the heading `text`, case-folded for comparison."""
    return _translate_to_slug(fold_case(text).strip())


def format_link_slug(text: str) -> str:
    """Return the slug to write in a link. Unlike `slugify`, it does not fold "ß" to "ss"."""
    return _translate_to_slug(strip_heading_attributes(text).lower().strip())


def normalize_anchor(text: str) -> str:
    """Return a key that is equal for the slugs that different renderers give one heading."""
    return strip_accents(slugify(text).replace("-", "").replace("_", ""))


def strip_accents(text: str) -> str:
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text)
    return unicodedata.normalize("NFC", re.sub("(?<=[a-z])[\u0300-\u036f]+|\ufe0f", "", decomposed))


def _translate_to_slug(text: str) -> str:
    if text.isascii():  # `bytes.translate` is several times faster
        return text.encode().translate(_SPACE_TO_HYPHEN, _ASCII_PUNCTUATION).decode()
    return text.translate(_SLUG_TABLE)
