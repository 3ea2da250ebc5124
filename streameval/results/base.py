"""The bases of results that are more than a number."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from streameval.results.tables import Table, cell, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Printable:
    """Shows itself as tables."""

    def _tables(self) -> Iterator[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Result(Printable):
    """A frozen dataclass. Its floats are what `to_dict` logs, and its arrays print as columns."""

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _numbers(self) -> dict[str, Any]:
        return {name: value for name, value in self._fields().items() if isinstance(value, float)}

    def _tables(self) -> Iterator[Table]:
        name = type(self).__name__.removesuffix("Result")
        columns = {key: value.ravel() for key, value in self._fields().items() if isinstance(value, np.ndarray)}
        if not columns:
            yield Table([name, ""], [item for item in self._fields().items() if item[1] is not None])
            return
        length = len(next(iter(columns.values())))
        rows = [
            ["..."] * (len(columns) + 1) if i is None else [i, *(column[i] for column in columns.values())]
            for i in shortened(length, 10)
        ]
        notes = [f"{length:,} points", *(f"{key} {cell(value)}" for key, value in self._numbers().items())]
        yield Table(["", *columns], rows, f"{name}: {', '.join(notes)}")

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(map(np.array_equal, self._fields().values(), other._fields().values()))


class Plottable:
    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw on `ax`, or on a new figure, and return the axes. It needs matplotlib."""
        from streameval import plots

        return plots.draw(self, ax, **options)


class Results(Printable, dict[Any, Any]):
    """A dict of results that prints as a table."""

    def __init__(self, items: Any = (), heading: str = "metric") -> None:
        super().__init__(items)
        self.heading = heading

    def _tables(self) -> Iterator[Table]:
        if self and all(isinstance(value, Results) and value._is_flat() for value in self.values()):
            keys = list(dict.fromkeys(key for value in self.values() for key in value))
            rows = [[name, *(value.get(key, "") for key in keys)] for name, value in self.items()]
            yield Table([self.heading, *keys], rows)
            return
        plain = [item for item in self.items() if not isinstance(item[1], Printable)]
        if plain or not self:
            yield Table([self.heading, "value"], plain)
        for key, value in self.items():
            if isinstance(value, Printable):
                for table in value._tables():
                    yield dataclasses.replace(table, caption=f"[{cell(key)}] {table.caption}".rstrip())

    def _is_flat(self) -> bool:
        return self.heading == "metric" and not any(isinstance(value, Printable) for value in self.values())


class ClassCurves(Results, Plottable):
    """One curve for each class, by its label."""
