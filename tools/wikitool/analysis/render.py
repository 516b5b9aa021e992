"""Renders run analyses as text, tables and one HTML page without scripts or network requests."""

from collections.abc import Iterable
from html import escape
from itertools import groupby
from pathlib import Path
from string import Template
from typing import NamedTuple

from wikitool.analysis.report import (
    RunAnalysis,
    Stall,
    count_unfinished_runs,
    has_timestamp,
    list_audit_entries,
    summarize_stall_costs,
)
from wikitool.core.text import format_count, format_local_time
from wikitool.runs.model import NoveltyMark
from wikitool.storage.state_store import JournalEntry

BASELINE_CAVEAT = (
    "Earlier runs are a noisier baseline than the groups of BEACON (arXiv:2605.06078), "
    "as their tasks differ."
)
_MAX_COLUMN_WIDTH = 50
_MAX_HTML_SEGMENTS = 200
_MAX_HTML_MARKERS = 2000
_MAX_HTML_ERRORS = 200
_UNKNOWN_VALUE = "–"
_TEMPLATE_PATH = Path(__file__).parents[1] / "templates/report.html"
_CSS_CLASSES = {
    NoveltyMark.NEW: "new",
    NoveltyMark.NEUTRAL: "neutral",
    NoveltyMark.KNOWN: "stale",
    NoveltyMark.REPEATED: "stale",
    NoveltyMark.FORGOTTEN: "forgotten",
}
_EVENT_MARKERS = {
    "milestone": "◆",
    "compaction": "‖",
    "notice": "!",
    "refusal": "✕",
    "would-refuse": "✕",
    "override": "↻",
    "user": "›",
}


class TextTable(NamedTuple):
    """A table of strings, independent of its output format."""

    header: list[str]
    rows: list[list[str]]

    @classmethod
    def from_rows(cls, header: list[str], rows: Iterable[Iterable[object]]) -> TextTable:
        """Convert each cell to a string, and None to a dash."""
        return cls(header, [["-" if cell is None else str(cell) for cell in row] for row in rows])

    def format_text(self) -> str:
        rows = [self.header, *self.rows]
        columns = zip(*rows, strict=True)
        widths = [min(_MAX_COLUMN_WIDTH, max(map(len, column))) for column in columns]
        return "\n".join(
            "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows
        )


def format_headline(runs: list[RunAnalysis]) -> str:
    calls = format_count(sum(run.call_count for run in runs), "call")
    stalled_count = sum(bool(run.stalls) for run in runs)
    return f"{format_count(len(runs), 'run')}, {calls}; {stalled_count:,} stalled"


def format_unfinished_runs(runs: list[RunAnalysis]) -> str:
    count = count_unfinished_runs(runs)
    return (
        f"{format_count(count, 'run')} ({count / max(len(runs), 1):.0%}) reached a milestone "
        "and then ended in a tail with none; BEACON finds 39 to 47%."
    )


def format_stall(stall: Stall) -> str:
    return f"{stall.kind}, calls {stall.first_call} to {stall.last_call}: {stall.reason}"


def build_cost_table(runs: list[RunAnalysis]) -> TextTable:
    rows = []
    for kind, cost in summarize_stall_costs(runs).items():
        minutes = f"{cost.seconds / 60:,.1f} min" if cost.seconds else _UNKNOWN_VALUE
        tokens = f"{cost.tokens:,}" if cost.tokens else _UNKNOWN_VALUE
        rows.append([kind.value, f"{cost.run_count:,}", f"{cost.call_count:,}", minutes, tokens])
    return TextTable(["stall", "runs", "calls", "time", "tokens"], rows)


def build_segment_table(run: RunAnalysis, max_rows: int) -> TextTable:
    """Tabulate the last `max_rows` segments of `run`."""
    rows = []
    for segment in run.segments[-max_rows:]:
        baseline = _UNKNOWN_VALUE if segment.baseline is None else f"{segment.baseline:.2f}"
        milestone = segment.milestone or "none"
        rows.append([str(segment.step_count), milestone, f"{segment.score:.2f}", baseline])
    return TextTable(["steps", "milestone", "score", "earlier runs"], rows)


def build_audit_table(entries: list[JournalEntry]) -> TextTable:
    return TextTable(["when", "run", "what", "call", "why"], list(map(_build_audit_row, entries)))


def render_report_html(analyses: list[RunAnalysis], error_messages: list[str]) -> str:
    """Render the report page, with the runs that stalled longest first."""
    runs = [analysis for analysis in analyses if analysis.call_count]
    runs.sort(key=lambda run: -sum(stall.call_count + 1 for stall in run.stalls))
    max_call_count = max((run.call_count for run in runs), default=1)
    start_tag = "<details open>" if len(runs) == 1 else "<details>"
    return Template(_TEMPLATE_PATH.read_text("utf-8")).substitute(
        headline=escape(format_headline(runs)),
        costs=_render_table(build_cost_table(runs)),
        unfinished_runs=escape(format_unfinished_runs(runs)),
        caveat=BASELINE_CAVEAT,
        runs="\n".join(f"{start_tag}{_render_run(run, max_call_count)}</details>" for run in runs),
        audit=_render_table(build_audit_table(list_audit_entries(analyses))),
        errors="".join(
            f"<p>Not read: {escape(message)}</p>" for message in error_messages[:_MAX_HTML_ERRORS]
        ),
    )


def _build_audit_row(entry: JournalEntry) -> list[str]:
    time_text = (
        format_local_time(entry["at"]) if has_timestamp(entry) else f"call {entry['call'] + 1}"
    )
    action = entry["what"]
    if entry.get("gate"):
        action += f" {entry['gate']}"
    if entry.get("by"):
        action += f" by {entry['by']}"
    if entry["what"] == "override":  # its label is the user's reason
        return [time_text, entry["run"], action, "", entry["label"]]
    return [time_text, entry["run"], action, entry["label"], entry.get("reason", "")]


def _render_run(run: RunAnalysis, max_call_count: int) -> str:
    name = escape(run.run_name)
    kinds = ", ".join(dict.fromkeys(stall.kind for stall in run.stalls))
    # The square root keeps short runs legible beside very long ones.
    width = (run.call_count / max_call_count) ** 0.5
    return (
        f'<summary><span class="name" title="{name}">{name}</span><span class="lane">'
        f'<span class="strip" style="width:{width:.1%}">{_render_timeline(run)}</span></span>'
        f'<span class="count">{run.call_count:,}</span><span class="kind">{kinds}</span></summary>'
        f"{''.join(map(_render_stall, run.stalls))}"
        f"{_render_table(build_segment_table(run, _MAX_HTML_SEGMENTS))}"
    )


def _render_timeline(run: RunAnalysis) -> str:
    css_classes = (_CSS_CLASSES[NoveltyMark(mark)] for mark in run.timeline)
    cells = [
        f'<i class="{css_class}" style="flex:{len(list(group))}"></i>'
        for css_class, group in groupby(css_classes)
    ]
    ranges = [_render_stall_range(stall, run.call_count) for stall in run.stalls]
    markers = [_render_marker(event, run.call_count) for event in run.events[:_MAX_HTML_MARKERS]]
    return "".join([*cells, *ranges, *markers])


def _render_stall_range(stall: Stall, call_count: int) -> str:
    start_index = stall.first_call - 1
    left, width = start_index / call_count, (stall.last_call - start_index) / call_count
    return f'<u style="left:{left:.2%};width:{width:.2%}"></u>'


def _render_marker(event: JournalEntry, call_count: int) -> str:
    event_type = event["what"]
    is_initial_prompt = event_type == "user" and event["call"] == 0
    if event_type not in _EVENT_MARKERS or is_initial_prompt:
        return ""
    return (
        f'<b class="{event_type}" style="left:{event["call"] / call_count:.2%}" '
        f'title="{event_type} {escape(event["label"])}">{_EVENT_MARKERS[event_type]}</b>'
    )


def _render_stall(stall: Stall) -> str:
    evidence = "".join(f"<li><code>{escape(line)}</code></li>" for line in stall.evidence)
    return f"<p><strong>{escape(format_stall(stall))}</strong></p><ul>{evidence}</ul>"


def _render_table(table: TextTable) -> str:
    if not table.rows:
        return "<p>None.</p>"
    header = _render_row("th", [title.capitalize() for title in table.header])
    return f"<table>{header}{''.join(_render_row('td', row) for row in table.rows)}</table>"


def _render_row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
