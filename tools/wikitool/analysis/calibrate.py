"""Suggests `[budget]` limits from finished runs and `[mass_update]` limits from git history."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

from wikitool.analysis.report import RunAnalysis, Segment
from wikitool.changeset.builder import ChangesetBuilder
from wikitool.changeset.model import LIMITED_METRICS, ChangeCounts, Metric, count_changes
from wikitool.core.config import DEFAULT_SETTINGS, Settings
from wikitool.core.durations import DAY
from wikitool.core.terminal import track_progress
from wikitool.core.text import JsonObject
from wikitool.git.objects import Commit, DiffEntry, ObjectReader, diff_commits
from wikitool.git.repository import Repository

MIN_RUN_SAMPLES = 4
MIN_COMMIT_SAMPLES = 20
HEADROOM_FACTOR = 2
_MAX_COMMIT_SAMPLES = 1000
_MIN_COMMITS_FOR_PROGRESS = 100
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "max": 1.0}
_REVIEWED_PATTERN = "^Wikitool-Publish: reviewed"


@dataclass
class LimitSuggestion:
    """The measurements for one setting. Below `min_samples`, `proposed_limit` is None."""

    setting: str
    samples: list[int]
    required_limits: list[int]  # for each sample, the lowest limit that admits it
    min_samples: int
    current_limit: int
    min_limit: int
    granularity: int = 1  # the proposed limit is rounded up to a multiple of this

    @property
    def distribution(self) -> dict[str, int]:
        ordered = sorted(self.samples)
        return {
            name: ordered[math.ceil(fraction * len(ordered)) - 1]
            for name, fraction in _PERCENTILES.items()
            if ordered
        }

    @property
    def proposed_limit(self) -> int | None:
        if len(self.samples) < self.min_samples:
            return None
        multiples = math.ceil(HEADROOM_FACTOR * self.distribution["p95"] / self.granularity)
        return max(self.min_limit, multiples * self.granularity)

    @property
    def headroom(self) -> float | None:
        """The ratio of the proposed limit to the 95th percentile."""
        limit, p95 = self.proposed_limit, self.distribution.get("p95")
        return round(limit / p95, 1) if limit and p95 else None

    def count_refusals(self, limit: int | None) -> int | None:
        """Count the samples that `limit` would have refused."""
        if limit is None:
            return None
        return sum(required_limit > limit for required_limit in self.required_limits)

    def to_json(self) -> JsonObject:
        return {
            "setting": self.setting,
            "samples": len(self.samples),
            "needed": self.min_samples,
            "distribution": self.distribution,
            "current": self.current_limit,
            "current_trips": self.count_refusals(self.current_limit),
            "proposed": self.proposed_limit,
            "proposed_trips": self.count_refusals(self.proposed_limit),
            "headroom": self.headroom,
        }


class _CommitSize(NamedTuple):
    timestamp: int
    changes: ChangeCounts


def suggest_budget_limits(
    analyses: list[RunAnalysis], settings: Settings, active_run_name: str | None
) -> list[LimitSuggestion]:
    """Suggest `budget.calls` and `budget.steps` from the finished segments without a stall."""
    segments: dict[str, list[Segment]] = defaultdict(list)
    for analysis in analyses:
        for segment in _list_finished_segments(analysis, active_run_name):
            if segment.budget_usage and not segment.is_stalled:
                segments["steps" if analysis.is_native else "calls"].append(segment)
    return [
        LimitSuggestion(
            setting=f"budget.{key}",
            samples=[segment.budget_usage for segment in segments[key]],
            required_limits=[segment.required_budget for segment in segments[key]],
            min_samples=MIN_RUN_SAMPLES,
            current_limit=settings.budget[key],
            min_limit=10,
            granularity=10,
        )
        for key in sorted(segments) or ["calls"]
    ]


def suggest_size_limits(repo: Repository, settings: Settings) -> list[LimitSuggestion]:
    """Suggest each `[mass_update]` limit from the recent commits that needed no review."""
    return [
        LimitSuggestion(
            setting=f"mass_update.{key}",
            samples=samples,
            required_limits=samples,
            min_samples=MIN_COMMIT_SAMPLES,
            current_limit=settings.mass_update[key],
            # Most commits delete nothing, and a limit of 0 would refuse the first that does.
            min_limit=DEFAULT_SETTINGS["mass_update"][key] // 2,
        )
        for key, samples in _collect_size_samples(_measure_commits(repo, settings)).items()
    ]


def diff_ordinary_commits(
    objects: ObjectReader, max_count: int
) -> list[tuple[Commit, list[DiffEntry]]]:
    """Diff the recent commits, oldest first, except merges, root commits and reviewed ones."""
    repo = objects.repo
    if not repo.resolve_commit("HEAD"):
        return []
    ids = repo.list_single_parent_commits(max_count, repo.wiki_paths.prefix, _REVIEWED_PATTERN)
    commits = [commit for commit in map(objects.read_commit, ids) if commit]
    diffs = diff_commits(repo, {commit.id: commit.parents[0] for commit in commits})
    return [(commit, diffs[commit.id]) for commit in commits]


def _list_finished_segments(analysis: RunAnalysis, active_run_name: str | None) -> list[Segment]:
    """A run without a milestone counts as finished if it ended without a stall."""
    milestone_segments = [segment for segment in analysis.segments if segment.milestone]
    if milestone_segments or analysis.stalls or analysis.run_name == active_run_name:
        return milestone_segments
    return analysis.segments


def _measure_commits(repo: Repository, settings: Settings) -> list[_CommitSize]:
    sizes = []
    with ObjectReader(repo) as objects:
        builder = ChangesetBuilder(objects, repo.wiki_paths.prefix, settings)
        diffs = diff_ordinary_commits(objects, _MAX_COMMIT_SAMPLES)
        for commit, entries in track_progress(
            diffs, "Measuring commits", _MIN_COMMITS_FOR_PROGRESS
        ):
            files = builder.load_for_counting(commit.id, entries)
            sizes.append(_CommitSize(commit.time, count_changes(files)))
    return sizes


def _collect_size_samples(sizes: list[_CommitSize]) -> dict[str, list[int]]:
    """Map each `[mass_update]` limit to the value that it applied to at each commit."""
    samples = {
        metric.value: [size.changes.counts[metric] for size in sizes] for metric in LIMITED_METRICS
    }
    samples |= {"daily_pages": [], "daily_files": []}
    window: deque[_CommitSize] = deque()  # the 24 hours that end with the current commit
    for size in sizes:
        window.append(size)
        while window[0].timestamp <= size.timestamp - DAY:
            window.popleft()
        daily_changes = [changes for _, changes in window]
        samples["daily_pages"].append(len(set().union(*(c.pages for c in daily_changes))))
        samples["daily_files"].append(sum(c.counts[Metric.NEW] for c in daily_changes))
    return samples
