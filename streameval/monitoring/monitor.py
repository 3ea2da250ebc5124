"""The monitor: a window of metrics over predictions whose labels come later."""

import logging
import os
import sqlite3
import time as _time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from streameval.aliases import Data
from streameval.compose.window import Panes
from streameval.compose.wrapper import evaluate_each
from streameval.core.accumulator import from_bytes
from streameval.core.engine import Engine
from streameval.errors import FormatError, InputError, quietly
from streameval.inputs import options as check
from streameval.inputs import times
from streameval.inputs.domains import Domain
from streameval.inputs.groups import in_order
from streameval.metrics import distribution as drift
from streameval.monitoring import alerts as alerting
from streameval.monitoring import values
from streameval.monitoring.alerts import Alert, AlertEvent
from streameval.monitoring.database import COUNTERS, Database, scalar, setting
from streameval.monitoring.gate import Gate
from streameval.monitoring.ledger import Ledger
from streameval.monitoring.panes import PaneReader, waiting_panes
from streameval.monitoring.report import History, Report, Slot
from streameval.monitoring.settings import COUNTS, SCORES, Settings, saved_options
from streameval.monitoring.summary import EVERYONE
from streameval.results.base import by_slot
from streameval.statistics.distribution import Cumulative

_log = logging.getLogger("streameval")
_NEVER = -(1 << 32)
_STORABLE = Domain(float(_NEVER), 2.0**33 - 1)  # in seconds, and so in panes: the years 1834 to 2242


class Monitor:
    """Joins predictions with their labels by id, and reports on the last `duration` of predictions.

    Labels may come before their prediction, twice, or corrected, until `label_wait` after the prediction's pane ends.
    Rows with no label by then take `default_label`, if there is one. A window can be reported until `keep` (default:
    `duration`) after its labels are due. With a `path`, any number of threads and processes on one machine share the
    SQLite database there; without, it is in memory. `reference` holds the scores that drift is measured against.
    `check()` judges `alerts` and calls `on_alert`. A call that returned survives a crash of the process, and with
    `fsync` a loss of power too.

    >>> import streameval as se
    >>> monitor = Monitor(se.binary_metrics(), duration="1h", step="1m", label_wait="45m")
    >>> monitor.log_predictions(["a", "b", "c", "d"], [0.9, 0.2, 0.6, 0.4])
    >>> monitor.log_labels(["a", "b"], [1, 0])
    >>> report = monitor.compute()
    >>> report.metrics["auroc"], report.coverage
    (1.0, 0.5)
    """

    def __init__(
        self,
        metrics: Engine[Any],
        duration: times.Duration,
        step: times.Duration | None = None,
        label_wait: times.Duration | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        default_label: Any = None,
        keep: times.Duration | None = None,
        reference: "drift.ScoreDistribution | Data" = None,
        alerts: Iterable[Alert] = (),
        on_alert: alerting.Callback | None = None,
        clock: times.Clock | None = None,
        max_ahead: times.Duration = 600.0,
        max_groups: int = 10_000,
        fsync: bool = False,
    ) -> None:
        self._gate, cut = Gate(metrics), Panes(duration, step)
        if cut.step < 1:
            raise InputError(f"A monitor's step must be a second or more, not {cut.step:g} s.")
        if default_label is not None:
            if self._gate.labels(1, default_label, "default_label")[0] is None:
                raise InputError("default_label is a missing value.")
            default_label = np.asarray(default_label).tolist()
        wait = cut.duration if label_wait is None else times.duration("label_wait", label_wait, zero=True)
        kept = cut.duration if keep is None else times.duration("keep", keep, zero=True)
        self._settings = Settings(metrics.empty(), cut, wait, kept, default_label)
        for name, function in (("clock", clock), ("on_alert", on_alert)):
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function, not {function!r}.")
        self._clock, self._on_alert = clock or _time.time, on_alert or (lambda event: None)
        self._max_ahead = times.duration("max_ahead", max_ahead, zero=True)
        limit = check.whole("max_groups", max_groups, 1, 2**31 - 1)
        given = None if reference is None else drift.as_distribution(reference)
        if given is not None and not given.cumulative().weight:
            raise InputError("reference has no scores.")
        self._alerts = self._checked(list(alerts))

        self.path = None if path is None or os.fspath(path) == ":memory:" else Path(path).resolve()
        self._writer = Database(self.path, check.flag("fsync", fsync))
        self._reader = self._writer if self.path is None else Database(self.path)  # so that a report blocks no logging
        self._ledger, self._panes = Ledger(self._writer, self._settings, limit), PaneReader(self._settings)
        self._reference = self._attach(given)

    @classmethod
    def open(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Open an existing database with the options it was made with. `options` are those it does not store."""
        if not Path(path).is_file():
            raise FileNotFoundError(f"There is no monitor's database at {os.fspath(path)}.")
        database = Database(Path(path).resolve())
        try:
            if not database.is_set_up():
                raise FormatError(f"{os.fspath(path)} is empty, not a monitor's database.")
            with database.transaction(write=False) as connection:
                saved = setting(connection, "options")
        finally:
            database.close()
        return cls(**saved_options(saved, {}), path=path, **options)

    def log_predictions(
        self, ids: Data, scores: Data, *, time: Data = None, group: Data = None, sample_weight: Data = None
    ) -> None:
        """Record a batch of predictions, or one. An id that is already there counts once, as it first came."""
        now, ledger = self._clock(), self._ledger
        try:
            if type(scores) is float and type(ids) in (str, int) and sample_weight is None:
                # One plain row, as a service logs them: these few tests stand for the full ones below.
                when, (low, high) = now if time is None else time, self._gate.plain_scores
                plain = type(when) in (float, int) and (group is None or type(group) in (str, int))
                if plain and low <= scores <= high and 0 <= when <= min(now + self._max_ahead, _STORABLE.high):
                    text = None if group is None else values.key_text(group)
                    if ledger.add_one(now, self._settings.cut.at(when), str(ids), scores, text):
                        return
            names = values.identifiers(ids)
            field = times.time_field(time, lambda: now, self._max_ahead)
            field.domain &= _STORABLE
            seconds, kind, columns = self._gate.predictions(len(names), scores, field, group, sample_weight)
            panes = self._settings.cut.of(seconds).astype(np.int64)
            ledger.add_predictions(self._now(now), panes, kind, {"id": names, **columns})
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!r} is not valid text.") from None

    def log_labels(self, ids: Data, y_true: Data) -> None:
        """Record a batch of labels, or one. A later label for an id replaces an earlier one."""
        names = values.identifiers(ids)
        labels = self._gate.labels(len(names), y_true)
        if None in labels:
            names = [name for name, label in zip(names, labels, strict=True) if label is not None]
            labels = [label for label in labels if label is not None]
        try:
            self._ledger.add_labels(self._now(None), names, labels)
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!r} is not valid text.") from None

    def compute(self, now: Data = None) -> Report:
        """The report on the window that ends with the pane holding `now`, with every label that has come so far."""
        moment, clock = self._now(now), self._now(None)
        with self._reader.transaction(write=False) as connection:
            return self._report(connection, self._panes, self._settings.cut.at(moment), max(moment, clock))

    def history(self) -> History:
        """A report for each past window that has predictions, by the UTC time at which it ends.

        The windows do not overlap: they end at whole multiples of `duration`. The last may still be filling.
        """
        settings, now = self._settings, self._now(None)
        count = settings.cut.count
        with self._reader.transaction(write=False) as connection, quietly():
            first = setting(connection, "first_kept")
            panes = {pane for (pane,) in connection.execute("SELECT pane FROM settled")}
            panes.update(waiting_panes(connection, first, settings.cut.at(now)))
            starts = sorted(start for start in {pane // count * count for pane in panes} if start >= first)
            reports = [self._report(connection, PaneReader(settings), start + count - 1, now) for start in starts]
        return History({report.end: report for report in reports})

    def check(self) -> list[AlertEvent]:
        """Judge the alerts now. Each that began to fire or recovered is returned, and passed to `on_alert`.

        Call it on a timer, from any process. A change is recorded first, so it is announced once; a callback that
        raises is logged and not tried again.
        """
        settings, now = self._settings, self._now(None)
        if not self._alerts:
            raise InputError("This monitor has no alerts to check. Pass alerts=[se.Alert(...)].")
        with quietly():
            with self._reader.transaction(write=False) as connection:
                ends = settings.cut.at(now), settings.first_not_due(now) - 1
                current, due = (self._report(connection, self._panes, last, now) for last in ends)
            seen = [alerting.readings(rule, current, due) for rule in self._alerts]
        with self._writer.transaction(write=True) as connection:
            rules = zip(self._alerts, seen, strict=True)
            events = [event for rule, found in rules for event in alerting.advance(connection, rule, found, now)]
            alerting.forget_others(connection, self._alerts, settings.first_kept(now) * settings.cut.step)
        for event in events:
            try:
                self._on_alert(event)
            except Exception:
                _log.exception("on_alert failed for: %s", event)
        return events

    def firing(self) -> list[tuple[str, Any]]:
        """The name and group of each alert that was firing at the last `check()`, by any process."""
        with self._reader.transaction(write=False) as connection:
            return alerting.firing_now(connection)

    def close(self) -> None:
        """Close the database's connections. A later call opens them again."""
        self._reader.close()
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("A Monitor cannot be pickled. Make one in each process, with the same path.")

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self._settings.options().items() if name != "metrics")
        return f"Monitor({self._settings.metrics.describe()}, {shown}, path={self.path and str(self.path)!r})"

    def _now(self, now: Data) -> float:
        given = self._clock() if now is None else now
        moment = given if type(given) is float else times.moment("now", given)
        if not _STORABLE.low <= moment <= _STORABLE.high:
            raise InputError(f"{'The clock' if now is None else 'now'} reads {given!r}, which is not in epoch seconds.")
        return moment

    def _checked(self, alerts: list[Alert]) -> list[Alert]:
        with quietly():
            known = [*self._settings.metrics.to_dict(), "coverage", *alerting.DRIFT] if alerts else []
        for number, alert in enumerate(alerts):
            if not isinstance(alert, Alert) or alert.metric not in known:
                raise InputError(f"{alert!r} is not an Alert on one of {', '.join(known[:30])}.")
            if any(alert.name == other.name for other in alerts[:number]):
                raise InputError(f"Two alerts are named {alert.name!r}. Tell them apart with name=.")
        return alerts

    def _attach(self, reference: "drift.ScoreDistribution | None") -> Cumulative | None:
        """Make the database or check its options, and store or fetch the reference."""
        if not self._writer.is_set_up():
            marks = dict.fromkeys(("first_open", "first_kept"), _NEVER)
            self._writer.set_up({"options": self._settings.to_bytes(), **marks, **dict.fromkeys(COUNTERS, 0)})
        with self._writer.transaction(write=reference is not None) as connection:
            self._settings.must_match(setting(connection, "options"), self.path)
            if reference is not None:
                connection.execute("REPLACE INTO settings VALUES ('reference', ?)", (reference.to_bytes(),))
            saved = setting(connection, "reference")
        if saved is None and any(alert.metric in alerting.DRIFT for alert in self._alerts):
            raise InputError("An alert on drift needs reference=, the scores to compare with.")
        return saved and from_bytes(saved).cumulative()  # type: ignore[no-any-return]

    def _report(self, connection: sqlite3.Connection, panes: PaneReader, last: int, now: float) -> Report:
        settings, first = self._settings, last - self._settings.cut.count + 1
        start, end = (times.as_datetime(pane * settings.cut.step) for pane in (first, last + 1))
        if first < setting(connection, "first_kept"):
            raise InputError(f"The window that ends at {end} is no longer held. A longer keep= holds windows longer.")
        summary = panes.window(connection, last, max(settings.first_not_due(now), setting(connection, "first_open")))
        counters = {name: setting(connection, name) for name in COUNTERS}
        counters["orphaned"] += scalar(
            connection, "SELECT count(*) FROM early WHERE pane < ?", settings.first_open(self._now(None))
        )

        slots = summary.slots
        texts = slots.keys["group"]
        slots.inner.grow(max(slots.inner.size, int(texts.find([EVERYONE], np.zeros(1))[0]) + 1))
        keys, state = [values.text_key(text) if text else None for text in texts.listed()], slots.inner
        metrics = state.part(settings.metrics.plan)
        if state.size == 1:
            results = settings.metrics.evaluate_slots(metrics)
        else:
            results = evaluate_each(settings.metrics, metrics, "group", lambda some: [keys[i] or "all" for i in some])
        moved: list[Any] = [None] * state.size
        if self._reference is not None:
            moved = [drift.compare(self._reference, scores) for scores in state[SCORES.specs[0]].cumulative()]
        counts = state.counts()[:, -len(COUNTS) :].tolist()
        reports = {
            key: Report(
                start,
                end,
                result,
                **dict(zip(COUNTS, counts[slot], strict=True)),
                drift=moved[slot],
                counters=counters,
                slot=Slot(settings.metrics, metrics, slot),
            )
            for slot, (key, result) in enumerate(zip(keys, by_slot(results), strict=True))
        }
        overall = reports.pop(None)
        overall.group_reports.update((key, reports[key]) for key in in_order(reports))
        return overall
