"""The adapter for Claude Code."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from wikitool.agents.adapter import (
    AgentAdapter,
    HookEventKind,
    StepParser,
    ToolResult,
    TranscriptEvent,
    build_event,
    build_hook_output,
    is_typed_by_user,
    parse_timestamp,
    parse_tool_call,
    to_tool_arguments,
)
from wikitool.agents.project import AgentProject
from wikitool.agents.settings import (
    get_installed_handlers,
    get_nested_value,
    has_valid_hooks,
    parse_json_object,
)
from wikitool.agents.tool_output import flatten_content, unwrap_tool_output
from wikitool.core.paths import WikiPaths
from wikitool.core.text import JsonObject

_SHARED_SETTINGS = ".claude/settings.json"
_LOCAL_SETTINGS = ".claude/settings.local.json"  # also read in subdirectories and worktrees
_INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_AUTOMATIC_SOURCES = ("loop_wakeup", "schedule_wakeup")
_PERMISSION_PATTERN = (
    r"\bBash(?!\()|Bash\((?:wikitool[ :]?)?\*\)"
    r"|bypassPermissions|skip-permissions|mode[ =]auto|'auto'"
)
_SKIPPED_ANSWER = "[No preference]"
_IGNORED_RECORD_PREFIXES = (
    *("queue-operation", "atis-latch", "tools-used", "last-prompt", "call-started", "attachment"),
    *("system", "cost-state", "summary", "progress", "file-history", "api-request"),
    *("custom-title", "ai-title", "permission-mode", "mode", "agent-name", "pr-link"),
)


class ClaudeCode(AgentAdapter):
    name = "claude-code"
    executable = "claude"
    job_command = "claude -p {prompt} --allowedTools 'Bash(wikitool *)'"
    minimum_versions = ((2, 1, 358),)
    # Not CLAUDECODE, which its IDE extensions also set in the user's terminal.
    markers = (
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_SESSION_ATTENDED",
    )
    run_variable = "CLAUDE_CODE_SESSION_ID"
    events: Mapping[str, HookEventKind] = {
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "after",
        "PostToolBatch": "batch",
        "UserPromptSubmit": "prompt",
        "SessionStart": "session",
        "ConfigChange": "config",
    }
    project_variable = "CLAUDE_PROJECT_DIR"
    settings_path = _LOCAL_SETTINGS
    legacy_settings_paths = (_SHARED_SETTINGS,)
    trust_step = "start it in this directory, and accept its trust dialog"
    missing_hooks_cause = "it was started outside this directory, or with hooks disabled"

    def get_sender_name(self) -> str:
        """Copilot CLI runs the hooks in Claude Code's settings too."""
        return "copilot-cli" if "COPILOT_PROJECT_DIR" in os.environ else self.name

    def parse_tool_result(self, payload: JsonObject) -> ToolResult:
        call = parse_tool_call(payload)
        response = payload.get("tool_response")
        if "error" in payload:
            call.output, _ = unwrap_tool_output(payload["error"])
            call.failed = True
        elif isinstance(response, dict) and "originalFile" in response:
            call.output = ""
            call.previous_content = response["originalFile"]
        else:
            call.output = _extract_output(response)
        return call

    def is_from_user(self, payload: JsonObject) -> bool:
        """Only some sessions send `source`, so its absence is no evidence of a user."""
        return payload.get("source") not in _AUTOMATIC_SOURCES and super().is_from_user(payload)

    def has_user_answer(self, payload: JsonObject) -> bool:
        response = to_tool_arguments(payload.get("tool_response"))
        if "afkTimeoutMs" in response:  # the dialog closed on its idle timeout
            return False
        annotations = response.get("annotations") or {}
        answers = [
            answer
            for question, answer in (response.get("answers") or {}).items()
            if answer != _SKIPPED_ANSWER and not annotations.get(question, {}).get("unanswered")
        ]
        return any([*answers, response.get("response")])

    def disables_hooks(self, payload: JsonObject, wiki_paths: WikiPaths) -> bool:
        changed_file = Path(payload.get("file_path") or "").resolve()
        if _load_effective_settings(changed_file).get("disableAllHooks"):
            return True
        project_files = [
            Path(wiki_paths.root, name).resolve() for name in (_LOCAL_SETTINGS, _SHARED_SETTINGS)
        ]
        if changed_file in project_files:
            return not any(map(_has_wikitool_hook, project_files))
        # In a worktree, the hooks come from the main checkout's file.
        return changed_file.match(_LOCAL_SETTINGS) and not any(
            map(_has_wikitool_hook, [changed_file, *project_files])
        )

    def build_ask_response(self, prompt_text: str) -> JsonObject:
        """In a headless session this prompt denies the call, in every permission mode."""
        return build_hook_output(
            "PreToolUse", permissionDecision="ask", permissionDecisionReason=prompt_text
        )

    def get_instructions_file(self, project: AgentProject) -> str:
        """Claude Code reads AGENTS.md only if it finds no CLAUDE.md, or one that imports it."""
        agents_file = project.root / "AGENTS.md"
        instruction_files = _list_instruction_files(project)
        if not instruction_files or not agents_file.exists():
            return ""
        if any(_is_or_imports(file, agents_file, project) for file in instruction_files):
            return ""
        return "CLAUDE.local.md"  # a change of CLAUDE.md would need a review

    def can_run_wikitool(self, project: AgentProject, command: str) -> bool:
        rules = [_list_values(project, "permissions", key) for key in ("allow", "defaultMode")]
        return bool(re.search(_PERMISSION_PATTERN, f"{command} {rules}"))

    def find_problems(self, project: AgentProject) -> Iterator[str]:
        for file in _list_settings_files(project):
            if project.read_json(file).get("disableAllHooks"):
                yield f"disabled by disableAllHooks in {file}"
        if self.get_instructions_file(project):
            overriding_path = os.path.relpath(_list_instruction_files(project)[0], project.root)
            yield f"{overriding_path} hides AGENTS.md; run `wikitool hooks install {self.name}`"

    def list_missing_permissions(self, project: AgentProject) -> Iterator[str]:
        is_sandboxed = next(iter(_list_values(project, "sandbox", "enabled")), False)
        excluded = _list_values(project, "sandbox", "excludedCommands")
        if is_sandboxed and "wikitool" not in str(excluded):
            yield (
                "its sandbox blocks wikitool's access to the remote; "
                f'add "wikitool *" to sandbox.excludedCommands in {_LOCAL_SETTINGS}'
            )

    def is_transcript_start(self, record: JsonObject) -> bool:
        return "sessionId" in record and "type" in record

    def parse_transcript(self, records: Iterable[JsonObject]) -> Iterator[TranscriptEvent]:
        return _TranscriptParser().parse_records(records)


class _TranscriptParser(StepParser):
    """Groups records with the same message id, which are parallel calls, into one step."""

    _message_id: str | None = None

    def _parse_record(self, record: JsonObject) -> Iterator[TranscriptEvent]:
        kind = str(record.get("type"))
        message = record.get("message") or {}
        if kind == "assistant":
            if message.get("id") != self._message_id:
                yield from self._flush_step()
            self._add_calls(record, message)
        elif results := _list_content_blocks(message, "tool_result"):
            self._add_results(results)
        elif record.get("subtype") == "compact_boundary":
            yield from self._flush_step()
            yield build_event("compaction", record, _get_agent_id(record))
        elif kind == "user" and _is_user_message(record, message):
            yield from self._flush_step()
            yield build_event("user", record, _get_agent_id(record))
        elif kind != "user" and not kind.startswith(_IGNORED_RECORD_PREFIXES):
            yield TranscriptEvent(kind="unknown", name=kind)
        if "sessionId" in record:
            yield TranscriptEvent(
                kind="session", name=record["sessionId"], agent=_get_agent_id(record)
            )

    def _add_calls(self, record: JsonObject, message: JsonObject) -> None:
        self._message_id = message.get("id")
        usage = message.get("usage") or {}
        self._step.tokens = sum(usage[name] for name in usage if name.endswith("put_tokens"))
        self._step.timestamp = parse_timestamp(record.get("timestamp"))
        self._step.agent = _get_agent_id(record)
        for block in _list_content_blocks(message, "tool_use"):
            self._add_call(block["id"], block["name"], to_tool_arguments(block.get("input")))

    def _add_results(self, results: list[JsonObject]) -> None:
        for result in results:
            if call := self._calls_by_id.get(result.get("tool_use_id", "")):
                call.output, _ = unwrap_tool_output(result.get("content"))
                call.failed = bool(result.get("is_error"))


def _list_content_blocks(message: JsonObject, kind: str) -> list[JsonObject]:
    content = message.get("content")
    if not isinstance(content, list):
        return []
    return [block for block in content if block.get("type") == kind]


def _get_agent_id(record: JsonObject) -> str:
    return record.get("agentId", "sidechain") if record.get("isSidechain") else ""


def _is_user_message(record: JsonObject, message: JsonObject) -> bool:
    is_generated = record.get("isCompactSummary") or record.get("isMeta")
    return not is_generated and is_typed_by_user(message.get("content"))


def _extract_output(response: object) -> str:
    if not isinstance(response, dict):
        return flatten_content(response)
    if "stdout" in response:
        return f"{response['stdout']}\n{response.get('stderr', '')}"
    if isinstance(response.get("file"), dict):
        return flatten_content(response["file"].get("content", response["file"]))
    content = response.get("content") or response.get("filenames") or response.get("result")
    return flatten_content(content or response)


def _list_settings_files(project: AgentProject) -> list[Path]:
    """Return the settings files in order of decreasing precedence."""
    user_file = project.get_user_directory("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
    return [project.root / _LOCAL_SETTINGS, project.root / _SHARED_SETTINGS, user_file]


def _list_values(project: AgentProject, *keys: str) -> list[object]:
    """Return the values that the settings files have at `keys`, by decreasing precedence."""
    layers = map(project.read_json, _list_settings_files(project))
    return [value for layer in layers if (value := get_nested_value(layer, *keys)) is not None]


def _load_effective_settings(file: Path) -> JsonObject:
    """Return the settings in `file`. Claude Code ignores a missing or invalid file."""
    try:
        return parse_json_object(file.read_text("utf-8-sig"))
    except OSError, ValueError:
        return {}


def _has_wikitool_hook(file: Path) -> bool:
    settings = _load_effective_settings(file)
    return has_valid_hooks(settings) and "PreToolUse" in get_installed_handlers(settings)


def _list_instruction_files(project: AgentProject) -> list[Path]:
    """Return the files that override AGENTS.md, nearest first. The user-level file does not."""
    user_file = project.get_user_directory("CLAUDE_CONFIG_DIR", ".claude").resolve() / "CLAUDE.md"
    directories = (project.root, *project.root.parents)
    files = [directory / name for directory in directories for name in _INSTRUCTION_FILES]
    return [file for file in files if file != user_file and os.path.isfile(file)]


def _is_or_imports(file: Path, target: Path, project: AgentProject) -> bool:
    """Whether `file` is `target`, or imports it outside code spans and comments."""
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`|<!--.*?-->", "", project.read_text(file))
    imported = [file.parent / name for name in re.findall(r"(?<!\S)@(\S+)", prose)]
    return any(os.path.isfile(path) and path.samefile(target) for path in [file, *imported])
