"""Finds the quoted citations that the newest edition of a source no longer supports."""

from collections.abc import Iterator, Mapping

from wikitool.core.text import decode_text, format_label
from wikitool.links.findings import Finding, FindingKind
from wikitool.links.graph import LinkGraph
from wikitool.markdown.prose import Prose
from wikitool.sources.passages import SourceText, fold_text
from wikitool.sources.records import get_original_path, group_editions, load_source_records


def find_outdated_quotations(
    graph: LinkGraph, citing_pages: Mapping[str, list[str]]
) -> Iterator[Finding]:
    """Read only the pages that cite a source of which a new edition was ingested."""
    workspace = graph.workspace
    for path, editions in group_editions(workspace, load_source_records(workspace)).items():
        text_path = workspace.list_with_sidecar(path)[-1]
        data = workspace.read_bytes(text_path) if text_path.endswith(".md") else None
        if not data:
            continue
        source = SourceText(text_path, decode_text(data))
        for page in sorted({page for name in editions for page in citing_pages.get(name, [])}):
            document = graph.load_document(page)
            targets = {
                link.link: link.resolution.path for link in graph.resolve_links(page, document)
            }
            for _, line_number, links, quotation in Prose(document).quoted_citations:
                cited = {get_original_path(graph.page_cache, targets[link] or "") for link in links}
                is_checked = cited <= editions and fold_text(quotation)
                if is_checked and not source.find_passage(quotation):
                    detail = f'"{format_label(quotation)}" is not in {path}'
                    yield Finding(FindingKind.OUTDATED_QUOTE, page, line_number, detail)
