"""One result for each group of rows."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from streameval.aliases import Array, Data
from streameval.compose.last import LastN
from streameval.compose.wrapper import Wrapper, added, split, used_keys, within_limit
from streameval.core.accumulator import Accumulator
from streameval.core.engine import Engine
from streameval.core.state import Batch, Broken, State
from streameval.errors import InputError, MergeError
from streameval.inputs.groups import group_field, in_order
from streameval.inputs.options import whole
from streameval.inputs.rows import Field, Rows, concatenate
from streameval.interrupts import held
from streameval.results import tidy
from streameval.results.base import Results
from streameval.statistics.base import Tree, require, saved_list
from streameval.storage import registry

_BYTES_PER_GROUP, _MOST_BYTES = 1 << 14, 1 << 25  # of rows held back


class Groups(State):
    """A state for each key. Rows are held back until each group has many, since visiting a group has a fixed cost."""

    def __init__(self, template: Any, limit: int) -> None:
        self._template, self.limit = template, limit
        self._slots: dict[Any, int] = {}
        self._states: list[Any] = []
        self._held: list[list[Rows]] = [[] for _ in template._plan.readers]
        self._held_bytes = 0
        self._known: tuple[Sequence[Any], Array] = ((), np.empty(0))  # the last batch's keys, and their slots

    def by_key(self) -> dict[Any, Any]:
        self._flush()
        return dict(zip(self._slots, self._states, strict=True))

    def admit(self, batch: Batch) -> None:
        if len(self._slots) + len(batch[0].keys) > self.limit:
            within_limit(self._slots.keys() | used_keys(batch), self.limit, InputError)

    def keys(self) -> Any:
        return self._slots.keys()

    def admit_merge(self, other: Self) -> None:
        within_limit(self._slots.keys() | other._slots.keys(), self.limit, MergeError)
        for key, state in other.by_key().items():
            if key in self._slots:
                self._flush()
                self._states[self._slots[key]].admit_merge(state)

    def add(self, reader: int, rows: Rows) -> None:
        if not len(rows):
            return
        slots = self._slots_of(rows.tags[0].astype(np.intp, copy=False), rows.keys)
        rows = Rows(rows.truth, rows.pred, rows.weight, (slots,))
        self._held_bytes += rows.truth.nbytes + rows.pred.nbytes + 400
        if self._held_bytes < min(_BYTES_PER_GROUP * len(self._slots), _MOST_BYTES):
            self._held[reader].append(rows.map(np.copy))
        else:
            self._held[reader].append(rows)
            self._flush()

    def merge(self, other: Self) -> None:
        self.merge_all([other])

    def merge_all(self, others: Sequence[Self]) -> None:
        self._flush()
        theirs: dict[Any, list[Any]] = {}
        for other in others:
            for key, state in other.by_key().items():
                theirs.setdefault(key, []).append(state)
        for key, states in theirs.items():
            if key not in self._slots:
                self._open(key, states.pop(0).copy())
            if states:
                self._states[self._slots[key]].merge_all(states)

    def counts(self) -> list[int]:
        return added([state.counts() for state in self.by_key().values()], len(self._held))

    def scale(self, factor: float) -> None:
        for state in self.by_key().values():
            state.scale(factor)

    def copy(self) -> Self:
        twin = type(self)(self._template, self.limit)
        twin.merge(self)
        return twin

    def dump(self) -> Tree:
        states = self.by_key()
        return [[registry.describe(key), states[key].dump()] for key in in_order(states)]

    def restore(self, tree: Tree) -> None:
        require(isinstance(tree, list), "the groups are amiss")
        for entry in tree:
            name, saved = saved_list(entry, 2)
            key = registry.build(name, {})
            require(key not in self._slots, "a group is listed twice")
            self._states[self._open(key, self._template._blank())].restore(saved)

    def _open(self, key: Any, state: State) -> int:
        self._slots[key] = len(self._states)
        self._states.append(state)
        return len(self._states) - 1

    def _slots_of(self, codes: Array, keys: Sequence[Any]) -> Array:
        if keys != self._known[0]:
            self._known = keys, np.array([self._slots.get(key, -1) for key in keys], np.int32)
        table = self._known[1]
        slots = table.take(codes)
        if slots.min() < 0:
            for code in np.unique(codes[slots < 0]).tolist():
                known = self._slots.get(keys[code])
                table[code] = self._open(keys[code], self._template._blank()) if known is None else known
            slots = table.take(codes)
        return slots

    def _flush(self) -> None:
        """Reads do this too, so it guards itself as a commit does."""
        if not self._held_bytes:
            return
        with held:
            waiting, self._held, self._held_bytes = self._held, [[] for _ in self._held], 0
            try:
                for reader, chunks in enumerate(waiting):
                    if chunks:
                        rows = concatenate(chunks)
                        for slot, part in split(rows.untagged(), rows.tags[0]):
                            self._states[slot].add(reader, part)
            except BaseException as error:
                vars(self).update(dict.fromkeys(("_states", "_slots", "_held"), Broken(error)))
                raise


class Grouped(Wrapper):
    """A metric or a set for each group. `compute()` gives {key: result}, and `grouped[key]` one group's accumulator.

    `group=` holds a key for each row: a string, a whole number or a date. For several columns pass a tuple or dict of
    them, or a data frame; the keys are then tuples. A batch that would pass `max_groups` is refused.

    >>> import streameval as se
    >>> errors = Grouped(se.MAE())
    >>> errors.update([0, 0, 0], [1, 2, 4], group=["de", "fr", "fr"])
    >>> dict(errors.compute())
    {'de': 1.0, 'fr': 3.0}
    """

    def __init__(self, metrics: Accumulator[Any], *, max_groups: int = 100_000) -> None:
        super().__init__(metrics, *[LastN] * isinstance(getattr(metrics, "metrics", None), Engine))
        self.max_groups = whole("max_groups", max_groups, 1, 2**31 - 1)

    def update(self, *args: Data, group: Data, **kwargs: Data) -> None:
        """Add a batch as the template takes it, with each row's group."""
        super().update(*args, group=group, **kwargs)

    def keys(self) -> list[Any]:
        with self._lock:
            return in_order(self._state.by_key())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __getitem__(self, key: Any) -> Any:
        """A copy of one group's accumulator, for its `count`, `bounds()` or `confidence_interval()`."""
        with self._lock:
            self._state._flush()
            return self.metrics._twin(self._state._states[self._state._slots[key]].copy())

    def _blank(self) -> Groups:
        return Groups(self.metrics, self.max_groups)

    def _read(self, *args: Data, group: Data = None, tags: Sequence[Field] = (), **kwargs: Data) -> Batch:
        field, keys = group_field(group)
        batch: Batch = self.metrics._read(*args, tags=(*tags, field), **kwargs)
        for rows in batch:
            rows.keys = keys
        return batch

    def _evaluate(self, state: Groups) -> Results:
        states = state.by_key()
        return Results({key: self.metrics._evaluate(states[key]) for key in in_order(states)}, "group")

    def _records(self, result: Any) -> Iterator[tidy.Record]:
        for key, value in result.items():
            yield from tidy.labelled(self.metrics._records(value), "group", key)
