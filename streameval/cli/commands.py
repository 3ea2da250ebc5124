"""The commands and their options."""

import enum
import sys
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option
from typer.core import TyperCommand, TyperOption

import streameval as se
from streameval.cli.errors import reported, write
from streameval.errors import InputError

app = typer.Typer(
    help="Evaluate prediction files of any size, in bounded memory.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


class Command(TyperCommand):
    """Refuses an option that is given twice, of which Typer would keep only the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        rest = super().parse_args(ctx, args)
        with reported():
            for option in given:
                if (
                    isinstance(option, TyperOption)
                    and given.count(option) > 1
                    and not (option.multiple or option.is_flag)
                ):
                    advice = "Give it once" + ", with commas between the names" * (option.name in ("pred", "classes"))
                    raise InputError(f"{option.opts[0]} is given more than once, and takes one value. {advice}.")
        return rest


class Task(enum.StrEnum):
    binary = enum.auto()
    multiclass = enum.auto()
    regression = enum.auto()


class Holds(enum.StrEnum):
    labels = enum.auto()
    scores = enum.auto()


Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Html = Annotated[Path | None, Option(metavar="OUT", help="Write a self-contained page.")]
Save = Annotated[Path | None, Option(metavar="STATE", help="Save the state, for `streameval merge`.")]
Require = Annotated[
    list[str] | None, Option(metavar="LIMIT", help='Exit with 1 unless, say, "auroc>=0.9" holds. Can be repeated.')
]
OmitMissing = Annotated[bool, Option("--omit-missing", help="Skip and count rows with a missing value.")]
DateFormat = Annotated[
    str | None, Option(metavar="FORM", help="dmy, mdy, excel, an epoch unit (s, ms, us, ns), or a strptime pattern.")
]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="The decimal mark, '.' or ',', where the file leaves it open.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Where the text is not UTF-8, UTF-16 or Windows-1252.")]
Totals = Annotated[
    str | None, Option(metavar="WHAT", help='omit or keep the rows that start with "Total" or "Subtotal".')
]
Database = Annotated[str, Argument(metavar="DB_OR_URL", help="The SQLite file or postgresql:// URL of a se.Monitor.")]
Name = Annotated[str | None, Option("--name", metavar="NAME", help="Which monitor, where the database holds several.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"streameval {se.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    pass


@app.command("eval", cls=Command)
def evaluate(
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE", help="CSV, TSV, JSON Lines or Parquet files, folders of them, or - for standard input."
        ),
    ],
    truth: Annotated[str, Option(metavar="COL", help="The column of true labels or values.")],
    pred: Annotated[
        str,
        Option(
            metavar="COL[,COL...]",
            help="Scores, labels or values; or one score for each class, as columns or one list.",
        ),
    ],
    task: Annotated[
        Task | None,
        Option(
            case_sensitive=False,
            metavar="TASK",
            help="binary, multiclass or regression. Needed unless the first rows leave no doubt.",
        ),
    ] = None,
    pos_label: Annotated[
        str | None, Option(metavar="LABEL", help="The positive class, unless it is 1, true or yes.")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="The class of each score, unless the columns' names say it.")
    ] = None,
    pred_holds: Annotated[
        Holds | None,
        Option(
            case_sensitive=False,
            metavar="WHAT",
            help="labels or scores, where a binary task's first rows could be either.",
        ),
    ] = None,
    from_logits: Annotated[bool, Option("--from-logits", help="The scores are logits.")] = False,
    threshold: Annotated[
        float | None, Option(metavar="X", help="A score above this is positive. For probabilities the default is 0.5.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of row weights.")] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Also evaluate each group of this column.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="Also evaluate each period of this column.")] = None,
    every: Annotated[
        str | None, Option(metavar="LENGTH", help="The length of a period: 15m, 1h, 1d, 1w, 1mo, 1y.")
    ] = None,
    omit_missing: OmitMissing = False,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    totals: Totals = None,
    max_bins: Annotated[
        int | None, Option(metavar="N", help="Distinct scores kept apart: 16384, and 4096 in a group or period.")
    ] = None,
    exact: Annotated[
        bool, Option("--exact", help="Keep every distinct score. Memory then grows with the file.")
    ] = False,
    json: Json = False,
    html: Html = None,
    save: Save = None,
    require: Require = None,
) -> None:
    """Evaluate the predictions in files.

    Exits with 0, with 1 if a --require limit is not met, and with 2 on an error.

    \b
      streameval eval predictions.csv --truth label --pred score
      streameval eval parts/ --truth y --pred cat,dog,fox --by country --html report.html
    """
    with reported():
        from streameval.cli.outputs import Outputs
        from streameval.cli.terminal import progress_bar
        from streameval.evaluation.recipe import METRIC_NAMES
        from streameval.files import evaluate
        from streameval.tables.sources import find_sources

        outputs = Outputs(json, html, save, require or [])
        outputs.check_limits(METRIC_NAMES)
        outputs.must_spare([source.path for source in find_sources(files) if source.path], state_too=True)
        with progress_bar() as progress:
            result = evaluate(
                files,
                truth=truth,
                pred=_listed(pred),
                task=cast(Any, task and task.value),
                pos_label=pos_label,
                classes=None if classes is None else _listed(classes),
                pred_holds=pred_holds and pred_holds.value,
                from_logits=from_logits,
                threshold=threshold,
                weight=weight,
                by=by,
                time=time,
                every=every,
                max_bins=max_bins,
                exact=exact,
                progress=progress,
                omit_missing=omit_missing,
                date_format=date_format,
                decimal=decimal,
                encoding=encoding,
                totals=totals,
            )
        met = outputs.deliver(result, files)
    raise typer.Exit(0 if met else 1)


@app.command(cls=Command)
def merge(
    states: Annotated[list[str], Argument(metavar="STATE", help="Files that --save wrote.")],
    json: Json = False,
    html: Html = None,
    save: Save = None,
    require: Require = None,
) -> None:
    """Merge saved runs into one result."""
    with reported():
        from streameval.cli.outputs import Outputs
        from streameval.evaluation.recipe import METRIC_NAMES
        from streameval.files import Evaluation
        from streameval.report.figures import figures

        outputs = Outputs(json, html, save, require or [])
        outputs.must_spare(list(map(Path, states)), state_too=False)
        result = Evaluation.merge_files(states)
        outputs.check_limits([*METRIC_NAMES, *figures(result.metrics, intervals=False)])
        met = outputs.deliver(result, states)
    raise typer.Exit(0 if met else 1)


@app.command(cls=Command)
def serve(
    database: Database,
    name: Name = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on. There is no login.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 9464,
) -> None:
    """Serve a monitor as a page at /, and for Prometheus at /metrics."""
    with reported():
        from streameval.cli.server import serve_until_stopped

        serve_until_stopped(database, name, host, port)


@app.command(cls=Command)
def backfill(
    database: Database,
    predictions: Annotated[str, Option(metavar="FILE", help="A CSV, TSV, JSON Lines or Parquet file, or a folder.")],
    labels: Annotated[str, Option(metavar="FILE", help="The same for the labels. It may be the same file.")],
    id_: Annotated[str, Option("--id", metavar="COL", help="The column of ids, in both files.")],
    pred: Annotated[
        str,
        Option(
            metavar="COL[,COL...]",
            help="Scores, labels or values; or one score for each class, as columns or one list.",
        ),
    ],
    truth: Annotated[str, Option(metavar="COL", help="The column of true labels or values.")],
    time: Annotated[str, Option(metavar="COL", help="When each prediction was made.")],
    group: Annotated[list[str] | None, Option(metavar="COL", help="Each prediction's group. Can be repeated.")] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of the predictions' weights.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The model that made the predictions.")] = None,
    name: Name = None,
    omit_missing: OmitMissing = False,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    totals: Totals = None,
) -> None:
    """Load past predictions and labels into an existing monitor.

    Both files are checked before anything is written. Rows that the monitor already has count once.
    """
    with reported():
        from streameval.cli.backfill import Columns, load
        from streameval.cli.database import open_monitor
        from streameval.tables.formats import Settings

        columns = Columns(id_, _listed(pred), truth, time, group or [], weight)
        settings = Settings(omit_missing, encoding, decimal, date_format, totals)
        with open_monitor(database, name) as monitor:
            counts = load(monitor, model, predictions, labels, columns, settings)
        loaded = (f"{n:,} {what}{'s' * (n != 1)}" for n, what in zip(counts, ("prediction", "label"), strict=True))
        write(f"Loaded {' and '.join(loaded)} into {monitor.path}.\n", sys.stdout)


def _listed(text: str) -> list[str]:
    """Names between commas. Quotes protect one that holds a comma."""
    import csv

    return [name.strip() for name in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])]
