"""Link analysis across a change: which links keep their target, and which break."""

import os
import posixpath
from collections.abc import Iterator
from functools import cached_property
from unicodedata import normalize
from urllib.parse import quote

from wikitool.changeset.model import BrokenLink, ChangedFile
from wikitool.core.paths import (
    PathRole,
    WikiDirectories,
    get_path_role,
    include_parent_directories,
    is_markdown,
)
from wikitool.git.objects import ObjectReader, grep_tree, list_tree_blobs
from wikitool.links.resolver import LinkResolver, PathIndex, get_name_key, normalize_name
from wikitool.links.targets import resolve_relative_path
from wikitool.markdown.document import CANVAS_SUFFIX, parse_document
from wikitool.markdown.frontmatter import list_page_names
from wikitool.markdown.links import Dialect, Link, LinkSyntax, detect_tree_dialect

_MAX_SEARCH_TERMS = 200  # above this, parsing every page is faster than `git grep`


class TreeComparison:
    """Link resolution before and after a change. Each part is read from git on first use."""

    def __init__(
        self,
        objects: ObjectReader,
        prefix: str,
        directories: WikiDirectories,
        tree: str,
        files: list[ChangedFile],
    ) -> None:
        self.prefix = prefix
        self._objects = objects
        self._directories = directories
        self.tree = tree
        self.files = [
            change
            for change in files
            if change.path.startswith(prefix) and change.old_path.startswith(prefix)
        ]
        self.moves = {
            self.to_wiki_path(change.old_path): self.to_wiki_path(change.path)
            for change in self.files
            if change.is_moved
        }

    def to_wiki_path(self, path: str) -> str:
        return path.removeprefix(self.prefix)

    @cached_property
    def before(self) -> LinkResolver:
        return self._build_resolver(self.old_blobs)

    @cached_property
    def after(self) -> LinkResolver:
        return self._build_resolver(self.blobs)

    @cached_property
    def dialect(self) -> Dialect:
        return detect_tree_dialect(
            self._directories,
            self.prefix,
            has=lambda path: self._objects.get_info(f"{self.tree}:{path}"),
            read=lambda path: self._objects.read(f"{self.tree}:{path}"),
        )

    @cached_property
    def removed_names(self) -> set[str]:
        """The stems, titles and aliases of the removed files and directories."""
        names = set()
        for path in self._removed_paths:
            names.add(posixpath.splitext(posixpath.basename(path))[0])
            names.update(self._read_names(path, self.old_blobs))
        return names - {""}

    @cached_property
    def referring_paths(self) -> set[str]:
        """The files that may contain one of `removed_names`, as a link or as an alias."""
        return self.find_referring_paths(self.removed_names)

    def find_referring_paths(self, names: set[str]) -> set[str]:
        search_terms = {term for name in names for term in _list_name_variants(name)}
        if len(search_terms) > _MAX_SEARCH_TERMS:
            return set(self.blobs)
        if not search_terms:
            return set()
        matching_paths = grep_tree(self._objects.repo, self.tree, self.prefix, search_terms)
        return {self.to_wiki_path(path) for path in matching_paths}

    def get_names(self, path: str) -> list[str]:
        """Return the title and aliases of `path` after the change."""
        return self._read_names(path, self.blobs)

    def read_link_source(self, path: str) -> bytes:
        """Return the content of `path` if its links must resolve. Those of a log need not."""
        is_canvas = path.endswith(CANVAS_SUFFIX) and not path.startswith(self._directories.sources)
        if not (is_canvas or self._is_document(path)):
            return b""
        text = self._objects.read(self.blobs[path])
        return b"" if get_path_role(path, self._directories, text=text) is PathRole.LOG else text

    @cached_property
    def blobs(self) -> dict[str, str]:
        """The blob of each wiki path after the change."""
        return list_tree_blobs(self._objects.repo, self.tree, self.prefix)

    @cached_property
    def old_blobs(self) -> dict[str, str]:
        blobs = dict(self.blobs)
        for change in self.files:
            blobs.pop(self.to_wiki_path(change.path), None)
        for change in self.files:
            if change.existed:
                blobs[self.to_wiki_path(change.old_path)] = change.old_blob
        return blobs

    @cached_property
    def _removed_paths(self) -> set[str]:
        return set(self.before.path_index.paths).difference(self.after.path_index.paths)

    def _build_resolver(self, blobs: dict[str, str]) -> LinkResolver:
        """Build a resolver with only the aliases relevant to `removed_names`, for speed."""

        def load_aliases() -> dict[str, list[str]]:
            pages = self._removed_paths | self.referring_paths
            return {path: self._read_names(path, blobs) for path in pages}

        return LinkResolver(
            PathIndex(include_parent_directories(blobs), load_aliases), self.dialect
        )

    def _read_names(self, path: str, blobs: dict[str, str]) -> list[str]:
        if path not in blobs or not self._is_document(path):
            return []
        return list_page_names(self._objects.read(blobs[path]), path)

    def _is_document(self, path: str) -> bool:
        roles = (PathRole.PAGE, PathRole.INDEX)
        return is_markdown(path) and get_path_role(path, self._directories) in roles


def find_broken_links(trees: TreeComparison) -> list[BrokenLink]:
    """Return the links that the deletions and renames in `trees` break."""
    removed_keys = {get_name_key(name) for name in trees.removed_names}
    old_paths = {new: old for old, new in trees.moves.items()}
    broken_links: list[BrokenLink] = []
    for path in sorted(trees.referring_paths | old_paths.keys()):
        broken_links += _find_broken_links_in(trees, old_paths.get(path, path), path, removed_keys)
    return broken_links


def has_same_target(
    trees: TreeComparison, old_page: str, old_link: Link, page: str, link: Link
) -> bool:
    """Return whether `link` in `page` leads to the same file as `old_link` in `old_page` did."""
    if old_link.target == link.target:
        return True  # `find_broken_links` reports it if it no longer resolves
    old_target_path = trees.before.resolve_link(old_page, old_link).path
    target_path = trees.after.resolve_link(page, link).path
    if old_target_path:
        return target_path == _get_new_path(trees, old_target_path)
    if link.syntax is not LinkSyntax.WIKILINK:
        old_path = resolve_relative_path(old_page, old_link.target)
        return old_path == resolve_relative_path(page, link.target)
    # A link by title or alias may have been replaced by the path.
    names = trees.get_names(target_path) if target_path else []
    return normalize_name(old_link.target) in map(normalize_name, names)


def _list_name_variants(name: str) -> set[str]:
    """Return the forms that `name` can have in a link. git folds only ASCII case."""
    name = " ".join(name.split()) or name
    spaced = name.replace("-", " ").replace("_", " ")
    variants = {name, spaced, spaced.replace(" ", "-"), spaced.replace(" ", "_")}
    variants |= {quote(os.fsencode(name)), name.replace(" ", "%20")}
    if not name.isascii():
        cases = (str.lower, str.upper, str.capitalize, str.title)
        variants |= {case(variant) for variant in variants for case in cases}
        variants |= {normalize(form, name) for form in ("NFC", "NFD")}
    return variants


def _get_new_path(trees: TreeComparison, path: str) -> str:
    """Return the path of the file or directory `path` after the change."""
    if path in trees.moves or path in trees.after.path_index.paths:
        return trees.moves.get(path, path)
    for old, new in trees.moves.items():
        suffix = old.removeprefix(path)
        if old.startswith(f"{path}/") and new.endswith(suffix):
            return new.removesuffix(suffix)
    return path


def _find_broken_links_in(
    trees: TreeComparison, old_path: str, path: str, removed_keys: set[str]
) -> Iterator[BrokenLink]:
    text = trees.read_link_source(path)
    if not text:
        return
    document = parse_document(path, text, trees.dialect)
    has_new_directory = posixpath.dirname(old_path) != posixpath.dirname(path)
    for link in document.links:
        is_at_risk = has_new_directory or get_name_key(link.target) in removed_keys
        if not is_at_risk or trees.after.resolve_link(path, link).path:
            continue
        previous_target = trees.before.resolve_link(old_path, link).path
        if previous_target:
            yield BrokenLink(
                trees.prefix + path,
                document.get_line_number(link.start),
                trees.prefix + previous_target,
            )
