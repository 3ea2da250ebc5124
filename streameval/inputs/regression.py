"""Readers for real-valued targets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streameval.aliases import Array, Data, FloatArray
from streameval.errors import InputError
from streameval.inputs import names
from streameval.inputs.containers import Column, to_column
from streameval.inputs.domains import ANY, FINITE, Domain, Matrices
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

    flattens = True

    def direct(self) -> tuple[Domain, Domain] | None:
        return None if self.outputs else (self.domain, self.domain)

    def matrices(self) -> Matrices | None:
        return Matrices(self.outputs, True, self.domain, self.domain) if self.outputs else None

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
        return Layout(shape, fields, hidden_rows(*columns, width=width), names.form(*columns) if width > 1 else None)


@dataclass(frozen=True, kw_only=True)
class Derived(Targets):
    """Targets, with a function's value for each row in the place of the prediction."""

    function: Callable[[FloatArray, FloatArray], Data]

    def direct(self) -> None:
        return None

    def matrices(self) -> None:
        return None

    def finish(self, *values: Array) -> tuple[Array, Array]:
        truth, pred = (array.astype(np.float64) for array in values)  # copies: the function may write to them
        column = to_column(self.function(truth, pred), "the result of per_sample")
        if column.values.shape != truth.shape:
            raise InputError(f"per_sample returned shape {column.values.shape} for rows of shape {truth.shape}.")
        result = column.numbers()
        if not FINITE.holds(result):
            first = int(np.argmax(FINITE.outside(result)))
            given = f"y_true={values[0].flat[first]}, y_pred={values[1].flat[first]}"
            raise InputError(f"per_sample returned {result[first]} for {given}. {_FINITE}.")
        return (result.reshape(truth.shape),) * 2


@dataclass(frozen=True, kw_only=True)
class Values(Reader):
    """One array, element by element."""

    flattens = True

    def direct(self) -> tuple[Domain, Domain]:
        return FINITE, FINITE

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        column = to_column(y_true, "values")
        return Layout(column.values.shape, [finite_field(column)], hidden_rows(column))


@dataclass(frozen=True, kw_only=True)
class Unlabelled(Reader):
    """One array of scores, each beside a truth of 0."""

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        column = to_column(y_true, "scores")
        return Layout(column.values.shape, [Field(column, column.numbers(), ANY, "")], hidden_rows(column))

    def finish(self, *values: Array) -> tuple[Array, Array]:
        return np.zeros(len(values[0]), bool), values[0]


@dataclass(frozen=True, kw_only=True)
class Ensemble(Reader):
    """Test points, each with one prediction per model. `y_true` is the pair (observed, noise-free or None)."""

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
        form = f"{given[-1]} models {'with' if len(targets) == 2 else 'without'} y_clean" if points else None
        return Layout((points,), fields, either(hidden_rows(*targets), hidden_rows(pred, width=given[-1])), form)

    def finish(self, *values: Array) -> tuple[Array, Array]:
        """Each point's squared error, variance, squared bias and noise, and 1 if the noise is known."""
        observed, target = values[0].astype(np.float64), values[-2].astype(np.float64)
        errors = values[-1] - target[:, None]
        bias = errors.mean(axis=1)
        errors -= bias[:, None]
        variance = np.einsum("ij,ij->i", errors, errors) / errors.shape[1]
        gap = target - observed
        known = np.full(len(gap), len(values) - 2.0)
        terms = np.stack([variance + (bias + gap) ** 2, variance, bias**2, gap**2, known], axis=1)
        return terms, terms


@dataclass(frozen=True, kw_only=True, eq=False)
class Curves(Reader):
    """Whole curves on fixed points, one or a stack. A row is a curve."""

    name: str
    target: FloatArray
    quadrature: FloatArray | None

    def _identity(self) -> tuple[object, ...]:
        return self.omit, self.target.tobytes(), None if self.quadrature is None else self.quadrature.tobytes()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Curves) and self._identity() == other._identity())

    def __hash__(self) -> int:
        return hash(self.target.shape)

    def lay_out(self, y_true: Data, y_pred: Data) -> Layout:
        column = to_column(y_true, self.name)
        given, one = column.values.shape, self.target.shape
        shape: Shape
        if given in (one, (*one, 1)):
            shape = (1,)
        elif given[1:] in (one, (*one, 1)) or given == (0,):
            shape = given[:1]
        else:
            raise InputError(f"{self.name} has shape {given}. Give shape {one}, or a stack of those along axis 0.")
        return Layout(shape, [finite_field(column, self.target.size)], hidden_rows(column, width=self.target.size))

    def finish(self, *values: Array) -> tuple[Array, Array]:
        """Each curve's error at each point, followed, if there is a quadrature, by its integrated square."""
        errors = values[0] - self.target.ravel()
        if self.quadrature is not None:
            errors = np.column_stack([errors, (errors * errors) @ self.quadrature.ravel()])
        return errors, errors
