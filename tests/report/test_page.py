import datetime as dt
import json
import re

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.report import to_html
from tests.support.optional import library

library("jinja2")
RNG = np.random.default_rng(0)
Y, P = RNG.integers(0, 2, 200), RNG.random(200)
CLASSES, SCORES = RNG.integers(0, 30, 200), RNG.dirichlet(np.ones(30), 200)


def filled(metrics, *columns, **options):
    metrics.update(*columns, **options)
    return metrics


def sections(page):
    return set(re.findall(r'<section id="(\w+)"', page)) - {"headline", "values"}


@pytest.mark.parametrize(
    ("metrics", "columns", "expected"),
    [
        (se.binary_metrics(), (Y, P), {"confusion", "threshold", "roc", "pr"}),
        (se.binary_metrics(), (0 * Y, P), {"confusion"}),
        (se.binary_metrics(), ([], []), set()),
        (
            se.binary_metrics(pos_label="b", neg_label="a"),
            (np.array(["a", "b"])[Y], P),
            {"confusion", "threshold", "roc", "pr"},
        ),
        (se.AUROC(exact=True), (Y, np.where(P > 0.9, np.inf, P)), {"threshold", "roc", "pr"}),
        (se.MetricSet([se.CalibrationError(), se.LogLoss()]), (Y, P), {"calibration"}),
        (se.multiclass_metrics(30), (CLASSES, SCORES), {"classes", "roc", "pr"}),
        (se.ConfusionMatrix(num_classes=30), (CLASSES, SCORES), {"confusion"}),
        (se.F1(num_labels=30, average=None), (SCORES > 0.03, SCORES), set()),
        (se.regression_metrics(), (Y, P), set()),
        (se.Mean(), (P,), set()),
    ],
)
def test_the_page_shows_what_the_statistics_hold(metrics, columns, expected):
    page = to_html(filled(metrics.empty(), *columns))
    assert sections(page) == expected
    assert not re.search(r"\bnan\b", page)


def test_regression_errors_overall_by_group_and_over_time():
    days = [dt.date(2024, 1, 1 + day) for day in CLASSES]
    groups, periods = (filled(se.Grouped(se.regression_metrics()), P, P**2, group=keys) for keys in (Y, days))
    page = to_html(groups, periods=periods)
    assert sections(page) == {"groups", "periods"}
    for rows in (slice(None), Y == 1, CLASSES == 4):
        assert f"{sk.mean_absolute_error(P[rows], P[rows] ** 2):.4f}" in page


@pytest.mark.parametrize(("truth", "rare"), [(Y, False), (CLASSES == 0, True)])
def test_rare_positives_point_to_the_pr_curve(truth, rare):
    page = to_html(filled(se.binary_metrics(), truth, P))
    assert ('href="#pr"' in page) == rare
    assert f"Share of positives: {100 * truth.mean():.3g}%" in page


def test_the_page_stays_small_however_many_scores_and_groups():
    rng = np.random.default_rng(1)
    y, p = rng.integers(0, 2, 100_000), rng.random(100_000)
    groups = filled(se.Grouped(se.Accuracy()), y, p, group=np.arange(len(y)) % 1000)
    page = to_html(filled(se.binary_metrics(exact=True), y, p), groups=groups)
    assert len(page) < 300_000
    assert "The largest 200 of 1,000 groups" in page


def test_a_window_is_refused():
    with pytest.raises(se.InputError, match="not a Window"):
        to_html(se.Window(se.MAE(), duration="1h"))


def stops_of(metric):
    return json.loads(re.search(r'id="stops">(.*?)</script>', to_html(metric))[1])


@pytest.mark.parametrize("scores", [P.astype("f2"), (1 - P * 1e-5).astype("f4"), 0.5 + P * 1e-12, P * 200 - 100])
@pytest.mark.parametrize("from_logits", [False, True])
def test_each_stop_of_the_slider_gives_its_counts_when_copied(scores, from_logits):
    stops = stops_of(filled(se.AUROC(from_logits=from_logits), Y, scores))
    options = {"from_logits": True} if from_logits else {"predictions": "scores"}
    for text, fp, tp in zip(stops["thresholds"], stops["fp"], stops["tp"], strict=True):
        matrix = se.ConfusionMatrix(threshold=float(text), **options).step(Y, scores)
        assert matrix.to_numpy(rows="predicted")[1].tolist() == [fp, tp]


def test_thresholds_have_no_more_digits_than_they_need():
    stops = stops_of(filled(se.AUROC(), [0, 1, 0], [0.1234, 0.3456, 0.3477]))
    assert stops["thresholds"] == ["-inf", "0.2", "0.347", "inf"]
