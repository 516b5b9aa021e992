"""Creates, pushes and evaluates proposals.

Each step is idempotent, and callers revert the work tree last, so a kill loses nothing.
"""

import re
import time
from typing import NamedTuple

from wikitool.changeset.builder import build_changeset
from wikitool.changeset.history import append_run_trailer, append_trailer
from wikitool.core.errors import CommandError
from wikitool.core.paths import SOURCE_RECORD_FILE
from wikitool.core.secrets import redact_secrets
from wikitool.core.text import format_count
from wikitool.gates.reasons import Rule
from wikitool.git.destination import format_tracking_ref
from wikitool.git.objects import ObjectReader, diff_trees
from wikitool.git.proposal_refs import (
    PROPOSAL_TRAILER,
    Proposal,
    ProposalBase,
    create_proposal_ref,
    delete_proposal,
    find_proposal_base,
    list_proposals,
    push_proposal_ref,
    sync_proposal_refs,
)
from wikitool.git.remote import Remote, RemoteTips
from wikitool.git.repository import Repository
from wikitool.git.worktree import create_commit
from wikitool.publish.attribution import load_run_trailer, save_run_origin
from wikitool.publish.builder import build_proposal_candidate
from wikitool.publish.candidate import PublishCandidate, PublishOptions
from wikitool.publish.pending_reviews import PendingReviewStore, sync_open_proposals
from wikitool.publish.refusals import save_pending_review
from wikitool.publish.restrictions import find_restricted, restrict_change
from wikitool.publish.revert import get_revert_error, revert_reviewed_change
from wikitool.publish.session import PublishSession
from wikitool.review.report import compute_review_token, summarize_changeset
from wikitool.sources.records import SourceRecord
from wikitool.storage.restricted_text import Restriction
from wikitool.storage.state_keys import PendingPush, StoredReview
from wikitool.storage.state_store import StateStore
from wikitool.storage.workspace import Workspace

_MAX_SLUG_LENGTH = 40
# These limits keep `inbox` fast with many proposals. The next call evaluates more.
_MIN_EVALUATED_PROPOSALS = 3
_MAX_EVALUATION_SECONDS = 0.5


class ProposalPushResult(NamedTuple):
    proposal: Proposal
    local_only_reason: str = ""


class PendingProposal(NamedTuple):
    """Paths are relative to the wiki root."""

    name: str
    message: str
    paths: list[str]
    conflicts: list[str]  # as of the last `refresh_proposal_reviews`


def list_pending_proposals(reviews: PendingReviewStore, repo: Repository) -> list[PendingProposal]:
    """Return the open proposals, oldest first, without contacting a remote."""
    conflicts = {pending.proposal: pending.conflicts for pending in reviews.list_all()}
    results = []
    for proposal in list_proposals(repo):
        origin = _find_local_base(repo, proposal)
        entries = diff_trees(repo, origin.base, proposal.commit, renames=False)
        paths = [repo.wiki_paths.to_wiki_path(entry.path) for entry in entries]
        name, message = proposal.name, redact_secrets(origin.message)
        results.append(PendingProposal(name, message, paths, list(conflicts.get(name, ()))))
    return results


def map_proposed_sources(workspace: Workspace) -> dict[str, str]:
    """Map the SHA-256 of each source that an open proposal ingests to that proposal's name."""
    repo = workspace.repo
    names: dict[str, str] = {}
    path = workspace.wiki_paths.to_repo_path(workspace.sources_directory + SOURCE_RECORD_FILE)
    if proposals := list_proposals(repo):
        with ObjectReader(repo) as reader:
            for proposal in proposals:
                base = _find_local_base(repo, proposal).base
                old, new = (reader.read(f"{commit}:{path}") for commit in (base, proposal.commit))
                records = map(
                    SourceRecord.from_json_line, {*new.splitlines()} - {*old.splitlines()}
                )
                names |= {record.sha256: proposal.name for record in records if record}
    return names


def create_proposal(
    session: PublishSession, remote: Remote, token: str, stored: StoredReview
) -> Proposal:
    """Commit `stored.tree` on the published base, so that no unpushed commit is included."""
    repo, name = remote.repo, _build_proposal_name(stored.message, token)
    restrict_change(session.workspace, Restriction.PENDING, name, stored.base, stored.tree)
    proposal = {proposal.name: proposal for proposal in sync_proposal_refs(remote)}.get(name)
    if proposal is None:
        proposal = create_proposal_ref(
            remote, name, create_proposal_commit(session, remote, stored)
        )
    elif not has_reviewed_tree(repo, proposal, stored):
        raise CommandError(
            f"{remote.display_url} has a branch {proposal.branch} with a different change",
            "Publish again with another message, and propose the new token.",
        )
    session.reviews.mark_proposed(remote, token, stored, name)
    return proposal


def create_proposal_commit(session: PublishSession, remote: Remote, stored: StoredReview) -> str:
    save_run_origin(session.caller)
    message = append_run_trailer(stored.message, load_run_trailer(session.store, stored.run))
    message = append_trailer(message, f"{PROPOSAL_TRAILER}: {remote.branch}")
    return create_commit(remote.repo, stored.tree, [stored.base], message)


def push_proposal(
    session: PublishSession, remote: Remote, proposal: Proposal
) -> ProposalPushResult:
    """Push `proposal` to its branch, if the rules and the allowlist permit."""
    if proposal.is_pushed:
        return ProposalPushResult(proposal)
    pending = session.reviews.find_by_proposal(proposal.name)
    assert pending
    rule = pending.local_only_reason or _find_restricting_rule(
        session.workspace, session.store, proposal.commit
    )
    if rule:
        return ProposalPushResult(proposal, f"a change refused for `{rule}` is never pushed")
    if not remote.accepts_proposals:
        reason = 'the allowlist does not set "proposals": true for this remote'
        return ProposalPushResult(proposal, reason)
    try:
        _require_published_parent(remote, proposal)
        return ProposalPushResult(push_proposal_ref(remote, proposal))
    except CommandError as error:
        reason = f"{error.reason}; `wikitool propose {proposal.name}` tries again"
        return ProposalPushResult(proposal, reason)


def propose_excluded_files(session: PublishSession, remote: Remote, push: PendingPush) -> None:
    """Propose the files that a user excluded, so that no later publish sends them unreviewed."""
    repo, reviews = remote.repo, session.reviews
    original = reviews.get_stored(push.token)
    if original is None:
        return
    remainder = original.replace(
        text="",  # no token is valid until `inbox` or `review` evaluates the proposal
        is_used=False,
        base=push.commit,
        local_commit=push.merge_commit or push.commit,
        message=f"The rest of: {original.message}",
    )
    token = compute_review_token(f"{original.text}{push.commit}")
    changeset = build_changeset(
        repo, push.commit, original.tree, repo.wiki_paths.prefix, session.workspace.settings
    )
    reviews.save_stored(token, remainder)
    proposal = create_proposal(session, remote, token, remainder)
    pending = reviews.find_by_proposal(proposal.name)
    assert pending
    reviews.save(pending.replace(summary=summarize_changeset(changeset), reasons=[]))
    push_proposal(session, remote, proposal)
    if not (push.proposal or get_revert_error(repo, remainder)):
        revert_reviewed_change(session, remainder)
    session.feedback.add_notice(
        f"what you excluded ({format_count(len(changeset.files), 'file')}) waits as a proposal. "
        f"To drop it, run: wikitool reject {token} REASON"
    )


def refresh_proposal_reviews(session: PublishSession, remote: Remote, tips: RemoteTips) -> None:
    """Fetch the proposals, and evaluate those that are new or whose commit or base has moved."""
    proposals = sync_open_proposals(session.reviews, remote)
    evaluated = {review.proposal: review.evaluated_commits for review in session.reviews.list_all()}
    outdated = [
        proposal
        for proposal in proposals
        if proposal.target in (None, remote.branch)
        and evaluated.get(proposal.name) != [proposal.commit, tips.branch_tip]
    ]
    outdated.sort(key=lambda proposal: proposal.name in evaluated)  # new ones first
    deadline = time.monotonic() + _MAX_EVALUATION_SECONDS
    for index, proposal in enumerate(outdated):
        if index >= _MIN_EVALUATED_PROPOSALS and time.monotonic() > deadline:
            return
        try:
            candidate = build_proposal_candidate(session, remote, PublishOptions(), tips, proposal)
            if candidate.is_empty:
                close_merged_proposal(session, candidate)
            else:
                save_pending_review(session, candidate)
        except CommandError as error:  # one invalid branch must not hide the others
            session.feedback.add_notice(f"{proposal.name} cannot be evaluated: {error.reason}")


def close_merged_proposal(session: PublishSession, candidate: PublishCandidate) -> None:
    """Close a proposal whose candidate is empty, because it was merged on a forge or by git."""
    assert candidate.proposal
    pending = save_pending_review(session, candidate)
    if candidate.proposal.target is None:
        return  # wikitool did not create this branch, so it does not delete it
    delete_proposal(candidate.remote, candidate.proposal)
    session.reviews.mark_published(pending, commit=None)


def has_reviewed_tree(repo: Repository, proposal: Proposal, stored: StoredReview) -> bool:
    return repo.get_tree(proposal.commit) == stored.tree


def _find_local_base(repo: Repository, proposal: Proposal) -> ProposalBase:
    """Like `find_proposal_base`, with the published tip as it was last fetched."""
    ref = format_tracking_ref(proposal.remote, proposal.target or repo.branch)
    return find_proposal_base(repo, proposal, repo.resolve_commit(ref))


def _build_proposal_name(message: str, token: str) -> str:
    subject = redact_secrets(message).partition("\n")[0].lower()
    slug = "-".join(re.findall(r"[a-z0-9]+", subject))[:_MAX_SLUG_LENGTH].rstrip("-")
    return f"{slug}-{token}" if slug else token


def _find_restricting_rule(workspace: Workspace, store: StateStore, commit: str) -> Rule | None:
    """Text may have become private or been rejected since the change was refused."""
    prefix = workspace.wiki_paths.prefix
    changeset = build_changeset(workspace.repo, f"{commit}^", commit, prefix, workspace.settings)
    rules = find_restricted(workspace, store, changeset).values()
    return next((rule for rule in rules if rule is not Rule.PENDING), None)


def _require_published_parent(remote: Remote, proposal: Proposal) -> None:
    """Pushing `proposal` must not restore a commit that the remote has dropped."""
    repo = remote.repo
    for tip in filter(None, remote.list_branches()):
        remote.fetch_if_missing(tip)
        if repo.is_ancestor(f"{proposal.commit}^", tip):
            return
    raise CommandError("the remote has dropped the parent commit of this proposal", "")
