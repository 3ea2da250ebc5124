"""A metric: a formula over statistics."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from sys import maxsize
from typing import Any, ClassVar, TypeVar

from streameval.aliases import Data
from streameval.core.engine import Engine
from streameval.core.state import Batch, Plan, Tally
from streameval.errors import undefined
from streameval.inputs.rows import Field
from streameval.results import tidy
from streameval.statistics.base import Spec

R = TypeVar("R")
NO_ROWS = "there are no rows with any weight"


class Metric(Engine[R]):
    """A formula over statistics. Subclasses call `_uses` in their constructor and define `_formula`."""

    #: Whether `update` takes truth and prediction, as the members of a set must.
    _paired: ClassVar[bool] = True
    #: What the entries of an array result stand for: a column name for tidy rows, and one label each.
    _axis: tuple[str, Sequence[Any]] = ("output", range(maxsize))

    def _uses(self, *specs: Spec[Any], no_columns: str | None = None) -> None:
        self._specs, self._plan = specs, Plan(specs, no_columns)

    @abstractmethod
    def _formula(self, *statistics: Any) -> R: ...

    @property
    def name(self) -> str:
        """The key under which a set or a log shows this metric, such as "average_precision"."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "_", type(self).__name__).lower()

    def _statistics(self, state: Tally) -> list[Any]:
        return state.statistics if state.plan is self._plan else [state[spec] for spec in self._specs]

    def _evaluate(self, state: Tally) -> R:
        return self._formula(*self._statistics(state))

    def _records(self, result: Any, name: str | None = None) -> Iterator[tidy.Record]:
        found = tidy.records(name or self.name, result, self._axis)
        return (record._replace(higher_is_better=self.higher_is_better) for record in found)

    def _snapshot(self) -> Tally:
        return self._current().copy(None if self._owner is None else self._plan)  # type: ignore[no-any-return]

    def _count(self, state: Tally) -> int:
        return state.counts()[state.plan.readers.index(self._plan.readers[0])]

    def _undefined(self, reason: str = NO_ROWS) -> float:
        return undefined(type(self).__name__, reason)


class OneArray(Metric[R]):
    """A metric of one array, with no truth beside it."""

    _paired = False

    def update(self, values: Data, sample_weight: Data = None, *, mask: Data = None) -> None:  # type: ignore[override]
        """Add values of any shape, element by element."""
        super().update(values, values, sample_weight=sample_weight, mask=mask)

    def _read(  # type: ignore[override]
        self, values: Data, sample_weight: Data = None, *, mask: Data = None, tags: Sequence[Field] = ()
    ) -> Batch:
        return self._plan.read(values, None, sample_weight, mask, tags)
