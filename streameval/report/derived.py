"""Curves and tables that a set's statistics hold, whether or not the set has a member for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import streameval as se
from streameval.aliases import Array
from streameval.core.options import defaults
from streameval.errors import quietly
from streameval.metrics.task import Classification
from streameval.report.figures import members
from streameval.statistics.histogram.curves import Points


def derive(metrics: Any, kind: type, task: str | None = None) -> Any:
    """A metric of this class that reads a member's statistics in place, or None if no member keeps those it needs."""
    found = sorted((member for _, member in members(metrics)), key=lambda member: not isinstance(member, kind))
    for member in found:
        if not isinstance(member, Classification) or task not in (None, member.task.kind):
            continue
        options = {name: value for name, value in member.given_options.items() if name in defaults(kind)}
        try:
            wanted = kind(**options)
        except se.InputError:
            continue
        if set(wanted.specs) <= set(member.specs):
            return wanted.view_of(member)
    return None


def result_of(metric: Any) -> Any:
    with quietly():
        return None if metric is None else metric.compute()


@dataclass(frozen=True)
class Matrix:
    classes: list[str]
    by_predicted: Array
    threshold: float | None


@dataclass(frozen=True)
class Details:
    """Each part is None where the set does not hold it, or the rows do not define it."""

    matrix: Matrix | None
    classes: list[tuple[str, float, float, float, float]]  # precision, recall, F1 and rows, for a multiclass task
    points: Points | None
    best: Any
    class_points: dict[str, Points]
    calibration: Any
    multiclass: bool

    @property
    def prevalence(self) -> float | None:
        if self.points is not None:
            return float(self.points.tp[-1] / (self.points.tp[-1] + self.points.fp[-1]))
        if self.matrix is not None and not self.multiclass:
            return float(self.matrix.by_predicted[:, 1].sum() / self.matrix.by_predicted.sum())
        return None


def details(metrics: Any, labels: tuple[str, str] | None = None, curves: bool = True) -> Details:
    points = next(iter(_points(derive(metrics, se.ROCCurve, "binary")).values()), None)
    best = None if points is None else result_of(derive(metrics, se.BestThreshold, "binary"))
    class_points = _points(derive(metrics, se.ROCCurve, "multiclass")) if curves else {}
    calibration = result_of(derive(metrics, se.CalibrationCurve))
    calibration = calibration if calibration is not None and len(calibration.weight) else None
    multiclass = any(
        getattr(getattr(member, "task", None), "kind", "") == "multiclass" for _, member in members(metrics)
    )
    best = None if best is None or np.isnan(best.threshold) else best
    return Details(_matrix(metrics, labels), _classes(metrics), points, best, class_points, calibration, multiclass)


def _points(roc: Any) -> dict[str, Points]:
    return {} if roc is None else {str(name): points for name, points in roc.points().items()}


def _matrix(metrics: Any, labels: tuple[str, str] | None) -> Matrix | None:
    binary = derive(metrics, se.ConfusionMatrix, "binary")
    result = result_of(derive(metrics, se.ConfusionMatrix, "multiclass") if binary is None else binary)
    if result is None or not (table := result.to_numpy(rows="predicted")).any():
        return None
    names = [name for name in map(str, labels if labels and binary is not None else result.classes) if name.strip()]
    return Matrix(names, table[: len(names), : len(names)], None if binary is None else binary.threshold)


def _classes(metrics: Any) -> list[tuple[str, float, float, float, float]]:
    if (report := result_of(derive(metrics, se.ClassificationReport, "multiclass"))) is None:
        return []
    columns = (values.tolist() for values in (report.precision, report.recall, report.f1, report.support))
    return [row for row in zip(map(str, report.classes), *columns, strict=True) if row[0].strip()]
