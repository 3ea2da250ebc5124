"""Locks that survive a fork.

Accumulators draw their locks from a fixed pool. A fork first takes them all, so the child never inherits a held lock
or a half-applied update. No code holds two pool locks at once, which rules out deadlock.
"""

import itertools
import logging  # noqa: F401  Its fork handler must run after ours: a thread that imports numba needs its lock.
import os
from threading import RLock

_POOL = tuple(RLock() for _ in range(251))
_turns = itertools.count()

#: Held while a kernel compiles. It is taken inside pool locks, so a fork takes it last.
COMPILING = RLock()


def next_lock() -> RLock:
    return _POOL[next(_turns) % len(_POOL)]


def _take_all() -> None:
    for lock in (*_POOL, COMPILING):
        lock.acquire()


def _release_all() -> None:
    for lock in (*_POOL, COMPILING):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
