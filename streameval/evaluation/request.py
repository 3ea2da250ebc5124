"""The options of an evaluation, checked, and the recipe that they make together with a file's first rows."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from streameval.errors import InputError
from streameval.evaluation import inference
from streameval.evaluation.periods import Every
from streameval.evaluation.recipe import PAIRS, POSITIVES, Recipe, Task
from streameval.inputs.options import choice
from streameval.tables.labels import as_label, in_order
from streameval.tables.problems import listed
from streameval.tables.reader import Sample
from streameval.tables.table import Kind


@dataclass(frozen=True)
class Request:
    truth: str
    pred: Sequence[str]
    task: Task | None
    pos_label: str | None
    classes: Sequence[str] | None
    pred_holds: str | None
    from_logits: bool
    threshold: float | None
    weight: str | None
    by: str | None
    time: str | None
    every: Every | None
    max_bins: int | None
    exact: bool

    def __post_init__(self) -> None:
        choice("--task", self.task, (None, *get_args(Task)))
        choice("--pred-holds", self.pred_holds, (None, "labels", "scores"))
        if (self.time is None) != (self.every is None):
            raise InputError("--time and --every go together, as in --time timestamp --every 1d.")
        used = [self.truth, *self.pred, *filter(None, (self.weight, self.time))]
        if self.by is not None and self.by != self.truth:
            used.append(self.by)
        if not self.pred or not all(name.strip() for name in used):
            raise InputError("A column's name is blank.")
        if len(set(used)) < len(used):
            twice = next(name for name in used if used.count(name) > 1)
            raise InputError(f"The column {twice!r} is named twice. Each column can play one part.")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([self.truth, *self.pred, *filter(None, (self.weight, self.by, self.time))]))

    def kinds(self, recipe: Recipe, lists: bool) -> dict[str, Kind]:
        labels = recipe.task != "regression" and recipe.grade == "labels" and not recipe.columns_are_classes
        kinds: dict[str | None, Kind] = {self.weight: "number", self.by: "text", self.time: "time"}
        kinds |= dict.fromkeys(self.pred, "label" if labels else "scores" if lists else "number")
        kinds[self.truth] = "number" if recipe.task == "regression" else "label"
        if self.by == self.truth and recipe.task == "regression":
            raise InputError("A regression's truth is a number, so it cannot also be the group.")
        return {name: kinds[name] for name in self.columns}


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    kinds: dict[str, Kind]
    #: The class of each score in a row, where a row has several.
    score_classes: tuple[str, ...]
    #: Whether the first rows' classes look like fractions, as the code 401.9 does.
    fractions: bool
    #: The words of binary predictions that are spelled otherwise than the truth.
    pred_pair: frozenset[str]
    notes: list[str]
    #: The first rows' truth and predictions.
    glimpses: tuple[inference.Glimpse, inference.Glimpse]


def plan(request: Request, samples: Sequence[Sample]) -> Plan:
    truth, pred = (inference.Glimpse.of(samples, column) for column in (0, 1))
    file, notes = samples[0].file, []
    width = len(request.pred) if len(request.pred) > 1 else pred.width
    task = request.task or ("binary" if request.pos_label else None)
    if task is None:
        if width and width > 1:
            task, reason = "multiclass", f"each row has {width} scores"
        elif request.from_logits:
            task, reason = "binary", "each row has one logit"
        else:
            task, reason = inference.infer_task(truth, pred, file)
        notes.append(f"The task is taken to be {task}: {reason}. --task sets another.")

    classes = _score_classes(request, task, width, truth, file)
    if request.classes is not None and classes and list(classes) != list(map(as_label, request.classes)):
        notes.append(f"The score columns are paired with --classes by name: they are for {listed(classes)}.")
    pos_label = request.pos_label and inference.spelled_as(request.pos_label, truth.labels | frozenset(classes))
    if task == "regression" or classes:
        labels = False
    elif task == "binary" and request.pred_holds is None:
        labels = not request.from_logits and inference.holds_labels(truth, pred, pos_label)
        usual = pos_label in (None, *POSITIVES) and any(truth.labels <= pair for pair in PAIRS)
        codes = pred.labels and pred.labels <= {"0", "1"} and not request.from_logits
        if codes and not usual and (not labels or truth.numbers is None):
            raise InputError(
                f"{file}: the truth holds {listed(in_order(truth.labels))}, and the predictions, "
                f"{listed(in_order(pred.labels))}, look like the numbers of classes. Write both with the same labels, "
                "or, if 1 stands for the class that --pos-label names, say --pred-holds scores."
            )
        if not labels and pred.labels == {"0", "1"}:
            notes.append("The first predictions are all 0 or 1. Ranking and calibration say more of scores.")
    else:
        labels = request.pred_holds != "scores"
    if task == "multiclass" and not classes and (pred.fractions > truth.fractions or not labels):
        raise InputError(f"{file}: a multiclass task needs a column of labels, or one score for each class, in --pred.")
    _refuse_unused(request, task, labels, bool(classes))

    recipe = Recipe(
        task,
        "labels" if labels else "probabilities",
        classes,
        columns_are_classes=task == "multiclass" and bool(classes),
        pos_label=pos_label,
        from_logits=request.from_logits,
        threshold=0.5 if request.threshold is None else request.threshold,
        threshold_given=request.threshold is not None,
        max_bins=request.max_bins,
        exact=request.exact,
        weighted=request.weight is not None,
        by=request.by and request.by.strip().casefold(),
        every=request.every.name if request.every else None,
    )
    if classes and task == "binary":
        if problem := recipe.label_problem():
            raise InputError(f"{file}: {problem}.")
        recipe = dataclasses.replace(recipe, classes=()).with_labels(set(classes))
    pair = inference.own_pair(truth, pred) if task == "binary" and pos_label in (None, *POSITIVES) else frozenset()
    return Plan(
        recipe,
        request.kinds(recipe, lists=pred.width is not None),
        classes,
        truth.fractions,
        pair,
        notes,
        (truth, pred),
    )


def _score_classes(
    request: Request, task: Task, width: int | None, truth: inference.Glimpse, file: str
) -> tuple[str, ...]:
    if width is None:
        return ()
    if width < 2 or task == "regression" or (task == "binary" and width > 2):
        raise InputError(f"{file}: a {task} task cannot use {width} predictions for each row. See --pred.")
    if request.classes is not None:
        classes = [as_label(name) or "" for name in request.classes]
        if len(request.pred) == len(classes):
            classes = inference.paired_by_name(request.pred, classes)
    elif len(request.pred) > 1:
        classes = inference.classes_of_columns(request.pred, truth, file)
    else:
        classes = list(map(str, range(width)))
    if len(classes) != width or len(set(classes) - {""}) != width:
        raise InputError(
            f"Each row has {width} scores, so --classes needs {width} different names, not {listed(classes)}."
        )
    return tuple(classes)


def _refuse_unused(request: Request, task: Task, labels: bool, several: bool) -> None:
    scores = task != "regression" and not labels
    unused = {
        "--pos-label": request.pos_label is not None and task != "binary",
        "--from-logits": request.from_logits and not scores,
        "--threshold": request.threshold not in (None, 0.5) and not (scores and task == "binary"),
        "--classes": request.classes is not None and not several,
        "--pred-holds": request.pred_holds is not None
        and (task == "regression" or (request.pred_holds == "labels") != labels),
    }
    for option in (option for option, given in unused.items() if given):
        raise InputError(f"{option} has no use in a {task} task{' with predicted labels' * labels}.")
