"""Gathers small batches, so that the statistics run once for thousands of rows and not once for each few dozen."""

import sys
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.core.state import Tally
from streameval.inputs.domains import Matrices, inside_limits, pair_limits
from streameval.jit import Kernel

LARGEST_BATCH = 512
_FIRST_SIZE, _LAST_SIZE = 256, 8192
LARGEST_MATRIX, _LAST_VALUES = 1 << 13, 1 << 17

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

    def suits(self, truth: Array, pred: Array) -> bool:
        return truth.dtype == self.truth_dtype and pred.dtype == self.pred_dtype and pred.ndim == 1

    def offer(self, truth: Array, pred: Array) -> bool:
        return bool(self.append(truth, pred, self.buffer) > 0)

    def drain(self, state: Tally, reopen: bool = True) -> None:
        buffer = self.buffer
        if reopen and not buffer[_HELD]:
            return
        buffer[_ALLOWED] = 0  # other threads now wait for the lock
        if held := int(buffer[_HELD]):
            pred = buffer[_ROWS + self.size : _ROWS + self.size + held]
            # A threshold is compared in the scores' own dtype.
            state.add_direct(buffer[_ROWS : _ROWS + held], pred.astype(self.pred_dtype, copy=False))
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


class MatrixInbox:
    """The same for batches of rows that are vectors, such as class scores. It is only used under the lock."""

    _truth: Array
    _pred: Array
    truth_dtype = None  # so that no batch takes it for an `Inbox`

    def __init__(self, truth: Array, pred: Array, rule: Matrices, before: "MatrixInbox | None") -> None:
        self._limits, self._adds_up = pair_limits(rule.truth, rule.pred), rule.adds_up
        self._kind = truth.dtype, pred.dtype, truth.shape[1:], pred.shape[1:]
        most = _LAST_VALUES // pred.shape[1]
        size = min(max(8 * len(pred), 0 if before is None else 4 * len(before._pred)), most)
        self._truth, self._pred = (np.empty((size, *array.shape[1:]), array.dtype) for array in (truth, pred))
        self._held, self.full_grown = 0, size == most

    def suits(self, truth: Array, pred: Array) -> bool:
        return (truth.dtype, pred.dtype, truth.shape[1:], pred.shape[1:]) == self._kind

    def offer(self, truth: Array, pred: Array) -> bool:
        """Take rows that suit it if they are certainly valid and there is room, and say whether it did."""
        start, stop = self._held, self._held + len(pred)
        if stop > len(self._pred):
            return False
        self._truth[start:stop], self._pred[start:stop] = truth, pred
        valid = _valid[truth.dtype, pred.dtype, truth.ndim](
            self._truth, self._pred, start, stop, self._limits, self._adds_up
        )
        self._held = stop if valid > 0 else start
        return bool(valid > 0)

    def drain(self, state: Tally, reopen: bool = True) -> None:
        if held := self._held:
            for reader, rows in enumerate(state.plan.read(self._truth[:held], self._pred[:held], None, None, ())):
                state.add(reader, rows)
            self._held = 0


@Kernel
def _valid(truth: Array, pred: Array, start: int, stop: int, limits: FloatArray, adds_up: float) -> int:
    y, p = truth[start:stop], pred[start:stop]
    valid = inside_limits(y.reshape(y.size), p.reshape(p.size), limits)
    for i in range(len(p) if adds_up else 0):
        total = 0.0
        for c in range(p.shape[1]):
            total += p[i, c]
        valid &= abs(total - 1.0) <= adds_up
    return 1 if valid else -1
