"""The operating points that cells give, and how sensitive they are to the threshold."""

import sys
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import BoolArray, FloatArray
from streameval.jit import Kernel, helper
from streameval.statistics.histogram import nesting
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE, POSITIVE

_LARGEST = sys.float_info.max

# For float32, float16 and bfloat16: what drops the digits that it lacks, its smallest normal value, and its largest.
_NARROW = (
    (1.5 * 2.0**29, 2.0**-126, float(np.finfo(np.float32).max)),
    (1.5 * 2.0**42, 2.0**-14, 65504.0),
    (1.5 * 2.0**45, 2.0**-126, 2.0**128 - 2.0**120),
)


class Points(NamedTuple):
    """From flagging nothing to flagging everything: the weight of negatives and positives above each threshold."""

    fp: FloatArray
    tp: FloatArray
    thresholds: FloatArray
    below: FloatArray  # the ends of the threshold's gap
    above: FloatArray
    exact: BoolArray

    def take(self, positions: Any) -> "Points":
        return Points(*(values[positions] for values in self))


def points(cells: FloatArray, most_hidden: tuple[float, float, float] | None) -> Points:
    """A point for each gap that no cell spans, which is exact.

    A wide cell hides the gaps between the finer ones inside it. Where those hold more than `most_hidden` negatives,
    positives or both together, their gaps are points too, which are off by the wide cell's own weight at most.
    """
    exact = _at_gaps(cells)
    if most_hidden is None:
        return exact
    wide, _, inside = nesting.holders(cells)
    wide = wide[(np.column_stack([inside, inside.sum(axis=1)]) > most_hidden).any(axis=1)]
    if not len(wide):
        return exact
    cells = nesting.with_late_rows_placed(cells, among=wide)
    inner = _at_gaps(np.delete(cells, wide, axis=0))
    for low, high, negative, positive in cells[wide]:
        with np.errstate(all="ignore"):
            share = np.nan_to_num((high / 2 - inner.thresholds / 2) / (high / 2 - low / 2), nan=0.5).clip(0, 1)
        share = np.where(inner.thresholds < low, 1, np.where(inner.thresholds >= high, 0, share))
        inner.fp[:] += share * negative
        inner.tp[:] += share * positive
        inner.exact[(low <= inner.below) & (inner.above <= high)] = False
    both = Points._make(map(np.concatenate, zip(exact, inner.take(~inner.exact), strict=True)))
    both = both.take(np.argsort(-both.thresholds, kind="stable"))
    return both._replace(fp=np.maximum.accumulate(both.fp), tp=np.maximum.accumulate(both.tp))


def _at_gaps(cells: FloatArray) -> Points:
    out = np.empty((5, len(cells) + 1))
    count = _points[()](cells, np.empty(len(cells)), out)
    fp, tp, thresholds, below, above = out[:, :count]
    return Points(fp, tp, thresholds.copy(), below, above, np.ones(count, bool))


@Kernel
def _points(cells: FloatArray, reach: FloatArray, out: FloatArray) -> int:
    highest = -np.inf
    for i in range(len(cells)):
        reach[i] = highest  # of the cells before this one
        highest = max(highest, cells[i, HIGH])
    count, fp, tp = 1, 0.0, 0.0
    out[0, 0], out[1, 0], out[2, 0], out[3, 0], out[4, 0] = 0.0, 0.0, np.inf, highest, np.inf
    for i in range(len(cells) - 1, -1, -1):
        fp, tp = fp + cells[i, NEGATIVE], tp + cells[i, POSITIVE]
        if i == 0 or reach[i] < cells[i, LOW]:
            out[0, count], out[1, count], out[2, count] = fp, tp, _between(reach[i], cells[i, LOW]) if i else -np.inf
            out[3, count], out[4, count] = reach[i], cells[i, LOW]
            count += 1
    return count


@helper
def _between(lower: float, upper: float) -> Any:
    """A threshold that `upper` exceeds and `lower` does not, also after it is rounded to the scores' dtype."""
    middle = lower / 2 + upper / 2
    if lower == -np.inf:
        return 0.0 if upper == np.inf else max(upper - max(abs(upper), 1.0), -_LARGEST) if upper > -_LARGEST else lower
    if upper == np.inf:
        middle = min(lower + max(abs(lower), 1.0), _LARGEST)
    if _rounds_past(middle, lower, upper):
        middle = lower / 2 + middle / 2
        if _rounds_past(middle, lower, upper):
            return lower
    return max(middle, lower)


@helper
def _rounds_past(middle: float, lower: float, upper: float) -> bool:
    """Whether the scores could be float64, float32, float16 or bfloat16, and `middle` as that reaches `upper`."""
    past = middle >= upper
    for digits, smallest, largest in _NARROW:
        fits = abs(_rounded(lower, digits, smallest, largest) - lower) <= abs(lower) * 2.0**-26  # or is a bin's edge
        past |= fits & (_rounded(middle, digits, smallest, largest) >= upper)
    return past


@helper
def _rounded(value: float, digits: float, smallest: float, largest: float) -> Any:
    """numba has no narrow floats but float32. Adding a number whose last bit is theirs rounds in the same way."""
    power = np.int64(np.float64(value).view(np.int64) & (0x7FF << 52)).view(np.float64)
    rounder = max(power, smallest) * digits
    return (value + rounder) - rounder if abs(value) <= largest else value * np.inf


def steepest(scores: FloatArray, weights: FloatArray, delta: float) -> tuple[float, float]:
    """The largest share of the weight in any (t, t + delta], and such a t. The scores are sorted."""
    movable = np.isfinite(scores) & (weights > 0)
    if not movable.any():
        return 0.0, 0.0
    total, scores = weights.sum(), scores[movable]
    below = np.concatenate([[0], np.cumsum(weights[movable])])
    stops = np.maximum(np.searchsorted(scores, scores + delta), np.arange(1, len(scores) + 1))
    first = int(np.argmax(below[stops] - below[:-1]))
    stop = stops[first]
    threshold = (scores[stop - 1] - delta) / 2 + scores[first] / 2
    return min(float((below[stop] - below[first]) / total), 1.0), float(threshold)
