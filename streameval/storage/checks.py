"""Checks on saved state, which may be damaged behind a right checksum."""

from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import FormatError

#: Saved state: dicts and lists of JSON values and NumPy arrays.
Tree = Any


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise FormatError(f"The saved state is damaged: {problem}.")


def saved_array(value: Any, shape: tuple[int | None, ...], dtype: type = np.float64) -> Array:
    """A writable copy of a saved array, which must have this dtype and shape. None allows any length."""
    require(isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == len(shape), "an array is amiss")
    fits = all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True))
    require(fits, f"an array has shape {value.shape}, not {shape}")
    return np.array(value, order="C")


def saved_count(value: Any) -> int:
    require(type(value) is int and value >= 0, f"a count is {value!r}")
    return int(value)


def saved_list(value: Any, length: int) -> list[Any]:
    require(isinstance(value, list) and len(value) == length, f"a list does not have its {length} entries")
    return list(value)
