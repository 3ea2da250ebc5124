"""Means of the caller's own values."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from streameval.aliases import FloatArray
from streameval.core.metric import OneArray
from streameval.core.options import difference
from streameval.inputs import options as check
from streameval.inputs.regression import Derived, Targets, Values
from streameval.metrics.averages import Average
from streameval.metrics.regression import AverageError
from streameval.statistics.base import Spec
from streameval.statistics.moments import MomentsSpec, Quantity


class Mean(OneArray[Any], Average):
    """The weighted mean of any values, such as a loss.

    >>> loss = Mean()
    >>> loss.update(0.5, sample_weight=30)  # a batch's mean loss, and its size
    >>> loss.update(2.5, sample_weight=10)
    >>> loss.compute()
    1.0
    """

    _floor = -math.inf

    def __init__(self, *, nan_policy: str = "raise") -> None:
        self._uses(MomentsSpec(Values(omit=check.omits(nan_policy)), Quantity.PRED, checks_itself=True))


class MeanMetric(AverageError):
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
        derived = Derived(omit=reader.omit, outputs=reader.outputs, function=_PerSample(self))
        return [MomentsSpec(derived, Quantity.PRED, outputs=self._outputs)]


class _PerSample:
    """A metric's `per_sample`, which equals that of another with the same class and options."""

    def __init__(self, metric: MeanMetric) -> None:
        self._metric = metric

    def __call__(self, y_true: FloatArray, y_pred: FloatArray) -> FloatArray:
        return self._metric.per_sample(y_true, y_pred)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _PerSample) and difference(self._metric, other._metric) is None

    def __hash__(self) -> int:
        return hash(type(self._metric))
