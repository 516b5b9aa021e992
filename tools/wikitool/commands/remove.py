"""`rm`: deletes files, and finds the links that this breaks."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, FileCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable, format_count, format_truncated_list
from wikitool.links.graph import LinkGraph
from wikitool.links.lookup import find_exact_in_graph
from wikitool.storage.files import FileChange
from wikitool.storage.snapshots import RetentionPolicy

_MAX_LISTED_LINKS = 20


class BrokenLink(NamedTuple):
    path: str
    line: int
    target: str


class RemoveResult(NamedTuple):
    deleted: list[str]
    broken: list[BrokenLink]
    snapshot: str


class RemoveCommand(FileCommand[RemoveResult]):
    pages: Sequence[str]

    def apply(self, context: CommandContext) -> RemoveResult:
        changes, broken = context.citations.run_with_link_graph(self._plan_deletion)
        snapshot = context.writer.save_changes(changes, retention=RetentionPolicy.ALL_FILES)
        assert snapshot
        return RemoveResult(list(changes), broken, snapshot.id)

    def _plan_deletion(self, graph: LinkGraph) -> tuple[dict[str, FileChange], list[BrokenLink]]:
        workspace = graph.workspace
        changes = {}
        for name in self.pages:
            named_path = workspace.require_editable(find_exact_in_graph(graph, name))
            for path in workspace.list_with_sidecar(named_path):
                content = workspace.read_bytes(path)
                if content is None:
                    error_message = f"{escape_unprintable(path)} is a directory or a device"
                    raise CommandError(
                        f"{error_message}; nothing was deleted", "Name the pages themselves."
                    )
                changes[path] = FileChange(content, None)
        return changes, _find_broken_links(graph, list(changes))


def parse_rm_options(
    pages: Annotated[list[str], typer.Argument(metavar="PAGE...")],
) -> Request[RemoveResult]:
    """Delete pages, and list the links that this breaks.

    A snapshot is taken first, so `restore SNAPSHOT PAGE` can bring them back.

    Example: wikitool rm drafts/old-notes
    """
    return Request(RemoveCommand(pages=pages), _format_result)


def _find_broken_links(graph: LinkGraph, paths: list[str]) -> list[BrokenLink]:
    return [
        BrokenLink(page, line, graph.resolver.resolve_link(page, link).path or "")
        for page, line, link in graph.find_incoming_links(*paths)
    ]


def _format_result(result: RemoveResult) -> CommandResult:
    lines = [f"deleted {format_truncated_list(result.deleted)} (snapshot {result.snapshot})"]
    if result.broken:
        lines.append(f"this breaks {format_count(len(result.broken), 'link')}:")
    for link in result.broken[:_MAX_LISTED_LINKS]:
        lines.append(escape_unprintable(f"  {link.path}:{link.line} -> {link.target}"))
    if len(result.broken) > _MAX_LISTED_LINKS:
        lines.append("  `wikitool lint --changed` lists the rest")
    broken = [
        {"path": link.path, "line": link.line, "target": link.target} for link in result.broken
    ]
    return CommandResult(
        text="\n".join(lines),
        data={"deleted": result.deleted, "broken": broken, "snapshot": result.snapshot},
    )
