"""Gathers small batches, so that the statistics run once for thousands of rows and not once for each few dozen."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.inputs.domains import inside_limits
from streameval.jit import Kernel

LARGEST_BATCH = 512
_FIRST_SIZE, _LAST_SIZE = 256, 8192

# The buffer starts with the six limits of valid values, the rows held and the rows allowed. The rows follow.
_HELD, _ALLOWED, _ROWS = 6, 7, 8

#: Appending takes no lock: it is one kernel call that keeps the GIL.
USABLE = getattr(sys, "_is_gil_enabled", lambda: True)()


class Inbox:
    """Takes contiguous vectors of one pair of dtypes. All but `append` is done under the accumulator's lock."""

    __slots__ = ("append", "buffer", "pred_dtype", "pred_strides", "size", "truth_dtype", "truth_strides")

    def __init__(self, truth: Array, pred: Array, limits: Any, before: "Inbox | None") -> None:
        self.truth_dtype, self.truth_strides = truth.dtype, (truth.itemsize,)
        self.pred_dtype, self.pred_strides = pred.dtype, (pred.itemsize,)
        self.size: int = max(_FIRST_SIZE if before is None else min(4 * before.size, _LAST_SIZE), 2 * len(truth))
        self.buffer = np.empty(_ROWS + 2 * self.size)
        self.buffer[:_ROWS] = *limits, 0, self.size
        _append[truth.dtype, pred.dtype](truth[:0], pred[:0], self.buffer)
        #: `append(truth, pred, buffer)` gives 1 if the rows were valid and there was room, and otherwise does nothing.
        self.append = _append[truth.dtype, pred.dtype]

    @property
    def full_grown(self) -> bool:
        return self.size >= _LAST_SIZE

    def drain(self, take: Callable[[Array, Array], None], reopen: bool = True) -> None:
        buffer = self.buffer
        if reopen and not buffer[_HELD]:
            return
        buffer[_ALLOWED] = 0  # other threads now wait for the lock
        if held := int(buffer[_HELD]):
            pred = buffer[_ROWS + self.size : _ROWS + self.size + held]
            # A threshold is compared in the scores' own dtype.
            take(buffer[_ROWS : _ROWS + held], pred.astype(self.pred_dtype, copy=False))
            buffer[_HELD] = 0
        buffer[_ALLOWED] = self.size * reopen


def _append_rows(truth: Array, pred: Array, buffer: FloatArray) -> int:
    held, count = np.int64(buffer[_HELD]), len(truth)
    if count != len(pred) or held + count > buffer[_ALLOWED] or not inside_limits(truth, pred, buffer):
        return -1
    truths, preds = buffer[_ROWS + held :], buffer[_ROWS + held + (len(buffer) - _ROWS) // 2 :]
    for i in range(count):
        truths[i] = truth[i]
    for i in range(count):
        preds[i] = pred[i]
    buffer[_HELD] = held + count
    return 1


_append = Kernel(_append_rows, keeps_gil=True)
