"""Thresholds as text that, copied into an option, gives the counts that are shown beside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import streameval as se
from streameval.inputs.thresholds import cut
from streameval.report.derived import derive
from streameval.statistics.histogram.curves import Points

_DTYPES = [np.dtype(name) for name in ("float64", "float32", "float16")]


def threshold_text(threshold: float) -> str:
    """The shortest decimal that is this very number."""
    return repr(float(threshold) + 0.0).removesuffix(".0")


@dataclass(frozen=True)
class Thresholds:
    """The points of a curve whose counts are exact."""

    points: Points
    from_logits: bool

    @classmethod
    def of(cls, metrics: Any, points: Points) -> "Thresholds":
        return cls(points.take(points.exact), derive(metrics, se.ROCCurve, "binary").from_logits)

    def is_exact(self, threshold: float) -> bool:
        return bool((self.points.thresholds == threshold).any())

    def text(self, threshold: float) -> str:
        """The shortest decimal between the same two scores, in each dtype that the scores may have had."""
        for place in np.flatnonzero(self.points.thresholds == threshold).tolist():
            dtypes = [dtype for dtype in _DTYPES if self._in_gap(threshold, place, dtype)]
            for digits in range(1, 17) if dtypes else ():
                rounded = float(f"{threshold:.{digits}g}")
                if all(self._in_gap(rounded, place, dtype) for dtype in dtypes):
                    return threshold_text(rounded)
        return threshold_text(threshold)

    def _in_gap(self, threshold: float, place: int, dtype: np.dtype[Any]) -> bool:
        return bool(self.points.below[place] <= cut(threshold, self.from_logits, dtype) < self.points.above[place])
