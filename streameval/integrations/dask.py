"""Evaluate a Dask DataFrame where its partitions are."""

from typing import Any

import dask.dataframe as dd
from dask.delayed import delayed

from streameval.core.accumulator import Accumulator
from streameval.errors import InputError
from streameval.integrations.frames import Job, Names

_FAN_IN = 8


def evaluate(
    frame: dd.DataFrame,
    metrics: Accumulator[Any],
    *,
    y_true: Names,
    y_pred: Names,
    sample_weight: str | None = None,
    by: Names | None = None,
    time: str | None = None,
    scheduler: Any = None,
) -> Any:
    """A new accumulator like `metrics` that holds the frame's rows. `metrics` is a template, and is not changed.

    The arguments name columns. A list gives one column per class, label or output. `by` gives a `Grouped`, and `time`
    feeds a `Window` or `Decayed`. `scheduler` is a `Client` or a scheduler's name, if not Dask's current one.

    Each partition becomes a state, and the states are merged in a tree. No row leaves its worker.
    """
    if not isinstance(frame, dd.DataFrame):
        raise InputError(f"frame must be a Dask DataFrame, not {type(frame).__module__}.{type(frame).__name__}.")
    job = Job(metrics, list(frame.columns), y_true=y_true, y_pred=y_pred, sample_weight=sample_weight, by=by, time=time)
    shipped = delayed(job, traverse=False)
    fold, merge = delayed(Job.fold), delayed(Job.merge)
    states = [fold(shipped, [rows], i) for i, rows in enumerate(frame[job.columns].to_delayed())]
    while len(states) > 1:
        states = [merge(shipped, states[i : i + _FAN_IN]) for i in range(0, len(states), _FAN_IN)]
    return job.total(state.compute(scheduler=scheduler) for state in states)
