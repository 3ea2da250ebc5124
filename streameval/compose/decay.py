"""Rows that count for less as they age."""

import copy
import dataclasses
import math
from typing import Any, Self

import numpy as np

from streameval.compose.timed import Timed, dumped_time, saved_time
from streameval.core.accumulator import Accumulator
from streameval.core.state import Batch, State
from streameval.errors import InputError
from streameval.inputs import times
from streameval.inputs.rows import Rows
from streameval.statistics.base import Tree, require, saved_list
from streameval.statistics.largest import LargestSpec

_MOST_GROWTH = 16  # half-lives past the landmark, after which it moves
_FORGOTTEN = 2.0**-500  # weights are cut to 0 here, well before they would lose digits


class Fading(State):
    """Weights are relative to a landmark time: new rows weigh more, and the old need rescaling only now and then."""

    def __init__(self, inner: Any, half_life: float) -> None:
        self._inner, self._half_life = inner, half_life
        self._landmark = self.newest = -math.inf

    def at(self, now: float) -> Any:
        """A copy of the inner state in which a row dated `now` weighs 1."""
        state = self._inner.copy()
        self._rescale(state, now)
        return state

    def admit(self, batch: Batch) -> None:
        self._inner.admit([rows.untagged() for rows in batch])

    def add(self, reader: int, rows: Rows) -> None:
        if len(rows):
            self._advance(float(rows.tags[0].max()))
            weight = np.exp2(np.maximum((rows.tags[0] - self._landmark) / self._half_life, -1000))
            weight[weight < _FORGOTTEN] = 0
            weight = weight if rows.weight is None else weight * rows.weight
            self._inner.add(reader, dataclasses.replace(rows.untagged(), weight=weight))

    def admit_merge(self, other: Self) -> None:
        self._inner.admit_merge(other._inner)

    def merge(self, other: Self) -> None:
        if other.newest > -math.inf:
            self._advance(other.newest)
            self._move_landmark(max(self._landmark, other._landmark))
            self._inner.merge(other.at(self._landmark))

    def counts(self) -> list[int]:
        return list(self._inner.counts())

    def scale(self, factor: float) -> None:
        self._inner.scale(factor)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._inner = self._inner.copy()
        return twin

    def dump(self) -> Tree:
        return {"inner": self._inner.dump(), "times": [dumped_time(self._landmark), dumped_time(self.newest)]}

    def restore(self, tree: Tree) -> None:
        self._landmark, self.newest = map(saved_time, saved_list(tree["times"], 2))
        require(self._landmark <= self.newest <= self._landmark + 2 * _MOST_GROWTH * self._half_life, "a time is amiss")
        self._inner.restore(tree["inner"])

    def _advance(self, newest: float) -> None:
        self.newest = max(self.newest, newest)
        if self.newest - self._landmark > _MOST_GROWTH * self._half_life:
            self._move_landmark(self.newest)

    def _move_landmark(self, time: float) -> None:
        self._rescale(self._inner, time)
        self._landmark = time

    def _rescale(self, state: State, time: float) -> None:
        if -math.inf < self._landmark < time:
            factor = 2.0 ** ((self._landmark - time) / self._half_life)
            state.scale(factor if factor >= _FORGOTTEN else 0.0)


class Decayed(Timed):
    """A metric, a set or groups in which a row's weight halves with every `half_life` of its age.

    Rows may come in any order, and replicas merge. Age is counted from `now`, or from the newest row if that is later.

    >>> import streameval as se
    >>> error = Decayed(se.MAE(), half_life="1h")
    >>> error.update([0, 0], [4, 1], time=[0, 3600])
    >>> error.compute()
    2.0
    """

    def __init__(
        self,
        metrics: Accumulator[Any],
        half_life: times.Duration,
        *,
        clock: times.Clock | None = None,
        max_ahead: times.Duration = 600.0,
    ) -> None:
        super().__init__(metrics, clock, max_ahead)
        self.half_life = times.duration("half_life", half_life)
        if any(isinstance(spec, LargestSpec) for spec in self._plan.specs):
            raise InputError("MaxError cannot decay: a maximum does not depend on its row's weight. Use a Window.")

    def _blank(self) -> Fading:
        return Fading(self.metrics._blank(), self.half_life)

    def _total(self, state: Fading, now: float | None) -> State:
        return state.at(state.newest if now is None else max(now, state.newest))  # type: ignore[no-any-return]
