"""The results that are more than a number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.inputs.options import choice
from streameval.results.base import Plottable, Result
from streameval.results.tables import MAX_COLUMNS, Table, shortened


class Interval(NamedTuple):
    """Two floats, or two arrays where the result has a value for each class."""

    low: Any
    high: Any


@dataclass(frozen=True, repr=False, eq=False)
class BiasVarianceResult(Result, Plottable):
    """`mse = bias_squared + variance + noise + residual`.

    Without `y_clean` the noise cannot be separated: it is None, `bias_squared` includes it, and `residual` is 0.
    """

    mse: float
    variance: float
    bias_squared: float
    noise: float | None
    residual: float


@dataclass(frozen=True, repr=False, eq=False)
class PointwiseBiasVarianceResult(BiasVarianceResult):
    """The averages, and each test point's own terms."""

    point_mse: FloatArray
    point_variance: FloatArray
    point_bias_squared: FloatArray
    point_noise: FloatArray | None


@dataclass(frozen=True, repr=False, eq=False)
class MISEResult(Result, Plottable):
    """`mise = bias_squared + variance`. `standard_error` is that of `mise` as a mean over the curves."""

    mise: float
    variance: float
    bias_squared: float
    standard_error: float


@dataclass(frozen=True, repr=False, eq=False)
class ROCCurveResult(Result, Plottable):
    """From (0, 0) to (1, 1). Flagging `scores > thresholds[i]` gives point i."""

    fpr: FloatArray
    tpr: FloatArray
    thresholds: FloatArray


@dataclass(frozen=True, repr=False, eq=False)
class PRCurveResult(Result, Plottable):
    """By rising recall. Flagging `scores > thresholds[i]` gives point i. `baseline` is the share of positives."""

    precision: FloatArray
    recall: FloatArray
    thresholds: FloatArray
    baseline: float


@dataclass(frozen=True, repr=False, eq=False)
class BestThresholdResult(Result):
    """What flagging `scores > threshold` gives."""

    threshold: float
    tpr: float
    fpr: float
    precision: float


@dataclass(frozen=True, repr=False, eq=False)
class ThresholdSensitivityResult(Result):
    """Raising the threshold from `tpr_threshold` by `delta` lowers TPR by `tpr_change`. Likewise for FPR."""

    tpr_change: float
    tpr_threshold: float
    fpr_change: float
    fpr_threshold: float


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationCurveResult(Result, Plottable):
    """For each bin that has rows: the mean probability, the share that was positive, and the rows' weight."""

    predicted: FloatArray
    observed: FloatArray
    weight: FloatArray


@dataclass(frozen=True, repr=False, eq=False)
class ConfusionMatrixResult(Result, Plottable):
    """Prints with predicted classes as rows. A multilabel one holds a 2×2 matrix for each label."""

    classes: Sequence[Any]
    _by_actual: Array

    def to_numpy(self, *, rows: Literal["predicted", "actual"]) -> Array:
        """The counts, with the named classes as rows. scikit-learn's are `rows="actual"`."""
        actual = choice("rows", rows, ("predicted", "actual")) == "actual"
        return (self._by_actual if actual else self._by_actual.swapaxes(-1, -2)).copy()

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError('Libraries disagree on the layout. Call to_numpy(rows="actual") or rows="predicted".')

    def numbers(self) -> dict[str, Any]:
        return {}

    def tables(self) -> Iterator[Table]:
        shown = shortened(len(self.classes), MAX_COLUMNS)
        names = ["..." if i is None else self.classes[i] for i in shown]
        rows = [
            [name, *("..." if i is None or j is None else float(self._by_actual[j, i]) for j in shown)]
            for name, i in zip(names, shown, strict=True)
        ]
        yield Table(["predicted \\ actual", *names], rows)


@dataclass(frozen=True, repr=False, eq=False)
class BinaryConfusionMatrixResult(ConfusionMatrixResult):
    """The four counts are numbers, or for a multilabel task arrays with one entry per label."""

    tn: Any
    fp: Any
    fn: Any
    tp: Any

    def numbers(self) -> dict[str, Any]:
        counts = {"tp": self.tp, "fp": self.fp, "fn": self.fn, "tn": self.tn}
        return {name: value * 1.0 for name, value in counts.items()}

    def tables(self) -> Iterator[Table]:
        if self._by_actual.ndim == 2:
            return super().tables()
        counts = self.numbers()
        return iter([Table(["label", *counts], list(zip(self.classes, *counts.values(), strict=True)))])


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationReportResult(Result):
    """Arrays with one entry per class. `averages` maps "macro", "weighted" and "micro" to each ratio's average."""

    classes: Sequence[Any]
    precision: FloatArray
    recall: FloatArray
    f1: FloatArray
    support: FloatArray
    accuracy: float
    averages: dict[str, dict[str, float]]

    def numbers(self) -> dict[str, Any]:
        averages = {f"{kind}_{name}": value for kind, row in self.averages.items() for name, value in row.items()}
        per_class = {"precision": self.precision, "recall": self.recall, "f1": self.f1}
        return {"accuracy": self.accuracy, **averages, **per_class}

    def tables(self) -> Iterator[Table]:
        total = float(np.sum(self.support))
        rows: list[Any] = list(zip(self.classes, self.precision, self.recall, self.f1, self.support, strict=True))
        rows += [[f"{kind} average", *row.values(), total] for kind, row in self.averages.items()]
        yield Table(["class", "precision", "recall", "f1", "support"], [*rows, ["accuracy", "", "", self.accuracy, ""]])
