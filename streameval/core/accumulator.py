"""The contract that every metric, set, group and window keeps."""

import inspect
import os
import weakref
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

from streameval.aliases import Array, Data
from streameval.core import options as _options
from streameval.core.eager import untraced
from streameval.core.help import explained, with_options
from streameval.core.inbox import LARGEST_BATCH, Inbox
from streameval.core.plan import Batch, Plan
from streameval.core.state import State
from streameval.errors import FormatError, InputError, MergeError
from streameval.interrupts import Broken, held
from streameval.locks import next_lock
from streameval.results import tidy
from streameval.results.base import first_slot
from streameval.storage import container, files, registry, version_1
from streameval.storage.checks import Tree, require, saved_count

R = TypeVar("R")
T = TypeVar("T")
A = TypeVar("A", bound="Accumulator[Any]")


class _Constructed(ABCMeta):
    def __call__(cls: type[T], *args: Any, **kwargs: Any) -> T:
        try:
            instance: Any = type.__call__(cls, *args, **kwargs)
        except TypeError as error:
            if (better := explained(error, cls.__name__, kwargs, inspect.signature(cls).parameters)) is error:
                raise
            raise better from None
        instance._start(instance.new_state())
        instance.given_options = _options.record(instance, args, kwargs)
        return instance  # type: ignore[no-any-return]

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

    _state: Any
    _owner: "Accumulator[Any] | None"  # the set whose state this member reads
    _lock: Any
    _inbox: Inbox | None
    _had_small_batch: bool
    _read_often = False  # after every small batch, so that the first one after a read needs no inbox
    _omitted: int
    _batch_kind: str | None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        registry.register(cls)
        cls.__doc__ = with_options(cls, _options.defaults(cls))

    @untraced
    def update(self, *args: Data, **kwargs: Data) -> None:
        """Add a batch, or one row: all of it, or on an error none."""
        self._take(self._read("update", args, kwargs))

    @untraced
    def compute(self) -> R:
        """The result so far. It changes nothing and talks to no other worker."""
        with self._lock:
            state = self._current()
            if self._inbox is not None and self._inbox.unneeded:
                self._commit(self._replace_inbox, None)
                self._read_often = True
            if self._read_often:
                vars(self)["_had_small_batch"] = False
            return self.evaluate_state(state)

    @untraced
    def step(self, *args: Data, **kwargs: Data) -> R:
        """Add a batch as `update` does, and return the result for that batch alone."""
        batch, alone = self._read("step", args, kwargs), self.new_state()
        self._must_own_state(InputError)
        alone.add(batch)
        result = self.evaluate_state(alone)  # first, since a warning may be raised as an error
        self._take(batch)
        return result

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which has the same class and options, and return this accumulator."""
        self._must_own_state(MergeError)
        if not isinstance(other, Accumulator):
            raise MergeError(f"Cannot merge a {type(other).__name__} into {self.describe()}. Pass an accumulator.")
        if other is self:
            raise MergeError("Cannot merge an accumulator into itself: every row would count twice.")
        if found := _options.difference(self, other):
            raise MergeError(f"Cannot merge: {found}. Build both with the same class and options.")
        theirs = other.copy()  # so that no two locks are ever held at once
        with self._lock:
            if self._batch_kind and theirs._batch_kind and self._batch_kind != theirs._batch_kind:
                raise MergeError(f"Cannot merge: one has {self._batch_kind} and the other {theirs._batch_kind}.")
            self._commit(self._merge, self._current(), theirs)
        return self

    @untraced
    def reset(self) -> None:
        """Forget every row."""
        self._must_own_state(InputError)
        self._adopt(self.empty())

    def copy(self) -> Self:
        """An independent accumulator with the same options and rows."""
        with self._lock:
            twin = self.with_state(self._own_part(self._current()).copy())
            twin._omitted, twin._batch_kind = self.omitted, self._batch_kind
        return twin

    def empty(self) -> Self:
        """An independent accumulator with the same options and no rows."""
        return self.with_state(self.new_state())

    @property
    def count(self) -> int:
        """The number of rows taken, whatever their weights."""
        return self.read_state(lambda state: int(state.counts().sum(axis=0).max()))

    @property
    def omitted(self) -> int:
        """The number of rows that `nan_policy="omit"` skipped."""
        return (self._owner or self)._omitted

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """The result as flat names and floats, for a logger. Curves and matrices are left out."""
        return tidy.flat(self.records_of(self.compute()), prefix)

    def to_rows(self) -> list[dict[str, Any]]:
        """The result with one number to a row, for a data frame."""
        return tidy.rows(self.records_of(self.compute()))

    def to_bytes(self) -> bytes:
        """The options and the state, for `from_bytes`."""
        return container.pack(self.to_tree())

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
        return _decode, (container.pack(self.to_tree(classes)), classes)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __repr__(self) -> str:
        return self.describe("broken" if isinstance(self._state, Broken) else f"count={self.count}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("given_options", ()):
            raise AttributeError(f"{name} is fixed once rows can arrive. Make a new {type(self).__name__} instead.")
        super().__setattr__(name, value)

    # The protocol: what a subclass defines, and what wrappers, the monitor and reports may use.

    #: The readers and statistics that it needs.
    plan: Plan
    #: The constructor's arguments, and those of them that belong to the process: they are not saved or compared.
    given_options: dict[str, Any]
    local_options: ClassVar[tuple[str, ...]] = ()
    #: What `help` says of each option that this class adds.
    option_help: ClassVar[dict[str, str]] = {}
    #: The wrappers that it is made of, outermost first: "time", "group" and "last".
    layers: tuple[str, ...] = ()

    @abstractmethod
    def new_state(self) -> State:
        """An empty state."""

    @abstractmethod
    def read_batch(self, *args: Any, **kwargs: Any) -> Batch:
        """Validate the arguments of `update`, and the `tags=` of any wrappers. It may raise, and changes nothing."""

    def plain_tags(self, columns: dict[str, Any]) -> dict[str, Any] | None:
        """Take the wrappers' keywords out of `columns`, and give them if each is one valid value."""
        return None

    def evaluate_slots(self, state: Any) -> Any:
        """The result of every slot of a state: an array or a list by slot, or for a set a dict of those."""
        raise NotImplementedError

    def evaluate_state(self, state: Any) -> R:
        return first_slot(self.evaluate_slots(state))  # type: ignore[no-any-return]

    @abstractmethod
    def records_of(self, result: Any) -> Iterator[tidy.Record]:
        """The numbers in a result."""

    @abstractmethod
    def columns_of(self, results: Any) -> Iterator[tuple[str, Array]]:
        """The numbers in what `evaluate_slots` gave: the names of `to_dict`, each with an array by slot."""

    def read_state(self, function: Callable[[Any], T]) -> T:
        """Call a function with the state of every row so far, under the lock."""
        with self._lock:
            return function(self._own_part(self._current()))

    def with_state(self, state: State) -> Self:
        """An accumulator with these options, which takes this state for its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._start(state)
        return twin

    def view_of(self, owner: "Accumulator[Any]") -> Self:
        """This accumulator as a live reader of another's statistics, such as a set's."""
        view = self.with_state(owner._state)
        view._lock, view._owner = owner._lock, owner if owner._owner is None else owner._owner
        return view

    def gather(self, truth: Array, pred: Array, weight: Array | None, tags: Mapping[str, Any]) -> bool:
        """Put a small simplified batch in the inbox, or failing that in an empty one that suits it."""
        if self._owner is not None or not 0 < len(truth) <= (LARGEST_BATCH if pred.ndim == 1 else pred.size):
            return False
        with self._lock:
            inbox = self._inbox
            if tags and self._state.room() <= (0 if inbox is None else len(inbox.groups)):
                return False
            suits = inbox is not None and inbox.suits(truth, pred, weight)
            if inbox is not None and suits and inbox.take(truth, pred, weight, tags):
                return True
            if inbox is None and not self._had_small_batch:  # one alone between two reads is not worth a buffer
                vars(self)["_had_small_batch"] = True
                return False
            self._current()
            if inbox is None or not (suits and inbox.full_grown):
                inbox = Inbox(truth, pred, weight, self.plan, inbox, "last" in self.layers)
                self._commit(self._replace_inbox, inbox)
            return inbox.take(truth, pred, weight, tags)

    def describe(self, *more: str) -> str:
        """The class, and the options that are not its defaults."""
        defaults = _options.defaults(self.__class__)
        changed = (item for item in self.given_options.items() if not _options.same(item[1], defaults.get(item[0])))
        return f"{type(self).__name__}({', '.join([*(f'{k}={_options.show(v)}' for k, v in changed), *more])})"

    def to_tree(self, classes: dict[str, type] | None = None) -> Tree:
        """What `to_bytes` packs. `classes` collects those that it names."""
        twin = self.copy()
        tree = {"state": twin._state.dump(), "omitted": twin._omitted, "form": twin._batch_kind}
        return {"accumulator": registry.describe(self, classes), **tree}

    def _start(self, state: State) -> None:
        fresh = dict(_state=state, _lock=next_lock(), _owner=None, _inbox=None, _omitted=0, _batch_kind=None)  # noqa: C408
        vars(self).update(fresh, _had_small_batch=False)

    def _current(self) -> Any:
        """The state with every row so far; for a member, its set's. The lock must be held."""
        owner = self if self._owner is None else self._owner
        if owner._inbox is not None and owner._inbox.has_rows():
            owner._commit(owner._replace_inbox, owner._inbox)
        return owner._state

    def _own_part(self, state: Any) -> Any:
        return state if self._owner is None else state.part(self.plan)

    def _replace_inbox(self, new: Inbox | None) -> None:
        if self._inbox is not None and (batch := self._inbox.close()):
            self._state.add(batch)
        if new is not None:
            new.open()
        vars(self)["_inbox"] = new

    def _read(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        try:
            return self.read_batch(*args, **kwargs)
        except TypeError as error:
            known = ["sample_weight", "mask", *(layer for layer in self.layers if layer != "last")]
            if (better := explained(error, f"{type(self).__name__}.{method}", kwargs, known)) is error:
                raise
            raise better from None

    def _take(self, batch: Batch) -> None:
        self._must_own_state(InputError)
        kind = batch[0].kind
        with self._lock:
            if kind and self._batch_kind and kind != self._batch_kind:
                raise InputError(f"This batch has {kind}, but the earlier ones had {self._batch_kind}.")
            self._commit(self._add, self._current(), batch)

    def _add(self, state: State, batch: Batch) -> None:
        state.add(batch)
        omitted = max([rows.omitted for rows in batch])
        if omitted or batch[0].kind:
            self._omitted, self._batch_kind = self._omitted + omitted, batch[0].kind or self._batch_kind

    def _merge(self, state: State, other: Self) -> None:
        state.merge(other._state)
        self._omitted, self._batch_kind = self._omitted + other._omitted, self._batch_kind or other._batch_kind

    def _commit(self, change: Callable[..., T], *args: Any) -> T:
        """Make a change of several steps. Ctrl-C waits for its end, and a failure leaves no state to misread."""
        with held:
            try:
                return change(*args)
            except (InputError, MergeError):  # refused, before anything changed
                raise
            except BaseException as error:
                self._state, self._inbox = Broken(error), None
                raise

    def _adopt(self, other: Self) -> None:
        with self._lock, held:
            if self._inbox is not None:
                self._inbox.close()
            self._state, self._omitted, self._batch_kind = other._state, other._omitted, other._batch_kind
            self._inbox = None

    def _must_own_state(self, error: type[ValueError]) -> None:
        if self._owner is not None:
            raise error(f"This {type(self).__name__} shares its state with a set. Change the set, or take a copy().")


def from_tree(tree: Tree, version: int, classes: Mapping[str, type], like: Accumulator[Any] | None = None) -> Any:
    """The reverse of `to_tree`, for a tree of this format version."""
    try:
        loaded = registry.build(tree["accumulator"], {**registry.classes_in(like), **classes})
        require(isinstance(loaded, Accumulator), "it holds no accumulator")
        if like is not None and (found := _options.difference(like, loaded)):
            raise MergeError(f"Cannot load this state: {found}. Build the accumulator with the saved options.")
        loaded = loaded if like is None else like.empty()  # which has the caller's local options
        loaded._state.restore(version_1.upgraded(tree["state"]) if version == 1 else tree["state"])
        require(tree["form"] is None or isinstance(tree["form"], str), "the form of its batches is amiss")
        loaded._omitted, loaded._batch_kind = saved_count(tree["omitted"]), tree["form"]
    except (FormatError, MergeError):
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise FormatError(f"The saved state is damaged: {type(error).__name__}: {error}") from error
    return loaded


def _decode(data: bytes, classes: Mapping[str, type], like: Accumulator[Any] | None = None) -> Any:
    """Pickles name this function."""
    tree = container.unpack(data)
    return from_tree(tree, tree["version"], classes, like)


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
