"""`check`: runs the wiki's own checks."""

import os
from typing import Annotated, NamedTuple

import typer

from wikitool.agents.caller import CheckOutcome
from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.paths import WikiPaths
from wikitool.core.process import run_shell_command
from wikitool.core.text import escape_unprintable, hash_bytes, hash_file, hash_values
from wikitool.gates.approval import format_approval_step
from wikitool.gates.budget import format_override_command
from wikitool.gates.policy import hash_check
from wikitool.git.repository import Repository
from wikitool.git.worktree import get_status, open_worktree_tree
from wikitool.runs.fingerprint import strip_noise
from wikitool.storage.lock import lock_workspace
from wikitool.storage.state_keys import PASSED_CHECKS


class CheckResult(NamedTuple):
    name: str
    exit_code: int
    output: str


class CheckCommand(LocalCommand[list[CheckResult]]):
    name: str | None

    is_polling = True

    def run(self, context: CommandContext) -> list[CheckResult]:
        checks = self._select_checks(context.settings.checks)
        _require_pinned(context, checks)
        worktree_hash = _hash_worktree(context.wiki_paths)
        tree = _compute_tree(context.wiki_paths) if context.settings.required_checks else None
        results = []
        for name, command in checks.items():
            process_result = run_shell_command(
                command, context.wiki_paths.root, context.settings.timeouts["check"]
            )
            output = process_result.output.decode(errors="replace").strip()
            if process_result.timed_out:
                output = f"{output}\nstopped at the limit of timeouts.check".strip()
            failure_hash = hash_values(
                process_result.exit_code, hash_bytes(strip_noise(process_result.output))
            )
            outcome = CheckOutcome(
                f"check {name}", worktree_hash, failure_hash if process_result.exit_code else 0
            )
            context.feedback.evidence.checks.append(outcome)
            if tree:
                check_hash = hash_check(context.settings, name, tree)
                PASSED_CHECKS.put(context.store, not process_result.exit_code, check_hash)
            results.append(CheckResult(name, process_result.exit_code, output))
        return results

    def _select_checks(self, checks: dict[str, str]) -> dict[str, str]:
        if not checks:
            raise CommandError("wikitool.toml has no checks", "A user adds them under [checks].")
        if self.name is None:
            return checks
        if self.name not in checks:
            error_message = f"wikitool.toml has no check named {escape_unprintable(self.name)}"
            raise CommandError(
                error_message, escape_unprintable(f"Name one of: {', '.join(checks)}")
            )
        return {self.name: checks[self.name]}


def _require_pinned(context: CommandContext, checks: dict[str, str]) -> None:
    """An agent may run only the checks that its run pinned, so it cannot choose a program."""
    if context.is_user:
        return
    run = context.caller.run
    with run:
        pinned_settings = run.pinned_settings
    for name, command in checks.items():
        if command != pinned_settings["checks"].get(name):
            raise GateRefusal(
                "budget",
                f"the check {escape_unprintable(name)} was added or changed after this run began",
                format_approval_step(pinned_settings["approval"], format_override_command(run)),
            )


def _compute_tree(wiki_paths: WikiPaths) -> str:
    """Return the tree that a publish of the whole work tree would have."""
    with lock_workspace(wiki_paths), open_worktree_tree(wiki_paths) as (_, tree):
        return tree


def _hash_worktree(wiki_paths: WikiPaths) -> int:
    """Return a hash that is equal for equal contents of the work tree."""
    repo = Repository(wiki_paths)
    parts: list[object] = [repo.get_head_tree()]
    for path in sorted(get_status(repo)):
        parts.append(path)
        if os.path.isfile(f"{wiki_paths.root}/{path}"):
            parts.append(hash_file(f"{wiki_paths.root}/{path}"))
    return hash_values(*parts)


def parse_check_options(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One check; by default all.")
    ] = None,
) -> Request[list[CheckResult]]:
    """Run the [checks] of wikitool.toml. A check that failed and now passes is a milestone.

    Example: wikitool check spelling
    """
    return Request(CheckCommand(name=name), _render_results)


def _render_results(results: list[CheckResult]) -> CommandResult:
    lines = []
    for result in results:
        name = escape_unprintable(result.name)
        if result.exit_code:
            lines += [f"{name}: failed with exit {result.exit_code}", result.output]
        else:
            lines.append(f"{name}: passed")
    rows = [
        {
            "ok": result.exit_code == 0,
            "name": result.name,
            "exit": result.exit_code,
            "output": result.output,
        }
        for result in results
    ]
    failed = any(result.exit_code for result in results)
    return CommandResult(text="\n".join(filter(None, lines)), data={"checks": rows}, failed=failed)
