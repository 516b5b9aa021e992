"""The command line: builds the Typer app, parses the arguments and dispatches to the pipeline."""

import inspect
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from importlib import import_module
from importlib.metadata import version
from io import StringIO
from typing import Annotated, Any

import typer

from wikitool.commands.base import CommandResult, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.output import run_and_print
from wikitool.commands.pipeline import run_pipeline
from wikitool.commands.run import resume_job
from wikitool.commands.status import override_budget
from wikitool.core.errors import UsageError
from wikitool.core.logging import enable_debug_log, log_debug
from wikitool.core.secrets import mask_secrets
from wikitool.core.text import escape_unprintable
from wikitool.gates.budget import format_override_reason

# Each command, with the module in this package and the function that declares its options.
COMMANDS = {
    "init": ("init", "parse_init_options"),
    "ingest": ("ingest", "parse_ingest_options"),
    "ls": ("ls", "parse_ls_options"),
    "read": ("read", "parse_read_options"),
    "search": ("search", "parse_search_options"),
    "links": ("links", "parse_links_options"),
    "write": ("write", "parse_write_options"),
    "edit": ("edit", "parse_edit_options"),
    "mv": ("move", "parse_mv_options"),
    "merge": ("merge", "parse_merge_options"),
    "rm": ("remove", "parse_rm_options"),
    "lint": ("lint", "parse_lint_options"),
    "index": ("index", "parse_index_options"),
    "log": ("log", "parse_log_options"),
    "sync": ("sync", "parse_sync_options"),
    "diff": ("diff", "parse_diff_options"),
    "publish": ("publish", "parse_publish_options"),
    "propose": ("propose", "parse_propose_options"),
    "todo": ("todo", "parse_todo_options"),
    "run": ("run", "parse_run_options"),
    "inbox": ("inbox", "parse_inbox_options"),
    "review": ("review", "parse_review_options"),
    "reject": ("propose", "parse_reject_options"),
    "undo": ("undo", "parse_undo_options"),
    "verify": ("verify", "parse_verify_options"),
    "status": ("status", "parse_status_options"),
    "check": ("check", "parse_check_options"),
    "plan": ("status", "parse_plan_options"),
    "recall": ("status", "parse_recall_options"),
    "restore": ("restore", "parse_restore_options"),
    "report": ("report", "parse_report_options"),
    "replay": ("report", "parse_replay_options"),
    "calibrate": ("calibrate", "parse_calibrate_options"),
    "doctor": ("doctor", "parse_doctor_options"),
    "demo": ("demo", "parse_demo_options"),
    "hooks install": ("hooks", "parse_hooks_install_options"),
    "hooks check": ("hooks", "parse_hooks_check_options"),
    "hooks remove": ("hooks", "parse_hooks_remove_options"),
}
_GROUP_HELP = {
    "hooks": "Apply the gates to an agent's own tools.\n\nExample: wikitool hooks install"
}
_ROOT_HELP = """Hard gates for AI agents that maintain a git-backed Markdown wiki.

Exit codes: 0 done, 1 failed, 2 usage; refused by 41 Mass-Update, 42 Publish-Remote,
43 Budget/Stall.

Example: wikitool demo"""
# These flags are accepted before and after any command's name. `run_cli` reads their values.
_GLOBAL_FLAGS = {
    "--json": "Print one JSON object.",
    "--verbose": "Log git commands, gates and timings to stderr.",
}
_COMMANDS_WITH_RUN_OPTION = ("status", "recall", "report")
_COMPLETION_SHELLS = ("bash", "zsh", "fish")
_COMPLETION_VARIABLE = "_WIKITOOL_COMPLETE"
_TYPER_OPTIONS = ("install_completion", "show_completion")


class CommandLine:
    """The result of parsing. Typer's callbacks fill it in, and have no other effect."""

    def __init__(self) -> None:
        self.command_name = ""
        self.request: Request[Any] | None = None
        self.override_reason: str | None = None
        self.run_name: str | None = None
        self.job_name: str | None = None
        self.completion_shell: str | None = None
        self.show_version = False
        self.get_help: Callable[[], str] = str  # of the innermost group

    def parse_root_options(
        self,
        ctx: typer.Context,
        override_budget: Annotated[
            str | None,
            typer.Option(metavar="REASON", help="Let a stopped run continue. For users."),
        ] = None,
        run: Annotated[
            str | None, typer.Option("--run", metavar="ID", help="The run to override.")
        ] = None,
        job: Annotated[
            str | None, typer.Option(metavar="NAME", help="The paused job to resume instead.")
        ] = None,
        completion: Annotated[
            str | None,
            typer.Option(
                metavar="SHELL", help="Print the completion script for bash, zsh or fish."
            ),
        ] = None,
        version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    ) -> None:
        self.override_reason, self.run_name, self.job_name = override_budget, run, job
        self.completion_shell, self.show_version = completion, version
        self.get_help = ctx.get_help

    def parse_group_options(self, ctx: typer.Context) -> None:
        self.get_help = ctx.get_help


def run_cli(arguments: list[str], started: float) -> int:
    """Run one command line, print its result, and return the exit code."""
    context = CommandContext(arguments, started)
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    as_json = "--json" in options
    with enable_debug_log() if "--verbose" in options else nullcontext():
        exit_code = run_and_print(context, lambda: _dispatch(context, as_json), as_json=as_json)
        log_debug(f"total: exit {exit_code} in {(time.time() - started) * 1000:.0f} ms")
    return exit_code


def build_app(command_line: CommandLine, arguments: Sequence[str] = ()) -> typer.Typer:
    """Build the app. If `arguments` start with a command, only its module is imported."""
    first_word = next((word for word in arguments if word not in _GLOBAL_FLAGS), "")
    names = [name for name in COMMANDS if name.split()[0] == first_word] or list(COMMANDS)
    app = _create_group(_ROOT_HELP, command_line.parse_root_options)
    groups = {"": app}
    for name in names:
        group_name, _, leaf_name = name.rpartition(" ")
        if group_name not in groups:
            help_text = _GROUP_HELP[group_name]
            groups[group_name] = _create_group(help_text, command_line.parse_group_options)
            app.add_typer(groups[group_name], name=group_name)
        groups[group_name].command(leaf_name)(_load_command(command_line, name))
    return app


def _create_group(help_text: str, callback: Callable[..., None]) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        callback=_add_global_flags(callback, lambda _: None),
        invoke_without_command=True,
        add_completion=_COMPLETION_VARIABLE in os.environ,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def _load_command(command_line: CommandLine, name: str) -> Callable[..., None]:
    module_name, function_name = COMMANDS[name]
    parse_options = getattr(import_module(f"wikitool.commands.{module_name}"), function_name)

    def store_request(request: Request[Any]) -> None:
        command_line.command_name, command_line.request = name, request

    return _add_global_flags(parse_options, store_request)


def _add_global_flags[T](
    function: Callable[..., T], handle_result: Callable[[T], None]
) -> Callable[..., None]:
    """Wrap `function` so that Typer sees its parameters followed by the global flags."""
    parameters = inspect.signature(function).parameters
    flag_parameters = [
        inspect.Parameter(
            f"global_{flag.lstrip('-')}",
            inspect.Parameter.KEYWORD_ONLY,
            default=False,
            annotation=Annotated[bool, typer.Option(flag, help=help_text)],
        )
        for flag, help_text in _GLOBAL_FLAGS.items()
    ]

    def invoke(**values: Any) -> None:
        handle_result(function(**{name: values[name] for name in parameters}))

    invoke.__doc__ = function.__doc__
    signature = inspect.Signature([*parameters.values(), *flag_parameters])
    invoke.__signature__ = signature  # type: ignore[attr-defined]
    return invoke


def _dispatch(context: CommandContext, as_json: bool) -> CommandResult | int:
    """Return the result, or the exit code of something that printed its own output, like help."""
    command_line = CommandLine()
    exit_code = _parse_arguments(command_line, context.arguments)
    if exit_code is not None:
        return exit_code
    context.command_name = command_line.command_name
    context.run_name = command_line.run_name
    override_result = _apply_override(context, command_line.override_reason, command_line.job_name)
    if command_line.request:
        if override_result:
            context.feedback.notices.append(override_result.text)
        context.is_user |= command_line.request.command.is_scheduled_call(context)
        return run_pipeline(context, command_line.request)
    if command_line.show_version:
        number = version("wikitool")
        return CommandResult(text=f"wikitool {number}", data={"version": number})
    if command_line.completion_shell:
        return _render_completion_script(command_line.completion_shell)
    if override_result:
        return override_result
    if as_json:
        raise UsageError("a command is missing", "Run `wikitool --help`.")
    print(command_line.get_help(), file=sys.stderr)
    return UsageError.exit_code


def _parse_arguments(command_line: CommandLine, arguments: Sequence[str]) -> int | None:
    """Fill in `command_line`. Return an exit code if Typer has already handled the call."""
    root = typer.main.get_command(build_app(command_line, arguments))
    # Typer adds these options while it completes a command line, but wikitool has neither.
    root.params = [option for option in root.params if option.name not in _TYPER_OPTIONS]
    try:
        exit_code: int | None = root.main(arguments, "wikitool", standalone_mode=False)
    except typer.TyperException as error:
        typer_context = getattr(error, "ctx", None)
        command = typer_context.command_path if typer_context else "wikitool"
        error_message = escape_unprintable(mask_secrets(error.format_message()))
        raise UsageError(error_message, f"Run `{command} --help`.") from None
    return exit_code


def _apply_override(
    context: CommandContext, reason: str | None, job_name: str | None
) -> CommandResult | None:
    if job_name is not None:
        if context.run_name or not (reason and reason.strip()):
            raise UsageError(
                "--job requires --override-budget with a reason, and excludes --run",
                'Run: wikitool --override-budget "REASON" --job NAME',
            )
        return resume_job(context, job_name, format_override_reason(reason))
    if reason is None:
        if context.run_name and context.command_name not in _COMMANDS_WITH_RUN_OPTION:
            raise UsageError("--run requires --override-budget here", "Remove --run.")
        return None
    name = override_budget(context, reason)
    text = f"run {name} may go on; its counters start again"
    return CommandResult(text=text, data={"run": name, "rung": "ok"})


def _render_completion_script(shell: str) -> CommandResult:
    if shell not in _COMPLETION_SHELLS:
        raise UsageError(
            f"invalid --completion shell {escape_unprintable(shell)!r}", "Pass bash, zsh or fish."
        )
    os.environ[_COMPLETION_VARIABLE] = f"source_{shell}"
    with redirect_stdout(StringIO()) as script, suppress(SystemExit):
        _parse_arguments(CommandLine(), [])
    return CommandResult(text=script.getvalue(), verbatim=True)
