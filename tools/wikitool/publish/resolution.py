"""Resolves a proposal's conflicts: applies it to the work tree, then updates it from there.

The proposal stays open throughout, so its change still needs a review.
"""

from dataclasses import replace

from wikitool.core.errors import CommandError
from wikitool.core.text import format_truncated_list
from wikitool.git.merge import OURS_MARKER, replace_tree_blobs
from wikitool.git.objects import diff_trees
from wikitool.git.proposal_refs import Proposal, find_proposal_base, replace_proposal_commit
from wikitool.git.remote import Remote, RemoteTips
from wikitool.git.worktree import write_worktree_tree
from wikitool.publish.builder import build_candidate
from wikitool.publish.candidate import PublishCandidate, PublishOptions
from wikitool.publish.merge import cherry_pick_tree, describe_conflicts, plan_binary_copies
from wikitool.publish.pending_reviews import build_wrong_branch_error
from wikitool.publish.proposals import create_proposal_commit
from wikitool.publish.refusals import find_local_only_rule, save_pending_review
from wikitool.publish.restrictions import restrict_change
from wikitool.publish.session import PublishSession
from wikitool.publish.sync import SyncResult, format_conflicts, plan_checkout
from wikitool.storage.restricted_text import Restriction
from wikitool.storage.state_keys import PROPOSAL_CHECKOUT, ProposalCheckout


def checkout_proposal(
    session: PublishSession, remote: Remote, tip: str, proposal: Proposal
) -> SyncResult:
    """Apply `proposal` to a work tree that has merged `tip`. Conflicts are written, then raised."""
    workspace, repo = session.workspace, remote.repo
    if proposal.target not in (None, remote.branch):
        raise build_wrong_branch_error(proposal.target or "")
    head, base = repo.resolve_commit("HEAD"), find_proposal_base(repo, proposal, tip).base
    current_tree = write_worktree_tree(repo, head)
    merged = cherry_pick_tree(workspace, base, proposal.commit, onto=current_tree)
    new_tree = replace_tree_blobs(repo, merged.tree, plan_binary_copies(repo, merged.conflicts))
    changes = plan_checkout(workspace, head, current_tree, new_tree, tip=current_tree)
    paths = {*map(repo.wiki_paths.to_repo_path, changes), *merged.conflicts}
    unpublished = {entry.path for entry in diff_trees(repo, tip, current_tree, renames=False)}
    if overlap := paths & unpublished:
        raise CommandError(
            f"the proposal changes {format_truncated_list(overlap)}, which has unpublished changes",
            f"If they resolve the proposal, run `wikitool propose {proposal.name}`. "
            "Otherwise publish them first.",
        )
    # Anyone who can push a branch can write a proposal, so it must not configure this agent.
    pending = session.reviews.find_by_proposal(proposal.name)
    is_trusted = session.caller.is_user or bool(pending and pending.run)
    session.writer.save_changes(changes, allow_config_files=is_trusted, advance_read_versions=False)
    session.citations.skip_citation_milestones()
    paths.update(entry.path for entry in diff_trees(repo, base, proposal.commit, renames=False))
    checkout = ProposalCheckout(commit=proposal.commit, paths=sorted(paths))
    PROPOSAL_CHECKOUT.put(session.store, checkout, proposal.name)
    if conflicts := describe_conflicts(repo, merged.conflicts):
        raise CommandError(
            f"applied the proposal (theirs), which conflicts in {format_conflicts(conflicts)}",
            f"Resolve each file, removing any conflict markers. "
            f"Then run: wikitool propose {proposal.name}",
            changed=sorted(changes),
            conflicts=list(conflicts),
        )
    session.feedback.add_notice(f"after your edits, run: wikitool propose {proposal.name}")
    return SyncResult(f"the proposal {proposal.name}", sorted(changes))


def update_proposal(
    session: PublishSession, remote: Remote, tips: RemoteTips, proposal: Proposal
) -> None:
    """If `proposal` is checked out, replace its commit with its files as they are now."""
    repo, checkout = remote.repo, PROPOSAL_CHECKOUT.get(session.store, proposal.name)
    if checkout is None:
        return
    message = find_proposal_base(repo, proposal, tips.branch_tip).message or proposal.name
    options = PublishOptions(raw_message=message, message=message, paths=tuple(checkout.paths))
    candidate = replace(build_candidate(session, remote, options, tips), proposal=proposal)
    if candidate.is_empty:
        PROPOSAL_CHECKOUT.delete(session.store, proposal.name)
        session.feedback.add_notice("its files have no changes, so the proposal was not updated")
        return
    base, tree = candidate.changeset.base, candidate.changeset.tree
    is_updated = repo.get_tree(proposal.commit) == tree  # by a call that was then killed
    if not is_updated:
        _require_valid_update(candidate, proposal, checkout)
    token = save_pending_review(session, candidate).token
    stored = session.reviews.get_stored(token)
    assert stored
    session.reviews.mark_proposed(remote, token, stored, proposal.name)
    restrict_change(session.workspace, Restriction.PENDING, proposal.name, base, tree)
    if not is_updated:
        replace_proposal_commit(remote, proposal, create_proposal_commit(session, remote, stored))
    PROPOSAL_CHECKOUT.delete(session.store, proposal.name)


def _require_valid_update(
    candidate: PublishCandidate, proposal: Proposal, checkout: ProposalCheckout
) -> None:
    unresolved = [
        file.path
        for file in candidate.changeset.files
        if file.new.count(OURS_MARKER) > file.old.count(OURS_MARKER)
    ]
    rule = find_local_only_rule(candidate.reasons)
    if unresolved:
        cause = f"{format_truncated_list(unresolved)} still has conflict markers"
        next_step = f"Resolve them, then run: wikitool propose {proposal.name}"
    elif proposal.commit != checkout.commit:
        cause = "it has changed since it was applied to the work tree"
        next_step = f"Revert its files, then run: wikitool sync --proposal {proposal.name}"
    elif proposal.is_pushed and rule:
        cause = f"it is on the remote, and a change refused for `{rule}` is never pushed"
        next_step = "Fix the files that `wikitool publish --dry-run` names, then try again."
    elif proposal.is_pushed and not candidate.remote.accepts_proposals:
        cause = 'the allowlist does not set "proposals": true for this remote'
        next_step = "Stop and tell your user."
    else:
        return
    raise CommandError(f"the proposal cannot be updated: {cause}", next_step)
