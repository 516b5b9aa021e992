"""Measures the CPU time and peak memory of whole processes, side by side."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

WIKITOOL = str(Path(sys.executable).with_name("wikitool"))


@dataclass
class Task:
    """`setup` receives the round's index before each timed run, and may return its stdin."""

    command: str
    cwd: Path
    setup: object = None
    exit_codes: tuple = (0,)
    is_first_call: bool = False  # of its run, so that it also records the baseline
    seconds: list = field(default_factory=list)
    megabytes: float = 0

    @property
    def median_ms(self):
        return statistics.median(self.seconds) * 1000


def build_environment(scratch_directory):
    (scratch_directory / "home").mkdir(exist_ok=True)
    (scratch_directory / "home/.gitconfig").write_text(
        "[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n"
    )
    path = f"{Path(WIKITOOL).parent}:{os.environ['PATH']}"
    return {"PATH": path, "HOME": str(scratch_directory / "home"), "LANG": "C.UTF-8"}


def run_shell(command, cwd, env, stdin=None):
    return subprocess.run(
        command, shell=True, cwd=cwd, env=env, input=stdin, capture_output=True, text=True
    )


def measure_tasks(tasks, rounds, env):
    """Alternate the tasks, so that load affects them equally. CPU time includes child processes.

    Each call has its own run, so that none is stopped as a repeat. An untimed call starts that run.
    """
    for round_index in range(rounds):
        for task in tasks:
            with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output:
                task_env = env | {"WIKITOOL_RUN": os.urandom(4).hex(), "N": str(round_index)}
                executable = re.search(r"(\S*wikitool) ", task.command)
                if executable and not task.is_first_call:
                    run_shell(f"{executable[1]} status", task.cwd, task_env)
                stdin_data = task.setup(round_index) if task.setup else None
                stdin.write(stdin_data if isinstance(stdin_data, bytes) else b"")
                stdin.seek(0)
                streams = {"stdin": stdin, "stdout": output, "stderr": output}
                process = subprocess.Popen(
                    task.command, shell=True, cwd=task.cwd, env=task_env, **streams
                )
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
                output.seek(0)
                assert process.returncode in task.exit_codes, (
                    task.command,
                    process.returncode,
                    output.read()[-2000:],
                )
            task.seconds.append(usage.ru_utime + usage.ru_stime)
            task.megabytes = max(task.megabytes, usage.ru_maxrss / 1024)
    return tasks


def print_row(name, task, peer=None, peer_name=""):
    comparison = (
        f"{peer_name} {peer.median_ms:,.1f} | {task.median_ms / peer.median_ms:.3f}"
        if peer
        else " | "
    )
    print(f"| {name} | {task.median_ms:,.1f} | {task.megabytes:.0f} | {comparison} |", flush=True)


def print_header(title):
    print(f"\n{title}\n\n| task | CPU ms | MB | peer, CPU ms | ratio |\n|---|---|---|---|---|")
