"""The monitor: a window of metrics over predictions whose labels come later."""

import contextlib
import logging
import os
import threading
import time as _time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from streameval.aliases import Data
from streameval.compose.window import Panes
from streameval.core.engine import Engine
from streameval.errors import InputError, listed, quietly
from streameval.inputs import options as check
from streameval.inputs import times
from streameval.inputs.domains import Domain
from streameval.metrics import distribution as drift
from streameval.monitoring import alerts as alerting
from streameval.monitoring import deploys, records, schema, schema_1
from streameval.monitoring.alerts import Alert, AlertEvent
from streameval.monitoring.buffer import Buffered
from streameval.monitoring.gate import Gate, Packed
from streameval.monitoring.ledger import LABELS, Ledger
from streameval.monitoring.report import History, Report
from streameval.monitoring.reporter import Reporter
from streameval.monitoring.settings import Settings
from streameval.monitoring.store import Store, is_url
from streameval.monitoring.upkeep import Upkeep
from streameval.storage import registry

_log = logging.getLogger("streameval")
_STORABLE = Domain(-(2.0**32), 2.0**33 - 1)  # in seconds: the years 1834 to 2242


class Monitor:
    """Joins predictions with their labels by id, and reports on the last `duration` of predictions.

    Labels may come before their prediction, twice, or corrected, until `label_wait` after the prediction's pane ends
    or it was logged. Rows with no label by then take `default_label`, if there is one. A window can be reported until
    `keep` (default: `duration`) after its labels are due. `path` is a SQLite file for the processes of one machine, or
    a postgresql:// URL for any number of hosts; without it the database is in memory. `name` keeps several monitors
    in one database apart. `reference` holds the scores that drift is measured against. `check()` judges `alerts` and
    calls `on_alert`. A call that returned survives a crash of the process, and with `fsync` or PostgreSQL a loss of
    power too.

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
        name: str | None = None,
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
            if not self._gate.labels([0], default_label, 0.0, "default_label").ids:
                raise InputError("default_label is a missing value.")
            default_label = np.asarray(default_label).tolist()
        wait = cut.duration if label_wait is None else times.duration("label_wait", label_wait, zero=True)
        kept = cut.duration if keep is None else times.duration("keep", keep, zero=True)
        self._settings = settings = Settings(metrics.empty(), cut, wait, kept, default_label)
        for option, function in (("clock", clock), ("on_alert", on_alert)):
            if function is not None and not callable(function):
                raise InputError(f"{option} must be a function, not {function!r}.")
        self._clock, self._on_alert = clock, on_alert or (lambda event: None)
        self._max_ahead = times.duration("max_ahead", max_ahead, zero=True)
        limit = check.whole("max_groups", max_groups, 1, 2**31 - 1)
        given = None if reference is None else drift.as_distribution(reference)
        if given is not None and not given.cumulative().weight:
            raise InputError("reference has no scores.")
        self._alerts = self._checked(list(alerts))
        self._gate.warm_up()

        self.name = schema.DEFAULT_NAME if name is None else name
        writer = schema.store_at(path, check.flag("fsync", fsync))
        #: The file, the URL without its password, or None.
        self.path = writer.where
        # Logging, reading and upkeep each have a connection, so that none waits for another's turn on it.
        self._stores = writer, writer.twin(), writer.twin()
        for store in self._stores:
            store.prefix = schema.prefix_of(self.name)
        stored = self._attach(writer, given)
        self._ledger, self._upkeep = Ledger(writer, limit), Upkeep(self._stores[2], settings, stored, self.now)
        self._reporter = Reporter(self._stores[1], settings, stored)
        self._reading, self._process = threading.RLock(), os.getpid()

    @classmethod
    def open(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Open an existing monitor with the newest options that it has been given, and these `options` over them."""
        if not is_url(path) and not Path(path).is_file():
            raise FileNotFoundError(f"There is no monitor's database at {os.fspath(path)}.")
        with contextlib.closing(schema.store_at(path)) as store:
            store.prepare()
            if schema.is_schema_1(store):
                store.prefix = schema.prefix_of(name := options.get("name") or schema.DEFAULT_NAME)
                _set_up(store, name, None)
            options["name"] = schema.chosen(store, options.get("name"))
            store.prefix = schema.prefix_of(options["name"])
            saved = Settings.from_bytes(deploys.newest(store, deploys.OPTIONS), {})
        return cls(**saved.options() | options, path=path)

    def log_predictions(
        self,
        ids: Data,
        scores: Data,
        *,
        time: Data = None,
        group: Data = None,
        sample_weight: Data = None,
        model: str | None = None,
    ) -> None:
        """Record a batch of predictions, or one. An id that this model already has counts once, as it first came."""
        self._write(self.now(), False, model, ids, scores, time, group, sample_weight)

    def log_labels(self, ids: Data, y_true: Data) -> None:
        """Record a batch of labels, or one, for every model. A later label for an id replaces an earlier one."""
        self._write(self.now(), True, None, ids, y_true)

    def buffered(self, max_rows: int = 100_000) -> Buffered:
        """The same two logging calls for request handlers: they return at once, and never raise."""
        return Buffered(self._write, self.now, check.whole("max_rows", max_rows, 1, 2**62))

    def models(self) -> list[str | None]:
        """Those that have rows. None stands for rows that were logged without a name."""
        with self._reports() as reporter:
            return reporter.models()

    def compute(self, now: Data = None, model: str | None = None) -> Report:
        """The report on the window that ends with the pane holding `now`, with every label that has come so far."""
        clock = self.now()
        moment = clock if now is None else _storable("now", times.moment("now", now))
        with self._reports() as reporter:
            return reporter.report(
                self._model(reporter, model), self._settings.cut.at(moment), max(moment, clock), clock
            )

    def history(self, model: str | None = None) -> History:
        """A report for each past window that has predictions, by the UTC time at which it ends.

        The windows do not overlap: they end at whole multiples of `duration`. The last may still be filling.
        """
        with self._reports() as reporter, quietly():
            return reporter.history(self._model(reporter, model), self.now())

    def check(self) -> list[AlertEvent]:
        """Judge the alerts now, for each model. Those that began to fire or recovered are returned.

        Call it on a timer, from any process. A change is recorded and then passed to `on_alert`, so it is announced
        once; a callback that raises is logged and not tried again.
        """
        settings, now, store = self._settings, self.now(), self._stores[1]
        if not self._alerts:
            raise InputError("This monitor has no alerts to check. Pass alerts=[se.Alert(...)].")
        seen = []
        with self._reports() as reporter, quietly():
            for model in reporter.models() or [None]:
                ends = settings.cut.at(now), settings.first_not_due(now) - 1
                current, due = (reporter.report(model, last, now, now) for last in ends)
                seen += [(rule, model, alerting.readings(rule, current, due)) for rule in self._alerts]
        with store.writing():
            store.query("UPDATE @settings SET number = 0 WHERE name = 'alerts'")  # which others now wait for
            events = [event for found in seen for event in alerting.advance(store, *found, now)]
            alerting.forget_others(store, self._alerts, now - settings.spans()[1])
        for event in events:
            try:
                self._on_alert(event)
            except Exception:
                _log.exception("on_alert failed for: %s", event)
        return events

    def firing(self, model: str | None = None) -> list[tuple[str, Any]]:
        """The name and group of each alert that was firing at any process's last `check()`, for a model or any."""
        return alerting.firing_now(self._stores[1], model)

    def now(self) -> float:
        """The time in epoch seconds: the given clock's, or else the database's."""
        now = _time.time() + self._upkeep.clock_offset if self._clock is None else self._clock()
        return (
            now
            if type(now) is float and 0 <= now <= _STORABLE.high
            else _storable("The clock", times.moment("The clock", now))
        )

    def close(self) -> None:
        """Finish the upkeep that this process has left, and close the connections. A later call opens them."""
        self._upkeep.finish()
        for store in self._stores:
            store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("A Monitor cannot be pickled. Make one in each process, with the same path.")

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self._settings.options().items() if name != "metrics")
        return f"Monitor({self._settings.metrics.describe()}, {shown}, path={self.path and str(self.path)!r})"

    def _checked(self, alerts: list[Alert]) -> list[Alert]:
        with quietly():
            known = [*self._settings.metrics.to_dict(), "coverage", *alerting.DRIFT] if alerts else []
        for number, alert in enumerate(alerts):
            if not isinstance(alert, Alert) or alert.metric not in known:
                raise InputError(f"{alert!r} is not an Alert on one of {', '.join(known[:30])}.")
            if any(alert.name == other.name for other in alerts[:number]):
                raise InputError(f"Two alerts are named {alert.name!r}. Tell them apart with name=.")
        return alerts

    def pack_predictions(
        self, now: float, ids: Data, scores: Data, time: Data = None, group: Data = None, weight: Data = None
    ) -> Packed:
        """Check predictions as logging them would."""
        field = times.time_field(time, lambda: now, self._max_ahead)
        field.domain &= _STORABLE
        return self._gate.predictions(ids, scores, field, group, weight, now)

    def _write(
        self,
        now: float,
        is_label: bool,
        model: Any,
        ids: Data,
        values: Data,
        time: Data = None,
        group: Data = None,
        weight: Data = None,
    ) -> None:
        try:
            if is_label:
                self._ledger.add(LABELS, self._gate.labels(ids, values, now), now)
            elif self._is_one_plain_row(now, ids, values, time, group, weight):
                self._ledger.add_one(str(ids), values, now if time is None else time, now, group, model)
            else:
                packed = self.pack_predictions(now, ids, values, time, group, weight)
                taken = packed.records["time"] >= self._settings.taken_from(now)
                if late := len(taken) - int(np.count_nonzero(taken)):
                    packed = packed._replace(
                        ids=[packed.ids[i] for i in np.flatnonzero(taken)], records=packed.records[taken]
                    )
                self._ledger.add(records.model_number(model, packed.names), packed, now, late)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{error.object[max(error.start - 20, 0) : error.end + 20]!r} is not valid text."
            ) from None
        self._upkeep.worker.wake()

    def _is_one_plain_row(self, now: float, ids: Data, score: Data, time: Data, group: Data, weight: Data) -> bool:
        """As a service logs them. These few tests stand for the full ones."""
        if type(score) is not float or type(ids) not in (str, int) or weight is not None:
            return False
        low, high = self._gate.plain_scores
        timely = time is None or (type(time) in (float, int) and self._settings.taken_from(now) <= time <= now)
        return timely and low <= score <= high and (group is None or type(group) in (str, int))

    @contextlib.contextmanager
    def _reports(self) -> Iterator[Reporter]:
        """The reporter, once all that has been logged is joined."""
        if self._process != os.getpid():  # another thread may have been reading at the fork
            self._reporter = self._reporter.empty()
            self._reading, self._process = threading.RLock(), os.getpid()
        self._upkeep.join()
        with self._reading:
            yield self._reporter

    def _model(self, reporter: Reporter, model: str | None) -> str | None:
        if model not in (models := reporter.models()) and models:
            if model is None and len(models) == 1:
                return models[0]
            raise InputError(f"This monitor has the models {listed(models)}. Name one of those with model=.")
        return model

    def _attach(self, store: Store, reference: "drift.ScoreDistribution | None") -> Panes:
        """Make or migrate the tables, and record these options. Returns the panes in which rows are stored."""
        store.prepare()
        if schema.is_schema_1(store) or self.name not in schema.monitors(store):
            _set_up(store, self.name, self._settings)
        deploys.must_suit(store, options := self._settings.to_bytes(), self._gate)
        watches_drift = any(alert.metric in alerting.DRIFT for alert in self._alerts)
        if watches_drift and reference is None and deploys.newest(store, deploys.REFERENCE, "number") is None:
            raise InputError("An alert on drift needs reference=, the scores to compare with.")
        deploys.record(store, deploys.OPTIONS, options)
        if reference is not None:
            deploys.record(store, deploys.REFERENCE, reference.to_bytes())
        step = schema.numbers(store)["step"]
        return Panes(step, step)


def _set_up(store: Store, name: str, settings: Settings | None) -> None:
    """Unless another process just has."""
    with store.writing():
        store.lock_schema()
        if schema.is_schema_1(store):
            schema_1.migrate(store, name, {} if settings is None else registry.classes_in(settings.metrics))
        elif settings is not None and name not in schema.monitors(store):
            schema.create(store, name, settings.cut.step)
            deploys.record(store, deploys.OPTIONS, settings.to_bytes())


def _storable(name: str, seconds: float) -> float:
    if not _STORABLE.low <= seconds <= _STORABLE.high:
        raise InputError(f"{name} reads {seconds!r}, which is not in epoch seconds.")
    return seconds
