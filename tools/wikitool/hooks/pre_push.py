"""git's pre-push hook: refuses an agent's push, and applies the gates to other programs' pushes."""

import os
import sys
from dataclasses import replace
from typing import NamedTuple

from wikitool.agents.registry import get_agent_marker
from wikitool.core.config import load_settings
from wikitool.core.errors import GATE_EXIT_CODES, CommandError, GateRefusal
from wikitool.core.paths import WikiPaths
from wikitool.core.text import escape_unprintable
from wikitool.gates.approval import is_interactive_user
from wikitool.gates.mass_update import evaluate_changeset, find_restricted_paths
from wikitool.gates.publish_remote import require_allowed_url
from wikitool.gates.verify import verify_commits
from wikitool.git.destination import find_dropped_commits, format_tracking_ref, list_tracking_tips
from wikitool.git.remote import AUTHORIZED_PUSH_VARIABLE
from wikitool.git.repository import Repository
from wikitool.storage.workspace import Workspace

# Installed scripts recognize only this code, so it is used for every gate.
PRE_PUSH_EXIT_CODE = GATE_EXIT_CODES["publish-remote"]

_PUBLISH_STEP = "Run: wikitool publish"


class _RefUpdate(NamedTuple):
    new: str | None  # None deletes the ref
    ref: str
    old: str | None


def run_pre_push(wiki_directory: str, remote: str = "", url: str = "") -> int:
    """Check the ref updates on stdin, and return the exit code."""
    worktree_root = os.path.realpath(os.getcwd())
    wiki_paths = WikiPaths(os.path.normpath(f"{worktree_root}/{wiki_directory}"), worktree_root)
    updates = [_parse_update(line) for line in sys.stdin.buffer if line.strip()]
    if not wiki_paths.is_wiki or is_interactive_user():
        return 0
    try:
        for update in updates:
            _check_update(Repository(wiki_paths), remote, url, update)
    except CommandError as error:
        print(f"wikitool: {error}", file=sys.stderr)
        return PRE_PUSH_EXIT_CODE
    return 0


def _parse_update(line: bytes) -> _RefUpdate:
    new, ref, old = map(os.fsdecode, line.split()[-3:])
    return _RefUpdate(new if new.strip("0") else None, ref, old if old.strip("0") else None)


def _check_update(repo: Repository, remote: str, url: str, update: _RefUpdate) -> None:
    is_authorized = os.environ.get(AUTHORIZED_PUSH_VARIABLE) == f"{update.new or ''}:{update.ref}"
    if is_authorized or _is_outside_wiki(repo, remote, update):
        return
    if get_agent_marker():
        raise GateRefusal(
            "publish-remote", "in a wiki, only `wikitool publish` may push", _PUBLISH_STEP
        )
    require_allowed_url(repo, url, update.ref.removeprefix("refs/heads/"))
    if update.new is None or (update.old and not repo.is_ancestor(update.old, update.new)):
        raise GateRefusal(
            "mass-update",
            f"this push would delete or rewind {escape_unprintable(update.ref)}",
            "Pull first. If this is intended, the user must push from a terminal.",
        )
    if reasons := _list_review_reasons(repo, remote, update, update.new):
        raise GateRefusal(
            "mass-update", "; ".join(reasons), f"This needs a review. {_PUBLISH_STEP}"
        )


def _is_outside_wiki(repo: Repository, remote: str, update: _RefUpdate) -> bool:
    """Whether `update` changes only files outside a wiki that is in a subdirectory."""
    if not repo.wiki_paths.prefix:
        return False
    if update.new is None:
        return True
    remote_tips = list_tracking_tips(repo, remote)
    if update.old and repo.resolve_commit(update.old):
        remote_tips.append(update.old)
    return not repo.has_changes_in(repo.wiki_paths.prefix, update.new, remote_tips)


def _list_review_reasons(repo: Repository, remote: str, update: _RefUpdate, new: str) -> list[str]:
    workspace = Workspace(repo.wiki_paths, load_settings(repo.wiki_paths))
    base = update.old or _find_fork_point(repo, remote, new)
    ref = format_tracking_ref(remote, update.ref.removeprefix("refs/heads/"))
    dropped = frozenset(find_dropped_commits(repo, ref, update.old, new) if update.old else [])
    reasons = []
    for publish in verify_commits(repo, base, new, repo.wiki_paths.prefix).publishes:
        if not publish.is_approved:
            restricted = find_restricted_paths(repo, publish.changeset, workspace.private_files)
            changeset = replace(publish.changeset, restricted=restricted, dropped_commits=dropped)
            reasons += [reason.text for reason in evaluate_changeset(changeset)]
    return reasons


def _find_fork_point(repo: Repository, remote: str, new: str) -> str | None:
    """Return the merge base of a new branch or tag with the remote-tracking branches."""
    remote_tips = list_tracking_tips(repo, remote)
    if not remote_tips:
        return None
    return repo.get_merge_base(new, *remote_tips)
