"""`calibrate`: suggests limits and rules, and writes the limits with the user's approval."""

import shlex
from typing import Annotated, NamedTuple

import tomlkit
import typer

from wikitool.analysis.calibrate import LimitSuggestion, suggest_budget_limits, suggest_size_limits
from wikitool.analysis.recordings import RecordingError
from wikitool.analysis.render import TextTable
from wikitool.analysis.rules import RuleReplay, replay_rules, suggest_rules
from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.init import plan_settings_change
from wikitool.commands.report import RecordingPaths, load_run_analyses
from wikitool.core.config import Settings
from wikitool.core.paths import SETTINGS_FILE
from wikitool.core.text import escape_unprintable, format_count
from wikitool.gates.approval import require_approval
from wikitool.gates.budget import RECALIBRATION_OVERRIDE_COUNT
from wikitool.links.graph import LinkGraph
from wikitool.runs.model import RunEventType
from wikitool.storage.lock import lock_workspace
from wikitool.storage.page_cache import run_with_page_cache


class CalibrationResult(NamedTuple):
    suggestions: list[LimitSuggestion]
    override_count: int
    errors: list[RecordingError]
    written_settings: dict[str, object] | None  # None without --write
    rule_replays: list[RuleReplay]


class CalibrateCommand(LocalCommand[CalibrationResult]):
    needs_wiki = False
    paths: list[str]
    write: bool

    def run(self, context: CommandContext) -> CalibrationResult:
        settings = context.settings if context.optional_wiki_paths else Settings()
        analyses, errors = load_run_analyses(context, self.paths)
        active_run_name = None if self.paths or context.is_user else context.caller.run.name
        suggestions = suggest_budget_limits(analyses, settings, active_run_name)
        rule_replays = []
        if context.is_in_wiki:
            suggestions += suggest_size_limits(context.repo, settings)
            rules = run_with_page_cache(
                context.workspace, lambda cache: suggest_rules(LinkGraph(cache), settings)
            )
            rule_replays = replay_rules(context.repo, settings, rules)
        events = (event for analysis in analyses for event in analysis.events)
        override_count = sum(event["what"] == RunEventType.OVERRIDE for event in events)
        written_settings = _write_settings(context, suggestions) if self.write else None
        return CalibrationResult(
            suggestions, override_count, errors, written_settings, rule_replays
        )


def parse_calibrate_options(
    names: RecordingPaths = None,
    write: Annotated[
        bool, typer.Option("--write", help="Save the limits in wikitool.toml. Needs approval.")
    ] = False,
) -> Request[CalibrationResult]:
    """Propose limits and rules from finished runs, the pages and the git history.

    Example: wikitool calibrate --write
    """
    return Request(CalibrateCommand(paths=names or [], write=write), _format_calibration)


def _write_settings(
    context: CommandContext, suggestions: list[LimitSuggestion]
) -> dict[str, object]:
    """Ask for approval, then save and return the proposed limits that differ from the current."""
    new_values: dict[str, object] = {
        suggestion.setting: suggestion.proposed_limit
        for suggestion in suggestions
        if suggestion.proposed_limit not in (None, suggestion.current_limit)
    }
    if not new_values:
        return new_values
    summary = _format_settings(new_values)
    prompt = f"{_format_table(suggestions)}\nWrite to {SETTINGS_FILE}: {summary}"
    arguments = [argument for argument in context.arguments if argument != "--json"]
    command = escape_unprintable(shlex.join(["wikitool", *arguments]))
    approver = require_approval(
        "budget", _get_approval_mode(context), command, prompt, prompted=context.caller.was_prompted
    )
    with lock_workspace(context.wiki_paths):
        change = plan_settings_change(context.wiki_paths, new_values)
        context.writer.save_changes({SETTINGS_FILE: change}, allow_config_files=True)
    context.caller.record_audit(
        "approval", "calibrate --write", gate="budget", by=approver, reason=summary
    )
    return new_values


def _get_approval_mode(context: CommandContext) -> str:
    """For an agent, the mode that was pinned when its run started applies."""
    if context.is_user:
        return context.settings.approval
    with context.caller.run:
        return str(context.caller.run.pinned_settings["approval"])


def _format_calibration(result: CalibrationResult) -> CommandResult:
    lines = [_format_table(result.suggestions)]
    lines += dict.fromkeys(
        _format_sample_shortage(suggestion)
        for suggestion in result.suggestions
        if suggestion.proposed_limit is None
    )
    if result.override_count >= RECALIBRATION_OVERRIDE_COUNT:
        lines.append(
            f"{result.override_count} overrides: when they are routine, the budget is too low."
        )
    if result.written_settings:
        lines.append(
            f"wrote {_format_settings(result.written_settings)}; "
            "new runs use them, and publishes do once this change is published"
        )
    elif result.written_settings is not None:
        lines.append("nothing to write")
    lines += map(_format_rule, result.rule_replays)
    data = {
        "proposals": [suggestion.to_json() for suggestion in result.suggestions],
        "overrides": result.override_count,
        "problems": [error.to_json() for error in result.errors],
        "written": result.written_settings or {},
        "rules": [replay.to_json() for replay in result.rule_replays],
    }
    return CommandResult(text="\n".join(lines), data=data)


def _format_table(suggestions: list[LimitSuggestion]) -> str:
    header = ["setting", "samples", "p50/p90/p95/max", "today", "trips"]
    rows = (
        [
            suggestion.setting,
            len(suggestion.samples),
            "/".join(map(str, suggestion.distribution.values())) or None,
            suggestion.current_limit,
            suggestion.count_refusals(suggestion.current_limit),
            suggestion.proposed_limit,
            suggestion.count_refusals(suggestion.proposed_limit),
            f"{suggestion.headroom}x" if suggestion.headroom else None,
        ]
        for suggestion in suggestions
    )
    return TextTable.from_rows([*header, "proposed", "trips", "headroom"], rows).format_text()


def _format_rule(replay: RuleReplay) -> str:
    """Return TOML that the user can paste into the settings."""
    origin = "configured" if replay.is_configured else f"suggested for {SETTINGS_FILE}"
    commits = format_count(replay.commit_count, "recent commit")
    lines = [f"# {origin}: would have refused {replay.refusal_count} of {commits}", "[[rules]]"]
    for key, value in replay.rule.items():
        if isinstance(value, dict):
            lines += [_format_toml(f"{key}.", field, items) for field, items in value.items()]
        else:
            lines.append(_format_toml("", key, value))
    return "\n".join(["", *map(escape_unprintable, lines)])


def _format_toml(key_prefix: str, key: str, value: object) -> str:
    return key_prefix + tomlkit.dumps({key: value}).rstrip()


def _format_settings(values: dict[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def _format_sample_shortage(suggestion: LimitSuggestion) -> str:
    unit = "finished runs" if suggestion.setting.startswith("budget") else "ordinary commits"
    return (
        f"too few {unit} to propose a limit: "
        f"{len(suggestion.samples)}, and {suggestion.min_samples} are needed"
    )
