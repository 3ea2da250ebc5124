"""An accumulator's state, apart from its options: what groups and panes hold one of each."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import BrokenStateError, InputError
from streameval.inputs.containers import to_column
from streameval.inputs.domains import ANY, NOT_NEGATIVE, Domain, pair_inside, pair_limits
from streameval.inputs.rows import Field, Rows, squeezed
from streameval.statistics.base import Spec, Statistic, Tree, require, saved_count, saved_list, saved_size

S = TypeVar("S", bound=Statistic)

#: The same batch as each reader of an accumulator saw it, in the order of its plan.
Batch = Sequence[Rows]


class State(ABC):
    """Updates and merges have two phases. `admit` and `admit_merge` may raise; `add` and `merge` cannot."""

    def admit(self, batch: Batch) -> None:  # noqa: B027
        """Raise `InputError` if valid rows cannot be taken, as when they would pass a limit."""

    @abstractmethod
    def add(self, reader: int, rows: Rows) -> None:
        """Take one reader's rows."""

    def admit_merge(self, other: Self) -> None:  # noqa: B027
        """Raise `MergeError` if a state with the same options cannot be taken."""

    @abstractmethod
    def merge(self, other: Self) -> None:
        """Add `other`, keeping none of its memory."""

    def merge_all(self, others: Sequence[Self]) -> None:
        for other in others:
            self.merge(other)

    @abstractmethod
    def counts(self) -> Sequence[int]:
        """The rows held, by reader. Readers that ignore different rows differ."""

    @abstractmethod
    def scale(self, factor: float) -> None: ...

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def dump(self) -> Tree: ...

    @abstractmethod
    def restore(self, tree: Tree) -> None: ...


class Broken:
    """Stands where a change failed halfway. Any use of it raises."""

    def __init__(self, cause: BaseException) -> None:
        self._cause = repr(cause)

    def __getattr__(self, name: str, *args: Any) -> Any:
        raise BrokenStateError(
            f"An earlier call failed halfway, with {self._cause}, and the rows so far can no longer be trusted. Call "
            "reset(), or load a saved state."
        )

    __getitem__ = __iter__ = __len__ = lambda self, *args: self.__getattr__("")


class Plan:
    """The distinct statistics and readers that some metrics need."""

    def __init__(self, specs: Iterable[Spec[Any]], no_columns: str | None = None) -> None:
        """`no_columns` is the error for (rows, columns) truth, where a metric could read that in two ways."""
        self._given, self.no_columns = tuple(specs), no_columns
        self.specs = tuple(dict.fromkeys(self._given))
        self.readers = tuple(dict.fromkeys(spec.reader for spec in self.specs))
        self._places = {spec: place for place, spec in enumerate(self.specs)}
        self._by_identity = {id(spec): self._places[spec] for spec in self._given}  # far faster than hashing one
        self.fed_by = [[i for i, spec in enumerate(self.specs) if spec.reader == reader] for reader in self.readers]

        self.flattens = no_columns is None and all(reader.flattens for reader in self.readers)

        #: The 2-D batches that no reader can refuse, or None.
        self.matrices = self.readers[0].matrices()
        for reader in self.readers[1:]:
            self.matrices = self.matrices and self.matrices & reader.matrices()

        #: The domains inside which two vectors need no reader, or None.
        self.limits = None
        truth: Domain = ANY
        pred: Domain = ANY
        for reader in self.readers:
            if (domains := reader.direct()) is None:
                break
            truth, pred = truth & domains[0], pred & domains[1]
        else:
            self.limits = pair_limits(truth, pred)
        self.first_is_strictest = self.readers[0].direct() == (truth, pred)

    def place(self, spec: Spec[Any]) -> int:
        place = self._by_identity.get(id(spec))
        return self._places[spec] if place is None else place

    def read(self, y_true: Data, y_pred: Data, weight: Data, mask: Data, tags: Sequence[Field]) -> Batch:
        if self.no_columns is not None:
            y_true = to_column(y_true, "y_true")
            if len(shape := squeezed(y_true.values.shape[1:])) == 1:
                raise InputError(f"y_true has shape {y_true.values.shape}. {self.no_columns.format(columns=shape[0])}")
        return [reader.read(y_true, y_pred, weight, mask, tags) for reader in self.readers]


class Tally(State):
    """The statistics of a metric or a set. It is their only writer."""

    def __init__(self, plan: Plan, statistics: list[Statistic] | None = None, counts: list[int] | None = None) -> None:
        self.plan = plan
        self._counts = counts or [0] * len(plan.readers)
        if statistics:
            self.statistics = statistics

    @functools.cached_property
    def statistics(self) -> list[Statistic]:
        """They can be large, and a template never needs them."""
        return [spec.create() for spec in self.plan.specs]

    def __getitem__(self, spec: Spec[S]) -> S:
        return self.statistics[self.plan.place(spec)]  # type: ignore[return-value]

    def add(self, reader: int, rows: Rows) -> None:
        if count := len(rows.truth):
            for place in self.plan.fed_by[reader]:
                self.statistics[place].add(rows.truth, rows.pred, rows.weight)
            self._counts[reader] += count

    def try_direct(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        """Add contiguous vectors of one length if they need no reader, and say whether they were added."""
        first = self.statistics[0]
        done = self.plan.first_is_strictest and (first.checks_itself if weight is None else first.checks_weights)
        if done:
            valid = first.add(truth, pred, weight)
        else:
            valid = pair_inside[truth.dtype, pred.dtype](truth, pred, self.plan.limits) > 0
            valid = valid and (weight is None or NOT_NEGATIVE.holds(weight))
        if valid:
            self.add_direct(truth, pred, weight, done)
        return valid

    def add_direct(self, truth: Array, pred: Array, weight: Array | None, done: int = 0) -> None:
        """Add vectors that are inside the plan's limits, to all but the first `done` statistics."""
        for statistic in self.statistics[done:]:
            weight = None if weight is None else weight.astype(np.float64, copy=False)
            statistic.add(truth, pred, weight)
        for reader in range(len(self._counts)):
            self._counts[reader] += len(truth)

    def merge(self, other: Self) -> None:
        self.merge_all([other])

    def merge_all(self, others: Sequence[Self]) -> None:
        for place, statistic in enumerate(self.statistics):
            statistic.merge_all([other.statistics[place] for other in others])
        self._counts = list(map(sum, zip(self._counts, *[other._counts for other in others], strict=True)))

    def counts(self) -> list[int]:
        return list(self._counts)

    def scale(self, factor: float) -> None:
        for statistic in self.statistics:
            statistic.scale(factor)

    def copy(self, plan: Plan | None = None) -> Self:
        """A copy, of the part that `plan` needs if one is given."""
        if plan is None:
            return type(self)(self.plan, [statistic.copy() for statistic in self.statistics], self.counts())
        counts = [self.counts()[self.plan.readers.index(reader)] for reader in plan.readers]
        return type(self)(plan, [self[spec].copy() for spec in plan.specs], counts)

    def dump(self) -> Tree:
        return {"counts": self.counts(), "statistics": [statistic.dump() for statistic in self.statistics]}

    def restore(self, tree: Tree) -> None:
        self._counts = [saved_count(count) for count in saved_list(tree["counts"], len(self._counts))]
        trees = saved_list(tree["statistics"], len(self.plan.specs))
        for spec, saved in zip(self.plan.specs, trees, strict=True):
            require(spec.least_saved() <= saved_size(saved), "a statistic is smaller than its options declare")
        for statistic, saved in zip(self.statistics, trees, strict=True):
            statistic.restore(saved)
