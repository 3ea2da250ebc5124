"""The options that a monitor's database is made with, and the deadlines that follow from them."""

from dataclasses import dataclass
from typing import Any

from streameval.compose.window import Panes
from streameval.core import options
from streameval.core.engine import Engine
from streameval.core.plan import Plan
from streameval.errors import FormatError, InputError
from streameval.inputs.regression import Values
from streameval.locks import once
from streameval.metrics.distribution import ScoreDistribution
from streameval.storage import container, registry

SCORES = ScoreDistribution(nan_policy="omit")
COUNTS = ("predictions", "labelled", "defaulted", "unlabelled")


@dataclass(frozen=True)
class Settings:
    metrics: Engine[Any]
    cut: Panes
    label_wait: float
    keep: float
    default_label: Any

    @once
    def plan(self) -> Plan:
        """Of a summary: the metrics' statistics, the scores', and a reader with none to count each sort of row."""
        return Plan([*self.metrics.plan.specs, *SCORES.specs], counted=[Values(omit=False, name=n) for n in COUNTS])

    def first_not_due(self, now: float) -> int:
        """Labels are due `label_wait` after their pane ends."""
        return self.cut.at(now - self.label_wait)

    def first_open(self, now: float) -> int:
        """Rows stay in the database while labels may come, and while their pane is in the current window."""
        return min(self.first_not_due(now), self.cut.at(now) - self.cut.count + 1)

    def first_kept(self, now: float) -> int:
        """A window can be reported until `keep` after all its labels are due."""
        return self.cut.at(now - self.label_wait - self.keep) - self.cut.count

    def options(self) -> dict[str, Any]:
        times = {"duration": self.cut.duration, "step": self.cut.step, "label_wait": self.label_wait, "keep": self.keep}
        return {"metrics": self.metrics, **times, "default_label": self.default_label}

    def to_bytes(self) -> bytes:
        return container.pack({"monitor": registry.describe(self.options())})

    def must_match(self, saved: bytes, path: Any) -> None:
        theirs = saved_options(saved, registry.classes_in(self.metrics))
        found = options.difference(self.metrics, theirs.pop("metrics"))
        for name, value in theirs.items():
            if not found and not options.same(self.options()[name], value):
                found = f"{name} is {self.options()[name]!r} here and {value!r} in the database"
        if found:
            raise InputError(f"{path} was made with other options: {found}. Use those, or another path.")


def saved_options(saved: bytes, classes: dict[str, type]) -> dict[str, Any]:
    try:
        return dict(registry.build(container.unpack(saved)["monitor"], classes))
    except (KeyError, TypeError, InputError) as error:
        raise FormatError(f"The monitor's saved options are damaged: {error}") from error
