"""Confusion counts for binary, multiclass and multilabel tasks."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, BoolArray, FloatArray
from streameval.inputs.binary import IGNORED
from streameval.inputs.domains import ZERO_OR_ONE, Domain, inside
from streameval.inputs.thresholds import cut
from streameval.jit import Kernel, helper, prefetch, reordered
from streameval.numerics import COLUMN, copy_column, weight_at
from streameval.statistics.base import Slots, for_kernel, slot_at
from streameval.statistics.sums import Sums, add_at, count_at

_BLOCK = 4096


@dataclass(slots=True)
class Counts:
    """The weight of true and false positives and negatives: arrays with one entry per class."""

    tp: FloatArray
    fp: FloatArray
    fn: FloatArray
    tn: FloatArray

    def __getitem__(self, classes: Any) -> "Counts":
        return Counts(self.tp[classes], self.fp[classes], self.fn[classes], self.tn[classes])

    def flat(self) -> "Counts":
        return Counts(self.tp.ravel(), self.fp.ravel(), self.fn.ravel(), self.tn.ravel())

    def pooled(self, classes: Any = True) -> "Counts":
        """All classes, or those where `classes` is true, added up as one."""
        return Counts(*((part * classes).sum(axis=-1, keepdims=True) for part in (self.tp, self.fp, self.fn, self.tn)))


class Confusion(Sums):
    @abstractmethod
    def counts(self) -> tuple[Counts, BoolArray]:
        """Each class against the rest, in (slots, classes) arrays, and which slots are empty."""

    def right_and_wrong(self) -> tuple[FloatArray, FloatArray]:
        """For each slot, the weight of the rows that are wholly right, and of the others."""
        counts = self.counts()[0]
        return np.add.reduce(counts.tp, 1), np.add.reduce(counts.fn, 1)


class BinaryConfusion(Confusion):
    """A table of actual by predicted. It takes decisions, or scores to compare with the threshold."""

    def __init__(self, scores: Domain, threshold: float, from_logits: bool) -> None:
        super().__init__(4)
        self.checks, self._threshold, self._from_logits = (ZERO_OR_ONE, scores), threshold, from_logits
        self._limits: dict[Any, tuple[float, float, float]] = {np.dtype(bool): (0.0, 1.0, 0.5)}

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> bool:
        dtype, kind = pred.dtype, (truth.dtype, pred.dtype, weight is None)
        if (limits := self._limits.get(dtype)) is None:
            scores = self.checks[1] if self.checks else ZERO_OR_ONE
            limits = self._limits[dtype] = scores.low, scores.high, cut(self._threshold, self._from_logits, dtype)
        if isinstance(slots, int):
            return _add_binary[kind](truth, pred, weight, *limits, self.state, slots) > 0  # type: ignore[no-any-return]
        _scatter_binary[kind](truth, pred, weight, limits[2], self.state, slots)
        return True

    def counts(self) -> tuple[Counts, BoolArray]:
        table, empty = self.table()
        return Counts(table[:, ::3], table[:, 2:0:-1], table[:, 1:3], table[:, ::-3]), empty

    def right_and_wrong(self) -> tuple[FloatArray, FloatArray]:
        table = self.table()[0]
        return table[:, 0] + table[:, 3], table[:, 1] + table[:, 2]


class ClassConfusion(Confusion):
    """Each class's hits, misses and false alarms: three numbers a class, however many classes."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes, 3)
        self.checks = (Domain(0.0, classes - 1.0, whole=True),) * 2

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> bool:
        state, each = for_kernel(self.state, slots)
        add = _add_classes[truth.dtype, pred.dtype, weight is None, each is None]
        return add(truth, pred, weight, state, each) > 0  # type: ignore[no-any-return]

    def counts(self) -> tuple[Counts, BoolArray]:
        counts, empty = np.empty((4, self.size, self.shape[0])), np.empty(self.size, bool)
        _against_the_rest[()](self.state, counts, empty)
        return Counts(counts[0], counts[1], counts[2], counts[3]), empty


class MatrixConfusion(Sums):
    """A table of actual by predicted."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes, classes)
        self.checks = (Domain(0.0, classes - 1.0, whole=True),) * 2

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> bool:
        state, each = for_kernel(self.state, slots)
        add = _add_matrix[truth.dtype, pred.dtype, weight is None, each is None]
        return add(truth, pred, weight, self.shape[0], state, each) > 0  # type: ignore[no-any-return]


class LabelConfusion(Confusion):
    """A table of actual by predicted for each label. One more holds the rows that are wholly right, and the others."""

    def __init__(self, labels: int) -> None:
        super().__init__(labels + 1, 2, 2)

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> None:
        cells = truth + truth
        cells += pred.view(np.uint8)
        if isinstance(slots, int):
            _add_labels[weight is None,](cells, weight, np.empty((2, 2 * COLUMN), np.uint8), self.state, slots)
        else:
            _scatter_labels[weight is None,](cells, weight, self.state, slots)

    def accepts(self, truth: Array, pred: Array) -> bool:
        return truth.dtype == np.uint8 and pred.dtype == bool and Domain(0.0, IGNORED).holds(truth)

    def counts(self) -> tuple[Counts, BoolArray]:
        table, empty = self.table()
        return Counts(table[:, :-1, 1, 1], table[:, :-1, 0, 1], table[:, :-1, 1, 0], table[:, :-1, 0, 0]), empty

    def right_and_wrong(self) -> tuple[FloatArray, FloatArray]:
        table = self.table()[0]
        return table[:, -1, 0, 0], table[:, -1, 0, 1]


@reordered
def _binary_block(truth: Array, pred: Array, weight: Any, start: int, low: float, high: float, limit: float) -> Any:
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
def _add_binary(
    truth: Array, pred: Array, weight: Any, low: float, high: float, limit: float, state: FloatArray, slot: int
) -> int:
    tn = fp = fn = tp = 0.0
    for start in range(0, len(truth), _BLOCK):
        stop = start + _BLOCK
        valid, a, b, c, d = _binary_block(truth[start:stop], pred[start:stop], weight, start, low, high, limit)
        if not valid:
            return -1
        tn, fp, fn, tp = tn + a, fp + b, fn + c, tp + d
    for place, value in enumerate((tn, fp, fn, tp)):
        add_at(state, slot, place, value)
    return 1


@Kernel
def _scatter_binary(truth: Array, pred: Array, weight: Any, limit: float, state: FloatArray, slots: Array) -> None:
    for i in range(len(truth)):
        prefetch(state, slots[np.uint64(min(i + 32, len(slots) - 1))])
        count_at(state, slot_at(slots, i), 2 * np.int64(truth[i] == 1) + (np.float64(pred[i]) > limit), weight, i)


@helper
def _are_classes(truth: Array, pred: Array, classes: int) -> bool:
    """In one loop, since memory delivers two arrays at once faster than one after the other."""
    strays, last = 0, classes - 1.0
    for i in range(len(truth)):
        strays += not (inside(truth[i], 0.0, last, True) & inside(pred[i], 0.0, last, True))
    return strays == 0


@Kernel
def _add_classes(truth: Array, pred: Array, weight: Any, state: FloatArray, slots: Any) -> int:
    if slots is None and not _are_classes(truth, pred, state.shape[2] // 3):
        return -1
    for i in range(len(truth)):
        slot, actual, predicted = slot_at(slots, i), np.int64(truth[i]), np.int64(pred[i])
        wrong = actual != predicted
        count_at(state, slot, 3 * actual + wrong, weight, i)
        if weight is None:
            state[slot, 0, np.uint64(3 * predicted + 2)] += wrong
        else:
            add_at(state, slot, np.uint64(3 * predicted + 2), weight[i] * wrong)
    return 1


@Kernel
def _add_matrix(truth: Array, pred: Array, weight: Any, classes: int, state: FloatArray, slots: Any) -> int:
    if slots is None and not _are_classes(truth, pred, classes):
        return -1
    for i in range(len(truth)):
        count_at(state, slot_at(slots, i), np.int64(truth[i]) * classes + np.int64(pred[i]), weight, i)
    return 1


@reordered
def _add_cells(cells: Array, weight: Any, start: int, state: FloatArray, slot: int, table: int) -> None:
    """Add each row's weight to its cell of one table. Rows whose cell is above 3 are left out."""
    tn = fp = fn = tp = 0.0
    for i in range(len(cells)):
        w = weight_at(weight, start + i)
        tn += w if cells[i] == 0 else 0.0
        fp += w if cells[i] == 1 else 0.0
        fn += w if cells[i] == 2 else 0.0
        tp += w if cells[i] == 3 else 0.0
    for place, value in enumerate((tn, fp, fn, tp)):
        add_at(state, slot, 4 * table + place, value)


@Kernel
def _add_labels(cells: Array, weight: Any, work: Array, state: FloatArray, slot: int) -> None:
    """A cell is 2 * truth + prediction, which is above 3 where the label is ignored."""
    for start in range(0, len(cells), work.shape[1]):
        column, wrong = work[0, : len(cells) - start], work[1, : len(cells) - start]
        wrong[:] = 0
        for label in range(cells.shape[1]):
            copy_column(cells, start, label, column)
            _add_cells(column, weight, start, state, slot, label)
            for i in range(len(column)):
                wrong[i] |= (column[i] == 1) | (column[i] == 2)
        _add_cells(wrong, weight, start, state, slot, cells.shape[1])


@Kernel
def _scatter_labels(cells: Array, weight: Any, state: FloatArray, slots: Array) -> None:
    for i in range(len(cells)):
        wrong = False
        for label in range(cells.shape[1]):
            wrong |= (cells[i, label] == 1) | (cells[i, label] == 2)
            if cells[i, label] < 4:
                count_at(state, slot_at(slots, i), 4 * label + np.int64(cells[i, label]), weight, i)
        count_at(state, slot_at(slots, i), 4 * cells.shape[1] + wrong, weight, i)


@Kernel
def _against_the_rest(state: FloatArray, counts: FloatArray, empty: BoolArray) -> None:
    for slot in range(len(state)):
        sums, tp, fp, fn, tn = state[slot], counts[0, slot], counts[1, slot], counts[2, slot], counts[3, slot]
        before = after = 0.0  # the other classes are summed from both ends, as subtracting from the total would cancel
        for c in range(len(tp)):
            tp[c], fn[c] = sums[0, 3 * c] + sums[1, 3 * c], sums[0, 3 * c + 1] + sums[1, 3 * c + 1]
            fp[c], tn[c] = sums[0, 3 * c + 2] + sums[1, 3 * c + 2], before
            before += tp[c] + fn[c]
        for c in range(len(tp) - 1, -1, -1):
            tn[c] = max(tn[c] + after - fp[c], 0.0)
            after += tp[c] + fn[c]
        empty[slot] = before == 0.0
