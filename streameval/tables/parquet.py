"""Parquet."""

import functools
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from streameval.errors import InputError
from streameval.tables.labels import python_values
from streameval.tables.names import places
from streameval.tables.numbers import Notation, list_width
from streameval.tables.table import SAMPLE_ROWS, Kind, Raw

BLOCK_VALUES = 1 << 19
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Parquet:
    """Read page by page, so that a large row group takes no more memory than a small one."""

    first_row = 1
    delimiter: str | None = None

    def __init__(self, file: Any, name: str, wanted: Sequence[str], decimal: str | None) -> None:
        self._name, self._rows_read = name, 0
        self._open = functools.partial(
            parquet.ParquetFile,
            file,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # in nanoseconds, dates outside 1677 to 2262 wrap around
        )
        self.notation = Notation(decimal or ".", sure=bool(decimal))
        with self._damage_named():
            self._file = self._open()
            stored = self._file.schema_arrow.names
            folders = (part.partition("=") for part in Path(name).parent.parts)  # country=de/part-0.parquet
            self._partition = {
                unquote(key): unquote(value) for key, sign, value in folders if sign and unquote(key) not in stored
            }
            self._uuids = {column.path for column in self._file.schema if column.logical_type.type == "UUID"}
            names = [*stored, *self._partition]
            self._columns = [names[place] for place in places(wanted, names, name)]
            first = next(self._batches(self._file, SAMPLE_ROWS), None)
            self.sample = [[] for _ in wanted] if first is None else list(map(python_values, first))

    def jobs(self, kinds: Sequence[Kind]) -> Iterator[Callable[[], Raw]]:
        width = sum(max((list_width(value) or 1 for value in sample), default=1) for sample in self.sample)
        stored = self._file.schema.names
        coded = [n for n, kind in zip(self._columns, kinds, strict=True) if kind in ("label", "text") and n in stored]
        with self._damage_named():
            file = self._open(metadata=self._file.metadata, read_dictionary=coded)
            for columns in self._batches(file, max(BLOCK_VALUES // width, 1)):
                self._rows_read += len(columns[0])
                yield functools.partial(Raw, columns, len(columns[0]))

    def done(self) -> float:
        return self._rows_read / max(int(self._file.metadata.num_rows), 1)

    def _batches(self, file: Any, size: int) -> Iterator[list[Any]]:
        stored = [name for name in self._columns if name not in self._partition]
        for batch in file.iter_batches(size, columns=stored, use_threads=False):
            yield [
                self._plain(name, batch[name]) if name in stored else self._constant(name, len(batch))
                for name in self._columns
            ]

    def _plain(self, name: str, array: Any) -> Any:
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        if name not in self._uuids:
            return array
        coded = array.dictionary_encode()
        texts = [str(uuid.UUID(bytes=value)) for value in coded.dictionary.to_pylist()]
        return pa.DictionaryArray.from_arrays(coded.indices, pa.array(texts, pa.string()))

    def _constant(self, name: str, length: int) -> Any:
        value = self._partition[name]
        return pa.repeat(pa.scalar(None if value == _HIVE_NULL else value, pa.string()), length)

    @contextmanager
    def _damage_named(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self._name}: the Parquet file is cut off or damaged ({error})") from error
