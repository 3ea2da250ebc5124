import math
import sqlite3
import uuid

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.support.clock import T0, Clock
from tests.support.streaming import OPTIONS, classified

pytestmark = pytest.mark.filterwarnings("ignore::streameval.UndefinedMetricWarning")
STEP, PANES = 60, 10


class Oracle:
    """Every raw row, and the rules in their plainest form."""

    def __init__(self, wait, default):
        self.wait, self.default = wait, default
        self.rows, self.early = {}, {}

    def deadline(self, row):
        return max((row["time"] // STEP + 1) * STEP, row["logged"]) + self.wait

    def predict(self, now, id_, score, time, group):
        if id_ not in self.rows and time // STEP >= (now - self.wait) // STEP - PANES:
            label, came = self.early.pop(id_, (None, now))
            held = came // STEP >= min((now - self.wait) // STEP, now // STEP - PANES + 1)
            label = label if held else None
            self.rows[id_] = {"score": score, "time": time, "logged": now, "group": group, "label": label}

    def label(self, now, id_, label):
        if id_ not in self.rows:
            self.early[id_] = label, now
        elif now < self.deadline(self.rows[id_]):
            self.rows[id_]["label"] = label

    def check(self, report, now, group=None):
        rows = [r for r in self.rows.values() if report.start.timestamp() <= r["time"] < report.end.timestamp()]
        rows = [r for r in rows if group in (None, r["group"])]
        labels = [self.default if r["label"] is None and now >= self.deadline(r) else r["label"] for r in rows]
        pairs = [(label, r["score"]) for label, r in zip(labels, rows, strict=True) if label is not None]
        assert (report.predictions, report.labelled) == (len(rows), len(pairs))
        assert report.waiting == sum(r["label"] is None and now < self.deadline(r) for r in rows)
        if len({label for label, _ in pairs}) == 2:
            y, p = np.array(pairs).T
            assert report.metrics["auroc"] == pytest.approx(sk.roc_auc_score(y, p), rel=1e-12)
            assert report.metrics["accuracy"] == pytest.approx(np.mean(y == (p > 0.5)), rel=1e-12)
        if group is None:
            assert set(report.groups) == {r["group"] for r in rows}
            for key, part in report.group_reports.items():
                self.check(part, now, key)


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_the_raw_rows_under_disorder_repeats_corrections_restarts_and_replicas(seed, database):
    rng, clock = np.random.default_rng(seed), Clock()
    wait, default = [90, 300, 1500][seed % 3], [None, 0][seed % 2]
    options = {"path": database, "clock": clock, "default_label": default}
    oracle, made = Oracle(wait, default), []

    def start():
        return se.Monitor(se.binary_metrics(), PANES * STEP, STEP, wait, **options)

    replicas = [start(), start()]
    for _ in range(220):
        clock.now += float(rng.choice([0, 3, 25, 400], p=[0.3, 0.3, 0.39, 0.01]))
        size, action, which = rng.choice([1, 1, 20]), rng.random(), rng.integers(2)
        monitor = replicas[which]
        if action < 0.4:
            made += [
                (len(made) + i, round(rng.random(), 2), clock.now - rng.exponential(150), "abc"[rng.integers(3)])
                for i in range(size)
            ]
            rows = made[-size:] if rng.random() < 0.8 else [made[i] for i in rng.integers(len(made), size=size)]
            ids, scores, times, groups = rows[0] if size == 1 else map(list, zip(*rows, strict=True))
            monitor.log_predictions(ids, scores, time=times, group=groups)
            for row in rows:
                oracle.predict(clock.now, *row)
        elif action < 0.8:
            ids, labels = len(made) + 8 - rng.integers(80, size=size), rng.integers(2, size=size)
            monitor.log_labels(ids, labels)
            for id_, label in zip(ids.tolist(), labels.tolist(), strict=True):
                oracle.label(clock.now, id_, label)
        elif action < 0.83:
            monitor.close()
            replicas[which] = start()
        else:
            oracle.check(monitor.compute(clock.now - rng.choice([0, wait])), clock.now)
    history = replicas[0].history()
    assert history
    for end, report in history.items():
        assert end.timestamp() % (PANES * STEP) == 0
        oracle.check(report, clock.now)


def test_every_irregular_row_is_counted(database):
    clock = Clock()
    monitor = se.Monitor(se.Accuracy(), "1h", "1m", "10m", clock=clock, path=database)
    monitor.log_labels(["early", "orphan"], [1, 1])
    monitor.log_predictions(["early", "a", "a", "slow"], [0.9, 0.9, 0.1, 0.9])
    monitor.log_predictions("old", 0.5, time=T0 - 7200)
    monitor.log_labels(["a", "a", "a"], [0, 0, 1])
    clock.now += 1200
    monitor.log_labels("slow", 1)
    report = monitor.compute()
    assert (report.metrics, report.predictions, report.labelled, report.unlabelled) == (1, 3, 2, 1)
    assert (report.late, report.repeated, report.orphaned, report.counters["corrected"]) == (2, 2, 0, 1)
    clock.now += 3600
    assert monitor.compute().orphaned == 1
    monitor.log_predictions("next", 0.5)
    assert monitor.compute().orphaned == 1


def test_labels_that_arrive_unevenly_are_shown_with_their_coverage():
    monitor = se.Monitor(se.binary_metrics(), "1h", label_wait="45m")
    monitor.log_predictions(range(100), [0.9] * 100)
    monitor.log_labels(range(27), [1] * 27)
    report = monitor.compute()
    assert (report.metrics["precision"], report.coverage) == (1, 0.27)
    assert "coverage" in str(report)
    assert "0.27" in str(report)


def test_an_hours_window_stays_reportable_for_days_of_waiting():
    clock = Clock()
    monitor = se.Monitor(se.Precision(), "1h", "1m", "3d", default_label=0, clock=clock)
    monitor.log_predictions([1, 2, 3, 4], [0.9] * 4)
    clock.now += 2 * 86400
    monitor.log_labels("1", 1)
    assert [(r.metrics, r.coverage) for r in monitor.history().values()] == [(1, 0.25)]
    clock.now += 86400 + 1800
    monitor.log_predictions(5, 0.1)
    first = next(iter(monitor.history().values()))
    assert (first.metrics, first.coverage, first.defaulted) == (0.25, 1, 3)
    for hour in range(80):
        clock.now += 3600
        for minute in range(60):
            monitor.log_predictions(f"{hour}:{minute}", 0.1, time=clock.now - 60 * minute)
    monitor.close()
    with pytest.raises(se.InputError, match="no longer held"):
        monitor.compute(T0)


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_rows_of_scores_with_weights(task, database):
    y, p, _, _, w = classified(task, weighted=True)
    metrics, p = se.MetricSet([se.F1(**OPTIONS[task]), se.AUROC(**OPTIONS[task])]), p.astype(np.float32)
    monitor = se.Monitor(metrics, "1h", path=database)
    monitor.log_predictions(0, p[0], sample_weight=w[0])
    monitor.log_predictions(np.arange(1, len(y)), p[1:], sample_weight=w[1:])
    monitor.log_labels(np.arange(len(y)), y)
    assert monitor.compute().metrics == pytest.approx(metrics.step(y, p, sample_weight=w), rel=1e-12)


def test_words_uuids_float32_thresholds_and_omitted_rows(database):
    ids = [uuid.uuid4() for _ in range(4)]
    recall = se.Recall(pos_label="fraud", neg_label="fine", threshold=0.3, nan_policy="omit")
    monitor = se.Monitor(recall, "1h", path=database)
    monitor.log_predictions(ids[:3], np.float32([0.3, 0.31, math.nan]), group=("de", [1, 1, 1]))
    monitor.log_predictions(ids[3], "fraud", group=("de", 1))
    monitor.log_labels([*map(str, ids), "x"], ["fraud"] * 4 + [None])
    assert monitor.compute().groups == {("de", 1): 2 / 3}


def test_a_pair_that_a_users_metric_refuses_blocks_nothing(caplog):
    class Ratio(se.MeanMetric):
        def per_sample(self, y_true, y_pred):
            return np.where(y_true == y_pred, np.inf, y_pred)

    monitor = se.Monitor(Ratio(), "1h")
    monitor.log_predictions([1, 2, 3], [1.0, 2.0, 4.0])
    monitor.log_labels([1, 2, 3], [1, 0, 0])
    assert monitor.compute().metrics == 3
    assert "left out" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.log_predictions([1, 2], [0.5, 7.0]), "7.0 in row 1"),
        (lambda m: m.log_predictions(1, math.nan), "missing value"),
        (lambda m: m.log_predictions([1, 2], [0.5]), "2 ids"),
        (lambda m: m.log_predictions([1, None], [0.5, 0.5]), "None in row 1"),
        (lambda m: m.log_predictions([1.5], [0.5]), "1.5 in row 0"),
        (lambda m: m.log_predictions(["a", "\ud800"], [0.5, 0.5]), "not valid text"),
        (lambda m: m.log_predictions(1, 0.5, time=T0 * 1000), "not milliseconds"),
        (lambda m: m.log_predictions([1, 2, 3], [0.5] * 3, group=["a", "b", "c"]), "max_groups is 2"),
        (lambda m: m.log_labels([0, 0], [1, 2]), "2 in row 1"),
    ],
)
def test_a_bad_batch_is_refused_whole(call, message):
    monitor = se.Monitor(se.binary_metrics(), "1h", clock=Clock(), max_groups=2)
    monitor.log_predictions(0, 0.5)
    with pytest.raises(se.InputError, match=message):
        call(monitor)
    report = monitor.compute()
    assert (report.predictions, report.labelled, report.late) == (1, 0, 0)


def test_a_database_from_a_newer_release_is_refused(tmp_path):
    path = tmp_path / "db"
    with se.Monitor(se.binary_metrics(), "1h", "1m", "45m", path=path) as monitor:
        monitor.log_predictions(1, 0.5)
    assert se.Monitor.open(path).compute().predictions == 1
    assert se.Monitor(se.binary_metrics(), 3600, 60, 2700, path=path).compute().predictions == 1
    sqlite3.connect(path).execute("PRAGMA user_version = 3").connection.close()
    with pytest.raises(se.FormatError, match="newer release"):
        se.Monitor.open(path)


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("label,score\n" * 100)
    sqlite3.connect(tmp_path / "other").execute("CREATE TABLE t (x)").connection.close()
    for name in ("text", "other"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(se.FormatError):
            se.Monitor(se.MSE(), "1h", path=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_reader_with_a_wrong_clock_destroys_nothing(database):
    monitor = se.Monitor(se.MSE(), "1h", path=database, clock=Clock())
    monitor.log_predictions(1, 0.5)
    assert se.Monitor.open(database).compute().predictions == 0
    assert monitor.compute().predictions == 1
