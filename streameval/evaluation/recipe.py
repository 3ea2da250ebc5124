"""What is evaluated, and the metrics that follow from it."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, get_args

import streameval as se
from streameval.tables.labels import in_order
from streameval.tables.problems import listed

Task = Literal["binary", "multiclass", "regression"]
#: What the predictions are good for, from least to most: a decision, a ranking, a probability.
Grade = Literal["labels", "scores", "probabilities"]
MAX_MATRIX_CLASSES = 1000
SPLIT_BINS = 4096

_DECIDED = (se.Accuracy, se.Precision, se.Recall, se.F1, se.BalancedAccuracy, se.MCC)
_PROBABILISTIC = (se.LogLoss, se.Brier, se.CalibrationError)
_REGRESSION = (se.MSE, se.RMSE, se.MAE, se.R2, se.MeanError, se.MaxError)
_FREE = ("classes", "grade", "threshold_given")


@dataclass(frozen=True)
class Recipe:
    task: Task
    grade: Grade = "probabilities"
    #: The classes of the score columns, in their order, or else the labels seen so far.
    classes: tuple[str, ...] = ()
    columns_are_classes: bool = False
    pos_label: str | None = None
    from_logits: bool = False
    threshold: float = 0.5
    threshold_given: bool = False
    max_bins: int | None = None
    exact: bool = False
    weighted: bool = False
    by: str | None = None
    every: str | None = None

    def metrics(self, split: bool = False) -> se.MetricSet:
        """Groups and periods come by the hundred, so a `split` has fewer bins and no multiclass matrix."""
        if self.task == "regression":
            return se.MetricSet([metric() for metric in _REGRESSION])
        multiclass = self.task == "multiclass"
        task: dict[str, Any] = {"from_logits": self.from_logits} | ({"classes": self.padded} if multiclass else {})
        members: list[Any] = []
        if multiclass or self.grade != "scores" or self.threshold_given:
            predictions: Any = "scores" if self.cuts_raw_scores else "auto"
            members += [metric(threshold=self.threshold, predictions=predictions, **task) for metric in _DECIDED]
        if self.grade != "labels":
            bins = self.max_bins
            if split and bins is None and not self.exact:
                bins = SPLIT_BINS if len(self.classes) <= 128 else 256
            ranked = [metric(max_bins=bins, exact=self.exact, **task) for metric in (se.AUROC, se.AveragePrecision)]
            members[4:4] = ranked
        if self.grade == "probabilities":
            members += [metric(**task) for metric in _PROBABILISTIC]
        if multiclass and not split and len(self.classes) <= MAX_MATRIX_CLASSES:
            members.append(se.ConfusionMatrix(**task))
        return se.MetricSet(members)

    @property
    def cuts_raw_scores(self) -> bool:
        """The default threshold is a probability. Only one that was given can be on the scale of other scores."""
        return self.task == "binary" and self.grade == "scores" and self.threshold_given

    @property
    def padded(self) -> tuple[str, ...]:
        """A metric needs two classes. No row has a blank label, so these stand in until two have been seen."""
        return (*self.classes, "", " ")[: max(len(self.classes), 2)]

    @property
    def pair(self) -> tuple[str, str] | None:
        """The names of a binary task's negative and positive class."""
        if self.task != "binary":
            return None
        positive = self.pos_label or next((label for label in self.classes if label in POSITIVES), "positive")
        return next((label for label in self.classes if label != positive), "negative"), positive

    def lowered(self, grade: Grade) -> "Recipe":
        return dataclasses.replace(self, grade=min(self.grade, grade, key=get_args(Grade).index))

    def with_labels(self, labels: set[str]) -> "Recipe":
        if labels <= set(self.classes):
            return self
        return dataclasses.replace(self, classes=tuple(in_order(labels.union(self.classes))))

    def joined(self, other: "Recipe") -> "Recipe":
        """The recipe that a single run over the rows of both would have ended with."""
        mine, theirs = dataclasses.asdict(self), dataclasses.asdict(other)
        for name in mine:
            if mine[name] != theirs[name] and (name not in _FREE or (name == "classes" and self.columns_are_classes)):
                raise se.MergeError(
                    f"{name} is {mine[name]!r} in one and {theirs[name]!r} in the other. Evaluate every part with the "
                    "same options, --task among them"
                )
        recipe = self.with_labels(set(other.classes)).lowered(other.grade)
        recipe = dataclasses.replace(recipe, threshold_given=self.threshold_given and other.threshold_given)
        if self.task == "binary" and (self.grade == "labels") != (other.grade == "labels"):
            raise se.MergeError("one holds predicted labels and the other scores. See --pred-holds")
        if problem := recipe.label_problem():
            raise se.MergeError(problem)
        return recipe

    def label_problem(self) -> str | None:
        """Why the labels seen so far do not make a binary task with a known positive class."""
        if self.task != "binary" or len(self.classes) < 2:
            return None
        if len(self.classes) > 2:
            return (
                f"a binary task has two labels, but there are {listed(self.classes)}. Correct the stray one, or say "
                "--task multiclass or --task regression"
            )
        if self.pos_label in self.classes or (self.pos_label is None and frozenset(self.classes) in PAIRS):
            return None
        given = "" if self.pos_label is None else f", and neither is {self.pos_label!r}"
        return f"the labels are {' and '.join(map(repr, self.classes))}{given}. Name the positive one with --pos-label"


PAIRS = {frozenset(pair) for pair in (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"))}
POSITIVES = ("1", "true", "yes")
METRIC_NAMES = [*Recipe("binary").metrics(), *Recipe("regression").metrics()]
