"""Wide cells that hold finer ones, as they do once scores crowd into a range that was already pooled."""

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE

_SWAMPED = 8  # times its own weight, inside a wide cell
_NOTICEABLE = 0.002  # of the total weight
_NEIGHBOURS = 6  # on each side


def holders(cells: FloatArray) -> tuple[Array, Array, FloatArray]:
    """The cells that hold others, where those end in the list, and their negative and positive weight."""
    wide = np.flatnonzero(cells[1:, LOW] <= cells[:-1, HIGH])
    if not len(wide):
        return wide, wide, np.empty((0, 2))
    stops, sums = np.searchsorted(cells[:, LOW], cells[wide, HIGH], "right"), np.cumsum(cells[:, NEGATIVE:], axis=0)
    return wide, stops, sums[stops - 1] - sums[wide]


def with_late_rows_placed(cells: FloatArray, among: Array | None = None) -> FloatArray:
    """The cells, with the rows that a wide one took when the crowd came moved to the finer ones, for an estimate.

    A cell takes rows until it is full, and only then do finer cells form inside it. So what it holds beyond the density
    of its neighbours came with their rows, and lies where those do, not evenly across it.
    """
    wide, stops, inside = holders(cells)
    if not len(wide):
        return cells
    least = np.maximum(_SWAMPED * cells[wide, NEGATIVE:].sum(axis=1), _NOTICEABLE * cells[:, NEGATIVE:].sum())
    swamped = (inside.sum(axis=1) > least) & (True if among is None else np.isin(wide, among))
    if not swamped.any():
        return cells
    placed, size = cells.copy(), len(cells) + 1
    depths = np.cumsum(np.bincount(wide + 1, minlength=size) - np.bincount(stops, minlength=size))[:-1]
    leaf_depths = depths.copy()
    leaf_depths[wide] = -1
    for i, stop in zip(wide[swamped].tolist(), stops[swamped].tolist(), strict=True):
        own, finer = placed[i, NEGATIVE:], placed[i + 1 : stop, NEGATIVE:]
        beside = np.flatnonzero(leaf_depths == depths[i])
        here = np.searchsorted(beside, i)
        sides = cells[beside[max(here - _NEIGHBOURS, 0) : here]], cells[beside[here : here + _NEIGHBOURS]]
        totals = finer.sum(axis=0)
        late = np.maximum(own - _usual_weight(cells[i], sides), 0) * (totals > 0)
        finer += finer / np.where(totals > 0, totals, 1) * late
        own -= late
    return placed


def _usual_weight(cell: FloatArray, sides: tuple[FloatArray, FloatArray]) -> FloatArray:
    """What a cell would hold of each class at the density beside it. A side that the crowd reached is left out."""
    with np.errstate(all="ignore"):
        scaled = [
            side[:, NEGATIVE:].sum(axis=0) * ((cell[HIGH] - cell[LOW]) / (side[-1, HIGH] - side[0, LOW]))
            for side in sides
            if len(side) > 1
        ]
    found = np.nan_to_num(scaled or [np.zeros(2)], posinf=1e300).clip(0, 1e300)
    totals = found.sum(axis=1)
    return np.asarray(found[totals <= 2 * totals.min()].mean(axis=0))
