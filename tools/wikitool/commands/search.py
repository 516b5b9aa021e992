"""`search`: finds pages and sources."""

from typing import Annotated

import typer

from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.errors import UsageError
from wikitool.core.text import hash_values
from wikitool.search.query import SearchFilters
from wikitool.search.results import SearchHit, SearchResults, search_exact_text, search_pages
from wikitool.storage.page_cache import run_with_page_cache


class SearchCommand(LocalCommand[SearchResults]):
    is_read_only = True

    query: str
    filters: SearchFilters
    limit: int
    exact: bool

    def run(self, context: CommandContext) -> SearchResults:
        search = search_exact_text if self.exact else search_pages
        results = run_with_page_cache(
            context.workspace,
            lambda page_cache: search(page_cache, self.query, self.filters, self.limit),
        )
        context.feedback.evidence.content_hashes = {
            hash_values(hit.path, hit.snippet) for hit in results.hits
        }
        return results


def parse_search_options(
    query: Annotated[
        list[str] | None,
        typer.Argument(metavar="[QUERY]", help='Words, or "a phrase"; none lists pages.'),
    ] = None,
    exact: Annotated[
        bool,
        typer.Option(
            "--exact", help="List each line with this literal text; lowercase text ignores case."
        ),
    ] = False,
    tag: Annotated[
        list[str] | None, typer.Option(help="Only pages with this tag; may repeat.")
    ] = None,
    kind: Annotated[
        str, typer.Option("--type", help="Only pages of this type.", show_default=False)
    ] = "",
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Only pages with this front matter; may repeat."),
    ] = None,
    folder: Annotated[
        str,
        typer.Option(help="Only pages under this directory, or this one file.", show_default=False),
    ] = "",
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=10**6, help="The maximum number of hits.")
    ] = 10,
) -> Request[SearchResults]:
    """Find pages and sources, best first.

    Example: wikitool search "proof of work" --tag mining

    Example: wikitool search --exact "|Hash rate]]" -n 50
    """
    text = " ".join(query or [])
    if exact and len(text.splitlines()) != 1:
        raise UsageError("--exact needs a text of exactly one line", "Pass one line, in quotes.")
    filters = SearchFilters(tags=tag or [], type=kind, directory=folder, where=where or [])
    command = SearchCommand(query=text, filters=filters, limit=limit, exact=exact)
    return Request(command, _format_results)


def _format_results(results: SearchResults) -> CommandResult:
    lines = [line for hit in results.hits for line in _format_hit(hit)]
    if results.is_partial:
        lines.insert(0, "partial: no page has every word; these are the nearest")
    if results.has_more:
        lines.append("there are more hits; -n shows them")
    data = {
        "results": [hit.to_json() for hit in results.hits],
        "partial": results.is_partial,
        "more": results.has_more,
    }
    return CommandResult.from_lines(lines or ["no page matches"], data)


def _format_hit(hit: SearchHit) -> list[str]:
    location = f"{hit.path}:{hit.line_number}  {hit.title}"
    if hit.heading not in ("", hit.title):
        location += f" > {hit.heading}"
    return [location, f"    {hit.snippet.expandtabs(1)}"] if hit.snippet else [location]
