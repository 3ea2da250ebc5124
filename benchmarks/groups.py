"""Many groups against polars, which has the whole frame: `python -m benchmarks.groups [WORD...]`."""

import sys
import time
import tracemalloc
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

import streameval as se
from benchmarks.timing import Race, batches, best_time, duration, report
from tests.support import families

ROWS, BATCH = 4_000_000, 65_536
y, p = pl.col("y"), pl.col("p")
# Each as ours, and as a polars user would write it.
METRICS = {
    "MAE": (se.MAE, (y - p).abs().mean()),
    "F1": (partial(se.F1, zero_division=0), (2 * (y * (p > 0.5)).sum() / (y.sum() + (p > 0.5).sum())).fill_nan(0)),
    "AUROC": (se.AUROC, ((p.rank() * y).sum() - y.sum() * (y.sum() + 1) / 2) / (y.sum() * (pl.len() - y.sum()))),
}


def keys_of(kind: str, groups: int) -> Any:
    """Integer ids are scattered, not 0, 1, 2 and so on."""
    rng = np.random.default_rng(8)
    ids, codes = rng.choice(10**9, groups, replace=False), rng.integers(groups, size=ROWS)
    if kind == "integer":
        return ids[codes]
    coded = pa.DictionaryArray.from_arrays(codes.astype(np.int32), [f"user_{id_}" for id_ in ids])
    return coded if kind == "categorical" else coded.dictionary_decode()


def grouped(name: str, kind: str, groups: int, as_dict: bool = False) -> Race:
    (truth, scores), keys = families.calibrated(np.random.default_rng(7), ROWS), keys_of(kind, groups)
    truth, (make, expression) = truth.astype(float if name == "MAE" else np.int64), METRICS[name]
    parts = batches(BATCH, truth, scores, keys, convert=lambda column: column)
    frame = pl.DataFrame({"y": truth, "p": scores, "key": pl.Series(keys)})

    def ours() -> Any:
        metric = se.Grouped(make(), max_groups=groups)
        for first, second, group in parts:
            metric.update(first, second, group=group)
        with se.errors.quietly():
            return metric.compute() if as_dict else metric.to_columns()[name.lower()]

    def theirs() -> Any:
        return frame.group_by("key").agg(value=expression)["value"]

    found = list(ours().values()) if as_dict else ours()
    np.testing.assert_allclose(np.sort(found), np.sort(theirs().to_numpy()), 1e-9, 1e-12)
    return Race(ours, {"polars": theirs}, None)


def one_row() -> None:
    truth, scores = (column.tolist() for column in families.calibrated(np.random.default_rng(7), 50_000))
    rows = list(zip(truth, scores, [f"country {i % 20}" for i in range(len(truth))], strict=True))

    def work() -> Any:
        window = se.Window(se.Grouped(se.binary_metrics()), "1h", "1m")
        for first, second, group in rows:
            window.update(first, second, group=group)
        return window.compute()

    print(f"\nOne row into `Window(Grouped(binary_metrics()))`: {duration(best_time(work)[0] / len(rows))}")


def a_million() -> None:
    rng, keys = np.random.default_rng(7), keys_of("integer", 1_020_000)  # of which a million occur
    parts = batches(BATCH, *rng.normal(size=(2, ROWS)), keys)

    def filled(some: Any) -> Any:
        metrics = se.Grouped(se.regression_metrics(), max_groups=2_000_000)
        for first, second, group in some:
            metrics.update(first, second, group=group)
        return metrics

    se.from_bytes(filled(parts[:2]).to_bytes()).merge(filled(parts[:2]))  # loads the kernels
    tracemalloc.start()
    metrics = filled(parts)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    saving, data = best_time(metrics.to_bytes)
    loading, other = best_time(partial(se.from_bytes, data))
    start = time.perf_counter()
    metrics.merge(other)
    times = map(duration, (saving, loading, time.perf_counter() - start))
    print("\n| Groups of `regression_metrics()` | In memory | Save | Load | Merge |\n| --- | --- | --- | --- | --- |")
    print(f"| {len(metrics.keys()):,} | {held / 1e6:.0f} MB | {' | '.join(times)} |")


def races() -> Any:
    for kind in ("integer", "string", "categorical"):
        for name in ("MAE", "F1") if kind == "integer" else ("MAE",):
            for groups in (10, 1000, 1_000_000)[kind != "integer" :]:
                target = 1 if kind != "integer" else 1.5 if groups == 10 else 2
                yield f"{name}, {groups:,} {kind} keys", target, partial(grouped, name, kind, groups)
    yield "MAE, 1,000,000 integer keys, as a dict", 1, partial(grouped, "MAE", "integer", 1_000_000, True)
    yield "AUROC, 500,000 integer keys", 4, partial(grouped, "AUROC", "integer", 500_000)


if __name__ == "__main__":
    if sys.argv[1:] != ["one_row"]:
        report(races())
    if len(sys.argv) == 1:
        a_million()
    if sys.argv[1:] in ([], ["one_row"]):
        one_row()
