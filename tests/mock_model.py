"""A scripted model on loopback that implements the APIs of Anthropic, OpenAI and Gemini."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

FILL_CONTEXT = "fill the context"
END_TURN = "end the turn"
SUMMARY = "<summary><state_snapshot>\n## Objective\nSo far.</state_snapshot></summary>"
SUMMARY_REQUEST_PHRASES = (
    "create a detailed summary",
    "CHECKPOINT COMPACTION",
    "You MUST summarize",
)
NO_LOOP_RESPONSE = '{"unproductive_state_analysis": "", "unproductive_state_confidence": 0}'


class ToolCall(NamedTuple):
    name: str
    arguments: dict


class RunUntil(NamedTuple):
    """Shell `commands` that run in order until a request contains `phrase`."""

    phrase: str
    commands: list


class SubAgentScript(NamedTuple):
    """Commands for a concurrent sub-agent, whose requests contain `marker`."""

    marker: str
    commands: list


class MockModel:
    """Responds with the tool calls of `script` in order, and records every request.

    A string in the script is a shell command, which `build_shell_call` converts to a ToolCall.
    """

    def __init__(self, script, build_shell_call):
        self.script = [step for step in script if not isinstance(step, SubAgentScript)]
        self.sub_agent_scripts = [step for step in script if isinstance(step, SubAgentScript)]
        self.build_shell_call = build_shell_call
        self.requests = []
        self.is_context_full = False
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler)
        self.server.model = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def has_received(self, text):
        return any(text in request for request in self.requests)

    def get_conversation(self):
        """Return the messages of the last request, without instructions and tools, as JSON."""
        request = json.loads(self.requests[-1])
        turns = request.get("messages") or request.get("input") or request["contents"]
        return json.dumps(turns[1:])

    def build_response(self, path, request):
        if "count" in path.lower():
            return "application/json", '{"input_tokens": 100, "totalTokens": 100}'
        if ":generateContent" in path:
            # After 30 turns Gemini CLI asks the model itself whether it is looping.
            text = NO_LOOP_RESPONSE if "unproductive_state" in request else SUMMARY
            return "application/json", json.dumps(build_gemini_events(None, text, False)[0])
        build_events = get_event_builder(path)
        has_tools = '"tools"' in request or "additional_tools" in request
        if not has_tools or any(phrase in request for phrase in SUMMARY_REQUEST_PHRASES):
            self.is_context_full = False
            return format_event_stream(build_events(None, SUMMARY, False))
        self.requests.append(request)
        for marker, commands in self.sub_agent_scripts:
            if marker in request:
                tool_call = self.build_shell_call(commands.pop(0)) if commands else None
                return format_event_stream(build_events(tool_call, "Done.", False))
        tool_call = self.pop_tool_call()
        events = build_events(tool_call, "Done.", self.is_context_full)
        if tool_call is None:
            self.is_context_full = False
        return format_event_stream(events)

    def pop_tool_call(self):
        if self.script and isinstance(self.script[0], RunUntil):
            until = self.script[0]
            if until.commands and not self.has_received(until.phrase):
                return self.build_shell_call(until.commands.pop(0))
            self.script.pop(0)
        if self.script[:1] == [FILL_CONTEXT]:
            self.script.pop(0)
            self.is_context_full = True
        step = self.script.pop(0) if self.script else END_TURN
        if step == END_TURN:
            return None
        return self.build_shell_call(step) if isinstance(step, str) else step


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        content_type, body = self.server.model.build_response(self.path, request)
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def get_event_builder(path):
    if "/messages" in path:
        return build_anthropic_events
    return build_openai_events if "/responses" in path else build_gemini_events


def format_event_stream(events):
    lines = []
    for event in events:
        if "type" in event:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {json.dumps(event)}\n\n")
    return "text/event-stream", "".join(lines)


def generate_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def build_anthropic_events(tool_call, text, is_context_full):
    usage = {"input_tokens": 190_000 if is_context_full else 100, "output_tokens": 10}
    message = {"id": generate_id("msg"), "type": "message", "role": "assistant", "content": []}
    message |= {"model": "claude-sonnet-4-6", "usage": usage}
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": text}
    if tool_call:
        block = {"type": "tool_use", "id": generate_id("call"), "name": tool_call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(tool_call.arguments)}
    stop = {"stop_reason": "tool_use" if tool_call else "end_turn"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def build_openai_events(tool_call, text, is_context_full):
    content = [{"type": "output_text", "text": text}]
    item = {"type": "message", "role": "assistant", "content": content}
    if tool_call:
        item = {"type": "function_call", "name": tool_call.name, "call_id": generate_id("call")}
        item["arguments"] = json.dumps(tool_call.arguments)
    token_count = 950_000 if is_context_full else 100
    response = {"id": generate_id("resp")}
    usage = {"input_tokens": token_count, "output_tokens": 10, "total_tokens": token_count + 10}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def build_gemini_events(tool_call, text, is_context_full):
    part = {"text": text}
    if tool_call:
        part = {"functionCall": {"name": tool_call.name, "args": tool_call.arguments}}
    token_count = 950_000 if is_context_full else 100
    usage = {
        "promptTokenCount": token_count,
        "candidatesTokenCount": 10,
        "totalTokenCount": token_count + 10,
    }
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": usage}]
