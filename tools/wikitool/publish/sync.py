"""Merges the remote's commits into the work tree, and checks that the result is safe to write."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import ALLOWLIST_FILE, STATE_DIRECTORY, PathRole, get_path_role
from wikitool.core.text import escape_unprintable, fold_case, format_count, format_truncated_list
from wikitool.git.merge import MergeResult, replace_tree_blobs
from wikitool.git.objects import ChangeStatus, DiffEntry, diff_trees
from wikitool.git.remote import Remote, build_remote_moved_error
from wikitool.git.repository import Repository
from wikitool.git.worktree import (
    create_commit,
    list_ignored_artifacts,
    move_branch,
    require_identity,
    write_worktree_tree,
)
from wikitool.links.graph import LinkGraph
from wikitool.links.rewrite import plan_broken_link_redirects, plan_move
from wikitool.pages.restore import REMOTE_AUTHOR
from wikitool.publish.merge import (
    describe_conflicts,
    find_name_collisions,
    merge_wiki_commits,
    plan_binary_copies,
    require_resolvable_conflicts,
)
from wikitool.publish.session import PublishSession
from wikitool.runs.baseline import list_baseline_paths, rehash_baseline_paths
from wikitool.sources.records import get_collision_free_path, plan_record_rename
from wikitool.storage.files import FileChange
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.snapshots import RetentionPolicy, checkout_files
from wikitool.storage.state_keys import BRANCH_MOVE, BranchMove
from wikitool.storage.state_store import StateStore
from wikitool.storage.transaction import ConcurrentModificationError
from wikitool.storage.workspace import Workspace

_ADDED, _DELETED = "A", "D"
_MAX_LISTED_CONFLICTS = 20


class SyncResult(NamedTuple):
    source: str | None  # the remote's URL, or None if the checkout was up to date
    changed: list[str]


class _SyncCommits(NamedTuple):
    head: str | None
    tip: str
    dropped: str | None  # the newest local commit that the remote had and no longer has
    theirs: str  # `tip`, or its tree on top of `dropped`, so that a merge reverts that commit


def sync_worktree(
    session: PublishSession, remote: Remote, tip: str | None, *, only_if_clean: bool = False
) -> SyncResult:
    """Merge `tip` into the work tree and the branch. Conflicts are written, and then raised.

    With `only_if_clean`, a merge that is not clean raises `RemoteMovedError` and changes nothing.
    """
    repo = remote.repo
    head = repo.resolve_commit("HEAD")
    dropped = next(iter(remote.find_dropped_commits(tip, head)), None)
    if only_if_clean and (tip is None or dropped):
        raise build_remote_moved_error(remote.display_url)
    if tip is None or (repo.is_ancestor(tip, head) and not dropped):
        return SyncResult(None, [])
    remote.fetch(tip, head)
    require_identity(repo)
    theirs = tip
    if dropped:
        theirs = create_commit(repo, f"{tip}^{{tree}}", [dropped], "The remote now", sign=False)
    if head and not repo.get_merge_base(head, theirs):
        raise CommandError(
            f"{remote.display_url} shares no history with this checkout",
            "Tell your user. If it is the right remote, they clone it and copy the pages over.",
        )
    commits = _SyncCommits(head, tip, dropped, theirs)
    session.citations.credit_new_citations()
    try:
        with _preserve_baseline(session, commits):
            return session.writer.run_with_retry(
                lambda: _try_sync(session, remote, commits, only_if_clean)
            )
    finally:
        session.citations.skip_citation_milestones()


def plan_checkout(
    workspace: Workspace, head: str | None, current_tree: str, new_tree: str, tip: str
) -> dict[str, FileChange]:
    """Return the file changes from `current_tree`, which is the work tree, to `new_tree`."""
    repo, to_wiki_path = workspace.repo, workspace.wiki_paths.to_wiki_path
    statuses = _diff_statuses(repo, current_tree, new_tree)
    for path in list_ignored_artifacts(repo):
        statuses.pop(path, None)
    _require_no_gate_files(statuses)
    _require_no_external_edits(repo, statuses)
    _require_no_overwrite(workspace, statuses)
    _require_no_case_collision(repo, statuses, tip, new_tree)
    changes = {}
    for repo_path, file in checkout_files(repo, new_tree, list(statuses)).items():
        path = to_wiki_path(repo_path)
        old = None if statuses[repo_path] == _ADDED else workspace.read_bytes(path)
        changes[path] = (
            FileChange(old, file.content, mode=file.mode) if file else FileChange(old, None)
        )
    # The content that was just read must be the content that was merged.
    for repo_path in _diff_statuses(repo, current_tree, write_worktree_tree(repo, head)):
        if repo_path in statuses:
            raise ConcurrentModificationError(to_wiki_path(repo_path))
    return changes


def is_protective(workspace: Workspace, path: str) -> bool:
    """Return whether changing `path` can loosen settings, remove hooks or expose private files."""
    is_protected = get_path_role(path, workspace.directories) is PathRole.PROTECTED
    return is_protected or posixpath.basename(path) == ".gitignore"


def format_conflicts(conflicts: dict[str, str]) -> str:
    """Format a result of `describe_conflicts`."""
    items = [f"{path} ({state})" for path, state in conflicts.items()]
    return escape_unprintable(", ".join(items[:_MAX_LISTED_CONFLICTS]))


def move_branch_with_recovery(store: StateStore, repo: Repository, move: BranchMove) -> None:
    """Move the local branch, storing `move` first so that the next command can repeat it."""
    BRANCH_MOVE.put(store, move)
    move_branch(repo, move.branch, move.old, move.new, move.external_paths)
    BRANCH_MOVE.delete(store)


def recover_interrupted_branch_move(store: StateStore, repo: Repository) -> None:
    if move := BRANCH_MOVE.get(store):
        move_branch_with_recovery(store, repo, move)


@contextmanager
def _preserve_baseline(session: PublishSession, commits: _SyncCommits) -> Iterator[None]:
    """A file that predates the run does not become the run's when a merge edits or moves it."""
    repo, caller = session.workspace.repo, session.caller
    paths = set()
    if not caller.is_user:
        paths = list_baseline_paths(repo.wiki_paths, session.store, caller.run.name)
    if paths and commits.head:
        base = repo.get_merge_base(commits.head, commits.theirs)
        moves = _find_moves(repo, diff_trees(repo, base, commits.theirs))
        paths |= {moves[path] for path in paths if path in moves}
    try:
        yield
    finally:
        if paths:
            rehash_baseline_paths(repo.wiki_paths, session.store, caller.run.name, paths)


def _try_sync(
    session: PublishSession, remote: Remote, commits: _SyncCommits, only_if_clean: bool
) -> SyncResult:
    workspace, repo = session.workspace, remote.repo
    current_tree, merged = _merge_worktree(workspace, commits)
    if only_if_clean and not _is_clean_merge(workspace, current_tree, merged):
        raise build_remote_moved_error(remote.display_url)
    require_resolvable_conflicts(repo, merged.conflicts)
    if colliding_paths := find_name_collisions(workspace, merged.conflicts):
        for path in colliding_paths:
            _rename_colliding_file(session, path)
        current_tree, merged = _merge_worktree(workspace, commits)
    conflicts = describe_conflicts(repo, merged.conflicts)
    new_tree = replace_tree_blobs(repo, merged.tree, plan_binary_copies(repo, merged.conflicts))
    new_head = _create_new_head(workspace, commits)
    changes = plan_checkout(workspace, commits.head, current_tree, new_tree, commits.tip)
    if commits.dropped and conflicts:
        workspace.private_files.mark_paths(conflicts)  # it may retain a purged page
    retention = RetentionPolicy.IF_UNCOMMITTED
    if conflicts or commits.dropped:
        retention = RetentionPolicy.CHANGED_FILES
    # Write the files first: if only the branch moved, a publish would revert others' work.
    snapshot = session.writer.save_changes(
        changes,
        retention=retention,
        allow_config_files=True,
        author=REMOTE_AUTHOR,
        advance_read_versions=False,
    )
    external = [repo.wiki_paths.to_repo_path(path) for path in changes if path.startswith("../")]
    move = BranchMove(branch=repo.branch, old=commits.head, new=new_head, external_paths=external)
    move_branch_with_recovery(session.store, repo, move)
    remote.update_tracking_ref(commits.tip)
    changed = sorted({*changes, *_redirect_links(session, commits, current_tree)})
    hint = f" Your previous files are in snapshot {snapshot.id}." if snapshot else ""
    if commits.dropped:
        session.feedback.add_notice(
            f"the remote has dropped commits, so they were removed here too.{hint}"
        )
    if conflicts:
        raise CommandError(
            f"synced, but both sides changed {format_conflicts(conflicts)}.{hint}",
            "Resolve each file, removing any conflict markers, then publish.",
            changed=changed,
            conflicts=list(conflicts),
        )
    return SyncResult(remote.display_url, changed)


def _is_clean_merge(workspace: Workspace, current_tree: str, merged: MergeResult) -> bool:
    """A change of settings or ignore rules is not clean: this process has loaded the old ones."""
    paths = map(
        workspace.wiki_paths.to_wiki_path, _diff_statuses(workspace.repo, current_tree, merged.tree)
    )
    return not (merged.conflicts or any(is_protective(workspace, path) for path in paths))


def _redirect_links(session: PublishSession, commits: _SyncCommits, our_tree: str) -> list[str]:
    """Update the links that one side wrote to files that the other moved. Return the pages."""
    repo, to_wiki_path = session.workspace.repo, session.workspace.wiki_paths.to_wiki_path
    base = repo.get_merge_base(commits.head, commits.theirs) if commits.head else None
    ours = diff_trees(repo, base, our_tree) if base else []
    theirs = diff_trees(repo, base, commits.theirs) if ours else []
    changed = []
    for moving_side, linking_side in ((theirs, ours), (ours, theirs)):
        if moves := _find_moves(repo, moving_side):
            paths = (to_wiki_path(entry.path) for entry in linking_side)
            changed += _apply_redirects(session, {moves.get(path, path) for path in paths}, moves)
    return changed


def _find_moves(repo: Repository, entries: list[DiffEntry]) -> dict[str, str]:
    """Map the old path of each renamed file to its new one, relative to the wiki root."""
    to_wiki_path = repo.wiki_paths.to_wiki_path
    renames = (entry for entry in entries if entry.status == ChangeStatus.RENAMED)
    return {to_wiki_path(entry.old_path): to_wiki_path(entry.path) for entry in renames}


def _apply_redirects(session: PublishSession, pages: set[str], moves: dict[str, str]) -> list[str]:
    def apply() -> list[str]:
        plan = run_with_page_cache(
            session.workspace,
            lambda cache: plan_broken_link_redirects(LinkGraph(cache), pages, moves),
        )
        if plan.changes:
            session.writer.save_changes(plan.changes, author=REMOTE_AUTHOR)
            session.feedback.add_notice(
                f"updated {format_count(plan.link_count, 'link')} to moved files, "
                f"in {format_truncated_list(plan.rewritten_paths)}"
            )
        return list(plan.changes)

    return session.writer.run_with_retry(apply)


def _merge_worktree(workspace: Workspace, commits: _SyncCommits) -> tuple[str, MergeResult]:
    """Return the tree of the files on disk, and its merge with `commits.theirs`."""
    tree = write_worktree_tree(workspace.repo, commits.head)
    ours = create_commit(workspace.repo, tree, [commits.head], "Work", sign=False)
    return tree, merge_wiki_commits(workspace, ours, commits.theirs)


def _rename_colliding_file(session: PublishSession, path: str) -> None:
    """Move the local source or attachment at `path` to a free name, and rewrite its links."""
    workspace = session.workspace
    new_path = get_collision_free_path(path, workspace.read_bytes(path) or b"")
    moves = {old: new_path + old.removeprefix(path) for old in workspace.list_with_sidecar(path)}
    plan = run_with_page_cache(workspace, lambda cache: plan_move(LinkGraph(cache), moves))
    changes = plan.changes | plan_record_rename(workspace, path, new_path)
    session.writer.save_changes(changes, author=REMOTE_AUTHOR)
    session.feedback.add_notice(
        f"others published a different {path}, so yours is now {new_path}. "
        "Links in pages were updated; sources were not edited."
    )


def _create_new_head(workspace: Workspace, commits: _SyncCommits) -> str:
    """Return the tip, or a merge commit if there are local commits to keep."""
    repo, head, tip = workspace.repo, commits.head, commits.tip
    if head is None or repo.is_ancestor(head, tip):
        return tip
    if commits.dropped:
        # Local commits descend from the dropped one, so they become uncommitted edits.
        paths = _diff_statuses(repo, commits.dropped, head)
        if not all(path.startswith(repo.wiki_paths.prefix) for path in paths):
            raise CommandError(
                "the remote has dropped commits on which your commits outside the wiki are based",
                f"Run `git rebase --onto {tip[:12]} {commits.dropped[:12]}`, then sync again.",
            )
        return tip
    # Conflict markers must not be committed, so the commit takes their side of each conflict.
    merged = merge_wiki_commits(workspace, head, tip)
    their_blobs = {path: conflict.theirs for path, conflict in merged.conflicts.items()}
    tree = replace_tree_blobs(repo, merged.tree, their_blobs)
    return create_commit(repo, tree, [head, tip], "Merge what others published")


def _diff_statuses(repo: Repository, old: str, new: str) -> dict[str, str]:
    """Map each path that differs to git's status letter."""
    return {entry.path: entry.status for entry in diff_trees(repo, old, new, renames=False)}


def _require_no_gate_files(statuses: dict[str, str]) -> None:
    for path in statuses:
        components = path.lower().split("/")
        if ALLOWLIST_FILE in components or STATE_DIRECTORY in components:
            raise CommandError(
                f"the remote changes {escape_unprintable(path)}, which only a user may change",
                "Stop and tell your user. They review that change and merge it with `git pull`.",
            )


def _require_no_external_edits(repo: Repository, statuses: dict[str, str]) -> None:
    external = {path for path in statuses if not path.startswith(repo.wiki_paths.prefix)}
    if external and (edited := external.intersection(repo.get_status())):
        raise CommandError(
            f"the remote changes {escape_unprintable(min(edited))}, "
            "which has uncommitted edits outside the wiki",
            "Commit or stash those edits, then sync again.",
        )


def _require_no_overwrite(workspace: Workspace, statuses: dict[str, str]) -> None:
    # On a case-insensitive file system, a file whose case changes exists under both names.
    deleted = {fold_case(path) for path, status in statuses.items() if status == _DELETED}
    for path, status in statuses.items():
        absolute_path = os.path.join(workspace.wiki_paths.worktree_root, path)
        is_file = os.path.lexists(absolute_path) and not os.path.isdir(absolute_path)
        if status == _ADDED and is_file and fold_case(path) not in deleted:
            raise CommandError(
                f"adding {escape_unprintable(path)} would overwrite an unpublished file",
                "Move that file, then try again.",
            )


def _require_no_case_collision(
    repo: Repository, statuses: dict[str, str], tip: str, new_tree: str
) -> None:
    """A clone on macOS or Windows can check out only one of two such files."""
    added = {fold_case(path): path for path, status in statuses.items() if status == _ADDED}
    if not added:
        return
    for path, status in _diff_statuses(repo, tip, new_tree).items():
        remote_path = added.get(fold_case(path), path)
        if status == _ADDED and remote_path != path:
            message = f"the remote adds {remote_path}, and your {path} differs only in letter case"
            raise CommandError(
                escape_unprintable(message), "Rename yours with `wikitool mv`, then sync again."
            )
