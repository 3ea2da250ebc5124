"""Metrics of the confusion matrix as a whole."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar, Unpack

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, quietly
from streameval.inputs import options as check
from streameval.inputs.class_scores import ClassScores
from streameval.metrics.intervals import Estimate, wilson
from streameval.metrics.ratios import F1, CountsMetric, Precision, Recall, ZeroDivision
from streameval.metrics.task import THRESHOLD_HELP, Classification, DecisionOptions, TaskOptions
from streameval.numerics import ratio, weighted_means
from streameval.results.types import (
    BinaryConfusionMatrixResult,
    ClassificationReportResult,
    ConfusionMatrixResult,
    Interval,
)
from streameval.statistics.base import Spec
from streameval.statistics.counts import Counts, MatrixConfusion
from streameval.statistics.moments import Moments
from streameval.statistics.quantities import the_prediction

R = TypeVar("R")
MAX_MATRIX_CLASSES = 22_000


class Decided(Classification[R]):
    """A metric of predicted classes. A score above `threshold` is positive."""

    option_help = {"threshold": THRESHOLD_HELP}
    _multilabel = True

    def __init__(self, *, threshold: float = 0.5, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        if self.task.kind == "multilabel" and not self._multilabel:
            raise InputError(f"{type(self).__name__} has no multilabel form. Give num_classes, or nothing for binary.")
        spec, classes = self._confusion(threshold), len(self.task.classes)
        if self.task.kind == "multiclass" and self._needs_matrix():
            if classes > MAX_MATRIX_CLASSES:
                raise InputError(
                    f"{type(self).__name__} keeps a count for each pair of classes, and takes {MAX_MATRIX_CLASSES:,} "
                    "classes at most. Precision, Recall, F1 and ClassificationReport take more."
                )
            spec = Spec(spec.reader, MatrixConfusion, (classes,))
        self.uses(spec)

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

    def read_out(self, *statistics: Any) -> Any:
        return list(map(self._result, statistics[0].table()[0]))

    def _result(self, table: Array) -> ConfusionMatrixResult:
        task = self.task
        if task.kind != "multiclass":
            table = table[:-1] if task.kind == "multilabel" else table.reshape(2, 2)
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

    def read_out(self, *statistics: Any) -> Any:
        right, wrong = statistics[0].right_and_wrong()
        self.undefined((rows := right + wrong) == 0)
        return ratio(right, rows)

    def _interval(self, z: float, *statistics: Any) -> Interval:
        (right,), (wrong,) = statistics[0].right_and_wrong()
        return Interval(*map(float, wilson(right, right + wrong, z))) if right + wrong else self._too_few()


@dataclass(frozen=True)
class _TopK:
    k: int

    def __call__(self, scores: ClassScores, classes: Array, logits: bool) -> tuple[Array, Array]:
        return classes, scores.top_k_credit(classes, self.k)


class TopKAccuracy(Classification[float], Estimate[float]):
    """The share of rows whose class is among the `k` highest scores. Tied classes share the credit.

    >>> TopKAccuracy(k=2, num_classes=4).step([0, 3], [[0.25] * 4, [0.25] * 4])
    0.5
    """

    higher_is_better = True

    option_help = {"k": "How many of the highest scores count."}

    def __init__(self, k: int = 2, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        if self.task.kind != "multiclass":
            raise InputError("TopKAccuracy ranks classes. Give num_classes or classes.")
        self.k = check.whole("k", k, 1, len(self.task.classes))
        self.uses(Spec(self._per_row("order", _TopK(self.k)), Moments, (the_prediction,)))

    @property
    def name(self) -> str:
        return f"top_{self.k}_accuracy"

    def read_out(self, *statistics: Any) -> Any:
        mean, empty = statistics[0].mean()
        self.undefined(empty)
        return np.minimum(mean[:, 0], 1.0)

    def _interval(self, z: float, *statistics: Any) -> Interval:
        weight, mean = statistics[0].weight[0], statistics[0].mean()[0].item()
        return Interval(*map(float, wilson(mean * weight, weight, z))) if weight else self._too_few()


class BalancedAccuracy(Decided[float]):
    """The mean recall of the classes that occur in y_true. With `adjusted`, chance scores 0.

    >>> BalancedAccuracy().step([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """

    higher_is_better = True
    _multilabel = False

    option_help = {"adjusted": "Rescale so that chance scores 0."}

    def __init__(self, *, adjusted: bool = False, **options: Unpack[DecisionOptions]) -> None:
        self.adjusted = check.flag("adjusted", adjusted)
        super().__init__(**options)

    def read_out(self, *statistics: Any) -> Any:
        counts, empty = statistics[0].counts()
        self.undefined(empty)
        support = counts.tp + counts.fn
        recall = weighted_means(ratio(counts.tp, support), support > 0, None)
        if not self.adjusted:
            return recall
        classes = np.count_nonzero(support, axis=1)
        self.undefined(classes == 1, "y_true has one class")
        return ratio(recall * classes - 1, classes - 1)


def _shares(counts: Counts) -> Counts:
    """The counts scaled to about 1, so that products cannot overflow; by a power of two, so that they stay exact."""
    unit = np.ldexp(1.0, np.frexp(np.add.reduce(counts.tp + counts.fn, 1, keepdims=True))[1])
    return Counts(counts.tp / unit, counts.fp / unit, counts.fn / unit, counts.tn / unit)


class MCC(Decided[float]):
    """Matthews' correlation between the actual and the predicted class, from −1 to 1.

    >>> MCC().step([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """

    higher_is_better = True
    _multilabel = False

    def read_out(self, *statistics: Any) -> Any:
        counts, empty = statistics[0].counts()
        c = _shares(counts)
        actual, predicted = c.tp + c.fn, c.tp + c.fp
        varies = np.minimum(np.add.reduce(actual > 0, 1), np.add.reduce(predicted > 0, 1)) > 1
        if np.count_nonzero(varies) < len(varies):
            self.undefined(empty)
            self.undefined(~varies & ~empty, "y_true or y_pred has one class only")
        scale = np.sqrt(np.vecdot(actual, c.tn + c.fp) * np.vecdot(predicted, c.tn + c.fn)) * varies
        return np.minimum(np.maximum(ratio(np.vecdot(c.tp, c.tn) - np.vecdot(c.fp, c.fn), scale), -1), 1)


class CohenKappa(Decided[float]):
    """1 − disagreement / the disagreement expected by chance.

    >>> CohenKappa().step([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """

    higher_is_better = True
    _multilabel = False

    option_help = {"weights": '"linear" or "quadratic" weighs a mistake by how far apart its classes are declared.'}

    def __init__(
        self, *, weights: Literal["linear", "quadratic"] | None = None, **options: Unpack[DecisionOptions]
    ) -> None:
        self.weights = check.choice("weights", weights, (None, "linear", "quadratic"))
        super().__init__(**options)

    def _needs_matrix(self) -> bool:
        return self.weights is not None

    def read_out(self, *statistics: Any) -> Any:
        if self.weights is None or self.task.kind == "binary":
            counts, empty = statistics[0].counts()
            c = _shares(counts)
            seen = np.add.reduce(c.fn, 1) * np.add.reduce(c.tp + c.fn, 1)
            expected = np.vecdot(c.tp + c.fp, c.tn + c.fp)
        else:
            table, empty = statistics[0].table()
            table /= (table.sum(axis=(1, 2)) + empty)[:, None, None]
            places = np.arange(float(table.shape[1]))
            distance = abs(places[:, None] - places) ** (1 if self.weights == "linear" else 2)
            seen, expected = np.tensordot(table, distance), np.vecdot(table.sum(axis=2) @ distance, table.sum(axis=1))
        self.undefined(empty)
        self.undefined((expected == 0) & ~empty, "y_true and y_pred have one class only")
        return 1 - ratio(seen, expected)


class ClassificationReport(Decided[ClassificationReportResult]):
    """Precision, recall, F1 and support for each class, with their averages and the accuracy.

    >>> ClassificationReport(num_classes=2).step([0, 1, 1], [0, 1, 0]).recall
    array([1. , 0.5])
    """

    option_help = {"zero_division": CountsMetric.option_help["zero_division"]}

    def __init__(self, *, zero_division: ZeroDivision = "warn", **options: Unpack[DecisionOptions]) -> None:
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

    def read_out(self, *statistics: Any) -> Any:
        counts: Counts = statistics[0].counts()[0]
        precision, recall, f1 = (metric.read_out(*statistics) for metric in self._ratios[None].values())
        with quietly():  # whatever is undefined here is so for a class too
            accuracy = self._accuracy.read_out(*statistics).tolist()
            averages = {
                average: {name: metric.read_out(*statistics).tolist() for name, metric in metrics.items()}
                for average, metrics in self._ratios.items()
                if average
            }
        return [
            ClassificationReportResult(
                self.task.classes,
                *parts,
                {average: {name: values[slot] for name, values in row.items()} for average, row in averages.items()},
            )
            for slot, parts in enumerate(zip(precision, recall, f1, counts.tp + counts.fn, accuracy, strict=True))
        ]
