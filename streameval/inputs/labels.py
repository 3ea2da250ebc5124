"""What a classification task is: its kind, its classes and how labels map to class numbers."""

import functools
import math
import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from streameval.aliases import Array, BoolArray
from streameval.errors import InputError
from streameval.inputs import options
from streameval.inputs.containers import Column
from streameval.inputs.domains import Domain
from streameval.inputs.rows import Field

MAX_CLASSES = 1 << 22


def label(name: str, value: Any) -> Any:
    """A label as a plain Python value."""
    if hasattr(value, "item") and getattr(value, "ndim", 0) == 0:
        value = value.item()
    if value is None or not isinstance(value, Hashable) or value != value:
        raise InputError(f"{name} cannot hold {value!r}. Use numbers or strings as labels.")
    return value


@dataclass(frozen=True)
class Task:
    kind: Literal["binary", "multiclass", "multilabel"]
    classes: Sequence[Any]  # (negative, positive), the classes in column order, or the label columns
    named: bool = False  # pos_label was given
    ignore: Any = None
    class_axis: int | None = None
    from_logits: bool = False
    predictions: str = "auto"

    @classmethod
    def of(
        cls,
        num_classes: int | None,
        classes: Iterable[Any] | None,
        num_labels: int | None,
        pos_label: Any,
        neg_label: Any,
        ignore_index: Any,
        class_axis: int | None,
        from_logits: bool,
        predictions: str = "auto",
    ) -> "Task":
        binary = pos_label is not None or neg_label is not None
        multiclass = num_classes is not None or classes is not None
        if binary + multiclass + (num_labels is not None) > 1:
            raise InputError(
                "The options name more than one task. Give pos_label and neg_label (binary), "
                "num_classes or classes (multiclass), or num_labels (multilabel)."
            )
        ignore = None if ignore_index is None else label("ignore_index", ignore_index)
        axis = None if class_axis is None else options.whole("class_axis", class_axis, -32, 31)
        logits = options.flag("from_logits", from_logits)
        options.choice("predictions", predictions, ("auto", "labels", "scores"))
        if predictions == "labels" and logits:
            raise InputError('predictions="labels" and from_logits=True contradict each other.')
        if multiclass:  # the shapes say which they are
            return cls("multiclass", _classes(num_classes, classes), False, ignore, axis, logits)
        if num_labels is not None:
            columns = range(options.whole("num_labels", num_labels, 1, MAX_CLASSES))
            return cls("multilabel", columns, False, ignore, axis, logits, predictions)
        pair = _pair(neg_label, pos_label) if binary else range(2)
        return cls("binary", pair, binary, ignore, axis, logits, predictions)

    @functools.cached_property
    def numbering(self) -> "Numbering":
        return Numbering(range(2) if self.kind == "multilabel" else self.classes)

    @functools.cached_property
    def ignored_class(self) -> int | None:
        """The number of the class that `ignore_index` names, if it names one."""
        labels = self.numbering.labels
        return labels.index(self.ignore) if self.ignore is not None and self.ignore in labels else None

    def ignored(self, column: Column) -> BoolArray | None:
        """Which of the column's values are `ignore_index`, flat."""
        if self.ignore is None:
            return None
        if column.categories is not None:
            found = np.array([category is not None and category == self.ignore for category in column.categories])
            flags = found[column.values]
        elif isinstance(self.ignore, numbers.Real):
            flags = column.values == self.ignore
        else:
            return None
        return np.ravel(flags if column.missing is None else flags & ~column.missing)

    def field(self, column: Column, hint: str = "") -> Field:
        """The column's labels as class numbers."""
        numbering = self.numbering
        return Field(column, numbering.encode(column), numbering.domain, self._advice + hint)

    def meaning(self) -> str:
        plain = self.kind == "multilabel" or self.numbering.identity
        classes = f"{len(self.classes)} labels" if plain else f"the labels {list(self.classes)}"
        return f"{self.kind} with {classes}{' and logits' * self.from_logits}"

    def labels_of(self, numbers: Array) -> Array:
        labels = self.numbering.labels
        return numbers if isinstance(labels, range) else np.array(labels, object)[numbers]

    def stand_in(self, name: str, shape: tuple[int, ...]) -> Column:
        """A column of one label that is not ignored."""
        return Column(name, np.zeros(shape, int), categories=[self.numbering.labels[int(self.ignored_class == 0)]])

    @functools.cached_property
    def _advice(self) -> str:
        if self.kind == "multilabel":
            return "Multilabel truth is 0 or 1"
        if self.kind == "binary" and not self.named:
            return "Binary labels are 0 and 1. Name others with pos_label= and neg_label=, or give num_classes="
        if isinstance(self.classes, range):
            return f"Labels are whole numbers from 0 to {len(self.classes) - 1}. Name others with classes="
        more = ", ..." if len(self.classes) > 8 else ""
        return f"The labels are {', '.join(map(repr, self.classes[:8]))}{more}"


def _pair(neg_label: Any, pos_label: Any) -> Sequence[Any]:
    if pos_label is None:
        raise InputError("neg_label needs pos_label beside it.")
    positive = label("pos_label", pos_label)
    if neg_label is None and positive not in (0, 1):
        raise InputError(f"pos_label={positive!r} needs neg_label beside it, so that a stray label can be refused.")
    negative = type(positive)(not positive) if neg_label is None else label("neg_label", neg_label)
    if negative == positive:
        raise InputError(f"pos_label and neg_label are both {positive!r}.")
    return negative, positive


def _classes(count: int | None, classes: Iterable[Any] | None) -> Sequence[Any]:
    if classes is None:
        return range(options.whole("num_classes", count, 2, MAX_CLASSES))
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        raise InputError(f"classes must list the labels in column order, not be a {type(classes).__name__}.")
    names = tuple(label("classes", name) for name in classes)
    options.whole("The number of classes", len(names), 2, MAX_CLASSES)
    if len(set(names)) < len(names):
        raise InputError(f"classes lists {Counter(names).most_common(1)[0][0]!r} twice.")
    if count is not None and count != len(names):
        raise InputError(f"num_classes={count}, but classes lists {len(names)}.")
    return range(len(names)) if all(type(name) is int and name == i for i, name in enumerate(names)) else names


class Numbering:
    """Maps labels to 0, 1, 2, ...; an unknown label to something else, and a missing one to NaN."""

    def __init__(self, labels: Sequence[Any]) -> None:
        self.labels = labels
        self.domain = Domain(0.0, len(labels) - 1.0, whole=True)
        self.identity = isinstance(labels, range) or all(name == i for i, name in enumerate(labels))
        self._numbers = {} if self.identity else {name: i for i, name in enumerate(labels)}
        numeric: list[Any] = sorted((name, i) for name, i in self._numbers.items() if isinstance(name, numbers.Real))
        self._sorted = np.array([name for name, _ in numeric] or [math.nan])
        self._order = np.array([i for _, i in numeric] or [-1])

    def encode(self, column: Column) -> Array:
        values, missing = column.values.ravel(), None if column.missing is None else column.missing.ravel()
        if column.categories is not None:
            codes = np.array([self._number(category) for category in column.categories])[values]
        elif self.identity:
            return column.numbers()
        else:
            places = np.searchsorted(self._sorted[:-1], values)
            codes = np.where(self._sorted[places] == values, self._order[places], -1)
            if values.dtype.kind == "f" and np.isnan(values).any():
                codes = np.where(np.isnan(values), np.nan, codes)
        return codes if missing is None else np.where(missing, np.nan, codes)

    def _number(self, name: Any) -> int:
        if self.identity:
            return int(float(name)) if isinstance(name, numbers.Real) and name in self.labels else -1
        return self._numbers.get(name, -1)
