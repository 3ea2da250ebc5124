"""Metrics that are a formula over each class's confusion counts."""

import math
from abc import abstractmethod
from typing import Any, Generic, Literal, Unpack

import numpy as np

from streameval.aliases import BoolArray, FloatArray
from streameval.core.metric import NumberOrArray
from streameval.errors import listed
from streameval.inputs import options as check
from streameval.locks import once
from streameval.metrics.intervals import Estimate, wilson
from streameval.metrics.task import AVERAGE_HELP, THRESHOLD_HELP, A, Classification, DecisionOptions, TaskOptions
from streameval.numerics import weighted_means
from streameval.results.types import Interval
from streameval.statistics.counts import Counts

ZeroDivision = float | Literal["warn"]


class RatioOptions(DecisionOptions, Generic[A], total=False):
    average: A
    zero_division: ZeroDivision


class CountsMetric(NumberOrArray[A], Classification[Any], Estimate[Any]):
    """The base for metrics of confusion counts, your own too. Define `formula`.

    >>> class Markedness(CountsMetric):
    ...     higher_is_better = True
    ...     def formula(self, c):
    ...         return c.tp / (c.tp + c.fp) + c.tn / (c.tn + c.fn) - 1
    >>> Markedness().step([0, 0, 1], [0, 1, 1])
    0.5
    """

    option_help = {
        "threshold": THRESHOLD_HELP,
        "average": AVERAGE_HELP,
        "zero_division": "The value of an undefined ratio. By default it is NaN with a warning, and 0 in an average.",
    }
    _why_undefined = "its formula divides by zero"

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        average: A = "auto",  # type: ignore[assignment]
        zero_division: ZeroDivision = "warn",
        **task: Unpack[TaskOptions],
    ) -> None:
        super().__init__(**task)
        self.average, self.zero_division = self._averaging(average), zero_division
        if zero_division != "warn" and zero_division == zero_division:
            self.zero_division = check.number("zero_division", zero_division, 0, 1)
        self.uses(self._confusion(threshold), no_columns=self._no_columns(average))

    @abstractmethod
    def formula(self, c: Counts) -> FloatArray:
        """The value for each class, from arrays of counts. Leave 0 / 0 as it comes: NaN."""

    @once
    def _by_element(self) -> bool:
        """Whether the formula takes each class by itself, so that one call can do the classes of all slots."""
        if type(self).formula.__module__.startswith("streameval."):
            return True
        counts = Counts(*np.random.default_rng(0).integers(5, size=(4, 60)) * 1.5)
        try:
            alone = np.concatenate([self.formula(counts[i : i + 1]) for i in range(60)])
            return np.allclose(self.formula(counts), alone, 1e-12, 0, equal_nan=True)
        except Exception:  # it may count on the number of classes
            return False

    def _selected(self, counts: Counts) -> tuple[Counts, BoolArray | None]:
        """The counts that the formula is applied to, and the classes that an average of its values is over.

        As in scikit-learn, those are the classes that occur, or all multilabel columns.
        """
        if self.average in ("auto", None):
            return counts if self.average is None else counts[:, 1:], None
        occur = counts.tp + counts.fp + counts.fn
        counted = (occur + counts.tn if self.task.kind == "multilabel" else occur) > 0
        if self.task.ignored_class is not None and self.task.kind != "multilabel":
            counted[:, self.task.ignored_class] = False
        return (counts.pooled(counted), None) if self.average == "micro" else (counts, counted)

    def _values(self, counts: Counts, counted: BoolArray | None) -> FloatArray:
        with np.errstate(all="ignore"):
            if self._by_element:
                return np.array(self.formula(counts.flat()), np.float64).reshape(counts.tp.shape)
            values = np.zeros(counts.tp.shape)
            for slot in range(len(values)):
                classes = slice(None) if counted is None else counted[slot]
                values[slot, classes] = self.formula(counts[slot, classes]) if values[slot, classes].size else 0
            return values

    def read_out(self, *statistics: Any) -> Any:
        everything, empty = statistics[0].counts()
        counts, counted = self._selected(everything)
        values, any_empty = self._values(counts, counted), np.count_nonzero(empty)
        known = np.isfinite(values)
        if counted is not None:
            if np.count_nonzero(known) < known.size:
                values[~known] = 0.0 if self.zero_division == "warn" else self.zero_division
            values = weighted_means(values, counted, counts.tp + counts.fn if self.average == "weighted" else None)
            if np.count_nonzero(lacking := values != values) > any_empty:
                self.undefined(lacking & ~empty, f"{self._why_undefined}, for every class")
        elif np.count_nonzero(known) < known.size or self.task.ignored_class is not None:
            self._fill(values, ~known & ~empty[:, None])
        if any_empty:
            values[empty] = self.undefined(empty)
        return values[:, 0] if self.average in ("auto", "micro") else values

    def _fill(self, values: FloatArray, unknown: BoolArray) -> None:
        if self.average is None and self.task.ignored_class is not None and self.task.kind != "multilabel":
            unknown[:, self.task.ignored_class], values[:, self.task.ignored_class] = False, math.nan
        if self.zero_division != "warn":
            values[unknown] = self.zero_division
        elif unknown.any():
            noun, labels = self.result_axis
            lacking = [labels[i] for i in np.flatnonzero(unknown.any(axis=0)).tolist()]
            reason = self._why_undefined + (f" for {noun} {listed(lacking)}" if self.average is None else "")
            values[unknown] = self.undefined(unknown.any(axis=1), f"{reason}. zero_division= sets a value to use")


class Proportion(CountsMetric[A]):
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
        hits, misses = self._parts(self._selected(statistics[0].counts()[0])[0][0])
        self.undefined(not (hits + misses).all(), self._why_undefined)
        interval = wilson(hits, hits + misses, z)
        return interval if self.average is None else Interval(*(float(end[0]) for end in interval))


class Precision(Proportion[A]):
    """TP / (TP + FP): the share of flagged rows that are positive.

    >>> Precision().step([1, 0, 1], [0.9, 0.8, 0.1])
    0.5
    """

    _why_undefined = "no row was predicted positive"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.tp, c.fp


class Recall(Proportion[A]):
    """TP / (TP + FN): the share of positives that are flagged, also called sensitivity or TPR.

    >>> Recall(num_classes=3, average=None).step([0, 1, 2, 2], [0, 2, 2, 1])
    array([1. , 0. , 0.5])
    """

    _why_undefined = "no row is positive"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.tp, c.fn


class Specificity(Proportion[A]):
    """TN / (TN + FP): the share of negatives that are left alone.

    >>> Specificity().step([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """

    _why_undefined = "no row is negative"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.tn, c.fp


class FalsePositiveRate(Proportion[A]):
    """FP / (FP + TN): the share of negatives that are flagged.

    >>> FalsePositiveRate().step([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.25
    """

    higher_is_better = False
    _why_undefined = "no row is negative"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.fp, c.tn


class Jaccard(Proportion[A]):
    """TP / (TP + FP + FN): intersection over union. Its macro average is segmentation's mean IoU.

    >>> Jaccard().step([1, 1, 0, 0], [1, 0, 0, 0])
    0.5
    """

    _why_undefined = "no row is positive or was predicted so"

    def _parts(self, c: Counts) -> tuple[FloatArray, FloatArray]:
        return c.tp, c.fp + c.fn


class FBeta(CountsMetric[A]):
    """(1 + β²) TP / ((1 + β²) TP + β² FN + FP): recall counts `beta` times as much as precision.

    >>> FBeta(beta=2).step([1, 1, 0], [1, 0, 1])
    0.5
    """

    higher_is_better = True
    _why_undefined = Jaccard._why_undefined

    option_help = {"beta": "How many times as much recall counts as precision."}

    def __init__(self, beta: float, **options: Unpack[RatioOptions[A]]) -> None:
        self.beta = check.number("beta", beta, 0, 1e100)
        super().__init__(**options)

    @property
    def name(self) -> str:
        return "fbeta"

    def formula(self, c: Counts) -> FloatArray:
        hits = (1 + self.beta**2) * c.tp
        return hits / (hits + self.beta**2 * c.fn + c.fp)


class F1(CountsMetric[A]):
    """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

    >>> F1(pos_label="spam", neg_label="ham").step(["spam", "ham", "spam"], [0.9, 0.7, 0.8])
    0.8
    """

    higher_is_better = True
    _why_undefined = Jaccard._why_undefined

    def formula(self, c: Counts) -> FloatArray:
        return 2 * c.tp / (2 * c.tp + c.fp + c.fn)
