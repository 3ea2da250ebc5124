"""Each epoch's results, and the best of them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from streameval.aliases import Data
from streameval.core.accumulator import Accumulator
from streameval.errors import InputError
from streameval.interrupts import held
from streameval.results import tidy
from streameval.results.base import Plottable, Printable
from streameval.results.tables import Table


class Best(NamedTuple):
    epoch: int
    value: float


class Tracker(Printable, Plottable):
    """Accumulates one epoch at a time and keeps each epoch's values in `history`.

    >>> import streameval as se
    >>> tracker = Tracker(se.MSE())
    >>> for error in (3, 1, 2):
    ...     tracker.update(0, error)
    ...     logged = tracker.end_epoch()
    >>> tracker.best()
    Best(epoch=1, value=1.0)
    """

    def __init__(self, metrics: Accumulator[Any]) -> None:
        #: The epoch in progress. What was passed in is a template, and is not changed.
        self.metrics = metrics.empty()
        self.history: list[dict[str, float]] = []
        self._higher_is_better: dict[str, bool | None] = {}

    def update(self, *args: Data, **kwargs: Data) -> None:
        self.metrics.update(*args, **kwargs)

    def end_epoch(self, total: Accumulator[Any] | None = None, *, prefix: str = "") -> dict[str, float]:
        """Record this epoch, start the next, and return the values for a logger.

        With several workers, pass the merged accumulator as `total`.
        """
        source = self.metrics if total is None else total
        records = list(source.records_of(source.compute()))
        values = tidy.flat(records, "")
        with held:
            self._higher_is_better |= {key: row.higher_is_better for key, row in zip(values, records, strict=True)}
            self.history.append(values)
            self.metrics.reset()
        return {prefix + key: value for key, value in values.items()}

    def best(self, key: str | None = None, *, higher_is_better: bool | None = None) -> Best:
        """The first epoch, counted from 0, with the best value of `key`. Undefined values are passed over."""
        keys = list(self._higher_is_better)
        if not keys:
            raise InputError("No epoch has values yet. Call end_epoch() first.")
        if key is None and len(keys) == 1:
            key = keys[0]
        if key not in keys:
            raise InputError(f"Name one of {', '.join(keys[:20])}, not {key!r}.")
        higher = self._higher_is_better[key] if higher_is_better is None else higher_is_better
        if higher is None:
            raise InputError(f"{key} has no better direction of its own. Pass higher_is_better=.")
        epochs = [Best(epoch, values.get(key, math.nan)) for epoch, values in enumerate(self.history)]
        defined = [epoch for epoch in epochs if not math.isnan(epoch.value)]
        if not defined:
            raise InputError(f"{key} was undefined in every epoch.")
        return (max if higher else min)(defined, key=lambda epoch: epoch.value)

    def to_rows(self) -> list[dict[str, Any]]:
        """The history with one number to a row, for a data frame."""
        epochs = enumerate(self.history)
        return [{"epoch": i, "metric": key, "value": value} for i, values in epochs for key, value in values.items()]

    def state_dict(self) -> dict[str, Any]:
        """The history and the epoch in progress, in a form that `torch.load(..., weights_only=True)` accepts."""
        history = [dict(values) for values in self.history]
        return {**self.metrics.state_dict(), "history": history, "higher_is_better": dict(self._higher_is_better)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        history, directions = [dict(values) for values in state["history"]], dict(state["higher_is_better"])
        with held:
            self.metrics.load_state_dict(state)
            self.history, self._higher_is_better = history, directions

    def tables(self) -> Iterator[Table]:
        keys = list(self._higher_is_better)
        yield Table(["epoch", *keys], [[i, *(row.get(key, "") for key in keys)] for i, row in enumerate(self.history)])
