"""Binary statistics applied to multiclass and multilabel rows: one for each class, or one for all of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.inputs.binary import IGNORED
from streameval.statistics.base import Spec, Statistic, Tree, saved_list

S = TypeVar("S", bound=Statistic)
_CHUNK = 1 << 20  # scores transposed at a time


class PerClass(Statistic, Generic[S]):
    """Takes (rows, classes) predictions. Truth is class numbers or a (rows, classes) array."""

    def __init__(self, parts: list[S]) -> None:
        self.parts = parts

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        for actual, scores, weights in _chunks(truth, pred, weight):
            gaps = actual.max() == IGNORED
            if len(self.parts) == 1:
                weights = None if weights is None else np.tile(weights, len(actual))
                actual, scores = actual.reshape(1, -1), scores.reshape(1, -1)
            for statistic, y, p in zip(self.parts, actual, scores, strict=True):
                if gaps:
                    kept = np.flatnonzero(y != IGNORED)
                    statistic.add(y[kept], p[kept], None if weights is None else weights[kept])
                else:
                    statistic.add(y, p, weights)
        return True

    def merge(self, other: Self) -> None:
        for mine, theirs in zip(self.parts, other.parts, strict=True):
            mine.merge(theirs)

    def scale(self, factor: float) -> None:
        for statistic in self.parts:
            statistic.scale(factor)

    def dump(self) -> Tree:
        return [statistic.dump() for statistic in self.parts]

    def restore(self, tree: Tree) -> None:
        for statistic, saved in zip(self.parts, saved_list(tree, len(self.parts)), strict=True):
            statistic.restore(saved)

    def copy(self) -> Self:
        return type(self)([statistic.copy() for statistic in self.parts])


def _chunks(truth: Array, pred: Array, weight: FloatArray | None) -> Iterator[tuple[Array, Array, FloatArray | None]]:
    """The rows as (classes, rows) arrays."""
    classes = pred.shape[1]
    step = max(_CHUNK // classes, 256)
    for start in range(0, len(truth), step):
        rows = slice(start, start + step)
        actual = truth[rows].T if truth.ndim > 1 else (truth[rows] == np.arange(classes)[:, None]).view(np.uint8)
        yield np.ascontiguousarray(actual), np.ascontiguousarray(pred[rows].T), None if weight is None else weight[rows]


@dataclass(frozen=True)
class PerClassSpec(Spec[PerClass[S]]):
    each: Spec[S]
    parts: int  # 1 pools the classes

    def create(self) -> PerClass[S]:
        return PerClass([self.each.create() for _ in range(self.parts)])

    def fits(self, truth: Array, pred: Array) -> bool:
        return pred.ndim == 2 and self.parts in (1, pred.shape[1]) and truth.shape in (pred.shape, pred.shape[:1])

    def least_saved(self) -> int:
        return self.parts
