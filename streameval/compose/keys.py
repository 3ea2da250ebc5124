"""Numbers keys 0, 1, 2, ... as they first come. Whole numbers and text go through hash tables inside kernels."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streameval.aliases import Array, IntArray
from streameval.compose import hashing
from streameval.inputs.groups import Source, in_order, keys_at
from streameval.inputs.texts import Texts
from streameval.statistics.base import with_room
from streameval.storage import registry
from streameval.storage.checks import Tree, require, saved_array


class _Hashed:
    """A table of (tag, number + 1) entries, in which 0 marks a free one."""

    def __init__(self) -> None:
        self.size, self._table = 0, np.zeros((16, 2), np.int64)

    def _most(self) -> int:
        """Small tables are kept sparse, since a second probe cannot be predicted."""
        return len(self._table) // (8 if len(self._table) <= 1 << 15 else 2)

    def _rebuild(self, entries: int) -> None:
        table = np.zeros((entries, 2), np.int64)
        hashing.rehash[()](self._table, self.size, table)
        self._table = table

    def _make_room(self) -> None:
        if self.size >= self._most():
            self._rebuild(len(self._table) * (4 if len(self._table) < 1 << 19 else 2))

    def truncate(self, size: int) -> None:
        self.size = size
        self._rebuild(len(self._table))

    def copy(self) -> Self:
        return copy.deepcopy(self)


class _Integers(_Hashed):
    def __init__(self) -> None:
        super().__init__()
        self._values = np.zeros(2, np.int64)

    def find(self, source: Source, codes: IntArray) -> IntArray:
        numbers, done = np.empty(len(codes), np.int64), 0
        while True:
            arguments = self._table, self._values, self.size, self._most()
            done, self.size = hashing.find_integers[()](codes, done, *arguments, numbers)
            if done == len(codes):
                return numbers
            self._make_room()
            self._values = with_room(self._values, self.size, self._most())

    def at(self, numbers: IntArray) -> tuple[Source, IntArray]:
        return None, self._values[: self.size].take(numbers)

    def order(self) -> IntArray:
        return hashing.integer_order(self._values[: self.size])


class _Strings(_Hashed):
    def __init__(self) -> None:
        super().__init__()
        self._offsets, self._data = np.zeros(3, np.int64), np.zeros(64, np.uint8)

    def find(self, source: Any, codes: IntArray) -> IntArray:
        numbers, done = np.empty(len(codes), np.int64), 0
        while True:
            arguments = self._table, self._offsets, self._data, self.size, self._most()
            find = hashing.find_texts[source.offsets.dtype,]
            done, self.size = find(source.offsets, source.data, codes, done, *arguments, numbers)
            if done == len(codes):
                return numbers
            self._make_room()
            used, length = int(self._offsets[self.size]), int(np.diff(source.offsets[codes[done] :][:2])[0])
            self._offsets = with_room(self._offsets, self.size + 1, self._most() + 1)
            self._data = with_room(self._data, used, used + length + 8)

    def at(self, numbers: IntArray) -> tuple[Texts, IntArray]:
        return Texts(self._offsets[: self.size + 1], self._data[: self._offsets[self.size]]), numbers

    def order(self) -> IntArray:
        return hashing.text_order(self._offsets[: self.size + 1], self._data)


class _Objects:
    """Any other keys, and a mix of kinds."""

    def __init__(self, keys: Sequence[Any]) -> None:
        self._keys, self._numbers = list(keys), {key: number for number, key in enumerate(keys)}

    @property
    def size(self) -> int:
        return len(self._keys)

    def find(self, source: Source, codes: IntArray) -> IntArray:
        used, first, places = np.unique(codes, return_index=True, return_inverse=True)
        numbers, order = np.empty(len(used), np.int64), first.argsort()
        for place, key in zip(order.tolist(), keys_at(source, used[order]), strict=True):
            if (number := self._numbers.setdefault(key, len(self._keys))) == len(self._keys):
                self._keys.append(key)
            numbers[place] = number
        return numbers[places]

    def at(self, numbers: IntArray) -> tuple[Source, IntArray]:
        return self._keys, numbers

    def order(self) -> IntArray:
        return np.array([self._numbers[key] for key in in_order(self._keys)], np.int64)

    def truncate(self, size: int) -> None:
        while len(self._keys) > size:
            del self._numbers[self._keys.pop()]

    def copy(self) -> Self:
        return type(self)(self._keys)


class Keys:
    """Keys come as a source and codes into it. With no source, the codes are the keys."""

    def __init__(self) -> None:
        self._store: _Integers | _Strings | _Objects = _Integers()
        self._last: tuple[Source, Array] = None, np.empty(0, np.int64)  # a dictionary, and its numbers so far
        self._listed: dict[Any, int] = {}  # made when a key is first asked for

    def __len__(self) -> int:
        return self._store.size

    def find(self, source: Source, codes: Array) -> IntArray:
        """Each key's number. New keys get the next ones."""
        codes = codes.astype(np.int64, copy=False)
        if source is None or (isinstance(source, Texts) and not source.is_dictionary):
            return self.find_each(source, codes)
        if source is not self._last[0] and source != self._last[0]:
            self._last = source, np.full(len(source), -1, np.int32)
        known = self._last[1]
        numbers = known.take(codes).astype(np.int64)
        if numbers.min(initial=0) < 0:
            rows = np.flatnonzero(numbers < 0)
            new = codes[rows] if isinstance(source, Texts) else np.unique(codes[rows])
            known[new] = self.find_each(source, new)
            numbers[rows] = known.take(codes[rows])
        return numbers

    def find_each(self, source: Source, codes: IntArray) -> IntArray:
        """The same for a source that will not come again."""
        if not len(codes):
            return codes
        if isinstance(source, list) and not isinstance(self._store, _Objects):
            keys = keys_at(source, codes)
            kinds = set(map(type, keys))
            if kinds == {str}:
                source, codes = Texts.of(keys), np.arange(len(keys))
            elif kinds == {int} and min(keys) >= -(2**63) and max(keys) < 2**63:
                source, codes = None, np.array(keys, np.int64)
        kind = _Integers if source is None else _Strings if isinstance(source, Texts) else _Objects
        if not isinstance(self._store, kind | _Objects):
            self._store = _Strings() if kind is _Strings and not len(self) else _Objects(self.listed())
        return self._store.find(source, codes)

    def at(self, numbers: IntArray) -> tuple[Source, IntArray]:
        """These keys, as a source and codes."""
        return self._store.at(numbers)

    def listed(self, numbers: IntArray | None = None) -> list[Any]:
        return keys_at(*self.at(np.arange(len(self)) if numbers is None else numbers))

    def number(self, key: Any) -> int:
        """That of one key, or `KeyError`."""
        if len(self._listed) != len(self):
            self._listed = dict(zip(self.listed(), range(len(self)), strict=True))
        return self._listed[key]

    def order(self) -> IntArray:
        """The numbers by their keys, so that results do not depend on the order of arrival."""
        return self._store.order()

    def truncate(self, size: int) -> None:
        """Forget the keys that came after the first `size`."""
        if size < len(self):
            self._store.truncate(size)
            self._store, self._last = self._store if size else _Integers(), (None, np.empty(0, np.int64))

    def copy(self) -> Self:
        twin = type(self)()
        twin._store = self._store.copy()
        return twin

    def dump(self) -> Tree:
        source, codes = self.at(np.arange(len(self)))
        if isinstance(source, Texts):
            return {"offsets": source.offsets, "text": source.data}
        return {"integers": codes} if source is None else {"objects": registry.describe(source)}

    def restore(self, tree: Tree) -> IntArray:
        """Gives the number of each saved key."""
        if "integers" in tree:
            return self.find_each(None, saved_array(tree["integers"], (None,), np.int64))
        source: Source
        if "objects" in tree:
            source = list(registry.build(tree["objects"], {}))
        else:
            offsets, text = (
                saved_array(tree["offsets"], (None,), np.int64),
                saved_array(tree["text"], (None,), np.uint8),
            )
            require(
                offsets[0] == 0 and offsets[-1] == len(text) and (offsets[1:] >= offsets[:-1]).all(), "a key is amiss"
            )
            source = Texts(offsets, text)
            if text.max(initial=0) > 127:
                source.strings(np.arange(len(source)))  # raises unless it is UTF-8
        return self.find_each(source, np.arange(len(source)))
