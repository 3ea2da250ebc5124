"""A part is one model's rows in one stored pane. It holds chunks of predictions and of labels, which never change."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array, IntArray
from streameval.errors import FormatError
from streameval.monitoring import records
from streameval.monitoring.store import Store

COLUMNS = "part, model, pane, size, version, first_logged, last_logged, settled"
#: In the place of the labels' form: a chunk of predictions, and the summary that schema 1 kept of a closed pane.
NO_LABELS, SETTLED = -1, -2


@dataclass(slots=True)
class Part:
    part: int
    model: int
    pane: int
    size: int
    version: int  # of the last join that added to it
    first_logged: float
    last_logged: float
    settled: int


class Chunk(NamedTuple):
    """All the records of one form, in the order in which they came."""

    form: int
    label_form: int
    records: Array
    order: IntArray  # among those of other forms too


def find(store: Store, condition: str, *parameters: Any) -> list[Part]:
    return [Part(*row) for row in store.query(f"SELECT {COLUMNS} FROM @parts WHERE {condition}", *parameters)]


def save(store: Store, parts: list[Part]) -> None:
    columns = {name: [getattr(part, name) for part in parts] for name in COLUMNS.split(", ")}
    changes = ", ".join(f"{name} = excluded.{name}" for name in ("size", "version", "first_logged", "last_logged"))
    store.insert("@parts", columns, f"(part) DO UPDATE SET {changes}")  # type: ignore[arg-type]


def read(store: Store, part: Part, after: int = 0, labels_only: bool = False) -> tuple[list[Chunk], list[Chunk]]:
    """The predictions and the labelled rows that the joins `after` one version added, up to the part's own."""
    statement = (
        "SELECT number, form, label_form, data FROM @chunks WHERE part = ? AND version > ? AND version <= ? "
        "AND label_form >= ? ORDER BY version, number"
    )
    found: defaultdict[tuple[int, int], list[tuple[int, bytes]]] = defaultdict(list)
    try:
        for number, form, label_form, data in store.query(
            statement, part.part, after, part.version, int(labels_only) - 1
        ):
            found[form, label_form].append((number, zlib.decompress(data)))
    except zlib.error as error:
        raise FormatError(f"Rows in {store.where} are damaged: {error}") from error
    chunks = []
    for (form, label_form), pieces in found.items():
        kind = records.prediction_type(form) if label_form == NO_LABELS else records.labelled_type(form, label_form)
        order = np.repeat([number for number, _ in pieces], [len(data) // kind.itemsize for _, data in pieces])
        chunks.append(Chunk(form, label_form, np.frombuffer(b"".join(data for _, data in pieces), kind), order))
    return [c for c in chunks if c.label_form == NO_LABELS], [c for c in chunks if c.label_form != NO_LABELS]
