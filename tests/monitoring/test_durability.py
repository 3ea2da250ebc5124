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
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from tests.support.clock import Clock

pytestmark = pytest.mark.filterwarnings("ignore::streameval.UndefinedMetricWarning")

# Each process sends the same rows in an order of its own, some twice, and labels before or after predictions.
WRITER = """
import sys, numpy as np, streameval as se
rng = np.random.default_rng(int(sys.argv[2]))
monitor = se.Monitor(se.MAE(), "1h", "1m", "1d", path=sys.argv[1], clock=lambda: 1e9 + 1)
while True:
    batch, side = int(rng.integers(3000)), "pl"[rng.integers(2)]
    ids = rng.permutation(np.arange(5 * batch, 5 * batch + 5))
    print("?", side, batch, flush=True)
    try:
        if side == "p":
            monitor.log_predictions(ids, ids / 8, time=1e9 - ids % 3000, group=batch)
        else:
            monitor.log_labels(ids, ids % 7)
    except se.StorageError:
        continue
    print("!", side, batch, flush=True)
"""


def race(path, tmp_path, lives, meanwhile=lambda: None):
    """Four writers at a time, killed while they log and join. Checks each batch against what they were told."""
    rng, said = random.Random(0), []
    se.Monitor(se.MAE(), "1h", "1m", "1d", path=path).close()
    for life in range(lives):
        logs, processes = [tmp_path / f"log{life}{number}" for number in range(4)], []
        try:
            for number, log in enumerate(logs):
                with log.open("w") as file:
                    command = [sys.executable, "-c", WRITER, path, str(4 * life + number)]
                    processes.append(subprocess.Popen(command, stdout=file))
            while not all("!" in log.read_text() for log in logs):
                assert all(process.poll() is None for process in processes)
                time.sleep(0.05)
            meanwhile()
            for process in processes:
                time.sleep(rng.uniform(0.1, 0.5))
                assert process.poll() is None
                process.kill()
        finally:
            for process in processes:
                process.kill()
                process.wait()
        said += [tuple(line.split()) for log in logs for line in log.read_text().split("\n")[:-1]]
    said, report = set(said), se.Monitor.open(path, clock=lambda: 1e9 + 1).compute()
    assert report.labelled
    for batch in range(3000):
        part, ids = report.group_reports.get(batch), np.arange(5 * batch, 5 * batch + 5)
        sure, tried = ({side: (mark, side, str(batch)) in said for side in "pl"} for mark in "!?")
        assert (part.predictions if part else 0) in {5 * sure["p"], 5 * tried["p"]}
        if part:
            assert part.labelled in {5 * sure["l"], 5 * tried["l"]}
            assert not part.labelled or part.metrics == pytest.approx(np.abs(ids / 8 - ids % 7).mean())


def test_kill_9_of_four_racing_writers_loses_no_acknowledged_row_and_counts_none_twice(database, tmp_path):
    race(database, tmp_path, lives=2)


def test_writers_outlive_a_crash_of_postgres(postgres, postgres_server, tmp_path):
    def crash():
        time.sleep(0.7)
        postgres_server.crash()
        postgres_server.start()

    idle = se.Monitor(se.MAE(), "1h", path=postgres, name="idle")
    race(postgres, tmp_path, lives=1, meanwhile=crash)
    idle.log_predictions(1, 0.5)
    assert idle.compute().predictions == 1


REPLAYER = """
import sys, streameval as se
monitor = se.Monitor(se.MAE(), "1h", path=sys.argv[1])
for batch in range(int(sys.argv[2]), 10**9):
    ids = list(range(5 * batch, 5 * batch + 5))
    monitor.log_predictions(ids, [1.0] * 5)
    monitor.log_labels(ids, [3.0] * 5)
    print(batch, flush=True)
"""


def test_two_killed_processes_that_replay_the_same_rows_count_each_once(database):
    path, rng, done = database, random.Random(0), 0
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


def test_threads_and_forked_children_share_one_monitor(database):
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
    subprocess.run([sys.executable, "-c", code, database], check=True, timeout=120)
    report = se.Monitor.open(database).compute()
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
            monitor.close()  # the upkeep that half a real second would have brought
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


def test_a_crash_in_mid_migration_loses_nothing(tmp_path):
    code = """
import os, sys, streameval as se
from streameval.monitoring import schema_1
schema_1._move_labels = lambda *arguments: os.kill(os.getpid(), 9)
se.Monitor.open(sys.argv[1])
"""
    path = shutil.copy(Path(__file__).parent / "version_1" / "monitor.db", tmp_path)
    before = list(sqlite3.connect(path).iterdump())
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -9
    assert list(sqlite3.connect(path).iterdump()) == before


def test_a_backup_is_in_wal_mode_again_once_opened(tmp_path):
    with se.Monitor(se.MAE(), "1h", path=tmp_path / "db") as monitor:
        monitor.log_predictions(1, 0.5)
    sqlite3.connect(tmp_path / "db").execute("VACUUM INTO ?", [str(tmp_path / "copy")])
    assert se.Monitor.open(tmp_path / "copy").compute().predictions == 1
    assert sqlite3.connect(tmp_path / "copy").execute("PRAGMA journal_mode").fetchone() == ("wal",)
