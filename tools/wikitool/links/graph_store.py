"""The link graph's tables in the page cache, and the read-only views of them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from wikitool.core.paths import PathRole
from wikitool.core.text import fold_case, hash_bytes, hash_values, replace_surrogates
from wikitool.links.findings import try_load_document
from wikitool.links.resolver import PathIndex
from wikitool.markdown.anchors import Anchors, AnchorTargets
from wikitool.markdown.chunks import FIRST_CHUNK_KEY
from wikitool.storage.page_cache import IN_JSON_LIST, CacheSection, PageCache, query_column
from wikitool.storage.scan import PathProbe

_VERSION = 14  # increment when a parser or resolver change affects the stored rows
_PAGE_TABLES = ("details", "aliases")
# The last column of each table's primary key, after `page` and `chunk`.
KEY_COLUMNS = {"links": "target", "mentions": "key", "findings": "kind", "probes": "path"}
_CHUNK_TABLES = ("chunks", *KEY_COLUMNS)
WHERE_CHUNK = "WHERE page = ? AND chunk = ?"
# `files` has every path. `pages` has the pages, and the canvases, whose role is "attachment".
# `case_collisions` has each `folded` path hash that two paths have shared.
# `chunks` has the chunks of long pages except the first, which is parsed on every page read.
# A link with `has_heading_path` depends on its target's heading tree, not only on its anchors.
# A link is `generated` if, within its chunk, it occurs only in an index's generated block.
_SCHEMA = """
CREATE TABLE files (path TEXT PRIMARY KEY, stamp INTEGER, key TEXT, folded INTEGER,
    is_unparsed INTEGER) WITHOUT ROWID;
CREATE INDEX files_by_key ON files (key);
CREATE INDEX files_by_stamp ON files (stamp);
CREATE INDEX files_by_folded ON files (folded);
CREATE INDEX files_unparsed ON files (path) WHERE is_unparsed;
CREATE TABLE case_collisions (folded INTEGER PRIMARY KEY);
CREATE TABLE pages (id INTEGER PRIMARY KEY, path TEXT UNIQUE, role TEXT, hash INTEGER,
    wikilinks INTEGER, other_links INTEGER,
    is_linked INTEGER, is_listed INTEGER);
CREATE INDEX pages_by_role ON pages (role, is_listed);
CREATE TABLE details (page INTEGER PRIMARY KEY, metadata TEXT, anchors TEXT);
CREATE TABLE aliases (page INTEGER, name TEXT, PRIMARY KEY (page, name)) WITHOUT ROWID;
CREATE INDEX aliases_by_name ON aliases (name);
CREATE TABLE chunks (page INTEGER, chunk INTEGER, summary TEXT, PRIMARY KEY (page, chunk))
    WITHOUT ROWID;
CREATE TABLE links (page INTEGER, chunk INTEGER, target TEXT, role TEXT, has_fragment INTEGER,
    has_heading_path INTEGER, generated INTEGER, PRIMARY KEY (page, chunk, target)) WITHOUT ROWID;
CREATE INDEX links_by_target ON links (target, role, generated);
CREATE TABLE mentions (page INTEGER, chunk INTEGER, key TEXT, PRIMARY KEY (page, chunk, key))
    WITHOUT ROWID;
CREATE INDEX mentions_by_key ON mentions (key);
CREATE TABLE findings (page INTEGER, chunk INTEGER, kind TEXT, count INTEGER,
    PRIMARY KEY (page, chunk, kind)) WITHOUT ROWID;
CREATE INDEX findings_by_kind ON findings (kind, page, count);
CREATE TABLE probes (page INTEGER, chunk INTEGER, path TEXT, found INTEGER,
    PRIMARY KEY (page, chunk, path)) WITHOUT ROWID;
CREATE INDEX probes_by_path ON probes (path, found)
"""
_MAX_CACHED_LOOKUPS = 10_000
IS_PAGE = f"pages.role != '{PathRole.ATTACHMENT}'"


class PageMetadata(NamedTuple):
    hash: int
    title: str
    summary: str
    aliases: list[str]
    role: PathRole


class ChunkSummary(NamedTuple):
    """The stored data of a chunk, which lets an update skip parsing it."""

    context_hash: int  # of the inputs, other than its text, that the chunk's rows depend on
    wikilinks: int
    other_links: int
    anchor_targets: AnchorTargets


def prepare_graph_tables(page_cache: PageCache) -> None:
    # A link into an unscanned directory is resolved by a probe, and any other by the scan.
    version = (
        _VERSION,
        page_cache.dialect,
        sorted(page_cache.scan.unscanned_directories),
        hash_values(*sorted(page_cache.sparse_excluded)),
    )
    tables = ("files", "case_collisions", "pages", *_PAGE_TABLES, *_CHUNK_TABLES)
    page_cache.prepare_section(CacheSection("graph", version, tables, _SCHEMA))


def hash_folded_path(path: str) -> int:
    return hash_bytes(fold_case(path).encode(errors="replace"))


def get_page_ids(page_cache: PageCache, paths: Collection[str]) -> dict[str, int]:
    query = f"SELECT path, id FROM pages WHERE path {IN_JSON_LIST}"
    return dict(page_cache.db.execute(query, (json.dumps(list(paths)),)))


def load_chunk_summaries(
    page_cache: PageCache, paths: Collection[str]
) -> dict[str, dict[int, ChunkSummary]]:
    """Return the summaries of the long pages in `paths`, by path and chunk key."""
    query = (
        f"SELECT path, chunk, summary FROM pages JOIN chunks ON id = page WHERE path {IN_JSON_LIST}"
    )
    summaries: dict[str, dict[int, ChunkSummary]] = defaultdict(dict)
    for path, key, serialized in page_cache.db.execute(query, (json.dumps(list(paths)),)):
        context_hash, wikilinks, other_links, anchor_targets = json.loads(serialized)
        summaries[path][key] = ChunkSummary(
            context_hash, wikilinks, other_links, AnchorTargets(*anchor_targets)
        )
    return summaries


def delete_chunks(
    page_cache: PageCache, unchanged_chunks: Mapping[str, Collection[int]]
) -> set[str]:
    """Delete the rows of the pages in `unchanged_chunks`, except those of the listed chunks.

    The rows of a first chunk stay, to be updated in place. Return the link targets of the
    deleted and first chunks.
    """
    db, ids = page_cache.db, get_page_ids(page_cache, unchanged_chunks)
    id_parameters = (json.dumps(list(ids.values())),)
    first_chunks = [(page, FIRST_CHUNK_KEY) for page in ids.values()]
    query = f"SELECT path, page, chunk FROM pages JOIN chunks ON id = page WHERE id {IN_JSON_LIST}"
    stale_chunks = [
        (page, key)
        for path, page, key in db.execute(query, id_parameters)
        if key not in unchanged_chunks[path]
    ]
    targets = set()
    for chunk in first_chunks + stale_chunks:
        targets.update(query_column(page_cache, f"SELECT target FROM links {WHERE_CHUNK}", *chunk))
    for table in _CHUNK_TABLES:
        db.executemany(f"DELETE FROM {table} {WHERE_CHUNK}", stale_chunks)
    for table in _PAGE_TABLES:
        db.execute(f"DELETE FROM {table} WHERE page {IN_JSON_LIST}", id_parameters)
    return targets


def delete_pages(page_cache: PageCache, paths: Collection[str]) -> None:
    """Delete the rows that `delete_chunks` left for `paths`."""
    id_parameters = (json.dumps(list(get_page_ids(page_cache, paths).values())),)
    for table in KEY_COLUMNS:
        page_cache.db.execute(f"DELETE FROM {table} WHERE page {IN_JSON_LIST}", id_parameters)
    page_cache.db.execute(f"DELETE FROM pages WHERE id {IN_JSON_LIST}", id_parameters)


def update_incoming_flags(page_cache: PageCache, paths: Collection[str]) -> None:
    """Recompute `is_linked` and `is_listed` for `paths`, which saves lint a query per page."""
    format_condition = "EXISTS (SELECT 1 FROM links WHERE target = path AND {})".format
    in_index = f"links.role = '{PathRole.INDEX}'"
    is_manual = f"links.role != '{PathRole.LOG}' AND NOT generated AND page != id"
    update = f"""UPDATE pages SET
        is_linked = {format_condition(is_manual)},
        is_listed = {format_condition(in_index)}
        WHERE path {IN_JSON_LIST}"""
    page_cache.db.execute(update, (json.dumps(list(paths)),))


def load_anchor_names(page_cache: PageCache, path: str) -> str | None:
    """Return the newline-separated anchors of `path`, or None if it is not a page."""
    query = f"SELECT anchors FROM pages JOIN details ON id = page WHERE path = ? AND {IS_PAGE}"
    return next(iter(query_column(page_cache, query, path)), None)


def load_anchors(page_cache: PageCache, path: str) -> Anchors | None:
    names = load_anchor_names(page_cache, path)
    if names is None:
        return None
    load_document = cache(lambda: try_load_document(page_cache, path)[0])
    return Anchors(names.splitlines(), lambda fragment: load_document().resolve_heading(fragment))


class PageMetadataMap(Mapping[str, PageMetadata]):
    """Metadata by page path. Each lookup is a query, so use `LinkGraph` for bulk access."""

    _QUERY = f"SELECT path, metadata FROM pages JOIN details ON id = page WHERE {IS_PAGE}"

    def __init__(self, page_cache: PageCache) -> None:
        self._page_cache = page_cache

    def __getitem__(self, path: str) -> PageMetadata:
        for _, serialized in self._page_cache.db.execute(
            f"{self._QUERY} AND path = ?", (replace_surrogates(path),)
        ):
            return _parse_metadata(serialized)
        raise KeyError(path)

    def __contains__(self, path: object) -> bool:
        query = f"SELECT 1 FROM pages WHERE path = ? AND {IS_PAGE}"
        return bool(query_column(self._page_cache, query, replace_surrogates(str(path))))

    def __iter__(self) -> Iterator[str]:
        return iter(
            query_column(self._page_cache, f"SELECT path FROM pages WHERE {IS_PAGE} ORDER BY path")
        )

    def __len__(self) -> int:
        return int(query_column(self._page_cache, f"SELECT count(*) FROM pages WHERE {IS_PAGE}")[0])


class CachedPathIndex(PathIndex):
    """A `PathIndex` that queries the page cache instead of building an index in memory."""

    def __init__(self, page_cache: PageCache) -> None:
        paths, excluded = page_cache.paths, page_cache.sparse_excluded
        super().__init__(paths | excluded if excluded else paths)
        self._sparse_index = PathIndex(page_cache.sparse_excluded)
        self._page_cache = page_cache
        self._query_cached = lru_cache(_MAX_CACHED_LOOKUPS)(
            lambda query, name: query_column(page_cache, query, replace_surrogates(name))
        )

    def find_by_key(self, key: str) -> list[str]:
        paths = self._query_cached("SELECT path FROM files WHERE key = ?", key)
        return sorted(paths + self._sparse_index.find_by_key(key))

    def find_ignoring_case(self, path: str) -> list[str]:
        query = "SELECT path FROM files WHERE folded = ?"
        paths = query_column(self._page_cache, query, hash_folded_path(path))
        return sorted(paths + self._sparse_index.find_ignoring_case(path))

    def find_by_alias(self, name: str) -> list[str]:
        return self._query_cached(
            "SELECT path FROM aliases JOIN pages ON id = page WHERE name = ?", name
        )

    def probe_path(self, path: str) -> PathProbe | None:
        return self._page_cache.scan.probe_path(path)


def serialize_metadata(metadata: PageMetadata) -> str:
    return json.dumps(
        [metadata.hash, metadata.title, metadata.summary, metadata.aliases, metadata.role]
    )


def _parse_metadata(serialized: str) -> PageMetadata:
    content_hash, title, summary, aliases, role = json.loads(serialized)
    return PageMetadata(content_hash, title, summary, aliases, PathRole(role))
