"""The base of accumulators whose rows have an event time."""

import math
import time as _time
from abc import abstractmethod
from typing import Any, TypeVar

from streameval.aliases import Data
from streameval.compose.wrapper import Wrapper
from streameval.core.eager import untraced
from streameval.core.plan import Batch
from streameval.core.state import State
from streameval.errors import InputError
from streameval.inputs import times
from streameval.storage.checks import require

R = TypeVar("R")


class Timed(Wrapper[R]):
    option_help = {
        "clock": "A function that gives the time in epoch seconds, for replays. It is not saved.",
        "max_ahead": "A row dated more than this beyond the clock is refused.",
    }
    layer, holds = "time", ((), ("group",))
    local_options = ("clock",)

    def __init__(self, metrics: Any, clock: times.Clock | None, max_ahead: times.Duration) -> None:
        super().__init__(metrics)
        if clock is not None and not callable(clock):
            raise InputError(f"clock must be a function that returns epoch seconds, not {clock!r}.")
        #: The clock's time.
        self.now = clock or _time.time
        self.max_ahead = times.duration("max_ahead", max_ahead, zero=True)

    def update(self, *args: Data, time: Data = None, **kwargs: Data) -> None:
        """Add a batch as the template takes it. `time` is each row's, or all rows', and defaults to the clock's."""
        super().update(*args, time=time, **kwargs)

    @untraced
    def compute(self, now: Data = None) -> R:
        """The result at `now`, which defaults to the newest event time seen."""
        return self.current(now).compute()  # type: ignore[no-any-return]

    def current(self, now: Data = None) -> Any:
        """The template, holding what counts at `now`: for its `count`, `bounds()` or `confidence_interval()`."""
        moment = None if now is None else times.moment("now", now)
        return self.metrics.with_state(self.read_state(lambda state: self._total(state, moment)))

    @abstractmethod
    def span(self) -> float:
        """The seconds over which rows count."""

    @abstractmethod
    def _total(self, state: Any, now: float | None) -> State:
        """A new state of the template."""

    def evaluate_state(self, state: Any) -> R:
        return self.metrics.evaluate_state(self._total(state, None))  # type: ignore[no-any-return]

    def read_batch(self, *args: Data, time: Data = None, **kwargs: Data) -> Batch:
        tags = {"time": times.time_field(time, self.now, self.max_ahead)}
        return self.metrics.read_batch(*args, tags=tags, **kwargs)  # type: ignore[no-any-return]

    def plain_tags(self, columns: dict[str, Any]) -> dict[str, Any] | None:
        time, tags = columns.pop("time", None), self.metrics.plain_tags(columns)
        if tags is None or not (time is None or isinstance(time, float) or type(time) is int):
            return None
        now = self.now()
        time, allowed = now if time is None else time, times.allowed(now, self.max_ahead)
        return tags | {"time": float(time)} if allowed.low <= time <= allowed.high else None


def dumped_time(seconds: float) -> float | None:
    return seconds if math.isfinite(seconds) else None


def saved_time(value: Any) -> float:
    require(value is None or (type(value) in (int, float) and abs(value) < 1e16), f"a time is {value!r}")
    return -math.inf if value is None else float(value)
