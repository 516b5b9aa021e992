"""Runs the `[notify]` command when something starts waiting for the wiki's owner."""

import json

from wikitool.core.paths import WikiPaths
from wikitool.core.process import run_shell_command
from wikitool.core.text import format_label
from wikitool.runs.model import BudgetVerdict
from wikitool.runs.tracker import Run

# Well below the timeout that agent CLIs give a hook.
NOTIFY_TIMEOUT_SECONDS = 5


def notify_run_stopped(wiki_paths: WikiPaths, run: Run, verdict: BudgetVerdict) -> None:
    """`verdict.reason` is omitted, because it may quote a call and so name a private file."""
    text = f"Run {run.name} is stopped at {verdict.level} ({verdict.kind}). Run: wikitool inbox"
    send_notification(wiki_paths, run, verdict.level, text)


def send_notification(
    wiki_paths: WikiPaths, run: Run, event: str, text: str, **details: str
) -> str:
    """Run the command that `run` pinned at its start. Return an error message, or "" on success."""
    with run:
        command = run.pinned_settings.get("notify")
    if not command:
        return ""
    message = {"event": event, "text": text, "run": run.name, **details}
    try:
        result = run_shell_command(
            command, wiki_paths.root, NOTIFY_TIMEOUT_SECONDS, f"{json.dumps(message)}\n".encode()
        )
    except (OSError, ValueError) as error:
        return f"the [notify] command did not start: {format_label(str(error))}"
    if result.timed_out:
        return f"the [notify] command was stopped after {NOTIFY_TIMEOUT_SECONDS} seconds"
    return f"the [notify] command failed with exit {result.exit_code}" if result.exit_code else ""
