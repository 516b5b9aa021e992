"""The `verify` command: applies the Mass-Update rules to existing commits."""

import posixpath
from typing import Annotated

import typer

from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError, GateRefusal, UsageError
from wikitool.core.text import escape_unprintable, format_count
from wikitool.gates.daily_totals import HistoryTrust
from wikitool.gates.mass_update import MASS_UPDATE_GATE, format_refusal_next_step
from wikitool.gates.verify import VerificationResult, verify_commits
from wikitool.git.repository import Repository
from wikitool.review.report import ReviewReport

_APPROVAL_STEP = "A person must read this change before it lands."


class VerifyCommand(LocalCommand[VerificationResult]):
    uses_checkout = False

    base: str
    head: str
    folder: str | None = None
    branch: str | None = None

    def run(self, context: CommandContext) -> VerificationResult:
        repo = Repository()
        if not repo.exists():
            raise CommandError(
                "the current directory is not in a git repository that git can open",
                "Run it in a clone or a bare repository.",
            )
        trust = HistoryTrust(branch=self.branch)
        result = verify_commits(repo, self.base, self.head, self._resolve_prefix(context), trust)
        if not result.has_complete_history:
            context.feedback.add_notice(
                "this clone's history ends within the last 24 hours, so the day's sum "
                "may be too low; `git fetch --deepen=100` brings more of it"
            )
        if result.unapproved:
            raise _build_refusal(result)
        return result

    def _resolve_prefix(self, context: CommandContext) -> str:
        if self.folder is None:
            return context.optional_wiki_paths.prefix if context.optional_wiki_paths else ""
        directory = posixpath.normpath(self.folder)
        if directory.startswith("/") or directory.partition("/")[0] == "..":
            raise UsageError(
                f"--folder {escape_unprintable(self.folder)} is outside the repository",
                "Pass --folder as a path relative to the repository root.",
            )
        return "" if directory == "." else f"{directory}/"


def _build_refusal(result: VerificationResult) -> GateRefusal:
    reasons = result.reasons
    return GateRefusal(
        MASS_UPDATE_GATE,
        "; ".join(reason.text for reason in reasons),
        format_refusal_next_step(reasons, _APPROVAL_STEP),
        review="".join(
            ReviewReport(publish.changeset, publish.reasons).text for publish in result.unapproved
        ),
        reasons=[reason.to_json() for reason in reasons],
    )


def parse_verify_options(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The commit whose settings apply.")],
    head: Annotated[str, typer.Argument(metavar="HEAD", help="The commit to judge.")],
    folder: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The wiki's folder, from the top of the repository."),
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take only approvals signed for this branch.")
    ] = None,
) -> Request[VerificationResult]:
    """Apply Mass-Update's rules to two commits, in any clone or bare repository.

    Example: wikitool verify origin/main HEAD
    """
    return Request(
        VerifyCommand(base=base, head=head, folder=folder, branch=branch), _format_result
    )


def _format_result(result: VerificationResult) -> CommandResult:
    changes = [
        {"path": change.path, "kind": change.kind.value}
        for publish in result.publishes
        for change in publish.changeset.files
    ]
    signed = [publish for publish in result.publishes if publish.reasons]
    text = f"passed: {format_count(len({change['path'] for change in changes}), 'file')} changed"
    if signed:
        text += f", with {format_count(len(signed), 'signed approval')}"
    data = {"reasons": [], "publishes": len(result.publishes), "changes": changes}
    return CommandResult(text=text, data=data)
