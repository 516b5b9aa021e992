"""Run journals: loaded from the state store, or produced by replaying recordings.

A replay uses the same stall engine as the hooks, with the timestamps of the recording.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import Progress

from wikitool.agents.adapter import ToolResult, TranscriptEvent
from wikitool.agents.caller import USER_AUTHOR
from wikitool.agents.registry import MAX_RUN_NAME_LENGTH
from wikitool.agents.tool_calls import get_shell_command
from wikitool.analysis.recordings import RecordingReader
from wikitool.api import Watch
from wikitool.core.config import BudgetMode
from wikitool.core.text import JsonObject, format_label
from wikitool.runs.model import EscalationLevel
from wikitool.storage.state_store import NO_RUN, JournalEntry, StateStore


@dataclass
class ReplaySummary:
    """The outcome of a replay. `first_*` are 1-based call numbers, or None if there was none."""

    run_name: str
    call_count: int = 0
    first_notice: int | None = None
    first_refusal: int | None = None
    signal: str | None = None
    kind: str | None = None

    def to_json(self) -> JsonObject:
        return {
            "run": self.run_name,
            "calls": self.call_count,
            "first_notice": self.first_notice,
            "first_refusal": self.first_refusal,
            "signal": self.signal,
            "kind": self.kind,
        }


@dataclass
class Journal:
    """The calls and events of one run, in order."""

    summary: ReplaySummary
    entries: list[JournalEntry] = field(default_factory=list)


def load_journals(store: StateStore) -> Iterator[Journal]:
    """Yield the stored journals, oldest first. The user's actions form one with no calls."""
    run_names = {NO_RUN: USER_AUTHOR}
    for row in store.list_runs():
        run_names[row.key] = _format_run_name(row.name, row.agent)
    for key in sorted(run_names):
        if entries := store.get_journal(key):
            yield Journal(ReplaySummary(run_names[key]), entries)


def replay_recordings(reader: RecordingReader, **limits: int) -> Iterator[Journal]:
    """Replay each recording. `limits` override `[budget]` settings."""
    for name, events in reader.read_recordings():
        yield replay_run(name, events, **limits)


def replay_with_progress(reader: RecordingReader) -> Iterator[Journal]:
    """Replay each recording, with a progress bar if stderr is a terminal."""
    if not os.isatty(2):
        yield from replay_recordings(reader)
        return
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Replaying", total=reader.get_total_bytes())
        reader.on_progress = lambda byte_count: progress.advance(task, byte_count)
        yield from replay_recordings(reader)


def replay_run(name: str, events: Iterable[TranscriptEvent], **limits: int) -> Journal:
    """Replay `events` in observe mode.

    A recording cannot react to a refusal, so the summary has only the first one.
    """
    summary = ReplaySummary(format_label(name, MAX_RUN_NAME_LENGTH))
    journal = Journal(summary)
    watch = Watch(record=journal.entries.append, mode=BudgetMode.OBSERVE.value, **limits)
    for event in events:
        match event.kind:
            case "step":
                _replay_step(summary, watch, event)
            case "compaction":
                watch.compacted(agent=event.agent, at=event.timestamp)
            case "user":
                watch.user_spoke(at=event.timestamp)
            case "session" if not summary.call_count:
                run_name = _format_run_name(event.name, event.agent)
                summary.run_name = format_label(run_name, MAX_RUN_NAME_LENGTH)
    return journal


def _format_run_name(session: str, agent: str) -> str:
    return f"{session}/{agent}" if agent else session


def _replay_step(summary: ReplaySummary, watch: Watch, event: TranscriptEvent) -> None:
    step_id = object()
    decisions = [
        watch.ask(call.tool, call.arguments, step=step_id, agent=event.agent, at=event.timestamp)
        for call in event.calls
    ]
    tokens = event.tokens
    for call, decision in zip(event.calls, decisions, strict=True):
        summary.call_count += 1
        if decision.signal and not summary.first_refusal:
            summary.first_refusal = summary.call_count
            summary.signal = decision.signal
            summary.kind = decision.kind
        result = watch.report(
            decision, call.output, failed=call.failed, at=event.timestamp, tokens=tokens
        )
        tokens = 0  # a step's tokens are attributed to its first call
        if result.rung == EscalationLevel.NOTICE and not summary.first_notice:
            summary.first_notice = summary.call_count
        if label := _find_publish_milestone(call):
            watch.milestone(label, agent=event.agent, at=event.timestamp)


def _find_publish_milestone(call: ToolResult) -> str | None:
    """A live `publish` records its own milestone; a replay must infer it from the output."""
    if call.failed or "wikitool" not in (get_shell_command(call.arguments) or ""):
        return None
    match = re.search(r"(?m)^published [1-9].* as \w+", call.output or "")
    return format_label(match[0]) if match else None
