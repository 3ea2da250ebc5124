"""The one policy under which numba compiles kernels.

Kernels are serial, release the GIL and allocate nothing. Each is compiled on first use, once per combination of
argument types, and numba itself is imported only then. `STREAMEVAL_KERNEL_CACHE=0` turns the disk cache off.
"""

import functools
import inspect
import os
import sys
import types
import zlib
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from streameval.interrupts import held
from streameval.locks import COMPILING

F = TypeVar("F", bound=Callable[..., Any])

#: What kernels are compiled for. The input gate widens every other dtype to one of these.
DTYPES = frozenset(map(np.dtype, ("bool", "uint8", "int32", "int64", "float32", "float64")))

# Full fastmath would remove NaN tests and compensated sums, and numba's default error model raises on x / 0.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_unregistered: list[tuple[Callable[..., Any], Any]] = []
_helper_modules: set[str] = set()


def _helper(fastmath: Any, function: F) -> F:
    _unregistered.append((function, fastmath))
    _helper_modules.add(function.__module__)
    return function


def helper(function: F) -> F:
    """Let kernels call this function. Its arithmetic is done exactly as written, whoever calls it."""
    return _helper(False, function)


def fused(function: F) -> F:
    """A helper whose multiplications and additions may be fused."""
    return _helper({"contract"}, function)


def reordered(function: F) -> F:
    """A helper whose additions may be reordered, so that its loops vectorise."""
    return _helper({"reassoc", "contract"}, function)


def prefetch(array: Any, index: Any) -> None:
    """In a kernel: start to fetch entry `index` of an array's first axis into the cache. Any index is safe."""


@functools.cache
def _teach_prefetch() -> None:
    from llvmlite import ir
    from numba import types as numba_types
    from numba.core import cgutils
    from numba.extending import intrinsic, overload

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        array, byte, word = (
            context.make_array(signature.args[0])(context, builder, args[0]),
            ir.IntType(8),
            ir.IntType(32),
        )
        offset = builder.mul(args[1], builder.extract_value(array.strides, 0))
        address = builder.gep(builder.bitcast(array.data, byte.as_pointer()), [offset])
        kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer(), word, word, word])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *map(word, (0, 3, 1))]
        )

    fetch = intrinsic(lambda typing, array, index: (numba_types.void(array, numba_types.int64), generate))
    overload(prefetch, inline="always")(lambda array, index: lambda array, index: fetch(array, np.int64(index)))


class Kernel(dict[Hashable, Callable[..., Any]]):
    """A function for numba to compile. Call it with C-contiguous arrays, numbers and None.

    Hot paths skip the work of a call with `kernel[key](*args)`. That checks nothing, so `key` must be a tuple that
    tells apart every combination of argument types, and must list the dtypes that vary. If one of those is not in
    `DTYPES`, the call does nothing and returns -1.
    """

    def __init__(self, function: Callable[..., Any], keeps_gil: bool = False) -> None:
        self._function, self._keeps_gil = function, keeps_gil

    def __call__(self, *args: Any) -> Any:
        key: list[Any] = [(a.dtype, a.ndim, a.flags.c_contiguous) if type(a) is np.ndarray else type(a) for a in args]
        return self[tuple(key)](*args)

    def __missing__(self, key: tuple[Hashable, ...]) -> Callable[..., Any]:
        if any(isinstance(part, np.dtype) and part not in DTYPES for part in key):
            return lambda *args: -1

        def first_call(*args: Any) -> Any:
            with held, COMPILING:  # numba cannot be imported a second time once an import was cut short
                if key not in self:
                    self[key] = _compile(self._function, args, self._keeps_gil)
            return self[key](*args)

        return first_call


@functools.cache
def _source_digest(module: str) -> int:
    return zlib.crc32(inspect.getsource(sys.modules[module]).encode())


def _name(value: Any) -> Any:
    return f"{value.__module__}.{value.__qualname__}" if callable(value) else value


def _compile(function: Callable[..., Any], args: tuple[Any, ...], keeps_gil: bool) -> Callable[..., Any]:
    import numba
    from numba.extending import register_jitable

    if numba.config.DISABLE_JIT:
        return function
    _teach_prefetch()
    while _unregistered:
        pending, fastmath = _unregistered.pop()
        register_jitable(fastmath=fastmath, forceinline=True, **_OPTIONS)(pending)
    if not all(a.flags.c_contiguous for a in args if isinstance(a, np.ndarray)):
        raise TypeError(f"{function.__name__} takes C-contiguous arrays only")
    signature = tuple(
        numba.types.Array(numba.from_dtype(a.dtype), a.ndim, "C") if isinstance(a, np.ndarray) else numba.typeof(a)
        for a in args
    )

    def build(name: str, cache: bool) -> Callable[..., Any]:
        twin = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        twin.__qualname__ = name
        dispatcher = numba.njit(cache=cache, nogil=not keeps_gil, fastmath=False, **_OPTIONS)(twin)
        try:
            entry: Callable[..., Any] = dispatcher.compile(signature)
        except Exception:
            if not cache:
                raise
            dispatcher.recompile()  # empties this kernel's cache, which may be damaged
            entry = dispatcher.compile(signature)
        _dispatchers.append(dispatcher)
        return entry

    # A name of its own gives each variant its own cache file: processes that start cold together can otherwise file
    # different variants under one number. The sources are in it because numba notices edits to the kernel's file only.
    variant = repr((signature, [_name(cell.cell_contents) for cell in function.__closure__ or ()]))
    name = f"{function.__name__}_{zlib.crc32(variant.encode()):08x}"
    if os.environ.get("STREAMEVAL_KERNEL_CACHE") != "0" and not numba.config.BOUNDSCHECK:
        try:
            sources = zlib.crc32(repr([_source_digest(module) for module in sorted(_helper_modules)]).encode())
            return build(f"{name}_{sources:08x}", cache=True)
        except Exception:  # nowhere to write; an error in the kernel itself is raised again below
            pass
    return build(name, cache=False)


_dispatchers: list[Any] = []  # they own the machine code behind the entry points
