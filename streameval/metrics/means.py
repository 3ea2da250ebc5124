"""Means of the caller's own values."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray, NanPolicy
from streameval.core.metric import OneArray
from streameval.core.options import difference
from streameval.errors import InputError
from streameval.inputs import options as check
from streameval.inputs.containers import to_column
from streameval.inputs.domains import FINITE
from streameval.inputs.regression import Targets, Values
from streameval.metrics.averages import Average
from streameval.metrics.regression import AverageError, M
from streameval.statistics.base import Spec
from streameval.statistics.moments import Moments
from streameval.statistics.quantities import the_prediction, the_value


class Mean(OneArray[float], Average[float]):
    """The weighted mean of any values, such as a loss.

    >>> loss = Mean()
    >>> loss.update(0.5, sample_weight=30)  # a batch's mean loss, and its size
    >>> loss.update(2.5, sample_weight=10)
    >>> loss.compute()
    1.0
    """

    _floor = -math.inf

    def __init__(self, *, nan_policy: NanPolicy = "raise") -> None:
        self.uses(Spec(Values(omit=check.omits(nan_policy)), Moments, (the_value,)))


class MeanMetric(AverageError[M]):
    """The base for your own metric, where it is the mean of one value per row. Define `per_sample`.

    >>> import numpy as np
    >>> class Overshoot(MeanMetric):
    ...     higher_is_better = False
    ...     def per_sample(self, y_true, y_pred):
    ...         return np.maximum(y_pred - y_true, 0)
    >>> Overshoot().step([1, 1], [4, 0])
    1.5
    """

    higher_is_better: bool | None = None
    _floor = -math.inf

    @abstractmethod
    def per_sample(self, y_true: FloatArray, y_pred: FloatArray) -> FloatArray:
        """One finite value for each element. Both arrays are float64 and hold only the valid rows that count."""

    def _needs(self, reader: Targets) -> Sequence[Spec[Any]]:
        return [self._moments(replace(reader, derive=_PerSample(self)), the_prediction)]


class _PerSample:
    """A metric's `per_sample`, which equals that of another with the same class and options."""

    def __init__(self, metric: MeanMetric[Any]) -> None:
        self._metric = metric

    def __call__(self, y_true: Array, y_pred: Array) -> Array:
        copies = y_true.astype(np.float64), y_pred.astype(np.float64)  # which it may write to
        column = to_column(self._metric.per_sample(*copies), "the result of per_sample")
        if column.values.shape != y_true.shape:
            raise InputError(f"per_sample returned shape {column.values.shape} for rows of shape {y_true.shape}.")
        if not FINITE.holds(result := column.numbers()):
            first = int(np.argmax(FINITE.outside(result)))
            given = f"y_true={y_true.flat[first]}, y_pred={y_pred.flat[first]}"
            raise InputError(f"per_sample returned {result[first]} for {given}. Values must be finite.")
        return result.reshape(y_true.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _PerSample) and difference(self._metric, other._metric) is None

    def __hash__(self) -> int:
        return hash(type(self._metric))
