"""Plans an ingest: the path of a source, its sidecar and record, and the pages that it outdates.

A sidecar is the converted Markdown beside a source, such as `paper.pdf.md`.
"""

import math
import os
import re
import stat
import time
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import PathRole, get_path_role, has_instructions_name, is_markdown
from wikitool.core.text import decode_text, escape_unprintable
from wikitool.git.lfs import read_lfs_content, resolve_lfs_pointer
from wikitool.git.objects import ObjectReader
from wikitool.links.graph import LinkGraph
from wikitool.links.graph_store import CachedPathIndex
from wikitool.markdown.document import Document, Section, build_outline
from wikitool.markdown.links import LinkSyntax
from wikitool.markdown.parser import Heading
from wikitool.markdown.patterns import may_contain_headings
from wikitool.sources.convert import CONVERTER_VERSION, IMAGE_SUFFIXES, convert_to_markdown
from wikitool.sources.converted_text import ConvertedText
from wikitool.sources.edition_diff import ChangedPassage, find_changed_passages
from wikitool.sources.records import (
    SourceRecord,
    compute_sha256,
    get_citing_pages,
    get_original_path,
    get_source_hashes,
    group_editions,
    list_sources,
    load_source_records,
)
from wikitool.storage.files import FileChange
from wikitool.storage.page_cache import PageCache
from wikitool.storage.workspace import Workspace

MAX_SOURCE_BYTES = 100 << 20
_MAX_STEM_BYTES = 150
_MAX_SUFFIX_LENGTH = 16
_MAX_OUTLINE_SECTIONS = 20
_MAX_COMPARED_CHARACTERS = 200_000
_MIN_TRIGRAM_COUNT = 50
_MIN_SHARED_TRIGRAM_RATIO = 0.2
_UNLINKABLE_CHARACTERS = r"""[\s#|\[\]^\\/:*?"<>%()`',;]+"""


class SourceFile(NamedTuple):
    """A file to ingest, with its converted text."""

    name: str
    file: Path | None  # None for stdin
    data: bytes
    sha256: str
    converted: ConvertedText  # empty for an image

    @property
    def origin_hash(self) -> str:
        """Identifies the path that the file was read from, without disclosing it."""
        return compute_sha256(os.fsencode(self.file.resolve() if self.file else self.name))[:12]

    def get_wiki_paths(self, workspace: Workspace) -> list[str]:
        """Return the wiki-relative paths of a symlink's target and of the file, in that order.

        A path outside the work tree is omitted.
        """
        if self.file is None:
            return []
        return [
            os.path.relpath(file, workspace.root)
            for file in (self.file.resolve(), self.file.parent.resolve() / self.file.name)
            if file.is_relative_to(workspace.wiki_paths.worktree_root)
        ]


class IngestStatus(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    KNOWN = "known"
    PROPOSED = "proposed"  # an open proposal adds the source, so it is not stored again


class PreviousEdition(NamedTuple):
    path: str
    text: str  # empty if it is unavailable
    outdated_pages: list[str]


class IngestPlan(NamedTuple):
    status: IngestStatus
    source_path: str
    text_path: str | None  # the sidecar, or the source if it is Markdown; None for an image
    citing_pages: list[str]  # for a changed source, the pages that cite an earlier edition
    replaced_path: str | None  # of the previous edition; `source_path` if it changed in place
    passages: list[ChangedPassage] | None  # None unless both editions have text
    is_reconverted: bool  # the source is unchanged, but its sidecar is from an older converter
    replaces_text: bool
    is_private: bool
    changes: dict[str, FileChange]
    record: SourceRecord | None  # None if the stored record is current


class IngestPlanner:
    """Builds the `IngestPlan` of one file. It writes nothing to the wiki."""

    def __init__(self, graph: LinkGraph, source: SourceFile, replaced_name: str = "") -> None:
        self._graph = graph
        self._workspace = graph.workspace
        self._source = source
        self._records = load_source_records(graph.workspace)
        self._citing_pages = get_citing_pages(graph)
        existing_path = _find_existing_source(graph.page_cache, self._records, source)
        self._exists = existing_path is not None
        self._path = existing_path or _choose_source_path(graph.page_cache, source)
        self._text_path = _get_text_path(self._path, source)
        self._previous_record = self._records.get(self._path)
        self._editions = group_editions(self._workspace, self._records)
        overwritten = self._find_overwritten_edition() if self._exists else None
        self._is_new_edition = overwritten is not None
        if replaced_name:
            replaced = self._find_named_edition(replaced_name)
        else:
            replaced = None if overwritten else self._detect_previous_edition()
        self._previous = replaced or overwritten
        editions = filter(None, (replaced, overwritten))
        self._outdated_pages = sorted({page for item in editions for page in item.outdated_pages})

    def build_plan(self) -> IngestPlan:
        changes = {} if self._exists else {self._path: FileChange(None, self._source.data)}
        changes |= self._plan_sidecar()
        previous, outdated_pages, passages = self._previous, self._outdated_pages, None
        if previous and previous.text and self._text_path:
            passages = find_changed_passages(previous.text, self._source.converted.text)
        replaces_text = any(change.old is not None for change in changes.values())
        is_reconverted = replaces_text and not self._is_new_edition
        needs_record = changes or previous or self._previous_record is None
        citing_pages = self._citing_pages.get(self._path, [])
        if previous or is_reconverted:
            status = IngestStatus.CHANGED
        elif self._exists and (self._previous_record or citing_pages):
            status = IngestStatus.KNOWN
        else:
            status = IngestStatus.ADDED
        return IngestPlan(
            status=status,
            source_path=self._path,
            text_path=self._text_path,
            citing_pages=outdated_pages or citing_pages,
            replaced_path=previous.path if previous else None,
            passages=passages,
            is_reconverted=is_reconverted,
            replaces_text=replaces_text,
            is_private=self._is_private(),
            changes=changes,
            record=self._build_record(outdated_pages) if needs_record else None,
        )

    def _plan_sidecar(self) -> dict[str, FileChange]:
        """A sidecar may have manual edits, so only a new edition or converter replaces it."""
        if self._text_path in (None, self._path):
            return {}
        path = f"{self._path}.md"
        old_content, text = self._workspace.read_bytes(path), self._source.converted.text
        if old_content is not None:
            record = self._previous_record
            has_old_converter = record and record.converter_version < CONVERTER_VERSION
            if decode_text(old_content) == text or not (self._is_new_edition or has_old_converter):
                return {}
        return {path: FileChange(old_content, text.encode(errors="replace"))}

    def _find_overwritten_edition(self) -> PreviousEdition | None:
        """Return the edition that was at the source's own path, from its record or from git."""
        path, record = self._path, self._previous_record
        if record and record.matches_content(self._source.data):
            return None
        pages = self._list_citing_pages(path)
        for revision, content in _iterate_committed_versions(self._workspace, path):
            if record and not record.matches_content(content):
                continue
            if _normalize_crlf(content) == _normalize_crlf(self._source.data):
                continue
            if not record and revision != "HEAD":
                pages = _filter_unchanged_since(self._workspace, revision, pages)
                if not pages:
                    return None
            return PreviousEdition(path, self._load_text(path, content), pages)
        return PreviousEdition(path, self._load_text(path, None), pages) if record else None

    def _find_named_edition(self, name: str) -> PreviousEdition | None:
        """Return the source `name`, unless it is this file or this file already replaces it."""
        path = _resolve_source_name(self._graph, name)
        if path == self._path or path in self._editions.get(self._path, ()):
            return None
        if self._path in self._get_editions(path):
            raise CommandError(
                f"the file is {self._path}, an earlier edition of the same source",
                "Pass the newer file as FILE, and the older source to --replaces.",
            )
        text = self._load_text(path, self._workspace.read_bytes(path))
        return PreviousEdition(path, text, self._list_citing_pages(path))

    def _detect_previous_edition(self) -> PreviousEdition | None:
        """Find a similar, cited source from the same origin, or an unrecorded one of that name."""
        if self._previous_record:
            return None
        source, name = self._source, _sanitize_file_name(self._source.name)
        paths = [
            path
            for path, record in reversed(self._records.items())
            if record.origin_hash == source.origin_hash and not record.matches_content(source.data)
        ]
        if not self._exists:
            unrecorded = sorted(self._citing_pages.keys() - self._records.keys())
            paths += [path for path in unrecorded if _sanitize_file_name(Path(path).name) == name]
        for path in paths:
            if pages := self._list_citing_pages(path):
                text = self._load_text(path, self._workspace.read_bytes(path))
                if _is_similar(text, source.converted.text, has_same_origin=path in self._records):
                    return PreviousEdition(path, text, pages)
        return None

    def _get_editions(self, path: str) -> set[str]:
        return next((paths for paths in self._editions.values() if path in paths), {path})

    def _list_citing_pages(self, path: str) -> list[str]:
        """Return the pages that cite any edition of the source `path`."""
        editions = self._get_editions(path)
        return sorted({page for name in editions for page in self._citing_pages.get(name, [])})

    def _load_text(self, path: str, content: bytes | None) -> str:
        """Prefer converting `content`, since a sidecar may be edited or from an older converter."""
        with suppress(CommandError):
            return build_source_file(content or b"", path).converted.text
        return decode_text(self._workspace.read_bytes(f"{path}.md") or b"")

    def _is_private(self) -> bool:
        """A copy of an existing source has the privacy of that source, not of its own path.

        A new edition of a private source is private.
        """
        private_files = self._workspace.private_files
        paths = [self._path, self._previous.path] if self._previous else [self._path]
        if not self._exists:
            paths += self._source.get_wiki_paths(self._workspace)
        is_listed = any(path in private_files for path in paths)
        return is_listed or bool(private_files.filter_ignored(paths))

    def _build_record(self, outdated_pages: list[str]) -> SourceRecord:
        data = self._source.data
        has_crlf = b"\r\n" in data and b"\0" not in data
        page_hashes = {str(self._graph.pages[page].hash) for page in outdated_pages}
        replaced_name = self._previous_record.replaced_name if self._previous_record else ""
        if self._previous and self._previous.path != self._path:
            replaced_name = self._previous.path.removeprefix(self._workspace.sources_directory)
        return SourceRecord(
            name=self._path.removeprefix(self._workspace.sources_directory),
            sha256=self._source.sha256,
            origin_hash=self._source.origin_hash,
            date=time.strftime("%Y-%m-%d"),
            converter_version=CONVERTER_VERSION,
            lf_sha256=compute_sha256(_normalize_crlf(data)) if has_crlf else "",
            outdated_page_hashes=tuple(sorted(page_hashes)),
            replaced_name=replaced_name,
        )


def read_source_file(file: Path, name: str = "") -> SourceFile:
    """Read and convert `file`. A non-empty `name` overrides its file name."""
    try:
        file_stat = file.stat()
        if not stat.S_ISREG(file_stat.st_mode):
            raise CommandError(
                "the path is a directory or a device, not a regular file",
                "Pass the files themselves, or pipe one to `wikitool ingest - --name NAME`.",
            )
        _validate_size(file_stat.st_size)
        data = file.read_bytes()
    except OSError as error:
        raise CommandError(
            f"the file cannot be read ({error.strerror})",
            "Pass the path of a file; download a URL first.",
        ) from None
    return build_source_file(data, name or file.name)._replace(file=file)


def build_source_file(data: bytes, name: str) -> SourceFile:
    """Convert `data`, in the format that the suffix of `name` indicates."""
    _validate_size(len(data))
    suffix = Path(name).suffix.lower()
    is_image = suffix in IMAGE_SUFFIXES
    converted = ConvertedText("", []) if is_image else convert_to_markdown(suffix, data)
    return SourceFile(name, None, data, compute_sha256(data), converted)


def build_source_outline(text: bytes, *, is_plain: bool) -> list[Section]:
    """Return the main sections of `text`. With `is_plain`, only underlined headings count."""
    if not may_contain_headings(text):
        return []
    document = Document(text)
    headings = document.headings
    if is_plain:
        headings = [heading for heading in headings if not text.startswith(b"#", heading.start)]
    return build_outline(document.data, _select_headings(headings))


def _validate_size(byte_count: int) -> None:
    if byte_count > MAX_SOURCE_BYTES:
        raise CommandError(
            f"the file is over the limit of {MAX_SOURCE_BYTES >> 20} MiB for a source", "Split it."
        )
    if byte_count == 0:
        raise CommandError("the file is empty", "Check that it is the right file.")


def _find_existing_source(
    page_cache: PageCache, records: dict[str, SourceRecord], source: SourceFile
) -> str | None:
    """Return the path of the stored source that is `source` or has the same content."""
    workspace = page_cache.workspace
    for path in source.get_wiki_paths(workspace)[:1]:
        if path.startswith(workspace.sources_directory) and path in page_cache.signatures:
            return path
    for path, record in records.items():
        is_candidate = record.sha256 == source.sha256 and path in page_cache.signatures
        if is_candidate and record.matches_content(workspace.read_bytes(path)):
            return path
    same_size_paths = [
        path for path in list_sources(page_cache) if page_cache.get_size(path) == len(source.data)
    ]
    hashes = get_source_hashes(page_cache, same_size_paths)
    return next((path for path in same_size_paths if hashes[path] == source.sha256), None)


def _choose_source_path(page_cache: PageCache, source: SourceFile) -> str:
    """Return a linkable path that is unused in any letter case and is not agent configuration."""
    workspace = page_cache.workspace
    stem, suffix = _sanitize_file_name(source.name)
    path_index = CachedPathIndex(page_cache)
    for discriminator in ("", f"-{source.sha256[:8]}", f"-{source.sha256}"):
        path = f"{workspace.sources_directory}{stem}{discriminator}{suffix}"
        if all(
            not path_index.find_ignoring_case(variant)
            and get_path_role(variant, workspace.directories) is PathRole.SOURCE
            and not has_instructions_name(variant)
            for variant in (path, f"{path}.md", path.removesuffix(".md"))
        ):
            return path
    raise CommandError(
        "every candidate path is used by a file with other content", "Rename it, then ingest that."
    )


def _sanitize_file_name(name: str) -> tuple[str, str]:
    """Return a stem and a suffix that are not hidden and need no escaping in a link."""
    normalized = unicodedata.normalize("NFC", name)
    printable = "".join(char if char.isprintable() else " " for char in normalized)
    stem, suffix = os.path.splitext(re.sub(_UNLINKABLE_CHARACTERS, "-", printable).lstrip(".-"))
    stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip("-.")
    return stem or "source", suffix[:_MAX_SUFFIX_LENGTH]


def _get_text_path(source_path: str, source: SourceFile) -> str | None:
    text = source.converted.text
    if not text:
        return None
    if is_markdown(source_path) and decode_text(source.data).strip("\n") == text.strip("\n"):
        return source_path
    return f"{source_path}.md"


def _resolve_source_name(graph: LinkGraph, name: str) -> str:
    path = name if name in graph.page_cache.signatures else None
    path = path or graph.resolver.resolve("", LinkSyntax.CITATION, name).path or ""
    path = get_original_path(graph.page_cache, path)
    if path not in list_sources(graph.page_cache):
        directory = graph.workspace.sources_directory
        raise CommandError(
            f"--replaces {escape_unprintable(name)} names no source in {directory}",
            "Pass the stored path of the previous edition, as the pages cite it.",
        )
    return path


def _iterate_committed_versions(workspace: Workspace, path: str) -> Iterator[tuple[str, bytes]]:
    """Yield the revision and content of `path` at HEAD, and before its last committed change."""
    repo, repo_path = workspace.repo, workspace.wiki_paths.to_repo_path(path)
    commit = repo.find_last_commit(repo_path) if repo.exists() else None
    if not commit:
        return
    for revision in ("HEAD", f"{commit}^"):
        with ObjectReader(repo) as objects:
            name = f"{revision}:{repo_path}"
            if not 0 < (objects.get_size(name) or 0) <= MAX_SOURCE_BYTES:
                return
            content = read_lfs_content(repo, objects.read(name), MAX_SOURCE_BYTES)
        if not resolve_lfs_pointer(repo, content):
            yield revision, content


def _filter_unchanged_since(workspace: Workspace, revision: str, pages: list[str]) -> list[str]:
    to_repo_path = workspace.wiki_paths.to_repo_path
    with ObjectReader(workspace.repo) as objects:
        return [
            page
            for page in pages
            if _normalize_crlf(objects.read(f"{revision}:{to_repo_path(page)}"))
            == _normalize_crlf(workspace.read_bytes(page) or b"")
        ]


def _normalize_crlf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def _is_similar(old_text: str, new_text: str, *, has_same_origin: bool) -> bool:
    """Whether the texts share word trigrams. The origin decides if one is too short to judge."""
    old, new = _extract_trigrams(old_text), _extract_trigrams(new_text)
    count = min(len(old), len(new))
    if count < _MIN_TRIGRAM_COUNT:
        return has_same_origin
    return len(old & new) >= _MIN_SHARED_TRIGRAM_RATIO * count


def _extract_trigrams(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text[:_MAX_COMPARED_CHARACTERS].lower())
    return set(zip(words, words[1:], words[2:], strict=False))


def _select_headings(headings: list[Heading]) -> list[Heading]:
    """Select as many levels as fit in an outline, sampling evenly if the first is too long."""
    titled = [heading for heading in headings if not re.fullmatch(r"Page \d+", heading.text)]
    if len(titled) > 1:  # a PDF's section titles are more informative than its page numbers
        headings = titled
    selected: list[Heading] = []
    for level in range(1, 7):
        candidates = [heading for heading in headings if heading.level <= level]
        if len(candidates) > _MAX_OUTLINE_SECTIONS and len(selected) > 2:
            break
        selected = candidates
    return selected[:: math.ceil(len(selected) / _MAX_OUTLINE_SECTIONS) or 1]
