"""`propose` and `reject`: remove a refused change from the work tree, for review or for good."""

from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import (
    CommandResult,
    OnDemandRemoteCommand,
    RemoteCommand,
    RemoteOpener,
    Request,
)
from wikitool.commands.context import CommandContext
from wikitool.commands.publish import normalize_token, render_rejection
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.text import escape_unprintable, format_count, format_truncated_list, hash_values
from wikitool.git.destination import resolve_remote_name
from wikitool.git.proposal_refs import Proposal, list_proposals
from wikitool.git.remote import Remote
from wikitool.publish.pending_reviews import (
    PendingReviewStore,
    build_unknown_token_error,
    build_wrong_branch_error,
    find_proposal,
    sync_open_proposals,
)
from wikitool.publish.proposals import create_proposal, has_reviewed_tree, push_proposal
from wikitool.publish.push import recover_interrupted_push
from wikitool.publish.resolution import update_proposal
from wikitool.publish.revert import (
    Rejection,
    get_revert_error,
    list_files_changed_since_review,
    reject_proposal,
    reject_worktree_change,
    revert_reviewed_change,
)
from wikitool.storage.lock import lock_workspace
from wikitool.storage.state_keys import StoredReview

_NEW_TOKEN_STEP = "Run `wikitool publish` again, and propose the token that it prints."

Token = Annotated[
    str, typer.Argument(metavar="TOKEN", help="From the refusal, or a proposal's name.")
]


class ProposeResult(NamedTuple):
    proposal: Proposal | None  # None for a first publish, which has no base to revert to
    local_only_reason: str
    reverted_paths: list[str]


class ProposeCommand(RemoteCommand[ProposeResult]):
    token: str

    def get_remote_name(self, context: CommandContext) -> str | None:
        return context.publish_session.reviews.get_remote_name(context.repo, self.token)

    def run(self, context: CommandContext, remote: Remote) -> ProposeResult:
        session, repo = context.publish_session, remote.repo
        tips = remote.list_branches()
        recover_interrupted_push(session, remote, tips.branch_tip)
        proposals = sync_open_proposals(session.reviews, remote)
        named = find_proposal(proposals, self.token)
        if named and named.name.lower() == self.token:
            update_proposal(session, remote, tips, named)
            proposals = sync_open_proposals(session.reviews, remote)
        stored = self._require_stored_review(session.reviews, remote)
        if stored.base is None:
            return ProposeResult(None, "", [])
        if error_message := get_revert_error(repo, stored):
            raise CommandError(
                f"this change cannot be proposed: {error_message}",
                f"Stop and show your user: wikitool review {self.token}",
            )
        changed_paths = list_files_changed_since_review(context.workspace, stored)
        pending = session.reviews.find(self.token)
        name = pending.proposal if pending else None
        proposal = find_proposal(proposals, name) if name else None
        if proposal is None:
            self._require_current_token(remote, stored, changed_paths)
            proposal = create_proposal(session, remote, self.token, stored)
        push_result = push_proposal(session, remote, proposal)
        reverted_paths = []
        if not changed_paths and has_reviewed_tree(repo, proposal, stored):
            reverted_paths = revert_reviewed_change(session, stored).changed
        milestone = (hash_values("tree", stored.tree), f"proposed {proposal.name}")
        context.feedback.evidence.milestones.append(milestone)
        return ProposeResult(push_result.proposal, push_result.local_only_reason, reverted_paths)

    def _require_stored_review(self, reviews: PendingReviewStore, remote: Remote) -> StoredReview:
        pending = reviews.find(self.token)
        stored = reviews.get_stored(self.token)
        if pending and pending.proposal and self.token == pending.proposal.lower():
            stored = reviews.get_stored(pending.token)
        if stored is None or not stored.tree:
            raise CommandError(
                f"no review in this checkout has the token {escape_unprintable(self.token)}",
                _NEW_TOKEN_STEP,
            )
        if reviews.is_closed(self.token):
            raise CommandError(reviews.describe_missing(self.token), "None is needed.")
        if stored.branch != remote.branch:
            raise build_wrong_branch_error(stored.branch)
        return stored

    def _require_current_token(
        self, remote: Remote, stored: StoredReview, changed_paths: list[str]
    ) -> None:
        repo = remote.repo
        head, tip = repo.resolve_commit("HEAD"), remote.branches.get(remote.branch)
        if changed_paths:
            cause = f"{format_truncated_list(changed_paths)} changed again"
        elif not head or head == stored.local_commit or stored.paths or repo.is_ancestor(head, tip):
            return
        else:
            cause = "the branch has different unpushed commits now"
        token = escape_unprintable(self.token)
        raise CommandError(f"the token {token} is stale: {cause}", _NEW_TOKEN_STEP)


class RejectCommand(OnDemandRemoteCommand[Rejection]):
    """Only a pushed or unknown proposal needs the network."""

    token: str
    reason: str

    def run(self, context: CommandContext, open_remote: RemoteOpener) -> Rejection:
        if not self.reason.strip():
            raise UsageError("REASON is empty", "State in a few words what is wrong.")
        session = context.publish_session
        reviews = session.reviews
        with lock_workspace(context.wiki_paths):
            if reviews.is_closed(self.token):
                raise build_unknown_token_error(reviews, self.token)
            pending = reviews.find(self.token)
            if pending and not pending.proposal:
                return reject_worktree_change(session, pending, self.token, self.reason)
            name = pending.proposal if pending and pending.proposal else self.token
            proposal = find_proposal(list_proposals(context.repo), name)
            remote = open_remote(
                resolve_remote_name(context.repo, proposal.remote) if proposal else None
            )
            if proposal is None or proposal.is_pushed:
                remote.list_branches()
                proposal = find_proposal(sync_open_proposals(reviews, remote), name)
            if proposal is None:
                raise build_unknown_token_error(reviews, self.token)
            return reject_proposal(session, remote, proposal, self.reason)


def parse_propose_options(token: Token) -> Request[ProposeResult]:
    """Turn a refused change into a proposal for a user, and revert it in the work tree.

    After `sync --proposal NAME`, `propose NAME` updates that proposal from its files.

    Example: wikitool propose 4f1c2a9be07d
    """
    return Request(ProposeCommand(token=normalize_token(token)), _render_proposal)


def parse_reject_options(
    token: Token, reason: Annotated[list[str], typer.Argument(metavar="REASON")]
) -> Request[Rejection]:
    """Reject a pending review and tell its run why. The change is reverted, and kept for 30 days.

    Example: wikitool reject 4f1c2a9be07d "The supply is 21 million"
    """
    command = RejectCommand(token=normalize_token(token), reason=" ".join(reason))
    return Request(command, render_rejection)


def _render_proposal(result: ProposeResult) -> CommandResult:
    proposal, paths = result.proposal, result.reverted_paths
    if proposal is None:
        text = (
            "this is the first publish, so there is no base to revert to. It stays in the work "
            "tree until a user reviews it. Continue working; your changes will be part of it."
        )
        return CommandResult(text=text, data={"proposal": None, "pushed": False, "changed": []})
    lines = [f"proposed as {proposal.name}"]
    if proposal.is_pushed:
        lines.append(f"pushed to the branch {proposal.branch}")
    else:
        lines.append(f"it is in this clone only: {result.local_only_reason}")
    if paths:
        lines.append(f"reverted {format_count(len(paths), 'file')} in the work tree")
    lines.append(
        f"next: Continue with other work, and tell your user of `wikitool review {proposal.name}`."
    )
    data = {"proposal": proposal.name, "pushed": proposal.is_pushed, "changed": paths}
    return CommandResult(text="\n".join(lines), data=data)
