"""`merge`: merges a source page into a target page, and redirects its links."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, FileCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.move import format_unrewritten_references
from wikitool.commands.page_result import Diagnostic, WriteResult, render_write_result, save_page
from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable, fold_case, format_count, format_label
from wikitool.links.findings import FindingKind
from wikitool.links.graph import LinkGraph
from wikitool.links.index_locator import IndexLocator
from wikitool.links.lookup import find_exact_in_graph
from wikitool.links.rewrite import LinkRewrite, find_unrewritten_references, plan_redirects
from wikitool.markdown.document import Document
from wikitool.markdown.frontmatter_merge import add_alias, find_dropped_fields
from wikitool.markdown.links import LinkSyntax
from wikitool.pages.merge import (
    Duplicate,
    allocate_block_ids,
    find_duplicate_links,
    find_duplicates_in_merged_page,
    merge_documents,
    remove_merged_entries,
)
from wikitool.pages.writer import require_editable_page
from wikitool.storage.files import FileChange
from wikitool.storage.snapshots import RetentionPolicy
from wikitool.storage.workspace import require_text

_MAX_LISTED_DUPLICATES = 100  # high, because no other command lists them
_MAX_VALUE_LENGTH = 300


class MergePlan(NamedTuple):
    """The file changes of a merge, in `rewrite`, and what it leaves for the caller to fix."""

    source_path: str
    target_path: str
    source_content: bytes
    rewrite: LinkRewrite
    dropped_fields: dict[str, str]
    duplicates: list[Duplicate]
    diagnostics: list[Diagnostic]


class PageMergeResult(NamedTuple):
    """A plan, and the result of saving it."""

    plan: MergePlan
    write_result: WriteResult


class MergeCommand(FileCommand[PageMergeResult]):
    """Merges the page named `source` into the page named `target`."""

    source: str
    target: str

    def apply(self, context: CommandContext) -> PageMergeResult:
        plan = context.citations.run_with_link_graph(self._plan_merge)
        write_result = save_page(
            context,
            plan.target_path,
            plan.rewrite.changes,
            merged_content=plan.source_content,
            retention=RetentionPolicy.CHANGED_FILES,
        )
        write_result.diagnostics.extend(plan.diagnostics)
        return PageMergeResult(plan, write_result)

    def _plan_merge(self, graph: LinkGraph) -> MergePlan:
        source_path, target_path = self._resolve_paths(graph)
        redirects = {source_path: target_path}
        block_ids = allocate_block_ids(
            graph.load_document(source_path), graph.load_document(target_path)
        )
        rewrite = plan_redirects(graph, redirects, block_ids)
        rewrite.unrewritten += find_unrewritten_references(graph, redirects)
        for index in rewrite.changes.keys() & IndexLocator(graph).indexes:
            change = rewrite.changes[index]
            data = remove_merged_entries(graph, index, change.new or b"", source_path, target_path)
            rewrite.changes[index] = FileChange(change.old, data)
        source = _load_rewritten(rewrite, source_path)
        target = _load_rewritten(rewrite, target_path)
        if _is_linked_by_title(graph, source_path):
            title = graph.pages[source_path].title
            target = Document(add_alias(target_path, target, title), graph.page_cache.dialect)
        data = require_text(target_path, merge_documents(source_path, source, target_path, target))
        rewrite.changes |= {
            source_path: FileChange(_get_change(rewrite, source_path).old, None),
            target_path: FileChange(_get_change(rewrite, target_path).old, data),
        }
        rewrite.preserve_outdated_flags()
        merged = Document(data, graph.page_cache.dialect)
        duplicates = find_duplicates_in_merged_page(graph, target_path, target, merged)
        linking_paths = set(graph.list_linking_pages(source_path))
        for path in sorted(linking_paths.intersection(graph.list_linking_pages(target_path))):
            document = _load_rewritten(rewrite, path)
            duplicates += find_duplicate_links(graph, path, document, target_path)
        return MergePlan(
            source_path=source_path,
            target_path=target_path,
            source_content=source.original,
            rewrite=rewrite,
            dropped_fields=find_dropped_fields(source, merged),
            duplicates=duplicates,
            diagnostics=list(_check_shadowed_headings(graph, source_path, target_path, target)),
        )

    def _resolve_paths(self, graph: LinkGraph) -> tuple[str, str]:
        workspace = graph.workspace
        source_path = find_exact_in_graph(graph, self.source)
        target_path = require_editable_page(workspace, find_exact_in_graph(graph, self.target))
        is_symlink = require_editable_page(workspace, source_path) != source_path
        if is_symlink or source_path == target_path:
            cause = "a symlink" if is_symlink else "both FROM and INTO"
            raise CommandError(
                f"{escape_unprintable(source_path)} is {cause}", "Name two different pages."
            )
        _require_same_privacy(graph, source_path, target_path)
        return source_path, target_path


def parse_merge_options(
    source: Annotated[str, typer.Argument(metavar="FROM", help="The page to merge and delete.")],
    into: Annotated[str, typer.Argument(metavar="INTO", help="The page that receives its text.")],
) -> Request[PageMergeResult]:
    """Add one page's text, tags, aliases and sources to another, relink, and delete the first.

    Example: wikitool merge concepts/pow concepts/proof-of-work
    """
    return Request(MergeCommand(source=source, target=into), _render_result)


def _get_change(rewrite: LinkRewrite, path: str) -> FileChange:
    """Return the planned change of `path`, or an identity change if there is none."""
    if path in rewrite.changes:
        return rewrite.changes[path]
    content = rewrite.graph.workspace.read_page(path)
    return FileChange(content, content)


def _load_rewritten(rewrite: LinkRewrite, path: str) -> Document:
    return Document(_get_change(rewrite, path).new or b"", rewrite.graph.page_cache.dialect)


def _is_linked_by_title(graph: LinkGraph, path: str) -> bool:
    """A link by title is not rewritten, so the title must become an alias of the target."""
    resolution = graph.resolver.resolve(path, LinkSyntax.WIKILINK, graph.pages[path].title)
    if (resolution.path, resolution.finding) != (path, FindingKind.ALIAS):
        return False
    aliases = set(map(fold_case, graph.pages[path].aliases))
    return any(
        fold_case(link.target) not in aliases
        for linking_path in graph.filter_with_findings(graph.list_linking_pages(path))
        for _, link, link_resolution, finding in graph.resolve_links(linking_path)
        if link_resolution.path == path and finding is FindingKind.ALIAS
    )


def _check_shadowed_headings(
    graph: LinkGraph, source_path: str, target_path: str, target: Document
) -> Iterator[Diagnostic]:
    """Yield the links to a source heading that will resolve to an equal heading of `target`."""
    source, _ = graph.load_page(source_path)
    if set(source.slugs).isdisjoint(target.slugs):
        return
    for linking_path in [source_path, *graph.list_linking_pages(source_path)]:
        for line_number, link, resolution, _ in graph.resolve_links(linking_path):
            fragment = link.fragment
            if resolution.path != source_path:
                continue
            if source.resolve_heading(fragment) and target.resolve_heading(fragment):
                detail = f"the link to #{fragment} now leads to an earlier heading of {target_path}"
                if linking_path == source_path:
                    yield Diagnostic(FindingKind.AMBIGUOUS, target_path, None, detail)
                else:
                    yield Diagnostic(FindingKind.AMBIGUOUS, linking_path, line_number, detail)


def _require_same_privacy(graph: LinkGraph, source_path: str, target_path: str) -> None:
    private_files = graph.workspace.private_files
    if (source_path in private_files) == (target_path in private_files):
        return
    source_name, target_name = escape_unprintable(source_path), escape_unprintable(target_path)
    if source_path in private_files:
        raise CommandError(
            f"{source_name} is private and {target_name} is not, so nothing was merged",
            "Ask your user. If they want its text published, they move it themselves.",
        )
    if any(path not in private_files for path in graph.list_linking_pages(source_path)):
        raise CommandError(
            f"{target_name} is private, and the links to {source_name} would publish its name",
            "Remove those links first, or merge into a page that is published.",
        )


def _render_result(result: PageMergeResult) -> CommandResult:
    plan, write_result = result
    paths = sorted(set(plan.rewrite.rewritten_paths) - {plan.source_path, plan.target_path})
    references = sorted(
        {item for item in plan.rewrite.unrewritten if item.path != plan.source_path}
    )
    links = format_count(plan.rewrite.link_count, "link")
    pages = format_count(len(paths), "other page")
    details = [f"rewrote {links} in {pages}; snapshot {write_result.snapshot_id}"]
    details += format_unrewritten_references(references)
    if plan.dropped_fields:
        details.append("front matter that was not merged:")
    for key, value in plan.dropped_fields.items():
        details.append(f"  {key}: {format_label(value, _MAX_VALUE_LENGTH)}")
    details += _format_duplicates(plan.duplicates)
    data = {
        "from": plan.source_path,
        "into": plan.target_path,
        "links": plan.rewrite.link_count,
        "pages": paths,
        "left": [reference.to_json() for reference in references],
        "dropped": plan.dropped_fields,
        "doubles": [
            {"path": path, "line": line, "detail": detail} for path, line, detail in plan.duplicates
        ],
    }
    summary = f"merged {plan.source_path} into {plan.target_path}"
    return render_write_result(summary, write_result, data, details)


def _format_duplicates(duplicates: list[Duplicate]) -> Iterator[str]:
    if duplicates:
        yield "duplicates to remove with `wikitool edit`:"
    for path, line_number, detail in duplicates[:_MAX_LISTED_DUPLICATES]:
        yield f"  {path}:{line_number} {detail}"
    if len(duplicates) > _MAX_LISTED_DUPLICATES:
        yield f"  and {len(duplicates) - _MAX_LISTED_DUPLICATES:,} more"
