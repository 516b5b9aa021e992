"""Streams recorded runs from files and directories: ATIF trajectories and agent CLI transcripts.

An unreadable file or record is reported as a `RecordingError`, and reading continues after it.
"""

import json
import lzma
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from wikitool.agents.adapter import (
    ToolResult,
    TranscriptEvent,
    is_typed_by_user,
    parse_timestamp,
    to_tool_arguments,
)
from wikitool.agents.registry import list_adapters
from wikitool.agents.tool_output import unwrap_tool_output
from wikitool.core.text import JsonObject, escape_unprintable, format_label

MAX_RECORD_BYTES = 64 << 20
_MAX_ERROR_LENGTH = 200
_RECORDING_SUFFIXES = (".json", ".jsonl", ".json.xz", ".jsonl.xz")
_FAILURE_KEYS = ("exit_code", "is_error", "tool_result_is_error")
_MALFORMED_RECORD_ERRORS = (AttributeError, KeyError, TypeError, ValueError, RecursionError)

type TranscriptParser = Callable[[Iterable[JsonObject]], Iterator[TranscriptEvent]]


class Recording(NamedTuple):
    """One run. `events` reads the open file, so consume it before the next recording."""

    name: str  # used unless an event has the session id
    events: Iterator[TranscriptEvent]


@dataclass
class RecordingError:
    """An unreadable file or record. `message` is a predicate whose subject is the file."""

    file: str
    line_number: int | None
    message: str
    count: int

    def format_text(self) -> str:
        location = f"{self.file} line {self.line_number}" if self.line_number else self.file
        repetitions = f" ({self.count} times)" if self.count > 1 else ""
        return escape_unprintable(f"{location} {self.message}{repetitions}")

    def to_json(self) -> JsonObject:
        return {
            "file": self.file,
            "line": self.line_number,
            "problem": self.message,
            "count": self.count,
        }


class RecordingReader:
    """Reads the recordings in `paths`, which are files or directories, and collects errors."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.on_progress: Callable[[int], None] = lambda byte_count: None
        self._files = [_RecordingFile(file) for path in paths for file in _list_files(Path(path))]

    @property
    def errors(self) -> list[RecordingError]:
        """The errors in the files that have been read so far."""
        return [
            RecordingError(str(file.path), line, format_label(message, _MAX_ERROR_LENGTH), count)
            for file in self._files
            for (line, message), count in file.error_counts.items()
        ]

    def get_total_bytes(self) -> int:
        return sum(file.path.stat().st_size for file in self._files if file.path.is_file())

    def read_recordings(self) -> Iterator[Recording]:
        for file in self._files:
            yield from file.read_recordings(self.on_progress)


def parse_atif_trajectory(trajectory: JsonObject, agent: str = "") -> Iterator[TranscriptEvent]:
    """Yield the events of `trajectory`, followed by those of its subagents."""
    timestamp = 0.0
    for step in trajectory["steps"]:
        if step.get("is_copied_context"):
            continue  # it belongs to the trajectory that this one continues
        if step.get("timestamp"):
            timestamp = parse_timestamp(step["timestamp"]) or timestamp
        extra = step.get("extra") or {}
        step_agent = str(extra.get("agent_id") or agent)
        if step.get("tool_calls"):
            calls, tokens = _parse_tool_calls(step), _count_tokens(step)
            yield TranscriptEvent(timestamp=timestamp, agent=step_agent, calls=calls, tokens=tokens)
        elif "context_management" in extra:
            yield TranscriptEvent(kind="compaction", timestamp=timestamp, agent=step_agent)
        elif not step_agent and _is_user_message(step):
            yield TranscriptEvent(kind="user", timestamp=timestamp)
    for number, subagent_trajectory in enumerate(trajectory.get("subagent_trajectories") or [], 1):
        yield from parse_atif_trajectory(subagent_trajectory, f"{agent}/{number}")


class _RecordingFile:
    """A JSON or JSON Lines file with any number of ATIF runs, or one agent CLI transcript."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error_counts: Counter[tuple[int | None, str]] = Counter()
        self._line_number: int | None = None

    def read_recordings(self, on_progress: Callable[[int], None]) -> Iterator[Recording]:
        has_recording = False
        try:
            with self.path.open("rb") as file:
                for recording in self._parse_recordings(self._read_records(file, on_progress)):
                    has_recording = True
                    yield recording
        except OSError as error:
            self._add_error(f"cannot be read: {error.strerror}")
        if not (has_recording or self.error_counts or self.path.name.endswith(".meta.json")):
            self._add_error("contains no run")

    def _read_records(
        self, file: IO[bytes], on_progress: Callable[[int], None]
    ) -> Iterator[JsonObject]:
        offset = 0
        try:
            for json_text in self._read_json_texts(file):
                yield from self._parse_records(json_text)
                if file.seekable():
                    on_progress(file.tell() - offset)
                    offset = file.tell()
        except (lzma.LZMAError, EOFError, OSError) as error:
            self._add_error(f"cannot be read completely: {error}")

    def _read_json_texts(self, file: IO[bytes]) -> Iterator[bytes]:
        name = self.path.name.lower()
        stream = lzma.open(file) if name.endswith(".xz") else file  # noqa: SIM115
        if name.removesuffix(".xz").endswith(".json"):
            yield stream.read(MAX_RECORD_BYTES + 1)
            return
        chunks = iter(lambda: stream.readline(MAX_RECORD_BYTES + 1), b"")
        for line_number, line in enumerate(chunks, 1):
            self._line_number = line_number
            chunk = line
            while len(chunk) > MAX_RECORD_BYTES and not chunk.endswith(b"\n"):
                chunk = next(chunks, b"")  # discard the rest of an oversized line
            if line.strip():
                yield line

    def _parse_records(self, json_text: bytes) -> Iterator[JsonObject]:
        if len(json_text) > MAX_RECORD_BYTES:
            self._add_error(f"has a record over the limit of {MAX_RECORD_BYTES >> 20} MiB")
            return
        try:
            value = json.loads(json_text)
        except (ValueError, RecursionError) as error:
            cause = type(error).__name__
            if isinstance(error, json.JSONDecodeError):
                self._line_number, cause = self._line_number or error.lineno, error.msg
            self._add_error(f"is invalid or truncated JSON: {cause}")
            return
        for record in value if isinstance(value, list) else [value]:
            if isinstance(record, dict) and record:
                yield record
            else:
                self._add_error("has a record that is not a non-empty JSON object")

    def _parse_recordings(self, records: Iterator[JsonObject]) -> Iterator[Recording]:
        is_atif = False
        for record in records:
            if trajectory := _find_atif_trajectory(record):
                is_atif = True
                name = trajectory.get("session_id") or f"{self.path.name}:{self._line_number or 1}"
                yield Recording(str(name), self._validate_events(parse_atif_trajectory(trajectory)))
            elif not is_atif and (parser := _find_transcript_parser(record)):
                events = self._parse_transcript(parser, chain([record], records))
                yield Recording(self.path.stem, events)
            elif not _is_preamble(record):
                self._add_error("is neither an ATIF run nor a record of a supported agent CLI")

    def _parse_transcript(
        self, parser: TranscriptParser, records: Iterator[JsonObject]
    ) -> Iterator[TranscriptEvent]:
        """A malformed record ends the generator of `parser`, so restart it at the next record."""
        for first_record in records:
            yield from self._validate_events(parser(chain([first_record], records)))

    def _validate_events(self, events: Iterator[TranscriptEvent]) -> Iterator[TranscriptEvent]:
        try:
            for event in events:
                if event.kind == "unknown":  # counted per file, not per line
                    self.error_counts[None, f"has the unknown record type {event.name!r}"] += 1
                elif isinstance(event.name, str) and isinstance(event.agent, str):
                    yield event
                else:
                    self._add_error("has a session or agent name that is not a string")
        except _MALFORMED_RECORD_ERRORS as error:
            self._add_error(f"has a malformed record ({type(error).__name__}: {error})")

    def _add_error(self, message: str) -> None:
        self.error_counts[self._line_number, message] += 1


def _list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    matches = (file for file in path.rglob("*") if file.name.lower().endswith(_RECORDING_SUFFIXES))
    return sorted(file for file in matches if not file.is_dir())


def _is_preamble(record: JsonObject) -> bool:
    """Whether `record` is metadata that Claude Code writes without a session id."""
    return "agentType" in record or record.get("type") in ("summary", "file-history-snapshot")


def _find_transcript_parser(record: JsonObject) -> TranscriptParser | None:
    for adapter in list_adapters():
        if adapter.is_transcript_start(record):
            return adapter.parse_transcript
    return None


def _find_atif_trajectory(record: JsonObject) -> JsonObject | None:
    trajectory = record.get("trajectory", record)
    if isinstance(trajectory, dict) and isinstance(trajectory.get("steps"), list):
        return trajectory
    return None


def _is_user_message(step: JsonObject) -> bool:
    return step.get("source") == "user" and is_typed_by_user(step.get("message") or "(empty)")


def _count_tokens(step: JsonObject) -> int:
    metrics = step.get("metrics") or {}
    return sum(metrics.get(name) or 0 for name in ("prompt_tokens", "completion_tokens"))


def _parse_tool_calls(step: JsonObject) -> list[ToolResult]:
    """Pair calls with results by id. Results without an id go to the remaining calls in order."""
    results = (step.get("observation") or {}).get("results") or []
    results_by_id = {result.get("source_call_id"): result for result in results}
    results_by_id.pop(None, None)
    unmatched = (result for result in results if result.get("source_call_id") is None)
    return [
        _build_tool_result(
            call, results_by_id.get(call.get("tool_call_id")) or next(unmatched, None)
        )
        for call in step["tool_calls"]
    ]


def _build_tool_result(call: JsonObject, result: JsonObject | None) -> ToolResult:
    tool = str(call["function_name"])
    arguments = to_tool_arguments(call.get("arguments"))
    # A recording has only the path of an image, so the output that the agent saw is unknown.
    if result is None or _contains_image(result):
        return ToolResult(tool=tool, arguments=arguments, output=None)
    extra = result.get("extra") or {}
    output, failed = unwrap_tool_output(result.get("content"))
    failed = failed or any(map(extra.get, _FAILURE_KEYS))
    return ToolResult(tool=tool, arguments=arguments, output=output, failed=failed)


def _contains_image(result: JsonObject) -> bool:
    parts = result.get("content")
    if not isinstance(parts, list):
        return False
    return any(isinstance(part, dict) and part.get("type") == "image" for part in parts)
