"""The weighted mean and variance of a quantity worked out from each row, for one output or several."""

import enum
import functools
import math
import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streameval import numerics
from streameval.aliases import Array, FloatArray
from streameval.inputs.domains import FINITE, Domain, all_inside
from streameval.jit import Kernel, helper, reordered
from streameval.numerics import add_to, distance, weight_at
from streameval.statistics.base import ColumnsSpec, Statistic, Tree, require, saved_array

_BLOCK = 8192
_LEAST_KEPT = 1 / 64  # of a sum of squares, once the part due to the mean is subtracted
_EPSILON, _LARGEST = sys.float_info.epsilon, sys.float_info.max


class Quantity(enum.IntEnum):
    TRUTH = 0
    PRED = 1
    ERROR = 2
    SQUARED_ERROR = 3
    ABSOLUTE_ERROR = 4
    PINBALL = 5
    RELATIVE_ERROR = 6
    SQUARED_LOG_ERROR = 7
    LOG_LOSS = 8
    LOG_LOSS_FROM_LOGIT = 9
    BRIER_FROM_LOGIT = 10

    @property
    def domain(self) -> Domain:
        """The inputs that a kernel which checks for itself takes."""
        return Domain(math.nextafter(-1, 0), _LARGEST) if self is Quantity.SQUARED_LOG_ERROR else FINITE


# One output's state is eight numbers: four sums, each followed by what rounding dropped from it. They are the weight,
# the weighted total, the centre, and the weighted squared distance from the centre. The centre is the mean again,
# held so that the difference between two means keeps its digits where the values are large and close together.
State = Any


class Moments(Statistic):
    def __init__(self, spec: "MomentsSpec") -> None:
        self.state = np.zeros((spec.outputs, 8))
        self.checks_itself = self.checks_weights = spec.checks_itself
        self._kernel, self._parameter = _kernel(spec.quantity, spec.checks_itself), spec.parameter

    def add(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        if pred.ndim > 1:
            truth, pred = (pred.T.ravel(),) * 2 if truth is pred else (truth.T.ravel(), pred.T.ravel())
        add = self._kernel[truth.dtype, pred.dtype, weight is None or weight.dtype.char]
        return add(truth, pred, weight, self._parameter, self.state) > 0  # type: ignore[no-any-return]

    @property
    def weight(self) -> float:
        return float(self.state[0, 0] + self.state[0, 1])

    @property
    def mean(self) -> FloatArray:
        return (self.state[:, 2] + self.state[:, 3]) / self.weight

    @property
    def variance(self) -> FloatArray:
        """With the weight as divisor."""
        return (self.state[:, 6] + self.state[:, 7]) / self.weight

    def merge(self, other: Self) -> None:
        _merge(self.state, other.state)

    def scale(self, factor: float) -> None:
        self.state[:, [0, 1, 2, 3, 6, 7]] *= factor

    def dump(self) -> Tree:
        return self.state

    def restore(self, tree: Tree) -> None:
        self.state = saved_array(tree, self.state.shape)
        require((self.state[:, 0] >= 0).all() and not (self.state[:, 6] < 0).any(), "a weight or variance is negative")


@dataclass(frozen=True)
class MomentsSpec(ColumnsSpec[Moments]):
    quantity: Quantity
    parameter: float = 0.0
    checks_itself: bool = False  # the kernel refuses what the quantity cannot take; true where the reader asks no more

    def create(self) -> Moments:
        return Moments(self)


@helper
def _quantity(kind: int, actual: Any, predicted: Any, parameter: float) -> Any:
    y, p = np.float64(actual), np.float64(predicted)
    if kind == 0:
        return y
    if kind == 1:
        return p
    if kind == 2:
        return p - y
    if kind == 3:
        return (p - y) * (p - y)
    if kind == 4:
        return abs(p - y)
    if kind == 5:
        return (y - p) * (parameter if y > p else parameter - 1.0)
    if kind == 6:
        return abs(p - y) / abs(y) if y != 0.0 else np.nan
    if kind == 7:
        gap = numerics.log1p_gap(p, y)
        return gap * gap if (y > -1.0) & (p > -1.0) & (max(y, p) <= _LARGEST) else np.nan
    if kind == 8:
        return -numerics.log(min(max(p if y > 0.0 else 1.0 - p, _EPSILON), 1.0 - _EPSILON))
    against, odds = -p if y > 0.0 else p, numerics.exp(-abs(p))
    if kind == 9:
        return max(against, 0.0) + numerics.log1p(odds)
    miss = (1.0 if against > 0.0 else odds) / (1.0 + odds)
    return miss * miss


@reordered
def _block_sums(
    kind: int, truth: Array, pred: Array, weight: Any, start: int, parameter: float, pivot: Any
) -> tuple[Any, ...]:
    """The weight, which is NaN if one is negative, the total, and the sums of each value's offset and its square.

    With None for a pivot the offsets are from 0, which leaves little to do but read the rows.
    """
    mass = total = shift = squares = 0.0
    for i in range(len(truth)):
        offset = value = _quantity(kind, truth[i], pred[i], parameter)
        w = weight_at(weight, start + i)
        if weight is not None:
            mass += np.nan if w < 0.0 else w
        if pivot is not None:
            value = value if w > 0.0 else pivot  # a row with no weight may have no value, as in MAPE
            offset = distance(value, pivot)
            shift += w * offset
        total += w * value
        squares += w * offset * offset
    return float(len(truth)) if weight is None else mass, total, shift, squares


@helper
def _block_about_zero(kind: int, truth: Array, pred: Array, weight: Any, start: int, parameter: float) -> State:
    """Its spread is NaN if too many digits cancelled, or anything was not finite."""
    mass, total, _, squares = _block_sums(kind, truth, pred, weight, start, parameter, None)
    centre = total / mass
    spread = squares - total * centre
    return mass, 0.0, total, 0.0, centre, 0.0, spread if spread > squares * _LEAST_KEPT else np.nan, 0.0


@helper
def _block_about_pivot(kind: int, truth: Array, pred: Array, weight: Any, start: int, parameter: float) -> State:
    first = 0
    while first < len(truth) - 1 and weight_at(weight, start + first) == 0.0:
        first += 1
    pivot = _quantity(kind, truth[first], pred[first], parameter)
    mass = total = centre = spread = 0.0
    for attempt in range(2):
        mass, total, shift, squares = _block_sums(kind, truth, pred, weight, start, parameter, pivot)
        centre = shift / mass
        spread = squares - shift * centre
        if attempt == 1 or not spread < squares * _LEAST_KEPT:
            break
        pivot += centre  # the first value lay far from the mean and digits cancelled: again, from the mean
    centre, remainder = add_to(pivot, 0.0, centre)
    return mass, 0.0, total, 0.0, centre, remainder, 0.0 if spread < 0.0 else spread, 0.0


@helper
def _joined(a: State, b: State) -> State:
    """Chan's merge."""
    if b[0] == 0.0:
        return a
    if a[0] == 0.0:
        return b
    if a[0] < b[0]:
        a, b = b, a  # move the heavier centre, by the smaller step
    mass, mass_low = add_to(a[0], a[1] + b[1], b[0])
    total, total_low = add_to(a[2], a[3] + b[3], b[2])
    gap, share = (b[4] - a[4]) + (b[5] - a[5]), (b[0] + b[1]) / (mass + mass_low)
    centre, centre_low = add_to(a[4], a[5], gap * share)
    spread, spread_low = add_to(a[6], a[7] + b[7], b[6] + gap * gap * share * (a[0] + a[1]))
    return mass, mass_low, total, total_low, centre, centre_low, spread, spread_low


@helper
def _load(state: FloatArray, output: int) -> State:
    row = state[output]
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7]


@helper
def _store(state: FloatArray, output: int, values: State) -> None:
    for field in range(8):
        state[output, field] = values[field]


@functools.cache
def _kernel(quantity: Quantity, checks: bool) -> Kernel:
    kind = int(quantity)  # a constant to numba, which compiles that branch of `_quantity` alone
    lowest = quantity.domain.low

    def add_moments(truth: Array, pred: Array, weight: Any, parameter: float, state: FloatArray) -> int:
        rows = len(truth) // len(state)  # the outputs lie one after another
        for output in range(len(state)):
            ys, ps = truth[output * rows : (output + 1) * rows], pred[output * rows : (output + 1) * rows]
            joined = _load(state, output)
            for start in range(0, rows, _BLOCK):
                y, p = ys[start : start + _BLOCK], ps[start : start + _BLOCK]
                block, crowded = joined, joined[6] < 2 * _LEAST_KEPT * joined[2] * joined[4]
                if not crowded:
                    block = _block_about_zero(kind, y, p, weight, start, parameter)
                if crowded or block[6] != block[6]:
                    block = _block_about_pivot(kind, y, p, weight, start, parameter)
                    # A sum that is not finite has overflowed, which stands, or has met a value that is not. A weight
                    # of 0 hides such a value.
                    doubtful = checks and (weight is not None or not np.isfinite(block[2]))
                    if doubtful and not _valid(y, p, weight, start, lowest):
                        return -1
                joined = _joined(joined, block)
            _store(state, output, joined)
        return 1

    return Kernel(add_moments)


@helper
def _valid(truth: Array, pred: Array, weight: Any, start: int, lowest: float) -> bool:
    if weight is not None and not all_inside(weight[start : start + len(truth)], 0.0, _LARGEST, False):
        return False
    return all_inside(truth, lowest, _LARGEST, False) and all_inside(pred, lowest, _LARGEST, False)


@Kernel
def _merge(state: FloatArray, other: FloatArray) -> None:
    for output in range(len(state)):
        _store(state, output, _joined(_load(state, output), _load(other, output)))
