import numpy as np
import pytest

import streameval as se
from tests.support.optional import library
from tests.support.streaming import classified

Figure = library("matplotlib.figure").Figure
Y, P, *_ = classified("binary")


def drawn(result, **options):
    ax = Figure().subplots()
    assert result.plot(ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_roc_has_the_chance_line_and_the_best_threshold():
    roc, auc, best = se.MetricSet([se.ROCCurve(), se.AUROC(), se.BestThreshold()]).step(Y, P).values()
    found = lines(drawn(roc))
    assert found["chance"].tolist() == [[0, 0], [1, 1]]
    np.testing.assert_array_equal(found[f"AUC {auc:.3f}"].T, [roc.fpr, roc.tpr])
    assert found[f"best threshold {best.threshold:.3g}"].tolist() == [[best.fpr, best.tpr]]


@pytest.mark.parametrize(("x", "column"), [("recall", 0), ("precision", 1)])
def test_pr_has_its_baseline_on_either_axis(x, column):
    pr, ap = se.MetricSet([se.PRCurve(), se.AveragePrecision()]).step(Y, P).values()
    ax = drawn(pr, x=x)
    assert ax.get_xlabel().lower() == x
    np.testing.assert_array_equal(lines(ax)[f"AP {ap:.3f}"][1:, column], pr.recall)
    assert lines(ax)[f"baseline {Y.mean():.3g}"][0, 1 - column] == pytest.approx(Y.mean())


def test_the_matrix_has_predicted_rows_and_labels_stay_text():
    names = ["$\\bad{$", "b"]
    ax = drawn(se.ConfusionMatrix(classes=names).step([names[0], names[0]], names))
    assert (ax.get_ylabel(), ax.images[0].get_array().tolist()) == ("Predicted", [[1, 0], [1, 0]])


def test_calibration_classes_and_decompositions():
    curve = se.CalibrationCurve().step(Y, P)
    np.testing.assert_array_equal(lines(drawn(curve))["model"].T, [curve.predicted, curve.observed])
    assert len(drawn(se.ROCCurve(num_classes=5).step(*classified("multiclass")[:2])).lines) == 6
    assert [bar.get_height() for bar in drawn(se.BiasVariance().step([0], [[1, 3]], [1])).patches] == [1, 1, 1, 5]


def test_the_history_marks_the_best_epoch():
    tracker = se.Tracker(se.MAE())
    for error in (3, 1, 2):
        tracker.update(0, error)
        tracker.end_epoch()
    assert [points.tolist() for points in lines(drawn(tracker)).values()] == [[[0, 3], [1, 1], [2, 2]], [[1, 1]]]
