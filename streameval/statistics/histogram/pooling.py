"""Make, join and pool lists of cells.

A list is sorted by the first key of each cell's bin, wider cells first. A pooled cell that shares its bin with finer
ones is stretched over them, so cells nest or lie apart and the list is sorted by their low ends too.
"""

import math
from collections.abc import Sequence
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

_PAST_THE_KEYS = (1 << 63) - 1
_GRID_SHARE = 1 / 4  # of max_bins, for bins of even width, which keep sparse regions apart in case scores drift there
_WEIGHT_SHARE = 0.45  # of max_bins, for full cells; real ones are two thirds full on average
_TOP = 1 / 8  # how much finer the top is: precision there turns on few rows
_KEEP = 2.0  # a bin that is pooled stays so up to this many times the cap, or chance alone would split half of them
_CLASS_ROOM = 2.0  # times a class's share of the weight, of that room
_ROOM = 3.0  # a cell takes each class's rows up to this many times the cap before it is looked at again


def tally(negatives: Array, positives: Array, negative_weights: Any, positive_weights: Any) -> FloatArray:
    """Exact cells from each class's sorted scores."""
    cells = np.empty((len(negatives) + len(positives), 4))
    return _trimmed(cells, _tally(negatives, positives, negative_weights, positive_weights, cells))


def _trimmed(cells: FloatArray, count: int) -> FloatArray:
    return cells[:count] if count > 0.9 * len(cells) else cells[:count].copy()


def is_exact(cells: FloatArray) -> bool:
    return bool((cells[:, LOW] == cells[:, HIGH]).all())


def join(first: FloatArray, second: FloatArray, most: int | None = None, max_bins: int = 0) -> FloatArray:
    """One list from two, in new memory, pooled to `max_bins` if it is longer than `most` or partly pooled."""
    size = len(first) + len(second)
    cells, starts, depths = np.empty((size, 4)), np.empty(size, np.int64), np.empty(size, np.uint8)
    count, pooled = _union(first, second, cells, starts, depths)
    if most is None or (count <= most and not pooled):
        return _trimmed(cells, count)

    cells, starts, depths = cells[:count], starts[:count], depths[:count]
    above, share, floor = _caps(cells, max_bins)
    splits = np.zeros(65, np.int64)
    _count_splits(starts, splits)
    occupied = 1 + np.cumsum(splits[::-1])[::-1][1:]  # bins in use at each shift
    widest = int(np.argmax(occupied <= max(max_bins * _GRID_SHARE, 1))) + 1
    out, (stack, around) = np.empty((min(count, max_bins), 4)), np.empty((2, 140, 3), np.int64)
    while (kept := _pool(cells, starts, depths, above, widest, share, floor, stack, around, out)) < 0:
        share *= 1.25
    return out[:kept].copy()


def join_all(lists: Sequence[FloatArray], max_bins: int) -> FloatArray:
    """One list from any number, for `join` to finish. It is pooled on the way only where it grows long."""
    if len(lists) <= 1:
        return lists[0] if lists else NO_CELLS
    first, second = join_all(lists[: len(lists) // 2], max_bins), join_all(lists[len(lists) // 2 :], max_bins)
    return join(first, second, max_bins if len(first) + len(second) > 4 * max_bins else None, max_bins)


def limits(cells: FloatArray, max_bins: int) -> FloatArray:
    """The weight that each cell may grow to in each class: any for an exact one, and none for one that holds others."""
    out = np.empty((len(cells), 2))
    if len(cells):
        _limits(cells, *_caps(cells, max_bins), out)
    return out


def _caps(cells: FloatArray, max_bins: int) -> tuple[FloatArray, float, float]:
    """What `_cap` needs: the weight from each cell upward, and the share and floor that fit `max_bins`."""
    above = np.empty(len(cells) + 1)
    positive = _sum_from_top(cells, above)
    total = float(above[0])
    floor = max(positive / 8, total * 1e-7)
    return above, (1 + _TOP * math.log1p(total / floor)) / (max_bins * _WEIGHT_SHARE) if floor else math.inf, floor


@helper
def _cap(total: float, above: float, share: float, floor: float) -> float:
    """The most that a pooled bin may weigh: a share of the total or, near the top, of the weight above it."""
    return share * min(total, (above + floor) / _TOP)


@Kernel
def _limits(cells: FloatArray, above: FloatArray, share: float, floor: float, out: FloatArray) -> None:
    positive = 0.0
    for i in range(len(cells)):
        positive += cells[i, POSITIVE]
    for i in range(len(cells)):
        holds_others = i + 1 < len(cells) and cells[i + 1, LOW] <= cells[i, HIGH]
        room = 0.0 if holds_others else _ROOM * _cap(above[0], above[i + 1], share, floor)
        for label in range(2):
            # A class that is rare, here and overall, gets less: the same weight would be a large share of it.
            here = cells[i, NEGATIVE + label] / (cells[i, NEGATIVE] + cells[i, POSITIVE])
            overall = positive / above[0] if label else 1.0 - positive / above[0]
            part = min(_CLASS_ROOM * max(here, overall), 1.0)
            out[i, label] = np.inf if cells[i, LOW] == cells[i, HIGH] else room * part if part > 0.0 else 0.0


@helper
def tally_into(negatives: Array, positives: Array, negative_weights: Any, positive_weights: Any, out: Array) -> int:
    flat, end = out.reshape(out.size), -4
    i = j = 0
    first: Any
    previous, negative, positive = np.nan, 0.0, 0.0
    for _ in range(len(negatives) + len(positives)):
        if i < len(negatives) and j < len(positives):
            # Which class comes next cannot be predicted, so nothing branches on it.
            a, b = negatives[np.uint64(i)], positives[np.uint64(j)]
            first, score = np.int64(a <= b), np.float64(min(a, b))
            more = weight_at(negative_weights, i) * first, weight_at(positive_weights, j) * (1 - first)
        elif i < len(negatives):
            first, score, more = 1, np.float64(negatives[i]), (weight_at(negative_weights, i), 0.0)
        else:
            first, score, more = 0, np.float64(positives[j]), (0.0, weight_at(positive_weights, j))
        if score == previous:
            negative, positive = negative + more[0], positive + more[1]
        else:
            end, negative, positive = end + 4, more[0], more[1]
        flat[np.uint64(end + LOW)] = flat[np.uint64(end + HIGH)] = previous = score
        flat[np.uint64(end + NEGATIVE)], flat[np.uint64(end + POSITIVE)] = negative, positive
        i, j = i + first, j + 1 - first
    return end // 4 + 1


_tally = Kernel(tally_into)


@helper
def _node_at(cells: FloatArray, i: int) -> tuple[Any, Any]:
    return node(cells[i, LOW], cells[i, HIGH]) if i < len(cells) else (_PAST_THE_KEYS, 0)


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
def _sum_from_top(cells: FloatArray, above: FloatArray) -> float:
    """Fills in the weight from each cell upward, and returns the positives' weight."""
    total = positive = above[len(cells)] = 0.0
    for i in range(len(cells) - 1, -1, -1):
        positive += cells[np.uint64(i), POSITIVE]
        total += cells[np.uint64(i), NEGATIVE] + cells[np.uint64(i), POSITIVE]
        above[np.uint64(i)] = total
    return positive


@Kernel
def _count_splits(starts: IntArray, splits: IntArray) -> None:
    """How many pairs of neighbours first differ in each bit."""
    later = starts[1:]
    for i in range(len(later)):
        splits[np.uint64(bit_length(starts[i] ^ later[i]))] += 1


@helper
def _stretched(low: float, high: float, start: Any, size: Any) -> tuple[float, float]:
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
    around: IntArray,
    out: FloatArray,
) -> int:
    """Halve bins until each is light and narrow enough to pool. Returns the number of cells, or -1 if too many.

    `stack` holds the runs of cells still to do, and `around` the wide cells written so far that hold the current run.
    """
    count, height, nested = 0, 1, 0
    stack[0, 0], stack[0, 1] = 0, len(cells)
    while height:
        height -= 1
        i, j = stack[height, 0], stack[height, 1]
        shift = bit_length(starts[i] ^ starts[j - 1])
        depth = max(np.int64(depths[i]), shift + 1)
        covered = depths[i] == depth  # the first cell spans this very bin
        cap = _cap(above[0], above[j], share, floor)
        light = not above[i] - above[j] > (cap * _KEEP if covered else cap)
        while nested and around[nested - 1, 1] <= i:
            nested -= 1
        # A bin has one pooled cell at most, and it comes before the bin's other cells.
        taken = (nested > 0 and around[nested - 1, 2] == depth) or (depth == 1 and i > 0 and starts[i - 1] == starts[i])
        whole = j - i == 1 or (light and not taken and (covered or depth <= widest))
        if whole or covered or shift == 0:
            if count == len(out):
                return -1
            low, high, negative, positive = cells[i, LOW], cells[i, HIGH], cells[i, NEGATIVE], cells[i, POSITIVE]
            for k in range(i + 1, j if whole else i):
                low, high = min(low, cells[k, LOW]), max(high, cells[k, HIGH])
                negative, positive = negative + cells[k, NEGATIVE], positive + cells[k, POSITIVE]
            if whole and depth <= BINADE_SHIFT + 1:
                low, high = _stretched(low, high, starts[i] >> depth - 1 << depth - 1, 1 << depth - 1)
            out[count, LOW], out[count, HIGH] = low, high
            out[count, NEGATIVE], out[count, POSITIVE] = negative, positive
            for k in range(nested):
                outer = out[around[k, 0]]
                outer[LOW], outer[HIGH] = min(outer[LOW], low), max(outer[HIGH], high)
            if covered and not whole:
                around[nested, 0], around[nested, 1], around[nested, 2] = count, j, depth
                nested += 1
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
