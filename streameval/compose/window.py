"""A sliding window over event time."""

import copy
import math
from typing import Any, Self

import numpy as np
from sortedcontainers import SortedList

from streameval.aliases import Array, Data, IntArray, TypeVar
from streameval.compose.keyed import Keyed
from streameval.compose.timed import Timed, dumped_time, saved_time
from streameval.compose.wrapper import Computes, evaluate_each
from streameval.core.plan import Batch
from streameval.core.state import State
from streameval.errors import InputError, MergeError
from streameval.inputs import times
from streameval.inputs.rows import Rows
from streameval.results.base import Results, by_slot
from streameval.storage.checks import Tree, require, saved_count, saved_list

R = TypeVar("R", default=Any)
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
    """A slot for each pane, or each group in it. A read merges them, and nothing is ever subtracted."""

    def __init__(self, template: State, cut: Panes, clock: times.Clock) -> None:
        self.slots, self._cut, self._clock = Keyed.over(template, "pane"), cut, clock
        self._live: Any = SortedList()  # panes; the slots of those that have left are cleared out now and then
        self.newest = -math.inf
        self.forgotten = -math.inf  # the last pane of which rows were dropped
        self.late = 0

    def panes(self) -> IntArray:
        """Each slot's."""
        return self.slots.keys["pane"].at(self.slots.numbers("pane"))[1]

    def window(self, now: float | None) -> IntArray:
        """The slots of the window that ends at `now`, oldest first."""
        last = self._cut.of(self.newest if now is None else now)
        if last - self._cut.count < self.forgotten:
            raise InputError(
                f"The window that ends at now={now} is no longer held: the newest row is dated {self.newest}. "
                "Give a later now, or none."
            )
        return self._between(last - self._cut.count + 1, last)

    def room(self) -> float:
        return self.slots.room()

    def add(self, batch: Batch) -> None:
        distinct = {id(rows): rows for rows in batch}
        ends = {which: _ends(rows.tags["time"]) for which, rows in distinct.items() if len(rows)}
        if not ends:
            return
        newest = max(self.newest, *(last for _, last in ends.values()))
        oldest, forgotten, late = self._oldest(newest), self.forgotten, 0
        for which, (first, last) in ends.items():
            rows, pane = distinct[which], self._cut.at(first)
            panes = np.array([pane]) if pane == self._cut.at(last) >= oldest else self._cut.of(rows.tags["time"])
            if pane < oldest:
                late += self._count_late(rows, panes) if rows is batch[0] else 0
                forgotten, kept = max(forgotten, float(panes[panes < oldest].max())), np.flatnonzero(panes >= oldest)
                rows, panes = rows.take(kept), panes[kept]
            distinct[which] = Rows(rows.truth, rows.pred, rows.weight, {**rows.tags, "pane": panes}, rows.keys)
        self._change(lambda slots: slots.add([distinct[id(rows)] for rows in batch]), newest, oldest, forgotten, late)

    def merge(self, other: Self) -> None:
        newest = max(self.newest, other.newest)
        oldest, panes = max(self._oldest(newest), other.forgotten + 1), other.panes()
        forgotten = max(self.forgotten, other.forgotten, panes[panes < oldest].astype(float).max(initial=-math.inf))
        theirs = other._between(oldest, math.inf)
        self._change(lambda slots: slots.merge(other.slots, theirs), newest, oldest, forgotten, other.late)

    def counts(self) -> IntArray:
        return self.slots.counts()[self.window(None)]

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.slots, twin._live = self.slots.copy(), self._live.copy()
        return twin

    def dump(self) -> Tree:
        slots = self._cleared(self.forgotten + 1) if len(self.slots.keys["pane"]) > len(self._live) else self.slots
        return {
            "panes": slots.dump(),
            "times": [dumped_time(self.newest), dumped_time(self.forgotten)],
            "late": self.late,
        }

    def restore(self, tree: Tree) -> None:
        self.newest, self.forgotten = map(saved_time, saved_list(tree["times"], 2))
        self.late, last = saved_count(tree["late"]), self._cut.of(self.newest)
        self.slots.restore(tree["panes"])
        self._live.update(panes := self.slots.keys["pane"].listed())
        amiss = any(type(pane) is not int or not max(self.forgotten, -1e16) < pane <= last for pane in panes)
        require(self.forgotten <= last - self._cut.count and not amiss, "a pane is amiss")

    def _between(self, first: float, last: float) -> IntArray:
        panes = self.panes()
        slots = np.flatnonzero((panes >= first) & (panes <= last))
        return slots[np.argsort(panes[slots], kind="stable")]

    def _cleared(self, oldest: float) -> Keyed:
        return self.slots.selected(self._between(oldest, math.inf))  # type: ignore[no-any-return]

    def _oldest(self, newest: float) -> float:
        """The oldest pane that may stay. A row ahead of the clock pushes none out early."""
        if newest == -math.inf:
            return newest
        return float(max(self._cut.at(min(newest, self._clock())) - self._cut.count, self.forgotten) + 1)

    def _count_late(self, rows: Rows, panes: Array) -> int:
        """Late as each row arrived, so that the count does not depend on where batches end."""
        ends = np.minimum(np.maximum.accumulate(np.maximum(rows.tags["time"], self.newest)), self._clock())
        return int(np.count_nonzero(panes <= self._cut.of(ends) - self._cut.count))

    def _change(self, change: Any, newest: float, oldest: float, forgotten: float, late: int) -> None:
        """Make a change to the slots, which they may refuse, and then move the window."""
        slots, gone = self.slots, len(self.slots.keys["pane"]) - len(self._live)
        leaving = self._live.bisect_left(oldest) if self._live and self._live[0] < oldest else 0
        if 4 * (gone + leaving) > len(self._live):
            slots = self._cleared(oldest)
        known = len(slots.keys["pane"])
        try:
            change(slots)
        except (InputError, MergeError):  # too many groups, but some of those may be in panes that have left
            if slots is not self.slots or not gone + leaving:
                raise
            slots = self._cleared(oldest)
            known = len(slots.keys["pane"])
            change(slots)
        if leaving:
            forgotten = max(forgotten, self._live[leaving - 1])
            del self._live[:leaving]
        if (panes := len(slots.keys["pane"])) > known:
            self._live.update(slots.keys["pane"].listed(np.arange(known, panes)))
        self.slots, self.newest, self.forgotten, self.late = slots, newest, float(forgotten), self.late + late


def _ends(seconds: Array) -> tuple[float, float]:
    return float(np.minimum.reduce(seconds)), float(np.maximum.reduce(seconds))


class Window(Timed[R]):
    """A metric, a set or groups over the last `duration` of event time, which slides by `step`.

    Rows may come in any order, and replicas merge. Rows older than the window are counted in `late`.
    `count` is the rows held.

    >>> import streameval as se
    >>> hour = Window(se.MAE(), duration="1h", step="1m")
    >>> hour.update([0, 0, 0], [9, 1, 3], time=[0, 4000, 5000])
    >>> hour.compute(), hour.compute(now=8000)
    (2.0, 3.0)
    """

    option_help = {
        "duration": 'How long the window is: seconds, a timedelta, or text such as "1h30m".',
        "step": "How far it slides at a time. It defaults to a sixtieth of the duration.",
    }

    def __init__(
        self,
        metrics: Computes[R],
        duration: times.Duration,
        step: times.Duration | None = None,
        *,
        clock: times.Clock | None = None,
        max_ahead: times.Duration = 600.0,
    ) -> None:
        super().__init__(metrics, clock, max_ahead)
        self._cut = Panes(duration, step)
        self.duration, self.tidied_options = self._cut.duration, {"step": self._cut.step}  # `step` is a method

    @property
    def late(self) -> int:
        """The number of rows that were already older than the window when they came."""
        return self.read_state(lambda state: int(state.late))

    def history(self, now: Data = None) -> Results[R]:
        """The result for each of the window's panes that has rows, by the UTC time at which the pane starts."""
        moment = None if now is None else times.moment("now", now)
        state: Keyed = self.read_state(lambda state: state.slots.selected(state.window(moment)))
        starts = [times.as_datetime(pane * self._cut.step) for pane in state.keys["pane"].listed()]
        if not self.metrics.layers:
            results = evaluate_each(self.metrics, state.inner, "pane", lambda slots: [str(starts[i]) for i in slots])
            return Results(zip(starts, by_slot(results), strict=True), "pane")
        parts = np.split(np.arange(state.inner.size), np.flatnonzero(np.diff(state.numbers("pane"))) + 1)
        grouped = (self.metrics.evaluate_state(state.selected(slots, without="pane")) for slots in parts)
        return Results(zip(starts, grouped, strict=False), "pane")

    def span(self) -> float:
        return self.duration

    def new_state(self) -> PaneStates:
        return PaneStates(self.metrics.new_state(), self._cut, self.now)

    def _total(self, state: PaneStates, now: float | None) -> State:
        return state.slots.selected(state.window(now), without="pane")  # type: ignore[no-any-return]
