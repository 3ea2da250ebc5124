"""The score histogram as a statistic: one for each large slot, and shared rows for the small ones."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.inputs.domains import ANY, ZERO_OR_ONE, Domain
from streameval.interrupts import Broken, held
from streameval.locks import once
from streameval.statistics.base import Slots, Statistic
from streameval.statistics.histogram import areas
from streameval.statistics.histogram.shared import SharedRows
from streameval.statistics.histogram.state import Histogram
from streameval.storage.checks import Tree, require, saved_list

T = TypeVar("T")
_LARGE_BATCH = 2048  # for one slot, which is then likely to be large


class Scores:
    """The cells of some slots in a row, ready to be read. Those of slot i run from `starts[i]` to `starts[i + 1]`.

    Pooled cells come one slot at a time.
    """

    def __init__(self, cells: FloatArray, starts: IntArray | None = None, positive_squares: float = 0.0) -> None:
        self.cells, self.positive_squares = cells, positive_squares
        self.starts = np.array((0, len(cells))) if starts is None else starts
        self.negative, self.positive, self.exact = areas.totals(cells, self.starts)

    @once
    def apart(self) -> FloatArray:
        """Cells that do not overlap."""
        return self.cells if self.exact else areas.apart(self.cells)

    @property
    def starts_apart(self) -> IntArray:
        return self.starts if self.exact else np.array((0, len(self.apart)))

    def __iter__(self) -> Iterator["Scores"]:
        """Each slot by itself."""
        ends = self.starts.tolist()
        return iter([self]) if len(ends) == 2 else (Scores(self.cells[rows]) for rows in map(slice, ends, ends[1:]))


class Histograms(Statistic):
    """A slot's rows are shared until they are as many as a histogram would let wait. So its results are those of a lone
    histogram that was given the same rows.
    """

    checks: tuple[Domain, Domain] | None = ZERO_OR_ONE, ANY

    def __init__(self, max_bins: int | None, pooled_bins: int) -> None:
        self._bins = max_bins, pooled_bins
        self._most_shared = 1 << 16 if max_bins is None else max(2 * max_bins, 64)
        self._own: dict[int, Histogram] = {}
        self._shared = SharedRows()
        self._checked = 0  # how many rows were shared after the last hand-over

    def grow(self, size: int) -> None:
        self.size = size

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> bool:
        if isinstance(slots, int):
            if (slots in self._own or self.size == 1 or len(truth) >= _LARGE_BATCH) and not self._shared.has(slots):
                return self._histogram(slots).add(truth, pred, weight)
            if not (ZERO_OR_ONE.holds(truth) and ANY.holds(pred)):
                return False
            slots = np.full(len(truth), slots)
        self._shared.append(truth, pred, weight, slots, self.size)
        # Visiting a histogram has a fixed cost, so its rows are shared too until there are many for each.
        if self._shared.length > 2 * (self._checked + self._most_shared) + min(512 * len(self._own), 1 << 21):
            self._hand_over()
        return True

    def read(self, keep: bool = True) -> Iterator[tuple[slice, Scores]]:
        """Every slot, some at a time. A later entry replaces an earlier one. With `keep`, views are remembered."""
        self._hand_over()
        if len(self._own) < self.size:
            for first, cells, starts in self._shared.cells(self.size):
                yield slice(first, first + len(starts) - 1), Scores(cells, starts)
        for slot, histogram in self._own.items():
            yield slice(slot, slot + 1), Scores(histogram.cells(keep), None, histogram.positive_squares())

    def each(self, function: Callable[[Scores], T], keep: bool = True) -> list[T]:
        """`function` of each slot by itself."""
        found: list[Any] = [None] * self.size
        for slots, scores in self.read(keep):
            found[slots] = map(function, scores)
        return found

    def merge(self, other: Self, source: IntArray, target: IntArray) -> None:
        self._hand_over()
        other._hand_over()
        parts: dict[int, list[Histogram]] = {}
        if other._own:
            owned = np.isin(source, list(other._own)) if len(source) > 64 else slice(None)
            for theirs, mine in zip(source[owned].tolist(), target[owned].tolist(), strict=True):
                if theirs in other._own:
                    parts.setdefault(mine, []).append(other._own[theirs])
        if other._shared.length:
            self._shared.append_from(other._shared, source, target, self.size)
        if self._shared.length:
            for slot, *rows in self._leaving(list(parts)):
                parts.setdefault(slot, []).append(Histogram.waiting(*self._bins, *rows))
        for slot, histograms in parts.items():
            self._histogram(slot).merge_all(histograms)

    def scale(self, factor: float) -> None:
        self._hand_over()
        self._shared.scale(factor)
        self._checked = self._shared.length
        for histogram in self._own.values():
            histogram.scale(factor)

    def dump(self) -> Tree:
        self._hand_over()
        own = [[slot, self._own[slot].dump()] for slot in sorted(self._own)]
        return {"own": own, "shared": self._shared.dump(self.size)}

    def restore(self, tree: Tree, size: int) -> None:
        self.size = size
        require(isinstance(tree["own"], list), "the histograms are amiss")
        for slot, saved in (saved_list(entry, 2) for entry in tree["own"]):
            require(type(slot) is int and 0 <= slot < size and slot not in self._own, "a histogram's slot is amiss")
            self._histogram(slot).restore(saved)
        if tree["shared"] is not None:
            self._shared.restore(tree["shared"], size)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._own, twin._shared = {slot: own.copy() for slot, own in self._own.items()}, self._shared.copy()
        return twin

    def _histogram(self, slot: int) -> Histogram:
        if slot not in self._own:
            self._own[slot] = Histogram(*self._bins)
        return self._own[slot]

    def _leaving(self, more: list[int]) -> list[Any]:
        """Take out the shared rows of the slots that have a histogram, or need one."""
        sizes = self._shared.sizes(self.size)
        leaving = sizes > self._most_shared
        leaving[[*self._own, *more]] = True
        leaving &= sizes > 0
        found = list(self._shared.take_out(leaving)) if leaving.any() else []
        self._checked = self._shared.length
        return found

    def _hand_over(self) -> None:
        """Reads do this too, so it guards itself as a commit does."""
        if self._shared.length == self._checked:
            return
        with held:
            try:
                for slot, truth, scores, weights in self._leaving([]):
                    self._histogram(slot).add(truth, scores, weights)
            except BaseException as error:
                vars(self).update(_own=Broken(error), _shared=Broken(error))
                raise
