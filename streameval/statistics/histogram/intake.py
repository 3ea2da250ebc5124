"""Where a histogram's rows go first: into the cell that already covers their score, or else into a waiting room."""

from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.jit import Kernel, helper, reordered
from streameval.numerics import weight_at
from streameval.statistics.histogram.directory import BLOCK, SCRATCH, TRIE, look_up, trie_slot, walk
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE, key
from streameval.statistics.histogram.waiting import NEGATIVES, POSITIVES, SQUARES


@reordered
def _begin(truth: Array, pred: Array, weight: Any, cursor: FloatArray) -> bool:
    """Check a batch, and if it is valid count its positives' squared weights."""
    positives = negatives = missing = 0
    squares = 0.0
    for i in range(len(truth)):
        positives += truth[i] == 1
        negatives += truth[i] == 0
        missing += pred[i] != pred[i]
        if weight is not None:
            squares += weight_at(weight, i) * weight_at(weight, i) if truth[i] else 0.0
    if missing or positives + negatives < len(truth):
        return False
    cursor[SQUARES] += positives if weight is None else squares
    return True


@helper
def _wait(score: Any, actual: Any, w: float, waiting: FloatArray, front: Any, back: Any) -> tuple[Any, Any]:
    if w == 0.0:
        return front, back
    label = np.int64(actual)
    place = np.uint64(front + (back - front) * label)
    waiting[0, place] = np.float64(score) + 0.0  # -0.0 becomes 0.0
    if len(waiting) > 1:
        waiting[1, place] = w
    return front + 1 - label, back - label


@Kernel
def queue(truth: Array, pred: Array, weight: Any, start: int, waiting: FloatArray, cursor: FloatArray) -> int:
    """Put rows from `start` on in the waiting room until it is full. Returns where it stopped.

    A `start` of -1 begins a batch, which is checked first: if a row is bad, the result is -1 and nothing changes.
    `waiting` and `cursor` are those of a `Waiting`.
    """
    if start < 0 and not _begin(truth, pred, weight, cursor):
        return -1
    start, front, back = max(start, 0), np.int64(cursor[NEGATIVES]), waiting.shape[1] - 1 - np.int64(cursor[POSITIVES])
    while start < len(truth) and front <= back:
        i = np.uint64(start)
        front, back = _wait(pred[i], truth[i], weight_at(weight, start), waiting, front, back)
        start += 1
    cursor[NEGATIVES], cursor[POSITIVES] = front, waiting.shape[1] - 1 - back
    return start


@Kernel
def reserve(cells: FloatArray, limits: FloatArray, reserved: Array, most: float) -> None:
    """Give up the room that each class has reserved in each cell and not used, and reserve what is left, up to `most`.

    Reserved room is added to the cell's weight at once. A row without a weight then only counts down one integer.
    """
    flat = cells.reshape(cells.size)
    for i in range(len(cells)):
        for label in range(2):
            weight, place = np.uint64(4 * i + NEGATIVE + label), np.uint64(2 * i + 2 + label)
            held = flat[weight] - reserved[place]
            room = limits[i, label] - held
            reserved[place] = taken = np.int32(most if room > most else room if room > 0.0 else 0.0)
            flat[weight] = held + taken


@helper
def _use_reserved(reserved: Array, place: Any) -> bool:
    """`place` is 2 + 2 * cell + label. The first two entries stay 0, for rows that have no cell."""
    left = reserved[np.uint32(place)]
    if left == 0:
        return False
    reserved[np.uint32(place)] = left - 1
    return True


@helper
def _grow(flat: FloatArray, limits: FloatArray, place: Any, w: float) -> bool:
    """`place` is 4 * cell + field."""
    grown = flat[np.uint32(place)] + w
    if grown > limits[np.uint32(place) >> 2, np.uint32(place) & 1]:
        return False
    flat[np.uint32(place)] = grown
    return True


@Kernel
def absorb(
    truth: Array,
    pred: Array,
    weight: Any,
    start: int,
    waiting: FloatArray,
    cursor: FloatArray,
    cells: FloatArray,
    limits: FloatArray,
    table: Array,
    keys: Array,
    reserved: Array,
) -> int:
    """As `queue`, but a row joins the cell that covers its score instead, if its class's weight stays in the limit.

    `keys` is the start of `table` seen as int64: numba is slow to compile such a view.
    """
    if start < 0 and not _begin(truth, pred, weight, cursor):
        return -1
    start, front, back = max(start, 0), np.int64(cursor[NEGATIVES]), waiting.shape[1] - 1 - np.int64(cursor[POSITIVES])
    flat = cells.reshape(cells.size)
    rows, slots, found = table[2 * BLOCK : 3 * BLOCK], table[3 * BLOCK : 4 * BLOCK], table[4 * BLOCK : SCRATCH]
    while start < len(truth) and front <= back:
        stop = min(start + min(BLOCK, back - front + 1), len(truth))
        y, p, block, left = truth[start:stop], pred[start:stop], keys[: stop - start], 0
        for i in range(len(p)):
            block[i] = key(p[i])
        mixed = 8 * look_up(table, block, slots, found) > len(p)
        if mixed:  # telling the rows of the direct tables from the others would cost more than checking them all
            walk(table, block, slots, found)
        else:
            for i in range(len(p)):
                slots[i] = (2 * found[i] + 2 if weight is None else 4 * found[i] + NEGATIVE) + np.int32(y[i])
            for i in range(len(p)):
                if weight is None:
                    taken = _use_reserved(reserved, slots[i])
                else:
                    taken = slots[i] >= 0 and _grow(flat, limits, slots[i], weight_at(weight, start + i))
                if not taken:
                    rows[np.uint64(left)] = i
                    left += 1
        for k in range(len(p) if mixed else left):
            row: Any = np.uint32(k if mixed else rows[k])
            number, label, w = np.int64(found[row]), np.int64(y[row]), weight_at(weight, start + row)
            number = np.int64(table[TRIE]) if number < 0 and not mixed else number
            while number < 0:
                number = np.int64(table[np.uint64(trie_slot(number, block[row]))])
            if flat[np.uint64(4 * number + LOW)] <= np.float64(p[row]) <= flat[np.uint64(4 * number + HIGH)]:
                if weight is None and _use_reserved(reserved, 2 * number + 2 + label):
                    continue
                if _grow(flat, limits, 4 * number + NEGATIVE + label, w):
                    continue
            front, back = _wait(p[row], y[row], w, waiting, front, back)
        start = stop
    cursor[NEGATIVES], cursor[POSITIVES] = front, waiting.shape[1] - 1 - back
    return start
