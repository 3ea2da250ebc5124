"""A sliding window over event time."""

import bisect
import copy
import math
from collections.abc import Sequence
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
_SPARE = 2  # the panes that a wrong clock may fill before the window it left loses one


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
    """A slot for each pane, or each group in it. A read merges them, and nothing is ever subtracted.

    A clock that jumps ahead looks like an idle gap until it comes back. So a window that keeps up with its clock holds
    on to the newest `count + _SPARE` panes that have rows, however old, and reads pass over panes too far ahead.
    """

    def __init__(self, template: State, cut: Panes, clock: times.Clock, max_ahead: float) -> None:
        self.slots, self._cut, self._clock, self._max_ahead = Keyed.over(template, "pane"), cut, clock, max_ahead
        self._live: Any = SortedList()  # panes; the slots of those that have left are cleared out now and then
        self.newest = -math.inf
        self.forgotten = -math.inf  # the last pane of which rows were dropped
        self.late = 0
        self._reached = -math.inf  # the time to which the last change moved the window
        self._strays = self._strays_before = 0  # the panes too far ahead of the clock then, and one change earlier

    def panes(self) -> IntArray:
        """Each slot's."""
        return self.slots.keys["pane"].at(self.slots.numbers("pane"))[1]

    def window(self, now: float | None) -> IntArray:
        """The slots of the window that ends at `now`, oldest first."""
        newest = self._believed(self._clock())
        last = self._cut.of(newest if now is None else now)
        expired = self._live.bisect_right(self._cut.of(min(newest, self._reached)) - self._cut.count)
        if now is not None and last - self._cut.count < (self._live[expired - 1] if expired else self.forgotten):
            raise InputError(
                f"The window that ends at now={now} is no longer held: the newest row is dated {newest}. "
                "Give a later now, or none."
            )
        return self._between(last - self._cut.count + 1, last)

    def room(self) -> float:
        return self.slots.room()

    def add(self, batch: Batch) -> None:
        clock = self._clock()
        try:
            self._add(batch, clock, spare=True)
        except InputError:  # too many groups, but some of those may be in spare panes
            self._add(batch, clock, spare=False)
        if self._strays:
            self._limit_strays()

    def merge(self, other: Self) -> None:
        clock = self._clock()
        try:
            self._merge(other, clock, spare=True)
        except MergeError:
            self._merge(other, clock, spare=False)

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
        if 0 < (ahead := self._ahead(self._live, self.newest, clock := self._clock())) < len(self._live):
            self._strays, self._reached = ahead, clock

    def _between(self, first: float, last: float) -> IntArray:
        panes = self.panes()
        slots = np.flatnonzero((panes >= first) & (panes <= last))
        return slots[np.argsort(panes[slots], kind="stable")]

    def _cleared(self, oldest: float) -> Keyed:
        return self.slots.selected(self._between(oldest, math.inf))  # type: ignore[no-any-return]

    def _add(self, batch: Batch, clock: float, spare: bool) -> None:
        distinct = {id(rows): rows for rows in batch}
        ends = {which: _ends(rows.tags["time"]) for which, rows in distinct.items() if len(rows)}
        if not ends:
            return
        newest = max(self.newest, *(last for _, last in ends.values()))
        start, forgotten, late = self._start(newest, clock), self.forgotten, 0
        spare = spare and self._keeps_up(newest, clock)
        oldest = self._oldest(self._live, start, newest, clock) if spare else start
        for which, (first, last) in ends.items():
            if oldest < start and self._cut.at(first) < min(start, self._cut.at(last) - self._cut.count):
                filled = np.unique(self._cut.of(distinct[which].tags["time"])).tolist()
                oldest = max(oldest, self._oldest(filled, start, newest, clock))
        for which, (first, last) in ends.items():
            rows, pane = distinct[which], self._cut.at(first)
            panes = np.array([pane]) if pane == self._cut.at(last) >= start else self._cut.of(rows.tags["time"])
            if pane < start and rows is batch[0]:
                late += self._count_late(rows, panes, clock)
            if pane < oldest:
                forgotten, kept = max(forgotten, float(panes[panes < oldest].max())), np.flatnonzero(panes >= oldest)
                rows, panes = rows.take(kept), panes[kept]
            distinct[which] = Rows(rows.truth, rows.pred, rows.weight, {**rows.tags, "pane": panes}, rows.keys)
        self._change(lambda slots: slots.add([distinct[id(rows)] for rows in batch]), oldest, forgotten, late)
        self._move(newest, clock)

    def _merge(self, other: Self, clock: float, spare: bool) -> None:
        newest, panes = max(self.newest, other.newest), other.panes()
        oldest = self._start(newest, clock)
        if spare and self._keeps_up(newest, clock):
            oldest = self._oldest(sorted({*self._live, *other._live}), oldest, newest, clock)
        oldest = max(oldest, other.forgotten + 1)
        forgotten = max(self.forgotten, other.forgotten, panes[panes < oldest].astype(float).max(initial=-math.inf))
        theirs = other._between(oldest, math.inf)
        self._change(lambda slots: slots.merge(other.slots, theirs), oldest, forgotten, other.late)
        self._strays = max(self._strays, other._strays)
        self._move(newest, clock)

    def _start(self, newest: float, clock: float) -> float:
        """The oldest pane that has not expired. A row ahead of the clock pushes none out early."""
        if newest == -math.inf:
            return newest
        return float(max(self._cut.at(min(newest, clock)) - self._cut.count, self.forgotten) + 1)

    def _keeps_up(self, newest: float, clock: float) -> bool:
        """False for a replay of the past, which no jump of the clock can move."""
        return self._strays > 0 or newest + self._cut.duration + self._max_ahead >= clock

    def _oldest(self, panes: Sequence[float], start: float, newest: float, clock: float) -> float:
        """The oldest pane that may stay, given some sorted panes that have rows."""
        wanted = self._cut.count + _SPARE + max(self._strays, self._strays_before, self._ahead(panes, newest, clock))
        return max(min(start, panes[-wanted] if len(panes) >= wanted else -math.inf), self.forgotten + 1)

    def _ahead(self, panes: Sequence[float], newest: float, clock: float) -> int:
        """How many of some sorted panes lie where the clock would now refuse a row."""
        limit = clock + self._max_ahead
        return len(panes) - bisect.bisect_right(panes, self._cut.at(limit)) if newest > limit else 0

    def _believed(self, clock: float) -> float:
        """The newest time, less those from a clock that has since come back. It may be any time in its pane."""
        if self.newest <= clock + self._max_ahead:
            return self.newest
        if not (sound := len(self._live) - self._ahead(self._live, self.newest, clock)):
            return self.newest
        pane = self._live[sound - 1]
        apart = sound == len(self._live) or self._live[sound] - pane > self._cut.count
        # Otherwise the clock has gone back into the window, and is the one that is wrong.
        return float(pane + 0.5) * self._cut.step if apart or pane - self._cut.count >= self.forgotten else self.newest

    def _count_late(self, rows: Rows, panes: Array, clock: float) -> int:
        """Late as each row arrived, so that the count does not depend on where batches end."""
        seconds = np.where(rows.tags["time"] <= clock + self._max_ahead, rows.tags["time"], -math.inf)
        before = self._believed(min(self._reached, clock) if self._strays else clock)
        ends = np.minimum(np.maximum.accumulate(np.maximum(seconds, before)), clock)
        return int(np.count_nonzero(panes <= self._cut.of(ends) - self._cut.count))

    def _move(self, newest: float, clock: float) -> None:
        self.newest, self._reached = newest, min(newest, clock)
        # The number rises slowly, since every pane is ahead of a clock that jumps back.
        ahead, most = self._ahead(self._live, newest, clock), max(self._strays, self._strays_before) + _SPARE
        self._strays_before, self._strays = self._strays, min(ahead, most) if ahead < len(self._live) else 0

    def _limit_strays(self) -> None:
        """Drop those in the middle: if it is the clock that is wrong now, the true window is at one end of them."""
        end = self._cut.count + _SPARE + math.ceil(self._max_ahead / self._cut.step)
        if self._strays > 3 * end:
            del self._live[end - self._strays : -end]
            self.slots = self.slots.selected(np.flatnonzero(np.isin(self.panes(), list(self._live))))
            self._strays = self._strays_before = 2 * end

    def _change(self, change: Any, oldest: float, forgotten: float, late: int) -> None:
        """Make a change to the slots, which they may refuse, and then drop the panes before `oldest`."""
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
        self.slots, self.forgotten, self.late = slots, float(forgotten), self.late + late


def _ends(seconds: Array) -> tuple[float, float]:
    return float(np.minimum.reduce(seconds)), float(np.maximum.reduce(seconds))


class Window(Timed[R]):
    """A metric, a set or groups over the last `duration` of event time, which slides by `step`.

    Rows may come in any order, and replicas merge. Rows older than the window are counted in `late`.
    `count` is the rows in the window. If the clock jumps for an update and comes back, no other row is harmed.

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
        return PaneStates(self.metrics.new_state(), self._cut, self.now, self.max_ahead)

    def _total(self, state: PaneStates, now: float | None) -> State:
        return state.slots.selected(state.window(now), without="pane")  # type: ignore[no-any-return]
