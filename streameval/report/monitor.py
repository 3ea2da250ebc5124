"""The page for a monitor."""

from streameval.errors import quietly
from streameval.monitoring.monitor import Monitor
from streameval.report.figures import key_text
from streameval.report.page import to_html


def monitor_html(monitor: Monitor) -> str:
    """The current window with its groups, and the earlier windows by the time at which they start."""
    with quietly():
        report, history = monitor.compute(), monitor.history()
    window = f"The window from {report.start:%Y-%m-%d %H:%M:%S} to {report.end:%Y-%m-%d %H:%M:%S} UTC"
    notes = [f"{window} has no predictions."]
    if report.predictions:
        notes = [f"{window} has {report.predictions:,} predictions, and {report.coverage:.1%} of them have a label."]
    if report.predictions and report.drift is not None:
        notes.append(f"Drift of the scores from the reference: PSI {report.drift.psi:.3f}, KS {report.drift.ks:.3f}.")
    for alert, group in monitor.firing():
        notes.append(f"The alert {alert} is firing{'' if group is None else f' for {key_text(group)}'}.")
    return to_html(
        report.accumulator,
        title="Monitor" if monitor.path is None else f"Monitor: {monitor.path.name}",
        groups={key: part.accumulator for key, part in report.group_reports.items()},
        periods={past.start: past.accumulator for past in history.values()},
        notes=notes,
    )
