"""Turn any container into NumPy, without importing its library and without a copy where none is needed."""

import datetime
import itertools
import math
import numbers
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from streameval.aliases import Array, BoolArray, Data
from streameval.errors import InputError
from streameval.jit import DTYPES

MAX_SPARSE_VALUES = 1 << 30  # with the zeros, which are filled in


@dataclass(slots=True)
class Column:
    """One argument of `update`: real numbers, or codes into `categories` when it holds anything else."""

    name: str
    values: Array
    missing: BoolArray | None = None  # nulls, where the dtype has no NaN to mark them
    hidden: BoolArray | None = None  # a masked array's mask
    categories: list[Any] | None = None
    names: tuple[Any, ...] | None = None  # of a table's columns

    def show(self, position: int) -> str:
        """The value at a flat position, as a message shows it."""
        if self.missing is not None and self.missing.flat[position]:
            return "null"
        value = self.values.flat[position]
        return str(value) if self.categories is None else repr(self.categories[value])

    def numbers(self) -> Array:
        """The values, flat and fit for a kernel. Nulls are NaN."""
        values = self.values
        if self.categories is not None and all(_is_real(value) or is_null(value) for value in self.categories):
            values = np.array([0.0 if is_null(value) else _to_float(value) for value in self.categories])[values]
        elif self.categories is not None:
            first = 0 if self.missing is None else int(np.argmin(self.missing))
            strays = [not _is_real(category) for category in self.categories]
            first += int(np.argmax(np.array(strays)[values.ravel()[first:]]))
            raise InputError(f"{self.name} must hold numbers, but row {first} is {self.show(first)}.")
        if self.missing is not None:
            values = np.where(self.missing, np.nan, values)
        return for_kernel(values).ravel()


def for_kernel(values: Array) -> Array:
    """Widen to a dtype that kernels are compiled for."""
    dtype = values.dtype
    if dtype in DTYPES:
        return values
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(np.float32 if dtype.itemsize <= 4 else np.float64)
    if dtype.kind == "u" and dtype.itemsize == 8 and values.size and values.max() >= 2**63:
        return values.astype(np.float64)
    return values.astype(np.int64)


def to_column(data: Data, name: str) -> Column:
    if type(data) is np.ndarray:
        return _from_numpy(data, name)
    if type(data) is Column:
        return data
    try:
        return _CONVERTERS.get(library_of(type(data)), _from_sequence)(data, name)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read as an array with rows of one length: {error}") from error


_libraries: dict[type, str] = {}


def library_of(kind: type) -> str:
    """The library whose container this type is or extends, or ''."""
    if kind not in _libraries:
        packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
        _libraries[kind] = next((package for package in packages if package in _CONVERTERS), "")
    return _libraries[kind]


def tensor_to_numpy(tensor: Any) -> Array:
    try:
        values: Array = tensor.numpy(force=True)
    except TypeError:  # NumPy has no bfloat16 or float8, and no sparse layout
        tensor = tensor.detach().cpu().to_dense()
        values = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    return values


def _from_numpy(data: Any, name: str) -> Column:
    values = np.asarray(data)
    hidden = None
    if values is not data and isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        hidden = np.ma.getmaskarray(data)
    if values.dtype.kind in "fiub":
        return Column(name, values, hidden=hidden)
    if values.dtype.name.startswith(("bfloat16", "float8")):
        return Column(name, values.astype(np.float32), hidden=hidden)
    if values.dtype.kind in "cV":
        raise InputError(f"{name} has dtype {values.dtype}. Pass real numbers or labels.")
    items = list(values.ravel()) if values.dtype.kind in "mM" else values.ravel().tolist()
    if values.ndim == 1 and items and isinstance(items[0], list | np.ndarray):
        return to_column(items, name)  # a column of lists
    seen: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(seen.__getitem__, items), np.int64, len(items))
    except TypeError as error:
        raise InputError(f"{name} must hold numbers or labels in rows of one length: {error}.") from None
    if any(isinstance(item, datetime.datetime) and _has_zone(item) for item in seen):
        fixed = np.fromiter(map(at_fixed_offset, items), object, len(items)).reshape(values.shape)
        return _from_numpy(fixed if hidden is None else np.ma.array(fixed, mask=hidden), name)
    column = _from_codes(name, codes.reshape(values.shape), list(seen))
    column.hidden = hidden
    return column


def _has_zone(moment: datetime.datetime) -> bool:
    return moment.tzinfo is not None and not isinstance(moment.tzinfo, datetime.timezone)


def at_fixed_offset(value: Any) -> Any:
    """Python compares two times of one zone by their wall clock, which shows an hour twice when summer time ends."""
    if isinstance(value, datetime.datetime) and _has_zone(value):
        offset = value.utcoffset()
        return value.replace(tzinfo=None) if offset is None else value.astimezone(datetime.timezone(offset))
    return value


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_null(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _from_codes(name: str, codes: Array, categories: list[Any]) -> Column:
    """A column from dictionary codes, in which -1 is a null."""
    nulls = np.array([*map(is_null, categories), True])
    missing = nulls[codes] if nulls[:-1].any() or (codes.size and codes.min() < 0) else None
    if not all(null or _is_real(category) for category, null in zip(categories, nulls, strict=False)):
        return Column(name, codes, missing, categories=categories)
    table = np.array([False if null else category for category, null in zip([*categories, None], nulls, strict=True)])
    if table.dtype == object:
        table = np.array([_to_float(value) for value in table])
    if table.dtype.kind == "f" and any(_lost_digits(categories[i]) for i in np.flatnonzero(abs(table) >= 2**53)):
        return Column(name, codes, missing, categories=categories)  # they may be ids, which floats would join
    return Column(name, np.asarray(table[codes]), missing)


def _lost_digits(value: Any) -> bool:
    return isinstance(value, numbers.Integral | Decimal)


def _to_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _from_sequence(data: Any, name: str) -> Column:
    if isinstance(data, list | tuple) and data and library_of(type(data[0])) == "torch":
        data = [tensor_to_numpy(item) for item in data]
    elif (hasattr(data, "__iter__") and not hasattr(data, "__getitem__")) or isinstance(data, dict):
        raise InputError(f"{name} is a {type(data).__name__}. Pass a list or an array.")
    if isinstance(data, list | tuple) and data and isinstance(data[0], str):
        return _from_numpy(np.array(data, dtype=object), name)
    values = np.asarray(data)
    # NumPy would turn the 1 and the NaN of a mixed list into text, and round large whole numbers beside a NaN.
    if values.dtype.kind in "US" or (values.dtype == float and values.ndim == 1 and (abs(values) >= 2**53).any()):
        values = np.array(data, dtype=object)
    return _from_numpy(values, name)


def _from_sparse(data: Any, name: str) -> Column:
    if not hasattr(data, "toarray"):
        return _from_sequence(data, name)
    if math.prod(data.shape) > MAX_SPARSE_VALUES:
        raise InputError(
            f"{name} is sparse with shape {data.shape}. Pass {MAX_SPARSE_VALUES:,} values at a time at most."
        )
    return _from_numpy(data.toarray(), name)


def _from_table(name: str, columns: list[Any], names: Iterable[Any] | None) -> Column:
    parts = [to_column(column, name) for column in columns]
    if len(parts) == 1:
        return parts[0]
    values = np.stack([part.numbers() for part in parts], axis=1)
    return Column(name, values, names=None if names is None else tuple(names))


def pandas_names(index: Any) -> tuple[Any, ...] | None:
    """None for the numbers that pandas gives where there are no names."""
    return None if type(index).__name__ == "RangeIndex" and index.step == 1 else tuple(index)


def _from_pandas(data: Any, name: str) -> Column:
    if getattr(data, "ndim", 0) == 0:
        return _from_sequence(data, name)
    if data.ndim == 2:
        names = pandas_names(data.columns) if data.shape[1] > 1 else None
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in data.dtypes):
            return Column(name, data.to_numpy(np.result_type(*data.dtypes)), names=names)
        return _from_table(name, [column for _, column in data.items()], names)
    dtype = data.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(data.values if hasattr(data, "values") else np.asarray(data), name)
    array = getattr(data, "array", data)
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(array.__arrow_array__(), name)
    if hasattr(array, "categories"):
        return _from_codes(name, array.codes, array.categories.tolist())
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "fiub":
        missing = array.isna()
        if missing.any():
            return Column(name, array.to_numpy(dtype.numpy_dtype, na_value=0), missing)
        return Column(name, array.to_numpy(dtype.numpy_dtype))
    codes, categories = array.factorize()
    return _from_codes(name, codes, categories.tolist())


def _from_polars(data: Any, name: str) -> Column:
    polars = sys.modules["polars"]
    if isinstance(data, polars.DataFrame):
        return _from_table(name, data.get_columns(), data.columns)
    if not isinstance(data, polars.Series):
        raise InputError(f"{name} is a {type(data).__name__}. Collect it into a Series first.")
    dtype = data.dtype
    if dtype.is_float():
        return Column(name, data.to_numpy())
    if dtype.is_integer() or dtype == polars.Boolean:
        if data.null_count():
            return Column(name, data.fill_null(strategy="zero").to_numpy(), data.is_null().to_numpy())
        return Column(name, data.to_numpy())
    if dtype == polars.Struct:
        return _from_polars(data.struct.unnest(), name)
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        categories = data.drop_nulls().unique().cast(polars.String)
        codes = data.cast(polars.Enum(categories)).to_physical().cast(polars.Int64).fill_null(-1)
        return _from_codes(name, codes.to_numpy(), categories.to_list())
    return _from_numpy(data.to_numpy(), name)


def _from_arrow(data: Any, name: str) -> Column:
    arrow = sys.modules["pyarrow"]
    if isinstance(data, arrow.Table | arrow.RecordBatch):
        return _from_table(name, data.columns, data.column_names)
    if isinstance(data, arrow.Scalar):
        return _from_sequence(data.as_py(), name)
    if isinstance(data, arrow.ChunkedArray):
        data = data.chunk(0) if data.num_chunks == 1 else data.combine_chunks()
    kind, types = data.type, arrow.types
    if types.is_floating(kind):
        return Column(name, data.to_numpy(zero_copy_only=False))
    if types.is_integer(kind) or types.is_boolean(kind):
        missing = None
        if data.null_count:
            missing = data.is_null().to_numpy(zero_copy_only=False)
            data = data.fill_null(False if types.is_boolean(kind) else 0)
        return Column(name, data.to_numpy(zero_copy_only=False), missing)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _from_arrow_lists(data, name)
    if types.is_struct(kind):
        return _from_table(name, data.flatten(), [field.name for field in kind])
    if types.is_null(kind):
        return Column(name, np.zeros(len(data), bool), np.ones(len(data), bool))
    coded = data.dictionary_encode()
    codes = coded.indices.cast(arrow.int64()).fill_null(-1) if coded.null_count else coded.indices
    return _from_codes(name, codes.to_numpy(), coded.dictionary.to_pylist())


def _from_arrow_lists(data: Any, name: str) -> Column:
    widths = data.value_lengths().drop_null().unique().to_pylist()
    if len(widths) > 1:
        raise InputError(f"{name} holds lists of {widths[0]} and of {widths[1]} values. Give each row the same number.")
    values = _from_arrow(data.flatten(), name).numbers().reshape(len(data) - data.null_count, max(widths, default=1))
    if not data.null_count:
        return Column(name, values)
    padded = np.full((len(data), values.shape[1]), np.nan, np.result_type(values, np.float32))
    padded[data.is_valid().to_numpy(zero_copy_only=False)] = values
    return Column(name, padded)


_CONVERTERS: dict[str, Callable[[Any, str], Column]] = {
    "numpy": _from_numpy,
    "torch": lambda tensor, name: _from_numpy(tensor_to_numpy(tensor), name),
    "jax": _from_numpy,
    "jaxlib": _from_numpy,
    "pandas": _from_pandas,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
    "scipy": _from_sparse,
}
