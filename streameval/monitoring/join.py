"""The join: a slice of the inbox becomes chunks, in which each label lies beside its prediction.

Any process may work a slice out, with no lock. It is written only if no other change has been made in the meantime, in
the one transaction that also takes it out of the inbox. So each row is joined once, whoever dies when.
"""

import json
import struct
import zlib
from collections import Counter, defaultdict
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import numpy as np

from streameval.compose.window import Panes
from streameval.monitoring import gaps, parts, records, schema
from streameval.monitoring.ledger import LABELS, NAME_CONFLICT
from streameval.monitoring.parts import Part
from streameval.monitoring.settings import Settings
from streameval.monitoring.store import Store

_VERSION_SHIFT = 20  # a part's number begins with the version that made it
_CLOCKS = 64  # how many entries' clocks are remembered
_ROW, _LOGGED, _ARRIVED = struct.Struct("<4xI"), struct.Struct("<24xd"), struct.Struct("<d")

Label = tuple[int, bytes]  # its form, and its record


class _Entry(NamedTuple):
    late: int
    model: int
    form: int
    ids: list[bytes]
    names: bytes
    data: bytes


class _Ids(NamedTuple):
    """Columns of the table `ids`."""

    part: list[int]
    model: list[int]
    id: list[bytes]
    record: list[bytes]


def join_slice(store: Store, settings: Settings, cut: Panes, last: int) -> bool | None:
    """Join the oldest entries, up to number `last`. None if there were none, and False if another process was first."""
    version = schema.last_change(store)
    waiting = store.query("SELECT number, size FROM @inbox WHERE number <= ? ORDER BY number LIMIT 2000", last)
    if not waiting:
        return None
    ends = np.cumsum([size for _, size in waiting])
    taken = [number for number, _ in waiting[: max(int(np.searchsorted(ends, store.slice, "right")), 1)]]
    found = sorted(store.query_in("SELECT number, late, model, form, ids, names, data FROM @inbox WHERE number", taken))
    entries = [_Entry._make((*row[1:4], records.stored_ids(json.loads(row[4])), *row[5:])) for row in found]
    work = _Slice(store, settings, cut, version + 1, entries)
    with store.writing():
        if not schema.claim(store, version):
            return False
        work.write()
        store.query_in("DELETE FROM @inbox WHERE number", taken)
    return True


class _Slice:
    def __init__(self, store: Store, settings: Settings, cut: Panes, version: int, entries: list[_Entry]) -> None:
        self._store, self._settings, self._cut, self._version, self._entries = store, settings, cut, version, entries
        self._counts = Counter(late_predictions=sum(entry.late for entry in entries))
        self._chunks: defaultdict[tuple[int, bytes, int], list[bytes]] = defaultdict(list)  # by part and forms
        self._new = _Ids([], [], [], [])
        self._newest = -np.inf

        ids = list(dict.fromkeys(chain.from_iterable(entry.ids for entry in entries)))
        stored = store.query_in("SELECT id, model, part, record FROM @ids WHERE id", ids)
        found = store.query_in(f"SELECT {parts.COLUMNS} FROM @parts WHERE part", list({row[2] for row in stored}))
        self._parts = {row[0]: Part(*row) for row in found}
        self._rows: defaultdict[int, dict[bytes, tuple[int, bytes]]] = defaultdict(dict)  # by model and id
        older: dict[bytes, tuple[int, bytes]] = {}  # by id: some model's part and record
        for id_, model, part, record in stored:
            if part in self._parts:  # or else it has been dropped
                self._rows[model][id_] = older[id_] = part, record
        self._early: dict[bytes, Label] = {}
        if store.query("SELECT 1 FROM @early LIMIT 1"):
            found = store.query_in("SELECT id, form, label FROM @early WHERE id", ids)
            self._early = {id_: (form, label) for id_, form, label in found}
        self._early_before = dict(self._early)

        self._add_predictions()
        later = self._hold_early_labels(older)
        self._pass_on_labels(older)
        for rows in self._rows.values():
            for form, ids, labels in later:
                for row, label in zip(map(rows.get, ids), labels, strict=True):
                    if row is not None:
                        self._chunks[row[0], row[1][:4], form].append(row[1] + label)
        self._packed = {key: zlib.compress(b"".join(rows), 1) for key, rows in self._chunks.items()}

    def _add_predictions(self) -> None:
        """The first prediction of an id by a model stands."""
        seen = defaultdict(set, {model: set(rows) for model, rows in self._rows.items()})
        alike: dict[tuple[int, int], tuple[list[bytes], list[bool], list[bytes]]] = {}
        for entry in self._entries:
            if entry.model != LABELS:
                (ids, fresh, data), taken = alike.setdefault((entry.model, entry.form), ([], [], [])), seen[entry.model]
                for id_ in entry.ids:
                    fresh.append(id_ not in taken)
                    taken.add(id_)
                ids += entry.ids
                data.append(entry.data)
        for (model, form), (ids, fresh, data) in alike.items():
            kept = np.flatnonzero(fresh)
            self._counts["repeated_predictions"] += len(ids) - len(kept)
            rows = np.frombuffer(b"".join(data), records.prediction_type(form))
            panes = self._cut.of(rows["time"][kept]).astype(np.int64)
            order = np.argsort(panes, kind="stable")
            distinct, starts = (found.tolist() for found in np.unique(panes[order], return_index=True))
            self._load_parts(distinct)
            for pane, places in zip(distinct, np.split(kept[order], starts[1:]), strict=False):
                self._add_to_part(model, pane, [ids[place] for place in places.tolist()], rows[places])

    def _load_parts(self, panes: list[int]) -> None:
        for row in self._store.query_in(f"SELECT {parts.COLUMNS} FROM @parts WHERE pane", panes):
            self._parts.setdefault(row[0], Part(*row))
        self._by_pane = {(part.model, part.pane): part for part in self._parts.values()}

    def _add_to_part(self, model: int, pane: int, ids: list[bytes], rows: Any) -> None:
        if (part := self._by_pane.get((model, pane))) is None:
            part = Part(self._version << _VERSION_SHIFT | len(self._parts), model, pane, 0, 0, np.inf, -np.inf, 0)
            self._parts[part.part] = part
        if part.settled:  # its ids are gone, so repeats could not be told
            self._counts["late_predictions"] += len(ids)
            return
        rows["row"], part.size = np.arange(part.size, part.size + len(ids)), part.size + len(ids)
        part.first_logged = min(part.first_logged, float(rows["logged"].min()))
        part.last_logged = max(part.last_logged, float(rows["logged"].max()))
        self._newest, each = max(self._newest, float(rows["time"].max())), records.each(rows)
        self._chunks[part.part, each[0][:4], parts.NO_LABELS] += each
        self._rows[model].update(zip(ids, zip(repeat(part.part), each), strict=True))
        for column, values in zip(self._new, ([part.part] * len(ids), [model] * len(ids), ids, each), strict=True):
            column.extend(values)  # type: ignore[attr-defined]

    def _hold_early_labels(self, older: dict[bytes, Any]) -> list[tuple[int, list[bytes], list[bytes]]]:
        """Keep the labels that came before any prediction of their id, and return the others with their form."""
        later, predicted = [], set(older)
        for entry in self._entries:
            if entry.model != LABELS:
                predicted.update(entry.ids)
                continue
            labels = records.each(np.frombuffer(entry.data, records.label_type(entry.form)))
            known = list(map(predicted.__contains__, entry.ids))
            later.append((entry.form, list(compress(entry.ids, known)), list(compress(labels, known))))
            for id_, label in () if all(known) else zip(entry.ids, labels, strict=True):
                if id_ in predicted:
                    continue
                if (before := self._early.get(id_)) is not None:
                    same = before[0] == entry.form and before[1][8:] == label[8:]
                    self._counts["repeated_labels" if same else "corrected"] += 1
                self._early[id_] = entry.form, label
        return later

    def _pass_on_labels(self, older: dict[bytes, tuple[int, bytes]]) -> None:
        """Give new predictions the label that was held for their id, or that another model's prediction has."""
        stored: dict[int, dict[int, Label]] = {}
        used = set()
        for part, _, id_, record in zip(*self._new, strict=True) if older or self._early else ():
            label = None
            if id_ in older:
                if (other := older[id_][0]) not in stored:
                    wanted = [_ROW.unpack_from(older[new][1])[0] for new in self._new.id if new in older]
                    stored[other] = self._last_labels(self._parts[other], wanted)
                label = stored[other].get(_ROW.unpack_from(older[id_][1])[0])
            elif id_ in self._early:
                label, first = self._early[id_], id_ not in used
                used.add(id_)
                if _ARRIVED.unpack_from(label[1])[0] < self._settings.held_from(_LOGGED.unpack_from(record)[0]):
                    label, self._counts["orphaned"] = None, self._counts["orphaned"] + first
            if label is not None:
                self._chunks[part, record[:4], label[0]].append(record + label[1])
        for id_ in used:
            del self._early[id_]

    def _last_labels(self, part: Part, wanted: list[int]) -> dict[int, Label]:
        found: list[tuple[int, int, Label]] = []
        for chunk in parts.read(self._store, part, labels_only=True)[1]:
            places, start = (
                np.flatnonzero(np.isin(chunk.records["row"], wanted)),
                records.prediction_type(chunk.form).itemsize,
            )
            rows = chunk.records[places]
            labels = ((chunk.label_form, record[start:]) for record in records.each(rows))
            found += zip(chunk.order[places].tolist(), rows["row"].tolist(), labels, strict=True)
        return {row: label for _, row, label in sorted(found, key=lambda item: item[0])}

    def write(self) -> None:
        store, keys = self._store, list(self._packed)
        changed = [self._parts[part] for part in dict.fromkeys(key[0] for key in keys)]
        for part in changed:
            part.version = self._version
        parts.save(store, changed)
        chunks = {
            "part": [key[0] for key in keys],
            "version": [self._version] * len(keys),
            "form": [int.from_bytes(key[1], "little") for key in keys],
            "label_form": [key[2] for key in keys],
            "data": list(self._packed.values()),
        }
        store.insert("@chunks", chunks)  # type: ignore[arg-type]
        replace = "(id, model) DO UPDATE SET part = excluded.part, record = excluded.record"
        store.insert("@ids", self._new._asdict(), replace)
        self._write_early()
        self._write_names_and_clocks()
        schema.count_up(store, self._counts)
        cut = self._settings.cut
        for pane in {part.pane for part in changed if part.part >> _VERSION_SHIFT == self._version}:
            if gaps.overlaps(store, pane, pane):
                last = (cut.at((pane + 0.5) * self._cut.step) // cut.count + 1) * cut.count - 1
                gaps.fill(store, *gaps.window(cut, self._cut, last))

    def _write_early(self) -> None:
        gone = [id_ for id_, label in self._early_before.items() if self._early.get(id_) != label]
        self._store.query_in("DELETE FROM @early WHERE id", gone)
        new = {id_: label for id_, label in self._early.items() if self._early_before.get(id_) != label}
        arrived = [_ARRIVED.unpack_from(label)[0] for _, label in new.values()]
        forms, labels = zip(*new.values(), strict=True) if new else ((), ())
        self._store.insert("@early", {"id": list(new), "arrived": arrived, "form": forms, "label": labels})

    def _write_names_and_clocks(self) -> None:
        clocks = [(_ARRIVED if e.model == LABELS else _LOGGED).unpack_from(e.data)[0] for e in self._entries if e.ids]
        names: dict[int, tuple[int, str]] = {}
        for text in {entry.names for entry in self._entries} - {b""}:
            for is_group, found in enumerate(json.loads(text)):
                names |= {number: (is_group, name) for number, name in found}
        numbers, seen = sorted(names), float(max([self._newest, *clocks]))
        kinds, texts = ([names[number][i] for number in numbers] for i in range(2))
        columns: Any = {"number": numbers, "is_group": kinds, "text": texts, "seen": [seen] * len(numbers)}
        self._store.insert("@names", columns, NAME_CONFLICT)
        recent = (schema.data(self._store, "clocks") or b"") + np.array(clocks, "<f8").tobytes()
        schema.set_data(self._store, "clocks", recent[-8 * _CLOCKS :])
