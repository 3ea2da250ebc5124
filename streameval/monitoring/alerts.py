"""Alert rules, and the record of which are firing."""

import datetime
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

from streameval.errors import InputError
from streameval.inputs import options as check
from streameval.inputs import times
from streameval.metrics.intervals import Estimate, wilson
from streameval.monitoring.records import key_text, text_key
from streameval.monitoring.report import Report
from streameval.monitoring.store import Store
from streameval.results import tidy
from streameval.results.types import Interval

DRIFT = {"psi": "psi", "drift_ks": "ks"}
_EVERYONE = ""


class Alert:
    """Fires when `metric` is `below` or `above` a limit, and has been for `hold`.

    `metric` is a key of `report.to_dict()`: a metric, "coverage", "psi" or "drift_ks". Where it has a confidence
    interval, the whole interval at `level` must be past the limit. The alert recovers once the value itself is back
    for `hold`. A window with fewer than `min_support` rows changes nothing. `per_group` watches each group by itself.

    Labels that come early are rarely typical, so a metric is judged on the current window only if `min_coverage` of it
    is labelled, and otherwise on the last window whose labels are due. Coverage is judged on the latter and drift on
    the former. `window="current"` or `"due"` overrides that.

    >>> Alert("auroc", below=0.9, hold="5m", per_group=True).name
    'auroc < 0.9 per group'
    """

    def __init__(
        self,
        metric: str,
        *,
        below: float | None = None,
        above: float | None = None,
        min_support: int = 100,
        hold: times.Duration = 0,
        per_group: bool = False,
        level: float = 0.999,
        min_coverage: float = 0.8,
        window: str = "auto",
        name: str | None = None,
    ) -> None:
        if (below is None) == (above is None):
            raise InputError("An Alert takes one limit: below= or above=.")
        self.metric, self.below = metric, below is not None
        self.limit = check.number("The limit", above if below is None else below, -math.inf)
        self.min_support = check.whole("min_support", min_support, 1, 2**62)
        self.hold = times.duration("hold", hold, zero=True)
        self.per_group = check.flag("per_group", per_group)
        self.level = check.number("level", level, 0, 1 - 1e-12, above=True)
        self.min_coverage = check.number("min_coverage", min_coverage, 0, 1)
        self.window = check.choice("window", window, ("auto", "current", "due"))
        self.name = name or f"{metric} {'<' if self.below else '>'} {self.limit:g}{' per group' * self.per_group}"

    def __repr__(self) -> str:
        return f"Alert({self.name!r})"

    def _choose(self, current: Report | None, due: Report | None) -> Report | None:
        if self.window != "auto":
            return current if self.window == "current" else due
        if self.metric in DRIFT or self.metric == "coverage":
            return due if self.metric == "coverage" else current
        return current if current is not None and current.coverage >= self.min_coverage else due

    def _measure(self, report: Report) -> "Reading | None":
        z, value = NormalDist().inv_cdf((1 + self.level) / 2), report.to_dict().get(self.metric, math.nan)
        support = report.predictions if self.metric in DRIFT or self.metric == "coverage" else report.accumulator.count
        if support < self.min_support or math.isnan(value):
            return None
        if self.metric == "coverage":
            interval = wilson(report.labelled, report.predictions, z)
        elif self.metric in DRIFT and report.drift is not None:
            noise = report.drift.noise(z)[DRIFT[self.metric]]
            interval = Interval(max(value - noise, 0), value + noise)
        else:
            interval = self._interval(report.accumulator) or Interval(value, value)
        return Reading(value, Interval(*map(float, interval)), support, report.end)

    def _interval(self, accumulator: Any) -> Interval | None:
        for name, member in accumulator.items() if hasattr(accumulator, "items") else [(None, accumulator)]:
            if isinstance(member, Estimate) and self.metric.startswith(name or member.name):
                try:
                    ends = [
                        tidy.flat(member.records_of(end, name), "") for end in member.confidence_interval(self.level)
                    ]
                except InputError:  # this form of the metric has none
                    continue
                if self.metric in ends[0]:
                    return Interval(ends[0][self.metric], ends[1][self.metric])
        return None

    def _wants_change(self, reading: "Reading", firing: bool) -> bool:
        if firing:
            return reading.value >= self.limit if self.below else reading.value <= self.limit
        return bool(reading.interval.high < self.limit if self.below else reading.interval.low > self.limit)


class Reading(NamedTuple):
    value: float
    interval: Interval
    support: int
    end: datetime.datetime


@dataclass(frozen=True)
class AlertEvent:
    """An alert began to fire or, if not `firing`, recovered. `group` is None for a rule on all rows."""

    name: str
    group: Any
    firing: bool
    value: float
    interval: Interval
    support: int
    time: datetime.datetime
    model: str | None = None

    def __str__(self) -> str:
        where = "" if self.group is None else f" in {self.group!r}"
        where += "" if self.model is None else f" for the model {self.model!r}"
        state = "firing" if self.firing else "recovered"
        return f"{self.time:%Y-%m-%d %H:%M:%S} {state}: {self.name}{where} ({self.value:.4g} on {self.support:,} rows)"


def readings(rule: Alert, current: Report, due: Report) -> dict[str, Reading | None]:
    """For each group that has rows, what the rule sees; None if that is too little."""
    pairs: dict[str, tuple[Report | None, Report | None]] = {_EVERYONE: (current, due)}
    if rule.per_group:
        keys = current.group_reports | due.group_reports
        pairs = {key_text(key): (current.group_reports.get(key), due.group_reports.get(key)) for key in keys}
    chosen = {group: rule._choose(*pair) for group, pair in pairs.items()}
    return {group: None if report is None else rule._measure(report) for group, report in chosen.items()}


def advance(
    store: Store, rule: Alert, model: str | None, seen: dict[str, Reading | None], now: float
) -> Iterator[AlertEvent]:
    """Record the readings, in a transaction that has locked the alerts, so that one process sees each change."""
    which = rule.name, model or ""
    query = "SELECT grp, firing, since, judged FROM @alerts WHERE rule = ? AND model = ?"
    states = {group: state for group, *state in store.query(query, *which)}

    def event(group: str, firing: bool, reading: Sequence[Any]) -> AlertEvent:
        return AlertEvent(
            rule.name, _key(group), firing, reading[0], reading[1], reading[2], times.as_datetime(now), model
        )

    for group in states.keys() - seen.keys():  # it has no rows any more
        store.query("DELETE FROM @alerts WHERE rule = ? AND model = ? AND grp = ?", *which, group)
        if states[group][0]:
            yield event(group, False, (math.nan, Interval(math.nan, math.nan), 0))
    for group, reading in seen.items():
        before = firing, since, judged = states.get(group, [False, None, -math.inf])
        if reading is None:
            since = None
        elif reading.end.timestamp() >= judged:  # an older window cannot overrule a newer one
            judged = reading.end.timestamp()
            since = (now if since is None else since) if rule._wants_change(reading, firing) else None
            if since is not None and now - since >= rule.hold:
                firing, since = not firing, None
                yield event(group, firing, reading)
        if [firing, since, judged] != before:
            changes = "firing = excluded.firing, since = excluded.since, judged = excluded.judged"
            statement = (
                f"INSERT INTO @alerts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (rule, model, grp) DO UPDATE SET {changes}"
            )
            store.query(statement, *which, group, int(firing), since, judged)


def forget_others(store: Store, rules: Sequence[Alert], before: float) -> None:
    """Drop the state of rules that no process has judged for a whole history, or a removed rule would fire for good."""
    query = f"DELETE FROM @alerts WHERE judged < ? AND rule NOT IN ({','.join('?' * len(rules))})"
    store.query(query, before, *(rule.name for rule in rules))


def firing_now(store: Store, model: str | None) -> list[tuple[str, Any]]:
    found = store.query("SELECT rule, model, grp FROM @alerts WHERE firing = 1 ORDER BY 1, 2, 3")
    return [(rule, _key(group)) for rule, owner, group in found if model in (None, owner)]


def _key(group: str) -> Any:
    return None if group == _EVERYONE else text_key(group)


Callback = Callable[[AlertEvent], Any]
