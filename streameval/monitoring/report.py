"""What a monitor says of one window."""

import datetime
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streameval.errors import quietly
from streameval.locks import once
from streameval.metrics.distribution import DriftResult, compare
from streameval.monitoring.settings import SCORES
from streameval.results import tidy
from streameval.results.base import Printable, Results
from streameval.results.tables import Table


class Slot(NamedTuple):
    """Where a report's labelled rows are."""

    template: Any
    state: Any
    number: int
    reference: Any


@dataclass(frozen=True, repr=False, eq=False)
class Report(Printable):
    """The rows predicted from `start` to before `end`.

    `metrics` is the result for the `labelled` ones, which include the `defaulted`. `unlabelled` rows passed their
    deadline with no label. `accumulator` holds the labelled rows, for `bounds()` and `confidence_interval()`.
    `counters` has the database's totals since it was made: late, orphaned, repeated and corrected rows. `since` names
    the metrics that lack the window's earlier rows, each with the time from which it has them.
    """

    start: datetime.datetime
    end: datetime.datetime
    metrics: Any
    predictions: int
    labelled: int
    defaulted: int
    unlabelled: int
    counters: dict[str, int]
    slot: Slot
    model: str | None = None
    since: dict[str, datetime.datetime] = field(default_factory=dict)
    group_reports: dict[Any, "Report"] = field(default_factory=dict)

    @once
    def accumulator(self) -> Any:
        return self.slot.template.with_state(
            self.slot.state.part(self.slot.template.plan).total(np.array([self.slot.number]))
        )

    @once
    def drift(self) -> DriftResult | None:
        if self.slot.reference is None:
            return None
        scores = self.slot.state.part(SCORES.plan).total(np.array([self.slot.number]))
        with quietly():  # `predictions` says why it is NaN
            return compare(self.slot.reference, scores.statistics[0].cumulative()[0])

    @property
    def groups(self) -> Results:
        """Each group's `metrics`. `group_reports` has the rest."""
        return Results({key: report.metrics for key, report in self.group_reports.items()}, "group")

    @property
    def coverage(self) -> float:
        """The share of predictions that have a label. Where it is low, `metrics` may not speak for the rest."""
        return self.labelled / self.predictions if self.predictions else math.nan

    @property
    def waiting(self) -> int:
        """Rows whose label may still come."""
        return self.predictions - self.labelled - self.unlabelled

    @property
    def late(self) -> int:
        """Predictions and labels that came too late to count."""
        return self.counters["late_predictions"] + self.counters["late_labels"]

    @property
    def orphaned(self) -> int:
        """Labels for which no prediction was found."""
        return self.counters["orphaned"]

    @property
    def repeated(self) -> int:
        """Predictions and labels that came again, and counted once."""
        return self.counters["repeated_predictions"] + self.counters["repeated_labels"]

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """The metrics with their support, coverage and drift, as flat names and floats."""
        numbers = {"predictions": float(self.predictions), "labelled": float(self.labelled), "coverage": self.coverage}
        drift = {} if self.drift is None else {"psi": self.drift.psi, "drift_ks": self.drift.ks}
        values = tidy.flat(self.slot.template.records_of(self.metrics), "")
        return {prefix + key: value for key, value in (numbers | values | drift).items()}

    def tables(self) -> Iterator[Table]:
        rows = [("all", self.to_dict()), *((key, report.to_dict()) for key, report in self.group_reports.items())]
        names = list(rows[0][1])
        caption = (
            f"{self.start:%Y-%m-%d %H:%M:%S} to {self.end:%Y-%m-%d %H:%M:%S} UTC: {self.waiting:,} waiting, "
            f"{self.unlabelled:,} unlabelled, {self.defaulted:,} defaulted. "
            f"In all: {self.late:,} late, {self.orphaned:,} orphaned, {self.repeated:,} repeated."
        )
        yield Table(["group", *names], [[key, *(row.get(name, "") for name in names)] for key, row in rows], caption)


class History(Results):
    """Reports by the time at which their window ends. It prints a row for each."""

    def tables(self) -> Iterator[Table]:
        rows = {f"{end:%Y-%m-%d %H:%M:%S}": Results(report.to_dict()) for end, report in self.items()}
        return Results(rows, "window end (UTC)").tables()
