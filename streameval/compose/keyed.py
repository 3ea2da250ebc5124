"""A slot for each key: the one state behind groups, a window's panes and the monitor's summaries."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from streameval.aliases import Array, IntArray
from streameval.compose.keys import Keys
from streameval.core.plan import Batch
from streameval.core.state import Slotted, State
from streameval.errors import InputError, MergeError
from streameval.statistics.base import Slots
from streameval.storage.checks import Tree, require, saved_array, saved_list


class Keyed(State):
    """Rows go to the slot for their tags: their "group", their "pane", or both. `limit` is on the groups."""

    def __init__(self, like: Slotted, names: Sequence[str], limit: float = math.inf) -> None:
        self.inner: Any = like.blank(0)
        self.keys, self.limit = {name: Keys() for name in names}, limit
        self._pairs = Keys()  # with two names: each slot's two numbers, as one

    @classmethod
    def over(cls, state: State, name: str) -> Self:
        """An empty state that keeps one like this for each value of a tag."""
        if isinstance(state, Keyed):
            return cls(state.inner, (name, *state.keys), state.limit)
        assert isinstance(state, Slotted)
        return cls(state, (name,))

    def numbers(self, name: str) -> IntArray:
        """The number of each slot's key."""
        slots = np.arange(self.inner.size)
        if len(self.keys) == 1:
            return slots
        pairs = self._pairs.at(slots)[1]
        return pairs >> 32 if name == next(iter(self.keys)) else pairs & 0xFFFFFFFF

    def room(self) -> float:
        return self.limit - len(self.keys.get("group", ()))

    def admit(self, batch: Batch) -> None:
        self._slots_of(batch)

    def add(self, batch: Batch) -> None:
        self.inner.add(batch, self._slots_of(batch))

    def merge(self, other: Self, slots: IntArray | None = None) -> None:
        """Add `other`, or some of its slots. It may have more names, and its rows are then added up over those."""
        source = np.arange(other.inner.size) if slots is None else slots
        sizes = self._sizes()
        try:
            numbers = [
                keys.find_each(*other.keys[name].at(other.numbers(name)[source])) for name, keys in self.keys.items()
            ]
            self._within_limit(sizes, MergeError)
            target = self._paired(numbers)
            self.inner.admit_slots(other.inner, source, target)
        except MergeError:
            self._truncate(sizes)
            raise
        self.inner.grow(self._sizes()[-1])
        self.inner.merge_slots(other.inner, source, target)

    def selected(self, slots: IntArray, without: str | None = None) -> Any:
        """A new state with these slots alone, added up over one name. With no name left it has a single slot."""
        names = [name for name in self.keys if name != without]
        if not names:
            return self.inner.total(slots)
        part = type(self)(self.inner, names)
        part.merge(self, slots)
        part.limit = self.limit
        return part

    def order(self) -> IntArray:
        """The slots by their keys."""
        if len(self.keys) == 1:
            return next(iter(self.keys.values())).order()
        return np.lexsort([keys.order().argsort()[self.numbers(name)] for name, keys in reversed(self.keys.items())])

    def counts(self) -> IntArray:
        return self.inner.counts()  # type: ignore[no-any-return]

    def scale(self, factor: float) -> None:
        self.inner.scale(factor)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.inner, twin._pairs = self.inner.copy(), self._pairs.copy()
        twin.keys = {name: keys.copy() for name, keys in self.keys.items()}
        return twin

    def dump(self) -> Tree:
        if not self.inner.size:
            return None
        state = self.selected(self.order())
        codes = {name: state.numbers(name) if len(self.keys) > 1 else None for name in self.keys}
        return {
            "keys": [keys.dump() | {"codes": codes[name]} for name, keys in state.keys.items()],
            "slots": state.inner.dump(),
        }

    def restore(self, tree: Tree) -> None:
        if tree is None:
            return
        self.inner.restore(tree["slots"])
        columns, size = [], self.inner.size
        for keys, saved in zip(self.keys.values(), saved_list(tree["keys"], len(self.keys)), strict=True):
            numbers = keys.restore(saved)
            columns.append(
                numbers if saved["codes"] is None else numbers[saved_array(saved["codes"], (size,), np.int64)]
            )
            require(
                len(columns[-1]) == size and np.bincount(columns[-1], minlength=len(keys)).all(), "a key has no rows"
            )
        self._paired(columns)
        require(self._sizes()[-1] == size, "a group or pane is listed twice")

    def _slots_of(self, batch: Batch) -> list[Slots]:
        sizes = self._sizes()
        distinct = {id(rows): rows for rows in batch if len(rows)}
        found = {
            which: [
                keys.find(rows.keys if name == "group" else None, rows.tags[name]) for name, keys in self.keys.items()
            ]
            for which, rows in distinct.items()
        }
        self._within_limit(sizes, InputError)
        slots = {which: _one_if_alike(self._paired(numbers)) for which, numbers in found.items()}
        if (size := self._sizes()[-1]) > self.inner.size:
            self.inner.grow(size)
        return [slots.get(id(rows), 0) for rows in batch]

    def _paired(self, numbers: Sequence[IntArray]) -> IntArray:
        return numbers[0] if len(numbers) == 1 else self._pairs.find(None, numbers[0] << 32 | numbers[1])

    def _tables(self) -> Iterable[Keys]:
        return [*self.keys.values(), self._pairs] if len(self.keys) > 1 else self.keys.values()

    def _sizes(self) -> list[int]:
        """How many keys each name has, and last how many slots there are."""
        return list(map(len, self._tables()))

    def _truncate(self, sizes: list[int]) -> None:
        for keys, size in zip(self._tables(), sizes, strict=True):
            keys.truncate(size)

    def _within_limit(self, before: list[int], error: type[ValueError]) -> None:
        if self.room() < 0 and (groups := len(self.keys["group"])) > before[list(self.keys).index("group")]:
            self._truncate(before)
            raise too_many_groups(groups, self.limit, error)


def too_many_groups(groups: int, limit: float, error: type[ValueError]) -> ValueError:
    return error(
        f"That would make {groups:,} groups, and max_groups is {limit:,}. Group by something coarser than an id, or "
        "raise max_groups."
    )


def _one_if_alike(slots: Array) -> Slots:
    """Kernels add rows to one slot faster than to many."""
    first = slots.item(0)
    return (
        first
        if len(slots) == 1 or (first == slots.item(-1) == slots.item(len(slots) // 2) and (slots == first).all())
        else slots
    )
