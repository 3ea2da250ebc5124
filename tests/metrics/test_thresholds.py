"""A threshold that we return gives the counts that we stated, and wide cells hide no good one."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as sk

import streameval as se
from tests.support.optional import library


def rows(seed, n, prevalence=0.1):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < prevalence
    return rng, y, rng.normal(size=n) + 2 * y


SCORES = {
    "probabilities": (lambda z, scale: expit(scale * z), False),
    "logits": (lambda z, scale: scale * (z - 1), True),
    "raw": (lambda z, scale: scale * (z - 1), False),
}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(("seed", "scale"), list(enumerate([1e-3, 0.3, 1, 6, 15, 900])))
def test_a_threshold_gives_the_stated_counts(kind, dtype, seed, scale):
    rng, y, z = rows(seed, [3000, 120_000][seed % 2])
    make, logits = SCORES[kind]
    scores = make(z, scale)
    if dtype == "bfloat16":
        torch = library("torch")
        scores = torch.from_numpy(scores).bfloat16()
    else:
        scores = scores.astype(dtype)
    options = {"from_logits": logits, "max_bins": 4096}
    roc = se.ROCCurve(**options).step(y, scores)
    picked = np.r_[0:20, len(roc.tpr) - 20 : len(roc.tpr), rng.integers(len(roc.tpr), size=60)] % len(roc.tpr)
    stated = [(roc.thresholds[i], roc.tpr[i], roc.fpr[i]) for i in picked]
    for criterion, limit in ("closest", None), ("f1", None), ("recall", 0.1):
        best = se.BestThreshold(criterion, max_fpr=limit, **options).step(y, scores)
        stated.append((best.threshold, best.tpr, best.fpr))
    for threshold, tpr, fpr in stated:
        counts = se.ConfusionMatrix(threshold=threshold, from_logits=logits).step(y, scores)
        assert (counts.tp, counts.fp) == (round(tpr * y.sum()), round(fpr * (~y).sum())), threshold
        if not logits:
            flagged = np.asarray(scores > float(threshold))
            assert (flagged[y].sum(), flagged[~y].sum()) == (counts.tp, counts.fp), threshold


def test_large_logits_keep_their_best_threshold():
    _, y, z = rows(0, 200_000)
    precision, recall, _ = sk.precision_recall_curve(y, z)
    best = se.BestThreshold("recall", min_precision=0.9, from_logits=True).step(y, 15 * z)
    assert best.tpr == pytest.approx(recall[precision >= 0.9].max(), abs=0.003)
    assert se.Recall(threshold=float(best.threshold), from_logits=True).step(y, 15 * z) == best.tpr


def test_raw_scores_need_a_threshold_that_was_found_on_them_or_the_option():
    y, scores = [0, 0, 1, 1], [-3.0, 0.2, 0.6, 4.0]
    best = se.BestThreshold().step(y, scores).threshold
    assert se.from_bytes(se.F1(threshold=best).to_bytes()).step(y, scores) == 1
    assert se.F1(threshold=0.4, predictions="scores").step(y, scores) == 1
    assert se.Precision(threshold=-1.03).step(y, scores) == 2 / 3
    with pytest.raises(se.InputError, match='predictions="scores"'):
        se.F1(threshold=0.4).update(y, scores)
    with pytest.raises(se.InputError, match="leave out from_logits"):
        se.F1(threshold=best, from_logits=True)


@pytest.mark.parametrize("scores", [[-np.inf, -np.inf, 1.0], [False, False, True], [0, 0, 1]])
def test_infinite_thresholds_flag_all_or_none(scores):
    assert se.Recall(threshold=-np.inf).step([1, 1, 1], scores) == 1
    assert se.Recall(threshold=np.inf).step([1, 1, 1], scores) == 0


CHANGES = {
    "collapse": lambda z: 0.4 + 1e-5 * z,
    "collapse over a few cells": lambda z: 0.73 + 1e-4 * z,
    "collapse in the tail": lambda z: 0.995 + 1e-8 * z,
    "collapse twice": lambda z: 0.6 + np.where(np.arange(len(z)) < len(z) / 2, 1e-6, 1e-11) * z,
    "shift": lambda z: expit(z / 3 + 5),
}


def changed(change, n=600_000, prevalence=0.1):
    _, y, z = rows(len(change), n, prevalence)
    return y, np.r_[expit(z[: n // 2] - 1), CHANGES[change](z[n // 2 :])]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("prevalence", [0.01, 0.1, 0.5])
def test_scores_that_collapse_or_shift_keep_their_best_threshold_and_area(change, prevalence):
    y, scores = changed(change, 1_000_000, prevalence)
    members = {"best": se.BestThreshold("youden"), "auc": se.AUROC(), "roc": se.ROCCurve()}
    found = se.MetricSet(members).step(y, scores)
    fpr, tpr, _ = sk.roc_curve(y, scores)
    flagged = scores > found["best"].threshold
    assert flagged[y].mean() - flagged[~y].mean() == pytest.approx((tpr - fpr).max(), abs=0.003)
    assert found["best"].tpr - found["best"].fpr == pytest.approx((tpr - fpr).max(), abs=0.003)
    # Few positives make each misplaced one count for more, and one crowd inside another cannot be told apart.
    tolerance = 1e-3 if change == "collapse twice" else 1e-4 if prevalence < 0.1 else 5e-5
    assert found["auc"] == pytest.approx(np.trapezoid(tpr, fpr), abs=tolerance)
    roc = found["roc"]
    above = len(y) - np.searchsorted(np.sort(scores), roc.thresholds, "right")
    assert np.diff(above).max() <= 0.0115 * len(y)
    assert abs(roc.tpr * y.sum() + roc.fpr * (~y).sum() - above).max() <= 0.001 * len(y)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("half_lives", [3, 20, 150])
def test_decay_forgets_the_range_that_scores_had(change, half_lives):
    y, scores = changed(change)
    time = np.linspace(0, 2 * half_lives, len(y))
    weights = np.exp2(time - time[-1])
    decayed = se.Decayed(se.BestThreshold("youden"), 1.0)
    for part in np.split(np.arange(len(y)), 120):
        decayed.update(y[part], scores[part], time=time[part])
    fpr, tpr, _ = sk.roc_curve(y, scores, sample_weight=weights)
    best = decayed.compute()
    flagged = weights * (scores > best.threshold)
    real = flagged[y].sum() / weights[y].sum() - flagged[~y].sum() / weights[~y].sum()
    assert (best.tpr - best.fpr, real) == pytest.approx([(tpr - fpr).max()] * 2, abs=0.003)
