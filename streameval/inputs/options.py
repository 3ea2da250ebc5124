"""Checks for constructor options."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

from streameval.errors import InputError

T = TypeVar("T")


def choice(name: str, value: T, allowed: Collection[Any]) -> T:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def whole(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, low: float = 0, high: float = math.inf, *, above: bool = False) -> float:
    """A finite number from `low` to `high`; with `above`, not `low` itself."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not real or not low <= value <= high or (above and value == low):
        limits = [f", {'above' if above else 'at least'} {low}"] * (low > -math.inf)
        limits += [f" and at most {high}"] * (high < math.inf)
        raise InputError(f"{name} must be a finite number{''.join(limits)}, not {value!r}.")
    return float(value)


def omits(nan_policy: str) -> bool:
    return choice("nan_policy", nan_policy, ("raise", "omit")) == "omit"
