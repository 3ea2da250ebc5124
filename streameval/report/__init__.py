"""One self-contained HTML page for a metric, a set or groups. It needs Jinja2, which the `cli` extra brings."""

from streameval.report.page import save_html, to_html

__all__ = ["save_html", "to_html"]
