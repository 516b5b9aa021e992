"""`hooks install`, `hooks check` and `hooks remove`."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import typer

from wikitool.agents.registry import get_adapter, get_agent_marker
from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import GateRefusal, UsageError
from wikitool.core.paths import WikiPaths
from wikitool.core.text import escape_unprintable
from wikitool.hooks.diagnostics import (
    diagnose_hooks,
    has_hooks_installed,
    list_hook_warnings,
    list_missing_permissions,
    list_publish_steps,
)
from wikitool.hooks.git_hooks import (
    diagnose_pre_receive,
    install_pre_receive,
    list_server_warnings,
    remove_pre_receive,
)
from wikitool.hooks.install import (
    GIT_HOOK_NAME,
    detect_hook_targets,
    install_hooks,
    list_hook_targets,
    remove_hooks,
)

_SERVER_TARGET = "server"


class Installation(NamedTuple):
    target: str
    files: list[str]
    trust_step: str
    missing_permissions: list[str]
    publish_steps: Sequence[str] = ()


class HookDiagnosis(NamedTuple):
    problems: dict[str, list[str]]
    warnings: dict[str, list[str]]
    unchecked: list[str]  # detected agent CLIs that have no hooks in this project


class InstallHooksCommand(LocalCommand[list[Installation]]):
    programs: Sequence[str]

    def run(self, context: CommandContext) -> list[Installation]:
        targets = _validate_targets(self.programs) or detect_hook_targets(context.wiki_paths)
        return [install_target(context.wiki_paths, name) for name in targets]


def install_target(wiki_paths: WikiPaths, name: str) -> Installation:
    files = install_hooks(wiki_paths, name)
    trust_step = "" if name == GIT_HOOK_NAME else get_adapter(name).trust_step
    permissions = list_missing_permissions(wiki_paths, name)
    return Installation(name, files, trust_step, permissions, list_publish_steps(wiki_paths, name))


class CheckHooksCommand(LocalCommand[HookDiagnosis]):
    programs: Sequence[str]

    def run(self, context: CommandContext) -> HookDiagnosis:
        wiki_paths = context.wiki_paths
        targets, unchecked = _validate_targets(self.programs), []
        if not targets:
            detected = detect_hook_targets(wiki_paths)
            targets = [
                name for name in list_hook_targets() if has_hooks_installed(wiki_paths, name)
            ] or detected
            unchecked = [name for name in detected if name not in targets]
        problems = {name: diagnose_hooks(wiki_paths, name) for name in targets}
        warnings = {name: list_hook_warnings(wiki_paths, name) for name in targets}
        return HookDiagnosis(problems, warnings, unchecked)


class RemoveHooksCommand(LocalCommand[dict[str, list[str]]]):
    programs: Sequence[str]

    def run(self, context: CommandContext) -> dict[str, list[str]]:
        _require_user()
        names = _validate_targets(self.programs) or list_hook_targets()
        return {name: remove_hooks(context.wiki_paths, name) for name in names}


def _require_user() -> None:
    if get_agent_marker():
        next_step = "Ask your user to run: wikitool hooks remove"
        raise GateRefusal("mass-update", "an agent may not remove the hooks", next_step)


def _validate_targets(names: Sequence[str]) -> list[str]:
    for name in names:
        if name == _SERVER_TARGET:
            raise UsageError(
                "the target `server` is for a bare repository, and cannot be combined with others",
                "Pass `server` as the only argument.",
            )
        if name not in list_hook_targets():
            choices = ", ".join(list_hook_targets())
            raise UsageError(
                f"there are no hooks for {escape_unprintable(name)}", f"Pass any of: {choices}"
            )
    return list(dict.fromkeys(names))


class InstallServerHookCommand(LocalCommand[list[Installation]]):
    uses_checkout = False

    def run(self, context: CommandContext) -> list[Installation]:
        files = install_pre_receive()
        return [Installation(_SERVER_TARGET, files, " ".join(list_server_warnings()), [])]


class CheckServerHookCommand(LocalCommand[HookDiagnosis]):
    uses_checkout = False

    def run(self, context: CommandContext) -> HookDiagnosis:
        return HookDiagnosis(
            {_SERVER_TARGET: diagnose_pre_receive()}, {_SERVER_TARGET: list_server_warnings()}, []
        )


class RemoveServerHookCommand(LocalCommand[dict[str, list[str]]]):
    uses_checkout = False

    def run(self, context: CommandContext) -> dict[str, list[str]]:
        _require_user()
        return {_SERVER_TARGET: remove_pre_receive()}


_PROGRAMS_HELP = (
    f"Any of: {', '.join(list_hook_targets())}. In a bare repository: {_SERVER_TARGET}."
)
ProgramsArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[PROGRAM]...", help=_PROGRAMS_HELP)
]


def parse_hooks_install_options(programs: ProgramsArgument = None) -> Request[list[Installation]]:
    """Add the hooks to this project's settings of each agent CLI; by default, of those detected.

    Example: wikitool hooks install claude-code git
    """
    if programs == [_SERVER_TARGET]:
        return Request(InstallServerHookCommand(), format_installations)
    return Request(InstallHooksCommand(programs=programs or []), format_installations)


def parse_hooks_check_options(programs: ProgramsArgument = None) -> Request[HookDiagnosis]:
    """Run each hook on a sample, and report those that are missing, moved, untrusted or disabled.

    Example: wikitool hooks check
    """
    if programs == [_SERVER_TARGET]:
        return Request(CheckServerHookCommand(), _format_diagnosis)
    return Request(CheckHooksCommand(programs=programs or []), _format_diagnosis)


def parse_hooks_remove_options(programs: ProgramsArgument = None) -> Request[dict[str, list[str]]]:
    """Undo `hooks install`; by default, for git and every agent CLI.

    Example: wikitool hooks remove codex
    """
    if programs == [_SERVER_TARGET]:
        return Request(RemoveServerHookCommand(), _format_removals)
    return Request(RemoveHooksCommand(programs=programs or []), _format_removals)


def format_installations(installations: list[Installation]) -> CommandResult:
    lines = []
    data: dict[str, dict[str, object]] = {"installed": {}, "trust": {}, "exceptions": {}}
    for target, files, trust_step, permissions, publish_steps in installations:
        outcome = f"wrote {', '.join(files)}" if files else "already installed"
        lines.append(f"{target}: {outcome}")
        lines += [f"  next: {step}" for step in (trust_step, *permissions, *publish_steps) if step]
        data["installed"][target] = files
        if trust_step:
            data["trust"][target] = trust_step
        if permissions:
            data["exceptions"][target] = permissions
    return CommandResult.from_lines(lines, data)


def _format_diagnosis(diagnosis: HookDiagnosis) -> CommandResult:
    lines = []
    for target, problems in diagnosis.problems.items():
        lines += [f"{target}: {problem}" for problem in problems or ["ok"]]
        lines += [f"  warning: {warning}" for warning in diagnosis.warnings[target]]
    lines += [f"{target}: missing, if you use it here" for target in diagnosis.unchecked]
    data = {"problems": diagnosis.problems, "warnings": diagnosis.warnings}
    return CommandResult.from_lines(lines, data, failed=any(diagnosis.problems.values()))


def _format_removals(removed: dict[str, list[str]]) -> CommandResult:
    lines = [
        f"{target}: removed the hooks from {', '.join(files)}"
        for target, files in removed.items()
        if files
    ]
    return CommandResult.from_lines(lines or ["no hooks were installed"], {"removed": removed})
