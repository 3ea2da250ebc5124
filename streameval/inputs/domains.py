"""The values that an argument may hold."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, BoolArray
from streameval.jit import DTYPES, Kernel, helper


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


@dataclass(frozen=True, slots=True)
class Matrices:
    """Batches whose `y_pred` is (rows, width), which a reader is certain to take inside these domains."""

    width: int
    wide_truth: bool
    truth: Domain
    pred: Domain
    adds_up: float = 0.0  # unless 0, how close to 1 each row of `y_pred` must add up
    logits: bool = False  # a batch whose first row could be probabilities is not among them

    def __and__(self, other: "Matrices | None") -> "Matrices | None":
        if other is None or (self.width, self.wide_truth) != (other.width, other.wide_truth):
            return None
        adds_up = max(self.adds_up, other.adds_up)
        truth, pred = self.truth & other.truth, self.pred & other.pred
        return Matrices(self.width, self.wide_truth, truth, pred, adds_up, self.logits or other.logits)

    def fit(self, truth: Array, pred: Array) -> bool:
        shapes = pred.shape[1:] == (self.width,) and truth.shape == pred.shape[: 1 + self.wide_truth]
        return shapes and truth.dtype in DTYPES and pred.dtype.kind == "f" and pred.dtype in DTYPES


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
