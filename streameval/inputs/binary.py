"""Readers for binary and multilabel tasks, where each prediction is one label's score."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import ANY, FINITE, PROBABILITY, ZERO_OR_ONE, Domain, Matrices
from streameval.inputs.labels import Task
from streameval.inputs.rows import Field, Layout, Reader, Shape, either, hidden_rows, pair_up

SWAPPED = ". The arguments may be swapped: the order is update(y_true, y_pred), truth first"
NEEDS_PROBABILITIES = "Probabilities lie in [0, 1]. If these are logits, say from_logits=True"
IGNORED = 2  # stands in multilabel truth for a label that is ignored


def swap_hint(truth: Column, pred: Column) -> str:
    """What to add when truth is refused, if it looks more like scores than the prediction does."""
    if truth.values.dtype.kind != "f" or not truth.values.size or not pred.values.size:
        return ""
    return SWAPPED if pred.values.dtype.kind != "f" or float(pred.values.flat[0]).is_integer() else ""


def cut(threshold: float, from_logits: bool, dtype: np.dtype[np.generic]) -> float:
    """The float64 that a score of this dtype must exceed to be positive."""
    if dtype.kind == "b":
        return 0.5
    if math.isinf(threshold):
        return threshold
    if from_logits:
        return -math.inf if threshold == 0 else math.inf if threshold == 1 else math.log(threshold / (1 - threshold))
    return float(dtype.type(threshold)) if dtype.kind == "f" else threshold


@dataclass(frozen=True, kw_only=True)
class Binary(Reader):
    """Truth as 0 or 1, beside what a statistic wants of the prediction.

    That is a yes-or-no "decision" against `threshold`, a "score" of any size, or a "probability" (with `from_logits`,
    its logit).
    """

    task: Task
    wants: Literal["decision", "score", "probability"]
    threshold: float = 0.5

    @property
    def _domain(self) -> Domain:
        if self.wants == "probability" and self.task.from_logits:
            return FINITE
        return ANY if self.wants == "score" or self.task.from_logits else PROBABILITY

    def direct(self) -> tuple[Domain, Domain] | None:
        task = self.task
        plain = task.kind == "binary" and not task.named and task.ignored_class is None
        return (ZERO_OR_ONE, self._domain) if plain else None

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        truth, pred = to_column(y_true, "y_true"), to_column(y_pred, "y_pred")
        shape, other = truth.values.shape, pred.values.shape
        if not pair_up(shape, other):
            raise InputError(self._mismatch(shape, other))
        fields = [self.task.field(truth, swap_hint(truth, pred)), self._prediction(pred)]
        return Layout(shape, fields, either(self.task.ignored(truth), hidden_rows(truth, pred)))

    def _mismatch(self, shape: Shape, other: Shape) -> str:
        message = f"y_true has shape {shape} and y_pred has shape {other}. Give them the same shape"
        if self.task.kind == "binary" and len(other) == len(shape) + 1 and other[:1] == shape[:1]:
            message += ": pass the positive class's column alone, or give num_classes= for one score per class"
        elif len(shape) == len(other) + 1 and other[:1] == shape[:1]:
            message += SWAPPED
        return message + "."

    def _prediction(self, column: Column) -> Field:
        task, dtype = self.task, column.values.dtype
        if column.categories is not None or (task.named and dtype.kind != "f"):
            field = task.field(column, ". Scores must be floats" if task.named else "")
            if self.wants == "decision":
                field.values = _keep_bad(field.values, field.domain, field.values > 0)
            elif self.wants == "probability" and task.from_logits:
                raise InputError("y_pred holds labels, but from_logits=True needs floats.")
            return field
        values, domain = column.numbers(), self._domain
        if self.wants == "decision":
            # float16 was widened, so the cut comes from the dtype that the caller used.
            limit: Any = np.float64(cut(self.threshold, task.from_logits, dtype))
            if abs(limit) <= 1 and np.float32(limit) == limit:
                limit = np.float32(limit)  # spares widening float32 scores
            exact = dtype.kind == "f" and dtype.itemsize > 8 and column.missing is None
            values = _keep_bad(values, domain, (column.values.ravel() if exact else values) > limit)
        return Field(column, values, domain, "Logits must be finite" if domain is FINITE else NEEDS_PROBABILITIES)

    def finish(self, *values: Array) -> tuple[Array, Array]:
        return values[0], values[1].astype(bool, copy=False) if self.wants == "decision" else values[1]


def _keep_bad(values: Array, domain: Domain, decisions: Array) -> Array:
    """The decisions, but with values outside the domain left standing, for the sieve to find."""
    return decisions if domain.holds(values) else np.where(domain.outside(values), values, decisions)


@dataclass(frozen=True, kw_only=True)
class Multilabel(Binary):
    """The same as (rows, labels) arrays. Truth is uint8, with `IGNORED` where it was `ignore_index`."""

    def matrices(self) -> Matrices | None:
        last = self.task.class_axis in (None, 1, -1)
        return Matrices(len(self.task.classes), True, ZERO_OR_ONE, self._domain) if last else None

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        truth, pred = to_column(y_true, "y_true"), to_column(y_pred, "y_pred")
        if not pair_up(truth.values.shape, pred.values.shape):
            raise InputError(self._mismatch(truth.values.shape, pred.values.shape))
        width = len(self.task.classes)
        shape = truth.values.shape
        if shape == (0,) or (width == 1 and len(shape) < 2):
            shape = (*shape, width)
        axis = class_axis(self.task, shape, range(len(shape)), f"y_true has shape {shape}")
        for column in (truth, pred):
            for name in ("values", "missing", "hidden"):
                array = getattr(column, name)
                if array is not None and axis != len(shape) - 1:
                    setattr(column, name, np.ascontiguousarray(np.moveaxis(array.reshape(shape), axis, -1)))
        fields = [self.task.field(truth, swap_hint(truth, pred)), self._prediction(pred)]
        skipped = either(self.task.ignored(truth), hidden_rows(truth, pred))
        dropped = None
        if skipped is not None and skipped.any():
            labels = np.where(fields[0].values == IGNORED, -1, fields[0].values.astype(np.float64))
            fields[0].values, fields[0].domain = np.where(skipped, IGNORED, labels), Domain(0.0, IGNORED, whole=True)
            fields[1].values = np.where(skipped, False, fields[1].values)
            dropped = np.asarray(skipped.reshape(-1, width).all(axis=1))
        for field in fields:
            field.values = field.values.reshape(-1, width)
        return Layout(shape[:axis] + shape[axis + 1 :], fields, dropped)

    def finish(self, *values: Array) -> tuple[Array, Array]:
        truth, pred = super().finish(*values)
        return truth.astype(np.uint8, copy=False), pred


def class_axis(task: Task, shape: Shape, fitting: range | list[int], given: str) -> int:
    """The axis of `shape` that holds the classes: `class_axis`, or else whichever of 1 and -1 alone fits."""
    count, rank = len(task.classes), len(shape)
    if task.class_axis is not None:
        tried = {0 if rank == 1 else task.class_axis + rank * (task.class_axis < 0)}
    else:
        tried = {min(1, rank - 1), rank - 1}
    found = [axis for axis in tried if axis in fitting and shape[axis] == count]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{given}, so the {count} classes could lie on axis 1 or -1. Say which with class_axis=.")
    where = "axis 1 or -1" if task.class_axis is None else f"class_axis={task.class_axis}"
    raise InputError(f"{given}, but {where} must hold one value for each of the {count} classes, for every row.")
