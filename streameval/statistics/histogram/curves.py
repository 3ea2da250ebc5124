"""The operating points that cells prove, and how sensitive they are to the threshold."""

from typing import NamedTuple

import numpy as np

from streameval.aliases import FloatArray
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE


class Points(NamedTuple):
    """From flagging nothing to flagging everything: the weight of negatives and positives above each threshold."""

    fp: FloatArray
    tp: FloatArray
    thresholds: FloatArray


def points(cells: FloatArray) -> Points:
    """A point for each gap that no cell spans."""
    reach = np.maximum.accumulate(cells[:-1, HIGH])
    gaps = np.flatnonzero(reach < cells[1:, LOW])[::-1]
    fp, tp = np.zeros((2, len(gaps) + 2))
    taken = np.append(len(cells) - 2 - gaps, len(cells) - 1)
    fp[1:], tp[1:] = (np.cumsum(weights[::-1])[taken] for weights in cells[:, NEGATIVE:].T)
    return Points(fp, tp, np.concatenate([[np.inf], between(reach[gaps], cells[gaps + 1, LOW]), [-np.inf]]))


def between(lower: FloatArray, upper: FloatArray) -> FloatArray:
    """Thresholds that `upper` exceeds and `lower` does not, also after NumPy rounds them to the scores' dtype."""
    with np.errstate(all="ignore"):
        middle = lower / 2 + upper / 2
        if not np.isfinite(middle[:1]).all() or not np.isfinite(middle[-1:]).all():  # only the ends can be infinite
            below, above = upper - np.maximum(abs(upper), 1), lower + np.maximum(abs(lower), 1)
            middle = np.nan_to_num(np.where(np.isinf(lower), below, np.where(np.isinf(upper), above, middle)))
        rounds_up = (middle >= upper) | (middle.astype(np.float32) == upper)
        suspects = np.flatnonzero(upper - lower <= np.maximum(abs(upper) / 512, 2.0**-24))
        suspects = suspects[upper[suspects].view(np.int64) << 22 == 0]  # float16 has ten bits; casting to it is slow
        rounds_up[suspects] |= middle[suspects].astype(np.float16) == upper[suspects]
    middle[rounds_up] = np.nextafter(middle[rounds_up], -np.inf)
    return np.maximum(middle, lower)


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
