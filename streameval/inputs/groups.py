"""Group keys: a code for each row, and the key that each code stands for."""

import datetime
import numbers
import sys
import uuid
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs.containers import Column, at_fixed_offset, library_of, to_column
from streameval.inputs.domains import ANY, NOT_NEGATIVE
from streameval.inputs.rows import Field, either, squeezed
from streameval.inputs.texts import Texts

_NOT_A_KEY = object()
_POLARS_TEXT = ("String", "Categorical", "Enum")

#: What the codes of a group tag stand for. None where they are whole numbers that are the keys themselves.
Source: TypeAlias = Texts | list[Any] | None

_ADVICE = "Group keys are strings, whole numbers (as floats, below 2**53) or dates"


def group_field(data: Data) -> Field:
    """Each row's group, as a code into the field's `keys`. Several columns give tuples as keys."""
    if type(data) is np.ndarray and data.ndim == 1 and data.dtype.kind == "i":
        return Field(Column("group", data), np.ascontiguousarray(data, np.int64), ANY, _ADVICE)
    columns = _columns(data)
    if len(columns) == 1 and (field := _text_field(columns[0])) is not None:
        return field
    parts = [to_column(part, "group") for part in columns]
    if (
        any(len(squeezed(part.values.shape)) > 1 for part in parts)
        or len({p.values.size for p in parts if p.values.ndim}) > 1
    ):
        raise InputError(f"group has shapes {[part.values.shape for part in parts]}. Give each column one key per row.")
    first, shape = parts[0], max((part.values.shape for part in parts), key=len)
    if len(parts) == 1 and first.categories is None and first.missing is None and first.values.dtype.kind == "i":
        return Field(first, first.values.astype(np.int64).ravel(), ANY, _ADVICE)
    codes, keys = _encode(first)
    if len(parts) > 1:
        keys = [(key,) for key in keys]
    for part in parts[1:]:
        more, others = _encode(part)
        bad = (codes < 0) | (more < 0)
        used, codes = np.unique(np.where(bad, 0, codes * len(others) + more), return_inverse=True)
        keys = [] if bad.all() else [(*keys[pair // len(others)], others[pair % len(others)]) for pair in used.tolist()]
        codes[bad] = -1
    missing = hidden = None
    name = "group"
    for part in parts:
        missing = either(missing, _missing(part))
        hidden = either(hidden, None if part.hidden is None else part.hidden.ravel())
    if isinstance(data, tuple) and len(data) > 1 and not shape:
        shape, name = (1,), "group, a tuple and so one row's key in several columns,"  # it may be meant per row
    values = codes if missing is None else np.where(missing, np.nan, codes)
    column = Column(name, codes.reshape(shape), hidden=None if hidden is None else hidden.reshape(shape))

    def show(row: int) -> str:
        return ", ".join(part.show(row % part.values.size) for part in parts)

    return Field(column, values, NOT_NEGATIVE, _ADVICE, show, keys=list(keys))


def keys_at(source: Source, codes: Array) -> list[Any]:
    if source is None:
        return codes.tolist()  # type: ignore[no-any-return]
    return source.strings(codes) if isinstance(source, Texts) else [source[code] for code in codes.tolist()]


def _text_field(data: Data) -> Field | None:
    """For a column of text that Arrow holds, or can, with no nulls. None of its strings becomes a Python object."""
    library, codes = library_of(type(data)), None
    if library == "polars" and "pyarrow" in sys.modules and type(getattr(data, "dtype", None)).__name__ in _POLARS_TEXT:
        data = data.cast(sys.modules["polars"].String).to_arrow()
    elif library == "pandas":
        data = getattr(data, "array", data)
        if hasattr(data, "categories") and data.codes.min(initial=0) >= 0:
            data, codes = data.categories.array, data.codes
        if not hasattr(data, "__arrow_array__") or getattr(data.dtype, "storage", "") != "pyarrow":
            return None
        data = data.__arrow_array__()
    elif library != "pyarrow" or not hasattr(data, "null_count"):
        return None
    if hasattr(data, "chunks"):
        data = data.chunk(0) if data.num_chunks == 1 else data.combine_chunks()
    if hasattr(data, "indices") and not data.null_count:
        data, codes = data.dictionary, data.indices.to_numpy()
    if data.null_count or (texts := Texts.from_arrow(data, codes is not None)) is None:
        return None
    codes = np.arange(len(texts)) if codes is None else codes.astype(np.int64)
    return Field(Column("group", codes), codes, ANY, _ADVICE, keys=texts)


def _columns(data: Data) -> Sequence[Data]:
    library = library_of(type(data))
    if data is None or (isinstance(data, tuple | Mapping) and not data):
        raise InputError("group is missing. Give each row's key with group=.")
    if isinstance(data, Mapping):
        return list(data.values())
    if isinstance(data, tuple) and not isinstance(data[0], tuple):
        return data
    if isinstance(data, list | tuple) and data and isinstance(data[0], tuple):
        if any(not isinstance(key, tuple) or len(key) != len(data[0]) for key in data):
            raise InputError("group holds keys of different lengths. Give every row the same columns.")
        return [list(column) for column in zip(*data, strict=True)]
    if isinstance(data, list) and data and np.ndim(data[0]):
        if isinstance(data[0], list):
            raise InputError("group is a list of lists. Give a tuple of columns, or a list of one tuple per row.")
        return data
    if library in ("pandas", "polars", "pyarrow") and hasattr(data, "columns"):
        return (
            data.columns if library == "pyarrow" else [c for _, c in data.items()] if library == "pandas" else [*data]
        )
    return list(data.T) if library in ("numpy", "torch") and data.ndim == 2 else [data]


def _missing(column: Column) -> Array | None:
    missing = None if column.missing is None else column.missing.ravel()
    return either(missing, np.isnan(column.values).ravel()) if column.values.dtype.kind == "f" else missing


def _encode(column: Column) -> tuple[Array, Sequence[Any]]:
    """Codes, with -1 for what cannot be a key. Some keys may be unused."""
    values, found = column.values.ravel(), column.categories
    if found is None and values.dtype.kind == "i" and values.size:
        low, high = int(values.min()), int(values.max())
        if high - low <= values.size:
            return values.astype(np.int64, copy=False) - low, range(low, high + 1)
    if found is None:
        distinct, values = np.unique(values, return_inverse=True)
        found = distinct.tolist()
    keys = [key if type(key) is str else _key(key) for key in found]
    if _NOT_A_KEY in keys:
        values = np.array([-1 if key is _NOT_A_KEY else code for code, key in enumerate(keys)])[values]
    return values.astype(np.int64, copy=False), keys


def _key(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]") if value.dtype == "datetime64[ns]" else value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | bytes) or (isinstance(value, datetime.date) and value == value):
        return at_fixed_offset(value)
    if isinstance(value, uuid.UUID) or type(value).__name__ in ("Interval", "Period"):  # from pd.cut and to_period
        return str(value)
    if isinstance(value, float):  # large ones may be ids that have lost digits
        return int(value) if value.is_integer() and abs(value) < 2**53 else _NOT_A_KEY
    finite = (
        value.is_finite() and value.adjusted() < 100 if isinstance(value, Decimal) else isinstance(value, numbers.Real)
    )
    return int(value) if finite and value == value == int(value) else _NOT_A_KEY


def in_order(keys: Any) -> list[Any]:
    """Keys sorted, so that results do not depend on the order of arrival. Mixed types sort by type first."""

    def typed(key: Any) -> Any:
        return ("tuple", [typed(part) for part in key]) if isinstance(key, tuple) else (type(key).__name__, str(key))

    try:
        return sorted(keys)
    except TypeError:
        return sorted(keys, key=typed)
