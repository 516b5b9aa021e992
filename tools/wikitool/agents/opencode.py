"""The adapter for opencode 1 and 2, which have no hook commands: a generated plugin runs them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from wikitool.agents.adapter import (
    AgentSession,
    PluginAdapter,
    ToolResult,
    TranscriptEvent,
    build_session_event,
    is_typed_by_user,
    parse_tool_call,
    to_tool_arguments,
)
from wikitool.agents.project import AgentProject
from wikitool.agents.tool_output import flatten_content
from wikitool.core.text import JsonObject

_PLUGIN_HEADER = """\
// Written by `wikitool hooks install`; `wikitool hooks remove` undoes it.
import { spawn } from "node:child_process"

const settings = """
_PLUGIN_BODY = """

// Runs one event's hook on a payload. Exit code 2 denies, and any other failure only warns.
function run(event, payload) {
  const { command, timeout } = settings.hooks[event][0].hooks[0]
  return new Promise((resolve) => {
    const hook = spawn("/bin/sh", ["-c", command], { cwd: payload.cwd })
    const timer = setTimeout(() => fail("wikitool: its hook did not answer in time"), timeout)
    const fail = (problem) => {
      hook.kill()
      resolve({ deny: problem, say: problem })
    }
    let output = ""
    let errors = ""
    hook.stdout.setEncoding("utf8").on("data", (text) => (output += text))
    hook.stderr.setEncoding("utf8").on("data", (text) => (errors += text))
    hook.on("error", (error) => fail(`wikitool: its hook cannot run (${error.message})`))
    hook.on("close", (code) => {
      clearTimeout(timer)
      if (code === 2) return resolve({ deny: errors })
      resolve(code === 0 ? JSON.parse(output || "{}") : { say: errors })
    })
    hook.stdin.on("error", () => {})
    hook.stdin.end(JSON.stringify({ hook_event_name: event, ...payload }))
  })
}

// What both plugin APIs share. getParent(id) resolves to the id of a session's parent, if any.
function createBridge(directory, getParent) {
  const roots = new Map() // for each session, the one that a person started
  const unsaid = new Map() // for each session, text that waits for a tool's next answer
  let reported = Promise.resolve() // opencode does not wait for what is sent on an event

  async function rootOf(id) {
    if (!roots.has(id)) {
      const parent = await getParent(id)
      roots.set(id, parent ? await rootOf(parent) : id)
    }
    return roots.get(id)
  }

  async function send(event, id, fields) {
    const root = await rootOf(id)
    const whose = { session_id: root, agent_id: root === id ? "" : id }
    const answer = await run(event, { cwd: directory, ...whose, ...fields })
    if (answer.say) unsaid.set(id, `${unsaid.get(id) ?? ""}\\n\\n${answer.say}`)
    return answer
  }

  function enqueueEvent(...event) {
    reported = reported.then(() => send(...event)).catch(() => {})
  }

  async function authorizeCall(id, call, abortSession) {
    await reported
    const answer = await send("Before", id, call)
    if (answer.end) abortSession().catch(() => {})
    if (answer.deny) throw new Error(answer.deny)
  }

  function popPendingText(id) {
    const text = unsaid.get(id) ?? ""
    unsaid.delete(id)
    return text
  }

  return { roots, rootOf, send, enqueueEvent, authorizeCall, popPendingText }
}

// The entry point of opencode 1.
async function server({ client, directory }) {
  const getParent = async (id) => (await client.session.get({ path: { id } })).data?.parentID
  const bridge = createBridge(directory, getParent)
  const running = new Set() // the calls that were let through and have not answered

  return {
    "chat.message": async ({ sessionID }, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      await bridge.send("Prompt", sessionID, { prompt: typed.map((part) => part.text) })
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (!sessionID) return
      env.WIKITOOL_OPENCODE_ROOT = await bridge.rootOf(sessionID)
      env.WIKITOOL_OPENCODE_SESSION = sessionID
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const abortSession = () => client.session.abort({ path: { id: sessionID } })
      await bridge.authorizeCall(sessionID, { tool_name: tool, tool_input: args }, abortSession)
      running.add(callID)
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      running.delete(callID)
      const call = { tool_name: tool, tool_input: args }
      await bridge.send("After", sessionID, { ...call, tool_response: result })
      if (typeof result?.output === "string") result.output += bridge.popPendingText(sessionID)
    },
    event: async ({ event: { type, properties } }) => {
      const { part, sessionID } = properties
      if (type === "session.compacted") {
        bridge.enqueueEvent("Session", sessionID, { source: "compact" })
      }
      if (part?.state?.status === "error" && running.delete(part.callID)) {
        const call = { tool_name: part.tool, tool_input: part.state.input }
        bridge.enqueueEvent("After", part.sessionID, { ...call, tool_response: part.state })
      }
    },
  }
}

// The entry point of opencode 2.
async function setup({ location, session, tool, shell, event }) {
  if (!tool?.hook) return // opencode 1 may call this too, with a context that has no tool hooks
  const getParent = async (sessionID) => (await session.get({ sessionID })).parentID
  const bridge = createBridge(location.directory, getParent)
  const runningCalls = new Map() // call id to session id

  await tool.hook("execute.before", async ({ tool, sessionID, id, input }) => {
    const abortSession = () => session.interrupt({ sessionID })
    await bridge.authorizeCall(sessionID, { tool_name: tool, tool_input: input }, abortSession)
    runningCalls.set(id, sessionID)
  })
  await tool.hook("execute.after", async (call) => {
    const { tool, sessionID, id, input, result, error } = call
    runningCalls.delete(id)
    const { content = result?.output, metadata } = result ?? {}
    const tool_response = error ? { error: error.message } : { content, metadata }
    await bridge.send("After", sessionID, { tool_name: tool, tool_input: input, tool_response })
    // The model does not see the content of a call that a script made.
    if (!Array.isArray(content) || call.codemode) return
    const text = bridge.popPendingText(sessionID)
    if (text) call.result = { ...result, content: [...content, { type: "text", text }] }
  })
  // This hook has no session id, so the shell gets the root of each session with a running call.
  await shell.hook("create.before", ({ env }) => {
    const pairs = [...runningCalls.values()].map((id) => `${id}=${bridge.roots.get(id)}`)
    env.WIKITOOL_OPENCODE_ROOTS = pairs.join(" ")
  })
  await session.hook("prompt", async ({ sessionID, prompt, metadata }) => {
    if (metadata?.sessionOrigin) return // sent by the agent of a session
    await bridge.send("Prompt", sessionID, { prompt: prompt.text }).catch(() => {})
  })

  const subscription = new AbortController()
  async function forwardCompactions() {
    for await (const { type, data } of event.subscribe({ signal: subscription.signal })) {
      if (type === "session.compaction.ended" && bridge.roots.has(data.sessionID)) {
        bridge.enqueueEvent("Session", data.sessionID, { source: "compact" })
      }
    }
  }
  forwardCompactions().catch(() => {})
  return () => subscription.abort()
}

export default { id: "wikitool", server, setup }
"""

_DISABLING_VARIABLES = (
    "OPENCODE_PURE",
    "OPENCODE_DISABLE_PROJECT_CONFIG",
    "OPENCODE_CONFIG_PROJECT_DISABLE",
)


class Opencode(PluginAdapter):
    """Never prompts for approval, because a plugin cannot open a prompt before a call."""

    name = "opencode"
    executable = "opencode"
    job_command = "opencode run {prompt}"
    minimum_versions = ((1, 19, 6), (2, 2, 5))
    markers = ("OPENCODE", "OPENCODE_PID")
    run_variable = "WIKITOOL_OPENCODE_ROOT"
    thread_variable = "WIKITOOL_OPENCODE_SESSION"
    directory_argument = "workdir"
    plugin_header = _PLUGIN_HEADER
    plugin_body = _PLUGIN_BODY
    plugin_indent = 2
    settings_path = ".opencode/plugins/wikitool.js"
    timeout = 30_000
    trust_step = "restart it in this directory or below; never pass --pure"
    missing_hooks_cause = (
        "it was started with --pure, outside this directory, or before they were installed"
    )

    def get_shell_session(self) -> AgentSession | None:
        session_id = os.environ.get("OPENCODE_SESSION_ID")  # set by opencode 2
        if not session_id or self.run_variable in os.environ:
            return super().get_shell_session()
        pairs = os.environ.get("WIKITOOL_OPENCODE_ROOTS", "").split()
        root_id = dict(pair.partition("=")[::2] for pair in pairs).get(session_id, session_id)
        return AgentSession(run=root_id, agent="" if root_id == session_id else session_id)

    def parse_tool_result(self, payload: JsonObject) -> ToolResult:
        response = to_tool_arguments(payload.get("tool_response"))
        return _apply_result(parse_tool_call(payload), response)

    def has_user_answer(self, payload: JsonObject) -> bool:
        metadata = to_tool_arguments(payload.get("tool_response")).get("metadata") or {}
        return bool(flatten_content(metadata.get("answers")).strip())

    def build_deny_response(self, reason: str, *, end_run: bool) -> JsonObject:
        return {"deny": reason, "end": end_run}

    def find_problems(self, project: AgentProject) -> Iterator[str]:
        yield from super().find_problems(project)
        for variable in _DISABLING_VARIABLES:
            if os.environ.get(variable, "").lower() in ("1", "true"):
                yield f"disabled by {variable}"
        for file in _list_config_files(project):
            plugins = project.read_json(file).get("plugins")
            for entry in ("-wikitool", "-*"):
                if isinstance(plugins, list) and entry in plugins:
                    yield f'disabled by "{entry}" under plugins in {file}'

    def is_transcript_start(self, record: JsonObject) -> bool:
        """Whether `record` is the output of `opencode export`; live sessions are in a database."""
        return {"info", "messages"} <= record.keys()

    def parse_transcript(self, records: Iterable[JsonObject]) -> Iterator[TranscriptEvent]:
        for record in records:
            yield build_session_event(record["info"]["id"], record["info"].get("parentID"))
            for message in record["messages"]:
                if "parts" in message:
                    yield from _parse_v1_message(message["info"], message["parts"])
                else:
                    yield from _parse_v2_message(message)


def _list_config_files(project: AgentProject) -> list[Path]:
    directories = [project.get_user_directory("XDG_CONFIG_HOME", ".config") / "opencode"]
    for directory in (project.root, *project.root.parents):
        directories += [directory, directory / ".opencode"]
    names = ("opencode.json", "opencode.jsonc")
    return [directory / name for directory in directories for name in names]


def _parse_v2_message(message: JsonObject) -> Iterator[TranscriptEvent]:
    timestamp = message["time"]["created"] / 1000
    match message:
        case {"type": "assistant", "content": parts}:
            tool_parts = [part for part in parts if part["type"] == "tool"]
            calls = [_parse_tool_part(part | {"tool": part["name"]}) for part in tool_parts]
            usage = message.get("tokens", {})
            token_count = sum(usage.get(key, 0) for key in ("input", "output", "reasoning"))
            token_count += sum(usage.get("cache", {}).values())
            if calls:
                yield TranscriptEvent(timestamp=timestamp, calls=calls, tokens=token_count)
        case {"type": "compaction", "status": "completed"}:
            yield TranscriptEvent(kind="compaction", timestamp=timestamp)
        case {"type": "user", "text": text} if is_typed_by_user(text):
            if "sessionOrigin" not in message.get("metadata", {}):
                yield TranscriptEvent(kind="user", timestamp=timestamp)


def _parse_v1_message(info: JsonObject, parts: list[JsonObject]) -> Iterator[TranscriptEvent]:
    timestamp = info.get("time", {}).get("created", 0) / 1000
    tool_parts = [part for part in parts if part["type"] == "tool"]
    user_texts = [part.get("text") for part in parts if not part.get("synthetic")]
    if tool_parts:
        calls = list(map(_parse_tool_part, tool_parts))
        yield TranscriptEvent(
            timestamp=timestamp, calls=calls, tokens=info.get("tokens", {}).get("total", 0)
        )
    elif any(part["type"] == "compaction" for part in parts):
        yield TranscriptEvent(kind="compaction", timestamp=timestamp)
    elif info["role"] == "user" and is_typed_by_user(user_texts):
        yield TranscriptEvent(kind="user", timestamp=timestamp)


def _parse_tool_part(part: JsonObject) -> ToolResult:
    call = ToolResult(tool=part["tool"], arguments=to_tool_arguments(part["state"].get("input")))
    return _apply_result(call, part["state"])


def _apply_result(call: ToolResult, result: JsonObject) -> ToolResult:
    metadata = result.get("metadata") or {}
    display = metadata.get("display") or {}
    if "error" in result:
        call.output, call.failed = flatten_content(result["error"]), True
    elif "text" in display:  # the file content without line numbers
        call.output = flatten_content(display["text"])
    elif "output" in result or "content" in result:
        output = _strip_hook_messages(result.get("output") or result.get("content"))
        call.output = "" if output.rstrip() == "(no output)" else output
        call.failed = metadata.get("exit", 0) != 0
    return call


def _strip_hook_messages(output: object) -> str:
    """Remove the notice or recall that the plugin appended to a recorded result."""
    text = flatten_content(output)
    return text.partition("\n\nwikitool notice")[0].partition("\n\nwikitool recall")[0]
