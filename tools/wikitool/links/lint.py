"""Collects a wiki's lint findings: all of them, or those that are new since a commit."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import filterfalse, islice
from typing import NamedTuple

from wikitool.core.paths import is_hidden
from wikitool.core.text import fold_case
from wikitool.git.objects import ObjectReader
from wikitool.git.repository import Repository
from wikitool.git.status import diff_worktree
from wikitool.links.findings import Finding, FindingKind, find_windows_names
from wikitool.links.graph import LinkGraph
from wikitool.links.index_locator import IndexLocator
from wikitool.sources.editions import find_outdated_quotations
from wikitool.sources.records import (
    find_outdated_pages,
    get_citing_pages,
    list_sources,
    list_uncited_sources,
)
from wikitool.storage.page_cache import PageCache, PreviousFiles

# Readers open these pages without following a link, so they are never orphans.
ENTRY_PAGE_NAMES = ("README.md", "LICENSE.md", "Home.md", "_Sidebar.md", "_Footer.md")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class ChangedFiles(NamedTuple):
    blobs: dict[str, str | None]  # each file's blob in the commit; None for a new file
    may_have_private: bool  # whether any scanned file could be private


class _KeyedFinding(NamedTuple):
    finding: Finding
    match_key: str  # the part of the detail that a move of the page or target does not change
    context: bytes  # the finding's line, or a hash of the page


class LintScope:
    """The files whose findings are reported."""

    def __init__(self, paths: Sequence[str], exclude: Sequence[str]) -> None:
        """`paths` are files and directories; an empty sequence selects the whole wiki."""
        self.paths = paths
        self._prefixes = tuple(f"{path}/" for path in paths)
        self._exclude_pattern = (
            re.compile("|".join(map(_translate_glob, exclude))) if exclude else None
        )

    def filter_paths(self, paths: Iterable[str]) -> Iterable[str]:
        if self.paths:
            paths = (path for path in paths if f"{path}/".startswith(self._prefixes))
        return filterfalse(self._exclude_pattern.match, paths) if self._exclude_pattern else paths

    def contains_path(self, path: str) -> bool:
        return any(self.filter_paths([path]))

    def count_findings(self, graph: LinkGraph) -> Counter[FindingKind]:
        if self.paths:
            return graph.count_findings(list(self.filter_paths(graph.page_cache.signatures)))
        if self._exclude_pattern:
            excluded_paths = list(filter(self._exclude_pattern.match, graph.page_cache.signatures))
            return graph.count_findings() - graph.count_findings(excluded_paths)
        return graph.count_findings()


class FindingList:
    """An in-memory list of findings, grouped by kind."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._findings_by_kind: dict[FindingKind, list[Finding]] = defaultdict(list)
        for finding in findings:
            self._findings_by_kind[finding.kind].append(finding)
        self.counts = Counter(
            {kind: len(findings) for kind, findings in self._findings_by_kind.items()}
        )

    def get_first(self, kind: FindingKind, limit: int | None) -> list[Finding]:
        return self._findings_by_kind[kind][:limit]


class WikiFindings(FindingList):
    """All findings in `scope`. Counts come from the graph, so only listed pages are parsed."""

    def __init__(self, graph: LinkGraph, scope: LintScope, *, may_have_private: bool) -> None:
        file_findings = [*find_name_errors(graph), *find_source_findings(graph)]
        file_findings += _check_windows_names(graph, scope.filter_paths(graph.page_cache.paths))
        super().__init__(finding for finding in file_findings if scope.contains_path(finding.path))
        self._graph = graph
        self._scope = scope
        self._load_page = cache(graph.load_page)
        self._get_chunk_findings = cache(
            lambda chunk, path: graph.find_chunk_findings(chunk, path, self._load_page(path))
        )
        unlinked = find_unlinked_pages(graph, None, may_have_private=may_have_private)
        self._unlinked_pages = {
            kind: list(scope.filter_paths(pages)) for kind, pages in unlinked.items()
        }
        self.counts += Counter({kind: len(pages) for kind, pages in self._unlinked_pages.items()})
        self.counts += scope.count_findings(graph)

    def get_first(self, kind: FindingKind, limit: int | None) -> list[Finding]:
        if kind in self._unlinked_pages:
            return [Finding(kind, path, 1) for path in self._unlinked_pages[kind][:limit]]
        return list(islice(self._iter_findings(kind), limit))

    def _iter_findings(self, kind: FindingKind) -> Iterator[Finding]:
        for path in self._scope.filter_paths(self._graph.list_with_finding(kind)):
            document, _ = self._load_page(path)
            for chunk in self._graph.find_chunks_with_findings([kind], path, document):
                yield from (
                    finding
                    for finding in self._get_chunk_findings(chunk, path)
                    if finding.kind is kind
                )
        yield from self._findings_by_kind[kind]


def find_unlinked_pages(
    graph: LinkGraph, among: Collection[str] | None, *, may_have_private: bool
) -> dict[FindingKind, list[str]]:
    """Return the unindexed and the orphan pages in `among`, or in the whole wiki."""
    entry_pages = {
        directory + name
        for directory in ("", graph.workspace.pages_directory)
        for name in ENTRY_PAGE_NAMES
    }
    locator = IndexLocator(graph)
    unindexed = []
    if locator.indexes:
        unindexed = locator.find_unlisted_pages(among, may_have_private=may_have_private)
    return {
        FindingKind.UNINDEXED: unindexed,
        FindingKind.ORPHAN: [path for path in graph.list_orphans(among) if path not in entry_pages],
    }


def find_name_errors(graph: LinkGraph) -> Iterator[Finding]:
    for path in filter(graph.workspace.is_page, graph.page_cache.scan.non_utf8_paths):
        yield Finding(FindingKind.UNREADABLE, path, 1, "its name is not UTF-8; rename it")
    yield from _find_case_collisions(graph)


def find_source_findings(graph: LinkGraph) -> Iterator[Finding]:
    if not list_sources(graph.page_cache):
        return
    for path in list_uncited_sources(graph):
        yield Finding(FindingKind.UNCITED_SOURCE, path, 1)
    yield from find_outdated_quotations(graph, get_citing_pages(graph))
    for page, path, needs_ingest in find_outdated_pages(graph):
        advice = f"update it from {path}"
        if needs_ingest:
            advice = f"revert the source if you edited it; else run: wikitool ingest {path}"
        yield Finding(
            FindingKind.CHANGED_SOURCE, page, _find_citation_line(graph, page, path), advice
        )


def find_changed_files(page_cache: PageCache, repo: Repository, commit: str) -> ChangedFiles:
    """Return the files that differ between `commit` and the work tree."""
    base_blobs = diff_worktree(repo, commit, page_cache.paths - page_cache.directories)
    private_paths = page_cache.workspace.private_files.list_paths()
    return ChangedFiles(base_blobs, not all(map(is_hidden, private_paths)))


def find_new_errors(
    graph: LinkGraph, repo: Repository, changed_files: ChangedFiles
) -> list[Finding]:
    """Like `find_new_findings`, but faster, as it skips the checks that yield only warnings."""
    with _open_base_graph(graph, repo, changed_files) as old_graph:
        unchanged_chunks = old_graph.update.unchanged_chunks
        old = _list_chunk_findings(old_graph, unchanged_chunks)
        old += _list_name_findings(old_graph)
    findings = _subtract_findings(
        graph, _list_chunk_findings(graph, unchanged_chunks) + _list_name_findings(graph), old
    )
    return [finding for finding in findings if finding.kind.is_error]


def find_new_findings(
    graph: LinkGraph, repo: Repository, changed_files: ChangedFiles
) -> list[Finding]:
    """Return the findings that the changes in `changed_files` introduced."""
    with _open_base_graph(graph, repo, changed_files) as old_graph:
        unchanged_chunks, targets = old_graph.update
        old = _list_chunk_findings(old_graph, unchanged_chunks) + _list_wiki_findings(
            old_graph, targets.union(unchanged_chunks), changed_files
        )
    new = _list_chunk_findings(graph, unchanged_chunks) + _list_wiki_findings(
        graph, targets.union(unchanged_chunks), changed_files
    )
    # Sources are hashed on disk, so the base graph also reports the new source changes.
    changed = tuple(changed_files.blobs)
    old = [keyed for keyed in old if not _is_source_change(keyed.finding, changed)]
    return _subtract_findings(graph, new, old)


def _translate_glob(pattern: str) -> str:
    """Return a regex for `pattern`. As in `.gitignore`, one with no slash matches at any depth."""
    pattern = pattern.removeprefix("./").rstrip("/")
    start = "" if "/" in pattern else "(?:.*/)?"
    tokens = re.findall(r"\*\*/|\*\*|.", pattern.lstrip("/"), re.S)
    return (
        start + "".join(_WILDCARDS.get(token) or re.escape(token) for token in tokens) + "(?:/|$)"
    )


def _find_case_collisions(graph: LinkGraph) -> Iterator[Finding]:
    matches = defaultdict(list)
    for path in graph.list_case_collisions():
        matches[fold_case(path)].append(path)
    for first, *others in matches.values():
        for other in others:
            if not {first, other} <= graph.page_cache.directories:
                yield Finding(FindingKind.CASE_CLASH, other, 1, f"and {first}")
                yield Finding(FindingKind.CASE_CLASH, first, 1, f"and {other}")


def _check_windows_names(graph: LinkGraph, paths: Iterable[str]) -> Iterator[Finding]:
    return find_windows_names(set(paths) - graph.page_cache.directories)


def _find_citation_line(graph: LinkGraph, path: str, source: str) -> int:
    document = graph.load_document(path)
    stem = source.rpartition("/")[2].partition(".")[0]
    return document.get_line_number(max(0, document.data.find(stem.encode())))


@contextmanager
def _open_base_graph(
    graph: LinkGraph, repo: Repository, changed_files: ChangedFiles
) -> Iterator[LinkGraph]:
    with ObjectReader(repo) as objects:
        existed = {path: blob is not None for path, blob in changed_files.blobs.items()}
        previous_files = PreviousFiles(
            existed, lambda path: objects.read(changed_files.blobs[path] or "")
        )
        with graph.page_cache.use_previous_files(previous_files) as page_cache:
            yield LinkGraph(page_cache)


def _is_source_change(finding: Finding, paths: tuple[str, ...]) -> bool:
    kinds = (FindingKind.CHANGED_SOURCE, FindingKind.OUTDATED_QUOTE)
    return finding.kind in kinds and finding.detail.endswith(paths)


def _list_chunk_findings(
    graph: LinkGraph, unchanged_chunks: dict[str, set[int]]
) -> list[_KeyedFinding]:
    """Skip `unchanged_chunks`, which have the same findings in both graphs."""
    results = []
    for path in graph.filter_with_findings(list(unchanged_chunks)):
        loaded_page = graph.load_page(path)
        lines = loaded_page.document.data.split(b"\n")
        for chunk in graph.find_chunks_with_findings(FindingKind, path, loaded_page.document):
            if chunk.key in unchanged_chunks[path]:
                continue
            for finding in graph.find_chunk_findings(chunk, path, loaded_page):
                results.append(
                    _KeyedFinding(
                        finding, _get_match_key(finding), lines[finding.line_number - 1].strip()
                    )
                )
    return results


def _list_name_findings(graph: LinkGraph) -> list[_KeyedFinding]:
    return [_KeyedFinding(finding, finding.detail, b"") for finding in find_name_errors(graph)]


def _list_wiki_findings(
    graph: LinkGraph, pages: set[str], changed_files: ChangedFiles
) -> list[_KeyedFinding]:
    results = _list_name_findings(graph)
    changed_paths = graph.page_cache.paths & changed_files.blobs.keys()
    results += [
        _KeyedFinding(finding, finding.detail, b"")
        for finding in (*find_source_findings(graph), *_check_windows_names(graph, changed_paths))
    ]
    unlinked = find_unlinked_pages(graph, pages, may_have_private=changed_files.may_have_private)
    for kind, paths in unlinked.items():
        results += [
            _KeyedFinding(Finding(kind, path, 1), "", _get_page_hash(graph, path)) for path in paths
        ]
    return results


def _get_page_hash(graph: LinkGraph, path: str) -> bytes:
    return b"%d" % graph.pages[path].hash


def _get_match_key(finding: Finding) -> str:
    if finding.kind is FindingKind.MISSING_HEADING:
        return finding.detail.partition("#")[2]
    if finding.kind is FindingKind.FRONT_MATTER:
        return ""
    return finding.detail.partition(" -> ")[0].partition("#")[0].rstrip("/").rpartition("/")[2]


def _subtract_findings(
    graph: LinkGraph, new: list[_KeyedFinding], old: list[_KeyedFinding]
) -> list[Finding]:
    """Each `old` finding cancels one in `new`: on its page or, if that is deleted, on any."""
    new, old = _cancel_matches(new, old, lambda keyed: (keyed.finding.path, keyed.context))
    new, old = _cancel_matches(new, old, lambda keyed: keyed.finding.path)
    moved = [keyed for keyed in old if keyed.finding.path not in graph.page_cache.paths]
    new, moved = _cancel_matches(new, moved, lambda keyed: keyed.context)
    # A link's line changes when its page moves, but one orphan does not cancel another.
    moved = [keyed for keyed in moved if keyed.match_key or keyed.finding.kind.is_error]
    new, moved = _cancel_matches(new, moved, lambda keyed: None)
    return [keyed.finding for keyed in new]


def _cancel_matches(
    new: list[_KeyedFinding],
    old: list[_KeyedFinding],
    get_location: Callable[[_KeyedFinding], object],
) -> tuple[list[_KeyedFinding], list[_KeyedFinding]]:
    """Return both lists without the pairs that have the same kind, match key and location."""
    old_by_key = defaultdict(list)
    for keyed in old:
        old_by_key[keyed.finding.kind, keyed.match_key, get_location(keyed)].append(keyed)
    unmatched = []
    for keyed in new:
        matches = old_by_key.get((keyed.finding.kind, keyed.match_key, get_location(keyed)))
        if matches:
            matches.pop()
        else:
            unmatched.append(keyed)
    return unmatched, [keyed for matches in old_by_key.values() for keyed in matches]
