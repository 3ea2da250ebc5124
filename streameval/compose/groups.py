"""One result for each group of rows."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streameval.aliases import Array, Data, TypeVar
from streameval.compose.keyed import Keyed
from streameval.compose.wrapper import Computes, Wrapper, evaluate_each
from streameval.core.engine import NO_TAGS
from streameval.core.plan import Batch
from streameval.errors import InputError
from streameval.inputs.groups import group_field, keys_at
from streameval.inputs.options import whole
from streameval.inputs.rows import Field
from streameval.results import tidy
from streameval.results.base import Results, by_slot

R = TypeVar("R", default=Any)


class Grouped(Wrapper[Results[R]]):
    """A metric or a set for each group. `compute()` gives {key: result}, and `grouped[key]` one group's accumulator.

    `group=` holds a key for each row: a string, a whole number or a date. For several columns pass a tuple or dict of
    them, or a data frame; the keys are then tuples.

    >>> import streameval as se
    >>> errors = Grouped(se.MAE())
    >>> errors.update([0, 0, 0], [1, 2, 4], group=["de", "fr", "fr"])
    >>> dict(errors.compute())
    {'de': 1.0, 'fr': 3.0}
    """

    option_help = {"max_groups": "A batch that would make more groups is refused."}
    layer, holds = "group", ((), ("last",))

    def __init__(self, metrics: Computes[R], *, max_groups: int = 100_000) -> None:
        super().__init__(metrics)
        self.max_groups = whole("max_groups", max_groups, 1, 2**31 - 1)

    def update(self, *args: Data, group: Data, **kwargs: Data) -> None:
        """Add a batch as the template takes it, with each row's group."""
        super().update(*args, group=group, **kwargs)

    def keys(self) -> list[Any]:
        return self.read_state(lambda state: state.keys["group"].listed(state.order()))  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __getitem__(self, key: Any) -> Any:
        """A copy of one group's accumulator, for its `count`, `bounds()` or `confidence_interval()`."""
        return self.metrics.with_state(
            self.read_state(lambda state: state.inner.total(np.array([state.keys["group"].number(key)])))
        )

    def overall(self) -> Any:
        """An accumulator with the rows of all groups."""
        if self.metrics.layers:
            raise InputError("The last rows of each group cannot be put in one order.")
        return self.metrics.with_state(self.read_state(lambda state: state.inner.total(state.order())))

    def to_columns(self) -> dict[str, Array]:
        """The results as a data frame takes them: "group", "count", and an array for each name in `to_dict()`.

        For many groups this is far faster than `compute()`.
        """
        return self.read_state(self._columns)

    def new_state(self) -> Keyed:
        return Keyed(self.metrics.new_state(), ["group"], self.max_groups)

    def read_batch(self, *args: Data, group: Data = None, tags: Mapping[str, Field] = NO_TAGS, **kwargs: Data) -> Batch:
        return self.metrics.read_batch(*args, tags={**tags, "group": group_field(group)}, **kwargs)  # type: ignore[no-any-return]

    def plain_tags(self, columns: dict[str, Any]) -> dict[str, Any] | None:
        group, tags = columns.pop("group", None), self.metrics.plain_tags(columns)
        return None if tags is None or type(group) not in (str, int) else tags | {"group": group}

    def evaluate_state(self, state: Keyed) -> Results[R]:
        keys, order = state.keys["group"], state.order()
        results = evaluate_each(self.metrics, state.inner, "group", keys.listed)
        return Results(zip(keys.listed(order), by_slot(results, order), strict=True), "group")

    def records_of(self, result: Any) -> Iterator[tidy.Record]:
        for key, value in result.items():
            yield from tidy.labelled(self.metrics.records_of(value), "group", key)

    def _columns(self, state: Keyed) -> dict[str, Array]:
        keys, order = state.keys["group"], state.order()
        source, codes = keys.at(order)
        groups = codes if source is None else np.fromiter(keys_at(source, codes), object, len(codes))
        columns = {"group": groups, "count": functools.reduce(np.maximum, state.counts().T).take(order)}
        for name, values in self.columns_of(evaluate_each(self.metrics, state.inner, "group", keys.listed)):
            if name in columns:
                raise InputError(f"Two columns would be named {name!r}. Rename that metric, or use to_rows().")
            columns[name] = values.take(order)
        return columns
