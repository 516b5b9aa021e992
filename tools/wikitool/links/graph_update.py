"""Updates the link graph incrementally, parsing only the chunks that a change could affect."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from wikitool.core.paths import INDEX_START_MARKER, PathRole, get_path_role
from wikitool.core.terminal import track_progress
from wikitool.core.text import hash_bytes, hash_values
from wikitool.links.findings import (
    FindingKind,
    list_cited_names,
    list_front_matter_file_names,
    load_page,
)
from wikitool.links.graph_store import (
    KEY_COLUMNS,
    WHERE_CHUNK,
    CachedPathIndex,
    ChunkSummary,
    PageMetadata,
    PageMetadataMap,
    delete_chunks,
    delete_pages,
    get_page_ids,
    hash_folded_path,
    load_anchor_names,
    load_anchors,
    load_chunk_summaries,
    prepare_graph_tables,
    serialize_metadata,
    update_incoming_flags,
)
from wikitool.links.resolver import (
    LinkResolver,
    get_link_keys,
    get_name_key,
    get_path_key,
    normalize_name,
)
from wikitool.markdown.anchors import AnchorTargets, ignores_anchor_punctuation
from wikitool.markdown.chunks import FIRST_CHUNK_KEY, Chunk
from wikitool.markdown.document import CANVAS_SUFFIX, Document
from wikitool.markdown.frontmatter import get_page_summary, get_page_title
from wikitool.markdown.links import LinkSyntax, group_by_target
from wikitool.storage.page_cache import IN_JSON_LIST, PageCache, query_column

_INDEX_END_MARKER = b"<!-- wikitool index: end"
_NO_ANCHOR_TARGETS = AnchorTargets([], [])
_MAX_BUFFERED_ROWS = 20_000
_MAX_CACHED_ANCHOR_PAGES = 2000
_UPSERT_PAGE = """INSERT INTO pages VALUES (NULL, ?1, ?2, ?3, ?4, ?5, 0, 0)
    ON CONFLICT (path) DO UPDATE SET role = ?2, hash = ?3, wikilinks = ?4, other_links = ?5"""

type Row = tuple[object, ...]


class UnresolvedLink(NamedTuple):
    """The links of one chunk that have the same `syntax` and `target`, before resolution."""

    syntax: LinkSyntax
    target: str
    fragments: str  # one for each link, joined by NUL, which takes far less memory than a list
    generated: bool = False


class ParsedPage(NamedTuple):
    """A page whose links are resolved once all paths, aliases and anchors are stored."""

    metadata: PageMetadata
    anchors: str  # newline-separated
    finding_kinds: list[FindingKind]
    file_names: list[str]  # in its front matter; `mv` reports them
    summaries: dict[int, ChunkSummary]  # by chunk key
    links_by_chunk: dict[int, list[UnresolvedLink]]  # by chunk key, for the chunks that were parsed


class GraphUpdate(NamedTuple):
    unchanged_chunks: dict[str, set[int]]  # chunk keys, for each parsed or deleted page
    targets: set[str]  # the old and new link targets of those pages' other chunks


class GraphUpdater:
    """Synchronizes the graph tables with the file scan."""

    def __init__(self, page_cache: PageCache) -> None:
        self._page_cache = page_cache
        self._db = page_cache.db
        self._parsed_pages: dict[str, ParsedPage] = {}

    def run(self) -> GraphUpdate:
        page_cache = self._page_cache
        prepare_graph_tables(page_cache)
        is_initial_build = not query_column(page_cache, "SELECT 1 FROM pages LIMIT 1")
        changed, removed = page_cache.refresh_signatures("files", bool, every_path=True)
        modified = query_column(
            page_cache, f"SELECT path FROM files WHERE path {IN_JSON_LIST}", json.dumps(changed)
        )
        self._parse_pages({path: set() for path in changed if self._can_contain_links(path)})
        self._update_file_rows(changed, removed)
        # A page that has become a directory counts as deleted.
        deleted = {*removed, *modified}.difference(self._parsed_pages)
        if not is_initial_build:
            stale = self._find_stale_chunks({*changed}.difference(modified).union(removed), deleted)
            self._parse_pages(
                {
                    path: keys
                    for path, keys in stale.items()
                    if self._has_unparsed_chunk(path, keys, deleted)
                }
            )
        unchanged_chunks = {path: set[int]() for path in deleted}
        unchanged_chunks |= {
            path: parsed.summaries.keys() - parsed.links_by_chunk
            for path, parsed in self._parsed_pages.items()
        }
        if not unchanged_chunks:
            return GraphUpdate({}, set())
        targets = delete_chunks(page_cache, unchanged_chunks)
        delete_pages(page_cache, deleted)
        targets |= _GraphWriter(page_cache).write_pages(self._parsed_pages)
        update_incoming_flags(page_cache, targets.union(unchanged_chunks))
        return GraphUpdate(unchanged_chunks, targets)

    def _update_file_rows(self, changed: list[str], removed: list[str]) -> None:
        signatures = self._page_cache.scan.all_signatures
        content_signatures = self._page_cache.signatures
        rows = (
            (
                path,
                signatures[path],
                get_name_key(path),
                hash_folded_path(path),
                path in content_signatures and path not in self._parsed_pages,
            )
            for path in changed
        )
        self._db.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)
        self._db.executemany("DELETE FROM files WHERE path = ?", [(path,) for path in removed])
        collision_query = f"""SELECT new.folded FROM files AS new JOIN files AS other USING (folded)
            WHERE new.path {IN_JSON_LIST} AND other.path != new.path"""
        self._db.execute(
            f"INSERT OR IGNORE INTO case_collisions {collision_query}", (json.dumps(changed),)
        )

    def _can_contain_links(self, path: str) -> bool:
        workspace = self._page_cache.workspace
        if path not in self._page_cache.signatures:
            return False
        if path.endswith(CANVAS_SUFFIX):
            return get_path_role(path, self._page_cache.dialect.directories) is PathRole.ATTACHMENT
        return workspace.is_page(path)

    def _parse_pages(self, stale: dict[str, set[int]]) -> None:
        """Parse the new chunks of each page in `stale`, and those whose keys it lists."""
        summaries = load_chunk_summaries(self._page_cache, stale)
        for path in track_progress(sorted(stale), "Reading pages"):
            cached_summaries = summaries.pop(path, {})
            valid_summaries = {
                key: summary for key, summary in cached_summaries.items() if key not in stale[path]
            }
            self._parsed_pages[path] = _parse_page(self._page_cache, path, valid_summaries)

    def _has_unparsed_chunk(self, path: str, keys: set[int], deleted: set[str]) -> bool:
        """Return whether `path` still has a chunk in `keys` that this update has not parsed."""
        parsed = self._parsed_pages.get(path)
        if not parsed:
            return path not in deleted
        return any(key in parsed.summaries and key not in parsed.links_by_chunk for key in keys)

    def _find_stale_chunks(
        self, added_or_removed: set[str], deleted: set[str]
    ) -> dict[str, set[int]]:
        """Return the chunks whose links may resolve differently. The tables have the old state."""
        old_metadata = PageMetadataMap(self._page_cache)
        names = set(added_or_removed)
        changed_anchor_paths = []
        for path in (*self._parsed_pages, *deleted):
            parsed = self._parsed_pages.get(path)
            metadata = parsed.metadata if parsed else None
            names |= _get_alias_keys(old_metadata.get(path)) ^ _get_alias_keys(metadata)
            old_anchors = load_anchor_names(self._page_cache, path)
            if parsed and old_anchors not in (None, parsed.anchors):
                changed_anchor_paths.append(path)
        stale = defaultdict(set)
        for path, key in (
            *self._query_chunks("mentions", "key", get_link_keys(names)),
            *self._query_chunks("links", "has_fragment AND target", changed_anchor_paths),
            *self._query_chunks("links", "has_heading_path AND target", self._parsed_pages),
            *self._query_chunks("probes", "probes.path", self._find_outdated_probes()),
        ):
            stale[path].add(key)
        return stale

    def _query_chunks(
        self, table: str, column: str, values: Iterable[str]
    ) -> list[tuple[str, int]]:
        query = f"SELECT pages.path, chunk FROM {table} JOIN pages ON id = page"
        rows = self._db.execute(
            f"{query} WHERE {column} {IN_JSON_LIST}", (json.dumps(list(values)),)
        )
        return rows.fetchall()

    def _find_outdated_probes(self) -> list[str]:
        probes = self._db.execute("SELECT DISTINCT path, found FROM probes").fetchall()
        return [path for path, existed in probes if self._page_cache.scan.has_path(path) != existed]


class _GraphWriter:
    """Resolves the links of parsed pages and writes their rows."""

    def __init__(self, page_cache: PageCache) -> None:
        self._page_cache = page_cache
        self._resolver = LinkResolver(CachedPathIndex(page_cache), page_cache.dialect)
        self._rows: dict[str, list[Row]] = defaultdict(list)  # by table
        self._existing_page_ids: set[int] = set()
        self._get_anchors = lru_cache(_MAX_CACHED_ANCHOR_PAGES)(
            lambda path: load_anchors(page_cache, path)
        )

    def write_pages(self, pages: dict[str, ParsedPage]) -> set[str]:
        """Write the rows of `pages`, and return the link targets of their parsed chunks."""
        self._existing_page_ids = set(get_page_ids(self._page_cache, pages).values())
        self._page_cache.db.executemany(
            _UPSERT_PAGE, map(_build_page_row, pages, pages.values(), strict=True)
        )
        ids = get_page_ids(self._page_cache, pages)
        for path, parsed in pages.items():
            self._add_page(ids[path], parsed)
        self._flush_rows()  # resolution queries the aliases and anchors
        targets: set[str] = set()
        for path, parsed in pages.items():
            for key in parsed.links_by_chunk:
                targets |= self._add_chunk(ids[path], key, path, parsed)
                if len(self._rows["mentions"]) >= _MAX_BUFFERED_ROWS:
                    self._flush_rows()
        self._flush_rows()
        return targets

    def _add_page(self, page: int, parsed: ParsedPage) -> None:
        self._rows["details"].append((page, serialize_metadata(parsed.metadata), parsed.anchors))
        self._rows["aliases"] += [(page, name) for name in _get_alias_keys(parsed.metadata)]
        self._rows["chunks"] += [
            (page, key, json.dumps(parsed.summaries[key]))
            for key in parsed.links_by_chunk
            if key != FIRST_CHUNK_KEY
        ]

    def _add_chunk(self, page: int, key: int, path: str, parsed: ParsedPage) -> set[str]:
        findings: dict[FindingKind, int] = defaultdict(int)
        mentions: set[str] = set()
        if key == FIRST_CHUNK_KEY:
            findings.update(dict.fromkeys(parsed.finding_kinds, 1))
            mentions.update(map(get_name_key, parsed.file_names))
        targets, manual_targets, fragment_targets, probes = set(), set(), set(), set()
        heading_path_targets = set()
        for unresolved in parsed.links_by_chunk[key]:
            target_path, finding, _, probe, literal_path = self._resolver.resolve(
                path, unresolved.syntax, unresolved.target
            )
            mentions.add(
                get_path_key(literal_path) if literal_path else get_name_key(unresolved.target)
            )
            if probe:
                probes.add(probe)
            if finding:
                findings[finding] += unresolved.fragments.count("\0") + 1
            if not target_path:
                continue
            targets.add(target_path)
            if not unresolved.generated:
                manual_targets.add(target_path)
            if not finding and unresolved.fragments.strip("\0"):
                fragment_targets.add(target_path)
                if "#" in unresolved.fragments:
                    heading_path_targets.add(target_path)
                findings[FindingKind.MISSING_HEADING] += self._count_missing_headings(
                    target_path, unresolved
                )
        role = parsed.metadata.role.value
        links = [
            (
                target_path,
                role,
                target_path in fragment_targets,
                target_path in heading_path_targets,
                target_path not in manual_targets,
            )
            for target_path in targets
        ]
        counts = [(kind.value, count) for kind, count in findings.items() if count]
        self._replace_chunk_rows("links", page, key, links)
        self._replace_chunk_rows("mentions", page, key, zip(mentions))
        self._replace_chunk_rows("findings", page, key, counts)
        self._replace_chunk_rows("probes", page, key, probes)
        return targets

    def _replace_chunk_rows(self, table: str, page: int, key: int, values: Iterable[Row]) -> None:
        """Write only the rows that differ, as an edit leaves most rows of a page unchanged."""
        rows = [(page, key, *row) for row in values]
        if key != FIRST_CHUNK_KEY or page not in self._existing_page_ids:
            self._rows[table] += rows
            return
        db = self._page_cache.db
        old_rows = set(db.execute(f"SELECT * FROM {table} {WHERE_CHUNK}", (page, key)))
        deletion = f"DELETE FROM {table} {WHERE_CHUNK} AND {KEY_COLUMNS[table]} = ?"
        db.executemany(deletion, [row[:3] for row in old_rows.difference(rows)])
        self._rows[table] += [row for row in rows if row not in old_rows]

    def _count_missing_headings(self, target: str, unresolved: UnresolvedLink) -> int:
        anchors = self._get_anchors(target)
        if anchors is None:
            return 0
        ignore_punctuation = ignores_anchor_punctuation(unresolved.syntax, self._page_cache.dialect)
        fragments = unresolved.fragments.split("\0")
        return len(anchors.find_missing(fragments, ignore_punctuation=ignore_punctuation))

    def _flush_rows(self) -> None:
        for table, rows in self._rows.items():
            if rows:
                placeholders = ", ".join("?" for _ in rows[0])
                self._page_cache.db.executemany(
                    f"INSERT INTO {table} VALUES ({placeholders})", rows
                )
        self._rows.clear()


def _parse_page(
    page_cache: PageCache, path: str, cached_summaries: Mapping[int, ChunkSummary]
) -> ParsedPage:
    """Parse the page at `path`, except the chunks whose `cached_summaries` are still valid."""
    document, findings = load_page(page_cache, path)
    role = get_path_role(path, page_cache.dialect.directories, text=document.data)
    generated = find_generated_block(document) if role is PathRole.INDEX else range(0)
    summaries, links_by_chunk = {}, {}
    for chunk in document.chunks:
        chunk_block = _intersect_chunk(generated, chunk)
        context_hash = 0 if chunk.key == FIRST_CHUNK_KEY else hash_values(role, chunk_block)
        if (cached := cached_summaries.get(chunk.key)) and cached.context_hash == context_hash:
            summaries[chunk.key] = cached
            continue
        summaries[chunk.key], links_by_chunk[chunk.key] = _parse_chunk(
            document, chunk, chunk_block, context_hash
        )
        cited_names = list_cited_names(document, page_cache.workspace.sources_directory, chunk)
        links_by_chunk[chunk.key] += [
            UnresolvedLink(LinkSyntax.CITATION, name, "") for name in set(cited_names)
        ]
        chunk.clear_cache()
    metadata = PageMetadata(
        hash=hash_bytes(document.data),
        title=get_page_title(document.front_matter, document.data, path),
        summary=get_page_summary(document.front_matter),
        aliases=document.front_matter.get_list("aliases", "alias"),
        role=role,
    )
    anchors = document.list_anchor_names([summary.anchor_targets for summary in summaries.values()])
    # The first chunk's summary is not stored, so its anchors would only take memory.
    summaries[FIRST_CHUNK_KEY] = summaries[FIRST_CHUNK_KEY]._replace(
        anchor_targets=_NO_ANCHOR_TARGETS
    )
    kinds = [finding.kind for finding in findings]
    return ParsedPage(
        metadata,
        "\n".join(anchors),
        kinds,
        list_front_matter_file_names(document),
        summaries,
        links_by_chunk,
    )


def _parse_chunk(
    document: Document, chunk: Chunk, generated: range, context_hash: int
) -> tuple[ChunkSummary, list[UnresolvedLink]]:
    targets, anchor_targets = document.summarize_chunk(chunk)
    manual_targets = targets
    if len(generated) == chunk.end - chunk.start and chunk.key != FIRST_CHUNK_KEY:
        manual_targets = {}
    elif generated:
        links = document.get_chunk_links([chunk])
        manual_targets = group_by_target(
            link for link in links if link.start - chunk.start not in generated
        )
    unresolved_links = []
    wikilinks = other_links = 0
    for target_key, fragments in targets.items():
        syntax, target = target_key
        unresolved_links.append(
            UnresolvedLink(syntax, target, "\0".join(fragments), target_key not in manual_targets)
        )
        if syntax is LinkSyntax.WIKILINK:
            wikilinks += len(fragments)
        else:
            other_links += len(fragments)
    return ChunkSummary(context_hash, wikilinks, other_links, anchor_targets), unresolved_links


def find_generated_block(index: Document) -> range:
    """Return the byte offsets of the block that the `index` command maintains."""
    start = index.find_line_outside_code(INDEX_START_MARKER)
    return range(0) if start is None else range(start, index.data.find(_INDEX_END_MARKER, start))


def _intersect_chunk(span: range, chunk: Chunk) -> range:
    """Return the part of `span` within `chunk`, relative to the start of `chunk`."""
    start, stop = max(span.start, chunk.start), min(span.stop, chunk.end)
    return range(start - chunk.start, stop - chunk.start) if start < stop else range(0)


def _get_alias_keys(metadata: PageMetadata | None) -> set[str]:
    if not metadata or metadata.role is PathRole.ATTACHMENT:
        return set()
    return {normalize_name(name) for name in (metadata.title, *metadata.aliases)}


def _build_page_row(path: str, parsed: ParsedPage) -> Row:
    wikilinks = sum(summary.wikilinks for summary in parsed.summaries.values())
    other_links = sum(summary.other_links for summary in parsed.summaries.values())
    return path, parsed.metadata.role.value, parsed.metadata.hash, wikilinks, other_links
