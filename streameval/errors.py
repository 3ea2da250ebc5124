"""The library's errors and its one warning."""

import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any


class InputError(ValueError):
    """An option or a batch was refused. Nothing was changed."""


class UnknownKeywordError(InputError, TypeError):
    """A keyword that a call does not take."""


class MergeError(ValueError):
    """Two accumulators cannot be merged. Neither was changed."""


class FormatError(ValueError):
    """Saved state is damaged, too large or from a newer release."""


class StorageError(OSError):
    """A monitor's database could not be read or written, as when the disk is full. The call recorded nothing."""


class BrokenStateError(RuntimeError):
    """An earlier call failed halfway, as when memory ran out, so the accumulator refuses all but `reset()`."""


class UndefinedMetricWarning(UserWarning):
    """The rows so far do not define a result, which is NaN, or a class's part of an average, which is left out."""


#: Where warnings are collected and not shown: each with the slots that it is about.
_collected: ContextVar[list[tuple[str, Any]] | None] = ContextVar("collected", default=None)


@contextmanager
def quietly() -> Iterator[list[tuple[str, Any]]]:
    """Collect `UndefinedMetricWarning`s, in this thread alone, which `warnings.catch_warnings` cannot do."""
    found: list[tuple[str, Any]] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def warn(message: str, slots: Any = True) -> None:
    """An `UndefinedMetricWarning`, from the caller's own line. `slots` is true for those that it is about."""
    if (found := _collected.get()) is not None:
        found.append((message, slots))
        return
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("streameval."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UndefinedMetricWarning, stacklevel=level)


def undefined(what: str, reason: str, slots: Any = True) -> float:
    """Warn that a result is undefined, and return NaN."""
    warn(f"{what} is undefined (NaN): {reason}.", slots)
    return math.nan


def listed(items: Sequence[object], most: int = 20) -> str:
    return ", ".join(map(repr, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")
