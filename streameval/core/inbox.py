"""Gathers small plain batches, so that the statistics run once for thousands of rows and not once for each few."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.core.plan import Batch, Plan
from streameval.inputs.containers import Column
from streameval.inputs.domains import ANY
from streameval.inputs.plain import RULE_SIZE, is_plain
from streameval.inputs.rows import Field, Rows
from streameval.jit import Kernel, helper

LARGEST_BATCH, LARGEST_MATRIX = 512, 1 << 13  # in rows, and in values
_FIRST_SIZE, _LAST_SIZE, _LAST_VALUES = 256, 8192, 1 << 16

# The buffer starts with the rule for plain values and then these. The truths, predictions and weights follow.
_HELD, _ALLOWED, _SIZE, _TRUTH_WIDTH, _PRED_WIDTH, _ROWS = range(RULE_SIZE, RULE_SIZE + 6)

_HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


def _kind(truth: Array, pred: Array, weight: Array | None) -> tuple[Any, ...]:
    return truth.dtype, pred.dtype, "" if weight is None else weight.dtype.char, truth.ndim, pred.ndim


class Inbox:
    """Takes a plan's simplified batches of one kind. It is used under the accumulator's lock.

    But a batch with these dtypes and strides may go to `append(truth, pred, weight, buffer)` with no lock: one kernel
    call that keeps the GIL. It gives 1 if the rows were plain and there was room, and otherwise does nothing.
    """

    def __init__(
        self, truth: Array, pred: Array, weight: Array | None, plan: Plan, before: "Inbox | None", fully: bool
    ) -> None:
        """With `fully`, the rows go through the readers when they leave, even if they are plain vectors."""
        self._read = plan.read_fully if fully else plan.read
        self._as_they_are, self._first_batch, self._lone_batches = not fully and pred.ndim == 1, len(truth), 0
        self._plan, self._kind, self._shapes = plan, _kind(truth, pred, weight), (truth.shape[1:], pred.shape[1:])
        widths = [math.prod(shape) for shape in self._shapes]
        self.truth_dtype, self.pred_dtype = truth.dtype if _HAS_GIL else None, pred.dtype
        self.truth_strides = (widths[0] * truth.itemsize, truth.itemsize)[: truth.ndim]
        self.pred_strides = (widths[1] * pred.itemsize, pred.itemsize)[: pred.ndim]
        self.weight_dtype = None if weight is None else weight.dtype
        self.weight_strides = None if weight is None else (weight.itemsize,)

        most = min(_LAST_SIZE, _LAST_VALUES // widths[1])
        size = min(max(_FIRST_SIZE if before is None else 4 * int(before.buffer[_SIZE]), 4 * len(truth)), most)
        self.full_grown = size == most
        form: Any = plan.matrices if pred.ndim > 1 else plan.vectors
        self.buffer: FloatArray = np.empty(_ROWS + size * (sum(widths) + (weight is not None)))
        self.buffer[:_ROWS] = *form.rule, 0, size, size, *widths
        _append[self._kind](truth[:0], pred[:0], weight, self.buffer)  # compiles it
        self.append = _append[self._kind]
        self._tagged: list[tuple[float, Mapping[str, Any]]] = []  # each batch's first row, and its tags
        self.groups: dict[Any, int] = {}

    def suits(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        return _kind(truth, pred, weight) == self._kind

    def take(self, truth: Array, pred: Array, weight: Array | None, tags: Mapping[str, Any]) -> bool:
        """Add a batch that suits, with one value for each tag, if it is plain and there is room."""
        if tags:  # first: they stand for no rows until those have come
            self._tagged.append((self.buffer.item(_HELD), tags))
            if "group" in tags:
                self.groups.setdefault(tags["group"], len(self.groups))
        if self.append(truth, pred, weight, self.buffer) > 0:
            return True
        if tags:
            self._tagged.pop()
        return False

    @property
    def unneeded(self) -> bool:
        """Whether it has been emptied after each batch for some time, and those could go in directly."""
        return self._lone_batches > 2 and self._as_they_are

    def has_rows(self) -> bool:
        return bool(self.buffer[_HELD])

    def close(self) -> Batch:
        """The rows, as views of the buffer. Until `open`, other threads must wait for the lock."""
        buffer = self.buffer
        buffer[_ALLOWED] = 0
        held, _, size, truth_width, pred_width = map(int, buffer[_HELD:_ROWS].tolist())
        if not held:
            return []
        truth, pred = buffer[_ROWS:][: held * truth_width], buffer[_ROWS + size * truth_width :]
        weight = None if self.weight_dtype is None else pred[size * pred_width :][:held]
        pred = pred[: held * pred_width]
        if self.pred_dtype != np.int64:  # a threshold is compared in the scores' own dtype
            pred = pred.astype(self.pred_dtype, copy=False)
        self._lone_batches = self._lone_batches + 1 if held <= self._first_batch else 0
        if not self._as_they_are:
            truth, pred = truth.reshape(held, *self._shapes[0]), pred.reshape(held, *self._shapes[1])
            return self._read(truth, pred, weight, None, {k: self._field(v) for k, v in self._tags(held).items()})
        return [Rows(truth, pred, weight, self._tags(held), list(self.groups))] * len(self._plan.readers)

    def open(self) -> None:
        self._tagged, self.groups = [], {}
        self.buffer[_HELD] = 0
        self.buffer[_ALLOWED] = self.buffer[_SIZE]

    def _tags(self, held: int) -> dict[str, Array]:
        if not self._tagged:
            return {}
        starts, tags = zip(*self._tagged, strict=True)
        lengths = np.diff(np.array((*starts, held), np.int64)).astype(np.intp)
        values = {name: [self.groups[t[name]] if name == "group" else t[name] for t in tags] for name in tags[0]}
        return {name: np.array(column).repeat(lengths) for name, column in values.items()}

    def _field(self, values: Array) -> Field:
        return Field(Column("", values), values, ANY, "", keys=list(self.groups))


@helper
def _copy(values: Array, into: FloatArray) -> None:
    for i in range(len(values)):
        into[i] = values[i]


def _append_rows(truth: Array, pred: Array, weight: Any, buffer: FloatArray) -> int:
    held, size, count = np.int64(buffer[_HELD]), np.int64(buffer[_SIZE]), len(truth)
    truth_width, pred_width = np.int64(buffer[_TRUTH_WIDTH]), np.int64(buffer[_PRED_WIDTH])
    if count != len(pred) or truth.size != count * truth_width or pred.size != count * pred_width:
        return -1
    if not 0 < count <= buffer[_ALLOWED] - held or not is_plain(truth, pred, weight, buffer):
        return -1
    if weight is not None:
        _copy(weight, buffer[_ROWS + size * (truth_width + pred_width) + held :])
    _copy(truth.reshape(truth.size), buffer[_ROWS + held * truth_width :])
    _copy(pred.reshape(pred.size), buffer[_ROWS + size * truth_width + held * pred_width :])
    buffer[_HELD] = held + count
    return 1


_append = Kernel(_append_rows, keeps_gil=True)
