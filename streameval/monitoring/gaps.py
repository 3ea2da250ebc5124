"""The runs of stored panes whose rows were dropped. A window that overlaps one is not whole, and is not reported."""

from streameval.compose.window import Panes
from streameval.monitoring.store import Store

EARLIEST = -(1 << 62)


def window(cut: Panes, stored: Panes, last: int) -> tuple[int, int]:
    """The first and last stored pane of the window that ends with this pane of `cut`."""
    if cut.step == stored.step:
        return last - cut.count + 1, last
    return stored.at((last - cut.count + 1) * cut.step), stored.at((last + 1) * cut.step - 0.001)


def overlaps(store: Store, first: int, last: int) -> bool:
    return bool(store.query("SELECT 1 FROM @gaps WHERE low <= ? AND high >= ? LIMIT 1", last, first))


def add(store: Store, pane: int) -> None:
    """In a transaction. The run reaches back to the last pane that still has rows, if it meets another on the way."""
    before = store.scalar("SELECT max(pane) FROM @parts WHERE pane < ?", pane)
    start = EARLIEST if before is None else before + 1
    met = store.query("DELETE FROM @gaps WHERE low <= ? AND high >= ? RETURNING low, high", pane, start)
    ends = [EARLIEST if before is None else pane, pane, *(end for run in met for end in run)]
    store.query("INSERT INTO @gaps VALUES (?, ?)", min(ends), max(ends))


def fill(store: Store, first: int, last: int) -> None:
    """In a transaction: these panes are being logged again, as after `keep` has grown."""
    for low, high in store.query("DELETE FROM @gaps WHERE low <= ? AND high >= ? RETURNING low, high", last, first):
        for rest in (low, first - 1), (last + 1, high):
            if rest[0] <= rest[1]:
                store.query("INSERT INTO @gaps VALUES (?, ?)", *rest)
