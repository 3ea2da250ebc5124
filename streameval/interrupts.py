"""Holds Ctrl-C back while a change is half made.

Python runs a signal's handler between any two bytecodes of the main thread, and the handler may raise. Inside
`with held:` signals are only noted, and their handlers run at the end. That costs about a microsecond.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps these calls in enum look-ups, at ten times the cost
import os
import sys
import threading
from threading import get_ident
from types import FrameType
from typing import Any

from streameval.errors import BrokenStateError

# Those whose handlers often raise, to stop a program or to time a call out.
_SIGNALS = [getattr(_signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM", "SIGUSR1") if hasattr(_signal, name)]


class _Held:
    def __init__(self) -> None:
        self.main_thread = threading.main_thread().ident
        self._depth = 0
        self._handlers: dict[int, Any] = {}
        self._noted: list[int] = []

    def __enter__(self) -> None:
        if get_ident() != self.main_thread:
            return
        if not self._depth:
            try:
                for number in _SIGNALS:
                    if callable(handler := _signal.getsignal(number)) and handler is not _note:
                        self._handlers[number] = handler
                        _signal.signal(number, _note)
            except BaseException:  # a signal that is not held yet
                self._release()
                raise
        self._depth += 1

    def __exit__(self, *error: object) -> None:
        if self._depth and get_ident() == self.main_thread:
            if self._depth == 1:
                self._release()
            else:
                self._depth -= 1

    def _release(self) -> None:
        try:
            for number, handler in self._handlers.items():
                if _signal.getsignal(number) is _note:
                    _signal.signal(number, handler)
        finally:  # a handler that is back in place may raise at once
            self._depth = 0
        if self._noted:
            self._deliver()

    def _deliver(self) -> None:
        while self._noted:
            number = self._noted.pop(0)
            self._handlers[number](number, sys._getframe())


def _note(number: int, frame: FrameType | None) -> None:
    if not held._depth:  # nothing is half made yet, or any more
        held._handlers[number](number, frame)
    elif number not in held._noted:
        held._noted.append(number)


held = _Held()


def _after_fork() -> None:
    if get_ident() != held.main_thread:  # the thread that forked is now the main one, and it holds nothing
        held._noted.clear()
        held._release()
        held.main_thread = get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Broken:
    """Stands where a change failed halfway. Any use of it raises."""

    def __init__(self, cause: BaseException) -> None:
        self._cause = repr(cause)

    def __getattr__(self, name: str, *args: Any) -> Any:
        raise BrokenStateError(
            f"An earlier call failed halfway, with {self._cause}, and the rows so far can no longer be trusted. Call "
            "reset(), or load a saved state."
        )

    __getitem__ = __iter__ = __len__ = lambda self, *args: self.__getattr__("")
