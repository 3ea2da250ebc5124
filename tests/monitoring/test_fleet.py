"""Wrong clocks, redeploys, several models and buffered logging, in both stores."""

import time
import traceback

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.support.clock import T0, Clock
from tests.support.postgres import PASSWORD

pytestmark = pytest.mark.filterwarnings("ignore::streameval.UndefinedMetricWarning")
DAY = 86400
RNG = np.random.default_rng(0)
P = RNG.random(400)
Y, IDS = (RNG.random(400) < P).astype(int), np.arange(400)


@pytest.mark.parametrize("off", [1800, 7200, DAY, 3650 * DAY, -7200, -3650 * DAY])
def test_a_wrong_clock_harms_no_other_row(database, off):
    def start(now):
        return se.Monitor(se.Accuracy(), "1h", "1m", "45m", default_label=0, path=database, clock=lambda: now)

    with start(T0) as right:
        right.log_predictions(IDS[:200], P[:200], time=T0 - IDS[:200] * 6)
        right.log_labels(IDS[300:], Y[300:])
    with start(T0 + off) as wrong:
        for number in range(100):
            wrong.log_predictions(f"wrong{number}", 0.5, group="wrong")
        wrong.compute()
    right.log_predictions(IDS[200:], P[200:])
    right.log_labels(IDS[:300], Y[:300])
    report = right.compute()
    assert (report.predictions, report.defaulted, report.late) == (400, 0, 0)
    assert report.metrics == pytest.approx(sk.accuracy_score(Y, P > 0.5))


@pytest.mark.parametrize("off", [-400 * DAY, 400 * DAY])
def test_a_busy_process_whose_clock_stays_wrong_harms_no_other_row(database, off):
    clock = Clock()
    right = se.Monitor(se.MAE(), "4m", "1m", "1m", path=database, clock=clock)
    wrong = se.Monitor.open(database, clock=lambda: clock.now + off)
    for minute in range(40):
        clock.now += 60
        with right:
            right.log_predictions(minute, 1.0)
            right.log_labels(minute + 1, 3.0)
        with wrong:
            for number in range(64):
                wrong.log_predictions(f"{minute}:{number}", 1.0)
        if minute > 10:
            assert [right.compute(clock.now - ago).labelled for ago in (0, 300)] == [4, 4]
    assert sum(report.predictions for report in wrong.history().values()) < 64 * 25
    for report in list(right.history().values())[:-1]:
        assert report.predictions == 4 or report.start.timestamp() <= T0  # none is half dropped


def test_a_replay_survives_the_real_clock(database):
    clock = Clock()
    with se.Monitor(se.MAE(), "1d", "1d", "1d", keep="60d", path=database, clock=clock) as monitor:
        for day in range(30):
            clock.now += DAY
            monitor.log_predictions(day, 1.0)
            monitor.log_labels(day, 1.0 + day)
    with se.Monitor.open(database) as real:
        real.log_predictions("today", 1.0)
    assert [report.metrics for report in real.history().values()][:30] == list(range(30))


def test_old_rows_within_keep_are_taken_and_wait_from_when_they_were_logged(database):
    clock = Clock()
    monitor = se.Monitor(se.AUROC(), "1d", "1h", "2d", keep="60d", path=database, clock=clock)
    monitor.log_predictions(IDS, P, time=T0 - 10 * DAY)
    clock.now += DAY
    monitor.log_labels(IDS, Y)
    assert [r.metrics for r in monitor.history().values()] == [pytest.approx(sk.roc_auc_score(Y, P))]


def test_a_redeploy_runs_beside_the_old_replicas(database):
    clock = Clock()
    options = {"path": database, "clock": clock}
    old = se.Monitor(se.Accuracy(), "1h", "1m", "45m", reference=P / 2, **options)
    old.log_predictions(IDS[:200], P[:200], time=T0 - IDS[:200])
    metrics = se.MetricSet([se.Accuracy(threshold=0.3), se.AUROC()])
    new = se.Monitor(metrics, "2h", "90s", "1d", keep="7d", reference=P, **options)
    new.log_predictions(IDS[200:], P[200:])
    old.log_labels(IDS, Y)
    restarted = se.Monitor(se.Accuracy(), "1h", "1m", "45m", reference=P / 2, **options)
    expected = {"accuracy": sk.accuracy_score(Y, P > 0.3), "auroc": sk.roc_auc_score(Y, P)}
    assert new.compute().metrics == se.Monitor.open(database, clock=clock).compute().metrics == pytest.approx(expected)
    assert old.compute().metrics == pytest.approx(sk.accuracy_score(Y, P > 0.5))
    assert [monitor.compute().drift.ks for monitor in (old, new, restarted)] == [pytest.approx(0, abs=1e-12)] * 3
    with pytest.raises(se.InputError, match="another task"):
        se.Monitor(se.Accuracy(num_classes=3), "1h", **options)


@pytest.mark.parametrize("order", ["abl", "alb", "lab"])
@pytest.mark.parametrize("joined", [False, True])
def test_one_label_serves_every_model(database, order, joined):
    monitor, scores = se.Monitor(se.AUROC(), "1h", path=database), {"a": P, "b": P[::-1]}
    for step in order:
        if step == "l":
            monitor.log_labels(IDS, Y)
        else:
            monitor.log_predictions(IDS, scores[step], model=step, group={"x": IDS % 2, "y": ["de"] * 400})
        if joined:
            monitor.models()
    for model, p in scores.items():
        report = monitor.compute(model=model)
        assert (report.metrics, report.repeated) == (pytest.approx(sk.roc_auc_score(Y, p)), 0)
        assert report.groups[1, "de"] == pytest.approx(sk.roc_auc_score(Y[1::2], p[1::2]))
    with pytest.raises(se.InputError, match="model="):
        monitor.compute()


def test_named_monitors_share_a_database_and_any_text_stays_text(database):
    name = "x'; DROP TABLE y; -- %s ? @"
    se.Monitor(se.MAE(), "1h", path=database, name=name).log_predictions(
        [name, "\0"], [1.0, 2.0], group=name, model=name
    )
    se.Monitor(se.AUROC(), "1h", path=database, name="other").log_predictions(name, 0.5)
    report = se.Monitor.open(database, name=name).compute()
    assert (report.predictions, report.model, list(report.groups)) == (2, name, [name])
    with pytest.raises(se.InputError, match="other"):
        se.Monitor.open(database)


def test_large_panes_are_read_from_their_summaries(database):
    rng = np.random.default_rng(1)
    y, p, ids = rng.random(30_000), rng.random(30_000), np.arange(30_000)
    with se.Monitor(se.MAE(), "1h", path=database, clock=Clock()) as monitor:
        monitor.log_predictions(ids, p)
        monitor.log_labels(ids[:25_000], y[:25_000])
    for changed in (ids[25_000:], ids[:10]):  # new labels, and then corrections
        y[changed] += 1
        with se.Monitor.open(database, clock=Clock()) as monitor:
            monitor.log_labels(changed, y[changed])
            assert monitor.compute().metrics == pytest.approx(sk.mean_absolute_error(y, p))


def test_buffered_logging_drops_only_bad_rows_and_those_past_its_limit(database, caplog):
    monitor = se.Monitor(se.AUROC(), "1h", path=database)
    with monitor.buffered(max_rows=1000) as log:
        for id_, score in enumerate(P.tolist()):
            log.log_predictions(id_, score)
            if id_ == 77:
                log.log_predictions("bad", float("nan"))
        log.log_labels(IDS, reused := Y.copy())
        reused[:] = 0
        log.log_labels(np.arange(2000), np.zeros(2000))
    assert (log.dropped, monitor.compute().metrics) == (2001, pytest.approx(sk.roc_auc_score(Y, P)))
    assert "dropped 2001 rows" in caplog.text


def test_buffered_logging_waits_for_a_dead_database(postgres, postgres_server, caplog):
    monitor = se.Monitor(se.MAE(), "1h", path=postgres)
    with monitor.buffered() as log:
        postgres_server.crash()
        try:
            log.log_predictions(1, 0.5)
            assert not log.flush(0.3)
            with pytest.raises(se.StorageError) as caught:
                monitor.log_predictions(2, 0.5)
        finally:
            postgres_server.start()
    assert (log.dropped, monitor.compute().predictions) == (0, 1)
    assert PASSWORD not in caplog.text + repr(monitor) + "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("password", ["wr0ng", "wr0ng%40x", "wr0ng/x", "wr0ng%zz"])
def test_a_refused_password_is_not_shown(postgres, password):
    for url in postgres.replace(PASSWORD, password), f"{postgres.replace(':' + PASSWORD, '')}?password={password}":
        with pytest.raises(se.StorageError) as caught:
            se.Monitor(se.MAE(), "1h", path=url.replace("tester:wr0ng/x", "127.0.0.1:wr0ng/x"))
        assert "wr0ng" not in str(caught.value)
        assert caught.value.__context__ is None


def test_a_program_that_only_logs_drops_its_old_rows(database):
    clock = Clock()
    with se.Monitor(se.MAE(), "1h", "1h", path=database, clock=clock) as monitor:
        for hour in range(200):
            clock.now += 3600
            monitor.log_predictions(hour, 1.0)
            if hour % 50 == 0:
                time.sleep(0.1)
    assert 3 <= len(monitor.history()) < 60
