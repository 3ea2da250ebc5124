"""Loading past rows into a monitor: every batch is checked first, and all are logged as of one moment."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.aliases import Data
from streameval.errors import InputError
from streameval.inputs import times
from streameval.monitoring import records
from streameval.monitoring.monitor import Monitor

_HOUR, _DAY = 3600, 86400


class Backfill:
    """Pass each batch to a `check_` method, call `must_fit`, and then pass each to its `log_` method.

    The clock is read once, so a row that passed the check cannot grow too old, nor its label late, during the load.
    """

    def __init__(self, monitor: Monitor, model: str | None = None) -> None:
        records.model_number(model, {})
        self._monitor, self._model, self._now = monitor, model, monitor.now()
        self._taken_from = monitor._settings.taken_from(self._now)
        self._too_old, self._oldest = 0, math.inf
        self._groups: dict[int, str] = dict(
            monitor._stores[1].query("SELECT number, text FROM @names WHERE is_group = 1")
        )
        self._most_groups = max(monitor._ledger._max_groups, len(self._groups))
        #: The keys of the groups that the monitor already has.
        self.known_groups: list[Any] = list(map(records.text_key, self._groups.values()))
        #: Whether each id has a row of true values.
        self.wide_truth: bool = monitor._gate._wide_truth
        #: The classes, or none for a regression.
        self.classes: Sequence[Any] = next(filter(len, (reader.labels() for reader in monitor._gate._readers)), ())

    def check_predictions(self, ids: Data, scores: Data, time: Data, group: Data, weight: Data) -> None:
        packed = self._monitor.pack_predictions(self._now, ids, scores, time, group, weight)
        if len(self._groups) <= self._most_groups:
            self._groups |= packed.groups
        self._too_old += int(np.count_nonzero(packed.records["time"] < self._taken_from))
        self._oldest = float(packed.records["time"].min(initial=self._oldest))

    def check_labels(self, ids: Data, y_true: Data) -> None:
        self._monitor._gate.labels(ids, y_true, self._now)

    def must_fit(self) -> None:
        """Refuse what no single batch shows."""
        if len(self._groups) > self._most_groups:
            raise InputError(f"The monitor would have more than {self._most_groups:,} groups. Nothing was written.")
        if self._too_old:
            # With an hour to spare, so that it still holds when the backfill is run again.
            needed = self._now - self._monitor._settings.label_wait - self._oldest + _HOUR
            keep = f"{math.ceil(needed / _DAY)}d" if needed > 2 * _DAY else f"{math.ceil(needed / _HOUR)}h"
            oldest, first = (f"{times.as_datetime(t):%Y-%m-%d %H:%M:%S} UTC" for t in (self._oldest, self._taken_from))
            raise InputError(
                f"{self._too_old:,} prediction{' is' if self._too_old == 1 else 's are'} too old: the monitor takes "
                f"them from {first}, and the oldest is from {oldest}. Nothing was written. Open the monitor once with "
                f'keep="{keep}", and run this again.'
            )

    def log_predictions(self, ids: Data, scores: Data, time: Data, group: Data, weight: Data) -> None:
        self._monitor._write(self._now, False, self._model, ids, scores, time, group, weight)

    def log_labels(self, ids: Data, y_true: Data) -> None:
        self._monitor._write(self._now, True, None, ids, y_true)
