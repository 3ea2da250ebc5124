"""The score histogram as a statistic."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.statistics.base import Spec, Statistic, Tree, require, saved_array, saved_count, saved_list
from streameval.statistics.histogram import directory, pooling
from streameval.statistics.histogram.grid import HIGH, NEGATIVE
from streameval.statistics.histogram.intake import absorb, queue
from streameval.statistics.histogram.pooling import NO_CELLS

_NO_ROOM, _NO_LIMITS = np.empty((1, 0)), np.empty(0)


class Histogram(Statistic):
    """Sorted cells, and the rows that wait to join them.

    Waiting rows join when there are enough of them and at no other time: a read works on a copy. So the state depends
    on the order of the rows alone, not on where batches end or when it was read or saved.
    """

    checks_itself = True

    def __init__(self, spec: "HistogramSpec") -> None:
        self._spec, self._max_bins = spec, spec.max_bins
        self._cells = NO_CELLS
        self._limits: FloatArray | None = _NO_LIMITS  # what each cell may grow to; None until a row needs to know
        self._waiting = _NO_ROOM
        self._cursor = np.zeros(3)
        self._raised_at = 0  # how many rows were waiting when the limits were last raised
        self._narrow = True  # every score came as float32, which sorts twice as fast
        self._merged: list[FloatArray] = []  # without max_bins: lists that wait to be joined, longest first
        self._table: Array | None = directory.EMPTY
        self._view: FloatArray | None = None

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        if weight is not None and len(self._waiting) == 1:
            self._begin_weights()
        kind, done = (truth.dtype, pred.dtype, weight is None), -1
        while True:
            table = self._table
            if table is None:
                table = self._open_cells()
            if table is directory.EMPTY:
                done = queue[kind](truth, pred, weight, done, self._waiting, self._cursor)
            else:
                done = absorb[kind](
                    truth, pred, weight, done, self._waiting, self._cursor, self._cells, self._limits, table
                )
            if done < 0:
                return False
            self._view, self._narrow = None, self._narrow and pred.dtype == np.float32
            if done == len(truth):
                return True
            self._make_room(len(truth) - done)

    def cells(self, keep: bool = True) -> FloatArray:
        """Every row so far as cells, for reading only. With `keep` they are remembered until the next change."""
        view = self._view
        if view is None:
            if self._max_bins is None:
                self._settle()
            view = self._joined(pool=self._is_pooled()) if self._waiting_count() else self._cells
            self._view = view if keep else None
        return view

    def positive_squares(self) -> float:
        """The sum of the positives' squared weights."""
        return float(self._cursor[2])

    def merge(self, other: Self) -> None:
        self.merge_all([other])

    def merge_all(self, others: Sequence[Self]) -> None:
        """Sorts all the waiting rows together. Many others are a window, made to be read, so more rows may wait."""
        parts = [part for part in (self, *others) if len(part._cells) or part._merged or part._waiting_count()]
        squares = self._cursor[2] + sum(other._cursor[2] for other in others)
        if len(parts) == 1 and parts[0] is not self:
            vars(self).update(vars(parts[0].copy()))
        elif len(parts) > 1:
            lists = [
                cells
                for part in parts
                for cells in (part._cells, *part._merged)
                if len(cells) and (part is not self or self._max_bins)
            ]
            self._gather([part._sides() for part in parts])
            self._narrow = all(part._narrow for part in parts)
            if self._max_bins is None:
                for cells in lists:
                    self._push(cells.copy())
                if self._waiting_count() > 1 << 16:  # or every later merge would copy them again
                    self._push(self._tallied())
                    self._replace(self._cells)
            elif lists or self._waiting_count() > self._capacity() * min(len(others), 8):
                self._replace(self._joined(True, pooling.join_all(lists, self._max_bins)))
        self._cursor[2], self._view = squares, None

    def _gather(self, sides: list[tuple[FloatArray, FloatArray]]) -> None:
        """Make these the waiting rows."""
        blocks = [negatives for negatives, _ in sides] + [positives for _, positives in sides]
        if any(len(block) > 1 for block in blocks):
            blocks = [block if len(block) > 1 else np.vstack([block, np.ones_like(block)]) for block in blocks]
        self._waiting = np.concatenate(blocks, axis=1)
        self._cursor[0] = sum(negatives.shape[1] for negatives, _ in sides)
        self._cursor[1] = self._waiting.shape[1] - self._cursor[0]

    def scale(self, factor: float) -> None:
        self._begin_weights()
        if self._max_bins is None:
            self._settle()
        self._waiting[1, : int(self._cursor[0])] *= factor
        self._waiting[1, self._waiting.shape[1] - int(self._cursor[1]) :] *= factor
        self._cursor[2] *= factor * factor
        self._cells[:, NEGATIVE:] *= factor
        if self._limits is not None:
            self._limits = self._limits * np.where(np.isinf(self._limits), 1, factor)
        self._view = None
        if not (self._cells[:, NEGATIVE:].any(axis=1).all() and all(side[1].all() for side in self._sides())):
            cells = self.cells()  # some weights fell below the smallest float
            self._replace(cells[cells[:, NEGATIVE:].any(axis=1)])

    def dump(self) -> Tree:
        if self._max_bins is None or self._waiting_count() > self._capacity():
            self._settle()
        exact = pooling.is_exact(self._cells)
        negatives, positives = self._sorted_sides()
        return {
            "cells": self._cells[:, HIGH:] if exact else self._cells,
            "limits": None if exact else self._limits,
            "waiting": [negatives, positives],
            "squares": self._cursor[2:],
            "raised_at": self._raised_at,
        }

    def restore(self, tree: Tree) -> None:
        cells = saved_array(tree["cells"], (None, None))
        require(cells.shape[1] in (3, 4) and len(cells) <= (self._max_bins or len(cells)), "the cells are amiss")
        if cells.shape[1] == 3:
            self._replace(np.ascontiguousarray(cells[:, [0, 0, 1, 2]]))
        else:
            require(self._max_bins is not None, "an exact histogram has pooled cells")
            self._replace(cells)
        if tree["limits"] is not None:
            self._limits = saved_array(tree["limits"], (len(cells),))
            require((self._limits >= 0).all(), "a limit is negative")
        weights = self._cells[:, NEGATIVE:]
        require((weights >= 0).all() and weights.sum(axis=1).all(), "a weight is amiss")
        require(not len(cells) or pooling.in_order(self._cells), "the cells are out of order")
        first, second = saved_list(tree["waiting"], 2)
        negatives = saved_array(first, (None, None))
        self._waiting = np.hstack([negatives, saved_array(second, (len(negatives), None))])
        require(len(negatives) in (1, 2) and self._waiting.shape[1] <= self._capacity(), "the waiting rows are amiss")
        require(not np.isnan(self._waiting).any() and (self._waiting[1:] > 0).all(), "a waiting row is amiss")
        squares = saved_array(tree["squares"], (1,))[0]
        self._narrow, self._raised_at = False, saved_count(tree["raised_at"])
        require(squares >= 0, "a sum of squares is negative")
        self._cursor[:] = negatives.shape[1], self._waiting.shape[1] - negatives.shape[1], squares

    def copy(self) -> Self:
        twin = type(self)(self._spec)
        twin._cells, twin._limits, twin._cursor = self._cells.copy(), self._limits, self._cursor.copy()
        twin._waiting, twin._merged, twin._table = np.hstack(self._sides()), list(self._merged), None
        twin._view, twin._narrow = None if self._view is self._cells else self._view, self._narrow
        twin._raised_at = self._raised_at
        return twin

    def _capacity(self) -> int:
        """How many rows may wait."""
        if self._max_bins is None:
            return max(1 << 23, len(self._cells))
        return max(2 * self._max_bins // len(self._waiting), 64)

    def _is_pooled(self) -> bool:
        return self._max_bins is not None and len(self._cells) > 0 and not pooling.is_exact(self._cells)

    def _waiting_count(self) -> int:
        return int(self._cursor[0] + self._cursor[1])

    def _sides(self) -> tuple[FloatArray, FloatArray]:
        waiting = self._waiting
        return waiting[:, : int(self._cursor[0])], waiting[:, waiting.shape[1] - int(self._cursor[1]) :]

    def _sorted_sides(self) -> tuple[FloatArray, FloatArray]:
        sides = self._sides()
        for side in sides:
            if len(side) == 1:
                side.sort()
            else:
                side[:] = side.take(side[0].argsort(), axis=1)
        return sides

    def _tallied(self) -> FloatArray:
        """The waiting rows as exact cells."""
        if len(self._waiting) > 1:
            negatives, positives = self._sorted_sides()
            return pooling.tally(negatives[0], positives[0], negatives[1], positives[1])
        negatives, positives = (side[0] for side in self._sides())
        if self._narrow and len(negatives) + len(positives) > 2048:
            negatives, positives = negatives.astype(np.float32), positives.astype(np.float32)
        negatives.sort()
        positives.sort()
        return pooling.tally(negatives, positives, None, None)

    def _pooled_bins(self) -> int:
        return min(self._max_bins or 0, self._spec.pooled_bins)

    def _joined(self, pool: bool, cells: FloatArray | None = None) -> FloatArray:
        """The cells, its own unless others are given, with the waiting rows."""
        cells, new, most = self._cells if cells is None else cells, self._tallied(), self._max_bins if pool else None
        if not len(cells) and len(new) <= (most or len(new)):
            return new
        return pooling.join(cells, new, most, self._pooled_bins())

    def _settle(self) -> None:
        if self._waiting_count():
            self._replace(self._joined(pool=True))
        if self._merged:
            merged, self._merged = self._merged, []
            self._replace(functools.reduce(_exact_join, reversed(merged), self._cells))

    def _push(self, cells: FloatArray) -> None:
        """Join lists of like length only, so that many merges cost n log n and not n squared."""
        while self._merged and len(self._merged[-1]) <= 2 * len(cells):
            cells = _exact_join(self._merged.pop(), cells)
        if len(cells):
            self._merged.append(cells)

    def _replace(self, cells: FloatArray) -> None:
        self._cells, self._limits, self._table, self._view = cells, None, None, None
        self._waiting = np.empty((len(self._waiting), 0))
        self._cursor[:2] = self._raised_at = 0

    def _open_cells(self) -> Array:
        """Make the directory. Without `max_bins` there is none: sorting is faster than searching every score."""
        if self._limits is None:
            self._limits = _NO_LIMITS if self._max_bins is None else pooling.limits(self._cells, self._pooled_bins())
        self._table = directory.build(self._cells, self._limits)
        return self._table

    def _make_room(self, wanted: int) -> None:
        capacity, waiting = self._capacity(), self._waiting_count()
        if waiting >= capacity:
            self._settle()
        elif self._max_bins is None or not len(self._cells):
            self._resize(len(self._waiting), min(max(4 * waiting, waiting + wanted, 16), capacity))
        else:
            # Rows may be waiting only because the limits date from a lighter stream, and raising those is far cheaper
            # than pooling. It is done at fixed counts, whatever the batches.
            steps = [capacity >> shift for shift in range(5, -1, -1)]
            if waiting in steps and waiting > self._raised_at:
                self._limits, self._raised_at = pooling.limits(self._cells, self._pooled_bins()), waiting
            self._resize(len(self._waiting), next(step for step in steps if step > waiting))

    def _begin_weights(self) -> None:
        if len(self._waiting) == 1:
            if 2 * self._waiting_count() > self._capacity():
                self._settle()
            self._resize(2, self._waiting_count())

    def _resize(self, rows: int, size: int) -> None:
        old = self._sides()
        self._waiting = np.empty((rows, size))
        for new, side in zip(self._sides(), old, strict=True):
            new[: len(side)], new[len(side) :] = side, 1.0


def _exact_join(first: FloatArray, second: FloatArray) -> FloatArray:
    return pooling.join(first, second, None, 0)


@dataclass(frozen=True)
class HistogramSpec(Spec[Histogram]):
    max_bins: int | None  # None keeps every distinct score
    pooled_bins: int = 1 << 26  # once scores are pooled, at most this many cells are kept, if it is the fewer

    def create(self) -> Histogram:
        return Histogram(self)
