import numpy as np
import pytest
from scipy import stats

import streameval as se


def psi(reference, current):
    edges = np.unique(np.quantile(reference, np.arange(1, 10) / 10, method="inverted_cdf"))
    expected, found = (
        np.bincount(np.searchsorted(edges, s), minlength=len(edges) + 1) / len(s) for s in (reference, current)
    )
    used = expected > 0
    return (found - expected)[used] @ np.log(found[used] / expected[used])


@pytest.mark.parametrize(("rows", "digits", "tolerance"), [(2000, 9, 1e-12), (50_000, 1, 1e-12), (300_000, 9, 2e-3)])
def test_psi_and_ks_equal_their_definitions(rows, digits, tolerance):
    rng = np.random.default_rng(0)
    reference, scores = rng.normal(size=rows).round(digits), rng.normal(0.3, 1.2, rows).round(digits)
    current = se.ScoreDistribution()
    current.update(scores)
    drift = current.drift(reference)
    assert drift.ks == pytest.approx(stats.ks_2samp(reference, scores).statistic, abs=tolerance)
    assert drift.psi == pytest.approx(psi(reference, scores), abs=tolerance)


def test_scores_wholly_outside_the_reference_give_a_large_finite_index():
    current = se.ScoreDistribution()
    current.update(np.arange(100) + 1000)
    drift = current.drift(np.zeros(100))
    assert drift.ks == 1
    assert 5 < drift.psi < 20


def test_a_monitor_measures_all_predictions_against_the_reference_it_stores(tmp_path):
    rng, reference = np.random.default_rng(0), se.ScoreDistribution()
    old, new = rng.random(900), rng.random(700) ** 2
    reference.update(old)
    reference.save(tmp_path / "reference")
    monitor = se.Monitor(se.ConfusionMatrix(), "1h", path=tmp_path / "db", reference=se.load(tmp_path / "reference"))
    monitor.log_predictions(range(700), new, group=np.arange(700) % 2)
    report = se.Monitor.open(tmp_path / "db").compute()
    assert report.drift.psi == pytest.approx(psi(old, new))
    assert report.group_reports[1].drift.ks == pytest.approx(stats.ks_2samp(old, new[1::2]).statistic)
