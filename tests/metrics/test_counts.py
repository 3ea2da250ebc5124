import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

import streameval as se
from tests.support.streaming import OPTIONS, classified, merged, merged_result


def specificity(y, labels, average, sample_weight):
    matrices = sk.multilabel_confusion_matrix(y, labels, sample_weight=sample_weight)
    support = matrices[:, 1].sum(axis=1)
    matrices = matrices.sum(axis=0, keepdims=True) if average == "micro" else matrices
    values = matrices[:, 0, 0] / matrices[:, 0].sum(axis=1)
    if average in (None, "binary"):
        return values[1] if average else values
    return np.average(values, weights=support if average == "weighted" else None)


RATIOS = {
    "precision": (se.Precision, sk.precision_score),
    "recall": (se.Recall, sk.recall_score),
    "f1": (se.F1, sk.f1_score),
    "fbeta": (partial(se.FBeta, 0.5), partial(sk.fbeta_score, beta=0.5)),
    "jaccard": (se.Jaccard, sk.jaccard_score),
    "specificity": (se.Specificity, specificity),
    "fpr": (se.FalsePositiveRate, lambda *args, **options: 1 - specificity(*args, **options)),
}

weighted_or_not = pytest.mark.parametrize("weighted", [False, True])


@weighted_or_not
@pytest.mark.parametrize("average", ["auto", "macro", "micro", "weighted", None])
@pytest.mark.parametrize("task", OPTIONS)
@pytest.mark.parametrize("name", RATIOS)
def test_ratios_equal_scikit_learn(name, task, average, weighted):
    y, p, logits, labels, w = classified(task, weighted=weighted)
    cls, oracle = RATIOS[name]
    theirs = ("binary" if task == "binary" else "macro") if average == "auto" else average
    expected = oracle(y, labels, average=theirs, sample_weight=w)
    for pred, from_logits in ((p, False), (labels, False), (logits, True)):
        metric = cls(average=average, from_logits=from_logits, **OPTIONS[task])
        np.testing.assert_allclose(merged_result(metric, y, pred, sample_weight=w), expected, 1e-12)


WHOLE = {
    "accuracy": (se.Accuracy, sk.accuracy_score),
    "balanced": (se.BalancedAccuracy, sk.balanced_accuracy_score),
    "adjusted": (partial(se.BalancedAccuracy, adjusted=True), partial(sk.balanced_accuracy_score, adjusted=True)),
    "mcc": (se.MCC, sk.matthews_corrcoef),
    **{
        f"kappa {kind}": (partial(se.CohenKappa, weights=kind), partial(sk.cohen_kappa_score, weights=kind))
        for kind in (None, "linear", "quadratic")
    },
}


@weighted_or_not
@pytest.mark.parametrize(
    ("name", "task"), [(n, t) for n in WHOLE for t in OPTIONS if t != "multilabel" or n == "accuracy"]
)
def test_whole_matrix_metrics_equal_scikit_learn(name, task, weighted):
    y, p, _, labels, w = classified(task, weighted=weighted)
    cls, oracle = WHOLE[name]
    result = merged_result(cls(**OPTIONS[task]), y, p, sample_weight=w)
    assert type(result) is float
    assert result == pytest.approx(oracle(y, labels, sample_weight=w), rel=1e-12)


@weighted_or_not
@pytest.mark.parametrize("task", OPTIONS)
def test_confusion_matrix_equals_scikit_learn(task, weighted):
    y, p, _, labels, w = classified(task, weighted=weighted)
    oracle = sk.multilabel_confusion_matrix if task == "multilabel" else sk.confusion_matrix
    expected, result = (
        oracle(y, labels, sample_weight=w),
        merged_result(se.ConfusionMatrix(**OPTIONS[task]), y, p, sample_weight=w),
    )
    np.testing.assert_allclose(result.to_numpy(rows="actual"), expected, 1e-12)
    np.testing.assert_allclose(result.to_numpy(rows="predicted"), expected.swapaxes(-1, -2), 1e-12)
    if task != "multiclass":
        np.testing.assert_allclose(
            [result.tn, result.fp, result.fn, result.tp], expected.reshape(*expected.shape[:-2], 4).T, 1e-12
        )


def test_the_matrix_layout_must_be_named():
    result = se.ConfusionMatrix().step([1, 1, 0], [0, 1, 0])
    with pytest.raises(TypeError):
        result.to_numpy()
    with pytest.raises(TypeError, match="rows="):
        np.asarray(result)
    assert str(result).split("\n") == [
        "predicted \\ actual  0  1",
        "0                   1  1",
        "1                   0  1",
    ]


@weighted_or_not
@pytest.mark.parametrize("k", [1, 2, 4])
def test_top_k_equals_scikit_learn(k, weighted):
    y, p, _, _, w = classified("multiclass", weighted=weighted)
    result = merged_result(se.TopKAccuracy(k, num_classes=5), y, p, sample_weight=w)
    assert result == pytest.approx(sk.top_k_accuracy_score(y, p, k=k, sample_weight=w), rel=1e-12)


@weighted_or_not
@pytest.mark.parametrize("task", OPTIONS)
def test_report_equals_scikit_learn(task, weighted):
    y, p, _, labels, w = classified(task, weighted=weighted)
    report = merged_result(se.ClassificationReport(**OPTIONS[task]), y, p, sample_weight=w)
    expected = sk.precision_recall_fscore_support(y, labels, sample_weight=w, average=None)
    np.testing.assert_allclose([report.precision, report.recall, report.f1, report.support], expected, 1e-12)
    for average, values in report.averages.items():
        expected = sk.precision_recall_fscore_support(y, labels, sample_weight=w, average=average)[:3]
        np.testing.assert_allclose(list(values.values()), expected, 1e-12)


@pytest.mark.parametrize("zero_division", ["warn", 0, 1, math.nan])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
@pytest.mark.parametrize("name", ["precision", "recall", "f1"])
def test_averages_are_over_the_classes_that_occur(name, average, zero_division):
    y, labels = [0, 0, 1, 1, 2, 2], [0, 1, 1, 4, 0, 0]  # 2 is never predicted, 4 never true, 3 and 5 neither
    cls, oracle = RATIOS[name]
    expected = oracle(y, labels, average=average, zero_division=0 if zero_division == "warn" else zero_division)
    assert cls(num_classes=6, average=average, zero_division=zero_division).step(y, labels) == pytest.approx(expected)


def test_an_undefined_ratio_is_nan_with_its_reason_or_the_value_asked_for():
    with pytest.warns(se.UndefinedMetricWarning, match="no row was predicted positive") as caught:
        assert math.isnan(se.Precision().step([1, 0], [0, 0]))
    assert caught[0].filename == __file__
    assert se.Precision(zero_division=1).step([1, 0], [0, 0]) == 1
    with pytest.warns(se.UndefinedMetricWarning, match="class 'c'"):
        values = se.Recall(classes=list("abc"), average=None).step(list("ab"), list("aa"))
    np.testing.assert_array_equal(values, [1, 0, np.nan])
    for cls in (se.MCC, se.CohenKappa):
        with pytest.warns(se.UndefinedMetricWarning, match="one class"):
            assert math.isnan(cls().step([1, 1], [1, 1]))


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_an_ignored_class_is_left_out(average):
    y, _, _, labels, _ = classified("multiclass")
    expected = sk.f1_score(y[y != 2], labels[y != 2], labels=[0, 1, 3, 4], average=average)
    assert se.F1(num_classes=5, ignore_index=2, average=average).step(y, labels) == pytest.approx(expected, rel=1e-12)


def test_multilabel_ignores_single_labels():
    y, p, _, labels, _ = classified("multilabel")
    kept = np.random.default_rng(0).random(y.shape) < 0.6
    metrics = se.MetricSet([cls(num_labels=5, ignore_index=-1) for cls in (se.F1, se.AUROC, se.Accuracy, se.Brier)])
    result = metrics.step(np.where(kept, y, -1), np.where(kept, p, np.nan))
    for key, oracle, pred in (("f1", sk.f1_score, labels), ("auroc", sk.roc_auc_score, p)):
        assert result[key] == pytest.approx(np.mean([oracle(y[kept[:, j], j], pred[kept[:, j], j]) for j in range(5)]))
    assert result["accuracy"] == pytest.approx(((y == labels) | ~kept).all(axis=1)[kept.any(axis=1)].mean())
    assert result["brier"] == pytest.approx(sk.brier_score_loss(y[kept], p[kept]))


@pytest.mark.parametrize(
    "classes", [["VF", "F", "M", "L", "?"], [30, 10, 20, -5, 2**60 + 1], [0.5, 1.5, 2.5, 3.5, 0.25]]
)
def test_any_labels_keep_their_column_order(classes):
    y, p, _, labels, _ = classified("multiclass")
    names = np.array(classes)
    for pred in (p, names[labels]):
        result = se.Recall(classes=classes, average=None).step(names[y], pred)
        np.testing.assert_allclose(result, sk.recall_score(y, labels, average=None), 1e-12)


def test_with_pos_label_floats_are_scores_and_others_labels():
    for pred in ([0.9, 0.2, 0.7], [-1, 1, -1]):
        assert se.Precision(pos_label=-1, neg_label=1).step([-1, -1, 1], pred) == 0.5
    assert se.Recall(pos_label=0).step([0, 0, 1], [0, 1, 1]) == 0.5
    with pytest.raises(se.InputError, match="needs neg_label"):
        se.F1(pos_label="spam")


@pytest.mark.parametrize("batch", [1, 5, 2000])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
def test_the_threshold_is_strict_and_in_the_scores_dtype(dtype, batch):
    near = dtype(0.3)
    scores = np.tile(np.array([near, np.nextafter(near, dtype(1)), np.nextafter(near, dtype(0))]), 400)
    recall = se.Recall(threshold=0.3)
    for start in range(0, len(scores), batch):
        recall.update(np.ones_like(scores[start : start + batch], int), scores[start : start + batch])
    assert recall.compute() == pytest.approx((scores > 0.3).mean())


def test_a_logit_meets_the_threshold_as_a_probability():
    assert se.Recall(threshold=0.8, from_logits=True).step([1, 1, 1], [1.38, 1.39, np.inf]) == pytest.approx(2 / 3)


def test_proportions_have_wilsons_interval():
    y, p, _, labels, _ = classified("binary")
    metrics = merged(se.binary_metrics(), y, p)
    trials = {"accuracy": (y == labels), "precision": y[labels == 1], "recall": labels[y == 1]}
    for key, outcomes in trials.items():
        expected = stats.binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci(0.99, "wilson")
        np.testing.assert_allclose(metrics[key].confidence_interval(0.99), expected, 1e-12)
    with pytest.raises(se.InputError, match="no confidence interval"):
        metrics["f1"].confidence_interval()


def test_a_vocabulary_needs_no_matrix():
    options = {"num_classes": 250_000}
    y = np.random.default_rng(0).integers(250_000, size=1000)
    classes = se.Accuracy, se.F1, se.Jaccard, se.MCC, se.CohenKappa, se.BalancedAccuracy
    se.MetricSet([cls(num_classes=2) for cls in classes]).step([0, 1], [0, 1])
    tracemalloc.start()
    result = se.MetricSet([cls(**options) for cls in classes]).step(y, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(result.values()) == pytest.approx([1] * 6)
    assert peak < 100e6
    with pytest.raises(se.InputError, match="22,000 classes at most"):
        se.ConfusionMatrix(**options)
