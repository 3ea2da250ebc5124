"""The contract that every metric, set, group and window keeps."""

import inspect
import os
import weakref
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Self, TypeVar

from streameval.core import options as _options
from streameval.core.eager import untraced
from streameval.core.state import Batch, Broken, Plan, State
from streameval.errors import FormatError, InputError, MergeError
from streameval.interrupts import held
from streameval.locks import next_lock
from streameval.results import tidy
from streameval.statistics.base import Tree, require, saved_count
from streameval.storage import container, files, registry

R = TypeVar("R")
A = TypeVar("A", bound="Accumulator[Any]")


class _Constructed(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        instance = super().__call__(*args, **kwargs)
        instance._start(instance._blank())
        instance._options = _options.record(instance, args, kwargs)
        return instance

    @property
    def __signature__(cls) -> inspect.Signature:
        return _options.signature(cls)


class Accumulator(Generic[R], metaclass=_Constructed):
    """Takes batches with `update`, joins others with `merge`, and reports with `compute`.

    Every method is safe from several threads and after a fork. A call that is refused changes nothing, and one that
    Ctrl-C interrupts is whole or absent.
    """

    #: True or False where the result has a better direction, otherwise None.
    higher_is_better: bool | None = None

    _options: dict[str, Any]
    _plan: Plan
    _state: Any
    _owner: "Accumulator[Any] | None"  # the set whose state this member reads
    _lock: Any
    _omitted: int
    _form: str | None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        registry.register(cls)

    # What a subclass defines.

    @abstractmethod
    def _blank(self) -> State:
        """An empty state."""

    @abstractmethod
    def _read(self, *args: Any, **kwargs: Any) -> Batch:
        """Validate the arguments of `update`, and the `tags=` of any wrappers. It may raise, and changes nothing."""

    @abstractmethod
    def _evaluate(self, state: Any) -> R:
        """The result for a state, this accumulator's own or a group's or window's."""

    @abstractmethod
    def _records(self, result: Any) -> Iterator[tidy.Record]:
        """The numbers in a result."""

    @untraced
    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch, or one row: all of it, or on an error none."""
        self._take(self._read(*args, **kwargs))

    @untraced
    def compute(self) -> R:
        """The result so far. It changes nothing and talks to no other worker."""
        with self._lock:
            return self._evaluate(self._current())

    @untraced
    def step(self, *args: Any, **kwargs: Any) -> R:
        """Add a batch as `update` does, and return the result for that batch alone."""
        batch, alone = self._read(*args, **kwargs), self._blank()
        self._must_own_state(InputError)
        alone.admit(batch)
        for reader, rows in enumerate(batch):
            alone.add(reader, rows)
        result = self._evaluate(alone)  # first, since a warning may be raised as an error
        self._take(batch)
        return result

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which has the same class and options, and return this accumulator."""
        self._must_own_state(MergeError)
        if not isinstance(other, Accumulator):
            raise MergeError(f"Cannot merge a {type(other).__name__} into {self._describe()}. Pass an accumulator.")
        if other is self:
            raise MergeError("Cannot merge an accumulator into itself: every row would count twice.")
        if found := _options.difference(self, other):
            raise MergeError(f"Cannot merge: {found}. Build both with the same class and options.")
        theirs = other.copy()  # so that no two locks are ever held at once
        with self._lock:
            if self._form and theirs._form and self._form != theirs._form:
                raise MergeError(f"Cannot merge: one has {self._form} and the other {theirs._form}.")
            self._current().admit_merge(theirs._state)
            self._commit(self._merge, theirs)
        return self

    @untraced
    def reset(self) -> None:
        """Forget every row."""
        self._must_own_state(InputError)
        self._adopt(self.empty())

    def copy(self) -> Self:
        """An independent accumulator with the same options and rows."""
        with self._lock:
            twin = self._twin(self._snapshot())
            twin._omitted, twin._form = self.omitted, self._form
        return twin

    def empty(self) -> Self:
        """An independent accumulator with the same options and no rows."""
        return self._twin(self._blank())

    @property
    def count(self) -> int:
        """The number of rows taken, whatever their weights."""
        with self._lock:
            return self._count(self._current())

    @property
    def omitted(self) -> int:
        """The number of rows that `nan_policy="omit"` skipped."""
        return (self._owner or self)._omitted

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """The result as flat names and floats, for a logger. Curves and matrices are left out."""
        return tidy.flat(self._records(self.compute()), prefix)

    def to_rows(self) -> list[dict[str, Any]]:
        """The result with one number to a row, for a data frame."""
        return tidy.rows(self._records(self.compute()))

    def to_bytes(self) -> bytes:
        """The options and the state, for `from_bytes`."""
        return self._encode(None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_bytes` to a file. After a crash the path holds the old file or the new one."""
        files.write_atomically(path, self.to_bytes())

    def state_dict(self) -> dict[str, bytes]:
        """The options and the state, in a form that `torch.load(..., weights_only=True)` accepts."""
        return {"streameval": self.to_bytes()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace this accumulator's rows with those of a `state_dict` made with the same options."""
        self._must_own_state(InputError)
        if not isinstance(state, Mapping) or "streameval" not in state:
            raise FormatError("This is not an accumulator's state_dict(): it has no 'streameval' entry.")
        self._adopt(_decode(state["streameval"], {}, like=self))

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled beside the bytes: the classes, so that a worker need not have imported them, and odd options.
        classes: dict[str, Any] = {}
        return _decode, (self._encode(classes), classes)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __repr__(self) -> str:
        return self._describe("broken" if isinstance(self._state, Broken) else f"count={self.count}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("_options", ()):
            raise AttributeError(f"{name} is fixed once rows can arrive. Make a new {type(self).__name__} instead.")
        super().__setattr__(name, value)

    def _start(self, state: State) -> None:
        self._state, self._lock, self._owner, self._omitted, self._form = state, next_lock(), None, 0, None

    def _twin(self, state: State) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._start(state)
        return twin

    def _current(self) -> Any:
        """The state with every row so far. The lock must be held."""
        return self._state

    def _snapshot(self) -> State:
        return self._current().copy()  # type: ignore[no-any-return]

    def _count(self, state: Any) -> int:
        return int(max(state.counts()))

    def _take(self, batch: Batch) -> None:
        self._must_own_state(InputError)
        form = batch[0].form
        with self._lock:
            if form and self._form and form != self._form:
                raise InputError(f"This batch has {form}, but the earlier ones had {self._form}.")
            self._current().admit(batch)
            self._commit(self._add, batch)

    def _add(self, batch: Batch) -> None:
        omitted = 0
        for reader, rows in enumerate(batch):
            self._state.add(reader, rows)
            omitted = max(omitted, rows.omitted)
        if omitted or batch[0].form:
            self._omitted, self._form = self._omitted + omitted, batch[0].form or self._form

    def _merge(self, other: Self) -> None:
        self._state.merge(other._state)
        self._omitted, self._form = self._omitted + other._omitted, self._form or other._form

    def _commit(self, change: Callable[..., Any], *args: Any) -> Any:
        """Make a change of several steps. Ctrl-C waits for its end, and a failure leaves no state to misread."""
        with held:
            try:
                return change(*args)
            except BaseException as error:
                self._break(error)
                raise

    def _break(self, error: BaseException) -> None:
        self._state = Broken(error)

    def _adopt(self, other: Self) -> None:
        with self._lock, held:
            self._state, self._omitted, self._form = other._state, other._omitted, other._form

    def _must_own_state(self, error: type[ValueError]) -> None:
        if self._owner is not None:
            raise error(f"This {type(self).__name__} shares its state with a set. Change the set, or take a copy().")

    def _describe(self, *more: str) -> str:
        defaults = _options.defaults(self.__class__)
        changed = (item for item in self._options.items() if not _options.same(item[1], defaults.get(item[0])))
        return f"{type(self).__name__}({', '.join([*(f'{k}={_options.show(v)}' for k, v in changed), *more])})"

    def _encode(self, classes: dict[str, type] | None) -> bytes:
        twin = self.copy()
        tree = {"state": twin._state.dump(), "omitted": twin._omitted, "form": twin._form}
        return container.pack({"accumulator": registry.describe(self, classes), **tree})


def _decode(data: bytes, classes: Mapping[str, type], like: Accumulator[Any] | None = None) -> Any:
    tree: Tree = container.unpack(data)
    try:
        loaded = registry.build(tree["accumulator"], {**registry.classes_in(like), **classes})
        require(isinstance(loaded, Accumulator), "it holds no accumulator")
        if like is not None and (found := _options.difference(like, loaded)):
            raise MergeError(f"Cannot load this state: {found}. Build the accumulator with the saved options.")
        loaded = loaded if like is None else like.empty()  # which has the caller's clock
        loaded._state.restore(tree["state"])
        require(tree["form"] is None or isinstance(tree["form"], str), "the form of its batches is amiss")
        loaded._omitted, loaded._form = saved_count(tree["omitted"]), tree["form"]
    except (FormatError, MergeError):
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise FormatError(f"The saved state is damaged: {type(error).__name__}: {error}") from error
    return loaded


def from_bytes(data: bytes) -> Any:
    """The accumulator that `to_bytes` described. Nothing named in the data is imported or run."""
    return _decode(data, {})


def load(path: str | os.PathLike[str]) -> Any:
    """The accumulator that `save` wrote."""
    try:
        return from_bytes(files.read(path))
    except FormatError as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from None


def merge(accumulators: Iterable[A]) -> A:
    """Merge any iterable of accumulators into a new one, leaving them unchanged.

    >>> import streameval as se
    >>> first, second = se.MSE(), se.MSE()
    >>> first.update([0, 0, 0], [1, 1, 1])
    >>> second.update(0, 3)
    >>> se.merge([first, second]).compute()
    3.0
    """
    total: A | None = None
    seen: weakref.WeakSet[A] = weakref.WeakSet()
    for accumulator in accumulators:
        if not isinstance(accumulator, Accumulator):
            raise MergeError(f"Cannot merge a {type(accumulator).__name__}. Pass accumulators.")
        if accumulator in seen:
            raise MergeError("The same accumulator was given twice: its rows would count twice.")
        seen.add(accumulator)
        total = accumulator.copy() if total is None else total.merge(accumulator)
    if total is None:
        raise MergeError("There is nothing to merge. Pass at least one accumulator, even an empty one.")
    return total
