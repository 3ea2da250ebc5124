"""The monitor's stores at the sizes of a fleet: `python -m benchmarks.fleet`. It starts PostgreSQL on 127.0.0.1."""

import itertools
import queue
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import psycopg

import streameval as se
from benchmarks.monitoring import new_path, rows
from benchmarks.timing import Race, batches, duration, report
from tests.support.postgres import Server

NOW, DAY = 1_700_006_399.0, 86400
READER = """
import sys, time, streameval as se
start = time.perf_counter()
monitor = se.Monitor.open(sys.argv[1], clock=lambda: float(sys.argv[2]))
assert monitor.compute().predictions and (len(sys.argv) < 4 or monitor.history())
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
LOGGER = """
import select, sys, time, streameval as se
monitor, worst, number = se.Monitor.open(sys.argv[1], clock=lambda: float(sys.argv[2])), 0, 0
print(flush=True)
while not select.select([sys.stdin], [], [], 0.002)[0]:
    start, number = time.perf_counter(), number + 1
    monitor.log_predictions(f"other{number}", 0.5)
    worst = max(worst, time.perf_counter() - start)
print(worst)
"""


def in_postgres(server: Server) -> Race:
    parts = batches(1000, np.char.add("id-", np.arange(200_000).astype(str)), *rows(200_000), convert=np.ndarray.tolist)
    url, names = server.new_database(), map("t{}".format, itertools.count())

    def ours() -> None:
        with se.Monitor(se.binary_metrics(), "1h", "1m", "45m", path=url, name=next(names)) as monitor:
            for ids, truth, scores in parts:
                monitor.log_predictions(ids, scores)
                monitor.log_labels(ids, truth)

    def theirs() -> None:
        with psycopg.connect(url, autocommit=True) as connection:
            run: Any = connection.execute
            run(f"CREATE TABLE {(table := next(names))} (id TEXT PRIMARY KEY, time FLOAT8, score FLOAT8, label INT)")
            insert = f"INSERT INTO {table} SELECT unnest(%b::text[]), %b, unnest(%b::float8[]) ON CONFLICT DO NOTHING"
            update = f"UPDATE {table} t SET label = u.y FROM unnest(%b::text[], %b::int[]) u(id, y) WHERE t.id = u.id"
            for ids, truth, scores in parts:
                run(insert, (ids, time.time(), scores))
                run(update, (ids, truth))

    return Race(ours, {"bare psycopg": theirs}, None)


def buffered_call(path: Any) -> str:
    plain, times = queue.Queue[Any](), []
    with se.Monitor(se.binary_metrics(), "1h", path=path) as monitor, monitor.buffered() as log:
        for call in (lambda *row: plain.put(row)), log.log_predictions:
            start = time.perf_counter()
            for number in range(50_000):
                call(number, 0.5)
            times.append((time.perf_counter() - start) / 50_000)
    return f"{duration(times[1])}, {times[1] / times[0]:.1f}× `Queue.put`"


def fill(monitor: se.Monitor, count: int, seconds: float, groups: int = 0, labelled: bool = True) -> None:
    y, p = rows(100_000)
    with monitor:
        for start in range(0, count, len(y)):
            ids = start + np.arange(len(y))
            monitor.log_predictions(
                ids, p, time=NOW - seconds * (1 - ids / count), group=ids % groups if groups else None
            )
            monitor.log_labels(ids[:: 1 if labelled else 100], y[:: 1 if labelled else 100])


def read(path: Any, *history: str) -> str:
    seconds, kilobytes = subprocess.check_output(
        [sys.executable, "-Wignore", "-c", READER, path, str(NOW), *history]
    ).split()
    return f"{duration(float(seconds))}, {int(kilobytes) / 1000:.0f} MB"


def slowest_call(path: Any) -> str:
    """In this process, which sums the pane up again with default labels, and in another."""
    fill(
        se.Monitor(se.binary_metrics(), "1h", "1h", "1h", default_label=0, path=path, clock=lambda: NOW),
        10**6,
        60,
        0,
        False,
    )
    command, worst = [sys.executable, "-c", LOGGER, path, str(NOW + 3700)], 0.0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout
        other.stdout.readline()
        with se.Monitor.open(path, clock=lambda: NOW + 3700) as monitor:
            for number in range(1500):
                start = time.perf_counter()
                monitor.log_predictions(f"own{number}", 0.5)
                worst = max(worst, time.perf_counter() - start)
                time.sleep(0.002)
            assert monitor.compute(NOW).defaulted == 990_000
        return duration(max(worst, float(other.communicate(b"\n")[0])))


def many_groups(path: Any) -> str:
    fill(se.Monitor(se.binary_metrics(), "1h", "1m", "1h", path=path, clock=lambda: NOW), 600_000, 3599, 10_000)
    return read(path)


def long_wait(path: Any) -> str:
    monitor, start = se.Monitor(se.binary_metrics(), "1d", "1d", "90d", path=path, clock=lambda: NOW), time.time()
    fill(monitor, 20_000_000, 90 * DAY - 1, labelled=False)
    return f"{20e6 / (time.time() - start):,.0f} rows/s to load; {read(path, 'history')}"


def row_size(path: Any) -> str:
    (y, p), rng = rows(500_000), np.random.default_rng(0)
    with se.Monitor(se.binary_metrics(), "1h", "1m", "45m", path=path) as monitor:
        for truth, scores in batches(1000, y, p):
            monitor.log_predictions(ids := [rng.bytes(16).hex() for _ in truth], scores)
            monitor.log_labels(ids, truth)
            monitor.models()  # joined as they come, as in a service
    if isinstance(path, str):
        with psycopg.connect(path) as connection:
            sizes = connection.execute("SELECT pg_total_relation_size(relid) FROM pg_stat_user_tables").fetchall()
        return f"{sum(size for (size,) in sizes) / len(y):.0f} bytes"
    return f"{path.stat().st_size / len(y):.0f} bytes"


MEASURES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("A buffered call", "3×", buffered_call),
    ("The slowest logging call while a pane of 1M rows falls due", "50 ms", slowest_call),
    ("A new process's report on 10,000 groups × 60 panes, 600,000 rows", "3 s, 500 MB", many_groups),
    ("A new process's report and history, 20M rows waiting in 90 panes", "3 s", long_wait),
    ("A labelled row with an id of 32 hex digits", "200 bytes", row_size),
]


def table(server: Server) -> Iterator[str]:
    yield "\n| Work | SQLite | PostgreSQL | Target |\n| --- | --- | --- | --- |"
    for title, target, measure in MEASURES:
        if all(word in title for word in sys.argv[1:]):
            yield f"| {title} | {measure(new_path())} | {measure(server.new_database())} | {target} |"


if __name__ == "__main__":
    postgres = Server()
    try:
        report(
            [
                (
                    "Monitor in PostgreSQL, 200,000 predictions and labels in batches of 1,000",
                    0.6,
                    partial(in_postgres, postgres),
                )
            ]
        )
        for line in table(postgres):
            print(line, flush=True)
    finally:
        postgres.close()
