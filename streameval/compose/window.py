"""A sliding window over event time."""

import copy
import math
from typing import Any, Self

import numpy as np
from sortedcontainers import SortedDict

from streameval.aliases import Data
from streameval.compose.timed import Timed, dumped_time, saved_time
from streameval.compose.wrapper import added, split, used_keys, within_limit
from streameval.core.accumulator import Accumulator
from streameval.core.state import Batch, State
from streameval.errors import InputError, MergeError
from streameval.inputs import times
from streameval.inputs.rows import Rows
from streameval.results.base import Results
from streameval.statistics.base import Tree, require, saved_count, saved_list

MAX_PANES = 100_000


class Panes:
    """How time is cut: pane k is [k·step, (k+1)·step), and a window is `count` of them."""

    def __init__(self, duration: times.Duration, step: times.Duration | None) -> None:
        self.duration = times.duration("duration", duration)
        self.step = times.duration("step", max(self.duration / 60, 1e-3) if step is None else step)
        self.count = round(self.duration / self.step)
        if not 1 <= self.count <= MAX_PANES or not math.isclose(self.count * self.step, self.duration):
            raise InputError(
                f"duration must be a whole number of steps, from 1 to {MAX_PANES:,}. "
                f"{self.duration:g} s is {self.duration / self.step:g} steps of {self.step:g} s."
            )

    def of(self, seconds: Any) -> Any:
        """The pane of a time, or of each of an array of times, as floats."""
        panes = np.floor(seconds / self.step)
        return panes - (panes * self.step > seconds)  # the division can round up to the next pane

    def at(self, seconds: float) -> int:
        """The same for one finite time, many times faster."""
        pane = math.floor(seconds / self.step)
        return pane - (pane * self.step > seconds)


class PaneStates(State):
    """A state for each pane. A read merges them, and nothing is ever subtracted."""

    def __init__(self, window: "Window") -> None:
        self._template, self._cut, self._clock = window.metrics, window._cut, window._clock
        self.panes: Any = SortedDict()
        self.newest = -math.inf
        self.forgotten = -math.inf  # the last pane of which rows were dropped
        self.late = 0
        self._seen: set[Any] = set()  # every group in the panes, and some that have left

    def window(self, now: float | None) -> list[tuple[int, Any]]:
        """The panes of the window that ends at `now`."""
        last = self._cut.of(self.newest if now is None else now)
        if last - self._cut.count < self.forgotten:
            raise InputError(
                f"The window that ends at now={now} is no longer held: the newest row is dated {self.newest}. "
                "Give a later now, or none."
            )
        return [(pane, self.panes[pane]) for pane in self.panes.irange(last - self._cut.count + 1, last)]

    def admit(self, batch: Batch) -> None:
        if not batch[0].keys or not any(map(len, batch)):  # only groups have a limit, and only rows can pass it
            return
        limit = self._template.max_groups
        if len(self._seen) + len(batch[0].keys) > limit:
            oldest = self._oldest(max(self.newest, *(float(rows.tags[0].max()) for rows in batch if len(rows))))
            new = used_keys([rows.take(np.flatnonzero(self._cut.of(rows.tags[0]) >= oldest)) for rows in batch])
            if len(self._seen) + len(new - self._seen) > limit:
                self._seen = self._keys(-math.inf)
                within_limit(self._keys(oldest) | new, limit, InputError)

    def add(self, reader: int, rows: Rows) -> None:
        if not len(rows):
            return
        seconds, before = rows.tags[0], self.newest
        if not self._seen.issuperset(rows.keys):
            self._seen |= used_keys([rows])
        self.newest = max(before, float(seconds.max()))
        panes, oldest, rows = self._cut.of(seconds), self._evict(), rows.untagged()
        if panes.min() < oldest:
            if reader == 0:  # late as each row arrived, so that the count does not depend on where batches end
                ends = np.minimum(np.maximum.accumulate(np.maximum(seconds, before)), self._clock())
                self.late += int(np.count_nonzero(panes <= self._cut.of(ends) - self._cut.count))
            self.forgotten = max(self.forgotten, float(panes[panes < oldest].max()))
            kept = np.flatnonzero(panes >= oldest)
            rows, panes = rows.take(kept), panes[kept]
        for pane, part in split(rows, panes.astype(np.int64)):
            if pane not in self.panes:
                self.panes[pane] = self._template._blank()
            self.panes[pane].add(reader, part)

    def admit_merge(self, other: Self) -> None:
        if hasattr(self._template, "max_groups"):
            oldest = max(self._oldest(max(self.newest, other.newest)), other.forgotten + 1)
            within_limit(self._keys(oldest) | other._keys(oldest), self._template.max_groups, MergeError)

    def merge(self, other: Self) -> None:
        for pane, state in other.panes.items():
            if pane in self.panes:
                self.panes[pane].merge(state)
            else:
                self.panes[pane] = state.copy()
        self.newest, self.forgotten = max(self.newest, other.newest), max(self.forgotten, other.forgotten)
        self.late, self._seen = self.late + other.late, self._seen | other._seen
        self._evict()

    def counts(self) -> list[int]:
        return added([state.counts() for _, state in self.window(None)], len(self._template._plan.readers))

    def scale(self, factor: float) -> None:
        raise NotImplementedError("a window does not decay")

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.panes = SortedDict({pane: state.copy() for pane, state in self.panes.items()})
        twin._seen = set(self._seen)
        return twin

    def dump(self) -> Tree:
        panes = [[pane, state.dump()] for pane, state in self.panes.items()]
        return {"panes": panes, "times": [dumped_time(self.newest), dumped_time(self.forgotten)], "late": self.late}

    def restore(self, tree: Tree) -> None:
        self.newest, self.forgotten = map(saved_time, saved_list(tree["times"], 2))
        self.late, last = saved_count(tree["late"]), self._cut.of(self.newest)
        require(self.forgotten <= last - self._cut.count, "a pane is amiss")
        for pane, saved in tree["panes"]:
            require(type(pane) is int and pane not in self.panes and pane <= last, "a pane is amiss")
            self.panes[pane] = self._template._blank()
            self.panes[pane].restore(saved)
        self._seen = self._keys(-math.inf) if hasattr(self._template, "max_groups") else set()

    def _keys(self, oldest: float) -> set[Any]:
        return set().union(*(self.panes[pane].keys() for pane in self.panes.irange(oldest)))

    def _oldest(self, newest: float) -> float:
        """The oldest pane that may stay. A row ahead of the clock pushes none out early."""
        if newest == -math.inf:
            return newest
        return float(max(self._cut.at(min(newest, self._clock())) - self._cut.count, self.forgotten) + 1)

    def _evict(self) -> float:
        """Drop old panes, and return the oldest that may stay."""
        oldest = self._oldest(self.newest)
        while self.panes and self.panes.peekitem(0)[0] < oldest:
            self.forgotten = max(self.forgotten, self.panes.popitem(0)[0])
        return float(oldest)


class Window(Timed):
    """A metric, a set or groups over the last `duration` of event time, which slides by `step`.

    Rows may come in any order, and replicas merge. Rows older than the window are counted in `late`. A row more than
    `max_ahead` beyond the clock is refused. `step` defaults to a sixtieth of `duration`, and `count` is the rows held.

    >>> import streameval as se
    >>> hour = Window(se.MAE(), duration="1h", step="1m")
    >>> hour.update([0, 0, 0], [9, 1, 3], time=[0, 4000, 5000])
    >>> hour.compute(), hour.compute(now=8000)
    (2.0, 3.0)
    """

    def __init__(
        self,
        metrics: Accumulator[Any],
        duration: times.Duration,
        step: times.Duration | None = None,
        *,
        clock: times.Clock | None = None,
        max_ahead: times.Duration = 600.0,
    ) -> None:
        super().__init__(metrics, clock, max_ahead)
        self._cut = Panes(duration, step)
        self.duration, self._tidied = self._cut.duration, {"step": self._cut.step}  # `step` is a method

    @property
    def late(self) -> int:
        """The number of rows that were already older than the window when they came."""
        return int(self._state.late)

    def history(self, now: Data = None) -> Results:
        """The result for each of the window's panes that has rows, by the UTC time at which the pane starts."""
        moment = None if now is None else times.moment("now", now)
        with self._lock:
            panes = self._state.window(moment)
            return Results({times.as_datetime(k * self._cut.step): self.metrics._evaluate(s) for k, s in panes}, "pane")

    def _blank(self) -> PaneStates:
        return PaneStates(self)

    def _total(self, state: PaneStates, now: float | None) -> State:
        total: State = self.metrics._blank()
        total.merge_all([pane for _, pane in state.window(now)])
        return total
