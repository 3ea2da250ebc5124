"""The base of accumulators whose rows have an event time."""

import math
import time as _time
from abc import abstractmethod
from typing import Any

from streameval.aliases import Data
from streameval.compose.groups import Grouped
from streameval.compose.last import LastN
from streameval.compose.wrapper import Wrapper
from streameval.core.accumulator import Accumulator
from streameval.core.eager import untraced
from streameval.core.state import Batch, State
from streameval.errors import InputError
from streameval.inputs import times
from streameval.statistics.base import require


class Timed(Wrapper):
    def __init__(self, metrics: Accumulator[Any], clock: times.Clock | None, max_ahead: times.Duration) -> None:
        super().__init__(metrics, Grouped)
        if isinstance(getattr(metrics, "metrics", None), LastN):
            raise InputError(f"{type(self).__name__} cannot hold a LastN, which has no times. Use one or the other.")
        if clock is not None and not callable(clock):
            raise InputError(f"clock must be a function that returns epoch seconds, not {clock!r}.")
        self._clock = clock or _time.time
        self.max_ahead = times.duration("max_ahead", max_ahead, zero=True)

    def update(self, *args: Data, time: Data = None, **kwargs: Data) -> None:
        """Add a batch as the template takes it. `time` is each row's, or all rows', and defaults to the clock's."""
        super().update(*args, time=time, **kwargs)

    @untraced
    def compute(self, now: Data = None) -> Any:
        """The result at `now`, which defaults to the newest event time seen."""
        return self.current(now).compute()

    def current(self, now: Data = None) -> Any:
        """The template, holding what counts at `now`: for its `count`, `bounds()` or `confidence_interval()`."""
        moment = None if now is None else times.moment("now", now)
        with self._lock:
            return self.metrics._twin(self._total(self._state, moment))

    @abstractmethod
    def _total(self, state: Any, now: float | None) -> State:
        """A new state of the template."""

    def _evaluate(self, state: Any) -> Any:
        return self.metrics._evaluate(self._total(state, None))

    def _read(self, *args: Data, time: Data = None, **kwargs: Data) -> Batch:
        field = times.time_field(time, self._clock, self.max_ahead)
        return self.metrics._read(*args, tags=(field,), **kwargs)  # type: ignore[no-any-return]


def dumped_time(seconds: float) -> float | None:
    return seconds if math.isfinite(seconds) else None


def saved_time(value: Any) -> float:
    require(value is None or (type(value) in (int, float) and abs(value) < 1e16), f"a time is {value!r}")
    return -math.inf if value is None else float(value)
