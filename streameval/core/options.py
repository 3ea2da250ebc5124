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
    """The options of a new instance. An attribute of the same name, or an entry in `tidied_options`, wins."""
    usual = defaults(instance.__class__)
    given = dict(zip(usual, args, strict=False)) | kwargs
    attributes = vars(instance) | getattr(instance, "tidied_options", {})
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
    return value.describe() if hasattr(value, "given_options") else _short.repr(value)


def _are_accumulators(value: Any) -> bool:
    return isinstance(value, Mapping) and all(hasattr(item, "given_options") for item in value.values())


def difference(first: Any, second: Any) -> str | None:
    """The first way in which two accumulators' classes or options differ, in words."""
    if type(first) is not type(second):
        return f"one is {type(first).__name__} and the other is {type(second).__name__}"
    if first.given_options is second.given_options:
        return None
    for name in first.given_options | second.given_options:
        mine, theirs = first.given_options.get(name), second.given_options.get(name)
        if name in first.local_options:
            continue
        if hasattr(mine, "given_options"):
            found = difference(mine, theirs)
        elif _are_accumulators(mine) and _are_accumulators(theirs) and list(mine) == list(theirs):
            found = next((f"in {key!r}, {text}" for key in mine if (text := difference(mine[key], theirs[key]))), None)
        elif not same(mine, theirs):
            arrays = isinstance(mine, np.ndarray) and isinstance(theirs, np.ndarray)
            found = f"{name} differs" if arrays else f"{name} is {show(mine)} in one and {show(theirs)} in the other"
        else:
            found = None
        if found:
            return found
    return None
