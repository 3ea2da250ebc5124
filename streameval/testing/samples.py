"""Random rows that suit an accumulator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compose.groups import Grouped
from streameval.compose.timed import Timed
from streameval.compose.wrapper import Wrapper
from streameval.inputs.binary import Binary
from streameval.inputs.multiclass import Multiclass
from streameval.inputs.regression import Curves, Ensemble, Targets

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


def sample_for(accumulator: Any, args: tuple[Any, ...], columns: dict[str, Any], rng: np.random.Generator) -> Sample:
    """The given arguments, with any that are missing made up."""
    arrays = tuple(map(np.asarray, args)) or _arguments(accumulator._plan.readers, rng)
    made: dict[str, Array] = {}
    while isinstance(accumulator, Wrapper):
        if isinstance(accumulator, Grouped):
            made["group"] = rng.choice(["a", "b", "c"], len(arrays[0]))
        elif isinstance(accumulator, Timed):
            span = getattr(accumulator, "duration", None) or 40 * getattr(accumulator, "half_life")  # noqa: B009
            made["time"] = (accumulator._clock() // span - 2 + rng.uniform(0.001, 0.999, len(arrays[0]))) * span
        accumulator = accumulator.metrics
    return Sample(arrays, made | {name: np.asarray(column) for name, column in columns.items()})


def _arguments(readers: Any, rng: np.random.Generator) -> tuple[Array, ...]:
    reader = next((reader for reader in readers if isinstance(reader, Binary | Multiclass)), readers[0])
    if isinstance(reader, Targets):
        truth = rng.uniform(1, 9, (ROWS, reader.outputs) if reader.outputs else ROWS)
        return truth, truth * rng.uniform(0.5, 1.6, truth.shape)
    if isinstance(reader, Ensemble):
        clean = rng.normal(size=ROWS)
        return clean + rng.normal(size=ROWS), clean[:, None] + rng.normal(0.3, 1, (ROWS, 4)), clean
    if isinstance(reader, Curves):
        return (reader.target + rng.normal(0.3, 1, (ROWS, *reader.target.shape)),)
    if not isinstance(reader, Binary | Multiclass):
        return (rng.normal(3, 1, ROWS),)

    task = reader.task
    labels = np.array(task.numbering.labels, None if isinstance(task.numbering.labels, range) else object)
    numbers = rng.integers(len(labels), size=(ROWS, len(task.classes)) if task.kind == "multilabel" else ROWS)
    if task.kind == "multiclass":
        logits = rng.normal(size=(ROWS, len(labels))) + (numbers[:, None] == np.arange(len(labels)))
        scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    else:
        logits = np.round(rng.normal(size=numbers.shape) + numbers - 0.5, 2)  # with ties
        scores = 1 / (1 + np.exp(-logits))
    return labels[numbers], logits if task.from_logits else scores
