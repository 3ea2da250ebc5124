"""What a pane, or a run of panes, holds: overall and for each group."""

import logging
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streameval.aliases import Array
from streameval.compose.keyed import Keyed
from streameval.core.plan import Batch
from streameval.core.state import Tally
from streameval.errors import FormatError, InputError
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import ANY
from streameval.inputs.rows import Field, Rows
from streameval.monitoring import values
from streameval.monitoring.settings import COUNTS, SCORES, Settings
from streameval.storage import container, version_1

#: What is read from the database for each row.
COLUMNS = "pred, kind, grp, weight, label"
#: Groups are known by the text of their key. Every row counts for this one too.
EVERYONE = ""

_NO_ROWS = Rows(np.empty(0), np.empty(0), None, {})
_log = logging.getLogger("streameval")


class Summary:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.slots = Keyed(Tally(settings.plan), ["group"])

    def add(self, records: Sequence[tuple[Any, ...]], *, new: bool, due: bool) -> None:
        """Take rows from the database. Those that are not `new` were taken before, without their labels."""
        kinds = {(record[1], type(record[0]) is bytes) for record in records}
        for kind, wide in sorted(kinds):
            alike = records if len(kinds) == 1 else [r for r in records if (r[1], type(r[0]) is bytes) == (kind, wide)]
            preds, _, groups, weights, labels = zip(*alike, strict=True)
            numbers = {name: number for number, name in enumerate(dict.fromkeys((None, *groups)))}
            codes = np.fromiter(map(numbers.__getitem__, groups), np.int64, len(groups))
            names, pred = [name or EVERYONE for name in numbers], values.unpack(preds, values.KINDS[kind])
            weight = np.nan_to_num(np.array(weights, float), nan=1) if weights.count(None) < len(weights) else None
            if new:
                self._count("predictions", names, codes)
                # Drift is of the score or, for a row of class scores, of the highest. Labels in words have none.
                if to_column(pred, "").categories is None:
                    scores = SCORES.read_batch(pred.max(axis=1) if pred.ndim > 1 else pred, tags=_tag(names, codes))
                    self._add(scores, -1 - len(COUNTS))
            known = np.array([label is not None for label in labels])
            default = self._settings.default_label
            if due and not known.all():
                self._count("unlabelled" if default is None else "defaulted", names, codes[~known])
                if default is not None:
                    stand_in = values.pack(values.per_id(default, "default_label", 1, wide=True))[0]
                    labels, known = tuple(stand_in if label is None else label for label in labels), np.ones_like(known)
            if known.any():
                truth = values.unpack([label for label in labels if label is not None], None)
                self._count("labelled", names, codes[known])
                self._add_labelled(names, codes[known], truth, pred[known], None if weight is None else weight[known])

    def merge(self, other: Self) -> None:
        self.slots.merge(other.slots)

    def to_bytes(self) -> bytes:
        return container.pack({"groups": self.slots.dump()})

    @classmethod
    def from_bytes(cls, settings: Settings, data: bytes) -> Self:
        summary = cls(settings)
        try:
            tree = container.unpack(data)
            summary.slots.restore(_upgraded(tree["parts"]) if tree["version"] == 1 else tree["groups"])
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise FormatError(f"A settled pane in the monitor's database is damaged: {error}") from error
        return summary

    def _count(self, name: str, names: list[str], codes: Array) -> None:
        self._add([Rows(codes, codes, None, {"group": codes}, names)], COUNTS.index(name) - len(COUNTS))

    def _add_labelled(self, names: list[str], codes: Array, truth: Array, pred: Array, weight: Any) -> None:
        try:
            batch = self._settings.metrics.read_batch(truth, pred, sample_weight=weight, tags=_tag(names, codes))
        except InputError as error:
            # Each side was valid alone, so a user's own metric refuses the pair. It must not block the whole pane.
            if len(codes) == 1:
                _log.warning("A labelled row is left out of the metrics: %s", error)
                return
            for half in np.array_split(np.arange(len(codes)), 2):
                self._add_labelled(
                    names, codes[half], truth[half], pred[half], None if weight is None else weight[half]
                )
            return
        self._add(batch, 0)

    def _add(self, batch: Batch, first_reader: int) -> None:
        """Add the rows of some of the plan's readers, for everyone and for their groups."""
        everyone = [Rows(rows.truth, rows.pred, rows.weight, {"group": np.zeros(1, int)}, rows.keys) for rows in batch]
        for part in everyone, [rows.take(np.flatnonzero(rows.tags["group"])) for rows in batch]:
            whole = [_NO_ROWS] * len(self._settings.plan.readers)
            whole[first_reader : first_reader + len(part) or None] = part
            self.slots.add(whole)


def _tag(names: list[str], codes: Array) -> dict[str, Field]:
    return {"group": Field(Column("group", codes), codes, ANY, "", keys=names)}


def _upgraded(parts: list[Any]) -> Any:
    """Version 1 kept each group's counts, metrics and scores apart."""

    def joined(counts: Any, metrics: Any, scores: Any) -> Any:
        rows = [*metrics["counts"], *scores["counts"], *(counts[name] for name in COUNTS)]
        return {"counts": rows, "statistics": metrics["statistics"] + scores["statistics"]}

    return version_1.keyed([[group or EVERYONE, joined(*rest)] for group, *rest in parts])
