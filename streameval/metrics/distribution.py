"""The distribution of scores without labels, and how far it has drifted from a reference."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Data, NanPolicy
from streameval.core.metric import NO_ROWS, OneArray
from streameval.errors import InputError, undefined
from streameval.inputs import options as check
from streameval.inputs.domains import ANY
from streameval.inputs.regression import Values
from streameval.results.base import Result
from streameval.statistics.base import Spec
from streameval.statistics.distribution import Cumulative, Distribution
from streameval.statistics.histogram.grid import HIGH, LOW
from streameval.statistics.quantities import the_prediction

_DECILES = np.arange(1, 10) / 10


@dataclass(frozen=True, repr=False, eq=False)
class DistributionResult(Result):
    """The lowest scores at which a tenth, half and nine tenths of the weight are reached."""

    p10: float
    median: float
    p90: float


@dataclass(frozen=True, repr=False, eq=False)
class DriftResult(Result):
    """`psi` is the population stability index over the reference's deciles; `ks` the largest gap between the two CDFs.

    `effective_rows` is 1 / (1/n + 1/m) for the two sample sizes, which is what sets the noise in both.
    """

    psi: float
    ks: float
    effective_rows: float

    def noise(self, z: float) -> dict[str, float]:
        """How large chance alone makes each, as rarely as a normal value lies `z` standard errors above its mean."""
        freedom, chance = len(_DECILES), math.erfc(z / math.sqrt(2)) / 2
        chi_squared = freedom * (1 - 2 / (9 * freedom) + z * math.sqrt(2 / (9 * freedom))) ** 3  # Wilson and Hilferty
        return {
            "psi": chi_squared / self.effective_rows,
            "ks": math.sqrt(math.log(2 / chance) / 2 / self.effective_rows),
        }


def compare(reference: Cumulative, current: Cumulative) -> DriftResult:
    if not reference.weight or not current.weight:
        return DriftResult(undefined("Drift", NO_ROWS), math.nan, math.nan)
    ends = np.concatenate([side.cells[:, LOW : HIGH + 1].ravel() for side in (reference, current)])
    ks = max(abs(reference.at(ends, side) - current.at(ends, side)).max() for side in ("left", "right"))
    edges, deciles = np.unique(reference.quantiles(_DECILES), return_counts=True)
    tied = edges[deciles > 1]  # such a score has a bin of its own, or it would hide every score below it
    below = [np.sort(np.append(side.at(edges), side.at(tied, "left"))) for side in (reference, current)]
    shares = [np.diff(side, prepend=0, append=1) for side in below]
    used = (shares[0] > 0) | (shares[1] > 0)
    # An empty bin would make the index infinite, so it counts as holding half a row.
    expected, found = (
        np.where(share > 0, share, 0.5 / max(side.weight, 1))[used]
        for share, side in zip(shares, (reference, current), strict=True)
    )
    psi = float((found - expected) @ np.log(found / expected))
    return DriftResult(psi, float(ks), 1 / (1 / reference.weight + 1 / current.weight))


class ScoreDistribution(OneArray[DistributionResult]):
    """The distribution of scores, without labels: a reference to save, or the scores to compare with one.

    >>> reference, today = ScoreDistribution(), ScoreDistribution()
    >>> reference.update([0.1, 0.2, 0.3, 0.4])
    >>> today.update([0.3, 0.4, 0.5, 0.6])
    >>> today.drift(reference).ks, today.compute().median
    (0.5, 0.4)
    """

    option_help = {"max_bins": "Results are exact up to this many distinct scores."}

    def __init__(self, *, max_bins: int = 4096, nan_policy: NanPolicy = "raise") -> None:
        self.max_bins = check.whole("max_bins", max_bins, 1, 1 << 26)
        reader = Values(omit=check.omits(nan_policy), name="scores", domain=ANY)
        self.uses(Spec(reader, Distribution, (the_prediction, self.max_bins)))

    def drift(self, reference: "ScoreDistribution | Data") -> DriftResult:
        """PSI and KS against another distribution, or against an array of scores."""
        return compare(as_distribution(reference).cumulative(), self.cumulative())

    def cumulative(self) -> Cumulative:
        """The distribution function."""
        return self.read_state(lambda state: state.statistics[0].cumulative()[0])  # type: ignore[no-any-return]

    def read_out(self, *statistics: Any) -> Any:
        slots = statistics[0].cumulative()
        self.undefined([not scores.weight for scores in slots])
        return [DistributionResult(*scores.quantiles(_DECILES[::4]).tolist()) for scores in slots]


def as_distribution(reference: "ScoreDistribution | Data") -> ScoreDistribution:
    if isinstance(reference, ScoreDistribution):
        return reference
    distribution = ScoreDistribution()
    try:
        distribution.update(reference)
    except InputError as error:
        raise InputError(
            f"reference must be scores or a ScoreDistribution; se.load opens a saved one. {error}"
        ) from None
    return distribution
