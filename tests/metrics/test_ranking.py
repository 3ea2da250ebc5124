import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

import streameval as se
from tests.support.streaming import OPTIONS, classified, merged, merged_result

weighted_or_not = pytest.mark.parametrize("weighted", [False, True])


@weighted_or_not
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
@pytest.mark.parametrize("task", OPTIONS)
@pytest.mark.parametrize(
    ("cls", "oracle"), [(se.AUROC, sk.roc_auc_score), (se.AveragePrecision, sk.average_precision_score)]
)
def test_areas_equal_scikit_learn(cls, oracle, task, average, exact, weighted):
    y, p, logits, _, w = classified(task, weighted=weighted)
    expected = oracle(np.eye(5)[y] if task == "multiclass" else y, p, average=average, sample_weight=w)
    for pred, from_logits in ((p, False), (logits, True)):
        metric = merged(
            cls(average=average, exact=exact, from_logits=from_logits, **OPTIONS[task]), y, pred, sample_weight=w
        )
        np.testing.assert_allclose(metric.compute(), expected, 1e-12)
        np.testing.assert_array_equal(metric.bounds(), [metric.compute()] * 2)


@weighted_or_not
@pytest.mark.parametrize("max_fpr", [0.003, 0.1, 0.77, 1.0])
def test_partial_auc_equals_scikit_learn(max_fpr, weighted):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=9000)
    p, w = np.round(rng.normal(size=9000) + y, 3), rng.random(9000) if weighted else None
    expected = sk.roc_auc_score(y, p, max_fpr=max_fpr, sample_weight=w)
    assert merged_result(se.AUROC(max_fpr=max_fpr), y, p, sample_weight=w) == pytest.approx(expected, rel=1e-12)


def test_areas_average_over_the_classes_where_they_are_defined():
    y, p, *_ = classified("multiclass")
    y, p = y[y != 1], p[y != 1]
    expected = [sk.roc_auc_score(y == k, p[:, k]) if k != 1 else math.nan for k in range(5)]
    with pytest.warns(se.UndefinedMetricWarning, match="leaves out .* class 1"):
        assert se.AUROC(num_classes=5).step(y, p) == pytest.approx(np.nanmean(expected), rel=1e-12)
    with pytest.warns(se.UndefinedMetricWarning, match="no positive for class 1"):
        np.testing.assert_allclose(se.AUROC(num_classes=5, average=None).step(y, p), expected, 1e-12)


def test_class_logits_rank_beyond_where_the_softmax_saturates():
    logits = np.array([[40.0, 0, 0], [41, 0, 0], [900, 0, 0], [901, 0, 0], [0, 0, 1]])
    assert se.AUROC(num_classes=3, from_logits=True, average=None).step([1, 1, 0, 0, 2], logits)[0] == 1


def test_raw_class_scores_must_be_declared():
    with pytest.raises(se.InputError, match="from_logits=True"):
        se.AUROC(num_classes=2).update([0], [[2.0, -1.0]])


def test_infinite_scores_rank_normally_and_zeros_tie():
    y, p = [0, 0, 1, 0, 1, 1], [-np.inf, 0.0, -0.0, 1e308, np.inf, np.inf]
    assert se.AUROC().step(y, p) == pytest.approx(sk.roc_auc_score(y, stats.rankdata(p)))
    assert not np.isnan(se.ROCCurve().step(y, p).thresholds).any()


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_scale_of_the_weights_does_not_matter(scale):
    y, p, _, _, w = classified("binary", weighted=True)
    metrics = se.MetricSet([se.AUROC(), se.AveragePrecision(), se.KS(), se.MCC(), se.F1()])
    assert metrics.step(y, p, sample_weight=w * scale) == pytest.approx(metrics.step(y, p, sample_weight=w), rel=1e-12)


@pytest.mark.parametrize("task", OPTIONS)
def test_ks_equals_scipy(task):
    y, p, *_ = classified(task)
    truth, scores = (np.eye(5)[y] if task == "multiclass" else y).reshape(len(y), -1), p.reshape(len(y), -1)
    expected = np.mean([stats.ks_2samp(s[t == 1], s[t == 0]).statistic for t, s in zip(truth.T, scores.T, strict=True)])
    assert merged_result(se.KS(**OPTIONS[task]), y, p) == pytest.approx(expected, rel=1e-12)


def test_delong_on_a_published_rating_table():
    auc = se.AUROC()
    auc.update([0] * 5 + [1] * 5, [1, 2, 3, 4, 5] * 2, sample_weight=[33, 6, 6, 11, 2, 3, 2, 2, 11, 33])
    assert auc.compute() == pytest.approx(0.893171, abs=5e-7)
    assert auc.confidence_interval() == pytest.approx((0.83295, 0.95339), abs=5e-6)


@weighted_or_not
def test_curves_equal_scikit_learn(weighted):
    y, p, _, _, w = classified("binary", weighted=weighted)
    roc, pr = merged_result(se.MetricSet([se.ROCCurve(), se.PRCurve()]), y, p, sample_weight=w).values()
    fpr, tpr, _ = sk.roc_curve(y, p, sample_weight=w, drop_intermediate=False)
    np.testing.assert_allclose([roc.fpr, roc.tpr], [fpr, tpr], 1e-12)
    precision, recall, _ = sk.precision_recall_curve(y, p, sample_weight=w)
    np.testing.assert_allclose([pr.precision, pr.recall], [precision[-2::-1], recall[-2::-1]], 1e-12)
    assert pr.baseline == pytest.approx(np.average(y, weights=w))


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_each_class_has_a_curve_whose_thresholds_are_probabilities(task, from_logits):
    y, p, logits, *_ = classified(task, rows=200)
    curves = se.ROCCurve(from_logits=from_logits, **OPTIONS[task]).step(y, logits if from_logits else p)
    assert list(curves) == [0, 1, 2, 3, 4]
    for k, curve in curves.items():
        positive = y == k if task == "multiclass" else y[:, k] == 1
        np.testing.assert_allclose((p[positive, k] > curve.thresholds[:, None]).mean(axis=1), curve.tpr)


@pytest.mark.parametrize("max_bins", [16384, 1024])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_applying_a_threshold_gives_its_point(dtype, max_bins):
    rng = np.random.default_rng(1)
    neighbours = 0.7 + rng.integers(300, size=1500) * np.finfo(dtype).eps / 2
    p = np.r_[neighbours, rng.random(1500), rng.integers(17, size=500) / 16].astype(dtype)
    y = rng.random(len(p)) < p
    roc = merged_result(se.ROCCurve(max_bins=max_bins), y, p)
    assert len(roc.tpr) > 16
    for threshold, tpr, fpr in zip(roc.thresholds, roc.tpr, roc.fpr, strict=True):
        ways = [p > threshold, p > float(threshold)] + [p >= threshold] * (dtype != np.float64)
        for flagged in ways:
            assert (flagged[y].mean(), flagged[~y].mean()) == pytest.approx((tpr, fpr))


def operating_points(y, p, w):
    for threshold in [*np.unique(p)[::-1], -np.inf]:
        (tn, fp), (fn, tp) = np.bincount(2 * y + (p > threshold), w, 4).reshape(2, 2)
        yield {
            "tpr": tp / (tp + fn),
            "fpr": fp / (fp + tn),
            "precision": tp / (tp + fp) if tp + fp else 0,
            "fp": fp,
            "fn": fn,
            "tp": tp,
        }


MERITS = {
    "closest": lambda q: -math.hypot(q["fpr"], 1 - q["tpr"]),
    "youden": lambda q: q["tpr"] - q["fpr"],
    "f1": lambda q: 2 * q["tp"] / (2 * q["tp"] + q["fp"] + q["fn"]),
    "cost": lambda q: -(q["fp"] + 5 * q["fn"]),
    "recall": lambda q: q["tpr"],
    "precision": lambda q: q["precision"],
}


@pytest.mark.parametrize("limits", [{}, {"min_precision": 0.85}, {"min_recall": 0.95}, {"max_fpr": 0.05}], ids=str)
@pytest.mark.parametrize("criterion", MERITS)
def test_best_threshold_equals_a_search_of_every_one(criterion, limits):
    y, p, _, _, w = classified("binary", weighted=True)
    allowed = [
        q
        for q in operating_points(y, p, w)
        if q["precision"] >= limits.get("min_precision", 0)
        and q["tpr"] >= limits.get("min_recall", 0)
        and q["fpr"] <= limits.get("max_fpr", 1)
    ]
    expected = max(allowed, key=MERITS[criterion])
    costs = {"fp_cost": 1, "fn_cost": 5} if criterion == "cost" else {}
    best = merged_result(se.BestThreshold(criterion, **costs, **limits), y, p, sample_weight=w)
    assert (best.tpr, best.fpr, best.precision) == pytest.approx(
        (expected["tpr"], expected["fpr"], expected["precision"])
    )
    assert se.Recall(threshold=best.threshold).step(y, p, sample_weight=w) == pytest.approx(best.tpr)


def test_a_limit_that_no_threshold_meets_is_undefined():
    with pytest.warns(se.UndefinedMetricWarning, match="no threshold meets min_precision=0.9"):
        assert math.isnan(se.BestThreshold(min_precision=0.9).step([1, 0], [0.2, 0.8]).threshold)


@pytest.mark.parametrize("delta", [0.001, 0.05, 2])
def test_threshold_sensitivity_equals_a_search_of_every_move(delta):
    y, p, _, _, w = classified("binary", rows=400, weighted=True)
    result = merged_result(se.ThresholdSensitivity(delta), y, p, sample_weight=w)
    for label, change, where in (
        (1, result.tpr_change, result.tpr_threshold),
        (0, result.fpr_change, result.fpr_threshold),
    ):
        scores, weights = p[y == label], w[y == label] / w[y == label].sum()
        starts = np.r_[where, scores - 1e-9][:, None]
        moves = ((scores > starts) & (scores <= starts + delta)) @ weights
        assert change == pytest.approx(moves.max()) == moves[0]
