"""The library's errors and its one warning."""

import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType


class InputError(ValueError):
    """An option or a batch was refused. Nothing was changed."""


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


_quiet: ContextVar[bool] = ContextVar("quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Drop `UndefinedMetricWarning` in this thread alone, which `warnings.catch_warnings` cannot do."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def warn(message: str) -> None:
    """An `UndefinedMetricWarning`, from the caller's own line."""
    if not _quiet.get():
        level = 1
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_globals.get("__name__", "").startswith("streameval."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, UndefinedMetricWarning, stacklevel=level)


def undefined(what: str, reason: str) -> float:
    """Warn that a result is undefined, and return NaN."""
    warn(f"{what} is undefined (NaN): {reason}.")
    return math.nan


def listed(items: Sequence[object], most: int = 20) -> str:
    return ", ".join(map(repr, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")
