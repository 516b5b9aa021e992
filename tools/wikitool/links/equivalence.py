"""Separates a page's text from its link targets, to detect changes that affect only links."""

from wikitool.markdown.document import Document
from wikitool.markdown.links import Link, LinkSyntax, Span


def strip_link_targets(document: Document, old_document: Document | None = None) -> bytes:
    """Return the page without the targets and fragments of its links.

    With `old_document`, a version that has the same number of links, also strip each label that
    `lint --fix` added to preserve an old target.
    """
    spans = [document.get_target_span(link) for link in document.links]
    spans += [document.get_fragment_span(link) for link in document.links]
    if old_document:
        pairs = zip(old_document.links, document.links, strict=True)
        spans += [_find_added_label(old_document, old, document, new) for old, new in pairs]
    segments = []
    offset = 0
    for start, end in sorted(span for span in spans if span):
        segments.append(document.data[offset:start])
        offset = max(offset, end)
    return b"".join([*segments, document.data[offset:]])


def _find_added_label(
    old_document: Document, old_link: Link, document: Document, link: Link
) -> Span | None:
    had_label = b"|" in old_document.data[old_link.start : old_link.end]
    if link.syntax is not LinkSyntax.WIKILINK or had_label:
        return None
    for pipe in ("\\|", "|"):
        suffix = f"{pipe}{old_link.destination}]]".encode()
        if document.data.endswith(suffix, link.start, link.end):
            return Span(link.end - len(suffix), link.end - len("]]"))
    return None
