"""Filling in the page."""

import base64
import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import streameval as se
from streameval.core.engine import Engine
from streameval.report import charts, sections
from streameval.report import figures as show
from streameval.report.derived import details
from streameval.report.thresholds import Thresholds, threshold_text
from streameval.results.tables import printable
from streameval.storage.files import write_atomically

RARE = 0.1
MAX_CLASS_ROWS = 1000


class PageOptions(TypedDict, total=False):
    title: str
    groups: se.Grouped | Mapping[Any, Any] | None
    periods: se.Grouped | Mapping[Any, Any] | None
    labels: tuple[str, str] | None
    notes: Sequence[str]
    links: Sequence[tuple[str, str]]


def to_html(
    metrics: se.Accumulator[Any],
    *,
    title: str = "Model evaluation",
    groups: se.Grouped | Mapping[Any, Any] | None = None,
    periods: se.Grouped | Mapping[Any, Any] | None = None,
    labels: tuple[str, str] | None = None,
    notes: Sequence[str] = (),
    links: Sequence[tuple[str, str]] = (),
) -> str:
    """The page for a metric, a set or a `Grouped`. It shows whatever their statistics hold: AUROC brings the curves.

    `groups` and `periods` are each a `Grouped`, or a dict of accumulators; the keys of `periods` are dates or
    datetimes. `labels` names a binary task's negative and positive class. `notes` are sentences for the top, and
    `links` the text and address of other pages.

    >>> metrics = se.binary_metrics()
    >>> metrics.update([0, 1, 1], [0.2, 0.9, 0.4])
    >>> "ROC curve" in to_html(metrics, title="Churn model")
    True
    """
    if isinstance(metrics, se.Grouped) and groups is None:
        metrics, groups = metrics.overall(), metrics
    if not isinstance(metrics, Engine):
        raise se.InputError(f"A page shows a metric, a MetricSet or a Grouped, not a {type(metrics).__name__}.")
    metrics = metrics.copy()  # one moment's rows, even while another thread updates
    found, figures = details(metrics, labels), show.figures(metrics)
    by_name = found.class_points if found.points is None else {"": found.points}
    thresholds = found.points and Thresholds.of(metrics, found.points)
    environment = _environment()
    style, script = (environment.loader.get_source(environment, name)[0] for name in ("page.css", "slider.js"))
    page: str = environment.get_template("page.html").render(
        title=title,
        notes=notes,
        links=links,
        count=metrics.count,
        figures=figures,
        headline=show.leading(figures, 4),
        details=found,
        labels=labels,
        macro=any(getattr(member, "average", None) == "macro" for _, member in show.members(metrics)),
        rare=found.prevalence is not None and found.prevalence < RARE,
        classes=sorted(found.classes, key=lambda row: -row[4])[:MAX_CLASS_ROWS],
        confusion=found.matrix and sections.confusion(found.matrix),
        curves=sections.curves(by_name, found.prevalence) if by_name else None,
        thresholds=thresholds,
        slider=thresholds and sections.slider(thresholds, found.best),
        calibration=found.calibration and sections.calibration(found.calibration, found.multiclass),
        groups=None if groups is None else sections.by_group(groups),
        periods=None if periods is None else sections.over_time(periods),
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; img-src data:",
    )
    return page


def save_html(metrics: se.Accumulator[Any], path: str | os.PathLike[str], **options: Unpack[PageOptions]) -> None:
    """Write `to_html` to a file. After a crash the path holds the old file or the new one."""
    write_atomically(path, to_html(metrics, **options).encode())


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


@functools.cache
def _environment() -> Any:
    try:
        import jinja2
    except ImportError as error:
        raise ImportError('The page needs Jinja2. In a clone of streameval, run: pip install ".[cli]"') from error
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streameval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": show.number,
        "amount": show.amount,
        "metric": show.title,
        "threshold": threshold_text,
        "text": printable,
        "percent": lambda share: f"{100 * share:.3g}%",
    }
    environment.globals |= {"LEFT": charts.LEFT, "RIGHT": charts.RIGHT, "TOP": charts.TOP, "version": se.__version__}
    return environment
