"""Parsing of each agent CLI's transcripts and tool output."""

import json

import pytest

from wikitool.agents.registry import get_adapter, list_adapters
from wikitool.agents.tool_output import unwrap_tool_output
from wikitool.api import Watch


def summarize_transcript(program, records):
    """Return (kind, name or agent, calls, tokens) for each event in `records`."""
    matching_names = [
        adapter.name for adapter in list_adapters() if adapter.is_transcript_start(records[0])
    ]
    assert matching_names == [program]
    summary = []
    for event in get_adapter(program).parse_transcript(records):
        calls = [(call.tool, call.output, call.failed) for call in event.calls]
        summary.append((event.kind, event.name or event.agent, calls, event.tokens))
    return summary


def test_copilot_cli_transcript_is_parsed():
    def build_event(kind, agent=None, **data):
        agent_fields = {"agentId": agent} if agent else {}
        return {"type": kind, "data": data, "parentId": None, **agent_fields}

    def build_calls(*ids, agent=None):
        requests = [{"toolCallId": call_id, "name": "bash", "arguments": {}} for call_id in ids]
        return build_event("assistant.message", agent, toolRequests=requests)

    def build_result(call_id, text, agent=None):
        result = {"content": text}
        return build_event(
            "tool.execution_complete", agent, toolCallId=call_id, success=True, result=result
        )

    hook_context = (
        '\n\nTool "bash" succeeded. Additional guidance from postToolUse hooks:\nwikitool'
    )
    records = [
        build_event("session.start", sessionId="s"),
        build_event("user.message", content="Begin."),
        build_event("session.usage_record", usage={"inputTokens": 7, "outputTokens": 3}),
        build_calls("a", "b", "c"),
        build_event("user.message", "sub-agent", content="Help."),
        build_calls("d", agent="sub-agent"),
        build_result("d", "fine\n<shellId: 1 completed with exit code 0>", "sub-agent"),
        build_result("a", f"no\n<shellId: 0 completed with exit code 10>{hook_context}"),
        build_event(
            "tool.execution_complete", toolCallId="b", success=False, error={"message": "gone"}
        ),
        build_event("user.message", content="You have not yet marked the task as complete using"),
        build_event("session.compaction_complete", success=False),
        build_event("session.compaction_complete", success=True),
        build_event("novelty.arrives"),
    ]
    assert summarize_transcript("copilot-cli", records) == [
        ("session", "s", [], 0),
        ("user", "", [], 0),
        ("step", "", [("bash", "no", True), ("bash", "gone", True), ("bash", None, False)], 10),
        ("compaction", "", [], 0),
        ("unknown", "novelty.arrives", [], 0),
        ("step", "sub-agent", [("bash", "fine", False)], 0),
    ]


def test_opencode_2_export_is_parsed():
    def build_message(kind, **fields):
        return {"type": kind, "time": {"created": 1000}, **fields}

    content = [{"type": "text", "text": "no"}]
    state = {"input": {}, "content": content, "metadata": {"exit": 1}}
    tokens = {"input": 5, "output": 2, "cache": {"read": 3}}
    call = {"type": "tool", "name": "shell", "state": state}
    messages = [
        build_message("user", text="Begin."),
        build_message("assistant", content=[*content, call], tokens=tokens),
        build_message("compaction", status="failed"),
        build_message("compaction", status="completed"),
        build_message("user", text="Go on.", metadata={"sessionOrigin": {"sessionID": "s"}}),
    ]
    assert summarize_transcript("opencode", [{"info": {"id": "s"}, "messages": messages}]) == [
        ("session", "s", [], 0),
        ("user", "", [], 0),
        ("step", "", [("shell", "no", True)], 10),
        ("compaction", "", [], 0),
    ]


def test_opencode_1_export_is_parsed():
    def build_message(role, *parts):
        return {"info": {"role": role, "tokens": {"total": 10}}, "parts": list(parts)}

    def build_call(tool, **state):
        return {"type": "tool", "tool": tool, "state": {"input": {}, **state}}

    shell = build_call("bash", output="no\n\nwikitool notice (exact-repeat)", metadata={"exit": 1})
    silent = build_call("bash", output="(no output)", metadata={"exit": 0})
    read = build_call("read", output="1: one", metadata={"display": {"text": "one"}})
    messages = [
        build_message("user", {"type": "text", "text": "Begin."}),
        build_message("assistant", shell, silent),
        build_message("user", {"type": "compaction"}),
        build_message("assistant", {"type": "text", "text": "A summary."}),
        build_message("user", {"type": "text", "text": "Continue.", "synthetic": True}),
        build_message("assistant", read, build_call("edit", error="No match"), build_call("bash")),
    ]
    assert summarize_transcript("opencode", [{"info": {"id": "s"}, "messages": messages}]) == [
        ("session", "s", [], 0),
        ("user", "", [], 0),
        ("step", "", [("bash", "no", True), ("bash", "", False)], 10),
        ("compaction", "", [], 0),
        (
            "step",
            "",
            [("read", "one", False), ("edit", "No match", True), ("bash", None, False)],
            10,
        ),
    ]


def test_gemini_cli_single_document_session_is_replayed(empty_directory):
    result = [{"functionResponse": {"response": {"output": "a"}}}]
    call = {"name": "run_shell_command", "args": {"command": "ls"}, "result": result}
    messages = [{"id": str(number), "type": "gemini", "toolCalls": [call]} for number in range(6)]
    empty_directory.write_files(
        {"chat.json": json.dumps({"sessionId": "s", "messages": messages}, indent=2)}
    )
    (run,) = empty_directory.run_json("replay", "chat.json")["runs"]
    assert (run["run"], run["calls"], run["signal"]) == ("s", 6, "exact-repeat")


@pytest.mark.parametrize(
    ("envelope", "failed"),
    [
        ("Chunk ID: 1\nProcess exited with code 2\nOutput:\nno", True),
        ("Exit code 1\nno", True),
        ("<untrusted_context>\nOutput: no\nExit Code: 1\n</untrusted_context>", True),
        ("<returncode>0</returncode>\n<output>no</output>", False),
        ('{"returncode": 3, "output": "no"}', True),
    ],
)
def test_output_is_extracted_from_envelope(envelope, failed):
    assert unwrap_tool_output(envelope) == ("no", failed)


def test_inverse_patch_is_not_progress():
    journal = []
    watch = Watch(record=journal.append)
    for old, new in ("ab", "ba", "ac"):
        patch = f"*** Begin Patch\n*** Update File: x.md\n-{old}\n+{new}\n*** End Patch"
        watch.report(watch.ask("apply_patch", {"input": patch}), "Done")
    assert [entry["mark"] for entry in journal] == ["n", "s", "n"]
