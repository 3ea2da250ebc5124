"""The store in a SQLite file, or in memory."""

import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from streameval.errors import FormatError, StorageError
from streameval.monitoring.store import Store

APPLICATION_ID = 0x5345564C  # "SEVL"
_WAIT = 60.0  # seconds, for another connection's write
_ROWS_PER_STATEMENT = (256, 16, 1)  # a few fixed sizes, so that statements stay in the connection's cache


class SQLite(Store):
    spelling = {"serial": "INTEGER PRIMARY KEY", "blob": "BLOB", "clustered": "WITHOUT ROWID"}
    slice = 4000

    def __init__(self, path: Path | None, fsync: bool = False, checkpoints: bool = False) -> None:
        super().__init__(path)
        self._fsync, self._checkpoints = fsync, checkpoints
        self._connection: sqlite3.Connection | None = None

    def query_in(self, statement: str, values: Sequence[Any]) -> list[Any]:
        return self._in_bulk(f"{statement} IN ({{}})", "?", _to_bind(values), 1)

    def insert(self, table: str, columns: dict[str, Sequence[Any]], conflict: str = "") -> None:
        width = len(columns)
        flat: list[Any] = [None] * sum(map(len, columns.values()))
        for offset, column in enumerate(columns.values()):
            flat[offset::width] = _to_bind(column)
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {{}} {conflict and 'ON CONFLICT ' + conflict}"
        self._in_bulk(statement, f"({','.join('?' * width)})", flat, width)

    def delete_some(self, table: str, key: str, condition: str, *parameters: Any) -> int:
        some = f"SELECT {key} FROM {table} WHERE {condition} LIMIT {self.slice}"
        return len(self.query(f"DELETE FROM {table} WHERE ({key}) IN ({some}) RETURNING 1", *parameters))

    def twin(self) -> Self:
        return self if self.where is None else type(self)(self.where, self._fsync, checkpoints=True)

    def close(self) -> None:
        with self.lock:
            if self._connection is not None and self.where is not None:
                self._connection.close()
                self._connection = None

    _before_fork = close  # SQLite's file locks do not survive a fork

    def prepare(self) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise StorageError(f"A monitor needs SQLite 3.35 or newer, and this Python has {sqlite3.sqlite_version}.")
        owner, tables = self.query("SELECT (SELECT * FROM pragma_application_id), count(*) FROM sqlite_master")[0]
        if tables and owner != APPLICATION_ID:
            raise FormatError(f"{self.where} is another program's database. Give the monitor a path of its own.")
        self.query("PRAGMA journal_mode = WAL")  # at every opening, since a backup made with VACUUM INTO has lost it

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def _in_bulk(self, statement: str, row: str, flat: list[Any], width: int) -> list[Any]:
        """Many rows to a statement are about twice as fast as a statement to a row."""
        found, start = [], 0
        for size in _ROWS_PER_STATEMENT:
            while len(flat) - start >= size * width:
                found += self.query(statement.format(",".join([row] * size)), *flat[start : start + size * width])
                start += size * width
        return found

    def _run(self, statement: str, parameters: Sequence[Any]) -> list[Any]:
        deadline = 0.0
        while True:
            try:
                return (self._connection or self._connect()).execute(statement, parameters).fetchall()
            except sqlite3.Error as error:
                code, deadline = getattr(error, "sqlite_errorname", ""), deadline or time.monotonic() + _WAIT
                if not code.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise self._explained(error, code) from error
                time.sleep(0.0005)  # SQLite's own waits grow to 100 ms, and would miss the gaps between two writes

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.where or ":memory:", timeout=0, isolation_level=None, check_same_thread=False)
        try:
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._fsync else 'NORMAL'}")
            connection.execute("PRAGMA cache_size = -32000")
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.execute("PRAGMA journal_size_limit = 16000000")
            # A checkpoint waits for the disk, so logging calls leave it to upkeep unless that has fallen far behind.
            connection.execute(f"PRAGMA wal_autocheckpoint = {2000 if self._checkpoints else 50_000}")
        except sqlite3.Error:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _begin(self) -> None:
        self._run("BEGIN IMMEDIATE", ())

    def _roll_back(self) -> None:
        if self._connection is not None and self._connection.in_transaction:
            self._run("ROLLBACK", ())

    def _explained(self, error: sqlite3.Error, code: str) -> Exception:
        name = self.where or "The in-memory database"
        if code.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            return FormatError(f"{name} is damaged or is not a monitor's database: {error}.")
        hint = " Is the disk full?" if code.startswith("SQLITE_IOERR") else ""
        return StorageError(f"{name}: {error}.{hint} Nothing from this call was recorded; earlier rows are safe.")


def _to_bind(column: Sequence[Any]) -> list[Any]:
    """sqlite3 searches for an adapter for each `bytes`, which takes longer than copying it."""
    return list(map(bytearray, column) if column and type(column[0]) is bytes else column)
