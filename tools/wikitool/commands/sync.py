"""`sync`: merges the remote's new commits into the work tree, keeping unpublished work."""

from typing import Annotated

import typer

from wikitool.commands.base import CommandResult, RemoteCommand, RemoteName, Request
from wikitool.commands.context import CommandContext
from wikitool.core.text import format_count
from wikitool.git.remote import Remote
from wikitool.publish.pending_reviews import (
    build_unknown_token_error,
    find_proposal,
    sync_open_proposals,
)
from wikitool.publish.push import recover_interrupted_push
from wikitool.publish.resolution import checkout_proposal
from wikitool.publish.sync import SyncResult, sync_worktree


class SyncCommand(RemoteCommand[SyncResult]):
    is_polling = True

    proposal: str | None

    def run(self, context: CommandContext, remote: Remote) -> SyncResult:
        session, tip = context.publish_session, remote.find_sync_tip()
        recover_interrupted_push(session, remote, tip)
        if self.proposal is None:
            return sync_worktree(session, remote, tip)
        proposal = find_proposal(sync_open_proposals(session.reviews, remote), self.proposal)
        if not (proposal and tip):
            raise build_unknown_token_error(session.reviews, self.proposal)
        sync_worktree(session, remote, tip)
        return session.writer.run_with_retry(
            lambda: checkout_proposal(session, remote, tip, proposal)
        )


def parse_sync_options(
    remote: RemoteName = None,
    proposal: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Then apply this proposal, to resolve its conflicts."),
    ] = None,
) -> Request[SyncResult]:
    """Merge what others published, keeping your unpublished work.

    Example: wikitool sync
    """
    return Request(SyncCommand(remote=remote, proposal=proposal), _render_result)


def _render_result(result: SyncResult) -> CommandResult:
    text = "already up to date"
    if result.source:
        text = f"updated {format_count(len(result.changed), 'file')} from {result.source}"
    return CommandResult(text=text, data={"changed": result.changed, "conflicts": []})
