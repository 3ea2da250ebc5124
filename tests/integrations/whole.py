"""One data set for every engine, and checks of a merged result against scikit-learn on all of it."""

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se

ROWS = 60_001  # more distinct scores than a histogram has bins


def columns():
    rng = np.random.default_rng(0)
    score = rng.beta(2, 3, ROWS)
    classes = rng.dirichlet(np.ones(3), ROWS)
    target = rng.normal(1000, 5, ROWS)
    return {
        "label": (rng.random(ROWS) < score).astype(np.int64),
        "score": score,
        "weight": rng.lognormal(size=ROWS),
        "target": target,
        "estimate": target + rng.normal(size=ROWS),
        "kind": (rng.random(ROWS)[:, None] > classes.cumsum(axis=1)).sum(axis=1),
        **{f"p{i}": classes[:, i] for i in range(3)},
        "country": rng.choice(["de", "fr", "jp"], ROWS),
        "tier": rng.integers(2, size=ROWS),
        "when": rng.integers(0, 600, ROWS).astype(np.float64),
    }


def binary():
    return se.MetricSet([se.binary_metrics(), se.ConfusionMatrix(), se.LogLoss()])


def check_binary(total, y, p, weight=None):
    result = total.compute()
    assert total.count == len(y)
    matrix = sk.confusion_matrix(y, p > 0.5, sample_weight=weight)
    found = result["confusion_matrix"].to_numpy(rows="actual")
    np.testing.assert_allclose(found, matrix, rtol=0 if weight is None else 1e-12)
    assert result["f1"] == pytest.approx(sk.f1_score(y, p > 0.5, sample_weight=weight), rel=1e-12)
    assert result["log_loss"] == pytest.approx(sk.log_loss(y, p, sample_weight=weight), rel=1e-12)
    for key, reference in (("auroc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)):
        exact, bounds = reference(y, p, sample_weight=weight), total[key].bounds()
        assert result[key] == pytest.approx(exact, abs=5e-5)
        assert bounds.low - 1e-12 <= exact <= bounds.high + 1e-12


def check_regression(total, y, p):
    result = total.compute()
    for key, reference in (("mse", sk.mean_squared_error), ("mae", sk.mean_absolute_error), ("r2", sk.r2_score)):
        assert result[key] == pytest.approx(reference(y, p), rel=1e-12)


def check_exact(total, y, p):
    alone = se.AUROC(exact=True)
    alone.update(y, p)
    assert total.to_bytes() == alone.to_bytes()
    assert total.compute() == pytest.approx(sk.roc_auc_score(y, p), rel=1e-12)
