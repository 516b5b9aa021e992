"""`publish`: submits the work tree, some paths or a proposal to the gates, and pushes it."""

from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, PublishingCommand, RemoteName, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.index import format_index_update, update_index
from wikitool.commands.lint import LintCommand
from wikitool.commands.log import add_log_entry, is_already_logged
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.text import format_count, format_label, format_truncated_list
from wikitool.git.remote import Remote
from wikitool.links.findings import FindingKind
from wikitool.publish.approval import AuthorizedCommit, SkippedPublish
from wikitool.publish.builder import build_candidate, load_token_options, resolve_repo_paths
from wikitool.publish.candidate import PublishCandidate, PublishMode, PublishOptions
from wikitool.publish.exclusions import list_omitted_paths
from wikitool.publish.partial import (
    Deferral,
    finish_deferral,
    list_deferred_paths,
    propose_deferred_files,
    split_candidate,
)
from wikitool.publish.push import (
    PublishOutcome,
    describe_push,
    execute_decision,
    recover_interrupted_push,
)
from wikitool.publish.revert import Rejection
from wikitool.publish.session import PublishSession

_MAX_LISTED_ERRORS = 10

SigningKey = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help='The ssh key that signs an approval, with approval = "signed".'
    ),
]


class NothingToPublish(NamedTuple):
    excluded_paths: tuple[str, ...]


class PartialPublish(NamedTuple):
    rest: PublishOutcome | NothingToPublish
    deferral: Deferral


type PublishResult = PublishOutcome | NothingToPublish | PartialPublish


class PublishCommand(PublishingCommand[PublishResult]):
    paths: list[str]
    message: str | None
    log_heading: str = ""
    confirm: str | None
    dry_run: bool
    include_all: bool
    partial: bool
    key: str | None

    def is_approval(self) -> bool:
        return bool(self.confirm)

    def can_merge_remote(self) -> bool:
        return not (self.confirm or self.dry_run)

    def get_remote_name(self, context: CommandContext) -> str | None:
        return self.remote or context.publish_session.reviews.get_remote_name(
            context.repo, self.confirm
        )

    def build_candidate(
        self, context: CommandContext, remote: Remote
    ) -> PublishCandidate | PublishResult:
        session, tips = context.publish_session, remote.list_branches()
        recovered_push = recover_interrupted_push(session, remote, tips.branch_tip)
        if recovered_push and self.confirm and recovered_push.token == self.confirm:
            return recovered_push
        if self.log_heading:
            self._update_index_and_log(context)
        recovered_deferral = None if self.dry_run else finish_deferral(session, remote)
        candidate = build_candidate(session, remote, self._build_options(session, remote), tips)
        if self.partial and not candidate.is_empty:
            candidate = split_candidate(session, candidate)
        if self.confirm or not candidate.is_empty:
            return candidate
        excluded_paths = candidate.options.excluded_paths or ()
        rest = recovered_push or NothingToPublish(excluded_paths)
        if candidate.split_from:
            return PartialPublish(rest, self._defer_files(session, candidate, None))
        if not (self.paths or excluded_paths):
            for pending in session.reviews.list_in_worktree(remote):
                session.reviews.mark_withdrawn(pending)
        return PartialPublish(rest, recovered_deferral) if recovered_deferral else rest

    def run(
        self, context: CommandContext, decision: AuthorizedCommit | SkippedPublish
    ) -> PublishResult:
        session, candidate = context.publish_session, decision.candidate
        outcome = execute_decision(session, decision)
        if not candidate.split_from:
            return outcome
        commit = decision.commit if isinstance(decision, AuthorizedCommit) else None
        try:
            return PartialPublish(outcome, self._defer_files(session, candidate, commit))
        except CommandError as error:  # the push itself succeeded
            session.feedback.add_notice(
                f"`wikitool publish --partial` will propose the other files: {error.reason}"
            )
            return PartialPublish(outcome, Deferral(None, list_deferred_paths(candidate)))

    def _defer_files(
        self, session: PublishSession, rest: PublishCandidate, pushed_commit: str | None
    ) -> Deferral:
        if self.dry_run:
            return Deferral(None, list_deferred_paths(rest))
        return propose_deferred_files(session, rest, pushed_commit)

    def _update_index_and_log(self, context: CommandContext) -> None:
        """The results are notices, so that a refusal shows them too."""
        omitted_paths = list_omitted_paths(context.publish_session, include_all=self.include_all)
        heading, run_with_retry = self.log_heading, context.writer.run_with_retry
        if self.dry_run:
            context.feedback.add_notice("a dry run does not update the index or the log")
        else:
            update = run_with_retry(lambda: update_index(context, omitted_paths))
            if update.changes:
                context.feedback.add_notice(format_index_update(update).text)
            if not is_already_logged(context, heading, omitted_paths):
                run_with_retry(lambda: add_log_entry(context, heading, omitted_paths))
        _report_lint_errors(context, omitted_paths)

    def _build_options(self, session: PublishSession, remote: Remote) -> PublishOptions:
        """Start from the options stored for --confirm, and apply the command line on top."""
        options = PublishOptions()
        if self.confirm:
            options = load_token_options(session.reviews, remote, self.confirm) or options
        mode = PublishMode.DRY_RUN if self.dry_run else PublishMode.PUBLISH
        options = options._replace(
            mode=mode, token=self.confirm, signing_key=self.key, is_partial=self.partial
        )
        if self.paths and options.proposal:
            raise UsageError(
                "PATH arguments cannot be combined with the token of a proposal",
                "Omit the paths, and answer `p` at the prompt to pick files.",
            )
        if self.paths:
            paths = resolve_repo_paths(session.workspace, self.paths)
            options = options._replace(paths=paths)
        if self.include_all:
            options = options._replace(excluded_paths=())
        raw_message = (self.message or "").strip()
        if raw_message and raw_message != options.raw_message:
            options = options._replace(raw_message=raw_message, message=None)
        return options


def _report_lint_errors(context: CommandContext, omitted_paths: set[str]) -> None:
    """Add a notice of the new errors, except on the lines that the `policy` rule reports."""
    lint = LintCommand(paths=[], changed=True, base=None, fix=False, kinds=[], everything=True)
    listed = lint.run(context).listed
    violations = {(item.path, item.line_number) for item in listed.get(FindingKind.POLICY, [])}
    errors = [
        f"{finding.path}:{finding.line_number} {kind}: {format_label(finding.detail)}"
        for kind, findings in listed.items()
        if kind.is_error
        for finding in findings
        if finding.path not in omitted_paths
        and (finding.path, finding.line_number) not in violations
    ]
    if errors:
        summary = format_count(len(errors), "new lint error")
        context.feedback.add_notice(f"{summary}: {'; '.join(errors[:_MAX_LISTED_ERRORS])}")


def parse_publish_options(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="Only these pages, files or directories."),
    ] = None,
    message: Annotated[
        str | None, typer.Option("--message", "-m", metavar="TEXT", help="The commit message.")
    ] = None,
    log: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Run `index` and `log TEXT` first; TEXT is the default message."
        ),
    ] = None,
    remote: RemoteName = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Run the gates, but push nothing.")
    ] = False,
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Propose the files that need a review; publish the rest."),
    ] = False,
    include_all: Annotated[
        bool, typer.Option("--all", help="Also the files that were changed before this run.")
    ] = False,
    confirm: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="Approve a review. For users only.")
    ] = None,
    key: SigningKey = None,
) -> Request[PublishResult]:
    """Commit the wiki as it is and push it, if the gates allow.

    Example: wikitool publish --log "ingest | The whitepaper"
    """
    if partial and confirm:
        raise UsageError(
            "--partial cannot be combined with --confirm",
            "Omit --partial, and answer `p` at the prompt to pick files.",
        )
    if log is not None and not log.strip():
        raise UsageError("--log is empty", 'Pass the entry, as in --log "ingest | TITLE".')
    if log and (paths or confirm):
        raise UsageError(
            "--log describes all changes, so it cannot be combined with PATH or --confirm",
            "Omit --log, and pass the message with -m.",
        )
    command = PublishCommand(
        partial=partial,
        paths=paths or [],
        message=message or log,
        log_heading=log or "",
        remote=remote,
        dry_run=dry_run,
        include_all=include_all,
        confirm=normalize_token(confirm) if confirm else None,
        key=key,
    )
    return Request(command, render_publish_outcome)


def normalize_token(token: str) -> str:
    return token.strip().lower()


def render_publish_outcome(outcome: PublishResult) -> CommandResult:
    if isinstance(outcome, PartialPublish):
        return _render_partial_publish(outcome)
    if isinstance(outcome, NothingToPublish):
        excluded = list(outcome.excluded_paths)
        return CommandResult(
            text="nothing to publish", data={"published": False, "excluded": excluded}
        )
    if isinstance(outcome, SkippedPublish):
        return _render_skipped_publish(outcome.candidate)
    if isinstance(outcome, Rejection):
        return render_rejection(outcome)
    data = {
        "published": True,
        "commit": outcome.commit,
        "destination": outcome.destination,
        "branch": outcome.branch,
        "files": outcome.file_count,
        "token": outcome.token,
        "excluded": list(outcome.excluded_paths),
    }
    return CommandResult(text=describe_push(outcome), data=data)


def render_rejection(rejection: Rejection) -> CommandResult:
    pending = rejection.pending
    data = {
        "published": False,
        "rejected": pending.token,
        "proposal": pending.proposal,
        "reason": rejection.reason,
        "kept": rejection.recovery_hint,
    }
    text = f'rejected "{format_label(pending.message)}". {rejection.recovery_hint}'
    return CommandResult(text=text, data=data)


def _render_partial_publish(outcome: PartialPublish) -> CommandResult:
    rest, (proposal, paths) = render_publish_outcome(outcome.rest), outcome.deferral
    lines = [rest.text, f"deferred for a review: {format_truncated_list(paths)}"]
    if proposal:
        lines.append(
            f"next: Continue with other work, and tell your user of `wikitool review {proposal}`."
        )
    data = {**rest.data, "proposal": proposal, "deferred": paths}
    return CommandResult(text="\n".join(lines), data=data)


def _render_skipped_publish(candidate: PublishCandidate) -> CommandResult:
    if candidate.options.mode is PublishMode.REVIEW:
        return CommandResult(
            text=f"left as it is; to decide later, run: wikitool review {candidate.token}"
        )
    verdict = "this would be published without a review"
    if candidate.options.token:
        verdict = "the token is valid"
    excluded = list(candidate.options.excluded_paths or ())
    data = {"published": False, "review": candidate.review.text, "excluded": excluded}
    return CommandResult(text=f"{candidate.review.text}dry run: {verdict}", data=data)
