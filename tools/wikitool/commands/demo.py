"""`demo`: runs the real commands in a temporary wiki to show each gate."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError
from wikitool.core.paths import ALLOWLIST_FILE, SETTINGS_FILE, WikiPaths
from wikitool.git.repository import Repository

_WIKITOOL = (sys.executable, "-m", "wikitool")
_INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONUSERBASE", "HOME")
_PROMPT_PATTERN = re.compile(rb"(?:\[y/N\]|keep all:) \Z")
_COLOR_PATTERN = re.compile(r"\x1b\[[0-9;]*m")


class DemoStep(NamedTuple):
    command: str
    exit_code: int


class Transcript(NamedTuple):
    lines: list[str]
    steps: list[DemoStep]


class DemoWiki:
    """A wiki and its remote, isolated from the caller's git configuration and agent CLI."""

    def __init__(self, directory: Path) -> None:
        self.root, self.remote = directory / "wiki", directory / "remote.git"
        self.transcript = Transcript([], [])
        self._env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        self._env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "TERM": "dumb"}
        for role in ("AUTHOR", "COMMITTER"):
            self._env[f"GIT_{role}_NAME"] = "wikitool demo"
            self._env[f"GIT_{role}_EMAIL"] = "demo@example.invalid"
        self._create_repository(self.remote, bare=True)
        self._create_repository(self.root).add_remote("origin", str(self.remote))

    def add_heading(self, text: str) -> None:
        self.add_text(f"== {text}")

    def add_text(self, text: str) -> None:
        self.transcript.lines.append(f"\n{text}")

    def run_as_agent(
        self,
        *arguments: str,
        expected_exit_code: int = 0,
        stdin: str = "",
        quiet: bool = False,
        last_lines: int = 0,
        role: str = "agent",
    ) -> str:
        result = subprocess.run(
            [*_WIKITOOL, *arguments],
            cwd=self.root,
            env=self._env,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        output = result.stdout.strip()
        self._record_step(arguments, result.returncode, expected_exit_code, output)
        if not quiet:
            self._add_command(role, arguments, "\n".join(output.split("\n")[-last_lines:]))
        return output

    def run_as_user(
        self, *arguments: str, responses: Sequence[str] = ("y",), quiet: bool = False
    ) -> str:
        primary_fd, secondary_fd = pty.openpty()
        process = subprocess.Popen(
            [*_WIKITOOL, *arguments],
            cwd=self.root,
            env=self._env,
            stdin=secondary_fd,
            stdout=secondary_fd,
            stderr=secondary_fd,
        )
        os.close(secondary_fd)
        captured, pending_responses = b"", iter(responses)
        # After the command exits, reading fails on Linux and returns nothing on macOS.
        with suppress(OSError), open(primary_fd, "r+b", buffering=0) as device:
            while chunk := device.read(65536):
                captured += chunk
                if _PROMPT_PATTERN.search(captured):
                    device.write(f"{next(pending_responses, '')}\n".encode())
        output = _COLOR_PATTERN.sub("", captured.decode()).replace("\r\n", "\n").strip()
        self._record_step(arguments, process.wait(), 0, output)
        if not quiet:
            self._add_command("person", arguments, output)
        return output

    def _record_step(
        self, arguments: Sequence[str], exit_code: int, expected_exit_code: int, output: str
    ) -> None:
        command = shlex.join(["wikitool", *arguments])
        if exit_code != expected_exit_code:
            raise CommandError(
                f"`{command}` exited with {exit_code}, not {expected_exit_code}: {output}",
                "Report it.",
            )
        self.transcript.steps.append(DemoStep(command, exit_code))

    def _add_command(self, role: str, arguments: Sequence[str], output: str) -> None:
        self.add_text(f"{role}$ wikitool {shlex.join(arguments)}\n{output}")

    def _create_repository(self, directory: Path, *, bare: bool = False) -> Repository:
        directory.mkdir(parents=True, exist_ok=True)
        repo = Repository(WikiPaths(str(directory), str(directory)), self._env)
        repo.initialize(bare=bare)
        return repo


_DRAFTS = [f"draft-{number}" for number in range(1, 7)]
_PAGES = {
    "coin": "A currency with no bank.\n",
    "mining": "# Mining\n\nMiners earn [[coin]] for each block.\n",
    "supply": "# Supply\n\nNo more than 21 million will ever exist.\n\nSee [[coin]].\n",
    **{name: f"An old {name}.\n" for name in _DRAFTS},
}
# The job's agent is a script that writes a page and does not publish it.
_JOB_SETTINGS = """
[jobs.nightly]
command = "echo 'Nodes check blocks. Source: [[nodes.txt]]' > nodes.md"
skip_if_no_work = true
"""


class DemoCommand(LocalCommand[Transcript]):
    needs_wiki = False

    def run(self, context: CommandContext) -> Transcript:
        with tempfile.TemporaryDirectory(prefix="wikitool-demo-") as directory:
            demo = DemoWiki(Path(directory).resolve())
            for run_scenario in (
                _run_setup,
                _run_agent_night,
                _run_user_review,
                _run_stalled_loop,
                _run_nightly_job,
                _run_ordinary_work,
            ):
                run_scenario(demo)
        return demo.transcript


def _run_setup(demo: DemoWiki) -> None:
    demo.add_heading("Publish-Remote lets an agent push only where a person allowed")
    demo.run_as_agent("init", quiet=True)
    for name, text in _PAGES.items():
        (demo.root / f"{name}.md").write_text(text)
    with open(demo.root / SETTINGS_FILE, "a") as file:
        file.write(_JOB_SETTINGS)
    demo.run_as_agent("publish", expected_exit_code=42)
    allowlist_entry = {"url": str(demo.remote), "proposals": True}
    (demo.root / ALLOWLIST_FILE).write_text(json.dumps({"remotes": [allowlist_entry]}))
    token = _extract_token(demo.run_as_agent("publish", expected_exit_code=41, quiet=True))
    demo.run_as_user("publish", "--confirm", token, quiet=True)
    demo.add_text(f"The person adds it to {ALLOWLIST_FILE}, and approves the first publish.")


def _run_agent_night(demo: DemoWiki) -> None:
    demo.add_heading(
        "At night, Mass-Update holds a large change; the agent proposes it and continues"
    )
    demo.run_as_agent("rm", *_DRAFTS)
    demo.run_as_agent("mv", "coin", "bitcoin")
    demo.run_as_agent("edit", "supply", "--old", "21 million", "--new", "42 million")
    token = _extract_token(
        demo.run_as_agent("publish", "-m", "Tidy up", expected_exit_code=41, last_lines=2)
    )
    demo.run_as_agent("propose", token)
    demo.run_as_agent("write", "wallets", stdin="# Wallets\n\nA wallet holds keys.\n")
    demo.run_as_agent("publish", "-m", "Add wallets")


def _run_user_review(demo: DemoWiki) -> None:
    demo.add_heading("In the morning, a person publishes it without the wrong number")
    demo.run_as_user("inbox", responses=())
    output = demo.run_as_user("review", responses=("p", "1", "y"))
    demo.run_as_user("reject", _extract_token(output), "The supply is 21 million", responses=())


def _run_stalled_loop(demo: DemoWiki) -> None:
    demo.add_heading("The budget stops a run that is in a loop")
    demo.run_as_agent("read", "supply")
    for _ in range(2):
        demo.run_as_agent("read", "supply", quiet=True)
    demo.add_text("The agent reads that page twice more, and then again.")
    demo.run_as_agent("read", "supply", last_lines=1)
    demo.run_as_agent("read", "supply", expected_exit_code=43)
    demo.run_as_user("--override-budget", "It needed that page")


def _run_nightly_job(demo: DemoWiki) -> None:
    demo.add_heading("A scheduled job proposes what its agent left, and skips a night without work")
    (demo.root / "raw").mkdir(exist_ok=True)
    (demo.root / "raw/nodes.txt").write_text("Nodes check blocks.\n")
    demo.run_as_agent("publish", "-m", "Add a source", quiet=True)
    demo.run_as_agent("todo")
    for _ in range(2):
        demo.run_as_agent("run", "nightly", role="cron")


def _run_ordinary_work(demo: DemoWiki) -> None:
    demo.add_heading("Ordinary work goes straight through")
    demo.run_as_agent("write", "fees", stdin="# Fees\n\nThey pay for [[mining]].\n")
    demo.run_as_agent("publish", "-m", "Add fees")


def _extract_token(output: str) -> str:
    return str(re.findall(r"(?:--confirm|reject) ([0-9a-f]+)", output)[-1])


def parse_demo_options() -> Request[Transcript]:
    """Show each gate refusing and being cleared, in a temporary wiki. Needs no network.

    Example: wikitool demo
    """
    return Request(DemoCommand(), _render_transcript)


def _render_transcript(transcript: Transcript) -> CommandResult:
    steps = [{"command": step.command, "exit": step.exit_code} for step in transcript.steps]
    return CommandResult(text="\n".join(transcript.lines).strip(), data={"steps": steps})
