"""Tables for a terminal and for a notebook."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_ROWS, MAX_COLUMNS = 60, 16


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        value = float(value)
        return f"{value:,.0f}" if abs(value) < 1e15 and (value == round(value) or abs(value) >= 1e5) else f"{value:.5g}"
    if isinstance(value, np.ndarray):
        shown = ", ".join(map(cell, value.ravel()[:8]))
        return f"[{shown}{', ...' if value.size > 8 else ''}]"
    return printable(str(value))


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shortened(count: int, most: int) -> list[int | None]:
    """The positions to show of `count`; None stands for those left out."""
    return list(range(count)) if count <= most else [*range(most // 2), None, *range(count - most // 2, count)]


@dataclass(frozen=True)
class Table:
    """The first column names the rows."""

    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    caption: str = ""

    def _cells(self) -> list[list[str]]:
        body = [["..."] * len(self.header) if i is None else self.rows[i] for i in shortened(len(self.rows), MAX_ROWS)]
        return [[cell(value) for value in row] for row in (self.header, *body)]

    def text(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]
        return "\n".join(filter(None, [self.caption, *lines]))

    def html(self) -> str:
        head, *body = ([html.escape(text) for text in row] for row in self._cells())
        rows = [f"<tr><th>{'</th><th>'.join(head)}</th></tr>"]
        rows += [f"<tr><th>{row[0]}</th>{''.join(f'<td>{text}</td>' for text in row[1:])}</tr>" for row in body]
        return f"<table><caption>{html.escape(self.caption)}</caption>{''.join(rows)}</table>"
