"""Checks predictions and labels one side at a time, since they arrive apart, and readies them for the database."""

from typing import Any

import numpy as np

from streameval.aliases import Array, Data, FloatArray
from streameval.core.engine import Engine
from streameval.errors import InputError
from streameval.inputs.binary import Binary
from streameval.inputs.containers import Column
from streameval.inputs.groups import group_field
from streameval.inputs.labels import Task
from streameval.inputs.multiclass import Multiclass
from streameval.inputs.regression import Targets
from streameval.inputs.rows import Field, Reader
from streameval.monitoring import values


class Gate:
    """Each side is read beside a valid stand-in for the other, so the metrics' own checks and messages apply."""

    def __init__(self, metrics: Engine[Any]) -> None:
        if not isinstance(metrics, Engine) or not getattr(metrics, "_paired", True):
            raise InputError(
                f"A Monitor cannot hold {metrics!r}. Give it a metric or a MetricSet of truth and prediction: the "
                "monitor makes the window and the groups."
            )
        self._readers = [_unpaired(reader) for reader in metrics._plan.readers]
        self._tasks: list[Task] = [reader.task for reader in self._readers if isinstance(reader, Binary | Multiclass)]
        if any(not isinstance(name, str | int | float) for task in self._tasks for name in task.classes[:1000]):
            raise InputError("A monitor's labels must be numbers or strings.")
        self._wide_truth = any(_width(reader) for reader in self._readers)
        self._wide_pred = self._wide_truth or bool(self._tasks)

        #: Any float from the first to the second is a valid prediction.
        self.plain_scores = (1.0, 0.0)
        if (limits := metrics._plan.limits) is not None and not limits[5]:
            self.plain_scores = float(limits[3]), float(limits[4])

    def predictions(
        self, count: int, scores: Data, time: Field, group: Data, weight: Data
    ) -> tuple[FloatArray, int, dict[str, list[Any]]]:
        """Their times, their kind, and their columns. Rows that `nan_policy="omit"` skips keep a missing prediction."""
        pred = values.per_id(scores, "scores", count, self._wide_pred)
        for reader in self._readers:
            reader.read(_stand_in(reader, count, "y_true"), pred, None, None)
        for reader in self._readers:
            pred = reader.arranged(pred)
        kind = values.kind_of(pred)
        columns = {"pred": values.pack(pred, values.KINDS[kind])}
        field, keys = (None, ()) if group is None else group_field(group)
        zeros = np.zeros(count)
        rows = _STRICT.read(zeros, zeros, weight, None, [time] if field is None else [time, field])
        if len(rows) != count:
            raise InputError("time, group and sample_weight cannot be masked. Leave those rows out, with their ids.")
        if field is not None:
            codes = rows.tags[1].tolist()
            texts = {code: values.key_text(keys[code]) for code in set(codes)}
            columns["grp"] = list(map(texts.__getitem__, codes))
        if rows.weight is not None:
            columns["weight"] = rows.weight.tolist()
        return rows.tags[0], kind, columns

    def labels(self, count: int, y_true: Data, name: str = "y_true") -> list[Any]:
        """None stands for a label that `nan_policy="omit"` skips."""
        truth = values.per_id(y_true, name, count, self._wide_truth)
        for reader in self._readers:
            reader.read(truth, _stand_in(reader, count, "y_pred"), None, None)
        return values.pack(truth)


_STRICT = Targets(omit=False)


def _unpaired(reader: Reader) -> Reader:
    """The reader without a user's `per_sample`, which may fail on a stand-in."""
    if isinstance(reader, Targets):
        return Targets(omit=reader.omit, outputs=reader.outputs, domain=reader.domain, advice=reader.advice)
    return reader


def _width(reader: Any) -> int | None:
    if isinstance(reader, Targets):
        return reader.outputs
    return len(reader.task.classes) if reader.task.kind == "multilabel" else None


def _stand_in(reader: Any, count: int, name: str) -> Column:
    width = _width(reader)
    shape = (count, width) if width else (count,)
    if isinstance(reader, Targets):
        return Column(name, np.zeros(shape))
    task: Task = reader.task
    if name == "y_pred" and isinstance(reader, Binary) and task.predictions != "labels":
        return Column(name, np.full(shape, 0.4321))  # no label
    if name == "y_pred" and isinstance(reader, Multiclass) and reader.wants != "label":
        scores: Array = np.full((count, len(task.classes)), 0.0 if task.from_logits else 1 / len(task.classes))
        return Column(name, scores)
    label = task.numbering.labels[int(task.ignored_class == 0)]
    return Column(name, np.zeros(shape, int), categories=[label])
