"""What a pane, or a run of panes, holds: overall and for each group."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from streameval.aliases import Array
from streameval.compose.wrapper import split
from streameval.core.state import Batch
from streameval.errors import FormatError, InputError
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import ANY
from streameval.inputs.rows import Field, Rows
from streameval.monitoring import values
from streameval.monitoring.drift import ScoreDistribution
from streameval.monitoring.settings import Settings
from streameval.statistics.base import saved_count
from streameval.storage import container

#: What is read from the database for each row.
COLUMNS = "pred, kind, grp, weight, label"
SCORES = ScoreDistribution(nan_policy="omit")
_COUNTS = ("predictions", "labelled", "defaulted", "unlabelled")
_log = logging.getLogger("streameval")


class Part:
    """One group's rows, or everyone's."""

    def __init__(self, metrics: Any, scores: Any) -> None:
        self.metrics, self.scores = metrics, scores
        self.counts = dict.fromkeys(_COUNTS, 0)


class Summary:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.parts: dict[str | None, Part] = {}  # by the text of the group's key; None is everyone

    def part(self, group: str | None) -> Part:
        if group not in self.parts:
            self.parts[group] = Part(self._settings.metrics._blank(), SCORES._blank())
        return self.parts[group]

    def add(self, records: Sequence[tuple[Any, ...]], *, new: bool, due: bool) -> None:
        """Take rows from the database. Those that are not `new` were taken before, without their labels."""
        kinds = {(record[1], type(record[0]) is bytes) for record in records}
        for kind, wide in sorted(kinds):
            alike = records if len(kinds) == 1 else [r for r in records if (r[1], type(r[0]) is bytes) == (kind, wide)]
            preds, _, groups, weights, labels = zip(*alike, strict=True)
            names = list(dict.fromkeys((None, *groups)))
            numbers = {name: number for number, name in enumerate(names)}
            codes = np.fromiter(map(numbers.__getitem__, groups), np.int64, len(groups))
            pred = values.unpack(preds, values.KINDS[kind])
            weight = np.nan_to_num(np.array(weights, float), nan=1) if weights.count(None) < len(weights) else None
            if new:
                self._count("predictions", names, codes)
                self._add_scores(names, codes, pred)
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
        for group, theirs in other.parts.items():
            mine = self.part(group)
            mine.metrics.merge(theirs.metrics)
            mine.scores.merge(theirs.scores)
            mine.counts = {name: count + theirs.counts[name] for name, count in mine.counts.items()}

    def to_bytes(self) -> bytes:
        parts = [[group, p.counts, p.metrics.dump(), p.scores.dump()] for group, p in self.parts.items()]
        return container.pack({"parts": parts})

    @classmethod
    def from_bytes(cls, settings: Settings, data: bytes) -> Self:
        summary = cls(settings)
        try:
            for group, counts, metrics, scores in container.unpack(data)["parts"]:
                part = summary.part(group)
                part.counts = {name: saved_count(counts[name]) for name in _COUNTS}
                part.metrics.restore(metrics)
                part.scores.restore(scores)
        except (KeyError, TypeError, ValueError) as error:
            raise FormatError(f"A settled pane in the monitor's database is damaged: {error}") from error
        return summary

    def _count(self, name: str, names: list[str | None], codes: Array) -> None:
        counts = np.bincount(codes, minlength=1)
        counts[0] = len(codes)
        for code in np.flatnonzero(counts).tolist():
            self.part(names[code]).counts[name] += int(counts[code])

    def _add_scores(self, names: list[str | None], codes: Array, pred: Array) -> None:
        """Drift is of the score or, for a row of class scores, of the highest. Labels in words have none."""
        if to_column(pred, "").categories is None:
            scores = pred.max(axis=1) if pred.ndim > 1 else pred
            for part, reader, rows in self._spread(names, SCORES._read(scores, tags=[_tag(codes)])):
                part.scores.add(reader, rows)

    def _add_labelled(self, names: list[str | None], codes: Array, truth: Array, pred: Array, weight: Any) -> None:
        try:
            batch = self._settings.metrics._read(truth, pred, sample_weight=weight, tags=[_tag(codes)])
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
        for part, reader, rows in self._spread(names, batch):
            part.metrics.add(reader, rows)

    def _spread(self, names: list[str | None], batch: Batch) -> Iterator[tuple[Part, int, Rows]]:
        for reader, rows in enumerate(batch):
            yield self.part(None), reader, rows
            for code, own in split(rows.untagged(), rows.tags[0]):
                if code:
                    yield self.part(names[code]), reader, own


def _tag(codes: Array) -> Field:
    return Field(Column("group", codes), codes, ANY, "")
