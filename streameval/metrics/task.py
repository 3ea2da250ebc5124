"""The options that say what a classification task is, shared by every classification metric."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, Literal, TypedDict

from streameval.aliases import Averaged, NanPolicy, TypeVar
from streameval.core.metric import Metric
from streameval.errors import InputError
from streameval.inputs import options as check
from streameval.inputs.binary import Binary, Multilabel
from streameval.inputs.labels import Task
from streameval.inputs.multiclass import Multiclass, Summary, Wants
from streameval.inputs.thresholds import RawThreshold
from streameval.statistics.base import Spec
from streameval.statistics.counts import BinaryConfusion, ClassConfusion, LabelConfusion

R = TypeVar("R")
A = TypeVar("A", bound=Averaged | None, default=Averaged, covariant=True)
Predictions = Literal["auto", "labels", "scores"]

THRESHOLD_HELP = "A score above it is positive. From 0 to 1 it is a probability, and otherwise on the scores' scale."
AVERAGE_HELP = (
    'How classes are combined: "macro", "micro", "weighted", or None for an array. By default a binary task gives the '
    "positive class's value, and others the macro average."
)


class LabelOptions(TypedDict, total=False):
    pos_label: Any
    neg_label: Any
    from_logits: bool
    predictions: Predictions
    ignore_index: Any
    class_axis: int | None
    nan_policy: NanPolicy


class TaskOptions(LabelOptions, total=False):
    num_classes: int | None
    classes: Iterable[Any] | None
    num_labels: int | None


class DecisionOptions(TaskOptions, total=False):
    threshold: float


class Classification(Metric[R]):
    """The task is binary unless `num_classes` or `classes` makes it multiclass, or `num_labels` multilabel."""

    option_help = {
        "num_classes": "Makes the task multiclass, with the labels 0, 1, 2 and so on.",
        "classes": "Makes the task multiclass, with these labels, in the order of the score columns.",
        "num_labels": "Makes the task multilabel, with this many columns of 0 and 1.",
        "pos_label": "The positive label of a binary task, if that is not 1 or True.",
        "neg_label": "The negative label beside it.",
        "from_logits": "Declares that the scores are logits.",
        "predictions": 'Whether y_pred holds "labels" or "scores", where its values cannot tell. Scores may be raw.',
        "ignore_index": "Rows with this truth are dropped, and that class is left out of averages.",
        "class_axis": "The axis that holds the class scores, if the shapes do not say.",
    }

    def __init__(
        self,
        *,
        num_classes: int | None = None,
        classes: Iterable[Any] | None = None,
        num_labels: int | None = None,
        pos_label: Any = None,
        neg_label: Any = None,
        from_logits: bool = False,
        predictions: Predictions = "auto",
        ignore_index: Any = None,
        class_axis: int | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        labels = num_classes, classes, num_labels, pos_label, neg_label
        task = Task.of(*labels, ignore_index, class_axis, from_logits, predictions)
        self.predictions = task.predictions
        self.task, self._omit = task, check.omits(nan_policy)
        self.result_axis = ("label" if task.kind == "multilabel" else "class", task.classes)
        listed = task.kind == "multiclass" and not isinstance(task.classes, range)
        self.classes = task.classes if listed else None
        self.num_classes = len(task.classes) if task.kind == "multiclass" and not listed else None
        self.num_labels = len(task.classes) if task.kind == "multilabel" else None
        self.neg_label = task.classes[0] if task.named else None
        self.pos_label = task.classes[1] if task.named else None
        self.from_logits, self.ignore_index, self.class_axis = task.from_logits, task.ignore, task.class_axis

    def _per_label(self, wants: Any, threshold: float = 0.5) -> Binary:
        reader = Multilabel if self.task.kind == "multilabel" else Binary
        return reader(omit=self._omit, task=self.task, wants=wants, threshold=threshold)

    def _per_row(self, wants: Wants = "order", summary: Summary | None = None) -> Multiclass:
        return Multiclass(omit=self._omit, task=self.task, wants=wants, summary=summary)

    def _averaging(self, average: str | None) -> str | None:
        """`average`, with "auto" resolved: the positive class for a binary task, otherwise "macro"."""
        binary = self.task.kind == "binary"
        check.choice("average", average, ("macro", "micro", "weighted", None, "auto", *["binary"] * binary))
        if average == "binary" or (average == "auto" and binary):
            return "auto"
        return "macro" if average == "auto" else average

    def _no_columns(self, average: str | None) -> str | None:
        """An average in a binary task is over the two classes, but scikit-learn's of a matrix is over its columns."""
        if self.task.kind != "binary" or average in ("auto", "binary"):
            return None
        return f"For average={average!r} over its columns give num_labels={{columns}}. Otherwise flatten both."

    def _confusion(self, threshold: float) -> Spec[Any]:
        """The counts of predicted classes. Infinite thresholds, which `BestThreshold` can give, flag none or all."""
        infinite = threshold in (-math.inf, math.inf)
        self.threshold = float(threshold) if infinite else check.number("threshold", threshold, -math.inf)
        if isinstance(threshold, RawThreshold) and self.task.kind != "multiclass":
            if self.from_logits:
                raise InputError("This threshold was found on the scores as they are, so leave out from_logits=True.")
            self.task, self.predictions = dataclasses.replace(self.task, predictions="scores"), "scores"
        if self.task.kind != "multiclass":
            reader = self._per_label("decision", self.threshold)
            if self.task.kind == "multilabel":
                return Spec(reader, LabelConfusion, (len(self.task.classes),))
            return Spec(reader, BinaryConfusion, (reader.domain, self.threshold, self.from_logits))
        if threshold != 0.5:
            raise InputError("A multiclass prediction is the class with the highest score, so threshold has no use.")
        return Spec(self._per_row(), ClassConfusion, (len(self.task.classes),))
