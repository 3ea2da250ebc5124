"""Readers for real-valued targets."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, Data, FloatArray
from streameval.errors import InputError
from streameval.inputs import names
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import FINITE, Domain
from streameval.inputs.plain import Plain
from streameval.inputs.rows import Field, Layout, Reader, Shape, either, hidden_rows, pair_up

_FINITE = "Values must be finite"


def finite_field(column: Column, width: int | None = None) -> Field:
    values = column.numbers()
    return Field(column, values if width is None else values.reshape(-1, width), FINITE, _FINITE)


def constant(data: Data, name: str) -> FloatArray:
    """A private, read-only copy of an option that is an array of finite numbers."""
    column = to_column(data, name)
    values = column.numbers().astype(np.float64)
    if column.hidden is not None or not values.size:
        raise InputError(f"{name} is empty or has masked values. Give a value for every point.")
    if not FINITE.holds(values):
        first = int(np.argmax(FINITE.outside(values)))
        raise InputError(f"{name} has {column.show(first)} in row {first}. {_FINITE}.")
    values = values.reshape(column.values.shape)
    values.flags.writeable = False
    return values


@dataclass(frozen=True, kw_only=True)
class Targets(Reader):
    """Equal shapes, element by element; or with `outputs`, rows of that many columns."""

    outputs: int | None = None
    domain: Domain = FINITE
    advice: str = _FINITE

    def plain(self) -> list[Plain]:
        domains: dict[str, Any] = {"truth": self.domain, "pred": self.domain}
        return [
            Plain(**domains, width=self.outputs, wide_truth=True) if self.outputs else Plain(**domains, any_shape=True)
        ]

    def sample(self, rng: np.random.Generator, rows: int) -> tuple[Array, ...]:
        truth = rng.uniform(1, 9, (rows, self.outputs) if self.outputs else rows)
        return truth, truth * rng.uniform(0.5, 1.6, truth.shape)

    def meaning(self) -> str:
        return "regression" + (f" with {self.outputs} outputs" if self.outputs else "")

    def stand_in(self, name: str, rows: int) -> Column:
        return Column(name, np.zeros((rows, self.outputs) if self.outputs else rows))

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        truth = to_column(y_true, "y_true")
        columns = truth, names.like(truth, to_column(y_pred, "y_pred"))
        shape, other = (column.values.shape for column in columns)
        if not pair_up(shape, other):
            raise InputError(f"y_true has shape {shape} and y_pred has shape {other}. Give them the same shape.")
        width = self.outputs or 1
        if width > 1 and shape != (0,):
            if shape[-1:] != (width,) or other[-1:] != (width,):
                raise InputError(f"y_true has shape {shape}, but num_outputs={width} needs {width} columns.")
            shape = shape[:-1]
        values = [column.numbers().reshape(-1, width) if width > 1 else column.numbers() for column in columns]
        fields = [Field(column, array, self.domain, self.advice) for column, array in zip(columns, values, strict=True)]
        return Layout(
            shape, fields, hidden_rows(*columns, width=width), names.batch_kind(*columns) if width > 1 else None
        )


@dataclass(frozen=True, kw_only=True)
class Values(Reader):
    """One array, element by element. It stands as both truth and prediction."""

    name: str = "values"
    domain: Domain = FINITE

    def plain(self) -> list[Plain]:
        return [Plain(truth=self.domain, pred=self.domain, any_shape=True)]

    def sample(self, rng: np.random.Generator, rows: int) -> tuple[Array, ...]:
        return (rng.normal(3, 1, rows),)

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        column = to_column(y_true, self.name)
        return Layout(column.values.shape, [Field(column, column.numbers(), self.domain, _FINITE)], hidden_rows(column))


@dataclass(frozen=True, kw_only=True)
class Ensemble(Reader):
    """Test points, each with one prediction per model. `y_true` is the pair (observed, noise-free or None)."""

    def sample(self, rng: np.random.Generator, rows: int) -> tuple[Array, ...]:
        clean = rng.normal(size=rows)
        return clean + rng.normal(size=rows), clean[:, None] + rng.normal(0.3, 1, (rows, 4)), clean

    def row_shapes(self) -> tuple[Shape, Shape]:
        return self.read(([], None), [], None, None, {}).shapes()

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        targets = [to_column(y_true[0], "y_true")]
        if y_true[1] is not None:
            targets.append(to_column(y_true[1], "y_clean"))
        pred = to_column(y_pred, "y_pred")
        shape, points = targets[0].values.shape, targets[0].values.size
        for target in targets:
            if not pair_up(target.values.shape, (points,)):
                raise InputError(f"{target.name} has shape {target.values.shape}. Give one value per test point.")
        given = pred.values.shape if shape else (1, *pred.values.shape)
        given = (*given, 1) if len(given) == 1 else given
        if not points and not pred.values.size:
            given = (0, 1)
        if len(given) != 2 or given[0] != points or not given[1]:
            raise InputError(f"y_pred has shape {pred.values.shape}. Give (points, models), here ({points}, models).")
        fields = [*map(finite_field, targets), finite_field(pred, given[-1])]
        kind = f"{given[-1]} models {'with' if len(targets) == 2 else 'without'} y_clean" if points else None
        return Layout((points,), fields, either(hidden_rows(*targets), hidden_rows(pred, width=given[-1])), kind)


@dataclass(frozen=True, kw_only=True)
class Curves(Reader):
    """Whole curves on fixed points, one or a stack. A row is a curve."""

    name: str
    points: Shape

    def sample(self, rng: np.random.Generator, rows: int) -> tuple[Array, ...]:
        return (rng.normal(0.3, 1, (rows, *self.points)),)

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        column = to_column(y_true, self.name)
        given, one, size = column.values.shape, self.points, math.prod(self.points)
        shape: Shape
        if given in (one, (*one, 1)):
            shape = (1,)
        elif given[1:] in (one, (*one, 1)) or given == (0,):
            shape = given[:1]
        else:
            raise InputError(f"{self.name} has shape {given}. Give shape {one}, or a stack of those along axis 0.")
        return Layout(shape, [finite_field(column, size)], hidden_rows(column, width=size))
