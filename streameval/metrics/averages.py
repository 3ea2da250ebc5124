"""The base of every metric that is the weighted mean of one value per row."""

from typing import Any, TypeVar

import numpy as np

from streameval.aliases import FloatArray
from streameval.metrics.intervals import Estimate
from streameval.results.base import first_slot
from streameval.results.types import Interval
from streameval.statistics.moments import Moments

R = TypeVar("R")


class Average(Estimate[R]):
    """Its first statistic is the `Moments` of that value."""

    #: The value cannot fall below this, so neither does its interval.
    _floor = 0.0

    def _transform(self, mean: FloatArray) -> FloatArray:
        """A rising function from the mean to the metric."""
        return mean

    def _combine(self, values: FloatArray) -> FloatArray:
        """Each slot's result, from its value for each output."""
        return values[:, 0]

    def read_out(self, *statistics: Any) -> Any:
        mean, empty = statistics[0].mean()
        self.undefined(empty)
        return self._combine(self._transform(mean))

    def _interval(self, z: float, *statistics: Any) -> Interval:
        moments: Moments = statistics[0]
        if (weight := moments.weight[0]) <= 1:
            return self._too_few()
        with np.errstate(invalid="ignore"):
            mean, reach = moments.mean()[0], z * np.sqrt(moments.variance() / (weight - 1))
            ends = np.maximum(mean - reach, self._floor), mean + reach
        return Interval(*(first_slot(self._combine(self._transform(end))) for end in ends))
