"""The page for a monitor."""

from pathlib import Path
from urllib.parse import urlencode

from streameval.errors import quietly
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.schema import DEFAULT_NAME
from streameval.report.figures import key_text
from streameval.report.page import to_html


def monitor_html(monitor: Monitor, model: str | None = None) -> str:
    """The current window with its groups, and the earlier windows by the time at which they start.

    It shows one model, by default the first, and links to the others as `?model=NAME`.
    """
    models = monitor.models()
    if model is None and models:
        model = models[0]  # the unnamed one, if there is one
    with quietly():
        report, history = monitor.compute(model=model), monitor.history(model)
    window = f"The window from {report.start:%Y-%m-%d %H:%M:%S} to {report.end:%Y-%m-%d %H:%M:%S} UTC"
    notes = [f"{window} has no predictions."]
    if report.predictions:
        notes = [f"{window} has {report.predictions:,} predictions, and {report.coverage:.1%} of them have a label."]
    if report.predictions and report.drift is not None:
        notes.append(f"Drift of the scores from the reference: PSI {report.drift.psi:.3f}, KS {report.drift.ks:.3f}.")
    for alert, group in monitor.firing(model or ""):  # None would give those of every model
        notes.append(f"The alert {alert} is firing{'' if group is None else f' for {key_text(group)}'}.")
    return to_html(
        report.accumulator,
        title=_title(monitor, model),
        groups={key: part.accumulator for key, part in report.group_reports.items()},
        periods={past.start: past.accumulator for past in history.values()},
        notes=notes,
        links=[_link(other) for other in models if other != model],
    )


def _title(monitor: Monitor, model: str | None) -> str:
    where = monitor.path.name if isinstance(monitor.path, Path) else monitor.path
    parts = [where, monitor.name != DEFAULT_NAME and monitor.name, model and f"model {model}"]
    return f"Monitor: {', '.join(part for part in parts if part)}".removesuffix(": ")


def _link(model: str | None) -> tuple[str, str]:
    return ("the unnamed model", "?") if model is None else (f"model {model}", "?" + urlencode({"model": model}))
