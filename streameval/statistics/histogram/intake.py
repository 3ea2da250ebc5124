"""Where a histogram's rows go first: into the cell that already covers their score, or else into a waiting room."""

from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.jit import Kernel, helper, reordered
from streameval.numerics import weight_at
from streameval.statistics.histogram.directory import BLOCK, SCRATCH, TRIE, direct_cell, trie_slot
from streameval.statistics.histogram.grid import HIGH, LOW, NEGATIVE, key


@reordered
def _survey(truth: Array, pred: Array, weight: Any) -> float:
    """The sum of the positives' squared weights, or -1 if a row is bad."""
    valid, squares = True, 0.0
    for i in range(len(truth)):
        actual, w = truth[i], weight_at(weight, i)
        valid &= ((actual == 0) | (actual == 1)) & (pred[i] == pred[i])
        squares += w * w if actual else 0.0
    return squares if valid else -1.0


@helper
def _wait(score: Any, actual: Any, w: float, waiting: FloatArray, front: int, back: int) -> tuple[Any, Any]:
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

    `waiting` has a row of scores, and one of weights if there are any. Negatives fill it from the front and positives
    from the back. `cursor` counts both, then holds the sum of the positives' squared weights.
    """
    squares = _survey(truth, pred, weight) if start < 0 else 0.0
    if squares < 0.0:
        return -1
    start, front, back = max(start, 0), np.int64(cursor[0]), waiting.shape[1] - 1 - np.int64(cursor[1])
    while start < len(truth) and front <= back:
        i = np.uint64(start)
        front, back = _wait(pred[i], truth[i], weight_at(weight, start), waiting, front, back)
        start += 1
    cursor[0], cursor[1], cursor[2] = front, waiting.shape[1] - 1 - back, cursor[2] + squares
    return start


@helper
def _grow(flat: FloatArray, limits: FloatArray, number: Any, actual: Any, w: float) -> bool:
    place = np.uint64(4 * number + NEGATIVE + np.int64(actual))
    grown = flat[place] + w
    if grown > limits[np.uint64(number)]:
        return False
    flat[place] = grown
    return True


@helper
def _walk(table: Array, keys: Array, slots: Array, found: Array) -> None:
    """Go down the trie a level at a time for all keys, since its depth cannot be predicted, until few go deeper."""
    root, deeper = np.int64(table[TRIE]), len(keys)
    for i in range(len(keys)):
        found[i], slots[i] = root, trie_slot(root, keys[i]) & root >> 63
    while 16 * deeper > len(keys):
        for i in range(len(keys)):
            slots[i] = table[np.uint32(slots[i])]
        deeper = 0
        for i in range(len(keys)):
            fetched, entry, wanted = slots[i], found[i], keys[i]
            entry = fetched if entry < 0 else entry
            found[i], slots[i] = entry, trie_slot(np.int64(entry), wanted) & entry >> 31
            deeper += entry < 0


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
) -> int:
    """As `queue`, but a row joins the cell that covers its score instead, if its class's weight stays in the limit."""
    squares = _survey(truth, pred, weight) if start < 0 else 0.0
    if squares < 0.0:
        return -1
    start, front, back = max(start, 0), np.int64(cursor[0]), waiting.shape[1] - 1 - np.int64(cursor[1])
    flat, keys = cells.reshape(cells.size), table[: 2 * BLOCK].view(np.int64)
    rows, slots, found = table[2 * BLOCK : 3 * BLOCK], table[3 * BLOCK : 4 * BLOCK], table[4 * BLOCK : SCRATCH]
    while start < len(truth) and front <= back:
        stop = min(start + min(BLOCK, back - front + 1), len(truth))
        y, p, left = truth[start:stop], pred[start:stop], 0
        for i in range(len(p)):
            keys[i] = key(p[i])
        for i in range(len(p)):
            number = direct_cell(table, keys[i])
            if number < 0 or not _grow(flat, limits, number, y[i], weight_at(weight, start + i)):
                rows[np.uint64(left)], keys[np.uint64(left)] = i, keys[i]
                left += 1
        if left > 16:
            _walk(table, keys[:left], slots, found)
        for k in range(left):
            i, number = np.uint32(rows[k]), np.int64(found[k] if left > 16 else table[TRIE])
            while number < 0:
                number = np.int64(table[np.uint64(trie_slot(number, keys[k]))])
            w = weight_at(weight, start + i)
            inside = flat[np.uint64(4 * number + LOW)] <= np.float64(p[i]) <= flat[np.uint64(4 * number + HIGH)]
            if not (inside and _grow(flat, limits, number, y[i], w)):
                front, back = _wait(p[i], y[i], w, waiting, front, back)
        start = stop
    cursor[0], cursor[1], cursor[2] = front, waiting.shape[1] - 1 - back, cursor[2] + squares
    return start
