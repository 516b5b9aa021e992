"""`write`: creates or replaces a page."""

from typing import Annotated

import typer

from wikitool.commands.base import CommandResult, FileCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.output import read_stdin
from wikitool.commands.page_result import Diagnostic, WriteResult, render_write_result, save_page
from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable, fold_case
from wikitool.links.findings import FindingKind
from wikitool.search.duplicates import find_duplicates_of_page
from wikitool.storage.files import FileChange
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.workspace import Workspace, is_explicit_path, require_text


class WriteCommand(FileCommand[WriteResult]):
    """Writes `content` to `page`, which must be new unless `replace_existing` is set."""

    page: str
    content: bytes
    replace_existing: bool

    def apply(self, context: CommandContext) -> WriteResult:
        path = _resolve_path(context.workspace, self.page)
        require_text(path, self.content)
        if not self.content.strip():
            error_message = f"stdin is empty, so {escape_unprintable(path)} was not written"
            raise CommandError(error_message, "Pipe the page's text in.")
        old = context.workspace.read_bytes(path)
        if old is None:
            context.writer.require_in_checkout(path)
        else:
            self._require_replaceable(context, path, old)
        result = save_page(context, path, {path: FileChange(old, self.content)})
        context.read_versions.record_full_reads({path: self.content})
        if old is None:
            result.diagnostics.extend(_check_duplicates(context.workspace, path))
        return result

    def _require_replaceable(self, context: CommandContext, path: str, old: bytes) -> None:
        if path.startswith(context.workspace.sources_directory):
            error_message = f"{escape_unprintable(path)} is a source, and sources are read-only"
            raise CommandError(error_message, "Write a page about it.")
        if not self.replace_existing:
            raise CommandError(
                f"the page {escape_unprintable(path)} exists, so it was not written",
                "Change it with `wikitool edit`, or choose another name. --replace overwrites it.",
            )
        if old != self.content:
            context.read_versions.require_current(path, old)


def _check_duplicates(workspace: Workspace, path: str) -> list[Diagnostic]:
    pairs = run_with_page_cache(workspace, lambda cache: find_duplicates_of_page(cache, path))
    return [
        Diagnostic(
            FindingKind.DUPLICATE_PAGE,
            path,
            None,
            f"if {pair.target} is on the same subject, run `{pair.format_merge_command()}`",
        )
        for pair in pairs
    ]


def _resolve_path(workspace: Workspace, name: str) -> str:
    path = workspace.match_disk_case(workspace.resolve_destination(name))
    if workspace.read_bytes(path) is None and not is_explicit_path(name):
        path = _find_page_by_name(workspace, name) or path
    return workspace.require_editable(workspace.resolve_symlinks(path))


def _find_page_by_name(workspace: Workspace, name: str) -> str | None:
    """Return the existing page with the bare `name`, since a new one would capture its links."""
    suffix = fold_case(f"/{name}.md")
    paths = workspace.scan_files().signatures
    matches = [path for path in paths if fold_case(f"/{path}").endswith(suffix)]
    pages = sorted(filter(workspace.is_page, matches))
    if len(pages) > 1:
        raise CommandError(
            f"several pages are named {escape_unprintable(name)}",
            escape_unprintable(f"Name one of: {', '.join(pages[:10])}; or ./{name} for a new one."),
        )
    return next(iter(pages), None)


def parse_write_options(
    page: Annotated[
        str,
        typer.Argument(metavar="PAGE", help="A page's name, or a path from the pages directory."),
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the page if it exists.")
    ] = False,
) -> Request[WriteResult]:
    """Write a page from stdin.

    Example: echo '# Mining' | wikitool write concepts/mining
    """
    return Request(
        WriteCommand(page=page, content=read_stdin(), replace_existing=replace), _render_result
    )


def _render_result(result: WriteResult) -> CommandResult:
    if not result.before:
        status = "created"
    elif result.is_changed:
        status = "replaced"
    else:
        status = "unchanged"
    return render_write_result(f"{status} {result.path}", result, {"status": status})
