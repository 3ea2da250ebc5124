"""What the monitor needs of a database. `sqlite` and `postgres` each give it, and know nothing of what is stored."""

import contextlib
import os
import re
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

from streameval.interrupts import held


class Store(ABC):
    """One connection, opened when it is first needed, for one thread at a time.

    Statements have `?` for parameters. `@rows` is the table `rows` of the monitor whose `prefix` is set.
    """

    #: Its spelling of `{serial}`, `{blob}` and `{clustered}` in a table's definition.
    spelling: ClassVar[dict[str, str]]
    #: Rows that one transaction of upkeep writes at most, so that no logging call waits long for it.
    slice: ClassVar[int]

    def __init__(self, where: Any) -> None:
        #: The file, the URL without its password, or None in memory.
        self.where, self.prefix = where, ""
        self.lock = threading.RLock()
        with _registry_lock:
            _stores.add(self)

    def query(self, statement: str, *parameters: Any) -> list[Any]:
        """Run one statement: in the open transaction, or else as one of its own."""
        with self.lock, held:
            return self._run(statement.replace("@", self.prefix), parameters)

    def scalar(self, statement: str, *parameters: Any) -> Any:
        found = self.query(statement, *parameters)
        return found[0][0] if found else None

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction: all of it or none."""
        with self.lock, held:
            self._begin()
            try:
                yield
                self._run("COMMIT", ())
            finally:
                self._roll_back()

    @abstractmethod
    def query_in(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """Run a statement that ends in a column's name, for the rows where that has one of these values."""

    @abstractmethod
    def insert(self, table: str, columns: dict[str, Sequence[Any]], conflict: str = "") -> None:
        """Insert rows, in a transaction. `conflict` is what follows ON CONFLICT."""

    @abstractmethod
    def delete_some(self, table: str, key: str, condition: str, *parameters: Any) -> int:
        """Delete a `slice` of the rows that meet a condition at most. `key` names the columns of the primary key."""

    @abstractmethod
    def twin(self) -> Self:
        """Another connection to the same database, if it can have several."""

    @abstractmethod
    def close(self) -> None:
        """A later call opens it again."""

    @abstractmethod
    def prepare(self) -> None:
        """Refuse a database that cannot hold monitors, and otherwise set it up for them."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def lock_schema(self) -> None:  # noqa: B027
        """In a transaction: wait until no other is making tables."""

    def clock_offset(self) -> float:
        """How far the database's clock is ahead of this machine's."""
        return 0.0

    def reclaim(self) -> None:  # noqa: B027
        """Let the room of deleted entries and replaced summaries be used again."""

    @abstractmethod
    def _run(self, statement: str, parameters: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _roll_back(self) -> None:
        """If a transaction is open."""

    def _before_fork(self) -> None:  # noqa: B027
        pass

    def _in_child(self) -> None:  # noqa: B027
        pass


def is_url(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and bool(re.match(r"[A-Za-z][\w+]+:/", os.fspath(path)))


# A connection must not cross a fork, and a fork must not cut a transaction in two.
_stores: "weakref.WeakSet[Store]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_locked: list[Store] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for store in list(_stores):
        store.lock.acquire()
        _locked.append(store)
        store._before_fork()


def _after_fork(child: bool) -> None:
    while _locked:
        store = _locked.pop()
        if child:
            store._in_child()
        store.lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )
