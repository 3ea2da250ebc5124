"""Metrics of the confusion matrix as a whole."""

import math
from typing import Any, TypeVar, Unpack

import numpy as np

from streameval.aliases import FloatArray
from streameval.errors import InputError, quietly
from streameval.inputs import options as check
from streameval.inputs.multiclass import Multiclass
from streameval.metrics.intervals import Estimate, wilson
from streameval.metrics.ratios import F1, Precision, Recall
from streameval.metrics.task import Classification, DecisionOptions, TaskOptions
from streameval.results.types import (
    BinaryConfusionMatrixResult,
    ClassificationReportResult,
    ConfusionMatrixResult,
    Interval,
)
from streameval.statistics.counts import ConfusionSpec, Counts, MatrixSpec
from streameval.statistics.moments import MomentsSpec, Quantity

R = TypeVar("R")
MAX_MATRIX_CLASSES = 22_000


class Decided(Classification[R]):
    """A metric of predicted classes. A score above `threshold` is positive."""

    _multilabel = True

    def __init__(self, *, threshold: float = 0.5, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        if self._task.kind == "multilabel" and not self._multilabel:
            raise InputError(f"{type(self).__name__} has no multilabel form. Give num_classes, or nothing for binary.")
        reader = self._decisions(threshold)
        if isinstance(reader, Multiclass) and self._needs_matrix():
            if len(reader.task.classes) > MAX_MATRIX_CLASSES:
                raise InputError(
                    f"{type(self).__name__} keeps a count for each pair of classes, and takes {MAX_MATRIX_CLASSES:,} "
                    "classes at most. Precision, Recall, F1 and ClassificationReport take more."
                )
            self._uses(MatrixSpec(reader))
        else:
            self._uses(ConfusionSpec(reader))

    def _needs_matrix(self) -> bool:
        return False


class ConfusionMatrix(Decided[ConfusionMatrixResult]):
    """The weight of each pair of actual and predicted class.

    >>> ConfusionMatrix(classes=["cat", "dog"]).step(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    predicted \\ actual  cat  dog
    cat                   1    0
    dog                   1    1
    """

    def _needs_matrix(self) -> bool:
        return True

    def _formula(self, *statistics: Any) -> ConfusionMatrixResult:
        task, table = self._task, statistics[0].table()
        if task.kind == "multilabel":
            table = table[:-1]
        if table.max() < 2**53 and ((whole := table.astype(np.int64)) == table).all():
            table = whole
        if task.kind == "multiclass":
            return ConfusionMatrixResult(task.classes, table)
        counts = table.reshape(-1, 4).T.copy() if task.kind == "multilabel" else table.ravel().tolist()
        return BinaryConfusionMatrixResult(task.classes, table, *counts)


class Accuracy(Decided[float], Estimate[float]):
    """The share of rows that are right. A multilabel row is right if all its labels are.

    >>> Accuracy(num_classes=3).step([0, 2], [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]])
    0.5
    """

    higher_is_better = True

    def _formula(self, *statistics: Any) -> float:
        right, wrong = statistics[0].right_and_wrong()
        return float(right / (right + wrong)) if right + wrong else self._undefined()

    def _interval(self, z: float, *statistics: Any) -> Interval:
        right, wrong = statistics[0].right_and_wrong()
        return Interval(*map(float, wilson(right, right + wrong, z))) if right + wrong else self._too_few()


class TopKAccuracy(Classification[float], Estimate[float]):
    """The share of rows whose class is among the `k` highest scores. Tied classes share the credit.

    >>> TopKAccuracy(k=2, num_classes=4).step([0, 3], [[0.25] * 4, [0.25] * 4])
    0.5
    """

    higher_is_better = True

    def __init__(self, k: int = 2, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        if self._task.kind != "multiclass":
            raise InputError("TopKAccuracy ranks classes. Give num_classes or classes.")
        self.k = check.whole("k", k, 1, len(self._task.classes))
        self._uses(MomentsSpec(self._per_row("top_k", self.k), Quantity.PRED))

    @property
    def name(self) -> str:
        return f"top_{self.k}_accuracy"

    def _formula(self, *statistics: Any) -> float:
        return min(float(statistics[0].mean[0]), 1.0) if statistics[0].weight else self._undefined()

    def _interval(self, z: float, *statistics: Any) -> Interval:
        weight = statistics[0].weight
        return Interval(*map(float, wilson(statistics[0].mean[0] * weight, weight, z))) if weight else self._too_few()


class BalancedAccuracy(Decided[float]):
    """The mean recall of the classes that occur in y_true. With `adjusted`, chance scores 0.

    >>> BalancedAccuracy().step([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """

    higher_is_better = True
    _multilabel = False

    def __init__(self, *, adjusted: bool = False, **options: Unpack[DecisionOptions]) -> None:
        self.adjusted = check.flag("adjusted", adjusted)
        super().__init__(**options)

    def _formula(self, *statistics: Any) -> float:
        counts: Counts = statistics[0].counts()
        counts = counts[counts.tp + counts.fn > 0]
        if not (classes := len(counts.tp)):
            return self._undefined()
        recall = float(np.mean(counts.tp / (counts.tp + counts.fn)))
        if not self.adjusted:
            return recall
        return (recall - 1 / classes) / (1 - 1 / classes) if classes > 1 else self._undefined("y_true has one class")


def _shares(counts: Counts) -> Counts:
    """The counts scaled to about 1, so that products cannot overflow; by a power of two, so that they stay exact."""
    total = 2.0 ** math.frexp((counts.tp + counts.fn).sum())[1]
    return Counts(counts.tp / total, counts.fp / total, counts.fn / total, counts.tn / total)


class MCC(Decided[float]):
    """Matthews' correlation between the actual and the predicted class, from −1 to 1.

    >>> MCC().step([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """

    higher_is_better = True
    _multilabel = False

    def _formula(self, *statistics: Any) -> float:
        if statistics[0].is_empty():
            return self._undefined()
        c = _shares(statistics[0].counts())
        actual, predicted = c.tp + c.fn, c.tp + c.fp
        if np.count_nonzero(actual) < 2 or np.count_nonzero(predicted) < 2:
            return self._undefined("y_true or y_pred has one class only")
        scale = math.sqrt((actual @ (c.tn + c.fp)) * (predicted @ (c.tn + c.fn)))
        return float(np.clip((c.tp @ c.tn - c.fp @ c.fn) / scale, -1, 1))


class CohenKappa(Decided[float]):
    """1 − disagreement / the disagreement expected by chance.

    `weights="linear"` or `"quadratic"` weighs a mistake by how far apart its classes lie in the declared order.

    >>> CohenKappa().step([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """

    higher_is_better = True
    _multilabel = False

    def __init__(self, *, weights: str | None = None, **options: Unpack[DecisionOptions]) -> None:
        self.weights = check.choice("weights", weights, (None, "linear", "quadratic"))
        super().__init__(**options)

    def _needs_matrix(self) -> bool:
        return self.weights is not None

    def _formula(self, *statistics: Any) -> float:
        table: FloatArray = statistics[0].table()
        if not table.any():
            return self._undefined()
        if self.weights is None or self._task.kind == "binary":
            c = _shares(statistics[0].counts())
            seen, expected = c.fn.sum() * (c.tp + c.fn).sum(), (c.tp + c.fp) @ (c.tn + c.fp)
        else:
            table /= table.sum()
            places = np.arange(float(len(table)))
            distance = abs(places[:, None] - places) ** (1 if self.weights == "linear" else 2)
            seen, expected = np.vdot(table, distance), table.sum(axis=1) @ distance @ table.sum(axis=0)
        return float(1 - seen / expected) if expected else self._undefined("y_true and y_pred have one class only")


class ClassificationReport(Decided[ClassificationReportResult]):
    """Precision, recall, F1 and support for each class, with their averages and the accuracy.

    >>> ClassificationReport(num_classes=2).step([0, 1, 1], [0, 1, 0]).recall
    array([1. , 0.5])
    """

    def __init__(self, *, zero_division: float | str = "warn", **options: Unpack[DecisionOptions]) -> None:
        super().__init__(**options)
        if self.classes is not None:
            options["classes"] = self.classes  # it may have been an iterator
        ratios: dict[str, Any] = {"precision": Precision, "recall": Recall, "f1": F1}
        self._accuracy = Accuracy(**options)
        self._ratios = {
            average: {
                name: cls(average=average, zero_division=zero_division, **options) for name, cls in ratios.items()
            }
            for average in (None, "macro", "weighted", "micro")
        }

    def _formula(self, *statistics: Any) -> ClassificationReportResult:
        counts: Counts = statistics[0].counts()
        per_class = {name: ratio._formula(*statistics) for name, ratio in self._ratios[None].items()}
        with quietly():  # whatever is undefined here is so for a class too
            accuracy = self._accuracy._formula(*statistics)
            averages = {
                average: {name: ratio._formula(*statistics) for name, ratio in ratios.items()}
                for average, ratios in self._ratios.items()
                if average
            }
        support = counts.tp + counts.fn
        return ClassificationReportResult(
            self._task.classes, **per_class, support=support, accuracy=accuracy, averages=averages
        )
