"""The base of the metrics that read the score histogram."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from streameval.aliases import FloatArray
from streameval.core.metric import NO_ROWS
from streameval.errors import listed, warn
from streameval.inputs import options as check
from streameval.metrics.task import Classification, TaskOptions
from streameval.statistics.histogram import areas
from streameval.statistics.histogram.state import Histogram, HistogramSpec
from streameval.statistics.per_class import PerClass, PerClassSpec

R = TypeVar("R")
T = TypeVar("T")

DEFAULT_BINS = 16384
_BINS_IN_ALL = 1 << 21  # the classes of one task share these by default, which keeps 1,000 of them under 256 MB
_POOLED_PER_CLASS = 4096  # by default; the classes' tables then fit the processor's cache together


class HistogramOptions(TaskOptions, total=False):
    max_bins: int | None
    exact: bool


class Scores:
    """One class against the rest, ready to be read."""

    def __init__(self, histogram: Histogram, keep: bool) -> None:
        self.cells = histogram.cells(keep)
        self.positive_squares = histogram.positive_squares()
        self.negative, self.positive, self.exact = areas.totals(self.cells)

    @functools.cached_property
    def apart(self) -> FloatArray:
        return self.cells if self.exact else areas.apart(self.cells)


class Ranked(Classification[R]):
    """Scores are any real numbers. Multiclass tasks take probabilities or declared logits, one class against the rest.

    Results are exact up to `max_bins` distinct scores: 16,384, or fewer for each of over 128 classes. Past that, near
    scores are pooled and memory stays bounded. `exact=True` keeps every distinct score.
    """

    _needs_negatives = True

    def __init__(self, *, max_bins: int | None = None, exact: bool = False, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        self.exact = check.flag("exact", exact)
        parts = 1 if self._task.kind == "binary" or self._pools_classes() else len(self._task.classes)
        default = min(DEFAULT_BINS, max(_BINS_IN_ALL >> (parts - 1).bit_length(), 256))
        bins = default if max_bins is None else check.whole("max_bins", max_bins, 1, 1 << 26)
        self.max_bins = None if exact or bins == default else bins
        reader = self._per_row("scores") if self._task.kind == "multiclass" else self._per_label("score")
        pooled = _POOLED_PER_CLASS if parts > 2 and bins == default else bins
        spec = HistogramSpec(reader, None if exact else bins, pooled)
        self._uses(spec if self._task.kind == "binary" else PerClassSpec(reader, spec, parts))

    def _pools_classes(self) -> bool:
        return False

    def _each(self, statistic: Histogram | PerClass[Histogram], read: Callable[[Scores], T]) -> list[T]:
        """`read` of each class in turn. Many classes do not keep their pooled views, which would double the memory."""
        if isinstance(statistic, Histogram):
            return [read(Scores(statistic, keep=True))]
        return [read(Scores(histogram, keep=len(statistic.parts) <= 32)) for histogram in statistic.parts]

    def _lacks(self, scores: Scores) -> str | None:
        """Why this class's result is undefined, if it is."""
        if not scores.positive:
            return "y_true has no positive" if scores.negative else NO_ROWS
        return "y_true has no negative" if self._needs_negatives and not scores.negative else None

    def _report(self, reasons: list[str | None], left_out: bool = False) -> None:
        """Warn of the classes whose result is undefined, and so NaN or `left_out` of an average."""
        ignored: Any = self._task.ignored_class if self._task.kind == "multiclass" and len(reasons) > 1 else None
        lacking: dict[str, list[Any]] = {}
        for number, reason in enumerate(reasons):
            if reason and number != ignored:
                lacking.setdefault(reason, []).append(self._axis[1][number])
        found = " and ".join(
            f"{reason} for {self._axis[0]} {listed(labels)}" if len(reasons) > 1 else reason
            for reason, labels in lacking.items()
        )
        if found and left_out:
            warn(f"{type(self).__name__}'s average leaves out what is undefined: {found}.")
        elif found:
            self._undefined(found)
