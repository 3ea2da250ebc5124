"""Curves over the threshold, and choices of it."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from streameval.aliases import FloatArray
from streameval.errors import InputError
from streameval.inputs import options as check
from streameval.inputs.probabilities import SLACK
from streameval.inputs.thresholds import RawThreshold, RawThresholds, for_logits, sigmoid
from streameval.metrics.ranked import HistogramOptions, Ranked, Scores
from streameval.results.base import ClassCurves, Results
from streameval.results.types import BestThresholdResult, PRCurveResult, ROCCurveResult, ThresholdSensitivityResult
from streameval.statistics.histogram import curves
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE, POSITIVE

_MOST_HIDDEN = 0.01  # of the weight, between two points of a curve
_WORTH_AN_ESTIMATE = 0.001  # the merit by which a point that is not exact must beat those that are


class OverThresholds(Ranked[Any]):
    """A binary task gives one result, and other tasks a dict with one for each class.

    Thresholds are in the units of the scores. With `from_logits` they are probabilities, as `threshold=` takes them,
    or logits where those are too large for a probability to name.
    """

    _collection: type[Results] = Results

    @abstractmethod
    def _result(self, scores: Scores) -> Any: ...

    @abstractmethod
    def _no_result(self) -> Any: ...

    def _formula(self, *statistics: Any) -> Any:
        found = self._each(
            statistics[0], lambda s: (why := self._lacks(s), self._no_result() if why else self._result(s))
        )
        self._report([reason for reason, _ in found])
        if self._task.kind == "binary":
            return found[0][1]
        return self._collection(zip(self._axis[1], (result for _, result in found), strict=True), self._axis[0])

    def _points(self, scores: Scores, most_hidden: tuple[float, float, float] | None = None) -> curves.Points:
        most_hidden = most_hidden or (math.inf, math.inf, _MOST_HIDDEN * (scores.negative + scores.positive))
        points = curves.points(scores.cells, None if scores.exact else most_hidden)
        if self.from_logits:
            named = for_logits(points.thresholds, points.below, points.above, self._task.kind != "multiclass")
            return points._replace(thresholds=named).take(named == named)
        if points.above[-1] < -SLACK or points.below[0] > 1 + SLACK:
            return points._replace(thresholds=points.thresholds.view(RawThresholds))
        return points


def _nans(count: int) -> list[FloatArray]:
    return [np.full(1, math.nan) for _ in range(count)]


class ROCCurve(OverThresholds):
    """The true positive rate against the false positive rate, at a threshold between each two neighbouring scores.

    >>> roc = ROCCurve().step([0, 1, 1], [1, 2, 4])
    >>> roc.fpr, roc.tpr, roc.thresholds
    (array([0., 0., 0., 1.]), array([0. , 0.5, 1. , 1. ]), array([ inf,  3. ,  1.5, -inf]))
    """

    _collection = ClassCurves

    def _result(self, scores: Scores) -> ROCCurveResult:
        fp, tp, thresholds, *_ = self._points(scores)
        return ROCCurveResult(fp / fp[-1], tp / tp[-1], thresholds)

    def _no_result(self) -> ROCCurveResult:
        return ROCCurveResult(*_nans(3))


class PRCurve(OverThresholds):
    """Precision and recall at each threshold that flags something. No point is invented at recall 0.

    >>> pr = PRCurve().step([1, 0], [0.8, 0.2])
    >>> pr.precision, pr.recall, pr.baseline
    (array([1. , 0.5]), array([1., 1.]), 0.5)
    """

    _collection = ClassCurves
    _needs_negatives = False

    def _result(self, scores: Scores) -> PRCurveResult:
        fp, tp, thresholds = (values[1:] for values in self._points(scores)[:3])
        return PRCurveResult(tp / (tp + fp), tp / tp[-1], thresholds, float(tp[-1] / (tp[-1] + fp[-1])))

    def _no_result(self) -> PRCurveResult:
        precision, recall, thresholds = _nans(3)
        return PRCurveResult(precision, recall, thresholds, math.nan)


class BestThreshold(OverThresholds):
    """The threshold that is best by `criterion`, among those within the limits. The highest wins a tie.

    "closest" is the ROC point nearest (0, 1). "youden" maximises TPR − FPR; "f1", "recall" and "precision" maximise
    those. "cost" minimises fp_cost × FP + fn_cost × FN. The limits are `min_precision`, `min_recall` and `max_fpr`.

    >>> BestThreshold("recall", min_precision=1.0).step([0, 1, 0, 1], [1, 2, 3, 4]).threshold
    3.5
    """

    def __init__(
        self,
        criterion: str = "closest",
        *,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        **options: Unpack[HistogramOptions],
    ) -> None:
        super().__init__(**options)
        self.criterion = check.choice(
            "criterion", criterion, ("closest", "youden", "f1", "cost", "recall", "precision")
        )
        if criterion != "cost" and (fp_cost is not None or fn_cost is not None):
            raise InputError('fp_cost and fn_cost need criterion="cost".')
        self._costs = [check.number(k, 1 if v is None else v) for k, v in (("fp_cost", fp_cost), ("fn_cost", fn_cost))]
        limits = {"min_precision": min_precision, "min_recall": min_recall, "max_fpr": max_fpr}
        self._limits = {name: check.number(name, value, 0, 1) for name, value in limits.items() if value is not None}

    def _result(self, scores: Scores) -> BestThresholdResult:
        most_hidden = _WORTH_AN_ESTIMATE * scores.negative, _WORTH_AN_ESTIMATE * scores.positive, math.inf
        fp, tp, thresholds, _, lowest, exact = self._points(scores, most_hidden)
        fn, fpr, tpr = tp[-1] - tp, fp / fp[-1], tp / tp[-1]
        precision = np.concatenate([[math.nan], tp[1:] / (tp[1:] + fp[1:])])
        allowed = (tpr >= self._limits.get("min_recall", 0)) & (fpr <= self._limits.get("max_fpr", 1))
        allowed &= lowest > -math.inf  # no score of minus infinity is above a threshold
        if "min_precision" in self._limits or self.criterion == "precision":
            allowed &= precision >= self._limits.get("min_precision", 0)
        if not allowed.any():
            self._undefined(f"no threshold meets {' and '.join(f'{k}={v}' for k, v in self._limits.items())}")
            return self._no_result()
        merits: dict[str, Callable[[], Any]] = {
            "closest": lambda: -np.hypot(fpr, 1 - tpr),
            "youden": lambda: tpr - fpr,
            "f1": lambda: 2 * tp / (2 * tp + fp + fn),
            "cost": lambda: -np.dot(self._costs, [fp, fn]) / (np.dot(self._costs, [fp[-1], fn[0]]) or 1),
            "recall": lambda: tpr,
            "precision": lambda: precision,
        }
        merit = (merits[self.criterion]() - _WORTH_AN_ESTIMATE * ~exact)[allowed]
        # Points that tie in exact arithmetic can differ in their last digits, by the order in which rows were added.
        best = np.flatnonzero(allowed)[np.argmax(merit >= merit.max() - 1e-14)]
        threshold = thresholds[best] if isinstance(thresholds[best], RawThreshold) else float(thresholds[best])
        return BestThresholdResult(threshold, *(float(values[best]) for values in (tpr, fpr, precision)))

    def _no_result(self) -> BestThresholdResult:
        return BestThresholdResult(*[math.nan] * 4)


class ThresholdSensitivity(OverThresholds):
    """How smooth the ROC curve is: the most that moving the threshold by `delta` can change TPR and FPR, and where.

    >>> ThresholdSensitivity(0.1).step([1, 1, 1, 1, 0], [0.50, 0.52, 0.54, 0.9, 0.1]).tpr_change
    0.75
    """

    def __init__(self, delta: float, **options: Unpack[HistogramOptions]) -> None:
        self.delta = check.number("delta", delta, above=True)
        super().__init__(**options)

    def _result(self, scores: Scores) -> ThresholdSensitivityResult:
        cells = scores.apart
        with np.errstate(invalid="ignore"):
            places = cells[:, LOW] if scores.exact else cells[:, LOW] / 2 + cells[:, HIGH] / 2
        if self.from_logits:
            places = sigmoid(places)
        tpr, fpr = (curves.steepest(places, cells[:, column], self.delta) for column in (POSITIVE, NEGATIVE))
        return ThresholdSensitivityResult(*tpr, *fpr)

    def _no_result(self) -> ThresholdSensitivityResult:
        return ThresholdSensitivityResult(*[math.nan] * 4)
