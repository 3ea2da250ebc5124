"""Squared error split into variance, squared bias and noise."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from streameval.aliases import Array, Data, FloatArray, NanPolicy
from streameval.core.accumulator import Accumulator
from streameval.core.engine import NO_TAGS
from streameval.core.metric import Metric
from streameval.core.plan import Batch
from streameval.errors import InputError, undefined
from streameval.inputs.options import omits
from streameval.inputs.regression import Curves, Ensemble, constant
from streameval.inputs.rows import Field, pair_up, squeezed
from streameval.numerics import ratio
from streameval.results.types import BiasVarianceResult, MISEResult, PointwiseBiasVarianceResult
from streameval.statistics.base import Spec
from streameval.statistics.moments import Moments
from streameval.statistics.quantities import the_prediction

R = TypeVar("R")


def _terms(*values: Array) -> FloatArray:
    """Each test point's squared error, variance, squared bias and noise, and 1 if the noise is known."""
    observed, target = values[0].astype(np.float64), values[-2].astype(np.float64)
    errors = values[-1] - target[:, None]
    bias = errors.mean(axis=1)
    errors -= bias[:, None]
    variance, gap = np.vecdot(errors, errors) / errors.shape[1], target - observed
    known = np.full(len(gap), len(values) - 2.0)
    return np.stack([variance + (bias + gap) ** 2, variance, bias**2, gap**2, known], axis=1)


class BiasVariance(Metric[BiasVarianceResult]):
    """Test MSE split into variance, squared bias and noise, as test points stream past.

    `y_pred` is (points, models): one column for each model, each trained on its own training set. The variance is
    across those models, with their number as divisor. With `y_clean`, the noise-free target, bias is measured against
    it and the noise is the mean of (y_true − y_clean)². Without it the noise stays inside `bias_squared`.

    >>> split = BiasVariance()
    >>> split.update([0, 0], [[1, 3], [1, 3]])
    >>> result = split.compute()
    >>> result.mse, result.variance, result.bias_squared, result.noise
    (5.0, 1.0, 4.0, None)
    """

    paired = False

    def __init__(self, *, nan_policy: NanPolicy = "raise") -> None:
        self.uses(Spec(Ensemble(omit=omits(nan_policy), derive=_terms), Moments, (the_prediction, 5)))

    def update(  # type: ignore[override]
        self, y_true: Data, y_pred: Data, y_clean: Data = None, *, sample_weight: Data = None, mask: Data = None
    ) -> None:
        """Add test points. Give every batch the same models, and `y_clean` in all batches or in none."""
        Accumulator.update(self, y_true, y_pred, y_clean, sample_weight=sample_weight, mask=mask)

    def read_batch(
        self,
        y_true: Data,
        y_pred: Data,
        y_clean: Data = None,
        *,
        sample_weight: Data = None,
        mask: Data = None,
        tags: Mapping[str, Field] = NO_TAGS,
        fully: bool = True,
    ) -> Batch:
        return self.plan.read_fully((y_true, y_clean), y_pred, sample_weight, mask, tags)

    def read_out(self, *statistics: Any) -> Any:
        means, empty = statistics[0].mean()
        self.undefined(empty)
        return [
            BiasVarianceResult(mse, variance, bias, noise, mse - variance - bias - noise)
            if known > 0
            else BiasVarianceResult(mse, variance, bias, None, 0.0 if mse == mse else math.nan)
            for mse, variance, bias, noise, known in means.tolist()
        ]


class OverCurves(Metric[R]):
    """A row is one model's values at fixed points. Its statistic is the moments of the error at each."""

    paired = False

    def _measure_against(self, target: FloatArray, name: str, nan_policy: str, quadrature: Array | None = None) -> None:
        def errors(curves: Array) -> FloatArray:
            """Followed, if there is a quadrature, by the integral of their square."""
            found = curves - target.ravel()
            return found if quadrature is None else np.column_stack([found, (found * found) @ quadrature.ravel()])

        reader = Curves(omit=omits(nan_policy), derive=errors, name=name, points=target.shape)
        self.uses(Spec(reader, Moments, (the_prediction, target.size + (quadrature is not None))))

    def read_batch(  # type: ignore[override]
        self,
        curves: Data,
        *,
        sample_weight: Data = None,
        mask: Data = None,
        tags: Mapping[str, Field] = NO_TAGS,
        fully: bool = True,
    ) -> Batch:
        return self.plan.read_fully(curves, None, sample_weight, mask, tags)


class PointwiseBiasVariance(OverCurves[PointwiseBiasVarianceResult]):
    """The same split as `BiasVariance`, as models stream past fixed test points. It also gives each point's terms.

    >>> split = PointwiseBiasVariance([0, 0])
    >>> split.update([1, 2])  # one model's predictions
    >>> split.update([3, 2])
    >>> split.compute().point_variance
    array([1., 0.])
    """

    option_help = {"y_true": "The observed target at each test point.", "y_clean": "The noise-free target, if known."}

    def __init__(self, y_true: Data, y_clean: Data = None, *, nan_policy: NanPolicy = "raise") -> None:
        self.y_true = _vector(constant(y_true, "y_true"))
        self.y_clean = None if y_clean is None else _vector(constant(y_clean, "y_clean"))
        self._target = self.y_true if self.y_clean is None else self.y_clean
        if self._target.shape != self.y_true.shape:
            raise InputError(f"y_clean has shape {self._target.shape}, but y_true has shape {self.y_true.shape}.")
        self._measure_against(self._target, "y_pred", nan_policy)

    def update(self, y_pred: Data, *, sample_weight: Data = None, mask: Data = None) -> None:  # type: ignore[override]
        """Add one model's predictions, or a (models, points) stack. Weights and masks are per model."""
        Accumulator.update(self, y_pred, sample_weight=sample_weight, mask=mask)

    def read_out(self, *statistics: Any) -> Any:
        (biases, empty), shape = statistics[0].mean(), (-1, *self._target.shape)
        self.undefined(empty)
        return list(map(self._result, biases.reshape(shape), statistics[0].variance().reshape(shape), empty))

    def _result(self, bias: FloatArray, variance: FloatArray, empty: bool) -> PointwiseBiasVarianceResult:
        gap = self._target - self.y_true
        terms = variance + (bias + gap) ** 2, variance, bias**2, bias if empty else gap**2
        mse, spread, bias_squared, noise = (float(term.mean()) for term in terms)
        if self.y_clean is None:
            return PointwiseBiasVarianceResult(mse, spread, bias_squared, None, 0.0 * mse, *terms[:3], None)
        return PointwiseBiasVarianceResult(
            mse, spread, bias_squared, noise, mse - spread - bias_squared - noise, *terms
        )


class MISE(OverCurves[MISEResult]):
    """Mean integrated squared error of estimated curves, split into integrated variance and squared bias.

    >>> mise = MISE([0, 1, 2], truth=[0, 0, 0])
    >>> mise.update([[1, 1, 1], [3, 3, 3]])
    >>> result = mise.compute()
    >>> result.mise, result.variance, result.bias_squared
    (10.0, 2.0, 8.0)
    """

    higher_is_better = False

    option_help = {
        "grid": "The points. The integral is the trapezoid rule, for which they must be 1-D and rising.",
        "truth": "The true function, or its values on the grid.",
        "weights": "One per point, for any other quadrature in any dimension. A density's give the expected test MSE.",
    }

    def __init__(self, grid: Data, truth: Data, weights: Data = None, *, nan_policy: NanPolicy = "raise") -> None:
        self.grid = None if grid is None else _vector(constant(grid, "grid"))
        self.truth = _vector(constant(truth(self.grid) if callable(truth) else truth, "truth"))
        self.weights = None if weights is None else _vector(constant(weights, "weights"))
        self._quadrature = _trapezoid(self.grid) if self.weights is None else self.weights
        if not pair_up(self._quadrature.shape, self.truth.shape):
            name = "grid" if self.weights is None else "weights"
            raise InputError(f"truth has shape {self.truth.shape}, but {name} has shape {self._quadrature.shape}.")
        if self.grid is not None and self.grid.size % self.truth.size:
            raise InputError(f"truth has shape {self.truth.shape}, but grid has shape {self.grid.shape}.")
        if self._quadrature.min() < 0:
            raise InputError(f"weights has {self._quadrature.min()}. Quadrature weights must not be negative.")
        self._measure_against(self.truth, "estimates", nan_policy, self._quadrature)

    def update(self, estimates: Data, *, sample_weight: Data = None, mask: Data = None) -> None:  # type: ignore[override]
        """Add one estimated curve, or a stack along axis 0. Weights and masks are per curve."""
        Accumulator.update(self, estimates, sample_weight=sample_weight, mask=mask)

    def read_out(self, *statistics: Any) -> Any:
        (mean, empty), variance, weight = statistics[0].mean(), statistics[0].variance(), statistics[0].weight
        self.undefined(empty)
        if (few := (weight <= 1) & ~empty).any():
            undefined("MISE's standard_error", "it needs at least two curves", few)
        error, quadrature = np.sqrt(ratio(variance[:, -1], np.maximum(weight - 1, 0))), self._quadrature.ravel()
        columns = mean[:, -1], variance[:, :-1] @ quadrature, mean[:, :-1] ** 2 @ quadrature, error
        return [MISEResult(*row) for row in np.column_stack(columns).tolist()]


def _vector(values: FloatArray) -> FloatArray:
    return values.ravel() if len(squeezed(values.shape)) <= 1 else values


def _trapezoid(grid: FloatArray | None) -> FloatArray:
    if grid is None or grid.ndim > 1 or len(grid) < 2:
        raise InputError("grid must be 1-D with two points or more. For any other grid give quadrature weights.")
    steps = np.diff(grid)
    if steps.min() <= 0:
        row = int(np.argmax(steps <= 0)) + 1
        raise InputError(f"grid has {grid[row]} in row {row}, after {grid[row - 1]}. Its points must rise.")
    return np.convolve(steps, [0.5, 0.5])
