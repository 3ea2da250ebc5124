"""Exactly the last N rows."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streameval.aliases import Data, IntArray, TypeVar
from streameval.compose.keyed import too_many_groups
from streameval.compose.wrapper import Computes, Wrapper
from streameval.core.plan import Batch
from streameval.core.state import Slotted
from streameval.errors import InputError, MergeError
from streameval.inputs.domains import ANY, NOT_NEGATIVE
from streameval.inputs.groups import keys_at
from streameval.inputs.options import whole
from streameval.inputs.rows import Rows
from streameval.statistics.base import Slots
from streameval.storage import registry
from streameval.storage.checks import Tree, require, saved_array, saved_list

R = TypeVar("R", default=Any)
_CHUNK = 256  # small batches are joined once there are this many
_NO_ROWS = Rows(np.empty(0), np.empty(0), None, {})


class _Queue:
    """The last rows of one reader in one slot. Chunks are never changed, so copies share them."""

    def __init__(self, most: int) -> None:
        self._most, self._chunks, self._held, self._loose = most, deque[Rows](), 0, 0

    def __len__(self) -> int:
        return min(self._held, self._most)

    def add(self, rows: Rows) -> None:
        if not len(rows):
            return
        chunks = self._chunks
        chunks.append(_joined([_last(rows, self._most)]))
        self._held, self._loose = self._held + len(chunks[-1]), self._loose + 1
        if self._loose == _CHUNK:
            chunks.append(_joined([chunks.pop() for _ in range(min(_CHUNK, len(chunks)))][::-1]))
            self._loose = 0
        while self._held - len(chunks[0]) >= self._most:
            self._held -= len(chunks.popleft())

    def rows(self) -> Rows:
        if len(self._chunks) < 2:
            return _last(self._chunks[0], self._most) if self._chunks else _NO_ROWS
        return _last(_joined(self._chunks), self._most)


def _last(rows: Rows, count: int) -> Rows:
    return rows if count >= len(rows) else rows.map(lambda array: array[len(rows) - max(count, 0) :])


def _groups(rows: Rows) -> set[Any]:
    return set(keys_at(rows.keys, np.unique(rows.tags["group"]).astype(np.int64))) if len(rows) else set()


def _joined(chunks: Sequence[Rows]) -> Rows:
    """The rows in new memory. Their groups, if they have any, are codes into a list of just the keys in use."""
    if len(chunks) == 1 and not chunks[0].tags:
        return chunks[0].map(np.ndarray.copy)
    weight, tags, keys = None, {}, dict[Any, int]()
    if any(rows.weight is not None for rows in chunks):
        weight = np.concatenate([np.ones(len(rows)) if rows.weight is None else rows.weight for rows in chunks])
    if chunks[0].tags:
        codes = []
        for rows in chunks:
            used, places = np.unique(rows.tags["group"].astype(np.int64), return_inverse=True)
            codes.append(np.array([keys.setdefault(key, len(keys)) for key in keys_at(rows.keys, used)])[places])
        tags = {"group": np.concatenate(codes)}
    truth, pred = np.concatenate([rows.truth for rows in chunks]), np.concatenate([rows.pred for rows in chunks])
    return Rows(truth, pred, weight, tags, list(keys))


class Recent(Slotted):
    """The rows themselves, which are added up anew for each read: subtracting old rows would leave their rounding."""

    def __init__(self, template: Any, most: int, size: int = 1) -> None:
        self._template, self._most, self._grouped = template, most, bool(template.layers)
        self._slots: list[list[_Queue]] = []
        self._seen: set[Any] = set()  # every group in the rows, and some that have left
        self.limit = template.new_state().limit
        self.grow(size)

    def added_up(self) -> Any:
        """A state of the template, with as many slots."""
        state = self._template.new_state()
        if self._grouped:
            state.limit = math.inf  # earlier releases did not hold to it
            state.add([queue.rows() for queue in self._slots[0]])
            state.limit = self.limit
            return state
        state = state.blank(self.size)
        for slot, queues in enumerate(self._slots):
            state.add([queue.rows() for queue in queues], [slot] * len(queues))
        return state

    def room(self) -> float:
        return self.limit - len(self._seen)

    def blank(self, size: int) -> Self:
        return type(self)(self._template, self._most, size)

    def grow(self, size: int) -> None:
        readers, self.size = self._template.plan.readers, size
        self._slots += ([_Queue(self._most) for _ in readers] for _ in range(size - len(self._slots)))

    def add(self, batch: Batch, slots: Sequence[Slots] | None = None) -> None:
        if self._grouped:
            self._count_groups(batch)
        for reader, rows in enumerate(batch):
            where = 0 if slots is None else slots[reader]
            rows = rows if self._grouped or not rows.tags else Rows(rows.truth, rows.pred, rows.weight, {})
            if isinstance(where, int):
                if len(rows):
                    self._slots[where][reader].add(rows)
                continue
            order = np.argsort(where, kind="stable")
            for part in np.split(order, np.flatnonzero(np.diff(where[order])) + 1):
                self._slots[where[part[0]]][reader].add(rows.take(part))

    def admit_slots(self, other: Self, source: IntArray, target: IntArray) -> None:
        pairs = ((other._slots[i], self._slots[k]) for i, k in zip(source, target, strict=True) if k < self.size)
        if any(any(theirs) and any(mine) for theirs, mine in pairs):
            raise MergeError(
                "Cannot merge two LastN: rows from two streams have no order, so none are the last. Use a Window, "
                "which orders rows by their time."
            )

    def merge_slots(self, other: Self, source: IntArray, target: IntArray) -> None:
        self._seen |= other._seen
        for i, k in zip(source.tolist(), target.tolist(), strict=True):
            for mine, theirs in zip(self._slots[k], other._slots[i], strict=True):
                mine.add(theirs.rows())

    def counts(self) -> IntArray:
        counts = [list(map(len, queues)) for queues in self._slots]
        return np.array(counts, np.int64).reshape(-1, len(self._template.plan.readers))

    def copy(self) -> Self:
        twin = self.blank(self.size)
        twin.merge_slots(self, np.arange(self.size), np.arange(self.size))
        return twin

    def dump(self) -> Tree:
        def dumped(rows: Rows) -> Tree:
            return [rows.truth, rows.pred, rows.weight, list(rows.tags.values()), registry.describe(rows.keys or [])]

        return [[dumped(_joined([queue.rows()])) if queue else None for queue in queues] for queues in self._slots]

    def restore(self, tree: Tree) -> None:
        self.grow(len(saved_list(tree, self.size or len(tree))))
        plan = self._template.plan
        shapes = [reader.row_shapes() for reader in plan.readers]
        for queues, saved in zip(self._slots, tree, strict=True):
            for reader, (queue, entry) in enumerate(zip(queues, saved_list(saved, len(queues)), strict=True)):
                if entry is not None:
                    queue.add(rows := self._restored(*saved_list(entry, 5)))
                    self._seen |= _groups(rows) if self._grouped else set()
                    require(rows.shapes() == shapes[reader], "a row has the wrong shape")
                    statistics = (plan.specs[place].create(0) for place in plan.fed_by[reader])
                    require(all(s.accepts(rows.truth, rows.pred) for s in statistics), "a row is amiss")

    def _restored(self, truth: Any, pred: Any, weight: Any, tags: Any, keys: Any) -> Rows:
        length, keys = (len(truth),), list(registry.build(keys, {}))
        weights = None if weight is None else saved_array(weight, length)
        codes = {"group": saved_array(tags[0], length, np.int64)} if saved_list(tags, self._grouped) else {}
        require(
            len(pred) == len(truth) <= self._most and len(set(keys)) == len(keys) * self._grouped, "the rows are amiss"
        )
        require(all(tag.min() >= 0 and tag.max() < len(keys) for tag in codes.values()), "a row's group is amiss")
        rows = Rows(truth.copy(), pred.copy(), weights, codes, keys)
        require(ANY.holds(rows.truth) and ANY.holds(rows.pred), "a row is missing a value")
        require(weights is None or NOT_NEGATIVE.holds(weights), "a weight is amiss")
        return rows

    def _count_groups(self, batch: Batch) -> None:
        new = set().union(*(_groups(_last(rows, self._most)) for rows in batch))
        if len(self._seen) + len(new - self._seen) > self.limit:
            held = [queue.rows() for queue in self._slots[0]]
            self._seen = set().union(*map(_groups, held))
            staying = (_last(old, self._most - len(rows)) for old, rows in zip(held, batch, strict=True))
            if (groups := len(new.union(*map(_groups, staying)))) > max(self.limit, len(self._seen)):
                raise too_many_groups(groups, self.limit, InputError)
        self._seen |= new


class LastN(Wrapper[R]):
    """A metric, a set or groups over exactly the last `n` rows, which it keeps. `count` is the rows it holds.

    >>> import streameval as se
    >>> recent = LastN(se.MSE(), 2)
    >>> recent.update([0, 0, 0], [1e9, 1, 1])
    >>> recent.compute()
    1.0
    """

    option_help = {"n": "How many rows are kept."}
    layer, holds = "last", ((), ("group",))

    def __init__(self, metrics: Computes[R], n: int) -> None:
        super().__init__(metrics)
        self.n = whole("n", n, 1, 2**31 - 1)

    def current(self) -> Any:
        """The template, holding the last rows: for its `bounds()` or `confidence_interval()`."""
        return self.metrics.with_state(self.read_state(Recent.added_up))

    def new_state(self) -> Recent:
        return Recent(self.metrics, self.n)

    def read_batch(self, *args: Data, **kwargs: Data) -> Batch:
        return self.metrics.read_batch(*args, fully=True, **kwargs)  # type: ignore[no-any-return]

    def plain_tags(self, columns: dict[str, Any]) -> dict[str, Any] | None:
        return self.metrics.plain_tags(columns)  # type: ignore[no-any-return]

    def evaluate_state(self, state: Recent) -> R:
        return self.metrics.evaluate_state(state.added_up())  # type: ignore[no-any-return]

    def evaluate_slots(self, state: Recent) -> Any:
        return self.metrics.evaluate_slots(state.added_up())
