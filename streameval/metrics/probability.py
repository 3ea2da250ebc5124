"""Metrics of how good the probabilities themselves are."""

import sys
from typing import Any, ClassVar, Literal, TypeVar, Unpack

import numpy as np

from streameval import numerics
from streameval.aliases import Array, FloatArray
from streameval.inputs import options as check
from streameval.inputs.class_scores import ClassScores
from streameval.inputs.multiclass import Summary
from streameval.metrics.averages import Average
from streameval.metrics.regression import squared_error
from streameval.metrics.task import Classification, TaskOptions
from streameval.results.types import CalibrationCurveResult, Interval
from streameval.statistics.base import Spec
from streameval.statistics.calibration import Bins
from streameval.statistics.moments import Moments
from streameval.statistics.per_class import PerClass
from streameval.statistics.quantities import Quantity, quantity, the_prediction

R = TypeVar("R")
_EPSILON = sys.float_info.epsilon


@quantity(None)
def log_loss(y: float, p: float, parameter: float) -> Any:
    return -numerics.log(min(max(p if y > 0.0 else 1.0 - p, _EPSILON), 1.0 - _EPSILON))


@quantity(None)
def log_loss_of_logit(y: float, logit: float, parameter: float) -> Any:
    return max(-logit if y > 0.0 else logit, 0.0) + numerics.log1p(numerics.exp(-abs(logit)))


def log_loss_of_classes(scores: ClassScores, classes: Array, logits: bool) -> tuple[Array, Array]:
    own = scores.at(classes).astype(np.float64)
    if logits:
        return classes, (scores.best[1] - own) + np.log(scores.exponential_sums()[0])
    return classes, -np.log(np.clip(own, _EPSILON, 1 - _EPSILON))


@quantity(None)
def brier_of_logit(y: float, logit: float, parameter: float) -> Any:
    odds = numerics.exp(-abs(logit))
    miss = (1.0 if (-logit if y > 0.0 else logit) > 0.0 else odds) / (1.0 + odds)
    return miss * miss


def brier_of_classes(scores: ClassScores, classes: Array, logits: bool) -> tuple[Array, Array]:
    own = scores.at(classes).astype(np.float64)
    if not logits:
        return classes, np.maximum(scores.probability_sums[1] - 2 * own + 1, 0)
    total, squares = scores.exponential_sums()
    return classes, np.maximum(squares / total**2 - 2 * np.exp(own - scores.best[1]) / total + 1, 0)


def confidence(scores: ClassScores, classes: Array, logits: bool) -> tuple[Array, Array]:
    """Whether the best class is right, and its probability."""
    winners, top = scores.best
    return winners == classes, 1 / scores.exponential_sums()[0] if logits else np.minimum(top, 1)


class Probabilistic(Classification[R]):
    """A multilabel task pools its labels, each a binary prediction."""

    def _uses_pooled(self, spec: Spec[Any]) -> None:
        self.uses(Spec(spec.reader, PerClass, (spec, 1)) if self.task.kind == "multilabel" else spec)

    def statistics_in(self, state: Any) -> list[Any]:
        found = super().statistics_in(state)
        return found[0].parts if self.task.kind == "multilabel" else found


class Loss(Probabilistic[float], Average[float]):
    higher_is_better = False
    #: Of a probability, of a logit, and of a row of class scores.
    _losses: ClassVar[tuple[Quantity, Quantity, Summary]]

    def __init__(self, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        of_probability, of_logit, of_classes = self._losses
        if self.task.kind == "multiclass":
            self.uses(Spec(self._per_row("probabilities", of_classes), Moments, (the_prediction,)))
        else:
            loss = of_logit if self.from_logits else of_probability
            self._uses_pooled(Spec(self._per_label("probability"), Moments, (loss,)))

    def _interval(self, z: float, *statistics: Any) -> Interval:
        if self.task.kind == "multilabel":
            raise self._no_interval(" The labels of one row are not independent.")
        return super()._interval(z, *statistics)


class LogLoss(Loss):
    """Cross-entropy in nats: the mean of −log(the true class's probability).

    Probabilities are clipped to [2.2e-16, 1 − 2.2e-16], as scikit-learn clips float64. Logits need no clipping.

    >>> LogLoss(num_classes=2, from_logits=True).step([0], [[0.0, 1000.0]])
    1000.0
    """

    _losses = log_loss, log_loss_of_logit, log_loss_of_classes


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

    _losses = squared_error, brier_of_logit, brier_of_classes

    def _transform(self, mean: FloatArray) -> FloatArray:
        return mean / 2 if self.task.kind == "multiclass" and len(self.task.classes) == 2 else mean


class Calibration(Probabilistic[R]):
    """Over `n_bins` even bins. A multiclass task compares the highest probability with whether its class is right."""

    option_help = {"n_bins": "The number of even bins."}

    def __init__(self, n_bins: int, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        self.n_bins = check.whole("n_bins", n_bins, 1, 100_000)
        if self.task.kind == "multiclass":
            self.uses(Spec(self._per_row("probabilities", confidence), Bins, (self.n_bins, False)))
        else:
            self._uses_pooled(Spec(self._per_label("probability"), Bins, (self.n_bins, self.from_logits)))

    def _curves(self, bins: Bins) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The mean probability, the share of positives and the weight, each shaped (slots, bins)."""
        table, empty = bins.table()
        self.undefined(empty)
        weight = table[..., 0]
        shares = numerics.ratio(table, table[..., :1])
        return shares[..., 2], shares[..., 1], weight


class CalibrationCurve(Calibration[CalibrationCurveResult]):
    """The reliability diagram: the share of positives against the mean probability, in `n_bins` even bins.

    >>> CalibrationCurve(n_bins=2).step([0, 1, 1], [0.2, 0.4, 0.9]).observed
    array([0.5, 1. ])
    """

    def __init__(self, n_bins: int = 15, **task: Unpack[TaskOptions]) -> None:
        super().__init__(n_bins, **task)

    def read_out(self, *statistics: Any) -> Any:
        curves = zip(*self._curves(statistics[0]), strict=True)
        return [CalibrationCurveResult(*(part[curve[-1] > 0] for part in curve)) for curve in curves]


class CalibrationError(Calibration[float]):
    """The gap between probability and outcome in `n_bins` even bins.

    >>> CalibrationError().step([0, 1], [0.75, 0.75])
    0.25
    """

    higher_is_better = False

    option_help = {"norm": '"l1" for the weighted mean of the gaps (ECE), "l2" for their root mean square, or "max".'}

    def __init__(
        self, n_bins: int = 15, *, norm: Literal["l1", "l2", "max"] = "l1", **task: Unpack[TaskOptions]
    ) -> None:
        self.norm = check.choice("norm", norm, ("l1", "l2", "max"))
        super().__init__(n_bins, **task)

    def read_out(self, *statistics: Any) -> Any:
        predicted, observed, weight = self._curves(statistics[0])
        gaps = abs(observed - predicted)
        if self.norm == "max":
            return np.fmax.reduce(gaps, axis=1)
        mean = numerics.weighted_means(gaps if self.norm == "l1" else gaps**2, weight > 0, weight)
        return mean if self.norm == "l1" else np.sqrt(mean)
