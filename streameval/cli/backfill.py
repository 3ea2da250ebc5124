"""From files of past predictions and labels to a monitor's logging calls."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from streameval.cli.errors import say
from streameval.cli.terminal import progress_bar
from streameval.errors import InputError
from streameval.monitoring.backfill import Backfill
from streameval.monitoring.monitor import Monitor
from streameval.tables.columns import Block
from streameval.tables.formats import Settings
from streameval.tables.labels import as_label, as_text
from streameval.tables.problems import Fault, quoted
from streameval.tables.reader import Reader
from streameval.tables.sources import find_sources
from streameval.tables.table import Kind, not_data_notes

_TRUTH_WORDS = {"false": 0, "true": 1, "no": 0, "yes": 1}

#: Takes some rows, as Arrow arrays by the names of their columns.
Taker = Callable[[Mapping[str, Any]], None]


@dataclass(frozen=True)
class Columns:
    id: str
    pred: Sequence[str]
    truth: str
    time: str
    groups: Sequence[str]
    weight: str | None


def load(
    monitor: Monitor, model: str | None, predictions: str, labels: str, columns: Columns, settings: Settings
) -> tuple[int, int]:
    """Check both files, and then log them. Returns the numbers of predictions and of labels."""
    for source in (*find_sources(predictions), *find_sources(labels)):
        if source.size is None:
            raise InputError(f"{source.name} can be read only once, and a backfill reads twice. Save it as a file.")
    if not columns.pred:
        raise InputError("--pred names no column.")
    backfill = Backfill(monitor, model)
    values = _Values(backfill, columns, predictions, settings)
    first, second = _File(predictions, values.prediction_kinds, settings), _File(labels, values.label_kinds, settings)
    first.check(lambda rows: backfill.check_predictions(*values.predictions(rows)))
    second.check(lambda rows: backfill.check_labels(*values.labels(rows)))
    backfill.must_fit()
    return (
        first.log(lambda rows: backfill.log_predictions(*values.predictions(rows))),
        second.log(lambda rows: backfill.log_labels(*values.labels(rows))),
    )


class _Values:
    """A file has text where the monitor may have numbers. Classes and groups take the monitor's spelling."""

    def __init__(self, backfill: Backfill, columns: Columns, predictions: str, settings: Settings) -> None:
        self._columns, classes = columns, backfill.classes
        self._classes: dict[str | None, Any] = {as_label(label): label for label in classes}
        if len(classes) == 2 and set(classes) == {0, 1}:
            self._classes.update(_TRUTH_WORDS.items())
        known = sorted(backfill.known_groups, key=lambda key: key == _spelling(key))  # so that text wins
        self._groups = {_spelling(key): key for key in known}
        self._pred = self._kind_of_pred(predictions, settings) if len(columns.pred) == 1 else "number"
        self._truth: Kind = "scores" if backfill.wide_truth else "label" if len(classes) else "number"
        self.prediction_kinds = _kinds(
            ([columns.id, *columns.groups], "text"),
            (columns.pred, self._pred),
            ([columns.time], "time"),
            ([] if columns.weight is None else [columns.weight], "number"),
        )
        self.label_kinds = _kinds(([columns.id], "text"), ([columns.truth], self._truth))

    def predictions(self, rows: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        columns, group = self._columns, None
        if len(columns.pred) > 1:
            scores = pa.table({name: rows[name] for name in columns.pred})
        else:
            scores = self._as_logged(rows[columns.pred[0]], self._pred)
        if parts := [_texts(rows[name]) for name in columns.groups]:
            group = [self._groups.get(key, key) for key in (zip(*parts, strict=True) if len(parts) > 1 else parts[0])]
        weight = None if columns.weight is None else rows[columns.weight]
        return _texts(rows[columns.id]), scores, rows[columns.time], group, weight

    def labels(self, rows: Mapping[str, Any]) -> tuple[Any, Any]:
        return _texts(rows[self._columns.id]), self._as_logged(rows[self._columns.truth], self._truth)

    def _as_logged(self, array: Any, kind: Kind) -> Any:
        if kind != "label":
            return array
        found = [self._classes.get(text, _whole_or_text(text)) for text in array.dictionary.to_pylist()]
        return [found[code] for code in array.indices.to_numpy().tolist()]

    def _kind_of_pred(self, path: str, settings: Settings) -> Kind:
        reader = Reader(path, self._columns.pred, settings)
        with reader.reading():
            first = {as_label(value) for sample in reader.sample() for value in sample.columns[0]}
        texts = [text for text in first if text is not None]
        if any(text.startswith("[") and text not in self._classes for text in texts):
            return "scores"
        words = [text for text in texts if text in _TRUTH_WORDS or isinstance(self._classes.get(text), str)]
        numbers = [text for text in texts if text not in self._classes and re.match(r"[-+.\d]", text)]
        return "label" if self._classes and words and not numbers else "number"


@dataclass(frozen=True)
class _File:
    path: str
    kinds: Mapping[str, Kind]
    settings: Settings

    def check(self, take: Taker) -> None:
        reader, omitted = Reader(self.path, list(self.kinds), self.settings), 0
        with progress_bar() as progress, reader.reading(), closing(reader.blocks(self.kinds, progress)) as blocks:
            for block in blocks:
                omitted += block.omitted
                if len(block) and (error := _refusal(take, block, 0, len(block))):
                    raise _located(error, take, block)
        notes = reader.notes + not_data_notes(reader.passed_over)
        for note in notes + [f"Rows left out for a missing value: {omitted:,}."] * bool(omitted):
            say(f"Note: {self.path}: {note}")

    def log(self, take: Taker) -> int:
        reader, rows = Reader(self.path, list(self.kinds), self.settings), 0
        with progress_bar() as progress, reader.reading(), closing(reader.blocks(self.kinds, progress)) as blocks:
            for block in filter(len, blocks):
                take(block.columns)
                rows += len(block)
        return rows


def _refusal(take: Taker, block: Block, start: int, end: int) -> InputError | None:
    try:
        take({name: array[start:end] for name, array in block.columns.items()})
    except InputError as error:
        return error
    return None


def _located(error: InputError, take: Taker, block: Block) -> InputError:
    """The monitor counts rows within a batch. Halving finds the first one that it refuses, and so the file's row."""
    good, bad = 0, len(block)
    while bad - good > 1:
        if found := _refusal(take, block, 0, middle := (good + bad) // 2):
            bad, error = middle, found
        else:
            good = middle
    return block.error(Fault(good, re.sub(r" (?:in|at) row [\d,]*\d", "", str(error)).rstrip(".")))


def _kinds(*uses: tuple[Sequence[str], Kind]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for names, kind in uses:
        for name in names:
            if kinds.setdefault(name, kind) != kind:
                raise InputError(f"The column {quoted(name)} is given for two options that read it differently.")
    return kinds


def _texts(array: Any) -> list[str]:
    texts: list[str] = array.dictionary_decode().to_pylist()
    return texts


def _spelling(key: Any) -> Any:
    return tuple(map(as_text, key)) if isinstance(key, tuple) else as_text(key)


def _whole_or_text(text: str) -> int | str:
    """A label that is no class may still be the metrics' `ignore_index`."""
    return int(text) if re.fullmatch(r"-?(0|[1-9]\d{0,17})", text) else text
