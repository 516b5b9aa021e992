"""`log`: shows the latest entries, or adds one for the work that no entry names yet."""

from typing import Annotated, Any, NamedTuple

import typer

from wikitool.commands.base import CommandResult, FileCommand, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.text import escape_unprintable, hash_values
from wikitool.git.objects import ObjectReader
from wikitool.git.status import find_published_base
from wikitool.pages.log import ChangeSummary, LogDocument, LogEntry, UnloggedChanges, find_log_path
from wikitool.publish.exclusions import list_omitted_paths
from wikitool.storage.files import FileChange
from wikitool.storage.workspace import Workspace

_LATEST_ENTRY_COUNT = 5
_MAX_ENTRY_CHARACTERS = 500


class LatestEntries(NamedTuple):
    path: str
    entries: list[LogEntry]


class AddedEntry(NamedTuple):
    path: str
    entry: str
    summary: ChangeSummary


class ShowLogCommand(LocalCommand[LatestEntries]):
    def run(self, context: CommandContext) -> LatestEntries:
        path, content = _read_log(context.workspace)
        return LatestEntries(
            path, LogDocument(content or b"").get_latest_entries(_LATEST_ENTRY_COUNT)
        )


class AddLogEntryCommand(FileCommand[AddedEntry]):
    heading: str

    def apply(self, context: CommandContext) -> AddedEntry:
        return add_log_entry(context, self.heading, list_omitted_paths(context.publish_session))


def add_log_entry(context: CommandContext, heading: str, omitted_paths: set[str]) -> AddedEntry:
    """The caller holds the workspace lock."""
    path, old_content = _read_log(context.workspace)
    if old_content is None:
        context.writer.require_in_checkout(path)
    unlogged = UnloggedChanges(context.workspace, context.store, omitted_paths | {path})
    summary = unlogged.summarize()
    new_content, entry = LogDocument(old_content or b"").add_entry(heading, summary)
    changes = {path: FileChange(old_content, new_content)}
    context.writer.save_changes(changes)
    unlogged.mark_logged()
    context.writer.warn_if_unpublishable(changes)
    # The file always grows, so only an entry that names changed pages counts as progress.
    context.feedback.evidence.written_hashes.clear()
    context.feedback.evidence.content_hashes = [hash_values("logged", *unlogged.versions.items())]
    return AddedEntry(path, entry, summary)


def is_already_logged(context: CommandContext, heading: str, omitted_paths: set[str]) -> bool:
    """Return whether `heading` has an unpublished entry, or a recent one and no change since.

    A recent entry is today's latest, or one that is in a proposal.
    """
    path, content = _read_log(context.workspace)
    log = LogDocument(content or b"")
    if entry_count := log.count_entries(heading):
        base = find_published_base(context.repo)
        repo_path = context.wiki_paths.to_repo_path(path)
        with ObjectReader(context.repo) as objects:
            published = objects.read(f"{base.commit}:{repo_path}") if base else b""
        if entry_count > LogDocument(published).count_entries(heading):
            return True
    is_recent = (entry_count and log.is_latest_entry(heading)) or any(
        pending.proposal and heading in pending.message
        for pending in context.publish_session.reviews.list_all()
    )
    return is_recent and not any(
        UnloggedChanges(context.workspace, context.store, omitted_paths | {path}).summarize()
    )


def parse_log_options(
    text: Annotated[
        str, typer.Argument(metavar="[TEXT]", help="The entry's heading.", show_default=False)
    ] = "",
) -> Request[Any]:
    """Add a log entry that names the changed pages; with no text, show the latest entries.

    Example: wikitool log "ingest | The Bitcoin whitepaper"
    """
    if text.strip():
        return Request(AddLogEntryCommand(heading=text), _format_added_entry)
    return Request(ShowLogCommand(), _format_latest_entries)


def _read_log(workspace: Workspace) -> tuple[str, bytes | None]:
    path = workspace.resolve_symlinks(find_log_path(workspace))
    if workspace.read_bytes(path) is None:
        return path, None
    return path, workspace.read_page(path)


def _format_added_entry(result: AddedEntry) -> CommandResult:
    renamed = [
        {"from": old_path, "to": new_path} for old_path, new_path in result.summary.renamed.items()
    ]
    data = {
        "path": result.path,
        "created": result.summary.created,
        "updated": result.summary.updated,
        "deleted": result.summary.deleted,
        "renamed": renamed,
    }
    return CommandResult(text=result.entry, data=data, verbatim=True)


def _format_latest_entries(result: LatestEntries) -> CommandResult:
    text = "\n\n".join(_truncate_entry(result.path, entry) for entry in result.entries)
    data = {"entries": [entry.text for entry in result.entries]}
    return CommandResult(text=text or "the log is empty", data=data, verbatim=True)


def _truncate_entry(path: str, entry: LogEntry) -> str:
    if len(entry.text) <= _MAX_ENTRY_CHARACTERS:
        return entry.text
    last_line = entry.first_line + entry.text.count("\n")
    address = escape_unprintable(f"{path}:{entry.first_line}-{last_line}")
    return f"{entry.text[:_MAX_ENTRY_CHARACTERS]}… (`wikitool read {address}` shows it all)"
