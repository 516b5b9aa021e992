"""The quotations and numbers that a change adds to pages, compared with the cited sources."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, cached_property
from typing import NamedTuple

from wikitool.changeset.links import TreeComparison
from wikitool.changeset.model import ChangedFile, ChangeKind, Claim, ClaimKind, ClaimStatus
from wikitool.core.errors import CommandError
from wikitool.core.paths import SOURCE_RECORD_FILE, PathRole
from wikitool.core.text import decode_text
from wikitool.git.lfs import read_lfs_content, resolve_lfs_pointer
from wikitool.git.objects import ObjectReader, is_binary
from wikitool.links.findings import list_cited_names
from wikitool.links.resolver import LinkResolver
from wikitool.markdown.document import Document
from wikitool.markdown.frontmatter import find_body_start
from wikitool.markdown.links import Link, LinkSyntax
from wikitool.markdown.prose import Paragraph, Prose, QuotedCitation, find_quotations
from wikitool.sources.convert import IMAGE_SUFFIXES, convert_to_markdown
from wikitool.sources.passages import Passage, Quantity, SourceText, find_quantities, fold_text
from wikitool.sources.records import SourceRecord

_SUMMARY_DIRECTORY = "sources/"
_MAX_SOURCE_BYTES = 32 << 20
_MAX_REVIEWED_PAGES = 100
_CONTEXT_LENGTH = 16  # letters on one side of a number that identify its statement
_MIN_QUOTATION_LENGTH = 12  # letters; a shorter passage in quotation marks is usually a term


class _Statement(NamedTuple):
    """A quantity in a page."""

    quantity: "Quantity"
    paragraph: "Paragraph"

    @property
    def text(self) -> str:
        return " ".join(self.paragraph.text[self.quantity.start : self.quantity.end].split())

    @property
    def line_number(self) -> int:
        return self.paragraph.get_line_number(self.quantity.start)

    def list_context_keys(self) -> list[tuple[str, ...]]:
        """Return keys, one of which is unchanged if the text on one side of the number is."""
        _, unit, start, end = self.quantity
        text, window = self.paragraph.text, 8 * _CONTEXT_LENGTH
        before = _fold_letters(text[max(start - window, 0) : start])[-_CONTEXT_LENGTH:]
        after = _fold_letters(text[end : end + window])[:_CONTEXT_LENGTH]
        one_sided = [(unit, before, ""), (unit, "", after)]
        return [
            (unit, before, after),
            *(key for key in one_sided if len(key[1] + key[2]) == _CONTEXT_LENGTH),
        ]


class CommittedSources:
    """The text of each source as it was published or ingested, read from git objects."""

    def __init__(
        self, objects: ObjectReader, trees: TreeComparison, files: list[ChangedFile]
    ) -> None:
        self._objects = objects
        self._trees = trees
        self._changes = {trees.to_wiki_path(change.path): change for change in files}
        self.load_text = cache(self._load_text)

    def get_source_path(self, path: str | None) -> str | None:
        """Return the source that a link to `path` cites, which for a sidecar is its original."""
        blobs, directory = self._trees.blobs, self._trees.dialect.sources
        if path not in blobs or not path.startswith(directory):
            return None
        return path.removesuffix(".md") if path.removesuffix(".md") in blobs else path

    def _load_text(self, path: str) -> SourceText | None:
        """Return None if the source has no readable text."""
        text_path = f"{path}.md" if f"{path}.md" in self._trees.blobs else path
        blob = self._trees.blobs[text_path]
        if change := self._changes.get(text_path) or self._changes.get(path):
            record = self._records.get(path.removeprefix(self._trees.dialect.sources))
            original = self._read_blob(self._trees.blobs[path])
            if record and not original:
                return None
            if record and record.matches_content(original):
                # The sidecar may have been edited since the ingest, so convert the original.
                return _convert_source(path, text_path, original)
            if change.existed and text_path in self._changes:
                blob = change.old_blob
            elif record and not change.existed:
                return SourceText(text_path, "")  # git lacks the text that was ingested
        data = self._read_blob(blob)
        if is_binary(data) or text_path.lower().endswith(".pdf"):
            return None
        if text_path.endswith(".md"):
            return SourceText(text_path, decode_text(data)) if data.strip() else None
        return _convert_source(path, text_path, data)

    def _read_blob(self, blob: str) -> bytes:
        """Return empty bytes for a blob that is too large, or an LFS object that is absent."""
        if (self._objects.get_size(blob) or 0) > _MAX_SOURCE_BYTES:
            return b""
        data = read_lfs_content(self._objects.repo, self._objects.read(blob), _MAX_SOURCE_BYTES)
        return b"" if resolve_lfs_pointer(self._objects.repo, data) else data

    @cached_property
    def _records(self) -> dict[str, SourceRecord]:
        blob = self._trees.blobs.get(self._trees.dialect.sources + SOURCE_RECORD_FILE)
        lines = self._objects.read(blob).splitlines() if blob else []
        return {record.name: record for record in map(SourceRecord.from_json_line, lines) if record}


class ClaimFinder:
    """Finds the claims of a change. It reads a source only when a claim depends on it."""

    def __init__(
        self, objects: ObjectReader, trees: TreeComparison, files: list[ChangedFile]
    ) -> None:
        self._trees = trees
        self._files = files
        self._sources = CommittedSources(objects, trees, files)
        self._pages = [
            change
            for change in files
            if change.role is PathRole.PAGE and change.kind in (ChangeKind.NEW, ChangeKind.TEXT)
        ]
        self._parse_prose = cache(lambda data: Prose(Document(data)))
        self._list_summarized_sources = cache(self._read_summarized_sources)

    def find_gated_claims(self) -> list[Claim]:
        """Return the new quoted citations, and the numbers that replace a sourced number."""
        claims: list[Claim] = []
        for change in self._pages:
            if b"[^" in change.new:
                claims += self._check_citations(change)
            if _removes_digits(change):
                claims += self._check_replacements(change)
        return claims

    def find_all_claims(self, gated_claims: list[Claim]) -> list[Claim]:
        """Return `gated_claims`, then the other new claims of the pages that cite a source."""
        claims = list(gated_claims)
        edited_first = sorted(self._pages, key=lambda change: not change.existed)
        for change in edited_first[:_MAX_REVIEWED_PAGES]:
            claims += self._check_prose(change)
        unique_claims: dict[tuple[str, int, str], Claim] = {}
        for claim in claims:
            unique_claims.setdefault((claim.path, claim.line_number, claim.text), claim)
        return list(unique_claims.values())

    def _check_citations(self, change: ChangedFile) -> Iterator[Claim]:
        for citation in self._parse_prose(change.new).quoted_citations:
            if fold_text(citation.quotation) and not self._is_published(change, citation):
                paths = self._resolve_sources(self._trees.after, change.path, citation.links)
                status, passage = self._find_evidence(paths, citation.quotation)
                yield Claim(
                    ClaimKind.CITATION,
                    change.path,
                    citation.line_number,
                    citation.quotation,
                    status,
                    passage,
                    tuple(paths),
                )

    def _is_published(self, change: ChangedFile, citation: QuotedCitation) -> bool:
        """Whether the old version of any changed page has `citation`, as after a merge."""
        trees = self._trees
        return any(
            [link.destination for link in old.links]
            == [link.destination for link in citation.links]
            or self._resolve_sources(trees.before, old_path, old.links)
            == self._resolve_sources(trees.after, change.path, citation.links)
            for old_path, old in self._old_citations.get(citation.quotation, [])
        )

    def _check_replacements(self, change: ChangedFile) -> Iterator[Claim]:
        replacements = list(_find_replacements(*self._diff_paragraphs(change)))
        if not replacements:
            return
        # An edit that also removes the citation is compared with that source all the same.
        old_paths = self.list_cited_sources(self._trees.before, change.old_path, change.old)
        paths = self.list_cited_sources(self._trees.after, change.path, change.new)
        if any(self._sources.load_text(path) is None for path in set(paths) - set(old_paths)):
            return  # the new number may be from the newly cited source
        paths = sorted({*paths, *old_paths})
        for new, old_statements in replacements:
            if self._find_evidence(paths, new.quantity)[1]:
                continue
            for old in old_statements:
                if passage := self._find_evidence(paths, old.quantity)[1]:
                    yield Claim(
                        ClaimKind.NUMBER,
                        change.path,
                        new.line_number,
                        new.text,
                        ClaimStatus.NOT_FOUND,
                        passage,
                        replaced_text=old.text,
                    )
                    break

    def _check_prose(self, change: ChangedFile) -> Iterator[Claim]:
        paths = self.list_cited_sources(self._trees.after, change.path, change.new)
        if not paths:
            return
        removed, added = self._diff_paragraphs(change)
        old_text = "".join(fold_text(paragraph.text) for paragraph in removed)
        old_quantities = {statement.quantity[:2] for statement in _list_statements(removed)}
        for new in _list_statements(added):
            if new.quantity[:2] not in old_quantities:
                status, passage = self._find_evidence(paths, new.quantity)
                yield Claim(
                    ClaimKind.NUMBER, change.path, new.line_number, new.text, status, passage
                )
        for paragraph in added:
            for start, end in find_quotations(paragraph.text):
                text, line_number = paragraph.text[start:end], paragraph.get_line_number(start)
                if (
                    len(fold_text(text)) >= _MIN_QUOTATION_LENGTH
                    and fold_text(text) not in old_text
                ):
                    status, passage = self._find_evidence(paths, text)
                    yield Claim(
                        ClaimKind.QUOTATION, change.path, line_number, text, status, passage
                    )

    def _find_evidence(
        self, paths: list[str], query: str | Quantity
    ) -> tuple[ClaimStatus, Passage | None]:
        status = ClaimStatus.NOT_FOUND if paths else ClaimStatus.NO_SOURCE
        for source in map(self._sources.load_text, paths):
            if source is None:
                status = ClaimStatus.UNREADABLE
            elif passage := source.find_passage(query):
                return ClaimStatus.FOUND, passage
        return status, None

    def _diff_paragraphs(self, change: ChangedFile) -> tuple[list[Paragraph], list[Paragraph]]:
        """Return the paragraphs that only the old version has, and those only in the new one."""
        old, new = (self._parse_prose(data).paragraphs for data in (change.old, change.new))
        common = {paragraph.text for paragraph in old} & {paragraph.text for paragraph in new}
        return (
            [paragraph for paragraph in old if paragraph.text not in common],
            [paragraph for paragraph in new if paragraph.text not in common],
        )

    def list_cited_sources(self, resolver: LinkResolver, page: str, data: bytes) -> list[str]:
        """Return the sources that `page` cites, itself or through a source's summary page."""
        links, wiki_path = self._list_references(data), self._trees.to_wiki_path(page)
        paths = set(self._resolve_sources(resolver, page, links))
        for target in {resolver.resolve_link(wiki_path, link).path or "" for link in links}:
            paths.update(self._list_summarized_sources(target))
        return sorted(paths)

    def _read_summarized_sources(self, path: str) -> list[str]:
        trees = self._trees
        is_summary = f"/{_SUMMARY_DIRECTORY}" in f"/{path}" and path in trees.blobs
        links = self._list_references(trees.read_link_source(path)) if is_summary else []
        return self._resolve_sources(trees.after, trees.prefix + path, links)

    def _list_references(self, data: bytes) -> list[Link]:
        """A name under `sources:` may be that of a source, or of its summary page."""
        document = self._parse_prose(data).document
        names = list_cited_names(document, self._trees.dialect.sources)
        return [
            *document.links,
            *(Link(LinkSyntax.CITATION, name, 0, 0) for name in names),
            *(Link(LinkSyntax.WIKILINK, name, 0, 0) for name in names),
        ]

    def _resolve_sources(self, resolver: LinkResolver, page: str, links: list[Link]) -> list[str]:
        """Return the sources that `links` in `page` lead to, by their paths after the change."""
        trees = self._trees
        targets = (resolver.resolve_link(trees.to_wiki_path(page), link).path for link in links)
        moves = trees.moves if resolver is not trees.after else {}
        paths = (self._sources.get_source_path(moves.get(path or "", path)) for path in targets)
        return sorted(set(filter(None, paths)))

    @cached_property
    def _old_citations(self) -> dict[str, list[tuple[str, QuotedCitation]]]:
        citations = defaultdict(list)
        for change in self._files:
            if change.was_page and b"[^" in change.old:
                for citation in self._parse_prose(change.old).quoted_citations:
                    citations[citation.quotation].append((change.old_path, citation))
        return citations


def _convert_source(path: str, text_path: str, data: bytes) -> SourceText | None:
    suffix = posixpath.splitext(path)[1].lower()
    if suffix in IMAGE_SUFFIXES:
        return None
    try:
        return SourceText(text_path, convert_to_markdown(suffix, data).text)
    except CommandError:
        return None


def _removes_digits(change: ChangedFile) -> bool:
    """A precheck that avoids parsing: whether a removed line of the body may have a digit."""
    old_lines = change.old[find_body_start(change.old) :].splitlines()
    removed_lines = set(old_lines).difference(change.new.splitlines()) if old_lines else ()
    return any(map(str.isdecimal, set(b"".join(removed_lines).decode(errors="replace"))))


def _fold_letters(text: str) -> str:
    return "".join(filter(str.isalpha, fold_text(text)))


def _list_statements(paragraphs: list[Paragraph]) -> list[_Statement]:
    return [
        _Statement(quantity, paragraph)
        for paragraph in paragraphs
        for quantity in find_quantities(paragraph.text)
    ]


def _find_replacements(
    removed: list[Paragraph], added: list[Paragraph]
) -> Iterator[tuple[_Statement, list[_Statement]]]:
    """Yield each new quantity with the old ones that had its unit and context, and are gone."""
    old_statements, new_statements = _list_statements(removed), _list_statements(added)
    old_index, new_index = _index_by_context(old_statements), _index_by_context(new_statements)
    lost_counts = Counter(statement.quantity[:2] for statement in old_statements)
    lost_counts -= Counter(statement.quantity[:2] for statement in new_statements)
    retained = {
        statement.quantity
        for key, statements in new_index.items()
        for value, statement in statements.items()
        if value in old_index.get(key, {})
    }
    reported = set()
    for key, statements in new_index.items():
        gone = [
            old
            for value, old in old_index.get(key, {}).items()
            if value not in statements and old.quantity[:2] in lost_counts
        ]
        for new in statements.values() if gone else ():
            identity = (new.line_number, new.quantity)
            if new.quantity not in retained and identity not in reported:
                reported.add(identity)
                yield new, gone


def _index_by_context(
    statements: list[_Statement],
) -> dict[tuple[str, ...], dict[Decimal, _Statement]]:
    index: dict[tuple[str, ...], dict[Decimal, _Statement]] = defaultdict(dict)
    for statement in statements:
        if statement.quantity.unit:
            for key in statement.list_context_keys():
                index[key].setdefault(statement.quantity.value, statement)
    return index
