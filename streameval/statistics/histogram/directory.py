"""Look-up tables from a score to the cell that may take it, all in one int32 array.

The *direct* tables hold the cells that fill their bins: one step for the key's binade and one for its bin, after which
the score is certain to lie in the cell. Ties and spikes are finer than that. They are in a *trie*, which only says
where to look: its answer is checked against the cell's ends.
"""

from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.jit import Kernel, helper
from streameval.statistics.histogram.grid import BINADE_SHIFT, HIGH, LOW, bit_length, key, neighbour

BLOCK = 256
SCRATCH = 5 * BLOCK  # the array starts with working space for one block of rows
TRIE = SCRATCH  # the trie's root entry
_NOWHERE = SCRATCH + 1  # a direct table with no cell
BINADES = SCRATCH + 2  # for each binade, the place of its direct table and the shift that picks a slot
_TABLES = BINADES + 4152
_MAX_ENTRIES = 1 << 21

EMPTY = np.empty(0, np.int32)


def build(cells: FloatArray, limits: FloatArray) -> Array:
    """The tables for the cells whose limit is above 0."""
    numbers = np.flatnonzero(limits[:, 0] + limits[:, 1] > 0)
    if not len(numbers):
        return EMPTY
    table = np.empty(min(_TABLES + 8200 + 16 * len(numbers), _MAX_ENTRIES), np.int32)
    table[BINADES:_TABLES], table[_TABLES:] = _NOWHERE << 6 | BINADE_SHIFT, -1
    table[_NOWHERE], table[TRIE] = -1, 0
    ends = np.empty((3, len(numbers)), np.int64)
    used, left = _build_direct(cells, numbers, ends, table)
    if left:
        table[used:] = 0
        used = _build_trie(numbers[:left], ends, np.empty((left, 3), np.int64), table, used)
    return table[:used].copy()


@helper
def look_up(table: Array, keys: IntArray, slots: Array, found: Array) -> int:
    """Find each key's cell in the direct tables, or -1. Returns how many were not found.

    Fetches have loops of their own, so that the arithmetic between them vectorises.
    """
    for i in range(len(keys)):
        slots[i] = table[np.uint64(BINADES + (keys[i] >> BINADE_SHIFT))]
    for i in range(len(keys)):
        slots[i] = (slots[i] >> 6) + ((keys[i] & (1 << BINADE_SHIFT) - 1) >> (slots[i] & 63))
    for i in range(len(keys)):
        found[i] = table[np.uint32(slots[i])]
    missing = 0
    for i in range(len(keys)):
        missing += found[i] < 0
    return missing


@helper
def walk(table: Array, keys: IntArray, slots: Array, found: Array) -> None:
    """Take the keys not yet found down the trie, until few have further to go.

    Its depth cannot be predicted, so all go a level at a time and nothing branches.
    """
    root = table[TRIE]
    for i in range(len(keys)):
        slots[i] = root
    while True:
        deeper = 0
        for i in range(len(keys)):
            fetched, entry, wanted = slots[i], found[i], keys[i]
            entry = fetched if entry < 0 else entry
            found[i], slots[i] = entry, trie_slot(np.int64(entry), wanted) & entry >> 31
            deeper += entry < 0
        if 16 * deeper <= len(keys):
            return
        for i in range(len(keys)):
            slots[i] = table[np.uint32(slots[i])]


@helper
def trie_slot(entry: Any, wanted: Any) -> Any:
    """A trie entry is a cell's number or, if negative, a table: its place, the log of its size, and its shift."""
    return (entry >> 10 & _MAX_ENTRIES - 1) + ((wanted >> (entry & 63)) & ((1 << (entry >> 6 & 15)) - 1))


@Kernel
def _build_direct(cells: FloatArray, numbers: IntArray, ends: IntArray, table: Array) -> tuple[int, int]:
    """Returns the entries used, and how many cells are left at the start of `numbers` and `ends` for the trie."""
    lows, highs, fills = ends[0], ends[1], ends[2]
    for i in range(len(numbers)):
        low, high = cells[numbers[i], LOW], cells[numbers[i], HIGH]
        lows[i], highs[i] = key(low), key(high)
        shift = bit_length(lows[i] ^ highs[i])
        full = key(neighbour(low, -1)) >> shift < lows[i] >> shift < key(neighbour(high, 1)) >> shift
        fills[i] = (
            shift
            if full and shift <= BINADE_SHIFT and (0.0 < low < high < np.inf or -np.inf < low < high < 0.0)
            else -1
        )
    used, left, i = _TABLES, 0, 0
    while i < len(numbers):
        binade, j, finest, full_cells = lows[i] >> BINADE_SHIFT, i, BINADE_SHIFT, 0
        while j < len(numbers) and lows[j] >> BINADE_SHIFT == binade:
            if fills[j] >= 0:
                finest, full_cells = min(finest, fills[j]), full_cells + 1
            j += 1
        shift = max(finest, BINADE_SHIFT - bit_length(4 * full_cells))
        size = 1 << BINADE_SHIFT - shift
        tabled = full_cells > 0 and used + size < len(table)
        if tabled:
            table[BINADES + binade] = used << 6 | shift
        for k in range(i, j):
            if tabled and fills[k] >= shift:
                first = used + (lows[k] >> shift & size - 1)
                for slot in range(first, first + (1 << fills[k] - shift)):
                    table[np.uint64(slot)] = numbers[k]
            else:
                numbers[left], lows[left], highs[left] = numbers[k], lows[k], highs[k]
                left += 1
        used, i = used + size * tabled, j
    return used, left


@Kernel
def _build_trie(numbers: IntArray, ends: IntArray, work: IntArray, table: Array, used: int) -> int:
    lows, highs = ends[0], ends[1]
    done, found = 0, 1
    work[0, 0], work[0, 1], work[0, 2] = 0, len(numbers), TRIE
    while done < found:
        i, j, parent = work[done, 0], work[done, 1], work[done, 2]
        low, high = lows[i], highs[j - 1]
        shift = max(bit_length(high - low) - min(bit_length(3 * (j - i) + 1024 * (done == 0)), 14), 0)
        bits = bit_length((high >> shift) - (low >> shift))
        mask = (1 << bits) - 1
        done += 1
        if used + mask >= len(table):
            continue
        table[parent] = -(1 << 31) | used << 10 | bits << 6 | shift
        while i < j:
            first, k = lows[i] >> shift, i + 1
            while k < j and lows[k] >> shift == first:
                k += 1
            for slot in range(first, (min(highs[k - 1], high) >> shift) + 1):
                table[np.uint64(used + (slot & mask))] = numbers[k - 1]
            if lows[k - 1] > lows[i] and found < len(work):
                work[found, 0], work[found, 1], work[found, 2] = i, k, used + (first & mask)
                found += 1
            i = k
        used += mask + 1
    return used
