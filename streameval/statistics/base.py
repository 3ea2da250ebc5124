"""What every statistic is, and the frozen options that describe one.

A statistic holds any number of slots, each the summary of its own rows. A lone metric has one, and a group or a pane
is one of many.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeAlias, TypeVar

import numpy as np

from streameval.aliases import Array, FloatArray, IntArray
from streameval.inputs.domains import Domain
from streameval.inputs.rows import Reader
from streameval.jit import helper
from streameval.storage.checks import Tree, saved_array

#: The slot of all the rows, or of each.
Slots: TypeAlias = int | IntArray


class Statistic(ABC):
    """It starts with no slots. `add` and `merge` cannot fail."""

    size = 0
    decays = True
    #: The domains of truth and prediction that `add_checked` tests for itself, in the pass that adds them.
    checks: tuple[Domain, Domain] | None = None

    @abstractmethod
    def grow(self, size: int) -> None:
        """Add empty slots, to make `size`."""

    @abstractmethod
    def add(self, truth: Array, pred: Array, weight: FloatArray | None, slots: Slots) -> Any:
        """Add contiguous rows that a reader has passed."""

    def add_checked(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        """Add vectors to the first slot if they are inside `checks`, and their weights valid. Otherwise do nothing."""
        return weight is None and bool(self.add(truth, pred, None, 0))

    def accepts(self, truth: Array, pred: Array) -> bool:
        """Whether saved rows, of the shapes that the reader gives, are safe for the kernels."""
        return self.checks is None or (self.checks[0].holds(truth) and self.checks[1].holds(pred))

    @abstractmethod
    def merge(self, other: Self, source: IntArray, target: IntArray) -> None:
        """Add each `source` slot of `other` to the `target` slot beside it, keeping none of its memory."""

    @abstractmethod
    def scale(self, factor: float) -> None:
        """Multiply every weight so far by `factor`, which is at most 1."""

    @abstractmethod
    def dump(self) -> Tree:
        """All of the state and none of the caches. The arrays may be the live ones."""

    @abstractmethod
    def restore(self, tree: Tree, size: int) -> None:
        """Take `size` slots from a dump that may be damaged, or raise `FormatError`."""

    @abstractmethod
    def copy(self) -> Self: ...


class Table(Statistic):
    """A statistic that is one array, `state`, with an entry of the same shape for each slot."""

    empty = 0.0

    def __init__(self, *shape: int) -> None:
        self.state = self._room = np.empty((0, *shape))

    def grow(self, size: int) -> None:
        self._room = with_room(self._room, self.size, size, self.empty)
        self.state, self.size = self._room[:size], size

    def dump(self) -> Tree:
        return self.state

    def restore(self, tree: Tree, size: int) -> None:
        self.state = self._room = saved_array(tree, (size, *self.state.shape[1:]))
        self.size = size

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.state = twin._room = self.state.copy()
        return twin


def with_room(array: Array, used: int, wanted: int, fill: float = 0) -> Array:
    """The array, or a longer one with its `used` entries. It grows fourfold while small, and at last by a quarter."""
    if wanted <= len(array):
        return array
    bits = (wanted - 1).bit_length()
    length = wanted if not used else 1 << bits + (bits % 2) * (array[0].nbytes <= 64) if bits <= 20 else wanted * 5 // 4
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[:used] = array[:used]
    if fill:
        longer[used:] = fill
    return longer


@helper
def slot_at(slots: Any, i: int) -> Any:
    """Row i's slot, unsigned to spare numba's test for negative indices. None puts every row in the first."""
    if slots is None:
        return np.uint64(0)
    return np.uint64(slots[np.uint64(i)])


def for_kernel(state: Array, slots: Slots) -> tuple[Array, IntArray | None]:
    """The arguments for a kernel that uses `slot_at`."""
    return ((state[slots:] if slots else state), None) if isinstance(slots, int) else (state, slots)


S = TypeVar("S", bound=Statistic, covariant=True)


@dataclass(frozen=True)
class Spec(Generic[S]):
    """All that decides a statistic's state. Metrics in a set share the statistics whose specs are equal."""

    reader: Reader
    kind: type[S]
    options: tuple[Any, ...] = ()

    def create(self, size: int) -> S:
        statistic = self.kind(*self.options)
        statistic.grow(size)
        return statistic
