"""Logging: each call appends its rows to the inbox, and decides nothing that cannot be undone."""

import json
import struct
from typing import Any

from streameval.compose.keyed import too_many_groups
from streameval.errors import InputError
from streameval.monitoring import records
from streameval.monitoring.gate import Packed
from streameval.monitoring.store import Store

#: In the place of a model, it marks an entry of labels.
LABELS = -1
ENTRY_ROWS = 2000
NAME_CONFLICT = "(number) DO UPDATE SET seen = excluded.seen WHERE excluded.seen > @names.seen"

_APPEND = "INSERT INTO @inbox (size, late, model, form, ids, names, data) VALUES (?, ?, ?, ?, ?, ?, ?)"
_ONE = struct.Struct("<IIqddd")  # a record of form 0
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _names(names: dict[int, str], groups: dict[int, str]) -> bytes:
    return _as_json([[*names.items()], [*groups.items()]]).encode() if names or groups else b""


def entries(model: int, packed: Packed, late: int = 0) -> list[tuple[Any, ...]]:
    found = []
    for start in range(0, max(len(packed.ids), bool(late)), ENTRY_ROWS):
        ids, rows = packed.ids[start : start + ENTRY_ROWS], packed.records[start : start + ENTRY_ROWS]
        groups = packed.groups and {number: packed.groups[number] for number in set(rows["group"].tolist()) if number}
        names = _names(packed.names, groups)
        found.append((len(ids), late * (not start), model, packed.form, _as_json(ids).encode(), names, rows.tobytes()))
    return found


def append(store: Store, found: list[tuple[Any, ...]]) -> None:
    for entry in found:
        store.query(_APPEND, *entry)


class Ledger:
    def __init__(self, store: Store, max_groups: int) -> None:
        self._store, self._max_groups = store, max_groups
        self._listed: set[int] = set()  # groups that are known to count toward the limit already

    def add_one(self, id_: str, score: float, time: float, now: float, group: Any, model: str | None) -> None:
        """One float prediction without a weight."""
        names: dict[int, str] = {}
        groups = {} if group is None else {records.number_of(text := records.key_text(group)): text}
        number, data = records.model_number(model, names), _ONE.pack(0, 0, next(iter(groups), 0), time, now, score)
        self._add([(1, 0, number, 0, f"[{_as_json(id_)}]".encode(), _names(names, groups), data)], groups, now)

    def add(self, model: int, packed: Packed, now: float, late: int = 0) -> None:
        self._add(entries(model, packed, late), packed.groups, now)

    def _add(self, found: list[tuple[Any, ...]], groups: dict[int, str], now: float) -> None:
        store, unlisted = self._store, sorted(groups.keys() - self._listed) if groups else []
        if unlisted:
            if len(self._listed) > 2 * self._max_groups:
                self._listed = set()
            known = {number for (number,) in store.query_in("SELECT number FROM @names WHERE number", unlisted)}
            if new := [number for number in unlisted if number not in known]:
                total = store.scalar("SELECT count(*) FROM @names WHERE is_group = 1") + len(new)
                if total > self._max_groups:
                    raise too_many_groups(total, self._max_groups, InputError)
                with store.writing():  # in sorted order, so that two of these cannot deadlock
                    columns = {"text": [groups[n] for n in new], "is_group": [1] * len(new), "seen": [now] * len(new)}
                    store.insert("@names", {"number": new, **columns}, "DO NOTHING")  # type: ignore[dict-item]
            self._listed.update(unlisted)
        if len(found) > 1:
            with store.writing():
                append(store, found)
        else:
            append(store, found)
