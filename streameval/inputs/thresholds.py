"""What a threshold means: a probability, a logit, or a value on the scale of raw scores."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streameval.aliases import Array, FloatArray

_CROWDED = 16.0  # past this logit, probabilities lie too close to 0 or 1 to part all neighbouring scores


class RawThreshold(float):
    """A threshold found on scores that are not probabilities. As `threshold=`, it lets such scores in."""

    __slots__ = ()


class RawThresholds(np.ndarray[Any, np.dtype[np.float64]]):
    """An array whose items are `RawThreshold`s. Arithmetic on it gives plain arrays."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return RawThreshold(item) if isinstance(item, float) else item

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def tolist(self) -> Any:
        return list(self) if self.ndim == 1 else super().tolist()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def sigmoid(logits: Array) -> FloatArray:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits.astype(np.float64))))


def logit(probability: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.log(np.divide(probability, 1 - probability))


def cut(threshold: float, from_logits: bool, dtype: np.dtype[np.generic]) -> float:
    """The float64 that a score of this dtype must exceed to be positive. NaN is below all, even minus infinity."""
    if threshold == -math.inf:
        return math.nan
    if 0 <= threshold <= 1 and (from_logits or dtype.kind == "b"):
        return 0.5 if dtype.kind == "b" else float(logit(threshold))
    with np.errstate(over="ignore"):
        return float(dtype.type(threshold)) if dtype.kind == "f" and not from_logits else threshold


def for_logits(logits: FloatArray, below: FloatArray, above: FloatArray, or_logits: bool) -> FloatArray:
    """Falling thresholds on logits as `cut` takes them, each inside its gap from `below` to before `above`, or NaN.

    They are probabilities as far as those can name the gaps, and with `or_logits` the logits themselves from there on.
    """
    probabilities = np.where(np.isinf(logits), logits, sigmoid(logits))
    back = np.where(np.isinf(logits), logits, logit(probabilities))
    lost = np.isfinite(logits) & ~((below <= back) & (back < above))
    probabilities[lost] = np.nan
    if not or_logits:
        return probabilities
    high = logits >= logits[lost & (logits > _CROWDED)].min(initial=np.inf)
    low = logits <= logits[lost & (logits < -_CROWDED)].max(initial=-np.inf)
    return np.where(high | low, logits, probabilities)
