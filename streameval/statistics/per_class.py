"""Binary statistics applied to multiclass and multilabel rows: one for each class, or one for all of them."""

import copy
from collections.abc import Iterator
from typing import Generic, Self, TypeVar

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.inputs.binary import IGNORED
from streameval.inputs.domains import Domain
from streameval.locks import once
from streameval.statistics.base import Slots, Spec, Statistic
from streameval.storage.checks import Tree, saved_list

S = TypeVar("S", bound=Statistic)
_CHUNK = 1 << 20  # scores transposed at a time


class PerClass(Statistic, Generic[S]):
    """Takes (rows, classes) predictions. Truth is class numbers or a (rows, classes) array. One part pools them."""

    def __init__(self, each: Spec[S], parts: int) -> None:
        self._each, self._count = each, parts

    @once
    def parts(self) -> list[S]:
        """They can be many, and a template never needs them."""
        return [self._each.create(self.size) for _ in range(self._count)]

    def grow(self, size: int) -> None:
        self.size = size
        for statistic in vars(self).get("parts", ()):
            statistic.grow(size)

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> None:
        for rows, actual, scores in _chunks(truth, pred):
            gaps, times = actual.max() == IGNORED, len(actual) if self._count == 1 else 1
            beside = [np.tile(x[rows], times) if isinstance(x, np.ndarray) else x for x in (weight, slots)]
            if self._count == 1:
                actual, scores = actual.reshape(1, -1), scores.reshape(1, -1)
            for statistic, y, p in zip(self.parts, actual, scores, strict=True):
                arguments: list[Array] = [y, p, *beside]  # type: ignore[list-item]
                if gaps:
                    kept = np.flatnonzero(y != IGNORED)
                    arguments = [x[kept] if isinstance(x, np.ndarray) else x for x in arguments]
                statistic.add(*arguments)

    def accepts(self, truth: Array, pred: Array) -> bool:
        return truth.ndim == 1 or Domain(0.0, IGNORED, whole=True).holds(truth)

    def merge(self, other: Self, source: IntArray, target: IntArray) -> None:
        for mine, theirs in zip(self.parts, other.parts, strict=True):
            mine.merge(theirs, source, target)

    def scale(self, factor: float) -> None:
        for statistic in self.parts:
            statistic.scale(factor)

    def dump(self) -> Tree:
        return [statistic.dump() for statistic in self.parts]

    def restore(self, tree: Tree, size: int) -> None:
        for saved, statistic in zip(saved_list(tree, self._count), self.parts, strict=True):
            statistic.restore(saved, size)
        self.size = size

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin)["parts"] = [statistic.copy() for statistic in self.parts]
        return twin


def _chunks(truth: Array, pred: Array) -> Iterator[tuple[slice, Array, Array]]:
    """The rows as (classes, rows) arrays."""
    classes = pred.shape[1]
    step = max(_CHUNK // classes, 256)
    for start in range(0, len(truth), step):
        rows = slice(start, start + step)
        actual = truth[rows].T if truth.ndim > 1 else (truth[rows] == np.arange(classes)[:, None]).view(np.uint8)
        yield rows, np.ascontiguousarray(actual), np.ascontiguousarray(pred[rows].T)
