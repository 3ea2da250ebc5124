"""The grid: scores as ordered integers, whose leading bits name nested bins."""

from typing import Any

import numpy as np

from streameval.jit import helper

# A cell is a row of four floats. One whose ends are equal is exact: all its rows have that score.
LOW, HIGH, NEGATIVE, POSITIVE = range(4)

BINADE_SHIFT = 50
_BINADE = 1 << BINADE_SHIFT
_HALF = int(np.float64(0.5).view(np.int64)) >> 2
_INFINITY = int(np.float64(np.inf).view(np.int64)) >> 2

# The key of 0. Bin edges become thresholds, so this puts them just above round numbers, where no float32 lies.
_ZERO = (1 << 61) - (1 << 22)


@helper
def key(score: Any) -> Any:
    """A number from 0 to 2**63 that never falls as the score rises, and is as fine just below 1 as just above 0.

    It is the float's bit pattern, mirrored on [0.5, 1]. The mirror needs room, which the last two bits pay for.
    """
    x = np.float64(score)
    size = np.float64(abs(x)).view(np.int64) >> 2
    mirrored = 2 * _HALF - (np.float64(max(1.0 - x, 2.0**-54)).view(np.int64) >> 2)
    upper = mirrored if x <= 1.0 else size + 53 * _BINADE
    return _ZERO + (-size if x < 0.0 else size if x < 0.5 else upper)


@helper
def neighbour(score: float, direction: int) -> Any:
    """The next float up (1) or down (-1) from one that is finite and not 0."""
    return np.int64(np.float64(score).view(np.int64) + (direction if score > 0 else -direction)).view(np.float64)


@helper
def lowest_score(wanted: int) -> Any:
    """The lowest score with this key or a higher one, but for the far ends, where callers check what they get."""
    offset = wanted - _ZERO
    if offset <= 0:
        return -np.int64(min(-offset, _INFINITY - 1) << 2 | 3).view(np.float64)
    if _HALF < offset <= _HALF + 54 * _BINADE:
        score = 1.0 - np.int64((2 * _HALF - offset) << 2 | 3).view(np.float64)
        return score if key(score) >= wanted else neighbour(score, 1)
    return np.int64(min(offset if offset <= _HALF else offset - 53 * _BINADE, _INFINITY) << 2).view(np.float64)


@helper
def bit_length(value: int) -> Any:
    """`int.bit_length` for 0 <= value < 2**63."""
    leading = value & ~(value >> 1)  # without two ones in a row, rounding to a float cannot carry into the exponent
    return max((np.float64(leading).view(np.int64) >> 52) - 1022, 0)


@helper
def node(low: float, high: float) -> tuple[Any, Any]:
    """The first key and the depth of the smallest bin around a cell. Depth d spans 2**(d - 1) keys; 0 is one score."""
    first = key(low)
    if low == high:
        return first, 0
    shift = bit_length(first ^ key(high))
    return first >> shift << shift, shift + 1
