"""The variances and covariance of truth and prediction, for one output or several."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.jit import Kernel, helper, reordered
from streameval.numerics import add_to, distance, weight_at
from streameval.statistics.base import ColumnsSpec, Statistic, Tree, require, saved_array

_BLOCK = 2048


class Comoments(Statistic):
    """For each output six sums, each beside its remainder: the weight, both centres, and the three centred products."""

    def __init__(self, outputs: int) -> None:
        self.state = np.zeros((outputs, 6, 2))

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        if truth.ndim > 1:
            truth, pred = truth.T.ravel(), pred.T.ravel()
        _add[truth.dtype, pred.dtype, weight is None](truth, pred, weight, self.state)
        return True

    @property
    def weight(self) -> float:
        return float(self.state[0, 0].sum())

    def products(self) -> FloatArray:
        """Three rows: the centred sums of truth², prediction² and truth × prediction."""
        return np.asarray(self.state[:, 3:].sum(axis=2).T)

    def merge(self, other: Self) -> None:
        _merge(self.state, other.state)

    def scale(self, factor: float) -> None:
        self.state[:, [0, 3, 4, 5]] *= factor

    def dump(self) -> Tree:
        return self.state

    def restore(self, tree: Tree) -> None:
        self.state = saved_array(tree, self.state.shape)
        require(not (self.state[:, [0, 3, 4], 0] < 0).any(), "a weight or variance is negative")


@dataclass(frozen=True)
class ComomentsSpec(ColumnsSpec[Comoments]):
    def create(self) -> Comoments:
        return Comoments(self.outputs)


@reordered
def _block_sums(truth: Array, pred: Array, weight: Any, start: int, y0: float, p0: float) -> tuple[float, ...]:
    mass = y = p = yy = pp = yp = 0.0
    for i in range(len(truth)):
        w, dy, dp = weight_at(weight, start + i), distance(truth[i], y0), distance(pred[i], p0)
        mass += w
        y += w * dy
        p += w * dp
        yy += w * dy * dy
        pp += w * dp * dp
        yp += w * dy * dp
    return _centred(mass, y, p, yy, pp, yp)


@helper
def _centred(mass: float, y: float, p: float, yy: float, pp: float, yp: float) -> tuple[float, ...]:
    """It divides before it multiplies, or very large weights would overflow."""
    return mass, y / mass, p / mass, yy - y * (y / mass), pp - p * (p / mass), yp - y * (p / mass)


@helper
def _join(state: FloatArray, mass: float, y: Any, p: Any, products: Any) -> None:
    """Chan's merge. The centres `y` and `p` are pairs of a value and its remainder."""
    before = state[0, 0] + state[0, 1]
    share = mass / (before + mass)
    dy, dp = (y[0] - state[1, 0]) + (y[1] - state[1, 1]), (p[0] - state[2, 0]) + (p[1] - state[2, 1])
    between = before * share
    if mass > before:  # move the heavier centre, by the smaller step
        state[1, 0], state[1, 1], state[2, 0], state[2, 1] = y[0], y[1], p[0], p[1]
        share = -before / (before + mass)
    yy, pp, yp = products[0] + between * dy * dy, products[1] + between * dp * dp, products[2] + between * dy * dp
    for field, value in enumerate((mass, dy * share, dp * share, max(yy, 0.0), max(pp, 0.0), yp)):
        state[field, 0], state[field, 1] = add_to(state[field, 0], state[field, 1], value)


@Kernel
def _add(truth: Array, pred: Array, weight: Any, state: FloatArray) -> None:
    rows = len(truth) // len(state)  # the outputs lie one after another
    for output in range(len(state)):
        ys, ps = truth[output * rows : (output + 1) * rows], pred[output * rows : (output + 1) * rows]
        for start in range(0, rows, _BLOCK):
            y, p = ys[start : start + _BLOCK], ps[start : start + _BLOCK]
            first = 0
            while first < len(y) and weight_at(weight, start + first) == 0.0:
                first += 1
            if first < len(y):
                y0, p0 = np.float64(y[first]), np.float64(p[first])
                sums = _block_sums(y, p, weight, start, y0, p0)
                y0, p0 = y0 + sums[1], p0 + sums[2]
                sums = _block_sums(y, p, weight, start, y0, p0)
                _join(state[output], sums[0], (y0, sums[1]), (p0, sums[2]), sums[3:])


@Kernel
def _merge(state: FloatArray, other: FloatArray) -> None:
    for output in range(len(state)):
        b = other[output]
        if b[0, 0] > 0.0:
            products = b[3, 0] + b[3, 1], b[4, 0] + b[4, 1], b[5, 0] + b[5, 1]
            _join(state[output], b[0, 0] + b[0, 1], (b[1, 0], b[1, 1]), (b[2, 0], b[2, 1]), products)
