"""Even probability bins, each with its weight, its positives and its predicted positives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.inputs.thresholds import sigmoid
from streameval.jit import Kernel
from streameval.numerics import weight_at
from streameval.statistics.base import Spec
from streameval.statistics.sums import Sums, add_at

_BLOCK = 4096


class Bins(Sums):
    def __init__(self, bins: int, from_logits: bool) -> None:
        super().__init__(bins, 3)
        self.edges = np.linspace(0.0, 1.0, bins + 1)
        self._from_logits = from_logits

    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        scores = sigmoid(pred) if self._from_logits else pred
        _add[truth.dtype, scores.dtype, weight is None](
            truth, scores, weight, self.edges, np.empty(self.sums.shape[1]), self.sums
        )
        return True


@dataclass(frozen=True)
class BinsSpec(Spec[Bins]):
    bins: int
    from_logits: bool

    def create(self) -> Bins:
        return Bins(self.bins, self.from_logits)


@Kernel
def _add(truth: Array, pred: Array, weight: Any, edges: FloatArray, block: FloatArray, sums: FloatArray) -> None:
    bins = len(edges) - 1
    for start in range(0, len(truth), _BLOCK):
        block[:] = 0.0
        for i in range(start, min(start + _BLOCK, len(truth))):
            score, w = np.float64(pred[i]), weight_at(weight, i)
            guess = max(min(int(score * bins), bins - 1), 0)
            # A bin includes its upper edge, as in scikit-learn. The product can round to either side of one.
            below, above = (guess > 0) & (score <= edges[guess]), (guess < bins - 1) & (score > edges[guess + 1])
            place = 3 * (guess - below + above)
            block[place] += w
            block[place + 1] += w * truth[i]
            block[place + 2] += w * score
        for place in range(len(block)):
            add_at(sums, place, block[place])
