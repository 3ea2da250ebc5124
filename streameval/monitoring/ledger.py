"""Writing to the database: the join of predictions and labels by id, and the settling of old panes."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.aliases import IntArray
from streameval.errors import InputError
from streameval.monitoring.database import (
    PANE_SHIFT,
    Database,
    count_up,
    in_bulk,
    last_place,
    places_of,
    scalar,
    setting,
)
from streameval.monitoring.panes import summarise, waiting_panes
from streameval.monitoring.settings import Settings
from streameval.monitoring.summary import Summary
from streameval.monitoring.values import KINDS

# One statement and so one transaction. Its id turns NULL, and nothing is written, where the row needs more than that.
_INSERT_ONE = f"""
    INSERT OR IGNORE INTO rows (place, id, pred, kind, grp) VALUES (
        coalesce((SELECT max(place) + 1 FROM rows
                  WHERE place >= ?1 << {PANE_SHIFT} AND place < (?1 + 1) << {PANE_SHIFT}), ?1 << {PANE_SHIFT}),
        CASE WHEN ?1 >= (SELECT value FROM settings WHERE name = 'first_open')
              AND NOT EXISTS (SELECT 1 FROM early WHERE id = ?2) THEN ?2 END,
        ?3, {KINDS.index(np.float64)}, ?4)"""

_LABEL_NEW = """
    UPDATE rows SET label = given.column2 FROM (VALUES {}) AS given
    WHERE id = given.column1 AND label IS NULL AND +place >= ? RETURNING place"""

# Readers catch up from these. `places` lists the rows that were labelled; NULL means that a label was changed.
_NOTE_ARRIVAL = """
    INSERT INTO arrivals VALUES (?1, (SELECT coalesce(max(number), 0) + 1 FROM arrivals WHERE pane = ?1), ?2)"""


class Ledger:
    def __init__(self, database: Database, settings: Settings, max_groups: int) -> None:
        self._database, self._settings, self._max_groups = database, settings, max_groups
        self._tidy_until = -math.inf  # the time at which there is next something to settle
        self._listed: set[str | None] = {None}  # groups that this process has listed since then

    def add_one(self, now: float, pane: int, id_: str, pred: Any, group: str | None) -> bool:
        """Write one prediction, if that takes no more than inserting it."""
        if now >= self._tidy_until or group not in self._listed:
            return False
        database = self._database
        with database.lock:
            try:
                return database.connection().execute(_INSERT_ONE, (pane, id_, pred, group)).rowcount == 1
            except sqlite3.Error as error:
                raise database.explain(error) from error

    def add_predictions(self, now: float, panes: IntArray, kind: int, columns: dict[str, list[Any]]) -> None:
        """`columns` has id and pred, and perhaps grp and weight."""
        self._tidy(now)
        with self._database.transaction(write=True) as connection:
            timely = panes >= max(setting(connection, "first_open"), self._settings.first_open(now))
            if not timely.all():
                count_up(connection, late_predictions=int((~timely).sum()))
                rows, panes = np.flatnonzero(timely).tolist(), panes[timely]
                columns = {name: [column[row] for row in rows] for name, column in columns.items()}
            groups = self._list_groups(connection, columns.get("grp", ()), now)
            places = np.empty(len(panes), np.int64)
            for pane in np.unique(panes).tolist():
                inside, (first, last) = panes == pane, places_of(pane)
                used = last_place(connection, first, last)
                start = first if used is None else used + 1
                places[inside] = np.arange(start, start + inside.sum())
            before = connection.total_changes
            query = (
                f"INSERT OR IGNORE INTO rows (place, {', '.join(columns)}, kind) SELECT *, {kind} FROM (VALUES {{}})"
            )
            in_bulk(connection, query, [places.tolist(), *columns.values()])
            count_up(connection, repeated_predictions=len(panes) - (connection.total_changes - before))
            if scalar(connection, "SELECT 1 FROM early LIMIT 1"):
                # A row gets its early label in the transaction that adds it, so no reader has counted it without.
                query = "DELETE FROM early WHERE id IN (VALUES {}) RETURNING label, id"
                connection.executemany(
                    "UPDATE rows SET label = ? WHERE id = ?", in_bulk(connection, query, [columns["id"]])
                )
        self._listed |= groups

    def add_labels(self, now: float, ids: list[str], labels: list[Any]) -> None:
        self._tidy(now)
        with self._database.transaction(write=True) as connection:
            first_place = places_of(max(setting(connection, "first_open"), self._settings.first_not_due(now)))[0]
            places = None
            if len(set(ids)) == len(ids):
                connection.execute("SAVEPOINT hopeful")
                places = [place for (place,) in in_bulk(connection, _LABEL_NEW, [ids, labels], first_place)]
                if len(places) < len(ids):
                    connection.execute("ROLLBACK TO hopeful")
                    places = None
            corrected: set[int] = set()
            if places is None:
                places, corrected = self._sort_out(connection, now, first_place, ids, labels)
            by_pane: defaultdict[int, list[int]] = defaultdict(list, {pane: [] for pane in corrected})
            for place in places:
                by_pane[place >> PANE_SHIFT].append(place)
            connection.executemany(
                _NOTE_ARRIVAL,
                [(k, None if k in corrected else np.array(new, "<i8").tobytes()) for k, new in by_pane.items()],
            )

    def _sort_out(
        self, connection: sqlite3.Connection, now: float, first_place: int, ids: list[str], labels: list[Any]
    ) -> tuple[list[int], set[int]]:
        """Apply labels of every sort, in order. Returns the places first labelled, and the panes with corrections."""
        distinct = [list(dict.fromkeys(ids))]
        found = in_bulk(connection, "SELECT id, place, label FROM rows WHERE id IN (VALUES {})", distinct)
        place_of, current = {id_: place for id_, place, _ in found}, {id_: label for id_, _, label in found}
        current |= in_bulk(connection, "SELECT id, label FROM early WHERE id IN (VALUES {})", distinct)
        counts: defaultdict[str, int] = defaultdict(int)
        changed, new, corrected = {}, [], set()
        for id_, label in zip(ids, labels, strict=True):
            place, old = place_of.get(id_), current.get(id_)
            if old == label:
                counts["repeated_labels"] += 1
            elif place is not None and place < first_place:
                counts["late_labels"] += 1
            else:
                current[id_] = changed[id_] = label
                counts["corrected"] += old is not None
                if place is not None and old is None:
                    new.append(place)
                elif place is not None:
                    corrected.add(place >> PANE_SHIFT)
        joined = [(label, place_of[id_]) for id_, label in changed.items() if id_ in place_of]
        connection.executemany("UPDATE rows SET label = ? WHERE place = ?", joined)
        early = [(id_, label, self._settings.cut.at(now)) for id_, label in changed.items() if id_ not in place_of]
        connection.executemany("INSERT OR REPLACE INTO early VALUES (?, ?, ?)", early)
        count_up(connection, **counts)
        return new, corrected

    def _list_groups(self, connection: sqlite3.Connection, groups: Sequence[str], now: float) -> set[str]:
        """Keep the list of groups in use, and within its limit."""
        unlisted = set(groups) - self._listed
        if unlisted:
            before = scalar(connection, "SELECT count(*) FROM groups")
            query = "INSERT INTO groups VALUES (?, ?) ON CONFLICT DO UPDATE SET pane = max(pane, excluded.pane)"
            connection.executemany(query, [(group, self._settings.cut.at(now)) for group in unlisted])
            if (total := scalar(connection, "SELECT count(*) FROM groups")) > max(self._max_groups, before):
                raise InputError(
                    f"That would make {total:,} groups, and max_groups is {self._max_groups:,}. Group by something "
                    "coarser than an id, or raise max_groups."
                )
        return unlisted

    def _tidy(self, now: float) -> None:
        """Fold each pane that can no longer change into its summary, and drop what can no longer be reported.

        Only writers do this, so that a reader with a wrong clock cannot destroy anything.
        """
        if now < self._tidy_until:
            return
        settings = self._settings
        first_open, first_kept = settings.first_open(now), settings.first_kept(now)
        raise_to = "UPDATE settings SET value = max(value, ?) WHERE name = ?"
        with self._database.transaction(write=True) as connection:
            connection.executemany(raise_to, [(first_open, "first_open"), (first_kept, "first_kept")])
            count_up(
                connection, orphaned=connection.execute("DELETE FROM early WHERE pane < ?", (first_open,)).rowcount
            )
            for table in ("settled", "groups"):
                connection.execute(f"DELETE FROM {table} WHERE pane < ?", (first_kept,))
            closed = waiting_panes(connection, -(1 << 32), first_open - 1)
        for pane in closed:  # a transaction each, so that other writers get a turn after a long pause
            with self._database.transaction(write=True) as connection:
                if pane >= first_kept and waiting_panes(connection, pane, pane):
                    summary = summarise(connection, Summary(settings), *places_of(pane), due=True)
                    connection.execute("INSERT INTO settled VALUES (?, ?)", (pane, summary.to_bytes()))
                connection.execute("DELETE FROM rows WHERE place BETWEEN ? AND ?", places_of(pane))
                connection.execute("DELETE FROM arrivals WHERE pane = ?", (pane,))
        step, wait = settings.cut.step, settings.label_wait
        self._tidy_until = min((settings.cut.at(now) + 1) * step, (settings.first_not_due(now) + 1) * step + wait)
        self._listed = {None}
