"""`report` and `replay`: analysis of recordings, or of the runs in the state store."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from wikitool.analysis.recordings import RecordingError, RecordingReader
from wikitool.analysis.render import (
    BASELINE_CAVEAT,
    TextTable,
    build_audit_table,
    build_cost_table,
    build_segment_table,
    format_headline,
    format_stall,
    format_unfinished_runs,
    render_report_html,
)
from wikitool.analysis.replay import Journal, ReplaySummary, load_journals, replay_with_progress
from wikitool.analysis.report import (
    RunAnalysis,
    add_baselines,
    analyze_run,
    count_unfinished_runs,
    list_audit_entries,
    summarize_stall_costs,
)
from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.html_option import validate_html_path, write_html
from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable, format_count
from wikitool.runs.model import NoveltyMark

_MAX_LISTED_ERRORS = 20
_MAX_LISTED_RUNS = 10
_MAX_LISTED_STALLS = 3
_MAX_EVIDENCE_LINES = 3
_MAX_TABLE_ROWS = 15
_MAX_TIMELINE_LENGTH = 300
_MAX_UNFILTERED_REPLAYS = 30  # above this, the table lists only the runs with a refusal
_REPLAY_HEADER = ["run", "calls", "first notice", "first refusal", "signal", "kind"]
_CALL_SYMBOLS = {
    NoveltyMark.NEW: "#",
    NoveltyMark.NEUTRAL: "-",
    NoveltyMark.KNOWN: ".",
    NoveltyMark.REPEATED: ".",
    NoveltyMark.FORGOTTEN: "?",
}
_EVENT_SYMBOLS = {
    "milestone": "M",
    "compaction": "C",
    "notice": "!",
    "refusal": "X",
    "would-refuse": "X",
    "override": "O",
    "plan": "P",
}
_LEGEND = (
    "# new  . nothing new  ? re-read  - neutral  "
    "M milestone  C compaction  ! notice  X limit  P plan  O override"
)
_TIMELINE_STYLES = {
    "#+": "blue",
    r"\.+": "yellow",
    r"\?+": "magenta",
    "M": "bold green",
    "X": "bold red",
}

RecordingPaths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE]...", help="Recordings, or directories of them; by default the ledger."
    ),
]

type _Block = str | TextTable


class _Heading(str):
    """A line that is bold on a terminal."""


class _Timeline(str):
    """A line that is colored by `_TIMELINE_STYLES` on a terminal."""


class ReportResult(NamedTuple):
    analyses: list[RunAnalysis]
    errors: list[RecordingError]
    html_path: Path | None


class ReplayResult(NamedTuple):
    summaries: list[ReplaySummary]
    errors: list[RecordingError]


class ReportCommand(LocalCommand[ReportResult]):
    needs_wiki = False
    paths: list[str]
    run_name: str | None
    html_path: Path | None

    def run(self, context: CommandContext) -> ReportResult:
        if self.html_path:
            validate_html_path(self.html_path, "report.html")
        analyses, errors = load_run_analyses(context, self.paths)
        add_baselines(analyses)
        if run_name := self.run_name or context.run_name:
            analyses = _filter_by_run(analyses, run_name)
        if self.html_path:
            html = render_report_html(analyses, [error.format_text() for error in errors])
            write_html(context, self.html_path, html)
        return ReportResult(analyses, errors, self.html_path)


class ReplayCommand(LocalCommand[ReplayResult]):
    needs_wiki = False
    paths: list[str]

    def run(self, context: CommandContext) -> ReplayResult:
        reader = RecordingReader(self.paths)
        summaries = [journal.summary for journal in _replay_with_warnings(context, reader)]
        return ReplayResult(summaries, reader.errors)


def parse_report_options(
    names: RecordingPaths = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only this run.")] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write one self-contained page.")
    ] = None,
) -> Request[ReportResult]:
    """Show where runs stalled and why, their segments, and every refusal, approval and override.

    Example: wikitool report ~/.claude/projects --html report.html
    """
    return Request(ReportCommand(paths=names or [], run_name=run, html_path=html), _format_report)


def parse_replay_options(
    names: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="ATIF runs, or an agent CLI's transcripts."),
    ],
) -> Request[ReplayResult]:
    """Show where the stall gate would have stopped recorded runs. It only reads.

    Example: wikitool replay ~/.claude/projects
    """
    return Request(ReplayCommand(paths=names), _format_replay)


def load_run_analyses(
    context: CommandContext, paths: list[str]
) -> tuple[list[RunAnalysis], list[RecordingError]]:
    """Analyze the recordings in `paths`, or the stored runs if `paths` is empty."""
    reader = RecordingReader(paths)
    journals = _replay_with_warnings(context, reader) if paths else load_journals(context.store)
    return [analyze_run(journal) for journal in journals], reader.errors


def _replay_with_warnings(context: CommandContext, reader: RecordingReader) -> Iterator[Journal]:
    """Yield each journal, then warn of read errors. Raise CommandError if there was no run."""
    has_run = False
    for journal in replay_with_progress(reader):
        has_run = True
        yield journal
    errors = reader.errors
    warnings = [error.format_text() for error in errors[:_MAX_LISTED_ERRORS]]
    if len(errors) > _MAX_LISTED_ERRORS:
        warnings.append(f"{format_count(len(errors), 'error')} in total; --json lists them")
    context.feedback.notices += [f"warning: {warning}" for warning in warnings]
    if not has_run:
        raise CommandError(
            "no run could be read",
            "Pass ATIF files, or the transcripts of an agent CLI.",
            runs=[],
            problems=[error.to_json() for error in errors],
        )


def _filter_by_run(analyses: list[RunAnalysis], run_name: str) -> list[RunAnalysis]:
    """Return the analyses of the run `run_name` and of its subagents."""
    matches = [run for run in analyses if f"{run.run_name}/".startswith(f"{run_name}/")]
    if not matches:
        raise CommandError(
            f"there is no run {escape_unprintable(run_name)}", "Omit --run to list all runs."
        )
    return matches


def _format_report(result: ReportResult) -> CommandResult:
    runs = [analysis for analysis in result.analyses if analysis.call_count]
    audit_entries = list_audit_entries(result.analyses)
    blocks = _build_overview_blocks(runs)
    if audit_entries:
        blocks += [
            _Heading(f"\nLatest of {len(audit_entries):,} refusals, approvals and overrides:"),
            build_audit_table(audit_entries[-_MAX_TABLE_ROWS:]),
        ]
    if result.html_path:
        blocks.append(f"wrote {escape_unprintable(str(result.html_path))}")
    data = {
        "runs": [run.to_json() for run in runs],
        "split": {kind: cost.to_json() for kind, cost in summarize_stall_costs(runs).items()},
        "ended_in_tail": count_unfinished_runs(runs) / max(len(runs), 1),
        "baseline": BASELINE_CAVEAT,
        "audit": audit_entries,
        "problems": [error.to_json() for error in result.errors],
    }
    text = "\n".join(block if isinstance(block, str) else block.format_text() for block in blocks)
    return CommandResult(text=text, data=data, styled=lambda: Group(*map(_style_block, blocks)))


def _build_overview_blocks(runs: list[RunAnalysis]) -> list[_Block]:
    blocks: list[_Block] = [
        _Heading(format_headline(runs)),
        build_cost_table(runs),
        format_unfinished_runs(runs),
        f"\n{_LEGEND}",
    ]
    for run in sorted(runs, key=lambda run: bool(run.stalls))[-_MAX_LISTED_RUNS:]:
        blocks += [_Heading(f"\nRun {run.run_name}:"), _Timeline(f"  {_format_timeline(run)}")]
        for stall in run.stalls[:_MAX_LISTED_STALLS]:
            blocks.append(f"  stall: {format_stall(stall)}")
            blocks += [f"    {line}" for line in stall.evidence[:_MAX_EVIDENCE_LINES]]
        blocks.append(build_segment_table(run, _MAX_TABLE_ROWS))
    if (omitted_count := len(runs) - _MAX_LISTED_RUNS) > 0:
        blocks.append(f"\n{omitted_count:,} more runs: see --run ID, --html or --json")
    return [*blocks, BASELINE_CAVEAT]


def _format_timeline(run: RunAnalysis) -> str:
    symbols = [_CALL_SYMBOLS[NoveltyMark(mark)] for mark in run.timeline]
    symbols.append("")  # for events after the last call
    for event in reversed(run.events):
        symbols[event["call"]] = _EVENT_SYMBOLS.get(event["what"], "") + symbols[event["call"]]
    line = "".join(symbols)
    return f"…{line[-_MAX_TIMELINE_LENGTH:]}" if len(line) > _MAX_TIMELINE_LENGTH else line


def _style_block(block: _Block) -> RenderableType:
    if isinstance(block, TextTable):
        table = Table(*block.header, box=None, pad_edge=False)
        for row in block.rows:
            table.add_row(*(Text(cell, overflow="fold") for cell in row))
        return table
    if isinstance(block, _Heading):
        return Text(block, style="bold")
    text = Text(block)
    if isinstance(block, _Timeline):
        for pattern, style in _TIMELINE_STYLES.items():
            text.highlight_regex(pattern, style)
    text.highlight_regex("^  stall: .*", "red")
    return text


def _format_replay(result: ReplayResult) -> CommandResult:
    runs = result.summaries
    refused_runs = [run for run in runs if run.first_refusal]
    listed_runs = runs if len(runs) <= _MAX_UNFILTERED_REPLAYS else refused_runs
    text = f"{len(refused_runs):,} of {format_count(len(runs), 'run')} would have been stopped"
    if listed_runs:
        rows = (run.to_json().values() for run in listed_runs)
        text = f"{TextTable.from_rows(_REPLAY_HEADER, rows).format_text()}\n{text}"
    data = {
        "runs": [run.to_json() for run in runs],
        "problems": [error.to_json() for error in result.errors],
    }
    return CommandResult(text=text, data=data)
