import gc
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from tests.support.clock import Clock

pytestmark = pytest.mark.filterwarnings("ignore::streameval.UndefinedMetricWarning")

# Its clock runs fast, so that panes are being settled when the kill comes.
WRITER = """
import sys, time, streameval as se
path, name, batch, began = sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
monitor = se.Monitor(se.MAE(), 10, 1, 10, keep=1e6, path=path, clock=lambda: 1e9 + 40 * (time.time() - began))
se.MAE().step([0.0], [1.0])
while True:
    ids = [f"{name}-{batch}-{i}" for i in range(5)]
    monitor.log_predictions(ids, [1.0] * 5, group=f"{name}{batch % 2}")
    print(batch, flush=True)
    batch += 1
"""


def test_kill_9_in_two_processes_loses_no_acknowledged_row_and_counts_none_twice(tmp_path):
    path, began, rng = tmp_path / "db", time.time(), random.Random(0)

    def run(name):
        acknowledged = 0
        for life in range(4):
            command = [sys.executable, "-c", WRITER, path, f"{name}{life}-", "0", str(began)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                first = process.stdout.readline()
                time.sleep(rng.uniform(0.05, 0.8))
                process.kill()
                acknowledged = len((first + process.stdout.read()).splitlines())
            assert acknowledged
            yield f"{name}{life}-", acknowledged

    with ThreadPoolExecutor(2) as pool:
        lives = dict(item for items in pool.map(lambda name: list(run(name)), "ab") for item in items)
    monitor = se.Monitor.open(path, clock=lambda: 1e9 + 40 * (time.time() - began))
    counted = dict.fromkeys(lives, 0)
    for report in monitor.history().values():
        for group, part in report.group_reports.items():
            counted[group[:-1]] += part.predictions
    late = report.late  # a batch that waited for the other process past its own deadline
    assert all(counted[name] % 5 == 0 and counted[name] <= 5 * (batches + 1) for name, batches in lives.items())
    assert sum(max(5 * batches - counted[name], 0) for name, batches in lives.items()) <= late
    database = sqlite3.connect(path)
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert database.execute("SELECT count(*) FROM settled").fetchone()[0] > 10


REPLAYER = """
import sys, streameval as se
monitor = se.Monitor(se.MAE(), "1h", path=sys.argv[1])
for batch in range(int(sys.argv[2]), 10**9):
    ids = list(range(5 * batch, 5 * batch + 5))
    monitor.log_predictions(ids, [1.0] * 5)
    monitor.log_labels(ids, [3.0] * 5)
    print(batch, flush=True)
"""


def test_two_killed_processes_that_replay_the_same_rows_count_each_once(tmp_path):
    path, rng, done = tmp_path / "db", random.Random(0), 0
    for _ in range(3):
        command = [sys.executable, "-c", REPLAYER, path, str(max(done - 20, 0))]
        processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
        lines = [process.stdout.readline() for process in processes]
        for process in processes:
            time.sleep(rng.uniform(0.01, 0.2))
            process.kill()
            lines += process.communicate()[0].split()
        done = max(done, max(map(int, lines)) + 1)
        report = se.Monitor.open(path).compute()
        assert 5 * done <= report.labelled <= report.predictions <= 5 * done + 5
        assert report.metrics == 2


def test_threads_and_forked_children_share_one_monitor(tmp_path):
    code = """
import os, sys, threading, streameval as se
monitor = se.Monitor(se.MAE(), "1h", path=sys.argv[1])

def work(name):
    for i in range(100):
        monitor.log_predictions(f"{name}{i}", 1.0)
        monitor.log_labels(f"{name}{i}", 0)
        monitor.compute()

threads = [threading.Thread(target=work, args=name) for name in "ab"]
[thread.start() for thread in threads]
children = []
for name in "cd":
    children.append(os.fork())
    if not children[-1]:
        work(name)
        os._exit(0)
[thread.join() for thread in threads]
assert not any(os.waitpid(child, 0)[1] for child in children)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "db"], check=True, timeout=120)
    report = se.Monitor.open(tmp_path / "db").compute()
    assert (report.predictions, report.labelled, report.metrics) == (400, 400, 1)


FULL = """
import resource, signal, sys, streameval as se
monitor = se.Monitor(se.MAE(), "1h", path=sys.argv[1])
monitor.log_predictions(-1, 0.0)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, -1))
try:
    for batch in range(1000):
        monitor.log_predictions(range(500 * batch, 500 * batch + 500), [1.0] * 500)
except se.StorageError as error:
    print(batch, error)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
monitor.log_predictions(-2, 0.0)
"""


def test_a_disk_that_takes_no_more_gives_a_clear_error_and_a_database_that_opens(tmp_path):
    done = subprocess.run([sys.executable, "-c", FULL, tmp_path / "db"], capture_output=True, text=True, check=True)
    batches, message = done.stdout.split(" ", 1)
    assert "disk" in message
    assert "Nothing from this call was recorded" in message
    assert se.Monitor.open(tmp_path / "db").compute().predictions == 500 * int(batches) + 2


def test_a_month_leaves_memory_and_file_size_flat(tmp_path):
    rng, clock, sizes = np.random.default_rng(0), Clock(), []
    alerts = [se.Alert("auroc", below=0.4, per_group=True, min_support=10)]
    monitor = se.Monitor(se.AUROC(), "6h", "1h", "1d", path=tmp_path / "db", clock=clock, alerts=alerts)
    for hour in range(30 * 24):
        clock.now += 3600
        ids = np.arange(100) + 100 * hour + 10**6
        monitor.log_predictions(ids, rng.random(100), group=ids % 2 + hour // 24)
        monitor.log_labels(np.r_[ids[20:] - 300, -ids[:5]], rng.integers(2, size=85))
        if hour % 6 == 0:
            monitor.check()
        if hour == 100:
            tracemalloc.start()
        if hour in (10 * 24 - 1, 30 * 24 - 1):
            monitor.close()
            gc.collect()
            sizes.append((tracemalloc.get_traced_memory()[0], sum(map(os.path.getsize, tmp_path.iterdir()))))
    tracemalloc.stop()
    assert sizes[1][0] < 1.1 * sizes[0][0] + 50_000
    assert sizes[1][1] < 1.1 * sizes[0][1]


def test_a_version_1_database_opens(tmp_path):
    folder = Path(__file__).parent / "version_1"
    expected = json.loads((folder / "expected.json").read_text())
    monitor = se.Monitor.open(shutil.copy(folder / "monitor.db", tmp_path), clock=lambda: expected["now"])
    found = [report.to_dict() for report in monitor.history().values()]
    assert found == [pytest.approx(values, rel=1e-9) for values in expected["history"]]
