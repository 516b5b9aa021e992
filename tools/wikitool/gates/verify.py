"""Evaluation of the Mass-Update rules on existing commits, in any clone or bare repository."""

from dataclasses import replace
from typing import NamedTuple

from wikitool.changeset.builder import ChangesetBuilder, load_committed_settings
from wikitool.changeset.history import PublishedCommit, list_publishes_between
from wikitool.changeset.model import ChangeCounts, Changeset, count_changes
from wikitool.core.config import Settings, build_default_settings
from wikitool.core.errors import CommandError
from wikitool.core.paths import detect_directories
from wikitool.core.text import escape_unprintable
from wikitool.gates.daily_totals import HistoryTrust, compute_daily_totals
from wikitool.gates.mass_update import evaluate_changeset
from wikitool.gates.reasons import Reason
from wikitool.git.objects import Commit, ObjectReader, list_unpublished_commits
from wikitool.git.repository import Repository


class VerifiedPublish(NamedTuple):
    """One publish of the range, with the reasons for which it needs a review."""

    changeset: Changeset
    reasons: list[Reason]
    is_approved: bool  # by a signature

    @property
    def needs_approval(self) -> bool:
        return bool(self.reasons) and not self.is_approved


class VerificationResult(NamedTuple):
    """The outcome of `verify_commits`."""

    publishes: list[VerifiedPublish]  # oldest first
    has_complete_history: bool  # false if a shallow clone lacks part of the last 24 hours

    @property
    def unapproved(self) -> list[VerifiedPublish]:
        return [publish for publish in self.publishes if publish.needs_approval]

    @property
    def reasons(self) -> list[Reason]:
        """The reasons of all unapproved publishes; empty if the range passes."""
        return [reason for publish in self.unapproved for reason in publish.reasons]


def verify_commits(
    repo: Repository,
    base: str | None,
    head: str,
    prefix: str = "",
    trust: HistoryTrust | None = None,
) -> VerificationResult:
    """Evaluate each publish in `base..head` with the settings of `base`.

    The range arrives in one push, so all of it counts toward the daily totals, regardless of commit
    dates. `prefix` is the wiki directory: empty, or with a trailing slash.
    """
    trust = trust or HistoryTrust()
    with ObjectReader(repo) as objects:
        head_commit = _require_commit(objects, head)
        base_id = _require_commit(objects, base).id if base else None
        defaults = _detect_default_settings(objects, base_id or head_commit.id, prefix)
        settings, settings_error = load_committed_settings(objects, base_id, prefix, defaults)
        builder = ChangesetBuilder(objects, prefix, settings)
        daily_totals, is_complete = (
            compute_daily_totals(builder, base_id, trust) if base_id else (ChangeCounts(), True)
        )
        verified = []
        for publish in _list_publishes(objects, base_id, head_commit):
            changeset = replace(
                _build_publish_changeset(builder, publish),
                daily_totals=daily_totals,
                settings_error=settings_error,
            )
            is_approved = trust.has_valid_signature(publish, settings)
            verified.append(VerifiedPublish(changeset, evaluate_changeset(changeset), is_approved))
            if not is_approved:
                daily_totals += count_changes(changeset.files)
            elif publish.trailer and publish.trailer.resets_daily_totals:
                daily_totals = ChangeCounts()
    return VerificationResult(verified, is_complete)


def _require_commit(objects: ObjectReader, name: str) -> Commit:
    commit = objects.read_commit(name)
    if commit is None:
        raise CommandError(
            f"this repository has no commit {escape_unprintable(name)}",
            "Check the name. In a shallow clone, fetch that commit first.",
        )
    return commit


def _detect_default_settings(objects: ObjectReader, commit: str, prefix: str) -> Settings:
    """Return the default settings with the directories that `init` would detect in `commit`."""

    def is_directory(path: str) -> bool:
        object_info = objects.get_info(f"{commit}:{prefix}{path}")
        return object_info is not None and object_info.type == "tree"

    directories = detect_directories(is_directory)
    return build_default_settings({"pages": directories.pages, "sources": directories.sources})


def _list_publishes(objects: ObjectReader, base: str | None, head: Commit) -> list[PublishedCommit]:
    """Return the publishes, oldest first. Consecutive commits with no trailer form one."""
    publishes = list_publishes_between(objects, base, head.id) if base else None
    if publishes is None:
        return [PublishedCommit(head, base, None)]
    grouped: list[PublishedCommit] = []
    for publish in reversed(publishes):
        if grouped and not grouped[-1].trailer and not publish.trailer:
            publish = publish._replace(base=grouped.pop().base)
        grouped.append(publish)
    return grouped


def _build_publish_changeset(builder: ChangesetBuilder, publish: PublishedCommit) -> Changeset:
    commit = publish.commit
    commits = list_unpublished_commits(builder.objects, commit.id, publish.base)
    changeset = builder.build(publish.base, commit.id, commits)
    return replace(changeset, head=commit.id, tree=commit.tree)
