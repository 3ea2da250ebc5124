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
def all_inside(values: Array, low: float, high: float, whole: bool) -> bool:
    inside = True
    for i in range(len(values)):
        value = np.float64(values[i])
        inside &= (value >= low) & (value <= high) & ((not whole) | (np.floor(value) == value))
    return inside


@Kernel
def _holds(values: Array, low: float, high: float, whole: bool) -> int:
    return 1 if all_inside(values, low, high, whole) else -1


@helper
def inside_limits(truth: Array, pred: Array, limits: Any) -> bool:
    """Whether both vectors are inside the domains of `pair_limits`."""
    first = all_inside(truth, limits[0], limits[1], limits[2] > 0)
    return first and all_inside(pred, limits[3], limits[4], limits[5] > 0)


@Kernel
def pair_inside(truth: Array, pred: Array, limits: Any) -> int:
    return 1 if inside_limits(truth, pred, limits) else -1


def pair_limits(truth: Domain, pred: Domain) -> Array:
    return np.array([truth.low, truth.high, truth.whole, pred.low, pred.high, pred.whole], dtype=np.float64)
