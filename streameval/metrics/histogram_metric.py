"""The base of the metrics that read the score histogram."""

from typing import Any, TypeVar, Unpack

import numpy as np

from streameval.aliases import Array, BoolArray, FloatArray
from streameval.errors import listed, warn
from streameval.inputs import options as check
from streameval.inputs.class_scores import ClassScores, log_odds
from streameval.metrics.task import Classification, TaskOptions
from streameval.statistics.base import Spec
from streameval.statistics.histogram.slots import Histograms
from streameval.statistics.per_class import PerClass

R = TypeVar("R")

DEFAULT_BINS = 16384
_BINS_IN_ALL = 1 << 21  # the classes of one task share these by default, which keeps 1,000 of them under 256 MB
_POOLED_PER_CLASS = 4096  # by default; the classes' tables then fit the processor's cache together


class HistogramOptions(TaskOptions, total=False):
    max_bins: int | None
    exact: bool


def _against_the_rest(scores: ClassScores, classes: Array, logits: bool) -> tuple[Array, Array]:
    return classes, log_odds(scores.matrix(), scores.best[0]) if logits else scores.matrix()


class HistogramMetric(Classification[R]):
    """Scores are any real numbers. A multiclass task takes probabilities or logits, each class against the rest."""

    option_help = {
        "max_bins": "Results are exact up to this many distinct scores: 16,384, or fewer for each of over 128 classes. "
        "Past that, near scores are pooled and memory stays bounded.",
        "exact": "Keep every distinct score.",
    }
    _needs_negatives = True

    def __init__(self, *, max_bins: int | None = None, exact: bool = False, **task: Unpack[TaskOptions]) -> None:
        super().__init__(**task)
        self.exact = check.flag("exact", exact)
        parts = 1 if self.task.kind == "binary" or self._pools_classes() else len(self.task.classes)
        default = min(DEFAULT_BINS, max(_BINS_IN_ALL >> (parts - 1).bit_length(), 256))
        bins = default if max_bins is None else check.whole("max_bins", max_bins, 1, 1 << 26)
        self.max_bins = None if exact or bins == default else bins
        reader = (
            self._per_row("scores", _against_the_rest) if self.task.kind == "multiclass" else self._per_label("score")
        )
        pooled = _POOLED_PER_CLASS if parts > 2 and bins == default else bins
        spec = Spec(reader, Histograms, (None if exact else bins, pooled))
        self.uses(spec if self.task.kind == "binary" else Spec(reader, PerClass, (spec, parts)))

    def _pools_classes(self) -> bool:
        return False

    def _classes(self, statistic: Histograms | PerClass[Histograms]) -> tuple[list[Histograms], bool]:
        """Each class's histograms, and whether to keep their pooled views: for many, that would double the memory."""
        parts = [statistic] if isinstance(statistic, Histograms) else statistic.parts
        return parts, len(parts) <= 32

    def _defined(self, negative: FloatArray, positive: FloatArray) -> BoolArray:
        return np.minimum(negative, positive) > 0 if self._needs_negatives else positive > 0

    def _report(self, negative: FloatArray, positive: FloatArray, averaged: bool = False) -> None:
        """Warn of the (slots, classes) whose result is undefined, and so NaN or left out of an average."""
        defined = self._defined(negative, positive)
        (noun, labels), several = self.result_axis, positive.shape[1] > 1
        lacking: Any
        lacking, left_out = ~defined, averaged & defined.any(axis=1, keepdims=True)
        if several and self.task.kind == "multiclass" and self.task.ignored_class is not None:
            lacking[:, self.task.ignored_class] = False
        self.undefined(empty := (negative + positive).sum(axis=1) == 0)
        for reason, where in ("y_true has no positive", positive == 0), ("y_true has no negative", positive > 0):
            for part, leaves in (~left_out, False), (left_out, True):
                if (found := lacking & where & part & ~empty[:, None]).any():
                    which = (
                        f" for {noun} {listed([labels[i] for i in np.flatnonzero(found.any(axis=0)).tolist()])}"
                        * several
                    )
                    if leaves:
                        message = f"{type(self).__name__}'s average leaves out what is undefined: {reason}{which}."
                        warn(message, found.any(axis=1))
                    else:
                        self.undefined(found.any(axis=1), reason + which)
