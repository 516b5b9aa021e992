"""The run that a hook payload belongs to, and the state that one hook call leaves for the next."""

import time
from functools import cached_property

from wikitool.agents.adapter import AgentAdapter
from wikitool.agents.registry import get_current_job, resolve_run_name
from wikitool.agents.tool_calls import get_patch_argument, get_scheduled_prompt, get_shell_command
from wikitool.agents.tool_output import flatten_content
from wikitool.core.config import Settings, load_settings
from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths
from wikitool.core.text import JsonObject, escape_unprintable, hash_values
from wikitool.runs.fingerprint import build_failure_outcome
from wikitool.runs.model import Call, RunEventType
from wikitool.runs.recall import build_recall, format_recall
from wikitool.runs.rejections import pop_rejection_notices
from wikitool.runs.tracker import Run
from wikitool.storage.state_keys import (
    CURRENT_RUN,
    DEFERRED_CALL,
    DELEGATION,
    HOOK_HANDOFF,
    HOOK_HEARTBEAT,
    JOB_TRANSCRIPTS,
    OUTSTANDING_CALL,
    PROMPTED_COMMAND,
    RUNNING_COMMAND,
    SCHEDULED_PROMPT,
    TRANSCRIPT_POSITION,
    Delegation,
    OutstandingCall,
)
from wikitool.storage.state_store import StateStore

_LOCK_TIMEOUT_SECONDS = 5  # well below the agent CLIs' hook timeout
_EPSILON_SECONDS = 0.001
_ALL_RUNS = ""  # the scope of a durable schedule, which also fires in later sessions


class HookRunState:
    """Reads and updates the stored state of the run that sent `payload`."""

    def __init__(self, adapter: AgentAdapter, payload: JsonObject, wiki_paths: WikiPaths) -> None:
        self.warnings: list[str] = []
        self._adapter = adapter
        self._payload = payload
        self._wiki_paths = wiki_paths

    @cached_property
    def run(self) -> Run:
        """The run, opened lazily so that a push is denied even if the state store is locked."""
        store = StateStore(self._wiki_paths, _LOCK_TIMEOUT_SECONDS)
        if store.warning:
            self.warnings.append(f"wikitool: {store.warning}")
        session = self._adapter.get_session(self._payload)
        name = resolve_run_name(session)
        agent = session.agent or self._get_delegated_agent(store, name)
        if get_current_job():
            self._record_transcript(store, name)
        return Run(store, name, agent, self._load_pinned_settings)

    def finish_previous_calls(self, call: Call) -> None:
        """Close the calls before `call` for which no "after" event arrived."""
        run, store = self.run, self.run.store
        with run as tracker:
            # An approval covers one call. If no command consumed it, the user declined.
            if command_hash := PROMPTED_COMMAND.pop(store, run.key):
                HOOK_HANDOFF.delete(store, command_hash)
            # Codex sends no event after a patch that fails to apply.
            if unanswered := OUTSTANDING_CALL.pop(store, run.key):
                signature = unanswered.signature
                patch = Call(
                    is_native_tool=True,
                    label=unanswered.label,
                    signature=signature,
                    normalized_signature=signature,
                )
                tracker.record_outcome(
                    patch,
                    build_failure_outcome(unanswered.label, call.timestamp - _EPSILON_SECONDS),
                )

    def start_call(self, call: Call, arguments: JsonObject) -> None:
        """Record that `call` was allowed."""
        run, store, adapter = self.run, self.run.store, self._adapter
        with run as tracker:
            if call_id := self._payload.get("tool_use_id"):
                tracker.seen.put([hash_values("call", call_id)], 0)
            # These tell a wikitool command in a script that hooks are active, and for which run.
            HOOK_HEARTBEAT.put(store, True, run.name)
            if not adapter.has_session_variables:
                CURRENT_RUN.put(store, run.name)
            if prompt := get_scheduled_prompt(call.tool, arguments):
                scope = _ALL_RUNS if arguments.get("durable") else run.name
                SCHEDULED_PROMPT.put(store, True, _hash_prompt(prompt), scope)
            if get_patch_argument(arguments):
                patch = OutstandingCall(label=call.label, signature=call.signature)
                OUTSTANDING_CALL.put(store, patch, run.key)
            elif call.tool == adapter.delegating_tool:
                self._update_delegation_count(+1)
            elif not adapter.has_session_variables and get_shell_command(arguments):
                RUNNING_COMMAND.put(store, call.signature, adapter.name)

    def is_scheduled_prompt(self) -> bool:
        """Whether the agent scheduled the payload's `prompt`; no payload field shows this."""
        prompt_hash = _hash_prompt(flatten_content(self._payload.get("prompt")))
        return any(
            SCHEDULED_PROMPT.get(self.run.store, prompt_hash, scope)
            for scope in (self.run.name, _ALL_RUNS)
        )

    def was_started(self, call_id: object) -> bool:
        return bool(self.run.tracker.seen.get([hash_values("call", call_id)]))

    def finish_call(self, call: Call) -> None:
        """Record that `call` has returned."""
        store, adapter = self.run.store, self._adapter
        OUTSTANDING_CALL.delete(store, self.run.key)
        if call.tool == adapter.delegating_tool:
            self._update_delegation_count(-1)
        elif RUNNING_COMMAND.get(store, adapter.name) == call.signature:
            RUNNING_COMMAND.delete(store, adapter.name)

    def was_counted_by_cli(self, call: Call) -> bool:
        """Whether the CLI handled a deferred `call`. After a usage error, the hook counts it."""
        deferred_call = DEFERRED_CALL.pop(self.run.store, call.signature, self.run.key)
        if deferred_call is None:
            return False
        return deferred_call.is_exempt or deferred_call.call_count != self.run.tracker.state.calls

    def pop_rejections(self) -> list[str]:
        """Return the rejections that were not yet reported to this run."""
        rejections = pop_rejection_notices(self.run.store, self.run.name)
        return [escape_unprintable(f"wikitool: {rejection}") for rejection in rejections]

    def end_delegations(self) -> None:
        DELEGATION.delete(self.run.store, self.run.name)

    def scan_transcript(self) -> str:
        """Read the transcript's new lines. Return the recall text if they show a compaction."""
        run, path = self.run, self._adapter.get_compaction_transcript(self._payload)
        if run.agent or not path:
            return ""
        offset = TRANSCRIPT_POSITION.get(run.store, path, run.key) or 0
        is_compacted = False
        try:
            with open(path, "rb") as file:
                file.seek(offset)
                while (line := file.readline()).endswith(b"\n"):
                    offset += len(line)
                    if self._adapter.is_compaction(line):
                        is_compacted = True
        except OSError, ValueError:
            pass  # the transcript does not exist yet, or has a line that is not JSON
        TRANSCRIPT_POSITION.put(run.store, offset, path, run.key)
        return self.record_compaction() if is_compacted else ""

    def record_compaction(self) -> str:
        """Record a context compaction, and return the recall text for the model."""
        with self.run as tracker:
            tracker.record_event(RunEventType.COMPACTION, time.time())
            recall = format_recall(build_recall(self.run))
        header = "wikitool recall: your context was compacted; this is what you had."
        return f"{header} {tracker.format_counters()}.\n{recall}"

    def _record_transcript(self, store: StateStore, run_name: str) -> None:
        """The job's runner counts the run's tokens in these files."""
        payload = self._payload
        path = self._adapter.get_compaction_transcript(payload) or payload.get("transcript_path")
        with store:
            paths = JOB_TRANSCRIPTS.get(store, run_name) or []
            if path and isinstance(path, str) and path not in paths:
                JOB_TRANSCRIPTS.put(store, [*paths, path], run_name)

    def _get_delegated_agent(self, store: StateStore, name: str) -> str:
        """Return the active sub-agent, for an agent CLI whose payloads carry no agent id."""
        delegating_tool = self._adapter.delegating_tool
        is_parent_call = self._payload.get("tool_name") in (None, delegating_tool)
        if not delegating_tool or is_parent_call:
            return ""
        delegation = DELEGATION.get(store, name)
        return delegation.agent if delegation else ""

    def _update_delegation_count(self, delta: int) -> None:
        """Concurrent sub-agents are indistinguishable, so they share one agent id."""
        run = self.run
        with run as tracker:
            initial = Delegation(agent=f"sub-agent-{tracker.state.calls + 1}", active_count=0)
            delegation = DELEGATION.pop(run.store, run.name) or initial
            delegation.active_count += delta
            if delegation.active_count > 0:
                DELEGATION.put(run.store, delegation, run.name)

    def _load_pinned_settings(self) -> JsonObject:
        try:
            return load_settings(self._wiki_paths).get_pinned_settings()
        except CommandError as error:
            self.warnings.append(f"wikitool: this run has the default limits. {error.reason}")
            return Settings().get_pinned_settings()


def _hash_prompt(prompt: str) -> int:
    return hash_values("prompt", *prompt.split())
