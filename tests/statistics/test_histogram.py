import gc
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sk

import streameval as se
from tests.support import families


@pytest.mark.parametrize("family", families.FAMILIES, ids=lambda family: family.__name__)
def test_a_million_rows_are_close_to_exact_and_inside_narrow_bounds(family):
    for stream, metric, exact, ours, (low, high) in families.errors(family, 1_000_000, seed=1):
        assert abs(ours - exact) <= 5e-5, (stream, metric)
        assert low - 1e-12 <= exact <= high + 1e-12, (stream, metric)
        assert high - low <= 2e-3, (stream, metric)


def awkward(rng, n):
    specials = [0.0, -0.0, 0.5, 1.0, np.nextafter(1, 0), np.nextafter(1, 2), 5e-324, -5e-324, 1.7e308, np.inf, -np.inf]
    kinds = [
        rng.random(n),
        rng.normal(size=n) * 10.0 ** rng.integers(-300, 300),
        rng.integers(rng.integers(2, 400), size=n) / 128,
        1 - rng.integers(50, size=n) * 2.0**-53,
        rng.random() + rng.integers(30, size=n) * 2.0**-52,
        rng.choice(specials, n),
        rng.random(n).astype(np.float32),
    ]
    scores = np.choose(rng.choice(rng.choice(len(kinds), rng.integers(1, 4)), n), kinds)
    ranks = stats.rankdata(scores)
    y = rng.random(n) < rng.choice([0.02, 0.5, 1]) * (ranks / n) ** rng.choice([0, 1, 4])
    y[:2] = False, True
    weights = [None, rng.integers(3, size=n) + (np.arange(n) < 2.0) * 1.0, rng.lognormal(0, 4, n)][rng.integers(3)]
    order = [np.arange(n), np.argsort(scores), np.argsort(-scores), np.argsort(y)][rng.integers(4)]
    return y[order], scores[order], ranks[order], None if weights is None else weights[order]


@pytest.mark.parametrize("seed", range(150))
def test_bounds_and_curve_points_are_certain_with_tiny_max_bins(seed):
    rng = np.random.default_rng(seed)
    n, bins = rng.integers(20, 3000), int(rng.choice([1, 2, 3, 8, 20, 64, 300]))
    y, scores, ranks, w = awkward(rng, n)
    members = {"auc": se.AUROC(max_bins=bins), "part": se.AUROC(max_bins=bins, max_fpr=0.2)}
    members |= {"ap": se.AveragePrecision(max_bins=bins), "roc": se.ROCCurve(max_bins=bins)}
    total = families.streamed(se.MetricSet(members), y, scores, w, rng.choice([1, 2, 7]), rng.integers(1, 500))
    total = se.from_bytes(total.to_bytes())
    exact = {
        "auc": sk.roc_auc_score(y, ranks, sample_weight=w),
        "part": sk.roc_auc_score(y, ranks, sample_weight=w, max_fpr=0.2),
        "ap": sk.average_precision_score(y, ranks, sample_weight=w),
    }
    for key, value in exact.items():
        low, high = total[key].bounds()
        assert low - 1e-12 <= value <= high + 1e-12, key
        assert low <= total[key].compute() <= high
        assert low == high or len(np.unique(scores)) > bins
    roc, w = total["roc"].compute(), np.ones(n) if w is None else w
    assert len(roc.thresholds) <= 2 * bins + max(2 * bins, 64) + 1
    cells, thresholds = (
        total.read_state(lambda state: next(state.statistics[0].read())[1].cells),
        np.asarray(roc.thresholds[1:-1, None]),
    )
    around = ((cells[:, 0] <= thresholds) & (thresholds < cells[:, 1])) @ cells[:, 3]  # the wide cells' own positives
    assert (abs((scores > thresholds) @ (w * y) - roc.tpr[1:-1] * (w @ y)) <= around + 1e-12 * (w @ y)).all()


def test_it_is_exact_up_to_max_bins_distinct_scores_however_many_rows():
    rng = np.random.default_rng(0)
    levels = rng.normal(size=16384)
    scores = np.r_[levels, rng.choice(levels, 400_000)]
    y = rng.normal(size=len(scores)) < scores
    auc = families.streamed(se.AUROC(), y, scores, None, 3)
    assert auc.bounds().low == auc.bounds().high == pytest.approx(sk.roc_auc_score(y, scores), rel=1e-12)
    auc.update(y, scores + rng.normal(size=len(y)))
    assert auc.bounds().low < auc.bounds().high


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
def test_exact_keeps_every_score(weighted, dtype):
    rng = np.random.default_rng(0)
    y, scores = families.logit(rng, 200_000)
    scores, w = scores.astype(dtype), rng.random(len(y)) if weighted else None
    total = families.streamed(se.binary_metrics(exact=True, from_logits=True), y, scores, w, 37)
    for key, oracle in (("auroc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)):
        assert total[key].bounds() == pytest.approx([oracle(y, scores.astype(float), sample_weight=w)] * 2, rel=1e-12)


@pytest.mark.parametrize("family", [families.calibrated, families.spike, families.overconfident_float32])
def test_pooled_results_do_not_depend_on_batches_reads_or_saves(family):
    rng = np.random.default_rng(0)
    y, scores = family(rng, 300_000)
    whole = se.MetricSet([se.AUROC(max_bins=2048), se.ROCCurve(max_bins=2048)])
    pieces = whole.empty()
    whole.update(y, scores)
    for rows in np.split(np.arange(len(y)), np.sort(np.r_[rng.integers(len(y), size=60), np.arange(9000, 19000, 50)])):
        pieces.update(y[rows], scores[rows])
        pieces = [pieces, pieces.copy(), se.from_bytes(pieces.to_bytes())][rng.integers(3)]
        if len(rows) > 2000:
            pieces.compute()
    assert pieces.compute() == whole.compute()
    assert pieces.to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("seed", range(8))
def test_pooled_cells_hold_just_the_rows_given_whatever_comes_between_batches(seed):
    rng = np.random.default_rng(seed)
    y, scores = families.calibrated(rng, 60_000)
    w, roc = np.ones(len(y)), se.ROCCurve(max_bins=1024)
    for number, rows in enumerate(np.split(np.arange(len(y)), 30)):
        if number > 15 and rng.random() < 0.3:
            w[rows] = rng.random(len(rows))
            roc.update(y[rows], scores[rows], sample_weight=w[rows])
        elif rng.random() < 0.2:
            other = roc.empty()
            other.update(y[rows], scores[rows])
            roc = roc.merge(other) if rng.random() < 0.5 else other.merge(roc)
        else:
            roc.update(y[rows], scores[rows])
    curve = roc.compute()
    flagged = scores > curve.thresholds[:, None]
    np.testing.assert_allclose(flagged @ (w * y) / (w @ y), curve.tpr, atol=1e-12)
    np.testing.assert_allclose(flagged @ (w * (1 - y)) / (w @ (1 - y)), curve.fpr, atol=1e-12)


def test_pooled_merges_commute_and_have_an_identity():
    a, b = se.AUROC(), se.AUROC()
    a.update(*families.spike(np.random.default_rng(0), 90_000))
    b.update(*families.logit(np.random.default_rng(1), 50_000))
    assert se.merge([a, b]).compute() == se.merge([b, a]).compute()
    assert se.merge([a.empty(), a, a.empty()]).bounds() == a.bounds()


def held(make, fill):
    fill(make(), True)  # compiles
    gc.collect()
    tracemalloc.start()
    accumulator = make()
    fill(accumulator, False)
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size, accumulator


@pytest.mark.parametrize("batch", [1, 100])
def test_a_hundred_rows_hold_16_kb_at_most(batch):
    y, scores = families.calibrated(np.random.default_rng(0), 100)

    def fill(auc, warming):
        for start in range(0, 100, batch):
            auc.update(y[start : start + batch], scores[start : start + batch])
        auc.compute()

    assert held(se.AUROC, fill)[0] <= 16_000


def test_a_hundred_million_rows_hold_4_mb_and_save_as_1_mb_at_most():
    y, scores = families.calibrated(np.random.default_rng(0), 1_000_000)

    def fill(metrics, warming):
        for batch in range(2 if warming else 100):
            metrics.update(y, scores * (1 - batch * 1e-4))
        metrics.compute()

    size, metrics = held(se.binary_metrics, fill)
    assert metrics.count == 10**8
    assert size <= 4e6
    assert len(metrics.to_bytes()) <= 1e6


def test_a_thousand_classes_hold_256_mb_at_most_and_stay_close():
    rng = np.random.default_rng(0)
    y = rng.integers(1000, size=20_000)
    logits = rng.standard_normal((len(y), 1000), np.float32)
    logits[np.arange(len(y)), y] += 2
    p = softmax(logits, axis=1)

    def fill(auc, warming):
        for _ in range(1 if warming else 3):
            auc.update(y[: 5000 if warming else None], p[: 5000 if warming else None])
        if not warming:
            auc.compute()

    size, auc = held(lambda: se.AUROC(num_classes=1000), fill)
    exact = []
    for k, scores in enumerate(np.ascontiguousarray(p.T)):
        negatives, positives = np.sort(scores[y != k]), scores[y == k]
        exact.append(
            np.mean([np.searchsorted(negatives, positives, side) for side in ("left", "right")]) / len(negatives)
        )
    assert size <= 256e6
    assert auc.compute() == pytest.approx(np.mean(exact), abs=1e-4)
