"""The largest absolute error, for one output or several."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.jit import Kernel
from streameval.numerics import weight_at
from streameval.statistics.base import ColumnsSpec, Statistic, Tree, require, saved_array

_NONE = int(np.float64(-1).view(np.int64))


class Largest(Statistic):
    def __init__(self, outputs: int) -> None:
        self.errors = np.full(outputs, -1.0)  # until a row has weight

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        if truth.ndim > 1:
            truth, pred = truth.T.ravel(), pred.T.ravel()
        _add[truth.dtype, pred.dtype, weight is None](truth, pred, weight, self.errors)
        return True

    def merge(self, other: Self) -> None:
        np.maximum(self.errors, other.errors, out=self.errors)

    def scale(self, factor: float) -> None:
        raise NotImplementedError("a maximum has no weight to scale")

    def dump(self) -> Tree:
        return self.errors

    def restore(self, tree: Tree) -> None:
        self.errors = saved_array(tree, self.errors.shape)
        require(((self.errors >= 0) | (self.errors == -1)).all(), "an absolute error is negative")


@dataclass(frozen=True)
class LargestSpec(ColumnsSpec[Largest]):
    def create(self) -> Largest:
        return Largest(self.outputs)


@Kernel
def _add(truth: Array, pred: Array, weight: Any, errors: FloatArray) -> None:
    rows = len(truth) // len(errors)  # the outputs lie one after another
    for output in range(len(errors)):
        y, p = truth[output * rows : (output + 1) * rows], pred[output * rows : (output + 1) * rows]
        # Errors order as their bit patterns do, and a maximum of integers vectorises where one of floats does not.
        largest: Any = np.float64(errors[output]).view(np.int64)
        for i in range(rows):
            bits = np.float64(abs(np.float64(p[i]) - np.float64(y[i]))).view(np.int64)
            largest = max(largest, bits if weight_at(weight, i) > 0.0 else _NONE)
        errors[output] = np.int64(largest).view(np.float64)
