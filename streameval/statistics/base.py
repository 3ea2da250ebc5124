"""What every statistic is, and the frozen options that describe one."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np

from streameval.aliases import Array, FloatArray
from streameval.errors import FormatError
from streameval.inputs.rows import Reader

#: Saved state: dicts and lists of JSON values and NumPy arrays.
Tree = Any


class Statistic(ABC):
    #: Whether `add`, given no weights, refuses all that its reader would, so that a lone metric need not check first.
    checks_itself = False
    #: Whether it does so given weights too, which may then have any dtype and need not be valid.
    checks_weights = False

    @abstractmethod
    def add(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        """Add contiguous rows. Those that a reader passed are always taken; on False nothing was changed."""

    @abstractmethod
    def merge(self, other: Self) -> None:
        """Add `other`, keeping none of its memory. It cannot fail."""

    def merge_all(self, others: Sequence[Self]) -> None:
        for other in others:
            self.merge(other)

    @abstractmethod
    def scale(self, factor: float) -> None:
        """Multiply every weight so far by `factor`, which is at most 1."""

    @abstractmethod
    def dump(self) -> Tree:
        """All of the state and none of the caches. The arrays may be the live ones."""

    @abstractmethod
    def restore(self, tree: Tree) -> None:
        """Fill an empty statistic from a dump that may be damaged, or raise `FormatError`."""

    def copy(self) -> Self:
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(twin, name, value.copy())
        return twin


S = TypeVar("S", bound=Statistic, covariant=True)


@dataclass(frozen=True)
class Spec(ABC, Generic[S]):
    """All that decides a statistic's state. Metrics in a set share the statistics whose specs are equal."""

    reader: Reader

    @abstractmethod
    def create(self) -> S:
        """An empty statistic."""

    def fits(self, truth: Array, pred: Array) -> bool:
        """Whether saved rows have the shapes that the reader gives, which the kernels take for granted."""
        return truth.ndim == pred.ndim == 1

    def takes(self, truth: Array, pred: Array, weight: FloatArray | None) -> bool:
        """Whether saved rows are such as the reader gives."""
        return self.fits(truth, pred) and self.create().add(truth, pred, weight)

    def least_saved(self) -> int:
        """How many values a dump has at least, so that a small file cannot ask for much memory."""
        return 0


@dataclass(frozen=True)
class ColumnsSpec(Spec[S]):
    """For a statistic that keeps `outputs` columns apart."""

    outputs: int = field(default=1, kw_only=True)

    def fits(self, truth: Array, pred: Array) -> bool:
        return truth.shape == pred.shape and (pred.shape[1:] or (1,)) == (self.outputs,)

    def least_saved(self) -> int:
        return self.outputs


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


def saved_size(tree: Tree) -> int:
    if isinstance(tree, list | dict):
        return sum(map(saved_size, tree.values() if isinstance(tree, dict) else tree))
    return tree.size if isinstance(tree, np.ndarray) else 0
