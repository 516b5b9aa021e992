"""What the gates add to a call: python benchmarks/overhead.py

cc-safety-net is timed too if it is on PATH.
"""

import json
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path

from timing import Task, build_environment, measure_tasks, print_header, print_row, run_shell
from wikitool.core.config import Settings
from wikitool.core.paths import WikiPaths
from wikitool.core.text import hash_values
from wikitool.runs.model import Call, Outcome
from wikitool.runs.tracker import Run
from wikitool.storage.state_store import StateStore

MINIMAL = """import typer
def read(page: str): print(open(page).read())
app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.command()(read)
app()
"""
PYTHON = shlex.quote(sys.executable)
ROUNDS = 51
SETTINGS = ".claude/settings.local.json"


def fill_state_store(root, calls):
    """Record one long run, which the timed calls continue."""
    run = Run(
        StateStore(WikiPaths(str(root), str(root))), "long", "", Settings().get_pinned_settings
    )
    with run as tracker:
        for number in range(calls):
            call = Call(
                label=f"cat file-{number}",
                signature=number,
                timestamp=time.time(),
                is_native_tool=True,
            )
            outcome = Outcome(
                timestamp=time.time(),
                content_hashes=[hash_values(number, line) for line in range(10)],
            )
            if number % 50 == 49:
                outcome.milestones = [(number + 1, "done")]
            tracker.record_outcome(call, outcome)


def create_payload_builder(root, event, command, size=2000, session="long"):
    def build_payload(number):
        fields = {"session_id": session, "cwd": str(root), "transcript_path": "/dev/null"}
        fields |= {"hook_event_name": event, "tool_name": "Bash"}
        fields["tool_input"] = {"command": f"{command}-{number}"}
        if event == "PostToolUse":
            fields["tool_response"] = {"stdout": build_output(number, size)}
        return json.dumps(fields).encode()

    return build_payload


def build_output(number, size):
    lines = range(size // 35)
    return "\n".join(f"{number} {size}: line {n} of an answer, 12:00:{n % 60:02}" for n in lines)


def install_hooks(root, env):
    """Return the hook commands that run before and after a call."""
    run_shell("wikitool hooks install claude-code", root, env)
    hooks = json.loads((root / SETTINGS).read_text())["hooks"]
    return [hooks[event][0]["hooks"][0]["command"] for event in ("PreToolUse", "PostToolUse")]


def measure_command(root, env):
    (root.parent / "minimal.py").write_text(MINIMAL)
    for number in range(ROUNDS):
        lines = (f"Line {line} of page {number}\n" for line in range(100))
        (root / f"{number}.md").write_text("".join(lines))
    print_header("A gated call")
    for name, run, calls in (("empty", "short", 0), ("100,000 calls", "long", 100_000)):
        fill_state_store(root, calls)
        wikitool_task = Task(f"WIKITOOL_RUN={run} wikitool read $N.md", root)
        minimal = Task(f"{PYTHON} ../minimal.py $N.md", root)
        print_row(
            f"`read`, state store: {name}",
            *measure_tasks([wikitool_task, minimal], ROUNDS, env),
            "minimal Typer app",
        )


def measure_hooks(root, env):
    before, after = install_hooks(root, env)
    run_shell(f"git add -f {SETTINGS}", root, env)
    _, shared_after = install_hooks(root, env)
    ordinary = create_payload_builder(root, "PreToolUse", "cat notes/page")
    wikitool_task = {
        "before a call": Task(before, root, ordinary),
        "after a call, 2 KB": Task(
            after, root, create_payload_builder(root, "PostToolUse", "cat notes/page")
        ),
        "after a call, 2 KB, from settings that are published": Task(
            shared_after,
            root,
            create_payload_builder(root, "PostToolUse", "cat notes/other", size=2001),
        ),
        "before a call that needs the shell parser": Task(
            before, root, create_payload_builder(root, "PreToolUse", "rm page", session="other")
        ),
        "after a call, 5 MB": Task(
            after, root, create_payload_builder(root, "PostToolUse", "./run", 5 << 20, "other")
        ),
    }
    peers = {"`python -c pass`": Task(f"{PYTHON} -c pass", root)}
    if shutil.which("cc-safety-net"):
        peers["cc-safety-net"] = Task("cc-safety-net hook --claude-code", root, ordinary)
    measure_tasks([*wikitool_task.values(), *peers.values()], ROUNDS, env)
    print_header("A hook, with 100,000 calls in the state store")
    for name, task in wikitool_task.items():
        for peer_name, peer in peers.items():
            print_row(name, task, peer, peer_name)


def main(scratch_directory):
    env, root = build_environment(scratch_directory), scratch_directory / "wiki"
    run_shell("wikitool init wiki", scratch_directory, env)
    measure_command(root, env)
    measure_hooks(root, env)


with tempfile.TemporaryDirectory() as directory:
    main(Path(directory).resolve())
