"""Readers for binary and multilabel tasks, where each prediction is one label's score."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs import names, probabilities
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import ANY, FINITE, PROBABILITY, ZERO_OR_ONE, Domain
from streameval.inputs.labels import Task
from streameval.inputs.one_hot import refuse_one_hot
from streameval.inputs.plain import Plain
from streameval.inputs.rows import Field, Layout, Reader, Shape, either, hidden_rows, pair_up
from streameval.inputs.thresholds import cut, sigmoid

SWAPPED = ". The arguments may be swapped: the order is update(y_true, y_pred), truth first"
IGNORED = 2  # stands in multilabel truth for a label that is ignored


def swap_hint(truth: Column, pred: Column) -> str:
    """What to add when truth is refused, if it looks more like scores than the prediction does."""
    if truth.values.dtype.kind != "f" or not truth.values.size or not pred.values.size:
        return ""
    return SWAPPED if pred.values.dtype.kind != "f" or float(pred.values.flat[0]).is_integer() else ""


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
    def domain(self) -> Domain:
        """Of the scores."""
        task = self.task
        if self.wants == "probability":
            return FINITE if task.from_logits else PROBABILITY
        raw = self.wants == "score" or task.from_logits or task.predictions == "scores" or not 0 <= self.threshold <= 1
        return ANY if raw else PROBABILITY

    def plain(self) -> list[Plain]:
        task = self.task
        plain = not task.named and task.ignored_class is None and task.predictions != "labels"
        return [Plain(truth=ZERO_OR_ONE, pred=self.domain)] * (plain and 0 <= self.threshold <= 1)

    def sample(self, rng: np.random.Generator, rows: int) -> tuple[Array, ...]:
        numbers = rng.integers(2, size=self._shape(rows))
        logits = np.round(rng.normal(size=numbers.shape) + numbers - 0.5, 2 if rows < 1000 else 9)  # few rows tie
        labels = self.task.labels_of(numbers)
        if self.task.predictions == "labels":
            return labels, self.task.labels_of((logits > 0).astype(int))
        return labels, logits if self.task.from_logits else sigmoid(logits)

    def meaning(self) -> str:
        return self.task.meaning()

    def labels(self) -> Sequence[Any]:
        return self.task.numbering.labels

    def stand_in(self, name: str, rows: int) -> Column:
        if name == "y_true" or self.task.predictions == "labels":
            return self.task.stand_in(name, self._shape(rows))
        return Column(name, np.full(self._shape(rows), 0.4321))  # which is no label

    def _shape(self, rows: int) -> Shape:
        return (rows, len(self.task.classes)) if self.task.kind == "multilabel" else (rows,)

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        truth, pred = to_column(y_true, "y_true"), to_column(y_pred, "y_pred")
        shape, other = truth.values.shape, pred.values.shape
        labels = self.task.field(truth, swap_hint(truth, pred))
        if not pair_up(shape, other):
            return self._two_scores(labels, pred)

        def settle(kept: Array | None) -> None:
            if len(shape) > 1:
                refuse_one_hot(
                    labels.values.reshape(shape), pred.values, kept, {1, len(shape) - 1}, ", or give num_labels="
                )
            layout.fields.insert(1, self._prediction(pred, self._holds_labels(pred, kept)))

        layout = Layout(shape, [labels], either(self.task.ignored(truth), hidden_rows(truth, pred)), settle=settle)
        return layout

    def arranged(self, pred: Column) -> Column:
        if pred.values.shape[1:] == (2,) and self.task.kind == "binary":
            return Column(pred.name, self._one_score(self._positive_last(pred, 1)))
        if pred.values.dtype.kind == "f" and self.task.named and self._holds_labels(pred, None):
            codes = self.task.numbering.encode(pred)
            return Column(pred.name, np.nan_to_num(codes).astype(int), codes != codes, categories=[*self.task.classes])
        return pred

    def _two_scores(self, labels: Field, pred: Column) -> Layout:
        """The layout where each row has a score for each of the two classes."""
        truth, other = labels.column, pred.values.shape
        shape = truth.values.shape
        fitting = [i for i, size in enumerate(other) if size == 2 and pair_up(shape, other[:i] + other[i + 1 :])]
        if not fitting or pred.categories is not None or self.task.predictions == "labels":
            raise InputError(self._mismatch(shape, other))
        axis = class_axis(self.task, other, fitting, f"y_true has shape {shape} and y_pred has shape {other}")
        pairs = self._positive_last(pred, axis)
        scores = Column(pred.name, self._one_score(pairs))
        field = self._prediction(scores, False)
        field.show = lambda row: str(pairs[row].tolist())
        fields = [labels, field]
        if not self.task.from_logits:
            sums = np.where(np.isnan(scores.values), np.nan, probabilities.add_up(pairs))
            fields.insert(1, Field(pred, sums, Domain(1, 1), probabilities.NEEDED_IN_ROWS, field.show))

        def settle(kept: Array | None) -> None:
            if self.task.from_logits:
                first = pairs[:64] if kept is None else pairs[kept[:64]]
                probabilities.refuse_as_logits(first)

        hidden = None if pred.hidden is None else pred.hidden.any(axis=axis).ravel()
        dropped = either(either(self.task.ignored(truth), hidden_rows(truth)), hidden)
        return Layout(other[:axis] + other[axis + 1 :], fields, dropped, settle=settle)

    def _positive_last(self, pred: Column, axis: int) -> Array:
        """Two scores for each row, as (rows, 2). Unnamed columns are in the order of their labels."""
        labels = self.task.classes
        order = names.order_of(pred.names, labels) if pred.names else None
        if order is None and set(labels) == {0, 1}:
            order = int(labels[0]), int(labels[1])
        elif order is None and not (isinstance(labels[0], str) == isinstance(labels[1], str) and labels[0] < labels[1]):
            raise InputError(
                f"y_pred has two scores a row, and nothing says which is that of {labels[1]!r}: scikit-learn sorts "
                "the labels, and others put the positive one last. Pass its column alone, or name the columns."
            )
        pairs = np.moveaxis(pred.numbers().reshape(pred.values.shape), axis, -1).reshape(-1, 2)
        return (pairs if pairs.dtype.kind == "f" else pairs.astype(np.float64))[:, list(order or (0, 1))]

    def _one_score(self, pairs: Array) -> Array:
        if not self.task.from_logits:
            return np.where(np.isnan(pairs[:, 0]), np.nan, pairs[:, 1])
        with np.errstate(all="ignore"):
            return np.asarray(pairs[:, 1].astype(np.float64) - pairs[:, 0])  # the softmax of two is its sigmoid

    def _mismatch(self, shape: Shape, other: Shape) -> str:
        message = f"y_true has shape {shape} and y_pred has shape {other}. Give them the same shape"
        if self.task.kind == "binary" and len(other) == len(shape) + 1 and other[:1] == shape[:1]:
            message += ": pass the positive class's column alone, or give num_classes= for one score per class"
        elif len(shape) == len(other) + 1 and other[:1] == shape[:1]:
            message += SWAPPED
        return message + "."

    def _holds_labels(self, column: Column, kept: Array | None) -> bool:
        """Whether predictions are labels and not scores. Floats that equal the labels could be either."""
        task = self.task
        if column.categories is not None or task.predictions != "auto":
            return column.categories is not None or task.predictions == "labels"
        if not task.named or column.values.dtype.kind != "f":
            return task.named
        negative, positive = task.classes
        numeric = isinstance(negative, numbers.Real) and isinstance(positive, numbers.Real)
        if not numeric or task.from_logits or (self.wants == "score" and negative < positive):
            return False
        values = column.values.ravel() if kept is None else column.values.take(kept)
        counts = [np.count_nonzero(values == label) for label in task.classes]
        found = [label for label, count in zip(task.classes, counts, strict=True) if count]
        if sum(counts) < np.count_nonzero(values == values) or all(task.classes.index(x) == x for x in found):
            return False  # some are no label, or both readings agree
        if not 0 <= min(found) <= max(found) <= 1 and (self.domain == PROBABILITY or len(found) == 2):
            return True
        raise InputError(
            f"y_pred holds only {' and '.join(str(float(x)) for x in found)}, as floats. Those could be labels, or "
            f'scores for pos_label={positive!r}. Say which with predictions="labels" or predictions="scores".'
        )

    def _prediction(self, column: Column, labels: bool) -> Field:
        task, dtype = self.task, column.values.dtype
        if labels:
            field = task.field(column, ". Scores must be floats" if task.named and dtype.kind != "f" else "")
            if self.wants == "decision":
                field.result = ~(field.values <= cut(self.threshold, False, np.dtype(bool)))
            elif self.wants == "probability" and task.from_logits:
                raise InputError("y_pred holds labels, but from_logits=True needs floats.")
            return field
        values, domain = column.numbers(), self.domain
        valid = probabilities.clipped(values) if domain is PROBABILITY else values
        advice = "Logits must be finite" if domain is FINITE else probabilities.NEEDED
        if self.wants != "decision":
            return Field(column, valid, domain, advice)
        # float16 was widened, so the cut comes from the dtype that the caller used.
        limit: Any = np.float64(cut(self.threshold, task.from_logits, dtype))
        if abs(limit) <= 1 and np.float32(limit) == limit:
            limit = np.float32(limit)  # spares widening float32 scores
        exact = dtype.kind == "f" and dtype.itemsize > 8 and column.missing is None
        decisions = ~((column.values.ravel() if exact else values) <= limit)
        advice += '; if they are raw scores on the scale of the threshold, predictions="scores"'
        return Field(column, valid, domain, advice, result=decisions)


@dataclass(frozen=True, kw_only=True)
class Multilabel(Binary):
    """The same as (rows, labels) arrays. Truth is uint8, with `IGNORED` where it was `ignore_index`."""

    def plain(self) -> list[Plain]:
        plain = self.task.class_axis in (None, 1, -1) and self.task.predictions != "labels"
        return [Plain(truth=ZERO_OR_ONE, pred=self.domain, width=len(self.task.classes), wide_truth=True)] * plain

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        truth = to_column(y_true, "y_true")
        pred = names.like(truth, to_column(y_pred, "y_pred"))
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
        scores = self._prediction(pred, self._holds_labels(pred, None))
        fields = [self.task.field(truth, swap_hint(truth, pred)), scores]
        skipped = either(self.task.ignored(truth), hidden_rows(truth, pred))
        dropped = None
        if skipped is not None and skipped.any():
            labels = np.where(fields[0].values == IGNORED, -1, fields[0].values.astype(np.float64))
            fields[0].values, fields[0].domain = np.where(skipped, IGNORED, labels), Domain(0.0, IGNORED, whole=True)
            fields[1].values = np.where(skipped, False, fields[1].values)
            dropped = np.asarray(skipped.reshape(-1, width).all(axis=1))
        for field in fields:
            field.values = field.values.reshape(-1, width)
            field.result = None if field.result is None else field.result.reshape(-1, width)
        return Layout(shape[:axis] + shape[axis + 1 :], fields, dropped, names.batch_kind(truth, pred))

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
