"""The short way in: two vectors that need no mask, encoding or reduction go straight to the kernels.

Nothing here raises or decides a result. Whatever it turns down takes the full way, through a `Reader`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs.containers import library_of, to_column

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
    plain = column.missing is None and column.hidden is None and column.categories is None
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


def flattened(truth: Array, pred: Array) -> tuple[Array, Array]:
    """Both as contiguous vectors if they pair element by element; otherwise two vectors that do not pair."""
    first, second = truth.shape, pred.shape
    if first == second or first == (*second, 1) or second == (*first, 1):
        return truth.ravel(), pred.ravel()
    return np.empty(0), np.empty(1)
