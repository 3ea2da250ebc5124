"""Many groups in one state give what a metric for each would."""

import datetime as dt
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.testing import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::streameval.UndefinedMetricWarning")


def fed(accumulator, size, *arrays, **columns):
    for start in range(0, len(arrays[0]), size):
        rows = slice(start, start + size)
        accumulator.update(*(array[rows] for array in arrays), **{name: c[rows] for name, c in columns.items()})
    return accumulator


def texts(rng, count):
    stems = ["", "a", "é", "user_", "a\0", "a long shared beginning of many keys ", "日本", "1234567", "12345678"]
    return sorted(
        {str(rng.choice(np.array(stems, object))) + str(rng.integers(count))[rng.integers(3) :] for _ in range(count)}
    )


KEYS = {
    "small integers": lambda rng, n: list(range(-5, n)),
    "large integers": lambda rng, n: sorted({*rng.integers(-(2**63), 2**63 - 1, n).tolist(), 0, -(2**63), 2**63 - 1}),
    "multiples": lambda rng, n: [k << 40 for k in range(n)],
    "texts": texts,
}
CONTAINERS = {
    "list": list,
    "arrow": pa.array,
    "dictionary": lambda keys: pa.array(keys).dictionary_encode(),
    "chunked": lambda keys: pa.chunked_array([keys[:77], keys[77:]]),
    "polars": pl.Series,
    "pandas": pd.Series,
    "categorical": lambda keys: pa.array(keys).dictionary_encode().to_pandas(),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("count", [7, 20_000])
def test_every_key_gets_its_own_rows_in_sorted_order(kind, container, count):
    rng = np.random.default_rng(count)
    keys = KEYS[kind](rng, count)
    codes = np.r_[rng.permutation(len(keys)), rng.integers(len(keys), size=30_000)]
    errors, column = rng.random(len(codes)), CONTAINERS[container]([keys[code] for code in codes])
    grouped = fed(se.Grouped(se.MAE()), 7001, 0 * errors, errors, group=column)
    columns = se.from_bytes(grouped.to_bytes()).merge(grouped).to_columns()
    assert list(columns) == ["group", "count", "mae"]
    assert columns["group"].tolist() == keys == grouped.keys()
    np.testing.assert_array_equal(columns["count"], 2 * np.bincount(codes))
    np.testing.assert_allclose(columns["mae"], np.bincount(codes, errors) / np.bincount(codes), 1e-13)


def test_keys_of_several_kinds_and_containers_meet():
    grouped, day = se.Grouped(se.MAE()), dt.date(2024, 1, 1)
    for group in (np.array([1, 2]), [True, 2.0], pa.array(["1", "b"]), [day, "b"], np.array([1, 3], np.uint8)):
        grouped.update([0, 0], [1, 1], group=group)
    assert {key: grouped[key].count for key in grouped} == {1: 3, 2: 2, 3: 1, "1": 1, "b": 2, day: 1}
    with pytest.raises(KeyError):
        grouped["2"]


@pytest.mark.parametrize("keys", [[1, 2, 3, 4], ["a", "b", "c", "d"], [(1, 1), (1, 2), (2, 1), (2, 2)]])
def test_a_refused_batch_leaves_no_key_behind(keys):
    grouped = se.Grouped(se.MAE(), max_groups=2)
    grouped.update([0], [1], group=keys[:1])
    with pytest.raises(se.InputError, match="max_groups"):
        grouped.update([0] * 4, [5] * 4, group=keys)
    grouped.update([0], [3], group=keys[3:])
    assert grouped.compute() == {keys[0]: 1, keys[3]: 3}


def test_single_rows_keep_to_the_limit_and_to_their_own_time():
    window = se.Window(se.Grouped(se.MAE(), max_groups=3), 100, 10, clock=lambda: 1000.0)
    for i in range(300):
        window.update(0, float(i), group=i % 3, time=float(i))
    with pytest.raises(se.InputError, match="max_groups"):
        window.update(0, 1.0, group=3, time=299.0)
    with pytest.raises(se.InputError, match="ahead"):
        window.update(0, 1.0, group=0, time=1e6)
    window.update(0, 1.0, group=0, time=5.0)
    assert window.compute() == {k: np.mean([i for i in range(200, 300) if i % 3 == k]) for k in range(3)}
    assert (window.late, window.count) == (1, 100)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("batch", [997, 10**6])
def test_groups_of_every_size_equal_a_lone_metric_past_pooling(weighted, batch):
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(np.arange(40), np.geomspace(2, 90_000, 40).astype(int)))
    p = rng.random(len(group))
    y, w = rng.random(len(p)) < p, {"sample_weight": rng.random(len(p))} if weighted else {}
    template = se.MetricSet([se.binary_metrics(), se.KS(), se.BestThreshold(), se.R2(), se.Pearson(), se.MaxError()])
    grouped = fed(se.Grouped(template), batch, y, p, group=group, **w)
    for key, result in se.from_bytes(grouped.to_bytes()).compute().items():
        rows = group == key
        assert_same(
            result, template.empty().step(y[rows], p[rows], **{k: v[rows] for k, v in w.items()}), tolerance=1e-9
        )
    assert grouped[39]["auroc"].bounds().low < grouped[39]["auroc"].bounds().high
    low, high = grouped.overall()["auroc"].bounds()
    assert low <= sk.roc_auc_score(y, p, **w) <= high


@pytest.mark.parametrize("groups", [3, 5000])
def test_variances_keep_their_digits_in_every_group(groups):
    rng = np.random.default_rng(0)
    group, noise = np.arange(40_000) % groups, rng.integers(-8, 8, (2, 40_000)) / 8
    noise[0, :groups] += 1e4  # each group's first value lies far from the rest
    found = fed(se.Grouped(se.ExplainedVariance()), 9000, 1e12 + noise[0], 1e12 + noise.sum(0), group=group).compute()
    for key in (0, groups - 1):
        assert 1 - found[key] == pytest.approx(noise[1, group == key].var() / noise[0, group == key].var(), rel=1e-6)


def test_columns_are_named_as_logged_values_and_make_frames():
    members = {
        "recall": se.Recall(classes=["cat", "dog"], average=None),
        "report": se.ClassificationReport(classes=["cat", "dog"]),
    }
    grouped = se.Grouped(se.MetricSet(members))
    grouped.update(["cat", "dog", "cat", "dog"], ["cat", "cat", "cat", "dog"], group=["b", "b", "a", "a"])
    columns = grouped.to_columns()
    assert list(columns) == ["group", "count", *grouped["a"].to_dict()]
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        assert [list(frame[name]) for name in ("group", "recall/dog", "report_accuracy")] == [
            ["a", "b"],
            [1, 0],
            [1, 0.5],
        ]
    assert {name: len(column) for name, column in se.Grouped(se.F1()).to_columns().items()} == {
        "group": 0,
        "count": 0,
        "f1": 0,
    }


@pytest.mark.parametrize("read", [se.Grouped.compute, se.Grouped.to_columns])
def test_undefined_groups_give_one_warning_with_their_number(read):
    grouped = se.Grouped(se.binary_metrics())
    grouped.update(np.r_[np.zeros(1500), 0, 1], np.r_[np.zeros(1500), 0, 1], group=np.r_[np.arange(1500), -1, -1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        read(grouped)
    (warning,) = caught
    assert "1,500 of 1,501 groups" in str(warning.message)
    assert "AUROC is undefined (NaN): y_true has no positive" in str(warning.message)
    assert warning.filename == __file__


def test_a_users_formula_runs_once_for_all_groups_unless_it_looks_across_classes():
    calls = []

    class Hits(se.CountsMetric):
        def formula(self, c):
            calls.append(len(c.tp))
            return c.tp

    class ShareOfHits(se.CountsMetric):
        def formula(self, c):
            return c.tp / c.tp.sum()

    y, group = [0, 1, 1, 1, 2, 0] * 500, np.repeat(np.arange(1000), 3)
    assert se.Grouped(Hits(num_classes=3)).step(y, y, group=group)[0] == 1.5
    assert max(calls) == 3000
    assert len(calls) < 100
    shares = se.Grouped(ShareOfHits(num_classes=3, average=None)).step(y, y, group=group)
    np.testing.assert_allclose([shares[0], shares[1]], [[1 / 3, 2 / 3, 0], [1 / 3] * 3])
