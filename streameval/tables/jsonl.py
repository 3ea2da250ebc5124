"""JSON Lines."""

import functools
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from streameval.tables.labels import as_text
from streameval.tables.names import places
from streameval.tables.numbers import Notation
from streameval.tables.problems import NOT_UTF_8, Fault, quoted
from streameval.tables.table import SAMPLE_ROWS, Kind, Raw
from streameval.tables.text import Text, line_end

_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string(), list: pa.list_(pa.float64())}


class JsonLines:
    """Arrow parses a block whose values have the types of the first rows. Python parses any other, as with NaN."""

    first_row = 1
    delimiter: str | None = None

    def __init__(self, text: Text, wanted: Sequence[str], decimal: str | None) -> None:
        self._text = text
        try:
            rows = [row for _, row in itertools.islice(_objects(text.head), SAMPLE_ROWS)]
        except Fault as fault:
            raise fault.located(text.name, fault.index + 1) from None
        keys = list(dict.fromkeys(key for row in rows for key in row))
        self._keys = [keys[place] for place in places(wanted, keys, text.name)]
        self.sample = [[row.get(key) for row in rows] for key in self._keys]
        self.notation = Notation(decimal or ".", sure=bool(decimal))

    def jobs(self, kinds: Sequence[Kind]) -> Iterator[Callable[[], Raw]]:
        schema = pa.schema(zip(self._keys, map(_arrow_type, kinds, self.sample), strict=True))
        for block, _ in self._text.blocks(0, line_end):
            yield functools.partial(self._parse, bytes(block), schema)

    def done(self) -> None:
        return None

    def _parse(self, block: bytes, schema: Any) -> Raw:
        with suppress(pa.ArrowInvalid):
            table = arrow_json.read_json(
                pa.BufferReader(block),
                arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
            if len(table) == block.count(b"\n") + (not block.endswith(b"\n")):  # else the row numbers would be off
                return Raw([column.combine_chunks() for column in table.columns], len(table))
        rows = [(index, [row.get(key) for key in self._keys]) for index, row in _objects(block)]
        columns = [pa.array([self._spelled(row[i]) for _, row in rows], pa.string()) for i in range(len(self._keys))]
        span = len(block.splitlines())
        return Raw(columns, span, np.array([index for index, _ in rows], np.int64), Counter(blank=span - len(rows)))

    def _spelled(self, value: Any) -> str | None:
        if isinstance(value, list | dict):
            return json.dumps(value).replace('"', "")
        text = as_text(value)
        if text is not None and isinstance(value, float):
            return text.replace(".", self.notation.mark)
        return text and text.encode(errors="replace").decode()


def _arrow_type(kind: Kind, sample: list[Any]) -> Any:
    found = {type(value) for value in sample if value is not None}
    if float in found or (kind == "number" and int in found):
        return pa.float64()
    return next((arrow for python, arrow in _TYPES.items() if python in found), pa.string())


def _objects(block: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    for index, line in enumerate(block.splitlines()):
        if not (line := line.strip()):
            continue
        try:
            row = json.loads(line)
        except UnicodeDecodeError:
            raise Fault(index, NOT_UTF_8) from None
        except RecursionError:
            raise Fault(index, "the JSON is nested too deeply") from None
        except ValueError as error:
            shown, why = quoted(line.decode(errors="replace")), getattr(error, "msg", error)
            raise Fault(index, f"{shown} is not one whole JSON object ({why}). JSON Lines has one to a line") from None
        if not isinstance(row, dict):
            raise Fault(index, "this is not a JSON object. JSON Lines has one object to a line, in no array")
        yield index, row
