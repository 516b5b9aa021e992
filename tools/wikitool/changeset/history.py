"""The trailers of a publish, and the division of a commit history into publishes."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

from wikitool.git.objects import Commit, ObjectReader
from wikitool.git.proposal_refs import RUN_TRAILER, RUN_TRAILER_PATTERN

PUBLISH_TRAILER = "Wikitool-Publish"
_RESET_SUFFIX = " with-the-day"
_PUBLISH_TRAILER_PATTERN = re.compile(
    rf"^{PUBLISH_TRAILER}: (reviewed|unreviewed) base=(none|[0-9a-f]{{40,64}})\b(.*)", re.M
)
_TRAILER_LINE_PATTERN = re.compile(r"[A-Za-z0-9-]+ *:|[ \t]")
_GIT_TRAILER_PREFIXES = ("Signed-off-by: ", "(cherry picked from commit ")

_MAX_SEARCHED_COMMITS = 50


class PublishTrailer(NamedTuple):
    """The `Wikitool-Publish` trailer of a commit message."""

    base: str | None
    reviewed: bool = False
    resets_daily_totals: bool = False  # the approval covered the daily totals

    def __str__(self) -> str:
        state = "reviewed" if self.reviewed else "unreviewed"
        line = f"{PUBLISH_TRAILER}: {state} base={self.base or 'none'}"
        return line + _RESET_SUFFIX if self.resets_daily_totals else line


class RunTrailer(NamedTuple):
    """The `Wikitool-Run` trailer. Unknown fields are empty, as all are for a user's change."""

    run: str = ""
    job: str = ""
    agent: str = ""  # the agent CLI's name

    def __str__(self) -> str:
        """Values are percent-encoded, so they cannot add a field or a line."""
        fields = {"run": self.run, "job": self.job, "agent": self.agent}
        words = [
            f"{key}={quote(value, errors='replace')}" for key, value in fields.items() if value
        ]
        return f"{RUN_TRAILER}: {' '.join(words) or 'none'}"


class PublishedCommit(NamedTuple):
    """One publish: the change from `base` to `commit`."""

    commit: Commit
    base: str | None  # None for the start of the history
    trailer: PublishTrailer | None  # None for a commit that plain git made


def parse_publish_trailer(message: str) -> PublishTrailer | None:
    """Parse the last publish trailer, so that one typed by the caller has no effect."""
    matches = _PUBLISH_TRAILER_PATTERN.findall(message.rstrip().rpartition("\n\n")[2])
    if not matches:
        return None
    state, base, suffix = matches[-1]
    reviewed = state == "reviewed"
    return PublishTrailer(
        None if base == "none" else base, reviewed, reviewed and _RESET_SUFFIX in suffix
    )


def parse_run_trailer(message: str) -> RunTrailer:
    """Parse the last run trailer in the last paragraph of `message`."""
    paragraph = message.rstrip().rpartition("\n\n")[2]
    values = RUN_TRAILER_PATTERN.findall(f"\n{paragraph}") or [""]
    fields = dict(word.partition("=")[::2] for word in values[-1].split())
    return RunTrailer(*(unquote(fields.get(key, "")) for key in ("run", "job", "agent")))


def append_run_trailer(message: str, trailer: RunTrailer) -> str:
    """Add `trailer` to `message`, replacing any run trailer that the caller typed."""
    return append_trailer(RUN_TRAILER_PATTERN.sub("", message), str(trailer))


def list_review_states(message: str) -> set[str]:
    """Return "reviewed" and "unreviewed" as they occur in any paragraph, as after a squash."""
    return {state for state, _, _ in _PUBLISH_TRAILER_PATTERN.findall(message)}


def append_trailer(message: str, line: str) -> str:
    """Add `line` to the trailers of `message`. git reads them from the last paragraph only."""
    message = message.rstrip()
    body, _, paragraph = message.rpartition("\n\n")
    lines = paragraph.split("\n")
    all_are_trailers = all(map(_TRAILER_LINE_PATTERN.match, lines))
    if body and (all_are_trailers or any(text.startswith(_GIT_TRAILER_PREFIXES) for text in lines)):
        return f"{message}\n{line}"
    return f"{message}\n\n{line}"


def walk_publishes(
    objects: ObjectReader, head: str, allowed_ids: Collection[str] | None = None
) -> Iterator[PublishedCommit]:
    """Yield consecutive publishes from `head`, newest first, until a commit is missing.

    Intermediate commits of a publish are skipped, so their trailers have no effect. If
    `allowed_ids` is given, only those commits are visited.
    """
    commit = objects.read_commit(head)
    while commit:
        merged = _list_merged_publishes(commit, objects) if allowed_ids is None else []
        publishes = merged or [_resolve_publish(commit, objects, allowed_ids)]
        yield from publishes
        base = publishes[-1].base
        commit = objects.read_commit(base) if base else None


def list_publishes_between(
    objects: ObjectReader, base: str, head: str
) -> list[PublishedCommit] | None:
    """Return the publishes in `base..head`, newest first; None if `base` is no ancestor."""
    if base == head:
        return []
    head_commit = objects.read_commit(head)
    if head_commit and head_commit.parents == [base]:
        descendants = {head}
    else:
        descendants = set(objects.repo.list_ancestry_path(base, head))
    if not descendants:
        return None
    publishes = []
    for publish in walk_publishes(objects, head, descendants | {base}):
        publishes.append(publish)
        if publish.base == base:
            break
    return publishes


def _list_merged_publishes(merge: Commit, objects: ObjectReader) -> list[PublishedCommit]:
    """Return the publishes that a forge's `merge` of an up-to-date branch landed, if it is one.

    They are split as `verify` split the pull request, and dated no earlier than `merge`.
    """
    if len(merge.parents) != 2 or parse_publish_trailer(merge.message):
        return []
    base, branch_tip = merge.parents
    tip_commit = objects.read_commit(branch_tip)
    if not (tip_commit and tip_commit.tree == merge.tree and objects.get_info(base)):
        return []
    merged = list_publishes_between(objects, base, branch_tip) or []
    if not any(publish.trailer for publish in merged):
        return []
    return [PublishedCommit(merge, branch_tip, None)] + [
        publish._replace(commit=publish.commit._replace(time=max(publish.commit.time, merge.time)))
        for publish in merged
    ]


def _resolve_publish(
    commit: Commit, objects: ObjectReader, allowed_ids: Collection[str] | None
) -> PublishedCommit:
    trailer = parse_publish_trailer(commit.message)
    if trailer and _is_valid_base(trailer.base, commit, objects, allowed_ids):
        return PublishedCommit(commit, trailer.base, trailer)
    parents = [parent for parent in commit.parents if allowed_ids is None or parent in allowed_ids]
    if allowed_ids is not None and len(parents) > 1:
        # A forge's merge of an up-to-date branch adds nothing to that branch's publishes.
        same_tree_parents = [
            parent
            for parent in map(objects.read_commit, parents)
            if parent and parent.tree == commit.tree
        ]
        parents = [parent.id for parent in same_tree_parents] or parents
    elif len(parents) == 2 and _has_publishes_only_in_second(objects, *parents):
        parents.reverse()
    return PublishedCommit(commit, parents[0] if parents else None, None)


def _has_publishes_only_in_second(objects: ObjectReader, first: str, second: str) -> bool:
    """Detect a `git pull` merge, in which the remote's history is the second parent."""
    pattern = f"^{PUBLISH_TRAILER}: "
    first_count, second_count = objects.repo.count_diverged_commits(first, second, pattern)
    return second_count > 0 and first_count == 0


def _is_valid_base(
    base: str | None, commit: Commit, objects: ObjectReader, allowed_ids: Collection[str] | None
) -> bool:
    """Return whether `base` can precede `commit`; a rebase or cherry-pick invalidates it."""
    if allowed_ids is not None and base not in allowed_ids:
        return False
    if base is None or base in commit.parents:
        return True
    if objects.get_info(base) is None:
        return objects.repo.is_shallow
    return _is_recent_ancestor(base, commit, objects) or objects.repo.is_ancestor(base, commit.id)


def _is_recent_ancestor(base: str, commit: Commit, objects: ObjectReader) -> bool:
    """Search the nearest ancestors for `base`, which usually avoids a git subprocess."""
    queue = deque(commit.parents)
    for _ in range(_MAX_SEARCHED_COMMITS):
        parent = objects.read_commit(queue.popleft()) if queue else None
        if parent is None:
            return False
        if base in parent.parents:
            return True
        queue += parent.parents
    return False
