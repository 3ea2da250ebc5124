"""Confidence intervals. Weights count as repeated rows, so the sample size is their sum."""

import math
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np

from streameval.core.metric import Metric
from streameval.errors import InputError
from streameval.inputs.options import number
from streameval.results.types import Interval

R = TypeVar("R")


class Estimate(Metric[R]):
    """A metric whose sampling uncertainty is known."""

    def confidence_interval(self, level: float = 0.95) -> Interval:
        """Where the population's value probably lies, if the rows are independent draws from it."""
        if number("level", level, 0, 1, above=True) == 1:
            raise InputError("level must be below 1, such as 0.95.")
        z = NormalDist().inv_cdf((1 + level) / 2)
        return self.read_state(lambda state: self._interval(z, *self.statistics_in(state)))

    def _interval(self, z: float, *statistics: Any) -> Interval:
        """The interval that reaches `z` standard errors."""
        raise self._no_interval()

    def _no_interval(self, advice: str = "") -> InputError:
        return InputError(f"{self.describe()} has no confidence interval.{advice}")

    def _too_few(self) -> Interval:
        self.undefined(
            reason="a confidence interval needs a weight above 1, as in two rows, of each kind that it compares"
        )
        return Interval(math.nan, math.nan)


def wilson(hits: Any, trials: Any, z: float) -> Interval:
    with np.errstate(all="ignore"):
        reach = z * np.sqrt(hits * np.maximum(1 - hits / trials, 0) + z * z / 4)
        return Interval(*(np.clip((hits + z * z / 2 + side) / (trials + z * z), 0, 1) for side in (-reach, reach)))
