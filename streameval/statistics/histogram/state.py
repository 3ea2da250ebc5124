"""The score histogram of one slot."""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.interrupts import held
from streameval.statistics.histogram import directory, pooling
from streameval.statistics.histogram.grid import HIGH, NEGATIVE
from streameval.statistics.histogram.intake import absorb, queue, reserve
from streameval.statistics.histogram.waiting import SQUARES, Waiting
from streameval.storage.checks import Tree, require, saved_array, saved_count

_NO_LIMITS, _NONE_RESERVED = np.empty((0, 2)), np.empty(0, np.int32)
_MOST_RESERVED = 2.0**31 - 1


class Histogram:
    """Sorted cells, and the rows that wait to join them.

    Waiting rows join when there are enough of them and at no other time: a read works on a copy. So the state depends
    on the order of the rows alone, not on where batches end or when it was read or saved.
    """

    def __init__(self, max_bins: int | None, pooled_bins: int) -> None:
        """Without `max_bins` every distinct score is kept. Once scores are pooled, `pooled_bins` cells at most are."""
        self._max_bins, self._pooled_bins = max_bins, min(max_bins or 0, pooled_bins)
        self._padded, self._reserved = pooling.NO_CELLS, _NONE_RESERVED  # weights include what is reserved
        self._waiting = Waiting()
        self._limits: FloatArray | None = _NO_LIMITS  # what each cell may grow to; None until a row needs to know
        self._raised_at = 0  # how many rows were waiting when the limits were last raised
        self._merged: list[FloatArray] = []  # without max_bins: lists that wait to be joined, longest first
        self._table: Array | None = directory.EMPTY
        self._view: FloatArray | None = None

    @classmethod
    def waiting(cls, max_bins: int | None, pooled_bins: int, truth: Array, pred: Array, weight: Array | None) -> Self:
        """One in which all these rows wait, however many, to be merged."""
        histogram = cls(max_bins, pooled_bins)
        histogram._waiting.resize(len(truth), weighted=weight is not None)
        histogram.add(truth, pred, weight)
        return histogram

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        """False, with nothing changed, if a label is not 0 or 1 or a score is NaN."""
        if weight is not None:
            self._begin_weights()
        kind, done, waiting = (truth.dtype, pred.dtype, weight is None), -1, self._waiting
        while True:
            table = self._open_cells() if self._table is None else self._table
            rows = truth, pred, weight, done, waiting.rows, waiting.cursor
            if table is directory.EMPTY:
                done = queue[kind](*rows)
            else:
                cells, reserved = self._with_reserve() if weight is None else (self._cells, _NONE_RESERVED)
                keys = table[: 2 * directory.BLOCK].view(np.int64)
                done = absorb[kind](*rows, cells, self._limits, table, keys, reserved)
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
        return float(self._waiting.cursor[SQUARES])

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
                self._set_cells(self._joined(pooling.join_all(lists, self._max_bins), pool=True))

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
            self._set_cells(self._cells[self._cells[:, NEGATIVE:].any(axis=1)])

    def dump(self) -> Tree:
        if self._max_bins is None or len(self._waiting) > self._capacity():
            self._settle()
        exact = pooling.is_exact(self._cells)
        # Only so that going on from here pools the same rows. Without it, results stay inside their bounds.
        tuning = None if exact or self._limits is None else {"limits": self._limits, "raised_at": self._raised_at}
        return {"cells": self._cells[:, HIGH:] if exact else self._cells, **self._waiting.dump(), "tuning": tuning}

    def restore(self, tree: Tree) -> None:
        cells = saved_array(tree["cells"], (None, None))
        require(cells.shape[1] in (3, 4) and len(cells) <= (self._max_bins or len(cells)), "the cells are amiss")
        require(cells.shape[1] == 3 or self._max_bins is not None, "an exact histogram has pooled cells")
        self._set_cells(np.ascontiguousarray(cells[:, [0, 0, 1, 2]]) if cells.shape[1] == 3 else cells)
        if (tuning := tree.get("tuning")) is not None:
            self._limits, self._raised_at = (
                saved_array(tuning["limits"], (len(cells), 2)),
                saved_count(tuning["raised_at"]),
            )
            require((self._limits >= 0).all(), "a limit is negative")
        weights = self._cells[:, NEGATIVE:]
        require((weights >= 0).all() and weights.sum(axis=1).all(), "a weight is amiss")
        require(not len(cells) or pooling.in_order(self._cells), "the cells are out of order")
        self._waiting.restore(tree)
        require(len(self._waiting) <= self._capacity(), "too many rows are waiting")

    def copy(self) -> Self:
        twin = type(self)(self._max_bins, self._pooled_bins)
        twin._padded, twin._waiting, twin._merged = self._cells.copy(), Waiting.of([self._waiting]), list(self._merged)
        twin._limits, twin._raised_at, twin._table = self._limits, self._raised_at, None
        twin._view = None if self._view is self._cells else self._view
        return twin

    @property
    def _cells(self) -> FloatArray:
        if self._reserved is not _NONE_RESERVED:
            reserve[()](self._padded, self._limits, self._reserved, 0.0)
            self._reserved = _NONE_RESERVED  # if this is interrupted, the reserved is all 0, which is right too
        return self._padded

    def _with_reserve(self) -> tuple[FloatArray, Array]:
        if self._reserved is _NONE_RESERVED:
            self._reserved = np.zeros(2 * len(self._padded) + 2, np.int32)
            reserve[()](self._padded, self._limits, self._reserved, 0.0 if self._waiting.weighted else _MOST_RESERVED)
        return self._padded, self._reserved

    def _is_empty(self) -> bool:
        return not (len(self._cells) or self._merged or self._waiting)

    def _capacity(self) -> int:
        """How many rows may wait."""
        if self._max_bins is None:
            return max(1 << 23, len(self._cells))
        fewer = self._waiting.weighted and len(self._padded)  # a weight doubles a row's size
        return max(self._max_bins if fewer else 2 * self._max_bins, 64)

    def _joined(self, cells: FloatArray, pool: bool) -> FloatArray:
        """These cells with the waiting rows."""
        new, most = self._waiting.tallied(), self._max_bins if pool else None
        if not len(cells) and len(new) <= (most or len(new)):
            return new
        return pooling.join(cells, new, most, self._pooled_bins)

    def _settle(self) -> None:
        """Reads do this too, so it makes the new cells before it gives up the old."""
        if self._waiting or self._merged:
            cells = self._joined(self._cells, pool=True) if self._waiting else self._cells
            cells = functools.reduce(pooling.join, reversed(self._merged), cells)
            with held:
                self._set_cells(cells)
                self._merged = []

    def _push(self, cells: FloatArray) -> None:
        """Join lists of like length only, so that many merges cost n log n and not n squared."""
        while self._merged and len(self._merged[-1]) <= 2 * len(cells):
            cells = pooling.join(self._merged.pop(), cells)
        self._merged.append(cells)

    def _set_cells(self, cells: FloatArray) -> None:
        self._padded, self._reserved, self._limits, self._raised_at = cells, _NONE_RESERVED, None, 0
        self._table = self._view = None
        self._waiting.clear()

    def _open_cells(self) -> Array:
        """Make the directory. Without `max_bins` there is none: sorting is faster than searching every score."""
        if self._limits is None:
            self._limits = _NO_LIMITS if self._max_bins is None else pooling.limits(self._cells, self._pooled_bins)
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
                self._limits, self._raised_at = pooling.limits(self._cells, self._pooled_bins), waiting
            self._waiting.resize(next(step for step in steps if step > waiting))

    def _begin_weights(self) -> None:
        if not self._waiting.weighted:
            if 2 * len(self._waiting) > self._capacity():
                self._settle()
            self._waiting.resize(len(self._waiting), weighted=True)
