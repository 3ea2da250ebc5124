"""The operating points that cells prove, and how sensitive they are to the threshold."""

import sys
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import FloatArray
from streameval.jit import Kernel, helper
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE, POSITIVE

_LARGEST = sys.float_info.max


class Points(NamedTuple):
    """From flagging nothing to flagging everything: the weight of negatives and positives above each threshold."""

    fp: FloatArray
    tp: FloatArray
    thresholds: FloatArray


def points(cells: FloatArray) -> Points:
    """A point for each gap that no cell spans."""
    out = np.empty((3, len(cells) + 1))
    count = _points[()](cells, np.empty(len(cells)), out)
    return Points(out[0, :count], out[1, :count], out[2, :count].copy())


@Kernel
def _points(cells: FloatArray, reach: FloatArray, out: FloatArray) -> int:
    highest = -np.inf
    for i in range(len(cells)):
        reach[i] = highest  # of the cells before this one
        highest = max(highest, cells[i, HIGH])
    count, fp, tp = 1, 0.0, 0.0
    out[0, 0], out[1, 0], out[2, 0] = 0.0, 0.0, np.inf
    for i in range(len(cells) - 1, -1, -1):
        fp, tp = fp + cells[i, NEGATIVE], tp + cells[i, POSITIVE]
        if i == 0 or reach[i] < cells[i, LOW]:
            out[0, count], out[1, count], out[2, count] = fp, tp, _between(reach[i], cells[i, LOW]) if i else -np.inf
            count += 1
    return count


@helper
def _between(lower: float, upper: float) -> Any:
    """A threshold that `upper` exceeds and `lower` does not, also after NumPy rounds it to the scores' dtype."""
    middle = lower / 2 + upper / 2
    if lower == -np.inf:
        middle = 0.0 if upper == np.inf else max(upper - max(abs(upper), 1.0), -_LARGEST)
    elif upper == np.inf:
        middle = min(lower + max(abs(lower), 1.0), _LARGEST)
    if middle >= upper or np.float32(middle) == upper or _as_float16(middle) == upper:
        middle = np.nextafter(middle, -np.inf)
    return max(middle, lower)


@helper
def _as_float16(value: float) -> Any:
    """numba has no float16. Adding a number whose last bit is a float16's rounds in the same way."""
    power = np.int64(np.float64(value).view(np.int64) & (0x7FF << 52)).view(np.float64)
    rounder = max(power, 2.0**-14) * (1.5 * 2.0**42)
    return (value + rounder) - rounder if abs(value) < 65520 else np.nan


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
