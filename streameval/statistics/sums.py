"""Tables of compensated sums that are never negative: the base of counts and calibration bins."""

import math
from typing import Any, Self

import numpy as np

from streameval.aliases import BoolArray, FloatArray, IntArray
from streameval.jit import Kernel, helper
from streameval.numerics import add_to
from streameval.statistics.base import Table
from streameval.storage.checks import Tree, require, saved_array


class Sums(Table):
    """Each slot has a row of sums, and a row of what rounding dropped from them."""

    def __init__(self, *shape: int) -> None:
        super().__init__(2, math.prod(shape))
        self.shape = shape

    def table(self) -> tuple[FloatArray, BoolArray]:
        """The sums, shaped (slots, *shape), and which slots have none above 0."""
        table, empty = np.empty((self.size, *self.shape)), np.empty(self.size, bool)
        _add_up[table.ndim,](self.state, table, empty)
        return table, empty

    def merge(self, other: Self, source: IntArray, target: IntArray) -> None:
        _merge[()](self.state, other.state, source, target)

    def scale(self, factor: float) -> None:
        self.state *= factor

    def dump(self) -> Tree:
        # Unweighted counts have no remainders, and a large matrix should not be saved at twice its size for them.
        return self.state if self.state[:, 1].any() else self.state[:, :1]

    def restore(self, tree: Tree, size: int) -> None:
        sums = saved_array(tree, (size, None, self.state.shape[2]))
        require(sums.shape[1] in (1, 2) and (sums.sum(axis=1) >= 0).all(), "a sum is negative or missing")
        self.grow(size)
        self.state[:, : sums.shape[1]] = sums


@helper
def add_at(state: FloatArray, slot: Any, place: Any, value: float) -> None:
    state[slot, 0, place], state[slot, 1, place] = add_to(state[slot, 0, place], state[slot, 1, place], value)


@helper
def count_at(state: FloatArray, slot: Any, place: Any, weight: Any, i: int) -> None:
    """Add row i's weight."""
    if weight is None:
        state[slot, 0, np.uint64(place)] += 1.0  # whole numbers add exactly
    else:
        add_at(state, slot, np.uint64(place), weight[i])


@Kernel
def _add_up(state: FloatArray, table: FloatArray, empty: BoolArray) -> None:
    flat, width = table.reshape(table.size), state.shape[2]
    for slot in range(len(state)):
        used = 0
        for place in range(width):
            flat[np.uint64(slot * width + place)] = state[slot, 0, place] + state[slot, 1, place]
            used += state[slot, 0, place] != 0.0
        empty[slot] = used == 0


@Kernel
def _merge(state: FloatArray, other: FloatArray, source: IntArray, target: IntArray) -> None:
    for i in range(len(source)):
        mine, theirs = state[target[i]], other[source[i]]
        for place in range(state.shape[2]):
            mine[0, place], mine[1, place] = add_to(mine[0, place], mine[1, place] + theirs[1, place], theirs[0, place])
