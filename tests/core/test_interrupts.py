"""Real signals at random moments, and failures in the middle of a change."""

import gc
import os
import random
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

import streameval as se
from streameval.testing import assert_same

RNG = np.random.default_rng(0)
ROWS = 40_000
Y, P, GROUP = RNG.integers(2, size=ROWS), RNG.random(ROWS).round(3), RNG.integers(30, size=ROWS)
TIME = RNG.uniform(0, 3000, ROWS)


def six(**options):
    return se.MetricSet([se.binary_metrics(**options), se.MAE(), se.Brier()])


WRAPPED = {
    "metric": (se.MAE, {}),
    "set": (six, {}),
    "exact": (partial(six, exact=True), {}),
    "groups": (lambda: se.Grouped(six()), {"group": GROUP}),
    "window": (lambda: se.Window(six(), "1h", "10m"), {"time": TIME}),
    "window of groups": (lambda: se.Window(se.Grouped(six()), "1h", "20m"), {"time": TIME, "group": GROUP}),
    "decayed groups": (lambda: se.Decayed(se.Grouped(six()), "10m"), {"time": TIME, "group": GROUP}),
    "last": (lambda: se.LastN(six(), 10**7), {}),
    "groups of last": (lambda: se.Grouped(se.LastN(six(), 10**7)), {"group": GROUP}),
}


@pytest.fixture
def interrupted():
    """Runs a call while a timer sends this process a real SIGINT within `seconds`. Says whether it struck."""
    rng = random.Random(0)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    sender = subprocess.Popen([sys.executable, "-c", SENDER, str(os.getpid())], stdin=subprocess.PIPE, text=True)

    def run(call, seconds):
        done = False
        try:
            print(rng.uniform(0, seconds), file=sender.stdin, flush=True)
            call()
            done = True
            time.sleep(20)
        except KeyboardInterrupt:
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            return not done
        raise AssertionError("The signal was lost.")

    gc.disable()  # Python ignores an interrupt that strikes in the finalizer of another test's garbage
    yield run
    gc.enable()
    sender.communicate()
    signal.signal(signal.SIGINT, before)


SENDER = """
import os, signal, sys, time
for line in sys.stdin:
    time.sleep(float(line))
    os.kill(int(sys.argv[1]), signal.SIGINT)
"""


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.mark.filterwarnings("ignore::streameval.UndefinedMetricWarning")
@pytest.mark.parametrize("name", WRAPPED)
def test_a_change_is_whole_or_absent_and_a_read_changes_nothing(name, interrupted):
    make, columns = WRAPPED[name]

    def feed(accumulator, start, stop, size):
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            accumulator.update(Y[rows], P[rows], **{key: column[rows] for key, column in columns.items()})
        return accumulator

    def holding(rows):
        return feed(make(), 0, rows, ROWS)

    second_half = feed(make(), 2000, 4000, ROWS)
    calls = [
        (lambda a: feed(a, 2000, 4000, 50), range(2000, 4001, 50)),
        (lambda a: feed(a, 2000, ROWS, 19_000), (2000, 21_000, ROWS)),
        (lambda a: a.compute(), (2000,)),
        (lambda a: a.to_bytes(), (2000,)),
        (lambda a: a.reset(), (0, 2000)),
        *[(lambda a: a.merge(second_half), (2000, 4000))] * ("last" not in name),
    ]
    struck = 0
    for call, allowed in calls:
        call(feed(make(), 0, 2000, 200))
        seconds = timed(partial(call, feed(make(), 0, 2000, 200)))
        for _ in range(6):
            accumulator = feed(make(), 0, 2000, 200)
            struck += interrupted(partial(call, accumulator), seconds)
            assert accumulator.count in allowed
            assert_same(accumulator.compute(), holding(accumulator.count).compute(), tolerance=1e-9)
    assert struck or name == "metric"  # whose calls are over before a signal can cross


def test_a_logging_call_is_whole_or_absent_and_the_next_ones_are_kept(tmp_path, interrupted):
    monitor = se.Monitor(se.MAE(), "1h", path=tmp_path / "db", clock=lambda: 1e9)
    struck, singles = 0, 0

    def log(first):
        for start in range(first, first + 2000, 500):
            monitor.log_predictions(range(start, start + 500), P[:500])
            monitor.log_labels(range(start, start + 500), Y[:500])
            monitor.compute()

    log(0)
    seconds = timed(partial(log, 2000))
    for attempt in range(2, 40):
        struck += interrupted(partial(log, 2000 * attempt), seconds)
        monitor.log_predictions(f"single {attempt}", 0.5)
        singles += 1
    with se.Monitor.open(tmp_path / "db", clock=lambda: 1e9) as other:
        for report in (monitor.compute(), other.compute()):
            assert (report.predictions % 500, report.labelled % 500) == (singles, 0)
            assert report.metrics == pytest.approx(abs(Y[:500] - P[:500]).mean())
    assert struck


@pytest.mark.parametrize("name", [name for name in WRAPPED if name != "metric" and "last" not in name])
@pytest.mark.parametrize("size", [10, ROWS])
def test_running_out_of_memory_halfway_never_gives_a_wrong_number(name, size, monkeypatch):
    from streameval.statistics.moments import Moments

    make, columns = WRAPPED[name]
    accumulator = make()

    def feed():
        accumulator.update(Y[:size], P[:size], **{key: column[:size] for key, column in columns.items()})

    def fail(*args):
        raise MemoryError

    feed()
    with monkeypatch.context() as patch:
        patch.setattr(Moments, "add", fail)
        with pytest.raises(MemoryError):  # noqa: PT012  Small batches are counted later.
            feed()
            accumulator.compute()
    for call in (
        accumulator.compute,
        accumulator.to_bytes,
        lambda: make().merge(accumulator),
        lambda: accumulator.count,
    ):
        with pytest.raises(se.BrokenStateError, match="MemoryError"):
            call()
    accumulator.reset()
    feed()
    assert accumulator.count == size


FIRST_CALL = """
import os, signal, sys
import streameval as se

class Strike:
    def find_spec(self, name, *args):
        if name == "numba.core.types":
            os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Strike())
mse = se.MSE()
try:
    mse.update([0.0], [2.0])
except KeyboardInterrupt:
    mse.update([0.0], [2.0])
    print(mse.compute())
"""


def test_the_call_after_an_interrupted_import_of_numba_works():
    assert subprocess.run([sys.executable, "-c", FIRST_CALL], capture_output=True, text=True).stdout == "4.0\n"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_kernel_cache_is_repaired(tmp_path, suffix):
    def run():
        code = "import streameval as se; m = se.MaxError(); m.update([0.0], [2.0]); print(m.compute())"
        settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1", "NUMBA_BOUNDSCHECK": "0"}
        done = subprocess.run([sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True)
        assert done.stdout.endswith("2.0\n")
        return done.stdout

    run()
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(path.read_bytes()[:40])
    assert "data saved" in run()
    again = run()
    assert "data loaded" in again
    assert "data saved" not in again
