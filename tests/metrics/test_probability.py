import numpy as np
import pytest
from scipy import special
from sklearn import calibration
from sklearn import metrics as sk

import streameval as se
from tests.support.streaming import OPTIONS, classified, merged_result

pytestmark = pytest.mark.filterwarnings("ignore:The y_prob values do not sum")

ORACLES = {
    se.LogLoss: sk.log_loss,
    se.Brier: sk.brier_score_loss,
    se.Perplexity: lambda *args, **options: np.exp(sk.log_loss(*args, **options)),
}


def pooled(task, y, p, w):
    return (y.ravel(), p.ravel(), None if w is None else np.repeat(w, 5)) if task == "multilabel" else (y, p, w)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", OPTIONS)
@pytest.mark.parametrize("cls", ORACLES)
def test_losses_equal_scikit_learn(cls, task, weighted):
    y, p, logits, _, w = classified(task, weighted=weighted)
    *rows, weights = pooled(task, y, p, w)
    expected = ORACLES[cls](*rows, sample_weight=weights)
    for pred, from_logits in ((p, False), (logits, True)):
        result = merged_result(cls(from_logits=from_logits, **OPTIONS[task]), y, pred, sample_weight=w)
        assert result == pytest.approx(expected, rel=1e-12)


def test_two_columns_give_the_binary_brier_score():
    y, p, *_ = classified("binary")
    assert se.Brier(num_classes=2).step(y, np.c_[1 - p, p]) == pytest.approx(sk.brier_score_loss(y, p), rel=1e-12)


def test_certain_probabilities_are_clipped_as_scikit_learn_clips_them():
    y, p = [1, 0, 1, 0], np.array([0.0, 1.0, 1.0, 0.25])
    assert se.LogLoss().step(y, p) == pytest.approx(sk.log_loss(y, p), rel=1e-12)
    assert se.LogLoss(num_classes=2).step(y, np.c_[1 - p, p]) == pytest.approx(sk.log_loss(y, p), rel=1e-12)


def test_extreme_logits_are_stable():
    rng = np.random.default_rng(0)
    logits, y = rng.normal(size=(50, 300)) * 400 + 1e4, rng.integers(1, 300, size=50)
    logits[:, 0] = -np.inf  # a masked token
    expected = -special.log_softmax(logits, axis=1)[np.arange(50), y].mean()
    assert se.LogLoss(num_classes=300, from_logits=True).step(y, logits) == pytest.approx(expected, rel=1e-13)
    z = np.array([-2000.0, -40, 40, 2000])
    assert se.LogLoss(from_logits=True).step([1] * 4, z) == pytest.approx(-special.log_expit(z).mean(), rel=1e-13)
    assert se.LogLoss(from_logits=True).step(1, 40.0) == pytest.approx(-special.log_expit(40.0), rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("row", "message"),
    [([0.5, 0.9, 0.1], "add up to 1.5 in row 1"), ([2.0, -1.0, 0.0], "has 2.0 in row 1.*from_logits=True")],
)
def test_rows_that_are_not_probabilities_are_refused(row, message):
    with pytest.raises(se.InputError, match=message):
        se.LogLoss(num_classes=3).update([0, 1], [[0.2, 0.3, 0.5], row])


@pytest.mark.parametrize("bins", [1, 7, 10, 15])
def test_calibration_curve_equals_scikit_learn_on_the_bin_edges_too(bins):
    y, p, *_ = classified("binary")
    edges = np.linspace(0, 1, bins + 1)
    p[: 3 * bins + 3] = np.r_[edges, np.nextafter(edges, 0), np.nextafter(edges, 1)]
    observed, predicted = calibration.calibration_curve(y, p, n_bins=bins, strategy="uniform")
    curve = merged_result(se.CalibrationCurve(bins), y, p)
    np.testing.assert_allclose([curve.observed, curve.predicted], [observed, predicted], 1e-12)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("task", OPTIONS)
def test_calibration_error_equals_its_definition(task, norm):
    y, p, logits, labels, w = classified(task, weighted=True)
    outcome, confidence, weights = (y == labels, p.max(axis=1), w) if task == "multiclass" else pooled(task, y, p, w)
    bins = np.ceil(confidence * 15)
    gaps = np.array([abs(np.average((outcome - confidence)[bins == b], weights=weights[bins == b])) for b in set(bins)])
    mass = np.array([weights[bins == b].sum() for b in set(bins)]) / weights.sum()
    expected = {"l1": mass @ gaps, "l2": np.sqrt(mass @ gaps**2), "max": gaps.max()}[norm]
    for pred, from_logits in ((p, False), (logits, True)):
        metric = se.CalibrationError(norm=norm, from_logits=from_logits, **OPTIONS[task])
        assert merged_result(metric, y, pred, sample_weight=w) == pytest.approx(expected, rel=1e-12)
