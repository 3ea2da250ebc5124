"""Aliases used in signatures."""

import typing
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
BoolArray: TypeAlias = NDArray[np.bool_]
FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]

#: A scalar, a list, or an array, tensor or column from NumPy, PyTorch, JAX, pandas, polars or Arrow.
Data: TypeAlias = Any

Averaged: TypeAlias = Literal["auto", "binary", "macro", "micro", "weighted"]
NanPolicy: TypeAlias = Literal["raise", "omit"]

if TYPE_CHECKING:
    from typing_extensions import TypeVar as TypeVar
else:

    def TypeVar(name, *, default=None, **options):
        """Type checkers read the default, which `typing.TypeVar` takes only from Python 3.13."""
        return typing.TypeVar(name, **options)
