"""Plots of results, drawn with matplotlib. Importing this gives results their `.plot()`."""

from typing import TYPE_CHECKING, Any

from streameval.results.base import Plottable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw(result: Any, ax: "Axes | None", **options: Any) -> "Axes":
    try:
        from streameval.plots import charts
    except ModuleNotFoundError as error:
        if error.name != "matplotlib":
            raise
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    charts.chart(result, ax, **options)
    return ax


Plottable.draw = draw
