"""The wiki's sources, their append-only ingest records, and the pages that cite them.

A page is outdated if it was written for an earlier edition of a source. Records of private
sources are stored in the state directory, so that they are never published.
"""

import hashlib
import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wikitool.core.paths import SOURCE_RECORD_FILE, STATE_DIRECTORY
from wikitool.core.text import hash_bytes, normalize_carriage_returns
from wikitool.links.graph import LinkGraph
from wikitool.storage.files import FileChange, FileChanges, write_atomically
from wikitool.storage.page_cache import PageCache
from wikitool.storage.workspace import Workspace

_PRIVATE_RECORD_PATH = f"{STATE_DIRECTORY}/{SOURCE_RECORD_FILE}"
_HASH_CACHE_KEY = "source-hashes"


class SourceRecord(NamedTuple):
    """One line of a record file. The last line with a given `name` is the current one."""

    name: str  # relative to the sources directory
    sha256: str
    origin_hash: str  # of the ingested path; distinguishes a new edition from an equal name
    date: str
    converter_version: int
    lf_sha256: str  # for a text with CRLF, its hash after git converts those to LF
    outdated_page_hashes: tuple[str, ...]
    replaced_name: str = ""  # of the previous edition, if that is another file

    @classmethod
    def from_json_line(cls, line: bytes) -> SourceRecord | None:
        """Return None for a line that a merge or an editor has corrupted."""
        try:
            fields = json.loads(line)
            return cls(
                name=str(fields["name"]),
                sha256=str(fields.get("sha256", "")),
                origin_hash=str(fields.get("origin", "")),
                date=str(fields.get("date", "")),
                converter_version=int(fields.get("converter", 1)),
                lf_sha256=str(fields.get("lf_sha256", "")),
                outdated_page_hashes=tuple(str(int(item)) for item in fields.get("outdates", [])),
                replaced_name=str(fields.get("replaces", "")),
            )
        except ValueError, TypeError, KeyError, OverflowError, RecursionError:
            return None

    def to_json_line(self) -> bytes:
        fields = {
            "name": self.name,
            "sha256": self.sha256,
            "origin": self.origin_hash,
            "date": self.date,
            "converter": self.converter_version,
            "lf_sha256": self.lf_sha256,
            "outdates": self.outdated_page_hashes,
            "replaces": self.replaced_name,
        }
        non_empty_fields = {key: value for key, value in fields.items() if value}
        return json.dumps(non_empty_fields, ensure_ascii=False).encode()

    def matches_content(self, content: bytes | None) -> bool:
        """Whether `content` is the recorded file, ignoring line endings, which git may convert."""
        if content is None:
            return False
        if compute_sha256(content) == self.sha256:
            return True
        lf_content = content.replace(b"\r\n", b"\n")
        if compute_sha256(lf_content) in (self.sha256, self.lf_sha256):
            return True
        return compute_sha256(lf_content.replace(b"\n", b"\r\n")) == self.sha256


class OutdatedPage(NamedTuple):
    """A page that was written for an earlier edition of a source."""

    page: str
    source: str
    needs_ingest: bool  # the source has changed since it was last ingested


def load_source_records(workspace: Workspace) -> dict[str, SourceRecord]:
    """Return the current record of each source, published or private, by path."""
    return _load_published_records(workspace) | _load_records(workspace, _PRIVATE_RECORD_PATH)


def save_private_record(workspace: Workspace, record: SourceRecord) -> None:
    content = _append_records(workspace.read_bytes(_PRIVATE_RECORD_PATH), [record])
    write_atomically(workspace.wiki_paths.get_state_path(SOURCE_RECORD_FILE), content)


def plan_record_append(
    workspace: Workspace, records: Iterable[SourceRecord], removed_name: str = ""
) -> dict[str, FileChange]:
    """Plan to append `records` to the published file and delete the lines of `removed_name`."""
    path = workspace.sources_directory + SOURCE_RECORD_FILE
    content = workspace.read_bytes(path)
    return {path: FileChange(content, _append_records(content, records, removed_name))}


def plan_record_rename(workspace: Workspace, path: str, new_path: str) -> dict[str, FileChange]:
    record = _load_published_records(workspace).get(path)
    if record is None:
        return {}
    new_record = record._replace(name=new_path.removeprefix(workspace.sources_directory))
    return plan_record_append(workspace, [new_record], removed_name=record.name)


def plan_outdated_flag_update(graph: LinkGraph, changes: FileChanges) -> dict[str, FileChange]:
    """Plan to record the new hash of each outdated page in `changes`, which only rewrite links."""
    records = _load_published_records(graph.workspace).values()
    outdated_hashes = {page_hash for record in records for page_hash in record.outdated_page_hashes}
    new_paths = {change.moved_from: path for path, change in changes.items()}
    new_hashes = {}
    for page in graph.list_by_hash(outdated_hashes):
        change = changes.get(new_paths.get(page, page))
        if change and change.new:
            new_hash = hash_bytes(normalize_carriage_returns(change.new))
            if new_hash != graph.pages[page].hash:
                new_hashes[str(graph.pages[page].hash)] = str(new_hash)
    new_records = []
    for record in records:
        hashes = tuple(new_hashes[old] for old in record.outdated_page_hashes if old in new_hashes)
        if hashes:
            new_records.append(record._replace(outdated_page_hashes=hashes))
    return plan_record_append(graph.workspace, new_records) if new_records else {}


def list_sources(page_cache: PageCache) -> list[str]:
    """List the files in the sources directory, except sidecars and the record file."""
    directory = page_cache.workspace.sources_directory
    paths = {path for path in page_cache.signatures if path.startswith(directory)}
    paths.discard(directory + SOURCE_RECORD_FILE)
    return sorted(path for path in paths if get_original_path(page_cache, path) == path)


def get_original_path(page_cache: PageCache, path: str) -> str:
    """Return `paper.pdf` for its sidecar `paper.pdf.md`, and any other `path` unchanged."""
    original_path = path.removesuffix(".md")
    return original_path if original_path in page_cache.signatures else path


def get_citing_pages(graph: LinkGraph) -> dict[str, list[str]]:
    """Map each source to the pages that cite it. A link in the index or log is no citation."""
    citing_pages = defaultdict(set)
    for page, target in graph.list_links_into_directory(graph.workspace.sources_directory):
        if target in graph.page_cache.signatures:
            citing_pages[get_original_path(graph.page_cache, target)].add(page)
    return {source: sorted(pages) for source, pages in citing_pages.items()}


def find_outdated_pages(graph: LinkGraph) -> Iterator[OutdatedPage]:
    workspace = graph.workspace
    records = load_source_records(workspace)
    citing_pages = get_citing_pages(graph)
    for source in _list_modified_sources(workspace, citing_pages.keys() - records.keys()):
        for page in citing_pages[source]:
            yield OutdatedPage(page, source, needs_ingest=True)
    sources = [path for path in list_sources(graph.page_cache) if path in records]
    for source, sha256 in get_source_hashes(graph.page_cache, sources).items():
        record = records[source]
        if sha256 != record.sha256 and not record.matches_content(workspace.read_bytes(source)):
            for page in citing_pages.get(source, []):
                yield OutdatedPage(page, source, needs_ingest=True)
        elif record.outdated_page_hashes:
            for page in graph.list_by_hash(record.outdated_page_hashes):
                yield OutdatedPage(page, source, needs_ingest=False)


def group_editions(workspace: Workspace, records: dict[str, SourceRecord]) -> dict[str, set[str]]:
    """Map the newest edition of each revised source to the paths of all its editions."""
    editions: dict[str, set[str]] = {}
    newest_by_path: dict[str, str] = {}
    latest_by_origin: dict[str, str] = {}
    for path, record in records.items():
        if record.replaced_name or record.outdated_page_hashes:
            previous = latest_by_origin.get(record.origin_hash, path)  # for a record of 0.2.0
            if record.replaced_name:
                previous = workspace.sources_directory + record.replaced_name
            newest = newest_by_path.get(path, path)
            paths = {path, previous, *editions.pop(newest_by_path.get(previous, previous), ())}
            editions.setdefault(newest, set()).update(paths)
            newest_by_path |= dict.fromkeys(paths, newest)
        if record.origin_hash:
            latest_by_origin[record.origin_hash] = path
    return editions


def list_uncited_sources(graph: LinkGraph) -> list[str]:
    """List the sources that no page cites. The editions of a source count as one, the newest."""
    covered = set(get_citing_pages(graph))
    records = load_source_records(graph.workspace)
    for newest, editions in group_editions(graph.workspace, records).items():
        if newest in graph.page_cache.signatures:
            covered |= editions - {newest} if covered.isdisjoint(editions) else editions
    return [path for path in list_sources(graph.page_cache) if path not in covered]


def get_source_hashes(page_cache: PageCache, paths: list[str]) -> dict[str, str]:
    """Return the SHA-256 of each path. It is cached until the file's stat signature changes."""
    cached_entries = page_cache.get_value(_HASH_CACHE_KEY) or {}
    entries = {
        path: [signature, sha256]
        for path, (signature, sha256) in cached_entries.items()
        if page_cache.signatures.get(path) == signature
    }
    for path in set(paths) - entries.keys():
        entries[path] = [page_cache.signatures[path], _hash_file(page_cache.workspace, path)]
    if entries != cached_entries:
        page_cache.put_value(_HASH_CACHE_KEY, entries)
    return {path: entries[path][1] for path in paths}


def compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def get_collision_free_path(path: str, content: bytes) -> str:
    """Return `path` with a short hash of `content` before its suffix."""
    stem, suffix = posixpath.splitext(path)
    return f"{stem}-{compute_sha256(content)[:8]}{suffix}"


def _list_modified_sources(workspace: Workspace, paths: set[str]) -> list[str]:
    """Return those of `paths` that differ from HEAD, the only baseline of an unrecorded source."""
    if not (paths and workspace.repo.exists()):
        return []
    to_repo_path = workspace.wiki_paths.to_repo_path
    status = workspace.repo.get_status(to_repo_path(workspace.sources_directory), untracked=False)
    return sorted(path for path in paths if status.get(to_repo_path(path)) in (" M", "M ", "MM"))


def _load_published_records(workspace: Workspace) -> dict[str, SourceRecord]:
    return _load_records(workspace, workspace.sources_directory + SOURCE_RECORD_FILE)


def _load_records(workspace: Workspace, record_path: str) -> dict[str, SourceRecord]:
    """Return the last record of each source, with the outdated pages of all its records."""
    records: dict[str, SourceRecord] = {}
    lines = (workspace.read_bytes(record_path) or b"").splitlines()
    for record in filter(None, map(SourceRecord.from_json_line, lines)):
        path = workspace.sources_directory + record.name
        hashes = {*records.get(path, record).outdated_page_hashes, *record.outdated_page_hashes}
        records[path] = record._replace(outdated_page_hashes=tuple(sorted(hashes)))
    return records


def _append_records(
    content: bytes | None, records: Iterable[SourceRecord], removed_name: str = ""
) -> bytes:
    lines = (content or b"").splitlines()
    if removed_name:
        lines = [line for line in lines if not _is_record_of(line, removed_name)]
    return b"\n".join([*lines, *(record.to_json_line() for record in records), b""])


def _is_record_of(line: bytes, name: str) -> bool:
    record = SourceRecord.from_json_line(line)
    return record is not None and record.name == name


def _hash_file(workspace: Workspace, path: str) -> str:
    file = workspace.root / path
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
