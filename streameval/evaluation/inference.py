"""What the first rows put beyond doubt. Every later row is checked against it."""

from collections.abc import Sequence
from dataclasses import dataclass

from streameval.errors import InputError
from streameval.evaluation.recipe import PAIRS, Task
from streameval.tables.labels import as_label, in_order
from streameval.tables.names import folded
from streameval.tables.numbers import MISSING_NUMBERS, list_width, number_or_none
from streameval.tables.problems import listed
from streameval.tables.reader import Sample


@dataclass(frozen=True)
class Glimpse:
    """The distinct values in a column's first rows."""

    labels: frozenset[str]
    numbers: frozenset[float] | None  # None if the column holds words
    width: int | None  # of its lists

    @classmethod
    def of(cls, samples: Sequence[Sample], column: int) -> "Glimpse":
        values = [(value, sample.notation) for sample in samples for value in sample.columns[column]]
        width = next(filter(None, (list_width(value) for value, _ in values)), None)
        present = [(cell, label) for cell in values if not width and (label := as_label(cell[0])) is not None]
        numbers = [number_or_none(*cell) for cell, label in present if label not in MISSING_NUMBERS]
        found = [number for number in numbers if number is not None]
        # A stray word among numbers is a bad value, to be reported with its row, and not a class.
        numeric = 2 * len(found) >= len(numbers) and not any(label in ("true", "false") for _, label in present)
        return cls(frozenset(label for _, label in present), frozenset(found) if numeric else None, width)

    @property
    def fractions(self) -> bool:
        return any(not number.is_integer() for number in self.numbers or ())


def infer_task(truth: Glimpse, pred: Glimpse, file: str) -> tuple[Task, str]:
    """The task of one truth and one prediction column, and the reason for it."""
    labels, both = in_order(truth.labels), in_order(truth.labels | pred.labels)
    if pred.numbers is None:
        if len(both) <= 2 or own_pair(truth, pred):
            return "binary", f"the first rows have the labels {listed(labels)}"
        if truth.labels & pred.labels:
            return "multiclass", f"the labels are {listed(both)}"
        raise InputError(
            f"{file}: the truth holds {listed(labels)} and the predictions {listed(in_order(pred.labels))}, which have "
            "no label in common. If that is right, say --task multiclass."
        )
    if truth.fractions:
        return "regression", "the truth has fractions"
    # Whole predictions that take in the truth's labels and go beyond them may be classes, counts or scores.
    beyond = not pred.fractions and truth.labels <= pred.labels and not any(pred.labels <= pair for pair in PAIRS)
    usual = truth.numbers is None or any(truth.labels <= pair for pair in PAIRS)
    probabilities = all(0 <= number <= 1 for number in pred.numbers)
    if 0 < len(labels) <= 2 and (len(both) <= 2 or (not beyond and (usual or probabilities))):
        return "binary", f"the first rows have the labels {listed(labels)}"
    if truth.numbers is not None and len(truth.numbers) > 3 and pred.fractions and not probabilities:
        return "regression", "the truth has many values and the predictions have fractions"
    held = f"the truth holds {listed(labels)}" if labels else "the first rows have no truth"
    if len(labels) == 2:
        held += " (for a binary task, name the positive one with --pos-label)"
    raise InputError(f"{file}: the task is not beyond doubt: {held}. Say --task binary, multiclass or regression.")


def own_pair(truth: Glimpse, pred: Glimpse) -> frozenset[str]:
    """The predictions' two words, if they are not the truth's, as with True and False beside 1 and 0."""
    if pred.numbers is not None or not any(truth.labels <= pair for pair in PAIRS):
        return frozenset()
    return next((pair for pair in PAIRS if pred.labels <= pair and not truth.labels <= pair), frozenset())


def holds_labels(truth: Glimpse, pred: Glimpse, pos_label: str | None) -> bool:
    """Whether a binary task's prediction column holds labels and not scores."""
    if pred.numbers is None:
        return True
    labels = truth.labels | pred.labels | {pos_label or "1"}
    # With 1 as the positive of 0 and 1, labels are scores too, and a fraction further on needs no second thought.
    return bool(pred.labels) and not pred.fractions and len(labels) <= 2 and (labels != {"0", "1"} or pos_label == "0")


def spelled_as(label: str, known: frozenset[str]) -> str:
    """The one known label that differs from `label` in letter case at most, or else `label`."""
    alike = [other for other in known if folded(other) == folded(label)]
    return alike[0] if len(alike) == 1 else label


def _closest_reading(names: Sequence[str], wanted: set[str]) -> list[str]:
    """Columns are named after their classes, perhaps with a start and an end in common, as in p_cat and p_dog."""
    starts, ends = (range(_in_common([name[::way] for name in names]) + 1) for way in (1, -1))
    readings = ([as_label(name[start : len(name) - end]) or "" for name in names] for end in ends for start in starts)
    return max(readings, key=lambda classes: len(wanted.intersection(map(folded, classes))) * all(classes))


def paired_by_name(names: Sequence[str], classes: list[str]) -> list[str]:
    """The class of each column: the one that it is named after, or else the one listed in its place."""
    by_fold = {folded(label): label for label in classes}
    reading = _closest_reading(names, set(by_fold))
    named = [label if label in classes else by_fold.get(folded(label)) for label in reading]
    if set(named) == set(classes):
        return [label for label in named if label]
    for name, own, placed in zip(names, named, classes, strict=False):
        if own and own != placed and not own.isdigit():  # p1, p2, p3 may well be the classes 0, 1, 2
            raise InputError(f"--classes gives the column {name!r} the class {placed!r}. List them in --pred's order.")
    return classes


def classes_of_columns(names: Sequence[str], truth: Glimpse, file: str) -> list[str]:
    wanted = set(map(folded, truth.labels))
    best = _closest_reading(names, wanted)
    if wanted and wanted.isdisjoint(map(folded, best)):
        raise InputError(
            f"{file}: the columns {listed(names)} are not named after the labels {listed(in_order(truth.labels))}. "
            "List the class of each column, in order, with --classes."
        )
    return best


def _in_common(names: Sequence[str]) -> int:
    """The length of the start that the names share."""
    columns = enumerate(zip(*names, strict=False))
    return next((length for length, letters in columns if len(set(letters)) > 1), min(map(len, names)))
