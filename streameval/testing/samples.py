"""Random rows that suit an accumulator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array

ROWS = 240


@dataclass(frozen=True)
class Sample:
    """The arguments of one `update`. Every array has a row for each entry of its first axis."""

    args: tuple[Array, ...]
    columns: dict[str, Array]

    def __len__(self) -> int:
        return len(self.args[0])

    def __getitem__(self, rows: Any) -> "Sample":
        columns = {name: np.array(column[rows]) for name, column in self.columns.items()}
        return Sample(tuple(np.array(array[rows]) for array in self.args), columns)

    def feed(self, accumulator: Any, **more: Any) -> Any:
        accumulator.update(*self.args, **self.columns, **more)
        return accumulator


def sample_for(
    accumulator: Any, args: tuple[Any, ...], columns: dict[str, Any], rng: np.random.Generator, rows: int = ROWS
) -> Sample:
    """The given arguments, with any that are missing made up."""
    readers = accumulator.plan.readers
    reader = next((reader for reader in readers if reader.labels()), readers[0])  # labels suit the others too
    arrays, made = tuple(map(np.asarray, args)) or reader.sample(rng, rows), {}
    if "group" in accumulator.layers:
        made["group"] = rng.choice(["a", "b", "c"], len(arrays[0]))
    if "time" in accumulator.layers:
        span = accumulator.span()
        made["time"] = (accumulator.now() // span - 2 + rng.uniform(0.001, 0.999, len(arrays[0]))) * span
    return Sample(arrays, made | {name: np.asarray(column) for name, column in columns.items()})
