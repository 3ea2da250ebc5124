"""The bases of results that are more than a number."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from streameval.aliases import IntArray, TypeVar
from streameval.results.tables import Table, cell, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

V = TypeVar("V", default=Any)


class Printable:
    """Shows itself as tables."""

    def tables(self) -> Iterator[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self.tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Result(Printable):
    """A frozen dataclass. Its floats are what `to_dict` logs, and its arrays print as columns."""

    def _by_name(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def numbers(self) -> dict[str, Any]:
        return {name: value for name, value in self._by_name().items() if isinstance(value, float)}

    def tables(self) -> Iterator[Table]:
        name = type(self).__name__.removesuffix("Result")
        columns = {key: value.ravel() for key, value in self._by_name().items() if isinstance(value, np.ndarray)}
        if not columns:
            yield Table([name, ""], [item for item in self._by_name().items() if item[1] is not None])
            return
        length = len(next(iter(columns.values())))
        rows = [
            ["..."] * (len(columns) + 1) if i is None else [i, *(column[i] for column in columns.values())]
            for i in shortened(length, 10)
        ]
        notes = [f"{length:,} points", *(f"{key} {cell(value)}" for key, value in self.numbers().items())]
        yield Table(["", *columns], rows, f"{name}: {', '.join(notes)}")

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(map(np.array_equal, self._by_name().values(), other._by_name().values()))


class Plottable:
    #: The `plots` package sets it.
    draw: ClassVar[Callable[..., "Axes"]]

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw on `ax`, or on a new figure, and return the axes. It needs matplotlib."""
        return Plottable.draw(self, ax, **options)


class Results(Printable, dict[Any, V]):
    """A dict of results that prints as a table."""

    heading = "metric"

    def __init__(self, items: Any = (), heading: str = "metric") -> None:
        super().__init__(items)
        if heading != "metric":
            self.heading = heading

    def tables(self) -> Iterator[Table]:
        nested = {name: value for name, value in self.items() if isinstance(value, Results) and value._is_flat()}
        if self and len(nested) == len(self):
            keys = list(dict.fromkeys(key for value in nested.values() for key in value))
            rows = [[name, *(value.get(key, "") for key in keys)] for name, value in nested.items()]
            yield Table([self.heading, *keys], rows)
            return
        plain = [item for item in self.items() if not isinstance(item[1], Printable)]
        if plain or not self:
            yield Table([self.heading, "value"], plain)
        for key, value in self.items():
            if isinstance(value, Printable):
                for table in value.tables():
                    yield dataclasses.replace(table, caption=f"[{cell(key)}] {table.caption}".rstrip())

    def _is_flat(self) -> bool:
        return self.heading == "metric" and not any(isinstance(value, Printable) for value in self.values())


class ClassCurves(Results[V], Plottable):
    """One curve for each class, by its label."""


def by_slot(results: Any, order: IntArray | None = None) -> list[Any]:
    """What `evaluate_slots` gave, as one result for each slot, or for those in `order`."""
    if isinstance(results, dict):
        rows = zip(*(by_slot(member, order) for member in results.values()), strict=True)
        return [Results(zip(results, row, strict=True)) for row in rows]
    if isinstance(results, np.ndarray):
        chosen = results if order is None else results.take(order, axis=0)
        return chosen.tolist() if chosen.ndim == 1 else list(chosen)
    return list(results) if order is None else [results[slot] for slot in order.tolist()]


def first_slot(results: Any) -> Any:
    if type(results) is np.ndarray and results.ndim == 1:
        return results.item(0)
    return Results({key: first_slot(value) for key, value in results.items()}) if type(results) is dict else results[0]
