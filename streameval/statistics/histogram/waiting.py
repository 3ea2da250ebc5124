"""Rows that fit no cell yet, kept as they came until there are enough to sort."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from streameval.aliases import FloatArray
from streameval.statistics.histogram import pooling
from streameval.storage.checks import Tree, require, saved_array, saved_list

NEGATIVES, POSITIVES, SQUARES = range(3)


class Waiting:
    """`rows` has a row of scores, and one of weights if there are any. Negatives fill it from the front and positives
    from the back, and `cursor` counts both. The cursor's last entry sums the squared weights of every positive so far.
    """

    __slots__ = ("cursor", "narrow", "rows")

    def __init__(self) -> None:
        self.rows, self.cursor = np.empty((1, 0)), np.zeros(3)
        self.narrow = True  # every score came as float32, which sorts twice as fast

    def __len__(self) -> int:
        return int(self.cursor[NEGATIVES] + self.cursor[POSITIVES])

    @property
    def weighted(self) -> bool:
        return len(self.rows) > 1

    @classmethod
    def of(cls, parts: Sequence[Self]) -> Self:
        """The rows of all, in new memory with no room to spare."""
        sides = [part.sides() for part in parts]
        blocks = [negatives for negatives, _ in sides] + [positives for _, positives in sides]
        if any(part.weighted for part in parts):
            blocks = [block if len(block) > 1 else np.vstack([block, np.ones_like(block)]) for block in blocks]
        joined = cls()
        joined.rows, joined.narrow = np.concatenate(blocks, axis=1), all(part.narrow for part in parts)
        for part in parts:
            joined.cursor += part.cursor
        return joined

    def sides(self) -> tuple[FloatArray, FloatArray]:
        """Views of the negatives and of the positives."""
        rows = self.rows
        return rows[:, : int(self.cursor[NEGATIVES])], rows[:, rows.shape[1] - int(self.cursor[POSITIVES]) :]

    def resize(self, size: int, weighted: bool = False) -> None:
        negatives, positives = self.sides()
        rows = np.ones((2, size)) if weighted else np.empty((len(self.rows), size))
        if negatives.size or positives.size:
            rows[: len(negatives), : negatives.shape[1]] = negatives
            rows[: len(positives), size - positives.shape[1] :] = positives
        self.rows = rows

    def clear(self) -> None:
        self.rows, self.cursor[:SQUARES] = np.empty((len(self.rows), 0)), 0

    def scale(self, factor: float) -> None:
        for side in self.sides():
            side[1] *= factor
        self.cursor[SQUARES] *= factor * factor

    def tallied(self) -> FloatArray:
        """The rows as exact cells."""
        if self.narrow and not self.weighted and len(self) > 2048:
            negatives, positives = (side[0].astype(np.float32) for side in self.sides())
            negatives.sort()
            positives.sort()
            return pooling.tally(negatives, positives, None, None)
        first, second = self._sorted_sides()
        return pooling.tally(first[0], second[0], *((first[1], second[1]) if self.weighted else (None, None)))

    def dump(self) -> Tree:
        return {"waiting": list(self._sorted_sides()), "squares": self.cursor[SQUARES:]}

    def restore(self, tree: Tree) -> None:
        first, second = saved_list(tree["waiting"], 2)
        negatives = saved_array(first, (None, None))
        self.rows, self.narrow = np.hstack([negatives, saved_array(second, (len(negatives), None))]), False
        require(len(negatives) in (1, 2), "the waiting rows are amiss")
        require(not np.isnan(self.rows).any() and (self.rows[1:] > 0).all(), "a waiting row is amiss")
        squares = saved_array(tree["squares"], (1,))[0]
        require(squares >= 0, "a sum of squares is negative")
        self.cursor[:] = negatives.shape[1], self.rows.shape[1] - negatives.shape[1], squares

    def _sorted_sides(self) -> tuple[FloatArray, FloatArray]:
        sides = self.sides()
        for side in sides:
            if self.weighted:
                side[:] = side.take(side[0].argsort(), axis=1)
            else:
                side.sort()
        return sides
