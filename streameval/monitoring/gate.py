"""Checks predictions and labels one side at a time, since they arrive apart, and packs them for the inbox."""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array, Data
from streameval.core.engine import Engine
from streameval.errors import InputError
from streameval.inputs.containers import Column
from streameval.inputs.domains import FINITE
from streameval.inputs.groups import group_field, keys_at
from streameval.inputs.regression import Targets
from streameval.inputs.rows import Field
from streameval.jit import DTYPES
from streameval.monitoring import records

_STRICT = Targets(omit=False)


class Packed(NamedTuple):
    """One logging call."""

    ids: list[str]
    form: int
    records: Array
    names: dict[int, str]  # of its words and its model
    groups: dict[int, str]


class Gate:
    """Each side is read beside a valid stand-in for the other, so the metrics' own checks and messages apply."""

    def __init__(self, metrics: Engine[Any]) -> None:
        if not isinstance(metrics, Engine) or not metrics.paired:
            raise InputError(
                f"A Monitor cannot hold {metrics!r}. Give it a metric or a MetricSet of truth and prediction: the "
                "monitor makes the window and the groups."
            )
        # Without a user's `per_sample`, which may fail on a stand-in.
        self._readers = [dataclasses.replace(reader, derive=None) for reader in metrics.plan.readers]
        labels = (label for reader in self._readers for label in reader.labels()[:1000])
        if any(not isinstance(label, str | int | float) for label in labels):
            raise InputError("A monitor's labels must be numbers or strings.")
        self._wide_truth = any(reader.stand_in("y_true", 1).values.ndim > 1 for reader in self._readers)
        self._wide_pred = self._wide_truth or any(reader.labels() for reader in self._readers)

        #: Any float from the first to the second is a valid prediction.
        self.plain_scores = (1.0, 0.0)
        if (vectors := metrics.plan.vectors) is not None and not vectors.pred.whole:
            self.plain_scores = vectors.pred.low, vectors.pred.high

    def warm_up(self) -> None:
        """Compile every kernel that the checks can need, so that no logging call does."""
        for dtype in DTYPES:
            FINITE.holds(np.zeros(1, dtype))
        for reader in self._readers:
            scores = reader.sample(np.random.default_rng(0), 2)[-1]
            for kind in (np.float32, np.float64) * (scores.dtype.kind == "f"):
                with contextlib.suppress(InputError):  # it may not suit another of the readers
                    self.check_scores(Column("scores", scores.astype(kind)), 2)

    def check_scores(self, pred: Column, count: int) -> None:
        for reader in self._readers:
            reader.read(reader.stand_in("y_true", count), pred, None, None, {})

    def predictions(self, ids: Data, scores: Data, time: Field, group: Data, weight: Data, now: float) -> Packed:
        """Rows that `nan_policy="omit"` skips keep a missing prediction."""
        names, groups, keys = dict[int, str](), dict[int, str](), records.identifiers(ids)
        pred = records.per_id(scores, "scores", len(keys), self._wide_pred)
        self.check_scores(pred, len(keys))
        for reader in self._readers:
            pred = reader.arranged(pred)
        zeros, tags = np.zeros(len(keys)), {"time": time} | ({} if group is None else {"group": group_field(group)})
        rows = _STRICT.read(zeros, zeros, weight, None, tags)
        if len(rows) != len(keys):
            raise InputError("time, group and sample_weight cannot be masked. Leave those rows out, with their ids.")
        form, values = records.encoded(pred, names, exact=True)
        form |= records.WEIGHTED * (rows.weight is not None)
        packed = np.zeros(len(keys), records.prediction_type(form))
        packed["form"], packed["time"], packed["logged"], packed["pred"] = form, rows.tags["time"], now, values
        if rows.weight is not None:
            packed["weight"] = rows.weight
        if group is not None:
            used, places = np.unique(rows.tags["group"].astype(np.int64), return_inverse=True)
            packed["group"] = records.numbered(map(records.key_text, keys_at(rows.keys, used)), groups)[places]
        return Packed(keys, form, packed, names, groups)

    def labels(self, ids: Data, y_true: Data, now: float, name: str = "y_true") -> Packed:
        """Without those that `nan_policy="omit"` skips."""
        names, keys = dict[int, str](), records.identifiers(ids)
        truth = records.per_id(y_true, name, len(keys), self._wide_truth)
        for reader in self._readers:
            reader.read(truth, reader.stand_in("y_pred", len(keys)), None, None, {})
        form, values = records.encoded(truth, names, exact=False)
        packed = np.zeros(len(keys), records.label_type(form))
        packed["arrived"], packed["label"] = now, values
        missing = values != values if truth.missing is None else truth.missing
        if values.ndim == 1 and missing.any():
            keys, packed = (
                [key for key, lacks in zip(keys, missing.tolist(), strict=True) if not lacks],
                packed[~missing],
            )
        return Packed(keys, form, packed, names, {})
