"""Gathers small batches, so that the statistics run once for thousands of rows and not once for each few dozen."""

import math
import sys
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.core.state import Plan, Tally
from streameval.inputs.direct import best_classes
from streameval.inputs.domains import NOT_NEGATIVE, all_inside, inside_limits, pair_limits
from streameval.jit import Kernel, helper

LARGEST_BATCH, LARGEST_MATRIX = 512, 1 << 13  # in rows, and in values
_FIRST_SIZE, _LAST_SIZE, _LAST_VALUES = 256, 8192, 1 << 16
_HEAVIEST = NOT_NEGATIVE.high

# The buffer starts with the six limits of valid values and then these. The truths, predictions and weights follow.
_ADDS_UP, _LOGITS, _HELD, _ALLOWED, _SIZE, _TRUTH_WIDTH, _PRED_WIDTH, _ROWS = range(6, 14)

_HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


def _kind(truth: Array, pred: Array, weight: Array | None) -> tuple[Any, ...]:
    return truth.dtype, pred.dtype, "" if weight is None else weight.dtype.char, truth.ndim, pred.ndim


class Inbox:
    """Takes contiguous batches of one kind: vectors, or the plan's matrices. It is used under the accumulator's lock.

    But a batch with these dtypes and strides may go to `append(truth, pred, weight, buffer)` with no lock: one kernel
    call that keeps the GIL. It gives 1 if the rows were valid and there was room, and otherwise does nothing.
    """

    def __init__(self, truth: Array, pred: Array, weight: Array | None, plan: Plan, before: "Inbox | None") -> None:
        self._kind, self._shapes = _kind(truth, pred, weight), (truth.shape[1:], pred.shape[1:])
        self.truth_dtype, self.pred_dtype = truth.dtype if _HAS_GIL else None, pred.dtype
        self.weight_dtype = None if weight is None else weight.dtype
        self.weight_strides = None if weight is None else (weight.itemsize,)
        widths = [math.prod(shape) for shape in self._shapes]
        self.truth_strides = (widths[0] * truth.itemsize, truth.itemsize)[: truth.ndim]
        self.pred_strides = (widths[1] * pred.itemsize, pred.itemsize)[: pred.ndim]

        most = min(_LAST_SIZE, _LAST_VALUES // widths[1])
        size = _FIRST_SIZE if before is None else 4 * int(before.buffer[_SIZE])
        size = min(max(size, 4 * len(truth)), most)
        self.full_grown = size == most
        rule = plan.matrices if pred.ndim > 1 else None
        limits: Any = plan.limits if rule is None else pair_limits(rule.truth, rule.pred)
        self.buffer: FloatArray = np.empty(_ROWS + size * (sum(widths) + (weight is not None)))
        self.buffer[:_ROWS] = (
            *limits,
            *((0, 0) if rule is None else (rule.adds_up, rule.logits)),
            0,
            size,
            size,
            *widths,
        )
        _append[self._kind](truth[:0], pred[:0], weight, self.buffer)  # compiles it
        self.append = _append[self._kind]

    def suits(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        return _kind(truth, pred, weight) == self._kind

    def has_rows(self) -> bool:
        return bool(self.buffer[_HELD])

    def drain(self, state: Tally, reopen: bool = True) -> None:
        buffer = self.buffer
        buffer[_ALLOWED] = 0  # other threads now wait for the lock
        held, _, size, truth_width, pred_width = map(int, buffer[_HELD:_ROWS].tolist())
        if held:
            truth, pred = buffer[_ROWS:][: held * truth_width], buffer[_ROWS + size * truth_width :]
            weight = pred[size * pred_width :][:held] if self._kind[2] else None
            pred = pred[: held * pred_width]
            if self.pred_dtype != np.int64:  # a threshold is compared in the scores' own dtype
                pred = pred.astype(self.pred_dtype, copy=False)
            truth, pred = truth.reshape(held, *self._shapes[0]), pred.reshape(held, *self._shapes[1])
            if state.plan.limits is None:
                for reader, rows in enumerate(state.plan.read(truth, pred, weight, None, ())):
                    state.add(reader, rows)
            else:
                state.add_direct(truth, pred if pred.ndim == 1 else best_classes(pred), weight)
            buffer[_HELD] = 0
        buffer[_ALLOWED] = size * reopen


@helper
def _copy(values: Array, into: FloatArray) -> None:
    for i in range(len(values)):
        into[i] = values[i]


def _append_rows(truth: Array, pred: Array, weight: Any, buffer: FloatArray) -> int:
    held, size, count = np.int64(buffer[_HELD]), np.int64(buffer[_SIZE]), len(truth)
    truth_width, pred_width = np.int64(buffer[_TRUTH_WIDTH]), np.int64(buffer[_PRED_WIDTH])
    if count != len(pred) or truth.size != count * truth_width or pred.size != count * pred_width:
        return -1
    y, p = truth.reshape(truth.size), pred.reshape(pred.size)
    if not 0 < count <= buffer[_ALLOWED] - held or not inside_limits(y, p, buffer):
        return -1
    for i in range(count if pred.ndim > 1 and buffer[_ADDS_UP] else 0):
        total = 0.0
        for c in range(pred_width):
            total += p[np.uint64(i * pred_width + c)]
        if not abs(total - 1.0) <= buffer[_ADDS_UP]:
            return -1
    if pred.ndim > 1 and buffer[_LOGITS] and all_inside(p[:pred_width], -0.02, 1.02, False):
        return -1
    if weight is not None:
        if len(weight) != count or not all_inside(weight, 0.0, _HEAVIEST, False):
            return -1
        _copy(weight, buffer[_ROWS + size * (truth_width + pred_width) + held :])
    _copy(y, buffer[_ROWS + held * truth_width :])
    _copy(p, buffer[_ROWS + size * truth_width + held * pred_width :])
    buffer[_HELD] = held + count
    return 1


_append = Kernel(_append_rows, keeps_gil=True)
