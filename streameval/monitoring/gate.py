"""Checks predictions and labels one side at a time, since they arrive apart, and readies them for the database."""

import dataclasses
from typing import Any

import numpy as np

from streameval.aliases import Data, FloatArray
from streameval.core.engine import Engine
from streameval.errors import InputError
from streameval.inputs.groups import group_field, keys_at
from streameval.inputs.regression import Targets
from streameval.inputs.rows import Field
from streameval.monitoring import values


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
        truths = [reader.stand_in("y_true", 1) for reader in self._readers]
        labels = (label for reader in self._readers for label in reader.labels()[:1000])
        if any(not isinstance(label, str | int | float) for label in labels):
            raise InputError("A monitor's labels must be numbers or strings.")
        self._wide_truth = any(truth.values.ndim > 1 for truth in truths)
        self._wide_pred = self._wide_truth or any(reader.labels() for reader in self._readers)

        #: Any float from the first to the second is a valid prediction.
        self.plain_scores = (1.0, 0.0)
        if (vectors := metrics.plan.vectors) is not None and not vectors.pred.whole:
            self.plain_scores = vectors.pred.low, vectors.pred.high

    def predictions(
        self, count: int, scores: Data, time: Field, group: Data, weight: Data
    ) -> tuple[FloatArray, int, dict[str, list[Any]]]:
        """Their times, their kind, and their columns. Rows that `nan_policy="omit"` skips keep a missing prediction."""
        pred = values.per_id(scores, "scores", count, self._wide_pred)
        for reader in self._readers:
            reader.read(reader.stand_in("y_true", count), pred, None, None, {})
        for reader in self._readers:
            pred = reader.arranged(pred)
        kind = values.kind_of(pred)
        columns = {"pred": values.pack(pred, values.KINDS[kind])}
        zeros = np.zeros(count)
        rows = _STRICT.read(
            zeros, zeros, weight, None, {"time": time} | ({} if group is None else {"group": group_field(group)})
        )
        if len(rows) != count:
            raise InputError("time, group and sample_weight cannot be masked. Leave those rows out, with their ids.")
        if group is not None:
            used, places = np.unique(rows.tags["group"], return_inverse=True)
            columns["grp"] = np.array(list(map(values.key_text, keys_at(rows.keys, used))), object)[places].tolist()
        if rows.weight is not None:
            columns["weight"] = rows.weight.tolist()
        return rows.tags["time"], kind, columns

    def labels(self, count: int, y_true: Data, name: str = "y_true") -> list[Any]:
        """None stands for a label that `nan_policy="omit"` skips."""
        truth = values.per_id(y_true, name, count, self._wide_truth)
        for reader in self._readers:
            reader.read(truth, reader.stand_in("y_pred", count), None, None, {})
        return values.pack(truth)


_STRICT = Targets(omit=False)
