"""Opening a source as a table. The content decides the format, not the file's name."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypedDict

import pyarrow as pa

from streameval.errors import InputError
from streameval.inputs.options import choice
from streameval.tables.dates import check_format
from streameval.tables.problems import quoted
from streameval.tables.sources import Source, Stream, opened
from streameval.tables.table import Table
from streameval.tables.text import Text, encoding_of

_OTHER_FORMATS = {
    b"PK\x03\x04": "a ZIP archive, an Excel workbook or a saved state",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"ARROW1": "an Arrow file",
    b"SQLite format": "a database",
}
OTHER_ENCODING = "--encoding names another."
_JSON = re.compile(rb'\s*(?:(?://|```).*\s*)?(?:\{\s*"|\[\s*[{\[])')


class ReadOptions(TypedDict, total=False):
    omit_missing: bool
    encoding: str | None
    decimal: str | None
    date_format: str | None
    totals: str | None


@dataclass(frozen=True)
class Settings:
    omit_missing: bool = False
    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    totals: str | None = None

    def __post_init__(self) -> None:
        check_format(self.date_format)
        choice("--totals", self.totals, (None, "omit", "keep"))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {quoted(self.decimal)}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {quoted(self.encoding)} is not an encoding that Python knows.") from None


@dataclass(frozen=True)
class Opened:
    source: Source
    table: Table
    stored: Stream

    def bytes_done(self) -> float:
        share = self.table.done()
        return self.stored.consumed if share is None else share * (self.source.size or 0)


@contextmanager
def open_table(
    source: Source, wanted: Sequence[str], settings: Settings, note: Callable[[str], None]
) -> Iterator[Opened | None]:
    """None for an empty part in a folder, which Spark writes for an empty partition."""
    with ExitStack() as stack:
        content, stored = stack.enter_context(opened(source))
        table: Table | None
        if content.peek(4) == b"PAR1":
            from streameval.tables.parquet import Parquet

            if content is stored and source.size is not None:
                file = stack.enter_context(pa.OSFile(os.fsencode(source.name)))
            else:  # Parquet is read from its end, which a pipe or a compressed stream does not allow
                file = stack.enter_context(tempfile.TemporaryFile())
                file.writelines(iter(lambda: content.read(1 << 20), b""))
            table = Parquet(file, source.name, wanted, settings.decimal)
        else:
            table = _text_table(content, wanted, settings, note)
        if table is None and not source.in_folder:
            raise InputError(f"{source.name}: the file is empty.")
        if table is None:
            note(f"{source.name} is empty.")
        yield None if table is None else Opened(source, table, stored)


def _text_table(
    content: Stream, wanted: Sequence[str], settings: Settings, note: Callable[[str], None]
) -> Table | None:
    for magic, what in _OTHER_FORMATS.items():
        if content.peek(len(magic)) == magic:
            raise InputError(f"{content.name}: this is {what}. Give CSV, TSV, JSON Lines or Parquet.")
    encoding = settings.encoding or encoding_of(content)
    if not settings.encoding and not encoding.startswith(("ascii", "utf")):
        note(f"{content.name} is not UTF-8, and is read as {encoding}. {OTHER_ENCODING}")
    text = Text(content, encoding)
    if not text.head.strip():
        return None
    if b"\0" in text.head[:4]:
        raise InputError(f"{content.name}: this is not text, or is UTF-16 with no byte-order mark. See --encoding.")
    if _JSON.match(text.head):
        from streameval.tables.jsonl import JsonLines

        return JsonLines(text, wanted, settings.decimal)
    from streameval.tables.delimited import Delimited

    return Delimited(text, wanted, settings.decimal, settings.totals, note)
