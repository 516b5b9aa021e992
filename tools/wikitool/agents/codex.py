"""The adapter for Codex."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from wikitool.agents.adapter import (
    AgentAdapter,
    HookEventKind,
    StepParser,
    ToolResult,
    TranscriptEvent,
    build_event,
    build_session_event,
    is_typed_by_user,
    parse_timestamp,
    parse_tool_call,
    to_tool_arguments,
)
from wikitool.agents.project import AgentProject
from wikitool.agents.settings import HookHandler, find_wikitool_handlers, get_nested_value
from wikitool.agents.tool_output import flatten_content, unwrap_tool_output
from wikitool.core.text import JsonObject

_RECORD_TYPES = (
    *("session_meta", "event_msg", "response_item"),
    *("world_state", "turn_context", "token_usage_record"),
)
_TRANSCRIPT_TAIL_BYTES = 1 << 18
_ALLOW_RULE = 'prefix_rule(pattern=["wikitool"], decision="allow")'


class Codex(AgentAdapter):
    name = "codex"
    executable = "codex"
    job_command = "codex exec {prompt}"
    minimum_versions = ((0, 177, 4),)
    markers = (
        *("CODEX_CI", "CODEX_SESSION_ID", "CODEX_THREAD_ID"),
        *("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"),
    )
    run_variable = "CODEX_SESSION_ID"
    thread_variable = "CODEX_THREAD_ID"
    events: Mapping[str, HookEventKind] = {
        "PreToolUse": "before",
        "PostToolUse": "after",
        "UserPromptSubmit": "prompt",
        "SessionStart": "session",
    }
    settings_path = ".codex/hooks.json"
    trust_step = (
        "start it here once, and trust both the directory and each hook; "
        "until then it silently skips them"
    )
    missing_hooks_cause = "it skips them until the user has trusted the directory and each hook"

    def parse_tool_result(self, payload: JsonObject) -> ToolResult:
        call = parse_tool_call(payload)
        call.output, call.failed = unwrap_tool_output(payload.get("tool_response"))
        if call.tool == "Bash":
            transcript = payload.get("transcript_path") or ""
            call.failed = _has_failed_in_transcript(transcript, str(payload.get("tool_use_id")))
        return call

    def has_user_answer(self, payload: JsonObject) -> bool:
        """The asynchronous tools return no `answers`; their reply arrives as a prompt."""
        try:
            response = to_tool_arguments(json.loads(flatten_content(payload.get("tool_response"))))
        except ValueError:
            return False
        return bool(flatten_content(response.get("answers")).strip())

    def build_deny_response(self, reason: str, *, end_run: bool) -> JsonObject:
        """Ignore `end_run`: Codex discards a denial that has any additional key."""
        return super().build_deny_response(reason, end_run=False)

    def find_problems(self, project: AgentProject) -> Iterator[str]:
        user_file, project_file = _get_config_files(project)
        config = project.read_toml(user_file)
        if not _is_directory_trusted(project, config):
            yield f"untrusted directory; {self.trust_step}"
        handlers = list(find_wikitool_handlers(self.read_settings(project)))
        keys = [get_trust_key(self.get_settings_file(project), handler) for handler in handlers]
        states = [get_nested_value(config, "hooks", "state", key) for key in keys]
        trusted_hashes = [get_nested_value(state, "trusted_hash") for state in states]
        if not all(trusted_hashes):
            yield f"untrusted hooks; {self.trust_step}"
        elif trusted_hashes != list(map(compute_trust_hash, handlers)):
            yield f"its hooks have changed since they were trusted; {self.trust_step}"
        if any(get_nested_value(state, "enabled") is False for state in states):
            yield f"disabled in {user_file}"
        for file in (user_file, project_file):
            if get_nested_value(project.read_toml(file), "features", "hooks") is False:
                yield f"disabled in {file}"
        if project.read_text(project.root / "AGENTS.override.md").strip():
            yield "AGENTS.override.md hides AGENTS.md; move its text there"

    def list_missing_permissions(self, project: AgentProject) -> Iterator[str]:
        user_file, project_file = _get_config_files(project)
        config = project.read_toml(user_file) | project.read_toml(project_file)
        if config.get("sandbox_mode") == "danger-full-access":
            return
        for directory in (user_file.parent, project_file.parent):
            rule_texts = map(project.read_text, directory.glob("rules/*.rules"))
            if any(map(_allows_wikitool, rule_texts)):
                return
        yield (
            "its sandbox blocks wikitool's access to .git and the remote; "
            f"add this line to {user_file.parent}/rules/default.rules: {_ALLOW_RULE}"
        )

    def is_transcript_start(self, record: JsonObject) -> bool:
        return "payload" in record and "type" in record

    def parse_transcript(self, records: Iterable[JsonObject]) -> Iterator[TranscriptEvent]:
        return _TranscriptParser().parse_records(records)


def get_trust_key(hooks_file: Path, handler: HookHandler) -> str:
    event = _to_snake_case(handler.event)
    return f"{hooks_file}:{event}:{handler.group_index}:{handler.handler_index}"


def compute_trust_hash(handler: HookHandler) -> str:
    """Return the hash that Codex stores when the user trusts `handler`."""
    entry = {"async": False} | handler.entry
    identity = {"event_name": _to_snake_case(handler.event), "hooks": [entry]}
    serialized = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{sha256(serialized.encode()).hexdigest()}"


class _TranscriptParser(StepParser):
    """Groups the calls that are issued before the first result into one step."""

    _has_result = False

    def _parse_record(self, record: JsonObject) -> Iterator[TranscriptEvent]:
        kind = record.get("type")
        payload = record.get("payload") or {}
        if kind == "compacted":
            yield from self._flush_step()
            yield build_event("compaction", record)
        elif is_typed_by_user(_get_user_text(payload)):
            yield from self._flush_step()
            yield build_event("user", record)
        elif payload.get("type") in ("function_call", "custom_tool_call"):
            if self._has_result:
                yield from self._flush_step()
            self._add_call(payload["call_id"], payload["name"], _parse_arguments(payload))
            self._step.timestamp = self._step.timestamp or parse_timestamp(record.get("timestamp"))
        elif kind == "session_meta":
            yield build_session_event(payload["id"], payload.get("session_id"))
        elif kind in _RECORD_TYPES:
            self._add_result(kind, payload)
        else:
            yield TranscriptEvent(kind="unknown", name=str(kind))

    def _flush_step(self) -> Iterator[TranscriptEvent]:
        nested_calls = [call for call in self._step.calls if call.tool != "exec"]
        self._step.calls = nested_calls or self._step.calls
        self._has_result = False
        return super()._flush_step()

    def _add_result(self, kind: str, payload: JsonObject) -> None:
        item = payload.get("item") or {}
        if str(payload.get("type")).endswith("call_output"):
            if call := self._calls_by_id.get(payload["call_id"]):
                call.output, call.failed = unwrap_tool_output(payload.get("output"))
                self._has_result = True
        elif self._is_nested_call(item):
            self._step.calls.append(_parse_nested_call(item))
        elif kind == "token_usage_record" and not self._has_result:
            self._step.tokens = payload["usage"].get("total_tokens", 0)

    def _is_nested_call(self, item: JsonObject) -> bool:
        """Whether `item` is a call from the JavaScript `exec` tool. Hooks see each separately."""
        if item.get("type") not in ("CommandExecution", "FileChange"):
            return False
        is_direct = item.get("id") in self._calls_by_id
        return not is_direct and any(call.tool == "exec" for call in self._step.calls)


def _get_user_text(payload: JsonObject) -> object:
    item = payload.get("item") or {}
    if item.get("type") == "UserMessage":
        return item.get("content")
    return payload.get("message") if payload.get("type") == "user_message" else None


def _parse_arguments(payload: JsonObject) -> JsonObject:
    if "arguments" not in payload:
        return to_tool_arguments(payload.get("input"))
    try:
        return to_tool_arguments(json.loads(payload["arguments"]))
    except ValueError:
        return to_tool_arguments(payload["arguments"])


def _parse_nested_call(item: JsonObject) -> ToolResult:
    failed = item.get("status") != "completed"
    if item["type"] == "CommandExecution":
        output = flatten_content(item.get("aggregated_output"))
        arguments = {"command": item["command"]}
        return ToolResult(tool="Bash", arguments=arguments, output=output, failed=failed)
    lines = ["*** Begin Patch"]
    for path, change in item["changes"].items():
        lines.append(f"*** Update File: {path}")
        lines.append(change.get("unified_diff") or f"+{change.get('content')!r}")
    arguments = {"command": "\n".join(lines)}
    return ToolResult(tool="apply_patch", arguments=arguments, output="", failed=failed)


def _has_failed_in_transcript(path: str, call_id: str) -> bool:
    """Read the exit code of `call_id` from the transcript, since the payload has none."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TRANSCRIPT_TAIL_BYTES))
            tail = file.read()
    except OSError:
        return False
    for line in reversed(tail.split(b"\n")):
        if call_id.encode() in line and b'"CommandExecution"' in line:
            exit_code = line.rpartition(b'"exit_code":')[2].lstrip()
            return exit_code[:1] in b"-123456789"
    return False


def _to_snake_case(event: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", event).lower()


def _get_config_files(project: AgentProject) -> tuple[Path, Path]:
    user_file = project.get_user_directory("CODEX_HOME", ".codex") / "config.toml"
    return user_file, project.root / ".codex/config.toml"


def _is_directory_trusted(project: AgentProject, config: JsonObject) -> bool:
    directories = (project.root, *project.root.parents)
    levels = [
        get_nested_value(config, "projects", str(directory), "trust_level")
        for directory in directories
    ]
    return next(filter(None, levels), "") == "trusted"


def _allows_wikitool(rules: str) -> bool:
    """Whether a rule allows the bare command, or a list of subcommands that has `publish`."""
    normalized_rules = re.sub(r"#.*|\s", "", rules).replace("'", '"')
    for rule in normalized_rules.split("prefix_rule(")[1:]:
        covers_publish = re.search(r'\["wikitool",?(\]|\[?("\w+",)*"publish")', rule)
        is_allowed = "decision=" not in rule or 'decision="allow"' in rule
        if covers_publish and is_allowed:
            return True
    return False
