"""Ids, predictions, labels and group keys: checked, turned into SQLite values, and turned back."""

import functools
import json
import numbers
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs.containers import Column, for_kernel, to_column
from streameval.inputs.rows import squeezed
from streameval.storage import registry

#: A prediction's kind is its place here. Floats keep their dtype, since a threshold is compared in it.
KINDS = (np.float64, np.float32, np.float16, np.bool_, None)
LABEL = KINDS.index(None)


def identifiers(data: Data) -> list[str]:
    """Ids as text, so that 7 from one system meets "7" from another."""
    if type(data) is list and set(map(type, data)) <= {str, int}:
        return list(map(str, data))
    column = to_column(data, "ids")
    if len(squeezed(column.values.shape)) > 1:
        raise InputError(f"ids has shape {column.values.shape}. Give one id per row.")
    items = _items(column)
    if column.values.dtype.kind in "iu" and column.categories is None and None not in items:
        return list(map(str, items))
    exact = 2 ** (np.finfo(column.values.dtype).nmant + 1) if column.values.dtype.kind == "f" else 0
    for row, item in enumerate(items):
        if isinstance(item, float) and item.is_integer() and abs(item) < exact:
            items[row] = int(item)
        elif not isinstance(item, str | numbers.Integral | uuid.UUID) or isinstance(item, bool):
            raise InputError(f"ids has {item!r} in row {row}. Ids are strings, integers or UUIDs.")
    return [str.__str__(item) if isinstance(item, str) else str(item) for item in items]


def _items(column: Column) -> list[Any]:
    items: list[Any] = column.values.ravel().tolist()
    if column.categories is not None:
        items = list(map([*column.categories, None].__getitem__, items))
    for flags in (column.missing, column.hidden):
        for row in [] if flags is None else np.flatnonzero(flags).tolist():
            items[row] = None
    return items


def per_id(data: Data, name: str, count: int, wide: bool) -> Column:
    """One value for each id or, if the metrics can take them, one row of values."""
    column = to_column(data, name)
    shape = column.values.shape
    if column.hidden is not None:
        raise InputError(f"{name} is a masked array. Leave the masked rows out, with their ids.")
    if column.values.size == count and len(squeezed(shape)) <= 1:
        wanted: tuple[int, ...] = (count,)
    elif wide and count and ((len(shape) == 2 and shape[0] == count) or (len(shape) == 1 and count == 1)):
        wanted = (count, -1)
    else:
        raise InputError(f"{name} has shape {shape}, but there are {count:,} ids. Give one row for each.")
    missing = None if column.missing is None else column.missing.reshape(wanted)
    return Column(name, column.values.reshape(wanted), missing, categories=column.categories, names=column.names)


def pack(column: Column, dtype: Any = np.float64) -> list[Any]:
    """A SQLite value for each row: a number, text, the bytes of a row of numbers, or None if it is missing."""
    if column.values.ndim > 1:
        rows = column.numbers().reshape(column.values.shape).astype(np.dtype(dtype or np.float64).newbyteorder("<"))
        return [row.tobytes() for row in rows]
    if column.values.dtype.kind == "f":
        column = Column(column.name, column.numbers().astype(np.float64), np.isnan(column.numbers()))
    if column.categories is None:
        return _items(Column(column.name, for_kernel(column.values), column.missing))
    return [item.item() if isinstance(item, np.generic) else item for item in _items(column)]


def kind_of(column: Column) -> int:
    dtype = column.values.dtype
    if dtype.kind != "f" and (dtype.kind != "b" or column.missing is not None):
        return LABEL
    return KINDS.index(dtype.type) if dtype.type in KINDS else 0


def unpack(values: Sequence[Any], dtype: Any) -> Array:
    if isinstance(values[0], bytes):
        stored = np.dtype(dtype or np.float64).newbyteorder("<")
        return np.frombuffer(b"".join(values), stored).reshape(len(values), -1).astype(stored.type)
    if dtype is not None:
        return np.array(values, dtype)
    return np.array(values, None if set(map(type, values)) <= {int, float} else object)


@functools.lru_cache(maxsize=1 << 14)
def key_text(key: Any) -> str:
    return json.dumps(registry.describe(_plain(key)), separators=(",", ":"))


def _plain(key: Any) -> Any:
    """True and 1 are one key to Python, so they must be one text."""
    return tuple(map(_plain, key)) if isinstance(key, tuple) else int(key) if isinstance(key, bool) else key


@functools.lru_cache(maxsize=1 << 14)
def text_key(text: str) -> Any:
    return registry.build(json.loads(text), {})
