"""Evaluate a Spark DataFrame where its partitions are."""

import functools
import importlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import PythonException
from pyspark.sql import Column, DataFrame, types

from streameval.core.accumulator import Accumulator
from streameval.errors import InputError, MergeError
from streameval.integrations.frames import Job, Names

_BRANCHES = 64  # the most states that reach the driver
_STATES = "part int, state binary"


def evaluate(
    frame: DataFrame,
    metrics: Accumulator[Any],
    *,
    y_true: Names,
    y_pred: Names,
    sample_weight: str | None = None,
    by: Names | None = None,
    time: str | None = None,
) -> Any:
    """A new accumulator like `metrics` that holds the frame's rows. `metrics` is a template, and is not changed.

    The arguments name columns. A list, an array column or an MLlib vector column gives one value per class, label or
    output. `by` gives a `Grouped`, and `time` feeds a `Window` or `Decayed`.

    Each partition becomes a state, a second stage merges those into at most 64, and the driver merges the rest. No row
    leaves its executor. The executors need streameval installed.
    """
    if not isinstance(frame, DataFrame) and not _is_connect_3(frame):
        raise InputError(f"frame must be a Spark DataFrame, not {type(frame).__module__}.{type(frame).__name__}.")
    job = Job(metrics, frame.columns, y_true=y_true, y_pred=y_pred, sample_weight=sample_weight, by=by, time=time)
    # mapInArrow cannot take names with dots in them.
    columns = [_plain(frame, name, key=name in job.group_columns) for name in job.columns]
    rows = frame.select(*(column.alias(f"c{i}") for i, column in enumerate(columns)))
    states = rows.mapInArrow(functools.partial(_fold, job), _STATES)
    # By key and not round-robin, so that a recomputed state goes where the lost one went. With no number of partitions
    # given, Spark joins small branches into one task.
    branches = states.repartition(states["part"] % _BRANCHES).sortWithinPartitions("part")
    try:
        merged = branches.mapInArrow(functools.partial(_merge, job), _STATES).collect()
    except PythonException as failure:
        for error in (InputError, MergeError):
            if found := re.search(rf"^\s*{error.__module__}\.{error.__name__}: (.*)", str(failure), re.MULTILINE):
                raise error(found[1]) from None
        raise
    return job.total(row["state"] for row in sorted(merged))


def _is_connect_3(frame: object) -> bool:
    """Before Spark 4, a Spark Connect frame is no `pyspark.sql.DataFrame`. Importing its class would need gRPC."""
    return type(frame).__module__ == "pyspark.sql.connect.dataframe" and not isinstance(frame, DataFrame)


def _plain(frame: DataFrame, name: str, key: bool) -> Column:
    """The column, in a type that Arrow hands to NumPy. A decimal that may be an id or a label keeps every digit."""
    column, kind = frame["`" + name.replace("`", "``") + "`"], frame.schema[name].dataType
    if isinstance(kind, types.DecimalType):
        if kind.scale == 0 and kind.precision <= 18:
            return column.cast("long")
        return column if key or kind.scale == 0 else column.cast("double")
    if type(kind).__name__ == "VectorUDT":
        # Imported here, since workers import this module too.
        functions = importlib.import_module(f"pyspark.ml{'.connect' if _is_connect_3(frame) else ''}.functions")
        column = functions.vector_to_array(column)
    return column


def _fold(job: Job, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    part = TaskContext.get().partitionId()  # type: ignore[union-attr]
    yield _row(part, job.fold((batch.rename_columns(job.columns) for batch in batches), part))


def _merge(job: Job, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    rows = (row for batch in batches for row in batch.to_pylist())
    if (first := next(rows, None)) is not None:
        yield _row(first["part"], job.merge(row["state"] for row in itertools.chain([first], rows)))


def _row(part: int, state: bytes) -> pa.RecordBatch:
    return pa.record_batch({"part": pa.array([part], pa.int32()), "state": pa.array([state], pa.binary())})
