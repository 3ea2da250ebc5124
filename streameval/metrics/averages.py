"""The base of every metric that is the weighted mean of one value per row."""

from typing import Any

import numpy as np

from streameval.aliases import FloatArray
from streameval.metrics.intervals import Estimate
from streameval.results.types import Interval
from streameval.statistics.moments import Moments


class Average(Estimate[Any]):
    """Its first statistic is the `Moments` of that value."""

    #: The value cannot fall below this, so neither does its interval.
    _floor = 0.0

    def _transform(self, mean: FloatArray) -> FloatArray:
        """A rising function from the mean to the metric."""
        return mean

    def _combine(self, values: FloatArray) -> Any:
        """The result from each output's value."""
        return float(values[0])

    def _formula(self, *statistics: Any) -> Any:
        moments: Moments = statistics[0]
        if moments.weight > 0:
            return self._combine(self._transform(moments.mean))
        return self._combine(np.full(len(moments.state), self._undefined()))

    def _interval(self, z: float, *statistics: Any) -> Interval:
        moments: Moments = statistics[0]
        if moments.weight <= 1:
            return self._too_few()
        with np.errstate(invalid="ignore"):
            reach = z * np.sqrt(moments.variance / (moments.weight - 1))
            ends = np.maximum(moments.mean - reach, self._floor), moments.mean + reach
        return Interval(*(self._combine(self._transform(end)) for end in ends))
