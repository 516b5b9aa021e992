"""`publish --partial`: pushes what passes the gate, and then proposes the deferred files.

The push comes first, so after a kill the deferred files are either still an unpublished change,
or `PENDING_DEFERRAL` names their review.
"""

from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

from wikitool.changeset.history import append_trailer
from wikitool.changeset.model import ChangedFile, Changeset
from wikitool.core.diff import diff_sequences
from wikitool.core.paths import INDEX_AND_LOG_ROLES, PathRole
from wikitool.core.text import decode_text, hash_values
from wikitool.gates.deferral import select_deferred_files
from wikitool.git.objects import apply_diff_entries
from wikitool.git.proposal_refs import (
    PROPOSAL_TRAILER,
    Proposal,
    find_proposal_base,
    replace_proposal_commit,
)
from wikitool.git.remote import Remote, RemoteTips
from wikitool.git.worktree import create_commit
from wikitool.links.resolver import LinkResolver, PathIndex
from wikitool.markdown.links import detect_worktree_dialect
from wikitool.pages.index_document import parse_index_entry
from wikitool.pages.log import format_code_span
from wikitool.publish.builder import build_tree_candidate
from wikitool.publish.candidate import PublishCandidate
from wikitool.publish.merge import cherry_pick_tree
from wikitool.publish.pending_reviews import find_proposal, sync_open_proposals
from wikitool.publish.proposals import create_proposal, push_proposal
from wikitool.publish.refusals import save_pending_review
from wikitool.publish.restrictions import restrict_change
from wikitool.publish.revert import get_revert_error, revert_reviewed_change
from wikitool.publish.session import PublishSession
from wikitool.storage.restricted_text import Restriction
from wikitool.storage.state_keys import PENDING_DEFERRAL, StoredReview
from wikitool.storage.workspace import Workspace

# It identifies the proposals that later deferred files may join, also in another clone.
_MESSAGE_PREFIX = "Deferred from: "


class Deferral(NamedTuple):
    proposal: str | None  # None in a dry run, or if the files could not be proposed
    paths: list[str]  # relative to the wiki root


def split_candidate(session: PublishSession, full_candidate: PublishCandidate) -> PublishCandidate:
    """Return `full_candidate` without its deferred files, or unchanged if that fails the gate."""
    changeset = full_candidate.changeset
    deferred = select_deferred_files(changeset, full_candidate.reasons)
    if not deferred:
        return full_candidate
    deferred_paths = {change.path for change in deferred}
    included = [change for change in changeset.files if change.path not in deferred_paths]
    if all(change.role in INDEX_AND_LOG_ROLES for change in included):
        included = []  # they describe only the deferred files
    included = [
        _omit_deferred_lines(session.workspace, change, changeset, deferred_paths)
        if change.role in INDEX_AND_LOG_ROLES and change.new
        else change
        for change in included
    ]
    tree = apply_diff_entries(full_candidate.remote.repo, changeset.base, included)
    tips = RemoteTips(changeset.tip, changeset.base)
    # The unpushed commits are omitted only if they contain a deferred file.
    for head in dict.fromkeys([changeset.head, changeset.base]):
        remainder = build_tree_candidate(
            full_candidate, session.workspace.settings, tips, head, tree
        )
        if remainder.is_empty or not remainder.reasons:
            return replace(remainder, split_from=full_candidate)
    return full_candidate


def list_deferred_paths(remainder: PublishCandidate) -> list[str]:
    """Return the wiki paths whose changes `split_candidate` removed, entirely or in part."""
    assert remainder.split_from
    versions = {(change.path, change.blob) for change in remainder.split_from.changeset.files}
    versions -= {(change.path, change.blob) for change in remainder.changeset.files}
    return sorted(remainder.remote.repo.wiki_paths.to_wiki_path(path) for path, _ in versions)


def propose_deferred_files(
    session: PublishSession, remainder: PublishCandidate, pushed_commit: str | None
) -> Deferral:
    """Propose what `remainder` omits. `pushed_commit` is None if `remainder` is empty."""
    full_candidate, remote = remainder.split_from, remainder.remote
    assert full_candidate
    base = pushed_commit or full_candidate.changeset.base
    tips = RemoteTips(pushed_commit or full_candidate.changeset.tip, base)
    deferred = build_tree_candidate(
        full_candidate, session.workspace.settings, tips, base, full_candidate.changeset.tree
    )
    deferred = replace(
        deferred,
        changeset=replace(
            deferred.changeset, message=_MESSAGE_PREFIX + full_candidate.changeset.message
        ),
        local_commit=remote.repo.resolve_commit("HEAD"),
    )
    save_pending_review(session, deferred, notify=True)
    PENDING_DEFERRAL.put(session.store, deferred.token, remote.name, remote.branch)
    finished = finish_deferral(session, remote)
    return Deferral(finished.proposal if finished else None, list_deferred_paths(remainder))


def finish_deferral(session: PublishSession, remote: Remote) -> Deferral | None:
    """Propose and revert the review in `PENDING_DEFERRAL`, if any. This is idempotent."""
    token = PENDING_DEFERRAL.get(session.store, remote.name, remote.branch)
    if token is None:
        return None
    proposals = sync_open_proposals(session.reviews, remote)
    stored, pending = session.reviews.get_stored(token), session.reviews.find(token)
    deferral = None
    if stored and not (session.reviews.is_closed(token) or get_revert_error(remote.repo, stored)):
        proposal = (
            (pending and pending.proposal and find_proposal(proposals, pending.proposal))
            or _join_proposal(session, remote, token, stored, proposals)
            or create_proposal(session, remote, token, stored)
        )
        push_proposal(session, remote, proposal)
        result = revert_reviewed_change(session, session.reviews.get_stored(token) or stored)
        milestone = (hash_values("tree", stored.tree), f"proposed {proposal.name}")
        session.feedback.evidence.milestones.append(milestone)
        deferral = Deferral(proposal.name, sorted(result.changed + result.skipped))
    PENDING_DEFERRAL.delete(session.store, remote.name, remote.branch)
    return deferral


def _omit_deferred_lines(
    workspace: Workspace, change: ChangedFile, changeset: Changeset, deferred_paths: set[str]
) -> ChangedFile:
    """Return `change`, of an index or a log, without its edits of lines about deferred files."""
    to_wiki_path = workspace.wiki_paths.to_wiki_path
    is_deferred_by_path = {
        to_wiki_path(path): file.path in deferred_paths
        for file in changeset.files
        for path in (file.old_path, file.path)
    }
    dialect = detect_worktree_dialect(workspace.wiki_paths, workspace.directories)
    resolver = LinkResolver(PathIndex(is_deferred_by_path), dialect)
    code_spans = [format_code_span(path) for path, value in is_deferred_by_path.items() if value]

    def is_deferred(line: bytes) -> bool:
        text = decode_text(line)
        if change.role is PathRole.LOG:
            return any(code_span in text for code_span in code_spans)
        entry = parse_index_entry(text)
        target = entry and resolver.resolve(to_wiki_path(change.path), entry.syntax, entry.target)
        return bool(target and is_deferred_by_path.get(target.path or ""))

    old, new, lines = change.old.split(b"\n"), change.new.split(b"\n"), []
    for is_equal, old_range, new_range in diff_sequences(old, new):
        if is_equal:
            lines += new[new_range]
        else:
            lines += [
                *filter(is_deferred, old[old_range]),
                *filterfalse(is_deferred, new[new_range]),
            ]
    if lines == new:
        return change
    return replace(change, blob=workspace.repo.write_blob(b"\n".join(lines)))


def _join_proposal(
    session: PublishSession,
    remote: Remote,
    token: str,
    stored: StoredReview,
    proposals: list[Proposal],
) -> Proposal | None:
    """Add `stored` to the first proposal of deferred files with which it merges cleanly."""
    repo, reviews = remote.repo, session.reviews
    # A file that must stay in this clone never joins a branch, nor keeps another file off one.
    is_pushable = remote.accepts_proposals and not stored.local_only_reason
    for proposal in proposals:
        is_deferral = proposal.message.startswith(_MESSAGE_PREFIX)
        if not is_deferral or (proposal.target, proposal.is_pushed) != (remote.branch, is_pushable):
            continue
        base = find_proposal_base(repo, proposal, stored.base).base
        merged = cherry_pick_tree(session.workspace, base, proposal.commit, onto=stored.tree)
        if merged.conflicts:
            continue
        name = proposal.name
        restrict_change(session.workspace, Restriction.PENDING, name, stored.base, stored.tree)
        message = proposal.message
        if stored.message not in message:
            message += f"\n\n{stored.message}"
        trailer = f"{PROPOSAL_TRAILER}: {remote.branch}"
        commit = create_commit(repo, merged.tree, [stored.base], append_trailer(message, trailer))
        # This precedes the move of the ref, so that a kill cannot lose `local_only_reason`.
        if (joined := reviews.find_by_proposal(name)) and stored.local_only_reason:
            reviews.save(joined.replace(local_only_reason=stored.local_only_reason))
        proposal = replace_proposal_commit(remote, proposal, commit)
        with session.store:
            if joined:
                if pending := reviews.get(stored.pending_id):
                    reviews.mark_withdrawn(pending)
                stored = stored.replace(pending_id=joined.id)
                reviews.save_stored(token, stored)
            reviews.mark_proposed(remote, token, stored.replace(message=message), name)
        return proposal
    return None
