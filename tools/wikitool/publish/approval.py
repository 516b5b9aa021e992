"""The Mass-Update step: validates a token, obtains approval, and creates the commit to push."""

from dataclasses import replace
from typing import NamedTuple

from wikitool.agents.caller import Caller
from wikitool.changeset.history import append_run_trailer
from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.text import escape_unprintable, format_count, format_truncated_list, hash_values
from wikitool.gates.approval import can_prompt_user, require_approval
from wikitool.gates.mass_update import MASS_UPDATE_GATE, build_commit_message
from wikitool.gates.signatures import ApprovalStatement, find_signing_key, sign_commit_message
from wikitool.git.objects import diff_trees, has_object
from wikitool.git.repository import Repository
from wikitool.git.worktree import create_commit
from wikitool.publish.attribution import find_author_trailer, save_run_origin
from wikitool.publish.builder import build_candidate
from wikitool.publish.candidate import PublishCandidate, PublishMode
from wikitool.publish.prompt import Approved, Declined, prompt_for_approval
from wikitool.publish.refusals import clear_refused_hashes, format_confirm_command, record_refusal
from wikitool.publish.session import PublishSession
from wikitool.review.render import render_text
from wikitool.review.report import DEFAULT_DETAIL
from wikitool.storage.lock import suspend_lock
from wikitool.storage.state_keys import PENDING_PUSH, StoredReview
from wikitool.storage.workspace import Workspace


class AuthorizedCommit(NamedTuple):
    """A commit that needs no review, or that a user approved.

    The push to the branch accepts nothing else, and only `authorize_publish` creates one.
    """

    candidate: PublishCandidate
    commit: str
    content_hash: int  # of the destination, branch, parent, tree and message


class SkippedPublish(NamedTuple):
    """A candidate that is neither refused nor pushed: a dry run, or one that the user declined."""

    candidate: PublishCandidate
    rejection_reason: str | None = None


def authorize_publish(
    session: PublishSession, candidate: PublishCandidate
) -> AuthorizedCommit | SkippedPublish:
    """Apply Mass-Update to `candidate`. Raise `GateRefusal` if it lacks a required approval."""
    save_run_origin(session.caller)
    if candidate.options.token:
        _require_valid_token(session, candidate)
    elif candidate.needs_approval:
        raise record_refusal(session, candidate, candidate.reason_text)
    if candidate.options.mode is PublishMode.DRY_RUN:
        return SkippedPublish(candidate)
    if not candidate.options.token:
        return _create_authorized_commit(session, candidate, is_approved=False)
    response = _request_approval(session.workspace, session.caller, candidate)
    if isinstance(response, Declined):
        return SkippedPublish(candidate, response.rejection_reason)
    # The work tree or the remote may have changed while the user was reading.
    remote, options = candidate.remote, candidate.options
    _require_valid_token(session, build_candidate(session, remote, options, remote.list_branches()))
    session.caller.record_audit(
        "approval",
        f"publish --confirm {options.token}",
        gate=MASS_UPDATE_GATE,
        by=response.method,
        reason=candidate.reason_text,
    )
    clear_refused_hashes(session.store, response.candidate.changeset)
    return _create_authorized_commit(session, response.candidate, is_approved=True)


def require_no_conflict(candidate: PublishCandidate) -> None:
    if not (candidate.proposal and candidate.conflicts):
        return
    name = candidate.proposal.name
    conflicts = list(candidate.conflicts)
    raise CommandError(
        f"the proposal conflicts with later publishes in {format_truncated_list(conflicts, 20)}; "
        "it remains open",
        f"To resolve it, you or an agent run `wikitool sync --proposal {name}`. "
        f"To drop it, run `wikitool reject {name} REASON`.",
        conflicts=conflicts,
        review=render_text(candidate.render_lines(DEFAULT_DETAIL)),
    )


def describe_review_differences(stored: StoredReview, candidate: PublishCandidate) -> str:
    """Describe how `candidate` differs from the review that `stored` recorded."""
    repo, changeset = candidate.remote.repo, candidate.changeset
    differences = []
    if stored.text and f"Publish to {changeset.destination}\n" not in stored.text:
        differences.append("the destination has changed")
    if stored.message != changeset.message:
        differences.append("the message has changed")
    if stored.tree and stored.base != changeset.base:
        differences.append("the remote has new commits")
    if stored.tree and has_object(repo, stored.tree):
        old = _get_changed_versions(repo, stored.base, stored.tree)
        new = _get_changed_versions(repo, changeset.base, changeset.tree)
        groups = {
            "added to it": new.keys() - old.keys(),
            "removed from it": old.keys() - new.keys(),
            "changed again": {path for path in new.keys() & old.keys() if new[path] != old[path]},
        }
        differences += [
            f"{format_count(len(paths), 'file')} {label} ({format_truncated_list(paths)})"
            for label, paths in groups.items()
            if paths
        ]
    return "; ".join(differences) or "its commits, branch or reasons have changed"


def _get_changed_versions(
    repo: Repository, base: str | None, tree: str
) -> dict[str, tuple[str, str]]:
    entries = diff_trees(repo, base, tree, renames=False)
    return {entry.path: (entry.mode, entry.blob) for entry in entries}


def _require_valid_token(session: PublishSession, candidate: PublishCandidate) -> None:
    """The token must be unused, and its stored text must equal the review of `candidate`."""
    require_no_conflict(candidate)
    token = escape_unprintable(candidate.options.token or "")
    stored = session.reviews.get_stored(token)
    if stored is None:
        cause = f"no review in this checkout has the token {token}"
    elif stored.is_used:
        cause = f"the token {token} is spent: it is valid for one publish"
    elif stored.text != candidate.review.text:
        cause = f"the token {token} is stale: {describe_review_differences(stored, candidate)}"
    else:
        return
    if candidate.is_empty:
        raise GateRefusal(
            MASS_UPDATE_GATE, f"{cause}, and there is nothing to publish", "None is needed."
        )
    if not candidate.needs_approval:
        raise GateRefusal(
            MASS_UPDATE_GATE, cause, "The current change needs no review. Run: wikitool publish"
        )
    raise record_refusal(session, candidate, cause)


def _request_approval(
    workspace: Workspace, caller: Caller, candidate: PublishCandidate
) -> Approved | Declined:
    """Prompt at the terminal, or accept an approval that the user gave in the agent CLI."""
    approval_mode = candidate.changeset.settings.approval
    command = format_confirm_command(candidate.token)
    is_confirm_command = candidate.options.mode is not PublishMode.REVIEW
    is_preapproved = approval_mode == "relayed" or (
        caller.was_prompted and approval_mode != "signed"
    )
    if not can_prompt_user() or (is_confirm_command and is_preapproved):
        assert is_confirm_command, "`review` requests approval only at a terminal"
        method = require_approval(
            MASS_UPDATE_GATE,
            approval_mode,
            command,
            candidate.review.text,
            prompted=caller.was_prompted,
        )
        return Approved(candidate, method)
    if approval_mode == "signed":
        # Report a missing key before the user spends time on the review.
        find_signing_key(candidate.remote.repo, candidate.options.signing_key)
    response = prompt_for_approval(workspace, candidate)
    if is_confirm_command and response == Declined(None):
        raise GateRefusal(
            MASS_UPDATE_GATE,
            "you did not approve; nothing changed",
            f"To approve later, run: {command}",
        )
    return response


def _create_authorized_commit(
    session: PublishSession, candidate: PublishCandidate, *, is_approved: bool
) -> AuthorizedCommit:
    repo, changeset = candidate.remote.repo, candidate.changeset
    message = build_commit_message(changeset, candidate.reasons, approved=is_approved)
    content_hash = hash_values(
        changeset.destination, changeset.branch, changeset.head, changeset.tree, message
    )
    # An interrupted push may still complete, so its retry must send the same commit.
    push = PENDING_PUSH.get(session.store)
    if push and push.content_hash == content_hash and repo.resolve_commit(push.commit):
        return AuthorizedCommit(candidate, push.commit, content_hash)
    # `content_hash` omits the run, because the retry may come from another one.
    body = append_run_trailer(changeset.message, find_author_trailer(session, candidate))
    message = build_commit_message(
        replace(changeset, message=body), candidate.reasons, approved=is_approved
    )
    parents = [changeset.head] if changeset.head else []
    if is_approved and changeset.settings.approval == "signed":
        key = find_signing_key(repo, candidate.options.signing_key)
        statement = ApprovalStatement(
            changeset.branch, changeset.base, parents, changeset.tree, message
        )
        with suspend_lock(repo.wiki_paths):  # ssh-keygen may prompt for a passphrase
            message = sign_commit_message(statement, key, changeset.settings.signers)
    commit = create_commit(repo, changeset.tree, parents, message)
    return AuthorizedCommit(candidate, commit, content_hash)
