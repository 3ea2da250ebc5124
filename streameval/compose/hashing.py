"""The kernels behind `Keys`: open addressing with linear probing, and the order of keys."""

from typing import Any

import numpy as np

from streameval.aliases import Array, IntArray
from streameval.jit import Kernel, helper, prefetch

_TAG, _NUMBER = 0, 1
_GOLDEN, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_AHEAD, _BLOCK = 32, 128  # rows
_CACHED = 1 << 15  # entries


@helper
def _shift(table: IntArray) -> Any:
    return np.uint64(64 - ((np.float64(len(table)).view(np.int64) >> 52) - 1023))


@helper
def _home(tag: Any, shift: Any) -> Any:
    """Where a tag is looked for first. Consecutive ones spread evenly."""
    bits = np.uint64(tag)
    return ((bits ^ bits >> np.uint64(29)) * _GOLDEN) >> shift


@Kernel
def rehash(old: IntArray, size: int, table: IntArray) -> None:
    """Enter the first `size` keys in an empty table."""
    shift, mask = _shift(table), np.uint64(len(table) - 1)
    for i in range(len(old)):
        if 0 < old[i, _NUMBER] <= size:
            place = _home(old[i, _TAG], shift)
            while table[place, _NUMBER]:
                place = (place + np.uint64(1)) & mask
            table[place, _TAG], table[place, _NUMBER] = old[i, _TAG], old[i, _NUMBER]


@Kernel
def find_integers(
    keys: IntArray, done: int, table: IntArray, values: IntArray, size: int, most: int, numbers: IntArray
) -> tuple[int, int]:
    """Number the keys from `done` on, until there would be more than `most`. Returns where it stopped, and `size`."""
    shift, mask = _shift(table), np.uint64(len(table) - 1)
    for i in range(done, len(keys)):
        key = keys[np.uint64(i)]
        if len(table) > _CACHED and i + _AHEAD < len(keys):
            prefetch(table, _home(keys[np.uint64(i + _AHEAD)], shift))
        place = _home(key, shift)
        while table[place, _TAG] != key and table[place, _NUMBER]:
            place = (place + np.uint64(1)) & mask
        if not table[place, _NUMBER]:
            if size >= min(most, len(values)):
                return i, size
            values[size], size = key, size + 1
            table[place, _TAG], table[place, _NUMBER] = key, size
        numbers[np.uint64(i)] = table[place, _NUMBER] - 1
    return len(keys), size


@helper
def _word(data: Array, start: Any, stop: Any) -> Any:
    """Up to eight bytes, the first in the lowest place, and 0 past `stop`."""
    word = np.uint64(0)
    if start + 8 <= len(data):
        for k in range(8):  # the compiler makes one load of this
            word |= np.uint64(data[np.uint64(start + k)]) << np.uint64(8 * k)
        return word if stop - start >= 8 else word & ((np.uint64(1) << np.uint64(8 * (stop - start))) - np.uint64(1))
    for k in range(stop - start):
        word |= np.uint64(data[np.uint64(start + k)]) << np.uint64(8 * k)
    return word


@helper
def _text_tag(data: Array, start: Any, stop: Any) -> Any:
    """A text of up to seven bytes with its length. A longer one has a hash, which is negative."""
    if stop - start < 8:
        return np.int64(_word(data, start, stop)) | (stop - start) << 56
    mixed = np.uint64(stop - start)
    while start < stop:
        mixed = (mixed ^ _word(data, start, stop)) * _MIXER
        mixed, start = mixed ^ mixed >> np.uint64(32), start + 8
    return np.int64(mixed | np.uint64(1 << 63))


@helper
def _same_text(data: Array, start: Any, stop: Any, other: Array, offsets: IntArray, number: Any) -> bool:
    first, last = offsets[np.uint64(number)], offsets[np.uint64(number + 1)]
    same = stop - start == last - first
    while same and start < stop:
        same, start, first = _word(data, start, stop) == _word(other, first, last), start + 8, first + 8
    return bool(same)


@Kernel
def find_texts(
    offsets: Array,
    data: Array,
    codes: IntArray,
    done: int,
    table: IntArray,
    own_offsets: IntArray,
    own_data: Array,
    size: int,
    most: int,
    numbers: IntArray,
) -> tuple[int, int]:
    """As `find_integers`. It also stops where `own_data` has no room for a new text."""
    shift, mask, large = _shift(table), np.uint64(len(table) - 1), len(table) > _CACHED
    for first in range(done, len(codes), _BLOCK):
        block, found = codes[first : first + _BLOCK], numbers[first : first + _BLOCK]
        # Each step's fetches from memory are started for a whole block, so that the waits overlap.
        if block[-1] - block[0] != len(block) - 1:
            for i in range(len(block)):
                prefetch(offsets, block[i])
            for i in range(len(block)):
                prefetch(data, offsets[np.uint64(block[i])])
        for i in range(len(block)):
            found[i] = _text_tag(
                data, np.int64(offsets[np.uint64(block[i])]), np.int64(offsets[np.uint64(block[i] + 1)])
            )
            if large:
                prefetch(table, _home(found[i], shift))
        for i in range(len(block) * large):
            prefetch(own_offsets, table[_home(found[i], shift), _NUMBER])
        for i in range(len(block) * large):
            prefetch(own_data, own_offsets[np.uint64(max(table[_home(found[i], shift), _NUMBER] - 1, 0))])
        for i in range(len(block)):
            tag, place = found[i], _home(found[i], shift)
            start, stop = np.int64(offsets[np.uint64(block[i])]), np.int64(offsets[np.uint64(block[i] + 1)])
            number = table[place, _NUMBER]
            while number and not (
                table[place, _TAG] == tag
                and (tag >= 0 or _same_text(data, start, stop, own_data, own_offsets, number - 1))
            ):
                place = (place + np.uint64(1)) & mask
                number = table[place, _NUMBER]
            if not number:
                used = own_offsets[size]
                if size >= min(most, len(own_offsets) - 1) or used + stop - start + 8 > len(own_data):
                    return first + i, size
                for k in range(stop - start):
                    own_data[np.uint64(used + k)] = data[np.uint64(start + k)]
                number = size = size + 1
                own_offsets[size], table[place, _TAG], table[place, _NUMBER] = used + stop - start, tag, size
            found[i] = number - 1
    return len(codes), size


def integer_order(values: Array) -> IntArray:
    """`argsort` of distinct integers. Where each and its position fit one number, sorting those is far faster."""
    bits = len(values).bit_length()
    if len(values) < 1000 or (int(values.max()) - int(values.min())) >> (63 - bits):
        return values.argsort()
    packed = (values - values.min()).astype(np.int64, copy=False) << bits | np.arange(len(values))
    packed.sort()
    return np.asarray(packed & (1 << bits) - 1)


def text_order(offsets: IntArray, data: Array) -> IntArray:
    """Distinct texts in the order of their bytes, which in UTF-8 is Python's. Ties go on to their next seven bytes."""
    order = tied = np.arange(len(offsets) - 1)
    runs, depth, order = np.zeros(len(tied), np.int64), 0, order.copy()
    while len(tied) > 1:
        words = np.empty(len(tied), np.uint64)
        if (skipped := _leading_words[()](offsets, data, order[tied], depth, words)) > 0:
            depth += skipped
            continue
        within = words.argsort() if runs[0] == runs[-1] else np.lexsort((words, runs))
        order[tied], words = order[tied[within]], words[within]
        same = (words[1:] == words[:-1]) & (runs[1:] == runs[:-1])
        still = np.append(same, False) | np.append(False, same)
        tied, runs, depth = tied[still], np.cumsum(np.append(True, ~same))[still], depth + 7
    return order


@Kernel
def _leading_words(offsets: IntArray, data: Array, texts: IntArray, depth: int, words: Array) -> int:
    """Seven bytes from `depth` on, then how many there were, as a number. Returns how many bytes all have in common."""
    differ, shortest = np.uint64(0), 7
    for i in range(len(texts)):
        start, word = offsets[texts[i]] + depth, np.uint64(0)
        length = min(max(offsets[texts[i] + 1] - start, 0), 7)
        for k in range(length):
            word |= np.uint64(data[start + k]) << np.uint64(56 - 8 * k)
        words[i], shortest = word | np.uint64(length), min(shortest, length)
        differ |= words[i] ^ words[0]
    common = 0
    while common < shortest and not differ >> np.uint64(56 - 8 * common):
        common += 1
    return common
