"""The pipeline that every command passes through: the three gates, then the command itself."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wikitool.agents.caller import StallEvidence
from wikitool.commands.base import (
    AnyCommand,
    Command,
    CommandResult,
    LocalCommand,
    OnDemandRemoteCommand,
    PublishingCommand,
    RemoteCommand,
    Request,
)
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.logging import log_gate_decision
from wikitool.gates.approval import can_prompt_user
from wikitool.gates.budget import FREE_COMMANDS, check_budget, record_call_outcome
from wikitool.gates.publish_remote import authorize_remote
from wikitool.git.remote import Remote
from wikitool.publish.approval import authorize_publish
from wikitool.publish.candidate import PublishCandidate
from wikitool.publish.retry import publish_with_retry
from wikitool.publish.sync import recover_interrupted_branch_move
from wikitool.runs.baseline import record_baseline
from wikitool.runs.engine import is_over_budget
from wikitool.runs.fingerprint import build_call, build_output_outcome, encode_text
from wikitool.runs.model import STOPPED_LEVELS, Call, Outcome
from wikitool.runs.novelty import detect_fixed_check
from wikitool.storage.lock import lock_workspace, recover_interrupted_transaction

_MIN_POLL_INTERVAL_SECONDS = 10


class BudgetStep:
    """The part of one call that Budget/Stall checks before the command and records after it."""

    def __init__(self, context: CommandContext, command: Command[Any]) -> None:
        self._context = context
        self._command = command
        self._call = _build_ledger_call(context, command)
        is_exempt = context.command_name in FREE_COMMANDS or context.is_user
        self.is_counted = not (is_exempt or _is_user_approval(context, command))

    def prepare_call(self) -> Call:
        """Credit the milestones since the previous call, and return the call to check."""
        with self._context.caller.run as tracker:
            state = tracker.state
        pause = self._call.timestamp - state.active_at
        if self._command.is_polling and state.calls and pause >= _MIN_POLL_INTERVAL_SECONDS:
            self._call.wait_seconds = pause
        if state.level not in STOPPED_LEVELS and is_over_budget(state, tracker.limits):
            _credit_citations(self._context)
        return self._call

    @contextmanager
    def record_failures(self) -> Iterator[None]:
        try:
            yield
        except CommandError as failure:
            context = self._context
            if isinstance(failure, GateRefusal):
                context.caller.record_audit(
                    "refusal", self._call.label, gate=failure.gate, reason=failure.reason
                )
            milestones = context.feedback.evidence.milestones
            context.feedback.evidence = StallEvidence()
            context.feedback.evidence.milestones = milestones
            self.record_result(CommandResult(failed=True, text=failure.reason))
            raise

    def record_result(self, result: CommandResult) -> None:
        if not self.is_counted:
            return
        context = self._context
        try:
            outcome = self._build_outcome(result)
            notice = record_call_outcome(
                context.wiki_paths, context.caller.run, self._call, outcome
            )
        except (CommandError, OSError, sqlite3.Error) as error:
            # The command has succeeded, so a recording error must not replace its result.
            cause = getattr(error, "reason", error)
            context.feedback.add_notice(f"this call was not fully recorded: {cause}")
            return
        context.level = context.caller.run.tracker.state.level
        if notice:
            context.feedback.notices.append(notice)

    def _build_outcome(self, result: CommandResult) -> Outcome:
        """Build the outcome. Evidence that the command reported overrides its output."""
        evidence = self._context.feedback.evidence
        arguments = " ".join(map(str, vars(self._command).values()))
        outcome = build_output_outcome(arguments, result.text, failed=result.failed, at=time.time())
        content_hashes = evidence.content_hashes
        if content_hashes is None:
            content_hashes = [] if evidence.written_hashes else [outcome.output_hash]
        return outcome.replace(
            content_hashes=content_hashes,
            written_hashes=evidence.written_hashes,
            previous_hashes=evidence.previous_hashes,
            failure_hash=outcome.failure_hash if self._call.check else 0,
            line_set_hashes=evidence.line_set_hashes,
            written_paths=sorted(evidence.written_paths),
            milestones=self._collect_milestones(),
        )

    def _collect_milestones(self) -> list[tuple[int, str]]:
        evidence = self._context.feedback.evidence
        milestones = list(evidence.milestones)
        for check in evidence.checks:
            with self._context.caller.run as tracker:
                milestones += detect_fixed_check(
                    tracker.seen, check.name, check.state, check.failure
                )
        return milestones


def _build_ledger_call(context: CommandContext, command: Command[Any]) -> Call:
    arguments = encode_text(json.dumps(vars(command), sort_keys=True, default=str))
    call = build_call(context.command_name, arguments, context.started)
    call.label = context.label
    call.is_read_only = command.is_read_only
    call.commits = context.command_name == "publish"
    if context.command_name in ("lint", "check"):
        call.check = context.command_name
    return call


def _is_user_approval(context: CommandContext, command: Command[Any]) -> bool:
    if not command.is_approval():
        return False
    if can_prompt_user() or context.caller.was_prompted:
        return True
    with context.caller.run:
        return bool(context.caller.run.pinned_settings["approval"] == "relayed")


def _credit_citations(context: CommandContext) -> None:
    """Credit citations that the run added with an editor instead of a wikitool command."""
    milestones = context.citations.collect_citation_milestones()
    context.workspace.invalidate_scan()  # the command has not acquired the lock yet
    if milestones:
        with context.caller.run as tracker:
            tracker.credit_milestones(milestones, time.time())


def _open_remote(
    context: CommandContext, name: str | None, max_timeout_seconds: float = float("inf")
) -> Remote:
    """The caller holds the lock."""
    repo = context.repo
    timeout_seconds = min(max_timeout_seconds, context.settings.timeouts["remote"])
    with log_gate_decision("publish-remote"):  # exit 42
        remote = authorize_remote(repo, name, timeout_seconds)
    recover_interrupted_branch_move(context.store, repo)
    return remote


def run_pipeline[T](context: CommandContext, request: Request[T]) -> CommandResult:
    command = request.command
    is_in_checkout = command.uses_checkout and (command.needs_wiki or context.is_in_wiki)
    if not is_in_checkout:
        return request.render(_execute_command(context, command))
    recover_interrupted_transaction(context.wiki_paths)
    if not context.is_user:  # `hooks remove` must work while the state store cannot be opened
        context.caller.deliver_rejections()
        run_name = context.caller.run.name
        record_baseline(context.wiki_paths, context.store, run_name, is_run_start=False)
    step = BudgetStep(context, command)
    if step.is_counted:
        with log_gate_decision("budget"):  # exit 43
            check_budget(context.wiki_paths, context.caller.run, step.prepare_call())
    with step.record_failures():
        result = request.render(_execute_command(context, command))
    step.record_result(result)
    return result


def _execute_command[T](context: CommandContext, command: AnyCommand[T]) -> T:
    if isinstance(command, LocalCommand):
        return command.run(context)
    if isinstance(command, OnDemandRemoteCommand):
        timeout_seconds = command.max_remote_timeout_seconds
        return command.run(context, lambda name: _open_remote(context, name, timeout_seconds))
    with lock_workspace(context.wiki_paths):
        remote = _open_remote(context, command.get_remote_name(context))  # Publish-Remote, exit 42
        if isinstance(command, RemoteCommand):
            return command.run(context, remote)
        if not command.can_merge_remote():
            return _execute_publish(context, command, remote)
        return publish_with_retry(
            context.publish_session, remote, lambda: _execute_publish(context, command, remote)
        )


def _execute_publish[T](
    context: CommandContext, command: PublishingCommand[T], remote: Remote
) -> T:
    candidate = command.build_candidate(context, remote)
    if not isinstance(candidate, PublishCandidate):
        return candidate
    with log_gate_decision("mass-update"):  # exit 41
        decision = authorize_publish(context.publish_session, candidate)
    return command.run(context, decision)
