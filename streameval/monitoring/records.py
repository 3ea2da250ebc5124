"""Ids, predictions, labels and names: checked, and turned into the bytes that are stored."""

import functools
import hashlib
import json
import numbers
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs.containers import Column, for_kernel, is_null, to_column
from streameval.inputs.rows import squeezed
from streameval.storage import registry

# A form is a number that says how values are stored: their kind, whether they have a weight, and their columns.
# Floats keep their dtype, since a threshold is compared in it. A word is stored as the number of its name.
_KINDS = ("<f8", "<f4", "<f2", "?", "<i8", "<i8")
WORD, WEIGHTED, _COLUMNS = 5, 8, 16


def _values(form: int) -> tuple[str, tuple[int, ...]]:
    return _KINDS[form % WEIGHTED], (form // _COLUMNS,) * (form >= _COLUMNS)


@functools.cache
def prediction_type(form: int) -> np.dtype[np.void]:
    """`row` numbers it within its part, `time` is the event's, and `logged` the clock's."""
    fields = [("form", "<u4"), ("row", "<u4"), ("group", "<i8"), ("time", "<f8"), ("logged", "<f8")]
    return np.dtype([*fields, *[("weight", "<f8")] * bool(form & WEIGHTED), ("pred", *_values(form))])


@functools.cache
def label_type(form: int) -> np.dtype[np.void]:
    return np.dtype([("arrived", "<f8"), ("label", *_values(form))])


@functools.cache
def labelled_type(form: int, label_form: int) -> np.dtype[np.void]:
    return np.dtype(prediction_type(form).descr + label_type(label_form).descr)


def each(records: Array) -> list[bytes]:
    return records.view(f"V{records.itemsize}").tolist()  # type: ignore[no-any-return]


def encoded(column: Column, names: dict[int, str], exact: bool) -> tuple[int, Array]:
    """The form of a value, or a row of them, for each id, and the values. Words are added to `names`.

    Unless `exact`, numbers become float64.
    """
    if column.categories is not None or (exact and column.missing is not None and column.values.ndim == 1):
        used, codes = np.unique(column.values, return_inverse=True)
        table = None if column.categories is None else [None if is_null(word) else word for word in column.categories]
        words = used.tolist() if table is None else [table[code] if code >= 0 else None for code in used.tolist()]
        values = numbered(map(key_text, words), names)[codes].reshape(column.values.shape)
        kind, values = (
            WORD,
            values if column.missing is None else np.where(column.missing, numbered(["null"], names), values),
        )
    else:
        values = column.values if column.missing is None else column.numbers().reshape(column.values.shape)
        values = values if values.dtype.char in "efd" else for_kernel(values)
        kind = {"f": 1, "e": 2, "?": 3, "d": 0}.get(values.dtype.char, 4) * exact
    return kind + _COLUMNS * (len(values.T) if values.ndim > 1 else 0), values


def decoded(form: int, values: Array, names: Callable[[list[int]], list[Any]]) -> Array:
    if form % WEIGHTED != WORD:
        return np.ascontiguousarray(values)
    used, codes = np.unique(values, return_inverse=True)
    return np.fromiter(names(used.tolist()), object, len(used))[codes].reshape(values.shape)


@functools.lru_cache(maxsize=1 << 14)
def number_of(text: str, bits: int = 62) -> int:
    """A name's number is its hash, so that no two processes need to agree on one. It is never 0."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> (64 - bits) | 1 << bits


def numbered(texts: Iterable[str], names: dict[int, str]) -> Array:
    found = [(number_of(text), text) for text in texts]
    names.update(found)
    return np.array([number for number, _ in found], np.int64)


def model_number(model: str | None, names: dict[int, str]) -> int:
    if model is None:
        return 0
    if not isinstance(model, str) or not model or not model.isprintable():
        raise InputError(f"model must be one name for the whole call, as text, not {model!r}.")
    names[number := number_of(model, 30)] = json.dumps(model)
    return number


def stored_ids(ids: Iterable[str]) -> list[bytes]:
    """Short ids as they are, and others as a hash of 128 bits."""
    texts = map(str.encode, ids)
    return [text if len(text) < 16 else hashlib.blake2b(text, digest_size=16).digest() for text in texts]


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


@functools.lru_cache(maxsize=1 << 14)
def key_text(key: Any) -> str:
    return json.dumps(registry.describe(_plain(key)), separators=(",", ":"))


def _plain(key: Any) -> Any:
    """True and 1 are one key to Python, so they must be one text."""
    return tuple(map(_plain, key)) if isinstance(key, tuple) else int(key) if isinstance(key, bool) else key


@functools.lru_cache(maxsize=1 << 14)
def text_key(text: str) -> Any:
    return registry.build(json.loads(text), {})
