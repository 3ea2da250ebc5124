"""Keeps `torch.compile` from tracing into accumulators, without importing torch.

Its tracer would rewrite their NumPy calls and crash in numba. The first time that it reaches one, every entry point
is wrapped in `torch.compiler.disable`. That costs about a microsecond a call, so other programs are spared it.
"""

import functools
from collections.abc import Callable
from sys import modules
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

TRACER = "torch._dynamo"
_ENTRY_POINTS = ("update", "step", "compute", "reset")


def tracing() -> bool:
    return TRACER in modules and modules["torch"].compiler.is_compiling()


def untraced(method: F) -> F:
    """For an entry point. A hot one does the same in line."""

    @functools.wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        if tracing():
            return call_untraced(method, self, *args, **kwargs)
        return method(self, *args, **kwargs)

    return guarded  # type: ignore[return-value]


def call_untraced(method: Callable[..., Any], accumulator: Any, *args: Any, **kwargs: Any) -> Any:
    return modules["torch"].compiler.disable(_shield_and_call)(method, accumulator, args, kwargs)


def _shield_and_call(method: Callable[..., Any], accumulator: Any, args: Any, kwargs: Any) -> Any:
    classes: list[Any] = [next(cls for cls in type(accumulator).__mro__ if cls.__name__ == "Accumulator")]
    for cls in classes:
        classes += [subclass for subclass in cls.__subclasses__() if subclass.__module__.startswith("streameval.")]
        for name in _ENTRY_POINTS:
            if name in vars(cls) and not hasattr(vars(cls)[name], "_torchdynamo_disable"):
                setattr(cls, name, modules["torch"].compiler.disable(vars(cls)[name]))
    return method(accumulator, *args, **kwargs)
