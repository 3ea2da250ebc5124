"""Every public accumulator, through every way in: `python -m benchmarks.sweep [SECTION [WORD]]`.

A cell is the time of one update, with its share of the final compute, and then the ratio to the fastest peer where
there is one. Peers get CPU tensors. Run it again with THREADS=default to give them their threads.
"""

import inspect
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from scipy.special import expit, softmax

import streameval as se
from benchmarks.peers import CLASSES, TASKS, peers_of
from benchmarks.timing import best_time, duration
from streameval.metrics.task import Classification
from streameval.testing.samples import sample_for
from tests.support import catalogue

UPDATES = {1: 300, 64: 300, 4096: 30, 1_000_000: 1}  # rows in a batch: batches in a run
Batches = list[tuple[tuple[Any, ...], dict[str, Any]]]


def arrays(name: str, task: str | None, rows: int) -> tuple[Any, ...]:
    """Heavy-tailed float32 data, unlike the other benchmarks'. A million scores make a large multiclass batch."""
    rng = np.random.default_rng(rows)
    noise = rng.standard_t(5, (rows, CLASSES) if task in ("multiclass", "multilabel") else rows).astype(np.float32)
    if task == "multiclass":
        y = rng.integers(CLASSES, size=rows)
        return y, softmax(noise + 2 * np.eye(CLASSES, dtype=np.float32)[y], axis=1)
    if task:
        y = (rng.random(noise.shape) < 0.2).astype(np.int64)
        return y, expit(noise + np.float32(1.7) * y.astype(np.float32) - 1)
    made = sample_for(catalogue.build(name), (), {}, rng).args
    return tuple(array[rng.integers(len(array), size=rows)].astype(np.float32) * np.float32(1.01) for array in made)


def cut(size: int, columns: tuple[Any, ...], convert: Callable[[Any], Any] = np.asarray, **extras: Any) -> Batches:
    rows = [slice(start, start + size) for start in range(0, len(columns[0]), size)]
    return [(tuple(convert(c[part]) for c in columns), {k: v[part] for k, v in extras.items()}) for part in rows]


def run(make: Callable[[], Any], batches: Batches, every: bool = False) -> float:
    """Seconds per update. The accumulator is made beforehand, and reset for each run."""
    metric = make()

    def work() -> None:
        metric.reset()
        for args, extras in batches:
            metric.update(*args, **extras)
            if every:
                metric.compute()
        metric.compute()

    return best_time(work, 0.05)[0] / len(batches)


def cells(
    name: str, task: str | None, make: Any = None, prepare: Any = cut, compare: bool = True, every: bool = False
) -> Iterator[str]:
    make = make or partial(catalogue.build, name, **TASKS.get(task or "", {}))
    for size, count in UPDATES.items():
        size = size // CLASSES if size == 1_000_000 and task in ("multiclass", "multilabel") else size
        columns = arrays(name, task, size * count)
        batches = prepare(size, columns)
        ours = run(make, batches, every)
        extras = [{key: torch.from_numpy(value) for key, value in extra.items()} for _, extra in batches if compare]
        theirs = [
            (args, extra) for (args, _), extra in zip(cut(size, columns[::-1], torch.from_numpy), extras, strict=False)
        ]
        times = [timed(peer, theirs, every) for peer in peers_of(name, task).values() if compare]
        fastest = min(filter(None, times), default=None)
        yield duration(ours) + (f", {fastest / ours:.1f}×" if fastest else "")


class Indexing:
    """No peer takes a mask, so its users index the batch."""

    def __init__(self, peer: Any) -> None:
        self._metric = peer()
        self.reset, self.compute = self._metric.reset, self._metric.compute

    def update(self, *args: Any, mask: Any) -> None:
        self._metric.update(*(arg[mask] for arg in args))


def timed(peer: Any, batches: Batches, every: bool) -> float | None:
    if "mask" in batches[0][1]:
        peer = partial(Indexing, peer)
    elif "sample_weight" in batches[0][1]:
        names = {"weight", "sample_weight"} & set(inspect.signature(peer().update).parameters)
        if not names:
            return None
        batches = [(args, dict.fromkeys(names, extra["sample_weight"])) for args, extra in batches]
    try:
        return run(peer, batches, every)
    except (ValueError, RuntimeError):  # some refuse one row, or a batch that a mask emptied
        return None


def forms() -> Iterator[tuple[str, str | None]]:
    for name, cls in catalogue.CLASSES.items():
        if issubclass(cls, Classification):
            yield from ((name, task) for task in TASKS if task not in catalogue.NOT_FOR.get(name, ()))
        elif not issubclass(cls, se.MetricSet | se.Grouped | se.Window | se.LastN | se.Decayed):
            yield name, None


def title(name: str, task: str | None) -> str:
    return name if task is None else f"{name}, {task}"


TYPICAL = [("MSE", None), ("F1", "binary"), ("AUROC", "binary"), ("F1", "multiclass")]


def metrics() -> Iterator[tuple[str, Iterator[str]]]:
    return ((title(*form), cells(*form)) for form in forms())


def containers() -> Iterator[tuple[str, Iterator[str]]]:
    def plain(array: Any) -> Any:
        return (array[0] if len(array) == 1 else array).tolist()

    ways = {
        "scalars and lists": plain,
        "torch": torch.from_numpy,
        "pandas": pd.Series,
        "polars": pl.Series,
        "Arrow": pa.array,
    }
    for form in TYPICAL[:3]:
        for way, convert in ways.items():
            yield f"{title(*form)}, {way}", cells(*form, prepare=partial(cut, convert=convert), compare=way == "torch")


def options() -> Iterator[tuple[str, Iterator[str]]]:
    def extra(keyword: str, values: Callable[[int], Any]) -> Any:
        return lambda size, columns: cut(size, columns, **{keyword: values(len(columns[0]))})

    def words(size: int, columns: Any) -> Batches:
        return cut(size, (np.array(["ham", "spam"], object)[columns[0]], columns[1]))

    rng = np.random.default_rng(1)
    for form in TYPICAL:
        yield (
            f"{title(*form)}, weights",
            cells(*form, prepare=extra("sample_weight", partial(rng.random, dtype=np.float32))),
        )
        yield f"{title(*form)}, mask", cells(*form, prepare=extra("mask", lambda rows: rng.random(rows) < 0.9))
        yield f"{title(*form)}, `compute()` after every update", cells(*form, every=True)
    named = partial(se.F1, pos_label="spam", neg_label="ham")
    yield "F1, binary, string labels", cells("F1", "binary", named, words, compare=False)

    group, time = (
        extra("group", lambda rows: rng.integers(50, size=rows)),
        extra("time", lambda rows: np.linspace(0, 7200, rows)),
    )
    for label, make, prepare in (
        ("`binary_metrics()`", se.binary_metrics, cut),
        ("the same in 50 groups", lambda: se.Grouped(se.binary_metrics()), group),
        ("the same in a window of 60 panes", lambda: se.Window(se.binary_metrics(), "1h"), time),
        ("the same, decayed", lambda: se.Decayed(se.binary_metrics(), "10m"), time),
        ("the same, last 10,000 rows", lambda: se.LastN(se.binary_metrics(), 10_000), cut),
    ):
        yield label, cells("F1", "binary", make, prepare, compare=False)


def calls() -> Iterator[tuple[str, Iterator[str]]]:
    def timings(name: str, task: str | None) -> Iterator[str]:
        full = catalogue.build(name, **TASKS.get(task or "", {}))
        sample = sample_for(full, arrays(name, task, 50_000), {}, np.random.default_rng(0))
        data, total = sample.feed(full).to_bytes(), full.copy()
        merge = full.empty if name == "LastN" else total.copy
        works = lambda: full.copy().compute(), lambda: merge().merge(full), full.to_bytes, partial(se.from_bytes, data)
        return (duration(best_time(work, 0.02)[0]) for work in works)

    for name in catalogue.CLASSES:
        form = next((form for form in forms() if form[0] == name), (name, "binary"))
        yield name, (cell for form in [form] for cell in timings(*form))


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    section, word = [*sys.argv[1:], "", ""][:2]
    for rows in (metrics, containers, options, calls):
        if section in ("", rows.__name__):
            sizes = ["1 row", "64 rows", "4,096 rows", "1M values"]
            header = ["`compute`", "`merge`", "`to_bytes`", "`from_bytes`"] if rows is calls else sizes
            print(f"\n| {rows.__name__.title()} | {' | '.join(header)} |\n|{' --- |' * 5}")
            for label, found in rows():
                if word in label:
                    print(f"| {label} | {' | '.join(found)} |", flush=True)


if __name__ == "__main__":
    main()
