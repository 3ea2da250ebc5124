"""One process's options, and the deadlines that follow from them."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compose.window import Panes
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

    @once
    def digest(self) -> str:
        """Of all that a summary depends on."""
        options = [self.metrics, self.cut.step, self.label_wait, self.default_label]
        return hashlib.sha256(container.pack({"summary": registry.describe(options)})).hexdigest()[:16]

    def deadlines(self, rows: Array) -> Array:
        """A label is due `label_wait` after its pane ends, or after its prediction was logged if that is later."""
        return np.asarray(np.maximum((self.cut.of(rows["time"]) + 1) * self.cut.step, rows["logged"]) + self.label_wait)

    def first_not_due(self, now: float) -> int:
        return self.cut.at(now - self.label_wait)

    def held_from(self, now: float) -> float:
        """Labels that came from this time on still wait for their prediction."""
        return min(self.first_not_due(now), self.cut.at(now) - self.cut.count + 1) * self.cut.step

    def taken_from(self, now: float) -> float:
        """Predictions dated from this time on are taken."""
        return min(self.cut.at(now - self.label_wait - self.keep) * self.cut.step, self.held_from(now))

    def spans(self) -> tuple[float, float]:
        """How long an early label is held, and a pane: until `keep` after the last window that it is in falls due."""
        wait, duration, step = self.label_wait, self.cut.duration, self.cut.step
        return max(wait, duration) + step, wait + self.keep + duration + step

    def options(self) -> dict[str, Any]:
        times = {"duration": self.cut.duration, "step": self.cut.step, "label_wait": self.label_wait, "keep": self.keep}
        return {"metrics": self.metrics, **times, "default_label": self.default_label}

    def to_bytes(self) -> bytes:
        """With what others must know of it even where they cannot build its metrics."""
        tasks = sorted({reader.meaning() for reader in self.metrics.plan.readers})
        return container.pack({"monitor": registry.describe(self.options()), "tasks": tasks, "spans": self.spans()})

    @classmethod
    def from_bytes(cls, saved: bytes, classes: dict[str, type]) -> "Settings":
        try:
            options = registry.build(container.unpack(saved)["monitor"], classes)
            cut = Panes(options.pop("duration"), options.pop("step"))
            return cls(cut=cut, **options)
        except (KeyError, TypeError, InputError) as error:
            raise FormatError(f"The monitor's saved options are damaged: {error}") from error
