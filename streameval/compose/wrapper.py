"""What groups, windows and decay share: a template, which reads the batches and evaluates the states."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from streameval.aliases import Array, Data, IntArray
from streameval.core.accumulator import Accumulator
from streameval.core.eager import tracing
from streameval.core.inbox import LARGEST_MATRIX
from streameval.errors import InputError, listed, quietly, warn
from streameval.inputs.plain import VIEWS
from streameval.results import tidy

R = TypeVar("R")
T = TypeVar("T", covariant=True)


class Computes(Protocol[T]):
    """An accumulator, by the type of its result."""

    def compute(self) -> T: ...


class Wrapper(Accumulator[R]):
    option_help = {"metrics": "The template: a metric or a set. It is not changed, and its rows are not taken."}

    #: What it does with rows: "group", "time" or "last".
    layer: ClassVar[str]
    #: The `layers` that its template may have.
    holds: ClassVar[tuple[tuple[str, ...], ...]]

    def __init__(self, metrics: Any) -> None:
        if not isinstance(metrics, Accumulator) or metrics.layers not in self.holds:
            raise InputError(
                f"{type(self).__name__} cannot hold {metrics!r}. Give it a metric or a MetricSet. Groups go inside a "
                "Window or Decayed, or on either side of a LastN, and several group columns go in one Grouped."
            )
        self.metrics: Any = metrics.empty()
        self.higher_is_better, self.plan = metrics.higher_is_better, metrics.plan
        self.layers = (self.layer, *metrics.layers)

    def update(self, *args: Data, **kwargs: Data) -> None:
        if tracing() or len(args) != 2 or not self._gathered(*args, dict(kwargs)):
            super().update(*args, **kwargs)

    def records_of(self, result: Any) -> Iterator[tidy.Record]:
        return self.metrics.records_of(result)  # type: ignore[no-any-return]

    def columns_of(self, results: Any) -> Iterator[tuple[str, Array]]:
        return self.metrics.columns_of(results)  # type: ignore[no-any-return]

    def _gathered(self, y_true: Data, y_pred: Data, columns: dict[str, Any]) -> bool:
        """Put a small plain batch in the inbox, if it has one time and one group for all its rows."""
        weight, mask = columns.pop("sample_weight", None), columns.pop("mask", None)
        if (tags := self.plain_tags(columns)) is None or columns:
            return False
        truth, pred = VIEWS[type(y_true)](y_true), VIEWS[type(y_pred)](y_pred)
        arrays = (
            self.plan.simplified(
                truth, pred, None if weight is None else VIEWS[type(weight)](weight), mask, LARGEST_MATRIX
            )
            if pred.size <= LARGEST_MATRIX
            else None
        )
        return arrays is not None and self.gather(*arrays, tags)


def evaluate_each(template: Any, state: Any, noun: str, names: Callable[[IntArray], list[Any]]) -> Any:
    """The results of all slots, with one warning for all that are undefined. `names` names some slots."""
    with quietly() as found:
        results = template.evaluate_slots(state)
    if found and state.size:
        marks = [np.broadcast_to(slots, state.size) for _, slots in found]
        slots = np.flatnonzero(np.logical_or.reduce(marks))
        reasons = [f"In {np.count_nonzero(mark):,}: {message}" for (message, _), mark in zip(found, marks, strict=True)]
        summary = (
            f"Results are undefined in {len(slots):,} of {state.size:,} {noun}s, such as {listed(names(slots[:3]))}."
        )
        warn(" ".join([summary, *reasons[:8]]))
    return results
