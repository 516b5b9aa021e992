"""The tasks that are waiting for an agent."""

from collections.abc import Iterator
from enum import StrEnum
from shlex import quote
from typing import NamedTuple

from wikitool.git.objects import ObjectReader
from wikitool.git.proposal_refs import list_proposals
from wikitool.links.findings import find_citation_links
from wikitool.links.graph import LinkGraph
from wikitool.links.lint import LintScope
from wikitool.markdown.document import parse_document
from wikitool.publish.proposals import PendingProposal, list_pending_proposals
from wikitool.publish.session import PublishSession
from wikitool.sources.records import find_outdated_pages, get_original_path, list_uncited_sources
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.workspace import MAX_PAGE_BYTES


class TaskKind(StrEnum):
    RESOLVE_PROPOSAL = "resolve-proposal"
    UPDATE_PAGE = "update-page"
    INGEST_SOURCE = "ingest-source"


class Task(NamedTuple):
    kind: TaskKind
    path: str
    next_step: str  # the first command to run


def list_tasks(session: PublishSession) -> list[Task]:
    """Return the tasks in the order of `TaskKind`, without those that a proposal covers."""
    workspace = session.workspace
    proposals = list_pending_proposals(session.reviews, workspace.repo)
    tasks = [
        Task(
            TaskKind.RESOLVE_PROPOSAL,
            proposal.conflicts[0],
            f"wikitool sync --proposal {proposal.name}",
        )
        for proposal in proposals
        if proposal.conflicts
    ]
    if not (workspace.root / workspace.sources_directory).is_dir():
        return tasks
    return tasks + run_with_page_cache(
        workspace, lambda page_cache: _list_source_tasks(LinkGraph(page_cache), proposals)
    )


def _list_source_tasks(graph: LinkGraph, proposals: list[PendingProposal]) -> list[Task]:
    scope = LintScope([], graph.workspace.settings.lint_exclude)
    tasks = {}
    for page, source, needs_ingest in find_outdated_pages(graph):
        sidecar = f"{source}.md"
        text_path = sidecar if sidecar in graph.page_cache.signatures else source
        command = f"ingest {quote(source)}" if needs_ingest else f"read {quote(text_path)}"
        tasks[page] = Task(TaskKind.UPDATE_PAGE, page, f"wikitool {command}")
    for source in list_uncited_sources(graph):
        tasks[source] = Task(TaskKind.INGEST_SOURCE, source, f"wikitool ingest {quote(source)}")
    if not tasks:
        return []
    covered = {path for proposal in proposals for path in proposal.paths}
    covered.update(_iterate_proposed_citations(graph, proposals))
    return [tasks[path] for path in scope.filter_paths(tasks) if path not in covered]


def _iterate_proposed_citations(
    graph: LinkGraph, proposals: list[PendingProposal]
) -> Iterator[str]:
    """Yield the sources that the pages in `proposals` cite."""
    workspace, page_cache = graph.workspace, graph.page_cache
    if not proposals:
        return
    commits = {proposal.name: proposal.commit for proposal in list_proposals(workspace.repo)}
    with ObjectReader(workspace.repo) as reader:
        for proposal in proposals:
            for path in filter(workspace.is_page, proposal.paths):
                name = f"{commits.get(proposal.name)}:{workspace.wiki_paths.to_repo_path(path)}"
                if not 0 < (reader.get_size(name) or 0) <= MAX_PAGE_BYTES:
                    continue
                document = parse_document(path, reader.read(name), page_cache.dialect)
                citations = find_citation_links(document, workspace.sources_directory)
                for link in [*document.links, *citations]:
                    source = graph.resolver.resolve_link(path, link).path
                    if source and source.startswith(workspace.sources_directory):
                        yield get_original_path(page_cache, source)
