"""`ls`: lists the files and subdirectories of a directory."""

from collections import Counter
from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import CommandError
from wikitool.core.text import (
    escape_unprintable,
    format_count,
    format_label,
    normalize_carriage_returns,
)
from wikitool.markdown.frontmatter import get_page_title, parse_front_matter
from wikitool.storage.page_cache import PageCache, run_with_page_cache
from wikitool.storage.workspace import Workspace


class Subdirectory(NamedTuple):
    path: str
    file_count: int  # recursive


class ListedFile(NamedTuple):
    path: str
    title: str  # empty unless it is a page


class DirectoryListing(NamedTuple):
    directory: str  # empty for the wiki root; otherwise it ends in a slash
    subdirectories: list[Subdirectory]  # shallowest first
    files: list[ListedFile]
    subdirectory_count: int  # this and `file_count` include the entries beyond the limit
    file_count: int


class ListDirectoryCommand(LocalCommand[DirectoryListing]):
    is_read_only = True

    directory: str
    limit: int

    def run(self, context: CommandContext) -> DirectoryListing:
        return run_with_page_cache(context.workspace, self._list_directory)

    def _list_directory(self, page_cache: PageCache) -> DirectoryListing:
        directory = _resolve_directory(page_cache, self.directory)
        descendants = [path for path in page_cache.paths if path.startswith(directory)]
        files = [path for path in descendants if path not in page_cache.directories]
        direct_files = sorted(path for path in files if "/" not in path.removeprefix(directory))
        counts = _count_files_by_directory(files)
        directories = sorted(
            page_cache.directories.intersection(descendants), key=_get_depth_sort_key
        )
        return DirectoryListing(
            directory,
            [Subdirectory(f"{path}/", counts[path]) for path in directories[: self.limit]],
            [
                ListedFile(path, _read_title(page_cache.workspace, path))
                for path in direct_files[: self.limit]
            ],
            subdirectory_count=len(directories),
            file_count=len(direct_files),
        )


def parse_ls_options(
    folder: Annotated[
        str, typer.Argument(metavar="[FOLDER]", help="By default, the wiki.", show_default=False)
    ] = "",
    limit: Annotated[
        int,
        typer.Option(
            "--limit",
            "-n",
            min=1,
            max=10**6,
            help="The maximum number of directories, and of files.",
        ),
    ] = 100,
) -> Request[DirectoryListing]:
    """List a directory's files with their titles, and its subdirectories.

    Example: wikitool ls concepts
    """
    return Request(ListDirectoryCommand(directory=folder, limit=limit), _format_listing)


def _resolve_directory(page_cache: PageCache, name: str) -> str:
    if not name:
        return ""
    workspace = page_cache.workspace
    for path in map(workspace.match_disk_case, workspace.list_candidate_paths(name)):
        if path == ".":
            return ""
        if path in page_cache.directories:
            return f"{path}/"
    raise CommandError(
        f"there is no directory {escape_unprintable(name)}",
        "Run `wikitool ls` to list the directories.",
    )


def _count_files_by_directory(files: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for directory, count in Counter(path.rpartition("/")[0] for path in files).items():
        while directory:
            counts[directory] += count
            directory = directory.rpartition("/")[0]
    return counts


def _get_depth_sort_key(path: str) -> tuple[int, str]:
    return path.count("/"), path


def _read_title(workspace: Workspace, path: str) -> str:
    if not workspace.is_page(path):
        return ""
    try:
        data = normalize_carriage_returns(workspace.read_page(path))
    except CommandError, OSError:
        return ""  # lint reports unreadable files
    return get_page_title(parse_front_matter(data), data, path)


def _format_listing(listing: DirectoryListing) -> CommandResult:
    lines = [
        f"{entry.path}  {format_count(entry.file_count, 'file')}"
        for entry in sorted(listing.subdirectories)
    ]
    lines += [f"{entry.path}  {format_label(entry.title)}".rstrip() for entry in listing.files]
    total = listing.subdirectory_count + listing.file_count
    has_more = len(lines) < total
    if has_more:
        limit = max(listing.subdirectory_count, listing.file_count)
        lines.append(f"{len(lines):,} of {total:,} entries; -n {limit} shows all")
    data = {
        "folder": listing.directory,
        "folders": [
            {"path": entry.path, "files": entry.file_count} for entry in listing.subdirectories
        ],
        "files": [{"path": entry.path, "title": entry.title} for entry in listing.files],
        "more": has_more,
        "total": total,
    }
    return CommandResult.from_lines(lines or ["the directory is empty"], data)
