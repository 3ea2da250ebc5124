"""Where a delimited file's table starts, and how it is laid out."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from streameval.errors import InputError
from streameval.tables.names import folded, places
from streameval.tables.numbers import Notation, number_or_none
from streameval.tables.problems import listed
from streameval.tables.table import SAMPLE_ROWS
from streameval.tables.text import MAX_ROW_BYTES

_DELIMITERS = ",;\t| "
MAX_TITLE_ROWS = 100
_WHOLE = re.compile(r"[+-]?\d+")
_ADD_HEADER = "Put a row that names the columns at the top of the file, and give those names."


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]  # one for each field of a data row
    places: list[int]  # of the wanted columns
    row: int
    titles: int  # the rows above it that are not blank
    end: int  # the byte at which the data starts
    rows: list[list[str]]  # the first rows of data that are not blank


def records(lines: Sequence[bytes], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each row's fields, and how many lines have been read by its end."""
    reader = csv.reader((line.decode(errors="replace") for line in lines), delimiter=delimiter)
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
    with suppress(csv.Error):  # Arrow will name the row
        for fields in reader:
            yield fields, reader.line_num


def find_header(head: bytes, wanted: Sequence[str], file: str) -> Header:
    """The header is the first row that holds the wanted names. Failing that, the likeliest row is blamed."""
    lines, names = head.splitlines(keepends=True), set(map(folded, wanted))
    candidates = []
    for rank, delimiter in enumerate(_DELIMITERS):
        for row, (fields, used) in enumerate(itertools.islice(records(lines, delimiter), MAX_TITLE_ROWS), 1):
            found = len(names.intersection(map(folded, fields)))
            # Spaces separate the words of a title too, so they count only where nothing else does.
            merit = (found == len(names), delimiter != " ", found, sum(map(bool, fields)) > 1, -row, len(fields), -rank)
            candidates.append((merit, delimiter, fields, row, used))
            if found == len(names):
                break
    if not candidates:
        raise InputError(f"{file}: no header was found. Is a quote in the first row never closed?")
    _, delimiter, fields, row, used = max(candidates)
    try:
        found_at = places(wanted, fields, f"{file}, row {row}")
    except InputError as error:
        if names <= set(map(folded, fields)) and not all(map(is_number, wanted)):
            raise
        if any(map(is_number, fields)):
            raise InputError(f"{error} If this row is data, the header is missing. {_ADD_HEADER}") from None
        raise
    filled = (cells for cells, _ in records(lines[used:], delimiter) if any(map(str.strip, cells)))
    rows = list(itertools.islice(filled, SAMPLE_ROWS))
    if rows and len(rows[0]) == len(fields) + 1:
        if lines[used - 1].startswith(b'"') and lines[used].startswith(b'"') and rows[0][-1]:  # R's row names
            fields, found_at = ["", *fields], [place + 1 for place in found_at]
        elif not any(cells[-1].strip() for cells in rows):  # every row ends with a separator
            fields = [*fields, ""]
    elif rows and len(rows[0]) == len(fields) - 1 and not fields[-1].strip():  # only the header does
        fields = fields[:-1]
    above = [cells for cells, _ in itertools.islice(records(lines, delimiter), row - 1) if any(map(str.strip, cells))]
    header = Header(delimiter, fields, found_at, row, len(above), sum(map(len, lines[:used])), rows)
    _refuse_data_as_header(header, above, file)
    return header


def is_number(cell: str) -> bool:
    return number_or_none(cell, Notation()) is not None


def _refuse_data_as_header(header: Header, above: list[list[str]], file: str) -> None:
    """In a file with no header, the names 0 and 1, or cat and dog, are sooner or later found in a row of data."""
    names, wanted = header.names, header.places
    above = [cells for cells in above if len(cells) == len(names)]
    numbered = all(is_number(names[place]) for place in wanted)
    rows = [cells for cells in header.rows if len(cells) == len(names) and cells != names]

    def is_data(cells: list[str]) -> bool:
        return all(_could_be_among(cells[place], [row[place] for row in rows]) for place in wanted)

    def named_over_numbers(place: int) -> bool:
        return not is_number(names[place]) and all(is_number(row[place]) for row in rows)

    # One word among the values of its column shows nothing: a column "word" can hold that word.
    suspect = (numbered or len(wanted) > 1) and is_data(names) and not any(map(named_over_numbers, range(len(names))))
    if suspect or (numbered and above) or (len(wanted) > 1 and any(map(is_data, above))):
        raise InputError(
            f"{file}: the header is missing. The names {listed(names[place] for place in wanted)} are first found in "
            f"row {header.row}, but the rows up to there look like data. {_ADD_HEADER}"
        )


def _could_be_among(cell: str, column: list[str]) -> bool:
    cell, values = cell.strip(), map(str.strip, column)
    if _WHOLE.fullmatch(cell):  # pandas names columns 0, 1, ..., and writes its fractions as 1.0
        return any(map(_WHOLE.fullmatch, values))
    return any(map(is_number, values)) if is_number(cell) else cell in values
