import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

import streameval as se
from tests.support.streaming import merged_result


def columnwise(function):
    def oracle(y, p, sample_weight=None, multioutput="uniform_average"):
        w = np.ones(len(y)) if sample_weight is None else sample_weight
        values = np.array([function(a, b, w) for a, b in zip(np.atleast_2d(y.T), np.atleast_2d(p.T), strict=True)])
        if isinstance(multioutput, str):
            return values if multioutput == "raw_values" else values.mean()
        return np.average(values, weights=multioutput)

    return oracle


def pearson(y, p, w):
    covariance = np.cov(y, p, aweights=w)
    return covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])


ORACLES = {
    se.MSE: sk.mean_squared_error,
    se.RMSE: sk.root_mean_squared_error,
    se.MAE: sk.mean_absolute_error,
    se.R2: sk.r2_score,
    se.ExplainedVariance: sk.explained_variance_score,
    se.MAPE: sk.mean_absolute_percentage_error,
    se.MSLE: sk.mean_squared_log_error,
    se.PinballLoss: sk.mean_pinball_loss,
    se.MaxError: columnwise(lambda y, p, w: sk.max_error(y[w > 0], p[w > 0])),
    se.MeanError: columnwise(lambda y, p, w: np.average(p - y, weights=w)),
    se.Pearson: columnwise(pearson),
}


def data(shape, weighted):
    rng = np.random.default_rng(1)
    y = rng.gamma(3, size=shape) + 0.1
    weights = rng.exponential(size=len(y)) * (rng.random(len(y)) < 0.9) if weighted else None
    return y, y * rng.lognormal(0.1, 0.3, shape), weights


def test_every_regression_metric_has_an_oracle():
    from streameval.metrics.regression import Regression
    from tests.support.catalogue import CLASSES

    assert {cls for cls in CLASSES.values() if issubclass(cls, Regression)} == set(ORACLES)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cls", ORACLES)
def test_equals_its_oracle(cls, weighted):
    y, p, w = data(9000, weighted)
    expected = ORACLES[cls](y, p, sample_weight=w)
    result = merged_result(cls(), y, p, sample_weight=w)
    assert type(result) is float
    assert result == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("multioutput", ["uniform_average", "raw_values", [1.0, 0.0, 3.0]], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cls", ORACLES)
def test_columns_kept_apart_equal_the_oracle(cls, weighted, multioutput):
    y, p, w = data((3000, 3), weighted)
    result = merged_result(cls(num_outputs=3, multioutput=multioutput), y, p, sample_weight=w)
    np.testing.assert_allclose(result, ORACLES[cls](y, p, sample_weight=w, multioutput=multioutput), 1e-12)


@pytest.mark.parametrize("cls", [se.R2, se.ExplainedVariance])
def test_variance_weighted(cls):
    y, p, w = data((500, 3), True)
    y[:, 1] *= 10
    result = cls(num_outputs=3, multioutput="variance_weighted").step(y, p, sample_weight=w)
    assert result == pytest.approx(ORACLES[cls](y, p, sample_weight=w, multioutput="variance_weighted"), rel=1e-12)


def test_any_shape_goes_element_by_element_with_a_weight_per_leading_row():
    y, p, w = data((40, 3, 5), True)
    expected = sk.r2_score(y.ravel(), p.ravel(), sample_weight=np.repeat(w, 15))
    assert se.R2().step(y, p, sample_weight=w) == pytest.approx(expected, rel=1e-12)


def test_pinball_quantile():
    y, p, _ = data(100, False)
    assert se.PinballLoss(0.9).step(y, p) == pytest.approx(sk.mean_pinball_loss(y, p, alpha=0.9), rel=1e-12)


@pytest.mark.parametrize("batch", [1, 7, 5000])
def test_large_offsets_keep_their_digits(batch):
    rng = np.random.default_rng(2)
    y = 1e12 + rng.normal(size=600)
    p = y + rng.normal(size=600) / 2
    ys, ps = [Fraction(v) for v in y], [Fraction(v) for v in p]
    mean = sum(ys) / len(ys)
    exact = 1 - sum((a - b) ** 2 for a, b in zip(ys, ps, strict=True)) / sum((a - mean) ** 2 for a in ys)
    metrics = se.MetricSet([se.R2(), se.Pearson()])
    for start in range(0, 600, batch):
        metrics.update(y[start : start + batch], p[start : start + batch])
        metrics.compute() if start else None
    assert metrics.compute()["r2"] == pytest.approx(float(exact), rel=1e-13)
    assert metrics.compute()["pearson"] == pytest.approx(stats.pearsonr(y - 1e12, p - 1e12)[0], rel=1e-13)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("offset", [0, 1, 5, 7.5, 8.5, 100, 1e6])
def test_the_variance_keeps_its_digits_however_far_the_mean_is_from_zero(offset, weighted):
    rng = np.random.default_rng(3)
    y, w = offset + rng.normal(size=5000), rng.integers(1, 4, 5000) if weighted else np.ones(5000, int)
    ys = [Fraction(v) for v in np.repeat(y, w)]
    spread = sum(v * v for v in ys) - sum(ys) ** 2 / len(ys)
    p = np.full(5000, float(offset))
    error = sum((v - Fraction(offset)) ** 2 for v in ys)
    result = se.R2().step(y, p, sample_weight=w if weighted else None)
    assert 1 - result == pytest.approx(float(error / spread), rel=1e-13)


def test_a_far_row_of_tiny_weight_does_not_spoil_the_variance():
    y, p, w = np.array([1e9, 1, 2, 3, 4]), np.array([1e9, 1, 3, 2, 4]), np.array([1e-24, 1, 1, 1, 1])
    assert se.R2().step(y, p, sample_weight=w) == pytest.approx(sk.r2_score(y, p, sample_weight=w), rel=1e-12)


def test_many_small_batches_do_not_drift():
    mean = se.Mean()
    for _ in range(20_000):
        mean.update(0.1, sample_weight=0.1)
    assert mean.compute() == pytest.approx(0.1, rel=1e-15)


def test_overflow_is_infinite_and_stays_so():
    mse = se.MSE()
    mse.update([0, 0], [1e200, 1])
    mse.update([0], [1])
    assert mse.compute() == math.inf


@pytest.mark.parametrize("weights", [None, [0.3, 0.7, 0.1]])
@pytest.mark.parametrize("cls", [se.R2, se.ExplainedVariance, se.Pearson])
def test_a_constant_target_is_undefined(cls, weights):
    with pytest.warns(se.UndefinedMetricWarning, match="does not vary"):
        assert math.isnan(cls().step([0.1, 0.1, 0.1], [1, 2, 3], sample_weight=weights))


def test_mape_with_a_zero_target_is_undefined_unless_that_row_has_no_weight():
    with pytest.warns(se.UndefinedMetricWarning, match="y_true is 0"):
        assert math.isnan(se.MAPE().step([0, 2], [0, 3]))
    assert se.MAPE().step([0, 2], [1, 3], sample_weight=[0, 1]) == 0.5


def test_msle_refuses_what_has_no_logarithm():
    with pytest.raises(se.InputError, match=r"y_pred has -1.0 in row 1. MSLE needs"):
        se.MSLE().update([1, 1], [0.0, -1.0])


def test_the_interval_of_a_mean_is_the_normal_one():
    y, p, _ = data(400, False)
    errors, mse, rmse = (y - p) ** 2, se.MSE(), se.RMSE()
    mse.update(y, p)
    rmse.update(y, p)
    expected = stats.norm.interval(0.9, errors.mean(), stats.sem(errors))
    np.testing.assert_allclose(mse.confidence_interval(0.9), expected, 1e-12)
    np.testing.assert_allclose(rmse.confidence_interval(0.9), np.sqrt(expected), 1e-12)


@pytest.mark.parametrize("bad", [-1, -1.5, -3, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("weight", [None, 0, 1])
def test_msle_refuses_a_bad_value_late_in_a_large_batch(bad, side, weight):
    arrays, msle = np.random.default_rng(0).random((2, 20_000)), se.MSLE()
    arrays[side, -3] = bad
    weights = None if weight is None else np.where(np.arange(20_000) == 19_997, weight, 1.0)
    with pytest.raises(se.InputError, match="row 19997"):
        msle.update(*arrays, sample_weight=weights)
    assert msle.step([0], [math.e - 1]) == msle.compute() == pytest.approx(1)
