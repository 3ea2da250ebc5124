"""Metrics that are a formula over each class's confusion counts."""

import math
from abc import abstractmethod
from typing import Any, Unpack

import numpy as np

from streameval.aliases import FloatArray
from streameval.core.metric import NO_ROWS
from streameval.inputs import options as check
from streameval.inputs.labels import Task
from streameval.metrics.intervals import Estimate, wilson
from streameval.metrics.task import Classification, DecisionOptions, TaskOptions
from streameval.results.types import Interval
from streameval.statistics.counts import ConfusionSpec, Counts


class RatioOptions(DecisionOptions, total=False):
    average: str | None
    zero_division: float | str


def counted_classes(task: Task, counts: Counts) -> Any:
    """The classes that an average is over: as in scikit-learn, those that occur, or all multilabel columns."""
    if task.kind == "multilabel":
        return counts.tp + counts.fp + counts.fn + counts.tn > 0
    occurs = counts.tp + counts.fp + counts.fn > 0
    if task.ignored_class is not None:
        occurs[task.ignored_class] = False
    return occurs


class CountsMetric(Classification[Any], Estimate[Any]):
    """The base for metrics of confusion counts, your own too. Define `formula`.

    A score above `threshold` is positive. A binary task gives the positive class's value unless `average` says
    otherwise; other tasks default to "macro", and also take "micro", "weighted", and None for an array. An undefined
    value is NaN with a warning, and counts as 0 in an average; `zero_division` gives a value to use in both cases.

    >>> class Markedness(CountsMetric):
    ...     higher_is_better = True
    ...     def formula(self, c):
    ...         return c.tp / (c.tp + c.fp) + c.tn / (c.tn + c.fn) - 1
    >>> Markedness().step([0, 0, 1], [0, 1, 1])
    0.5
    """

    _why_undefined = "its formula divides by zero"

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        average: str | None = "auto",
        zero_division: float | str = "warn",
        **task: Unpack[TaskOptions],
    ) -> None:
        super().__init__(**task)
        self.average = self._averaging(average)
        self.zero_division = zero_division
        if zero_division != "warn" and zero_division == zero_division:
            self.zero_division = check.number("zero_division", zero_division, 0, 1)
        self._uses(ConfusionSpec(self._decisions(threshold)), no_columns=self._no_columns(average))

    @abstractmethod
    def formula(self, c: Counts) -> FloatArray:
        """The value for each class, from arrays of counts. Leave 0 / 0 as it comes: NaN."""

    def _selected(self, counts: Counts) -> Counts:
        """The counts that the formula is applied to."""
        if self.average == "auto":
            return counts[1:]
        if self.average is None:
            return counts
        counts = counts[counted_classes(self._task, counts)]
        return counts.pooled() if self.average == "micro" else counts

    def _formula(self, *statistics: Any) -> Any:
        everything: Counts = statistics[0].counts()
        counts = self._selected(everything)
        with np.errstate(all="ignore"):
            values = np.array(self.formula(counts), dtype=np.float64)
        if self.average == "auto" and math.isfinite(values[0]) and counts.tp[0] + counts.tn[0] > 0:
            return float(values[0])
        if self.average == "macro" and len(values) and math.isfinite(total := values.sum()):
            return float(total / len(values))
        unknown = ~np.isfinite(values)
        if statistics[0].is_empty():
            values = np.full(max(len(values), 1), self._undefined(NO_ROWS))
        elif self.average in ("macro", "weighted"):
            values[unknown] = 0.0 if self.zero_division == "warn" else self.zero_division
            known = values == values
            weights = (counts.tp + counts.fn) * known if self.average == "weighted" else known
            weights = weights if weights.any() else known
            if total := weights.sum():
                return float(values[known] @ weights[known] / total)
            return self._undefined(f"{self._why_undefined}, for every class")
        elif self.average is None and self._task.ignored_class is not None and self._task.kind != "multilabel":
            unknown[self._task.ignored_class] = False
            self._fill(values, unknown)
            values[self._task.ignored_class] = np.nan
        else:
            self._fill(values, unknown)
        return values if self.average is None else float(values[0])

    def _fill(self, values: FloatArray, unknown: Any) -> None:
        if self.zero_division != "warn":
            values[unknown] = self.zero_division
        elif unknown.any():
            where = f" for {self._axis[0]} {self._axis[1][int(np.argmax(unknown))]!r}" if self.average is None else ""
            values[unknown] = self._undefined(f"{self._why_undefined}{where}. zero_division= sets a value to use")


class Proportion(CountsMetric):
    """A share of some rows, which has Wilson's confidence interval."""

    higher_is_better = True

    @abstractmethod
    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        """The rows that count for it, and those that count against."""

    def formula(self, c: Counts) -> FloatArray:
        hits, misses = self._parts(c)
        return hits / (hits + misses)

    def _interval(self, z: float, *statistics: Any) -> Interval:
        if self.average in ("macro", "weighted"):
            raise self._no_interval(" Use average=None for one interval per class.")
        hits, misses = self._parts(self._selected(statistics[0].counts()))
        if not (hits + misses).all():
            self._undefined(self._why_undefined)
        interval = wilson(hits, hits + misses, z)
        return interval if self.average is None else Interval(*(float(end[0]) for end in interval))


class Precision(Proportion):
    """TP / (TP + FP): the share of flagged rows that are positive.

    >>> Precision().step([1, 0, 1], [0.9, 0.8, 0.1])
    0.5
    """

    _why_undefined = "no row was predicted positive"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.tp, c.fp


class Recall(Proportion):
    """TP / (TP + FN): the share of positives that are flagged, also called sensitivity or TPR.

    >>> Recall(num_classes=3, average=None).step([0, 1, 2, 2], [0, 2, 2, 1])
    array([1. , 0. , 0.5])
    """

    _why_undefined = "no row is positive"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.tp, c.fn


class Specificity(Proportion):
    """TN / (TN + FP): the share of negatives that are left alone.

    >>> Specificity().step([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """

    _why_undefined = "no row is negative"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.tn, c.fp


class FalsePositiveRate(Proportion):
    """FP / (FP + TN): the share of negatives that are flagged.

    >>> FalsePositiveRate().step([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.25
    """

    higher_is_better = False
    _why_undefined = "no row is negative"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.fp, c.tn


class Jaccard(Proportion):
    """TP / (TP + FP + FN): intersection over union. Its macro average is segmentation's mean IoU.

    >>> Jaccard().step([1, 1, 0, 0], [1, 0, 0, 0])
    0.5
    """

    _why_undefined = "no row is positive or was predicted so"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.tp, c.fp + c.fn


class FBeta(CountsMetric):
    """(1 + β²) TP / ((1 + β²) TP + β² FN + FP): recall counts `beta` times as much as precision.

    >>> FBeta(beta=2).step([1, 1, 0], [1, 0, 1])
    0.5
    """

    higher_is_better = True
    _why_undefined = Jaccard._why_undefined

    def __init__(self, beta: float, **options: Unpack[RatioOptions]) -> None:
        self.beta = check.number("beta", beta, 0, 1e100)
        super().__init__(**options)

    @property
    def name(self) -> str:
        return "fbeta"

    def formula(self, c: Counts) -> FloatArray:
        hits = (1 + self.beta**2) * c.tp
        return hits / (hits + self.beta**2 * c.fn + c.fp)


class F1(CountsMetric):
    """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

    >>> F1(pos_label="spam", neg_label="ham").step(["spam", "ham", "spam"], [0.9, 0.7, 0.8])
    0.8
    """

    higher_is_better = True
    _why_undefined = Jaccard._why_undefined

    def formula(self, c: Counts) -> FloatArray:
        return 2 * c.tp / (2 * c.tp + c.fp + c.fn)
