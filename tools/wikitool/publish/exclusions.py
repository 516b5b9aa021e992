"""Selects the uncommitted files that a publish omits: another author's, and proposed ones."""

from collections.abc import Collection

from wikitool.core.paths import INDEX_AND_LOG_ROLES, PAGE_ROLES, defines_git_filters
from wikitool.git.objects import ABSENT_MODE, DiffEntry, diff_trees
from wikitool.git.worktree import open_worktree_tree
from wikitool.links.graph import LinkGraph
from wikitool.publish.session import PublishSession
from wikitool.runs.baseline import filter_unchanged, hash_files
from wikitool.storage.page_cache import PageCache, run_with_page_cache
from wikitool.storage.state_keys import RETAINED_FILES, RUN_BASELINE
from wikitool.storage.workspace import Workspace


def load_excludable_paths(session: PublishSession) -> set[str]:
    """Return the wiki paths that predate the caller's run, if a job or a hook saw it start."""
    if session.caller.is_user:
        return set()
    baseline = RUN_BASELINE.get(session.store, session.caller.run.name)
    if not (baseline and baseline.is_run_start):
        return set()
    paths = filter_unchanged(session.workspace.wiki_paths, baseline.hashes)
    return {path for path in paths - {*baseline.ingested_paths} if not defines_git_filters(path)}


def list_omitted_paths(session: PublishSession, *, include_all: bool = False) -> set[str]:
    """Return the wiki paths that `publish` would omit, which the index and the log must not reveal.

    The caller holds the workspace lock.
    """
    workspace = session.workspace
    paths = set() if include_all else load_excludable_paths(session)
    if paths:
        with open_worktree_tree(workspace.wiki_paths) as (repo, tree):
            uncommitted = diff_trees(repo, repo.resolve_commit("HEAD"), tree)
        paths = remove_link_targets(workspace, paths, uncommitted)
    return paths | list_retained_paths(session)


def remove_link_targets(
    workspace: Workspace, paths: set[str], uncommitted: list[DiffEntry]
) -> set[str]:
    """Return `paths` without the files that the other `uncommitted` pages need for their links."""
    entries = {workspace.wiki_paths.to_wiki_path(entry.path): entry for entry in uncommitted}

    def is_required(path: str) -> bool:
        # A link to a committed page resolves without the uncommitted edits of that page.
        entry = entries[path]
        is_new = entry.old_mode == ABSENT_MODE or entry.old_path != entry.path
        return is_new or workspace.get_role(path) not in PAGE_ROLES

    def follow_links(page_cache: PageCache) -> set[str]:
        graph, remaining = LinkGraph(page_cache), paths & entries.keys()
        included = entries.keys() - paths
        while included:
            pages = [
                path for path in included if workspace.get_role(path) not in INDEX_AND_LOG_ROLES
            ]
            targets = filter(is_required, graph.get_link_targets(pages) & remaining)
            included = {path for target in targets for path in workspace.list_with_sidecar(target)}
            remaining -= included
        return paths - (entries.keys() - remaining)

    if paths.isdisjoint(entries) or paths.issuperset(entries):
        return paths
    return run_with_page_cache(workspace, follow_links)


def retain_files(session: PublishSession, proposal_name: str, paths: Collection[str]) -> None:
    """Record that the proposal has the version of `paths` that remains in the work tree."""
    if paths:
        hashes = RETAINED_FILES.get(session.store, proposal_name) or {}
        hashes |= hash_files(session.workspace.wiki_paths, paths)
        RETAINED_FILES.put(session.store, hashes, proposal_name)


def list_retained_paths(session: PublishSession) -> set[str]:
    """Return the wiki paths whose version in the work tree is in an open proposal."""
    hashes: dict[str, int] = {}
    for pending in session.reviews.list_all():
        if pending.proposal:
            hashes |= RETAINED_FILES.get(session.store, pending.proposal) or {}
    return filter_unchanged(session.workspace.wiki_paths, hashes)
