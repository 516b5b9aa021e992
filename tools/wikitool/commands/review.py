"""`review`: re-evaluates a pending review and shows it. A user at a terminal can then decide."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from wikitool.commands.base import CommandResult, PublishingCommand, RemoteName, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.diff import build_paged_result, serialize_changed_files
from wikitool.commands.html_option import validate_html_path, write_html
from wikitool.commands.inbox import parse_since
from wikitool.commands.publish import SigningKey, normalize_token, render_publish_outcome
from wikitool.commands.review_history import (
    HistoryReview,
    ReviewHistoryCommand,
    render_history_review,
)
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.text import escape_unprintable, format_count
from wikitool.gates.approval import can_prompt_user
from wikitool.git.remote import Remote, RemoteTips
from wikitool.git.status import find_published_base
from wikitool.publish.approval import (
    AuthorizedCommit,
    SkippedPublish,
    describe_review_differences,
    require_no_conflict,
)
from wikitool.publish.builder import build_candidate, load_token_options
from wikitool.publish.candidate import PublishCandidate, PublishMode, PublishOptions
from wikitool.publish.pending_reviews import (
    PendingReviewStore,
    build_unknown_token_error,
    build_wrong_branch_error,
    has_overlap,
    sync_open_proposals,
)
from wikitool.publish.proposals import close_merged_proposal
from wikitool.publish.push import PublishOutcome, execute_decision, recover_interrupted_push
from wikitool.publish.refusals import format_confirm_command, save_pending_review
from wikitool.publish.session import PublishSession
from wikitool.review.render import render_html, render_text
from wikitool.review.report import DEFAULT_DETAIL, FULL_DETAIL

# A hexadecimal string of 12 digits may also be a token.
_COMMIT_PATTERN = re.compile(r"(?i)(?!.{12}$)[0-9a-f]{7,64}|HEAD|.+[~^].*")


class DisplayedReview(NamedTuple):
    """A review that is output without a prompt."""

    candidate: PublishCandidate
    html_path: Path | None


class NoPendingReview(NamedTuple):
    message: str


type ReviewResult = DisplayedReview | NoPendingReview | HistoryReview | PublishOutcome


class ReviewCommand(PublishingCommand[ReviewResult]):
    token: str | None
    revision: str | None  # `token` as it was typed
    html: Path | None
    key: str | None

    def get_remote_name(self, context: CommandContext) -> str | None:
        return self.remote or context.publish_session.reviews.get_remote_name(
            context.repo, self.token
        )

    def build_candidate(
        self, context: CommandContext, remote: Remote
    ) -> PublishCandidate | ReviewResult:
        if self.html:
            validate_html_path(self.html, "review.html")
        session, tips = context.publish_session, remote.list_branches()
        recover_interrupted_push(session, remote, tips.branch_tip)
        sync_open_proposals(session.reviews, remote)
        token = self.token or _select_oldest_token(context, remote)
        if token is None:
            return NoPendingReview("no review is pending")
        if self.revision and _names_commit(session, remote, self.revision):
            history = ReviewHistoryCommand(revision=self.revision, html=self.html)
            return history.run(context, lambda _: remote)
        candidate = _build_current_candidate(session, remote, tips, token)
        if candidate is None:
            return NoPendingReview(session.reviews.describe_missing(token))
        if self.token and (notice := _describe_stale_token(session.reviews, candidate, token)):
            candidate = replace(candidate, notice=notice)
        require_no_conflict(candidate)
        save_pending_review(session, candidate)
        if self.html:
            write_html(context, self.html, render_html(candidate.render_lines(FULL_DETAIL)))
        # There is no prompt if the output goes to a pipe or a program.
        if self.html or not (can_prompt_user() and os.isatty(1)) or "--json" in context.arguments:
            return DisplayedReview(candidate, self.html)
        options = candidate.options._replace(token=candidate.token, signing_key=self.key)
        return replace(candidate, options=options)

    def run(
        self, context: CommandContext, decision: AuthorizedCommit | SkippedPublish
    ) -> ReviewResult:
        return execute_decision(context.publish_session, decision)


def parse_review_options(
    token: Annotated[
        str | None,
        typer.Argument(
            metavar="[TOKEN]",
            help="Or a proposal's name, or a commit. By default, the oldest pending review.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Show what was published since then: 7d or 2026-05-01."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it as one self-contained page.")
    ] = None,
    remote: RemoteName = None,
    key: SigningKey = None,
) -> Request[ReviewResult]:
    """Show a pending review as it is now. At a terminal, the user then decides.

    `y` publishes it, `p` picks files, `r` rejects it, and `n` leaves it pending.
    With a commit or --since, show published work by run, and ask nothing.

    Example: wikitool review
    """
    revision = token.strip() if token else None
    if since is not None and revision:
        raise UsageError("--since cannot be combined with a token or commit", "Pass one of them.")
    if since is not None or _COMMIT_PATTERN.fullmatch(revision or ""):
        timestamp = 0 if since is None else parse_since(since)
        history = ReviewHistoryCommand(revision=revision, since=timestamp, html=html, remote=remote)
        return Request[Any](history, _render_result)
    command = ReviewCommand(
        token=normalize_token(token) if token else None,
        revision=revision,
        html=html,
        remote=remote,
        key=key,
    )
    return Request(command, _render_result)


def _names_commit(session: PublishSession, remote: Remote, revision: str) -> bool:
    """Whether `revision` is a commit. A token or a proposal's name takes precedence."""
    is_token = load_token_options(session.reviews, remote, normalize_token(revision)) is not None
    return not is_token and remote.repo.resolve_commit(revision) is not None


def _select_oldest_token(context: CommandContext, remote: Remote) -> str | None:
    reviews = [
        pending
        for pending in context.publish_session.reviews.list_open(remote.repo)
        if pending.remote == remote.name and pending.branch in ("", remote.branch)
    ]
    if len(reviews) > 1:
        count = format_count(len(reviews), "pending review")
        context.feedback.add_notice(f"that was the oldest of {count}; see `wikitool inbox`")
    return (reviews[0].proposal or reviews[0].token).lower() if reviews else None


def _build_current_candidate(
    session: PublishSession, remote: Remote, tips: RemoteTips, token: str
) -> PublishCandidate | None:
    """Return the change that `token` leads to now, or None if nothing is left to review."""
    reviews = session.reviews
    options = load_token_options(reviews, remote, token)
    if options is None:
        raise build_unknown_token_error(reviews, token)
    options = options._replace(mode=PublishMode.REVIEW)
    if options.proposal is None:
        return _build_worktree_candidate(session, remote, options, tips, token)
    if reviews.is_closed(token):
        return None
    candidate = build_candidate(session, remote, options, tips)
    if candidate.is_empty:
        close_merged_proposal(session, candidate)
        return None
    return candidate


def _build_worktree_candidate(
    session: PublishSession, remote: Remote, options: PublishOptions, tips: RemoteTips, token: str
) -> PublishCandidate | None:
    """Also close the review of `token` if its change is no longer in the work tree."""
    pending = session.reviews.find(token)
    if pending and pending.branch != remote.branch:
        raise build_wrong_branch_error(pending.branch)
    if pending and (latest := session.reviews.get_stored(pending.token)):
        options = options._replace(raw_message=latest.raw_message, message=latest.message)
    _require_synced(session, remote, options, tips, token)
    candidate = build_candidate(session, remote, options, tips)
    if pending:
        if not candidate.is_empty and has_overlap(pending, candidate.identifying_paths):
            return candidate
        session.reviews.mark_withdrawn(pending)
    return candidate if not candidate.is_empty and candidate.needs_approval else None


def _require_synced(
    session: PublishSession, remote: Remote, options: PublishOptions, tips: RemoteTips, token: str
) -> None:
    """If the remote is ahead, raise an error that shows the change against its old base."""
    repo = remote.repo
    if tips.branch_tip is None or repo.is_ancestor(tips.branch_tip, repo.resolve_commit("HEAD")):
        return
    base = find_published_base(repo)
    if base is None:
        return
    candidate = build_candidate(session, remote, options, tips._replace(branch_tip=base.commit))
    raise CommandError(
        "the remote has new commits, so this change cannot be approved yet",
        f"Run `wikitool sync`, then `wikitool review {escape_unprintable(token)}` to decide.",
        review=render_text(candidate.render_lines(DEFAULT_DETAIL)),
    )


def _describe_stale_token(
    reviews: PendingReviewStore, candidate: PublishCandidate, token: str
) -> str:
    """Return "" if `token` has no stored text, or the same text as `candidate`."""
    stored = reviews.get_stored(token)
    if stored is None or stored.text in ("", candidate.review.text):
        return ""
    if stored.is_used:
        return f"The token {token} is spent. This is the change that is pending now."
    return f"Since the review {token}: {describe_review_differences(stored, candidate)}."


def _render_result(result: ReviewResult) -> CommandResult:
    if isinstance(result, HistoryReview):
        return render_history_review(result)
    if isinstance(result, NoPendingReview):
        return CommandResult(
            text=result.message, data={"review": None, "token": None, "changes": []}
        )
    if not isinstance(result, DisplayedReview):
        return render_publish_outcome(result)
    candidate = result.candidate
    data = {
        "review": candidate.review.text,
        "token": candidate.token,
        "changes": serialize_changed_files(candidate.changeset),
        "reasons": [reason.to_json() for reason in candidate.reasons],
        "proposal": candidate.options.proposal,
        "differs": candidate.notice or None,
    }
    next_step = f"next: To approve, a user runs: {format_confirm_command(candidate.token)}"
    if not candidate.needs_approval:
        next_step = "next: The change no longer needs a review. Run: wikitool publish"
    if candidate.proposal:
        next_step = f"This is the proposal {candidate.proposal.name}.\n{next_step}"
    if result.html_path:
        text = f"wrote {escape_unprintable(str(result.html_path))}\n{next_step}"
        return CommandResult(text=text, data=data)
    return build_paged_result(candidate.render_lines(DEFAULT_DETAIL), data, closing=next_step)
