"""A metric: a formula over statistics."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from sys import maxsize
from typing import TYPE_CHECKING, Any, Generic, Literal, Never, TypeAlias, overload

import numpy as np

from streameval.aliases import Array, Averaged, Data, FloatArray, TypeVar
from streameval.core.engine import NO_TAGS, Engine
from streameval.core.plan import Batch, Plan
from streameval.core.state import Tally
from streameval.errors import undefined
from streameval.inputs.rows import Field
from streameval.results import tidy
from streameval.statistics.base import Spec

R = TypeVar("R")
NO_ROWS = "there are no rows with any weight"


class Metric(Engine[R]):
    """A formula over statistics. Subclasses call `uses` in their constructor and define `read_out`."""

    option_help = {"nan_policy": '"raise" refuses a batch with a missing value; "omit" skips and counts such rows.'}

    #: What the entries of an array result stand for: a column name for tidy rows, and one label each.
    result_axis: tuple[str, Sequence[Any]] = ("output", range(maxsize))

    def uses(self, *specs: Spec[Any], no_columns: str | None = None) -> None:
        self.specs, self.plan = specs, Plan(specs, no_columns)

    @abstractmethod
    def read_out(self, *statistics: Any) -> Any:
        """The result of every slot: an array with a number or a row for each, or else a list."""

    @property
    def name(self) -> str:
        """The key under which a set or a log shows this metric, such as "average_precision"."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "_", type(self).__name__).lower()

    def statistics_in(self, state: Tally) -> list[Any]:
        return state.statistics if state.plan is self.plan else [state[spec] for spec in self.specs]

    def undefined(self, slots: Any = True, reason: str = NO_ROWS) -> float:
        """Warn if any of `slots` is true, and return NaN."""
        return undefined(type(self).__name__, reason, slots) if np.count_nonzero(slots) else np.nan

    def evaluate_slots(self, state: Tally) -> Any:
        return self.read_out(*self.statistics_in(state))

    def records_of(self, result: Any, name: str | None = None) -> Iterator[tidy.Record]:
        found = tidy.records(name or self.name, result, self.result_axis)
        return (record._replace(higher_is_better=self.higher_is_better) for record in found)

    def columns_of(self, results: Any, name: str | None = None) -> Iterator[tuple[str, Array]]:
        name = name or self.name
        if isinstance(results, np.ndarray):
            names = [name] if results.ndim == 1 else (f"{name}/{label}" for label in self.result_axis[1])
            return zip(names, results.T if results.ndim > 1 else [results], strict=False)
        rows = [tidy.flat(self.records_of(result, name), "") for result in results]
        keys = dict.fromkeys(key for row in rows for key in row)
        return ((key, np.array([row.get(key, np.nan) for row in rows])) for key in keys)


class OneArray(Metric[R]):
    """A metric of one array, with no truth beside it."""

    paired = False

    def update(  # type: ignore[override]
        self, values: Data, sample_weight: Data = None, *, mask: Data = None, **unknown: Never
    ) -> None:
        """Add values of any shape, element by element."""
        super().update(values, values, sample_weight=sample_weight, mask=mask, **unknown)

    def read_batch(  # type: ignore[override]
        self,
        values: Data,
        sample_weight: Data = None,
        *,
        mask: Data = None,
        tags: Mapping[str, Field] = NO_TAGS,
        fully: bool = False,
    ) -> Batch:
        return super().read_batch(values, values, sample_weight=sample_weight, mask=mask, tags=tags, fully=fully)


Combined: TypeAlias = (
    Averaged | Literal["uniform_average", "variance_weighted"] | list[float] | tuple[float, ...] | Array
)
How = TypeVar("How", covariant=True)


class NumberOrArray(Metric[Any], Generic[How]):
    """Tells type checkers that the result is a float, or an array with `average=None` or `multioutput="raw_values"`."""

    if TYPE_CHECKING:

        @overload
        def compute(self: "NumberOrArray[Literal['raw_values'] | None]") -> FloatArray: ...
        @overload
        def compute(self: "NumberOrArray[Combined]") -> float: ...
        @overload
        def compute(self) -> Any: ...
        def compute(self) -> Any: ...

        @overload
        def step(self: "NumberOrArray[Literal['raw_values'] | None]", *args: Data, **kwargs: Data) -> FloatArray: ...
        @overload
        def step(self: "NumberOrArray[Combined]", *args: Data, **kwargs: Data) -> float: ...
        @overload
        def step(self, *args: Data, **kwargs: Data) -> Any: ...
        def step(self, *args: Data, **kwargs: Data) -> Any: ...
