"""The adapter for Gemini CLI."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from wikitool.agents.adapter import (
    AgentAdapter,
    HookEventKind,
    ToolResult,
    TranscriptEvent,
    is_typed_by_user,
    parse_timestamp,
    parse_tool_call,
    to_tool_arguments,
)
from wikitool.agents.project import AgentProject
from wikitool.agents.settings import get_nested_value, parse_json_with_comments
from wikitool.agents.tool_output import flatten_content, unwrap_tool_output
from wikitool.core.paths import HOOK_MARKER
from wikitool.core.text import JsonObject

_SUMMARY_TAG = "<state_snapshot>"
_AGENTS_FILE = "AGENTS.md"
_PERMISSION_INSTRUCTION = (
    "Run wikitool with additional_permissions for the network and for writing to .git."
)


class GeminiCli(AgentAdapter):
    """Never prompts for approval, because the prompt would hang a headless run."""

    name = "gemini-cli"
    executable = "gemini"
    job_command = "gemini -p {prompt}"
    # --allowed-tools is not enough, because it denies a command that has a here-document.
    permission_step = (
        "Add this to ~/.gemini/policies/wikitool.toml: "
        'rule = [{toolName = "run_shell_command", commandPrefix = "wikitool", '
        'decision = "allow", priority = 100, allowRedirection = true}]'
    )
    minimum_versions = ((0, 72, 0),)
    markers = ("GEMINI_CLI", "GEMINI_CLI_IN_SHELL")
    has_session_variables = False
    events: Mapping[str, HookEventKind] = {
        "BeforeTool": "before",
        "AfterTool": "after",
        "BeforeAgent": "prompt",
    }
    directory_argument = "dir_path"
    delegating_tool = "invoke_agent"
    settings_path = ".gemini/settings.json"
    placeholder_files = (".geminiignore",)
    timeout = 30_000
    trust_step = (
        "start it in this directory, not a subdirectory, and trust it; never pass --skip-trust"
    )
    missing_hooks_cause = "it was started in another directory, or with --skip-trust"

    def parse_tool_result(self, payload: JsonObject) -> ToolResult:
        call = parse_tool_call(payload)
        response = to_tool_arguments(payload.get("tool_response"))
        call.output, call.failed = _unwrap_output(response.get("llmContent"))
        if response.get("error"):
            call.failed = True
        display = response.get("returnDisplay")
        if isinstance(display, dict):
            call.previous_content = display.get("originalContent")
        return call

    def has_user_answer(self, payload: JsonObject) -> bool:
        display = to_tool_arguments(payload.get("tool_response")).get("returnDisplay")
        return flatten_content(display).startswith("**User answered:**")

    def get_compaction_transcript(self, payload: JsonObject) -> str:
        return payload.get("transcript_path") or ""

    def is_compaction(self, line: bytes) -> bool:
        return _SUMMARY_TAG.encode() in line and _is_summary(json.loads(line))

    def build_deny_response(self, reason: str, *, end_run: bool) -> JsonObject:
        if end_run:
            return {"continue": False, "stopReason": reason}
        return {"decision": "deny", "reason": reason}

    def parse_settings(self, text: str) -> JsonObject:
        return parse_json_with_comments(text)

    def configure(self, settings: JsonObject) -> None:
        names = _list_context_files(settings)
        if _AGENTS_FILE not in names:
            settings.setdefault("context", {})["fileName"] = [*names, _AGENTS_FILE]

    def unconfigure(self, settings: JsonObject, original: JsonObject) -> None:
        names = _list_context_files(settings)
        if _AGENTS_FILE in names and _AGENTS_FILE not in _list_context_files(original):
            settings["context"]["fileName"] = [name for name in names if name != _AGENTS_FILE]

    def can_run_wikitool(self, project: AgentProject, command: str) -> bool:
        rules = self._list_values(project, "tools", "allowed")
        pattern = r"yolo| -y\b|--policy|run_shell_command(?!\()"
        policy_files = _get_config_directory(project).glob("policies/*.toml")
        policies = "".join(map(project.read_text, policy_files))
        return bool(re.search(pattern, f"{command} {rules}")) or "wikitool" in policies

    def find_problems(self, project: AgentProject) -> Iterator[str]:
        settings, user_settings = self._read_layers(project)
        if not _is_directory_trusted(project, user_settings):
            yield f"untrusted directory; {self.trust_step}"
        for layer in (settings, user_settings):
            is_disabled = get_nested_value(layer, "hooksConfig", "enabled") is False
            disabled_hooks = get_nested_value(layer, "hooksConfig", "disabled")
            if is_disabled or HOOK_MARKER in str(disabled_hooks):
                yield "disabled by hooksConfig in its settings"
        if _AGENTS_FILE not in _list_context_files(settings):
            yield f"it does not read AGENTS.md; run `wikitool hooks install {self.name}`"

    def list_missing_permissions(self, project: AgentProject) -> Iterator[str]:
        env_file = _find_env_file(project)
        remediation = f"add this line to {env_file}"
        env_text = project.read_text(env_file)
        if project.uses_ssh() and not _is_variable_set("GIT_SSH_COMMAND", env_text):
            command = project.repo.config.get("core.sshcommand") or "ssh"
            yield f"its shell clears core.sshCommand; {remediation}: GIT_SSH_COMMAND={command}"
        assignment = project.get_credential_helper_variable()
        if assignment and not _is_variable_set("GIT_CONFIG_PARAMETERS", env_text):
            yield f"its shell clears credential.helper; {remediation}: {assignment}"
        is_sandboxed = next(iter(self._list_values(project, "security", "toolSandboxing")), False)
        if is_sandboxed and not _has_permission_instruction(project):
            yield (
                "its sandbox blocks wikitool's access to .git and the remote; add this line to "
                f"{_get_config_directory(project)}/GEMINI.md: {_PERMISSION_INSTRUCTION}"
            )

    def is_transcript_start(self, record: JsonObject) -> bool:
        return "sessionId" in record and "type" not in record

    def parse_transcript(self, records: Iterable[JsonObject]) -> Iterator[TranscriptEvent]:
        """Use the last version of each message, which is rewritten as its calls finish."""
        current_message: JsonObject = {}
        completed_ids = set()
        for record in _expand_messages(records):
            if "sessionId" in record:
                yield TranscriptEvent(kind="session", name=record["sessionId"])
            elif "id" in record and record["id"] not in completed_ids:
                if current_message and current_message["id"] != record["id"]:
                    completed_ids.add(current_message["id"])
                    yield from _parse_message(current_message)
                current_message = record
            elif record.keys().isdisjoint(("id", "$set", "$patch", "$rewindTo")):
                yield TranscriptEvent(kind="unknown", name=next(iter(record), "empty"))
        if current_message:
            yield from _parse_message(current_message)

    def _read_layers(self, project: AgentProject) -> tuple[JsonObject, JsonObject]:
        """Return the project's settings and the user's, which the former override."""
        user_file = _get_config_directory(project) / "settings.json"
        return self.read_settings(project), project.read_json(user_file)

    def _list_values(self, project: AgentProject, *keys: str) -> list[object]:
        layers = self._read_layers(project)
        return [value for layer in layers if (value := get_nested_value(layer, *keys)) is not None]


def _expand_messages(records: Iterable[JsonObject]) -> Iterator[JsonObject]:
    """Yield each record, then the `messages` of a session saved as one JSON document."""
    for record in records:
        yield record
        if "sessionId" in record:
            yield from record.get("messages", ())


def _parse_message(message: JsonObject) -> Iterator[TranscriptEvent]:
    timestamp = parse_timestamp(message.get("timestamp"))
    kind = message.get("type")
    if message.get("toolCalls"):
        tokens = (message.get("tokens") or {}).get("total", 0)
        calls = [_parse_call(call) for call in message["toolCalls"]]
        yield TranscriptEvent(timestamp=timestamp, calls=calls, tokens=tokens)
    elif _is_summary(message):
        yield TranscriptEvent(kind="compaction", timestamp=timestamp)
    elif kind == "user" and is_typed_by_user(_get_message_text(message)):
        yield TranscriptEvent(kind="user", timestamp=timestamp)
    elif kind not in ("user", "gemini", "info", "warning", "error"):
        yield TranscriptEvent(kind="unknown", name=str(kind))


def _parse_call(record: JsonObject) -> ToolResult:
    call = ToolResult(tool=record["name"], arguments=to_tool_arguments(record.get("args")))
    if parts := record.get("result"):
        responses = [part.get("functionResponse", {}).get("response") for part in parts]
        call.output, call.failed = _unwrap_output(responses)
    if record.get("status") in ("error", "cancelled"):
        call.failed = True
    return call


def _unwrap_output(content: object) -> tuple[str, bool]:
    """Also drop the last line that the sandbox adds: an error about a random temporary file."""
    output, failed = unwrap_tool_output(content)
    body, _, last_line = output.rpartition("\n")
    return (body if "/bgpids.tmp: " in last_line else output), failed


def _is_summary(message: JsonObject) -> bool:
    return message.get("type") == "user" and _SUMMARY_TAG in _get_message_text(message)


def _get_message_text(message: JsonObject) -> str:
    content = message.get("content")
    if isinstance(content, list):
        content = [part.get("text") for part in content]
    return flatten_content(content).strip()


def _list_context_files(settings: JsonObject) -> list[str]:
    context = settings.get("context", {})
    names = context.get("fileName", "GEMINI.md") if isinstance(context, dict) else None
    if not isinstance(names, str | list):
        raise ValueError("context.fileName must be a string or a list of strings")
    return [names] if isinstance(names, str) else names


def _get_config_directory(project: AgentProject) -> Path:
    return project.get_user_directory("GEMINI_CLI_HOME", "") / ".gemini"


def _is_directory_trusted(project: AgentProject, user_settings: JsonObject) -> bool:
    if get_nested_value(user_settings, "security", "folderTrust", "enabled") is False:
        return True
    if os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    rules = {}
    rules_file = _get_config_directory(project) / "trustedFolders.json"
    for path, rule in project.read_json(rules_file).items():
        directory = os.path.dirname(path) if rule == "TRUST_PARENT" else path
        rules[os.path.realpath(directory)] = rule
    for directory in map(str, (project.root, *project.root.parents)):
        if directory in rules:
            return bool(rules[directory] != "DO_NOT_TRUST")
    return False


def _find_env_file(project: AgentProject) -> Path:
    """Return the first .env file on the search path, the only one that Gemini CLI loads."""
    user_file = _get_config_directory(project) / ".env"
    directories = (project.root, *project.root.parents)
    files = [directory / name for directory in directories for name in (".gemini/.env", ".env")]
    files += [user_file, user_file.parents[1] / ".env"]
    return next((file for file in files if os.path.isfile(file)), user_file)


def _is_variable_set(variable: str, env_text: str) -> bool:
    in_file = re.search(rf"(?m)^\s*(export\s+)?{variable}\s*=\s*\S", env_text)
    return bool(os.environ.get(variable) or in_file)


def _has_permission_instruction(project: AgentProject) -> bool:
    """Whether GEMINI.md tells the model to request permissions. Saved grants have no effect."""
    files = (project.root / "GEMINI.md", _get_config_directory(project) / "GEMINI.md")
    lines = [line for file in files for line in project.read_text(file).splitlines()]
    return any("wikitool" in line and "additional_permissions" in line for line in lines)
