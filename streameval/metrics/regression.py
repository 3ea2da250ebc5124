"""Regression metrics."""

import math
import sys
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, Literal, TypedDict, Unpack

import numpy as np

from streameval import numerics
from streameval.aliases import FloatArray, NanPolicy, TypeVar
from streameval.core.metric import Combined, NumberOrArray
from streameval.errors import InputError
from streameval.inputs import options as check
from streameval.inputs.domains import Domain
from streameval.inputs.regression import Targets, constant
from streameval.metrics.averages import Average
from streameval.results.types import Interval
from streameval.statistics.base import Spec
from streameval.statistics.comoments import Comoments
from streameval.statistics.largest import Largest
from streameval.statistics.moments import Moments
from streameval.statistics.quantities import Quantity, quantity, the_truth

M = TypeVar("M", bound=Combined | Literal["raw_values"], default=Combined, covariant=True)
MAX_OUTPUTS = 1 << 24
_LARGEST = sys.float_info.max
_ABOVE_MINUS_ONE = Domain(math.nextafter(-1, 0), _LARGEST)


@quantity()
def error(y: float, p: float, parameter: float) -> float:
    return p - y


@quantity()
def squared_error(y: float, p: float, parameter: float) -> float:
    return (p - y) * (p - y)


@quantity()
def absolute_error(y: float, p: float, parameter: float) -> float:
    return abs(p - y)


@quantity()
def relative_error(y: float, p: float, parameter: float) -> float:
    return abs(p - y) / abs(y) if y != 0.0 else np.nan


@quantity()
def pinball_loss(y: float, p: float, alpha: float) -> float:
    return (y - p) * (alpha if y > p else alpha - 1.0)


@quantity(_ABOVE_MINUS_ONE)
def squared_log_error(y: float, p: float, parameter: float) -> Any:
    gap = numerics.log1p_gap(p, y)
    return gap * gap if (y > -1.0) & (p > -1.0) & (max(y, p) <= _LARGEST) else np.nan


class RegressionOptions(TypedDict, Generic[M], total=False):
    num_outputs: int | None
    multioutput: M
    nan_policy: NanPolicy


class Regression(NumberOrArray[M]):
    """Compares equal shapes element by element."""

    option_help = {
        "num_outputs": "The last axis holds this many columns, which are kept apart.",
        "multioutput": 'How they are combined: "uniform_average", "raw_values" for an array, or a weight for each. R2 '
        'and ExplainedVariance also take "variance_weighted".',
    }
    _multioutputs: ClassVar[tuple[str, ...]] = ("uniform_average", "raw_values")
    _differs_by_column = False

    def __init__(
        self,
        *,
        num_outputs: int | None = None,
        multioutput: M = "uniform_average",  # type: ignore[assignment]
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.num_outputs = None if num_outputs is None else check.whole("num_outputs", num_outputs, 1, MAX_OUTPUTS)
        self._outputs = self.num_outputs or 1
        self.multioutput: Any
        if isinstance(multioutput, str):
            self.multioutput = check.choice("multioutput", multioutput, self._multioutputs)
            if multioutput != "uniform_average" and num_outputs is None:
                raise InputError(f"multioutput={multioutput!r} needs num_outputs, the number of columns.")
        else:
            self.multioutput = weights = constant(multioutput, "multioutput")
            if weights.shape != (self._outputs,) or weights.min() < 0 or not weights.any():
                raise InputError(f"multioutput needs num_outputs={self._outputs} weights, none negative and not all 0.")
        outputs = self._outputs if self._outputs > 1 else None
        no_columns = None
        if self._differs_by_column and num_outputs is None:
            no_columns = (
                f"{type(self).__name__} of each column is not that of all values. Give num_outputs={{columns}} "
                "for the mean over the columns, as in scikit-learn, or num_outputs=1 to take each value as a row."
            )
        self.uses(*self._needs(Targets(omit=check.omits(nan_policy), outputs=outputs)), no_columns=no_columns)

    @abstractmethod
    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]: ...

    def _moments(self, reader: Targets, quantity: Quantity) -> Spec[Moments]:
        return Spec(reader, Moments, (quantity, self._outputs))

    def _combine(self, values: FloatArray) -> FloatArray:
        if not isinstance(self.multioutput, str):
            return np.average(values[:, self.multioutput > 0], 1, self.multioutput[self.multioutput > 0])
        if self.multioutput == "raw_values":
            return values
        return values[:, 0] if self._outputs == 1 else values.mean(axis=1)


class AverageError(Regression[M], Average[Any]):
    higher_is_better: bool | None = False
    _quantity: ClassVar[Quantity]

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [self._moments(reader, self._quantity)]

    def _interval(self, z: float, *statistics: Any) -> Interval:
        if self._outputs > 1 and not (isinstance(self.multioutput, str) and self.multioutput == "raw_values"):
            raise self._no_interval(' Use multioutput="raw_values" for one interval per column.')
        return super()._interval(z, *statistics)


class MSE(AverageError[M]):
    """Mean squared error: the mean of (y_pred − y_true)².

    >>> mse = MSE()
    >>> mse.update([1, 2, 3], [1, 2, 6])
    >>> mse.compute()
    3.0
    """

    _quantity = squared_error


class RMSE(AverageError[M]):
    """The square root of the mean squared error, taken for each output before they are combined.

    >>> RMSE().step([0, 0], [3, -3])
    3.0
    """

    _quantity = squared_error
    _differs_by_column = True

    def _transform(self, mean: FloatArray) -> FloatArray:
        return np.sqrt(mean)


class MAE(AverageError[M]):
    """Mean absolute error: the mean of |y_pred − y_true|.

    >>> MAE().step([0, 0], [2, 6], sample_weight=[3, 1])
    3.0
    """

    _quantity = absolute_error


class MeanError(AverageError[M]):
    """The mean of y_pred − y_true: above 0 when predictions run high.

    >>> MeanError().step([0, 0], [2, -1])
    0.5
    """

    higher_is_better = None
    _quantity = error
    _floor = -math.inf


class MAPE(AverageError[M]):
    """Mean absolute percentage error, as a fraction: the mean of |y_pred − y_true| / |y_true|.

    It is undefined once a target is 0.

    >>> MAPE().step([100, 200], [150, 200])
    0.25
    """

    _quantity = relative_error

    def read_out(self, *statistics: Any) -> Any:
        mean, empty = statistics[0].mean()
        self.undefined(
            np.isnan(mean).any(axis=1) & ~empty, "a value of y_true is 0, and its error cannot be a share of it"
        )
        return super().read_out(*statistics)


class MSLE(AverageError[M]):
    """Mean squared logarithmic error: the mean of (log(1 + y_pred) − log(1 + y_true))². Values must be above −1.

    >>> round(MSLE().step([0.0], [math.e - 1]), 12)
    1.0
    """

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        reader = replace(reader, domain=_ABOVE_MINUS_ONE, advice="MSLE needs finite values above -1")
        return [self._moments(reader, squared_log_error)]


class PinballLoss(AverageError[M]):
    """The loss of a prediction of quantile `alpha`: alpha × shortfall, or (1 − alpha) × excess.

    >>> PinballLoss(alpha=0.75).step([4, 0], [0, 4])
    2.0
    """

    option_help = {"alpha": "The quantile that is predicted."}

    def __init__(self, alpha: float = 0.5, **options: Unpack[RegressionOptions[M]]) -> None:
        self.alpha = check.number("alpha", alpha, 0, 1)
        super().__init__(**options)

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [self._moments(reader, replace(pinball_loss, parameter=self.alpha))]


class Explained(Regression[M]):
    """One minus the share of the target's variance that is left over."""

    higher_is_better = True
    _multioutputs = (*Regression._multioutputs, "variance_weighted")
    _differs_by_column = True
    _quantity: ClassVar[Quantity]

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [self._moments(reader, self._quantity), self._moments(reader, the_truth)]

    @abstractmethod
    def _left_over(self, errors: Moments) -> FloatArray: ...

    def read_out(self, *statistics: Any) -> Any:
        errors, truth = statistics
        variance, left_over = truth.variance(), self._left_over(errors)
        weighted = isinstance(self.multioutput, str) and self.multioutput == "variance_weighted"
        if weighted:
            left_over = np.where(variance > 0, left_over, 0).sum(axis=1, keepdims=True)
            variance = variance.sum(axis=1, keepdims=True)
        if np.count_nonzero(variance > 0) < variance.size:
            self.undefined(truth.weight == 0)
            self.undefined((variance == 0).any(axis=1), "y_true does not vary")
        explained = 1 - numerics.ratio(left_over, variance)
        return explained[:, 0] if weighted else self._combine(explained)


class R2(Explained[M]):
    """The coefficient of determination: 1 − MSE / Var(y_true). It is undefined while y_true is constant.

    >>> R2().step([0, 1, 2, 3], [1, 1, 2, 2])
    0.6
    """

    _quantity = squared_error

    def _left_over(self, errors: Moments) -> FloatArray:
        return errors.mean()[0]


class ExplainedVariance(Explained[M]):
    """1 − Var(y_pred − y_true) / Var(y_true): R² that forgives a constant offset.

    >>> ExplainedVariance().step([0, 1, 2], [5, 6, 7])
    1.0
    """

    _quantity = error

    def _left_over(self, errors: Moments) -> FloatArray:
        return errors.variance()


class MaxError(Regression[M]):
    """The largest |y_pred − y_true| among the rows whose weight is not 0.

    >>> MaxError().step([0, 0], [2, -5])
    5.0
    """

    higher_is_better = False

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [Spec(reader, Largest, (self._outputs,))]

    def read_out(self, *statistics: Any) -> Any:
        errors = statistics[0].state
        return self._combine(np.where(errors < 0, self.undefined(errors[:, 0] < 0), errors))


class Pearson(Regression[M]):
    """Pearson's correlation: Cov(y_true, y_pred) / (SD(y_true) × SD(y_pred)).

    >>> round(Pearson().step([1, 2, 3], [6, 4, 2]), 12)
    -1.0
    """

    higher_is_better = True
    _differs_by_column = True

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [Spec(reader, Comoments, (self._outputs,))]

    def read_out(self, *statistics: Any) -> Any:
        weight, truth, pred, both = statistics[0].sums()
        scale = np.sqrt(truth) * np.sqrt(pred)
        if np.count_nonzero(scale) < scale.size:
            self.undefined(empty := weight[:, 0] == 0)
            self.undefined(~scale.all(axis=1) & ~empty, "y_true or y_pred does not vary")
        return self._combine(np.minimum(np.maximum(numerics.ratio(both, scale), -1), 1))
