"""Renames a heading and rewrites the fragments of the links to it."""

import re

from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable, fold_case, is_printable_text
from wikitool.links.graph import LinkGraph
from wikitool.links.lookup import build_missing_heading_error
from wikitool.links.rewrite import (
    LinkRewrite,
    SkipReason,
    get_span_text,
    has_percent_encoding,
    is_bracketed,
)
from wikitool.links.targets import encode_link_path
from wikitool.markdown.anchors import (
    format_link_slug,
    normalize_anchor,
    slugify,
    strip_accents,
    strip_heading_attributes,
)
from wikitool.markdown.document import Document
from wikitool.markdown.links import NAME_SYNTAXES, Flavor, Link, LinkSyntax, Span, TextEdit
from wikitool.markdown.parser import Heading

_HEADING_ATTRIBUTES = rb"(?:[ \t]+\^[\w-]+)?(?:[ \t]*\{:?\s*(?:[#.]|[\w-]+=)[^{}]*\})?"
_ATX_HEADING = re.compile(rb"#+[ \t]+(.*?)" + _HEADING_ATTRIBUTES + rb"(?:[ \t]+#+)?\s*\Z")
_SETEXT_HEADING = re.compile(rb"(.*?)" + _HEADING_ATTRIBUTES + rb"\s*\n[ \t>]*[=-]+\s*\Z", re.S)
_INVALID_FRAGMENT_CHARACTERS = r"[#|^:\[\]\\]|%%"  # Obsidian replaces each with a space


class HeadingRename(LinkRewrite):
    """The file changes that rename the heading `old_name` of the page `path` to `new_text`."""

    def __init__(self, graph: LinkGraph, path: str, old_name: str, new_text: str) -> None:
        super().__init__(graph)
        self._path = path
        self._old_document = Document(graph.workspace.read_page(path), graph.page_cache.dialect)
        self.heading = _find_unique_heading(path, self._old_document, old_name)
        new_text = _strip_parent_path(self._old_document, self.heading, new_text)
        self._heading_edit = TextEdit(
            *_get_heading_text_span(self._old_document, self.heading), new_text
        )
        self._new_document = Document(
            self._old_document.apply_edits([self._heading_edit]), graph.page_cache.dialect
        )
        self._validate_new_heading(new_text)
        self._heading_indexes = {
            heading: index for index, heading in enumerate(self._old_document.headings)
        }
        for linking_path in [*graph.list_linking_pages(path), *graph.list_external_documents()]:
            document = graph.load_document(linking_path)
            edits = self._build_link_edits(linking_path, document)
            self.add_edits(linking_path, document, edits, len(edits))
        self_link_edits = [
            edit
            for edit in self._build_link_edits(path, self._old_document)
            if not self.heading.start <= edit.start < self.heading.end
        ]
        self.add_edits(
            path, self._old_document, [*self_link_edits, self._heading_edit], len(self_link_edits)
        )
        self.preserve_outdated_flags()

    def _validate_new_heading(self, new_text: str) -> None:
        old_headings, new_headings = self._old_document.headings, self._new_document.headings
        has_same_levels = [old.level for old in old_headings] == [new.level for new in new_headings]
        index = old_headings.index(self.heading)
        if not (
            has_same_levels
            and is_printable_text(new_text)
            and normalize_anchor(new_headings[index].text)
        ):
            error_message = (
                f"{escape_unprintable(new_text)!r} cannot be a heading that links resolve to"
            )
            raise CommandError(error_message, "Pass a single line that contains a letter or digit.")
        names = [slugify(strip_heading_attributes(heading.text)) for heading in new_headings]
        if names.count(names[index]) > 1:
            error_message = escape_unprintable(
                f"{self._path} has a heading {new_text} already; nothing was changed"
            )
            raise CommandError(error_message, "Choose another name.")

    def _build_link_edits(self, path: str, document: Document) -> list[TextEdit]:
        edits = []
        for _, link, _, _ in self.graph.resolve_links_to(self._path, path, document):
            heading_path, caret, block_id = link.fragment.partition("#^")
            tree = self._old_document.heading_tree
            segments = tree.resolve_fragment(heading_path) if link.fragment else ()
            new_names = [
                self._rename_segment(link.syntax, *segment, len(segments) > 1)
                for segment in segments
            ]
            if new_names == [segment.name for segment in segments]:
                continue
            if caret:
                new_names.append(f"^{block_id}")
            span = document.get_fragment_span(link)
            if not span:
                self.skip_link(path, document, link, SkipReason.UNSUPPORTED_SYNTAX)
            elif self.would_expose_private_name(self._path, path):
                self.skip_link(path, document, link, SkipReason.PRIVATE)
            else:
                edits.append(TextEdit(*span, _format_fragment(document, link, span, new_names)))
        return edits

    def _rename_segment(
        self, syntax: LinkSyntax, name: str, heading: Heading, is_in_path: bool
    ) -> str:
        """Return the new fragment segment for `name`, which resolved to `heading`.

        Another heading's slug changes too if its numeric suffix counted the renamed heading.
        """
        index = self._heading_indexes[heading]
        new_heading = self._new_document.headings[index]
        is_explicit = normalize_anchor(name) != normalize_anchor(self._old_document.slugs[index])
        if is_in_path:  # the other segments select among the matches
            still_matches = new_heading in self._new_document.heading_tree.find_headings(name)
        else:
            still_matches = self._new_document.resolve_heading(name) == new_heading
        if (heading != self.heading or is_explicit) and still_matches:
            return name
        if heading == self.heading and self._uses_heading_text(syntax, name, heading):
            text = re.sub(
                _INVALID_FRAGMENT_CHARACTERS, " ", strip_heading_attributes(new_heading.text)
            )
            return " ".join(text.split())
        base_slug = slugify(strip_heading_attributes(new_heading.text))
        suffix = self._new_document.slugs[index].removeprefix(base_slug)
        slug = format_link_slug(new_heading.text) + suffix
        is_mkdocs = self.graph.page_cache.dialect.flavor is Flavor.MKDOCS
        return strip_accents(re.sub("-+", "-", slug)) if is_mkdocs else slug

    def _uses_heading_text(self, syntax: LinkSyntax, name: str, heading: Heading) -> bool:
        flavor = self.graph.page_cache.dialect.flavor
        if flavor is Flavor.OBSIDIAN or syntax is LinkSyntax.CANVAS_FILE or " " in name:
            return True
        is_wikilink = syntax is LinkSyntax.WIKILINK and flavor is not Flavor.GITHUB_WIKI
        return is_wikilink and (name != slugify(name) or name == fold_case(heading.text))


def _find_unique_heading(path: str, document: Document, name: str) -> Heading:
    matches = document.heading_tree.find_headings(name, exact=True)
    if len(matches) != 1 and name in document.slugs:
        return document.headings[document.slugs.index(name)]
    if not matches:
        raise build_missing_heading_error(path, document, name)
    if len(matches) > 1:
        slugs = dict(zip(document.headings, document.slugs, strict=True))
        choices = [
            f"#{slugs[match]} (line {document.get_line_number(match.start)})"
            for match in matches[:10]
        ]
        error_message = escape_unprintable(
            f"{path} has {len(matches)} headings {name}; nothing was changed"
        )
        raise CommandError(
            error_message, f"Name it as PAGE#PARENT#HEADING, or as: {', '.join(choices)}"
        )
    return matches[0]


def _strip_parent_path(document: Document, heading: Heading, new_text: str) -> str:
    """Return `Child` if `new_text` is `Parent#Child` and `Parent` is an ancestor of `heading`."""
    parent_path, _, text = new_text.rpartition("#")
    if not (parent_path and text[:1].strip()):
        return new_text
    parents = document.heading_tree.find_headings(parent_path, exact=True)
    if parents and set(parents).isdisjoint(document.heading_tree.iter_ancestors(heading)):
        error_message = escape_unprintable(
            f"{heading.text} is not under {parent_path}; nothing was changed"
        )
        raise CommandError(
            error_message, "Move a section with `wikitool edit --before` or `--after`."
        )
    return text if parents else new_text


def _get_heading_text_span(document: Document, heading: Heading) -> Span:
    """Return the span of the heading's text, without its markers and explicit id."""
    for pattern in (_ATX_HEADING, _SETEXT_HEADING):
        match = pattern.match(document.data, heading.start, heading.end)
        if match:
            return Span(*match.span(1))
    raise CommandError("the heading has no text to replace", "Change it with `wikitool edit`.")


def _format_fragment(document: Document, link: Link, span: Span, names: list[str]) -> str:
    if link.syntax in NAME_SYNTAXES:
        return "#".join(names)
    target = document.get_target_span(link) or span
    bracketed = is_bracketed(document, target)
    ascii_only = has_percent_encoding(get_span_text(document, span))
    return "#".join(
        encode_link_path(name, bracketed=bracketed, ascii_only=ascii_only) for name in names
    )
