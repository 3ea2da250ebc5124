"""AUC, average precision and DeLong's variance from cells, and the certain bounds on the first two.

A result means nothing where a slot has no weight of a class that it divides by.
"""

import math
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.jit import Kernel, helper, reordered
from streameval.numerics import add_to, log1p
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE, POSITIVE
from streameval.statistics.histogram.nesting import with_late_rows_placed

_ROUNDING = 1e-12
_BLOCK = 2048


@reordered
def _block_totals(cells: FloatArray) -> tuple[float, float, bool]:
    flat = cells.reshape(cells.size)
    negative = positive = 0.0
    exact = True
    for i in range(len(cells)):
        negative += flat[4 * i + NEGATIVE]
        positive += flat[4 * i + POSITIVE]
        exact &= flat[4 * i + LOW] == flat[4 * i + HIGH]
    return negative, positive, exact


def totals(cells: FloatArray, starts: IntArray) -> tuple[FloatArray, FloatArray, bool]:
    """Each slot's weight of negatives and of positives, and whether every cell is exact."""
    negative, positive = np.empty(len(starts) - 1), np.empty(len(starts) - 1)
    return negative, positive, _totals[()](cells, starts, negative, positive)


@Kernel
def _totals(cells: FloatArray, starts: IntArray, negative: FloatArray, positive: FloatArray) -> bool:
    exact = True
    for k in range(len(negative)):
        negative[k] = positive[k] = 0.0
        for start in range(starts[k], starts[k + 1], _BLOCK):
            more, others, all_exact = _block_totals(cells[start : min(start + _BLOCK, starts[k + 1])])
            negative[k], positive[k], exact = negative[k] + more, positive[k] + others, exact and all_exact
    return exact


def apart(cells: FloatArray) -> FloatArray:
    """Cells that do not overlap: each wide one is spread evenly over its range, between the finer ones inside it."""
    out = np.empty((2 * len(cells), 4))
    return out[: _spread(with_late_rows_placed(cells), np.empty((len(cells), 3)), out)]


@Kernel
def auc(cells: Array, starts: IntArray, negative: Array, positive: Array, max_fpr: float, out: FloatArray) -> None:
    """Each slot's area under the ROC curve, with McClish's correction if it stops at `max_fpr`. Cells lie apart."""
    chance = max_fpr**2 / 2
    for k in range(len(out)):
        area = min(_roc_area(cells[starts[k] : starts[k + 1]], negative[k], positive[k], max_fpr), max_fpr)
        out[k] = area if max_fpr == 1 else (1 + (area - chance) / (max_fpr - chance)) / 2


@Kernel
def average_precision(cells: Array, starts: IntArray, positive: Array, positive_squares: float, out: Array) -> None:
    for k in range(len(out)):
        area = _precision_area(cells[starts[k] : starts[k + 1]], positive[k], positive_squares / positive[k])
        out[k] = min(area, 1.0)


@Kernel
def largest_gap(cells: Array, starts: IntArray, negative: Array, positive: Array, out: FloatArray) -> None:
    """Each slot's largest |TPR - FPR|."""
    for k in range(len(out)):
        fp = tp = gap = 0.0
        for i in range(starts[k], starts[k + 1]):
            fp, tp = fp + cells[np.uint64(i), NEGATIVE], tp + cells[np.uint64(i), POSITIVE]
            gap = max(gap, abs(fp / negative[k] - tp / positive[k]))
        out[k] = min(gap, 1.0)


def auc_bounds(cells: FloatArray, negative: float, positive: float, max_fpr: float) -> tuple[float, float]:
    """The AUC with every positive at its cell's low end and every negative at the high end, and the reverse."""
    ends, places = np.unique(cells[:, :NEGATIVE].ravel(), return_inverse=True)
    lows, highs = places[::2], places[1::2]

    def placed(negatives_at: IntArray, positives_at: IntArray) -> float:
        negatives = np.bincount(negatives_at, cells[:, NEGATIVE], len(ends))
        positives = np.bincount(positives_at, cells[:, POSITIVE], len(ends))
        exact, out = np.stack([ends, ends, negatives, positives], axis=1), np.empty(1)
        auc[()](exact, np.array((0, len(ends))), np.array((negative,)), np.array((positive,)), max_fpr, out)
        return float(out[0])

    return max(placed(highs, lows) - _ROUNDING, 0.0), min(placed(lows, highs) + _ROUNDING, 1.0)


def average_precision_bounds(cells: FloatArray, positive: float) -> tuple[float, float]:
    """From the weight that is certainly, and possibly, at or above each cell."""

    def at_or_above(ends: FloatArray, scores: FloatArray) -> Any:
        order = np.argsort(ends, kind="stable")
        sums = np.vstack([np.cumsum(cells[order[::-1], NEGATIVE:] / positive, axis=0)[::-1], [0, 0]])
        return sums[np.searchsorted(ends[order], scores)].T

    held = cells[cells[:, POSITIVE] / positive > 0]
    own, exact = held[:, POSITIVE] / positive, held[:, LOW] == held[:, HIGH]
    sure_fp, sure_tp = at_or_above(cells[:, LOW], held[:, HIGH])
    most_fp, most_tp = at_or_above(cells[:, HIGH], held[:, LOW])
    # At worst a pooled cell's positives come one by one after every negative that could precede them. At best they
    # tie, ahead of every negative that need not precede them.
    with np.errstate(all="ignore"):
        lost = np.where(most_fp > 0, most_fp * np.log1p(own / (sure_tp + most_fp)), 0)
        low = np.where(exact, own * sure_tp / (sure_tp + most_fp), np.maximum(own - lost, 0)).sum()
    high = own @ (most_tp / (most_tp + sure_fp))
    return max(float(low) - _ROUNDING, 0.0), min(float(high) + _ROUNDING, 1.0)


def delong_error(cells: FloatArray, negative: float, positive: float) -> float:
    """The standard error of the AUC of cells that lie apart."""
    variance = 0.0
    shares = cells[:, NEGATIVE] / negative, cells[:, POSITIVE] / positive
    for own, other, weight in ((*shares, negative), (*shares[::-1], positive)):
        placement = np.cumsum(other) - other / 2
        variance += float(own @ (placement - own @ placement) ** 2) / (weight - 1)
    return math.sqrt(variance)


@helper
def _emit(open_cells: FloatArray, depth: int, low: float, high: float, out: FloatArray, count: int) -> None:
    """One cell for the range from `low` to `high`, with its part of each open cell (end, negatives, positives)."""
    negative = positive = 0.0
    start = max(low, -1e307)
    for k in range(depth):
        rest = min(open_cells[k, 0], 1e307) - start
        share = min((min(high, 1e307) - start) / rest, 1.0) if rest > 0.0 and high < open_cells[k, 0] else 1.0
        share = max(share, 0.0)
        negative, positive = negative + open_cells[k, 1] * share, positive + open_cells[k, 2] * share
        open_cells[k, 1] *= 1.0 - share
        open_cells[k, 2] *= 1.0 - share
    out[count, LOW], out[count, HIGH], out[count, NEGATIVE], out[count, POSITIVE] = low, high, negative, positive


@Kernel
def _spread(cells: FloatArray, open_cells: FloatArray, out: FloatArray) -> int:
    count = depth = 0
    position = -np.inf
    for i in range(len(cells) + 1):
        start = cells[i, LOW] if i < len(cells) else np.inf
        while depth and (position < start or open_cells[depth - 1, 0] <= start):
            stop = min(open_cells[depth - 1, 0], start)
            _emit(open_cells, depth, position, stop, out, count)
            count, position = count + 1, stop
            depth -= open_cells[depth - 1, 0] <= stop
        if i < len(cells):
            position = start
            if start == cells[i, HIGH]:
                for field in range(4):
                    out[count, field] = cells[i, field]
                count += 1
            else:
                for field in range(3):
                    open_cells[depth, field] = cells[i, HIGH + field]
                depth += 1
    return count


@helper
def _unit(weight: float) -> Any:
    """The power of two that brings a weight near 1."""
    exponent: Any = min(max(np.float64(weight).view(np.int64) >> 52, 1), 2045)
    return np.int64((2046 - exponent) << 52).view(np.float64)


@helper
def _roc_area(cells: Array, negative: float, positive: float, max_fpr: float) -> float:
    # Dividing by a power of two is exact, so counts stay exact and huge or tiny weights neither overflow nor vanish.
    x_unit, y_unit = _unit(negative), _unit(positive)
    end = max_fpr * negative * x_unit if max_fpr < 1.0 else np.inf
    x = y = area = 0.0
    for stop in range(len(cells), 0, -_BLOCK):  # in blocks, which keeps the rounding of long sums small
        block, across, up, corner = cells[max(stop - _BLOCK, 0) : stop], 0.0, 0.0, 0.0
        for i in range(len(block) - 1, -1, -1):
            dx, dy = block[np.uint64(i), NEGATIVE] * x_unit, block[np.uint64(i), POSITIVE] * y_unit
            if across + dx > end - x:
                rest = end - x - across
                corner += rest * (up + dy * rest / dx / 2)
                return (area + corner + (end - x) * y) / (negative * x_unit * (positive * y_unit))  # type: ignore[no-any-return]
            corner += dx * (up + dy * 0.5)
            across, up = across + dx, up + dy
        x, y, area = x + across, y + up, area + (corner + across * y)
    return area / (x * y)


@helper
def _precision_area(cells: Array, positive: float, typical_weight: float) -> float:
    tp = tp_low = fp = fp_low = area = area_low = 0.0
    for i in range(len(cells) - 1, -1, -1):
        gain, loss = cells[i, POSITIVE], cells[i, NEGATIVE]
        hits, misses = tp + tp_low, fp + fp_low
        tp, tp_low = add_to(tp, tp_low, gain)
        fp, fp_low = add_to(fp, fp_low, loss)
        precision = (tp + tp_low) / ((tp + tp_low) + (fp + fp_low)) if tp > 0.0 else 0.0
        if cells[i, LOW] < cells[i, HIGH] and gain > 0.0:
            # Davis and Goadrich's integral. The step sum counts each positive whole in its own precision and the
            # integral counts half of it, so the other half is put in front.
            lead = min(typical_weight, gain) / 2
            ahead, width = hits + misses + lead, gain + loss
            if ahead > width * 1e-300:
                rate = gain / width
                precision = rate + (hits + lead - rate * ahead) / width * log1p(width / ahead)
        area, area_low = add_to(area, area_low, gain * precision)
    return (area + area_low) / positive
