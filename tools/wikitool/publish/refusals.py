"""Records a refused candidate: its pending review, the notification, and what later calls check."""

import time

from wikitool.agents.caller import Caller
from wikitool.changeset.model import Changeset
from wikitool.core.durations import DAY
from wikitool.core.errors import GateRefusal
from wikitool.core.paths import SETTINGS_FILE, is_markdown
from wikitool.core.secrets import find_secrets, redact_secrets
from wikitool.core.text import JsonObject, format_count, format_label
from wikitool.gates.approval import can_prompt_user, format_approval_step
from wikitool.gates.deferral import select_deferred_files
from wikitool.gates.mass_update import MASS_UPDATE_GATE, format_refusal_next_step, get_change_hashes
from wikitool.gates.reasons import Reason, Rule
from wikitool.publish.candidate import PublishCandidate, PublishMode
from wikitool.publish.pending_reviews import PendingReviewStore
from wikitool.publish.session import PublishSession
from wikitool.review.render import render_text
from wikitool.review.report import BRIEF_DETAIL
from wikitool.runs.notifications import send_notification
from wikitool.storage.lock import suspend_lock
from wikitool.storage.state_keys import (
    REFUSED_CHANGE_HASHES,
    SERVER_REASONS,
    PendingReview,
    StoredReview,
)
from wikitool.storage.state_store import StateStore

_LOCAL_ONLY_RULES = (Rule.FIRST, Rule.SECRET, Rule.PRIVATE, Rule.REJECTED, Rule.FOREIGN)


def format_confirm_command(token: str) -> str:
    return f"wikitool publish --confirm {token}"


def record_refusal(session: PublishSession, candidate: PublishCandidate, cause: str) -> GateRefusal:
    """Store the review of `candidate`, and return the refusal for the caller to raise."""
    reviews = session.reviews
    if candidate.options.mode is PublishMode.DRY_RUN:
        existing = _find_existing_review(reviews, candidate)
        _store_review(
            reviews, candidate, _build_pending_review(session.caller, candidate, existing)
        )
    else:
        save_pending_review(session, candidate, notify=True)
    if any(reason.rule is Rule.SIZE for reason in candidate.reasons):
        _save_refused_hashes(session.store, candidate.changeset)
    refusal = GateRefusal(
        MASS_UPDATE_GATE,
        cause,
        _format_next_step(candidate),
        review=candidate.review.text,
        token=candidate.token,
        reasons=[reason.to_json() for reason in candidate.reasons],
    )
    if not can_prompt_user():
        # An agent needs the list of changes only while it relays or submits an approval.
        is_relayed = candidate.changeset.settings.approval == "relayed"
        lines = (
            candidate.review.render_changes(BRIEF_DETAIL)
            if is_relayed or candidate.options.token
            else []
        )
        refusal.preamble = render_text(lines)
    return refusal


def save_pending_review(
    session: PublishSession, candidate: PublishCandidate, *, notify: bool = False
) -> PendingReview:
    """Create a pending review for `candidate`, or update the one that overlaps it."""
    reviews = session.reviews
    existing = _find_existing_review(reviews, candidate)
    if existing and candidate.options.paths and not (existing.paths or existing.proposal):
        # The token of this subset is valid, but the inbox still lists the entire change.
        subset = _build_pending_review(session.caller, candidate, None)
        _store_review(reviews, candidate, subset)
        return subset
    pending = _build_pending_review(session.caller, candidate, existing)
    with session.store:
        _store_review(reviews, candidate, pending)
        if candidate.options.paths or candidate.options.excluded_paths or candidate.proposal:
            reviews.save(pending)
        else:
            reviews.replace_in_worktree(candidate.remote, pending)
    if notify and not (existing or candidate.proposal or session.caller.is_user):
        _notify_user(session, candidate, pending)
    return pending


def load_refused_hashes(store: StateStore) -> dict[int, float]:
    """Map each file change that was refused for size in the last 24 hours to its timestamp."""
    cutoff = time.time() - DAY
    entries = REFUSED_CHANGE_HASHES.get(store) or []
    return {change_hash: timestamp for change_hash, timestamp in entries if timestamp > cutoff}


def clear_refused_hashes(store: StateStore, approved: Changeset) -> None:
    hashes = load_refused_hashes(store)
    for change_hash in get_change_hashes(approved):
        hashes.pop(change_hash, None)
    REFUSED_CHANGE_HASHES.put(store, list(hashes.items()))


def save_server_reasons(store: StateStore, changeset: Changeset, reasons: list[JsonObject]) -> None:
    SERVER_REASONS.put(store, reasons, changeset.base, changeset.tree)


def load_server_reasons(store: StateStore, changeset: Changeset) -> list[Reason]:
    """Return the reasons for which the pre-receive hook refused this base and tree."""
    stored_reasons = SERVER_REASONS.get(store, changeset.base, changeset.tree) or []
    # The server may run a newer wikitool, which has rules that this version lacks.
    rules = {rule.value: rule for rule in Rule}
    return [
        Reason(
            rules.get(reason["rule"], Rule.FOREIGN),
            f"{reason['text']}, says the remote",
            tuple(reason.get("paths", ())),
        )
        for reason in stored_reasons
    ]


def _save_refused_hashes(store: StateStore, changeset: Changeset) -> None:
    hashes = load_refused_hashes(store) | dict.fromkeys(get_change_hashes(changeset), time.time())
    REFUSED_CHANGE_HASHES.put(store, list(hashes.items()))


def _find_existing_review(
    reviews: PendingReviewStore, candidate: PublishCandidate
) -> PendingReview | None:
    if candidate.proposal:
        return reviews.find_by_proposal(candidate.proposal.name)
    paths = candidate.identifying_paths
    return reviews.get(candidate.token) or reviews.find_overlapping(candidate.remote, paths)


def _build_pending_review(
    caller: Caller, candidate: PublishCandidate, existing: PendingReview | None
) -> PendingReview:
    remote, options, proposal = candidate.remote, candidate.options, candidate.proposal
    pending = existing or PendingReview(
        id=proposal.name if proposal else candidate.token,
        created_at=proposal.time if proposal else time.time(),
        remote=remote.name,
        branch=remote.branch,
        run=None,
        proposal=proposal.name if proposal else None,
        # The record of why `propose` did not push it is lost, so it must remain local.
        local_only_reason="unknown reasons" if proposal and not proposal.is_pushed else "",
    )
    is_reviewer = caller.is_user or options.mode is PublishMode.REVIEW
    is_author = not (is_reviewer or proposal or (options.token and pending.run))
    tip = remote.branches.get(pending.branch)
    return pending.replace(
        run=[caller.run.name, caller.run.agent] if is_author else pending.run,
        token=candidate.token,
        message=redact_secrets(candidate.changeset.message),
        raw_message=None if find_secrets(options.raw_message or "") else options.raw_message,
        summary=candidate.review.summary,
        reasons=[reason.to_json() for reason in candidate.reasons],
        paths=list(options.paths),
        excluded_paths=list(options.excluded_paths or ()),
        files=[] if proposal else candidate.identifying_paths,
        evaluated_commits=[proposal.commit, tip] if proposal else [],
        conflicts=list(candidate.conflicts),
    )


def _store_review(
    reviews: PendingReviewStore, candidate: PublishCandidate, pending: PendingReview
) -> None:
    """Store the full text for comparison, because the token is not a cryptographic hash."""
    changeset, options = candidate.changeset, candidate.options
    previous = reviews.get_stored(candidate.token)
    paths = (change.path.removeprefix(changeset.prefix) for change in changeset.files)
    stored = StoredReview(
        text=candidate.review.text,
        message=changeset.message,
        raw_message=options.raw_message,
        remote=candidate.remote.name,
        approval=changeset.settings.approval,
        run=previous.run if previous and previous.run else pending.run,
        # A used token recurs only if the remote was rewound. A new request makes it valid again.
        is_used=bool(previous and previous.is_used and options.token),
        pending_id=pending.id,
        branch=candidate.remote.branch,
        paths=list(options.paths),
        excluded_paths=list(options.excluded_paths or ()),
        base=changeset.base,
        tree=changeset.tree,
        local_commit=candidate.local_commit,
        private_paths=[path for path in paths if changeset.restricted.get(path) == Rule.PRIVATE],
        local_only_reason=find_local_only_rule(candidate.reasons),
    )
    reviews.save_stored(candidate.token, stored)


def find_local_only_rule(reasons: list[Reason]) -> str:
    """Return the first rule that forbids pushing the change as a proposal, or ""."""
    for reason in reasons:
        if reason.rule in _LOCAL_ONLY_RULES or (
            reason.rule is Rule.STEERING and any(map(_may_be_executed, reason.paths))
        ):
            return reason.rule.value
    return ""


def _may_be_executed(path: str) -> bool:
    """A forge runs the CI files of any branch that is pushed."""
    return not (is_markdown(path) or path.rpartition("/")[2] == SETTINGS_FILE)


def _format_next_step(candidate: PublishCandidate) -> str:
    changeset, token = candidate.changeset, candidate.token
    step = format_approval_step(changeset.settings.approval, format_confirm_command(token))
    if candidate.proposal:
        return step  # it is not in the work tree, so no edit can fix it
    if changeset.base is not None and not can_prompt_user():
        step = (
            f"To leave it for a user and continue working, run `wikitool propose {token}`. "
            f"Otherwise: {step}"
        )
    deferred_count = len(select_deferred_files(changeset, candidate.reasons))
    if 0 < deferred_count < len(changeset.files) and not candidate.options.is_partial:
        step = (
            f"To propose only {format_count(deferred_count, 'file')} and publish the rest, "
            f"repeat this command with --partial. {step}"
        )
    return format_refusal_next_step(candidate.reasons, step)


def _notify_user(
    session: PublishSession, candidate: PublishCandidate, pending: PendingReview
) -> None:
    """The text leaves the machine, so it omits a commit message that may name a private file."""
    rules = dict.fromkeys(reason.rule for reason in candidate.reasons)
    title = format_label(pending.message)
    subject = "A publish" if Rule.PRIVATE in rules else f'The publish "{title}"'
    text = (
        f"{subject} needs a review ({', '.join(rules)}): {pending.summary}. "
        f"Run: wikitool review {pending.token}"
    )
    wiki_paths, run = session.workspace.wiki_paths, session.caller.run
    with suspend_lock(wiki_paths):
        error_message = send_notification(wiki_paths, run, "hold", text, token=pending.token)
    if error_message:
        session.feedback.add_notice(error_message)
