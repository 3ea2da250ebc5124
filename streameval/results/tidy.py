"""Results as one number to a record: the common form behind loggers' dicts and data frames' rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.errors import InputError
from streameval.results.base import Result


class Record(NamedTuple):
    metric: str
    labels: dict[str, Any]  # such as {"group": "de", "class": "cat"}
    value: float
    higher_is_better: bool | None = None


def records(name: str, result: Any, axis: tuple[str, Sequence[Any]]) -> Iterator[Record]:
    if isinstance(result, float):
        yield Record(name, {}, result)
    elif isinstance(result, np.ndarray):
        for label, value in zip(axis[1], result.tolist(), strict=False):
            yield Record(name, {axis[0]: label}, value)
    elif isinstance(result, Result):
        for field, value in result.numbers().items():
            yield from records(f"{name}_{field}", value, axis)
    else:
        for label, value in result.items():
            yield from labelled(records(name, value, axis), axis[0], label)


def labelled(found: Iterable[Record], column: str, label: Any) -> Iterator[Record]:
    return (record._replace(labels={column: label, **record.labels}) for record in found)


def flat(found: Iterable[Record], prefix: str) -> dict[str, float]:
    result: dict[str, float] = {}
    for record in found:
        parts = (part for label in record.labels.values() for part in (label if isinstance(label, tuple) else [label]))
        key = prefix + "/".join([record.metric, *map(str, parts)])
        if key in result:
            raise InputError(f"Two values would be logged as {key!r}. Rename one, or use to_rows().")
        result[key] = record.value
    return result


def rows(found: Iterable[Record]) -> list[dict[str, Any]]:
    found = list(found)
    blank = dict.fromkeys(column for record in found for column in record.labels)
    return [{"metric": record.metric, **blank, **record.labels, "value": record.value} for record in found]
