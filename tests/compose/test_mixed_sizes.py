"""Large slots have a histogram of their own and small ones share rows, so every mix of the two must join rightly."""

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se

pytestmark = pytest.mark.filterwarnings("ignore::streameval.UndefinedMetricWarning")


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("windowed", [False, True])
def test_any_order_of_large_and_small_updates_merges_saves_and_reads(seed, windowed):
    rng, empty = np.random.default_rng(seed), se.Grouped(se.AUROC())
    empty = se.Window(empty, 100, 10) if windowed else empty
    states, rows = [empty.copy() for _ in range(3)], [[] for _ in range(3)]
    for _ in range(14):
        (a, b), action = rng.choice(3, 2, replace=False), rng.random()
        if action < 0.5:
            size = rng.choice([5, 300, 3000, 40_000])
            p, group = rng.integers(500, size=size) / 500, rng.integers(3, size=rng.choice([1, size]))
            y, w = rng.random(size) < p, rng.random(size) if rng.random() < 0.3 else None
            time = {"time": float(rng.integers(100))} if windowed else {}
            states[a].update(y, p, sample_weight=w, group=group if len(group) > 1 else int(group[0]), **time)
            rows[a].append((y, p, np.ones(size) if w is None else w, np.broadcast_to(group, size)))
        elif action < 0.8:
            states[a].merge(states[b])
            states[b], rows[a], rows[b] = empty.copy(), rows[a] + rows[b], []
        elif action < 0.9:
            states[a] = se.from_bytes(states[a].to_bytes())
        if rows[a] and action > 0.4:
            y, p, w, group = map(np.concatenate, zip(*rows[a], strict=True))
            for key, value in states[a].compute().items():
                if 0 < y[own := group == key].mean() < 1:
                    assert value == pytest.approx(sk.roc_auc_score(y[own], p[own], sample_weight=w[own]), rel=1e-9)
