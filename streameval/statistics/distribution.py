"""The distribution of a quantity worked out from each row: its quantiles, exact while the values are few."""

from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.statistics.base import Slots
from streameval.statistics.histogram.grid import HIGH, NEGATIVE
from streameval.statistics.histogram.slots import Histograms
from streameval.statistics.quantities import Quantity


class Cumulative:
    """The distribution function of cells that lie apart. A pooled cell's weight is spread evenly across it."""

    def __init__(self, cells: FloatArray) -> None:
        self.cells, self._below = cells, np.concatenate([[0], np.cumsum(cells[:, NEGATIVE])])
        self.weight = float(self._below[-1])

    def at(self, values: FloatArray, side: Any = "right") -> FloatArray:
        """The share of the weight at or below each value; with `side="left"`, below it."""
        passed = np.searchsorted(self.cells[:, HIGH], values, side)
        low, high, weight = self.cells[np.minimum(passed, len(self.cells) - 1), : NEGATIVE + 1].T
        with np.errstate(all="ignore"):
            part = np.nan_to_num((values - low) / (high - low)).clip(0, 1) * (low < high) * (passed < len(self.cells))
        return np.asarray((self._below[passed] + weight * part) / self.weight)

    def quantiles(self, shares: Array) -> FloatArray:
        """The lowest values at which these shares of the weight are reached; NaN if there is none."""
        if not self.weight:
            return np.full(len(shares), np.nan)
        return self.cells[:, HIGH].take(np.searchsorted(self._below[1:], shares * self.weight * (1 - 1e-12)))


class Distribution(Histograms):
    """Histograms in which every row is a negative, with the quantity as its score."""

    checks = None

    def __init__(self, quantity: Quantity, max_bins: int) -> None:
        super().__init__(max_bins, max_bins)
        self._quantity = quantity

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> bool:
        return super().add(np.zeros(len(pred), bool), self._quantity.values(truth, pred), weight, slots)

    def cumulative(self) -> list[Cumulative]:
        """One for each slot."""
        return self.each(lambda scores: Cumulative(scores.apart))
