"""The commands about a run: `status`, `plan`, `recall` and `--override-budget`."""

import time
from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.config import BudgetMode
from wikitool.core.durations import format_days
from wikitool.core.errors import GateRefusal, UsageError
from wikitool.core.text import format_count, format_label, format_truncated_list
from wikitool.gates.approval import require_approval
from wikitool.gates.budget import (
    RECALIBRATION_OVERRIDE_COUNT,
    format_budget_next_step,
    format_override_command,
    format_override_reason,
    format_override_summary,
    validate_plan,
)
from wikitool.publish.pending_reviews import PendingReviewStore
from wikitool.runs.engine import get_step_budget
from wikitool.runs.model import STOPPED_LEVELS, EscalationLevel, RunEventType, StallKind
from wikitool.runs.recall import build_recall, format_recall, get_recent_rejections
from wikitool.runs.tracker import Run, Tracker
from wikitool.storage.state_keys import MONTH, PENDING_PUSH, PendingPush, PendingReview

_MAX_PLAN_LENGTH = 700


class RunStatus(NamedTuple):
    run: Run
    tracker: Tracker
    next_step: str | None  # for a stopped run
    override_count: int  # in the last `MONTH`
    needs_calibration: bool
    pending_push: PendingPush | None
    pending_reviews: list[PendingReview]
    rejections: list[str]


class PlanResult(NamedTuple):
    level: EscalationLevel
    restarted: bool
    next_step: str | None  # for a run that stays stopped


class StatusCommand(LocalCommand[RunStatus]):
    run_name: str | None

    def run(self, context: CommandContext) -> RunStatus:
        context.run_name = self.run_name or context.run_name
        run = context.selected_run
        pending_reviews = _list_pending_reviews(context)
        with run as tracker:
            override_count = context.store.count_entries("override", time.time() - MONTH)
            return RunStatus(
                run=run,
                tracker=tracker,
                next_step=_get_next_step(run, tracker.state.kind),
                override_count=override_count,
                needs_calibration=override_count >= RECALIBRATION_OVERRIDE_COUNT,
                pending_push=PENDING_PUSH.get(context.store),
                pending_reviews=pending_reviews,
                rejections=[entry["label"] for entry in get_recent_rejections(run)],
            )


class PlanCommand(LocalCommand[PlanResult]):
    text: str

    def run(self, context: CommandContext) -> PlanResult:
        run = context.selected_run
        plan = format_label(self.text, _MAX_PLAN_LENGTH)
        with run as tracker:
            restarted = tracker.state.level is EscalationLevel.REPLAN
            validate_plan(run, plan, strict=restarted)
            tracker.record_event(RunEventType.PLAN, time.time(), plan)
        return PlanResult(tracker.state.level, restarted, _get_next_step(run, StallKind.NONE))


type Recall = dict[str, list[str]]


class RecallCommand(LocalCommand[Recall]):
    run_name: str | None

    def run(self, context: CommandContext) -> Recall:
        context.run_name = self.run_name or context.run_name
        return build_recall(context.selected_run)


def override_budget(context: CommandContext, reason: str) -> str:
    """Let a stopped run continue under the current settings, and return its name."""
    if not reason.strip():
        raise UsageError(
            "--override-budget has an empty reason", "State briefly why the run may continue."
        )
    run = context.selected_run
    reason = format_override_reason(reason)
    summary = format_override_summary(run, reason)
    try:
        approval_method = require_approval(
            "budget",
            run.pinned_settings["approval"],
            format_override_command(run),
            summary,
            prompted=context.caller.was_prompted,
        )
    except GateRefusal as refusal:
        context.caller.record_audit(
            "refusal", "--override-budget", gate="budget", reason=refusal.reason
        )
        refusal.details["rung"] = run.tracker.state.level
        raise
    with context.store:
        run.reload_settings()
        run.broadcast_event(RunEventType.OVERRIDE, f"{reason} (approved: {approval_method})")
    return run.name


def _list_pending_reviews(context: CommandContext) -> list[PendingReview]:
    reviews = PendingReviewStore(context.store)
    if not reviews.list_all():
        return []  # the common case, which needs no git process
    return reviews.list_open(context.repo)


def _get_next_step(run: Run, kind: StallKind) -> str | None:
    level = run.tracker.state.level
    if level not in STOPPED_LEVELS:
        return None
    return format_budget_next_step(run, level, kind)


RunId = Annotated[
    str | None, typer.Option("--run", metavar="ID", help="Show this run instead of your own.")
]


def parse_status_options(run_name: RunId = None) -> Request[RunStatus]:
    """Show the run's escalation level, counters and milestones.

    Example: wikitool status
    """
    return Request(StatusCommand(run_name=run_name), _render_status)


def parse_plan_options(
    text: Annotated[list[str], typer.Argument(metavar="TEXT")],
) -> Request[PlanResult]:
    """State what failed and what you will do instead. At `replan`, this lets the run continue.

    Example: wikitool plan "Searching for the date found nothing; I will note it as unknown"
    """
    return Request(PlanCommand(text=" ".join(text)), _render_plan)


def parse_recall_options(run_name: RunId = None) -> Request[Recall]:
    """Print the run's plan, milestones, reads and failed attempts.

    Example: wikitool recall
    """
    return Request(
        RecallCommand(run_name=run_name),
        lambda recall: CommandResult(text=format_recall(recall), data=recall),
    )


def _render_status(status: RunStatus) -> CommandResult:
    state, limits = status.tracker.state, status.tracker.limits
    data = {
        "run": status.run.name,
        "rung": state.level,
        "signal": state.signal or None,
        "kind": state.kind or None,
        "mode": limits.mode,
        "calls": state.calls,
        "steps": state.steps,
        "spent": state.steps_since_milestone,
        "budget": get_step_budget(state, limits),
        "nothing_new": state.unproductive_steps,
        "milestones": state.milestones,
        "plan_spent": state.plan_spent,
        "overrides": status.override_count,
        "recalibrate": status.needs_calibration,
        "holds": [pending.token for pending in status.pending_reviews],
        "rejected": status.rejections,
    }
    return CommandResult(text="\n".join(_format_status_lines(status)), data=data)


def _format_status_lines(status: RunStatus) -> list[str]:
    run, tracker = status.run, status.tracker
    state = tracker.state
    name = f"{run.name} (sub-agent {run.agent})" if run.agent else run.name
    plan = "spent" if state.plan_spent else "available"
    milestones = format_count(state.milestones, "milestone")
    lines = [
        f"run {name}: {state.level}",
        tracker.format_counters(),
        f"{format_count(state.calls, 'call')}, {milestones}, plan {plan}",
    ]
    if status.next_step:
        lines += [f"stopped: {state.reason} ({state.kind})", f"next: {status.next_step}"]
    if tracker.limits.mode == BudgetMode.OBSERVE:
        lines.append("observe mode: stalls are recorded and nothing is refused")
    if status.pending_reviews:
        tokens = format_truncated_list([pending.token for pending in status.pending_reviews])
        review_count = format_count(len(status.pending_reviews), "hold")
        lines.append(f"waiting for a person: {review_count} ({tokens}); see `wikitool inbox`")
    lines += status.rejections
    if status.pending_push:
        destination = status.pending_push.destination
        lines.append(f"a push to {destination} is unsettled; the next publish or sync settles it")
    if status.needs_calibration:
        lines.append(
            f"{status.override_count} overrides in {format_days(MONTH)}: "
            "the limit needs measuring again. Run `wikitool calibrate`."
        )
    return lines


def _render_plan(result: PlanResult) -> CommandResult:
    if result.restarted:
        text = (
            "plan accepted; the counters start again. "
            "There is no second plan before the next milestone."
        )
    elif result.next_step:
        text = f"plan noted, but the run stays at {result.level}\nnext: {result.next_step}"
    else:
        text = "plan noted for `recall`"
    return CommandResult(text=text, data={"rung": result.level, "restarted": result.restarted})
