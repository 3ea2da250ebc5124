"""The store in PostgreSQL. It keeps nothing in a session: no locks, no prepared statements."""

import contextlib
import re
import time
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import unquote

from streameval.errors import InputError, StorageError
from streameval.monitoring.store import Store

_TYPES = {int: "bigint", float: "double precision", str: "text", bytes: "bytea"}
# A server that has vanished is given up after about half a minute, unless the URL says otherwise.
_DEFAULTS = {"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 15, "application_name": "streameval"}
_SECRETS = re.compile(r"^[^/]*/+[^:/@]*(:.*)@|[?&]\w*password(=[^&]*)", re.S)


class PostgreSQL(Store):
    spelling = {"serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "blob": "BYTEA", "clustered": ""}
    slice = 20_000

    def __init__(self, url: str) -> None:
        secrets = [found[1] or found[2] for found in _SECRETS.finditer(url)]
        shown = url
        for secret in secrets:
            shown = shown.replace(secret + "@", "@") if secret[0] == ":" else shown.replace(secret, "=***")
        super().__init__(shown)
        if not (scheme := re.match(r"postgres(ql)?(\+\w+)?://", url, re.I)):
            raise InputError(f"{shown} is neither a file's path nor a URL that starts with postgresql://.")
        try:
            import psycopg
        except ImportError as error:
            raise ImportError('A monitor in PostgreSQL needs psycopg: pip install ".[postgres]" in a clone') from error
        self._driver, self._url = psycopg, "postgresql://" + url[scheme.end() :]
        # A password with a stray @ or / is cut up by the parser, whose errors then quote the pieces.
        pieces = {
            piece for secret in secrets for text in (secret, unquote(secret)) for piece in re.split(r"[@/:?=]", text)
        }
        self._secrets = sorted(filter(None, pieces), key=len, reverse=True)
        self._connection: Any = None
        self._in_transaction = False

    def query_in(self, statement: str, values: Sequence[Any]) -> list[Any]:
        return self.query(f"{statement} = ANY(%b::{_TYPES[type(values[0])]}[])", list(values)) if values else []

    def insert(self, table: str, columns: dict[str, Sequence[Any]], conflict: str = "") -> None:
        if any(columns.values()):
            arrays = ", ".join(f"%b::{_TYPES[type(column[0])]}[]" for column in columns.values())
            statement = f"INSERT INTO {table} ({', '.join(columns)}) SELECT * FROM unnest({arrays})"
            self.query(f"{statement} {conflict and 'ON CONFLICT ' + conflict}", *map(list, columns.values()))

    def delete_some(self, table: str, key: str, condition: str, *parameters: Any) -> int:
        some = f"ARRAY(SELECT ctid FROM {table} WHERE {condition} LIMIT {self.slice} FOR UPDATE SKIP LOCKED)"
        gone = f"DELETE FROM {table} WHERE ctid = ANY({some}) RETURNING 1"
        return int(self.scalar(f"WITH gone AS ({gone}) SELECT count(*) FROM gone", *parameters))

    def twin(self) -> Self:
        return type(self)(self._url)

    def close(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def prepare(self) -> None:
        self.query("SELECT 1")

    def has_table(self, name: str) -> bool:
        visible = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        return bool(self.query(visible, name))

    def lock_schema(self) -> None:
        self.query("SELECT pg_advisory_xact_lock(1397052492)")

    def clock_offset(self) -> float:
        before, theirs = time.time(), self.scalar("SELECT extract(epoch FROM clock_timestamp())::float8")
        return float(theirs - min(max(theirs, before), time.time()))  # 0 if it may be the same

    def reclaim(self) -> None:
        self.query("VACUUM (SKIP_LOCKED, TRUNCATE false) @inbox, @summaries")  # truncating would lock others out

    def _run(self, statement: str, parameters: Sequence[Any]) -> list[Any]:
        reused = self._connection is not None and not self._in_transaction
        try:
            if self._connection is None:
                options: Any = _DEFAULTS | self._driver.conninfo.conninfo_to_dict(self._url)
                self._connection = self._driver.connect(autocommit=True, prepare_threshold=None, **options)
            cursor = self._connection.execute(statement.replace("?", "%s"), parameters or None, binary=bool(parameters))
            return cursor.fetchall() if cursor.description else []
        except self._driver.Error as error:
            message = " ".join(str(error).split()).rstrip(".")
            if lost := self._connection is not None and self._connection.closed:
                self._connection = None
        # The server may have restarted since the last call. Every statement that stands alone can safely run twice.
        if lost and reused:
            return self._run(statement, parameters)
        for secret in self._secrets:
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
        raise StorageError(f"{self.where}: {message}. Earlier rows are safe, and this call can be made again.")

    def _begin(self) -> None:
        self._run("BEGIN ISOLATION LEVEL READ COMMITTED", ())
        self._in_transaction = True

    def _roll_back(self) -> None:
        try:
            if self._connection is not None and self._connection.info.transaction_status:
                with contextlib.suppress(StorageError):
                    self._run("ROLLBACK", ())
        finally:
            self._in_transaction = False

    def _in_child(self) -> None:
        self._connection = None  # psycopg leaves a connection open when another process than its own drops it
