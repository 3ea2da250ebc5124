"""Where a result goes: standard output, a page, a state file and the exit status."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from streameval.cli import document, terminal
from streameval.cli.errors import say, write
from streameval.cli.limits import Limit
from streameval.errors import FormatError, InputError
from streameval.files import Evaluation
from streameval.report import save_html
from streameval.report.derived import details
from streameval.report.figures import figures
from streameval.report.page import PageOptions


class Outputs:
    """Whatever can be refused is refused on construction or by the checks, before any row is read."""

    def __init__(self, json: bool, html: Path | None, save: Path | None, limits: Sequence[str]) -> None:
        self._json, self._html, self._save, self._limits = json, html, save, [Limit.of(text) for text in limits]
        for path in filter(None, (html, save)):
            if path.exists() and not path.is_file():
                raise InputError(f"{path} cannot be written: it is not a regular file.")
            if not os.access(path.resolve().parent, os.W_OK) or not path.resolve().parent.is_dir():
                raise InputError(f"{path} cannot be written: its folder does not exist or is read-only.")
        if html and save and html.resolve() == save.resolve():
            raise InputError("--html and --save name the same file.")

    def check_limits(self, names: Sequence[str]) -> None:
        for limit in self._limits:
            limit.check(names)

    def must_spare(self, inputs: Sequence[Path], state_too: bool) -> None:
        """A merged state may replace one of its parts, since it holds all of it."""
        for path in filter(None, (self._html, self._save if state_too else None)):
            if path.exists() and any(path.samefile(other) for other in inputs):
                raise InputError(f"{path} is an input, and would be overwritten. Name another file.")

    def deliver(self, result: Evaluation, inputs: Sequence[str]) -> bool:
        """Write and print the result, and say whether it meets the limits."""
        labels, notes = result.recipe.pair if result.recipe else None, result.notes + result.caveats()
        if result.omitted:
            notes.append(f"Rows left out for a missing value: {result.omitted:,}.")
        if result.recipe and result.recipe.weighted:
            notes.append("The rows are weighted. Counts and intervals take a weight of 2 as two rows.")
        page = PageOptions(
            title=_title(inputs), groups=result.groups, periods=result.periods, labels=labels, notes=notes
        )
        failures = _written(self._save, result.save)
        failures += _written(self._html, lambda path: save_html(result.metrics, path, **page))
        for note in notes:
            say(f"Note: {note}")

        found, more = figures(result.metrics), details(result.metrics, labels, curves=False)
        values = {"count": result.count} | {name: figure.value for name, figure in found.items()}
        verdicts = [(limit, *limit.judge(values)) for limit in self._limits]
        if self._json:
            text = document.as_json(result, found, more, verdicts, notes)
        else:
            text = "\n".join(terminal.lines(result, found, more))
        write(f"{text}\n", sys.stdout)
        for limit, value, met in verdicts:
            shown = "undefined for these rows" if math.isnan(value) else f"{value:.10g}"
            say(f"{'Met' if met else 'Not met'}: {limit} ({limit.metric} is {shown}).")
        if failures:
            raise OSError(" ".join(failures))
        return all(met for _, _, met in verdicts)


def _written(path: Path | None, save: Callable[[Path], None]) -> list[str]:
    """Writes a file if one is asked for, and says what went wrong: the results of a long run must still be printed."""
    try:
        if path:
            save(path)
    except (OSError, InputError, FormatError) as error:
        return [f"{path} could not be written: {str(getattr(error, 'strerror', None) or error).rstrip('.')}."]
    return []


def _title(inputs: Sequence[str]) -> str:
    names = ["standard input" if name == "-" else Path(name).resolve().name for name in inputs]
    return f"Evaluation of {', '.join(names[:3])}" + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
