"""How well scores rank, as one number."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Unpack

import numpy as np

from streameval.aliases import FloatArray
from streameval.core.metric import NumberOrArray
from streameval.inputs import options as check
from streameval.metrics.histogram_metric import HistogramMetric, HistogramOptions
from streameval.metrics.intervals import Estimate
from streameval.metrics.task import AVERAGE_HELP, A
from streameval.numerics import weighted_means
from streameval.results.base import first_slot
from streameval.results.types import Interval
from streameval.statistics.histogram import areas
from streameval.statistics.histogram.slots import Scores


class RankingOptions(HistogramOptions, Generic[A], total=False):
    average: A


class Ranking(NumberOrArray[A], HistogramMetric[Any]):
    """Classes are combined by `average`, over those where the metric is defined. A binary task has one value."""

    higher_is_better = True
    option_help = {"average": AVERAGE_HELP}

    def __init__(self, *, average: A = "auto", **options: Unpack[HistogramOptions]) -> None:  # type: ignore[assignment]
        self.average: str | None = average
        super().__init__(**options)
        self.uses(*self.specs, no_columns=self._no_columns(average))
        resolved = self._averaging(average)
        self.average = "auto" if self.task.kind == "binary" else resolved

    def _pools_classes(self) -> bool:
        return self.average == "micro"

    @abstractmethod
    def _fill(self, scores: Scores, out: FloatArray) -> None:
        """Write each slot's value. Where it is undefined, any will do."""

    def _value(self, scores: Scores) -> float:
        self._fill(scores, out := np.empty(1))
        return float(out[0])

    def read_out(self, *statistics: Any) -> Any:
        return self._averaged(statistics[0], lambda scores, out: self._fill(scores, out[0]), 1)[0]

    def _averaged(self, statistic: Any, fill: Callable[[Scores, FloatArray], None], width: int) -> list[FloatArray]:
        """The average over classes of each of the `width` numbers that `fill` writes for each slot."""
        parts, keep = self._classes(statistic)
        table = np.empty((len(parts), 2 + width, statistic.size))
        for histograms, rows in zip(parts, table, strict=True):
            for slots, scores in histograms.read(keep):
                rows[0, slots], rows[1, slots] = scores.negative, scores.positive
                fill(scores, rows[2:, slots])
        negative, positive, *values = table.transpose(1, 2, 0)
        defined = self._defined(negative, positive)
        if np.count_nonzero(defined) < defined.size:
            self._report(negative, positive, averaged=self.average is not None)
            values = [np.where(defined, part, np.nan) for part in values]
        if self.average is None or len(parts) == 1:
            return [part.copy() if self.average is None else part[:, 0] for part in values]
        return [weighted_means(part, defined, positive if self.average == "weighted" else None) for part in values]

    def _ends(self, statistic: Any, read: Callable[[Scores], tuple[float, float]]) -> Interval:
        """The average over classes of an interval that `read` gives for each, in a state of one slot."""

        def fill(scores: Scores, out: FloatArray) -> None:
            if self._defined(scores.negative, scores.positive)[0]:
                out[:, 0] = read(scores)

        return Interval(*map(first_slot, self._averaged(statistic, fill, 2)))


class Area(Ranking[A]):
    @abstractmethod
    def _bounds(self, scores: Scores) -> tuple[float, float]: ...

    def bounds(self) -> Interval:
        """The interval that is certain to hold the exact value. Its ends are equal while no scores are pooled.

        It covers the error of binning alone, not that of sampling.
        """

        def read(scores: Scores) -> tuple[float, float]:
            value = self._value(scores)
            low, high = (value, value) if scores.exact else self._bounds(scores)
            return min(low, value), max(high, value)

        return self.read_state(lambda state: self._ends(self.statistics_in(state)[0], read))


class AUROC(Area[A], Estimate[Any]):
    """The area under the ROC curve: the chance that a positive outscores a negative, with ties counting half.

    >>> auc = AUROC()
    >>> auc.update([0, 0, 1, 1], [-3.0, 0.4, 0.35, 8.0])
    >>> auc.compute(), auc.bounds()
    (0.75, Interval(low=0.75, high=0.75))
    """

    option_help = {
        "max_fpr": "Stop at this false positive rate, and rescale as scikit-learn does: chance is still 0.5."
    }

    def __init__(self, *, max_fpr: float | None = None, **options: Unpack[RankingOptions[A]]) -> None:
        self.max_fpr = None if max_fpr is None else check.number("max_fpr", max_fpr, 0, 1, above=True)
        super().__init__(**options)

    def _fill(self, scores: Scores, out: FloatArray) -> None:
        areas.auc[()](scores.apart, scores.starts_apart, scores.negative, scores.positive, self.max_fpr or 1.0, out)

    def _bounds(self, scores: Scores) -> tuple[float, float]:
        return areas.auc_bounds(scores.cells, scores.negative[0], scores.positive[0], self.max_fpr or 1.0)

    def _interval(self, z: float, *statistics: Any) -> Interval:
        if (self.max_fpr or 1) < 1 or self.average not in ("auto", None):
            raise self._no_interval(" DeLong's method is for one whole curve: no max_fpr, and average=None.")

        def read(scores: Scores) -> tuple[float, float]:
            if min(totals := (scores.negative[0], scores.positive[0])) <= 1:
                return self._too_few()
            value, reach = self._value(scores), z * areas.delong_error(scores.apart, *totals)
            return max(value - reach, 0.0), min(value + reach, 1.0)

        return self._ends(statistics[0], read)


class AveragePrecision(Area[A]):
    """The area under the PR curve, as steps: the mean, over the positives, of the precision at their score.

    >>> AveragePrecision().step([1, 0, 0, 0, 0], [0.3] * 5)
    0.2
    """

    _needs_negatives = False

    def _fill(self, scores: Scores, out: FloatArray) -> None:
        areas.average_precision[()](scores.apart, scores.starts_apart, scores.positive, scores.positive_squares, out)

    def _bounds(self, scores: Scores) -> tuple[float, float]:
        return areas.average_precision_bounds(scores.cells, scores.positive[0])


class KS(Ranking[A]):
    """The Kolmogorov–Smirnov statistic between the scores of positives and negatives: the largest |TPR − FPR|.

    >>> KS().step([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    0.5
    """

    def _fill(self, scores: Scores, out: FloatArray) -> None:
        areas.largest_gap[()](scores.apart, scores.starts_apart, scores.negative, scores.positive, out)
