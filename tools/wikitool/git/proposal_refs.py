"""Stores proposals as git refs, so that they outlive the state store and can be listed offline."""

import os
import re
import time
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from wikitool.core.durations import RETENTION_SECONDS
from wikitool.core.errors import CommandError
from wikitool.git.destination import resolve_remote_name
from wikitool.git.objects import ObjectReader
from wikitool.git.remote import Remote
from wikitool.git.repository import Repository

PROPOSAL_BRANCH_PREFIX = "wikitool/"
PROPOSAL_TRAILER = "Wikitool-Proposal"
RUN_TRAILER = "Wikitool-Run"
RUN_TRAILER_PATTERN = re.compile(rf"(?i)\n{RUN_TRAILER}[ \t]*:(.*)")  # never the subject line

_LOCAL_REFS = "refs/wikitool/proposals/"  # followed by REMOTE/NAME, for an unpushed proposal
_TRACKING_REFS = "refs/wikitool/seen/"  # followed by REMOTE/NAME, as last fetched or pushed
_ARCHIVE_REFS = "refs/wikitool/kept/"  # followed by TIMESTAMP-NAME-COMMIT
# On the remote, followed by NAME. It tells other clones that the branch was deleted, not lost.
_TOMBSTONE_REFS = "refs/wikitool/closed/"
# Anyone with push access chooses these names, and they are printed in shell commands.
_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_TRAILER_PATTERN = re.compile(rf"(?m)^{PROPOSAL_TRAILER}: (\S+)\s*\Z")
_MAX_ADDED_COMMITS = 100


class Proposal(NamedTuple):
    """A change that awaits review as a local ref or as a branch on the remote."""

    name: str
    remote: str
    commit: str
    is_pushed: bool
    time: int
    message: str  # without wikitool's trailers
    raw_message: str
    target: str | None  # the target branch; None if wikitool did not create the last commit

    @property
    def branch(self) -> str:
        return PROPOSAL_BRANCH_PREFIX + self.name

    @property
    def ref(self) -> str:
        return f"{_TRACKING_REFS if self.is_pushed else _LOCAL_REFS}{self.remote}/{self.name}"


class ProposalBase(NamedTuple):
    """The commit or tree that a proposal is compared with, and its original message."""

    base: str
    message: str


def list_proposals(repo: Repository) -> list[Proposal]:
    """Return the proposals for all remotes, oldest first."""
    option = "--format=%(refname)%00%(objectname)%00%(committerdate:unix)%00%(contents)%00"
    fields = repo.git.read_fields("for-each-ref", option, _LOCAL_REFS, _TRACKING_REFS)
    proposals = {}
    for ref, commit, seconds, message in batched(fields, 4, strict=True):
        ref = ref.strip()
        remote, _, name = ref.removeprefix(_LOCAL_REFS).removeprefix(_TRACKING_REFS).rpartition("/")
        trailer = _TRAILER_PATTERN.search(message)
        proposals[remote, name] = Proposal(
            name=name,
            remote=remote,
            commit=commit,
            is_pushed=ref.startswith(_TRACKING_REFS),
            time=min(int(seconds or 0), int(time.time())),
            message=_strip_trailer(message),
            raw_message=message,
            target=trailer[1] if trailer else None,
        )
    return sorted(proposals.values(), key=lambda proposal: proposal.time)


def sync_proposal_refs(remote: Remote) -> list[Proposal]:
    """Fetch new proposal branches, archive outdated refs, and return the remote's proposals.

    Call `remote.list_branches()` first: this function reads the cached `remote.branches`.
    """
    commits_to_fetch = _get_proposal_branch_commits(remote)
    for proposal in _list_remote_proposals(remote):
        if proposal.is_pushed and commits_to_fetch.get(proposal.name) == proposal.commit:
            del commits_to_fetch[proposal.name]
        elif (
            proposal.is_pushed
            and proposal.name not in commits_to_fetch
            and _is_lost(remote, proposal)
        ):
            _move_proposal_ref(remote.repo, proposal, proposal._replace(is_pushed=False))
        # An unpushed proposal is on the remote after an interrupted push, or another clone's.
        elif proposal.is_pushed or proposal.name in commits_to_fetch:
            _archive_proposal(remote.repo, proposal)
    if commits_to_fetch:
        prefix = f"{_TRACKING_REFS}{remote.name}/"
        remote.fetch_refs({prefix + name: commit for name, commit in commits_to_fetch.items()})
    return _list_remote_proposals(remote)


def create_proposal_ref(remote: Remote, name: str, commit: str) -> Proposal:
    remote.repo.git.run("update-ref", f"{_LOCAL_REFS}{remote.name}/{name}", commit)
    return next(proposal for proposal in _list_remote_proposals(remote) if proposal.name == name)


def push_proposal_ref(remote: Remote, proposal: Proposal) -> Proposal:
    remote.push(proposal.commit, None, proposal.branch)
    return _move_proposal_ref(remote.repo, proposal, proposal._replace(is_pushed=True))


def replace_proposal_commit(remote: Remote, proposal: Proposal, commit: str) -> Proposal:
    """Archive `proposal`, and point its ref and, if it is pushed, its branch at `commit`."""
    archive_commit(remote.repo, proposal.name, proposal.commit)
    if proposal.is_pushed:
        remote.replace_ref(f"refs/heads/{proposal.branch}", proposal.commit, commit)
        remote.branches[proposal.branch] = commit
    _update_refs(remote.repo, f"update {proposal.ref} {commit}")
    return proposal._replace(commit=commit)


def delete_proposal(remote: Remote, proposal: Proposal) -> None:
    """Archive `proposal` and delete its branch. Raise if that has moved since the last fetch."""
    if proposal.is_pushed:
        _push_tombstone(remote, proposal)
        remote.delete_branch(proposal.branch, proposal.commit)
        remote.branches.pop(proposal.branch, None)
    _archive_proposal(remote.repo, proposal)


def archive_commit(repo: Repository, name: str, commit: str) -> None:
    """Protect `commit` from garbage collection for `RETENTION_SECONDS`, and expire older refs."""
    now = int(time.time())
    commands = [f"update {_ARCHIVE_REFS}{now}-{name}-{commit[:8]} {commit}"]
    for ref in repo.git.read_text("for-each-ref", "--format=%(refname)", _ARCHIVE_REFS).split():
        timestamp = ref.removeprefix(_ARCHIVE_REFS).partition("-")[0]
        if timestamp.isdecimal() and int(timestamp) < now - RETENTION_SECONDS:
            commands.append(f"delete {ref}")
    _update_refs(repo, *commands)


def find_proposal_base(repo: Repository, proposal: Proposal, published: str | None) -> ProposalBase:
    """Find the base of a proposal to which others may have added commits or merged `published`."""
    with ObjectReader(repo) as objects:
        tip = original = objects.read_commit(proposal.commit)
        for _ in range(_MAX_ADDED_COMMITS):
            if original is None or _TRAILER_PATTERN.search(original.message):
                break
            original = objects.read_commit(original.parents[0]) if original.parents else None
    assert tip
    if original is tip and tip.parents:
        return ProposalBase(tip.parents[0], proposal.message)
    merge_base = repo.get_merge_base(proposal.commit, published or proposal.commit)
    has_original = original and original.parents and _TRAILER_PATTERN.search(original.message)
    if not (original and has_original) or repo.is_ancestor(original.id, published):
        base = merge_base or next(iter(tip.parents), repo.empty_tree)
        return ProposalBase(base, proposal.message)
    parent = original.parents[0]
    base = merge_base if merge_base and repo.is_ancestor(parent, merge_base) else parent
    return ProposalBase(base, _strip_trailer(original.message))


def _push_tombstone(remote: Remote, proposal: Proposal) -> None:
    """The ref points to the published tip, so that it retains none of the proposal's content."""
    if tip := remote.branches.get(proposal.target or remote.branch):
        with suppress(CommandError):  # it exists already, or the server accepts only branches
            remote.fetch_if_missing(tip)
            remote.replace_ref(_TOMBSTONE_REFS + proposal.name, None, tip)


def _is_lost(remote: Remote, proposal: Proposal) -> bool:
    """Return whether `proposal`, whose branch the remote lacks, was neither closed nor merged."""
    if proposal.target is None or remote.has_ref(_TOMBSTONE_REFS + proposal.name):
        return False
    if tip := remote.branches.get(proposal.target):
        remote.fetch_if_missing(tip)
    return not remote.repo.is_ancestor(proposal.commit, tip)


def _move_proposal_ref(repo: Repository, old: Proposal, new: Proposal) -> Proposal:
    _update_refs(repo, f"update {new.ref} {new.commit}", f"delete {old.ref}")
    return new


def _archive_proposal(repo: Repository, proposal: Proposal) -> None:
    archive_commit(repo, proposal.name, proposal.commit)
    _update_refs(repo, f"delete {proposal.ref}")


def _list_remote_proposals(remote: Remote) -> list[Proposal]:
    """Also move the refs that are under a previous name of `remote`."""
    repo, proposals = remote.repo, []
    for proposal in list_proposals(repo):
        if proposal.remote == remote.name:
            proposals.append(proposal)
        elif resolve_remote_name(repo, proposal.remote) == remote.name:
            proposals.append(
                _move_proposal_ref(repo, proposal, proposal._replace(remote=remote.name))
            )
    return proposals


def _get_proposal_branch_commits(remote: Remote) -> dict[str, str]:
    commits_by_name = {}
    for branch, commit in remote.branches.items():
        name = branch.removeprefix(PROPOSAL_BRANCH_PREFIX)
        if branch not in (name, remote.branch) and _NAME_PATTERN.fullmatch(name):
            commits_by_name[name] = commit
    return commits_by_name


def _strip_trailer(message: str) -> str:
    return RUN_TRAILER_PATTERN.sub("", _TRAILER_PATTERN.sub("", message)).strip()


def _update_refs(repo: Repository, *commands: str) -> None:
    stdin = os.fsencode("".join(f"{command}\n" for command in commands))
    repo.git.run("update-ref", "--stdin", stdin=stdin)
