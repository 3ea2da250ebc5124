"""The result as tables, and the progress bar. Users' text is never read as markup."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from streameval.files import Evaluation
from streameval.report import figures as figure
from streameval.report.derived import Details
from streameval.report.figures import Figure, Part, amount, number
from streameval.report.thresholds import Thresholds, threshold_text
from streameval.results.tables import printable
from streameval.tables.reader import Progress

MAX_ROWS, MAX_MATRIX, MAX_METRICS = 40, 10, 6


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), "{task.description}", progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("reading", total=None)
        yield lambda rows, share: bar.update(task, description=f"{rows:,} rows", completed=share, total=share and 1)


def lines(result: Evaluation, figures: Mapping[str, Figure], details: Details) -> Iterator[str]:
    yield printable(_headline(result, details))
    rows = [
        [name, number(found.value), " to ".join(map(number, found.interval or ()))] for name, found in figures.items()
    ]
    yield _table(["metric", "value", "95% interval"], rows)
    for name, found in figures.items():
        if found.bounds:
            low, high = found.bounds
            yield f"Close scores were pooled: the exact {printable(name)} is between {low:.6f} and {high:.6f}."
    if (best := details.best) and details.points:
        thresholds = Thresholds.of(result.metrics, details.points)
        about = "" if thresholds.is_exact(best.threshold) else "estimated: "
        rates = f"precision {number(best.precision)}, recall {number(best.tpr)}, false positive rate {number(best.fpr)}"
        yield f"\nBest threshold: {thresholds.text(best.threshold)} ({about}{rates})"
    if (matrix := details.matrix) and len(matrix.classes) <= MAX_MATRIX:
        cells = zip(matrix.classes, matrix.by_predicted.tolist(), strict=True)
        yield _table(["predicted \\ actual", *matrix.classes], [[name, *map(amount, row)] for name, row in cells])
    if classes := details.classes:
        shown = classes if len(classes) <= MAX_ROWS else sorted(classes, key=lambda row: -row[4])[:MAX_ROWS]
        rows = [[name, amount(support), *map(number, ratios)] for name, *ratios, support in shown]
        yield _table(["class", "rows", "precision", "recall", "f1"], rows)
        yield from _left_out("largest", len(shown), len(classes), "classes")
    if result.groups is not None:
        parts = figure.parts(result.groups, figure.largest(result.groups, MAX_ROWS))
        yield from _split("group", [figure.key_text(part.key) for part in parts], parts)
        yield from _left_out("largest", len(parts), len(result.groups.keys()), "groups")
    if result.periods is not None:
        keys = result.periods.keys()
        yield from _split(
            "period (UTC)", figure.period_names(keys[-MAX_ROWS:]), figure.parts(result.periods, keys[-MAX_ROWS:])
        )
        yield from _left_out("latest", MAX_ROWS, len(keys), "periods")


def _headline(result: Evaluation, details: Details) -> str:
    rows, recipe = f"{result.count:,} row{'s' * (result.count != 1)}", result.recipe
    if recipe is None:
        return rows
    if recipe.pair:
        share = "" if details.prevalence is None else f" ({100 * details.prevalence:.3g}%)"
        cut = f", threshold {threshold_text(recipe.threshold)}" * (
            recipe.grade == "probabilities" or recipe.cuts_raw_scores
        )
        return f"Binary: {rows}, positive class {recipe.pair[1]!r}{share}{cut}"
    if recipe.task == "multiclass":
        return f"Multiclass: {rows}, {len(recipe.classes):,} classes, macro averages"
    return f"Regression: {rows}"


def _split(heading: str, names: Sequence[str], parts: Sequence[Part]) -> Iterator[str]:
    if parts:
        metrics = figure.leading(parts[0].figures, MAX_METRICS)
        rows = (
            [name, amount(part.count), *(number(part.figures[metric].value) for metric in metrics)]
            for name, part in zip(names, parts, strict=True)
        )
        yield _table([heading, "rows", *metrics], rows)


def _left_out(which: str, shown: int, total: int, what: str) -> Iterator[str]:
    if total > shown:
        yield f"The {which} {shown} of {total:,} {what}. --json gives them all."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if place else "left", overflow="fold", max_width=60)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=1000)  # a narrow terminal wraps lines, where Rich would cut digits off
    with console.capture() as captured:
        console.print(table)
    return "\n" + captured.get().removesuffix("\n")
