"""The adapter for GitHub Copilot CLI."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from wikitool.agents.adapter import (
    AgentAdapter,
    AgentSession,
    HookEventKind,
    ToolResult,
    TranscriptEvent,
    build_event,
    is_typed_by_user,
    parse_timestamp,
    parse_tool_call,
    to_tool_arguments,
)
from wikitool.agents.project import AgentProject
from wikitool.agents.settings import get_nested_value
from wikitool.agents.tool_output import flatten_content
from wikitool.core.paths import WikiPaths
from wikitool.core.text import JsonObject

_COMPACTION_RECORD_TYPE = "session.compaction_complete"
_AUTOPILOT_PROMPT = "You have not yet marked the task as complete"
_AUTOPILOT_ANSWER = "The user is not available"
_ANSWER_LABELS = ("User selected", "User responded")
_SHELL_TRAILER_PREFIX = "<shellId: "
_HOOK_CONTEXT_PREFIX = '\n\nTool "'
_PROJECT_SETTINGS = (
    *(".github/copilot/settings.local.json", ".github/copilot/settings.json"),
    *(".claude/settings.local.json", ".claude/settings.json"),
)
_RECORD_NAMESPACES = (
    *("abort", "agent", "assistant", "auto_mode_switch", "capabilities", "command", "commands"),
    *("elicitation", "exit_plan_mode", "external_tool", "hook", "human_response", "mcp", "mcp_app"),
    *("model", "pending_messages", "permission", "prompt_cache_break", "sampling", "sandbox"),
    *("session", "session_limits_exhausted", "skill", "subagent", "system", "tool", "tool_search"),
    *("ui", "user", "user_input", "workflow"),
)


class CopilotCli(AgentAdapter):
    """Never prompts for approval, because in one mode a model answers permission prompts."""

    name = "copilot-cli"
    executable = "copilot"
    job_command = "copilot -p {prompt} --allow-tool 'shell(wikitool:*)'"
    minimum_versions = ((1, 0, 102),)
    markers = ("COPILOT_CLI", "COPILOT_AGENT_SESSION_ID")
    run_variable = "COPILOT_AGENT_SESSION_ID"
    has_session_variables = False  # a sub-agent's shell has an id that appears in no payload
    # With these event names, the payloads have Claude Code's format.
    events: Mapping[str, HookEventKind] = {
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "after",
        "UserPromptSubmit": "prompt",
    }
    settings_path = ".github/hooks/wikitool.json"
    warning_exit_code = 0  # any other code denies the call
    trust_step = "start it here once, and trust the directory; until then it silently skips them"
    missing_hooks_cause = "it skips them until the user has trusted the directory"

    def get_session(self, payload: JsonObject) -> AgentSession:
        run = payload.get("parent_agent_id") or payload["session_id"]
        return AgentSession(run=str(run), agent=str(payload.get("agent_id") or ""))

    def parse_tool_result(self, payload: JsonObject) -> ToolResult:
        call = parse_tool_call(payload)
        if "error" in payload:
            call.output, call.failed = flatten_content(payload["error"]), True
        else:
            result = to_tool_arguments(payload.get("tool_result"))
            call.output, call.failed = _unwrap_shell_output(
                flatten_content(result.get("text_result_for_llm"))
            )
        return call

    def is_from_user(self, payload: JsonObject) -> bool:
        return _is_user_prompt(payload.get("prompt"))

    def has_user_answer(self, payload: JsonObject) -> bool:
        label, _, answer = (self.parse_tool_result(payload).output or "").partition(": ")
        is_automatic = answer.startswith(_AUTOPILOT_ANSWER)
        return label in _ANSWER_LABELS and bool(answer.strip()) and not is_automatic

    def get_compaction_transcript(self, payload: JsonObject) -> str:
        home = os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")
        return f"{home}/session-state/{payload['session_id']}/events.jsonl"

    def is_compaction(self, line: bytes) -> bool:
        if _COMPACTION_RECORD_TYPE.encode() not in line:
            return False
        record = json.loads(line)
        return _is_compaction(record) and "agentId" not in record

    def build_deny_response(self, reason: str, *, end_run: bool) -> JsonObject:
        """Ignore `end_run`: a hook cannot end a Copilot CLI session."""
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def build_message_response(self, event: str, text: str, warning: str) -> JsonObject:
        """Send `warning` to the model too, since a hook cannot show a message to the user."""
        message = "\n".join(filter(None, (text, warning)))
        return {"additionalContext": message} if message else {}

    def get_settings_directory(self, wiki_paths: WikiPaths) -> str:
        return wiki_paths.worktree_root

    def can_run_wikitool(self, project: AgentProject, command: str) -> bool:
        pattern = (
            r"--allow-all(?:-tools)?(?!-)|--yolo|\bshell(?!\()|shell\(wikitool|COPILOT_ALLOW_ALL"
        )
        return bool(re.search(pattern, command) or os.environ.get("COPILOT_ALLOW_ALL"))

    def find_problems(self, project: AgentProject) -> Iterator[str]:
        if not _is_directory_trusted(project):
            yield f"untrusted directory; {self.trust_step}"
        for file in [self.get_settings_file(project), *_list_settings_files(project)]:
            if project.read_json(file).get("disableAllHooks"):
                yield f"disabled by disableAllHooks in {file}"

    def list_missing_permissions(self, project: AgentProject) -> Iterator[str]:
        user_file = _get_config_directory(project) / "settings.json"
        sandbox = project.read_json(user_file).get("sandbox")
        if not get_nested_value(sandbox, "enabled"):
            return
        if hidden_paths := _list_hidden_paths(project, sandbox):
            yield (
                "its sandbox hides what wikitool needs; "
                f"add {', '.join(map(str, hidden_paths))} to "
                f"sandbox.userPolicy.filesystem.readonlyPaths in {user_file}"
            )
        if not project.repo.get_local_config("user.email"):
            yield (
                "its sandbox hides your global git configuration; "
                "set user.name and user.email in this repository with `git config`"
            )
        assignment = project.get_credential_helper_variable()
        if assignment and not os.environ.get("GIT_CONFIG_PARAMETERS"):
            yield f"its sandbox clears credential.helper; start it with {assignment}"

    def is_transcript_start(self, record: JsonObject) -> bool:
        return {"type", "data", "parentId"} <= record.keys()

    def parse_transcript(self, records: Iterable[JsonObject]) -> Iterator[TranscriptEvent]:
        parser = _TranscriptParser()
        for record in records:
            yield from parser.parse_record(record)
        yield from parser.open_steps.values()


class _TranscriptParser:
    """Parses a file in which the steps of a session and its sub-agents may overlap."""

    def __init__(self) -> None:
        self.open_steps: dict[str, TranscriptEvent] = {}  # by agent id
        self._token_counts: dict[str, int] = {}
        self._calls_by_id: dict[str, ToolResult] = {}

    def parse_record(self, record: JsonObject) -> Iterator[TranscriptEvent]:
        kind, data = record["type"], record.get("data") or {}
        agent = record.get("agentId", "")
        if kind == "session.start":
            yield TranscriptEvent(kind="session", name=data["sessionId"])
        elif kind == "session.usage_record":
            usage = data["usage"]
            self._token_counts[agent] = usage.get("inputTokens", 0) + usage.get("outputTokens", 0)
        elif kind == "assistant.message":
            yield from self._flush_step(agent)
            self._open_step(agent, data, parse_timestamp(record.get("timestamp")))
        elif kind == "tool.execution_complete":
            self._add_result(data)
        elif _is_compaction(record):
            yield from self._flush_step(agent)
            yield build_event("compaction", record, agent)
        elif kind == "user.message" and not agent and _is_user_prompt(data.get("content")):
            yield from self._flush_step(agent)
            yield build_event("user", record)
        elif kind.partition(".")[0] not in _RECORD_NAMESPACES:
            yield TranscriptEvent(kind="unknown", name=kind)

    def _open_step(self, agent: str, message: JsonObject, timestamp: float) -> None:
        step = TranscriptEvent(
            timestamp=timestamp, agent=agent, calls=[], tokens=self._token_counts.pop(agent, 0)
        )
        for request in message.get("toolRequests") or []:
            call = ToolResult(
                tool=request["name"], arguments=to_tool_arguments(request.get("arguments"))
            )
            self._calls_by_id[request["toolCallId"]] = call
            step.calls.append(call)
        if step.calls:
            self.open_steps[agent] = step

    def _add_result(self, data: JsonObject) -> None:
        call = self._calls_by_id.pop(data["toolCallId"], None)
        if call is None:
            return
        if not data.get("success"):
            call.output = flatten_content((data.get("error") or {}).get("message"))
            call.failed = True
            return
        content = flatten_content((data.get("result") or {}).get("content"))
        call.output, call.failed = _unwrap_shell_output(content.partition(_HOOK_CONTEXT_PREFIX)[0])

    def _flush_step(self, agent: str) -> Iterator[TranscriptEvent]:
        if agent in self.open_steps:
            yield self.open_steps.pop(agent)


def _unwrap_shell_output(text: str) -> tuple[str, bool]:
    """Strip a last line such as `<shellId: 7 completed with exit code 3>`, and detect failure."""
    output, _, last_line = text.rpartition("\n")
    if not last_line.startswith(_SHELL_TRAILER_PREFIX):
        return text, False
    return output, "exit code" in last_line and not last_line.endswith(" 0>")


def _is_user_prompt(prompt: object) -> bool:
    return is_typed_by_user(prompt) and not flatten_content(prompt).startswith(_AUTOPILOT_PROMPT)


def _is_compaction(record: JsonObject) -> bool:
    return record.get("type") == _COMPACTION_RECORD_TYPE and bool(record["data"].get("success"))


def _get_config_directory(project: AgentProject) -> Path:
    return project.get_user_directory("COPILOT_HOME", ".copilot")


def _list_settings_files(project: AgentProject) -> list[Path]:
    project_files = [project.worktree_root / name for name in _PROJECT_SETTINGS]
    return [*project_files, _get_config_directory(project) / "settings.json"]


def _is_directory_trusted(project: AgentProject) -> bool:
    if os.environ.get("COPILOT_ALLOW_ALL") == "true":
        return True
    config = project.read_json(_get_config_directory(project) / "config.json")
    directories = map(str, config.get("trustedFolders") or [])
    return any(map(project.root.is_relative_to, map(os.path.realpath, directories)))


def _list_hidden_paths(project: AgentProject, sandbox: object) -> list[Path]:
    """Return the installation directories and credential files that `sandbox` hides."""
    visible_paths = ["/usr", str(project.root)]
    for key in ("readonlyPaths", "readwritePaths"):
        visible_paths += get_nested_value(sandbox, "userPolicy", "filesystem", key) or []
    visible_paths = [os.path.expanduser(str(path)) for path in visible_paths]
    visible_paths += [os.path.realpath(path) for path in visible_paths]
    required_paths = project.list_installation_directories() + project.list_credential_files()
    return [path for path in required_paths if not any(map(path.is_relative_to, visible_paths))]
