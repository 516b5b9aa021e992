"""The lint findings that a change introduces, computed from git objects for `deny_lint`.

The link graph needs a checkout, which a server lacks. This module instead resolves only the links
that the change can affect, so its cost does not follow the number of pages.
"""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache, cached_property, lru_cache
from typing import override

from wikitool.changeset.links import TreeComparison
from wikitool.changeset.model import ChangedFile
from wikitool.core.config import Settings
from wikitool.core.page_rules import get_page_rule
from wikitool.core.paths import (
    PAGE_ROLES,
    PathRole,
    get_path_role,
    has_index_or_log_name,
    include_parent_directories,
    is_hidden,
    is_markdown,
)
from wikitool.core.text import fold_case
from wikitool.git.objects import ObjectReader
from wikitool.links.findings import Finding, FindingKind, find_page_errors, find_windows_names
from wikitool.links.graph import ResolvedLink, build_link_finding, resolve_document_links
from wikitool.links.graph_update import find_generated_block
from wikitool.links.index_locator import FALLBACK_INDEX_NAMES
from wikitool.links.lint import ENTRY_PAGE_NAMES, LintScope
from wikitool.links.resolver import LinkResolver, PathIndex, get_name_key
from wikitool.markdown.anchors import Anchors
from wikitool.markdown.document import CANVAS_SUFFIX, Document, parse_document
from wikitool.markdown.frontmatter import list_page_names
from wikitool.markdown.links import Dialect
from wikitool.storage.scan import PathProbe

_UNLINKED_KINDS = {FindingKind.ORPHAN, FindingKind.UNINDEXED}
# The findings that a new file can cause in the links of other pages.
_RETARGETED_KINDS = {
    FindingKind.AMBIGUOUS,
    FindingKind.ALIAS,
    FindingKind.CASE,
    FindingKind.MISSING_HEADING,
}
_MAX_CACHED_NAMES = 100_000


class _Tree(PathIndex):
    """The wiki in one git tree. Paths are relative to the wiki root."""

    def __init__(
        self, objects: ObjectReader, tree: str | None, blobs: dict[str, str], dialect: Dialect
    ) -> None:
        self._objects = objects
        self._tree = tree
        self._dialect = dialect
        self.blobs = {path: blob for path, blob in blobs.items() if not is_hidden(path)}
        super().__init__(
            include_parent_directories(self.blobs),
            lambda: {path: self.get_names(path) for path in self.blobs},
        )
        self.resolver = LinkResolver(self, dialect)
        self.load_document = cache(self._load_document)
        self.get_anchors = cache(self._get_anchors)

    @override
    def probe_path(self, path: str) -> PathProbe | None:
        repo_path = posixpath.normpath(self._dialect.prefix + path)
        if repo_path.startswith("../") or not repo_path.isprintable():
            return None
        return PathProbe(path, self._objects.get_info(f"{self._tree}:{repo_path}") is not None)

    def get_role(self, path: str) -> PathRole:
        text = self.load_document(path).data if has_index_or_log_name(path) else None
        return get_path_role(path, self._dialect.directories, text=text)

    def is_page(self, path: str) -> bool:
        is_candidate = path in self.blobs and path.startswith(self._dialect.pages)
        role = get_path_role(path, self._dialect.directories)
        return is_candidate and is_markdown(path) and role in PAGE_ROLES

    def get_names(self, path: str) -> list[str]:
        """Return the title and aliases of `path`."""
        return _read_names(self._objects, self.blobs[path], path) if self.is_page(path) else []

    def resolve_links(self, path: str, keys: Collection[str]) -> Iterator[ResolvedLink]:
        """Resolve those links of `path` whose target has one of the name `keys`."""
        document = self.load_document(path)
        links = [link for link in document.links if get_name_key(link.target) in keys]
        return resolve_document_links(self.resolver, self.get_anchors, path, document, links)

    def find_file_findings(self, path: str) -> Iterator[Finding]:
        """Yield the findings of `path` that do not involve links."""
        if self.is_page(path):
            yield from find_page_errors(path, self.load_document(path))
        yield from find_windows_names([path])
        for other in self.find_ignoring_case(path):
            if other != path:
                yield Finding(FindingKind.CASE_CLASH, path, 1, f"and {other}")

    def find_unlinked(self, pages: set[str], linking_paths: set[str]) -> Iterator[Finding]:
        """Yield the orphan and unindexed `pages`. `linking_paths` may link to them."""
        root = self._dialect.pages
        pages = {
            path for path in pages if self.is_page(path) and self.get_role(path) is PathRole.PAGE
        }
        if not pages:
            return
        keys = {get_name_key(name) for path in pages for name in [path, *self.get_names(path)]}
        linked = {directory + name for directory in ("", root) for name in ENTRY_PAGE_NAMES}
        listed = {f"{root}README.md", "LICENSE.md", *self._indexes}
        for path in linking_paths | self._indexes:
            role = self.get_role(path)
            generated = (
                find_generated_block(self.load_document(path)) if role is PathRole.INDEX else ()
            )
            for _, link, resolution, _ in self.resolve_links(path, keys):
                target = resolution.path or ""
                if path in self._indexes:
                    listed.add(target)
                if role is not PathRole.LOG and target != path and link.start not in generated:
                    linked.add(target)
        yield from (Finding(FindingKind.ORPHAN, path, 1) for path in pages - linked)
        if self._indexes:
            yield from (Finding(FindingKind.UNINDEXED, path, 1) for path in pages - listed)

    @cached_property
    def _indexes(self) -> set[str]:
        """Without a root index, each page with a fallback name counts as an index."""
        root = self._dialect.pages
        candidates = filter(self.is_page, filter(has_index_or_log_name, self.blobs))
        indexes = {path for path in candidates if self.get_role(path) is PathRole.INDEX}
        if f"{root}index.md".lower() in map(str.lower, indexes):
            return indexes
        fallbacks = (f"{prefix}{name}.md" for prefix in (root, "") for name in FALLBACK_INDEX_NAMES)
        return indexes.union(*map(self.find_ignoring_case, fallbacks))

    def _load_document(self, path: str) -> Document:
        """The document is empty unless `path` is a canvas or Markdown outside the sources."""
        is_source = path.startswith(self._dialect.sources)
        can_link = is_markdown(path) or path.endswith(CANVAS_SUFFIX)
        if path not in self.blobs or is_source or not can_link:
            return Document(b"")
        return parse_document(path, self._objects.read(self.blobs[path]), self._dialect)

    def _get_anchors(self, path: str) -> Anchors | None:
        return self.load_document(path).get_anchors() if self.is_page(path) else None


class _AffectedLinks:
    """The pages and links whose findings can differ between `before` and `after`."""

    def __init__(
        self, before: _Tree, after: _Tree, trees: TreeComparison, settings: Settings
    ) -> None:
        self._rules = settings.rules
        self._scope = LintScope([], settings.lint_exclude)
        self._changed_keys: dict[str, set[str]] = {}  # of the links of each changed file
        names: set[str] = set()  # whose links need a check in every page
        targets: set[str] = set()  # which are new, or may have lost a link
        all_kinds = {kind for rule in settings.rules for kind in rule["deny_lint"]}
        for change in trees.files:
            old_path, path = trees.to_wiki_path(change.old_path), trees.to_wiki_path(change.path)
            keys = _list_changed_link_keys(before, after, old_path, path)
            self._changed_keys |= {old_path: keys, path: keys}
            if _has_changed_as_target(before, after, old_path, path, change):
                if change.existed or all_kinds & _RETARGETED_KINDS:
                    names |= _list_names(before, old_path) | _list_names(after, path)
                targets |= {old_path, path}
            targets.update(
                link.resolution.path or "" for link in before.resolve_links(old_path, keys)
            )
        self._targets = {path for path in targets if self._get_denied_kinds(path) & _UNLINKED_KINDS}
        if FindingKind.ORPHAN in all_kinds:
            names.update(*(_list_names(after, path) for path in self._targets))
        self._name_keys = {"", *map(get_name_key, names)}  # a link within a page has no name
        self._linking_paths = self._changed_keys.keys() | trees.find_referring_paths(names)

    def list_denied_findings(self, tree: _Tree) -> list[tuple[Finding, str]]:
        """Return each finding with a key that survives a rename of its page or its target."""
        paths = self._linking_paths & tree.blobs.keys()
        findings = [(finding, "") for finding in tree.find_unlinked(self._targets, paths)]
        for path in filter(self._get_denied_kinds, paths):
            if path in self._changed_keys:
                findings += [(finding, "") for finding in tree.find_file_findings(path)]
            if tree.is_page(path) or path.endswith(CANVAS_SUFFIX):
                keys = self._name_keys.union(self._changed_keys.get(path, ()))
                findings += [
                    (finding, _get_match_key(link))
                    for link in tree.resolve_links(path, keys)
                    if (finding := build_link_finding(path, link))
                ]
        return [item for item in findings if item[0].kind in self._get_denied_kinds(item[0].path)]

    def _get_denied_kinds(self, path: str) -> set[str]:
        is_linted = self._scope.contains_path(path)
        return set(get_page_rule(self._rules, path).deny_lint if is_linted else ())


def find_introduced_findings(
    objects: ObjectReader, base: str | None, trees: TreeComparison, settings: Settings
) -> list[Finding]:
    """Return the denied findings after the change in `trees` that `base` did not have."""
    before = _Tree(objects, base, trees.old_blobs, trees.dialect)
    after = _Tree(objects, trees.tree, trees.blobs, trees.dialect)
    affected = _AffectedLinks(before, after, trees, settings)
    findings = affected.list_denied_findings(after)
    old_counts: Counter[tuple[str, FindingKind, str]] = Counter()
    for finding, key in affected.list_denied_findings(before) if findings else []:
        path = trees.moves.get(finding.path, finding.path)
        # A link of a deleted page may have moved to any other, as in a merge.
        old_counts[path if path in after.blobs or not key else "", finding.kind, key] += 1
    introduced = []
    for finding, key in sorted(findings):
        identities = [(path, finding.kind, key) for path in (finding.path, "")]
        if identity := next(filter(old_counts.get, identities), None):
            old_counts[identity] -= 1
        else:
            introduced.append(finding)
    return introduced


def _list_changed_link_keys(before: _Tree, after: _Tree, old_path: str, path: str) -> set[str]:
    """Return the name keys of the links that were added or removed, or that moved."""
    old_links, links = before.load_document(old_path).links, after.load_document(path).links
    counts = Counter((link.syntax, link.destination) for link in links)
    counts.subtract((link.syntax, link.destination) for link in old_links)
    return {
        get_name_key(link.target)
        for link in old_links + links
        if old_path != path or counts[link.syntax, link.destination]
    }


def _has_changed_as_target(
    before: _Tree, after: _Tree, old_path: str, path: str, change: ChangedFile
) -> bool:
    """Return whether links to the file can have other findings after `change`."""
    if change.is_moved or change.existed != change.exists:
        return True
    old_anchors, anchors = before.get_anchors(old_path), after.get_anchors(path)
    has_lost_anchors = bool(old_anchors and anchors and not old_anchors.names <= anchors.names)
    return has_lost_anchors or before.get_names(old_path) != after.get_names(path)


def _list_names(tree: _Tree, path: str) -> set[str]:
    return {posixpath.splitext(posixpath.basename(path))[0], *tree.get_names(path)} - {""}


def _get_match_key(result: ResolvedLink) -> str:
    if result.finding is FindingKind.MISSING_HEADING:
        return fold_case(result.link.fragment)
    return get_name_key(result.link.target)


@lru_cache(_MAX_CACHED_NAMES)
def _read_names(objects: ObjectReader, blob: str, path: str) -> list[str]:
    """Cached by blob, since both trees and consecutive commits share most pages."""
    return list_page_names(objects.read(blob), path)
