"""A Prometheus collector for a monitor, or for any accumulator."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.registry import Collector as BaseCollector

from streameval.compose.groups import Grouped
from streameval.compose.last import LastN
from streameval.compose.sets import MetricSet
from streameval.compose.timed import Timed
from streameval.core.accumulator import Accumulator
from streameval.errors import InputError, quietly
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.report import Report
from streameval.results.tidy import Record

_log = logging.getLogger("streameval")
_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_]*")
_OWN_LABELS = ("metric", "group", "class", "label", "output", "state", "statistic", "kind", "alert")
# These counters have no model, so that summing over models counts them once.
_WHOLE_MONITOR = ("late_predictions", "repeated_predictions", "orphaned")
# Strings that read like a key of another type: inside a tuple, where strings are quoted, and alone.
_LIKE_ANOTHER_PART = re.compile(r"\d{4}-\d\d-\d\d( \d\d:.*)?|b['\"].*['\"]")
_LIKE_ANOTHER_KEY = re.compile(rf"0|-?[1-9]\d*|True|False|\[.*\]|{_LIKE_ANOTHER_PART.pattern}")

# Groups have families of their own, so that summing a family never counts a row twice.
_PER_WINDOW = {
    "value": "A metric's value, NaN while it is undefined.",
    "support_rows": "The rows that the values rest on.",
    "predictions": "The window's predictions, by the state of their label.",
    "coverage_ratio": "The share of the window's predictions that have a label.",
    "drift": "PSI and KS of the window's scores against the reference.",
}
_FAMILIES = {
    **_PER_WINDOW,
    **{
        f"group_{name}": f"For each group: {text[0].lower() if name != 'drift' else text[0]}{text[1:]}"
        for name, text in _PER_WINDOW.items()
    },
    "irregular_rows": "Rows that were late, orphaned, repeated, corrected or omitted.",
    "alert_firing": "1 for each alert that is firing.",
    "collection_success": "1 if the values could be read, and 0 if they are missing from this scrape.",
}

Sample = tuple[str, dict[str, str], float]


class Collector(BaseCollector):
    """Reads `source` at each scrape. `labels` go on every series; a second collector needs its own `namespace`.

    Metric names, classes and groups are label values, so any text is safe. With several processes, give them one
    `Monitor` database: a collector in any of them then reports on all. The series of a monitor's named model have
    the label `model`, or `variant` if `labels` has a `model`.
    """

    def __init__(
        self,
        source: Monitor | Accumulator[Any],
        *,
        namespace: str = "streameval",
        labels: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(source, Monitor | Accumulator):
            raise InputError(f"A Collector reads a Monitor or an accumulator, not {source!r}.")
        self._source, self._namespace = source, namespace
        self._labels = {name: str(value) for name, value in (labels or {}).items()}
        for name in (namespace, *self._labels):
            if not _NAME.fullmatch(name):
                raise InputError(f"{name!r} is no Prometheus name. Use letters, digits and _, starting with a letter.")
        if taken := [name for name in self._labels if name.removesuffix("_repr") in _OWN_LABELS]:
            raise InputError(f"The collector sets the label {taken[0]!r} itself. Use another name.")
        self._model_label = "variant" if "model" in self._labels else "model"
        while self._model_label in self._labels:
            self._model_label += "_"

    def describe(self) -> list[Metric]:
        return list(self._families().values())

    def collect(self) -> list[Metric]:
        try:
            with quietly():
                samples = [*self._samples(), ("collection_success", {}, 1.0)]
        except Exception:  # raising would fail the scrape for every other collector too
            _log.exception("The metrics could not be collected")
            samples = [("collection_success", {}, 0.0)]
        families = self._families()
        for name, labels, value in samples:
            family = families[name]
            family.add_sample(family.name + "_total" * (family.type == "counter"), self._labels | labels, value)
        return [family for family in families.values() if family.samples]

    def _families(self) -> dict[str, Metric]:
        return {
            name: Metric(f"{self._namespace}_{name}", text, "counter" if name == "irregular_rows" else "gauge")
            for name, text in _FAMILIES.items()
        }

    def _samples(self) -> Iterator[Sample]:
        source: Any = self._source
        if isinstance(source, Monitor):
            yield from self._monitor_samples(source)
            return
        counters = {"omitted": source.omitted, **({"late": source.late} if hasattr(source, "late") else {})}
        if isinstance(source, Timed):
            source = source.current(source.now())  # so that an idle stream's values empty
        source = source.current() if isinstance(source, LastN) else source.copy()
        yield from _groups({key: source[key] for key in source}) if isinstance(source, Grouped) else _window(source)
        for kind, count in counters.items():
            yield "irregular_rows", {"kind": kind}, count

    def _monitor_samples(self, monitor: Monitor) -> Iterator[Sample]:
        for model in monitor.models() or [None]:
            report = monitor.compute(model=model)
            samples = [*_window(report), *_groups(report.group_reports)]
            for kind, count in report.counters.items():
                if kind not in _WHOLE_MONITOR:
                    samples.append(("irregular_rows", {"kind": kind}, count))
            for alert, group in monitor.firing(model or ""):  # None would give those of every model
                where = {} if group is None else _group_labels(group)
                samples.append(("alert_firing", {"alert": _text(alert), **where}, 1))
            named = {} if model is None else {self._model_label: _text(model)}
            yield from ((name, named | labels, value) for name, labels, value in samples)
        for kind in _WHOLE_MONITOR:
            yield "irregular_rows", {"kind": kind}, report.counters[kind]


def _groups(groups: Mapping[Any, Any]) -> Iterator[Sample]:
    for key, part in groups.items():
        named = _group_labels(key)
        yield from ((f"group_{name}", named | labels, value) for name, labels, value in _window(part))


def _window(part: Any) -> Iterator[Sample]:
    accumulator = part.accumulator if isinstance(part, Report) else part
    records = list(accumulator.records_of(part.metrics if isinstance(part, Report) else part.compute()))
    if isinstance(accumulator, MetricSet) and len(set(map(_series, records))) < len(records):
        records = list(_named_apart(accumulator, records))
    uses = Counter(map(_series, records))
    for record in records:
        labels = dict(series := _series(record))
        if uses[series] > 1:  # classes such as 1 and "1"
            labels |= {f"{name}_repr": ascii(label) for name, label in record.labels.items()}
        yield "value", labels, record.value
    yield "support_rows", {}, accumulator.count
    if isinstance(part, Report):
        states = {"labelled": part.labelled - part.defaulted, "defaulted": part.defaulted}
        for state, count in (states | {"unlabelled": part.unlabelled, "waiting": part.waiting}).items():
            yield "predictions", {"state": state}, count
        yield "coverage_ratio", {}, part.coverage
        if part.drift is not None:
            yield "drift", {"statistic": "psi"}, part.drift.psi
            yield "drift", {"statistic": "ks"}, part.drift.ks


def _series(record: Record) -> tuple[tuple[str, str], ...]:
    return ("metric", _text(record.metric)), *((name, _text(label)) for name, label in record.labels.items())


def _named_apart(metrics: MetricSet, records: list[Record]) -> Iterator[Record]:
    """Where another member has a value named `best_tpr`, the field `tpr` of the member `best` becomes `best.tpr`."""
    members = [key for key in metrics.metrics for _ in metrics[key].to_rows()]
    owners: dict[str, set[str]] = {}
    for member, record in zip(members, records, strict=True):
        owners.setdefault(record.metric, set()).add(member)
    for member, record in zip(members, records, strict=True):
        name, dots = record.metric, ""
        while name != member and owners.setdefault(name, {member}) != {member}:
            dots += "."
            name = member + dots + record.metric.removeprefix(f"{member}_")
        yield record._replace(metric=name)


def _group_labels(key: Any) -> dict[str, str]:
    """They depend on this key alone, so that a series keeps its meaning as other groups come and go."""
    parts, alike = (key, _LIKE_ANOTHER_PART) if isinstance(key, tuple) else ((key,), _LIKE_ANOTHER_KEY)
    unclear = any(isinstance(part, str) and (alike.fullmatch(part) or _text(part) != part) for part in parts)
    return {"group": _text(key), **({"group_repr": ascii(key)} if unclear else {})}


def _text(value: Any) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False) if isinstance(value, tuple) else str(value)
    return text.encode(errors="backslashreplace").decode()
