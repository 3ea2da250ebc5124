"""Regression metrics."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, TypedDict, Unpack

import numpy as np

from streameval.aliases import FloatArray
from streameval.core.metric import Metric
from streameval.errors import InputError
from streameval.inputs import options as check
from streameval.inputs.regression import Targets, constant
from streameval.metrics.averages import Average
from streameval.results.types import Interval
from streameval.statistics.base import Spec
from streameval.statistics.comoments import ComomentsSpec
from streameval.statistics.largest import LargestSpec
from streameval.statistics.moments import Moments, MomentsSpec, Quantity

MAX_OUTPUTS = 1 << 24


class RegressionOptions(TypedDict, total=False):
    num_outputs: int | None
    multioutput: str | Sequence[float]
    nan_policy: str


class Regression(Metric[Any]):
    """Compares equal shapes element by element.

    With `num_outputs`, the last axis holds that many columns, which are kept apart. `multioutput` then combines
    them: "uniform_average", "raw_values" for an array, or one weight per column.
    """

    _multioutputs: ClassVar[tuple[str, ...]] = ("uniform_average", "raw_values")
    _differs_by_column = False

    def __init__(
        self,
        *,
        num_outputs: int | None = None,
        multioutput: str | Sequence[float] = "uniform_average",
        nan_policy: str = "raise",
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
        self._uses(*self._needs(Targets(omit=check.omits(nan_policy), outputs=outputs)), no_columns=no_columns)

    @abstractmethod
    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]: ...

    def _moments(self, reader: Targets, quantity: Quantity, parameter: float = 0.0) -> MomentsSpec:
        checks_itself = reader.domain == quantity.domain and not reader.outputs and quantity != Quantity.TRUTH
        return MomentsSpec(reader, quantity, parameter, checks_itself, outputs=self._outputs)

    def _combine(self, values: FloatArray) -> Any:
        if not isinstance(self.multioutput, str):
            return float(np.average(values[self.multioutput > 0], weights=self.multioutput[self.multioutput > 0]))
        if self.multioutput == "raw_values":
            return values
        return float(values[0] if len(values) == 1 else values.mean())


class AverageError(Regression, Average):
    higher_is_better: bool | None = False
    _quantity: ClassVar[Quantity]

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [self._moments(reader, self._quantity)]

    def _interval(self, z: float, *statistics: Any) -> Interval:
        if self._outputs > 1 and not (isinstance(self.multioutput, str) and self.multioutput == "raw_values"):
            raise self._no_interval(' Use multioutput="raw_values" for one interval per column.')
        return super()._interval(z, *statistics)


class MSE(AverageError):
    """Mean squared error: the mean of (y_pred − y_true)².

    >>> mse = MSE()
    >>> mse.update([1, 2, 3], [1, 2, 6])
    >>> mse.compute()
    3.0
    """

    _quantity = Quantity.SQUARED_ERROR


class RMSE(AverageError):
    """The square root of the mean squared error, taken for each output before they are combined.

    >>> RMSE().step([0, 0], [3, -3])
    3.0
    """

    _quantity = Quantity.SQUARED_ERROR
    _differs_by_column = True

    def _transform(self, mean: FloatArray) -> FloatArray:
        return np.sqrt(mean)


class MAE(AverageError):
    """Mean absolute error: the mean of |y_pred − y_true|.

    >>> MAE().step([0, 0], [2, 6], sample_weight=[3, 1])
    3.0
    """

    _quantity = Quantity.ABSOLUTE_ERROR


class MeanError(AverageError):
    """The mean of y_pred − y_true: above 0 when predictions run high.

    >>> MeanError().step([0, 0], [2, -1])
    0.5
    """

    higher_is_better = None
    _quantity = Quantity.ERROR
    _floor = -math.inf


class MAPE(AverageError):
    """Mean absolute percentage error, as a fraction: the mean of |y_pred − y_true| / |y_true|.

    It is undefined once a target is 0.

    >>> MAPE().step([100, 200], [150, 200])
    0.25
    """

    _quantity = Quantity.RELATIVE_ERROR

    def _formula(self, *statistics: Any) -> Any:
        if statistics[0].weight > 0 and np.isnan(statistics[0].mean).any():
            self._undefined("a value of y_true is 0, and its error cannot be a share of it")
        return super()._formula(*statistics)


class MSLE(AverageError):
    """Mean squared logarithmic error: the mean of (log(1 + y_pred) − log(1 + y_true))². Values must be above −1.

    >>> round(MSLE().step([0.0], [math.e - 1]), 12)
    1.0
    """

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        quantity, advice = Quantity.SQUARED_LOG_ERROR, "MSLE needs finite values above -1"
        reader = Targets(omit=reader.omit, outputs=reader.outputs, domain=quantity.domain, advice=advice)
        return [self._moments(reader, quantity)]


class PinballLoss(AverageError):
    """The loss of a prediction of quantile `alpha`: alpha × shortfall, or (1 − alpha) × excess.

    >>> PinballLoss(alpha=0.75).step([4, 0], [0, 4])
    2.0
    """

    def __init__(self, alpha: float = 0.5, **options: Unpack[RegressionOptions]) -> None:
        self.alpha = check.number("alpha", alpha, 0, 1)
        super().__init__(**options)

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [self._moments(reader, Quantity.PINBALL, self.alpha)]


class Explained(Regression):
    """One minus the share of the target's variance that is left over. `multioutput` also takes "variance_weighted"."""

    higher_is_better = True
    _multioutputs = (*Regression._multioutputs, "variance_weighted")
    _differs_by_column = True
    _quantity: ClassVar[Quantity]

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [self._moments(reader, self._quantity), self._moments(reader, Quantity.TRUTH)]

    @abstractmethod
    def _left_over(self, errors: Moments) -> FloatArray: ...

    def _formula(self, *statistics: Any) -> Any:
        errors, truth = statistics
        if truth.weight == 0:
            return self._combine(np.full(self._outputs, self._undefined()))
        variance, left_over = truth.variance, self._left_over(errors)
        varies = variance > 0
        if isinstance(self.multioutput, str) and self.multioutput == "variance_weighted" and varies.any():
            return float(1 - left_over[varies].sum() / variance.sum())
        if not varies.all():
            variance = np.where(varies, variance, self._undefined("y_true does not vary"))
        return self._combine(1 - left_over / variance)


class R2(Explained):
    """The coefficient of determination: 1 − MSE / Var(y_true). It is undefined while y_true is constant.

    >>> R2().step([0, 1, 2, 3], [1, 1, 2, 2])
    0.6
    """

    _quantity = Quantity.SQUARED_ERROR

    def _left_over(self, errors: Moments) -> FloatArray:
        return errors.mean


class ExplainedVariance(Explained):
    """1 − Var(y_pred − y_true) / Var(y_true): R² that forgives a constant offset.

    >>> ExplainedVariance().step([0, 1, 2], [5, 6, 7])
    1.0
    """

    _quantity = Quantity.ERROR

    def _left_over(self, errors: Moments) -> FloatArray:
        return errors.variance


class MaxError(Regression):
    """The largest |y_pred − y_true| among the rows whose weight is not 0.

    >>> MaxError().step([0, 0], [2, -5])
    5.0
    """

    higher_is_better = False

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [LargestSpec(reader, outputs=self._outputs)]

    def _formula(self, *statistics: Any) -> Any:
        errors = statistics[0].errors
        return self._combine(errors.copy() if errors[0] >= 0 else np.full(self._outputs, self._undefined()))


class Pearson(Regression):
    """Pearson's correlation: Cov(y_true, y_pred) / (SD(y_true) × SD(y_pred)).

    >>> round(Pearson().step([1, 2, 3], [6, 4, 2]), 12)
    -1.0
    """

    higher_is_better = True
    _differs_by_column = True

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [ComomentsSpec(reader, outputs=self._outputs)]

    def _formula(self, *statistics: Any) -> Any:
        if statistics[0].weight == 0:
            return self._combine(np.full(self._outputs, self._undefined()))
        truth, pred, both = statistics[0].products()
        scale = np.sqrt(truth) * np.sqrt(pred)
        if not scale.all():
            scale = np.where(scale > 0, scale, self._undefined("y_true or y_pred does not vary"))
        return self._combine(np.clip(both / scale, -1, 1))
