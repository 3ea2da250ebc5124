"""Small batches are gathered before they are counted. That must never show."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se

ROWS = 3000
RNG = np.random.default_rng(0)
SCORES = RNG.dirichlet(np.ones(4), ROWS).astype(np.float32)
CLASSES, LABELS = RNG.integers(4, size=ROWS), RNG.integers(2, size=(ROWS, 4))
WEIGHTS = RNG.integers(4, size=ROWS)


def by_best_class(y, scores, sample_weight):
    return sk.f1_score(y, scores.argmax(axis=1), average="macro", sample_weight=sample_weight)


def by_threshold(y, scores, sample_weight):
    return sk.accuracy_score(y, scores > 0.5, sample_weight=sample_weight)


CASES = {
    "regression": (se.MSE, CLASSES, SCORES[:, 0].astype(float), sk.mean_squared_error),
    "binary": (se.AUROC, LABELS[:, 0].copy(), SCORES[:, 0].copy(), sk.roc_auc_score),
    "best class": (partial(se.F1, num_classes=4), CLASSES, SCORES, by_best_class),
    "class scores": (partial(se.AUROC, num_classes=4), CLASSES, SCORES, partial(sk.roc_auc_score, multi_class="ovr")),
    "multilabel": (partial(se.Accuracy, num_labels=4), LABELS, SCORES, by_threshold),
}
cases = pytest.mark.parametrize(("make", "y", "p", "oracle"), CASES.values(), ids=CASES)


def warmed(make, y, p, weights):
    metric = make()
    for start in range(0, 100, 10):
        rows = slice(start, start + 10)
        metric.update(y[rows], p[rows], sample_weight=weights[rows])
    return metric


@cases
def test_batches_of_every_kind_in_turn(make, y, p, oracle):
    rng, metric, counted = np.random.default_rng(1), make(), np.zeros(ROWS)
    for start in range(0, ROWS, 100):
        dtype, masked, step = rng.choice([None, "f4", "f8", "i8", "i2", "?"]), rng.random() < 0.3, rng.choice([1, 2])
        for first in range(start, start + 100, 10):
            rows = slice(first, first + 10, step)
            weights = None if dtype is None else WEIGHTS.astype(dtype)[rows]
            mask = CLASSES[rows] > 0 if masked else None
            metric.update(y[rows], p[rows], sample_weight=weights, mask=mask)
            counted[rows] = (1 if weights is None else weights) * (1 if mask is None else mask)
    assert metric.compute() == pytest.approx(oracle(y, p, sample_weight=counted), rel=1e-12)


@cases
@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
@pytest.mark.parametrize("size", [10, ROWS])
def test_a_bad_weight_is_refused_at_once(make, y, p, oracle, bad, size):
    weights = WEIGHTS.astype(np.float32)
    metric = warmed(make, y, p, weights)
    spoiled = weights[:size].copy()
    spoiled[-2] = bad
    with pytest.raises(se.InputError, match="sample_weight"):
        metric.update(y[:size], p[:size], sample_weight=spoiled)
    with pytest.raises(se.InputError, match="sample_weight"):
        metric.update(y[:size], p[:size], sample_weight=weights[: size - 1])
    assert metric.compute() == pytest.approx(oracle(y[:100], p[:100], sample_weight=weights[:100]), rel=1e-12)


@cases
@pytest.mark.parametrize("size", [10, ROWS])
def test_a_weight_of_zero_does_not_hide_a_missing_score(make, y, p, oracle, size):
    metric, scores, weights = warmed(make, y, p, WEIGHTS), p[:size].copy(), WEIGHTS[:size].copy()
    scores[-2], weights[-2] = np.nan, 0
    with pytest.raises(se.InputError, match="y_pred"):
        metric.update(y[:size], scores, sample_weight=weights)
    assert metric.count == 100


@pytest.mark.parametrize("case", ["best class", "class scores", "multilabel"])
@pytest.mark.parametrize("rows", [0, 1, 4])
def test_too_few_columns_of_a_matrix_of_the_right_width_are_refused(case, rows):
    make, y, p, _ = CASES[case]
    metric = warmed(make, y, p, WEIGHTS)
    with pytest.raises(se.InputError, match="shape"):
        metric.update(y[:rows], p[:rows, :3], sample_weight=WEIGHTS[:rows])
    assert metric.count == 100


@cases
def test_threads_lose_no_rows_while_another_reads(make, y, p, oracle):
    metric = warmed(make, y, p, WEIGHTS)

    def feed(start):
        rows = slice(start, start + 2)
        metric.update(y[rows], p[rows], sample_weight=WEIGHTS[rows])
        return start % 50 or metric.compute()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(feed, range(100, ROWS, 2)))
    assert metric.count == ROWS
    assert metric.compute() == pytest.approx(oracle(y, p, sample_weight=WEIGHTS), rel=1e-12)
