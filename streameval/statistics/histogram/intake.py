"""Where a histogram's rows go first: into the cell that already covers their score, or else into a waiting room."""

from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.jit import Kernel, helper
from streameval.numerics import weight_at
from streameval.statistics.histogram.grid import BINADE_SHIFT, HIGH, LOW, NEGATIVE, POSITIVE, bit_length, key

# The directory is one int32 array: a trie over keys. A node is a header, then one slot for each bin in its range. A
# slot holds a cell's number, or the complement of another node's place. It only says where to look: a row joins a cell
# after its score was compared with the cell's ends.
_FIRST_LOW, _FIRST_HIGH, _SHIFT, _LAST, _HEADER = range(5)
_BLOCK = 256
_ROOT = _BLOCK * 2  # before it, scratch space for a block's keys

NO_DIRECTORY = np.empty(0, np.int32)
NO_LIMITS = np.empty(0)


def directory(cells: FloatArray, limits: FloatArray) -> Array:
    """Look-up tables for the cells that may take rows."""
    open_cells = np.flatnonzero(limits)
    if not len(open_cells):
        return NO_DIRECTORY
    table = np.empty(_ROOT + 4200 + 10 * len(open_cells), np.int32)
    ends, work = np.empty((2, len(open_cells)), np.int64), np.empty((len(open_cells), 3), np.int64)
    used = _build(cells, open_cells, ends, work, table)
    return table[: used + used % 2].copy()


@helper
def _bins(first: int, last: int, cells: int) -> Any:
    """The shift that cuts a range of keys into a few slots for each cell."""
    return max(bit_length(last - first) - bit_length(3 * cells), 0)


@Kernel
def _build(cells: FloatArray, numbers: IntArray, ends: IntArray, work: IntArray, table: Array) -> int:
    lows, highs = ends[0], ends[1]
    for i in range(len(numbers)):
        lows[i], highs[i] = key(cells[numbers[i], LOW]), key(cells[numbers[i], HIGH])
    used, done, found = _ROOT, 0, 1
    work[0, 0], work[0, 1], work[0, 2] = 0, len(numbers), 0
    while done < found:
        i, j, parent = work[done, 0], work[done, 1], work[done, 2]
        shift = _bins(lows[i], highs[j - 1], j - i) if done else BINADE_SHIFT
        done += 1
        first = lows[i] >> shift
        last = (highs[j - 1] >> shift) - first
        if used + _HEADER + last + 2 > len(table):
            continue
        table[parent] = ~used
        table[used + _FIRST_LOW], table[used + _FIRST_HIGH] = first & 0xFFFFFFFF, first >> 32
        table[used + _SHIFT], table[used + _LAST] = shift, last
        slots = table[used + _HEADER : used + _HEADER + last + 1]
        slots[:] = 0
        while i < j:
            slot, k = (lows[i] >> shift) - first, i + 1
            while k < j and (lows[k] >> shift) - first == slot:
                k += 1
            slots[slot : (highs[k - 1] >> shift) - first + 1] = numbers[k - 1]
            if lows[k - 1] > lows[i] and found < len(work):
                work[found, 0], work[found, 1], work[found, 2] = i, k, used + _HEADER + slot
                found += 1
            i = k
        used += _HEADER + last + 1
    return used


@helper
def _step(table: Array, place: Any, wanted: int) -> Any:
    at = np.uint64(place)
    first = (np.int64(table[at + np.uint64(_FIRST_HIGH)]) << 32) | np.int64(np.uint32(table[at]))
    slot = min(np.uint64((wanted >> table[at + np.uint64(_SHIFT)]) - first), np.uint64(table[at + np.uint64(_LAST)]))
    return np.int64(table[at + np.uint64(_HEADER) + slot])


@Kernel
def take(
    truth: Array,
    pred: Array,
    weight: Any,
    start: int,
    cells: FloatArray,
    limits: FloatArray,
    table: Array,
    waiting: FloatArray,
    cursor: FloatArray,
) -> int:
    """Take rows from `start` on until the waiting room is full, and return where it stopped; -1 if a row is bad.

    `waiting` has a row of scores, and one of weights if there are any. Negatives fill it from the front and positives
    from the back. `cursor` counts both, then holds the sum of the positives' squared weights.
    """
    if start == 0:
        valid = True
        for i in range(len(truth)):
            valid &= ((truth[i] == 0) | (truth[i] == 1)) & (pred[i] == pred[i])
        if not valid:
            return -1

    size = waiting.shape[1]
    front, back, squares = np.int64(cursor[0]), size - 1 - np.int64(cursor[1]), 0.0
    keys = table[:_ROOT].view(np.int64)
    while start < len(truth) and front <= back:
        stop = min(start + min(_BLOCK, back - front + 1), len(truth))
        y, p = truth[start:stop], pred[start:stop]
        if len(table):
            for i in range(len(p)):
                keys[i] = key(p[i])
            for i in range(len(p)):
                found = _step(table, _ROOT, keys[i])
                while found < 0:
                    found = _step(table, ~found, keys[i])
                keys[i] = found
        for i in range(len(p)):
            score, label, w = np.float64(p[i]), np.int64(y[i]), weight_at(weight, start + i)
            squares += w * w * label
            if len(table):
                number = np.uint64(keys[i])
                cell = cells[number]
                if (
                    (cell[LOW] <= score)
                    & (score <= cell[HIGH])
                    & (cell[NEGATIVE] + cell[POSITIVE] + w <= limits[number])
                ):
                    cell[np.uint64(NEGATIVE + label)] += w
                    continue
            if w > 0.0:
                place = np.uint64(front + (back - front) * label)
                waiting[0, place] = score + 0.0  # -0.0 becomes 0.0
                if len(waiting) > 1:
                    waiting[1, place] = w
                front, back = front + 1 - label, back - label
        start = stop
    cursor[0], cursor[1] = front, size - 1 - back
    cursor[2] += squares
    return start
