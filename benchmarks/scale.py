"""State sizes, merges, growth and start-up: `python -m benchmarks.scale`."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from typing import Any

import numpy as np

import streameval as se
from benchmarks.timing import best_time, duration
from tests.support import families

rng = np.random.default_rng(7)


def filled(accumulator: Any, rows: int) -> Any:
    for start in range(0, rows, 10**6):
        accumulator.update(*families.calibrated(rng, min(rows - start, 10**6)))
    return accumulator


def states() -> None:
    print("| State | Rows | In memory | Saved | `to_bytes` | `from_bytes` |\n| --- | --- | --- | --- | --- | --- |")
    for make, rows in ((se.MSE, 10**6), *((se.binary_metrics, rows) for rows in (100, 10**4, 10**6, 10**8))):
        se.from_bytes(filled(make(), min(rows, 10**6)).to_bytes()).compute()  # loads the kernels
        tracemalloc.start()
        accumulator = filled(make(), rows)
        accumulator.compute()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        seconds, data = best_time(accumulator.to_bytes, 0.2)
        times = duration(seconds), duration(best_time(partial(se.from_bytes, data), 0.2)[0])
        print(
            f"| `{make.__name__}` | {rows:,} | {held / 1e3:,.0f} KB | {len(data) / 1e3:,.1f} KB | {' | '.join(times)} |"
        )


def merges() -> None:
    print("\n| Full histograms merged | Time | Each | Saved | Width of `bounds()` |\n| --- | --- | --- | --- | --- |")
    workers = [filled(se.AUROC(), int(rows)) for rows in rng.uniform(2e5, 2e6, 100)]
    for count in (100, 1000, 10_000):
        start = time.perf_counter()
        total = se.merge(workers[i % 100].copy() for i in range(count))
        seconds, (low, high) = time.perf_counter() - start, total.bounds()
        size = len(total.to_bytes()) / 1e3
        print(f"| {count:,} | {duration(seconds)} | {duration(seconds / count)} | {size:.0f} KB | {high - low:.1e} |")


def growth() -> None:
    """Each job at one size and at ten times that, in the thing named."""

    def rows(count: int) -> Any:
        return se.binary_metrics(), families.calibrated(rng, count), {}

    def exact(count: int) -> Any:
        return se.AUROC(exact=True), families.calibrated(rng, count), {}

    def classes(count: int) -> Any:
        return se.multiclass_metrics(count), (np.arange(20_000) % count, rng.dirichlet(np.ones(count), 20_000)), {}

    def groups(count: int) -> Any:
        return (
            se.Grouped(se.binary_metrics()),
            families.calibrated(rng, 200 * count),
            {"group": np.arange(200 * count) % count},
        )

    def panes(count: int) -> Any:
        return (
            se.Window(se.binary_metrics(), count, 1),
            families.calibrated(rng, 200 * count),
            {"time": np.arange(200 * count) / 200},
        )

    def run(template: Any, arrays: Any, columns: Any) -> Any:
        accumulator = template.empty()
        accumulator.update(*arrays, **columns)
        return accumulator.compute()

    print("\n| Ten times the | From | Time | To | Time | Factor |\n| --- | --- | --- | --- | --- | --- |")
    jobs = {"rows": (rows, 10**6), "rows, `exact=True`": (exact, 10**6), "classes": (classes, 100)}
    for name, (job, size) in (jobs | {"groups": (groups, 1000), "panes": (panes, 1000)}).items():
        small, large = (best_time(partial(run, *job(count)), 0.5)[0] for count in (size, 10 * size))
        print(f"| {name} | {size:,} | {duration(small)} | {10 * size:,} | {duration(large)} | {large / small:.1f} |")


FIRST = """
import sys, time
start = time.perf_counter()
import numpy as np, streameval as se
se.AUROC().step(np.arange(int(sys.argv[1])) % 2, np.random.default_rng(0).random(int(sys.argv[1])))
print(time.perf_counter() - start)
"""


def start_up() -> None:
    print("\n| Import and a first AUROC | Cold kernel cache | Warm |\n| --- | --- | --- |")
    for rows in (1000, 10**6):
        with tempfile.TemporaryDirectory() as cache:
            command, environment = [sys.executable, "-c", FIRST, str(rows)], os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, warm = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
        print(f"| {rows:,} rows | {duration(cold)} | {duration(warm)} |")


if __name__ == "__main__":
    for part in (states, merges, growth, start_up):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
