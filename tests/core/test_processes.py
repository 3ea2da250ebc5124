"""Threads, forks, and the kernel cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se

Y = np.random.default_rng(0).integers(2, size=3000)
P = np.round(np.random.default_rng(1).random(3000) * 0.8 + 0.2 * Y, 3)


def test_threads_lose_no_rows_while_others_read_and_merge():
    metrics, other = se.binary_metrics(), se.binary_metrics()
    metrics.update(Y, P)
    other.update(Y, P)

    def work(batch):
        for _ in range(20):
            if batch is None:
                metrics.merge(other)
                assert metrics.compute()["auroc"] > 0.5
                assert other.empty().merge(metrics).count >= 3000
            else:
                for start in range(0, 3000, batch):
                    metrics.update(Y[start : start + batch], P[start : start + batch])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, [3, 10, 100, 1500, 3000, None]))
    finally:
        sys.setswitchinterval(interval)
    assert metrics.count == 3000 * 121
    assert metrics.compute()["auroc"] == pytest.approx(sk.roc_auc_score(Y, P), rel=1e-12)
    assert metrics.compute()["accuracy"] == pytest.approx(sk.accuracy_score(Y, P > 0.5), rel=1e-12)


FORK = """
import os, threading, numpy as np, streameval as se
metrics, stop = se.MetricSet([se.ConfusionMatrix(), se.AUROC()]), threading.Event()
y, p = np.arange(200_000) % 2, np.linspace(0, 1, 200_000)

def busy():
    while not stop.is_set():
        metrics.update(y, p)

thread = threading.Thread(target=busy, daemon=True)
thread.start()
for _ in range(15):
    if (child := os.fork()) == 0:
        metrics.update(y, p)
        os._exit(int(metrics.compute()["confusion_matrix"].to_numpy(rows="actual").sum() != metrics.count))
    assert os.waitpid(child, 0)[1] == 0
stop.set()
thread.join()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_fork_during_another_threads_update_gets_a_whole_state():
    assert subprocess.run([sys.executable, "-c", FORK], timeout=120, check=False).returncode == 0


FIRST = "import numpy as np, streameval as se; print(se.AUROC().step([0, 1, 0], np.array([1, 2, 3], '{}')))"


def start(dtype="f8", cwd=None, **environment):
    environment = {key: value for key, value in (os.environ | environment).items() if value}
    command = [sys.executable, "-c", FIRST.format(dtype)]
    return subprocess.Popen(
        command, env=environment, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_eight_cold_processes_share_one_cache_that_survives_damage(tmp_path):
    def outputs(dtypes):
        processes = [start(dtype, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_BOUNDSCHECK="") for dtype in dtypes]
        return {process.communicate()[0] for process in processes}

    assert outputs(["f4", "f8", "i4", "i8"] * 2) == {"0.5\n"}
    files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    assert files
    assert outputs(["f4", "i8"]) == {"0.5\n"}
    assert files == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    for path in files:
        path.write_bytes(path.read_bytes()[:20])
    assert outputs(["f4"]) == {"0.5\n"}


@pytest.mark.parametrize("zipped", [False, True])
def test_an_install_with_nowhere_to_write_works(tmp_path, zipped):
    site = tmp_path / "site"
    shutil.copytree(Path(se.__file__).parent, site / "streameval", ignore=shutil.ignore_patterns("__pycache__"))
    if zipped:
        site = shutil.make_archive(str(site), "zip", site)
    else:
        for folder in [path for path in site.rglob("*") if path.is_dir()]:
            (folder / "__pycache__").touch()  # a file in its place stops root too
    nowhere = {"HOME": "/dev/null", "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    assert start(cwd=tmp_path, PYTHONPATH=str(site), **nowhere).communicate()[0] == "0.5\n"
    assert not list(tmp_path.rglob("*.nbi"))
