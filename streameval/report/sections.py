"""The charts and tables of the page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import streameval as se
from streameval.aliases import Array
from streameval.report import figures as show
from streameval.report.charts import Axis, Chart, labelled_ticks, thinned
from streameval.report.derived import Matrix
from streameval.report.figures import Figure, Part
from streameval.report.thresholds import Thresholds
from streameval.statistics.histogram.curves import Points

MAX_STOPS, MAX_CURVES, MAX_MATRIX, MAX_GROUPS, MAX_PERIODS = 1000, 8, 20, 200, 1000


def _rates(points: Points) -> tuple[Array, Array, Array]:
    """FPR, TPR and precision. Where nothing is flagged, precision is that of the next point, as a step."""
    precision = points.tp[1:] / (points.tp[1:] + points.fp[1:])
    return points.fp / points.fp[-1], points.tp / points.tp[-1], np.concatenate([precision[:1], precision])


def curves(by_name: Mapping[str, Points], prevalence: float | None) -> dict[str, Any]:
    roc = Chart(Axis("False positive rate"), Axis("True positive rate (recall)"))
    pr = Chart(Axis("Recall"), Axis("Precision"))
    roc.line([0, 1], [0, 1], "guide", "Chance")
    if prevalence is not None:
        pr.line([0, 1], [prevalence] * 2, "guide", "Chance: the share of positives")
    names = sorted(by_name, key=lambda name: -by_name[name].tp[-1])[:MAX_CURVES]
    for colour, name in enumerate(names):
        rates = _rates(by_name[name])
        fpr, tpr, precision = (rate[thinned(MAX_STOPS, *rates)] for rate in rates)
        roc.line(fpr, tpr, f"line c{colour}", name)
        pr.line(np.repeat(tpr, 2)[:-1], np.repeat(precision, 2)[1:], f"line c{colour}", name)
    return {"roc": roc, "pr": pr, "names": names, "total": len(by_name)}


def slider(thresholds: Thresholds, best: Any) -> dict[str, Any]:
    """The stops, by rising threshold. Each is a point that the state proves, so its counts are exact."""
    points = thresholds.points
    start = len(points.fp) // 2 if best is None else int(np.argmax(points.thresholds <= best.threshold))
    kept = thinned(MAX_STOPS, *_rates(points)[:2], keep=[start])[::-1]
    return {
        "thresholds": list(map(thresholds.text, points.thresholds[kept].tolist())),
        "fp": points.fp[kept].tolist(),
        "tp": points.tp[kept].tolist(),
        "start": int(np.argmax(kept == start)),
    }


def calibration(curve: Any, multiclass: bool) -> Chart:
    titles = (
        ("Highest probability", "Share that is right")
        if multiclass
        else ("Predicted probability", "Share of positives")
    )
    chart = Chart(Axis(titles[0]), Axis(titles[1]))
    chart.line([0, 1], [0, 1], "guide", "Perfect calibration")
    chart.line(curve.predicted, curve.observed)
    for x, y, weight in zip(curve.predicted, curve.observed, curve.weight, strict=True):
        chart.dot(x, y, f"Predicted {x:.3f}, observed {y:.3f}, {show.amount(weight)} rows")
    return chart


def confusion(matrix: Matrix) -> dict[str, Any]:
    """The whole matrix, or for many classes its largest mistakes."""
    table, names = matrix.by_predicted, matrix.classes
    if len(names) <= MAX_MATRIX:
        shades = np.ceil(5 * table / np.maximum(table.sum(axis=0), 1e-300)).astype(int)
        rows = [
            (name, list(zip(*cells, strict=True)))
            for name, *cells in zip(names, table.tolist(), shades.tolist(), strict=True)
        ]
        return {"names": names, "rows": rows}
    wrong = np.where(np.eye(len(names), dtype=bool), 0, table)
    worst = (divmod(int(place), len(names)) for place in np.argsort(-wrong, axis=None, kind="stable")[:MAX_MATRIX])
    return {"names": names, "mistakes": [(names[j], names[i], float(wrong[i, j])) for i, j in worst if wrong[i, j]]}


def _extent(found: Sequence[Figure]) -> list[float]:
    return [value for figure in found for value in (figure.value, *(figure.interval or ()))]


def by_group(groups: se.Grouped | Mapping[Any, Any]) -> dict[str, Any] | None:
    if not (found := show.parts(groups, show.largest(groups, MAX_GROUPS), intervals=True)):
        return None
    section: dict[str, Any] = {
        "parts": found,
        "labels": [show.key_text(part.key) for part in found],
        "total": len(list(groups)),
    }
    for lead in show.leading(found[0].figures, 1):
        leads = [part.figures[lead] for part in found]
        axis = Axis.around(lead, _extent(leads))
        places = (axis.share([figure.value, *(figure.interval or [figure.value] * 2)]) for figure in leads)
        section |= {
            "axis": axis,
            "strips": [None if np.isnan(p[0]) else np.round(6 + 148 * p, 1).tolist() for p in places],
        }
    return section


def over_time(periods: se.Grouped | Mapping[Any, Any]) -> dict[str, Any] | None:
    keys = sorted(periods, key=show.moment)
    if not (found := show.parts(periods, keys[-MAX_PERIODS:], intervals=True)):
        return None
    labels = show.period_names(keys[-MAX_PERIODS:])
    times = [show.moment(part.key).timestamp() for part in found]
    margin = (times[-1] - times[0] or 1) * 0.03
    axis = Axis("UTC", times[0] - margin, times[-1] + margin, labelled_ticks(times, labels.__getitem__))
    charts = [_trend(name, axis, times, found, labels) for name in show.leading(found[0].figures, 4)]
    return {"parts": found, "labels": labels, "total": len(keys), "charts": charts}


def _trend(name: str, axis: Axis, times: list[float], found: list[Part], labels: list[str]) -> Chart:
    values = [part.figures[name] for part in found]
    chart = Chart(axis, Axis.around(show.title(name), _extent(values)), bottom=190)
    for time, figure in zip(times, values, strict=True):
        if figure.interval:
            chart.line([time, time], figure.interval, "range")
    chart.line(times, [figure.value for figure in values])
    for time, figure, label in zip(times, values, labels, strict=True):
        chart.dot(
            time, figure.value, f"{label}: {show.number(figure.value)}", "dot small" if len(times) > 40 else "dot"
        )
    return chart
