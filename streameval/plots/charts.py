"""One chart for each kind of result."""

import contextlib
import functools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from streameval.compose.tracker import Tracker
from streameval.errors import InputError
from streameval.inputs.options import choice
from streameval.results import types
from streameval.results.base import ClassCurves
from streameval.results.tables import cell

_GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}
_MOST_NAMES = 20


def _text(value: Any) -> str:
    """Users' text as it stands: matplotlib reads $ as mathematics, and leaves a leading _ out of legends."""
    text = cell(value).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def _unit_square(ax: Axes, x: str, y: str, title: str) -> None:
    ax.set(xlabel=x, ylabel=y, title=title, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    _legend(ax)


def _legend(ax: Axes) -> None:
    if 0 < len(ax.get_legend_handles_labels()[1]) <= _MOST_NAMES:
        ax.legend(fontsize="small", loc="best")


def _diagonal(ax: Axes, label: str) -> None:
    if not any(line.get_label() == label for line in ax.lines):
        ax.plot([0, 1], [0, 1], label=label, **_GUIDE)


@functools.singledispatch
def chart(result: Any, ax: Axes, **options: Any) -> None:
    raise TypeError(f"{type(result).__name__} has no plot")


@chart.register
def _roc(result: types.ROCCurveResult, ax: Axes, label: Any = None, best: Any = True) -> None:
    """`best` is True for the point nearest (0, 1), False for none, or the result of a `BestThreshold`."""
    _diagonal(ax, "chance")
    area = np.trapezoid(result.tpr, result.fpr) if len(result.tpr) > 1 else np.nan
    name = f"AUC {area:.3f}" if label is None else f"{_text(label)} (AUC {area:.3f})"
    (line,) = ax.plot(result.fpr, result.tpr, label=name)
    if best and len(result.tpr) > 1:
        i = np.argmin(np.hypot(result.fpr, 1 - result.tpr))
        point = (
            (result.fpr[i], result.tpr[i], result.thresholds[i])
            if best is True
            else (best.fpr, best.tpr, best.threshold)
        )
        ax.plot(point[0], point[1], "o", color=line.get_color(), mec="white", label=f"best threshold {point[2]:.3g}")
    _unit_square(ax, "False positive rate", "True positive rate", "ROC curve")


@chart.register
def _pr(result: types.PRCurveResult, ax: Axes, label: Any = None, x: str = "recall", baseline: bool = True) -> None:
    """`x="precision"` swaps the axes."""
    across = choice("x", x, ("recall", "precision")) == "recall"
    # Steps, whose area is the average precision. A straight line between two points would promise too much.
    recall, precision = np.append(0, result.recall), np.append(result.precision[0], result.precision)
    area = np.diff(recall) @ result.precision
    name = f"AP {area:.3f}" if label is None else f"{_text(label)} (AP {area:.3f})"
    points = (recall, precision) if across else (precision, recall)
    ax.plot(*points, drawstyle="steps-pre" if across else "steps-post", label=name)
    guide = f"baseline {result.baseline:.3g}"
    if baseline and not any(line.get_label() == guide for line in ax.lines):
        (ax.axhline if across else ax.axvline)(result.baseline, label=guide, **_GUIDE)
    names = ("Recall", "Precision") if across else ("Precision", "Recall")
    _unit_square(ax, *names, "Precision and recall")


@chart.register
def _classes(result: ClassCurves, ax: Axes, **options: Any) -> None:
    for label, curve in result.items():
        plain = {"best": False} if isinstance(curve, types.ROCCurveResult) else {"baseline": False}
        chart(curve, ax, **{"label": label, **plain, **options})


@chart.register
def _calibration(result: types.CalibrationCurveResult, ax: Axes, label: Any = None) -> None:
    _diagonal(ax, "perfectly calibrated")
    (line,) = ax.plot(result.predicted, result.observed, label="model" if label is None else _text(label))
    sizes = 8 + 120 * result.weight / result.weight.max(initial=0)
    ax.scatter(result.predicted, result.observed, s=sizes, color=line.get_color(), edgecolors="white", zorder=3)
    _unit_square(ax, "Mean predicted probability", "Observed share", "Calibration (larger dots hold more rows)")


@chart.register
def _matrix(result: types.ConfusionMatrixResult, ax: Axes) -> None:
    counts, names = result.to_numpy(rows="predicted"), [_text(name) for name in result.classes[:_MOST_NAMES]]
    rows, columns, x, y = names, names, "Actual", "Predicted"
    if counts.ndim == 3:
        counts, columns, x, y = counts.reshape(-1, 4)[:, [3, 2, 1, 0]], ["TP", "FP", "FN", "TN"], "", "Label"
    image = ax.imshow(counts, cmap="Blues", vmin=0, aspect="equal" if x else "auto")
    ax.set(xlabel=x, ylabel=y, title="Confusion matrix")
    if len(counts) > _MOST_NAMES:
        ax.figure.colorbar(image, ax=ax)
        return
    slanted = max(map(len, columns)) * len(columns) > 40
    ax.set_xticks(range(len(columns)), columns, rotation=45 * slanted, ha="right" if slanted else "center")
    ax.set_yticks(range(len(rows)), rows)
    for (i, j), count in np.ndenumerate(counts):
        shade = "white" if count > counts.max() / 2 else "black"
        ax.text(j, i, cell(float(count)), ha="center", va="center", color=shade, size=min(11, 90 / len(columns)))


@chart.register
def _split(result: types.BiasVarianceResult | types.MISEResult, ax: Axes) -> None:
    terms = {"bias²": result.bias_squared, "variance": result.variance}
    if isinstance(result, types.MISEResult):
        terms["MISE"] = result.mise
    elif result.noise is None:
        terms = {"bias² + noise": result.bias_squared, "variance": result.variance, "MSE": result.mse}
    else:
        terms |= {"noise": result.noise, "MSE": result.mse}
    bars = ax.bar(list(terms), list(terms.values()), color=[*["C0", "C1", "C2"][: len(terms) - 1], "0.35"])
    ax.bar_label(bars, fmt="%.3g")
    ax.set(ylabel="Squared error", title=f"{list(terms)[-1]} and its parts")
    ax.margins(y=0.1)


@chart.register
def _history(result: Tracker, ax: Axes, keys: Any = None) -> None:
    """`keys` picks the values to draw. A dot marks each one's best epoch."""
    every = list(dict.fromkeys(key for values in result.history for key in values))
    for key in every if keys is None else [keys] if isinstance(keys, str) else keys:
        if key not in every:
            raise InputError(f"Name some of {', '.join(every[:20])}, not {key!r}.")
        (line,) = ax.plot([values.get(key, np.nan) for values in result.history], marker=".", label=_text(key))
        with contextlib.suppress(InputError):  # it has no direction
            ax.plot(*result.best(key), "o", color=line.get_color(), markersize=9, markeredgecolor="white")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Epoch", ylabel="Value", title="By epoch (a large dot marks the best)")
    _legend(ax)
