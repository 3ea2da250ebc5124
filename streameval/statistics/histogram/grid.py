"""The grid: scores as ordered integers, whose leading bits name nested bins."""

from typing import Any

import numpy as np

from streameval.jit import helper

# A cell is a row of four floats. One whose ends are equal is exact: all its rows have that score.
LOW, HIGH, NEGATIVE, POSITIVE = range(4)

_HALF = int(np.float64(0.5).view(np.int64)) >> 2
_BINADE = 1 << 50
BINADE_SHIFT = 50


@helper
def key(score: Any) -> Any:
    """A number from 0 to 2**63 that never falls as the score rises, and is as fine just below 1 as just above 0.

    It is the float's bit pattern, mirrored on [0.5, 1]. The mirror needs room, which the last two bits pay for.
    """
    x = np.float64(score)
    size = np.float64(abs(x)).view(np.int64) >> 2
    mirrored = 2 * _HALF - (np.float64(max(1.0 - x, 2.0**-54)).view(np.int64) >> 2)
    upper = mirrored if x <= 1.0 else size + 53 * _BINADE
    return (1 << 61) + (-size if x < 0.0 else size if x < 0.5 else upper)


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
