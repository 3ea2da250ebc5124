"""Make, join and pool lists of cells.

A list is sorted by the first key of each cell's bin, wider cells first. A pooled cell that shares its bin with finer
ones is stretched over them, so cells nest or lie apart and the list is sorted by their low ends too.
"""

import math
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.jit import Kernel, helper
from streameval.numerics import weight_at
from streameval.statistics.histogram.grid import (
    BINADE_SHIFT,
    HIGH,
    LOW,
    NEGATIVE,
    POSITIVE,
    bit_length,
    key,
    lowest_score,
    neighbour,
    node,
)

NO_CELLS = np.empty((0, 4))

_GRID_SHARE = (
    1 / 4
)  # of max_bins, for bins of even width; they keep sparse regions apart in case the scores drift there
_WEIGHT_SHARE = 0.45  # of max_bins, for full cells; real ones are two thirds full on average
_TOP = 1 / 8  # how much finer the top is: precision there turns on few rows
_KEEP = 2.0  # a bin that is pooled stays so up to this many times the cap, or chance alone would split half of them
_ROOM = 3.0  # a cell takes each class's rows up to this many times the cap before it is looked at again


def tally(negatives: Array, positives: Array, negative_weights: Any, positive_weights: Any) -> FloatArray:
    """Exact cells from each class's sorted scores."""
    cells = np.empty((len(negatives) + len(positives), 4))
    return _trimmed(cells, _tally(negatives, positives, negative_weights, positive_weights, cells))


def _trimmed(cells: FloatArray, count: int) -> FloatArray:
    return cells[:count] if count > 0.9 * len(cells) else cells[:count].copy()


def is_exact(cells: FloatArray) -> bool:
    return bool((cells[:, LOW] == cells[:, HIGH]).all())


def join(first: FloatArray, second: FloatArray, max_bins: int | None) -> tuple[FloatArray, Array | None]:
    """One list from two, in new memory. If it had to be pooled, also the weight that each cell may grow to."""
    size = len(first) + len(second)
    cells, starts, depths = np.empty((size, 4)), np.empty(size, np.int64), np.empty(size, np.uint8)
    count, pooled = _union(first, second, cells, starts, depths)
    if max_bins is None or (count <= max_bins and not pooled):
        return _trimmed(cells, count), None

    cells, starts, depths = cells[:count], starts[:count], depths[:count]
    above, splits = np.empty(count + 1), np.zeros(65, np.int64)
    positive = _survey(cells, starts, above, splits)
    occupied = 1 + np.cumsum(splits[::-1])[::-1][1:]  # bins in use at each shift
    widest = int(np.argmax(occupied <= max(max_bins * _GRID_SHARE, 1))) + 1

    # A bin may be pooled if it weighs at most `share` of the total, and near the top, of a multiple of the weight above.
    total = above[0]
    floor = max(positive / 8, total * 1e-7)
    share = (1 + _TOP * math.log1p(total / floor)) / (max_bins * _WEIGHT_SHARE) if floor > 0 else math.inf
    out, limits, stack = np.empty((max_bins, 4)), np.empty(max_bins), np.empty((140, 2), np.int64)
    while (kept := _pool(cells, starts, depths, above, widest, share, floor, stack, out, limits)) < 0:
        share *= 1.25
    return out[:kept].copy(), limits[:kept].copy()


@Kernel
def _tally(negatives: Array, positives: Array, negative_weights: Any, positive_weights: Any, out: FloatArray) -> int:
    i = j = count = 0
    last_negative, last_positive = len(negatives) - 1, len(positives) - 1
    previous, negative, positive = np.nan, 0.0, 0.0
    # Which class comes next cannot be predicted, so nothing in this loop branches on it.
    for _ in range(len(out)):
        a = negatives[np.uint64(i)] if i <= last_negative else np.nan
        b = positives[np.uint64(j)] if j <= last_positive else np.inf
        first = a <= b
        score = np.float64(min(b, a))
        same = score == previous
        count += not same
        negative = negative * same + (weight_at(negative_weights, i) if i <= last_negative else 0.0) * first
        positive = positive * same + (weight_at(positive_weights, j) if j <= last_positive else 0.0) * (not first)
        cell = out[np.uint64(count - 1)]
        cell[LOW], cell[HIGH], cell[NEGATIVE], cell[POSITIVE] = score, score, negative, positive
        i, j, previous = i + first, j + (not first), score
    return count


@helper
def _node_at(cells: FloatArray, i: int) -> tuple[Any, Any]:
    return node(cells[i, LOW], cells[i, HIGH]) if i < len(cells) else (np.iinfo(np.int64).max, 0)


@Kernel
def _union(a: FloatArray, b: FloatArray, out: FloatArray, starts: IntArray, depths: Array) -> tuple[int, bool]:
    i = j = count = 0
    pooled = False
    (a_start, a_depth), (b_start, b_depth) = _node_at(a, 0), _node_at(b, 0)
    for _ in range(len(out)):
        if a_start != b_start:
            first = a_start < b_start
        else:
            first = a_depth > b_depth if a_depth != b_depth else a[i, LOW] <= b[j, LOW]
        if first:
            cell, start, depth = a[i], a_start, a_depth
            i += 1
            a_start, a_depth = _node_at(a, i)
        else:
            cell, start, depth = b[j], b_start, b_depth
            j += 1
            b_start, b_depth = _node_at(b, j)
        last = out[count - 1]
        if count and starts[count - 1] == start and depths[count - 1] == depth and (depth or last[LOW] == cell[LOW]):
            last[LOW], last[HIGH] = min(last[LOW], cell[LOW]), max(last[HIGH], cell[HIGH])
            last[NEGATIVE] += cell[NEGATIVE]
            last[POSITIVE] += cell[POSITIVE]
        else:
            for field in range(4):
                out[count, field] = cell[field]
            starts[count], depths[count] = start, depth
            pooled |= depth > 0
            count += 1
    return count, pooled


@Kernel
def _survey(cells: FloatArray, starts: IntArray, above: FloatArray, splits: IntArray) -> float:
    """The weight from each cell upward, how many neighbours first differ in each bit, and the positives' weight."""
    total = positive = above[len(cells)] = 0.0
    for i in range(len(cells) - 1, -1, -1):
        positive += cells[i, POSITIVE]
        total += cells[i, NEGATIVE] + cells[i, POSITIVE]
        above[i] = total
        splits[bit_length(starts[i] ^ starts[max(i - 1, 0)])] += 1
    return positive


@helper
def _stretched(low: float, high: float, start: int, size: int) -> tuple[float, float]:
    """A cell's ends moved out to its bin's, so that it can take rows unchecked.

    Its edges become thresholds, so a cell is left alone where floats lie so sparsely that a score could hit one.
    """
    if high - low > abs(high) * 2.0**-24:
        first, last = lowest_score(start), neighbour(lowest_score(start + size), -1)
        if first <= low and high <= last and start <= key(first) and key(last) < start + size:
            return first, last
    return low, high


@Kernel
def _pool(
    cells: FloatArray,
    starts: IntArray,
    depths: Array,
    above: FloatArray,
    widest: int,
    share: float,
    floor: float,
    stack: IntArray,
    out: FloatArray,
    limits: FloatArray,
) -> int:
    """Halve bins until each is light and narrow enough to pool. Returns the number of cells, or -1 if too many."""
    count, height = 0, 1
    stack[0, 0], stack[0, 1] = 0, len(cells)
    while height:
        height -= 1
        i, j = stack[height, 0], stack[height, 1]
        shift = bit_length(starts[i] ^ starts[j - 1])
        depth = max(np.int64(depths[i]), shift + 1)
        covered = depths[i] == depth  # the first cell spans this very bin
        cap = share * min(above[0], (above[j] + floor) / _TOP)
        light = not above[i] - above[j] > (cap * _KEEP if covered else cap)
        whole = j - i == 1 or (light and (covered or depth <= widest))
        if whole or covered or shift == 0:
            if count == len(out):
                return -1
            low, high, negative, positive = cells[i, LOW], cells[i, HIGH], cells[i, NEGATIVE], cells[i, POSITIVE]
            for k in range(i + 1, j if whole or covered else i):
                low, high = min(low, cells[k, LOW]), max(high, cells[k, HIGH])
                negative += cells[k, NEGATIVE] * whole
                positive += cells[k, POSITIVE] * whole
            if whole and depth <= BINADE_SHIFT + 1:
                low, high = _stretched(low, high, starts[i] >> depth - 1 << depth - 1, 1 << depth - 1)
            out[count, LOW], out[count, HIGH], out[count, NEGATIVE], out[count, POSITIVE] = (
                low,
                high,
                negative,
                positive,
            )
            limits[count] = np.inf if low == high else cap * _ROOM if whole else 0.0
            count += 1
            if not whole:
                stack[height, 0] = i + 1
                height += 1
        else:
            middle, size, half = i, j - i, starts[j - 1] >> (shift - 1) << (shift - 1)
            while size > 1:
                step = size >> 1
                middle += step * (starts[np.uint64(middle + step)] < half)
                size -= step
            stack[height, 0], stack[height + 1, 0], stack[height + 1, 1] = middle + 1, i, middle + 1
            height += 2
    return count


@Kernel
def in_order(cells: FloatArray) -> bool:
    """Whether this is a list that `join` could have made, as the kernels take for granted."""
    for i in range(len(cells)):
        if not cells[i, LOW] <= cells[i, HIGH]:
            return False
        if i:
            before, (start, depth) = cells[i - 1], node(cells[i, LOW], cells[i, HIGH])
            earlier, wider = node(before[LOW], before[HIGH])
            if start == earlier and not (wider > depth or (wider == depth == 0 and before[LOW] < cells[i, LOW])):
                return False
            if start < earlier or cells[i, LOW] < before[LOW]:
                return False
    return True
