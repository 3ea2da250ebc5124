import math

import numpy as np
import pytest
from scipy import integrate, stats

import streameval as se
from tests.support.streaming import merged_result


@pytest.fixture
def models():
    rng = np.random.default_rng(4)
    clean = rng.normal(size=300)
    return clean + rng.normal(0, 0.5, 300), clean[:, None] + rng.normal(0.4, 0.3, (300, 20)), clean


def both(y, predictions, clean):
    yield merged_result(se.BiasVariance(), y, predictions, y_clean=clean)
    yield merged_result(se.PointwiseBiasVariance(y, clean), predictions.T)


def test_terms_equal_their_definitions(models):
    y, predictions, clean = models
    for result in both(*models):
        assert result.mse == pytest.approx(((predictions - y[:, None]) ** 2).mean(), rel=1e-12)
        assert result.variance == pytest.approx(predictions.var(axis=1).mean(), rel=1e-12)
        assert result.bias_squared == pytest.approx(((predictions.mean(axis=1) - clean) ** 2).mean(), rel=1e-12)
        assert result.noise == pytest.approx(((y - clean) ** 2).mean(), rel=1e-12)
        assert result.residual == pytest.approx(
            2 * np.mean((predictions.mean(axis=1) - clean) * (clean - y)), abs=1e-12
        )
    np.testing.assert_allclose(result.point_variance, predictions.var(axis=1), 1e-12)
    np.testing.assert_allclose(result.point_mse, ((predictions - y[:, None]) ** 2).mean(axis=1), 1e-12)


def test_without_a_clean_target_the_noise_stays_in_the_bias(models):
    y, predictions, _ = models
    for result in both(y, predictions, None):
        assert result.noise is None
        assert result.bias_squared == pytest.approx(((predictions.mean(axis=1) - y) ** 2).mean(), rel=1e-12)
        assert result.mse == pytest.approx(result.bias_squared + result.variance, rel=1e-14)


def test_batches_must_agree_on_models_and_clean_targets(models):
    y, predictions, clean = models
    split, other = se.BiasVariance(), se.BiasVariance()
    split.update(y, predictions, clean)
    other.update(y, predictions)
    with pytest.raises(se.InputError, match="20 models without y_clean"):
        split.update(y, predictions)
    with pytest.raises(se.InputError, match="19 models"):
        split.update(y, predictions[:, 1:], clean)
    with pytest.raises(se.InputError, match=r"\(points, models\)"):
        split.update(y, predictions.T, clean)
    with pytest.raises(se.MergeError, match="y_clean"):
        split.merge(se.from_bytes(other.to_bytes()))
    assert split.count == 300


def test_workers_with_other_test_points_do_not_merge():
    with pytest.raises(se.MergeError, match="y_true differs"):
        se.PointwiseBiasVariance([1, 2]).merge(se.PointwiseBiasVariance([1, 3]))


@pytest.mark.parametrize(("n", "h"), [(25, 0.2), (50, 0.5), (50, 1.2)])
def test_mise_of_a_gaussian_kernel_estimate_meets_the_closed_form(n, h):
    exact = (1 / (n * h) + (1 - 1 / n) / math.sqrt(1 + h**2) - 2**1.5 / math.sqrt(2 + h**2) + 1) / (
        2 * math.sqrt(math.pi)
    )
    rng, grid = np.random.default_rng(5), np.linspace(-8, 8, 161)
    mise = se.MISE(grid, stats.norm.pdf(grid))
    for _ in range(6):
        mise.update(stats.norm.pdf(grid, rng.normal(size=(250, n, 1)), h).mean(axis=1))
    result = mise.compute()
    assert abs(result.mise - exact) < 3 * result.standard_error < 0.06 * exact


def test_mise_on_an_uneven_grid_is_the_trapezoid_rule():
    rng = np.random.default_rng(6)
    grid = np.sort(rng.uniform(0, 3, 50))
    curves = np.sin(grid) + rng.normal(0.2, 0.5, (80, 50))
    result = merged_result(se.MISE(grid, np.sin(grid)), curves)
    errors = integrate.trapezoid((curves - np.sin(grid)) ** 2, grid)
    assert result.mise == pytest.approx(errors.mean(), rel=1e-12)
    assert result.standard_error == pytest.approx(stats.sem(errors), rel=1e-12)
    assert result.variance == pytest.approx(integrate.trapezoid(curves.var(axis=0), grid), rel=1e-12)
    assert result.bias_squared == pytest.approx(result.mise - result.variance, rel=1e-12)


def test_mise_with_quadrature_weights_in_two_dimensions():
    rng = np.random.default_rng(7)
    points, truth, weights = rng.random((4, 5, 2)), rng.random((4, 5)), rng.random((4, 5))
    surfaces = rng.random((9, 4, 5))
    mise = se.MISE(points, truth, weights)
    mise.update(surfaces[0])
    mise.update(surfaces[1:])
    assert mise.compute().mise == pytest.approx((weights * (surfaces - truth) ** 2).sum() / 9, rel=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 2, 1], [0, 0, 0]), "must rise"),
        (([0, 1], [0, 0, 0]), "shape"),
        (([0, 1], [0, np.nan]), "truth has nan in row 1"),
        (([0, 1], [0, 0], [1, -1]), "negative"),
    ],
)
def test_mise_refuses_a_bad_grid(arguments, message):
    with pytest.raises(se.InputError, match=message):
        se.MISE(*arguments)
