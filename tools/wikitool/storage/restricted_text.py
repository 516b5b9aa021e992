"""Restricted text: the content of private files, and what a proposed or rejected change added.

The store holds fingerprints, never the text. `CopyDetector` compares any content with them.
"""

import json
import os
import posixpath
import re
import sqlite3
import time
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import closing, contextmanager
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from wikitool.core.durations import RETENTION_SECONDS
from wikitool.core.errors import CommandError
from wikitool.core.paths import STATE_DIRECTORY, WikiPaths
from wikitool.core.text import fold_case, hash_values
from wikitool.git.objects import ObjectReader, is_binary, list_tree_blobs
from wikitool.git.repository import Repository
from wikitool.storage.state_store import (
    create_schema,
    get_schema_version,
    is_corruption_error,
    open_database,
)

SHINGLE_WORDS = 4
MAX_TEXT_BYTES = 2 << 20

# Chinese and Japanese have no spaces, so each of their characters is a word.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[^\W_{_IDEOGRAPHS}]+|[{_IDEOGRAPHS}]"  # slow to compile, so only on first use

_FILE_NAME = "restricted.sqlite"
_TIMEOUT_SECONDS = 60
_SCHEMA = """
CREATE TABLE IF NOT EXISTS documents (
    id INTEGER PRIMARY KEY, restriction TEXT, origin TEXT, path TEXT, blob TEXT,
    fingerprint_count INTEGER, sample_interval INTEGER, expires_at REAL,
    UNIQUE (restriction, origin, path, blob));
CREATE INDEX IF NOT EXISTS documents_by_blob ON documents (blob);
CREATE TABLE IF NOT EXISTS fingerprints (
    fingerprint INTEGER, document INTEGER, PRIMARY KEY (fingerprint, document)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS scanned_files (path TEXT PRIMARY KEY, signature TEXT) WITHOUT ROWID
"""
_IN_LIST = "IN (SELECT value FROM json_each(?))"

# Of more fingerprints than this, one in `_SAMPLE_INTERVAL` is stored.
_MAX_UNSAMPLED_FINGERPRINTS = 256
_SAMPLE_INTERVAL = 4
_MIN_TEMPLATE_FILES = 3  # text that this many different files share is a template
_MIN_SENTENCE_FINGERPRINTS = 8
_MIN_EXCERPT_FINGERPRINTS = 40  # more than a long sentence has
_MAX_PUBLISHED_BYTES = 8 << 20  # the search budget; once it is used up, a match is final


class Restriction(StrEnum):
    """In order of precedence."""

    PRIVATE = "private"
    PENDING = "pending"
    REJECTED = "rejected"


class RestrictedDocument(NamedTuple):
    """One version of one restricted file."""

    id: int
    restriction: str
    origin: str  # a private file's stat signature, a proposal's name or a rejected token
    path: str
    blob: str | None  # None once a user has approved publishing some of its text
    fingerprint_count: int
    sample_interval: int


class FingerprintStore:
    """The fingerprint database. Paths are stored as JSON, as they need not be UTF-8."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def add_document(
        self, restriction: Restriction, origin: str, path: str, blob: str, fingerprints: Set[int]
    ) -> None:
        """`blob` identifies an exact copy, also of a file that has no `fingerprints`."""
        interval = _SAMPLE_INTERVAL if len(fingerprints) > _MAX_UNSAMPLED_FINGERPRINTS else 1
        sample = sorted(value for value in fingerprints if value % interval == 0)
        inserted = self._db.execute(
            "INSERT OR IGNORE INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)",
            (restriction, origin, json.dumps(path), blob, len(sample), interval),
        )
        if inserted.rowcount:
            query = "INSERT INTO fingerprints SELECT value, ? FROM json_each(?)"
            self._db.execute(query, (inserted.lastrowid, json.dumps(sample)))

    def expire_documents(self, restriction: Restriction, live_origins: Collection[str]) -> None:
        """Start the retention period of documents not in `live_origins`; delete those past it."""
        now = time.time()
        self._db.execute(
            "UPDATE documents SET expires_at = ? "
            f"WHERE restriction = ? AND expires_at IS NULL AND origin NOT {_IN_LIST}",
            (now + RETENTION_SECONDS, restriction, json.dumps(list(live_origins))),
        )
        expired = self._db.execute("DELETE FROM documents WHERE expires_at < ? RETURNING id", [now])
        if ids := [row[0] for row in expired]:
            self._db.execute(
                f"DELETE FROM fingerprints WHERE document {_IN_LIST}", [json.dumps(ids)]
            )

    def renew_document(self, document: RestrictedDocument) -> None:
        """Restart the retention period, as the text of `document` was seen again."""
        query = "UPDATE documents SET expires_at = ? WHERE id = ? AND expires_at IS NOT NULL"
        self._db.execute(query, (time.time() + RETENTION_SECONDS, document.id))

    def release_content(self, blob: str, content: bytes) -> None:
        """Delete the fingerprints of `content`, which a user has approved and published."""
        self._db.execute("UPDATE documents SET blob = NULL WHERE blob = ?", [blob])
        deleted = self._db.execute(
            f"DELETE FROM fingerprints WHERE fingerprint {_IN_LIST} RETURNING document",
            [json.dumps(list(fingerprint_content(content)))],
        )
        self._db.executemany(
            "UPDATE documents SET fingerprint_count = fingerprint_count - ?, blob = NULL "
            "WHERE id = ?",
            [(count, document_id) for (document_id,), count in Counter(deleted).items()],
        )

    def find_by_blob(self, blob: str) -> list[RestrictedDocument]:
        return self._select_documents("blob = ?", blob)

    def find_by_fingerprints(
        self, fingerprints: Iterable[int]
    ) -> dict[RestrictedDocument, set[int]]:
        """Return each document that has some of `fingerprints`, with those that it has."""
        shared: defaultdict[int, set[int]] = defaultdict(set)
        query = f"SELECT document, fingerprint FROM fingerprints WHERE fingerprint {_IN_LIST}"
        for document_id, fingerprint in self._db.execute(query, [json.dumps(list(fingerprints))]):
            shared[document_id].add(fingerprint)
        documents = self._select_documents(f"id {_IN_LIST}", json.dumps(list(shared)))
        return {document: shared[document.id] for document in documents}

    def update_signatures(self, signatures: Mapping[str, str]) -> list[str]:
        """Store the stat signature of each scanned file, and return the paths of changed ones."""
        stored = dict(self._db.execute("SELECT path, signature FROM scanned_files"))
        changed = [
            path for path, value in signatures.items() if stored.pop(json.dumps(path), "") != value
        ]
        self._db.executemany("DELETE FROM scanned_files WHERE path = ?", zip(stored))
        self._db.executemany(
            "REPLACE INTO scanned_files VALUES (?, ?)",
            [(json.dumps(path), signatures[path]) for path in changed],
        )
        return changed

    def has_documents(self, restriction: Restriction | None = None) -> bool:
        query = "SELECT 1 FROM documents WHERE restriction = coalesce(?, restriction) LIMIT 1"
        return self._db.execute(query, [restriction]).fetchone() is not None

    def _select_documents(self, condition: str, value: str) -> list[RestrictedDocument]:
        query = (
            "SELECT id, restriction, origin, path, blob, fingerprint_count, sample_interval "
            f"FROM documents WHERE {condition}"
        )
        documents = map(RestrictedDocument._make, self._db.execute(query, [value]))
        return [document._replace(path=json.loads(document.path)) for document in documents]


class CopyDetector:
    """Finds the restricted documents of which some content is substantially a copy."""

    def __init__(
        self, store: FingerprintStore, repo: Repository, published_commit: str | None
    ) -> None:
        self._store = store
        self._repo = repo
        self._published_commit = published_commit
        self._published_fingerprints: set[int] = set()
        self._read_blobs: set[str] = set()
        self._remaining_bytes = _MAX_PUBLISHED_BYTES

    def add_published_content(self, content: bytes) -> None:
        self._published_fingerprints |= fingerprint_content(content)

    def find_originals(self, path: str, blob: str, content: bytes) -> list[RestrictedDocument]:
        """Return the documents that `content` copies. Published text is not counted."""
        exact_matches = self._store.find_by_blob(blob)
        overlaps = self._store.find_by_fingerprints(fingerprint_content(content))
        copy_fingerprints = fingerprint_lines(content) if overlaps else set()
        copied = self._select_copied(path, copy_fingerprints, overlaps)
        if not (exact_matches or copied) or blob in self._published_blobs.values():
            return []
        if set(copied) <= set(exact_matches):
            return exact_matches
        shared = set[int]().union(*overlaps.values())
        related_paths = [path, *(document.path for document in copied)]
        for fingerprints in self._fingerprint_published_files(related_paths):
            if not shared.isdisjoint(fingerprints):
                shared -= fingerprints
                if not (copied := self._select_copied(path, copy_fingerprints, overlaps)):
                    break
        return exact_matches + copied

    def _select_copied(
        self, path: str, copy_fingerprints: set[int], overlaps: dict[RestrictedDocument, set[int]]
    ) -> list[RestrictedDocument]:
        template = _find_template(overlaps)
        copy_count = len(copy_fingerprints - self._published_fingerprints)
        copied = []
        for document, overlap in overlaps.items():
            matched = overlap - self._published_fingerprints
            unmatched_count = document.fingerprint_count - len(overlap)
            if unmatched_count:  # a complete copy matches even if its text is a template
                matched -= template
            if matched and _is_substantial(
                len(matched) * document.sample_interval,
                (len(matched) + unmatched_count) * document.sample_interval,
                copy_count,
                is_same_path=path == document.path,
            ):
                copied.append(document)
        return copied

    def _fingerprint_published_files(self, related_paths: list[str]) -> Iterator[set[int]]:
        """Fingerprint unread published Markdown and text files, the likeliest originals first."""
        if self._remaining_bytes <= 0:
            return
        names = {posixpath.basename(path) for path in related_paths}
        directory = posixpath.dirname(related_paths[0])

        def get_rank(path: str) -> tuple[bool, bool, bool, int]:
            parent, name = posixpath.split(path)
            is_template = "template" in path.lower()
            return name not in names, not is_template, parent != directory, hash_values(path)

        blobs = self._published_blobs
        paths = [path for path in blobs if path.lower().endswith((".md", ".markdown", ".txt"))]
        with ObjectReader(self._repo) as reader:
            for blob in map(blobs.__getitem__, sorted(paths, key=get_rank)):
                if self._remaining_bytes <= 0:
                    return
                if blob not in self._read_blobs and (reader.get_size(blob) or 0) <= MAX_TEXT_BYTES:
                    content = reader.read(blob)
                    self._read_blobs.add(blob)
                    self._remaining_bytes -= len(content)
                    fingerprints = fingerprint_content(content)
                    self._published_fingerprints |= fingerprints
                    yield fingerprints

    @cached_property
    def _published_blobs(self) -> dict[str, str]:
        if self._published_commit is None:
            return {}
        return list_tree_blobs(self._repo, self._published_commit, self._repo.wiki_paths.prefix)


def fingerprint_lines(content: bytes) -> set[int]:
    """Return the fingerprints to store for `content`. No shingle spans two lines.

    Short headings count only where there is no other text, as unrelated pages share them.
    """
    body: set[int] = set()
    headings: set[int] = set()
    for line in _decode_lines(content):
        if words := re.findall(_WORD, line):
            is_short_heading = line.startswith("#") and len(words) < SHINGLE_WORDS
            (headings if is_short_heading else body).update(_hash_shingles(words))
    return body or headings


def fingerprint_content(content: bytes) -> set[int]:
    """Return the fingerprints to look up for `content`, however its lines were wrapped."""
    fingerprints: set[int] = set()
    all_words: list[str] = []
    for line in _decode_lines(content):
        words = re.findall(_WORD, line)
        all_words += words
        if 0 < len(words) < SHINGLE_WORDS:
            fingerprints.update(_hash_shingles(words))
    return fingerprints.union(_hash_shingles(all_words)) if all_words else fingerprints


def has_fingerprint_store(wiki_paths: WikiPaths) -> bool:
    return os.path.exists(f"{wiki_paths.root}/{STATE_DIRECTORY}/{_FILE_NAME}")


@contextmanager
def open_fingerprint_store(wiki_paths: WikiPaths) -> Iterator[FingerprintStore]:
    """Open the store for one transaction."""
    path = wiki_paths.get_database_path(_FILE_NAME)
    try:
        with closing(open_database(path, _TIMEOUT_SECONDS)) as connection:
            if not get_schema_version(connection):
                create_schema(connection, _SCHEMA, 1)
            connection.execute("BEGIN IMMEDIATE")
            yield FingerprintStore(connection)
            connection.commit()
    except sqlite3.DatabaseError as error:
        if not is_corruption_error(error):
            raise
        # Recreating the store would silently allow rejected text to be published.
        raise CommandError(
            f"{STATE_DIRECTORY}/{_FILE_NAME} is damaged: {error}",
            "Ask your user to delete it. Rejected text and deleted private files are then "
            "no longer recognized.",
        ) from None


def _decode_lines(content: bytes) -> list[str]:
    content = content[:MAX_TEXT_BYTES]
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return fold_case(content.decode("utf-16", "replace")).splitlines()
    if is_binary(content) or content.startswith(b"%PDF-"):
        return []
    return fold_case(content.decode("utf-8-sig", "replace")).splitlines()


def _hash_shingles(words: list[str]) -> Iterator[int]:
    """Fewer than `SHINGLE_WORDS` words make one shingle. Each hash fits an SQLite integer."""
    offsets = range(min(SHINGLE_WORDS, len(words)))
    shingles = zip(*(words[offset:] for offset in offsets), strict=False)
    return (xxh3_64_intdigest(" ".join(shingle).encode()) >> 1 for shingle in shingles)


def _find_template(overlaps: dict[RestrictedDocument, set[int]]) -> set[int]:
    """Return the template fingerprints. Versions and exact copies of a file count once."""
    blob_by_path: defaultdict[int, dict[str, str | None]] = defaultdict(dict)
    for document, overlap in overlaps.items():
        for fingerprint in overlap:
            blob_by_path[fingerprint][document.path] = document.blob
    return {
        fingerprint
        for fingerprint, blobs in blob_by_path.items()
        if len(set(blobs.values())) >= _MIN_TEMPLATE_FILES
    }


def _is_substantial(
    matched_count: int, original_count: int, copy_count: int, *, is_same_path: bool
) -> bool:
    """Decide on a copy from the unpublished fingerprints in both, the original and the copy."""
    original_ratio = matched_count / original_count
    copy_ratio = matched_count / max(copy_count, 1)
    if original_ratio >= 0.6:
        return is_same_path or copy_ratio >= 0.25 or matched_count >= _MIN_SENTENCE_FINGERPRINTS
    if matched_count >= _MIN_EXCERPT_FINGERPRINTS:
        return copy_ratio >= 0.25
    return original_ratio >= 0.4 and copy_ratio >= 0.4
