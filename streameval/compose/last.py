"""Exactly the last N rows."""

from collections import deque
from typing import Any, Self

import numpy as np

from streameval.aliases import Data
from streameval.compose.wrapper import Wrapper, used_keys, within_limit
from streameval.core.accumulator import Accumulator
from streameval.core.state import Batch, State, Tally
from streameval.errors import InputError, MergeError
from streameval.inputs.domains import ANY, NOT_NEGATIVE
from streameval.inputs.options import whole
from streameval.inputs.rows import Rows, concatenate
from streameval.statistics.base import Tree, require, saved_array, saved_list
from streameval.storage import registry

_CHUNK = 256  # small batches are joined once there are this many


class Recent(State):
    """The rows themselves, which are added up anew for each read: subtracting old rows would leave their rounding."""

    def __init__(self, template: Any, size: int) -> None:
        self._template, self._size = template, size
        self._chunks: list[deque[Rows]] = [deque() for _ in template._plan.readers]
        self._held = [0] * len(self._chunks)
        self._loose = [0] * len(self._chunks)
        self._seen: set[Any] = set()  # every group in the rows, and some that have left

    def total(self) -> Any:
        state = self._template._blank()
        for reader in range(len(self._chunks)):
            if (rows := self._rows(reader)) is not None:
                state.add(reader, rows)
        return state

    def admit(self, batch: Batch) -> None:
        if not batch[0].keys or len(self._seen) + len(batch[0].keys) <= self._template.max_groups:
            return
        if len(self._seen) + len(used_keys(batch) - self._seen) > self._template.max_groups:
            held = [(reader, rows) for reader in range(len(batch)) if (rows := self._rows(reader)) is not None]
            self._seen = used_keys([rows for _, rows in held])
            staying = [_last(rows, self._size - len(batch[reader])) for reader, rows in held]
            keys = used_keys([*staying, *(_last(rows, self._size) for rows in batch)])
            within_limit(keys, self._template.max_groups, InputError)

    def add(self, reader: int, rows: Rows) -> None:
        if not len(rows):
            return
        if not self._seen.issuperset(rows.keys):
            self._seen |= used_keys([_last(rows, self._size)])
        chunks = self._chunks[reader]
        chunks.append(_last(rows, self._size).map(np.copy))
        self._held[reader] += len(chunks[-1])
        self._loose[reader] += 1
        if self._loose[reader] == _CHUNK:
            loose = [chunks.pop() for _ in range(min(_CHUNK, len(chunks)))]
            chunks.append(concatenate(loose[::-1]))
            self._loose[reader] = 0
        while self._held[reader] - len(chunks[0]) >= self._size:
            self._held[reader] -= len(chunks.popleft())

    def admit_merge(self, other: Self) -> None:
        if any(self._held) and any(other._held):
            raise MergeError(
                "Cannot merge two LastN: rows from two streams have no order, so none are the last. Use a Window, "
                "which orders rows by their time."
            )

    def merge(self, other: Self) -> None:
        for reader in range(len(self._chunks)):
            if (rows := other._rows(reader)) is not None:
                self.add(reader, rows)

    def counts(self) -> list[int]:
        return [min(held, self._size) for held in self._held]

    def scale(self, factor: float) -> None:
        raise NotImplementedError("the last rows do not decay")

    def copy(self) -> Self:
        twin = type(self)(self._template, self._size)
        twin.merge(self)
        return twin

    def dump(self) -> Tree:
        return [
            rows and [rows.truth, rows.pred, rows.weight, list(rows.tags), registry.describe(list(rows.keys))]
            for rows in map(self._rows, range(len(self._chunks)))
        ]

    def restore(self, tree: Tree) -> None:
        plan, grouped = self._template._plan, not isinstance(self._template._blank(), Tally)
        for reader, saved in enumerate(saved_list(tree, len(self._chunks))):
            if saved is None:
                continue
            truth, pred, weight, tags, keys = saved_list(saved, 5)
            length = (len(truth),)
            weights = None if weight is None else saved_array(weight, length)
            codes = tuple(saved_array(tag, length, np.int64) for tag in saved_list(tags, grouped))
            rows = Rows(truth.copy(), pred.copy(), weights, codes, tuple(registry.build(keys, {})))
            require(len(pred) == len(truth) <= self._size and len(set(rows.keys)) == len(keys), "the rows are amiss")
            require(all(tag.min() >= 0 and tag.max() < len(keys) for tag in codes), "a row's group is amiss")
            require(grouped or not keys, "rows without groups have keys")
            require(ANY.holds(rows.truth) and ANY.holds(rows.pred), "a row is missing a value")
            require(weights is None or NOT_NEGATIVE.holds(weights), "a weight is amiss")
            for spec in (plan.specs[place] for place in plan.fed_by[reader]):
                require(spec.takes(rows.truth, rows.pred, weights), "a row is amiss")
            self.add(reader, rows)

    def _rows(self, reader: int) -> Rows | None:
        if not self._held[reader]:
            return None
        return _last(concatenate(list(self._chunks[reader])), self._size)


def _last(rows: Rows, count: int) -> Rows:
    return rows.slice(max(len(rows) - count, 0), len(rows))


class LastN(Wrapper):
    """A metric, a set or groups over exactly the last `n` rows, which it keeps. `count` is the rows it holds.

    >>> import streameval as se
    >>> recent = LastN(se.MSE(), 2)
    >>> recent.update([0, 0, 0], [1e9, 1, 1])
    >>> recent.compute()
    1.0
    """

    def __init__(self, metrics: Accumulator[Any], n: int) -> None:
        if (
            isinstance(metrics, LastN)
            or isinstance(getattr(metrics, "metrics", None), LastN)
            or hasattr(metrics, "max_ahead")
        ):
            raise InputError("LastN holds a metric, a MetricSet or a Grouped of one: not another window.")
        super().__init__(metrics, Wrapper)
        self.n = whole("n", n, 1, 2**31 - 1)

    def current(self) -> Any:
        """The template, holding the last rows: for its `bounds()` or `confidence_interval()`."""
        with self._lock:
            return self.metrics._twin(self._state.total())

    def _blank(self) -> Recent:
        return Recent(self.metrics, self.n)

    def _read(self, *args: Data, **kwargs: Data) -> Batch:
        return self.metrics._read(*args, **kwargs)  # type: ignore[no-any-return]

    def _evaluate(self, state: Recent) -> Any:
        return self.metrics._evaluate(state.total())
