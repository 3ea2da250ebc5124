"""The rows of slots that are too small to need a histogram of their own, kept together as they came."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from streameval.aliases import Array, BoolArray, FloatArray, IntArray
from streameval.interrupts import held
from streameval.jit import Kernel, helper
from streameval.numerics import weight_at
from streameval.statistics.base import with_room
from streameval.statistics.histogram.pooling import tally_into
from streameval.storage.checks import Tree, require, saved_array

_SHORT = 40  # rows of one class in one slot: up to here, sorting by insertion beats a call of NumPy
_CHUNK = 1 << 15  # rows that are made into cells at a time, so that those stay in the processor's cache


class SharedRows:
    """Each row has a score, perhaps a weight, and a code: twice its slot, plus 1 if it is positive."""

    def __init__(self) -> None:
        self.length = 0
        self._codes, self._scores = np.empty(0, np.uint32), np.empty(0)
        self._weights: FloatArray | None = None
        self._counts: IntArray = np.zeros(0, np.int64)  # by code
        self._starts: IntArray | None = None  # of each code's rows, while they lie in order of their codes
        self._sorted = False  # and by score within each code

    def sizes(self, slots: int) -> IntArray:
        """How many rows each slot has."""
        counts = self._counted(slots)
        return counts[::2] + counts[1::2]

    def has(self, slot: int) -> bool:
        return bool(self.length and self._counts[2 * slot : 2 * slot + 2].any())

    def append(self, truth: Array, pred: Array, weight: FloatArray | None, slots: IntArray, size: int) -> None:
        self._make_room(len(truth), weight is not None)
        kind = truth.dtype, pred.dtype, weight is None, self._weights is None
        rows = self._codes, self._scores, self._weights
        self.length = _append[kind](truth, pred, weight, slots, *rows, self._counted(size), self.length)

    def append_from(self, other: Self, source: IntArray, target: IntArray, size: int) -> None:
        """Copy the rows of each `source` slot of `other` to the `target` slot beside it."""
        starts = other._in_order(int(source.max(initial=0)) + 1)
        self._make_room(int((starts[2 * source + 2] - starts[2 * source]).sum()), other._weights is not None)
        rows, kind = (self._codes, self._scores, self._weights), (other._weights is None, self._weights is None)
        theirs = other._scores, other._weights, starts
        self.length = _copy[kind](*theirs, source, target, *rows, self._counted(size), self.length)

    def take_out(self, leaving: BoolArray) -> Iterator[tuple[int, Array, FloatArray, FloatArray | None]]:
        """Remove the rows of some slots. Gives each such slot with its truth, scores and weights, in their order."""
        sizes = self.sizes(len(leaving))
        starts = np.concatenate([[0], np.cumsum(sizes)])
        codes, scores, weights = self._scattered(1, starts)
        staying = np.flatnonzero(np.repeat(~leaving, sizes)) if (sizes * ~leaving).any() else np.empty(0, np.intp)
        self._set(codes[staying], scores[staying], None if weights is None else weights[staying])
        self._counts[: 2 * len(leaving)] *= np.repeat(~leaving, 2)
        for slot in np.flatnonzero(leaving).tolist():
            rows = slice(starts[slot], starts[slot + 1])
            yield slot, (codes[rows] & 1).astype(bool), scores[rows], None if weights is None else weights[rows]

    def cells(self, size: int) -> Iterator[tuple[int, FloatArray, IntArray]]:
        """Exact cells for all slots, some at a time: the first slot, the cells, and where each slot's start."""
        starts, first = self._in_order_of_scores(size), 0
        edges = np.searchsorted(starts[: 2 * size : 2], np.arange(_CHUNK, self.length, _CHUNK)).tolist()
        for stop in [*edges, size]:
            if stop > first:
                cells, ends = np.empty((starts[2 * stop] - starts[2 * first], 4)), np.zeros(stop - first + 1, np.int64)
                _tally_each[self._weights is None,](self._scores, self._weights, starts[2 * first :], cells, ends)
                yield first, cells[: ends[-1]], ends
                first = stop

    def scale(self, factor: float) -> None:
        if self.length:
            self._make_room(0, True)
            weights = self._weights[: self.length] * factor  # type: ignore[index]
            kept = np.flatnonzero(weights)  # some may have fallen below the smallest float
            self._set(self._codes[kept], self._scores[kept], weights[kept])
            self._counts = np.bincount(self._codes, minlength=len(self._counts))

    def dump(self, size: int) -> Tree:
        if not self.length:
            return None
        self._in_order_of_scores(size)
        weights = None if self._weights is None else self._weights[: self.length]
        return {"counts": self._counted(size).reshape(-1, 2), "scores": self._scores[: self.length], "weights": weights}

    def restore(self, tree: Tree, size: int) -> None:
        self._counts, scores = (
            saved_array(tree["counts"], (size, 2), np.int64).ravel(),
            saved_array(tree["scores"], (None,)),
        )
        weights = None if tree["weights"] is None else saved_array(tree["weights"], scores.shape)
        counted = self._counts.min() >= 0 and self._counts.max() <= len(scores) == self._counts.sum()
        require(counted and not np.isnan(scores).any() and (weights is None or (weights > 0).all()), "a row is amiss")
        self._set(np.repeat(np.arange(2 * size, dtype=np.uint32), self._counts), scores, weights)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._codes, twin._scores = self._codes[: self.length].copy(), self._scores[: self.length].copy()
        twin._weights = None if self._weights is None else self._weights[: self.length].copy()
        twin._counts = self._counts.copy()
        return twin

    def _counted(self, size: int) -> IntArray:
        self._counts = with_room(self._counts, len(self._counts), 2 * size)
        return self._counts[: 2 * size]

    def _set(self, codes: Array, scores: FloatArray, weights: FloatArray | None) -> None:
        self._codes, self._scores, self._weights, self.length = codes, scores, weights, len(codes)
        self._starts, self._sorted = None, False

    def _make_room(self, rows: int, weighted: bool) -> None:
        if weighted and self._weights is None:
            self._weights = np.ones(len(self._scores))
        if self.length + rows > len(self._scores):
            wanted = max(self.length + rows, 2 * self.length)
            self._codes, self._scores = (with_room(part, self.length, wanted) for part in (self._codes, self._scores))
            self._weights = None if self._weights is None else with_room(self._weights, self.length, wanted)
        self._starts, self._sorted = None, False

    def _scattered(self, shift: int, starts: IntArray) -> tuple[Array, FloatArray, FloatArray | None]:
        """The rows by their codes (with a `shift` of 1, by their slots), and otherwise in their order."""
        codes, scores = np.empty(self.length, np.uint32), np.empty(self.length)
        weights = None if self._weights is None else np.empty(self.length)
        rows = self._codes[: self.length], self._scores, self._weights
        _scatter[weights is None,](*rows, shift, starts.copy(), codes, scores, weights)
        return codes, scores, weights

    def _in_order(self, size: int) -> IntArray:
        if self._starts is None or len(self._starts) <= 2 * size:
            self._counted(size)
            starts = np.concatenate([[0], np.cumsum(self._counts)])
            rows = self._scattered(0, starts)
            with held:  # reads do this too
                self._set(*rows)
                self._starts = starts
        return self._starts

    def _in_order_of_scores(self, size: int) -> IntArray:
        starts, scores, weights = self._in_order(size), self._scores, self._weights
        if not self._sorted:
            _sort_short[weights is None,](scores, weights, starts)
            long = np.flatnonzero(self._counts > _SHORT)
            with held:
                for rows in map(slice, starts[long].tolist(), starts[long + 1].tolist()):
                    if weights is None:
                        scores[rows].sort()
                    else:
                        order = scores[rows].argsort()
                        scores[rows], weights[rows] = scores[rows][order], weights[rows][order]
            self._sorted = True
        return starts


@helper
def _put(codes: Array, scores: FloatArray, weights: Any, place: int, code: Any, score: Any, weight: float) -> None:
    codes[np.uint64(place)], scores[np.uint64(place)] = code, score
    if weights is not None:
        weights[np.uint64(place)] = weight


@Kernel
def _append(
    truth: Array,
    pred: Array,
    weight: Any,
    slots: IntArray,
    codes: Array,
    scores: FloatArray,
    weights: Any,
    counts: IntArray,
    length: int,
) -> int:
    for i in range(len(truth)):
        if weight_at(weight, i) > 0.0:
            code = np.uint64(2 * slots[i] + (truth[i] == 1))
            _put(codes, scores, weights, length, code, np.float64(pred[i]) + 0.0, weight_at(weight, i))  # no -0.0
            counts[code] += 1
            length += 1
    return length


@Kernel
def _copy(
    their_scores: FloatArray,
    their_weights: Any,
    starts: IntArray,
    source: IntArray,
    target: IntArray,
    codes: Array,
    scores: FloatArray,
    weights: Any,
    counts: IntArray,
    length: int,
) -> int:
    for k in range(len(source)):
        for label in range(2):
            code, start, stop = 2 * target[k] + label, starts[2 * source[k] + label], starts[2 * source[k] + label + 1]
            for i in range(start, stop):
                _put(codes, scores, weights, length + i - start, code, their_scores[i], weight_at(their_weights, i))
            counts[code] += stop - start
            length += stop - start
    return length


@Kernel
def _scatter(
    codes: Array,
    scores: FloatArray,
    weights: Any,
    shift: int,
    cursors: IntArray,
    new_codes: Array,
    new_scores: FloatArray,
    new_weights: Any,
) -> None:
    for i in range(len(codes)):
        bucket = np.uint64(codes[i] >> shift)
        _put(new_codes, new_scores, new_weights, cursors[bucket], codes[i], scores[i], weight_at(weights, i))
        cursors[bucket] += 1


@Kernel
def _sort_short(scores: FloatArray, weights: Any, starts: IntArray) -> None:
    for code in range(len(starts) - 1):
        start, stop = starts[code], starts[code + 1]
        for i in range(start + 1, stop if stop - start <= _SHORT else 0):
            score, weight, j = scores[np.uint64(i)], weight_at(weights, i), i
            if weights is None:  # without a branch on the scores, which cannot be predicted
                for j in range(start, i):
                    other = scores[np.uint64(j)]
                    scores[np.uint64(j)], score = min(other, score), max(other, score)
                scores[np.uint64(i)] = score
            else:
                while j > start and scores[np.uint64(j - 1)] > score:
                    scores[np.uint64(j)], weights[np.uint64(j)] = scores[np.uint64(j - 1)], weights[np.uint64(j - 1)]
                    j -= 1
                scores[np.uint64(j)], weights[np.uint64(j)] = score, weight


@Kernel
def _tally_each(scores: FloatArray, weights: Any, starts: IntArray, cells: FloatArray, ends: IntArray) -> None:
    for k in range(len(ends) - 1):
        start, middle, stop = starts[2 * k], starts[2 * k + 1], starts[2 * k + 2]
        negatives, positives, out = scores[start:middle], scores[middle:stop], cells[ends[k] :]
        if weights is None:
            ends[k + 1] = ends[k] + tally_into(negatives, positives, None, None, out)
        else:
            ends[k + 1] = ends[k] + tally_into(negatives, positives, weights[start:], weights[middle:], out)
