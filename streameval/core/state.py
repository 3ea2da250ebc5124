"""An accumulator's rows, apart from its options."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np

from streameval.aliases import Array, IntArray
from streameval.core.plan import Batch, Plan
from streameval.jit import Kernel, prefetch
from streameval.locks import once
from streameval.statistics.base import Slots, Spec, Statistic, Table, with_room
from streameval.storage.checks import Tree, require, saved_array, saved_list

S = TypeVar("S", bound=Statistic)
FIRST = np.zeros(1, np.int64)


class State(ABC):
    """`add` and `merge` may refuse, with `InputError` and `MergeError`, but only before they change anything."""

    #: The most groups that it may hold.
    limit: float = math.inf

    def room(self) -> float:
        """How many more groups it is certain to take."""
        return self.limit

    def admit(self, batch: Batch) -> None:  # noqa: B027
        """Refuse now what `add` would. The batch must then be added."""

    @abstractmethod
    def add(self, batch: Batch) -> None: ...

    @abstractmethod
    def merge(self, other: Self) -> None:
        """Add `other`, keeping none of its memory."""

    @abstractmethod
    def counts(self) -> IntArray:
        """The rows held, by slot and reader. Readers that ignore different rows differ."""

    def scale(self, factor: float) -> None:
        """Multiply every weight so far by `factor`, which is at most 1."""
        raise NotImplementedError

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def dump(self) -> Tree: ...

    @abstractmethod
    def restore(self, tree: Tree) -> None:
        """Fill an empty state from a dump that may be damaged, or raise `FormatError`."""


class Slotted(State):
    """A state with any number of slots, each for its own rows. A lone accumulator's has one."""

    size: int

    @abstractmethod
    def blank(self, size: int) -> Self:
        """An empty state of this kind."""

    @abstractmethod
    def grow(self, size: int) -> None: ...

    @abstractmethod
    def add(self, batch: Batch, slots: Sequence[Slots] | None = None) -> None:
        """Each reader's rows go to their `slots`, or else to the first."""

    @abstractmethod
    def merge_slots(self, other: Self, source: IntArray, target: IntArray) -> None:
        """Add each `source` slot of `other` to the `target` slot beside it."""

    def admit_slots(self, other: Self, source: IntArray, target: IntArray) -> None:
        """Refuse now what `merge_slots` would. Targets past the last slot are empty."""

    def merge(self, other: Self) -> None:
        self.admit_slots(other, FIRST, FIRST)
        self.merge_slots(other, FIRST, FIRST)

    def total(self, slots: IntArray) -> Self:
        """A state of one slot, with the rows of these."""
        total = self.blank(1)
        total.merge_slots(self, slots, np.zeros(len(slots), np.int64))
        return total


class Tally(Slotted):
    """The statistics of a metric or a set. It is their only writer."""

    def __init__(self, plan: Plan, size: int = 1) -> None:
        self.plan, self.size = plan, size
        self._counts = np.zeros((size, len(plan.readers)), np.int64)
        self._plain_rows = 0  # which `_counts` lacks: a Python number is counted up five times as fast

    @once
    def statistics(self) -> list[Any]:
        """They can be large, and a template never needs them."""
        return [spec.create(self.size) for spec in self.plan.specs]

    def __getitem__(self, spec: Spec[S]) -> S:
        return self.statistics[self.plan.place(spec)]  # type: ignore[no-any-return]

    def blank(self, size: int) -> Self:
        return type(self)(self.plan, size)

    def grow(self, size: int) -> None:
        for statistic in self.statistics:
            statistic.grow(size)
        self._counts, self.size = with_room(self._counts, self.size, size), size

    def add(self, batch: Batch, slots: Sequence[Slots] | None = None) -> None:
        for reader, rows in enumerate(batch):
            if count := len(rows.truth):
                where = 0 if slots is None else slots[reader]
                for place in self.plan.fed_by[reader]:
                    self.statistics[place].add(rows.truth, rows.pred, rows.weight, where)
                if isinstance(where, int):
                    self._counts[where, reader] += count
                else:
                    _count[()](where, reader, self._counts)

    @once
    def can_undo(self) -> bool:
        """Whether its arrays are so small that a copy to go back to costs less than holding Ctrl-C back."""
        return all(isinstance(statistic, Table) and statistic.state.nbytes <= 4096 for statistic in self.statistics)

    def add_plain(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        """Add the plan's simplified vectors to a state of one slot if their values are plain, and say whether."""
        statistics = todo = self.statistics
        rows, before = (
            self._plain_rows,
            [statistic.state.tobytes() for statistic in statistics] if self.can_undo else [],
        )
        try:
            if self.plan.first_checks and statistics[0].add_checked(truth, pred, weight):
                todo = statistics[1:]
            elif not self.plan.holds(truth, pred, weight):
                return False
            for statistic in todo:
                weight = None if weight is None else weight.astype(np.float64, copy=False)
                statistic.add(truth, pred, weight, 0)
            self._plain_rows += len(truth)
            return True
        except BaseException:
            for statistic, saved in zip(statistics, before, strict=False):
                statistic.state.flat = np.frombuffer(saved)
            self._plain_rows = rows
            raise

    def merge_slots(self, other: Self, source: IntArray, target: IntArray) -> None:
        for mine, theirs in zip(self.statistics, other.statistics, strict=True):
            mine.merge(theirs, source, target)
        _merge_counts[()](self._counts, other.counts(), source, target)

    def counts(self) -> IntArray:
        return self._counts[: self.size] + self._plain_rows if self._plain_rows else self._counts[: self.size]

    def scale(self, factor: float) -> None:
        for statistic in self.statistics:
            statistic.scale(factor)

    def part(self, plan: Plan) -> Self:
        """The statistics that `plan` needs, shared with this state, for reading."""
        part = type(self)(plan, 0)
        part.size, part._counts = self.size, self.counts()[:, list(map(self.plan.readers.index, plan.readers))].copy()
        vars(part)["statistics"] = [self[spec] for spec in plan.specs]
        return part

    def copy(self) -> Self:
        twin = type(self)(self.plan, 0)
        twin.size, twin._counts = self.size, self.counts().copy()
        vars(twin)["statistics"] = [statistic.copy() for statistic in self.statistics]
        return twin

    def dump(self) -> Tree:
        return {"counts": self.counts(), "statistics": [statistic.dump() for statistic in self.statistics]}

    def restore(self, tree: Tree) -> None:
        self._counts = saved_array(tree["counts"], (self.size or None, len(self.plan.readers)), np.int64)
        require(self._counts.min(initial=0) >= 0, "a count is negative")
        self.size = len(self._counts)
        vars(self)["statistics"] = [spec.create(0) for spec in self.plan.specs]  # so memory follows the saved arrays
        for statistic, saved in zip(self.statistics, saved_list(tree["statistics"], len(self.statistics)), strict=True):
            statistic.restore(saved, self.size)


@Kernel
def _count(slots: IntArray, reader: int, counts: IntArray) -> None:
    for i in range(len(slots)):
        prefetch(counts, slots[np.uint64(min(i + 32, len(slots) - 1))])
        counts[np.uint64(slots[i]), reader] += 1


@Kernel
def _merge_counts(counts: IntArray, other: IntArray, source: IntArray, target: IntArray) -> None:
    for i in range(len(source)):
        for reader in range(counts.shape[1]):
            counts[target[i], reader] += other[source[i], reader]
