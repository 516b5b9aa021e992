"""The handlers of hook events, shared by all agent CLIs."""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial

from wikitool.agents.adapter import AgentAdapter, HookEventKind, to_tool_arguments
from wikitool.agents.registry import get_adapter, get_current_job, list_hook_files
from wikitool.agents.tool_calls import (
    analyze_tool_result,
    build_tool_call,
    get_shell_command,
    is_question_tool,
)
from wikitool.agents.tool_output import flatten_content
from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.paths import WikiPaths, find_wiki_paths
from wikitool.core.text import JsonObject, format_label
from wikitool.gates.budget import check_budget, record_call_outcome
from wikitool.hooks.launcher import list_risky_words
from wikitool.hooks.protected_files import check_written_files, needs_shell_check
from wikitool.hooks.run_state import HookRunState
from wikitool.hooks.shell_guard import ShellCall
from wikitool.runs.baseline import record_baseline
from wikitool.runs.fingerprint import build_failure_outcome
from wikitool.runs.model import Call, EscalationLevel, RunEventType

_SCHEDULED_PROMPT_WARNING = (
    "wikitool: the agent scheduled a prompt with this text, so it does not clear the rung `ask`. "
    "A user's message with any other text does."
)


class HookEvent:
    """One hook payload. Each `handle_*` method returns the response for the agent CLI."""

    def __init__(
        self, adapter: AgentAdapter, payload: JsonObject, wiki_paths: WikiPaths, start_time: float
    ) -> None:
        self.is_screened = False  # known not to push, write a protected file or approve
        self._adapter = adapter
        self._payload = payload
        self._wiki_paths = wiki_paths
        self._start_time = start_time
        self._state = HookRunState(adapter, payload, wiki_paths)

    def handle_before_call(self) -> JsonObject:
        arguments = to_tool_arguments(self._payload.get("tool_input"))
        call = build_tool_call(self._payload["tool_name"], arguments, self._start_time)
        try:
            return self._authorize_call(call, arguments) or self._build_response()
        except GateRefusal as refusal:
            if "rung" not in refusal.details:
                self._record_denial(call, refusal)
            end_run = refusal.details.get("rung") == EscalationLevel.ABORT
            return self._adapter.build_deny_response(f"wikitool: {refusal}", end_run=end_run)

    def handle_after_call(self) -> JsonObject:
        result = self._adapter.parse_tool_result(self._payload)
        run = self._state.run
        if is_question_tool(result.tool) and self._adapter.has_user_answer(self._payload):
            run.broadcast_event(RunEventType.USER)
            return {}
        call = build_tool_call(result.tool, result.arguments, self._start_time)
        with run:
            recall = self._state.scan_transcript()
            self._state.finish_call(call)
            is_counted = self._state.was_counted_by_cli(call)
            rejections = self._state.pop_rejections()
        if is_counted:
            return self._build_response(recall, *rejections)
        now = time.time()
        outcome = analyze_tool_result(
            call,
            result.arguments,
            result.output,
            failed=result.failed,
            at=now,
            previous_content=result.previous_content,
        )
        notice = record_call_outcome(
            self._wiki_paths, run, call, outcome, cwd=self._get_call_directory(result.arguments)
        )
        return self._build_response(recall, *rejections, notice)

    def handle_batch_end(self) -> JsonObject:
        """Count calls that failed before any hook ran, such as an edit that did not match."""
        run = self._state.run
        with run:
            unreported_calls = list(filter(self._is_unreported, self._payload["tool_calls"]))
        notice = ""
        for entry in unreported_calls:
            notice = self._record_failure(entry)
        with run as tracker:
            tracker.record_event(RunEventType.BATCH_END, time.time(), record=False)
        if notice and tracker.state.level == EscalationLevel.ABORT:
            return {"continue": False, "stopReason": notice}
        return self._build_response(notice)

    def handle_prompt(self) -> JsonObject:
        run = self._state.run
        if run.agent:
            return {}  # a sub-agent's prompt comes from its parent, not from the user
        self._record_baseline()  # some agent CLIs have no session-start hook
        with run:
            recall = self._state.scan_transcript()
            if self._state.is_scheduled_prompt():
                if run.tracker.state.level is EscalationLevel.ASK:
                    self._state.warnings.append(_SCHEDULED_PROMPT_WARNING)
            elif self._adapter.is_from_user(self._payload):
                self._state.end_delegations()
                if not get_current_job():  # a job's prompts come from its command
                    run.broadcast_event(RunEventType.USER)
        return self._build_response(recall)

    def handle_session_start(self) -> JsonObject:
        if self._payload.get("source") == "compact":
            return self._build_response(self._state.record_compaction())
        if not self._payload.get("session_id"):
            return {}
        self._record_baseline()
        return self._build_response()

    def handle_config_change(self) -> JsonObject:
        if not self._adapter.disables_hooks(self._payload, self._wiki_paths):
            return {}
        reason = "wikitool: its hooks stay on until this session ends"
        return {"decision": "block", "reason": reason}

    def _record_baseline(self) -> None:
        """A run that has made a call, as before an upgrade, may already have changed files."""
        run = self._state.run
        with run as tracker:
            has_calls = tracker.state.calls > 0
        if not has_calls:
            record_baseline(self._wiki_paths, run.store, run.name, is_run_start=True)

    def _authorize_call(self, call: Call, arguments: JsonObject) -> JsonObject:
        """Raise `GateRefusal`, or return the approval prompt if `call` needs one."""
        shell_call = self._screen_call(call, arguments)
        self.is_screened = not (shell_call and shell_call.needs_approval)
        is_sample = not self._payload.get("session_id")
        is_nested_call = self._payload.get("parent_tool_use_id")
        if is_sample or is_nested_call:
            return {}
        run = self._state.run
        self._state.finish_previous_calls(call)
        start_call = partial(self._state.start_call, call, arguments)
        prompt = {}
        if shell_call and shell_call.command_lines:
            prompt = shell_call.defer_to_cli(run, call, self._adapter)
            start_call()
        elif is_question_tool(call.tool):
            start_call()
        else:
            check_budget(
                self._wiki_paths, run, call, self._get_call_directory(arguments), then=start_call
            )
        return prompt

    def _screen_call(self, call: Call, arguments: JsonObject) -> ShellCall | None:
        """Refuse a forbidden call. Return the parsed script, if the check needed parsing."""
        directory = self._get_call_directory(arguments)
        script = get_shell_command(arguments)
        if script is None:
            check_written_files(call, arguments, directory)
        elif needs_shell_check(script, directory):
            return ShellCall(script, directory, self._wiki_paths)
        return None

    def _get_call_directory(self, arguments: JsonObject) -> str:
        base_directory = self._payload.get("cwd") or self._wiki_paths.root
        return os.path.join(base_directory, arguments.get(self._adapter.directory_argument) or "")

    def _is_unreported(self, entry: JsonObject) -> bool:
        was_allowed = self._state.was_started(entry.get("tool_use_id"))
        was_denied = flatten_content(entry.get("tool_response")).startswith("PreToolUse")
        return not (was_allowed or was_denied)

    def _record_failure(self, entry: JsonObject) -> str:
        run, arguments = self._state.run, to_tool_arguments(entry.get("tool_input"))
        call = build_tool_call(entry["tool_name"], arguments, self._start_time)
        try:
            check_budget(self._wiki_paths, run, call)
        except GateRefusal as refusal:
            return f"wikitool: {refusal}"
        output = flatten_content(entry.get("tool_response"))
        outcome = analyze_tool_result(call, arguments, output, failed=True, at=time.time())
        return record_call_outcome(self._wiki_paths, run, call, outcome)

    def _record_denial(self, call: Call, refusal: GateRefusal) -> None:
        """Count a denied call as a step without progress. A failure here keeps the denial."""
        if not self._payload.get("session_id"):
            return
        try:
            run, now = self._state.run, time.time()
            with run as tracker:
                tracker.append_journal(
                    "refusal", now, call.label, gate=refusal.gate, reason=refusal.reason
                )
            check_budget(self._wiki_paths, run, call)
            record_call_outcome(
                self._wiki_paths, run, call, build_failure_outcome(refusal.gate, time.time())
            )
        except GateRefusal as budget_refusal:
            refusal.next_step, refusal.details = budget_refusal.next_step, budget_refusal.details
        except Exception as error:
            print(f"wikitool: the denial was not recorded: {error}", file=sys.stderr)

    def _build_response(self, *messages: str) -> JsonObject:
        text = "\n".join(filter(None, messages))
        warning = " ".join(self._state.warnings)
        return self._adapter.build_message_response(self._payload["hook_event_name"], text, warning)


_EVENT_HANDLERS: dict[HookEventKind, Callable[[HookEvent], JsonObject]] = {
    "before": HookEvent.handle_before_call,
    "after": HookEvent.handle_after_call,
    "batch": HookEvent.handle_batch_end,
    "prompt": HookEvent.handle_prompt,
    "session": HookEvent.handle_session_start,
    "config": HookEvent.handle_config_change,
}


def handle_hook_payload(
    adapter_name: str, raw_payload: bytes, start_time: float, *, is_before_call: bool
) -> JsonObject:
    """Return the response to a hook payload. On an internal error, deny only a risky call."""
    adapter = get_adapter(get_adapter(adapter_name).get_sender_name())
    event = None
    try:
        payload = json.loads(raw_payload)
        kind = adapter.events.get(payload["hook_event_name"])
        is_before_call = kind == "before"
        wiki_paths = _find_project_paths(payload, adapter)
        if kind is None or wiki_paths is None:
            return {}
        if adapter.name != adapter_name and list_hook_files(wiki_paths, adapter):
            return {}  # the sender's own hook handles this event
        event = HookEvent(adapter, payload, wiki_paths, start_time)
        return _EVENT_HANDLERS[kind](event)
    except Exception as error:
        cause = error.reason if isinstance(error, CommandError) else repr(error)
        error_message = format_label(f"wikitool: the hook failed ({cause})", 300)
        error_message += ". The user should run `wikitool hooks check`."
        if is_before_call and _is_risky_call(event, adapter, raw_payload):
            return adapter.build_deny_response(error_message, end_run=False)
        return adapter.build_message_response("", "", error_message)


def _is_risky_call(event: HookEvent | None, adapter: AgentAdapter, raw_payload: bytes) -> bool:
    if event is None:
        return True
    risky_words = list_risky_words(adapter)
    return not event.is_screened and any(word.encode() in raw_payload for word in risky_words)


def _find_project_paths(payload: JsonObject, adapter: AgentAdapter) -> WikiPaths | None:
    """Return the project in which the hook is installed, even after the agent's `cd`."""
    directories = (os.environ.get(adapter.project_variable), payload.get("cwd"), ".")
    candidates = list(filter(None, map(find_wiki_paths, filter(None, directories))))
    for wiki_paths in candidates:
        if os.path.exists(f"{adapter.get_settings_directory(wiki_paths)}/{adapter.settings_path}"):
            return wiki_paths
    return candidates[0] if candidates else None
