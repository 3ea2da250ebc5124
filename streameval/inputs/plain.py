"""Plain batches: arrays that a reader has declared it would take as they are, so that they need not go through it.

Nothing here raises or decides a result. Whatever it turns down goes through the reader, which alone raises errors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, Data, FloatArray
from streameval.errors import InputError
from streameval.inputs.containers import library_of, to_column
from streameval.inputs.domains import NOT_NEGATIVE, Domain, all_inside
from streameval.jit import DTYPES, Kernel, helper
from streameval.locks import once

NOT_PLAIN = np.empty((0, 0, 0), dtype=object)

Arrays = tuple[Array, Array, Array | None]

# A `Plain` as numbers, for `is_plain`.
_TRUTH, _PRED, _ADDS_UP, _LOGITS, RULE_SIZE = 0, 3, 6, 7, 8
_HEAVIEST = NOT_NEGATIVE.high


@dataclass(frozen=True, kw_only=True)
class Plain:
    """Batches of one shape, with values inside these domains. They are two vectors unless `width` says otherwise."""

    truth: Domain
    pred: Domain
    any_shape: bool = False  # arrays of one shape can only mean that each element is a row
    width: int = 0  # the columns of `y_pred`
    wide_truth: bool = False  # `y_true` has them too
    adds_up: float = 0.0  # unless 0, how close to 1 each row of `y_pred` must add up
    logits: bool = False  # the first row must not look like probabilities
    to_vector: Callable[[Array], Array] | None = None  # all that the reader wants of the columns

    def __and__(self, other: "Plain") -> "Plain":
        return Plain(
            truth=self.truth & other.truth,
            pred=self.pred & other.pred,
            any_shape=self.any_shape and other.any_shape,
            width=self.width,
            wide_truth=self.wide_truth,
            adds_up=max(self.adds_up, other.adds_up),
            logits=self.logits or other.logits,
            to_vector=self.to_vector if self.to_vector is other.to_vector else None,
        )

    def fits(self, truth: Array, pred: Array) -> bool:
        """Whether arrays have this form's columns."""
        shapes = pred.shape[1:] == (self.width,) and truth.shape == pred.shape[: 1 + self.wide_truth]
        return shapes and pred.dtype.kind == "f" and pred.dtype in DTYPES

    @once
    def rule(self) -> FloatArray:
        ends = [(domain.low, domain.high, domain.whole) for domain in (self.truth, self.pred)]
        return np.array([*ends[0], *ends[1], self.adds_up, self.logits], np.float64)


@helper
def is_plain(truth: Array, pred: Array, weight: Any, rule: FloatArray) -> bool:
    """Whether contiguous arrays with the same number of rows keep to a `Plain.rule`."""
    y, p, width = truth.reshape(truth.size), pred.reshape(pred.size), pred.shape[-1]
    if not all_inside(y, rule[_TRUTH], rule[_TRUTH + 1], rule[_TRUTH + 2] > 0):
        return False
    if not all_inside(p, rule[_PRED], rule[_PRED + 1], rule[_PRED + 2] > 0):
        return False
    if pred.ndim > 1:
        if rule[_LOGITS] and all_inside(p[:width], -0.02, 1.02, False):
            return False
        for i in range(len(pred) if rule[_ADDS_UP] else 0):
            total = 0.0
            for c in range(width):
                total += p[np.uint64(i * width + c)]
            if not abs(total - 1.0) <= rule[_ADDS_UP]:
                return False
    if weight is not None:
        return len(weight) == len(truth) and all_inside(weight, 0.0, _HEAVIEST, False)
    return True


@Kernel
def check_plain(truth: Array, pred: Array, weight: Any, rule: FloatArray) -> int:
    return 1 if is_plain(truth, pred, weight, rule) else -1


def _scalar(value: Any) -> Array:
    return np.array((value,))


def _tensor(tensor: Any) -> Array:
    try:
        values: Array = (tensor.detach() if tensor.requires_grad else tensor).numpy()
    except (TypeError, RuntimeError):  # on an accelerator, where it may be reduced first, or of a dtype NumPy lacks
        return NOT_PLAIN
    return values


def _container(data: Data) -> Array:
    try:
        column = to_column(data, "")
    except InputError:
        return NOT_PLAIN
    plain = column.missing is None and column.hidden is None and column.categories is None and not column.names
    return column.values if plain else NOT_PLAIN


class _Views(dict[type, Callable[[Any], Any]]):
    """For each type, the cheapest way to see a value as a NumPy array."""

    def __missing__(self, kind: type) -> Callable[[Any], Array]:
        if issubclass(kind, int | float | np.number | np.bool_):
            self[kind] = _scalar
        elif library_of(kind) == "torch":
            self[kind] = _tensor
        elif library_of(kind).startswith("jax"):
            self[kind] = lambda array: NOT_PLAIN if array.ndim > 1 else _container(array)
        else:
            self[kind] = _container
        return self[kind]


VIEWS = _Views({np.ndarray: lambda array: array})


def selected(truth: Array, pred: Array, weight: Array | None, mask: Data) -> Arrays | None:
    """The kept rows and their weights, if the mask and the weights are vectors with one entry for each row."""
    rows = truth.shape[:1]
    if weight is not None:
        if weight.shape != rows or weight.dtype not in DTYPES:
            return None
        weight = weight.ravel()
    if mask is not None:
        mask = VIEWS[type(mask)](mask)
        if mask.shape != rows or mask.dtype != bool:
            return None
        (kept,) = mask.nonzero()
        truth, pred, weight = truth.take(kept, 0), pred.take(kept, 0), None if weight is None else weight.take(kept)
    return truth, pred, weight
