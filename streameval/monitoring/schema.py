"""The monitor's tables, and finding or making them. `docs/format.md` says what each holds."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streameval.errors import FormatError, InputError, listed
from streameval.monitoring.postgres import PostgreSQL
from streameval.monitoring.sqlite import APPLICATION_ID, SQLite
from streameval.monitoring.store import Store, is_url

VERSION = 2
DEFAULT_NAME = "default"
COUNTERS = ("late_predictions", "late_labels", "orphaned", "repeated_predictions", "repeated_labels", "corrected")

_MONITORS = "streameval_monitors"
_TABLES = (
    "TABLE @settings (name TEXT PRIMARY KEY, number DOUBLE PRECISION, data {blob}) {clustered}",
    "TABLE @deploys (number {serial}, kind TEXT, digest TEXT UNIQUE, data {blob})",
    "TABLE @inbox (number {serial}, size INTEGER, late INTEGER, model BIGINT, form BIGINT, ids {blob}, "
    "names {blob}, data {blob})",
    "TABLE @names (number BIGINT PRIMARY KEY, is_group INTEGER, text TEXT, seen DOUBLE PRECISION) {clustered}",
    "TABLE @parts (part BIGINT PRIMARY KEY, model BIGINT, pane BIGINT, size BIGINT, version BIGINT, "
    "first_logged DOUBLE PRECISION, last_logged DOUBLE PRECISION, settled INTEGER)",
    "UNIQUE INDEX @parts_by_pane ON @parts (pane, model)",
    "TABLE @chunks (number {serial}, part BIGINT, version BIGINT, form BIGINT, label_form BIGINT, data {blob})",
    "INDEX @chunks_by_part ON @chunks (part, version)",
    "TABLE @ids (part BIGINT, model INTEGER, id {blob}, record {blob}, PRIMARY KEY (id, model)) {clustered}",
    "INDEX @ids_by_part ON @ids (part)",
    "TABLE @early (id {blob} PRIMARY KEY, arrived DOUBLE PRECISION, form BIGINT, label {blob}) {clustered}",
    "INDEX @early_by_time ON @early (arrived)",
    "TABLE @summaries (part BIGINT, pane BIGINT, digest TEXT, model BIGINT, version BIGINT, late_labels BIGINT, "
    "repeated_labels BIGINT, corrected BIGINT, data {blob}, PRIMARY KEY (digest, part, pane))",
    "INDEX @summaries_by_part ON @summaries (part)",
    "TABLE @gaps (low BIGINT PRIMARY KEY, high BIGINT)",
    "TABLE @trash (part BIGINT PRIMARY KEY)",
    "TABLE @alerts (rule TEXT, model TEXT, grp TEXT, firing INTEGER, since DOUBLE PRECISION, judged DOUBLE PRECISION, "
    "PRIMARY KEY (rule, model, grp)) {clustered}",
)


def store_at(path: str | os.PathLike[str] | None, fsync: bool = False) -> Store:
    if path is not None and is_url(path):
        return PostgreSQL(os.fspath(path))
    return SQLite(None if path is None or os.fspath(path) == ":memory:" else Path(path).resolve(), fsync)


def prefix_of(name: str) -> str:
    """A name is any text, so it never stands in a statement."""
    if not isinstance(name, str) or not name or not name.isprintable():
        raise InputError(f"name must be printable text, not {name!r}.")
    return f"streameval_{hashlib.sha256(name.encode()).hexdigest()[:16]}_"


def is_schema_1(store: Store) -> bool:
    return isinstance(store, SQLite) and store.scalar("PRAGMA user_version") == 1


def monitors(store: Store) -> list[str]:
    """The names of those in the database, which must not be from a newer release."""
    found = store.query(f"SELECT name, version FROM {_MONITORS} ORDER BY name") if store.has_table(_MONITORS) else []
    versions = [version for _, version in found]
    if (
        version := max([0, *versions, store.scalar("PRAGMA user_version") if isinstance(store, SQLite) else 0])
    ) > VERSION:
        raise FormatError(
            f"{store.where} is from a newer release: its schema version is {version}, and this release reads up to "
            f"{VERSION}. Upgrade streameval."
        )
    return [name for name, _ in found]


def chosen(store: Store, name: str | None) -> str:
    """The name of an existing monitor. It may be left out where there is only one, or one without a name."""
    if not (names := monitors(store)):
        raise FormatError(f"{store.where} is empty, not a monitor's database.")
    if (name := (names[0] if len(names) == 1 else DEFAULT_NAME) if name is None else name) not in names:
        raise InputError(f"{store.where} holds the monitors {listed(names)}. Give the name of one.")
    return name


def create(store: Store, name: str, step: float) -> None:
    """Make a monitor's tables, in a transaction."""
    store.query(f"CREATE TABLE IF NOT EXISTS {_MONITORS} (name TEXT PRIMARY KEY, prefix TEXT, version INTEGER)")
    store.query(f"INSERT INTO {_MONITORS} VALUES (?, ?, ?)", name, store.prefix, VERSION)
    for definition in _TABLES:
        store.query("CREATE " + definition.format(**store.spelling))
    numbers = {"step": step, "version": 0, "alerts": 0, **dict.fromkeys(COUNTERS, 0)}
    store.insert("@settings", {"name": list(numbers), "number": list(map(float, numbers.values()))})
    if isinstance(store, SQLite):
        store.query(f"PRAGMA application_id = {APPLICATION_ID}")
        store.query(f"PRAGMA user_version = {VERSION}")


def numbers(store: Store) -> dict[str, float]:
    return dict(store.query("SELECT name, number FROM @settings"))


def data(store: Store, name: str) -> Any:
    return store.scalar("SELECT data FROM @settings WHERE name = ?", name)


def set_data(store: Store, name: str, value: bytes) -> None:
    store.insert("@settings", {"name": [name], "data": [value]}, "(name) DO UPDATE SET data = excluded.data")


def count_up(store: Store, counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        if count:
            more = "(name) DO UPDATE SET number = @settings.number + excluded.number"
            store.insert("@settings", {"name": [name], "number": [float(count)]}, more)


def last_change(store: Store) -> int:
    """The version of the joined rows, to `claim` later."""
    return int(numbers(store)["version"])


def claim(store: Store, version: int) -> bool:
    """Begin a change to the joined rows that was worked out at `version`, unless another has been made since."""
    statement = "UPDATE @settings SET number = number + 1 WHERE name = 'version' AND number = ? RETURNING 1"
    return bool(store.query(statement, version))
