"""Validated rows, and the checks that every reader's fields pass to become them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from streameval.aliases import Array, BoolArray, Data, FloatArray
from streameval.errors import InputError
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import NOT_NEGATIVE, ZERO_OR_ONE, Domain, Matrices

Shape = tuple[int, ...]


@dataclass(slots=True)
class Rows:
    """Rows that a statistic cannot reject. The arrays may be the caller's own, so whoever keeps them copies them."""

    truth: Array
    pred: Array
    weight: FloatArray | None
    tags: tuple[Array, ...] = ()  # each row's time or group, outermost wrapper first
    keys: Sequence[Any] = ()  # what the codes in a group tag stand for
    omitted: int = 0
    form: str | None = None  # what every batch of one stream must have in common, where options do not fix it

    def __len__(self) -> int:
        return len(self.truth)

    def map(self, change: Callable[[Array], Array]) -> "Rows":
        weight = None if self.weight is None else change(self.weight)
        return Rows(change(self.truth), change(self.pred), weight, tuple(map(change, self.tags)), self.keys)

    def slice(self, start: int, stop: int) -> "Rows":
        weight = None if self.weight is None else self.weight[start:stop]
        tags = self.tags and tuple(tag[start:stop] for tag in self.tags)
        return Rows(self.truth[start:stop], self.pred[start:stop], weight, tags, self.keys)

    def untagged(self) -> "Rows":
        """The rows for the next wrapper in."""
        return Rows(self.truth, self.pred, self.weight, self.tags[1:], self.keys)

    def take(self, positions: Array) -> "Rows":
        return self.map(lambda array: array.take(positions, axis=0))


def concatenate(chunks: Sequence[Rows]) -> Rows:
    """Rows that have at most one tag, joined. Group codes are renumbered, and keys no longer in use dropped."""
    first = chunks[0]
    if len(chunks) == 1 and not first.keys:
        return first
    weight = None
    if any(rows.weight is not None for rows in chunks):
        weight = np.concatenate([np.ones(len(rows)) if rows.weight is None else rows.weight for rows in chunks])
    tags = [rows.tags[0] for rows in chunks if rows.tags]
    keys: dict[Any, int] = {}
    if first.keys:
        for i, rows in enumerate(chunks):
            used, codes = np.unique(tags[i], return_inverse=True)
            tags[i] = np.array([keys.setdefault(rows.keys[int(code)], len(keys)) for code in used], np.int64)[codes]
    truth, pred = np.concatenate([rows.truth for rows in chunks]), np.concatenate([rows.pred for rows in chunks])
    return Rows(truth, pred, weight, (np.concatenate(tags),) if tags else (), list(keys))


@dataclass(slots=True)
class Field:
    """One argument on its way in, a row to each entry of the first axis. NaN marks a missing value."""

    column: Column
    values: Array
    domain: Domain
    advice: str  # what the argument must hold, and the fix
    show: Callable[[int], str] | None = None  # describes a row, where `values` were reduced from the column's

    def per_row(self, flags: BoolArray) -> BoolArray:
        return flags if flags.ndim == 1 else np.asarray(flags.any(axis=1))


@dataclass(slots=True)
class Layout:
    """A reader's view of a batch."""

    shape: Shape  # of the rows; they are flattened in C order
    fields: list[Field]
    dropped: BoolArray | None = None  # rows that are ignored or masked
    form: str | None = None
    #: Given the positions of the rows that count, or None for all, it decides what depends on their values.
    settle: Callable[[Array | None], None] | None = None


def squeezed(shape: Shape) -> Shape:
    """The shape without the axes that cannot change which values pair up."""
    return tuple(size for size in shape if size != 1)


def pair_up(first: Shape, second: Shape) -> bool:
    """Whether two shapes are the same but for axes of length 1 that one of them lacks: (n, 1) is (n,), not (1, n)."""
    if len(first) == len(second):
        return first == second
    return squeezed(first) == squeezed(second) and (first[:1] == second[:1] or not first or not second)


def hidden_rows(*columns: Column, width: int = 1) -> BoolArray | None:
    """The rows in which a masked array hides any of `width` values."""
    found = [column.hidden.reshape(-1, width).any(axis=1) for column in columns if column.hidden is not None]
    return np.logical_or.reduce(found) if found else None


def either(first: BoolArray | None, second: BoolArray | None) -> BoolArray | None:
    return second if first is None else first if second is None else first | second


def spread(name: str, values: Array, shape: Shape, given: Shape) -> Array:
    """Flat `values` with one entry per row, from one per row or one per entry of the rows' leading axes."""
    if given == shape:
        return values
    for axes in range(len(shape), -1 if not shape else 0, -1):
        if squeezed(given) == squeezed(shape[:axes]):
            return values if axes == len(shape) else np.repeat(values, math.prod(shape[axes:]))
    raise InputError(f"{name} has shape {given}, but the rows have shape {shape}. Give one value per row.")


@dataclass(frozen=True, kw_only=True)
class Reader(ABC):
    """How `y_true` and `y_pred` become rows. Equal readers give equal rows, so a set runs each once."""

    omit: bool

    #: Whether equal shapes of any number of axes can only mean that each element is a row.
    flattens: ClassVar[bool] = False

    @abstractmethod
    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        """Pair the arguments up as fields. Bad values are left for `read`, which knows the rows that count."""

    def finish(self, *values: Array) -> tuple[Array, Array]:
        """The statistic's two arrays, from the fields' valid rows."""
        return values[0], values[-1]

    def arranged(self, pred: Column) -> Column:
        """Predictions, one row each, in a form that means the same once it has lost its names and its batch."""
        return pred

    def direct(self) -> tuple[Domain, Domain] | None:
        """The domains inside which two plain vectors may skip `read`, if there are any."""
        return None

    def matrices(self) -> Matrices | None:
        """The 2-D batches that may wait for `read`, since it cannot refuse them, if there are any."""
        return None

    def read(self, y_true: Data, y_pred: Data, weight: Data, mask: Data, tags: Sequence[Field] = ()) -> Rows:
        layout = self.lay_out(y_true, y_pred)
        fields, dropped = layout.fields, layout.dropped
        extras = [_for_every_row(tag, layout.shape) for tag in tags]
        if weight is not None:
            column = to_column(weight, "sample_weight")
            values = column.numbers().astype(np.float64, copy=False)
            extras.append(Field(column, values, NOT_NEGATIVE, "Weights must be finite and not negative"))
        for extra in extras:
            fields.append(_aligned(extra, layout.shape))
            if extra.column.hidden is not None:
                given = extra.column.hidden
                dropped = either(dropped, spread(extra.column.name, given.ravel(), layout.shape, given.shape))
        if mask is not None:
            dropped = either(dropped, ~_read_mask(mask, layout.shape))

        kept = None if dropped is None or not dropped.any() else np.flatnonzero(~dropped)
        if layout.settle is not None:
            layout.settle(kept)
        own = len(fields) - len(extras)
        arrays = [field.values if kept is None else field.values.take(kept, axis=0) for field in fields]
        omitted = 0
        for field, array in zip(fields, arrays, strict=True):
            if not field.domain.holds(array):
                arrays, omitted = self._omit_or_refuse(layout, arrays, kept)
                break
        truth, pred = self.finish(*arrays[:own])
        weights = None if weight is None else arrays[-1]
        return Rows(truth, pred, weights, tuple(arrays[own : own + len(tags)]), (), omitted, layout.form)

    def _omit_or_refuse(self, layout: Layout, arrays: list[Array], kept: Array | None) -> tuple[list[Array], int]:
        pairs = list(zip(layout.fields, arrays, strict=True))
        missing = np.logical_or.reduce([field.per_row(array != array) for field, array in pairs])
        bad = np.logical_or.reduce([field.per_row(field.domain.outside(array)) for field, array in pairs])
        if self.omit:
            bad &= ~missing
        if not bad.any():
            complete = np.flatnonzero(~missing)
            return [array.take(complete, axis=0) for array in arrays], len(missing) - len(complete)
        first = int(np.argmax(bad))
        field = next(field for field, array in pairs if field.domain.outside(array[first : first + 1]).any())
        raise InputError(_complaint(field, first if kept is None else int(kept[first]), layout.shape))


def _for_every_row(tag: Field, shape: Shape) -> Field:
    """One time or one group may stand for a whole batch."""
    if tag.column.values.ndim:
        return tag
    show, values = tag.show or tag.column.show, np.repeat(tag.values, math.prod(shape))
    return Field(Column(tag.column.name, values.reshape(shape)), values, tag.domain, tag.advice, lambda row: show(0))


def _aligned(field: Field, shape: Shape) -> Field:
    column = field.column
    values = spread(column.name, field.values, shape, column.values.shape)
    if values is field.values:
        return field
    show = field.show or column.show
    return Field(column, values, field.domain, field.advice, lambda row: show(row * column.values.size // len(values)))


def _read_mask(mask: Data, shape: Shape) -> BoolArray:
    column = to_column(mask, "mask")
    values = column.numbers()
    if column.hidden is not None:
        values = np.where(column.hidden.ravel(), False, values)
    if values.dtype != bool and not ZERO_OR_ONE.holds(values):
        row = int(np.argmax(ZERO_OR_ONE.outside(values)))
        raise InputError(f"mask has {column.show(row)} in row {row}. Give True for each row to keep, False for others.")
    return spread("mask", values.astype(bool, copy=False), shape, column.values.shape)


def _complaint(field: Field, row: int, shape: Shape) -> str:
    values = field.values[row : row + 1].ravel()
    offset = int(np.argmax(field.domain.outside(values)))
    shown = field.show(row) if field.show else field.column.show(row * len(values) + offset)
    place: Any = row if len(squeezed(shape)) <= 1 else tuple(map(int, np.unravel_index(row, shape)))
    where = f"row {place}" + (f", column {offset}" if len(values) > 1 else "")
    if values[offset] != values[offset]:
        advice = 'Remove or mask such rows, or skip them with nan_policy="omit"'
        return f"{field.column.name} has a missing value ({shown}) in {where}. {advice}."
    return f"{field.column.name} has {shown} in {where}. {field.advice}."
