"""A number worked out from each row's truth and prediction, by a function that kernels compile into their loops."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.inputs.domains import FINITE, Domain
from streameval.jit import Kernel, helper

Function = Callable[[float, float, float], Any]


@dataclass(frozen=True)
class Quantity:
    """`function(y, p, parameter)`. Where either lies outside `domain`, if there is one, its value is not finite."""

    function: Function
    domain: Domain | None = None
    parameter: float = 0.0

    def values(self, truth: Array, pred: Array) -> FloatArray:
        """For two contiguous vectors."""
        out = np.empty(len(pred))
        _evaluator(self.function)[truth.dtype, pred.dtype](truth, pred, self.parameter, out)
        return out


def quantity(domain: Domain | None = FINITE) -> Callable[[Function], Quantity]:
    return lambda function: Quantity(helper(function), domain)


@functools.cache
def _evaluator(function: Function) -> Kernel:
    def evaluate(truth: Array, pred: Array, parameter: float, out: FloatArray) -> None:
        for i in range(len(out)):
            out[i] = function(np.float64(truth[i]), np.float64(pred[i]), parameter)

    return Kernel(evaluate)


@quantity(None)
def the_truth(y: float, p: float, parameter: float) -> float:
    return y


@quantity(None)
def the_prediction(y: float, p: float, parameter: float) -> float:
    return p


@quantity()
def the_value(y: float, p: float, parameter: float) -> float:
    """For a reader that gives one array as both."""
    return p
