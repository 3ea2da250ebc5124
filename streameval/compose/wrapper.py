"""What groups, windows and decay share: a template, and states of it that are filled, merged and read."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.core.accumulator import Accumulator
from streameval.core.engine import Engine
from streameval.errors import InputError
from streameval.inputs.rows import Rows
from streameval.results import tidy


class Wrapper(Accumulator[Any]):
    def __init__(self, metrics: Accumulator[Any], *others: type) -> None:
        """`others` are the wrappers that it may hold, beside a metric or a set."""
        if not isinstance(metrics, (Engine, *others)):
            raise InputError(
                f"{type(self).__name__} cannot hold {metrics!r}. Give it a metric or a MetricSet. Groups go inside a "
                "Window or Decayed, and several group columns go in one Grouped."
            )
        self.metrics: Any = metrics.empty()
        self.higher_is_better = metrics.higher_is_better
        self._plan = metrics._plan

    def _records(self, result: Any) -> Iterator[tidy.Record]:
        return self.metrics._records(result)  # type: ignore[no-any-return]


def split(rows: Rows, codes: Array) -> Iterator[tuple[int, Rows]]:
    """The rows of each code, in their order. The rows are sorted once, however many codes there are."""
    if not len(codes):
        return
    low, high = int(codes.min()), int(codes.max())
    if low == high:
        yield low, rows
        return
    if high - low < 1 << 16:
        codes = (codes - low if low else codes).astype(np.uint16, copy=False)  # NumPy sorts these by radix
    else:
        low = 0
    order = np.argsort(codes, kind="stable")
    rows, codes = rows.take(order), codes.take(order)
    starts = np.flatnonzero(codes[1:] != codes[:-1]) + 1
    edges = [0, *starts.tolist(), len(codes)]
    for code, start, stop in zip([int(codes[0]), *codes[starts].tolist()], edges, edges[1:], strict=False):
        yield low + code, rows.slice(start, stop)


def added(counts: Sequence[Sequence[int]], readers: int) -> list[int]:
    return [sum(column) for column in zip([0] * readers, *counts, strict=True)]


def used_keys(batch: Sequence[Rows]) -> set[Any]:
    """The groups of rows whose last tag is their group."""
    return {rows.keys[code] for rows in batch for code in np.unique(rows.tags[-1]).astype(int).tolist()}


def within_limit(keys: set[Any], limit: int, error: type[ValueError]) -> None:
    if len(keys) > limit:
        raise error(
            f"That would make {len(keys):,} groups, and max_groups is {limit:,}. Group by something coarser than an "
            "id, or raise max_groups."
        )
