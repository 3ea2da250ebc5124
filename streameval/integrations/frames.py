"""What the data frame engines share: columns become a state, and states become one."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from streameval.compose.groups import Grouped
from streameval.compose.window import Window
from streameval.core.accumulator import Accumulator, from_bytes
from streameval.errors import InputError
from streameval.storage import registry

#: One column's name, or a list of names.
Names: TypeAlias = str | Sequence[str]


class Job:
    """An empty template, and the columns that feed it. No method changes it, so any task may run twice."""

    def __init__(
        self,
        metrics: Accumulator[Any],
        available: Sequence[str],
        *,
        y_true: Names,
        y_pred: Names,
        sample_weight: str | None,
        by: Names | None,
        time: str | None,
    ) -> None:
        self._template = _template(metrics, grouped=by is not None, timed=time is not None)
        self._classes = registry.classes_in(self._template)
        optional = {"sample_weight": sample_weight, "by": by, "time": time}
        given = {"y_true": y_true, "y_pred": y_pred} | {k: names for k, names in optional.items() if names is not None}
        self._arguments = {argument: _found(argument, names, available) for argument, names in given.items()}
        self.group_columns = self._arguments.get("by", [])
        self.columns = list(dict.fromkeys(name for names in self._arguments.values() for name in names))

    def fold(self, batches: Iterable[Any], partition: int) -> bytes:
        """The state of one partition, from pandas frames or Arrow record batches."""
        metrics, start = self._empty(), 0
        for batch in filter(len, batches):
            columns = {argument: _pick(batch, names) for argument, names in self._arguments.items()}
            try:
                metrics.update(**{"group" if argument == "by" else argument: c for argument, c in columns.items()})
            except InputError as error:
                where = f"partition {partition}" + (f", counting from its row {start:,}" if start else "")
                names = ", ".join(f"{argument}={'+'.join(map(str, n))}" for argument, n in self._arguments.items())
                raise InputError(f"In {where} ({names}): {error}") from None
            start += len(batch)
        if isinstance(metrics, Window):
            # A frame's rows are all there at once, so none comes late, wherever in its partition it lies.
            metrics.read_state(lambda state: setattr(state, "late", 0))
        return metrics.to_bytes()

    def total(self, states: Iterable[bytes]) -> Any:
        total = self._empty()
        for state in states:
            total.merge(from_bytes(state))
        return total

    def merge(self, states: Iterable[bytes]) -> bytes:
        return bytes(self.total(states).to_bytes())

    def _empty(self) -> Accumulator[Any]:
        # A class from a script or notebook reaches a worker by value, and may have another name there.
        for name, cls in self._classes.items():
            registry.register(cls, name)
        return self._template.empty()


def _template(metrics: Accumulator[Any], grouped: bool, timed: bool) -> Accumulator[Any]:
    if not isinstance(metrics, Accumulator):
        raise InputError(f"Cannot evaluate {metrics!r}. Pass a metric such as se.AUROC(), or a MetricSet.")
    inner: Any = metrics
    for _ in metrics.layers:
        inner = inner.metrics
    if "last" in metrics.layers:
        raise InputError("LastN depends on the order of rows, which partitions do not keep. Use a Window with time=.")
    if not {"y_true", "y_pred"} <= inspect.signature(inner.update).parameters.keys():
        raise InputError(f"{type(inner).__name__} does not take y_true and y_pred, so columns cannot feed it.")
    if timed != ("time" in metrics.layers):
        raise InputError("time= names the column of event times for a Window or Decayed. Give both, or neither.")
    has_groups = "group" in metrics.layers
    if has_groups and not grouped:
        raise InputError("Grouped needs by=, the column or columns that hold each row's group.")
    return Grouped(metrics) if grouped and not has_groups else metrics.empty()


def _found(argument: str, given: Any, available: Sequence[str]) -> list[str]:
    names = list(given) if isinstance(given, list | tuple) else [given]
    if not names or not all(isinstance(name, str | int) for name in names):
        raise InputError(f"{argument} must be a column's name or a list of names, not {given!r}.")
    for name in names:
        if (count := list(available).count(name)) != 1:
            problem = f"has {count} columns of that name" if count else "has no such column"
            shown = ", ".join(map(repr, available[:30])) + ", ..." * (len(available) > 30)
            raise InputError(f"{argument} names {name!r}, but the frame {problem}. Its columns are {shown}.")
    return names


def _pick(batch: Any, names: list[str]) -> Any:
    if len(names) == 1:
        return batch[names[0]]
    return batch[names] if hasattr(batch, "iloc") else batch.select(names)
