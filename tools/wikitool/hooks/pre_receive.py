"""git's pre-receive hook: enforces Mass-Update on the server's default branch."""

import fcntl
import os
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

from wikitool.core.durations import DAY
from wikitool.core.errors import GATE_EXIT_CODES, CommandError
from wikitool.core.paths import SETTINGS_FILE
from wikitool.core.text import escape_unprintable, fold_case
from wikitool.gates.daily_totals import HistoryTrust
from wikitool.gates.mass_update import MASS_UPDATE_GATE
from wikitool.gates.verify import VerificationResult, verify_commits
from wikitool.git.remote import ServerRefusal
from wikitool.git.repository import Repository
from wikitool.storage.files import write_atomically

PRE_RECEIVE_EXIT_CODE = GATE_EXIT_CODES[MASS_UPDATE_GATE]
FIRST_COMMIT_STEP = (
    "Its admin must fetch the first commit on the server with `git fetch CLONE BRANCH:BRANCH`, "
    "and make that branch the default with `git symbolic-ref HEAD refs/heads/BRANCH`."
)


class _RefUpdate(NamedTuple):
    old: str
    new: str
    ref: str


class _AcceptedPush(NamedTuple):
    """An update that this hook accepted. git or a later hook may still have refused it."""

    timestamp: int  # by the server's clock
    old: str
    new: str


def run_pre_receive(wiki_directory: str) -> int:
    """Check the ref updates on stdin, and return the exit code."""
    prefix = "" if wiki_directory == "." else wiki_directory
    updates = [_RefUpdate(*map(os.fsdecode, line.split())) for line in sys.stdin.buffer]
    try:
        _check_updates(Repository(), prefix, updates)
    except ServerRefusal as refusal:
        _print_refusal(refusal.format_message())
        return PRE_RECEIVE_EXIT_CODE
    except CommandError as error:
        _print_refusal(f"wikitool: {error}")
        return PRE_RECEIVE_EXIT_CODE
    return 0


def _print_refusal(message: str) -> None:
    # GitLab's web interface shows only the lines that have this prefix.
    prefix = "GL-HOOK-ERR: " if os.environ.get("GL_PROTOCOL") == "web" else ""
    print(textwrap.indent(message, prefix), file=sys.stderr)


def _check_updates(repo: Repository, prefix: str, updates: list[_RefUpdate]) -> None:
    default_ref = repo.get_head_ref()
    branch = default_ref.removeprefix("refs/heads/")
    directory = repo.common_dir / "wikitool"
    directory.mkdir(mode=_apply_shared_umask(repo.common_dir), exist_ok=True)
    lock_fd = os.open(directory, os.O_RDONLY)
    fcntl.flock(lock_fd, fcntl.LOCK_EX)  # until the process ends
    tip = repo.resolve_commit(default_ref)
    if tip is None:
        raise _build_refusal(f"the default branch, {branch}, does not exist yet", FIRST_COMMIT_STEP)
    aliases = _list_ref_aliases(repo, default_ref)
    for update in updates:
        # Logging a no-op update would cut off the chain of tips in `_list_recent_tips`.
        if fold_case(update.ref) in aliases and update.old != update.new:
            _require_fast_forward(repo, branch, tip, update)
            _verify_update(repo, prefix, branch, update, directory)


def _list_ref_aliases(repo: Repository, default_ref: str) -> set[str]:
    """Return the case-folded refs that move `default_ref`, including symbolic refs."""
    return set(map(fold_case, [default_ref, *repo.list_branch_aliases(default_ref)]))


def _require_fast_forward(repo: Repository, branch: str, tip: str, update: _RefUpdate) -> None:
    # The client supplies `old`. Requiring it to equal `tip` makes git refuse the second of two
    # concurrent pushes.
    if update.old != tip:
        raise CommandError(
            f"{escape_unprintable(branch)} has moved meanwhile", "Run `wikitool sync` and retry."
        )
    if not repo.is_ancestor(tip, update.new):
        raise _build_refusal(
            f"{branch} cannot be rewound or deleted",
            "To take a change back, run `wikitool undo`, then `wikitool publish`.",
        )


def _verify_update(
    repo: Repository, prefix: str, branch: str, update: _RefUpdate, directory: Path
) -> None:
    log_path = directory / "pushes"
    recent_pushes = _load_recent_pushes(log_path)
    if not prefix or repo.has_changes_in(prefix, update.new, [update.old]):
        trust = HistoryTrust(
            tips=_list_recent_tips(recent_pushes, update.old),
            branch=branch,
            cache_file=directory / "day.json",
        )
        result = verify_commits(repo, update.old, update.new, prefix, trust)
        if result.unapproved:
            raise _build_approval_refusal(result)
    recent_pushes.append(_AcceptedPush(int(time.time()), update.old, update.new))
    write_atomically(
        log_path,
        "".join(f"{timestamp} {old} {new}\n" for timestamp, old, new in recent_pushes).encode(),
    )


def _load_recent_pushes(log_path: Path) -> list[_AcceptedPush]:
    lines = log_path.read_text().splitlines() if log_path.exists() else []
    pushes = [
        _AcceptedPush(int(timestamp), old, new) for timestamp, old, new in map(str.split, lines)
    ]
    return [push for push in pushes if push.timestamp > time.time() - DAY]


def _list_recent_tips(recent_pushes: list[_AcceptedPush], tip: str) -> list[str]:
    """Return the branch's tips in the last day, oldest first, since any unlogged move."""
    previous_tips = {push.new: push.old for push in recent_pushes}
    tips = [tip]
    while tips[-1] in previous_tips:
        tips.append(previous_tips.pop(tips[-1]))
    return tips[::-1]


def _apply_shared_umask(git_dir: Path) -> int:
    """Match the umask to `git_dir`'s mode and return it, so all pushers can write the log."""
    mode = git_dir.stat().st_mode & 0o777
    os.umask(0o777 & ~mode)
    return mode


def _build_approval_refusal(result: VerificationResult) -> ServerRefusal:
    next_step = "Run `wikitool publish`. It prints a review, which a listed signer then approves."
    if result.unapproved[0].changeset.settings.approval != "signed":
        next_step = (
            f"No approval is possible, because the published {SETTINGS_FILE} names no signers. "
            "The remote's admin should run `wikitool hooks check server` there."
        )
    reasons = [reason.to_json() for reason in result.reasons]
    return ServerRefusal("this change needs a signed approval", next_step, reasons)


def _build_refusal(reason: str, next_step: str) -> ServerRefusal:
    return ServerRefusal(escape_unprintable(reason), next_step, [])
