"""Reports, from the summaries of a window's panes."""

import itertools
from typing import Any, Self

import numpy as np

from streameval.compose.window import Panes
from streameval.compose.wrapper import evaluate_each
from streameval.core.accumulator import from_bytes
from streameval.errors import InputError
from streameval.inputs import times
from streameval.inputs.groups import in_order
from streameval.monitoring import deploys, gaps, records, schema, schema_1
from streameval.monitoring.panes import PaneReader, Piece
from streameval.monitoring.report import History, Report, Slot
from streameval.monitoring.settings import COUNTS, Settings
from streameval.monitoring.store import Store
from streameval.monitoring.summary import EVERYONE, Summary
from streameval.results.base import by_slot

_COUNTING = 0.3  # seconds that a report spends on other panes than its own, for the counters of their labels


class Reporter:
    """For one thread at a time."""

    def __init__(self, store: Store, settings: Settings, stored: Panes) -> None:
        self._store, self._settings, self._stored = store, settings, stored
        self._panes = PaneReader(store, settings, stored)
        self._reference: tuple[Any, Any] = None, None  # its number, and its distribution function

    def empty(self) -> Self:
        return type(self)(self._store, self._settings, self._stored)

    def models(self) -> list[str | None]:
        numbers = [number for (number,) in self._store.query("SELECT DISTINCT model FROM @parts")]
        return sorted(self._panes.names(numbers), key=lambda name: name or "")

    def report(self, model: str | None, last: int, now: float, clock: float) -> Report:
        """On the window that ends with pane `last`, with the labels that are due at `now` taken as due."""
        cut, number = self._settings.cut, records.model_number(model, {})
        pieces = self._panes.pieces(number, last - cut.count + 1, last)
        summary = self._panes.window(number, pieces, now)
        if not self._is_held(last):  # asked last, in case a pane went while it was read
            end = times.as_datetime((last + 1) * cut.step)
            raise InputError(f"The window that ends at {end} is no longer held. A longer keep= holds windows longer.")
        return self._report(model, last, pieces, summary, self._counters(number, clock))

    def history(self, model: str | None, now: float) -> History:
        cut, number = self._settings.cut, records.model_number(model, {})
        pieces = sorted(self._panes.pieces(number, -1e18, cut.at(now)), key=lambda piece: piece.pane)
        counters, reports = dict[str, int](), History()
        for window, found in itertools.groupby(pieces, lambda piece: piece.pane // cut.count):
            inside, last = list(found), (window + 1) * cut.count - 1
            summary = self._panes.total(inside, now)
            if summary.slots.inner.size and self._is_held(last):
                report = self._report(model, last, inside, summary, counters)
                reports[report.end] = report
        counters |= self._counters(number, now)
        return reports

    def _is_held(self, last: int) -> bool:
        return not gaps.overlaps(self._store, *gaps.window(self._settings.cut, self._stored, last))

    def _counters(self, model: int, clock: float) -> dict[str, int]:
        held, stored = self._panes.label_counters(model, clock, _COUNTING), schema.numbers(self._store)
        expired = "SELECT count(*) FROM @early WHERE arrived < ?"
        held["orphaned"] = self._store.scalar(expired, self._settings.held_from(clock))
        return {
            name: int(stored[name] + stored.get(f"{name}:{model}", 0)) + held.get(name, 0) for name in schema.COUNTERS
        }

    def _newest_reference(self) -> Any:
        if (number := deploys.newest(self._store, deploys.REFERENCE, "number")) != self._reference[0]:
            self._reference = number, from_bytes(deploys.newest(self._store, deploys.REFERENCE)).cumulative()
        return self._reference[1]

    def _since(self, pieces: list[Piece]) -> dict[str, Any]:
        """The metrics that were added after the rows of some panes had been given up."""
        if not (settled := [piece.part.pane for piece in pieces if piece.part.settled]):
            return {}
        metrics: Any = self._settings.metrics
        known = set(schema_1.old_settings(self._store, self._settings).plan.specs)
        members = metrics.items() if hasattr(metrics, "items") else [(metrics.name, metrics)]
        start = times.as_datetime((max(settled) + 1) * self._stored.step)
        return {name: start for name, member in members if not known.issuperset(member.specs)}

    def _report(self, model: str | None, last: int, pieces: list[Piece], summary: Summary, counters: Any) -> Report:
        template, cut, state = self._settings.metrics, self._settings.cut, summary.slots.inner
        numbers = summary.slots.keys["group"]
        everyone = int(numbers.find(None, np.array([EVERYONE]))[0])
        state.grow(len(numbers))
        keys, metrics = self._panes.names(numbers.listed()), state.part(template.plan)
        if state.size == 1:
            results = template.evaluate_slots(metrics)
        else:
            results = evaluate_each(template, metrics, "group", lambda some: [keys[i] or "all" for i in some])
        start, end = (times.as_datetime(pane * cut.step) for pane in (last - cut.count + 1, last + 1))
        reference, since, counts = (
            self._newest_reference(),
            self._since(pieces),
            state.counts()[:, -len(COUNTS) :].tolist(),
        )
        reports = [
            Report(start, end, result, *counts[slot], counters, Slot(template, state, slot, reference), model, since)  # type: ignore[call-arg]
            for slot, result in enumerate(by_slot(results))
        ]
        groups = {key: report for slot, (key, report) in enumerate(zip(keys, reports, strict=True)) if slot != everyone}
        reports[everyone].group_reports.update((key, groups[key]) for key in in_order(groups))
        return reports[everyone]
