"""The monitor's SQLite file: its schema, its connections and its transactions."""

import contextlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streameval.errors import FormatError, StorageError
from streameval.interrupts import held

SCHEMA_VERSION = 1
_APPLICATION_ID = 0x5345564C  # "SEVL"
_WAIT = 60.0  # seconds, for another process's write
_ROWS_PER_STATEMENT = (256, 16, 1)

#: A row's place is its pane, shifted by this, plus its number within the pane. So a pane's rows lie side by side.
PANE_SHIFT = 30

COUNTERS = ("late_predictions", "late_labels", "orphaned", "repeated_predictions", "repeated_labels", "corrected")

_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    "CREATE TABLE rows (place INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, pred, kind, grp, weight, label)",
    "CREATE TABLE early (id TEXT PRIMARY KEY, label, pane INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE INDEX early_by_pane ON early (pane)",
    "CREATE TABLE arrivals (pane INTEGER, number INTEGER, places BLOB, PRIMARY KEY (pane, number)) WITHOUT ROWID",
    "CREATE TABLE settled (pane INTEGER PRIMARY KEY, summary BLOB NOT NULL)",
    "CREATE TABLE groups (grp TEXT PRIMARY KEY, pane INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE alerts (rule TEXT, grp TEXT, firing, since, judged, PRIMARY KEY (rule, grp)) WITHOUT ROWID",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)


class Database:
    """One connection, opened when it is first needed, for one thread at a time."""

    def __init__(self, path: Path | None, fsync: bool = False) -> None:
        self.path, self._fsync = path, fsync
        self.lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        with _registry_lock:
            _databases.add(self)

    def connection(self) -> sqlite3.Connection:
        """The lock must be held."""
        if self._connection is None:
            connection = sqlite3.connect(
                self.path or ":memory:", timeout=_WAIT, isolation_level=None, check_same_thread=False
            )
            try:
                connection.execute(f"PRAGMA synchronous = {'FULL' if self._fsync else 'NORMAL'}")
                connection.execute("PRAGMA cache_size = -32000")
                connection.execute("PRAGMA temp_store = MEMORY")
                connection.execute("PRAGMA journal_size_limit = 16000000")
            except sqlite3.Error:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    @contextlib.contextmanager
    def transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        """All of it or none. A read sees one moment's database."""
        with self.lock, held:
            try:
                connection = self.connection()
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                try:
                    yield connection
                    connection.execute("COMMIT")
                finally:
                    if connection.in_transaction:
                        connection.execute("ROLLBACK")
            except sqlite3.Error as error:
                raise self.explain(error) from error

    def explain(self, error: sqlite3.Error) -> Exception:
        name, code = self.path or "The in-memory database", getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            return FormatError(f"{name} is damaged or is not a monitor's database: {error}.")
        hint = " Is the disk full?" if code.startswith("SQLITE_IOERR") else ""
        return StorageError(f"{name}: {error}.{hint} Nothing from this call was recorded; earlier rows are safe.")

    def close(self) -> None:
        with self.lock:
            if self._connection is not None and self.path is not None:
                self._connection.close()
                self._connection = None

    def is_set_up(self) -> bool:
        """False for an empty database. Anything but that or a monitor's is refused, and left as it is."""
        with self.transaction(write=False) as connection:
            return self._check(connection)

    def set_up(self, settings: dict[str, Any]) -> None:
        """Make the tables, unless another process just has."""
        if sqlite3.sqlite_version_info < (3, 35):
            raise StorageError(f"A monitor needs SQLite 3.35 or newer, and this Python has {sqlite3.sqlite_version}.")
        self._use_write_ahead_log()
        with self.transaction(write=True) as connection:
            if not self._check(connection):
                for statement in _SCHEMA:
                    connection.execute(statement)
                connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())

    def _check(self, connection: sqlite3.Connection) -> bool:
        if not scalar(connection, "SELECT count(*) FROM sqlite_master"):
            return False
        if scalar(connection, "PRAGMA application_id") != _APPLICATION_ID:
            raise FormatError(f"{self.path} is another program's database. Give the monitor a path of its own.")
        if (version := scalar(connection, "PRAGMA user_version")) != SCHEMA_VERSION:
            raise FormatError(
                f"{self.path} is from a newer release: its schema version is {version}, and this release reads "
                f"{SCHEMA_VERSION}. Upgrade streameval."
            )
        return True

    def _use_write_ahead_log(self) -> None:
        deadline = time.monotonic() + _WAIT
        with self.lock:
            while True:
                try:
                    self.connection().execute("PRAGMA journal_mode = WAL")
                    return
                except sqlite3.Error as error:
                    # This one statement fails at once, without waiting, if another process runs it too.
                    if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                        raise self.explain(error) from error
                    time.sleep(0.01)


def scalar(connection: sqlite3.Connection, query: str, *parameters: Any) -> Any:
    found = connection.execute(query, parameters).fetchall()
    return found[0][0] if found else None


def setting(connection: sqlite3.Connection, name: str) -> Any:
    return scalar(connection, "SELECT value FROM settings WHERE name = ?", name)


def count_up(connection: sqlite3.Connection, **counts: int) -> None:
    changes = [(count, name) for name, count in counts.items() if count]
    if changes:
        connection.executemany("UPDATE settings SET value = value + ? WHERE name = ?", changes)


def places_of(pane: int) -> tuple[int, int]:
    return pane << PANE_SHIFT, (pane + 1 << PANE_SHIFT) - 1


def last_place(connection: sqlite3.Connection, first: int, last: int) -> Any:
    """The highest place in use from `first` to `last`, or None."""
    return scalar(connection, "SELECT max(place) FROM rows WHERE place BETWEEN ? AND ?", first, last)


def in_bulk(connection: sqlite3.Connection, query: str, columns: Sequence[Sequence[Any]], *after: Any) -> list[Any]:
    """Run a query on many rows, which stand where it has {}. That is about twice as fast as a statement per row.

    Statements come in a few fixed sizes, so that they stay in the connection's cache.
    """
    width, found, start = len(columns), [], 0
    flat: list[Any] = [None] * (width * len(columns[0]))
    for offset, column in enumerate(columns):
        flat[offset::width] = column
    for size in _ROWS_PER_STATEMENT:
        if len(flat) - start >= size * width:
            statement = query.format(",".join([f"({','.join('?' * width)})"] * size))
            while len(flat) - start >= size * width:
                found += connection.execute(statement, (*flat[start : start + size * width], *after)).fetchall()
                start += size * width
    return found


# SQLite's file locks do not survive a fork, and a connection that crosses one can corrupt the file. So all are closed
# first, and each process opens its own.
_databases: "weakref.WeakSet[Database]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_held: list[Database] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for database in list(_databases):
        database.lock.acquire()
        _held.append(database)
        database.close()


def _after_fork() -> None:
    while _held:
        _held.pop().lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
