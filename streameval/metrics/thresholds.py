"""Curves over the threshold, and choices of it."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, Literal, Unpack, get_args, overload

import numpy as np

from streameval.aliases import Data, FloatArray, TypeVar
from streameval.errors import InputError
from streameval.inputs import options as check
from streameval.inputs.probabilities import SLACK
from streameval.inputs.thresholds import RawThreshold, RawThresholds, for_logits, sigmoid
from streameval.metrics.histogram_metric import HistogramMetric
from streameval.metrics.task import LabelOptions
from streameval.results.base import ClassCurves, Results
from streameval.results.types import BestThresholdResult, PRCurveResult, ROCCurveResult, ThresholdSensitivityResult
from streameval.statistics.histogram import curves
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE, POSITIVE
from streameval.statistics.histogram.slots import Scores

K = TypeVar("K", bound=int | Iterable[Any] | None, default=None, covariant=True)
One = TypeVar("One", default=Any)
Criterion = Literal["closest", "youden", "f1", "cost", "recall", "precision"]

_MOST_HIDDEN = 0.01  # of the weight, between two points of a curve
_WORTH_AN_ESTIMATE = 0.001  # the merit by which a point that is not exact must beat those that are


class CurveOptions(LabelOptions, Generic[K], total=False):
    num_classes: K
    classes: K
    num_labels: K
    max_bins: int | None
    exact: bool


class OverThresholds(HistogramMetric[Any], Generic[K, One]):
    """A binary task gives one result, and other tasks a dict with one for each class.

    Thresholds are in the units of the scores. With `from_logits` they are probabilities, as `threshold=` takes them,
    or logits where those are too large for a probability to name.
    """

    _collection: type[Results] = Results

    def __init__(self, **options: Unpack[CurveOptions[K]]) -> None:
        super().__init__(**options)  # type: ignore[arg-type]

    if TYPE_CHECKING:

        @overload
        def compute(self: "OverThresholds[None, One]") -> One: ...
        @overload
        def compute(self: "OverThresholds[int | Iterable[Any], One]") -> ClassCurves[One]: ...
        @overload
        def compute(self) -> Any: ...
        def compute(self) -> Any: ...

        @overload
        def step(self: "OverThresholds[None, One]", *args: Data, **kwargs: Data) -> One: ...
        @overload
        def step(self: "OverThresholds[int | Iterable[Any], One]", *args: Data, **kwargs: Data) -> ClassCurves[One]: ...
        @overload
        def step(self, *args: Data, **kwargs: Data) -> Any: ...
        def step(self, *args: Data, **kwargs: Data) -> Any: ...

    @abstractmethod
    def _result(self, scores: Scores) -> One | None:
        """For one class of one slot; None if no threshold is within the limits."""

    @abstractmethod
    def _no_result(self) -> One: ...

    def _each(self, statistic: Any, function: Callable[[Scores], Any]) -> list[list[tuple[float, float, Any]]]:
        """By class and slot: the weight of negatives and of positives, and `function` of the scores or None."""

        def read(scores: Scores) -> tuple[float, float, Any]:
            defined = self._defined(scores.negative, scores.positive)[0]
            return scores.negative[0], scores.positive[0], function(scores) if defined else None

        parts, keep = self._classes(statistic)
        return [histograms.each(read, keep) for histograms in parts]

    def read_out(self, *statistics: Any) -> Any:
        slots = list(zip(*self._each(statistics[0], self._result), strict=True))
        if any(result is None for classes in slots for *_, result in classes):
            negative, positive, missing = np.array([[(n, p, r is None) for n, p, r in row] for row in slots]).transpose(
                2, 0, 1
            )
            self._report(negative, positive)
            self.undefined((self._defined(negative, positive) * missing).any(axis=1), self._unmet())
        results = [[result or self._no_result() for *_, result in classes] for classes in slots]
        if self.task.kind == "binary":
            return [result for (result,) in results]
        noun, labels = self.result_axis
        return [self._collection(zip(labels, classes, strict=True), noun) for classes in results]

    def points(self) -> dict[Any, curves.Points]:
        """The weight above each threshold, for each class where the metric is defined."""
        found = self.read_state(lambda state: self._each(self.statistics_in(state)[0], self._points))
        labels = self.task.classes[1:] if self.task.kind == "binary" else self.task.classes
        return {label: points for label, ((_, _, points),) in zip(labels, found, strict=True) if points is not None}

    def _unmet(self) -> str:
        return ""

    def _points(self, scores: Scores, most_hidden: tuple[float, float, float] | None = None) -> curves.Points:
        most_hidden = most_hidden or (math.inf, math.inf, _MOST_HIDDEN * (scores.negative[0] + scores.positive[0]))
        points = curves.points(scores.cells, None if scores.exact else most_hidden)
        if self.from_logits:
            named = for_logits(points.thresholds, points.below, points.above, self.task.kind != "multiclass")
            return points._replace(thresholds=named).take(named == named)
        if points.above[-1] < -SLACK or points.below[0] > 1 + SLACK:
            return points._replace(thresholds=points.thresholds.view(RawThresholds))
        return points


def _nans(count: int) -> list[FloatArray]:
    return [np.full(1, math.nan) for _ in range(count)]


class ROCCurve(OverThresholds[K, ROCCurveResult]):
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


class PRCurve(OverThresholds[K, PRCurveResult]):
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


class BestThreshold(OverThresholds[K, BestThresholdResult]):
    """The threshold that is best by `criterion`, among those within the limits. The highest wins a tie.

    >>> BestThreshold("recall", min_precision=1.0).step([0, 1, 0, 1], [1, 2, 3, 4]).threshold
    3.5
    """

    option_help = {
        "criterion": '"closest" is the ROC point nearest (0, 1). "youden" maximises TPR − FPR; "f1", "recall" and '
        '"precision" maximise those. "cost" minimises fp_cost × FP + fn_cost × FN.',
        "fp_cost": "The cost of a false positive; 1 by default.",
        "fn_cost": "The cost of a false negative; 1 by default.",
        "min_precision": "Only thresholds with this precision or more.",
        "min_recall": "Only thresholds with this recall or more.",
        "max_fpr": "Only thresholds with this false positive rate or less.",
    }

    def __init__(
        self,
        criterion: Criterion = "closest",
        *,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        **options: Unpack[CurveOptions[K]],
    ) -> None:
        super().__init__(**options)
        self.criterion = check.choice("criterion", criterion, get_args(Criterion))
        if criterion != "cost" and (fp_cost is not None or fn_cost is not None):
            raise InputError('fp_cost and fn_cost need criterion="cost".')
        self._costs = [check.number(k, 1 if v is None else v) for k, v in (("fp_cost", fp_cost), ("fn_cost", fn_cost))]
        limits = {"min_precision": min_precision, "min_recall": min_recall, "max_fpr": max_fpr}
        self._limits = {name: check.number(name, value, 0, 1) for name, value in limits.items() if value is not None}

    def _unmet(self) -> str:
        return f"no threshold meets {' and '.join(f'{name}={limit}' for name, limit in self._limits.items())}"

    def _result(self, scores: Scores) -> BestThresholdResult | None:
        most_hidden = _WORTH_AN_ESTIMATE * scores.negative[0], _WORTH_AN_ESTIMATE * scores.positive[0], math.inf
        fp, tp, thresholds, _, lowest, exact = self._points(scores, most_hidden)
        fn, fpr, tpr = tp[-1] - tp, fp / fp[-1], tp / tp[-1]
        precision = np.concatenate([[math.nan], tp[1:] / (tp[1:] + fp[1:])])
        allowed = (tpr >= self._limits.get("min_recall", 0)) & (fpr <= self._limits.get("max_fpr", 1))
        allowed &= lowest > -math.inf  # no score of minus infinity is above a threshold
        if "min_precision" in self._limits or self.criterion == "precision":
            allowed &= precision >= self._limits.get("min_precision", 0)
        if not allowed.any():
            return None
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


class ThresholdSensitivity(OverThresholds[K, ThresholdSensitivityResult]):
    """How smooth the ROC curve is: the most that moving the threshold by `delta` can change TPR and FPR, and where.

    >>> ThresholdSensitivity(0.1).step([1, 1, 1, 1, 0], [0.50, 0.52, 0.54, 0.9, 0.1]).tpr_change
    0.75
    """

    option_help = {"delta": "How far the threshold moves."}

    def __init__(self, delta: float, **options: Unpack[CurveOptions[K]]) -> None:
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
