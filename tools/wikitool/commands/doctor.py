"""`doctor`: checks everything that an unattended run depends on, and names each missing step."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from wikitool.agents.adapter import AgentAdapter
from wikitool.agents.project import AgentProject
from wikitool.agents.registry import list_adapters
from wikitool.commands.base import (
    CommandResult,
    OnDemandRemoteCommand,
    RemoteName,
    RemoteOpener,
    Request,
)
from wikitool.commands.context import CommandContext
from wikitool.commands.diff import DiffCommand
from wikitool.commands.hooks import CheckHooksCommand
from wikitool.core.errors import CommandError
from wikitool.core.paths import ALLOWLIST_FILE, SETTINGS_FILE
from wikitool.core.text import format_label
from wikitool.git.objects import has_object
from wikitool.git.proposal_refs import list_proposals
from wikitool.git.remote import Remote
from wikitool.git.status import get_last_published_commit
from wikitool.git.worktree import require_identity
from wikitool.jobs.history import list_job_runs
from wikitool.jobs.limits import list_paused_jobs
from wikitool.jobs.settings import get_jobs, load_published_settings
from wikitool.storage.lock import lock_workspace

_PUBLISH_STEP = "Run `wikitool publish`, then approve it with `wikitool review`."
_SHELL_BUILTINS = ("cd", "set", "export", "exec", "if", "for", "read", "source", ".", "{")


class Status(StrEnum):
    OK = "ok"
    NOTE = "note"  # optional, or not verifiable here
    MISSING = "missing"


class Finding(NamedTuple):
    status: Status
    text: str
    next_step: str = ""


class Diagnosis(NamedTuple):
    findings: list[tuple[str, Finding]]  # each with the name of its check
    cron_lines: list[str]


class DoctorCommand(OnDemandRemoteCommand[Diagnosis]):
    max_remote_timeout_seconds = 20

    remote: str | None

    def run(self, context: CommandContext, open_remote: RemoteOpener) -> Diagnosis:
        if not Path(context.wiki_paths.root, SETTINGS_FILE).exists():
            finding = Finding(Status.MISSING, f"there is no {SETTINGS_FILE}", "Run: wikitool init")
            return Diagnosis([("wiki", finding)], [])
        return _Checker(context, lambda: open_remote(self.remote)).run_checks()


class _Checker:
    """Each `_check_*` method yields findings, and a `CommandError` from it is a missing step."""

    def __init__(self, context: CommandContext, open_remote: Callable[[], Remote]) -> None:
        self._context = context
        self._open_remote = open_remote
        self._jobs = get_jobs(context.settings)
        self._remote: Remote | None = None
        self._tip = get_last_published_commit(context.repo)

    def run_checks(self) -> Diagnosis:
        checks = {
            "identity": self._check_identity,
            "allowlist": self._check_allowlist,
            "credentials": self._check_credentials,
            "publish": self._check_publish,
            "hooks": self._check_hooks,
            "jobs": self._check_jobs,
            "agent": self._check_agents,
            "notifications": self._check_notifications,
        }
        findings = []
        for name, check in checks.items():
            try:
                for finding in check():
                    findings.append((name, finding))
            except CommandError as error:
                findings.append((name, Finding(Status.MISSING, error.reason, error.next_step)))
        return Diagnosis(findings, list(map(self._format_cron_line, self._jobs)))

    def _check_identity(self) -> Iterator[Finding]:
        require_identity(self._context.repo)
        yield Finding(Status.OK, "git has a name and an email address")

    def _check_allowlist(self) -> Iterator[Finding]:
        with lock_workspace(self._context.wiki_paths):
            remote = self._remote = self._open_remote()
        yield Finding(Status.OK, f"it allows {remote.display_url} {remote.branch}")
        if self._jobs and not remote.accepts_proposals:
            yield Finding(
                Status.NOTE,
                "proposals and the history of jobs stay in this clone",
                f'For a temporary clone, add "proposals": true to the entry in {ALLOWLIST_FILE}.',
            )

    def _check_credentials(self) -> Iterator[Finding]:
        if not (remote := self._remote):
            return
        with lock_workspace(self._context.wiki_paths):
            self._tip = remote.list_branches().branch_tip
            if self._tip:
                remote.fetch_if_missing(self._tip)
            remote.require_push_access()
        yield Finding(Status.OK, "the remote accepts this user for fetch and push")
        uses_ssh = AgentProject(self._context.wiki_paths).uses_ssh()
        if self._jobs and uses_ssh and os.environ.get("SSH_AUTH_SOCK"):
            yield Finding(
                Status.NOTE,
                "a scheduler has no ssh agent",
                "To check without it, run: env -u SSH_AUTH_SOCK wikitool doctor",
            )

    def _check_publish(self) -> Iterator[Finding]:
        context = self._context
        settings_path = context.wiki_paths.to_repo_path(SETTINGS_FILE)
        if not (self._tip and has_object(context.repo, f"{self._tip}:{settings_path}")):
            yield Finding(Status.MISSING, f"{SETTINGS_FILE} is not published", _PUBLISH_STEP)
        # `diff` redirects the object writes of its repository, so it gets its own context.
        elif reasons := DiffCommand(paths=[]).run(CommandContext([], context.started)).reasons:
            cause = f"unpublished work would send the next publish to review ({reasons[0].text})"
            yield Finding(Status.MISSING, cause, _PUBLISH_STEP)
        else:
            yield Finding(Status.OK, "the wiki is published, and no change here needs a review")

    def _check_hooks(self) -> Iterator[Finding]:
        diagnosis = CheckHooksCommand(programs=[]).run(self._context)
        problems, warnings = diagnosis.problems, diagnosis.warnings
        job_agents = [
            adapter.name for job in self._jobs.values() for adapter in _find_adapters(job.command)
        ]
        if unchecked := [name for name in job_agents if name not in problems]:
            problems |= CheckHooksCommand(programs=unchecked).run(self._context).problems
        for name, texts in problems.items():
            yield from (Finding(Status.MISSING, f"{name}: {text}") for text in texts)
            if not texts:
                yield Finding(Status.OK, name)
            yield from (Finding(Status.NOTE, f"{name}: {text}") for text in warnings.get(name, ()))

    def _check_jobs(self) -> Iterator[Finding]:
        context = self._context
        if not self._jobs:
            yield Finding(Status.NOTE, "none", "To add one, run: wikitool init --job PROGRAM")
            return
        published = get_jobs(load_published_settings(context.repo, self._tip)) if self._tip else {}
        history, proposal_count = list_job_runs(context.store), len(list_proposals(context.repo))
        paused_jobs = list_paused_jobs(list(published.values()), history, proposal_count)
        paused_by_name = {paused.name: paused for paused in paused_jobs}
        for name, job in self._jobs.items():
            if paused := paused_by_name.get(name):
                yield Finding(
                    Status.MISSING, f"{name} is paused: {paused.reason}", paused.next_step
                )
            elif job != published.get(name):
                cause = f"{name} differs from the published settings, which `run` uses"
                yield Finding(Status.MISSING, cause, f"{_PUBLISH_STEP} Or run: wikitool sync")
            else:
                yield Finding(Status.OK, name)

    def _check_agents(self) -> Iterator[Finding]:
        project = AgentProject(self._context.wiki_paths)
        for name, job in self._jobs.items():
            adapters = _find_adapters(job.command)
            _require_executable(project.root, job.command, f"[jobs.{name}]")
            if not adapters:
                yield Finding(Status.NOTE, f"{name} names no known agent CLI, so none was checked")
            for adapter in adapters:
                if adapter.can_run_wikitool(project, job.command):
                    yield Finding(Status.OK, f"{adapter.name} is installed and may run wikitool")
                else:
                    example = adapter.job_command.format(prompt="PROMPT")
                    cause = f"{adapter.name} may not run wikitool without a prompt"
                    next_step = adapter.permission_step or f"In [jobs.{name}], use: {example}"
                    yield Finding(Status.MISSING, cause, next_step)
        if self._jobs and not shutil.which("wikitool"):
            yield Finding(Status.MISSING, "wikitool is not on PATH", "Add its directory to PATH.")

    def _check_notifications(self) -> Iterator[Finding]:
        context = self._context
        if command := context.settings.get_pinned_settings().get("notify"):
            _require_executable(Path(context.wiki_paths.root), command, "[notify]")
            yield Finding(Status.OK, "the [notify] command is installed; nothing was sent")
        else:
            next_step = f"To hear of reviews and stopped runs, set [notify] in {SETTINGS_FILE}."
            yield Finding(Status.NOTE, "none", next_step)

    def _format_cron_line(self, job_name: str) -> str:
        """cron has a minimal PATH, and reads an unescaped percent sign as a line break."""
        directory = shlex.quote(self._context.wiki_paths.root)
        names = ["wikitool", "git", "node", *_split_command(self._jobs[job_name].command)]
        files = [shutil.which(name) for name in names if re.fullmatch(r"[\w.-]+", name)]
        directories = [*(os.path.dirname(file) for file in files if file), "/usr/bin", "/bin"]
        search_path = shlex.quote(":".join(dict.fromkeys(directories)))
        command = f"cd {directory} && PATH={search_path} wikitool run {shlex.quote(job_name)}"
        return "0 3 * * * " + command.replace("%", "\\%")


def parse_doctor_options(remote: RemoteName = None) -> Request[Diagnosis]:
    """Check the whole set-up, and print each missing step. Exits 1 while one is missing.

    Example: wikitool doctor
    """
    return Request(DoctorCommand(remote=remote), _render_result)


def _split_command(command: str) -> list[str]:
    """Return the words of the shell `command` without assignments, or none if it is malformed."""
    with suppress(ValueError):
        lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        return [word for word in lexer if not re.match(r"\w+=", word)]
    return []


def _find_adapters(command: str) -> list[AgentAdapter]:
    names = set(map(os.path.basename, _split_command(command)))
    return [adapter for adapter in list_adapters() if adapter.executable in names]


def _require_executable(root: Path, command: str, table: str) -> None:
    """Check the first word of `command` and its agent CLIs. Nothing is run."""
    words, executables = _split_command(command), [item.executable for item in list_adapters()]
    for word in [*words[:1], *(word for word in words if word in executables)]:
        path = os.path.expandvars(os.path.expanduser(word))
        is_syntax = word in _SHELL_BUILTINS or re.search(r"[$`(]", path)
        if not (is_syntax or shutil.which(root / path if "/" in path else path)):
            raise CommandError(
                f"`{format_label(word)}` is not an executable on PATH",
                f"Install it, or correct the command in {table}.",
            )


def _render_result(diagnosis: Diagnosis) -> CommandResult:
    lines, checks = [], []
    for name, (status, text, next_step) in diagnosis.findings:
        lines.append(f"{status:<8} {name}: {text}")
        if next_step:
            lines.append(f"{'':<8} next: {next_step}")
        checks.append({"check": name, "status": status, "text": text, "next": next_step or None})
    is_ready = all(finding.status is not Status.MISSING for _, finding in diagnosis.findings)
    if not is_ready:
        lines.append("not ready: complete the missing steps, then run `wikitool doctor` again")
    elif diagnosis.cron_lines:
        lines += ["ready; to schedule, add this with `crontab -e`:", *diagnosis.cron_lines]
    else:
        lines.append("ready")
    data = {"ready": is_ready, "checks": checks, "cron": diagnosis.cron_lines}
    return CommandResult.from_lines(lines, data, failed=not is_ready)
