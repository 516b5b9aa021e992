"""Finds a wiki's index pages, the index for each page, and the pages that no index lists."""

import posixpath
from collections.abc import Collection
from functools import cached_property

from wikitool.core.paths import INDEX_START_MARKER, PathRole
from wikitool.links.graph import LinkGraph

# File names that wikis use for their page list instead of index.md.
FALLBACK_INDEX_NAMES = (
    "index",
    "_index",
    "readme",
    "home",
    "_sidebar",
    "summary",
    "contents",
    "toc",
)
_MIN_FALLBACK_COVERAGE = 1 / 3  # the fraction of pages that such a file must link to


class IndexLocator:
    """Maps directories to their index pages."""

    def __init__(self, graph: LinkGraph) -> None:
        self._graph = graph
        self._workspace = graph.workspace
        self._index_by_directory = {
            posixpath.dirname(path): path for path in graph.list_by_role(PathRole.INDEX)
        }
        root = graph.workspace.pages_directory.rstrip("/")
        self._fallback_index = None if root in self._index_by_directory else self._find_fallback()
        if self._fallback_index:
            self._index_by_directory[root] = self._fallback_index
        self.indexes = sorted(self._index_by_directory.values())

    def find_unlisted_pages(
        self, among: Collection[str] | None = None, *, may_have_private: bool = True
    ) -> list[str]:
        """Return the non-private pages that no index links to."""
        exempt = {f"{self._workspace.pages_directory}README.md", "LICENSE.md"}
        if self._fallback_index:
            exempt |= {self._fallback_index, *self._resolve_targets(self._fallback_index)}
        pages = [page for page in self._graph.list_unindexed_pages(among) if page not in exempt]
        if not (pages and may_have_private):
            return pages
        private_files = self._workspace.private_files
        prefixes = tuple(private_files.list_paths())
        return [page for page in pages if not (page.startswith(prefixes) and page in private_files)]

    def find_index(self, page: str) -> str:
        """Return the index of the closest ancestor directory of `page` that has one."""
        directory = page.rpartition("/")[0]
        while directory and directory not in self._index_by_directory:
            directory = directory.rpartition("/")[0]
        return self._index_by_directory.get(directory) or self._default_index

    @cached_property
    def _default_index(self) -> str:
        """A new root index, unless existing ones (one per language, say) cover most pages."""
        directories = tuple(f"{directory}/" for directory in self._index_by_directory)
        pages = self._graph.list_by_role(PathRole.PAGE)
        if 2 * sum(page.startswith(directories) for page in pages) <= len(pages):
            return f"{self._workspace.pages_directory}index.md"
        return min(self.indexes, key=lambda index: index.count("/"))

    def _find_fallback(self) -> str | None:
        workspace = self._workspace
        matches = (
            workspace.find_case_collision(f"{directory}{name}.md")
            for name in FALLBACK_INDEX_NAMES
            for directory in dict.fromkeys([workspace.pages_directory, ""])
        )
        candidates = [path for path in matches if path and workspace.is_document(path)]
        for path in candidates:
            has_marker = INDEX_START_MARKER in (workspace.read_bytes(path) or b"")
            if has_marker or workspace.get_role(path) is PathRole.INDEX:
                return path
        page_count = len(self._graph.list_by_role(PathRole.PAGE))
        for path in candidates:
            linked_pages = set(filter(workspace.is_page, self._resolve_targets(path))) - {path}
            if linked_pages and len(linked_pages) >= _MIN_FALLBACK_COVERAGE * (page_count - 1):
                return path
        return None

    def _resolve_targets(self, path: str) -> set[str]:
        """`path` is parsed, as the graph has no links for a file outside the pages directory."""
        return {link.resolution.path or "" for link in self._graph.resolve_links(path)}
