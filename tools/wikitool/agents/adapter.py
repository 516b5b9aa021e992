"""The interface to an agent CLI, and the records that its payloads and transcripts become."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from wikitool.agents.settings import parse_json_object, parse_plugin_settings, rewrite_json
from wikitool.agents.tool_output import flatten_content
from wikitool.core.paths import WikiPaths
from wikitool.core.startup import Record
from wikitool.core.text import JsonObject
lazy from wikitool.agents.project import AgentProject

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol
else:  # hooks cannot afford to import typing
    Protocol = object
type Version = tuple[int, ...]
type HookEventKind = Literal["before", "after", "batch", "prompt", "session", "config"]
type TranscriptEventKind = Literal["step", "user", "compaction", "session", "unknown"]

# Prefixes of the user-role messages that agent CLIs and their hooks generate.
_AUTOMATED_PROMPT_PREFIXES = (
    *("<task-notification", "<system-reminder", "<system_notification", "<subagent_notification"),
    *("<hook_", "<teammate-message", "<local-command", "<cross-session"),
    *("<session_context", "<environment_context", "<state_snapshot"),
    *("wikitool:", "wikitool notice", "refused by "),
    *("Stop hook feedback", "System: Please continue"),
    *("# Autonomous loop ", "# /loop tick", "[Scheduled prompt #", "[Message from "),
    *("<heartbeat>", "<codex_internal_context"),
)


class AgentSession(Record):
    """The run and the sub-agent that a call belongs to."""

    run: str
    agent: str = ""  # a sub-agent's id
    is_authoritative: bool = True  # if False, a hook's handoff takes precedence


class ToolResult(Record):
    """A tool call and its result."""

    tool: str = ""
    arguments: JsonObject
    output: str | None = None  # None if no result was recorded
    failed: bool = False
    previous_content: str | None = None  # the content of a written file before the call


class TranscriptEvent(Record):
    """One step, user message, compaction or session marker in a transcript."""

    kind: TranscriptEventKind = "step"
    timestamp: float = 0.0
    agent: str = ""
    calls: list[ToolResult] = []
    tokens: int = 0
    name: str = ""  # for "session", its id; for "unknown", the record's type


class AgentAdapter(Protocol):
    """The integration with one agent CLI. Defaults follow Claude Code, as most agent CLIs do."""

    name: str
    executable: str
    # For each supported major version, the oldest release in which the hooks were tested.
    minimum_versions: tuple[Version, ...]

    # Unattended use.

    job_command: str  # runs `{prompt}` without a terminal
    permission_step: str = ""  # lets the agent run wikitool, if `job_command` cannot

    def can_run_wikitool(self, project: AgentProject, command: str) -> bool:
        """Whether an agent that the shell `command` starts may run wikitool without a prompt."""
        return True

    # Shell environment. Each variable's name must contain the first word of `name`.

    markers: tuple[str, ...]  # variables that are set in the agent's shell but not in a user's
    run_variable: str = ""  # holds the id of the session that a user started
    thread_variable: str = ""  # differs from `run_variable` only in a sub-agent's shell
    has_session_variables: bool = True  # `get_shell_session` is reliable in all its shells

    def get_shell_session(self) -> AgentSession | None:
        """Return the session that the environment variables identify, if any."""
        run = os.environ.get(self.run_variable)
        if not run:
            return None
        thread_id = os.environ.get(self.thread_variable, run)
        return AgentSession(run=run, agent="" if thread_id == run else thread_id)

    # Hooks.

    events: Mapping[str, HookEventKind]  # the "before" event is first, the "after" event second
    project_variable: str = ""  # holds the project directory, if hooks follow the agent's `cd`
    directory_argument: str = ""  # the shell tool's argument for the working directory
    delegating_tool: str = ""  # starts a sub-agent whose payloads carry no agent id

    def get_sender_name(self) -> str:
        """Return the name of the agent CLI that runs this hook, which may be a different one."""
        return self.name

    def get_session(self, payload: JsonObject) -> AgentSession:
        return AgentSession(
            run=str(payload["session_id"]), agent=str(payload.get("agent_id") or "")
        )

    def parse_tool_result(self, payload: JsonObject) -> ToolResult: ...

    def is_from_user(self, payload: JsonObject) -> bool:
        return is_typed_by_user(payload.get("prompt"))

    def has_user_answer(self, payload: JsonObject) -> bool:
        """Whether the result of a question tool in `payload` contains a person's answer.

        These tools also succeed after a timeout or a dismissal, so success is no evidence.
        """
        return False

    def get_compaction_transcript(self, payload: JsonObject) -> str:
        """Return the transcript to scan for compactions, if no hook event reports them."""
        return ""

    def is_compaction(self, line: bytes) -> bool:
        return False

    def disables_hooks(self, payload: JsonObject, wiki_paths: WikiPaths) -> bool:
        """Whether the settings change in `payload` would disable the hooks in this session."""
        return False

    def build_deny_response(self, reason: str, *, end_run: bool) -> JsonObject:
        response = build_hook_output(
            "PreToolUse", permissionDecision="deny", permissionDecisionReason=reason
        )
        if end_run:
            response |= {"continue": False, "stopReason": reason}
        return response

    def build_ask_response(self, prompt_text: str) -> JsonObject | None:
        """Return the response that prompts the user, or None if a model could answer the prompt."""
        return None

    def build_message_response(self, event: str, text: str, warning: str) -> JsonObject:
        """Return the response that shows `text` to the model and `warning` to the user."""
        response = {}
        if text:
            response = build_hook_output(event, additionalContext=text)
        if warning:
            response["systemMessage"] = warning
        return response

    # Settings.

    settings_path: str  # the file that defines the hooks, relative to `get_settings_directory`
    legacy_settings_paths: tuple[str, ...] = ()  # where earlier releases installed them
    companion_files: Mapping[str, str] = {}  # the content of other files that the hooks need
    placeholder_files: tuple[str, ...] = ()  # empty files that the agent CLI creates in a project
    timeout: int = 30  # in the agent CLI's unit: seconds or milliseconds
    warning_exit_code: int = 1  # reports a broken hook without denying the call
    trust_step: str  # what the user must still do after `hooks install`
    missing_hooks_cause: str  # the likely reason why installed hooks do not run

    def get_settings_directory(self, wiki_paths: WikiPaths) -> str:
        return wiki_paths.root

    def get_settings_file(self, project: AgentProject) -> Path:
        return project.root / self.get_settings_directory(project.wiki_paths) / self.settings_path

    def read_settings(self, project: AgentProject, file: Path | None = None) -> JsonObject:
        return project.read_hook_settings(
            file or self.get_settings_file(project), self.parse_settings
        )

    def parse_settings(self, text: str) -> JsonObject:
        """Parse a settings file, with the hooks under "hooks". Raise ValueError if invalid."""
        return parse_json_object(text)

    def serialize_settings(self, settings: JsonObject, old_text: str) -> str:
        return rewrite_json(old_text, settings)

    def configure(self, settings: JsonObject) -> None:
        """Add the settings that `hooks install` needs besides the hooks."""
        return

    def unconfigure(self, settings: JsonObject, original: JsonObject) -> None:
        """Revert `configure`, keeping any value that `original` already had."""
        return

    def get_instructions_file(self, project: AgentProject) -> str:
        """Return the file that must import `@AGENTS.md` for the agent to read it, if any."""
        return ""

    def find_problems(self, project: AgentProject) -> Iterable[str]:
        """Yield each reason why the agent CLI would skip the hooks or AGENTS.md."""

    def list_missing_permissions(self, project: AgentProject) -> Iterable[str]:
        """Yield each sandbox permission that publishing needs and that is not yet granted."""
        return ()

    # Transcripts.

    def is_transcript_start(self, record: JsonObject) -> bool: ...

    def parse_transcript(self, records: Iterable[JsonObject]) -> Iterator[TranscriptEvent]: ...


class PluginAdapter(AgentAdapter):
    """An adapter whose settings file is a generated plugin, which runs the hook commands."""

    # The plugin's source code before and after its settings, and their indentation.
    plugin_header: str
    plugin_body: str
    plugin_indent: int

    events: Mapping[str, HookEventKind] = {
        "Before": "before",
        "After": "after",
        "Prompt": "prompt",
        "Session": "session",
    }

    def build_message_response(self, event: str, text: str, warning: str) -> JsonObject:
        message = "\n".join(filter(None, (text, warning)))
        return {"say": message} if message else {}

    def parse_settings(self, text: str) -> JsonObject:
        return parse_plugin_settings(text)

    def serialize_settings(self, settings: JsonObject, old_text: str) -> str:
        """The settings have only strings and integers, so their JSON is also a Python literal."""
        literal = json.dumps(settings, indent=self.plugin_indent, ensure_ascii=False)
        return self.plugin_header + literal + self.plugin_body if settings else ""

    def find_problems(self, project: AgentProject) -> Iterator[str]:
        plugin_text = project.read_text(self.get_settings_file(project)).replace("\r\n", "\n")
        is_current = plugin_text == self.serialize_settings(self.read_settings(project), "")
        if not (
            is_current and all((project.root / name).is_file() for name in self.companion_files)
        ):
            yield f"its plugin is outdated or modified; run `wikitool hooks install {self.name}`"


class StepParser:
    """Parses a transcript in which the calls and results of one step span several records."""

    def __init__(self) -> None:
        self._step = TranscriptEvent(calls=[])
        self._calls_by_id: dict[str, ToolResult] = {}

    def parse_records(self, records: Iterable[JsonObject]) -> Iterator[TranscriptEvent]:
        for record in records:
            yield from self._parse_record(record)
        yield from self._flush_step()

    def _parse_record(self, record: JsonObject) -> Iterator[TranscriptEvent]:
        raise NotImplementedError

    def _add_call(self, call_id: str, tool: str, arguments: JsonObject) -> None:
        call = self._calls_by_id[call_id] = ToolResult(tool=tool, arguments=arguments)
        self._step.calls.append(call)

    def _flush_step(self) -> Iterator[TranscriptEvent]:
        if self._step.calls:
            yield self._step
            self._step, self._calls_by_id = TranscriptEvent(calls=[]), {}


def build_event(kind: TranscriptEventKind, record: JsonObject, agent: str = "") -> TranscriptEvent:
    """Return an event at the ISO 8601 "timestamp" of `record`."""
    timestamp = parse_timestamp(record.get("timestamp"))
    return TranscriptEvent(kind=kind, timestamp=timestamp, agent=agent)


def build_session_event(session_id: str, parent_id: str | None) -> TranscriptEvent:
    """A session with a different `parent_id` is a sub-agent of that run."""
    run = parent_id or session_id
    return TranscriptEvent(kind="session", name=run, agent="" if run == session_id else session_id)


def is_typed_by_user(prompt: object) -> bool:
    """Whether `prompt` is non-empty and has no prefix of an automated message."""
    text = flatten_content(prompt).lstrip()
    return bool(text) and not text.startswith(_AUTOMATED_PROMPT_PREFIXES)


def parse_tool_call(payload: JsonObject) -> ToolResult:
    """Return the call in a hook's `payload`, without its result."""
    return ToolResult(
        tool=payload["tool_name"], arguments=to_tool_arguments(payload.get("tool_input"))
    )


def to_tool_arguments(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {"input": value}


def parse_timestamp(timestamp: object) -> float:
    """Convert an ISO 8601 `timestamp` to Unix time, or to 0.0 if it is invalid."""
    try:
        parsed = datetime.fromisoformat(str(timestamp))
    except ValueError:
        return 0.0
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def build_hook_output(event: str, **fields: str) -> JsonObject:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}
