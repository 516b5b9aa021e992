"""The daily totals: the counts of the last 24 hours' unreviewed publishes, from their diffs."""

import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from wikitool.changeset.builder import ChangesetBuilder, load_committed_settings
from wikitool.changeset.history import (
    PublishedCommit,
    list_publishes_between,
    list_review_states,
    walk_publishes,
)
from wikitool.changeset.model import (
    ChangeCounts,
    Changeset,
    Metric,
    count_changes,
    find_exceeded_limits,
)
from wikitool.core.config import Settings
from wikitool.core.durations import DAY
from wikitool.core.text import hash_values
from wikitool.gates.signatures import ApprovalStatement, parse_signed_approval, verify_signature
from wikitool.git.objects import diff_commits

_CACHE_VERSION = 2  # increment whenever the counting rules change

_MAX_BACKDATED_COMMITS = 30  # consecutive; one fetch deepens a shallow clone by this many
_PULL_REQUEST_NUMBER_PATTERN = re.compile(r"\A(.*) \(#\d+\)$", re.M)  # at the end of the subject


class HistoryTrust(NamedTuple):
    """Which commit metadata is trusted. By default, dates and trailers are."""

    # The branch tips of the last 24 hours from the server's own record, oldest first and
    # ending with the base. If set, commit dates and unsigned trailers are ignored.
    tips: Sequence[str] = ()
    branch: str | None = None  # the branch that an approval must name; None accepts any
    cache_file: Path | None = None  # persists the counts of each publish between calls

    def has_valid_signature(self, publish: PublishedCommit, settings: Settings) -> bool:
        """Return whether one of `settings.signers` approved exactly `publish`."""
        if not (publish.trailer and settings.approval == "signed"):
            return False
        commit = publish.commit
        approval = parse_signed_approval(commit.message)
        if approval is None:
            return False
        branch = self.branch or approval.branch
        statement = ApprovalStatement(
            branch, publish.base, commit.parents, commit.tree, approval.message
        )
        return verify_signature(approval, statement, settings.signers)

    def was_reviewed(self, publish: PublishedCommit, builder: ChangesetBuilder) -> bool:
        """Use the settings of `publish.base`, so that a change of signers revokes nothing."""
        if not (publish.trailer and publish.trailer.reviewed):
            return False
        settings, _ = load_committed_settings(
            builder.objects, publish.base, builder.prefix, builder.settings
        )
        if self.tips:
            return self.has_valid_signature(publish, settings)
        if settings.approval != "signed":
            return True
        original = _strip_pull_request_number(publish)
        return self.has_valid_signature(original, settings) or (
            original != publish and self.has_valid_signature(publish, settings)
        )


class DailyTotals(NamedTuple):
    """The summed counts, and whether the history covered the whole period."""

    counts: ChangeCounts
    is_complete: bool  # false if a shallow clone lacks part of the last 24 hours


def compute_daily_totals(
    builder: ChangesetBuilder, base: str, trust: HistoryTrust, outgoing: Changeset | None = None
) -> DailyTotals:
    """Sum the unreviewed publishes up to `base`, since the last approval of the totals.

    The counts of `outgoing`, which is already loaded, are cached for the next call.
    """
    recent, is_complete = _list_recent_publishes(builder, base, trust)
    unreviewed = []
    for publish in recent:
        if not trust.was_reviewed(publish, builder):
            unreviewed.append(publish)
        elif publish.trailer and publish.trailer.resets_daily_totals:
            is_complete = True
            break
    cache = _CountsCache(trust.cache_file, builder.prefix, builder.settings)
    counts_by_commit = _count_publishes(builder, unreviewed, cache)
    if outgoing:
        cache.put(outgoing.base, outgoing.tree, count_changes(outgoing.files))
    cache.save()
    totals = ChangeCounts()
    for publish in unreviewed:
        counts = counts_by_commit[publish.commit.id]
        # The gate refuses a change of this size, so a user pushed or approved it.
        is_user_change = not _is_marked_unreviewed(publish) and find_exceeded_limits(
            counts, builder.settings.mass_update
        )
        if trust.tips or not is_user_change:
            totals += counts
    return DailyTotals(totals, is_complete)


class _CountsCache:
    """Counts by base and tree. If `file` is None, nothing is persisted."""

    def __init__(self, file: Path | None, prefix: str, settings: Settings) -> None:
        self._file = file
        self._settings_key = (
            _CACHE_VERSION,
            prefix,
            settings.pages,
            settings.sources,
            settings.scratch_pages,
        )
        self._stored = _load_cache(file) if file else {}
        self._used: dict[str, ChangeCounts] = {}

    def get(self, base: str | None, tree: str) -> ChangeCounts | None:
        counts = self._stored.get(self._compute_key(base, tree))
        if counts:
            self.put(base, tree, counts)
        return counts

    def put(self, base: str | None, tree: str, counts: ChangeCounts) -> None:
        self._used[self._compute_key(base, tree)] = counts

    def save(self) -> None:
        """Write the entries that this call used, and discard the others."""
        if self._file and self._used != self._stored:
            rows = {
                key: [counts.counts, [*counts.pages], [*counts.sources]]
                for key, counts in self._used.items()
            }
            with suppress(OSError):
                self._file.write_text(json.dumps(rows))

    def _compute_key(self, base: str | None, tree: str) -> str:
        return str(hash_values(base, tree, *self._settings_key))


def _load_cache(file: Path) -> dict[str, ChangeCounts]:
    try:
        return {key: _parse_counts(*row) for key, row in json.loads(file.read_bytes()).items()}
    except OSError, ValueError, TypeError, AttributeError:
        return {}  # every entry can be recomputed


def _parse_counts(counts: dict[str, int], pages: list[str], sources: list[str]) -> ChangeCounts:
    metric_counts = Counter({Metric(name): int(number) for name, number in counts.items()})
    return ChangeCounts(metric_counts, set(pages), set(sources))


def _strip_pull_request_number(publish: PublishedCommit) -> PublishedCommit:
    """Return `publish` as it was signed, before a squash merge added " (#N)" to its subject."""
    message = _PULL_REQUEST_NUMBER_PATTERN.sub(r"\1", publish.commit.message)
    return publish._replace(commit=publish.commit._replace(message=message))


def _is_marked_unreviewed(publish: PublishedCommit) -> bool:
    """Return whether the trailer says "unreviewed", or in a squash commit, whether all do."""
    if publish.trailer:
        return not publish.trailer.reviewed
    return list_review_states(publish.commit.message) == {"unreviewed"}


def _list_recent_publishes(
    builder: ChangesetBuilder, base: str, trust: HistoryTrust
) -> tuple[list[PublishedCommit], bool]:
    if not trust.tips:
        return _list_publishes_by_date(builder, base, trust)
    recent: list[PublishedCommit] = []
    # Walk each push separately, so that a trailer cannot skip an earlier push.
    for new, old in pairwise(reversed(trust.tips)):
        recent += list_publishes_between(builder.objects, old, new) or []
    return recent, True


def _list_publishes_by_date(
    builder: ChangesetBuilder, base: str, trust: HistoryTrust
) -> tuple[list[PublishedCommit], bool]:
    """List the publishes of the last 24 hours, and whether the history covers that period.

    git accepts any commit date, so a descendant of a recent commit is recent too.
    """
    cutoff_time = time.time() - DAY
    recent: list[PublishedCommit] = []
    possibly_backdated: list[PublishedCommit] = []
    for publish in walk_publishes(builder.objects, base):
        if publish.base is None:
            return recent, True
        if publish.commit.time > cutoff_time:
            recent += [*possibly_backdated, publish]
            possibly_backdated = []
        elif publish.trailer or len(possibly_backdated) == _MAX_BACKDATED_COMMITS:
            return recent, True
        else:
            possibly_backdated.append(publish)
    if possibly_backdated:
        return recent, False
    # The oldest publish cannot be counted without its base commit.
    oldest = recent[-1].trailer if recent else None
    if oldest and oldest.resets_daily_totals and trust.was_reviewed(recent[-1], builder):
        return recent, True
    return recent[:-1], False


def _count_publishes(
    builder: ChangesetBuilder, publishes: list[PublishedCommit], cache: _CountsCache
) -> dict[str, ChangeCounts]:
    """Return the counts of each of `publishes`, by the id of its commit."""
    counts_by_commit, bases = {}, {}
    for commit, base, _ in publishes:
        cached_counts = cache.get(base, commit.tree)
        if cached_counts:
            counts_by_commit[commit.id] = cached_counts
        elif base:
            bases[commit.id] = base
    entries_by_commit = diff_commits(builder.objects.repo, bases)
    for commit, base, _ in publishes:
        if commit.id in entries_by_commit:
            counts_by_commit[commit.id] = count_changes(
                builder.load_for_counting(commit.id, entries_by_commit[commit.id])
            )
            cache.put(base, commit.tree, counts_by_commit[commit.id])
    return counts_by_commit
