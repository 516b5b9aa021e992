"""`replay` and `report` on one long run: python benchmarks/transcripts.py

The Claude Code transcript is made up. Every line that it shows is new, which costs the most memory.
"""

import json
import tempfile
from pathlib import Path

from timing import Task, build_environment, measure_tasks, print_header, print_row, run_shell

OUTPUT_LINE_COUNT = 100


def generate_exchange(number):
    output = "\n".join(
        f"line {line} of file {number}, which no call has shown yet"
        for line in range(OUTPUT_LINE_COUNT)
    )
    call = {
        "type": "tool_use",
        "id": f"call-{number}",
        "name": "Bash",
        "input": {"command": f"cat file-{number}"},
    }
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
    for role, block in (("assistant", call), ("user", result)):
        message = {"id": f"message-{number}", "role": role, "content": [block]}
        record = {"type": role, "sessionId": "long", "uuid": f"{role}-{number}", "message": message}
        yield f"{json.dumps(record)}\n"


def main(scratch_directory):
    env, calls = build_environment(scratch_directory), 0
    print_header("One long run")
    with (scratch_directory / "long.jsonl").open("w") as file:
        for megabytes in (20, 200):
            while file.tell() < megabytes << 20:
                file.writelines(generate_exchange(calls))
                calls += 1
            file.flush()
            result = json.loads(
                run_shell("wikitool replay long.jsonl --json", scratch_directory, env).stdout
            )
            assert result["runs"][0]["calls"] == calls
            tasks = {
                name: Task(f"wikitool {name} long.jsonl --json", scratch_directory)
                for name in ("replay", "report")
            }
            measure_tasks(tasks.values(), 3, env)
            for name, task in tasks.items():
                print_row(f"`{name}`, {megabytes} MB, {calls:,} calls", task)


with tempfile.TemporaryDirectory() as directory:
    main(Path(directory))
