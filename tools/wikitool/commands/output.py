"""Prints a result or an error: plain for agents, as JSON for programs, in color for users."""

import json
import os
import re
import sqlite3
import sys
import tempfile
import traceback
from collections.abc import Callable
from io import TextIOWrapper
from typing import TextIO

from rich.console import Console
from rich.text import Text

from wikitool.agents.registry import get_agent_marker
from wikitool.commands.base import CommandResult
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError, UsageError, build_installation_error
from wikitool.core.secrets import mask_secrets
from wikitool.core.terminal import show_in_pager, supports_color
from wikitool.core.text import escape_unprintable
from wikitool.storage.workspace import MAX_PAGE_BYTES

_HIGHLIGHT_STYLES = {
    r"(?m)^(?:refused by [\w-]+|error):": "bold red",
    r"(?m)^(?:next|wikitool[\w ()-]*|warning):": "bold yellow",
    r"(?m)^(?:Publish to .*|Needs review because|Totals|Unpushed commits|Files, .*)$": "bold",
    r"(?m)^[A-Z][\w ]+:$": "bold",
    r"(?m)^ *\S+\.\w+:\d+": "cyan",
    r"wikitool (?:publish --confirm|--override-budget|plan) .*": "bold cyan",
    r"(?m)^== .*": "bold underline",
    r"(?m)^(?:agent|person|cron)\$ .*": "bold",
    r"(?m)^published\b": "bold green",
}
_CONTROL_CHARACTERS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def run_and_print(
    context: CommandContext, run_command: Callable[[], CommandResult | int], *, as_json: bool
) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return _print_outcome(context, _catch_errors(run_command), as_json)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # Python would retry the flush at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return 141
        print(f"error: cannot write to stdout: {error.strerror}", file=sys.stderr)
        return 1


def read_stdin(max_bytes: int = MAX_PAGE_BYTES) -> bytes:
    if sys.stdin is None:
        raise UsageError("stdin is closed", "Pipe the page's text in.")
    if sys.stdin.isatty():
        print("Type the page, then press Ctrl-D.", file=sys.stderr)
    return sys.stdin.buffer.read(max_bytes + 1)


def _catch_errors(
    run_command: Callable[[], CommandResult | int],
) -> CommandResult | CommandError | int:
    try:
        return run_command()
    except CommandError as command_error:
        return command_error
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = str(error.strerror or error)
        if error.filename:
            cause += f": {error.filename2 or error.filename}"
        return CommandError(escape_unprintable(cause), "Fix that, then run the command again.")
    except sqlite3.OperationalError as error:
        return CommandError(
            f"wikitool cannot write its state to .wikitool/: {error}",
            "Check that the directory is writable, the disk is not full and no other process "
            "hangs; then try again.",
        )
    except ModuleNotFoundError as error:
        return build_installation_error(error)
    except Exception as error:
        return _report_bug(error)


def _report_bug(error: Exception) -> CommandError:
    descriptor, path = tempfile.mkstemp(prefix="wikitool-", suffix=".log")
    with open(descriptor, "w", errors="replace") as log:
        log.write(mask_secrets(traceback.format_exc()))
    summary = escape_unprintable(mask_secrets(repr(error)))[:200]
    return CommandError(f"a bug in wikitool: {summary}", f"Report it, with {path}.")


def _print_outcome(
    context: CommandContext, outcome: CommandResult | CommandError | int, as_json: bool
) -> int:
    if isinstance(outcome, int):
        return outcome
    if as_json:
        _print_result(
            CommandResult(text=_serialize_outcome(context, outcome), verbatim=True), sys.stdout
        )
    elif isinstance(outcome, CommandError):
        _print_result(CommandResult(text=f"{outcome.preamble}{outcome}"), sys.stderr)
    else:
        _print_result(outcome, sys.stdout)
    _print_result(CommandResult(text="\n".join(context.feedback.notices)), sys.stderr)
    return outcome.exit_code if isinstance(outcome, CommandError) else int(outcome.failed)


def _serialize_outcome(context: CommandContext, outcome: CommandResult | CommandError) -> str:
    fields: dict[str, object] = {}
    if context.level:
        fields["rung"] = context.level
    if context.feedback.notices:
        fields["notices"] = context.feedback.notices
    if isinstance(outcome, CommandError):
        fields |= {
            "ok": False,
            "reason": outcome.reason,
            "next": outcome.next_step,
            **outcome.details,
        }
    else:
        fields |= {"ok": not outcome.failed, **outcome.data}
    return json.dumps(fields, ensure_ascii=False)


def _print_result(result: CommandResult, stream: TextIO | None) -> None:
    if stream is None or not result.text:
        return
    text = result.text.removesuffix("\n")
    if stream.isatty():
        text = re.sub(_CONTROL_CHARACTERS, lambda match: f"\\u{ord(match[0]):04x}", text)
    is_user_terminal = stream.isatty() and not get_agent_marker()
    if result.verbatim or not is_user_terminal:
        print(text, file=stream, flush=True)
    elif result.colored:
        show_in_pager(result.colored() if supports_color(stream) else f"{text}\n", stream)
    else:
        _print_styled(result.replace(text=text), stream)


def _print_styled(result: CommandResult, stream: TextIO) -> None:
    console = Console(file=stream, markup=False, highlight=False, emoji=False)
    if result.styled:
        console.print(result.styled())
        return
    styled = Text(result.text)
    for pattern, style in _HIGHLIGHT_STYLES.items():
        styled.highlight_regex(pattern, style)
    console.print(styled, soft_wrap=True)
