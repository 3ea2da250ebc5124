"""What a pane, or a run of panes, holds: overall and for each group. Labels are judged here, when they are read."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from streameval.aliases import Array, BoolArray
from streameval.compose.keyed import Keyed
from streameval.core.plan import Batch
from streameval.core.state import Tally
from streameval.errors import InputError
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import ANY
from streameval.inputs.rows import Field, Rows
from streameval.monitoring import records
from streameval.monitoring.parts import Chunk
from streameval.monitoring.settings import COUNTS, SCORES, Settings

#: Groups are known by the numbers of their names. Every row counts for this one too.
EVERYONE = 0
#: The keys or words that some numbers stand for.
Names = Callable[[list[int]], list[Any]]

_NO_ROWS = Rows(np.empty(0), np.empty(0), None, {})
_BLOCK = 1 << 16
_log = logging.getLogger("streameval")


def standing_labels(chunks: list[Chunk], due: list[Array]) -> tuple[list[BoolArray], Counter[str]]:
    """Which labels stand: the last of each row that came before it was `due`. The others are counted by their sort."""
    if not chunks:
        return [], Counter()
    timely = np.concatenate([_timely(chunk.records, ends) for chunk, ends in zip(chunks, due, strict=True)])
    rows, stands = np.concatenate([chunk.records["row"] for chunk in chunks]), timely.copy()
    counts = Counter(late_labels=len(rows) - int(np.count_nonzero(timely)))
    if len(again := np.flatnonzero(np.bincount(rows)[rows] > 1)):
        again = again[np.lexsort((np.concatenate([chunk.order for chunk in chunks])[again], rows[again]))]
        rows, timely, marks = rows[again], timely[again], np.concatenate(list(map(_marks, chunks)))[again]
        last = np.maximum.accumulate(np.where(timely, np.arange(len(rows)), -1))  # the timely label so far
        before = np.append(-1, last[:-1])
        had = (before >= 0) & (rows[before] == rows)
        same = had & (marks[before] == marks)
        stands[again[before[had & timely]]] = False
        counts["late_labels"] -= int((same & ~timely).sum())
        counts.update(repeated_labels=int(same.sum()), corrected=int((had & ~same & timely).sum()))
    return np.split(stands, np.cumsum([len(chunk.records) for chunk in chunks])[:-1]), counts


def _timely(rows: Array, due: Array) -> Array:
    return np.asarray((rows["arrived"] < due) | (rows["arrived"] <= rows["logged"]))


def _marks(chunk: Chunk) -> Array:
    """A number for each label, which is the same for equal ones."""
    bits = np.ascontiguousarray(chunk.records["label"]).view(np.uint64).reshape(len(chunk.records), -1)
    factors = np.random.default_rng(0).integers(1 << 63, size=bits.shape[1], dtype=np.uint64) | np.uint64(1)
    return np.asarray(((bits ^ bits >> np.uint64(32)) * factors).sum(axis=1))


class Summary:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.slots = Keyed(Tally(settings.plan), ["group"])

    def merge(self, other: Self) -> None:
        self.slots.merge(other.slots)

    def add_predictions(self, form: int, rows: Array, names: Names) -> None:
        for block in _blocks(rows):
            groups, pred = np.ascontiguousarray(block["group"]), records.decoded(form, block["pred"], names)
            self._count("predictions", groups)
            # Drift is of the score or, for a row of class scores, of the highest. Labels in words have none.
            if to_column(pred, "").categories is None:
                self._add(
                    SCORES.read_batch(pred.max(axis=1) if pred.ndim > 1 else pred, tags=_tag(groups)), -1 - len(COUNTS)
                )

    def add_labelled(self, form: int, label_form: int, rows: Array, names: Names) -> None:
        for block in _blocks(rows):
            self._add_pairs(form, block, records.decoded(label_form, block["label"], names), names)

    def add_overdue(self, form: int, rows: Array, names: Names) -> None:
        """Predictions whose label did not come in time."""
        default = self._settings.default_label
        for block in _blocks(rows):
            self._count("unlabelled" if default is None else "defaulted", np.ascontiguousarray(block["group"]))
            if default is not None:
                self._add_pairs(form, block, np.repeat([default], len(block), axis=0), names)

    def _count(self, name: str, groups: Array) -> None:
        self._add([Rows(groups, groups, None, {"group": groups})], COUNTS.index(name) - len(COUNTS))

    def _add_pairs(self, form: int, rows: Array, truth: Array, names: Names) -> None:
        groups, pred = np.ascontiguousarray(rows["group"]), records.decoded(form, rows["pred"], names)
        self._count("labelled", groups)
        self._add_metrics(groups, truth, pred, rows["weight"] if form & records.WEIGHTED else None)

    def _add_metrics(self, groups: Array, truth: Array, pred: Array, weight: Any) -> None:
        try:
            batch = self._settings.metrics.read_batch(truth, pred, sample_weight=weight, tags=_tag(groups))
        except InputError as error:
            # Each side was valid alone, so a user's own metric refuses the pair, or another deploy's metrics took it.
            # It must not block the whole pane.
            if len(groups) == 1:
                _log.warning("A labelled row is left out of the metrics: %s", error)
                return
            for half in np.array_split(np.arange(len(groups)), 2):
                self._add_metrics(groups[half], truth[half], pred[half], None if weight is None else weight[half])
            return
        self._add(batch, 0)

    def _add(self, batch: Batch, first_reader: int) -> None:
        """Add the rows of some of the plan's readers, for everyone and for their groups."""
        everyone = [Rows(rows.truth, rows.pred, rows.weight, {"group": np.array([EVERYONE])}) for rows in batch]
        for part in everyone, [rows.take(np.flatnonzero(rows.tags["group"])) for rows in batch]:
            whole = [_NO_ROWS] * len(self._settings.plan.readers)
            whole[first_reader : first_reader + len(part) or None] = part
            self.slots.add(whole)


def _blocks(rows: Array) -> list[Array]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]


def _tag(groups: Array) -> dict[str, Field]:
    return {"group": Field(Column("group", groups), groups, ANY, "")}
