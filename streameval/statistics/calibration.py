"""Even probability bins, each with its weight, its positives and its predicted positives."""

from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.inputs.thresholds import sigmoid
from streameval.jit import Kernel, helper
from streameval.numerics import weight_at
from streameval.statistics.base import Slots, slot_at
from streameval.statistics.sums import Sums, add_at

_BLOCK = 4096


class Bins(Sums):
    def __init__(self, bins: int, from_logits: bool) -> None:
        super().__init__(bins, 3)
        self._edges, self._from_logits = np.linspace(0.0, 1.0, bins + 1), from_logits

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> None:
        scores = sigmoid(pred) if self._from_logits else pred
        kind = truth.dtype, scores.dtype, weight is None
        if isinstance(slots, int):
            _add[kind](truth, scores, weight, self._edges, np.empty(self.state.shape[2]), self.state, slots)
        else:
            _scatter[kind](truth, scores, weight, self._edges, self.state, slots)


@helper
def _place(score: float, edges: FloatArray) -> Any:
    """A bin includes its upper edge, as in scikit-learn. The product can round to either side of one."""
    bins = len(edges) - 1
    guess = max(min(int(score * bins), bins - 1), 0)
    return 3 * (guess - ((guess > 0) & (score <= edges[guess])) + ((guess < bins - 1) & (score > edges[guess + 1])))


@Kernel
def _add(truth: Array, pred: Array, weight: Any, edges: Array, block: FloatArray, state: FloatArray, slot: int) -> None:
    for start in range(0, len(truth), _BLOCK):
        block[:] = 0.0
        for i in range(start, min(start + _BLOCK, len(truth))):
            score, w = np.float64(pred[i]), weight_at(weight, i)
            place = _place(score, edges)
            block[place] += w
            block[place + 1] += w * truth[i]
            block[place + 2] += w * score
        for place in range(len(block)):
            add_at(state, slot, place, block[place])


@Kernel
def _scatter(truth: Array, pred: Array, weight: Any, edges: Array, state: FloatArray, slots: Array) -> None:
    for i in range(len(truth)):
        score, w = np.float64(pred[i]), weight_at(weight, i)
        for offset, value in enumerate((w, w * truth[i], w * score)):
            add_at(state, slot_at(slots, i), _place(score, edges) + offset, value)
