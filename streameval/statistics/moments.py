"""The weighted mean and variance of a quantity worked out from each row, for one output or several."""

import functools
import sys
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.aliases import Array, BoolArray, FloatArray, IntArray
from streameval.inputs.domains import all_inside
from streameval.jit import Kernel, helper, prefetch, reordered
from streameval.numerics import add_to, by_output, distance, weight_at
from streameval.statistics.base import Slots, Table, slot_at
from streameval.statistics.quantities import Function, Quantity
from streameval.storage.checks import Tree, require

_BLOCK, _SCATTERED_BLOCK = 8192, 1 << 15
_LEAST_KEPT = 1 / 64  # of a sum of squares, once the part due to the mean is subtracted
_LARGEST = sys.float_info.max


class Sums(NamedTuple):
    """One output of one slot. Each sum is followed by what rounding dropped from it."""

    mass: float
    mass_low: float
    total: float
    total_low: float
    centre: float  # the mean again, so that two means keep their difference where values are large and close together
    centre_low: float
    spread: float  # the weighted squared distance from the centre
    spread_low: float


_MASS, _TOTAL, _CENTRE, _SPREAD = range(0, 8, 2)


class Moments(Table):
    def __init__(self, quantity: Quantity, outputs: int = 1) -> None:
        super().__init__(outputs, len(Sums._fields))
        self._quantity, self._kernel = quantity, _adder(quantity.function)
        self.checks = None if quantity.domain is None or outputs > 1 else (quantity.domain, quantity.domain)

    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> None:
        if not isinstance(slots, int):
            for start in range(0, len(slots), _SCATTERED_BLOCK):
                rows = slice(start, start + _SCATTERED_BLOCK)
                self._scatter(truth[rows], pred[rows], None if weight is None else weight[rows], slots[rows])
            return
        if pred.ndim > 1:
            truth, pred = (array.ravel() for array in by_output(truth, pred))
        add = self._kernel[truth.dtype, pred.dtype, weight is None or "d"]
        add(truth, pred, weight, self._quantity.parameter, np.nan, self.state, slots)

    def add_checked(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        add, quantity = self._kernel[truth.dtype, pred.dtype, weight is None or weight.dtype.char], self._quantity
        return add(truth, pred, weight, quantity.parameter, quantity.domain.low, self.state, 0) > 0  # type: ignore[no-any-return, union-attr]

    def accepts(self, truth: Array, pred: Array) -> bool:
        return True

    def _scatter(self, truth: Array, pred: Array, weight: FloatArray | None, slots: IntArray) -> None:
        values = self._quantity.values(truth.ravel(), pred.ravel())
        if len(slots) < 4 * self.size:
            _add_each[weight is None,](values, weight, slots, self.state)
        else:
            _add_by_slot[weight is None,](values, weight, slots, np.empty((5, self.size)), self.state)

    @property
    def weight(self) -> FloatArray:
        return self.state[:, 0, _MASS] + self.state[:, 0, _MASS + 1]

    def mean(self) -> tuple[FloatArray, BoolArray]:
        """Shaped (slots, outputs), and which slots have no weight, where it is NaN."""
        return self._per_weight(_TOTAL)

    def variance(self) -> FloatArray:
        """With the weight as divisor."""
        return self._per_weight(_SPREAD)[0]

    def _per_weight(self, field: int) -> tuple[FloatArray, BoolArray]:
        values, empty = np.empty(self.state.shape[:2]), np.empty(self.size, bool)
        _per_weight[()](self.state, field, values, empty)
        return values, empty

    def merge(self, other: Self, source: IntArray, target: IntArray) -> None:
        _merge[()](self.state, other.state, source, target)

    def scale(self, factor: float) -> None:
        self.state[..., :_CENTRE] *= factor
        self.state[..., _SPREAD:] *= factor

    def restore(self, tree: Tree, size: int) -> None:
        super().restore(tree, size)
        require((self.state[..., _MASS] >= 0).all() and not (self.state[..., _SPREAD] < 0).any(), "a sum is negative")


@helper
def _joined(a: Sums, b: Sums) -> Sums:
    """Chan's merge."""
    if b.mass == 0.0:
        return a
    if a.mass == 0.0:
        return b
    if a.mass < b.mass:
        a, b = b, a  # move the heavier centre, by the smaller step
    mass, mass_low = add_to(a.mass, a.mass_low + b.mass_low, b.mass)
    total, total_low = add_to(a.total, a.total_low + b.total_low, b.total)
    gap, share = (b.centre - a.centre) + (b.centre_low - a.centre_low), (b.mass + b.mass_low) / (mass + mass_low)
    centre, centre_low = add_to(a.centre, a.centre_low, gap * share)
    between = gap * gap * share * (a.mass + a.mass_low)
    spread, spread_low = add_to(a.spread, a.spread_low + b.spread_low, b.spread + between)
    return Sums(mass, mass_low, total, total_low, centre, centre_low, spread, spread_low)


@helper
def _with_row(a: Sums, value: float, w: float) -> Sums:
    """`_joined` for one row, without its branches, which cannot be predicted where many slots are new."""
    before, (mass, mass_low) = a.mass + a.mass_low, add_to(a.mass, a.mass_low, w)
    total, total_low = add_to(a.total, a.total_low, w * value)
    gap, heavier = (value - a.centre) - a.centre_low, w > before
    step = gap * (min(w, before) / (mass + mass_low))
    centre, centre_low = add_to(
        value if heavier else a.centre, 0.0 if heavier else a.centre_low, -step if heavier else step
    )
    spread, spread_low = add_to(a.spread, a.spread_low, gap * step * max(w, before))
    return Sums(mass, mass_low, total, total_low, centre, centre_low, spread, spread_low)


@helper
def _load(state: FloatArray, slot: Any, output: int) -> Sums:
    row = state[slot, output]
    return Sums(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7])


@helper
def _store(state: FloatArray, slot: Any, output: int, sums: Sums) -> None:
    for field in range(8):
        state[slot, output, field] = sums[field]


@helper
def _about(pivot: float, mass: float, total: float, shift: float, squares: float) -> Sums:
    """From the sums of each value's offset from the pivot, and of its square."""
    centre, remainder = add_to(pivot, 0.0, shift / mass)
    spread = squares - shift * (shift / mass)
    return Sums(mass, 0.0, total, 0.0, centre, remainder, 0.0 if spread < 0.0 else spread, 0.0)


@functools.cache
def _adder(function: Function) -> Kernel:
    """The kernel that adds rows to one slot, with a quantity's function compiled into it."""

    @reordered
    def block_sums(truth: Array, pred: Array, weight: Any, start: int, parameter: float, pivot: Any) -> Any:
        """The weight, which is NaN if one is negative, the total, and the sums of each value's offset and its square.

        With None for a pivot the offsets are from 0, which leaves little to do but read the rows.
        """
        mass = total = shift = squares = 0.0
        for i in range(len(truth)):
            offset = value = function(np.float64(truth[i]), np.float64(pred[i]), parameter)
            w = weight_at(weight, start + i)
            if weight is not None:
                mass += np.nan if w < 0.0 else w
            if pivot is not None:
                value = value if w > 0.0 else pivot  # a row with no weight may have no value, as in MAPE
                offset = distance(value, pivot)
                shift += w * offset
            total += w * value
            squares += w * offset * offset
        return float(len(truth)) if weight is None else mass, total, total if pivot is None else shift, squares

    block_sums.__qualname__ += f".{function.__module__}.{function.__name__}"

    def add_moments(
        truth: Array, pred: Array, weight: Any, parameter: float, lowest: float, state: FloatArray, slot: int
    ) -> int:
        """Unless `lowest` is NaN, it checks the weights, and that values are finite and not below that."""
        rows = len(truth) // state.shape[1]  # the outputs lie one after another
        for output in range(state.shape[1]):
            ys, ps = truth[output * rows : (output + 1) * rows], pred[output * rows : (output + 1) * rows]
            block = joined = _load(state, slot, output)
            for start in range(0, rows, _BLOCK):
                y, p = ys[start : start + _BLOCK], ps[start : start + _BLOCK]
                done = False
                if not joined.spread < 2 * _LEAST_KEPT * joined.total * joined.centre:  # values lie wide of their mean
                    mass, total, shift, squares = block_sums(y, p, weight, start, parameter, None)
                    block = _about(0.0, mass, total, shift, squares)
                    done = block.spread > squares * _LEAST_KEPT  # not if digits cancelled, or a value is not finite
                if not done:
                    first = 0
                    while first < len(y) - 1 and weight_at(weight, start + first) == 0.0:
                        first += 1
                    pivot = function(np.float64(y[first]), np.float64(p[first]), parameter)
                    for _ in range(2):
                        mass, total, shift, squares = block_sums(y, p, weight, start, parameter, pivot)
                        block = _about(pivot, mass, total, shift, squares)
                        if not block.spread < squares * _LEAST_KEPT:
                            break
                        pivot = block.centre  # the first value lay far from the mean: again, from the mean
                    # A sum that is not finite has overflowed, which stands, or has met a value that is not. A weight
                    # of 0 hides such a value.
                    doubtful = lowest == lowest and (weight is not None or not np.isfinite(block.total))
                    if doubtful and not _valid(y, p, weight, start, lowest):
                        return -1
                joined = _joined(joined, block)
            _store(state, slot, output, joined)
        return 1

    return Kernel(add_moments)


@helper
def _valid(truth: Array, pred: Array, weight: Any, start: int, lowest: float) -> bool:
    if weight is not None and not all_inside(weight[start : start + len(truth)], 0.0, _LARGEST, False):
        return False
    return all_inside(truth, lowest, _LARGEST, False) and all_inside(pred, lowest, _LARGEST, False)


@Kernel
def _add_each(values: FloatArray, weight: Any, slots: IntArray, state: FloatArray) -> None:
    """For rows that are few beside the slots."""
    outputs, flat = state.shape[1], state.reshape(state.size)
    for i in range(len(slots)):
        ahead = slots[np.uint64(min(i + 16, len(slots) - 1))] * outputs * 8
        prefetch(flat, ahead)
        prefetch(flat, ahead + 7)  # a slot may lie across two cache lines
        slot, w = slot_at(slots, i), weight_at(weight, i)
        for output in range(outputs):
            if w > 0.0:
                _store(
                    state,
                    slot,
                    output,
                    _with_row(_load(state, slot, output), values[np.uint64(i * outputs + output)], w),
                )


@Kernel
def _add_by_slot(values: FloatArray, weight: Any, slots: IntArray, work: FloatArray, state: FloatArray) -> None:
    """For many rows in each slot: plain sums about the slot's first value, which then join the slot once."""
    pivot, mass, total, shift, squares = work[0], work[1], work[2], work[3], work[4]
    outputs = state.shape[1]
    for output in range(outputs):
        for attempt in range(2):
            work[1:] = 0.0
            for i in range(len(slots)):
                slot, w, value = slot_at(slots, i), weight_at(weight, i), values[np.uint64(i * outputs + output)]
                if w > 0.0:
                    if mass[slot] == 0.0 and attempt == 0:
                        pivot[slot] = value
                    offset = value - pivot[slot]
                    mass[slot] += w
                    total[slot] += w * value
                    shift[slot] += w * offset
                    squares[slot] += w * offset * offset
            cancelled = False
            for k in range(len(state)):
                cancelled |= shift[k] * (shift[k] / mass[k]) > squares[k] * (1 - _LEAST_KEPT / 64)
            if attempt or not cancelled:
                break
            for k in range(len(state)):  # a first value lay far from its mean: again, from the means
                pivot[k] += shift[k] / mass[k]
        for k in range(len(state)):
            if mass[k] > 0.0:
                block = _about(pivot[k], mass[k], total[k], shift[k], squares[k])
                _store(state, k, output, _joined(_load(state, k, output), block))


@Kernel
def _per_weight(state: FloatArray, field: int, values: FloatArray, empty: BoolArray) -> None:
    for slot in range(len(state)):
        mass = state[slot, 0, _MASS] + state[slot, 0, _MASS + 1]
        empty[slot] = mass == 0.0
        for output in range(state.shape[1]):
            values[slot, output] = (
                (state[slot, output, field] + state[slot, output, field + 1]) / mass if mass else np.nan
            )


@Kernel
def _merge(state: FloatArray, other: FloatArray, source: IntArray, target: IntArray) -> None:
    for i in range(len(source)):
        for output in range(state.shape[1]):
            _store(state, target[i], output, _joined(_load(state, target[i], output), _load(other, source[i], output)))
