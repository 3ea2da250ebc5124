"""The largest absolute error, for one output or several."""

from typing import Any, Self

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.jit import Kernel
from streameval.numerics import by_output, weight_at
from streameval.statistics.base import Slots, Table, for_kernel, slot_at
from streameval.storage.checks import Tree, require

_NONE = int(np.float64(-1).view(np.int64))


class Largest(Table):
    decays = False
    empty = -1.0  # until a row has weight

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> None:
        state, each = for_kernel(self.state.view(np.int64), slots)
        _add[truth.dtype, pred.dtype, weight is None, each is None](*by_output(truth, pred), weight, state, each)

    def merge(self, other: Self, source: IntArray, target: IntArray) -> None:
        np.maximum.at(self.state, target, other.state[source])

    def scale(self, factor: float) -> None:
        raise NotImplementedError("a maximum has no weight to scale")

    def restore(self, tree: Tree, size: int) -> None:
        super().restore(tree, size)
        require(((self.state >= 0) | (self.state == -1)).all(), "an absolute error is negative")


@Kernel
def _add(truth: Array, pred: Array, weight: Any, state: IntArray, slots: Any) -> None:
    """Errors order as their bit patterns do, and a maximum of integers vectorises where one of floats does not."""
    for output in range(len(truth)):
        y, p, largest = truth[output], pred[output], state[0, output]
        for i in range(len(y)):
            bits: Any = np.float64(abs(np.float64(p[i]) - np.float64(y[i]))).view(np.int64)
            bits = bits if weight_at(weight, i) > 0.0 else _NONE
            if slots is None:
                largest = max(largest, bits)
            else:
                state[slot_at(slots, i), output] = max(state[slot_at(slots, i), output], bits)
        state[0, output] = max(state[0, output], largest)
