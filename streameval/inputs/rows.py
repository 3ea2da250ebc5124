"""Validated rows, and the checks that every reader's fields pass to become them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, BoolArray, Data, FloatArray
from streameval.errors import InputError
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import NOT_NEGATIVE, ZERO_OR_ONE, Domain
from streameval.inputs.plain import Plain

Shape = tuple[int, ...]


@dataclass(slots=True)
class Rows:
    """Rows that a statistic cannot reject. The arrays may be the caller's own, so whoever keeps them copies them."""

    truth: Array
    pred: Array
    weight: FloatArray | None
    tags: Mapping[str, Array]  # each row's "time" or "group"
    keys: Any = None  # what the codes in the group tag stand for, unless they are the keys themselves
    omitted: int = 0
    kind: str | None = None  # what every batch of one stream must have in common, where options do not fix it

    def __len__(self) -> int:
        return len(self.truth)

    def map(self, change: Callable[[Array], Array]) -> "Rows":
        weight = None if self.weight is None else change(self.weight)
        tags = {name: change(tag) for name, tag in self.tags.items()}
        return Rows(change(self.truth), change(self.pred), weight, tags, self.keys)

    def shapes(self) -> tuple[Shape, Shape]:
        """Of one row's truth and prediction."""
        return self.truth.shape[1:], self.pred.shape[1:]

    def take(self, positions: Array) -> "Rows":
        return self.map(lambda array: array.take(positions, axis=0))


@dataclass(slots=True)
class Field:
    """One argument on its way in, a row to each entry of the first axis. NaN marks a missing value."""

    column: Column
    values: Array
    domain: Domain
    advice: str  # what the argument must hold, and the fix
    show: Callable[[int], str] | None = None  # describes a row, where `values` were reduced from the column's
    result: Array | None = None  # what goes on to the statistic, if not the values themselves
    keys: Any = None  # as in `Rows`

    def per_row(self, flags: BoolArray) -> BoolArray:
        return flags if flags.ndim == 1 else np.asarray(flags.any(axis=1))


@dataclass(slots=True)
class Layout:
    """A reader's view of a batch."""

    shape: Shape  # of the rows; they are flattened in C order
    fields: list[Field]
    dropped: BoolArray | None = None  # rows that are ignored or masked
    kind: str | None = None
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
    #: A metric's own function from the fields' valid rows to the one array that its statistic takes.
    derive: Callable[..., Array] | None = None

    @abstractmethod
    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        """Pair the arguments up as fields. Bad values are left for `read`, which knows the rows that count."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, rows: int) -> tuple[Array, ...]:
        """Random arguments for `update`."""

    def plain(self) -> list[Plain]:
        """The batches that `read` cannot refuse. It gives their vectors back as they are, or as good as."""
        return []

    def finish(self, *values: Array) -> tuple[Array, Array]:
        """The statistic's two arrays, from the fields' valid rows."""
        return (values[0], values[-1]) if self.derive is None else (self.derive(*values),) * 2

    def meaning(self) -> str:
        """What its truth and predictions stand for. Rows that were stored for one reader suit another with the same."""
        return type(self).__name__

    def labels(self) -> Sequence[Any]:
        """Those that truth may hold, if it holds labels."""
        return ()

    def stand_in(self, name: str, rows: int) -> Column:
        """A valid "y_true" or "y_pred", to check the other beside where the two arrive apart."""
        raise NotImplementedError

    def arranged(self, pred: Column) -> Column:
        """Predictions, one row each, in a form that means the same once it has lost its names and its batch."""
        return pred

    def row_shapes(self) -> tuple[Shape, Shape]:
        """Those of the rows that it gives, which kernels take for granted."""
        arguments = self.sample(np.random.default_rng(0), 0)
        return self.read(arguments[0], arguments[-1], None, None, {}).shapes()

    def declared_plain(self) -> list[Plain]:
        """`plain`, unless the reading has been changed since that was written, by a subclass or by `derive`."""
        methods = ({"plain", "lay_out", "finish"} & vars(base).keys() for base in type(self).__mro__)
        return self.plain() if self.derive is None and "plain" in next(filter(None, methods)) else []

    def read(self, y_true: Data, y_pred: Data, weight: Data, mask: Data, tags: Mapping[str, Field]) -> Rows:
        layout = self.lay_out(y_true, y_pred)
        extras = [_for_every_row(tag, layout.shape) for tag in tags.values()] if tags else []
        if weight is not None:
            column = to_column(weight, "sample_weight")
            values = column.numbers().astype(np.float64, copy=False)
            extras.append(Field(column, values, NOT_NEGATIVE, "Weights must be finite and not negative"))
        aligned, kept = extras and [_aligned(extra, layout.shape) for extra in extras], _counted(layout, extras, mask)
        if layout.settle is not None:
            layout.settle(kept)
        fields = layout.fields + aligned
        arrays, omitted = [field.values if kept is None else field.values.take(kept, axis=0) for field in fields], 0
        for i, field in enumerate(fields):
            if not field.domain.holds(arrays[i]):
                kept, omitted = self._omit_or_refuse(fields, arrays, kept, layout.shape)
                break
        for i, field in enumerate(fields):
            if omitted or field.result is not None:
                values = field.values if field.result is None else field.result
                arrays[i] = values if kept is None else values.take(kept, axis=0)
        own = len(layout.fields)
        weights, keys = None if weight is None else arrays[-1], tags["group"].keys if "group" in tags else None
        tagged = dict(zip(tags, arrays[own:], strict=False)) if tags else {}
        return Rows(*self.finish(*arrays[:own]), weights, tagged, keys, omitted, layout.kind)

    def _omit_or_refuse(
        self, fields: list[Field], arrays: list[Array], kept: Array | None, shape: Shape
    ) -> tuple[Array, int]:
        """The rows that are left once those with a missing value are skipped, and how many those were."""
        pairs = list(zip(fields, arrays, strict=True))
        missing = np.logical_or.reduce([field.per_row(array != array) for field, array in pairs])
        bad = np.logical_or.reduce([field.per_row(field.domain.outside(array)) for field, array in pairs])
        if self.omit:
            bad &= ~missing
        if not bad.any():
            return np.flatnonzero(~missing) if kept is None else kept[~missing], int(missing.sum())
        first = int(np.argmax(bad))
        field = next(field for field, array in pairs if field.domain.outside(array[first : first + 1]).any())
        raise InputError(_complaint(field, first if kept is None else int(kept[first]), shape))


def _counted(layout: Layout, extras: list[Field], mask: Data) -> Array | None:
    """The positions of the rows that nothing hides, or None for all."""
    dropped = layout.dropped
    for extra in extras:
        if (hidden := extra.column.hidden) is not None:
            dropped = either(dropped, spread(extra.column.name, hidden.ravel(), layout.shape, hidden.shape))
    if mask is not None:
        dropped = either(dropped, ~_read_mask(mask, layout.shape))
    return None if dropped is None or not dropped.any() else np.flatnonzero(~dropped)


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
