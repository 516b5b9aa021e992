"""`StateStore`, the SQLite database of runs and key-value state, and shared SQLite helpers.

The store (`ledger.sqlite`) contains hashes and short labels, never the output of a call.
"""

import json
import os
import sqlite3
import time
from typing import Any, Self

from wikitool.core.durations import DAY
from wikitool.core.errors import CommandError
from wikitool.core.paths import IN_MEMORY_DATABASE, WikiPaths
from wikitool.core.startup import Record

MIN_SQLITE_VERSION = (3, 35)
STORE_FORMAT = 1
NO_RUN = 0  # the run key for user actions, and for hashes that outlive runs

_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    key INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, agent TEXT, state TEXT, settings TEXT,
    at REAL, UNIQUE (name, agent));
CREATE TABLE IF NOT EXISTS seen (
    run INT, hash INT, value INT, PRIMARY KEY (run, hash)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS journal (
    id INTEGER PRIMARY KEY, run INT, what TEXT, at REAL, entry TEXT);
CREATE INDEX IF NOT EXISTS journal_by_run ON journal (run, what);
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT, expires REAL) WITHOUT ROWID
"""
_PRUNE_INTERVAL_ENTRIES = 1000
_PRUNE_STATEMENTS = (
    f"DELETE FROM notes WHERE expires < :now - {DAY}",
    f"DELETE FROM seen WHERE run IN (SELECT key FROM runs WHERE at < :now - {7 * DAY})",
    f"DELETE FROM journal WHERE at < :now - IIF(what = 'call', 90, 400) * {DAY}",
    f"DELETE FROM runs WHERE at < :now - {400 * DAY} "
    "AND json_extract(state, '$.rung') NOT IN ('ask', 'abort')",
)

type JournalEntry = dict[str, Any]


class RunRow(Record):
    key: int
    name: str
    agent: str  # empty unless the run is a sub-agent's
    level: str


class StateStore:
    """The state database of one wiki. `with store:` is a reentrant write transaction."""

    def __init__(self, wiki_paths: WikiPaths, timeout_seconds: float = 30) -> None:
        self.path = wiki_paths.get_database_path("ledger.sqlite")
        self.warning = ""
        self._timeout_seconds = timeout_seconds
        self._transaction_depth = 0
        try:
            self._open_connection()
        except sqlite3.DatabaseError as error:
            if not is_corruption_error(error):
                raise
            self._replace_corrupt_database()

    def __enter__(self) -> Self:
        if not self._transaction_depth:
            self.db.execute("BEGIN IMMEDIATE")
        self._transaction_depth += 1
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._transaction_depth -= 1
        if self._transaction_depth:
            return
        if error is None:
            self.db.commit()
            return
        self.db.rollback()
        if is_corruption_error(error) or isinstance(error, json.JSONDecodeError):
            self._replace_corrupt_database()
            reason, self.warning = self.warning, ""
            raise CommandError(reason, "Run the command again.") from error

    def get(self, key: str) -> Any:
        """Return the value of `key`, or None if it is missing or expired."""
        query = "SELECT value FROM notes WHERE key = ? AND expires > ?"
        return next(iter(self._query_json(query, key, time.time())), None)

    def get_range(self, start_key: str, end_key: str) -> list[Any]:
        """Return the values from `start_key` up to but excluding `end_key`, in key order."""
        query = "SELECT value FROM notes WHERE key >= ? AND key < ? AND expires > ? ORDER BY key"
        return self._query_json(query, start_key, end_key, time.time())

    def put(self, key: str, value: object, ttl_seconds: float = 400 * DAY) -> None:
        with self:
            row = (key, json.dumps(value), time.time() + ttl_seconds)
            self.db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", row)

    def pop(self, key: str) -> Any:
        with self:
            value = self.get(key)
            if value is not None:
                self.delete(key)
        return value

    def delete(self, key: str) -> None:
        with self:
            self.db.execute("DELETE FROM notes WHERE key = ?", (key,))

    def append_journal(self, run_key: int, entry: JournalEntry) -> None:
        """Append `entry` to the journal, and periodically prune expired rows of all tables."""
        with self:
            row = (run_key, entry["what"], entry["at"], json.dumps(entry, separators=(",", ":")))
            cursor = self.db.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?)", row)
            if (cursor.lastrowid or 0) % _PRUNE_INTERVAL_ENTRIES == 0:
                for statement in _PRUNE_STATEMENTS:
                    self.db.execute(statement, {"now": entry["at"]})

    def get_latest_entries(self, run_key: int, entry_type: str, limit: int) -> list[JournalEntry]:
        """Return up to `limit` journal entries of `entry_type`, newest first."""
        query = "SELECT entry FROM journal WHERE run = ? AND what = ? ORDER BY id DESC LIMIT ?"
        return self._query_json(query, run_key, entry_type, limit)

    def get_journal(self, run_key: int) -> list[JournalEntry]:
        return self._query_json("SELECT entry FROM journal WHERE run = ? ORDER BY id", run_key)

    def count_entries(self, entry_type: str, since: float) -> int:
        """Count the journal entries of `entry_type` after the timestamp `since`, in all runs."""
        query = (
            "SELECT count(*) FROM runs CROSS JOIN journal ON run = key AND what = ? "
            "WHERE journal.at > ?"
        )
        with self:
            return int(self.db.execute(query, (entry_type, since)).fetchone()[0])

    def list_runs(self) -> list[RunRow]:
        """Return all runs, most recently active first."""
        query = "SELECT key, name, agent, json_extract(state, '$.rung') FROM runs ORDER BY at DESC"
        with self:
            return [
                RunRow(key=key, name=name, agent=agent, level=level)
                for key, name, agent, level in self.db.execute(query)
            ]

    def _query_json(self, query: str, *parameters: object) -> list[Any]:
        with self:
            return [json.loads(value) for (value,) in self.db.execute(query, parameters)]

    def _open_connection(self) -> None:
        self.db = open_database(self.path, self._timeout_seconds)
        version = get_schema_version(self.db)
        if version > STORE_FORMAT:
            raise CommandError(
                f"the ledger has format {version}, and this wikitool reads up to {STORE_FORMAT}",
                "Upgrade wikitool.",
            )
        if version == STORE_FORMAT:
            return
        create_schema(self.db, _SCHEMA, STORE_FORMAT)
        if self.path != IN_MEMORY_DATABASE:
            self.warning = (
                "no ledger was found, as in a fresh clone, so a new one was created; "
                "no page is affected"
            )

    def _replace_corrupt_database(self) -> None:
        discard_database(self.path, backup_path=f"{self.path}.corrupt")
        self._open_connection()
        self.warning = (
            "the ledger was corrupt and was moved to .wikitool/ledger.sqlite.corrupt; "
            "counters and pending reviews are reset, and no page is affected"
        )


def open_database(path: str, timeout_seconds: float) -> sqlite3.Connection:
    """Open `path` in autocommit mode, waiting up to `timeout_seconds` for a lock.

    With synchronous=NORMAL, commits survive SIGKILL; a power failure can lose the last one.
    """
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        raise CommandError(
            f"wikitool needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}",
            "Install wikitool under a newer Python, for example with `uv tool install`.",
        )
    db = sqlite3.connect(path, timeout=timeout_seconds, isolation_level=None)
    db.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
    return db


def create_schema(db: sqlite3.Connection, schema: str, version: int) -> None:
    db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")


def get_schema_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def is_corruption_error(error: BaseException | None) -> bool:
    """Return whether the file's content caused `error`, and not a lock, I/O or permissions."""
    if not isinstance(error, sqlite3.DatabaseError) or isinstance(error, sqlite3.ProgrammingError):
        return False
    error_name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
    is_schema_missing = str(error).startswith("no such ")
    return is_schema_missing or error_name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def discard_database(path: str, backup_path: str | None = None) -> None:
    """Delete the database and its journal, or move the database to `backup_path` if given."""
    if backup_path and os.path.exists(path):
        os.replace(path, backup_path)
    for file_path in (path, f"{path}-journal"):
        try:
            os.unlink(file_path)
        except FileNotFoundError:
            pass
