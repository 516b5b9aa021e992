"""Pushes an `AuthorizedCommit` and updates the local state.

A `PendingPush` is stored before the push, so that the next command can finish after a kill.
"""

import time

from wikitool.agents.caller import Feedback
from wikitool.core.durations import RETENTION_SECONDS, format_days
from wikitool.core.errors import CommandError
from wikitool.core.text import abbreviate_commit, format_count, format_truncated_list, hash_values
from wikitool.git.objects import apply_diff_entries
from wikitool.git.proposal_refs import archive_commit, delete_proposal, sync_proposal_refs
from wikitool.git.remote import PushRejectedError, Remote, ServerRefusal
from wikitool.git.worktree import create_commit, get_status, move_branch
from wikitool.publish.approval import AuthorizedCommit, SkippedPublish, authorize_publish
from wikitool.publish.builder import build_candidate, build_subset_candidate
from wikitool.publish.candidate import PublishCandidate
from wikitool.publish.pending_reviews import PendingReviewStore
from wikitool.publish.proposals import propose_excluded_files
from wikitool.publish.refusals import record_refusal, save_server_reasons
from wikitool.publish.restrictions import release_change
from wikitool.publish.revert import Rejection, reject_candidate
from wikitool.publish.session import PublishSession
from wikitool.publish.sync import sync_worktree
from wikitool.storage.state_keys import LAST_PUBLISH, PENDING_PUSH, PUBLISHING_RUN, PendingPush

type PublishOutcome = PendingPush | SkippedPublish | Rejection


def execute_decision(
    session: PublishSession, decision: AuthorizedCommit | SkippedPublish
) -> PublishOutcome:
    """Push, reject or leave the candidate, according to the result of `authorize_publish`."""
    candidate = decision.candidate
    if isinstance(decision, SkippedPublish):
        reason = decision.rejection_reason
        return decision if reason is None else reject_candidate(session, candidate, reason)
    try:
        push = _push_commit(session, decision)
    except PushRejectedError as error:
        if not (candidate.changeset.intermediate_versions and candidate.changeset.base):
            raise
        push = _push_squashed(session, candidate, error)
    if candidate.options.token:
        release_change(candidate.remote.repo, candidate.changeset)
    if candidate.proposal:
        _sync_if_clean(session, candidate.remote, push)
    return push


def recover_interrupted_push(
    session: PublishSession, remote: Remote, tip: str | None
) -> PendingPush | None:
    """Finalize and return a push that completed after its process timed out or was killed."""
    push = PENDING_PUSH.get(session.store)
    if push is None or tip is None:
        return None
    if (push.destination, push.branch) != (remote.display_url, remote.branch):
        return None
    remote.fetch(tip, push.commit)
    if not remote.repo.is_ancestor(push.commit, tip):
        return None
    _finalize_push(session, remote, push)
    return push


def describe_push(push: PendingPush) -> str:
    files = format_count(push.file_count, "file")
    short_id = abbreviate_commit(push.commit)
    return f"published {files} to {push.destination} {push.branch} as {short_id}"


def _push_squashed(
    session: PublishSession, candidate: PublishCandidate, error: PushRejectedError
) -> PendingPush:
    """Push `candidate` without its local commits, which may have a file that caused `error`."""
    changeset, repo = candidate.changeset, candidate.remote.repo
    assert changeset.base and candidate.local_commit
    paths = format_truncated_list({file.path for file in changeset.intermediate_versions})
    if candidate.options.token or not changeset.files:
        error.next_step = (
            f"Unpushed commits contain earlier versions of {paths}. If one is the cause, squash "
            f"them with `git reset --soft {changeset.base[:12]}`, then publish again."
        )
        raise error
    squashed = build_subset_candidate(candidate, session.workspace.settings, list(changeset.files))
    decision = authorize_publish(session, squashed)
    assert isinstance(decision, AuthorizedCommit)
    archive_commit(repo, "commits", candidate.local_commit)
    push = _push_commit(session, decision, replaces_local_commits=True)
    session.feedback.add_notice(
        f"the remote rejected the unpushed commits, which had earlier versions of {paths}, so they "
        f"were squashed; the last was {abbreviate_commit(candidate.local_commit)}, "
        f"and is kept for {format_days(RETENTION_SECONDS)}"
    )
    return push


def _push_commit(
    session: PublishSession, authorized: AuthorizedCommit, *, replaces_local_commits: bool = False
) -> PendingPush:
    """The only push to the wiki's branch."""
    candidate, remote = authorized.candidate, authorized.candidate.remote
    push = _build_pending_push(session, authorized)
    if replaces_local_commits:
        push = push.replace(merge_commit=None)
    PENDING_PUSH.put(session.store, push)
    has_lfs = any(change.is_lfs_pointer for change in candidate.changeset.all_versions)
    try:
        remote.push(authorized.commit, candidate.changeset.tip, has_lfs=has_lfs)
    except ServerRefusal as refusal:
        # The server computes its own daily totals, so it may require a review where we did not.
        can_be_signed = candidate.changeset.settings.approval == "signed"
        if candidate.options.token or not (refusal.reasons and can_be_signed):
            raise
        save_server_reasons(session.store, candidate.changeset, refusal.reasons)
        refused = build_candidate(session, remote, candidate.options, remote.list_branches())
        raise record_refusal(session, refused, refusal.reason) from None
    _finalize_push(session, remote, push)
    return push


def _build_pending_push(session: PublishSession, authorized: AuthorizedCommit) -> PendingPush:
    candidate, changeset = authorized.candidate, authorized.candidate.changeset
    stored = session.reviews.get_stored(candidate.options.token)
    push = PendingPush(
        content_hash=authorized.content_hash,
        commit=authorized.commit,
        destination=changeset.destination,
        branch=changeset.branch,
        head=candidate.local_commit,
        tree=changeset.tree,
        file_count=len(changeset.files),
        is_substantial=any(change.is_substantial for change in changeset.files),
        token=candidate.options.token,
        run=stored.run if stored else None,
        author=session.caller.author,
        is_path_limited=bool(candidate.options.paths),
        excluded_paths=list(candidate.options.excluded_paths or ()),
        has_excluded_files=bool(candidate.picked_from),
    )
    if candidate.proposal:
        return push.replace(proposal=[candidate.proposal.name, candidate.proposal.commit])
    if candidate.local_commit == changeset.head:
        return push
    # Local commits were omitted from the push, so the local branch needs a merge commit.
    repo, parents = candidate.remote.repo, [candidate.local_commit, authorized.commit]
    tree = apply_diff_entries(repo, candidate.local_commit, changeset.files)
    return push.replace(merge_commit=create_commit(repo, tree, parents, "Merge what was published"))


def _finalize_push(session: PublishSession, remote: Remote, push: PendingPush) -> None:
    """Update the local state after a successful push. This function is idempotent."""
    with session.store:
        if push.token:
            session.reviews.mark_token_used(push.token)
        _credit_run(session, push)
    remote.update_tracking_ref(push.commit)
    try:
        if not push.proposal:
            repo = remote.repo
            move_branch(repo, repo.branch, push.head, push.merge_commit or push.commit)
        if push.has_excluded_files:
            propose_excluded_files(session, remote, push)
    except CommandError as error:  # the push itself succeeded
        session.feedback.add_notice(
            f"the next publish or sync will finish updating this checkout: {error.reason}"
        )
        return
    if push.proposal:
        _delete_published_proposal(session.feedback, remote, *push.proposal)
    _close_published_reviews(session.reviews, remote, push)
    PENDING_PUSH.delete(session.store)


def _credit_run(session: PublishSession, push: PendingPush) -> None:
    """An approved publish is credited to the run that requested the review."""
    milestone = (hash_values("tree", push.tree), describe_push(push))
    milestones = [milestone] if push.is_substantial else []
    if push.run:
        with session.caller.get_run(*push.run) as tracker:
            tracker.credit_milestones(milestones, time.time())
    session.feedback.evidence.milestones += milestones
    session.feedback.evidence.content_hashes = [hash_values(push.tree)]
    author = push.run[0] if push.run else push.author or session.caller.author
    PUBLISHING_RUN.put(session.store, author, push.commit)
    LAST_PUBLISH.put(session.store, push.commit, author)


def _delete_published_proposal(feedback: Feedback, remote: Remote, name: str, commit: str) -> None:
    """A branch that has moved past the reviewed `commit` remains an open proposal."""
    try:
        for proposal in sync_proposal_refs(remote):
            if (proposal.name, proposal.commit) == (name, commit):
                delete_proposal(remote, proposal)
    except CommandError as error:
        feedback.add_notice(
            f"the branch of {name} was not deleted; `inbox` tries again: {error.reason}"
        )


def _close_published_reviews(
    reviews: PendingReviewStore, remote: Remote, push: PendingPush
) -> None:
    approved = reviews.find(push.token) if push.token else None
    proposal_name = push.proposal[0] if push.proposal else None
    # If files were excluded, the review stays open under the name of their new proposal.
    published = [approved] if approved and approved.proposal == proposal_name else []
    if not (push.is_path_limited or push.proposal):
        excluded = set(map(remote.repo.wiki_paths.to_repo_path, push.excluded_paths))
        published += [
            pending
            for pending in reviews.list_in_worktree(remote)
            if excluded.isdisjoint(pending.files)
        ]
    for pending in published:
        reviews.mark_published(pending, push.commit)


def _sync_if_clean(session: PublishSession, remote: Remote, push: PendingPush) -> None:
    """Check out an approved proposal, unless the checkout has unpublished work."""
    repo = remote.repo
    head = repo.resolve_commit("HEAD")
    if not (head and repo.is_ancestor(head, push.commit)) or get_status(repo):
        session.feedback.add_notice(
            "your unpublished work is untouched; run `wikitool sync` to merge this publish"
        )
        return
    try:
        sync_worktree(session, remote, remote.find_sync_tip())
    except CommandError as error:  # the push itself succeeded
        session.feedback.add_notice(
            f"the checkout was not updated; run `wikitool sync`: {error.reason}"
        )
