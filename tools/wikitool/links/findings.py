"""Lint finding types, and the checks and source citations that need only one page."""

import re
from collections.abc import Collection, Iterator
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.text import count_conflict_markers
from wikitool.markdown.chunks import FIRST_CHUNK_KEY, Chunk
from wikitool.markdown.document import Document, parse_document
from wikitool.markdown.links import Link, LinkSyntax
from wikitool.storage.page_cache import PageCache

_FILE_NAME_SUFFIXES = (".md", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg", ".pdf")
# What git refuses to check out on Windows. Each is searched in paths that are delimited by slashes.
_WINDOWS_NAME_ERRORS = {
    r'[<>:"|?*\\\x01-\x1f]': 'has one of < > : " | ? * \\ or a control character',
    r"[. ]/": "has a name that ends in a dot or a space",
    r"/(?i:con|prn|aux|nul|com[1-9]|lpt[1-9]) *[./]": "has a device name, such as CON or AUX",
}


class FindingKind(StrEnum):
    UNREADABLE = "unreadable"
    CONFLICT = "conflict"
    FRONT_MATTER = "front-matter"
    CASE_CLASH = "case-clash"
    POLICY = "policy"
    MISSING_PAGE = "missing-page"
    MISSING_FILE = "missing-file"
    MISSING_HEADING = "missing-heading"
    AMBIGUOUS = "ambiguous"
    ALIAS = "alias"
    CASE = "case"
    WINDOWS_NAME = "windows-name"
    UNINDEXED = "unindexed"
    ORPHAN = "orphan"
    UNCITED_SOURCE = "uncited-source"
    CHANGED_SOURCE = "changed-source"
    OUTDATED_QUOTE = "outdated-quote"
    DUPLICATE_PAGE = "duplicate-page"

    @property
    def is_error(self) -> bool:
        return self in _ERROR_DESCRIPTIONS

    @property
    def severity(self) -> str:
        return "error" if self.is_error else "warning"

    @property
    def description(self) -> str:
        return (_ERROR_DESCRIPTIONS | _WARNING_DESCRIPTIONS)[self]


_ERROR_DESCRIPTIONS = {
    FindingKind.UNREADABLE: "files that cannot be read as pages",
    FindingKind.CONFLICT: "conflict markers",
    FindingKind.FRONT_MATTER: "front matter that is not valid YAML",
    FindingKind.CASE_CLASH: "names that collide on macOS and Windows; rename or merge one",
    FindingKind.POLICY: "violations of the wiki's rules, which a publish refuses",
    FindingKind.MISSING_PAGE: "links to pages that do not exist",
    FindingKind.MISSING_FILE: "links to other files that do not exist",
}
_WARNING_DESCRIPTIONS = {
    FindingKind.MISSING_HEADING: "links to headings that do not exist",
    FindingKind.AMBIGUOUS: "names that match several pages; add the directory",
    FindingKind.ALIAS: "links that work only by a title or alias; --fix rewrites them",
    FindingKind.CASE: "links in the wrong letter case; --fix rewrites them",
    FindingKind.WINDOWS_NAME: "names that Windows cannot check out; rename them",
    FindingKind.UNINDEXED: "pages missing from the index; --fix adds them",
    FindingKind.ORPHAN: "pages that no other page links to",
    FindingKind.UNCITED_SOURCE: "sources that no page cites",
    FindingKind.CHANGED_SOURCE: "pages whose source changed since",
    FindingKind.OUTDATED_QUOTE: "quotations that the newest edition of their source lacks",
    FindingKind.DUPLICATE_PAGE: "pages that are probably on one subject; read both before a merge",
}
BROKEN_LINK_KINDS = (
    FindingKind.MISSING_PAGE,
    FindingKind.MISSING_FILE,
    FindingKind.MISSING_HEADING,
)
FIXABLE_LINK_KINDS = (FindingKind.ALIAS, FindingKind.CASE)


class Finding(NamedTuple):
    kind: FindingKind
    path: str
    line_number: int
    detail: str = ""


class LoadedPage(NamedTuple):
    document: "Document"  # empty if the page is unreadable
    findings: list[Finding]


def load_page(page_cache: PageCache, path: str) -> LoadedPage:
    """Parse the page at `path` and run the checks that do not involve its links."""
    document, error_message = try_load_document(page_cache, path)
    if error_message is None:
        return LoadedPage(document, find_page_errors(path, document))
    return LoadedPage(document, [Finding(FindingKind.UNREADABLE, path, 1, error_message)])


def try_load_document(page_cache: PageCache, path: str) -> tuple[Document, str | None]:
    """Return the parsed page and None, or an empty document and an error message."""
    try:
        return parse_document(path, page_cache.read_page(path), page_cache.dialect), None
    except CommandError as error:
        return Document(b""), error.reason.removeprefix(f"{path} ")
    except OSError as error:
        return Document(b""), error.strerror or ""


def find_page_errors(path: str, document: Document) -> list[Finding]:
    """Check the encoding, the front matter and conflict markers."""
    findings = []
    if not document.is_utf8:
        findings.append(Finding(FindingKind.UNREADABLE, path, 1, "is not UTF-8; save it as UTF-8"))
    front_matter = document.front_matter
    if front_matter.error_message:
        findings.append(
            Finding(
                FindingKind.FRONT_MATTER, path, front_matter.error_line, front_matter.error_message
            )
        )
    has_markers = count_conflict_markers(document.data)
    marker_offset = document.find_line_outside_code(b"<<<<<<< ") if has_markers else None
    if marker_offset is not None:
        advice = "resolve the conflict and delete the markers"
        findings.append(
            Finding(FindingKind.CONFLICT, path, document.get_line_number(marker_offset), advice)
        )
    return findings


def find_windows_names(paths: Collection[str]) -> Iterator[Finding]:
    """Yield a finding for each of `paths` that makes `git pull` fail on Windows."""
    all_paths = f"/{'/'.join(paths)}/"  # one search is much faster than one for each path
    errors = [item for item in _WINDOWS_NAME_ERRORS.items() if re.search(item[0], all_paths)]
    for path in sorted(paths) if errors else []:
        if details := [detail for pattern, detail in errors if re.search(pattern, f"/{path}/")]:
            yield Finding(FindingKind.WINDOWS_NAME, path, 1, details[0])


def list_front_matter_file_names(document: Document) -> list[str]:
    """Return the front matter values that end in a common file suffix."""
    values: list[str] = []
    for field, value in document.front_matter.fields.items():
        if field not in ("title", "aliases", "alias"):
            values += [value] if isinstance(value, str) else value
    return [value for value in values if value.endswith(_FILE_NAME_SUFFIXES) and "://" not in value]


def list_cited_names(
    document: Document, sources_directory: str, chunk: Chunk | None = None
) -> list[str]:
    """Return the `sources:` values and plain-text source paths in `chunk`, or in the page."""
    has_header = chunk is None or chunk.key == FIRST_CHUNK_KEY
    start = chunk.start if chunk and not has_header else 0
    text = document.data[start : chunk.end] if chunk else document.data
    matches = _compile_source_path_pattern(sources_directory).finditer(text)
    paths = [match[0].decode(errors="replace") for match in matches]
    return [*_list_front_matter_sources(document), *paths] if has_header else paths


def find_citation_links(document: Document, sources_directory: str) -> list[Link]:
    """Return the names of `list_cited_names` with their offsets, except those inside a link."""
    spans = [
        (match.start(), match.start() + len(match[0].rstrip(b".")))
        for match in _compile_source_path_pattern(sources_directory).finditer(document.data)
    ]
    key_match = re.search(rb"(?im)^sources?:", document.data[: document.front_matter.end])
    for name in _list_front_matter_sources(document):
        pattern = re.compile(rb"(?<![\w/.-])%b(?![\w-]|\.\w)" % re.escape(name.encode()))
        match = (
            pattern.search(document.data, key_match.end(), document.front_matter.end)
            if key_match
            else None
        )
        if match:
            spans.append(match.span())
    link_spans = [(link.start, link.end) for link in document.links]
    citations = []
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not any(
            start < other_end and other_start < end for other_start, other_end in link_spans
        ):
            link_spans.append((start, end))
            name = document.data[start:end].decode(errors="replace")
            citations.append(Link(LinkSyntax.CITATION, name, start, end))
    return citations


def _list_front_matter_sources(document: Document) -> list[str]:
    return [
        name for name in document.front_matter.get_list("sources", "source") if "://" not in name
    ]


@cache
def _compile_source_path_pattern(sources_directory: str) -> re.Pattern[bytes]:
    prefix = re.escape(sources_directory.encode())
    return re.compile(rb"%b(?<![\w/.]%b)[^\s`)\]\"'>|,;]+" % (prefix, prefix))
