"""Reading windows out of the database, redoing only what changed since the last read."""

import sqlite3
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
from sortedcontainers import SortedDict

from streameval.interrupts import held
from streameval.monitoring.database import PANE_SHIFT, in_bulk, last_place, places_of, scalar
from streameval.monitoring.settings import Settings
from streameval.monitoring.summary import COLUMNS, Summary

_FETCH = 1 << 16


@dataclass
class _Known:
    version: Any  # for a pane that waits: whether it is due, its last row, and its last arrival of labels
    summary: Summary


def summarise(connection: sqlite3.Connection, summary: Summary, first: int, last: int, due: bool) -> Summary:
    """Add the rows whose places run from `first` to `last`."""
    cursor = connection.execute(f"SELECT {COLUMNS} FROM rows WHERE place BETWEEN ? AND ?", (first, last))
    while records := cursor.fetchmany(_FETCH):
        held.let_through()
        summary.add(records, new=True, due=due)
    return summary


def waiting_panes(connection: sqlite3.Connection, first: int, last: int) -> dict[int, int]:
    """The panes from `first` to `last` that have rows, each with its last place."""
    found, low, high = {}, places_of(max(first, -(1 << 32)))[0], places_of(last)[1]
    while (place := last_place(connection, low, high)) is not None:
        found[place >> PANE_SHIFT], high = place, places_of(place >> PANE_SHIFT)[0] - 1
    return found


class PaneReader:
    """Keeps summaries of panes, and of aligned runs of 2, 4, 8... panes, so that a change costs a few merges."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: OrderedDict[tuple[int, int], _Known] = OrderedDict()

    def window(self, connection: sqlite3.Connection, last: int, first_not_due: int) -> Summary:
        """A new summary of the window that ends with pane `last`."""
        first, versions = last - self._settings.cut.count + 1, SortedDict()
        for (pane,) in connection.execute("SELECT pane FROM settled WHERE pane BETWEEN ? AND ?", (first, last)):
            versions[pane] = "settled"
        for pane, place in waiting_panes(connection, first, last).items():
            arrival = scalar(connection, "SELECT max(number) FROM arrivals WHERE pane = ?", pane)
            versions[pane] = pane < first_not_due, place, arrival or 0
        total = Summary(self._settings)
        while first <= last:
            size = 1 << (last - first + 1).bit_length() - 1
            size = min(size, first & -first or size)
            if (run := self._run(connection, versions, first, size)) is not None:
                total.merge(run)
            first += size
        # Room for two windows: the current one, and the last whose labels are due, which alerts look at.
        while len(self._known) > 4 * self._settings.cut.count:
            self._known.popitem(last=False)
        return total

    def _run(self, connection: sqlite3.Connection, versions: SortedDict, first: int, size: int) -> Summary | None:
        version = tuple((pane, versions[pane]) for pane in versions.irange(first, first + size - 1))
        if len(version) <= 1:
            return self._pane(connection, *version[0]) if version else None
        halves = [self._run(connection, versions, start, size // 2) for start in (first, first + size // 2)]
        if None in halves:
            return halves[0] or halves[1]
        known = self._known.pop((first, size), None)
        if known is None or known.version != version:
            known = _Known(version, Summary(self._settings))
            for half in filter(None, halves):
                known.summary.merge(half)
        self._known[first, size] = known
        return known.summary

    def _pane(self, connection: sqlite3.Connection, pane: int, version: Any) -> Summary:
        held.let_through()
        known = self._known.pop((pane, 1), None)  # out of the cache while it changes, in case this is interrupted
        if known is None or known.version != version:
            if version == "settled":
                saved = scalar(connection, "SELECT summary FROM settled WHERE pane = ?", pane)
                known = _Known(version, Summary.from_bytes(self._settings, saved))
            elif known is None or not self._catch_up(connection, pane, known, version):
                known = _Known(version, summarise(connection, Summary(self._settings), *places_of(pane), version[0]))
        self._known[pane, 1] = known
        return known.summary

    def _catch_up(self, connection: sqlite3.Connection, pane: int, known: _Known, version: Any) -> bool:
        """Add the new rows and labels, unless something that was counted has changed."""
        was_due, seen, arrival = known.version
        query = "SELECT places FROM arrivals WHERE pane = ? AND number > ?"
        arrivals = [places for (places,) in connection.execute(query, (pane, arrival))]
        if None in arrivals or was_due != version[0] or (was_due and arrivals):
            return False
        places = np.frombuffer(b"".join(arrivals), "<i8")
        query = f"SELECT {COLUMNS} FROM rows WHERE place IN (VALUES {{}})"
        known.summary.add(in_bulk(connection, query, [places[places <= seen].tolist()]), new=False, due=False)
        summarise(connection, known.summary, seen + 1, places_of(pane)[1], was_due)
        known.version = version
        return True
