"""The stored state of publishes that need a user's review.

A `PendingReview` exists for each open change, and is replaced by a `ClosedReview`. The change
gets a new token whenever it is edited, and each token has a `StoredReview` that points to it.
"""

import time
from collections.abc import Collection
from enum import StrEnum

from wikitool.core.errors import CommandError
from wikitool.core.secrets import redact_secrets
from wikitool.core.text import abbreviate_commit, escape_unprintable
from wikitool.git.destination import format_tracking_ref, resolve_remote_name
from wikitool.git.proposal_refs import Proposal, list_proposals, sync_proposal_refs
from wikitool.git.remote import Remote
from wikitool.git.repository import Repository
from wikitool.git.worktree import get_status
from wikitool.review.report import TOKEN_LENGTH
from wikitool.storage.state_keys import (
    CLOSED_REVIEW,
    PENDING_REVIEW,
    STORED_REVIEW,
    ClosedReview,
    PendingReview,
    StoredReview,
)
from wikitool.storage.state_store import StateStore


class ReviewState(StrEnum):
    """PENDING can become any other state, and PROPOSED any of the three closed states."""

    PENDING = "pending"  # the change is in the work tree
    PROPOSED = "proposed"  # the change is a commit on a proposal ref
    PUBLISHED = "published"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"  # the change or its branch disappeared with no decision in this clone

    @property
    def is_closed(self) -> bool:
        return self not in (ReviewState.PENDING, ReviewState.PROPOSED)


class PendingReviewStore:
    """Reads and writes pending, stored and closed reviews."""

    def __init__(self, store: StateStore) -> None:
        self._store = store

    def list_all(self) -> list[PendingReview]:
        """Return the pending and proposed reviews, oldest first, without running git."""
        reviews = PENDING_REVIEW.list_values(self._store)
        return sorted(reviews, key=lambda pending: pending.created_at)

    def list_open(self, repo: Repository) -> list[PendingReview]:
        """Like `list_all`, but checked against the proposal refs and the work tree of `repo`."""
        recorded = self.list_all()
        by_proposal = {pending.proposal: pending for pending in recorded}
        reviews = [
            by_proposal.get(proposal.name) or build_unevaluated_review(proposal)
            for proposal in list_proposals(repo)
        ]
        reviews += [
            pending
            for pending in recorded
            if not pending.proposal and _is_in_worktree(repo, pending)
        ]
        return sorted(reviews, key=lambda pending: pending.created_at)

    def list_in_worktree(self, remote: Remote) -> list[PendingReview]:
        """Return the reviews in state PENDING whose destination is `remote`, oldest first."""
        return [
            pending
            for pending in self.list_all()
            if (pending.remote, pending.branch) == (remote.name, remote.branch)
            and not pending.proposal
        ]

    def get(self, review_id: str) -> PendingReview | None:
        return PENDING_REVIEW.get(self._store, review_id)

    def find(self, token: str) -> PendingReview | None:
        """Return the open review that has had `token`, or whose proposal has that name."""
        if stored := self.get_stored(token):
            return self.get(stored.pending_id)
        for pending in self.list_all():
            if token in (pending.id, pending.token) or _has_name(pending.proposal, token):
                return pending
        return None

    def find_by_proposal(self, name: str) -> PendingReview | None:
        return next((pending for pending in self.list_all() if pending.proposal == name), None)

    def find_overlapping(self, remote: Remote, paths: Collection[str]) -> PendingReview | None:
        """Return the oldest work-tree review that includes one of `paths`."""
        reviews = self.list_in_worktree(remote)
        return next((pending for pending in reviews if has_overlap(pending, paths)), None)

    def get_stored(self, token: str | None) -> StoredReview | None:
        return STORED_REVIEW.get(self._store, escape_unprintable(token)) if token else None

    def get_closed(self, token: str) -> ClosedReview | None:
        stored = self.get_stored(token)
        review_id = stored.pending_id if stored else escape_unprintable(token)
        if closed := CLOSED_REVIEW.get(self._store, review_id):
            return closed
        reviews = [] if stored else CLOSED_REVIEW.list_values(self._store)
        return next((closed for closed in reviews if _has_name(closed.proposal, token)), None)

    def get_remote_name(self, repo: Repository, token: str | None) -> str | None:
        review = (self.get_stored(token) or self.find(token)) if token else None
        return resolve_remote_name(repo, review.remote) if review and review.remote else None

    def get_state(self, token: str) -> ReviewState | None:
        """Return None if `token` is unknown, or has only been printed by a dry run."""
        if pending := self.find(token):
            return ReviewState.PROPOSED if pending.proposal else ReviewState.PENDING
        if closed := self.get_closed(token):
            # A stored outcome starts with the name of the user's decision, if there was one.
            decisions = (ReviewState.PUBLISHED, ReviewState.REJECTED)
            return next(filter(closed.outcome.startswith, decisions), ReviewState.WITHDRAWN)
        stored = self.get_stored(token)
        return ReviewState.PUBLISHED if stored and stored.is_used else None

    def is_closed(self, token: str) -> bool:
        state = self.get_state(token)
        return state is not None and state.is_closed

    def describe_missing(self, token: str) -> str:
        """Return the message for a `token` that has no open review, with the outcome if known."""
        message = f"no pending review has the token {escape_unprintable(token)}"
        closed = self.get_closed(token)
        outcome = closed.outcome if closed else self.get_state(token)
        return f"{message}: it was {outcome}" if outcome else message

    def save(self, pending: PendingReview) -> None:
        PENDING_REVIEW.put(self._store, pending, pending.id)

    def save_stored(self, token: str, stored: StoredReview) -> None:
        STORED_REVIEW.put(self._store, stored, token)

    def replace_in_worktree(self, remote: Remote, pending: PendingReview) -> None:
        """Save `pending`, which covers the entire work tree, and delete the reviews it includes."""
        with self._store:
            for superseded in self.list_in_worktree(remote):
                PENDING_REVIEW.delete(self._store, superseded.id)
            self.save(pending)

    def mark_token_used(self, token: str) -> None:
        if stored := self.get_stored(token):
            self.save_stored(token, stored.replace(is_used=True))

    def mark_proposed(self, remote: Remote, token: str, stored: StoredReview, name: str) -> None:
        """Record that the change of `stored` is now the proposal `name`."""
        pending = self.get(stored.pending_id) or PendingReview(
            id=stored.pending_id,
            created_at=time.time(),
            remote=remote.name,
            branch=remote.branch,
            run=stored.run,
        )
        proposed = pending.replace(
            proposal=name,
            token=token,
            message=redact_secrets(stored.message),
            files=[],
            paths=[],
            evaluated_commits=[],
            local_only_reason=pending.local_only_reason or stored.local_only_reason,
        )
        self.save(proposed)

    def mark_published(self, pending: PendingReview, commit: str | None) -> None:
        """`commit` is None if the change was merged without wikitool."""
        detail = f"as {abbreviate_commit(commit)}" if commit else "by other means"
        self._close(pending, f"{ReviewState.PUBLISHED} {detail}")

    def mark_rejected(self, pending: PendingReview, reason: str) -> None:
        self._close(pending, f"{ReviewState.REJECTED}: {reason}")

    def mark_withdrawn(self, pending: PendingReview) -> None:
        # The clone that deleted a proposal's branch may have published or rejected it.
        outcome = "closed in another clone" if pending.proposal else ReviewState.WITHDRAWN.value
        self._close(pending, outcome)

    def _close(self, pending: PendingReview, outcome: str) -> None:
        """`outcome` completes the sentence "it was ..."."""
        with self._store:
            PENDING_REVIEW.delete(self._store, pending.id)
            closed = ClosedReview(outcome=outcome, proposal=pending.proposal)
            CLOSED_REVIEW.put(self._store, closed, pending.id)


def has_overlap(pending: PendingReview, paths: Collection[str]) -> bool:
    """Return whether `pending` includes one of `paths`. A review with no files matches any."""
    return not (pending.files and set(pending.files).isdisjoint(paths))


def sync_open_proposals(reviews: PendingReviewStore, remote: Remote) -> list[Proposal]:
    """Return the open proposals, and close the reviews of those whose branch was deleted.

    Call `remote.list_branches()` first.
    """
    proposals = sync_proposal_refs(remote)
    names = {proposal.name for proposal in proposals}
    for pending in reviews.list_all():
        if resolve_remote_name(remote.repo, pending.remote) != remote.name:
            continue
        if pending.proposal and pending.proposal not in names:
            reviews.mark_withdrawn(pending)
        elif pending.remote != remote.name:
            reviews.save(pending.replace(remote=remote.name))
    return proposals


def find_proposal(proposals: list[Proposal], key: str) -> Proposal | None:
    """`key` is a name, a branch, or the first token, which is the suffix of the name."""
    for proposal in proposals:
        if _has_name(proposal.name, key) or key.lower() == proposal.branch.lower():
            return proposal
    return None


def get_first_token(name: str) -> str:
    """Return the token in a proposal's `name`, or `name` if it has none. It never changes."""
    suffix = name.rpartition("-")[2]
    return suffix if len(suffix) == TOKEN_LENGTH else name


def build_unevaluated_review(proposal: Proposal) -> PendingReview:
    """Return a review with the metadata of a proposal that this clone has not evaluated."""
    return PendingReview(
        id=proposal.name,
        created_at=proposal.time,
        remote=proposal.remote,
        branch=proposal.target or "",
        run=None,
        proposal=proposal.name,
        token=get_first_token(proposal.name),
        message=redact_secrets(proposal.message),
    )


def build_unknown_token_error(reviews: PendingReviewStore, token: str) -> CommandError:
    return CommandError(
        reviews.describe_missing(token), "Run `wikitool inbox` to list the pending reviews."
    )


def build_wrong_branch_error(branch: str) -> CommandError:
    return CommandError(
        f"this review is for the branch {escape_unprintable(branch)}",
        "Switch to that branch, then try again.",
    )


def _has_name(name: str | None, key: str) -> bool:
    return name is not None and key.lower() in (name.lower(), get_first_token(name).lower())


def _is_in_worktree(repo: Repository, pending: PendingReview) -> bool:
    """Return False if the change was reverted, or published in a form that passed the gate."""
    tip = repo.resolve_commit(format_tracking_ref(pending.remote, pending.branch))
    if tip is None or not pending.files:
        return True
    if not repo.is_ancestor(repo.resolve_commit("HEAD") or tip, tip):
        return True  # unpushed commits may contain the change
    uncommitted_paths = get_status(repo)
    return any(repo.wiki_paths.to_wiki_path(path) in uncommitted_paths for path in pending.files)
