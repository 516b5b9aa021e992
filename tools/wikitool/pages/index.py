"""Updates the index pages so that every page is listed and all hand-written text is preserved.

Only generated entries and headings are changed. The state store records which text was
generated. The page cache only lets unchanged entries and indexes be skipped.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import PathRole
from wikitool.core.text import (
    escape_unprintable,
    hash_bytes,
    hash_values,
    normalize_carriage_returns,
)
from wikitool.git.objects import ObjectReader
from wikitool.git.status import diff_worktree, list_sparse_excluded
from wikitool.links.graph import LinkGraph
from wikitool.links.index_locator import IndexLocator
from wikitool.links.resolver import LinkResolver, PathIndex
from wikitool.markdown.frontmatter import get_page_summary, get_page_title, parse_front_matter
from wikitool.markdown.links import Flavor, LinkSyntax
from wikitool.pages.index_document import (
    EntryText,
    IndexDocument,
    IndexEntry,
    IndexTable,
    build_entry_text,
    format_index_entry,
    get_index_heading,
    has_conflict_across_markers,
    merge_generated_blocks,
    normalize_heading,
    parse_index_entry,
)
from wikitool.storage.files import FileChange
from wikitool.storage.page_cache import CacheSection, PageCache, query_column
from wikitool.storage.state_keys import GENERATED_INDEX_TEXT
from wikitool.storage.state_store import StateStore
from wikitool.storage.workspace import Workspace

# Each generated line, with the hash that its page had when the line was last checked.
_SCHEMA = """
CREATE TABLE index_lines (index_path TEXT, line TEXT, page TEXT, page_hash INTEGER,
    PRIMARY KEY (index_path, page, line)) WITHOUT ROWID
"""
_CACHE_SECTION = CacheSection("index", 2, ("index_lines",), _SCHEMA)
_LINES_WITH_PAGES = "index_lines LEFT JOIN pages ON path = page"
_INDEX_HASHES_KEY = "index hashes"
_CONFLICT_MARKER = re.compile(r"<{7} |={7}\s*\Z|>{7} ")
_INDENTED_LINE = re.compile(r"\s+\S")

type GeneratedText = EntryText | str  # the text of an entry, or a heading


class IndexUpdate(NamedTuple):
    changes: dict[str, FileChange]
    added: list[str]


class IndexContext(NamedTuple):
    """The inputs that the updates of all indexes share."""

    graph: LinkGraph
    store: StateStore
    locator: IndexLocator
    frozen_resolver: LinkResolver  # resolves to omitted files, and those outside a sparse checkout
    manually_listed: set[str]  # the pages that an index links to outside its generated block


def plan_index_update(graph: LinkGraph, store: StateStore, omitted_paths: set[str]) -> IndexUpdate:
    """Return the index changes that add unlisted pages, and refresh or delete stale entries.

    No entry of `omitted_paths` is added, refreshed or deleted.
    """
    workspace, page_cache, locator = graph.workspace, graph.page_cache, IndexLocator(graph)
    _migrate_cached_hashes(page_cache, store)
    page_cache.prepare_section(_CACHE_SECTION)
    added = [page for page in locator.find_unlisted_pages() if page not in omitted_paths]
    contents = {index: workspace.read_page(index) for index in locator.indexes}
    manually_listed = graph.get_link_targets(
        graph.list_by_role(PathRole.INDEX), exclude_generated=True
    )
    context_hash = hash_values(
        *locator.indexes,
        *sorted(manually_listed),
        *workspace.private_files.list_paths(),
        sorted(omitted_paths),
    )

    def hash_index(data: bytes) -> int:
        """While this hash is unchanged, only the entries of changed pages can be stale."""
        return hash_values(context_hash, hash_bytes(data))

    cached_hashes = page_cache.get_value(_INDEX_HASHES_KEY) or {}
    outdated = {
        index for index in contents if cached_hashes.get(index) != hash_index(contents[index])
    }
    query = f"SELECT DISTINCT index_path FROM {_LINES_WITH_PAGES} WHERE hash IS NOT page_hash"
    outdated |= contents.keys() & query_column(page_cache, query)
    if not (outdated or added):
        return IndexUpdate({}, [])
    frozen_paths = [*list_sparse_excluded(workspace.repo), *omitted_paths - contents.keys()]
    frozen_resolver = LinkResolver(PathIndex(frozen_paths), page_cache.dialect)
    context = IndexContext(graph, store, locator, frozen_resolver, manually_listed)
    new_contents = _update_indexes(context, contents, outdated, added)
    hashes = {index: hash_index(data) for index, data in (contents | new_contents).items()}
    page_cache.put_value(_INDEX_HASHES_KEY, hashes)
    changes = {
        workspace.resolve_symlinks(index): FileChange(contents.get(index), data)
        for index, data in new_contents.items()
        if data != contents.get(index, b"")
    }
    return IndexUpdate(changes, added)


class _GeneratedTextHistory:
    """Distinguishes the generated text of one index from hand-written text."""

    def __init__(self, workspace: Workspace, store: StateStore, index: str) -> None:
        self._workspace = workspace
        self._store = store
        self._index = index
        self._hashes = set(GENERATED_INDEX_TEXT.get(store) or ())

    def was_generated_here(self, text: GeneratedText) -> bool:
        return self._hash_text(text) in self._hashes

    def was_generated(self, text: GeneratedText) -> bool:
        """Also recognize text that another clone generated for the index's last commit."""
        return self.was_generated_here(text) or text in self._committed_texts

    def record_texts(self, texts: Iterable[GeneratedText]) -> None:
        if new_hashes := set(map(self._hash_text, texts)) - self._hashes:
            _store_hashes(self._store, new_hashes)

    def _hash_text(self, text: GeneratedText) -> int:
        """The hashed string is a stored format."""
        if isinstance(text, EntryText):
            text = f"Words(label={text.label!r}, rest={text.suffix!r})"
        return hash_values(self._index, text)

    @cached_property
    def _committed_texts(self) -> set[GeneratedText]:
        workspace, repo = self._workspace, self._workspace.repo
        commit = repo.find_last_commit(workspace.wiki_paths.to_repo_path(self._index))
        texts: set[GeneratedText] = set()
        if not commit:
            return texts
        with ObjectReader(repo) as objects:
            for page, blob in diff_worktree(repo, commit, files=()).items():
                if not (blob and workspace.is_page(page)):
                    continue
                data = normalize_carriage_returns(objects.read(blob))
                front_matter = parse_front_matter(data)
                title = get_page_title(front_matter, data, page)
                texts.add(get_index_heading(self._index, page))
                for syntax in (LinkSyntax.WIKILINK, LinkSyntax.INLINE):
                    texts.add(build_entry_text(syntax, title, get_page_summary(front_matter)))
        return texts


class _EntryCache:
    """The generated lines of one index whose pages are unchanged, so they need no check."""

    def __init__(self, page_cache: PageCache, index: str) -> None:
        self._db = page_cache.db
        self._index = index
        query = (
            f"SELECT line, page, hash IS page_hash FROM {_LINES_WITH_PAGES} WHERE index_path = ?"
        )
        self._rows = self._db.execute(query, (index,)).fetchall()
        self.pages_by_line: dict[str, str] = {
            line: page for line, page, is_current in self._rows if is_current
        }

    def save_lines(self, pages_by_line: Mapping[str, str]) -> None:
        self._db.executemany(
            "DELETE FROM index_lines WHERE index_path = ? AND line = ? AND page = ?",
            [
                (self._index, line, page)
                for line, page, is_current in self._rows
                if not (is_current and line in pages_by_line)
            ],
        )
        self._db.executemany(
            "INSERT INTO index_lines SELECT ?, ?, path, hash FROM pages WHERE path = ?",
            [
                (self._index, *row)
                for row in pages_by_line.items()
                if row[0] not in self.pages_by_line
            ],
        )


class _IndexUpdater:
    """Updates one index. Call `refresh_entries`, then `add_pages`, then `finish_update`."""

    def __init__(self, context: IndexContext, index: str, data: bytes) -> None:
        self._context = context
        self._graph = context.graph
        self._private_files = context.graph.workspace.private_files
        self._index = index
        self._history = _GeneratedTextHistory(context.graph.workspace, context.store, index)
        self._cache = _EntryCache(context.graph.page_cache, index)
        self._document = IndexDocument(index, merge_generated_blocks(data))
        self._pages_by_line: dict[str, str] = {}  # the generated lines of the result
        self._generated_texts: set[GeneratedText] = set()
        self._listed_pages: set[str] = set()
        self.misplaced_pages: list[str] = []  # their entries were deleted, to be added elsewhere

    def refresh_entries(self) -> None:
        """Regenerate the entries of changed pages, and delete the obsolete entries."""
        document = self._document
        obsolete_rows, generated_rows, heading = set(), set(document.headings), ""
        for row in range(len(document.lines)):
            if row == document.block.start:
                heading = ""
            heading = document.headings.get(row, heading)
            page = self._claim_entry(row)
            if page is None:
                continue
            generated_rows.add(row)
            if self._should_keep(row, page, heading):
                self._refresh_entry(row, page)
            else:
                obsolete_rows.add(row)
        obsolete_rows |= self._find_resolved_conflict_markers(generated_rows)
        document.delete_lines(obsolete_rows | self._find_emptied_sections(obsolete_rows))

    def add_pages(self, pages: Iterable[str]) -> None:
        has_label_first = self._graph.page_cache.dialect.flavor is Flavor.GITHUB_WIKI
        use_wikilinks = not has_label_first and self._graph.prefers_wikilinks()
        curated_rows = self._document.find_curated_sections(self._resolve_entry)
        lines_by_heading = defaultdict(list)
        # The key is normalized, since two directories may differ only in letter case.
        sections: dict[str, tuple[str, IndexTable | None]] = {}
        for page in sorted(set(pages) - self._listed_pages):
            fits_wikilink = use_wikilinks and set(page).isdisjoint("#|[]^")
            syntax = LinkSyntax.WIKILINK if fits_wikilink else LinkSyntax.INLINE
            heading = get_index_heading(self._index, page)
            key = normalize_heading(heading)
            if key not in sections:
                heading = self._document.choose_heading(heading, curated_rows)
                sections[key] = heading, self._document.find_section_table(heading)
            heading, table = sections[key]
            lines_by_heading[heading].append(self._generate_line(page, syntax, table))
        self._document.add_entries(lines_by_heading, self._pages_by_line)
        self._generated_texts.update(lines_by_heading)

    def finish_update(self) -> bytes:
        """Record what was generated, and return the new content."""
        self._history.record_texts(self._generated_texts)
        self._cache.save_lines(self._pages_by_line)
        return self._document.to_bytes()

    def _resolve_entry(self, entry: IndexEntry) -> str | None:
        return self._graph.resolver.resolve(self._index, entry.syntax, entry.target).path

    def _claim_entry(self, row: int) -> str | None:
        """Return the page of a generated entry ("" if it is deleted), or None for another line.

        A hand-edited entry marks its page as listed, and is redacted if the page is private.
        """
        line = self._document.get_line(row)
        if row in self._document.code_rows:
            return None
        if line in self._cache.pages_by_line:
            return self._cache.pages_by_line[line]
        entry = parse_index_entry(line)
        if not entry or not (
            row in self._document.block or self._history.was_generated_here(entry.text)
        ):
            return None
        if self._context.frozen_resolver.resolve(self._index, entry.syntax, entry.target).path:
            return None
        page = self._resolve_entry(entry) or ""
        if entry.text == self._build_text(page, entry.syntax) or self._history.was_generated(
            entry.text
        ):
            return page
        if page and page in self._private_files:
            self._redact_entry(row, entry, page)
        self._listed_pages.add(page)
        return None

    def _should_keep(self, row: int, page: str, heading: str) -> bool:
        if page and page in self._private_files:
            return False
        if _INDENTED_LINE.match(self._document.get_line(row + 1)):
            return True
        if not page or page in self._listed_pages:
            return False
        if row not in self._document.block:
            return True  # it is in a hand-written list
        if page in self._context.manually_listed or not self._is_ordinary_page(row, page):
            return False
        if self._is_misplaced(page, heading):
            self.misplaced_pages.append(page)
            return False
        return True

    def _is_ordinary_page(self, row: int, page: str) -> bool:
        if self._document.get_line(row) in self._cache.pages_by_line:
            return True
        return page in self._graph.pages and self._graph.pages[page].role is PathRole.PAGE

    def _is_misplaced(self, page: str, heading: str) -> bool:
        """An entry under a hand-written heading is never misplaced."""
        expected_heading = get_index_heading(self._index, page)
        if normalize_heading(expected_heading) == normalize_heading(heading):
            self._generated_texts.add(expected_heading)
            return self._context.locator.find_index(page) != self._index
        return self._history.was_generated(heading)

    def _refresh_entry(self, row: int, page: str) -> None:
        line = self._document.get_line(row)
        entry = line not in self._cache.pages_by_line and parse_index_entry(line)
        if entry and page in self._graph.pages:
            line = self._generate_line(page, entry.syntax, self._document.find_table(row))
            self._document.replace_line(row, line)
        self._pages_by_line[line] = page
        self._listed_pages.add(page)

    def _redact_entry(self, row: int, entry: IndexEntry, page: str) -> None:
        """Reduce the entry of a page that became private to the note that a user appended."""
        text = self._build_text(page, entry.syntax)
        if (
            text
            and self._history.was_generated_here(text)
            and entry.text.suffix.startswith(text.suffix)
        ):
            note = entry.text.suffix.removeprefix(text.suffix).strip()
            self._document.replace_line(row, f"- {note or entry.text.label}")

    def _find_resolved_conflict_markers(self, generated_rows: set[int]) -> set[int]:
        """Return the marker rows of the conflicts that contain only `generated_rows`."""
        resolved_rows, marker_rows, has_prose = set(), [], False
        for row in self._document.block:
            line = self._document.lines[row]
            if line.startswith("<<<<<<< "):
                marker_rows, has_prose = [row], False
            elif _CONFLICT_MARKER.match(line):
                marker_rows.append(row)
                if line.startswith(">") and len(marker_rows) == 3 and not has_prose:
                    resolved_rows.update(marker_rows)
            elif line.strip() and row not in generated_rows:
                has_prose = True
        return resolved_rows

    def _find_emptied_sections(self, obsolete_rows: set[int]) -> set[int]:
        document, rows = self._document, set[int]()
        for heading_row, heading in document.headings.items():
            section = document.get_section(heading_row)
            text_rows = {row for row in section if document.lines[row].strip()}
            has_subsection = document.get_line(section.stop).startswith("###")
            is_emptied = text_rows <= obsolete_rows and not has_subsection
            if (heading_row in document.block and is_emptied) and (
                heading in self._generated_texts or self._history.was_generated(heading)
            ):
                rows.update(range(heading_row, section.stop))
        return rows

    def _build_text(self, page: str, syntax: LinkSyntax) -> EntryText | None:
        metadata = self._graph.pages.get(page)
        return build_entry_text(syntax, metadata.title, metadata.summary) if metadata else None

    def _generate_line(self, page: str, syntax: LinkSyntax, table: IndexTable | None) -> str:
        text = self._build_text(page, syntax)
        assert text
        line = format_index_entry(self._graph.resolver, self._index, page, syntax, text)
        if table:
            front_matter = parse_front_matter(self._graph.workspace.read_bytes(page) or b"")
            line = table.format_row(line[2:].removesuffix(text.suffix), front_matter)
        if entry := parse_index_entry(line):
            self._generated_texts.add(entry.text)
        self._pages_by_line[line] = page
        return line


def _update_indexes(
    context: IndexContext, contents: Mapping[str, bytes], outdated: set[str], added: list[str]
) -> dict[str, bytes]:
    updaters: dict[str, _IndexUpdater] = {}

    def open_updater(index: str) -> _IndexUpdater:
        if index not in updaters:
            data = contents.get(index, b"")
            _require_updatable(context, index, data)
            updaters[index] = _IndexUpdater(context, index, data)
            updaters[index].refresh_entries()
        return updaters[index]

    misplaced = [page for index in sorted(outdated) for page in open_updater(index).misplaced_pages]
    pages_by_index = defaultdict(list)
    for page in [*added, *misplaced]:
        pages_by_index[context.locator.find_index(page)].append(page)
    for index, pages in pages_by_index.items():
        open_updater(index).add_pages(pages)
    return {index: updaters[index].finish_update() for index in sorted(updaters)}


def _require_updatable(context: IndexContext, index: str, data: bytes) -> None:
    display_path = escape_unprintable(index)
    if index in context.frozen_resolver.path_index.paths:
        raise CommandError(
            f"the index {display_path} lies outside this sparse checkout",
            "Add its directory with `git sparse-checkout add`.",
        )
    if has_conflict_across_markers(data):
        raise CommandError(
            f"{display_path} has a conflict that overlaps its generated list; no index was changed",
            "Resolve the conflict and delete its markers, then run the command again.",
        )


def _store_hashes(store: StateStore, hashes: Iterable[int]) -> None:
    with store:
        GENERATED_INDEX_TEXT.put(store, sorted({*(GENERATED_INDEX_TEXT.get(store) or ()), *hashes}))


def _migrate_cached_hashes(page_cache: PageCache, store: StateStore) -> None:
    """Move the hashes of generated text that earlier releases kept in the page cache."""
    if query_column(page_cache, "SELECT 1 FROM sqlite_master WHERE name = 'index_words'"):
        _store_hashes(store, query_column(page_cache, "SELECT digest FROM index_words"))
        page_cache.db.execute("DROP TABLE index_words")
