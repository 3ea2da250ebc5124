"""Kinds of fault that metric libraries have had. Those of workers and monitors are tested beside that code."""

import math
import pickle

import numpy as np
import pytest

import streameval as se


def test_logits_are_not_guessed_per_batch():
    auc = se.AUROC()
    auc.update([0, 1], [-2, 3])
    auc.update([0, 1], [0.05, 0.1])
    assert auc.compute() == 1


@pytest.mark.parametrize("from_logits", [False, True])
def test_large_logits_do_not_saturate(from_logits):
    assert se.AUROC(from_logits=from_logits).step([0, 0, 1, 1], [40, 41, 42, 43]) == 1


def test_close_scores_are_told_apart():
    assert se.AUROC().step([0, 0, 1, 1], np.array([1, 2, 3, 4]) * 1e-4) == 1


@pytest.mark.parametrize("cls", [se.Accuracy, se.AUROC, se.Brier, se.binary_metrics])
def test_a_stray_label_is_named(cls):
    with pytest.raises(se.InputError, match="y_true has 2 in row 2"):
        cls().update([0, 1, 2, 0], [0.1, 0.9, 0.8, 0.2])


def test_float_labels_work():
    assert se.Recall().step([1.0, 1.0, 0.0], [0.9, 0.2, 0.1]) == 0.5


@pytest.mark.parametrize("cls", [se.Accuracy, se.AUROC, se.MSE, se.LogLoss])
def test_a_nan_score_is_named(cls):
    with pytest.raises(se.InputError, match=r"y_pred has a missing value \(nan\) in row 1"):
        cls().update([0, 1, 1, 0], [0.2, math.nan, 0.6, 0.7])


def test_a_column_is_not_broadcast():
    assert se.MSE().step([1, 2, 3], [[1], [2], [4]]) == pytest.approx(1 / 3)


def test_a_negative_weight_is_refused():
    with pytest.raises(se.InputError, match="sample_weight has -1 in row 1"):
        se.Accuracy().update([1, 0], [1, 1], sample_weight=[2, -1])


def test_a_set_passes_weights_on():
    assert se.regression_metrics().step([0, 1], [2, 7], sample_weight=[3, 1])["mae"] == 3


def test_narrow_inputs_do_not_wrap():
    mse = se.MSE()
    mse.update(np.uint8([10, 200]), np.uint8([30, 100]))
    assert mse.compute() == 5200


def test_counts_go_past_float32():
    accuracy = se.Accuracy()
    accuracy.update(*np.ones((2, 2**24), bool))
    for _ in range(1000):
        accuracy.update(1, 0)
    assert accuracy.compute() == 2**24 / (2**24 + 1000)


@pytest.mark.parametrize(("offset", "scale", "dtype"), [(50000, 1, np.float32), (0, 1e-3, np.float64)])
def test_r2_neither_cancels_nor_hides_an_epsilon(offset, scale, dtype):
    y, p = (offset + scale * np.array([[0, 1, 2, 3], [1, 1, 2, 2]])).astype(dtype)
    assert se.R2().step(y, p) == pytest.approx(0.6, rel=1e-12)


def test_the_auc_of_one_class_is_nan_with_a_reason():
    with pytest.warns(se.UndefinedMetricWarning, match="no negative"):
        assert math.isnan(se.AUROC().step([1, 1, 1], [0.1, 0.5, 0.9]))


def test_an_ignored_class_is_not_averaged_in():
    assert se.Recall(num_classes=3, ignore_index=0).step([1, 1, 2], [1, 0, 2]) == 0.75


def test_the_matrix_does_not_shrink():
    assert se.ConfusionMatrix().step([0, 0, 0], [0, 0, 0]).to_numpy(rows="actual").tolist() == [[3, 0], [0, 0]]


def test_ties_share_the_credit():
    assert se.TopKAccuracy(k=2, num_classes=4).step([0, 1, 2, 3], np.full((4, 4), 0.25)) == 0.5


def test_no_pr_point_is_invented():
    assert se.AveragePrecision().step([1, 0, 0, 0, 0], [0.3] * 5) == pytest.approx(0.2)
    assert se.PRCurve().step([1, 0, 0, 0, 0], [0.3] * 5).precision.tolist() == [0.2]


def test_the_mean_is_not_a_mean_of_means():
    mse = se.MSE()
    mse.update([0, 0, 0], [1, 1, 1])
    mse.update([0], [3])
    assert mse.compute() == 3


@pytest.mark.parametrize("earlier", [0, 5])
def test_a_set_is_not_half_updated(earlier):
    metrics = se.MetricSet([se.AUROC(), se.MSE(), se.F1()])
    for _ in range(earlier):
        metrics.update([0, 1], [0.2, 0.8])
    before = metrics.to_bytes()
    with pytest.raises(se.InputError, match="from_logits=True"):
        metrics.update([0, 1], [0.5, 3.0])
    assert metrics.to_bytes() == before


def test_a_careless_merge_is_refused():
    f1 = se.F1(threshold=0.3)
    with pytest.raises(se.MergeError, match=r"threshold is 0.3 in one and 0.8 in the other"):
        f1.merge(se.F1(threshold=0.8))
    with pytest.raises(se.MergeError, match="itself"):
        f1.merge(f1)
    with pytest.raises(se.MergeError, match="twice"):
        se.merge([f1, f1])


@pytest.mark.parametrize(
    ("cls", "first", "second", "expected"), [(se.MSE, (0, 1), (0, 3), 5), (se.AUROC, ([0, 1], [1, 2]), (0, 3), 0.5)]
)
def test_a_merge_is_seen_by_the_next_compute(cls, first, second, expected):
    total, other = cls(), cls()
    total.update(*first)
    total.compute()
    other.update(*second)
    assert total.merge(other).compute() == expected


def test_buffers_and_results_are_not_shared():
    y, p, matrix = np.array([0, 1]), np.array([0.2, 0.8]), se.ConfusionMatrix()
    for _ in range(4):
        matrix.update(y, p)
    y[:], p[:] = 1, 0
    matrix.compute().to_numpy(rows="actual")[:] = 0
    assert matrix.compute().to_numpy(rows="actual").tolist() == [[4, 0], [0, 4]]


def test_statistics_are_shared_by_options_and_not_by_values():
    metrics = se.MetricSet({"low": se.Accuracy(threshold=0.3), "high": se.Accuracy(threshold=0.7)})
    metrics.update(1, 0.9)
    metrics.update(1, 0.5)
    assert metrics.compute() == {"low": 1, "high": 0.5}


def test_a_window_forgets_an_outlier_wholly():
    last, timed = se.LastN(se.MSE(), 2), se.Window(se.MSE(), 2, 1)
    for second, error in enumerate([1e9, 1, 1, 1, 1]):
        last.update(0, error)
        timed.update(0, error, time=second)
    assert last.compute() == timed.compute() == 1


@pytest.mark.parametrize("cls", [se.Window, se.Decayed])
def test_a_row_from_the_future_is_refused_and_harms_nothing(cls):
    accumulator = cls(se.MSE(), "1h", clock=lambda: 1.7e9)
    accumulator.update(0, 1, time=1.7e9)
    before = accumulator.to_bytes()
    with pytest.raises(se.InputError, match=r"time has 1700000000000.0 in row 1.*not milliseconds"):
        accumulator.update([0, 0], [5, 5], time=[1.7e9, 1.7e12])
    assert accumulator.to_bytes() == before


def test_a_checkpoint_holds_the_state(tmp_path):
    mse, fresh = se.MSE(), se.MSE()
    mse.update(0, 3)
    mse.save(tmp_path / "mse")
    fresh.load_state_dict(mse.state_dict())
    for loaded in (se.load(tmp_path / "mse"), fresh, pickle.loads(pickle.dumps(mse))):
        loaded.update(0, 1)
        assert loaded.compute() == 5
