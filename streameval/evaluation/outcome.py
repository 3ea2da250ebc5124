"""What only all the rows together show to be wrong with an evaluation."""

import re
from collections import Counter
from collections.abc import Sequence

from streameval.errors import InputError
from streameval.evaluation.recipe import PAIRS
from streameval.evaluation.request import Plan, Request
from streameval.evaluation.result import Evaluation
from streameval.tables.labels import in_order
from streameval.tables.problems import listed, quoted

_SURELY_SEVERAL = re.compile(r"""[^|]+\|[^|].*|\[.*[,'"].*\]|[({]['"].*[)}]|\d+( \d\d?)+""")


def check_outcome(result: Evaluation, request: Request, plan: Plan, files: str) -> None:
    if not result.count:
        raise InputError(f"{files}: no row is left. Each of the {result.omitted:,} has a missing value.")
    recipe = result.recipe
    assert recipe is not None
    if recipe.task == "binary" and not recipe.pos_label and not any(pair.issuperset(recipe.classes) for pair in PAIRS):
        raise InputError(
            f"{files}: the only label is {listed(recipe.classes)}. Name the positive one with --pos-label."
        )
    if recipe.task != "multiclass" or recipe.columns_are_classes or request.pred_holds == "labels":
        return
    if label := _several_in_one(recipe.classes):
        raise InputError(
            f"{files}: {quoted(label)} looks like several labels, and this command takes one to a row. Evaluate "
            "multilabel data in Python, or, if it is the name of one class, say --pred-holds labels."
        )
    truth, pred = plan.glimpses
    numbered = (truth.numbers is None) != (pred.numbers is None)
    # A few rows among many classes can all be wrong by chance. Labels that recur and never meet are no chance.
    recurring = min(len(truth.labels), len(pred.labels)) > 1 and result.count >= len(recipe.classes)
    if (
        (numbered or recurring)
        and truth.labels.isdisjoint(pred.labels)
        and not result.metrics["accuracy"].compute() > 0
    ):
        what = "the names and the numbers of the classes" if numbered else "two sets of names for the classes"
        raise InputError(
            f"{files}: the truth holds {listed(in_order(truth.labels))} and the predictions "
            f"{listed(in_order(pred.labels))}, which look like {what}. Write both with the same labels, or, if every "
            "prediction is in fact wrong, say --pred-holds labels."
        )


def _several_in_one(labels: Sequence[str]) -> str | None:
    """A name can hold a comma, so commas and the like count only between parts that are found in other labels."""
    parts = {label: set(re.split(r"\s*[,;+]\s*", label)) for label in labels}
    uses = Counter(part for found in parts.values() for part in found)
    for label, found in parts.items():
        joined = len(found) > 1 and any(part in parts for part in found) and all(uses[part] > 1 for part in found)
        if joined or _SURELY_SEVERAL.fullmatch(label):
            return label
    return None
