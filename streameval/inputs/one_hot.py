"""One-hot truth has the shape of its predictions, so it could pass for a grid of the labels 0 and 1."""

from collections.abc import Iterable

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError

_SMALL = 9  # a real grid with fewer values can look one-hot by chance, so the predictions must look so too


def refuse_one_hot(truth: Array, pred: Array, kept: Array | None, axes: Iterable[int], advice: str) -> None:
    """Raise if the elements that are `kept` are one-hot along one of `axes`. Some vectors may be padding: all 0."""
    if truth.ndim < 2 or not truth.size:
        return
    counted = None
    if kept is not None:
        counted = np.zeros(truth.shape, bool)
        counted.flat[kept] = True
        truth = np.where(counted, truth, 0)
    size, ones = truth.size if kept is None else len(kept), np.count_nonzero(truth)
    for axis in axes:
        width = truth.shape[axis]
        if width < 2 or not 0.9 * size / width <= ones <= truth.size / width:
            continue
        sums = (truth == 1).sum(axis=axis)
        vectors = sums.size if counted is None else np.count_nonzero(counted.any(axis=axis))
        hot = ones and sums.max() == 1 and sums.sum() == ones >= 0.9 * vectors
        if hot and (size >= _SMALL or _like_class_scores(pred.reshape(truth.shape), axis)):
            raise InputError(
                f"y_true has shape {truth.shape} and is one-hot. Pass y_true.argmax({axis}), a label per row{advice}. "
                "If each element is a row of its own, flatten both."
            )


def _like_class_scores(pred: Array, axis: int) -> bool:
    if pred.dtype.kind == "f" and ((pred < 0) | (pred > 1)).any():
        return bool((pred != np.floor(pred)).any())
    return bool((abs(pred.sum(axis=axis, dtype=np.float64) - 1) <= 0.02).all())
