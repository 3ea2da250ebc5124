import datetime
import tracemalloc

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.errors import quietly
from tests.support.optional import library

T0 = 1_700_000_400  # a multiple of 600


def stream(seed, n=3000):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    times = T0 + np.round(np.linspace(0, 2000, n) - rng.exponential(rng.choice([5, 400]), n))
    return rng, y, np.round(rng.random(n) * 0.7 + 0.3 * y, 3), times, rng.choice(["a", "b"], n)


def replicas(template, rng, y, p, **columns):
    workers = [template.empty() for _ in range(rng.integers(1, 4))]
    for rows in np.split(np.arange(len(y)), np.sort(rng.integers(len(y), size=25))):
        i = rng.integers(len(workers))
        workers[i].update(y[rows], p[rows], **{name: column[rows] for name, column in columns.items()})
        if rng.random() < 0.2:
            workers[i] = se.from_bytes(workers[i].to_bytes())
    return se.merge(workers)


@pytest.mark.parametrize("seed", range(15))
def test_a_window_of_groups_equals_the_raw_rows(seed):
    rng, y, p, times, groups = stream(seed)
    window = replicas(se.Window(se.Grouped(se.binary_metrics()), "10m", "30s"), rng, y, p, time=times, group=groups)
    for now in (None, times.max() + 200):
        last = (now or times.max()) // 30
        for key, values in window.compute(now).items():
            rows = (times // 30 > last - 20) & (groups == key)
            assert values["auroc"] == pytest.approx(sk.roc_auc_score(y[rows], p[rows]), rel=1e-12)
            assert window.current(now)[key].count == rows.sum()
    with quietly():
        history = window.history()
    assert [start.timestamp() // 30 for start in history] == sorted(
        set(times[times // 30 > times.max() // 30 - 20] // 30)
    )
    start, values = next(iter(history.items()))
    rows = (times // 30 == start.timestamp() // 30) & (groups == "a")
    assert values["a"]["accuracy"] == pytest.approx(sk.accuracy_score(y[rows], p[rows] > 0.5))


@pytest.mark.parametrize("batch", [1, 70, 3000])
def test_late_rows_are_counted_whatever_the_batches(batch):
    _, y, p, times, _ = stream(3)
    window = se.Window(se.MSE(), "1m", "30s")
    for start in range(0, len(y), batch):
        window.update(y[start : start + batch], p[start : start + batch], time=times[start : start + batch])
    assert window.late == (times // 30 <= np.maximum.accumulate(times) // 30 - 2).sum() > 0


def test_an_idle_window_empties_and_reading_changes_nothing():
    window = se.Window(se.MSE(), "1h", "1m")
    window.update(0, 2, time=T0)
    assert window.compute(now=T0 + 3599) == 4
    with pytest.warns(se.UndefinedMetricWarning):
        assert np.isnan(window.compute(now=T0 + 3600))
    assert window.compute() == 4


def test_a_window_that_is_no_longer_held_is_refused():
    window = se.Window(se.MSE(), "1h", "1m")
    window.update([0, 0], [1, 2], time=[T0, T0 + 7200])
    with pytest.raises(se.InputError, match="no longer held"):
        window.compute(now=T0)


def test_a_row_slightly_ahead_of_the_clock_pushes_nothing_out():
    window = se.Window(se.MSE(), "2m", "1m", clock=lambda: T0)
    window.update([0, 0], [1, 5], time=[T0 - 30, T0 + 500])
    window.update(0, 3, time=T0)
    assert (window.compute(now=T0), window.late) == (5, 0)


MOMENT = datetime.datetime(2023, 11, 14, 22, 20, 59, 999999)


@pytest.mark.parametrize(
    "make",
    [
        lambda: MOMENT,
        lambda: [MOMENT.replace(tzinfo=datetime.UTC).astimezone(datetime.timezone(datetime.timedelta(hours=9)))],
        lambda: np.datetime64("2023-11-14T22:20:59.999999999"),
        lambda: np.array([MOMENT], "datetime64[s]"),
        lambda: library("pandas").Timestamp(MOMENT),
        lambda: library("pandas").Series([MOMENT]).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda: library("polars").Series([MOMENT]).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        lambda: library("pyarrow").chunked_array([[MOMENT]]),
    ],
)
def test_every_kind_of_time_lands_in_its_pane(make):
    window = se.Window(se.MSE(), datetime.timedelta(hours=1), np.timedelta64(1, "m"))
    window.update([0], [1], time=make())
    assert [start.timestamp() for start in window.history(now=make())] == [T0]


@pytest.mark.parametrize(("duration", "step"), [("1h", "7m"), ("1M", None), ("soon", None), (-5, None), ("1m", "1h")])
def test_a_bad_duration_is_refused(duration, step):
    with pytest.raises(se.InputError, match="duration"):
        se.Window(se.MSE(), duration, step)


@pytest.mark.parametrize("half_life", [3, 40, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_decay_equals_weights_on_the_raw_rows(seed, half_life):
    rng, y, p, times, _ = stream(seed)
    template = se.Decayed(se.MetricSet([se.AUROC(), se.MAE(), se.ConfusionMatrix()]), half_life)
    now = times.max() + 10
    result, weights = replicas(template, rng, y, p, time=times).compute(now), 0.5 ** ((now - times) / half_life)
    assert result["auroc"] == pytest.approx(sk.roc_auc_score(y, p, sample_weight=weights), rel=1e-11)
    assert result["mae"] == pytest.approx(np.average(abs(y - p), weights=weights), rel=1e-12)
    assert result["confusion_matrix"].tp == pytest.approx(weights @ (y * (p > 0.5)), rel=1e-12)


def test_decay_follows_a_long_drifting_stream_with_pooled_scores():
    rng, decayed, kept = np.random.default_rng(0), se.Decayed(se.AUROC(), 1), []
    for second in range(1500):
        y = rng.integers(2, size=2000)
        kept = [*kept[-50:], (y, rng.normal(size=2000) + y + second / 100, np.full(2000, second))]
        decayed.update(*kept[-1][:2], time=second)
    y, p, times = map(np.concatenate, zip(*kept, strict=True))
    assert decayed.compute() == pytest.approx(sk.roc_auc_score(y, p, sample_weight=2.0 ** (times - 1500)), abs=5e-5)


@pytest.mark.parametrize("batch", [1, 13, 700])
def test_last_n_is_exactly_the_last_rows(batch):
    _, y, p, _, groups = stream(0)
    overall, each = se.LastN(se.Grouped(se.AUROC()), 500), se.Grouped(se.LastN(se.AUROC(), 500))
    for start in range(0, len(y), batch):
        for accumulator in (overall, each):
            accumulator.update(y[start : start + batch], p[start : start + batch], group=groups[start : start + batch])
    own = np.flatnonzero(groups == "a")
    for accumulator, rows in ((overall, own[own >= 2500]), (each, own[-500:])):
        assert accumulator.compute()["a"] == pytest.approx(sk.roc_auc_score(y[rows], p[rows]), rel=1e-12)


@pytest.mark.parametrize(
    "accumulator",
    [se.Window(se.Grouped(se.binary_metrics()), 20, 1), se.LastN(se.Grouped(se.MSE()), 1000), se.Grouped(se.MSE())],
    ids=repr,
)
def test_memory_does_not_grow_with_the_stream(accumulator):
    _, y, p, _, groups = stream(0, 300)
    sizes = []
    for second in range(900):
        accumulator.update(y, p, group=groups, **({"time": second} if isinstance(accumulator, se.Window) else {}))
        if second == 100:
            tracemalloc.start()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[700:]) < max(sizes[:400]) + 100_000


def test_weights_that_decay_to_nothing_leave_a_state_that_loads():
    rng, decayed = np.random.default_rng(0), se.Decayed(se.AUROC(max_bins=100), 1)
    decayed.update(rng.integers(2, size=50), rng.random(50), time=0)
    y, p = rng.integers(2, size=90), rng.random(90)
    decayed.update(y, p, time=5000)
    assert se.from_bytes(decayed.to_bytes()).compute() == pytest.approx(sk.roc_auc_score(y, p), rel=1e-12)


def test_a_window_of_many_distinct_scores_saves_and_goes_on():
    rng, window = np.random.default_rng(0), se.Window(se.AUROC(max_bins=512), 60, 1)
    y, p = rng.integers(2, size=6000), rng.random(6000)
    window.update(y, p, time=np.arange(6000) / 100)
    total = window.current()
    for held in (se.from_bytes(total.to_bytes()), total):
        held.update(y, p)
        assert held.bounds().low <= sk.roc_auc_score(y, p) <= held.bounds().high
