"""Times a hook that scans the work tree: python benchmarks/worktree_scan.py WIKI

WIKI is a directory of pages. It is measured as one copy, and as ten copies side by side.
"""

import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from timing import Task, build_environment, measure_tasks, print_header, print_row, run_shell

ROUNDS = 21


def create_payload_builder(root, session, command, output):
    """`$N` in the output is the number of the round."""

    def build_payload(number):
        fields = {
            "hook_event_name": "PostToolUse",
            "session_id": session,
            "cwd": str(root),
            "tool_name": "Bash",
            "tool_input": {"command": command.replace("$N", str(number))},
            "tool_response": {"stdout": output.replace("$N", str(number))},
        }
        return json.dumps(fields).encode()

    return build_payload


def measure_hook(pages, copies, scratch_directory, env):
    root = scratch_directory / f"wiki-{copies}"
    for copy in range(copies):
        shutil.copytree(pages, root / f"part-{copy}", ignore=shutil.ignore_patterns(".git"))
    run_shell("wikitool init && wikitool hooks install claude-code", root, env)
    run_shell("git add -A && git commit -qm Pages && sleep 2 && git status", root, env)
    hooks = json.loads((root / ".claude/settings.local.json").read_text())["hooks"]
    after = hooks["PostToolUse"][0]["hooks"][0]["command"]
    # From its third repeat on, a call with the same output triggers a scan.
    scanning = Task(after, root, create_payload_builder(root, "stuck", "./fix", "Done."))
    ordinary = Task(after, root, create_payload_builder(root, "busy", "./try $N", "result $N"))
    python = Task(f"{shlex.quote(sys.executable)} -c pass", root)
    status = Task("git status", root)
    measure_tasks([scanning, ordinary, python, status], ROUNDS, env)
    files = len(run_shell("git ls-files", root, env).stdout.splitlines())
    print_row(f"an ordinary hook, {files:,} files", ordinary, python, "`python -c pass`")
    print_row(f"a hook that scans, {files:,} files", scanning, status, "`git status`")


with tempfile.TemporaryDirectory() as directory:
    scratch_directory = Path(directory).resolve()
    print_header("After a call")
    for copies in (1, 10):
        measure_hook(
            Path(sys.argv[1]), copies, scratch_directory, build_environment(scratch_directory)
        )
