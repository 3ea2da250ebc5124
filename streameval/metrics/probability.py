"""Metrics of how good the probabilities themselves are."""

import math
from typing import Any, TypeVar, Unpack

import numpy as np

from streameval.aliases import FloatArray
from streameval.inputs import options as check
from streameval.inputs.multiclass import Wants
from streameval.metrics.averages import Average
from streameval.metrics.task import Classification, TaskOptions
from streameval.results.types import CalibrationCurveResult, Interval
from streameval.statistics.base import Spec
from streameval.statistics.calibration import BinsSpec
from streameval.statistics.moments import MomentsSpec, Quantity
from streameval.statistics.per_class import PerClassSpec

R = TypeVar("R")


class Probabilistic(Classification[R]):
    """A multilabel task pools its labels, each a binary prediction."""

    def _uses_pooled(self, spec: Spec[Any]) -> None:
        self._uses(PerClassSpec(spec.reader, spec, 1) if self._task.kind == "multilabel" else spec)

    def _statistics(self, state: Any) -> list[Any]:
        found = super()._statistics(state)
        return found[0].parts if self._task.kind == "multilabel" else found


class Loss(Probabilistic[float], Average):
    higher_is_better = False
    _multiclass: Wants
    _of_probabilities: Quantity
    _of_logits: Quantity

    def __init__(self, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        if self._task.kind == "multiclass":
            self._uses(MomentsSpec(self._per_row(self._multiclass), Quantity.PRED))
        else:
            quantity = self._of_logits if self.from_logits else self._of_probabilities
            self._uses_pooled(MomentsSpec(self._per_label("probability"), quantity))

    def _interval(self, z: float, *statistics: Any) -> Interval:
        if self._task.kind == "multilabel":
            raise self._no_interval(" The labels of one row are not independent.")
        return super()._interval(z, *statistics)


class LogLoss(Loss):
    """Cross-entropy in nats: the mean of −log(the true class's probability).

    Probabilities are clipped to [2.2e-16, 1 − 2.2e-16], as scikit-learn clips float64. Logits need no clipping.

    >>> LogLoss(num_classes=2, from_logits=True).step([0], [[0.0, 1000.0]])
    1000.0
    """

    _multiclass, _of_probabilities, _of_logits = "log_loss", Quantity.LOG_LOSS, Quantity.LOG_LOSS_FROM_LOGIT


class Perplexity(LogLoss):
    """exp(log loss): the number of equally likely choices that would be as hard to guess.

    >>> tokens, logits = np.array([[3, 1, -100]]), np.zeros((1, 3, 8))
    >>> round(Perplexity(num_classes=8, from_logits=True, ignore_index=-100).step(tokens, logits), 9)
    8.0
    """

    def _transform(self, mean: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return np.exp(mean)


class Brier(Loss):
    """The mean squared error of the probabilities. As in scikit-learn, it is summed over classes if there are over two.

    >>> Brier().step([1, 0], [0.5, 0.0])
    0.125
    """

    _multiclass, _of_probabilities, _of_logits = "brier", Quantity.SQUARED_ERROR, Quantity.BRIER_FROM_LOGIT

    def _transform(self, mean: FloatArray) -> FloatArray:
        return mean / 2 if self._task.kind == "multiclass" and len(self._task.classes) == 2 else mean


class Calibration(Probabilistic[R]):
    """Over `n_bins` even bins. A multiclass task compares the highest probability with whether its class is right."""

    def __init__(self, n_bins: int, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        self.n_bins = check.whole("n_bins", n_bins, 1, 100_000)
        if self._task.kind == "multiclass":
            self._uses(BinsSpec(self._per_row("confidence"), self.n_bins, False))
        else:
            self._uses_pooled(BinsSpec(self._per_label("probability"), self.n_bins, self.from_logits))

    def _curve(self, bins: Any) -> CalibrationCurveResult:
        table = bins.table()
        weight, observed, predicted = table[table[:, 0] > 0].T
        if not len(weight):
            self._undefined()
        return CalibrationCurveResult(predicted / weight, observed / weight, weight.copy())


class CalibrationCurve(Calibration[CalibrationCurveResult]):
    """The reliability diagram: the share of positives against the mean probability, in `n_bins` even bins.

    >>> CalibrationCurve(n_bins=2).step([0, 1, 1], [0.2, 0.4, 0.9]).observed
    array([0.5, 1. ])
    """

    def __init__(self, n_bins: int = 15, **task: Unpack[TaskOptions]) -> None:
        super().__init__(n_bins, **task)

    def _formula(self, *statistics: Any) -> CalibrationCurveResult:
        return self._curve(statistics[0])


class CalibrationError(Calibration[float]):
    """The gap between probability and outcome in `n_bins` even bins.

    `norm` is "l1" for its weighted mean (ECE), "l2" for the root mean square, or "max".

    >>> CalibrationError().step([0, 1], [0.75, 0.75])
    0.25
    """

    higher_is_better = False

    def __init__(self, n_bins: int = 15, *, norm: str = "l1", **task: Unpack[TaskOptions]) -> None:
        self.norm = check.choice("norm", norm, ("l1", "l2", "max"))
        super().__init__(n_bins, **task)

    def _formula(self, *statistics: Any) -> float:
        curve = self._curve(statistics[0])
        gaps = abs(curve.observed - curve.predicted)
        if not len(gaps):
            return math.nan
        if self.norm == "l2":
            return math.sqrt(np.average(gaps**2, weights=curve.weight))
        return float(gaps.max() if self.norm == "max" else np.average(gaps, weights=curve.weight))
