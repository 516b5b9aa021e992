"""`mv`: renames a file, directory or heading, and rewrites the links to it."""

import posixpath
from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, FileCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.text import escape_unprintable, format_count
from wikitool.links.graph import LinkGraph
from wikitool.links.heading_rename import HeadingRename
from wikitool.links.lookup import find_exact_in_graph, find_page_in_graph, split_page_and_heading
from wikitool.links.rewrite import LinkRewrite, UnrewrittenReference, plan_move
from wikitool.storage.workspace import Workspace

_MAX_LISTED_REFERENCES = 20


class MoveResult(NamedTuple):
    old: str
    new: str
    link_count: int
    pages: list[str]  # the pages with rewritten links, except the moved ones
    unrewritten: list[UnrewrittenReference]


class MoveCommand(FileCommand[MoveResult]):
    old: str
    new: str

    def apply(self, context: CommandContext) -> MoveResult:
        name, heading = split_page_and_heading(context.workspace, self.old)
        old, new, plan = context.citations.run_with_link_graph(
            lambda graph: self._plan_changes(context, graph, name, heading)
        )
        context.writer.save_changes(plan.changes)
        moved_files = {path: change for path, change in plan.changes.items() if change.moved_from}
        context.writer.warn_if_unpublishable(moved_files)
        heading_page = old.partition("#")[0] if heading else None
        pages = [
            path for path in plan.rewritten_paths if path != heading_page and plan.changes[path].new
        ]
        return MoveResult(old, new, plan.link_count, sorted(pages), sorted(set(plan.unrewritten)))

    def _plan_changes(
        self, context: CommandContext, graph: LinkGraph, name: str, heading: str
    ) -> tuple[str, str, LinkRewrite]:
        if any(map(graph.workspace.is_page, graph.page_cache.sparse_excluded)):
            context.feedback.add_notice(
                "links in the pages outside this sparse checkout are not rewritten"
            )
        source = graph.workspace.require_editable(find_exact_in_graph(graph, name))
        if heading:
            new_heading = _parse_new_heading(graph, source, self.new)
            plan = HeadingRename(
                graph, graph.workspace.resolve_symlinks(source), heading, new_heading
            )
            return f"{source}#{heading}", f"{source}#{new_heading}", plan
        target = _resolve_destination(graph.workspace, source, self.new)
        return source, target, plan_move(graph, _list_moves(graph, source, target))


def parse_mv_options(
    old: Annotated[
        str, typer.Argument(metavar="OLD", help="A page, attachment or directory; or PAGE#HEADING.")
    ],
    new: Annotated[
        str, typer.Argument(metavar="NEW", help="Its new path, or a directory; or PAGE#HEADING.")
    ],
) -> Request[MoveResult]:
    """Move a page or rename a heading, and rewrite every link that this affects.

    Example: wikitool mv concepts/mining concepts/bitcoin-mining
    """
    return Request(MoveCommand(old=old, new=new), _format_result)


def format_unrewritten_references(references: list[UnrewrittenReference]) -> list[str]:
    if not references:
        return []
    lines = [f"the old name is left in {format_count(len(references), 'place')}:"]
    lines += [
        f"  {reference.path}:{reference.line_number}  {reference.reason}"
        for reference in references[:_MAX_LISTED_REFERENCES]
    ]
    if len(references) > _MAX_LISTED_REFERENCES:
        lines.append(f"  and {len(references) - _MAX_LISTED_REFERENCES:,} more")
    return lines


def _parse_new_heading(graph: LinkGraph, source: str, new: str) -> str:
    if not graph.workspace.is_document(source):
        error_message = f"{escape_unprintable(source)} is no page, and sources stay untouched"
        raise CommandError(error_message, "Name a page's heading.")
    name, _, heading = new.partition("#")
    if not heading.strip() or (name and find_page_in_graph(graph, name) != source):
        raise UsageError(
            "a heading can be renamed only within its page",
            "Give both as PAGE#HEADING, with the same page.",
        )
    return heading.strip()


def _resolve_destination(workspace: Workspace, source: str, name: str) -> str:
    is_directory = (workspace.root / source).is_dir()
    if name.endswith("/") or (
        not is_directory and (workspace.root / workspace.resolve_destination(name, "")).is_dir()
    ):
        name = posixpath.join(name, posixpath.basename(source))
    suffix = "" if is_directory else posixpath.splitext(source)[1].lower()
    target = _match_directory_case(workspace, workspace.resolve_destination(name, suffix))
    for path in (source, target):
        if (
            f"{path}/".startswith(workspace.sources_directory)
            or f"{path}/" == workspace.pages_directory
            or path == "."
        ):
            error_message = "sources stay where they are, and so does the pages directory"
            raise CommandError(error_message, "Move only pages and attachments.")
    if target == source or workspace.find_case_collision(target) not in (None, source):
        raise CommandError(
            f"{escape_unprintable(target)} exists; nothing was moved", "Choose another name."
        )
    if target.startswith(f"{source}/") or (workspace.root / source).is_symlink():
        error_message = f"{escape_unprintable(source)} is a symlink, or would move into itself"
        raise CommandError(error_message, "Choose another path.")
    return target


def _match_directory_case(workspace: Workspace, target: str) -> str:
    """`Notes/a.md` goes into `notes/` if that exists, as it would on macOS."""
    directory, name = posixpath.split(target)
    return posixpath.join(workspace.match_disk_case(directory), name) if directory else target


def _list_moves(graph: LinkGraph, source: str, target: str) -> dict[str, str]:
    if any(
        f"{path}/".startswith(f"{source}/") or path == target
        for path in graph.page_cache.sparse_excluded
    ):
        error_message = "the move touches files outside this sparse checkout; nothing was moved"
        raise CommandError(error_message, "Add their directory with `git sparse-checkout add`.")
    descendants = []
    if source in graph.page_cache.directories:
        descendants = [path for path in graph.page_cache.paths if path.startswith(f"{source}/")]
    for path in descendants:
        if (graph.workspace.root / graph.workspace.require_editable(path)).is_symlink():
            error_message = f"{escape_unprintable(path)} is a symlink; nothing was moved"
            raise CommandError(error_message, "Move it yourself first.")
    return {path: target + path.removeprefix(source) for path in (source, *descendants)}


def _format_result(result: MoveResult) -> CommandResult:
    links = format_count(result.link_count, "link")
    rewrite_summary = f"rewrote {links} in {format_count(len(result.pages), 'other page')}"
    lines = [
        f"moved {result.old} to {result.new}; {rewrite_summary}",
        *format_unrewritten_references(result.unrewritten),
    ]
    data = {
        "from": result.old,
        "to": result.new,
        "links": result.link_count,
        "pages": result.pages,
        "left": [reference.to_json() for reference in result.unrewritten],
    }
    return CommandResult.from_lines(lines, data)
