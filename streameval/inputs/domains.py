"""The values that an argument may hold."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, BoolArray
from streameval.jit import Kernel, helper


@dataclass(frozen=True, slots=True)
class Domain:
    """A closed interval, perhaps of whole numbers only. NaN is in none."""

    low: float
    high: float
    whole: bool = False

    def __and__(self, other: "Domain") -> "Domain":
        return Domain(max(self.low, other.low), min(self.high, other.high), self.whole or other.whole)

    def holds(self, values: Array) -> bool:
        """Whether every value of a contiguous array is inside."""
        if self is ANY and values.dtype.kind != "f":
            return True
        flat = values if values.ndim == 1 else values.ravel()
        return bool(_holds[flat.dtype,](flat, self.low, self.high, self.whole) > 0)

    def outside(self, values: Array) -> BoolArray:
        wide = values.astype(np.float64)
        inside: BoolArray = (wide >= self.low) & (wide <= self.high)
        return ~(inside & (np.floor(wide) == wide) if self.whole else inside)


ANY = Domain(-math.inf, math.inf)
FINITE = Domain(-sys.float_info.max, sys.float_info.max)
NOT_NEGATIVE = Domain(0.0, sys.float_info.max)
PROBABILITY = Domain(0.0, 1.0)
ZERO_OR_ONE = Domain(0.0, 1.0, whole=True)


@helper
def inside(value: Any, low: float, high: float, whole: bool) -> Any:
    """Pass a constant for `whole`, so that the loop around it vectorises."""
    wide = np.float64(value)
    return (wide >= low) & (wide <= high) & ((not whole) | (np.floor(wide) == wide))


@helper
def all_inside(values: Array, low: float, high: float, whole: bool) -> bool:
    outside = 0
    if whole:
        for i in range(len(values)):
            outside += not inside(values[i], low, high, True)
    else:
        for i in range(len(values)):
            outside += not inside(values[i], low, high, False)
    return outside == 0


@Kernel
def _holds(values: Array, low: float, high: float, whole: bool) -> int:
    return 1 if all_inside(values, low, high, whole) else -1
