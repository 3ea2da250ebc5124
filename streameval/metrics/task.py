"""The options that say what a classification task is, shared by every classification metric."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, TypedDict, TypeVar

from streameval.core.metric import Metric
from streameval.errors import InputError
from streameval.inputs import options as check
from streameval.inputs.binary import Binary, Multilabel
from streameval.inputs.labels import Task
from streameval.inputs.multiclass import Multiclass, Wants
from streameval.inputs.thresholds import RawThreshold

R = TypeVar("R")


class TaskOptions(TypedDict, total=False):
    num_classes: int | None
    classes: Iterable[Any] | None
    num_labels: int | None
    pos_label: Any
    neg_label: Any
    from_logits: bool
    predictions: str
    ignore_index: Any
    class_axis: int | None
    nan_policy: str


class DecisionOptions(TaskOptions, total=False):
    threshold: float


class Classification(Metric[R]):
    """The task is binary unless `num_classes` or `classes` makes it multiclass, or `num_labels` multilabel.

    Binary labels are 0 and 1 or booleans; `pos_label` and `neg_label` name others. `from_logits` declares logits.
    `ignore_index` drops rows by their truth. `class_axis` says where the class scores lie if the shapes do not.
    """

    def __init__(
        self,
        *,
        num_classes: int | None = None,
        classes: Iterable[Any] | None = None,
        num_labels: int | None = None,
        pos_label: Any = None,
        neg_label: Any = None,
        from_logits: bool = False,
        predictions: str = "auto",
        ignore_index: Any = None,
        class_axis: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        labels = num_classes, classes, num_labels, pos_label, neg_label
        task = Task.of(*labels, ignore_index, class_axis, from_logits, predictions)
        self.predictions = task.predictions
        self._task, self._omit = task, check.omits(nan_policy)
        self._axis = ("label" if task.kind == "multilabel" else "class", task.classes)
        listed = task.kind == "multiclass" and not isinstance(task.classes, range)
        self.classes = task.classes if listed else None
        self.num_classes = len(task.classes) if task.kind == "multiclass" and not listed else None
        self.num_labels = len(task.classes) if task.kind == "multilabel" else None
        self.neg_label = task.classes[0] if task.named else None
        self.pos_label = task.classes[1] if task.named else None
        self.from_logits, self.ignore_index, self.class_axis = task.from_logits, task.ignore, task.class_axis

    def _per_label(self, wants: Any, threshold: float = 0.5) -> Binary:
        reader = Multilabel if self._task.kind == "multilabel" else Binary
        return reader(omit=self._omit, task=self._task, wants=wants, threshold=threshold)

    def _per_row(self, wants: Wants, k: int = 1) -> Multiclass:
        return Multiclass(omit=self._omit, task=self._task, wants=wants, k=k)

    def _averaging(self, average: str | None) -> str | None:
        """`average`, with "auto" resolved: the positive class for a binary task, otherwise "macro"."""
        binary = self._task.kind == "binary"
        check.choice("average", average, ("macro", "micro", "weighted", None, "auto", *["binary"] * binary))
        if average == "binary" or (average == "auto" and binary):
            return "auto"
        return "macro" if average == "auto" else average

    def _no_columns(self, average: str | None) -> str | None:
        """An average in a binary task is over the two classes, but scikit-learn's of a matrix is over its columns."""
        if self._task.kind != "binary" or average in ("auto", "binary"):
            return None
        return f"For average={average!r} over its columns give num_labels={{columns}}. Otherwise flatten both."

    def _decisions(self, threshold: float) -> Binary | Multiclass:
        """The reader for predicted classes. Infinite thresholds, which `BestThreshold` can give, flag none or all."""
        infinite = threshold in (-math.inf, math.inf)
        self.threshold = float(threshold) if infinite else check.number("threshold", threshold, -math.inf)
        if isinstance(threshold, RawThreshold) and self._task.kind != "multiclass":
            if self.from_logits:
                raise InputError("This threshold was found on the scores as they are, so leave out from_logits=True.")
            self._task, self.predictions = dataclasses.replace(self._task, predictions="scores"), "scores"
        if self._task.kind != "multiclass":
            return self._per_label("decision", self.threshold)
        if threshold != 0.5:
            raise InputError("A multiclass prediction is the class with the highest score, so threshold has no use.")
        return self._per_row("label")
