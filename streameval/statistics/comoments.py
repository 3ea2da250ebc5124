"""The variances and covariance of truth and prediction, for one output or several."""

from typing import Any, Self

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.jit import Kernel, helper, reordered
from streameval.numerics import add_to, by_output, distance, weight_at
from streameval.statistics.base import Slots, Table, slot_at
from streameval.storage.checks import Tree, require

_BLOCK = 2048
_MASS, _Y, _P, _YY, _PP, _YP = range(6)


class Comoments(Table):
    """For each output six sums, each beside its remainder: the weight, both centres, and the three centred products."""

    def __init__(self, outputs: int) -> None:
        super().__init__(outputs, 6, 2)

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> None:
        add = _add if isinstance(slots, int) else _add_each
        add[truth.dtype, pred.dtype, weight is None](*by_output(truth, pred), weight, self.state, slots)

    def sums(self) -> tuple[FloatArray, ...]:
        """The weight, and the centred sums of truth², prediction² and truth × prediction, each (slots, outputs)."""
        sums = self.state[..., 0] + self.state[..., 1]
        return sums[..., _MASS], sums[..., _YY], sums[..., _PP], sums[..., _YP]

    def merge(self, other: Self, source: IntArray, target: IntArray) -> None:
        _merge[()](self.state, other.state, source, target)

    def scale(self, factor: float) -> None:
        self.state[:, :, [_MASS, _YY, _PP, _YP]] *= factor

    def restore(self, tree: Tree, size: int) -> None:
        super().restore(tree, size)
        require(not (self.state[:, :, [_MASS, _YY, _PP], 0] < 0).any(), "a weight or variance is negative")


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
    before = state[_MASS, 0] + state[_MASS, 1]
    share = mass / (before + mass)
    dy, dp = (y[0] - state[_Y, 0]) + (y[1] - state[_Y, 1]), (p[0] - state[_P, 0]) + (p[1] - state[_P, 1])
    between = before * share
    if mass > before:  # move the heavier centre, by the smaller step
        state[_Y, 0], state[_Y, 1], state[_P, 0], state[_P, 1] = y[0], y[1], p[0], p[1]
        share = -before / (before + mass)
    yy, pp, yp = products[0] + between * dy * dy, products[1] + between * dp * dp, products[2] + between * dy * dp
    for field, value in enumerate((mass, dy * share, dp * share, max(yy, 0.0), max(pp, 0.0), yp)):
        state[field, 0], state[field, 1] = add_to(state[field, 0], state[field, 1], value)


@Kernel
def _add(truth: Array, pred: Array, weight: Any, state: FloatArray, slot: int) -> None:
    for output in range(len(truth)):
        for start in range(0, truth.shape[1], _BLOCK):
            y, p = truth[output, start : start + _BLOCK], pred[output, start : start + _BLOCK]
            first = 0
            while first < len(y) and weight_at(weight, start + first) == 0.0:
                first += 1
            if first < len(y):
                y0, p0 = np.float64(y[first]), np.float64(p[first])
                _, dy, dp, _, _, _ = _block_sums(y, p, weight, start, y0, p0)
                y0, p0 = y0 + dy, p0 + dp
                mass, dy, dp, yy, pp, yp = _block_sums(y, p, weight, start, y0, p0)
                _join(state[slot, output], mass, (y0, dy), (p0, dp), (yy, pp, yp))


@Kernel
def _add_each(truth: Array, pred: Array, weight: Any, state: FloatArray, slots: IntArray) -> None:
    for output in range(len(truth)):
        for i in range(len(slots)):
            if weight_at(weight, i) > 0.0:
                y, p = (np.float64(truth[output, i]), 0.0), (np.float64(pred[output, i]), 0.0)
                _join(state[slot_at(slots, i), output], weight_at(weight, i), y, p, (0.0, 0.0, 0.0))


@Kernel
def _merge(state: FloatArray, other: FloatArray, source: IntArray, target: IntArray) -> None:
    for i in range(len(source)):
        for output in range(state.shape[1]):
            b = other[source[i], output]
            if b[_MASS, 0] > 0.0:
                products = b[_YY, 0] + b[_YY, 1], b[_PP, 0] + b[_PP, 1], b[_YP, 0] + b[_YP, 1]
                y, p = (b[_Y, 0], b[_Y, 1]), (b[_P, 0], b[_P, 1])
                _join(state[target[i], output], b[_MASS, 0] + b[_MASS, 1], y, p, products)
