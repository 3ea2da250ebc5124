"""The score histogram as a statistic."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.interrupts import held
from streameval.statistics.base import Spec, Statistic, Tree, require, saved_array, saved_count
from streameval.statistics.histogram import directory, pooling
from streameval.statistics.histogram.grid import HIGH, NEGATIVE
from streameval.statistics.histogram.intake import absorb, lend, queue
from streameval.statistics.histogram.waiting import Waiting

_NO_LIMITS, _NO_CREDIT = np.empty((0, 2)), np.empty(0, np.int32)
_LARGEST_LOAN = 2.0**31 - 1


class Histogram(Statistic):
    """Sorted cells, and the rows that wait to join them.

    Waiting rows join when there are enough of them and at no other time: a read works on a copy. So the state depends
    on the order of the rows alone, not on where batches end or when it was read or saved.
    """

    checks_itself = True

    def __init__(self, spec: "HistogramSpec") -> None:
        self._spec, self._max_bins = spec, spec.max_bins
        self._charged, self._credit = pooling.NO_CELLS, _NO_CREDIT  # the cells, whose weights include the credit
        self._waiting = Waiting()
        self._limits: FloatArray | None = _NO_LIMITS  # what each cell may grow to; None until a row needs to know
        self._raised_at = 0  # how many rows were waiting when the limits were last raised
        self._merged: list[FloatArray] = []  # without max_bins: lists that wait to be joined, longest first
        self._table: Array | None = directory.EMPTY
        self._view: FloatArray | None = None

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        if weight is not None:
            self._begin_weights()
        kind, done, waiting = (truth.dtype, pred.dtype, weight is None), -1, self._waiting
        while True:
            table = self._open_cells() if self._table is None else self._table
            rows = truth, pred, weight, done, waiting.rows, waiting.cursor
            if table is directory.EMPTY:
                done = queue[kind](*rows)
            else:
                cells, credit = self._lent() if weight is None else (self._cells, _NO_CREDIT)
                keys = table[: 2 * directory.BLOCK].view(np.int64)
                done = absorb[kind](*rows, cells, self._limits, table, keys, credit)
            if done < 0:
                return False
            self._view, waiting.narrow = None, waiting.narrow and pred.dtype == np.float32
            if done == len(truth):
                return True
            self._make_room(len(truth) - done)

    def cells(self, keep: bool = True) -> FloatArray:
        """Every row so far as cells, for reading only. With `keep` they are remembered until the next change."""
        view = self._view
        if view is None:
            if self._max_bins is None:
                self._settle()
            view = self._cells
            if self._waiting:
                view = self._joined(view, pool=len(view) > 0 and not pooling.is_exact(view))
            self._view = view if keep else None
        return view

    def positive_squares(self) -> float:
        """The sum of the positives' squared weights."""
        return float(self._waiting.cursor[2])

    def merge(self, other: Self) -> None:
        self.merge_all([other])

    def merge_all(self, others: Sequence[Self]) -> None:
        """Sorts all the waiting rows together. Many others are a window, made to be read, so more rows may wait."""
        filled = [other for other in others if not other._is_empty()]
        if len(filled) == 1 and self._is_empty():
            vars(self).update(vars(filled[0].copy()))  # pooling its cells once more would change them
        elif filled:
            lists = [cells for other in filled for cells in (other._cells, *other._merged) if len(cells)]
            self._waiting, self._view = Waiting.of([part._waiting for part in (self, *filled)]), None
            if self._max_bins is None:
                for cells in lists:
                    self._push(cells.copy())
                if len(self._waiting) > 1 << 16:  # or every later merge would copy them again
                    self._push(self._waiting.tallied())
                    self._waiting.clear()
            elif lists or len(self._cells) or len(self._waiting) > self._capacity() * min(len(others), 8):
                lists = [self._cells, *lists] if len(self._cells) else lists
                self._replace(self._joined(pooling.join_all(lists, self._max_bins), pool=True))

    def scale(self, factor: float) -> None:
        self._begin_weights()
        if self._max_bins is None:
            self._settle()
        self._waiting.scale(factor)
        self._cells[:, NEGATIVE:] *= factor
        if self._limits is not None:
            self._limits = self._limits * np.where(np.isinf(self._limits), 1, factor)
        self._view = None
        if not (self._cells[:, NEGATIVE:].any(axis=1).all() and all(side[1].all() for side in self._waiting.sides())):
            self._settle()  # some weights fell below the smallest float
            self._replace(self._cells[self._cells[:, NEGATIVE:].any(axis=1)])

    def dump(self) -> Tree:
        if self._max_bins is None or len(self._waiting) > self._capacity():
            self._settle()
        exact = pooling.is_exact(self._cells)
        cells, limits = (self._cells[:, HIGH:], None) if exact else (self._cells, self._limits)
        return {"cells": cells, "limits": limits, **self._waiting.dump(), "raised_at": self._raised_at}

    def restore(self, tree: Tree) -> None:
        cells = saved_array(tree["cells"], (None, None))
        require(cells.shape[1] in (3, 4) and len(cells) <= (self._max_bins or len(cells)), "the cells are amiss")
        require(cells.shape[1] == 3 or self._max_bins is not None, "an exact histogram has pooled cells")
        self._replace(np.ascontiguousarray(cells[:, [0, 0, 1, 2]]) if cells.shape[1] == 3 else cells)
        if tree["limits"] is not None:
            limits = tree["limits"]  # version 1 has one for both classes
            self._limits = saved_array(np.column_stack([limits] * 2) if limits.ndim == 1 else limits, (len(cells), 2))
            require((self._limits >= 0).all(), "a limit is negative")
        weights = self._cells[:, NEGATIVE:]
        require((weights >= 0).all() and weights.sum(axis=1).all(), "a weight is amiss")
        require(not len(cells) or pooling.in_order(self._cells), "the cells are out of order")
        self._waiting.restore(tree)
        require(len(self._waiting) <= self._capacity(), "too many rows are waiting")
        self._raised_at = saved_count(tree["raised_at"])

    def copy(self) -> Self:
        twin = type(self)(self._spec)
        twin._charged, twin._waiting, twin._merged = self._cells.copy(), Waiting.of([self._waiting]), list(self._merged)
        twin._limits, twin._raised_at, twin._table = self._limits, self._raised_at, None
        twin._view = None if self._view is self._cells else self._view
        return twin

    @property
    def _cells(self) -> FloatArray:
        if self._credit is not _NO_CREDIT:
            lend[()](self._charged, self._limits, self._credit, 0.0)
            self._credit = _NO_CREDIT  # if this is interrupted, the credit is all 0, which is right too
        return self._charged

    def _lent(self) -> tuple[FloatArray, Array]:
        if self._credit is _NO_CREDIT:
            self._credit = np.zeros(2 * len(self._charged) + 2, np.int32)
            lend[()](self._charged, self._limits, self._credit, 0.0 if self._waiting.weighted else _LARGEST_LOAN)
        return self._charged, self._credit

    def _is_empty(self) -> bool:
        return not (len(self._cells) or self._merged or self._waiting)

    def _capacity(self) -> int:
        """How many rows may wait."""
        if self._max_bins is None:
            return max(1 << 23, len(self._cells))
        crowded = self._waiting.weighted and len(self._charged)  # a weight doubles a row's size
        return max(self._max_bins if crowded else 2 * self._max_bins, 64)

    def _pooled_bins(self) -> int:
        return min(self._max_bins or 0, self._spec.pooled_bins)

    def _joined(self, cells: FloatArray, pool: bool) -> FloatArray:
        """These cells with the waiting rows."""
        new, most = self._waiting.tallied(), self._max_bins if pool else None
        if not len(cells) and len(new) <= (most or len(new)):
            return new
        return pooling.join(cells, new, most, self._pooled_bins())

    def _settle(self) -> None:
        """Reads do this too, so it makes the new cells before it gives up the old."""
        if self._waiting or self._merged:
            cells = self._joined(self._cells, pool=True) if self._waiting else self._cells
            cells = functools.reduce(pooling.join, reversed(self._merged), cells)
            with held:
                self._replace(cells)
                self._merged = []

    def _push(self, cells: FloatArray) -> None:
        """Join lists of like length only, so that many merges cost n log n and not n squared."""
        while self._merged and len(self._merged[-1]) <= 2 * len(cells):
            cells = pooling.join(self._merged.pop(), cells)
        self._merged.append(cells)

    def _replace(self, cells: FloatArray) -> None:
        self._charged, self._credit, self._limits, self._raised_at = cells, _NO_CREDIT, None, 0
        self._table = self._view = None
        self._waiting.clear()

    def _open_cells(self) -> Array:
        """Make the directory. Without `max_bins` there is none: sorting is faster than searching every score."""
        if self._limits is None:
            self._limits = _NO_LIMITS if self._max_bins is None else pooling.limits(self._cells, self._pooled_bins())
        self._table = directory.build(self._cells, self._limits)
        return self._table

    def _make_room(self, wanted: int) -> None:
        capacity, waiting = self._capacity(), len(self._waiting)
        if waiting >= capacity:
            self._settle()
        elif self._max_bins is None or not len(self._cells):
            self._waiting.resize(min(max(4 * waiting, waiting + wanted, 16), capacity))
        else:
            # Rows may be waiting only because the limits date from a lighter stream, and raising those is far cheaper
            # than pooling. It is done at fixed counts, whatever the batches.
            steps = [capacity >> shift for shift in range(5, -1, -1)]
            if waiting in steps and waiting > self._raised_at:
                self._limits, self._raised_at = pooling.limits(self._cells, self._pooled_bins()), waiting
            self._waiting.resize(next(step for step in steps if step > waiting))

    def _begin_weights(self) -> None:
        if not self._waiting.weighted:
            if 2 * len(self._waiting) > self._capacity():
                self._settle()
            self._waiting.resize(len(self._waiting), weighted=True)


@dataclass(frozen=True)
class HistogramSpec(Spec[Histogram]):
    max_bins: int | None  # None keeps every distinct score
    pooled_bins: int = 1 << 26  # once scores are pooled, at most this many cells are kept, if it is the fewer

    def create(self) -> Histogram:
        return Histogram(self)
