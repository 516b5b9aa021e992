"""Builds a `PublishCandidate` from the work tree, from some of its paths, or from a proposal."""

import posixpath
from dataclasses import replace
from pathlib import Path

from wikitool.changeset.builder import ChangesetBuilder, build_changeset, load_committed_settings
from wikitool.changeset.model import ChangeCounts, Changeset
from wikitool.core.config import Settings, build_default_settings
from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.text import escape_unprintable, format_count, format_truncated_list
from wikitool.gates.daily_totals import HistoryTrust, compute_daily_totals
from wikitool.gates.mass_update import MASS_UPDATE_GATE
from wikitool.gates.policy import hash_check
from wikitool.gates.reasons import Rule
from wikitool.git.objects import (
    DiffEntry,
    ObjectReader,
    apply_diff_entries,
    diff_trees,
    has_object,
    list_unpublished_commits,
)
from wikitool.git.proposal_refs import Proposal, find_proposal_base, sync_proposal_refs
from wikitool.git.remote import Remote, RemoteTips, build_remote_moved_error
from wikitool.git.status import get_last_published_commit
from wikitool.git.worktree import (
    get_commit_identity,
    require_identity,
    run_commit_msg_hook,
    write_worktree_tree,
)
from wikitool.publish.candidate import PublishCandidate, PublishOptions
from wikitool.publish.exclusions import (
    list_retained_paths,
    load_excludable_paths,
    remove_link_targets,
)
from wikitool.publish.merge import cherry_pick_tree
from wikitool.publish.pending_reviews import (
    PendingReviewStore,
    build_wrong_branch_error,
    find_proposal,
    sync_open_proposals,
)
from wikitool.publish.refusals import load_refused_hashes, load_server_reasons
from wikitool.publish.restrictions import find_restricted
from wikitool.publish.session import PublishSession
from wikitool.storage.state_keys import PASSED_CHECKS
from wikitool.storage.workspace import Workspace

_MAX_NAMES_IN_MESSAGE = 3
_DEEPEN_COMMIT_COUNTS = (32, 256, 2048, 16384)


def build_candidate(
    session: PublishSession, remote: Remote, options: PublishOptions, tips: RemoteTips
) -> PublishCandidate:
    """Build the candidate that `options` selects, relative to `tips`."""
    if options.proposal is None:
        return _build_worktree_candidate(session, remote, options, tips)
    for proposal in sync_proposal_refs(remote):
        if proposal.name == options.proposal:
            return build_proposal_candidate(session, remote, options, tips, proposal)
    raise GateRefusal(
        MASS_UPDATE_GATE,
        f"the proposal {options.proposal} is already closed",
        "Run: wikitool inbox",
    )


def build_proposal_candidate(
    session: PublishSession,
    remote: Remote,
    options: PublishOptions,
    tips: RemoteTips,
    proposal: Proposal,
) -> PublishCandidate:
    """Cherry-pick `proposal` onto the published tip. Its metadata is not trusted."""
    repo, workspace = remote.repo, session.workspace
    if proposal.target and proposal.target != remote.branch:
        raise build_wrong_branch_error(proposal.target)
    tip = tips.branch_tip or tips.default_tip
    if tip is None:
        raise CommandError(
            f"{remote.display_url} has no branch to publish to", "Publish the wiki first."
        )
    remote.fetch_if_missing(tip)
    origin = find_proposal_base(repo, proposal, tip)
    merged = cherry_pick_tree(workspace, origin.base, proposal.commit, onto=tip)
    if merged.conflicts:
        prefix, base = repo.wiki_paths.prefix, origin.base
        changeset = build_changeset(repo, base, proposal.commit, prefix, workspace.settings)
        changeset = replace(
            changeset, destination=remote.display_url, branch=remote.branch, tip=base
        )
    else:
        changeset = _build_outgoing_changeset(remote, tips, workspace.settings, tip, merged.tree)
    rules = find_restricted(workspace, session.store, changeset)
    changeset = replace(
        changeset,
        message=options.message or options.raw_message or origin.message or proposal.name,
        restricted={path: rule for path, rule in rules.items() if rule is not Rule.PENDING},
    )
    return PublishCandidate(
        remote,
        options._replace(proposal=proposal.name),
        changeset,
        local_commit=changeset.head,
        proposal=proposal,
        conflicts=[repo.wiki_paths.to_wiki_path(path) for path in merged.conflicts],
    )


def build_subset_candidate(
    original: PublishCandidate, local_settings: Settings, entries: list[DiffEntry]
) -> PublishCandidate:
    """Build a candidate that applies only `entries` to the base of `original`, as one commit."""
    remote, source = original.remote, original.changeset
    tips = RemoteTips(source.base if source.tip else None, source.base)
    tree = apply_diff_entries(remote.repo, source.base, entries)
    return build_tree_candidate(original, local_settings, tips, source.base, tree)


def build_tree_candidate(
    original: PublishCandidate,
    local_settings: Settings,
    tips: RemoteTips,
    head: str | None,
    tree: str,
) -> PublishCandidate:
    """Build a candidate that commits `tree`, a part of `original`, on `head`."""
    source = original.changeset
    changeset = _build_outgoing_changeset(original.remote, tips, local_settings, head, tree)
    changeset = replace(
        changeset,
        message=source.message,
        restricted=source.restricted,
        passed_checks=source.passed_checks,
    )
    return replace(original, changeset=changeset, server_reasons=(), notice="")


def load_token_options(
    reviews: PendingReviewStore, remote: Remote, token: str
) -> PublishOptions | None:
    """Return the options that rebuild the candidate of `token`, or None if it is unknown.

    Call `remote.list_branches()` first.
    """
    pending = reviews.find(token)
    review = pending or reviews.get_closed(token)
    if review and review.proposal:
        return PublishOptions(proposal=review.proposal)
    if stored := reviews.get_stored(token):
        return PublishOptions(
            raw_message=stored.raw_message,
            message=stored.message,
            paths=tuple(stored.paths),
            excluded_paths=tuple(stored.excluded_paths),
        )
    if pending:
        return PublishOptions(
            raw_message=pending.raw_message,
            paths=tuple(pending.paths),
            excluded_paths=tuple(pending.excluded_paths),
        )
    proposal = find_proposal(sync_open_proposals(reviews, remote), token)
    return PublishOptions(proposal=proposal.name) if proposal else None


def resolve_repo_paths(workspace: Workspace, names: list[str]) -> tuple[str, ...]:
    """Resolve PATH arguments relative to the work-tree root, adding the sidecar of each source."""
    paths = {
        workspace.wiki_paths.to_repo_path(path)
        for name in names
        for path in workspace.list_with_sidecar(_resolve_path(workspace, name))
    }
    return tuple(sorted(paths))


def filter_diff_entries(entries: list[DiffEntry], paths: tuple[str, ...]) -> list[DiffEntry]:
    """Return the entries at or below `paths`. A rename matches by either of its paths."""
    prefixes = tuple("" if path == "." else f"{path}/" for path in paths)
    return [
        entry
        for entry in entries
        if f"{entry.path}/".startswith(prefixes) or f"{entry.old_path}/".startswith(prefixes)
    ]


def _resolve_path(workspace: Workspace, name: str) -> str:
    """Return the path of an existing file or directory, or else of a deleted one."""
    repo = workspace.repo
    if name.strip():
        if path := workspace.find_existing_path(name):
            return path
        commits = list(filter(None, ["HEAD", get_last_published_commit(repo)]))
        for path in workspace.list_candidate_paths(name):
            repo_path = repo.wiki_paths.to_repo_path(path)
            if any(has_object(repo, f"{commit}:{repo_path}") for commit in commits):
                return path
    raise CommandError(
        f"there is no file or directory {escape_unprintable(name)}, and none was deleted",
        "Pass its path. `wikitool diff` lists the unpublished files.",
    )


def _build_worktree_candidate(
    session: PublishSession, remote: Remote, options: PublishOptions, tips: RemoteTips
) -> PublishCandidate:
    repo, workspace = remote.repo, session.workspace
    head = repo.resolve_commit("HEAD")
    if tips.branch_tip and not repo.is_ancestor(tips.branch_tip, head):
        raise build_remote_moved_error(remote.display_url)
    if options.paths:
        changeset = _build_path_changeset(remote, tips, workspace.settings, head, options.paths)
        checked_tree = changeset.tree
    else:
        tree = checked_tree = write_worktree_tree(repo, head, run_hooks=True)
        if head and any(tips):  # a first publish needs the files that `init` wrote
            tree, options = _exclude_uncommitted_files(session, options, head, tree)
        changeset = _build_outgoing_changeset(remote, tips, workspace.settings, head, tree)
    # If files are left out, the checks still count, since no check can run without them.
    passed_checks = [
        name
        for name in changeset.settings.required_checks
        if PASSED_CHECKS.get(session.store, hash_check(changeset.settings, name, checked_tree))
    ]
    # This runs even for an empty changeset, because it also fingerprints the ignored files.
    rules = find_restricted(workspace, session.store, changeset)
    if Rule.PENDING in rules.values() and not options.paths:
        changeset = _exclude_proposed_text(session, remote, tips, changeset, rules)
        rules = find_restricted(workspace, session.store, changeset)
    candidate = PublishCandidate(remote, options, replace(changeset, restricted=rules), head)
    if candidate.is_empty:
        return candidate
    require_identity(repo)
    options = _resolve_commit_message(session.reviews, candidate)
    changeset = replace(
        candidate.changeset,
        message=options.message or "",
        refused_hashes=load_refused_hashes(session.store),
        passed_checks=passed_checks,
    )
    server_reasons = load_server_reasons(session.store, changeset)
    return PublishCandidate(remote, options, changeset, head, server_reasons=server_reasons)


def _build_path_changeset(
    remote: Remote,
    tips: RemoteTips,
    local_settings: Settings,
    head: str | None,
    paths: tuple[str, ...],
) -> Changeset:
    """Unpushed commits are omitted, because they may contain other files."""
    repo = remote.repo
    if remote.find_dropped_commits(tips.branch_tip, head):
        raise CommandError(
            "the remote has dropped commits that this checkout still has",
            "Run `wikitool sync`, then publish again.",
        )
    base = _find_base(remote, tips, head)
    entries = diff_trees(repo, base, write_worktree_tree(repo, head, run_hooks=True))
    tree = apply_diff_entries(repo, base, filter_diff_entries(entries, paths))
    return _build_outgoing_changeset(remote, tips, local_settings, base, tree)


def _exclude_uncommitted_files(
    session: PublishSession, options: PublishOptions, head: str, tree: str
) -> tuple[str, PublishOptions]:
    """Return `tree` without the excluded changes, and `options` with their paths."""
    workspace, retained = session.workspace, list_retained_paths(session)
    is_automatic = options.excluded_paths is None
    paths = load_excludable_paths(session) if is_automatic else set(options.excluded_paths or ())
    if not (paths or retained):
        return tree, options
    entries = diff_trees(workspace.repo, head, tree)
    if is_automatic:
        paths = remove_link_targets(workspace, paths, entries)
    included, excluded = [], set()
    for entry in entries:
        entry_paths = set(map(workspace.wiki_paths.to_wiki_path, (entry.old_path, entry.path)))
        if all(path in paths or path in retained for path in entry_paths):
            excluded |= entry_paths
        else:
            included.append(entry)
    if proposed := excluded & retained:
        session.feedback.add_notice(
            f"{format_truncated_list(proposed)} is left out, because its text is in a proposal"
        )
    if is_automatic and excluded - retained:
        session.feedback.add_notice(
            f"{format_truncated_list(excluded - retained)} is left out, because it was changed "
            "before this run. If your user asks for it: wikitool publish --all"
        )
    options = options._replace(excluded_paths=tuple(sorted(excluded - retained)))
    return apply_diff_entries(workspace.repo, head, included), options


def _exclude_proposed_text(
    session: PublishSession,
    remote: Remote,
    tips: RemoteTips,
    changeset: Changeset,
    rules: dict[str, Rule],
) -> Changeset:
    """Omit the files that repeat a proposal's text, and the unpushed commits, which may too."""
    base, prefix, settings = changeset.base, changeset.prefix, session.workspace.settings
    is_inside_wiki = all(change.path.startswith(prefix) for change in changeset.files)
    if changeset.dropped_commits or not is_inside_wiki:
        return changeset
    squashed = _build_outgoing_changeset(remote, tips, settings, base, changeset.tree)
    excluded = {path for path, rule in rules.items() if rule is Rule.PENDING}
    excluded &= find_restricted(session.workspace, session.store, squashed).keys()
    if excluded:
        session.feedback.add_notice(
            f"{format_truncated_list(excluded)} is left out, because its text is in a proposal"
        )
    entries = [file for file in squashed.files if file.path.removeprefix(prefix) not in excluded]
    tree = apply_diff_entries(remote.repo, base, entries)
    return _build_outgoing_changeset(remote, tips, settings, base, tree)


def _build_outgoing_changeset(
    remote: Remote, tips: RemoteTips, local_settings: Settings, head: str | None, tree: str
) -> Changeset:
    """Describe `tree` as a commit on `head`, which is `tips.branch_tip` or descends from it."""
    repo, prefix = remote.repo, remote.repo.wiki_paths.prefix
    published_tip = tips.branch_tip or tips.default_tip
    base = _find_base(remote, tips, head)
    with ObjectReader(repo) as reader:
        # The limits come from the remote, so that a publish cannot loosen its own.
        settings, settings_error = load_committed_settings(
            reader, published_tip, prefix, _build_fallback_settings(local_settings)
        )
        builder = ChangesetBuilder(reader, prefix, settings)
        commits = list_unpublished_commits(reader, head, published_tip)
        changeset = builder.build(base, tree, commits)
        if base and changeset.files:
            daily_totals = _fetch_daily_totals(remote, builder, base, changeset)
            changeset = replace(changeset, daily_totals=daily_totals)
    dropped_commits = remote.find_dropped_commits(tips.branch_tip, head) if commits else ()
    return replace(
        changeset,
        dropped_commits=frozenset(dropped_commits),
        settings_error=settings_error,
        destination=remote.display_url,
        branch=remote.branch,
        identity=get_commit_identity(repo),
        tip=tips.branch_tip,
        head=head,
    )


def _find_base(remote: Remote, tips: RemoteTips, head: str | None) -> str | None:
    """Return the tip of the branch, or for a new branch its fork point from the default one."""
    if tips.branch_tip or tips.default_tip is None:
        return tips.branch_tip
    remote.fetch(tips.default_tip, head)
    return remote.repo.get_merge_base(tips.default_tip, head) if head else None


def _build_fallback_settings(local: Settings) -> Settings:
    """For a remote with no settings: the default limits, with the local layout and approval."""
    return build_default_settings(
        {"pages": local.pages}, approval=local.approval, signers=local.signers
    )


def _fetch_daily_totals(
    remote: Remote, builder: ChangesetBuilder, base: str, changeset: Changeset
) -> ChangeCounts:
    """Compute the totals of the last 24 hours, deepening a shallow clone as far as needed."""
    trust = HistoryTrust(cache_file=Path(remote.repo.wiki_paths.get_state_path("day.json")))
    totals = compute_daily_totals(builder, base, trust, changeset)
    for commit_count in _DEEPEN_COMMIT_COUNTS:
        if totals.is_complete or not remote.repo.is_shallow:
            break
        remote.deepen_history(base, commit_count)
        totals = compute_daily_totals(builder, base, trust, changeset)
    return totals.counts


def _resolve_commit_message(
    reviews: PendingReviewStore, candidate: PublishCandidate
) -> PublishOptions:
    """Return `candidate.options` with `message` set to the output of the commit-msg hook."""
    if candidate.options.message:
        return candidate.options
    raw_message = _combine_with_pending_message(reviews, candidate)
    message = run_commit_msg_hook(
        candidate.remote.repo, raw_message or _build_default_message(candidate.changeset)
    )
    return candidate.options._replace(raw_message=raw_message, message=message)


def _combine_with_pending_message(
    reviews: PendingReviewStore, candidate: PublishCandidate
) -> str | None:
    """Keep the message of a pending review whose change is part of `candidate`."""
    message, paths = candidate.options.raw_message, set(candidate.identifying_paths)
    pending = reviews.find_overlapping(candidate.remote, paths)
    if not pending or pending.raw_message is None or candidate.options.paths != (*pending.paths,):
        return message
    if 2 * len(paths.intersection(pending.files)) < len(pending.files):
        return message  # most of the pending change was reverted
    if message is None or f"{pending.raw_message}\n\n".startswith(f"{message}\n\n"):
        return pending.raw_message
    return f"{message}\n\n{pending.raw_message}" if set(pending.files) < paths else message


def _build_default_message(changeset: Changeset) -> str:
    names = [posixpath.basename(change.path).removesuffix(".md") for change in changeset.files]
    if 0 < len(names) <= _MAX_NAMES_IN_MESSAGE:
        return escape_unprintable(f"Update {', '.join(names)}")
    return f"Update {format_count(len(names), 'file')}"
