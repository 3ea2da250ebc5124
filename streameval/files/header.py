"""Where a delimited file's table starts, and how it is laid out."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from streameval.errors import InputError
from streameval.files.names import folded, places
from streameval.files.table import SAMPLE_ROWS
from streameval.files.text import MAX_ROW_BYTES

_DELIMITERS = ",;\t| "
MAX_TITLE_ROWS = 100


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]  # one for each field of a data row
    places: list[int]  # of the wanted columns
    row: int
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
    found_at = places(wanted, fields, f"{file}, row {row}")
    filled = (cells for cells, _ in records(lines[used:], delimiter) if any(map(str.strip, cells)))
    rows = list(itertools.islice(filled, SAMPLE_ROWS))
    if rows and len(rows[0]) == len(fields) + 1:
        if lines[used - 1].startswith(b'"') and lines[used].startswith(b'"') and rows[0][-1]:  # R's row names
            fields, found_at = ["", *fields], [place + 1 for place in found_at]
        elif not any(cells[-1].strip() for cells in rows):  # every row ends with a separator
            fields = [*fields, ""]
    elif rows and len(rows[0]) == len(fields) - 1 and not fields[-1].strip():  # only the header does
        fields = fields[:-1]
    return Header(delimiter, fields, found_at, row, sum(map(len, lines[:used])), rows)
