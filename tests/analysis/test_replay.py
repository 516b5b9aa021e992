"""`replay`, and the recording formats that it reads."""

import json
import lzma

import pytest

from scenarios import build_trajectory, shell_call


def format_recording(name, *steps):
    return json.dumps(build_trajectory(*steps) | {"session_id": name}) + "\n"


@pytest.fixture
def recordings(empty_directory):
    """The directory `runs`, with valid and invalid recordings in each file format."""
    loop = build_trajectory(*[shell_call("ls", "a")] * 9)
    lines = (
        format_recording("one", shell_call("ls", "a"))
        + "{broken\n\n"
        + '{"steps": [7]}\n'
        + format_recording("two")
        + '{"steps": [{"sou'
    )
    empty_directory.write_files(
        {
            "runs/a.json": "\ufeff"
            + json.dumps({"expect": "never_stopped", "trajectory": loop}, indent=1),
            "runs/b.jsonl.xz": lzma.compress(lines.encode()),
            "runs/c.jsonl.xz": "not xz",
        }
    )


def test_replay_reads_each_file_format_and_reports_invalid_lines(empty_directory, recordings):
    result = empty_directory.run("replay", "runs", "missing.json", "--json").assert_exit_code(
        0, "b.jsonl.xz line 2", "line 4", "line 6", "c.jsonl.xz", "missing.json"
    )
    assert result.json["runs"][:2] == [
        {
            "run": "run",
            "calls": 9,
            "first_notice": 3,
            "first_refusal": 5,
            "signal": "exact-repeat",
            "kind": "loop",
        },
        {
            "run": "one",
            "calls": 1,
            "first_notice": None,
            "first_refusal": None,
            "signal": None,
            "kind": None,
        },
    ]
    assert result.json["runs"][-1]["run"] == "two"


def test_replay_without_a_readable_run_fails(empty_directory):
    empty_directory.run("replay", "missing.json").assert_exit_code(1, "no run could be read")


def test_replay_shows_progress_on_a_terminal(empty_directory, recordings):
    empty_directory.run_in_terminal("replay", "runs").assert_exit_code(
        0, "Replaying", "1 of 4 runs"
    )


def generate_claude_code_records(calls):
    yield {"type": "user", "message": {"content": "Begin."}}
    for number, (command, output) in enumerate(calls):
        for part in range(2):  # two calls chosen together
            tool_use = {
                "type": "tool_use",
                "id": f"c{number}-{part}",
                "name": "Bash",
                "input": {"command": command},
            }
            yield {
                "type": "assistant",
                "message": {
                    "id": f"m{number}",
                    "content": [tool_use],
                    "usage": {"input_tokens": 10},
                },
            }
            yield {
                "type": "user",
                "message": {
                    "content": [
                        {"type": "tool_result", "tool_use_id": tool_use["id"], "content": output}
                    ]
                },
            }
    yield {"type": "system", "subtype": "compact_boundary"}
    yield {"type": "user", "isCompactSummary": True, "message": {"content": "Summary"}}


def generate_codex_records(calls):
    yield {"type": "session_meta", "payload": {"id": "session"}}
    yield {
        "type": "event_msg",
        "payload": {
            "type": "item_completed",
            "item": {"type": "UserMessage", "content": [{"text": "Begin."}]},
        },
    }
    for number, (command, output) in enumerate(calls):
        direct = {
            "type": "function_call",
            "name": "exec_command",
            "call_id": f"d{number}",
            "arguments": json.dumps({"cmd": command}),
        }
        inner = {
            "type": "CommandExecution",
            "id": "x",
            "command": ["sh", "-lc", command],
            "status": "completed",
            "aggregated_output": output,
        }
        yield {"type": "response_item", "payload": direct}
        yield {
            "type": "response_item",
            "payload": {
                "type": "custom_tool_call",
                "name": "exec",
                "call_id": f"e{number}",
                "input": "js",
            },
        }
        yield {"type": "token_usage_record", "payload": {"usage": {"total_tokens": 10}}}
        yield {"type": "event_msg", "payload": {"type": "item_completed", "item": inner}}
        wrapped = (
            f"Chunk ID: {number}\nWall time: 0.{number} seconds\n"
            f"Process exited with code 0\nOutput:\n{output}"
        )
        yield {
            "type": "response_item",
            "payload": {"type": "function_call_output", "call_id": f"d{number}", "output": wrapped},
        }
    yield {"type": "compacted", "payload": {}}


def generate_gemini_cli_records(calls):
    yield {"sessionId": "session", "kind": "main"}
    yield {"id": "u", "type": "user", "content": [{"text": "Begin."}]}
    for number, (command, output) in enumerate(calls):
        call = {"name": "run_shell_command", "args": {"command": command}}
        inner = f"Output: {output}\nProcess Group PGID: {number}"
        wrapped = f"<untrusted_context>\n{inner}\n</untrusted_context>"
        completed_call = call | {
            "status": "success",
            "result": [{"functionResponse": {"response": {"output": wrapped}}}],
        }
        yield {"id": f"m{number}", "type": "gemini", "toolCalls": [call, call]}
        yield {"$set": {}}
        yield {
            "id": f"m{number}",
            "type": "gemini",
            "toolCalls": [completed_call, completed_call],
            "tokens": {"total": 10},
        }
        yield {"id": f"r{number}", "type": "user", "content": [{"functionResponse": {}}]}
    yield {"id": "s", "type": "user", "content": [{"text": "<state_snapshot>"}]}


@pytest.mark.parametrize(
    "generate_records",
    [generate_claude_code_records, generate_codex_records, generate_gemini_cli_records],
)
def test_transcripts_of_each_agent_cli_give_the_same_analysis(empty_directory, generate_records):
    session_fields = (
        {"sessionId": "session"} if generate_records is generate_claude_code_records else {}
    )
    records = [*generate_records([("ls", "a")] * 6), {"type": "novelty", "id": "n", "payload": {}}]
    empty_directory.write_files(
        {
            "t.jsonl": "".join(json.dumps(session_fields | record) + "\n" for record in records)
            + '{"cut'
        }
    )
    result = empty_directory.run("report", "t.jsonl", "--json").assert_exit_code(
        0, "unknown record type 'novelty'", "truncated"
    )
    (run,) = result.json["runs"]
    assert (run["run"], run["calls"]) == ("session", 12)
    assert [(event["what"], event["call"]) for event in run["events"]] == [
        ("user", 0),
        ("notice", 5),
        ("would-refuse", 8),
        ("compaction", 12),
    ]
    assert result.json["split"]["loop"]["tokens"] == 50
