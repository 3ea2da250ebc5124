"""One pass over prediction files."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, Unpack

from streameval.errors import InputError
from streameval.evaluation.feeding import Feeder
from streameval.evaluation.outcome import check_outcome
from streameval.evaluation.periods import Every
from streameval.evaluation.recipe import Task
from streameval.evaluation.request import Request, plan
from streameval.evaluation.result import Evaluation
from streameval.tables.columns import Block
from streameval.tables.formats import ReadOptions, Settings
from streameval.tables.labels import as_label
from streameval.tables.problems import Fault, listed, quoted
from streameval.tables.reader import Progress, Reader
from streameval.tables.sources import Paths


def evaluate(
    paths: Paths,
    *,
    truth: str,
    pred: str | Sequence[str],
    task: Task | None = None,
    pos_label: Any = None,
    classes: Sequence[Any] | None = None,
    pred_holds: str | None = None,
    from_logits: bool = False,
    threshold: float | None = None,
    weight: str | None = None,
    by: str | None = None,
    time: str | None = None,
    every: str | None = None,
    max_bins: int | None = None,
    exact: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> Evaluation:
    """Evaluate files of any size, as `streameval eval` does. The options are its flags.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "run.csv").write_text("label,score\\nyes,0.9\\nno,0.6\\nno,0.1\\n")
    ...     result = evaluate(folder, truth="label", pred="score")
    >>> result.count, result.metrics["precision"].compute()
    (3, 0.5)
    """
    if pos_label is not None and as_label(pos_label) is None:
        raise InputError(f"--pos-label {quoted(pos_label)} stands for a missing value, not for a class.")
    request = Request(
        truth,
        [pred] if isinstance(pred, str) else list(pred),
        task,
        as_label(pos_label),
        classes,
        pred_holds,
        from_logits,
        threshold,
        weight,
        by,
        time,
        None if every is None else Every.of(every),
        max_bins,
        exact,
    )
    reader = Reader(paths, request.columns, Settings(**options))
    sources = reader.sources
    files = sources[0].name if len(sources) == 1 else listed([source.name for source in sources], 3)
    with reader.reading():
        if not (samples := reader.sample()):
            raise InputError(f"{files}: there are no rows below the header.")
        planned = plan(request, samples)
        result, feeder = Evaluation.start(planned.recipe), Feeder(request, planned)
        with closing(reader.blocks(planned.kinds, progress)) as blocks:
            for block in blocks:
                result.omitted += block.omitted
                if len(block):
                    _add(block, result, feeder, request)
        check_outcome(result, request, planned, files)
    result.task_notes, result.file_notes, result.passed_over = planned.notes, reader.notes, reader.passed_over
    return result


def _add(block: Block, result: Evaluation, feeder: Feeder, request: Request) -> None:
    assert result.recipe is not None
    try:
        truth, pred, recipe = feeder.arguments(block, result.recipe)
        weights = feeder.weights(block)
    except Fault as fault:
        raise block.error(fault) from None
    result.become(recipe)
    result.metrics.update(truth, pred, sample_weight=weights)
    if request.by is not None:
        _add_keyed(result.groups, block.columns[request.by], f"{block.file}: --by", truth, pred, weights)
    if request.every is not None and request.time is not None:
        keys = request.every.keys(block.columns[request.time])
        _add_keyed(result.periods, keys, f"{block.file}: --every", truth, pred, weights)


def _add_keyed(grouped: Any, keys: Any, option: str, truth: Any, pred: Any, weights: Any) -> None:
    try:
        grouped.update(truth, pred, sample_weight=weights, group=keys)
    except InputError as error:  # the rows themselves were taken a moment ago, so it is the limit
        raise InputError(f"{option} makes over {grouped.max_groups:,} groups. Choose something coarser.") from error
