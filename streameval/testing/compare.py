"""Comparing results of any kind."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def leaves(result: Any, path: str = "result") -> Iterator[tuple[str, Any]]:
    """The numbers, arrays and labels in a result, each with the way to it."""
    if dataclasses.is_dataclass(result):
        for field in dataclasses.fields(result):
            yield from leaves(getattr(result, field.name), f"{path}.{field.name}")
    elif isinstance(result, Mapping):
        for key, value in result.items():
            yield from leaves(value, f"{path}[{key!r}]")
    else:
        yield path, result


def assert_same(actual: Any, expected: Any, law: str = "Results differ", *, tolerance: float = 1e-12) -> None:
    """Raise `AssertionError` unless two results agree, to a relative or absolute `tolerance`. NaN equals NaN."""
    found, wanted = dict(leaves(actual)), dict(leaves(expected))
    if list(found) != list(wanted):
        raise AssertionError(f"{law}: the result has {list(found)}, not {list(wanted)}")
    for path, value in found.items():
        if isinstance(value, float | int | np.ndarray):
            if np.shape(value) != np.shape(wanted[path]):
                raise AssertionError(f"{law}: {path} has shape {np.shape(value)}, not {np.shape(wanted[path])}")
            np.testing.assert_allclose(value, wanted[path], tolerance, tolerance, err_msg=f"{law}, at {path}")
        elif value != wanted[path]:
            raise AssertionError(f"{law}: {path} is {value!r}, not {wanted[path]!r}")
