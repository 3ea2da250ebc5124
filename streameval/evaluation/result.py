"""The result of evaluating files: overall, by group and by period."""

import dataclasses
import hashlib
import os
import secrets
from collections import Counter
from collections.abc import Iterable
from typing import Any

import streameval as se
from streameval.core.accumulator import from_tree
from streameval.core.engine import Engine
from streameval.evaluation.recipe import Recipe
from streameval.evaluation.reshape import reshaped
from streameval.storage import container, files
from streameval.tables.labels import lookalikes
from streameval.tables.problems import listed
from streameval.tables.table import not_data_notes


@dataclasses.dataclass
class Evaluation:
    """`metrics` is a `MetricSet`. `groups` and `periods` are `Grouped`s with text keys, or None.

    `notes` says what was taken from the data, and what was left out. `passed_over` counts the rows that were not data.
    """

    metrics: Any
    groups: Any = None
    periods: Any = None
    omitted: int = 0
    recipe: Recipe | None = None  # a state saved from Python has none
    runs: frozenset[str] = frozenset()  # what went into it, so that nothing goes in twice
    passed_over: Counter[str] = dataclasses.field(default_factory=Counter)
    task_notes: list[str] = dataclasses.field(default_factory=list)  # on one run's first rows, so not saved or merged
    file_notes: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def start(cls, recipe: Recipe) -> "Evaluation":
        groups, periods = (se.Grouped(recipe.metrics(split=True)) if on else None for on in (recipe.by, recipe.every))
        return cls(recipe.metrics(), groups, periods, recipe=recipe, runs=frozenset([secrets.token_hex(12)]))

    @property
    def count(self) -> int:
        return int(self.metrics.count)

    @property
    def notes(self) -> list[str]:
        return self.task_notes + self.file_notes + not_data_notes(self.passed_over)

    def become(self, recipe: Recipe) -> None:
        """Keep the rows, under a recipe that has more classes or a lower grade."""
        old, self.recipe = self.recipe, recipe
        if old is None or old == recipe:
            return
        places = None
        if recipe.task == "multiclass" and old.classes != recipe.classes:
            numbers = {label: number for number, label in enumerate(recipe.classes)}
            places = [numbers[label] for label in old.classes]
        self.metrics = reshaped(self.metrics, recipe.metrics(), places)
        self.groups, self.periods = (
            None if part is None else reshaped(part, recipe.metrics(split=True), places)
            for part in (self.groups, self.periods)
        )

    def merged(self, other: "Evaluation") -> "Evaluation":
        """A new evaluation with the rows of both, which may have seen different classes."""
        if self.runs & other.runs:
            raise se.MergeError("the same run is in both, so its rows would count twice")
        first, second = dataclasses.replace(self), dataclasses.replace(other)
        if self.recipe and other.recipe:
            recipe = self.recipe.joined(other.recipe)
            first.become(recipe)
            second.become(recipe)
        elif self.recipe or other.recipe or (self.groups is None) != (other.groups is None):
            raise se.MergeError("they were not made in the same way")
        pairs = ((first.metrics, second.metrics), (first.groups, second.groups), (first.periods, second.periods))
        metrics, groups, periods = (None if pair[0] is None else pair[0].copy().merge(pair[1]) for pair in pairs)
        omitted, runs = self.omitted + other.omitted, self.runs | other.runs
        passed_over, notes = self.passed_over + other.passed_over, [*dict.fromkeys(self.file_notes + other.file_notes)]
        return Evaluation(metrics, groups, periods, omitted, first.recipe, runs, passed_over, file_notes=notes)

    def caveats(self) -> list[str]:
        """What a reader of the values should know, beside `notes`."""
        recipe, found = self.recipe, []
        if recipe is None:
            return []
        if recipe.cuts_raw_scores:
            found.append(f"Some scores lie outside [0, 1], so log loss, Brier and calibration are left out. {_LOGITS}")
        elif recipe.task == "binary" and recipe.grade == "scores":
            advice = f"--threshold adds the decision metrics. {_LOGITS}"
            found.append(f"Some scores lie outside [0, 1], so only the ranking metrics are given. {advice}")
        elif not recipe.from_logits and not 0 <= recipe.threshold <= 1:
            found.append("The threshold lies outside [0, 1] and no score does, so every row is predicted alike.")
        elif recipe.columns_are_classes and recipe.grade == "scores":
            found.append("Some rows' scores do not add up to 1, so log loss, Brier and calibration are left out.")
        elif recipe.columns_are_classes and recipe.grade == "labels":
            found.append(f"Some scores lie outside [0, 1], so only each row's highest is used. {_LOGITS}")
        if recipe.task == "binary" and len(recipe.classes) == 1:
            found.append(f"Every row has the label {recipe.classes[0]!r}, so some metrics are undefined.")
        for what, names in (("classes", recipe.classes), ("groups", () if self.groups is None else self.groups.keys())):
            if pair := lookalikes(names):
                found.append(f"{listed(pair)} differ only in letter case or form, and count as two {what}.")
        return found

    def save(self, path: str | os.PathLike[str]) -> None:
        """One file for `Evaluation.load`. `se.load` opens it too, and gives the overall metrics."""
        recipe = self.recipe and dataclasses.asdict(self.recipe)
        parts = {
            name: None if part is None else part.to_tree()
            for name, part in (("groups", self.groups), ("periods", self.periods))
        }
        extra = {"recipe": recipe, "runs": sorted(self.runs), **parts}
        extra |= {"passed_over": dict(self.passed_over), "notes": self.file_notes}
        files.write_atomically(
            path, container.pack(self.metrics.to_tree() | {"omitted": self.omitted, "evaluation": extra})
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Evaluation":
        """What `save` wrote, or a metric, a set or a `Grouped` saved from Python."""
        data = files.read(path)
        try:
            tree = container.unpack(data)
            loaded = from_tree(tree, tree["version"], {})
            if (extra := tree.get("evaluation")) is None:
                return cls._of(loaded, frozenset([hashlib.sha256(data).hexdigest()[:24]] * bool(loaded.count)))
            recipe = extra["recipe"] and Recipe(**extra["recipe"] | {"classes": tuple(extra["recipe"]["classes"])})
            groups, periods = (
                extra[name] and from_tree(extra[name], tree["version"], {}) for name in ("groups", "periods")
            )
            runs, passed_over = frozenset(extra["runs"]), Counter[str](extra.get("passed_over", {}))
            notes = list(extra.get("notes", []))
            return cls(loaded, groups, periods, loaded.omitted, recipe, runs, passed_over, file_notes=notes)
        except se.FormatError as error:
            raise se.FormatError(f"{os.fspath(path)}: {error}") from None
        except (KeyError, TypeError) as error:
            raise se.FormatError(f"{os.fspath(path)}: The saved evaluation is damaged: {error!r}") from error

    @classmethod
    def merge_files(cls, paths: Iterable[str | os.PathLike[str]]) -> "Evaluation":
        """Load and merge states, one at a time."""
        total: Evaluation | None = None
        holders: dict[str, str] = {}
        for path in (os.fspath(path) for path in paths):
            part = cls.load(path)
            try:
                total = part if total is None else total.merged(part)
            except se.MergeError as error:
                other = next((holders[run] for run in part.runs if run in holders), "the states before it")
                raise se.MergeError(f"{path} cannot be merged with {other}: {str(error).rstrip('.')}.") from None
            holders |= dict.fromkeys(part.runs, path)
        if total is None:
            raise se.MergeError("There is nothing to merge. Give at least one state.")
        return total

    @classmethod
    def _of(cls, loaded: Any, runs: frozenset[str]) -> "Evaluation":
        if isinstance(loaded, Engine):
            return cls(loaded, omitted=loaded.omitted, runs=runs)
        if isinstance(loaded, se.Grouped) and isinstance(loaded.metrics, Engine):
            return cls(loaded.overall(), loaded, omitted=loaded.omitted, runs=runs)
        raise se.FormatError(f"It holds a {type(loaded).__name__}. Merge those in Python, with se.merge.")


_LOGITS = "If they are logits, say --from-logits."
