"""The short way in: vectors that need no encoding or reduction go straight to the kernels.

Nothing here raises or decides a result. Whatever it turns down takes the full way, through a `Reader`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs.class_scores import ClassScores
from streameval.inputs.containers import Column, library_of, to_column
from streameval.inputs.domains import ANY
from streameval.jit import DTYPES

_NOT_PLAIN = np.empty((0, 0, 0), dtype=object)


def _scalar(value: Any) -> Array:
    return np.array((value,))


def _tensor(tensor: Any) -> Array:
    try:
        values: Array = (tensor.detach() if tensor.requires_grad else tensor).numpy()
    except (TypeError, RuntimeError):  # on an accelerator, where it may be reduced first, or of a dtype NumPy lacks
        return _NOT_PLAIN
    return values


def _container(data: Data) -> Array:
    try:
        column = to_column(data, "")
    except InputError:
        return _NOT_PLAIN
    plain = column.missing is None and column.hidden is None and column.categories is None and not column.names
    return column.values if plain else _NOT_PLAIN


class _Views(dict[type, Callable[[Any], Array]]):
    """For each type, the cheapest way to see a value as a NumPy array."""

    def __missing__(self, kind: type) -> Callable[[Any], Array]:
        if issubclass(kind, int | float | np.number | np.bool_):
            self[kind] = _scalar
        elif library_of(kind) == "torch":
            self[kind] = _tensor
        elif library_of(kind).startswith("jax"):
            self[kind] = lambda array: _NOT_PLAIN if array.ndim > 1 else _container(array)
        else:
            self[kind] = _container
        return self[kind]


VIEWS = _Views({np.ndarray: lambda array: array})


def best_classes(scores: Array) -> Array:
    """The class with the highest score in each row, unless a score is missing."""
    winners, top = ClassScores(Column("y_pred", scores), 1).best()
    return winners if ANY.holds(top) else _NOT_PLAIN


def flattened(truth: Array, pred: Array, grids: bool) -> tuple[Array, Array]:
    """Both as contiguous vectors if they pair element by element; otherwise two vectors that do not pair."""
    first, second = truth.shape, pred.shape
    pair = first == second or first == (*second, 1) or second == (*first, 1)
    if pair and (grids or first[1:] in ((), (1,))):
        return truth.ravel(), pred.ravel()
    return np.empty(0), np.empty(1)


def selected(truth: Array, pred: Array, weight: Array | None, mask: Data) -> tuple[Array, Array, Array | None] | None:
    """The kept rows and their weights, if the mask and the weights are vectors with one entry for each row."""
    rows = truth.shape[:1]
    if not rows or pred.shape[:1] != rows:
        return None
    if weight is not None:
        if weight.shape != rows or weight.dtype not in DTYPES:
            return None
        weight = weight.ravel()
    if mask is not None:
        mask = VIEWS[type(mask)](mask)
        if mask.shape != rows or mask.dtype != bool:
            return None
        (kept,) = mask.nonzero()
        truth, pred, weight = truth.take(kept, 0), pred.take(kept, 0), None if weight is None else weight.take(kept)
    return truth, pred, weight
