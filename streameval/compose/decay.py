"""Rows that count for less as they age."""

import copy
import math
from typing import Any, Self

import numpy as np

from streameval.aliases import IntArray, TypeVar
from streameval.compose.timed import Timed, dumped_time, saved_time
from streameval.compose.wrapper import Computes
from streameval.core.plan import Batch
from streameval.core.state import State
from streameval.errors import InputError
from streameval.inputs import times
from streameval.inputs.rows import Rows
from streameval.storage.checks import Tree, require, saved_list

R = TypeVar("R", default=Any)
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

    def room(self) -> float:
        return float(self._inner.room())

    def add(self, batch: Batch) -> None:
        distinct = {id(rows): rows for rows in batch if len(rows)}
        newest = max([self.newest, *(float(rows.tags["time"].max()) for rows in distinct.values())])
        if (landmark := self._landmark_for(newest)) > self._landmark:
            self._inner.admit(batch)
            self._rescale(self._inner, landmark)
            self._landmark = landmark
        weighted = {which: self._weighted(rows) for which, rows in distinct.items()}
        self._inner.add([weighted.get(id(rows), rows) for rows in batch])
        self.newest = newest

    def merge(self, other: Self) -> None:
        if other.newest > -math.inf:
            newest = max(self.newest, other.newest)
            landmark = max(self._landmark_for(newest), other._landmark)
            inner = self._inner if landmark == self._landmark else self.at(landmark)  # the merge may be refused
            inner.merge(other.at(landmark))
            self._inner, self._landmark, self.newest = inner, landmark, newest

    def counts(self) -> IntArray:
        return self._inner.counts()  # type: ignore[no-any-return]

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

    def _landmark_for(self, newest: float) -> float:
        return newest if newest - self._landmark > _MOST_GROWTH * self._half_life else self._landmark

    def _weighted(self, rows: Rows) -> Rows:
        weight = np.exp2(np.maximum((rows.tags["time"] - self._landmark) / self._half_life, -1000))
        weight[weight < _FORGOTTEN] = 0
        return Rows(
            rows.truth, rows.pred, weight if rows.weight is None else weight * rows.weight, rows.tags, rows.keys
        )

    def _rescale(self, state: State, time: float) -> None:
        if -math.inf < self._landmark < time:
            factor = 2.0 ** ((self._landmark - time) / self._half_life)
            state.scale(factor if factor >= _FORGOTTEN else 0.0)


class Decayed(Timed[R]):
    """A metric, a set or groups in which a row's weight halves with every `half_life` of its age.

    Rows may come in any order, and replicas merge. Age is counted from `now`, or from the newest row if that is later.

    >>> import streameval as se
    >>> error = Decayed(se.MAE(), half_life="1h")
    >>> error.update([0, 0], [4, 1], time=[0, 3600])
    >>> error.compute()
    2.0
    """

    option_help = {"half_life": 'The age at which a row weighs half: seconds, a timedelta, or text such as "6h".'}

    def __init__(
        self,
        metrics: Computes[R],
        half_life: times.Duration,
        *,
        clock: times.Clock | None = None,
        max_ahead: times.Duration = 600.0,
    ) -> None:
        super().__init__(metrics, clock, max_ahead)
        self.half_life = times.duration("half_life", half_life)
        if not all(spec.kind.decays for spec in self.plan.specs):
            raise InputError("MaxError cannot decay: a maximum does not depend on its row's weight. Use a Window.")

    def span(self) -> float:
        return 40 * self.half_life

    def new_state(self) -> Fading:
        return Fading(self.metrics.new_state(), self.half_life)

    def _total(self, state: Fading, now: float | None) -> State:
        return state.at(state.newest if now is None else max(now, state.newest))  # type: ignore[no-any-return]
