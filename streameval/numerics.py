"""Arithmetic for kernels: compensated sums, and exp and log in a form that vectorises.

Without Intel's SVML, numba calls the C library's exp and log one value at a time. These are within 2 ulp of it.
"""

import math
from typing import Any

import numpy as np

from streameval.jit import Kernel, fused, helper

_LN2_HIGH = 0.6931471803691238  # its last 21 bits are zero, so multiplying by an exponent is exact
_LN2_LOW = 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ATANH_SERIES = tuple((2 / n, 2 / (n - 2)) for n in range(21, 1, -4))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which then sits in the low bits


@helper
def add_to(high: float, low: float, value: float) -> tuple[float, float]:
    """Add `value` to the sum `high + low`, keeping in `low` what rounding drops from `high`."""
    total = high + value
    back = total - high
    lost = (high - (total - back)) + (value - back)
    return total, low + (lost if lost == lost else 0.0)  # an infinite total has no remainder


@helper
def distance(value: Any, pivot: float) -> Any:
    """`value - pivot` in float64. As a helper of its own, it is not reordered with a sum around it."""
    return np.float64(value) - pivot


@helper
def weight_at(weights: Any, i: int) -> Any:
    if weights is None:
        return 1.0
    return np.float64(weights[np.uint64(i)])  # unsigned: a test for a negative index stops a loop vectorising


#: How many rows `copy_column` should take at a time, for them to stay in the processor's nearest cache.
COLUMN = 256


@helper
def copy_column(matrix: Any, start: int, column: int, out: Any) -> None:
    """Fill `out` from one column, from row `start` down. A loop over it vectorises; one along a short row cannot."""
    width = matrix.shape[1]
    flat = matrix.reshape(matrix.size)[start * width + column :]
    for i in range(len(out)):
        out[i] = flat[np.uint64(i * width)]


def by_output(truth: Any, pred: Any) -> tuple[Any, Any]:
    """Vectors or (rows, outputs) arrays as contiguous (outputs, rows) ones."""
    second = np.ascontiguousarray(pred.T) if pred.ndim > 1 else pred[None]
    return second if truth is pred else np.ascontiguousarray(truth.T) if truth.ndim > 1 else truth[None], second


def ratio(top: Any, bottom: Any) -> Any:
    """`top / bottom` for arrays, NaN where `bottom` is 0."""
    if np.count_nonzero(bottom) == bottom.size:
        return top / bottom
    return top / np.where(bottom != 0, bottom, np.nan)


def weighted_means(values: Any, counted: Any, weights: Any) -> Any:
    """Each row's mean over the columns that are `counted` and not NaN. Where their weights are all 0, it is plain."""
    means, weights = np.empty(len(values)), None if weights is None else np.ascontiguousarray(weights)
    _weighted_means[weights is None,](np.ascontiguousarray(values), np.ascontiguousarray(counted), weights, means)
    return means


@Kernel
def _weighted_means(values: Any, counted: Any, weights: Any, means: Any) -> None:
    for i in range(len(values)):
        total = low = number = weighted = mass = 0.0
        for k in range(values.shape[1]):
            if counted[i, k] and values[i, k] == values[i, k]:
                (total, low), number = add_to(total, low, values[i, k]), number + 1
                if weights is not None:
                    weighted, mass = weighted + weights[i, k] * values[i, k], mass + weights[i, k]
        means[i] = weighted / mass if mass else (total + low) / number


@fused
def exp(x: float) -> Any:
    """e**x for x <= 0. Results below 1e-307 are 0."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    exponent = rounded - _ROUNDER
    rest = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    series = 0.0
    for term in _EXP_SERIES:
        series = series * rest + term
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -707.0 else series * power


@fused
def _log_of_parts(exponent: Any, ratio: float) -> Any:
    """log(2**exponent * (1 + ratio) / (1 - ratio)), for a ratio within about 0.2 of zero."""
    square = ratio * ratio
    series = _ATANH_SERIES[0][0] * square + _ATANH_SERIES[0][1]
    for higher, lower in _ATANH_SERIES[1:]:  # in pairs, which halves the chain of steps that wait for each other
        series = series * (square * square) + (higher * square + lower)
    scale = np.float64(np.int32(exponent))
    return scale * _LN2_HIGH + (2.0 * ratio + (ratio * square * series + scale * _LN2_LOW))


@helper
def log(x: float) -> Any:
    """The natural logarithm of a finite x of at least 1e-307."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    return _log_of_parts(exponent, (mantissa - 1.0) / (mantissa + 1.0))


@helper
def log1p_gap(x: float, y: float) -> Any:
    """log1p(x) - log1p(y) for finite values above -1, with one division and no cancellation."""
    top, bottom = 0.25 + 0.25 * x, 0.25 + 0.25 * y  # quartered, so that their sum cannot overflow
    bits = np.float64(top).view(np.int64)
    exponent = (bits - np.float64(bottom).view(np.int64) + (1 << 51)) >> 52
    top = np.int64(bits - (exponent << 52)).view(np.float64)
    return _log_of_parts(exponent, (0.25 * (x - y) if exponent == 0 else top - bottom) / (top + bottom))


@helper
def log1p(x: float) -> Any:
    """log(1 + x) for a finite x above -1."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded
