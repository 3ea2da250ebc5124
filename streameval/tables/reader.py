"""Streaming some columns out of files."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple, Unpack, get_args

import pyarrow as pa

from streameval.errors import InputError
from streameval.tables import dates
from streameval.tables.ahead import ahead
from streameval.tables.columns import Block, typed
from streameval.tables.formats import OTHER_ENCODING, Opened, ReadOptions, Settings, open_table
from streameval.tables.labels import as_text
from streameval.tables.numbers import Notation, decoded
from streameval.tables.problems import Fault, quoted
from streameval.tables.sources import Paths, find_sources
from streameval.tables.table import SAMPLE_ROWS, Kind, Raw, Table, not_data_notes

#: Called after each block with the rows so far, and the share of the bytes that is read if that is known.
Progress = Callable[[int, float | None], None]


class Sample(NamedTuple):
    """One file's share of the first rows."""

    file: str
    columns: list[list[Any]]
    notation: Notation


class Reader:
    """Reads its sources once. `sample` shows the first rows before the kinds of the columns need to be named."""

    def __init__(self, paths: Paths, names: Sequence[str], settings: Settings) -> None:
        self._names, self._settings = names, settings
        self.unread: list[str] = []  # notes on the files that are passed over
        self.sources = find_sources(paths, self.unread.append)
        self.passed_over: Counter[str] = Counter()
        self._notes: list[str] = []
        self._open: dict[int, tuple[Opened | None, ExitStack]] = {}
        self._orders: dict[str, str | None] = {}
        self._notations: dict[str | None, Notation] = {}

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self.unread + self._notes))

    def sample(self) -> list[Sample]:
        """The first rows, however many files they are spread over."""
        found, rows = [], 0
        for place, source in enumerate(self.sources):
            if opened := self._opened(place):
                table = opened.table
                if columns := [column[: SAMPLE_ROWS - rows] for column in table.sample if column]:
                    found.append((source.name, columns, table.delimiter, table.notation))
                    rows += len(columns[0])
                self._notation(table.delimiter, table.notation)
            if rows >= SAMPLE_ROWS or place == len(self.sources) - 1:
                break
            if source.size is not None:  # a file can be opened again, and there may be too many to keep open
                self._close(place)
        if not found:  # there are no rows, or only ones so misshapen that reading them will say why
            with closing(self.blocks(dict.fromkeys(self._names, "text"))) as blocks:
                for block in filter(len, blocks):
                    raise block.error(Fault(0, "the first megabyte below the header holds no row of data"))
        return [Sample(name, columns, self._notation(delimiter, own)) for name, columns, delimiter, own in found]

    def blocks(self, kinds: Mapping[str, Kind], progress: Progress | None = None) -> Generator[Block, None, None]:
        sizes = [source.size for source in self.sources]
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
                self.passed_over += block.passed_over
                yield block
                if progress:
                    progress(rows, done / total if total else None)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Closes the files. An error that quotes text which may be garbled gets the likely cause added."""
        try:
            yield
        except InputError as error:
            guessed = next((note for note in self._notes if note.endswith(OTHER_ENCODING)), None)
            if guessed and not str(error).isascii():
                raise InputError(f"{error} {guessed}") from None
            raise
        finally:
            for place in list(self._open):
                self._close(place)

    def _opened(self, place: int) -> Opened | None:
        if place not in self._open:
            stack, table = ExitStack(), open_table(self.sources[place], self._names, self._settings, self._notes.append)
            self._open[place] = stack.enter_context(table), stack
        return self._open[place][0]

    def _close(self, place: int) -> None:
        self._open.pop(place)[1].close()

    def _notation(self, delimiter: str | None, own: Notation) -> Notation:
        """A part that does not show its decimal mark has that of the parts with the same separator."""
        if own.sure:
            self._notations.setdefault(delimiter, own)
            return own
        return self._notations.get(delimiter, own)

    def _jobs(self, kinds: Mapping[str, Kind]) -> Iterator[Callable[[], tuple[Opened, float, Block | Fault]]]:
        bytes_before = 0
        for place, source in enumerate(self.sources):
            if opened := self._opened(place):
                table = opened.table
                table.notation = self._notation(table.delimiter, table.notation)
                forms = {name: self._time_form(table, name) for name, kind in kinds.items() if kind == "time"}
                for job in table.jobs(list(kinds.values())):
                    yield functools.partial(self._run, job, opened, bytes_before + opened.bytes_done(), kinds, forms)
            self._close(place)
            bytes_before += source.size or 0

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
                self._notes.append(f"The dates in {quoted(name)} are read with the {dates.ORDERS[order]}.")
        return self._orders[name]

    def _order_further_on(self, name: str) -> str | None:
        """A file in order of time starts with dates such as 01/02/2024. A pipe cannot be searched for a later one."""
        for source in (source for source in self.sources if source.size is not None):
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
    `decimal`, `date_format` and `totals` settle what a file leaves ambiguous. A warning at the end counts the rows
    that were passed over as not data, and names the files that were.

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
    return _batches(Reader(paths, list(columns), Settings(**options)), dict(columns))


def _batches(reader: Reader, kinds: Mapping[str, Kind]) -> Iterator[Any]:
    with reader.reading(), closing(reader.blocks(kinds)) as blocks:
        yield from (pa.record_batch(block.columns) for block in blocks if len(block))
    if notes := reader.unread + not_data_notes(reader.passed_over):
        warnings.warn(" ".join(notes), stacklevel=2)
