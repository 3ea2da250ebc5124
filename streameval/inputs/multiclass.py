"""The reader for multiclass tasks. It reduces each row of class scores to what its statistic wants."""

import functools
import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs import names, probabilities
from streameval.inputs.binary import SWAPPED, class_axis, swap_hint
from streameval.inputs.class_scores import ClassScores, DeviceScores, log_odds, on_accelerator
from streameval.inputs.containers import Column, library_of, pandas_names, to_column
from streameval.inputs.domains import ANY, FINITE, PROBABILITY, Domain, Matrices
from streameval.inputs.labels import Task
from streameval.inputs.one_hot import refuse_one_hot
from streameval.inputs.probabilities import SUM_TOLERANCE
from streameval.inputs.rows import Field, Layout, Reader, Shape, either, hidden_rows, pair_up

EPSILON = sys.float_info.epsilon

_SCORES_NEEDED = "this metric needs one score per class. For labels, use multiclass_metrics(..., scores=False)"

Wants = Literal["label", "top_k", "log_loss", "brier", "confidence", "scores"]


@dataclass(frozen=True, kw_only=True)
class Multiclass(Reader):
    """Truth as class numbers, beside one of these.

    "label": the predicted class. "top_k": the row's credit. "log_loss" and "brier": the row's loss. "confidence": the
    highest probability, with truth replaced by whether its class is right. "scores": a (rows, classes) array of
    probabilities, or of log-odds if the scores are logits.
    """

    task: Task
    wants: Wants
    k: int = 1

    @property
    def _needs_probabilities(self) -> bool:
        """The others only rank a row's scores, which a softmax does not change."""
        return self.wants not in ("label", "top_k")

    def arranged(self, pred: Column) -> Column:
        order = pred.names and names.order_of(pred.names, self.task.classes)
        return names.reordered(pred, order) if order else pred

    def direct(self) -> tuple[Domain, Domain] | None:
        numbering = self.task.numbering
        plain = self.wants == "label" and numbering.identity and self.task.ignored_class is None
        return (numbering.domain, numbering.domain) if plain else None

    def matrices(self) -> Matrices | None:
        task = self.task
        if not task.numbering.identity or task.class_axis not in (None, 1, -1):
            return None
        if task.from_logits or not self._needs_probabilities:
            return Matrices(len(task.classes), False, task.numbering.domain, FINITE, logits=self._needs_probabilities)
        adds_up = 0.0 if self.wants == "scores" else SUM_TOLERANCE / 2  # clear of the limit, whatever the rounding
        return Matrices(len(task.classes), False, task.numbering.domain, PROBABILITY, adds_up)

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
            if self.wants == "label":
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
        if self.wants == "label":
            winners, top = scores.best()
            fields = [self._field(scores, pred, winners if ANY.holds(top) else np.where(top != top, np.nan, winners))]
        else:
            with np.errstate(all="ignore"):  # bad rows become NaN or infinite, for `read` to find
                fields = self._reduce(scores, labels, pred)

        def settle(kept: Array | None) -> None:
            if task.from_logits and self._needs_probabilities:
                first = np.arange(min(len(labels.values), 64)) if kept is None else kept[:64]
                if not (abs(fields[0].values[first] - 0.5) > 0.52).any():  # no highest score rules it out
                    probabilities.refuse_as_logits(scores.rows(first))

        return Layout(given[:axis] + given[axis + 1 :], [labels, *fields], dropped, settle=settle)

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

    def _field(self, scores: ClassScores, pred: Column, values: Array, domain: Domain = ANY, advice: str = "") -> Field:
        return Field(pred, values, domain, advice, lambda row: self._describe(scores.rows(np.array([row]))[0]))

    def _reduce(self, scores: ClassScores, labels: Field, pred: Column) -> list[Field]:
        logits, field = self.task.from_logits, functools.partial(self._field, scores, pred)
        if self.wants == "top_k":
            return [field(scores.top_k_credit(_indices(labels), self.k), ANY)]

        # `total` is what a row's probabilities, or exponentials, add up to. It stands for the row in validation.
        if logits:
            winners, top = scores.best()
            total, squares = (np.ones(len(top)),) * 2 if self.wants == "scores" else scores.exponential_sums(top)
            check = field(top, FINITE, "Logits must be below infinity, and one in each row above minus infinity")
        else:
            total, squares = scores.probability_sums()
            if self.wants == "scores":  # independent sigmoids rank classes as well as a softmax does
                check = field(total, FINITE, probabilities.NEEDED)
            else:
                check = field(total, Domain(1 - SUM_TOLERANCE, 1 + SUM_TOLERANCE), probabilities.NEEDED_IN_ROWS)
            doubtful: Any = (
                [] if check.domain.holds(total) else np.flatnonzero(check.domain.outside(total) & (total == total))
            )
            if len(doubtful):  # perhaps by rounding alone
                rows = probabilities.clipped(scores.rows(doubtful))
                fine = ~PROBABILITY.outside(rows).any(axis=1) if self.wants == "scores" else probabilities.add_up(rows)
                total[doubtful[fine]] = 1

        if self.wants == "scores":
            values = log_odds(scores.matrix(), winners) if logits else scores.matrix()
        elif self.wants == "confidence":
            if not logits:
                winners, top = scores.best()
            return [check, field(winners, ANY), field(1 / total if logits else np.minimum(top, 1), ANY)]
        else:
            own = scores.at(_indices(labels)).astype(np.float64)
            if self.wants == "log_loss":
                values = (top - own) + np.log(total) if logits else -np.log(np.clip(own, EPSILON, 1 - EPSILON))
            elif logits:
                values = np.maximum(squares / total**2 - 2 * np.exp(own - top) / total + 1, 0)
            else:
                values = np.maximum(squares - 2 * own + 1, 0)
        if not check.domain.holds(check.values):  # the check alone decides between a missing value and a wrong one
            values = values.copy()
            values[check.domain.outside(check.values)] = 0
        return [check, field(values, ANY)]

    def _describe(self, row: Array) -> str:
        if np.isnan(row).any():
            return f"nan in column {np.argmax(np.isnan(row))}"
        if self.task.from_logits:
            return f"a highest logit of {row.max()}"
        outside = (row < 0) | (row > 1)
        return str(row[np.argmax(outside)]) if outside.any() else f"probabilities that add up to {row.sum():.4g}"

    def finish(self, *values: Array) -> tuple[Array, Array]:
        return (values[0] == values[-2], values[-1]) if self.wants == "confidence" else (values[0], values[-1])


def _indices(labels: Field) -> Array:
    """Class numbers that are safe to index with. The rows where they had to be made up are dropped or refused."""
    values = labels.values
    safe = values if labels.domain.holds(values) else np.where(labels.domain.outside(values), 0, values)
    return safe.astype(np.intp, copy=False)
