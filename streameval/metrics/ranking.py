"""How well scores rank, as one number."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from streameval.inputs import options as check
from streameval.metrics.intervals import Estimate
from streameval.metrics.ranked import HistogramOptions, Ranked, Scores
from streameval.results.types import Interval
from streameval.statistics.histogram import areas
from streameval.statistics.histogram.grid import NEGATIVE, POSITIVE


class RankingOptions(HistogramOptions, total=False):
    average: str | None


class Ranking(Ranked[Any]):
    """Classes are combined by `average`, over those where the metric is defined. A binary task has one value."""

    higher_is_better = True

    def __init__(self, *, average: str | None = "auto", **options: Unpack[HistogramOptions]) -> None:
        self.average = average
        super().__init__(**options)
        self._uses(*self._specs, no_columns=self._no_columns(average))
        average = self._averaging(average)
        self.average = "auto" if self._task.kind == "binary" else average

    def _pools_classes(self) -> bool:
        return self.average == "micro"

    @abstractmethod
    def _value(self, scores: Scores) -> float: ...

    def _formula(self, *statistics: Any) -> Any:
        return self._averaged(statistics[0], lambda scores: (self._value(scores),), 1)[0]

    def _averaged(self, statistic: Any, read: Callable[[Scores], tuple[float, ...]], width: int) -> list[Any]:
        """The average over classes of each of the `width` numbers that `read` gives."""

        def row(scores: Scores) -> tuple[str | None, float, tuple[float, ...]]:
            reason = self._lacks(scores)
            return reason, scores.positive, (math.nan,) * width if reason else read(scores)

        reasons, support, values = map(list, zip(*self._each(statistic, row), strict=True))
        self._report(reasons, left_out=self.average is not None and not all(reasons))
        if self.average is None:
            return list(np.array(values).T.copy())
        if len(values) == 1 or all(reasons):
            return list(values[0])
        defined = np.array([not reason for reason in reasons])
        weights = np.array(support)[defined] if self.average == "weighted" else None
        return list(np.average(np.array(values)[defined], axis=0, weights=weights).tolist())


class Area(Ranking):
    @abstractmethod
    def _bounds(self, scores: Scores) -> tuple[float, float]: ...

    def bounds(self) -> Interval:
        """The interval that is certain to hold the exact value. Its ends are equal while no scores are pooled.

        It covers the error of binning alone, not that of sampling.
        """

        def read(scores: Scores) -> tuple[float, ...]:
            value = self._value(scores)
            low, high = (value, value) if scores.exact else self._bounds(scores)
            return min(low, value), max(high, value)

        with self._lock:
            return Interval(*self._averaged(self._statistics(self._current())[0], read, 2))


class AUROC(Area, Estimate[Any]):
    """The area under the ROC curve: the chance that a positive outscores a negative, with ties counting half.

    `max_fpr` stops at that false positive rate and rescales as scikit-learn does, so that chance is still 0.5.

    >>> auc = AUROC()
    >>> auc.update([0, 0, 1, 1], [-3.0, 0.4, 0.35, 8.0])
    >>> auc.compute(), auc.bounds()
    (0.75, Interval(low=0.75, high=0.75))
    """

    def __init__(self, *, max_fpr: float | None = None, **options: Unpack[RankingOptions]) -> None:
        self.max_fpr = None if max_fpr is None else check.number("max_fpr", max_fpr, 0, 1, above=True)
        super().__init__(**options)

    def _value(self, scores: Scores) -> float:
        return areas.auc(scores.apart, scores.negative, scores.positive, self.max_fpr or 1.0)

    def _bounds(self, scores: Scores) -> tuple[float, float]:
        return areas.auc_bounds(scores.cells, scores.negative, scores.positive, self.max_fpr or 1.0)

    def _interval(self, z: float, *statistics: Any) -> Interval:
        if (self.max_fpr or 1) < 1 or self.average not in ("auto", None):
            raise self._no_interval(" DeLong's method is for one whole curve: no max_fpr, and average=None.")

        def read(scores: Scores) -> tuple[float, ...]:
            if min(scores.negative, scores.positive) <= 1:
                return self._too_few()
            value, reach = self._value(scores), z * areas.delong_error(scores.apart, scores.negative, scores.positive)
            return max(value - reach, 0.0), min(value + reach, 1.0)

        return Interval(*self._averaged(statistics[0], read, 2))


class AveragePrecision(Area):
    """The area under the PR curve, as steps: the mean, over the positives, of the precision at their score.

    >>> AveragePrecision().step([1, 0, 0, 0, 0], [0.3] * 5)
    0.2
    """

    _needs_negatives = False

    def _value(self, scores: Scores) -> float:
        return areas.average_precision(scores.apart, scores.positive, scores.positive_squares)

    def _bounds(self, scores: Scores) -> tuple[float, float]:
        return areas.average_precision_bounds(scores.cells, scores.positive)


class KS(Ranking):
    """The Kolmogorov–Smirnov statistic between the scores of positives and negatives: the largest |TPR − FPR|.

    >>> KS().step([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    0.5
    """

    def _value(self, scores: Scores) -> float:
        gaps = (
            np.cumsum(scores.apart[:, NEGATIVE]) / scores.negative
            - np.cumsum(scores.apart[:, POSITIVE]) / scores.positive
        )
        return min(float(abs(gaps).max()), 1.0)
