"""Locks that survive a fork.

Accumulators draw their locks from a fixed pool. A fork first takes them all, so the child never inherits a held lock
or a half-applied update. No code holds two pool locks at once, which rules out deadlock.
"""

import itertools
import logging  # noqa: F401  Its fork handler must run after ours: a thread that imports numba needs its lock.
import os
from collections.abc import Callable
from threading import RLock
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_POOL = tuple(RLock() for _ in range(251))
_turns = itertools.count()

#: Held while a kernel compiles. It is taken inside pool locks, so a fork takes it last.
COMPILING = RLock()


def next_lock() -> RLock:
    return _POOL[next(_turns) % len(_POOL)]


class once(Generic[T]):
    """`functools.cached_property` without Python 3.11's lock, which all instances share and a fork can leave held."""

    def __init__(self, method: Callable[[Any], T]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._method.__name__] = self._method(instance)
        return value


def _take_all() -> None:
    for lock in (*_POOL, COMPILING):
        lock.acquire()


def _release_all() -> None:
    for lock in (*_POOL, COMPILING):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
