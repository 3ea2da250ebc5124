"""Squared error split into variance, squared bias and noise."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from streameval.aliases import Data, FloatArray
from streameval.core.accumulator import Accumulator
from streameval.core.metric import Metric
from streameval.core.state import Batch
from streameval.errors import InputError, undefined
from streameval.inputs.options import omits
from streameval.inputs.regression import Curves, Ensemble, constant
from streameval.inputs.rows import Field, pair_up, squeezed
from streameval.results.types import BiasVarianceResult, MISEResult, PointwiseBiasVarianceResult
from streameval.statistics.moments import MomentsSpec, Quantity

R = TypeVar("R")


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

    _paired = False

    def __init__(self, *, nan_policy: str = "raise") -> None:
        self._uses(MomentsSpec(Ensemble(omit=omits(nan_policy)), Quantity.PRED, outputs=5))

    def update(
        self, y_true: Data, y_pred: Data, y_clean: Data = None, *, sample_weight: Data = None, mask: Data = None
    ) -> None:
        """Add test points. Give every batch the same models, and `y_clean` in all batches or in none."""
        Accumulator.update(self, y_true, y_pred, y_clean, sample_weight=sample_weight, mask=mask)

    def _read(
        self,
        y_true: Data,
        y_pred: Data,
        y_clean: Data = None,
        *,
        sample_weight: Data = None,
        mask: Data = None,
        tags: Sequence[Field] = (),
    ) -> Batch:
        return self._plan.read((y_true, y_clean), y_pred, sample_weight, mask, tags)

    def _formula(self, *statistics: Any) -> BiasVarianceResult:
        if statistics[0].weight == 0:
            return BiasVarianceResult(self._undefined(), math.nan, math.nan, None, math.nan)
        mse, variance, bias_squared, noise, clean = statistics[0].mean.tolist()
        if not clean:
            return BiasVarianceResult(mse, variance, bias_squared, None, 0.0)
        return BiasVarianceResult(mse, variance, bias_squared, noise, mse - variance - bias_squared - noise)


class OverCurves(Metric[R]):
    """A row is one model's values at fixed points."""

    _paired = False

    def _read(  # type: ignore[override]
        self, curves: Data, *, sample_weight: Data = None, mask: Data = None, tags: Sequence[Field] = ()
    ) -> Batch:
        return self._plan.read(curves, None, sample_weight, mask, tags)


class PointwiseBiasVariance(OverCurves[PointwiseBiasVarianceResult]):
    """The same split as `BiasVariance`, as models stream past fixed test points. It also gives each point's terms.

    >>> split = PointwiseBiasVariance([0, 0])
    >>> split.update([1, 2])  # one model's predictions
    >>> split.update([3, 2])
    >>> split.compute().point_variance
    array([1., 0.])
    """

    def __init__(self, y_true: Data, y_clean: Data = None, *, nan_policy: str = "raise") -> None:
        self.y_true = _vector(constant(y_true, "y_true"))
        self.y_clean = None if y_clean is None else _vector(constant(y_clean, "y_clean"))
        self._target = self.y_true if self.y_clean is None else self.y_clean
        if self._target.shape != self.y_true.shape:
            raise InputError(f"y_clean has shape {self._target.shape}, but y_true has shape {self.y_true.shape}.")
        reader = Curves(omit=omits(nan_policy), name="y_pred", target=self._target, quadrature=None)
        self._uses(MomentsSpec(reader, Quantity.PRED, outputs=self._target.size))

    def update(self, y_pred: Data, *, sample_weight: Data = None, mask: Data = None) -> None:  # type: ignore[override]
        """Add one model's predictions, or a (models, points) stack. Weights and masks are per model."""
        Accumulator.update(self, y_pred, sample_weight=sample_weight, mask=mask)

    def _formula(self, *statistics: Any) -> PointwiseBiasVarianceResult:
        errors, shape = statistics[0], self._target.shape
        if errors.weight == 0:
            bias, variance = np.full((2, *shape), self._undefined())
        else:
            bias, variance = errors.mean.reshape(shape), errors.variance.reshape(shape)
        gap = self._target - self.y_true
        terms = variance + (bias + gap) ** 2, variance, bias**2, gap**2 if errors.weight else bias
        mse, spread, bias_squared, noise = (float(term.mean()) for term in terms)
        if self.y_clean is None:
            return PointwiseBiasVarianceResult(mse, spread, bias_squared, None, 0.0 * mse, *terms[:3], None)
        return PointwiseBiasVarianceResult(
            mse, spread, bias_squared, noise, mse - spread - bias_squared - noise, *terms
        )


class MISE(OverCurves[MISEResult]):
    """Mean integrated squared error of estimated curves, split into integrated variance and squared bias.

    `truth` holds the true function's values on `grid`. The integral is the trapezoid rule on a rising 1-D grid. Pass
    `weights`, one per point, for any other quadrature in any dimension; a density's give the expected test MSE.

    >>> mise = MISE([0, 1, 2], truth=[0, 0, 0])
    >>> mise.update([[1, 1, 1], [3, 3, 3]])
    >>> result = mise.compute()
    >>> result.mise, result.variance, result.bias_squared
    (10.0, 2.0, 8.0)
    """

    higher_is_better = False

    def __init__(self, grid: Data, truth: Data, weights: Data = None, *, nan_policy: str = "raise") -> None:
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
        reader = Curves(omit=omits(nan_policy), name="estimates", target=self.truth, quadrature=self._quadrature)
        self._uses(MomentsSpec(reader, Quantity.PRED, outputs=self.truth.size + 1))

    def update(self, estimates: Data, *, sample_weight: Data = None, mask: Data = None) -> None:  # type: ignore[override]
        """Add one estimated curve, or a stack along axis 0. Weights and masks are per curve."""
        Accumulator.update(self, estimates, sample_weight=sample_weight, mask=mask)

    def _formula(self, *statistics: Any) -> MISEResult:
        moments = statistics[0]
        if moments.weight == 0:
            return MISEResult(self._undefined(), math.nan, math.nan, math.nan)
        mean, variance, quadrature = moments.mean, moments.variance, self._quadrature.ravel()
        if moments.weight > 1:
            error = math.sqrt(variance[-1] / (moments.weight - 1))
        else:
            error = undefined("MISE's standard_error", "it needs at least two curves")
        return MISEResult(float(mean[-1]), float(variance[:-1] @ quadrature), float(mean[:-1] ** 2 @ quadrature), error)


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
