"""From a block's columns to the arguments of `update`, and the recipe that the block calls for."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.aliases import Array, BoolArray
from streameval.evaluation.recipe import POSITIVES, Grade, Recipe
from streameval.evaluation.request import Plan, Request
from streameval.inputs.probabilities import SUM_TOLERANCE
from streameval.tables.columns import Block
from streameval.tables.names import folded
from streameval.tables.problems import Fault, listed, quoted

MAX_CLASSES = 100_000
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+(?:[eE]-\d+)?")


class Feeder:
    """Its methods raise `Fault` for the first row that does not fit the task."""

    def __init__(self, request: Request, plan: Plan) -> None:
        self._request, self._classes, self._plan = request, plan.score_classes, plan
        self._spellings = {folded(name): name for name in self._classes} | {name: name for name in self._classes}

    def arguments(self, block: Block, recipe: Recipe) -> tuple[Any, Any, Recipe]:
        """Truth and prediction, and the recipe that can take them."""
        truth, pred = self._request.truth, self._request.pred[0]
        if recipe.task == "regression":
            return _finite(block, truth), _finite(block, pred), recipe
        if self._classes:
            labels, scores = self._as_classes(block, truth), self._score_matrix(block)
            if recipe.task == "multiclass":
                return labels, scores, recipe.lowered(self._grade(scores, recipe))
            assert recipe.pair is not None
            positive = np.ascontiguousarray(scores[:, self._classes.index(recipe.pair[1])])
            if recipe.from_logits:  # a softmax of two is the sigmoid of their difference
                positive = positive - scores[:, self._classes.index(recipe.pair[0])]
            return _is_positive(labels, recipe), positive, recipe.lowered(self._grade(positive, recipe))
        if recipe.grade == "labels":
            return self._predicted_labels(block, recipe)
        recipe, scores = _with_labels(block, [truth], recipe), block.columns[pred].to_numpy()
        return _is_positive(block.columns[truth], recipe), scores, recipe.lowered(self._grade(scores, recipe))

    def _predicted_labels(self, block: Block, recipe: Recipe) -> tuple[Any, Any, Recipe]:
        truth, pred = self._request.truth, self._request.pred[0]
        columns = block.columns[truth], block.columns[pred]
        if self._plan.pred_pair:
            recipe = _with_labels(block, [truth], recipe)
            of_pred = _with_labels(block, [pred], Recipe("binary", classes=tuple(self._plan.pred_pair)))
        else:
            recipe = of_pred = _with_labels(block, [truth, pred], recipe, self._plan.fractions)
        if recipe.task == "multiclass":
            return *columns, recipe
        return _is_positive(columns[0], recipe), _is_positive(columns[1], of_pred), recipe

    def weights(self, block: Block) -> Array | None:
        if (name := self._request.weight) is None:
            return None
        values = _finite(block, name)
        _refuse(values < 0, values, "is negative, and a weight cannot be", name)
        return values

    def _grade(self, scores: Array, recipe: Recipe) -> Grade:
        if recipe.from_logits:
            top = scores if scores.ndim == 1 else scores.max(axis=1)
            _refuse(~np.isfinite(top), top, "is not a finite logit", ",".join(self._request.pred))
            return "probabilities"
        if scores.min() < 0 or scores.max() > 1:
            return "scores" if scores.ndim == 1 else "labels"
        # The margin leaves room for the library's own sum, which is taken in another order.
        if scores.ndim == 2 and abs(scores.sum(axis=1, dtype=np.float64) - 1).max() > SUM_TOLERANCE - 1e-12:
            return "scores"
        return "probabilities"

    def _as_classes(self, block: Block, name: str) -> Any:
        column = block.columns[name]
        labels = column.dictionary.to_pylist()
        known = [self._spellings.get(label) or self._spellings.get(folded(label), "") for label in labels]
        if not all(known) and (stray := np.array([not label for label in known])[column.indices.to_numpy()]).any():
            index = int(stray.argmax())
            advice = f"The scores are for {listed(self._classes)}; --classes names others"
            raise Fault(index, f"the label {quoted(column[index].as_py())} has no score. {advice}", name)
        return pa.DictionaryArray.from_arrays(column.indices, pa.array(known, pa.string()), safe=False)

    def _score_matrix(self, block: Block) -> Array:
        names, width = self._request.pred, len(self._classes)
        if len(names) > 1:
            return np.stack([block.columns[name].to_numpy() for name in names], axis=1)
        lists = block.columns[names[0]]
        lengths = lists.value_lengths().to_numpy()
        _refuse(lengths != width, lengths, f"scores are listed, and the first row has {width}", names[0])
        return np.asarray(lists.flatten().to_numpy().reshape(-1, width))


def _refuse(bad: BoolArray, values: Array, cause: str, column: str) -> None:
    if bad.any():
        raise Fault(int(bad.argmax()), f"{values[bad.argmax()]:g} {cause}", column)


def _finite(block: Block, name: str) -> Array:
    values: Array = block.columns[name].to_numpy()
    _refuse(np.isinf(values), values, "is not a finite number", name)
    return values


def _is_positive(column: Any, recipe: Recipe) -> Array:
    positives = POSITIVES if recipe.pos_label is None else (recipe.pos_label,)
    codes = column.indices.to_numpy()
    found = [code for code, label in enumerate(column.dictionary.to_pylist()) if label in positives]
    return np.asarray(codes == found[0] if len(found) == 1 else np.isin(codes, found))


def _with_labels(block: Block, names: list[str], recipe: Recipe, fractions: bool = False) -> Recipe:
    """The recipe with the block's labels. A dictionary can hold labels that no row has, and those do not count."""
    known, arrivals = set(recipe.classes), []
    for name in names:
        column = block.columns[name]
        if not known.issuperset(labels := column.dictionary.to_pylist()):
            codes, rows = (found.tolist() for found in np.unique(column.indices.to_numpy(), return_index=True))
            arrivals += [(row, name, labels[code]) for code, row in zip(codes, rows, strict=True)]
    for row, name, label in sorted(arrivals):
        if label in known:
            continue
        known.add(label)
        if recipe.task == "binary" and (problem := recipe.with_labels(known).label_problem()):
            hint = ", or --pred-holds scores" * (len(known) > 2 and name != names[0])
            raise Fault(row, problem + hint, name)
        if recipe.task == "multiclass" and not fractions and _FRACTION.fullmatch(label):
            raise Fault(row, f"{quoted(label)} is a fraction, and the first rows' classes are not. See --task", name)
        if len(known) > MAX_CLASSES:
            raise Fault(row, f"there are over {MAX_CLASSES:,} classes. Is this column an id or a number?", name)
    return recipe.with_labels(known)
