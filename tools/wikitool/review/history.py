"""The review of published work, grouped by the run that made it."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from wikitool.changeset.builder import ChangesetBuilder
from wikitool.changeset.history import PublishedCommit, RunTrailer, parse_run_trailer
from wikitool.changeset.links import TreeComparison
from wikitool.changeset.model import Changeset
from wikitool.core.paths import PathRole, get_path_role
from wikitool.core.text import format_count, format_label, format_truncated_list
from wikitool.markdown.document import parse_document
from wikitool.review.ranking import NUMBER_CHANGED, ReviewEntry
from wikitool.review.render import Style, StyledLine, StyledText, build_line
from wikitool.review.report import (
    DetailLevel,
    ReviewReport,
    render_file_row,
    render_files,
    render_mechanical_changes,
)
from wikitool.review.word_diff import MIN_LOST_WORDS

SUMMARY_DETAIL = DetailLevel(
    max_files=12,
    max_edits_per_edited_file=3,
    max_edits_per_whole_file=0,
    max_span_length=200,
    max_names=5,
    max_claims_per_file=1,
)
_AUTHOR_PATTERN = re.compile(r"^author (.*?) ?<", re.M)


@dataclass
class PublishedRun:
    """What one run published. A publish that names no run forms one by itself."""

    trailer: RunTrailer
    timestamp: float  # of its newest publish, or else of its start
    publishes: list[PublishedCommit] = field(default_factory=list)  # newest first
    reports: list[ReviewReport] = field(default_factory=list)  # of each range of its publishes
    changesets: list[Changeset] = field(default_factory=list)
    sources: set[str] = field(default_factory=set)  # added, changed or newly cited
    outcome: str | None = None  # of a job's run
    proposals: list[str] = field(default_factory=list)
    duration_seconds: float | None = None
    token_count: int | None = None


def group_publishes(
    builder: ChangesetBuilder, publishes: Iterable[PublishedCommit]
) -> list[PublishedRun]:
    """Group `publishes`, which are newest first. The base of each must be in the repository."""
    runs: dict[str, PublishedRun] = {}
    for publish in publishes:
        commit = publish.commit
        trailer = parse_run_trailer(commit.message)
        run = runs.setdefault(trailer.run or commit.id, PublishedRun(trailer, commit.time))
        run.publishes.append(publish)
    for run in runs.values():
        for base, tree in _list_ranges(run.publishes):
            changeset = builder.build(base, tree, [])
            run.changesets.append(changeset)
            run.reports.append(ReviewReport(changeset, []))
            run.sources.update(_find_sources(builder, changeset))
    return list(runs.values())


def render_runs(title: str, runs: list[PublishedRun], detail: DetailLevel) -> list[StyledLine]:
    """Render `title`, an index of the files with changed numbers or lost text, then each run."""
    lines = [build_line(0, title, Style.TITLE)]
    flagged_rows = [
        StyledLine(
            1, [*render_file_row(entry).spans, StyledText(f" {_format_time(run)}", Style.DIM)]
        )
        for run in runs
        for report in run.reports
        for entry in report.entries
        if _needs_attention(entry)
    ]
    if flagged_rows and len(runs) > 1:
        lines.append(build_line(0, "Changed numbers and lost text", Style.HEADING))
        lines += flagged_rows[: detail.max_files]
        if (omitted_count := len(flagged_rows) - detail.max_files) > 0:
            lines.append(build_line(1, f"and {omitted_count:,} more", Style.DIM))
    for run in runs:
        lines += _render_run(run, detail)
    return lines


def _list_ranges(publishes: list[PublishedCommit]) -> list[tuple[str | None, str]]:
    """Return the base and tree of each sequence of `publishes` that no other publish interrupts."""
    ranges: list[tuple[str | None, str]] = []
    for publish in publishes:
        is_adjacent = ranges and ranges[-1][0] == publish.commit.id
        ranges.append((publish.base, ranges.pop()[1] if is_adjacent else publish.commit.tree))
    return ranges


def _find_sources(builder: ChangesetBuilder, changeset: Changeset) -> set[str]:
    directories = builder.settings.directories
    trees = TreeComparison(
        builder.objects, builder.prefix, directories, changeset.tree, changeset.files
    )
    paths = set()
    for change in changeset.files:
        path = trees.to_wiki_path(change.path)
        if change.is_source:
            paths.add(path)
        elif change.exists and change.role is PathRole.PAGE and not change.is_mechanical:
            old_targets = _list_link_targets(trees, path, change.old)
            paths |= _list_link_targets(trees, path, change.new) - old_targets
    sources = {path for path in paths if get_path_role(path, directories) is PathRole.SOURCE}
    return sources - {f"{path}.md" for path in sources}  # omit the sidecars


def _list_link_targets(trees: TreeComparison, path: str, content: bytes) -> set[str]:
    """Return the files that the links in `content`, a version of page `path`, now resolve to."""
    links = parse_document(path, content, trees.dialect).links
    return {target for link in links if (target := trees.after.resolve_link(path, link).path)}


def _needs_attention(entry: ReviewEntry) -> bool:
    return NUMBER_CHANGED in entry.flags or entry.change.lost.words >= MIN_LOST_WORDS


def _render_run(run: PublishedRun, detail: DetailLevel) -> Iterator[StyledLine]:
    yield build_line(0, f"{_format_time(run)}, {_describe_author(run)}", Style.HEADING)
    if facts := list(_list_facts(run)):
        yield build_line(1, "; ".join(facts), Style.DIM)
    if run.sources:
        yield build_line(1, f"sources: {format_truncated_list(run.sources, detail.max_names)}")
    for name in run.proposals:
        yield build_line(1, f"proposed as {name}")
    for publish in run.publishes[: detail.max_files]:
        commit = publish.commit
        approval = " (approved)" if publish.trailer and publish.trailer.reviewed else ""
        yield build_line(1, f"{commit.short_id} {format_label(commit.subject)}{approval}")
    if (omitted_count := len(run.publishes) - detail.max_files) > 0:
        yield build_line(1, f"and {omitted_count:,} more", Style.DIM)
    for changeset, report in zip(run.changesets, run.reports, strict=True):
        yield from render_files(changeset, report.entries, detail)
        yield from render_mechanical_changes(changeset, report.entries, detail)


def _describe_author(run: PublishedRun) -> str:
    trailer = run.trailer
    if trailer.job:
        return f"job {trailer.job}: {run.outcome}" if run.outcome else f"job {trailer.job}"
    if trailer.run:
        return trailer.agent or "an agent"
    match = _AUTHOR_PATTERN.search(run.publishes[0].commit.header)
    return format_label(match[1]) if match else "unknown author"


def _list_facts(run: PublishedRun) -> Iterator[str]:
    if run.trailer.run:
        yield f"run {run.trailer.run}"
    if run.trailer.job and run.trailer.agent:
        yield run.trailer.agent
    if run.duration_seconds and run.duration_seconds >= 1:
        minutes, seconds = divmod(round(run.duration_seconds), 60)
        yield f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    if run.token_count is not None:
        yield format_count(run.token_count, "token")
    yield from (report.summary for report in run.reports)


def _format_time(run: PublishedRun) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M", time.localtime(run.timestamp))
