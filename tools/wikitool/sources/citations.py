"""Awards a run a milestone when a page with content cites a source for the first time."""

import re
from collections.abc import Callable
from functools import cache, partial

from wikitool.agents.caller import Feedback
from wikitool.core.text import hash_values
from wikitool.links.graph import LinkGraph
from wikitool.markdown.prose import Prose
from wikitool.runs.novelty import claim_new_milestones
from wikitool.runs.tracker import StoredSeenHashes
from wikitool.sources.records import get_citing_pages, get_source_hashes
from wikitool.storage.page_cache import PageCache, run_with_page_cache
from wikitool.storage.state_keys import CITED_SOURCES
from wikitool.storage.state_store import NO_RUN, StateStore
from wikitool.storage.workspace import Workspace

type Milestones = list[tuple[int, str]]  # the key and label of each


class CitationTracker:
    """Compares the cited sources with those stored at the previous check."""

    def __init__(self, workspace: Workspace, store: StateStore, feedback: Feedback) -> None:
        self._workspace = workspace
        self._store = store
        self._feedback = feedback

    def run_with_link_graph[T](self, action: Callable[[LinkGraph], T]) -> T:
        """Credit the run with any new citations, then call `action` with the current graph."""

        def run_action(page_cache: PageCache) -> T:
            graph = LinkGraph(page_cache)
            self._feedback.evidence.milestones += self._claim_milestones(graph)
            return action(graph)

        return run_with_page_cache(self._workspace, run_action)

    def collect_citation_milestones(self) -> Milestones:
        """Claim and return a milestone for each source first cited since the previous check."""
        workspace = self._workspace
        if not (workspace.root / workspace.sources_directory).is_dir():
            return []
        return run_with_page_cache(
            workspace, lambda page_cache: self._claim_milestones(LinkGraph(page_cache))
        )

    def credit_new_citations(self) -> None:
        self._feedback.evidence.milestones += self.collect_citation_milestones()

    def skip_citation_milestones(self) -> None:
        """Record new citations without crediting the run, as after a sync or a restore."""
        # The first check credits nothing, so a fresh clone need not build the graph for it here.
        if CITED_SOURCES.get(self._store) is not None:
            self.collect_citation_milestones()

    def _claim_milestones(self, graph: LinkGraph) -> Milestones:
        citing_pages = get_citing_pages(graph)
        cited = sorted(citing_pages)
        previously_cited = CITED_SOURCES.get(self._store)
        if cited == previously_cited:
            return []
        # At the first check, all citations predate the run.
        added = [] if previously_cited is None else sorted(set(cited) - set(previously_cited))
        # A source stays uncredited until one of its citing pages has content.
        has_content = cache(partial(_has_content, graph))
        deferred = {path for path in added if not any(map(has_content, citing_pages[path]))}
        added = [path for path in added if path not in deferred]
        cited = [path for path in cited if path not in deferred]
        hashes = get_source_hashes(graph.page_cache, added)
        milestones = [(hash_values("source", hashes[path]), f"cited {path}") for path in added]
        with self._store:
            CITED_SOURCES.put(self._store, cited)
            claimed = claim_new_milestones(StoredSeenHashes(self._store, NO_RUN), milestones)
        return [(key, label) for key, label in milestones if label in claimed]


def _has_content(graph: LinkGraph, page: str) -> bool:
    """Whether `page` has a word outside its front matter, headings, links and citations."""
    citation = rf"(?i)\bsources?\W*:|\[[^\[\]]*|{re.escape(graph.workspace.sources_directory)}\S+"
    return any(
        any(map(str.isalpha, re.sub(citation, "", paragraph.text)))
        for paragraph in Prose(graph.load_document(page)).paragraphs
        if not paragraph.is_heading
    )
