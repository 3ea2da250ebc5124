"""Simulated binary scores that are hard for a histogram, and orders in which a stream can bring them."""

import numpy as np
from scipy.special import expit

import streameval as se


def _logits(rng, n, prevalence=0.3, gap=1.5):
    y = rng.random(n) < prevalence
    return y, rng.normal(size=n) + gap * y


def calibrated(rng, n):
    p = rng.beta(2, 3, n)
    return rng.random(n) < p, p


def logit(rng, n):
    y, z = _logits(rng, n)
    return y, 3 * z - 2


def overconfident(rng, n):
    y, z = _logits(rng, n)
    return y, expit(12 * (z - 0.5))


def overconfident_float32(rng, n):
    y, p = overconfident(rng, n)
    return y, p.astype(np.float32)


def spike(rng, n):
    y, z = _logits(rng, n)
    return y, np.where(rng.random(n) < 0.5, 0.61 + 1e-7 * z, expit(z))


def heavy_tie(rng, n):
    y, z = _logits(rng, n)
    return y, np.where(rng.random(n) < 0.6, 0.37, expit(z))


def nested_spike(rng, n):
    y, z = _logits(rng, n)
    return y, 0.43 + z * rng.choice([0.05, 1e-5, 1e-9, 1e-13], n)


def click_through(rng, n):
    p = expit(rng.normal(-6.5, 1.2, n))
    return rng.random(n) < p, p


def percentile(rng, n):
    y, z = _logits(rng, n, 0.001, 3.2)
    return y, z.argsort().argsort() / n


def rounded(rng, n):
    y, z = _logits(rng, n, 0.002, 3.0)
    return y, np.round(z.argsort().argsort() / n, 5)


def wide_range(rng, n):
    y, z = _logits(rng, n)
    return y, np.sign(z) * 10.0 ** (50 * abs(z) - 100).clip(-300, 300)


def large_offset(rng, n):
    y, z = _logits(rng, n)
    return y, 1.7e9 + z


def many_spikes(rng, n):
    y, z = _logits(rng, n)
    return y, np.round(z * 20) / 20 + 1e-8 * (rng.normal(size=n) + 2 * y)


def positives_in_a_band(rng, n):
    y = rng.random(n) < 0.005
    return y, np.where(y, rng.normal(0.97, 0.002, n), rng.random(n))


def rare_negatives(rng, n):
    y, z = _logits(rng, n, 0.999, 2.5)
    return y, expit(z)


def with_infinities(rng, n):
    y, z = _logits(rng, n)
    return y, np.where(z > 3, np.inf, np.where(z < -2, -np.inf, z))


FAMILIES = [
    calibrated,
    logit,
    overconfident,
    overconfident_float32,
    spike,
    heavy_tie,
    nested_spike,
    click_through,
    percentile,
    rounded,
    wide_range,
    large_offset,
    many_spikes,
    positives_in_a_band,
    rare_negatives,
    with_infinities,
]


def streams(rng, y, scores):
    """For each way of arriving: its name, the order of the rows, whether they are weighted, and the shards."""
    n, rising = len(y), np.argsort(scores, kind="stable")
    ranks = np.empty(n)
    ranks[rising] = np.arange(n) / n
    every = np.arange(n)
    yield "shuffled", every, False, 1
    yield "rising", rising, False, 1
    yield "falling", rising[::-1], False, 1
    yield "negatives first", np.argsort(y, kind="stable"), False, 1
    yield "positives first", np.argsort(~y, kind="stable"), False, 1
    yield "drifting", np.argsort(ranks + rng.normal(0, 0.2, n)), False, 1
    yield "middle last", np.argsort(-abs(ranks - 0.5) + rng.normal(0, 0.1, n)), False, 1
    yield "weighted", every, True, 1
    yield "64 shards", every, False, 64
    yield "64 sorted shards", rising, False, 64


def streamed(template, y, scores, weights, shards, batch=50_000):
    parts = []
    for shard in np.array_split(np.arange(len(y)), shards):
        parts.append(template.empty())
        for start in range(shard[0], shard[-1] + 1, batch):
            rows = slice(start, min(start + batch, shard[-1] + 1))
            parts[-1].update(y[rows], scores[rows], sample_weight=None if weights is None else weights[rows])
    return se.merge(parts)


def errors(family, n, seed):
    """For each stream and each of AUROC and AP: scikit-learn's value, ours, and our bounds."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    rng = np.random.default_rng(seed)
    y, scores = family(rng, n)
    weights, finite = rng.lognormal(0, 1.5, n), np.nan_to_num(scores.astype(float), posinf=1e300, neginf=-1e300)
    oracles = {"auroc": roc_auc_score, "average_precision": average_precision_score}
    exact = {
        (key, weighted): oracle(y, finite, sample_weight=weights if weighted else None)
        for key, oracle in oracles.items()
        for weighted in (False, True)
    }
    template = se.MetricSet([se.AUROC(), se.AveragePrecision()])
    for name, order, weighted, shards in streams(rng, y, scores):
        total = streamed(template, y[order], scores[order], weights[order] if weighted else None, shards)
        for key in oracles:
            yield name, key, exact[key, weighted], total[key].compute(), total[key].bounds()
