"""Reverts one change in the work tree while keeping later edits, for undo, propose and reject."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from wikitool.core.durations import RETENTION_SECONDS, format_days
from wikitool.core.errors import CommandError
from wikitool.core.paths import INDEX_AND_LOG_ROLES, is_markdown
from wikitool.core.text import abbreviate_commit, format_label, format_truncated_list
from wikitool.git.destination import format_tracking_ref, get_remote_branch
from wikitool.git.objects import (
    ABSENT_MODE,
    apply_diff_entries,
    create_temporary_commit,
    diff_trees,
    has_object,
)
from wikitool.git.proposal_refs import Proposal, archive_commit, delete_proposal, find_proposal_base
from wikitool.git.remote import Remote
from wikitool.git.repository import Repository
from wikitool.git.worktree import write_worktree_tree
from wikitool.publish.candidate import PublishCandidate
from wikitool.publish.exclusions import retain_files
from wikitool.publish.merge import cherry_pick_tree
from wikitool.publish.pending_reviews import build_unevaluated_review, build_wrong_branch_error
from wikitool.publish.restrictions import restrict_change
from wikitool.publish.session import PublishSession
from wikitool.publish.shared_state import sync_shared_state
from wikitool.publish.sync import is_protective, move_branch_with_recovery, plan_checkout
from wikitool.runs.baseline import list_baseline_paths
from wikitool.runs.rejections import MAX_REASON_LENGTH, format_rejection, save_rejection
from wikitool.storage.restricted_text import Restriction
from wikitool.storage.snapshots import RetentionPolicy
from wikitool.storage.state_keys import (
    LOGGED_PAGES,
    MONTH,
    PENDING_PUSH,
    REVERT_COMMIT,
    UNDELIVERED_REJECTIONS,
    BranchMove,
    PendingReview,
    RejectionRecord,
    StoredReview,
)
from wikitool.storage.workspace import Workspace

type PathPredicate = Callable[[str], bool]


class RevertResult(NamedTuple):
    """Paths are relative to the wiki root."""

    changed: list[str]
    skipped: list[str]  # excluded by the caller
    conflicts: list[str]  # not reverted, because later edits touch the same lines
    snapshot: str | None  # has the previous content of `changed`


class Rejection(NamedTuple):
    pending: PendingReview
    reason: str
    recovery_hint: str  # a sentence that says where the rejected change is now


def revert_change(
    session: PublishSession, repo: Repository, before: str, after: str, is_excluded: PathPredicate
) -> RevertResult:
    """Revert the diff from `before` to `after`. This is idempotent, and needs the lock."""
    result = session.writer.run_with_retry(
        lambda: _try_revert(session, repo, before, after, is_excluded)
    )
    if result.changed:
        session.citations.skip_citation_milestones()
    return result


def get_revert_error(repo: Repository, stored: StoredReview) -> str | None:
    """Return why `stored.tree` cannot be reverted in the work tree, or None if it can."""
    if stored.base is None:
        return "there is no published commit to revert to"
    if not (stored.tree and has_object(repo, stored.tree)):
        return "its tree is no longer in the object database"
    paths = _list_changed_paths(repo, stored.base, stored.tree)
    if not all(path.startswith(repo.wiki_paths.prefix) for path in paths):
        return "its commits also change files outside the wiki"
    return None


def list_files_changed_since_review(workspace: Workspace, stored: StoredReview) -> list[str]:
    """Return the reviewed files that were edited again.

    The index and the log, which unrelated work extends, count only if no reviewed file is intact.
    """
    repo = workspace.repo
    tree = write_worktree_tree(repo, repo.resolve_commit("HEAD"), run_hooks=True)
    edited = _list_changed_paths(repo, stored.tree, tree)
    reviewed = _list_changed_paths(repo, stored.base, stored.tree)
    paths = sorted(map(repo.wiki_paths.to_wiki_path, reviewed & edited))
    if reviewed <= edited:
        return paths
    return [path for path in paths if workspace.get_role(path) not in INDEX_AND_LOG_ROLES]


def revert_reviewed_change(
    session: PublishSession, stored: StoredReview, *, keep_baseline: bool = True
) -> RevertResult:
    """Remove the change of `stored` from the work tree and from the local branch.

    With `keep_baseline`, the files that predate the run which requested the review remain.
    """
    workspace, repo = session.workspace, session.workspace.repo
    head = repo.resolve_commit("HEAD")
    if head and (target := _find_reset_target(repo, stored, head)):
        # The next publish would otherwise send the commits of this change.
        archive_commit(repo, "commits", head)
        move = BranchMove(branch=repo.branch, old=head, new=target, external_paths=[])
        move_branch_with_recovery(session.store, repo, move)
        session.feedback.add_notice(
            "its unpushed commits were removed from the branch; "
            f"the last was {abbreviate_commit(head)}"
        )
    published = _list_paths_published_since(repo, stored)

    baseline = set()
    if keep_baseline and stored.run:
        baseline = list_baseline_paths(workspace.wiki_paths, session.store, stored.run[0])

    def is_excluded(path: str) -> bool:
        is_listed = path in published or path in baseline or path in stored.private_paths
        return is_listed or is_protective(workspace, path)

    before = _build_revert_target(workspace, stored)
    result = revert_change(session, repo, before, stored.tree, is_excluded)
    private = [path for path in result.skipped if path in stored.private_paths]
    if private:
        session.feedback.add_notice(
            f"{format_truncated_list(private)} stays on disk, because it is private. "
            "Until git ignores it again, publish other work by name: wikitool publish PATH"
        )
    retained = set(result.skipped) - published - set(private)
    pending = session.reviews.get(stored.pending_id)
    if pending and pending.proposal:
        retain_files(session, pending.proposal, retained)
    protective = {path for path in retained if is_protective(workspace, path)}
    if retained - protective:
        session.feedback.add_notice(
            f"{format_truncated_list(retained - protective)} stays as it is, "
            "because it was changed before the run's first call"
        )
    if protective:
        session.feedback.add_notice(
            f"{format_truncated_list(protective)} stays as it is, because it protects the wiki. "
            "Until a user decides, publish other work by name: wikitool publish PATH"
        )
    if result.conflicts:
        session.feedback.add_notice(
            f"{format_truncated_list(result.conflicts)} was changed again, so it was not reverted"
        )
    return result


def reject_candidate(
    session: PublishSession, candidate: PublishCandidate, reason: str
) -> Rejection:
    if candidate.proposal:
        return reject_proposal(session, candidate.remote, candidate.proposal, reason)
    pending = session.reviews.find(candidate.token)
    if pending is None or pending.proposal:
        raise CommandError(
            f"the review {candidate.token} was closed or proposed in the meantime",
            "Run: wikitool inbox",
        )
    return reject_worktree_change(session, pending, candidate.token, reason)


def reject_worktree_change(
    session: PublishSession, pending: PendingReview, token: str, reason: str
) -> Rejection:
    """Reject `pending`, reverting only the change of `token` and not the work added since."""
    repo = session.workspace.repo
    if get_remote_branch(repo, pending.remote) != pending.branch:
        raise build_wrong_branch_error(pending.branch)
    stored = session.reviews.get_stored(token) or session.reviews.get_stored(pending.token)
    if stored and stored.tree and has_object(repo, stored.tree):
        head = None
        if stored.local_commit and not stored.paths:
            head = repo.resolve_commit(stored.local_commit)
        restrict_change(
            session.workspace, Restriction.REJECTED, token, stored.base, stored.tree, head
        )
    return _record_rejection(
        session, pending, reason, _revert_rejected_change(session, pending, stored)
    )


def reject_proposal(
    session: PublishSession, remote: Remote, proposal: Proposal, reason: str
) -> Rejection:
    """Delete the branch of `proposal`, and restrict its text."""
    repo = remote.repo
    pending = session.reviews.find_by_proposal(proposal.name) or build_unevaluated_review(proposal)
    tip = repo.resolve_commit(format_tracking_ref(remote.name, pending.branch or remote.branch))
    base = find_proposal_base(repo, proposal, tip).base
    restrict_change(session.workspace, Restriction.REJECTED, proposal.name, base, proposal.commit)
    delete_proposal(remote, proposal)
    command = f"git cherry-pick --no-commit {proposal.commit[:12]}"
    retention = format_days(RETENTION_SECONDS)
    hint = f"For {retention}, `{command}` in this clone applies it to the work tree."
    rejection = _record_rejection(session, pending, reason, hint)
    if proposal.is_pushed and (error_message := sync_shared_state(session.store, remote)):
        session.feedback.add_notice(error_message)
    return rejection


def _try_revert(
    session: PublishSession, repo: Repository, before: str, after: str, is_excluded: PathPredicate
) -> RevertResult:
    workspace, to_wiki_path = session.workspace, repo.wiki_paths.to_wiki_path
    head = repo.resolve_commit("HEAD")
    current_tree = write_worktree_tree(repo, head)
    merged = cherry_pick_tree(workspace, after, before, onto=current_tree)
    entries = []
    skipped: list[str] = []
    for entry in diff_trees(repo, current_tree, merged.tree):
        if entry.path in merged.conflicts or entry.old_path in merged.conflicts:
            continue
        paths = {to_wiki_path(entry.path), to_wiki_path(entry.old_path)}
        if any(map(is_excluded, paths)):
            skipped += paths
        else:
            entries.append(entry)
    new_tree = apply_diff_entries(repo, current_tree, entries)
    changes = plan_checkout(workspace, head, current_tree, new_tree, tip=current_tree)
    snapshot = session.writer.save_changes(
        changes,
        retention=RetentionPolicy.CHANGED_FILES,
        allow_config_files=True,
        advance_read_versions=False,
    )
    if snapshot:
        parent = create_temporary_commit(repo, current_tree)
        commit = create_temporary_commit(repo, new_tree, parent)
        archive_commit(repo, snapshot.id, commit)
        REVERT_COMMIT.put(session.store, commit, snapshot.id)
    # The next log entry must be relative to the published version, not to the reverted one.
    logged = LOGGED_PAGES.get(session.store) or {}
    LOGGED_PAGES.put(session.store, {path: logged[path] for path in logged if path not in changes})
    conflicts = list(map(to_wiki_path, merged.conflicts))
    return RevertResult(
        sorted(changes), sorted(skipped), conflicts, snapshot.id if snapshot else None
    )


def _list_changed_paths(repo: Repository, old: str | None, new: str) -> set[str]:
    return {entry.path for entry in diff_trees(repo, old, new, renames=False)}


def _get_tracking_commit(repo: Repository, stored: StoredReview) -> str | None:
    return repo.resolve_commit(format_tracking_ref(stored.remote or "", stored.branch))


def _find_reset_target(repo: Repository, stored: StoredReview, head: str) -> str | None:
    """Return the last published commit of `head`, if `head` has unpushed commits of `stored`."""
    commit = stored.local_commit
    if stored.paths or commit is None or commit == stored.base:
        return None
    if head == commit:
        return stored.base
    tip = _get_tracking_commit(repo, stored) or stored.base
    assert tip
    if not repo.is_ancestor(commit, head) or repo.is_ancestor(commit, tip):
        return None
    target = repo.get_merge_base(head, tip) or stored.base
    # The reset turns later commits into uncommitted edits, which is safe only inside the wiki.
    paths = _list_changed_paths(repo, target, head)
    return target if all(path.startswith(repo.wiki_paths.prefix) for path in paths) else None


def _build_revert_target(workspace: Workspace, stored: StoredReview) -> str:
    """Return the base tree, plus the title of each new index or log that has grown since."""
    repo, entries = workspace.repo, []
    for entry in diff_trees(repo, stored.base, stored.tree, renames=False):
        path = repo.wiki_paths.to_wiki_path(entry.path)
        is_new_page = entry.old_mode == ABSENT_MODE and is_markdown(path)
        if not (is_new_page and workspace.get_role(path) in INDEX_AND_LOG_ROLES):
            continue
        reviewed_content = repo.read_blob(entry.blob)
        if workspace.read_bytes(path) not in (None, reviewed_content):
            title = reviewed_content.partition(b"\n")[0] + b"\n"
            entries.append(replace(entry, blob=repo.write_blob(title)))
    return apply_diff_entries(repo, stored.base, entries)


def _list_paths_published_since(repo: Repository, stored: StoredReview) -> set[str]:
    """Return the reviewed files that `publish PATH` has sent since, which must not be reverted."""
    tip = _get_tracking_commit(repo, stored)
    if tip is None or tip == stored.base:
        return set()
    reviewed = _list_changed_paths(repo, stored.base, stored.tree)
    unpublished = _list_changed_paths(repo, tip, stored.tree)
    return set(map(repo.wiki_paths.to_wiki_path, reviewed - unpublished))


def _revert_rejected_change(
    session: PublishSession, pending: PendingReview, stored: StoredReview | None
) -> str:
    """Revert the change if that is possible, and return the recovery hint."""
    push = PENDING_PUSH.get(session.store)
    if push and push.token == pending.token:
        session.feedback.add_notice(
            "an approved push of it was interrupted; `wikitool inbox` checks whether it completed"
        )
        return "The files stay as they are."
    if stored is None:
        return f"The files stay as they are: its review is over {format_days(MONTH)} old."
    if error_message := get_revert_error(session.workspace.repo, stored):
        return f"The files stay as they are: {error_message}."
    keep_baseline = not session.caller.is_user
    snapshot = revert_reviewed_change(session, stored, keep_baseline=keep_baseline).snapshot
    if not snapshot:
        return "No file was changed."
    retention = format_days(RETENTION_SECONDS)
    return f"The change is reverted; for {retention} `wikitool restore {snapshot}` brings it back."


def _record_rejection(
    session: PublishSession, pending: PendingReview, reason: str, recovery_hint: str
) -> Rejection:
    """Close `pending`, store `reason`, and queue a notice for the runs that requested it."""
    store = session.store
    reason = format_label(reason, MAX_REASON_LENGTH)
    name = pending.proposal or pending.id
    stored = session.reviews.get_stored(pending.token)
    record = RejectionRecord(
        name=name,
        message=pending.message,
        reason=reason,
        timestamp=time.time(),
        is_local_only=bool(pending.local_only_reason or (stored and stored.local_only_reason)),
    )
    message = format_rejection(record)
    with store:
        save_rejection(store, record)
        session.reviews.mark_rejected(pending, reason)
        session.caller.record_audit("rejected", f"reject {pending.token}", reason=reason)
        # A later run may have extended the change, so the first run can differ from the last.
        first_review = session.reviews.get_stored(pending.id)
        runs = {(run[0], run[1]) for run in (pending.run, first_review and first_review.run) if run}
        for name, agent in runs | {(name, "") for name, _ in runs}:
            with session.caller.get_run(name, agent) as tracker:
                tracker.append_journal("rejection", time.time(), message)
        notice = f"{message.removesuffix('.')}. {recovery_hint}"
        for name in {name for name, _ in runs}:
            notices = UNDELIVERED_REJECTIONS.get(store, name) or []
            UNDELIVERED_REJECTIONS.put(store, [*notices, notice], name)
    return Rejection(pending, reason, recovery_hint)
