"""Streaming some columns out of files."""

import functools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, Unpack, get_args

import pyarrow as pa

from streameval.errors import InputError
from streameval.files import dates
from streameval.files.ahead import ahead
from streameval.files.columns import Block, typed
from streameval.files.formats import Opened, ReadOptions, Settings, open_table
from streameval.files.labels import as_text
from streameval.files.numbers import decoded
from streameval.files.problems import Fault, quoted
from streameval.files.sources import Paths, Source, find_sources
from streameval.files.table import Kind, Raw, Table

#: Called after each block with the rows so far, and the share of the bytes that is read if that is known.
Progress = Callable[[int, float | None], None]


class Reader:
    """Reads its sources once. `first` shows the first rows before the kinds of the columns need to be named."""

    def __init__(self, sources: Sequence[Source], names: Sequence[str], settings: Settings) -> None:
        self._sources, self._names, self._settings = sources, names, settings
        self.notes: list[str] = []
        self.tables = self._open_each()
        self._current: Opened | None = None
        self._bytes_before = 0
        self._orders: dict[str, str | None] = {}

    def first(self) -> Opened | None:
        """The first table that has rows."""
        while self._current is None or not self._current.table.sample[0]:
            if self._current is not None:
                self._must_be_empty(self._current)
            self._current = next(self.tables, None)
            if self._current is None:
                break
        return self._current

    def blocks(self, kinds: Mapping[str, Kind], progress: Progress | None = None) -> Generator[Block, None, None]:
        sizes = [source.size for source in self._sources]
        total = None if None in sizes else sum(filter(None, sizes))
        current, row, rows = None, 0, 0
        with closing(ahead(self._jobs(kinds))) as results:
            for opened, done, block in results:
                if opened is not current:
                    current, row = opened, opened.table.first_row
                if isinstance(block, Fault):
                    raise block.located(opened.source.name, row + block.index)
                block.file, block.first_row = opened.source.name, row
                row, rows = row + block.span, rows + len(block)
                yield block
                if progress:
                    progress(rows, done / total if total else None)

    def close(self) -> None:
        self.tables.close()

    def _open_each(self) -> Generator[Opened, None, None]:
        for source in self._sources:
            with open_table(source, self._names, self._settings, self.notes.append) as opened:
                if opened is not None:
                    yield opened
            self._bytes_before += source.size or 0

    def _must_be_empty(self, opened: Opened) -> None:
        """A table whose sample is empty has no rows, or only ones so misshapen that reading them will say why."""
        for job in opened.table.jobs(["text"] * len(self._names)):
            try:
                if len(job().columns[0]):
                    raise Fault(0, "the first megabyte below the header holds no row of data")
            except Fault as fault:
                raise fault.located(opened.source.name, opened.table.first_row + fault.index) from None

    def _jobs(self, kinds: Mapping[str, Kind]) -> Iterator[Callable[[], tuple[Opened, float, Block | Fault]]]:
        opened = self._current or next(self.tables, None)
        while opened is not None:
            forms = {name: self._time_form(opened.table, name) for name, kind in kinds.items() if kind == "time"}
            for job in opened.table.jobs(list(kinds.values())):
                done = self._bytes_before + opened.bytes_done()
                yield functools.partial(self._run, job, opened, done, kinds, forms)
            opened = next(self.tables, None)

    def _run(
        self, job: Callable[[], Raw], opened: Opened, done: float, kinds: Mapping[str, Kind], forms: Mapping[str, Any]
    ) -> tuple[Opened, float, Block | Fault]:
        try:
            return opened, done, typed(job(), kinds, opened.table.notation, forms, self._settings.omit_missing)
        except Fault as fault:
            return opened, done, fault

    def _time_form(self, table: Table, name: str) -> str | None:
        if self._settings.date_format:
            return self._settings.date_format
        sample = table.sample[self._names.index(name)]
        if not dates.needs_order(sample):
            return dates.unit_shown(sample, table.notation)
        if name not in self._orders:
            self._orders[name] = order = dates.order_shown(sample) or self._order_further_on(name)
            if order:
                self.notes.append(f"The dates in {quoted(name)} are read with the {dates.ORDERS[order]}.")
        return self._orders[name]

    def _order_further_on(self, name: str) -> str | None:
        """A file in order of time starts with dates such as 01/02/2024. A pipe cannot be searched for a later one."""
        for source in (source for source in self._sources if source.size is not None):
            with suppress(Fault), open_table(source, self._names, self._settings, lambda note: None) as opened:
                for job in opened.table.jobs(["text"] * len(self._names)) if opened else ():
                    values = decoded(job().columns[self._names.index(name)]).unique().to_pylist()
                    if order := dates.order_shown(map(as_text, values)):
                        return order
        return None


def read(paths: Paths, columns: Mapping[str, Kind], **options: Unpack[ReadOptions]) -> Iterator[Any]:
    """Stream some columns of CSV, TSV, JSON Lines or Parquet files as Arrow record batches, in bounded memory.

    `paths` is a file, a folder of parts, "-" for standard input, or a list of those. `columns` maps each name to its
    kind: "number", "scores" (a list of numbers), "label", "text" or "time". A missing or unreadable value raises
    `InputError` with its file, row and column; `omit_missing=True` skips the rows with a missing one. `encoding`,
    `decimal` and `date_format` settle what a file leaves ambiguous.

    >>> import pathlib, tempfile
    >>> import streameval as se
    >>> errors = se.MAE()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "prices.csv").write_text("Price;Guess\\n1,5;2\\n3;2,5\\n")
    ...     for batch in read(folder, {"price": "number", "guess": "number"}):
    ...         errors.update(batch["price"], batch["guess"])
    >>> errors.compute()
    0.5
    """
    if not isinstance(columns, Mapping) or not columns or not set(columns.values()) <= set(get_args(Kind)):
        raise InputError(f"columns must map each name to one of {', '.join(map(repr, get_args(Kind)))}.")
    return _batches(Reader(find_sources(paths), list(columns), Settings(**options)), dict(columns))


def _batches(reader: Reader, kinds: Mapping[str, Kind]) -> Iterator[Any]:
    with closing(reader), closing(reader.blocks(kinds)) as blocks:
        yield from (pa.record_batch(block.columns) for block in blocks if len(block))
