"""CSV, TSV and their relatives."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from streameval.aliases import Array
from streameval.jit import Kernel
from streameval.tables.header import find_header, is_number, records
from streameval.tables.names import folded
from streameval.tables.numbers import MISSING, Notation
from streameval.tables.problems import Fault, quoted
from streameval.tables.table import Kind, Raw
from streameval.tables.text import Text, line_end

_LAST_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_TOTAL = rf"(?i:{_LAST_TOTAL.pattern}|sub[- ]?totals?([ :][^,;\t|\r\n]*)?)|[^,;\t|\r\n]{{1,60}} Total"
_TOTAL_LINE = re.compile(rf'[\r\n][ \t",;|]*+(?:{_TOTAL})[ \t",;|\r\n]'.encode())
_BYTES = pa.dictionary(pa.int32(), pa.binary())


class Delimited:
    """A block is parsed straight into its columns' types. One that does not fit them is parsed again as text."""

    def __init__(
        self, text: Text, wanted: Sequence[str], decimal: str | None, totals: str | None, note: Callable[[str], None]
    ) -> None:
        self._text, self._note = text, note
        self._header = header = find_header(text.head, wanted, text.name)
        self._names = [str(place) for place in range(len(header.names))]
        self._blank = b"\r\n \t" + header.delimiter.encode()
        self.first_row = header.row + 1
        self.delimiter: str | None = header.delimiter
        self._folded = list(map(folded, header.names))
        self._numbered = all(is_number(header.names[place]) for place in header.places)
        self._header_line = text.head[: header.end].splitlines()[-1]
        rows = [row for row in header.rows if len(row) == len(header.names) and not self._repeats_header(row)]
        self._totals = totals
        # A word that is also found further along a row is a class, as "total" is among the fields of a receipt.
        later = (row[place] for row in rows for place in header.places if any(map(str.strip, row[:place])))
        self._classes = set() if totals else set(map(str.strip, later))
        rows = [row for row in rows if not self._is_total(row)]
        self.sample = [[row[place] for row in rows] for place in header.places]
        cells = (cell for column in self.sample for cell in column)
        usual = "," if header.delimiter == ";" else "."
        self.notation = Notation(decimal, sure=True) if decimal else Notation.of(cells, usual)

    def jobs(self, kinds: Sequence[Kind]) -> Iterator[Callable[[], Raw]]:
        types = {}
        for place, kind, sample in zip(self._header.places, kinds, self.sample, strict=True):
            categories = pa.bool_() if set(sample) <= {"0", "1"} else _BYTES  # Arrow reads booleans without hashing
            types[str(place)] = {"number": pa.float64(), "label": categories, "text": _BYTES}.get(kind, pa.binary())
        for block, last in self._text.blocks(self._header.end, self._row_end):
            yield functools.partial(self._parse_last if last else self._parse, block, types)

    def done(self) -> None:
        return None

    def _row_end(self, data: bytes) -> int:
        """The last row that is not blank is always held back, since it may turn out to be the totals."""
        tail = data[-65536:]
        stop = len(data) - len(tail) + len(tail.rstrip(self._blank))
        return self._scan(memoryview(data)[:stop])[0] if b'"' in data else line_end(data, stop)

    def _scan(self, data: bytes | memoryview) -> list[int]:
        found = np.zeros(3, np.int64)
        _scan_quotes(np.frombuffer(data, np.uint8), ord(self._header.delimiter), found)
        return list(found.tolist())

    def _parse_last(self, block: bytes | memoryview, types: dict[str, Any]) -> Raw:
        block = bytes(block)
        if b'"' in block and (found := self._scan(block))[2]:
            raise Fault(found[1], "a quote is never closed. The file may be cut off")
        block = block.rstrip(b"\r\n")
        filled = block.rstrip(self._blank)
        start = self._row_end(filled)
        last: list[str] = next(records([filled[start:]], self._header.delimiter), ([], 0))[0]
        if totals := self._is_total(last) and bool(_LAST_TOTAL.fullmatch(_first_cell(last))):
            shown = quoted(filled[start:].decode(errors="replace"))
            self._note(f"{self._text.name}: the last row, {shown}, holds totals and is left out.")
            block = block[:start]
        raw = self._parse(block, types)
        raw.passed_over.update(titles=self._header.titles, totals=int(totals))
        return raw

    def _parse(self, block: bytes | memoryview, types: dict[str, Any]) -> Raw:
        if not len(block):
            return Raw([pa.array([], pa.string()) for _ in types], 0)
        if self._may_hold_totals(block):
            return self._parse_as_text(block)
        with suppress(pa.ArrowInvalid):
            columns = self._read(block, types)
            if not self._may_hold_other_rows(block, columns):
                return Raw([_as_written(column) for column in columns], len(columns[0]))
        return self._parse_as_text(block)

    def _is_total(self, row: Sequence[str]) -> bool:
        cell = _first_cell(row)
        return self._totals != "keep" and cell not in self._classes and bool(re.fullmatch(_TOTAL, cell))

    def _may_hold_totals(self, block: bytes | memoryview) -> bool:
        if self._totals == "keep" or not _count_total_words(np.frombuffer(block, np.uint8)):
            return False
        return bool(_TOTAL_LINE.search(b"".join((b"\n", block, b"\n"))))

    def _may_hold_other_rows(self, block: bytes | memoryview, columns: list[Any]) -> bool:
        """Whether a row may be blank or repeat the header, which only the whole row can tell."""
        if self._numbered and self._header_line in bytes(block):  # such a header is parsed like any row
            return True
        for column in columns:
            if column.type == _BYTES:
                values = column.dictionary.to_pylist()
                if {"", *self._folded}.isdisjoint(folded(value.decode(errors="replace")) for value in values):
                    return False
            elif column.type != pa.binary() and not column.null_count:
                return False
        return True

    def _parse_as_text(self, block: bytes | memoryview) -> Raw:
        import pyarrow.compute as pc

        skipped: list[int] = []
        faults: list[Fault] = []

        def judge(row: Any) -> str:
            if not row.text.strip(' \t"\x1a' + self._header.delimiter):
                skipped.append(row.number - 1)
                return "skip"
            faults.append(self._misshapen(row.number - 1, row.actual_columns))
            return "error"

        try:
            # Arrow hands a misshapen row over as text, so every byte must stand for a character.
            self._read(bytes(block).decode("latin-1").encode(), {"0": pa.binary()}, judge)
        except pa.ArrowInvalid as error:
            raise faults[0] if faults else Fault(0, f"the rows from here on cannot be parsed ({error})") from None
        everything = self._read(block, dict.fromkeys(self._names, pa.binary()), lambda row: "skip")
        columns = [everything[place] for place in self._header.places]
        blank = functools.reduce(pc.and_, (pc.match_substring_regex(column, r"^\s*$") for column in everything))
        span = len(blank) + len(skipped)
        offsets = np.delete(np.arange(span), skipped)
        kept = ~blank.to_numpy(zero_copy_only=False)
        passed_over = Counter(blank=span - int(kept.sum()))
        a_name = rf"^\W*(?:{'|'.join(re.escape(self._header.names[p].strip()) for p in self._header.places)})\W*$"
        named = functools.reduce(pc.and_, (pc.match_substring_regex(c, a_name, ignore_case=True) for c in columns))
        for index in np.flatnonzero(named.to_numpy(zero_copy_only=False)).tolist():
            row = _row(everything, index)
            if self._repeats_header(row):
                kept[index] = False
                passed_over["headers"] += 1
            elif not self._numbered and sorted(map(folded, row)) == sorted(self._folded):
                raise Fault(offsets[index], "this header has the columns in another order. Give each table as a file")
        marked = (pc.match_substring_regex(column, rf"^\s*(?:{_TOTAL})\s*$") for column in everything)
        for index in np.flatnonzero(functools.reduce(pc.or_, marked).to_numpy(zero_copy_only=False) & kept).tolist():
            if not self._is_total(row := _row(everything, index)):
                continue
            if self._totals is None:
                raise Fault(
                    offsets[index],
                    f"the row starts with {quoted(_first_cell(row))}, so it may add up other rows. Say --totals omit "
                    "to leave such rows out, or --totals keep if they are data",
                )
            kept[index] = False
            passed_over["totals"] += 1
        return Raw([column.filter(kept) for column in columns], span, offsets[kept], passed_over)

    def _repeats_header(self, row: Sequence[str]) -> bool:
        """Data can equal one name, or names that are numbers, so then the rest of the row must match too."""
        wanted = self._header.places
        compared = wanted if len(wanted) > 1 and not self._numbered else range(len(row))
        return all(folded(row[place]) == self._folded[place] for place in compared)

    def _misshapen(self, index: int, fields: int) -> Fault:
        names = self._header.names
        counts = f"the row has {fields} field{'s' * (fields != 1)} and the header has {len(names)}"
        if fields < len(names):
            return Fault(index, f"{counts}. It may be cut off", names[fields].strip())
        return Fault(index, f"{counts}. A value that holds {self._header.delimiter!r} needs quotes")

    def _read(self, block: bytes | memoryview, types: dict[str, Any], judge: Any = None) -> list[Any]:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(block)),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=self._names),
            csv.ParseOptions(delimiter=self._header.delimiter, ignore_empty_lines=False, invalid_row_handler=judge),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING,
                true_values=["1"],
                false_values=["0"],
                decimal_point=self.notation.mark,
            ),
        )
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _as_written(column: Any) -> Any:
    if column.type != pa.bool_():
        return column
    digits = pa.array(["0", "1"])
    return pa.DictionaryArray.from_arrays(column.cast(pa.int8()), digits, safe=False)


def _row(columns: list[Any], index: int) -> list[str]:
    return [column[index].as_py().decode(errors="replace") for column in columns]


def _first_cell(row: Sequence[str]) -> str:
    return next(filter(None, map(str.strip, row)), "")


@Kernel
def _count_total_words(data: Array) -> int:
    """How often "tot" or "sum" occurs, in any letter case. It spares most blocks the far slower regular expression."""
    count = 0
    for i in range(len(data) - 2):
        a, b, c = data[i] | 32, data[i + 1] | 32, data[i + 2] | 32
        count += ((a == 116) & (b == 111) & (c == 116)) | ((a == 115) & (b == 117) & (c == 109))
    return count


@Kernel
def _scan_quotes(data: Array, delimiter: int, found: Array) -> None:
    """Gives the end of the last whole row, the number of whole rows, and whether the data stops inside quotes."""
    inside, may_open = False, True
    for i in range(len(data)):
        byte = data[i]
        if byte == 34:  # a quote opens at the start of a field, or straight after it closed: then it was doubled
            inside, may_open = may_open and not inside, inside
        elif not inside:
            may_open = byte == delimiter or byte == 10 or byte == 13
            if byte == 10 or (byte == 13 and i + 1 < len(data) and data[i + 1] != 10):
                found[0], found[1] = i + 1, found[1] + 1
    found[2] = inside
