import inspect
import math

import numpy as np
import pytest

import streameval as se

NAN, INF = math.nan, math.inf

BATCHES = [
    (se.MSE(), [1, 2, 3], [1, 2], {}, r"shape \(3,\) and y_pred has shape \(2,\)"),
    (se.MSE(), [1, 2, 3], 2, {}, "same shape"),
    (se.MSE(), [[1], [2]], [[1, 2]], {}, "same shape"),
    (se.MSE(), [1, 2], [1, INF], {}, "y_pred has inf in row 1"),
    (se.MSE(), [1, INF], [1, INF], {}, "y_true has inf in row 1"),
    (se.MSE(), [1, NAN], [INF, 1], {}, "y_pred has inf in row 0"),
    (se.MSE(), [[1, 2], [3, NAN]], np.ones((2, 2)), {}, r"row \(1, 1\)"),
    (se.MSE(), [1, 2, 3], [NAN, 1, NAN], {"mask": [False, True, True]}, "in row 2"),
    (se.MSE(), [1, "two"], [1, 2], {}, "must hold numbers, but row 1 is 'two'"),
    (se.MSE(), [1j], [1], {}, "complex"),
    (se.MSE(), [[1], [2, 3]], [1, 2], {}, "one length"),
    (se.MSE(), (v for v in [1]), [1], {}, "generator"),
    (se.MSE(), None, None, {}, "missing value"),
    (se.MSE(), [1, 2], [1, 2], {"sample_weight": 2}, "one value per row"),
    (se.MSE(), [1, 2], [1, 2], {"sample_weight": [1, NAN]}, "sample_weight has a missing value"),
    (se.MSE(), [1, 2, 3], [1, 2, 3], {"mask": [0, 1, 2]}, "mask has 2 in row 2"),
    (se.MSE(nan_policy="omit"), [1, 2], [NAN, INF], {}, "inf in row 1"),
    (se.MSE(num_outputs=2), np.ones((4, 3)), np.ones((4, 3)), {}, "needs 2 columns"),
    (se.F1(), [0.2, 0.9], [0, 1], {}, "swapped"),
    (se.AUROC(), [0.2, 0.9], [0.0, 1.0], {}, "swapped"),
    (se.F1(num_classes=3), np.full((2, 3), 1 / 3), [0, 1], {}, "swapped"),
    (se.F1(num_labels=2), [[0.2, 0.9]], [[0, 1]], {}, "swapped"),
    (se.F1(), [-1, 1], [0, 1], {}, "has -1 in row 0.*neg_label="),
    (se.F1(), ["no", "yes"], [0, 1], {}, "has 'no' in row 0.*pos_label="),
    (se.F1(), [0, 1], [-2.0, 3.0], {}, "from_logits=True"),
    (se.F1(), [0, 1, 1], np.full((3, 4), 0.25), {}, "positive class's column"),
    (se.F1(pos_label="a", neg_label="b"), ["a", "c"], [0.1, 0.2], {}, "has 'c' in row 1. The labels are 'b', 'a'"),
    (se.F1(num_classes=3), [0, 3], [0, 1], {}, "has 3 in row 1.*from 0 to 2"),
    (se.F1(num_classes=3), [0, 1], [0, -1], {}, "y_pred has -1 in row 1"),
    (se.F1(num_classes=3), [0, 1], [0.0, 0.7], {}, "y_pred has 0.7 in row 1"),
    (se.F1(num_classes=3), [0, 1], np.ones((2, 4)), {}, "each of the 3 classes"),
    (se.F1(num_classes=3), [0, 1], [[1, 2, 3], [1, NAN, 3]], {}, r"\(nan in column 1\) in row 1"),
    (se.F1(num_classes=3), np.zeros((2, 3)), np.ones((2, 3, 3)), {}, "class_axis="),
    (se.F1(num_classes=3), np.eye(3, dtype=int), np.eye(3, dtype=int), {}, "one-hot"),
    (se.F1(num_classes=3), np.eye(3), np.full((3, 3), 1 / 3), {}, "one-hot"),
    (se.AUROC(num_classes=3), [0, 1], [0, 1], {}, "one score per class"),
    (se.LogLoss(num_classes=2, from_logits=True), [0], [[INF, 1]], {}, "highest logit of inf"),
    (se.F1(num_labels=2), [[0, 1], [2, 0]], np.zeros((2, 2)), {}, "has 2 in row 1, column 0"),
    (se.F1(num_labels=2, ignore_index=-1), [[-1, 1], [2, 0]], np.zeros((2, 2)), {}, "has 2 in row 1, column 0"),
]


@pytest.mark.parametrize(("metric", "y", "p", "extras", "message"), BATCHES)
def test_a_bad_batch_names_its_cause(metric, y, p, extras, message):
    with pytest.raises(se.InputError, match=message):
        metric.update(y, p, **extras)
    assert metric.count == metric.omitted == 0


OPTIONS = [
    (lambda: se.F1(num_classes=3, num_labels=3), "more than one task"),
    (lambda: se.F1(num_classes=1), "from 2"),
    (lambda: se.F1(classes=["a", "b", "a"]), "'a' twice"),
    (lambda: se.F1(classes={"a", "b"}), "column order"),
    (lambda: se.F1(threshold=np.nan), "finite number"),
    (lambda: se.F1(num_classes=3, threshold=0.3), "threshold has no use"),
    (lambda: se.F1(average="samples"), "average must be one of"),
    (lambda: se.F1(from_logits="no"), "True or False"),
    (lambda: se.MSE(nan_policy="ignore"), "'raise', 'omit'"),
    (lambda: se.MSE(multioutput="raw_values"), "needs num_outputs"),
    (lambda: se.AUROC(max_bins=0), "max_bins"),
    (lambda: se.BestThreshold(fp_cost=3), 'criterion="cost"'),
    (lambda: se.MetricSet([se.F1(), se.F1(threshold=0.2)]), "Two metrics are named 'f1'"),
    (lambda: se.MetricSet([se.F1]), r"such as se.F1\(\)"),
    (lambda: se.MetricSet([se.Mean()]), "outside the set"),
]


@pytest.mark.parametrize(("make", "message"), OPTIONS)
def test_a_bad_option_names_its_cause(make, message):
    with pytest.raises(se.InputError, match=message):
        make()


def test_an_option_cannot_be_changed_afterwards():
    with pytest.raises(AttributeError, match="threshold is fixed"):
        se.F1().threshold = 0.3


def test_options_that_mean_the_same_merge():
    same = [se.F1(num_classes=3), se.F1(classes=np.arange(3), average="macro"), se.F1(num_classes=np.int64(3))]
    assert repr(se.merge(same)) == "F1(average='macro', num_classes=3, count=0)"


def test_help_shows_every_option():
    assert {"beta", "threshold", "average", "num_classes", "nan_policy"} <= set(inspect.signature(se.FBeta).parameters)
