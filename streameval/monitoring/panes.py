"""Summaries of panes. Rows are the truth, and these are a cache: in memory, and for large panes in the database."""

import contextlib
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array, BoolArray
from streameval.compose.window import Panes
from streameval.errors import FormatError, StorageError
from streameval.monitoring import parts, records, schema_1
from streameval.monitoring.parts import Chunk, Part
from streameval.monitoring.settings import Settings
from streameval.monitoring.store import Store
from streameval.monitoring.summary import Summary, standing_labels
from streameval.storage import container

LABEL_COUNTERS = ("late_labels", "repeated_labels", "corrected")
#: A part with fewer rows is summed up again about as fast as its summary is loaded.
LARGE = 20_000


class Piece(NamedTuple):
    """The rows of a part that lie in one pane of this monitor: all of them, unless its step has changed."""

    part: Part
    pane: int


@dataclass
class _Known:
    summary: Summary
    version: int = 0
    due: float = 0.0  # 0 while no row is due, 1 once all are, and in between the time
    labelled: BoolArray = field(default_factory=lambda: np.zeros(0, bool))  # by row
    counters: Counter[str] = field(default_factory=Counter)


class PaneReader:
    """For one thread at a time."""

    def __init__(self, store: Store, settings: Settings, stored: Panes) -> None:
        self._store, self._settings, self._stored = store, settings, stored
        self._known: OrderedDict[tuple[int, int], _Known] = OrderedDict()
        self._earlier: dict[int, tuple[Any, Summary]] = {}  # by model: all of the last window but its newest pane
        self._names: dict[int, Any] = {}

    def names(self, numbers: list[int]) -> list[Any]:
        if len(self._names) > 1 << 16:
            self._names = {}
        unknown = [number for number in numbers if number not in self._names]
        found = self._store.query_in("SELECT number, text FROM @names WHERE number", unknown)
        self._names |= {number: records.text_key(text) for number, text in found}
        return [self._names.get(number) for number in numbers]

    def pieces(self, model: int, first: float, last: float) -> list[Piece]:
        """Those in the panes from `first` to `last`, oldest first."""
        step = self._settings.cut.step
        ends = (int(min(max(pane * step // self._stored.step, -1e18), 1e18)) for pane in (first, last + 1))
        found = parts.find(
            self._store, "model = ? AND pane BETWEEN ? AND ? ORDER BY pane", model, next(ends) - 1, next(ends)
        )
        return [piece for part in found for piece in self.pieces_of(part) if first <= piece.pane <= last]

    def pieces_of(self, part: Part) -> Iterator[Piece]:
        cut, start = self._settings.cut, part.pane * self._stored.step
        first = part.pane if cut.step == self._stored.step else cut.at(start)
        whole = part.settled or cut.step == self._stored.step
        last = first if whole else cut.at(float(np.nextafter(start + self._stored.step, -np.inf)))
        return (Piece(part, pane) for pane in range(first, last + 1))

    def window(self, model: int, pieces: list[Piece], now: float) -> Summary:
        """A new summary of these, which are likely to be asked for again."""
        earlier = [piece for piece in pieces if piece.pane < pieces[-1].pane]
        versions = [(piece.part.part, piece.pane, piece.part.version, self._due(piece, now)) for piece in earlier]
        if model not in self._earlier or self._earlier[model][0] != versions:
            self._earlier[model] = versions, self.total(earlier, now, remember=True)
        total = self.total(pieces[len(earlier) :], now, remember=True)
        total.merge(self._earlier[model][1])
        return total

    def total(self, pieces: Iterable[Piece], now: float, remember: bool = False) -> Summary:
        total = Summary(self._settings)
        for piece in pieces:
            total.merge(self.refreshed(piece, now, remember).summary)
        return total

    def stale(self, model: int | None, least: int = 0) -> list[Part]:
        """The parts of at least this size that have changed since they were last summed up, newest first."""
        known = "SELECT 1 FROM @summaries s WHERE s.part = @parts.part AND s.version = @parts.version AND digest = ?"
        condition = f"size >= ? AND settled = 0 AND NOT EXISTS ({known}) ORDER BY pane DESC"
        return [
            part
            for part in parts.find(self._store, condition, least, self._settings.digest)
            if model in (None, part.model)
        ]

    def label_counters(self, model: int, now: float, seconds: float) -> dict[str, int]:
        """Of all the parts that are held. Those that have changed are summed up again for so long at most."""
        deadline = time.monotonic() + seconds
        for part in self.stale(model):
            if time.monotonic() < deadline:
                self.total(self.pieces_of(part), now)
        sums = ", ".join(f"coalesce(sum({name}), 0)" for name in LABEL_COUNTERS)
        found = self._store.query(
            f"SELECT {sums} FROM @summaries WHERE digest = ? AND model = ?", self._settings.digest, model
        )
        return dict(zip(LABEL_COUNTERS, map(int, found[0]), strict=True))

    def count_labels(self, part: Part) -> Counter[str]:
        """A part's own counters, without the work of a summary."""
        chunks = parts.read(self._store, part, labels_only=True)[1]
        return standing_labels(chunks, [self._settings.deadlines(chunk.records) for chunk in chunks])[1]

    def refreshed(self, piece: Piece, now: float, remember: bool = False) -> _Known:
        part, due, key = piece.part, self._due(piece, now), (piece.part.part, piece.pane)
        known = self._known.pop(key, None)  # out of the cache while it changes, in case this is interrupted
        if part.settled:
            known = known or _Known(schema_1.settled_summary(self._store, part, self._settings))
        elif known is None or (known.version, known.due) != (part.version, due):
            known = (self._loaded(piece) if known is None and part.size >= LARGE else None) or known
            if known is None or (known.version, known.due) != (part.version, due):
                can_go_on = known is not None and known.version < part.version and known.due == due == 0
                if known is None or not (can_go_on and self._caught_up(piece, known, now)):
                    self._caught_up(piece, known := _Known(Summary(self._settings), due=due), now)
                self._save(piece, known)
        if remember:
            self._known[key] = known
            while len(self._known) > 3 * self._settings.cut.count:  # the current window, the last one due, and more
                self._known.popitem(last=False)
        return known

    def _due(self, piece: Piece, now: float) -> float:
        end, wait = (piece.pane + 1) * self._settings.cut.step, self._settings.label_wait
        if now < max(end, piece.part.first_logged) + wait:
            return 0.0
        return 1.0 if now >= max(end, piece.part.last_logged) + wait else now

    def _caught_up(self, piece: Piece, known: _Known, now: float) -> bool:
        """Add what has come since, unless that changes a label which is counted already."""
        part, settings = piece.part, self._settings
        predictions, labels = (
            [self._inside(piece, c) for c in side] for side in parts.read(self._store, part, known.version)
        )
        labelled = np.append(known.labelled, np.zeros(part.size - len(known.labelled), bool))
        if any(labelled[chunk.records["row"]].any() for chunk in labels):
            return False
        for chunk in predictions:
            known.summary.add_predictions(chunk.form, chunk.records, self.names)
        standing, counters = standing_labels(labels, [settings.deadlines(chunk.records) for chunk in labels])
        for chunk, stands in zip(labels, standing, strict=True):
            rows = _where(chunk.records, stands)
            known.summary.add_labelled(chunk.form, chunk.label_form, rows, self.names)
            labelled[rows["row"]] = True
        for chunk in predictions if known.due else ():
            overdue = ~labelled[chunk.records["row"]] & (settings.deadlines(chunk.records) <= now)
            known.summary.add_overdue(chunk.form, _where(chunk.records, overdue), self.names)
        known.version, known.labelled, known.counters = part.version, labelled, known.counters + counters
        return True

    def _inside(self, piece: Piece, chunk: Chunk) -> Chunk:
        if self._settings.cut.step == self._stored.step:
            return chunk
        inside = self._settings.cut.of(chunk.records["time"]) == piece.pane
        return chunk._replace(records=chunk.records[inside], order=chunk.order[inside])

    def _loaded(self, piece: Piece) -> _Known | None:
        statement = "SELECT data FROM @summaries WHERE digest = ? AND part = ? AND pane = ? AND version <= ?"
        if not (
            data := self._store.scalar(
                statement, self._settings.digest, piece.part.part, piece.pane, piece.part.version
            )
        ):
            return None
        try:
            tree, summary = container.unpack(data), Summary(self._settings)
            summary.slots.restore(tree["groups"])
            labelled = np.unpackbits(tree["labelled"], count=tree["size"]).view(bool)
            return _Known(summary, tree["joined"], tree["due"], labelled, Counter(tree["counters"]))
        except (FormatError, KeyError, TypeError, ValueError):  # the rows are still there
            return None

    def _save(self, piece: Piece, known: _Known) -> None:
        """Whole, so that saving one twice does no harm; and only if its part has not been dropped meanwhile."""
        data = b""
        if piece.part.size >= LARGE:
            state = {"groups": known.summary.slots.dump(), "joined": known.version, "due": known.due}
            rows = {
                "labelled": np.packbits(known.labelled),
                "size": len(known.labelled),
                "counters": dict(known.counters),
            }
            data = container.pack(state | rows)
        changes = ", ".join(f"{name} = excluded.{name}" for name in ("version", *LABEL_COUNTERS, "data"))
        statement = (
            "INSERT INTO @summaries SELECT part, ?, ?, model, ?, ?, ?, ?, ? FROM @parts WHERE part = ? "
            f"ON CONFLICT (digest, part, pane) DO UPDATE SET {changes} WHERE excluded.version >= @summaries.version"
        )
        counters = (known.counters[name] for name in LABEL_COUNTERS)
        with contextlib.suppress(StorageError):  # a full disk need not stop a report
            self._store.query(
                statement, piece.pane, self._settings.digest, known.version, *counters, data, piece.part.part
            )


def _where(rows: Array, chosen: BoolArray) -> Array:
    return rows if chosen.all() else rows[chosen]
