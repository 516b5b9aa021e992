"""Turns what a run left unpublished into proposals, with a hand-over note as their message."""

import os
import posixpath
from collections.abc import Iterable

from wikitool.core.errors import CommandError
from wikitool.core.text import fold_case, format_count, format_truncated_list
from wikitool.git.remote import Remote, RemoteTips
from wikitool.git.status import get_last_published_commit
from wikitool.git.worktree import get_status
from wikitool.jobs.history import JobOutcome
from wikitool.publish.builder import build_candidate
from wikitool.publish.candidate import PublishCandidate, PublishOptions
from wikitool.publish.proposals import create_proposal, push_proposal
from wikitool.publish.refusals import find_local_only_rule, save_pending_review
from wikitool.publish.revert import get_revert_error, revert_reviewed_change
from wikitool.publish.session import PublishSession
from wikitool.runs.baseline import list_baseline_paths
from wikitool.runs.notifications import send_notification
from wikitool.runs.recall import build_recall
from wikitool.storage.lock import suspend_lock
from wikitool.storage.state_keys import JobRunRecord


def propose_unfinished_work(
    session: PublishSession, remote: Remote, record: JobRunRecord, ended_at_ns: int
) -> None:
    """Propose the run's unpublished changes, and revert them in the work tree.

    A file that was modified after `ended_at_ns` is someone else's. Call `remote.list_branches()`
    first, with the workspace lock held.
    """
    repo = remote.repo
    published = get_last_published_commit(repo)
    baseline = list_baseline_paths(repo.wiki_paths, session.store, record.run)
    if published == repo.resolve_commit("HEAD") and get_status(repo).keys() <= baseline:
        return  # the common case, in a fraction of the time that a candidate takes
    # The base is what the run last synced, because a sync now could write conflict markers.
    base = published and repo.get_merge_base("HEAD", published)
    if not base:
        raise CommandError("the checked-out branch has no published commit", "Publish it first.")
    options = PublishOptions(message=_format_handover(session, record))

    def build(paths: Iterable[str] = ()) -> PublishCandidate:
        selection = options._replace(paths=tuple(sorted(paths)))
        return build_candidate(session, remote, selection, RemoteTips(base, base))

    candidate = build()
    files, root = candidate.changeset.files, repo.wiki_paths.worktree_root
    all_paths = {path for change in files for path in (change.path, change.old_path)}
    paths = {path for path in all_paths if _get_mtime_ns(f"{root}/{path}") <= ended_at_ns}
    # One scratch file or secret must not keep the pages in a clone that may be discarded.
    local_paths = paths.intersection(
        path
        for reason in candidate.reasons
        if find_local_only_rule([reason])
        for path in reason.paths
    )
    for group in filter(None, (paths - local_paths, local_paths)):
        _propose_candidate(session, candidate if group == all_paths else build(group), record)
        if local_paths:
            remote.list_branches()  # otherwise the first proposal would seem deleted


def _propose_candidate(
    session: PublishSession, candidate: PublishCandidate, record: JobRunRecord
) -> None:
    if not candidate.changeset.files:
        return
    remote, token, feedback = candidate.remote, candidate.token, session.feedback
    is_known = session.reviews.find_overlapping(remote, candidate.identifying_paths) is not None
    save_pending_review(session, candidate)
    stored = session.reviews.get_stored(token)
    assert stored
    if error_message := get_revert_error(remote.repo, stored):
        raise CommandError(error_message, f"Run: wikitool review {token}")
    result = push_proposal(session, remote, create_proposal(session, remote, token, stored))
    revert_reviewed_change(session, stored)
    if result.local_only_reason:
        paths = format_truncated_list(candidate.identifying_paths)
        feedback.add_notice(
            f"the proposal {result.proposal.name} ({paths}) is in this clone only: "
            f"{result.local_only_reason}"
        )
    if not is_known:  # otherwise the refusal of the run's own publish has notified the user
        text = f"The job {record.job} left unfinished work. Run: wikitool review {token}"
        wiki_paths, run = session.workspace.wiki_paths, session.caller.run
        with suspend_lock(wiki_paths):
            if error_message := send_notification(wiki_paths, run, "hold", text, token=token):
                feedback.add_notice(error_message)


def _format_handover(session: PublishSession, record: JobRunRecord) -> str:
    """The note leaves the machine, so it quotes no call and names no private file."""
    recall = build_recall(session.caller.run)
    with session.caller.run as tracker:
        state = tracker.state
    ending = "exited 0" if record.outcome == JobOutcome.NO_PROGRESS else record.outcome
    private_names = [
        fold_case(posixpath.splitext(posixpath.basename(path.rstrip("/")))[0])
        for path in session.workspace.private_files.list_paths()
    ]
    statements = [f"Its last plan: {plan}" for plan in recall["plan"]] + [
        f"It tried to publish: {pending.message}"
        for pending in session.reviews.list_all()
        if pending.run and pending.run[0] == record.run and not pending.proposal
    ]
    lines = [
        f"Unfinished work of job {record.job}",
        "",
        f"Hand-over from run {record.run} ({ending}).",
        f"It made {format_count(state.calls, 'call')} and reached "
        f"{format_count(state.milestones, 'milestone')}.",
        *(text for text in statements if not any(map(fold_case(text).count, private_names))),
    ]
    return "\n".join(lines)


def _get_mtime_ns(path: str) -> int:
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return 0  # the file was deleted
