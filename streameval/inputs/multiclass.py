"""The reader for multiclass tasks. It checks each row of class scores, and keeps a metric's summary of it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs import names, probabilities
from streameval.inputs.binary import SWAPPED, class_axis, swap_hint
from streameval.inputs.class_scores import ClassScores, DeviceScores, best_classes, on_accelerator
from streameval.inputs.containers import Column, library_of, pandas_names, to_column
from streameval.inputs.domains import ANY, FINITE, PROBABILITY, Domain
from streameval.inputs.labels import Task
from streameval.inputs.one_hot import refuse_one_hot
from streameval.inputs.plain import Plain
from streameval.inputs.probabilities import SUM_TOLERANCE
from streameval.inputs.rows import Field, Layout, Reader, Shape, either, hidden_rows, pair_up

_SCORES_NEEDED = "this metric needs one score per class. For labels, use multiclass_metrics(..., scores=False)"

#: From the scores, each row's class, and whether the scores are logits: a statistic's truth and prediction.
Summary = Callable[[ClassScores, Array, bool], tuple[Array, Array]]
Wants = Literal["order", "scores", "probabilities"]


@dataclass(frozen=True, kw_only=True)
class Multiclass(Reader):
    """Truth as class numbers beside the predicted class, or else what `summary` makes of the scores.

    That may want only their "order", and then gives NaN where one is missing; or "scores" from 0 to 1, as independent
    sigmoids give; or "probabilities" that add up to 1. Declared logits do for all three.
    """

    task: Task
    wants: Wants = "order"
    summary: Summary | None = None

    def plain(self) -> list[Plain]:
        task, labels = self.task, self.task.numbering.domain
        if not task.numbering.identity:
            return []
        forms = [Plain(truth=labels, pred=labels)] * (self.summary is None and task.ignored_class is None)
        if task.class_axis not in (None, 1, -1):
            return forms
        form = functools.partial(Plain, truth=labels, width=len(task.classes))
        if self.wants == "order":
            return [*forms, form(pred=FINITE, to_vector=best_classes if forms else None)]
        adds_up = SUM_TOLERANCE / 2 * (self.wants == "probabilities")  # clear of the limit, whatever the rounding
        return [form(pred=FINITE, logits=True) if task.from_logits else form(pred=PROBABILITY, adds_up=adds_up)]

    def sample(self, rng: np.random.Generator, rows: int) -> tuple[Array, ...]:
        numbers = rng.integers(len(self.task.classes), size=rows)
        logits = rng.normal(size=(rows, len(self.task.classes)))
        logits[np.arange(rows), numbers] += 1
        scores = logits if self.task.from_logits else np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        return self.task.labels_of(numbers), scores

    def meaning(self) -> str:
        return self.task.meaning()

    def labels(self) -> Sequence[Any]:
        return self.task.numbering.labels

    def stand_in(self, name: str, rows: int) -> Column:
        classes = len(self.task.classes)
        if name == "y_true" or self.summary is None:
            return self.task.stand_in(name, (rows,))
        return Column(name, np.full((rows, classes), 0.0 if self.task.from_logits else 1 / classes))

    def arranged(self, pred: Column) -> Column:
        order = pred.names and names.order_of(pred.names, self.task.classes)
        return names.reordered(pred, order) if order else pred

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        task, truth = self.task, to_column(y_true, "y_true")
        shape = truth.values.shape
        remote = on_accelerator(y_pred) and not pair_up(shape, tuple(y_pred.shape))
        pred = Column("y_pred", np.empty(0)) if remote else to_column(y_pred, "y_pred")
        if not shape and library_of(type(y_pred)) == "pandas" and pred.values.ndim == 1:  # one row of a frame
            pred.names = pandas_names(y_pred.index)
        pred = self.arranged(pred)
        given = tuple(y_pred.shape) if remote else pred.values.shape
        labels = task.field(truth, swap_hint(truth, pred))
        dropped = either(task.ignored(truth), hidden_rows(truth))
        if pair_up(shape, given):
            axes = [axis for axis in range(1, len(shape)) if shape[axis] == len(task.classes)]
            one_hot = functools.partial(refuse_one_hot, truth.values, pred.values, axes=axes, advice="")
            if self.summary is None:
                hint = ", or give one score per class" if pred.values.dtype.kind == "f" else ""
                fields = [labels, task.field(pred, hint)]
                return Layout(shape, fields, either(dropped, hidden_rows(pred)), settle=one_hot)
            if shape != (0,):
                one_hot(None)
                raise InputError(f"y_pred has shape {given}, like y_true, but {_SCORES_NEEDED}.")
            given = (0, len(task.classes))
            pred.values = pred.values.reshape(given)

        axis = self._axis(shape, given)
        scores = DeviceScores(y_pred, axis) if remote else ClassScores(pred, axis)
        if pred.hidden is not None:
            dropped = either(dropped, pred.hidden.any(axis=axis).ravel())
        field = Field(pred, np.empty(0), ANY, "", lambda row: self._describe(scores.rows(np.array([row]))[0]))
        if self.summary is None:
            field.result, field.values = scores.best
        else:
            with np.errstate(all="ignore"):  # bad rows become NaN or infinite, and are never taken
                labels.result, field.result = self.summary(scores, _indices(labels), task.from_logits)
            self._check(field, scores)

        def settle(kept: Array | None) -> None:
            if task.from_logits and self.wants != "order":
                first = np.arange(min(len(labels.values), 64)) if kept is None else kept[:64]
                if not (abs(field.values[first] - 0.5) > 0.52).any():  # no highest score rules it out
                    probabilities.refuse_as_logits(scores.rows(first))

        return Layout(given[:axis] + given[axis + 1 :], [labels, field], dropped, settle=settle)

    def _axis(self, shape: Shape, given: Shape) -> int:
        if len(shape) == 1 and given == (*shape, len(self.task.classes)) and self.task.class_axis is None:
            return 1
        fitting = [axis for axis in range(len(given)) if pair_up(shape, given[:axis] + given[axis + 1 :])]
        shapes = f"y_true has shape {shape} and y_pred has shape {given}"
        if len(shape) == len(given) + 1 and len(self.task.classes) in shape[1:]:
            raise InputError(f"{shapes}. Truth must be one label per row, not one-hot{SWAPPED}.")
        if len(shape) == len(given) == 1:
            raise InputError(f"{shapes}. Give one label, or one row of class scores, for each truth.")
        return class_axis(self.task, given, fitting, shapes)

    def _check(self, field: Field, scores: ClassScores) -> None:
        """Give the field one value that stands for each row in validation."""
        if self.wants == "order":
            field.values = np.asarray(field.result)
        elif self.task.from_logits:
            field.values, field.domain = scores.best[1], FINITE
            field.advice = "Logits must be below infinity, and one in each row above minus infinity"
        else:
            field.values = total = scores.probability_sums[0]
            field.domain, field.advice = FINITE, probabilities.NEEDED
            if self.wants == "probabilities":
                field.domain, field.advice = Domain(1 - SUM_TOLERANCE, 1 + SUM_TOLERANCE), probabilities.NEEDED_IN_ROWS
            if not field.domain.holds(total) and (doubtful := field.domain.outside(total) & (total == total)).any():
                rows = probabilities.clipped(scores.rows(places := np.flatnonzero(doubtful)))  # perhaps by rounding
                fine = ~PROBABILITY.outside(rows).any(axis=1) if self.wants == "scores" else probabilities.add_up(rows)
                total[places[fine]] = 1

    def _describe(self, row: Array) -> str:
        if np.isnan(row).any():
            return f"nan in column {np.argmax(np.isnan(row))}"
        if self.task.from_logits:
            return f"a highest logit of {row.max()}"
        outside = (row < 0) | (row > 1)
        return str(row[np.argmax(outside)]) if outside.any() else f"probabilities that add up to {row.sum():.4g}"


def _indices(labels: Field) -> Array:
    """Class numbers that are safe to index with. The rows where they had to be made up are dropped or refused."""
    values = labels.values
    safe = values if labels.domain.holds(values) else np.where(labels.domain.outside(values), 0, values)
    return safe.astype(np.intp, copy=False)
