"""Terminal output: color detection, paging and progress bars."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterable
from typing import TextIO

from rich.console import Console
from rich.progress import track

_NOT_FOUND_EXIT_CODE = 127


def supports_color(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show_in_pager(text: str, terminal: TextIO) -> None:
    """Print `text` through `$PAGER`, or else through `less` if it is taller than the screen."""
    pager = os.environ.get("PAGER", _get_default_pager(text, terminal))
    if not (pager and terminal.isatty() and _run_pager(pager, text, terminal)):
        print(text, end="", file=terminal, flush=True)


def track_progress[T](items: list[T], description: str, min_count: int = 500) -> Iterable[T]:
    """Iterate over `items`, with a progress bar on stderr if there are at least `min_count`."""
    if len(items) < min_count or not os.isatty(2):
        return items
    return track(items, description, console=Console(stderr=True), transient=True)


def _get_default_pager(text: str, terminal: TextIO) -> str:
    if not (terminal.isatty() and shutil.which("less")):
        return ""
    columns, rows = os.get_terminal_size(terminal.fileno())
    if not (columns and rows):
        return ""
    height = sum(len(line) // columns + 1 for line in text.splitlines())
    return "less" if height >= rows else ""


def _run_pager(pager: str, text: str, terminal: TextIO) -> bool:
    """Return False if the shell cannot find `pager`."""
    terminal.flush()
    # These are git's defaults: pass colors through, and leave the text on the screen.
    env = {"LESS": "FRX", **os.environ}
    if "R" not in env["LESS"].upper():
        env["LESS"] = f"-R {env['LESS']}"
    # The pager handles SIGINT. If it ended this process, the terminal would stay in raw mode.
    previous_handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        result = subprocess.run(pager, shell=True, input=text.encode(), stdout=terminal, env=env)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    return result.returncode != _NOT_FOUND_EXIT_CODE
