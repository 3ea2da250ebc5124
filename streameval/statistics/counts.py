"""Confusion counts for binary, multiclass and multilabel tasks."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.inputs.binary import Binary
from streameval.inputs.domains import inside
from streameval.inputs.multiclass import Multiclass
from streameval.inputs.thresholds import cut
from streameval.jit import DTYPES, Kernel, helper, reordered
from streameval.numerics import COLUMN, copy_column, weight_at
from streameval.statistics.base import Spec
from streameval.statistics.sums import Sums, add_at

_BLOCK = 4096


@dataclass(frozen=True)
class Counts:
    """The weight of true and false positives and negatives: arrays with one entry per class."""

    tp: FloatArray
    fp: FloatArray
    fn: FloatArray
    tn: FloatArray

    def __getitem__(self, classes: Any) -> "Counts":
        return Counts(self.tp[classes], self.fp[classes], self.fn[classes], self.tn[classes])

    def pooled(self) -> "Counts":
        """All classes added up as one."""
        return Counts(*(values.sum(keepdims=True) for values in (self.tp, self.fp, self.fn, self.tn)))


class Confusion(Sums):
    checks_itself = True

    @abstractmethod
    def counts(self) -> Counts:
        """Each class against the rest."""

    def right_and_wrong(self) -> tuple[float, float]:
        """The weight of the rows that are wholly right, and of the others."""
        counts = self.counts()
        return float(counts.tp.sum()), float(counts.fn.sum())


class BinaryConfusion(Confusion):
    """A table of actual by predicted."""

    def __init__(self, limits: dict[Any, FloatArray]) -> None:
        super().__init__(2, 2)
        self._limits = limits

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        dtype = pred.dtype
        add = _add_binary[truth.dtype, dtype, weight is None]
        return add(truth, pred, weight, self._limits.get(dtype), self.sums) > 0  # type: ignore[no-any-return]

    def counts(self) -> Counts:
        flat = self.table().ravel()
        return Counts(flat[::3], flat[2:0:-1], flat[1:3], flat[::-3])


class ClassConfusion(Confusion):
    """Each class's hits, misses and false alarms: three numbers a class, however many classes."""

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        add = _add_classes[truth.dtype, pred.dtype, weight is None]
        return add(truth, pred, weight, self.sums) > 0  # type: ignore[no-any-return]

    def counts(self) -> Counts:
        counts = np.empty((4, self.shape[0]))
        _against_the_rest[()](self.sums, counts)
        return Counts(counts[0], counts[1], counts[2], counts[3])


class MatrixConfusion(Sums):
    """A table of actual by predicted."""

    checks_itself = True

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        add = _add_matrix[truth.dtype, pred.dtype, weight is None]
        return add(truth, pred, weight, self.shape[0], self.sums) > 0  # type: ignore[no-any-return]


class LabelConfusion(Confusion):
    """A table of actual by predicted for each label. One more holds the rows that are wholly right, and the others."""

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        if truth.dtype != np.uint8 or pred.dtype != bool:
            return False
        cells = truth + truth
        cells += pred.view(np.uint8)
        _add_labels[weight is None,](cells, weight, np.empty((2, 2 * COLUMN), np.uint8), self.sums)
        return True

    def counts(self) -> Counts:
        table = self.table()[:-1]
        return Counts(table[:, 1, 1], table[:, 0, 1], table[:, 1, 0], table[:, 0, 0])

    def right_and_wrong(self) -> tuple[float, float]:
        right, wrong = self.table()[-1, 0]
        return float(right), float(wrong)


@dataclass(frozen=True)
class ConfusionSpec(Spec[Confusion]):
    reader: Binary | Multiclass

    def __post_init__(self) -> None:
        if isinstance(self.reader, Binary):
            logits, threshold = self.reader.task.from_logits, self.reader.threshold
            low, high = self.reader.domain.low, self.reader.domain.high
            limits = {dtype: np.array([low, high, cut(threshold, logits, dtype)]) for dtype in DTYPES}
            limits[np.dtype(bool)][2] = 0.5  # the reader's decisions
            object.__setattr__(self, "_limits", limits)

    def create(self) -> Confusion:
        task = self.reader.task
        if task.kind == "binary":
            return BinaryConfusion(vars(self)["_limits"])
        if task.kind == "multiclass":
            return ClassConfusion(len(task.classes), 3)
        return LabelConfusion(len(task.classes) + 1, 2, 2)

    def fits(self, truth: Array, pred: Array) -> bool:
        task = self.reader.task
        return truth.shape == pred.shape and pred.shape[1:] == (len(task.classes),) * (task.kind == "multilabel")

    def least_saved(self) -> int:
        return len(self.reader.task.classes)


@dataclass(frozen=True)
class MatrixSpec(Spec[MatrixConfusion]):
    reader: Multiclass

    def create(self) -> MatrixConfusion:
        return MatrixConfusion(*[len(self.reader.task.classes)] * 2)

    def takes(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        return ConfusionSpec(self.reader).takes(truth, pred, weight)

    def least_saved(self) -> int:
        return len(self.reader.task.classes) ** 2


@reordered
def _binary_block(truth: Array, pred: Array, weight: Any, start: int, limits: FloatArray) -> tuple[Any, ...]:
    low, high, limit = limits[0], limits[1], limits[2]
    tn = fp = fn = tp = 0.0
    valid = True
    for i in range(len(truth)):
        actual, score, w = truth[i] == 1, np.float64(pred[i]), weight_at(weight, start + i)
        valid &= (actual | (truth[i] == 0)) & (score >= low) & (score <= high)
        flagged = score > limit
        tn += w if (not actual) & (not flagged) else 0.0
        fp += w if (not actual) & flagged else 0.0
        fn += w if actual & (not flagged) else 0.0
        tp += w if actual & flagged else 0.0
    return valid, tn, fp, fn, tp


@Kernel
def _add_binary(truth: Array, pred: Array, weight: Any, limits: FloatArray, sums: FloatArray) -> int:
    tn = fp = fn = tp = 0.0
    for start in range(0, len(truth), _BLOCK):
        stop = start + _BLOCK
        valid, a, b, c, d = _binary_block(truth[start:stop], pred[start:stop], weight, start, limits)
        if not valid:
            return -1
        tn, fp, fn, tp = tn + a, fp + b, fn + c, tp + d
    for place, value in enumerate((tn, fp, fn, tp)):
        add_at(sums, place, value)
    return 1


@helper
def _count(sums: FloatArray, place: Any, weight: Any, i: int) -> None:
    if weight is None:
        sums[0, np.uint64(place)] += 1.0  # whole numbers add exactly; unsigned, to spare numba's test for negatives
    else:
        add_at(sums, place, weight[i])


@helper
def _are_classes(truth: Array, pred: Array, classes: int) -> bool:
    """In one loop, since memory delivers two arrays at once faster than one after the other."""
    strays, last = 0, classes - 1.0
    for i in range(len(truth)):
        strays += not (inside(truth[i], 0.0, last, True) & inside(pred[i], 0.0, last, True))
    return strays == 0


@Kernel
def _add_classes(truth: Array, pred: Array, weight: Any, sums: FloatArray) -> int:
    if not _are_classes(truth, pred, sums.shape[1] // 3):
        return -1
    for i in range(len(truth)):
        actual, predicted = np.int64(truth[i]), np.int64(pred[i])
        wrong = actual != predicted
        if weight is None:
            _count(sums, 3 * actual + wrong, weight, i)
            sums[0, np.uint64(3 * predicted + 2)] += wrong
        else:
            add_at(sums, 3 * actual + wrong, weight[i])
            add_at(sums, 3 * predicted + 2, weight[i] * wrong)
    return 1


@Kernel
def _add_matrix(truth: Array, pred: Array, weight: Any, classes: int, sums: FloatArray) -> int:
    if not _are_classes(truth, pred, classes):
        return -1
    for i in range(len(truth)):
        _count(sums, np.int64(truth[i]) * classes + np.int64(pred[i]), weight, i)
    return 1


@reordered
def _add_cells(cells: Array, weight: Any, start: int, sums: FloatArray, table: int) -> None:
    """Add each row's weight to its cell of one table. Rows whose cell is above 3 are left out."""
    tn = fp = fn = tp = 0.0
    for i in range(len(cells)):
        w = weight_at(weight, start + i)
        tn += w if cells[i] == 0 else 0.0
        fp += w if cells[i] == 1 else 0.0
        fn += w if cells[i] == 2 else 0.0
        tp += w if cells[i] == 3 else 0.0
    for place, value in enumerate((tn, fp, fn, tp)):
        add_at(sums, 4 * table + place, value)


@Kernel
def _add_labels(cells: Array, weight: Any, work: Array, sums: FloatArray) -> None:
    """A cell is 2 * truth + prediction, which is above 3 where the label is ignored."""
    for start in range(0, len(cells), work.shape[1]):
        column, wrong = work[0, : len(cells) - start], work[1, : len(cells) - start]
        wrong[:] = 0
        for label in range(cells.shape[1]):
            copy_column(cells, start, label, column)
            _add_cells(column, weight, start, sums, label)
            for i in range(len(column)):
                wrong[i] |= (column[i] == 1) | (column[i] == 2)
        _add_cells(wrong, weight, start, sums, cells.shape[1])


@Kernel
def _against_the_rest(sums: FloatArray, counts: FloatArray) -> None:
    tp, fp, fn, tn = counts[0], counts[1], counts[2], counts[3]
    before = after = 0.0  # the other classes are summed from both ends, as subtracting from the total would cancel
    for c in range(len(tp)):
        tp[c], fn[c] = sums[0, 3 * c] + sums[1, 3 * c], sums[0, 3 * c + 1] + sums[1, 3 * c + 1]
        fp[c], tn[c] = sums[0, 3 * c + 2] + sums[1, 3 * c + 2], before
        before += tp[c] + fn[c]
    for c in range(len(tp) - 1, -1, -1):
        tn[c] = max(tn[c] + after - fp[c], 0.0)
        after += tp[c] + fn[c]
