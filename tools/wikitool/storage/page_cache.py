"""`PageCache`, the SQLite cache of parsed pages. Each section is updated by the code using it."""

import json
import os
import sqlite3
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from wikitool.core.paths import include_parent_directories
from wikitool.git.status import list_sparse_excluded
from wikitool.markdown.links import Dialect, detect_worktree_dialect
from wikitool.storage.scan import FileScan
from wikitool.storage.state_store import (
    create_schema,
    discard_database,
    get_schema_version,
    is_corruption_error,
    open_database,
)
from wikitool.storage.workspace import Workspace, require_text

IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"

_SCHEMA_VERSION = 3
# `looks` has the packed signatures of each table's last scan: one blob compares faster than rows.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS looks (name TEXT PRIMARY KEY, stamps BLOB)
"""
_CACHE_SIZE_KIB = 32_000
_TIMEOUT_SECONDS = 300  # another process may be building a section


class CacheSection(NamedTuple):
    """A group of tables, which are recreated when `version` or `schema` changes."""

    name: str
    version: object
    tables: tuple[str, ...]
    schema: str  # SQL statements, separated by semicolons


class OutdatedFiles(NamedTuple):
    changed: list[str]
    removed: list[str]


class PreviousFiles(NamedTuple):
    """An earlier state of some files. All other files are taken as they are now."""

    paths: Mapping[str, bool]  # whether each file existed
    read: Callable[[str], bytes]


class PageCache:
    """An open transaction on the cache, with the file scan that it is compared against."""

    def __init__(self, workspace: Workspace, db: sqlite3.Connection, scan: FileScan) -> None:
        self.workspace = workspace
        self.db = db
        self.scan = scan
        self.paths = scan.all_signatures.keys()
        self.directories = scan.directories
        self.signatures = scan.signatures
        self._previous_files: PreviousFiles | None = None

    @cached_property
    def dialect(self) -> Dialect:
        return detect_worktree_dialect(self.workspace.wiki_paths, self.workspace.directories)

    @cached_property
    def sparse_excluded(self) -> set[str]:
        """The files and directories outside a sparse checkout, which are valid link targets."""
        git_path = f"{self.workspace.wiki_paths.worktree_root}/.git"
        if os.path.isdir(git_path) and not os.path.exists(f"{git_path}/info/sparse-checkout"):
            return set()  # saves most commands a git process
        excluded_paths = include_parent_directories(list_sparse_excluded(self.workspace.repo))
        return excluded_paths.difference(self.paths)

    def read_page(self, path: str) -> bytes:
        if self._previous_files and path in self._previous_files.paths:
            return require_text(path, self._previous_files.read(path))
        return self.workspace.read_page(path)

    @contextmanager
    def use_previous_files(self, previous_files: PreviousFiles) -> Iterator[PageCache]:
        """Yield the cache as of `previous_files`. Writes to it are rolled back afterwards."""
        scan = self.scan.copy_with_changes(previous_files.paths)
        page_cache = PageCache(self.workspace, self.db, scan)
        page_cache.dialect, page_cache.sparse_excluded = self.dialect, self.sparse_excluded
        page_cache._previous_files = previous_files
        self.db.execute("SAVEPOINT current_files")
        yield page_cache
        self.db.execute("ROLLBACK TO current_files")

    def prepare_section(self, section: CacheSection) -> None:
        """Recreate the tables of `section`, unless their version and schema are current."""
        key = f"part {section.name}"
        definition = repr((section.version, section.tables, section.schema))
        if self.get_value(key) == definition:
            return
        for table in section.tables:
            self.db.execute(f"DROP TABLE IF EXISTS {table}")
            self.db.execute("DELETE FROM looks WHERE name = ?", (table,))
        for statement in section.schema.split(";"):
            self.db.execute(statement)
        self.put_value(key, definition)

    def refresh_signatures(
        self, table: str, predicate: Callable[[str], bool], *, every_path: bool = False
    ) -> OutdatedFiles:
        """Return the changes since the last call for `table`, and record the current scan.

        `table` needs the columns `path` and `stamp` (the signature). The caller must then store
        the changed files, which are those that satisfy `predicate`, and delete the removed ones.
        """
        signatures = self.scan.all_signatures if every_path else self.signatures
        row = self.db.execute("SELECT stamps FROM looks WHERE name = ?", (table,)).fetchone()
        previous_blob = row[0] if row else b""
        current_blob = array("q", signatures.values()).tobytes()
        if previous_blob == current_blob:
            return OutdatedFiles([], [])
        self.db.execute("REPLACE INTO looks VALUES (?, ?)", (table, current_blob))
        previous = set(array("q", previous_blob))
        changed = [path for path, signature in signatures.items() if signature not in previous]
        obsolete = json.dumps(list(previous.difference(signatures.values())))
        paths = query_column(self, f"SELECT path FROM {table} WHERE stamp {IN_JSON_LIST}", obsolete)
        removed = [path for path in paths if path not in signatures]
        return OutdatedFiles(sorted(filter(predicate, changed)), removed)

    def get_size(self, path: str) -> int:
        return self.scan.get_size(path)

    def get_value(self, key: str) -> Any:
        row = self.db.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def put_value(self, key: str, value: int | str | list[str] | Mapping[str, object]) -> None:
        self.db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(value)))


def run_with_page_cache[T](workspace: Workspace, operation: Callable[[PageCache], T]) -> T:
    """Run `operation` in one transaction. If the cache is corrupt, rebuild it and retry."""
    path = workspace.wiki_paths.get_database_path("catalog.sqlite")
    try:
        return _run_transaction(workspace, path, operation)
    except sqlite3.DatabaseError as error:
        if not is_corruption_error(error):
            raise
    except json.JSONDecodeError:
        pass
    discard_database(path)
    return _run_transaction(workspace, path, operation)


def query_column(page_cache: PageCache, query: str, *parameters: object) -> list[Any]:
    """Return the first column of each row."""
    return [row[0] for row in page_cache.db.execute(query, parameters)]


def _run_transaction[T](workspace: Workspace, path: str, operation: Callable[[PageCache], T]) -> T:
    with closing(_open_cache(path)) as db:
        db.execute("BEGIN IMMEDIATE")
        with db:
            return operation(PageCache(workspace, db, workspace.scan_files()))


def _open_cache(path: str) -> sqlite3.Connection:
    with closing(open_database(path, _TIMEOUT_SECONDS)) as db:
        version = get_schema_version(db)
    if version not in (0, _SCHEMA_VERSION):
        discard_database(path)
    db = open_database(path, _TIMEOUT_SECONDS)
    db.execute(f"PRAGMA cache_size = -{_CACHE_SIZE_KIB}")
    if version != _SCHEMA_VERSION:
        create_schema(db, _SCHEMA, _SCHEMA_VERSION)
    return db
