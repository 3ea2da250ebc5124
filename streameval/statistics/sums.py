"""A table of compensated sums that are never negative: the base of counts and calibration bins."""

import functools
import math
from typing import Any, Self

import numpy as np

from streameval.aliases import FloatArray
from streameval.jit import Kernel, helper
from streameval.numerics import add_to
from streameval.statistics.base import Statistic, Tree, require, saved_array


class Sums(Statistic):
    def __init__(self, *shape: int) -> None:
        self.shape = shape

    @functools.cached_property
    def sums(self) -> FloatArray:
        """The sums, then what rounding dropped from them. They can be many, and a template never needs them."""
        return np.zeros((2, math.prod(self.shape)))

    def table(self) -> FloatArray:
        table: FloatArray = (self.sums[0] + self.sums[1]).reshape(self.shape)
        return table

    def is_empty(self) -> bool:
        return not self.sums[0].any()

    def merge(self, other: Self) -> None:
        _merge(self.sums, other.sums)

    def scale(self, factor: float) -> None:
        self.sums *= factor

    def dump(self) -> Tree:
        # Unweighted counts have no remainders, and a large matrix should not be saved at twice its size for them.
        return self.sums if self.sums[1].any() else self.sums[:1]

    def restore(self, tree: Tree) -> None:
        sums = saved_array(tree, (None, self.sums.shape[1]))
        require(len(sums) in (1, 2) and (sums.sum(axis=0) >= 0).all(), "a sum is negative or missing")
        self.sums[: len(sums)] = sums


@helper
def add_at(sums: FloatArray, place: Any, value: float) -> None:
    sums[0, place], sums[1, place] = add_to(sums[0, place], sums[1, place], value)


@Kernel
def _merge(sums: FloatArray, other: FloatArray) -> None:
    for place in range(sums.shape[1]):
        sums[0, place], sums[1, place] = add_to(sums[0, place], sums[1, place] + other[1, place], other[0, place])
