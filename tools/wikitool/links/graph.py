"""The link graph: queries over the links and findings that the page cache stores."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from wikitool.core.paths import PathRole
from wikitool.core.text import hash_values
from wikitool.links.findings import Finding, FindingKind, LoadedPage, load_page, try_load_document
from wikitool.links.graph_store import IS_PAGE, CachedPathIndex, PageMetadataMap, load_anchors
from wikitool.links.graph_update import GraphUpdater
from wikitool.links.resolver import LinkResolver, Resolution
from wikitool.markdown.anchors import Anchors, ignores_anchor_punctuation
from wikitool.markdown.chunks import FIRST_CHUNK_KEY, Chunk
from wikitool.markdown.document import Document
from wikitool.markdown.links import Link, split_destination
from wikitool.storage.page_cache import IN_JSON_LIST, PageCache, query_column

_KINDS_WITH_TARGET_DETAIL = (FindingKind.AMBIGUOUS, FindingKind.ALIAS, FindingKind.CASE)


class ResolvedLink(NamedTuple):
    line_number: int
    link: Link
    resolution: Resolution
    finding: FindingKind | None


class IncomingLink(NamedTuple):
    path: str
    line_number: int
    link: Link


class LinkGraph:
    """The links between a wiki's files. Construction updates the cached tables."""

    def __init__(self, page_cache: PageCache) -> None:
        self.page_cache = page_cache
        self.workspace = page_cache.workspace
        self.pages = PageMetadataMap(page_cache)
        self.update = GraphUpdater(page_cache).run()
        self.resolver = LinkResolver(CachedPathIndex(page_cache), page_cache.dialect)
        self._get_anchors = cache(lambda path: load_anchors(page_cache, path))

    def list_by_role(self, role: PathRole) -> list[str]:
        return query_column(
            self.page_cache, "SELECT path FROM pages WHERE role = ? ORDER BY path", role
        )

    def list_with_finding(self, kind: FindingKind) -> Iterator[str]:
        """Yield the pages and canvases that have a finding of `kind`, sorted by path."""
        condition = "EXISTS (SELECT 1 FROM findings WHERE page = id AND kind = ?)"
        query = f"SELECT path FROM pages WHERE {condition} ORDER BY path"
        return (path for (path,) in self.page_cache.db.execute(query, (kind,)))

    def filter_with_findings(self, pages: list[str]) -> list[str]:
        query = (
            f"SELECT DISTINCT path FROM pages JOIN findings ON id = page WHERE path {IN_JSON_LIST}"
        )
        return sorted(query_column(self.page_cache, query, json.dumps(pages)))

    def list_by_hash(self, hashes: Collection[str]) -> list[str]:
        query = f"SELECT path FROM pages WHERE CAST(hash AS TEXT) {IN_JSON_LIST} ORDER BY path"
        return query_column(self.page_cache, query, json.dumps(list(hashes))) if hashes else []

    def list_unparsed_files(self) -> list[str]:
        """Return the sources, and the Markdown files that are not pages."""
        return query_column(self.page_cache, "SELECT path FROM files WHERE is_unparsed")

    def list_case_collisions(self) -> list[str]:
        """Return the paths that equal, or once equaled, another path after case folding."""
        query = "SELECT path FROM case_collisions CROSS JOIN files USING (folded) ORDER BY path"
        return query_column(self.page_cache, query)

    def list_name_keys(self) -> list[str]:
        """Return the distinct `get_name_key` values of all files and directories."""
        query = "SELECT json_group_array(key) FROM (SELECT DISTINCT key FROM files)"
        return list(json.loads(query_column(self.page_cache, query)[0]))

    def list_external_documents(self) -> list[str]:
        """Return the Markdown outside the pages directory, whose links are not in the graph."""
        if not self.workspace.pages_directory:
            return []
        return list(filter(self.workspace.is_document, self.list_unparsed_files()))

    def list_linking_pages(self, *paths: str) -> list[str]:
        """Return the pages and canvases, other than `paths`, that link to one of `paths`."""
        query = (
            f"SELECT DISTINCT path FROM links JOIN pages ON id = page WHERE target {IN_JSON_LIST}"
        )
        return sorted({*query_column(self.page_cache, query, json.dumps(paths))}.difference(paths))

    def list_links_into_directory(self, directory: str) -> list[tuple[str, str]]:
        """Return (page, target) for each link or citation into `directory` by an ordinary page."""
        query = """SELECT path, target FROM links JOIN pages ON id = page
            WHERE target >= ?1 AND target < ?1 || char(0x10ffff) AND links.role = ?2"""
        return sorted(self.page_cache.db.execute(query, (directory, PathRole.PAGE)))

    def get_link_targets(
        self, pages: Collection[str], *, exclude_generated: bool = False
    ) -> set[str]:
        """Return the link targets of `pages`. `exclude_generated` skips generated blocks."""
        query = f"SELECT target FROM pages JOIN links ON id = page WHERE path {IN_JSON_LIST}"
        if exclude_generated:
            query += " AND NOT generated"
        return set(query_column(self.page_cache, query, json.dumps(list(pages))))

    def list_unindexed_pages(self, among: Collection[str] | None = None) -> list[str]:
        """Return the ordinary pages that no index links to."""
        return self._list_pages_without_flag("is_listed", among)

    def list_orphans(self, among: Collection[str] | None = None) -> list[str]:
        """Return the pages with no backlink, ignoring logs, generated blocks and self-links."""
        return self._list_pages_without_flag("is_linked", among)

    def prefers_wikilinks(self) -> bool:
        query = f"SELECT total(wikilinks) >= total(other_links) FROM pages WHERE {IS_PAGE}"
        return bool(query_column(self.page_cache, query)[0])

    def count_findings(self, pages: Collection[str] | None = None) -> Counter[FindingKind]:
        """Count the findings of `pages`, or of all pages, by kind."""
        query, values = "SELECT kind, sum(count) FROM findings", []
        if pages is not None:
            query += f" JOIN pages ON id = page WHERE path {IN_JSON_LIST}"
            values.append(json.dumps(list(pages)))
        rows = self.page_cache.db.execute(f"{query} GROUP BY kind", values)
        return Counter({FindingKind(kind): count for kind, count in rows})

    def compute_fingerprint(self) -> int:
        """Return a hash that changes when a page is edited, or a file is added or deleted."""
        content_hash = query_column(self.page_cache, "SELECT sum(hash >> 24) FROM pages")[0] or 0
        return hash_values(
            content_hash, *query_column(self.page_cache, "SELECT sum(folded >> 24) FROM files")
        )

    def find_pages_with_keys(self, keys: Iterable[str]) -> set[str]:
        """Return the pages that have a link with one of `keys`, from `get_link_keys`."""
        query = f"SELECT path FROM mentions JOIN pages ON id = page WHERE key {IN_JSON_LIST}"
        return set(query_column(self.page_cache, query, json.dumps(list(keys))))

    def find_chunks_with_keys(
        self, keys: Iterable[str], path: str, document: Document
    ) -> list[Chunk]:
        return self._filter_chunks("mentions", "key", keys, path, document)

    def find_chunks_linking_to(
        self, target_paths: Iterable[str], path: str, document: Document
    ) -> list[Chunk]:
        return self._filter_chunks("links", "target", target_paths, path, document)

    def find_chunks_with_findings(
        self, kinds: Iterable[FindingKind], path: str, document: Document
    ) -> list[Chunk]:
        return self._filter_chunks("findings", "kind", kinds, path, document)

    def load_document(self, path: str) -> Document:
        """Parse `path`. The document is empty if the file is unreadable."""
        return try_load_document(self.page_cache, path)[0]

    def load_page(self, path: str) -> LoadedPage:
        return load_page(self.page_cache, path)

    def resolve_links(self, path: str, document: Document | None = None) -> Iterator[ResolvedLink]:
        """Yield each link of `path` with its line number, resolution and finding."""
        document = document or self.load_document(path)
        return self.resolve_selected_links(path, document, document.links)

    def resolve_links_to(
        self, target_path: str, path: str, document: Document | None = None
    ) -> Iterator[ResolvedLink]:
        """Like `resolve_links`, but yield only the links that resolve to `target_path`."""
        document = document or self.load_document(path)
        return self.resolve_selected_links(
            path, document, self._filter_links_to({target_path}, path, document)
        )

    def find_incoming_links(self, *paths: str) -> Iterator[IncomingLink]:
        """Yield the links from other pages that resolve to one of `paths`."""
        target_paths = set(paths)
        for path in self.list_linking_pages(*paths):
            document = self.load_document(path)
            for line, link in document.enumerate_link_lines(
                self._filter_links_to(target_paths, path, document)
            ):
                yield IncomingLink(path, line, link)

    def find_chunk_findings(
        self, chunk: Chunk, path: str, loaded_page: LoadedPage
    ) -> list[Finding]:
        """Return the findings in `chunk`. The first chunk also has the page-level findings."""
        document, page_findings = loaded_page
        findings = list(page_findings) if chunk.key == FIRST_CHUNK_KEY else []
        results = self.resolve_selected_links(path, document, document.get_chunk_links([chunk]))
        return findings + [
            finding for result in results if (finding := build_link_finding(path, result))
        ]

    def _list_pages_without_flag(self, flag: str, among: Collection[str] | None) -> list[str]:
        query = f"SELECT json_group_array(path) FROM pages WHERE {flag} = 0"
        if among is None:
            (paths_json,) = query_column(self.page_cache, f"{query} AND role = ?", PathRole.PAGE)
        else:
            query += f" AND +role = ? AND path {IN_JSON_LIST}"
            (paths_json,) = query_column(
                self.page_cache, query, PathRole.PAGE, json.dumps(list(among))
            )
        return sorted(json.loads(paths_json))

    def _filter_chunks(
        self, table: str, column: str, values: Iterable[str], path: str, document: Document
    ) -> list[Chunk]:
        """Return the chunks of `document`, except stored ones with no row that matches `values`."""
        if len(document.chunks) == 1:
            return document.chunks
        query = f"""SELECT chunk FROM pages JOIN chunks ON id = chunks.page WHERE path = ?
            AND NOT EXISTS (SELECT 1 FROM {table} AS other
                WHERE other.page = id AND other.chunk = chunks.chunk
                AND {column} {IN_JSON_LIST})"""
        excluded_keys = set(query_column(self.page_cache, query, path, json.dumps(list(values))))
        return [chunk for chunk in document.chunks if chunk.key not in excluded_keys]

    def resolve_selected_links(
        self, path: str, document: Document, links: list[Link]
    ) -> Iterator[ResolvedLink]:
        return resolve_document_links(self.resolver, self._get_anchors, path, document, links)

    def _filter_links_to(self, target_paths: set[str], path: str, document: Document) -> list[Link]:
        links = document.get_chunk_links(self.find_chunks_linking_to(target_paths, path, document))
        return [
            link for link in links if self.resolver.resolve_link(path, link).path in target_paths
        ]


def resolve_document_links(
    resolver: LinkResolver,
    get_anchors: Callable[[str], Anchors | None],
    path: str,
    document: Document,
    links: list[Link],
) -> Iterator[ResolvedLink]:
    """Resolve `links` of `document`, which is the page `path`, and check their fragments."""
    for line, link in document.enumerate_link_lines(links):
        target, fragment = split_destination(link.syntax, link.destination)
        resolved = resolver.resolve(path, link.syntax, target)
        finding = resolved.finding
        if fragment and not finding and resolved.path and (anchors := get_anchors(resolved.path)):
            ignore_punctuation = ignores_anchor_punctuation(link.syntax, resolver.dialect)
            if anchors.find_missing([fragment], ignore_punctuation=ignore_punctuation):
                finding = FindingKind.MISSING_HEADING
        yield ResolvedLink(line, link, resolved, finding)


def build_link_finding(path: str, result: ResolvedLink) -> Finding | None:
    line, link, resolved, kind = result
    if not kind:
        return None
    detail = link.destination.removesuffix("\\")
    if kind in _KINDS_WITH_TARGET_DETAIL:
        candidates = [resolved.path or "", *resolved.other_candidates[:3]]
        detail += f" -> {' or '.join(candidates)}"
    return Finding(kind, path, line, detail)
