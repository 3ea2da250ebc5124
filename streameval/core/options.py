"""An accumulator's options are its constructor's arguments: recorded once, then shown, compared and saved."""

import functools
import inspect
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

_short = reprlib.Repr()
_short.maxlist = _short.maxtuple = 8
_short.maxstring = _short.maxother = 400


@functools.cache
def signature(cls: Any) -> inspect.Signature:
    """A constructor's parameters, with those that it passes to its bases through `**options` spelled out."""
    known: dict[str, inspect.Parameter] = {}
    for depth, base in enumerate(base for base in cls.__mro__[:-1] if "__init__" in vars(base)):
        found = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
        for parameter in found:
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                known.setdefault(parameter.name, parameter.replace(kind=parameter.KEYWORD_ONLY) if depth else parameter)
        if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in found):
            break
    return inspect.Signature(list(known.values()))


@functools.cache
def defaults(cls: Any) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in signature(cls).parameters.items()}


def record(instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The options of a new instance. An attribute of the same name, or an entry in `_tidied`, wins."""
    usual = defaults(instance.__class__)
    given = dict(zip(usual, args, strict=False)) | kwargs
    attributes = vars(instance) | getattr(instance, "_tidied", {})
    return {name: attributes.get(name, value) for name, value in (usual | given).items()}


def same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return bool(np.array_equal(first, second))
    if isinstance(first, float) and isinstance(second, float):
        return first == second or (first != first and second != second)
    return bool(first == second)


def show(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"<array {value.shape}>"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {show(item)}" for key, item in value.items()) + "}"
    return value._describe() if hasattr(value, "_describe") else _short.repr(value)


def difference(first: Any, second: Any) -> str | None:
    """The first way in which two accumulators' classes or options differ, in words."""
    if type(first) is not type(second):
        return f"one is {type(first).__name__} and the other is {type(second).__name__}"
    if first._options is second._options:
        return None
    for name in first._options | second._options:
        mine, theirs = first._options.get(name), second._options.get(name)
        if name == "clock":  # it belongs to the process, not to the state
            continue
        if hasattr(mine, "_options"):
            found = difference(mine, theirs)
        elif isinstance(mine, Mapping) and list(mine) == list(theirs) and name == "metrics":
            found = next((f"in {key!r}, {text}" for key in mine if (text := difference(mine[key], theirs[key]))), None)
        elif not same(mine, theirs):
            arrays = isinstance(mine, np.ndarray) and isinstance(theirs, np.ndarray)
            found = f"{name} differs" if arrays else f"{name} is {show(mine)} in one and {show(theirs)} in the other"
        else:
            found = None
        if found:
            return found
    return None
