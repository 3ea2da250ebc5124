"""Dropping what is too old, in such a way that no one clock destroys data.

Rows go only if they are too old by this process's clock and by three quarters of the clocks that logged last, if enough
newer panes hold rows to fill the time that is kept, and if no other clock that is still running regards them as recent.
"""

import time

import numpy as np

from streameval.compose.window import Panes
from streameval.monitoring import deploys, gaps, parts, schema
from streameval.monitoring.panes import PaneReader
from streameval.monitoring.settings import Settings
from streameval.monitoring.store import Store

_MANY_LABELS = 10_000  # past so many without a prediction, they expire even if no predictions come


class Retention:
    def __init__(self, store: Store, settings: Settings, stored: Panes, reader: PaneReader) -> None:
        self._store, self._settings, self._stored, self._reader = store, settings, stored, reader

    def drop_old(self, clock: float, real_time: float) -> None:
        store, step = self._store, self._stored.step
        if not (clocks := schema.data(store, "clocks")):
            return
        logged = np.sort(np.frombuffer(clocks, "<f8"))
        now, others = min(clock, float(logged[len(logged) // 4])), [real_time, *self._clocks_behind()]
        held, kept = (max(pair) for pair in zip(self._settings.spans(), deploys.newest_spans(store), strict=True))
        if (last := self._filled_from(kept)) is not None:
            for part in parts.find(store, "pane <= ? ORDER BY pane", min(last, self._stored.at(now - kept) - 1)):
                if part.last_logged < now - held and not any(
                    -kept - step < part.pane * step - c < step for c in others
                ):
                    self._drop(part)
        self._empty_trash()
        if store.scalar("SELECT 1 FROM @early LIMIT 1 OFFSET ?", _MANY_LABELS):
            self._drop_labels(now - held - step, others, held + step)
        elif (last := self._filled_from(held)) is not None:
            self._drop_labels(min(now - held - step, last * step), others, held + step)
        oldest = store.scalar("SELECT min(pane) FROM @parts")
        unused = min(now - kept, np.inf if oldest is None else oldest * step)
        if store.scalar("SELECT 1 FROM @names WHERE seen < ? AND is_group = 1 LIMIT 1", unused):
            store.delete_some("@names", "number", "seen < ? AND is_group = 1", unused)

    def _clocks_behind(self) -> list[float]:
        """Those that have lately begun a pane, after a clock further ahead had begun one."""
        began = np.ravel(self._store.query("SELECT first_logged FROM @parts ORDER BY part DESC LIMIT 16"))[::-1]
        return list(began[began < np.maximum.accumulate(began) - self._stored.step].tolist())

    def _filled_from(self, seconds: float) -> int | None:
        """The pane after which enough panes hold rows to fill this time."""
        newer = "SELECT DISTINCT pane FROM @parts ORDER BY pane DESC LIMIT 1 OFFSET ?"
        found: int | None = self._store.scalar(newer, int(seconds // self._stored.step) + 2)
        return found

    def _drop(self, part: parts.Part) -> None:
        store, version = self._store, schema.last_change(self._store)
        if parts.find(store, "part = ?", part.part) != [part]:
            return
        counters = self._reader.count_labels(part)
        with store.writing():
            if schema.claim(store, version):
                store.query("DELETE FROM @parts WHERE part = ?", part.part)
                store.query("DELETE FROM @summaries WHERE part = ?", part.part)
                store.query("INSERT INTO @trash VALUES (?)", part.part)
                gaps.add(store, part.pane)
                schema.count_up(store, {f"{name}:{part.model}": count for name, count in counters.items()})

    def _empty_trash(self) -> None:
        store = self._store
        while trashed := store.scalar("SELECT min(part) FROM @trash"):
            for table, key in ("@ids", "id, model"), ("@chunks", "number"), ("@summaries", "digest, part, pane"):
                while store.delete_some(table, key, "part = ?", trashed):
                    time.sleep(0.002)  # a gap for logging calls
            store.query("DELETE FROM @trash WHERE part = ?", trashed)

    def _drop_labels(self, before: float, others: list[float], held: float) -> None:
        """Those that found no prediction."""
        store, old = self._store, "arrived < ?" + " AND arrived NOT BETWEEN ? AND ?" * len(others)
        times = [before, *(edge for clock in others for edge in (clock - held, clock + 2 * self._stored.step))]
        while store.scalar(f"SELECT 1 FROM @early WHERE {old} LIMIT 1", *times):
            version = schema.last_change(store)
            with store.writing():
                if not schema.claim(store, version):
                    return
                schema.count_up(store, {"orphaned": store.delete_some("@early", "id", old, *times)})
