"""The adapter for Hermes Agent, whose hook commands cannot add text to a result: a plugin can."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from wikitool.agents.adapter import (
    PluginAdapter,
    ToolResult,
    TranscriptEvent,
    build_session_event,
    is_typed_by_user,
    parse_tool_call,
    to_tool_arguments,
)
from wikitool.agents.project import AgentProject
from wikitool.agents.settings import get_nested_value
from wikitool.agents.tool_output import flatten_content
from wikitool.core.paths import SETTINGS_FILE
from wikitool.core.text import JsonObject

_PLUGIN_HEADER = '''\
"""Written by `wikitool hooks install`; `wikitool hooks remove` undoes it."""

import json
import shutil
import subprocess
from pathlib import Path

settings = '''
_PLUGIN_BODY = '''

PLUGIN_DIRECTORY = Path(__file__).absolute().parent
ROOT = str(PLUGIN_DIRECTORY.parents[2])
root_sessions = {}  # maps a sub-agent's session to the one that a person started
pending_text = {}  # maps a session to the text for its next tool result
summaries = {}  # maps a session to the compaction summaries in its last request


def get_working_directory(task_id):
    """Return the directory of the agent's shell, which persists between calls."""
    try:
        from tools.approval import get_current_session_key
        from tools.terminal_tool import get_session_cwd
    except ImportError:
        return ROOT
    return get_session_cwd(get_current_session_key(default="") or task_id) or ROOT


def send_event(event, session_id, task_id, **fields):
    """Run the hook of `event`. Exit code 2 and a timeout deny; other failures only warn."""
    handler = settings["hooks"][event][0]["hooks"][0]
    root_id = root_sessions.get(session_id, session_id)
    payload = {
        "hook_event_name": event,
        "cwd": get_working_directory(task_id),
        "session_id": root_id,
        "agent_id": "" if root_id == session_id else session_id,
        **fields,
    }
    try:
        result = subprocess.run(
            handler["command"],
            shell=True,
            cwd=ROOT,
            input=json.dumps(payload, default=str),
            capture_output=True,
            errors="replace",
            timeout=handler["timeout"],
        )
        if result.returncode == 2:
            return {"deny": result.stderr or "wikitool: its hook failed"}
        failed = result.returncode != 0
        response = {"say": result.stderr} if failed else json.loads(result.stdout or "{}")
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return {"deny": f"wikitool: its hook failed ({type(error).__name__})"}
    if response.get("say"):
        pending_text.setdefault(session_id, []).append(response["say"])
    return response


def authorize_call(tool_name, args, session_id="", task_id="", **_):
    response = send_event("Before", session_id, task_id, tool_name=tool_name, tool_input=args)
    return {"action": "block", "message": response["deny"]} if "deny" in response else None


def record_result(tool_name, args, result, session_id="", task_id="", status="", **_):
    if session_id and status != "blocked":
        call = {"tool_name": tool_name, "tool_input": args, "tool_response": result}
        send_event("After", session_id, task_id, **call)


def append_pending_text(result, session_id="", **_):
    if not isinstance(result, str) or session_id not in pending_text:
        return None
    text = "\\n".join(pending_text.pop(session_id))
    try:
        return json.dumps({**json.loads(result), "wikitool": text}, ensure_ascii=False)
    except (ValueError, TypeError):
        return f"{result}\\n\\n{text}"


def record_prompt(session_id, user_message, task_id="", platform="", **_):
    send_event("Prompt", session_id, task_id, prompt=user_message, source=platform)


def record_sub_agent(parent_session_id, child_session_id, **_):
    root_sessions[child_session_id] = root_sessions.get(parent_session_id, parent_session_id)


def detect_compaction(session_id, conversation_history, task_id="", **_):
    """No hook reports a compaction, but it leaves a new summary in the history."""
    texts = [str(item.get("content")) for item in conversation_history if item["role"] != "tool"]
    current = {hash(text) for text in texts if "[CONTEXT COMPACTION" in text}
    if current - summaries.get(session_id, current):
        send_event("Session", session_id, task_id, source="compact")
    summaries[session_id] = current


def register(context):
    # The bytecode cache would be an unpublished file in the wiki.
    shutil.rmtree(PLUGIN_DIRECTORY / "__pycache__", ignore_errors=True)
    context.register_hook("pre_tool_call", authorize_call)
    context.register_hook("post_tool_call", record_result)
    context.register_hook("transform_tool_result", append_pending_text)
    context.register_hook("pre_llm_call", record_prompt)
    context.register_hook("subagent_start", record_sub_agent)
    context.register_hook("pre_api_request", detect_compaction)
'''

_PLUGIN_DIRECTORY = ".hermes/plugins/wikitool"
_ENABLING_VARIABLE = "HERMES_ENABLE_PROJECT_PLUGINS"
# Hermes' own messages in the user's role, such as a process notification or a memory review.
_AUTOMATED_PROMPT_PATTERN = re.compile(r"\s*(?:\[[A-Z]|Review the conversation above)")


class Hermes(PluginAdapter):
    """Never prompts for approval, because a model may answer Hermes' approval prompt."""

    name = "hermes"
    executable = "hermes"
    minimum_versions = ((0, 19, 0),)
    job_command = f"{_ENABLING_VARIABLE}=1 hermes chat --quiet --query {{prompt}}"
    markers = ("HERMES_SESSION_ID",)
    has_session_variables = False  # the shell keeps the id of the session that started it
    directory_argument = "workdir"
    plugin_header = _PLUGIN_HEADER
    plugin_body = _PLUGIN_BODY
    plugin_indent = 4
    settings_path = f"{_PLUGIN_DIRECTORY}/__init__.py"
    companion_files: Mapping[str, str] = {
        f"{_PLUGIN_DIRECTORY}/plugin.yaml": "name: wikitool\ndescription: The gates of wikitool\n"
    }
    trust_step = (
        "add wikitool to plugins.enabled in ~/.hermes/config.yaml, "
        f"and start it in this directory as `{_ENABLING_VARIABLE}=1 hermes`"
    )
    missing_hooks_cause = f"it was started outside this directory, or without {_ENABLING_VARIABLE}"

    def parse_tool_result(self, payload: JsonObject) -> ToolResult:
        return _apply_result(parse_tool_call(payload), payload.get("tool_response"))

    def is_from_user(self, payload: JsonObject) -> bool:
        return payload.get("source") != "cron" and _is_user_prompt(payload.get("prompt"))

    def build_deny_response(self, reason: str, *, end_run: bool) -> JsonObject:
        return {"deny": reason}

    def find_problems(self, project: AgentProject) -> Iterator[str]:
        yield from super().find_problems(project)
        home_directory = project.get_user_directory("HERMES_HOME", ".hermes")
        config_file = home_directory / "config.yaml"
        config = project.read_yaml(config_file)
        if not _is_plugin_listed(config, "enabled") or _is_plugin_listed(config, "disabled"):
            yield f"untrusted; list wikitool only under plugins.enabled in {config_file}"
        assignments = "\n".join(f"{name}={value}" for name, value in os.environ.items())
        assignments += f"\n{project.read_text(home_directory / '.env')}"
        if _is_enabled("HERMES_SAFE_MODE", assignments):
            yield "disabled by HERMES_SAFE_MODE"
        job_commands = project.read_text(project.root / SETTINGS_FILE)
        if not _is_enabled(_ENABLING_VARIABLE, f"{assignments}\n{job_commands}"):
            yield f"project plugins are off; set {_ENABLING_VARIABLE}=1 for it and for this check"
        for name in (".hermes.md", "HERMES.md"):
            file = project.root / name
            if file.is_file() and "AGENTS.md" not in project.read_text(file):
                yield f"{name} hides AGENTS.md; add a line to it that says to read AGENTS.md"

    def is_transcript_start(self, record: JsonObject) -> bool:
        """Whether `record` is from `hermes sessions export`; live sessions are in a database."""
        return {"id", "started_at", "messages"} <= record.keys()

    def parse_transcript(self, records: Iterable[JsonObject]) -> Iterator[TranscriptEvent]:
        for record in records:
            yield build_session_event(record["id"], record.get("parent_session_id"))
            yield from _parse_messages(record["messages"])


def _is_user_prompt(prompt: object) -> bool:
    return is_typed_by_user(prompt) and not _AUTOMATED_PROMPT_PATTERN.match(flatten_content(prompt))


def _is_plugin_listed(config: JsonObject, key: str) -> bool:
    names = get_nested_value(config, "plugins", key)
    return isinstance(names, list) and "wikitool" in names


def _is_enabled(variable: str, assignments: str) -> bool:
    return bool(re.search(rf"(?im)^[^#\n]*\b{variable}=[\"']?(?:1|true|yes|on)\b", assignments))


def _parse_messages(messages: list[JsonObject]) -> Iterator[TranscriptEvent]:
    results = {message.get("tool_call_id"): message.get("content") for message in messages}
    for message in messages:
        timestamp = message.get("timestamp") or 0.0
        if tool_calls := message.get("tool_calls"):
            calls = [_parse_recorded_call(call, results.get(call["id"])) for call in tool_calls]
            yield TranscriptEvent(timestamp=timestamp, calls=calls)
        elif flatten_content(message.get("content")).startswith("[CONTEXT COMPACTION"):
            yield TranscriptEvent(kind="compaction", timestamp=timestamp)
        elif message["role"] == "user" and _is_user_prompt(message.get("content")):
            yield TranscriptEvent(kind="user", timestamp=timestamp)


def _parse_recorded_call(call: JsonObject, result: object) -> ToolResult:
    function = call["function"]
    arguments = to_tool_arguments(_decode_json(function["arguments"]))
    parsed = ToolResult(tool=function["name"], arguments=arguments)
    return parsed if result is None else _apply_result(parsed, result)


def _apply_result(call: ToolResult, result: object) -> ToolResult:
    fields = _decode_json(result)
    if not isinstance(fields, dict):
        call.output = flatten_content(result)
        return call
    fields.pop("wikitool", None)
    call.failed = bool(fields.get("error") or fields.get("exit_code"))
    if call.tool == "read_file" and "content" in fields:
        call.output = re.sub(r"(?m)^ *\d+\|", "", flatten_content(fields["content"]))
    elif "output" in fields or call.failed:
        call.output = flatten_content(fields.get("output") or fields.get("error") or "")
    else:
        call.output = json.dumps(fields, ensure_ascii=False)
    return call


def _decode_json(value: object) -> object:
    """Decode the JSON at the start of `value`, to which Hermes may have appended a warning."""
    try:
        return json.JSONDecoder().raw_decode(value)[0] if isinstance(value, str) else value
    except ValueError:
        return value
