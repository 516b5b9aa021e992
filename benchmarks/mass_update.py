"""Replays the histories of wikis through `verify`, and prints what each rule holds.

Each commit but merges and the first is judged as one publish, with the default settings. The day's
sum is kept as if a person had approved every hold. Each is also judged as a `publish --partial`,
whose deferred files make one inbox item for each day.
"""

import argparse
import csv
import os
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wikitool.changeset.builder import build_changeset
from wikitool.changeset.model import ChangeCounts, count_changes
from wikitool.core.durations import DAY
from wikitool.core.errors import CommandError
from wikitool.core.paths import PAGE_ROLES, PathRole
from wikitool.core.secrets import redact_secrets
from wikitool.core.text import escape_unprintable
from wikitool.gates.daily_totals import HistoryTrust
from wikitool.gates.deferral import select_deferred_files
from wikitool.gates.mass_update import check_daily_limits, evaluate_changeset
from wikitool.gates.reasons import Rule
from wikitool.gates.verify import verify_commits
from wikitool.git.objects import (
    ObjectReader,
    apply_diff_entries,
    diff_trees,
    redirect_object_writes,
)
from wikitool.git.repository import Repository

LABELS = Path(__file__).with_name("damaging_commits.csv")
# A hold only for these says nothing of what the commit did to the pages.
INCIDENTAL = {Rule.STEERING, Rule.FOREIGN, Rule.SLICES, Rule.SECRET}
CONTENT = {*PAGE_ROLES, PathRole.SOURCE, PathRole.ATTACHMENT}
MIN_RESTORED_LINES = 5


class DailyTotals:
    """The unreviewed publishes of one history, by commit time."""

    def __init__(self):
        self.unreviewed = []

    def attach(self, changeset, time):
        self.unreviewed = [entry for entry in self.unreviewed if entry[0] > time - DAY]
        totals = sum((counts for _, counts in self.unreviewed), ChangeCounts())
        return replace(changeset, daily_totals=totals)

    def record(self, time, files, reasons):
        if any(reason.rule is Rule.SLICES for reason in reasons):
            self.unreviewed = []
        elif not reasons:
            self.unreviewed.append((time, count_changes(files)))


class ReplayedCommit(NamedTuple):
    wiki: str
    commit: str
    subject: str
    reasons: list
    adds_text: bool
    is_only_content: bool  # it touches no script, steering file or setting besides
    day: int
    is_blocked_with_partial: bool
    has_deferred_files: bool

    @property
    def rules(self):
        return {reason.rule for reason in self.reasons}

    @property
    def is_ingest(self):
        """It says so, and adds a page or a source: work on the ingest tools is no ingest."""
        return mentions_ingest(self) and self.adds_text

    def __str__(self):
        explanation = "; ".join(reason.text for reason in self.reasons) or "passed"
        return f"{self.wiki} {self.commit} {self.subject[:60]!r}: {explanation[:300]}"


def mentions_ingest(commit):
    return "ingest" in commit.subject.lower()


def list_commits(repo, max_commits):
    """The newest `max_commits`, oldest first."""
    names = repo.list_single_parent_commits(max_commits)
    with ObjectReader(repo) as objects:
        return [objects.read_commit(name) for name in names]


def add_daily_reasons(changeset, reasons):
    has_size_reason = {Rule.SIZE, Rule.SLICES} & {reason.rule for reason in reasons}
    return reasons if has_size_reason else reasons + check_daily_limits(changeset)


def replay_partial_publish(repo, changeset, reasons, totals, time):
    """Return whether `publish --partial` refuses `changeset`, and whether it defers files."""
    changeset = totals.attach(changeset, time)
    files, reasons = changeset.files, add_daily_reasons(changeset, reasons)
    deferred = {change.path for change in select_deferred_files(changeset, reasons)}
    if deferred:
        files = [change for change in files if change.path not in deferred]
        tree = apply_diff_entries(repo, changeset.base, files)
        rest = build_changeset(repo, changeset.base, tree, changeset.prefix, changeset.settings)
        if not evaluate_changeset(totals.attach(rest, time)):
            reasons = []
    totals.record(time, files, reasons)
    return bool(reasons), bool(deferred and not reasons)


def replay_history(wiki, commits, unreadable, object_directory):
    repo = Repository()
    redirect_object_writes(repo, object_directory)
    totals, partial_totals = DailyTotals(), DailyTotals()
    for commit in commits:
        parent = commit.parents[0]
        try:
            verdict = verify_commits(repo, parent, commit.id, trust=HistoryTrust(tips=[parent]))
        except CommandError:
            unreadable.append(commit.id)  # a copy of a repository may lack its largest files
            continue
        changeset, reasons, _ = verdict.publishes[0]
        partial = replay_partial_publish(repo, changeset, reasons, partial_totals, commit.time)
        reasons = add_daily_reasons(totals.attach(changeset, commit.time), reasons)
        totals.record(commit.time, changeset.files, reasons)
        added = {change.role for change in changeset.files if not change.existed}
        adds_text = bool(added & {PathRole.PAGE, PathRole.SOURCE})
        is_only_content = all(change.role in CONTENT for change in changeset.files)
        subject = redact_secrets(commit.subject)
        yield ReplayedCommit(
            wiki,
            commit.id[:10],
            subject,
            reasons,
            adds_text,
            is_only_content,
            commit.time // DAY,
            *partial,
        )


def print_restores(wiki, max_commits):
    """Commits whose removals a later one put back. It uses none of the rules that it is to test."""
    repo = Repository()
    removals = defaultdict(list)
    with ObjectReader(repo) as objects:
        for commit in list_commits(repo, max_commits):
            restored = defaultdict(list)
            for change in diff_trees(repo, commit.parents[0], commit.id, renames=False):
                if not change.path.endswith(".md") or change.path.startswith("raw/"):
                    continue
                old, new = (read_line_set(objects, blob) for blob in (change.old_blob, change.blob))
                for removing_commit, removed in list(removals[change.path]):
                    restored_count = len(removed & (new - old))
                    if restored_count >= MIN_RESTORED_LINES and 2 * restored_count >= len(removed):
                        removals[change.path].remove((removing_commit, removed))
                        restored[removing_commit.id, removing_commit.subject].append(change.path)
                if len(old - new) >= MIN_RESTORED_LINES:
                    removals[change.path].append((commit, old - new))
            for (name, subject), paths in restored.items():
                later = f"{commit.id[:10]} {commit.subject[:80]!r}"
                line = f"{wiki} {name[:10]} {subject[:80]!r}: {len(paths)} restored by {later}"
                print(escape_unprintable(redact_secrets(f"{line}, such as {paths[0]}")), flush=True)


def read_line_set(objects, blob):
    return {line.strip() for line in objects.read(blob).splitlines()} - {b""}


def print_review_rates(title, commits):
    held = [commit for commit in commits if commit.rules - {Rule.SLICES}]
    by_rule = Counter(rule for commit in commits for rule in commit.rules)
    with_slices = sum(1 for commit in commits if commit.reasons)
    print(f"{title}: {len(commits):,}; held {format_ratio(len(held), commits)}", end="; ")
    print(f"with the day's sum {format_ratio(with_slices, commits)}")
    for rule, count in by_rule.most_common():
        print(f"  {rule:<9} {format_ratio(count, commits)}")


def print_blocked_rates(commits):
    day_count = len({(commit.wiki, commit.day) for commit in commits})
    deferral_days = {(commit.wiki, commit.day) for commit in commits if commit.has_deferred_files}
    blocked_count = sum(bool(commit.reasons) for commit in commits)
    partial_count = sum(commit.is_blocked_with_partial for commit in commits)
    print(f"all commits: {len(commits):,} on {day_count:,} active days")
    for command, count, item_count in (
        ("publish", blocked_count, blocked_count),
        ("publish --partial", partial_count, partial_count + len(deferral_days)),
    ):
        print(f"  {command:<17} blocked as a whole {format_ratio(count, commits)}", end="; ")
        print(f"inbox items for each active day {item_count / max(day_count, 1):.2f}")


def format_ratio(count, commits):
    return f"{count:,} ({count / max(len(commits), 1):.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=lambda path: Path(path).resolve())
    parser.add_argument("--max-commits", type=int, default=2500, help="commits of each, the newest")
    parser.add_argument("--ingests", action="store_true", help="only ingests and labelled commits")
    parser.add_argument("--held", action="store_true", help="list held ingests and missed damage")
    parser.add_argument("--restores", action="store_true", help="list candidates for the labels")
    options = parser.parse_args()
    with LABELS.open() as file:
        labelled = {row["commit"] for row in csv.DictReader(file)}
    commits, unreadable = [], []
    for directory in options.repositories:
        os.chdir(directory)
        wiki = "/".join(directory.parts[-2:])
        if options.restores:
            print_restores(wiki, options.max_commits)
            continue
        selected = list_commits(Repository(), options.max_commits)
        if options.ingests:
            selected = [
                commit
                for commit in selected
                if mentions_ingest(commit) or commit.id[:10] in labelled
            ]
        with tempfile.TemporaryDirectory() as object_directory:
            commits += replay_history(wiki, selected, unreadable, Path(object_directory))
        print(f"replayed {wiki}", file=sys.stderr)
    if options.restores:
        return
    damaging = [commit for commit in commits if commit.commit in labelled]
    ordinary = [commit for commit in commits if commit.commit not in labelled]
    ingests = [commit for commit in ordinary if commit.is_ingest]
    missed = [commit for commit in damaging if not commit.rules - INCIDENTAL]
    print(f"{len(options.repositories)} wikis; {len(unreadable)} commits could not be read")
    print_blocked_rates(commits)
    print_review_rates("ordinary ingests", ingests)
    only_content = [commit for commit in ingests if commit.is_only_content]
    print_review_rates("those that change only pages, sources and attachments", only_content)
    print_review_rates("other commits", [commit for commit in ordinary if not commit.is_ingest])
    caught = len(damaging) - len(missed)
    print(f"damaging commits: {len(damaging)}; held for their own content {caught}")
    caught = sum(commit.is_blocked_with_partial for commit in damaging if commit not in missed)
    print(f"  of those, also blocked with --partial {caught}")
    if options.held:
        print("\nHeld ingests", *(commit for commit in ingests if commit.reasons), sep="\n")
        print("\nMissed damage", *missed, sep="\n")


if __name__ == "__main__":
    main()
