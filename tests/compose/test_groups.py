import datetime

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.support.optional import library
from tests.support.streaming import classified, merged


@pytest.mark.parametrize("keys", [np.arange(30), np.arange(30) * 10**15, np.array([f"k{i}" for i in range(30)])])
def test_each_group_equals_scikit_learn_on_its_rows(keys):
    y, p, _, labels, w = classified("binary", rows=60_000, weighted=True)
    group = np.random.default_rng(0).choice(keys, len(y))
    grouped = merged(se.Grouped(se.binary_metrics()), y, p, group=group, sample_weight=w)
    result = grouped.compute()
    assert list(result) == sorted(keys.tolist())
    for key, values in result.items():
        rows = group == key
        assert values["auroc"] == pytest.approx(sk.roc_auc_score(y[rows], p[rows], sample_weight=w[rows]), rel=1e-12)
        assert values["f1"] == pytest.approx(sk.f1_score(y[rows], labels[rows], sample_weight=w[rows]), rel=1e-12)
        assert grouped[key].count == rows.sum()


COUNTRY, YEAR = ["de", "fr", "de"], [1, 1, 2]


@pytest.mark.parametrize(
    "make",
    [
        lambda: (COUNTRY, YEAR),
        lambda: {"country": COUNTRY, "year": np.array(YEAR, float)},
        lambda: [np.array(COUNTRY), np.array(YEAR)],
        lambda: list(zip(COUNTRY, YEAR, strict=True)),
        lambda: library("pandas").DataFrame({"c": COUNTRY, "y": YEAR}),
        lambda: library("polars").DataFrame({"c": COUNTRY, "y": YEAR}),
        lambda: library("pyarrow").table({"c": COUNTRY, "y": YEAR}),
    ],
)
def test_several_columns_give_tuples(make):
    grouped = se.Grouped(se.MAE())
    grouped.update([0, 0, 0], [1, 2, 3], group=make())
    grouped.update(0, 5, group=("de", 2))
    assert se.from_bytes(grouped.to_bytes()).compute() == {("de", 1): 1, ("de", 2): 4, ("fr", 1): 2}


def test_keys_keep_their_type():
    keys = ["007", "7", 7, datetime.date(2026, 1, 1)]
    grouped = se.Grouped(se.Mean())
    grouped.update([1, 2, 3, 4], group=keys)
    grouped.update([5, 7], group="7")
    assert se.from_bytes(grouped.to_bytes()).compute() == {"007": 1, "7": 14 / 3, 7: 3, keys[3]: 4}


def test_rows_that_do_not_count_make_no_group():
    grouped = se.Grouped(se.Accuracy(num_classes=3, ignore_index=-1, nan_policy="omit"))
    grouped.update([[0, 1], [-1, -1], [2, 2], [0, 0]], np.zeros((4, 2)), group=["a", "b", "c", None], mask=[1, 1, 0, 1])
    assert (grouped.compute(), grouped.count, grouped.omitted) == ({"a": 0.5}, 2, 2)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (["a", None], "missing value"),
        ([1.0, 0.5], "0.5 in row 1"),
        (["a"] * 3, "one value per row"),
        (("a", "b"), "tuple"),
    ],
)
def test_bad_keys_are_refused(group, message):
    with pytest.raises(se.InputError, match=message):
        se.Grouped(se.MSE()).update([0, 0], [1, 1], group=group)


def test_the_limit_refuses_a_whole_batch_or_merge():
    grouped, other = se.Grouped(se.Mean(), max_groups=2), se.Grouped(se.Mean(), max_groups=2)
    grouped.update([1, 2], group=["a", "b"])
    other.update([1, 2], group=["a", "c"])
    with pytest.raises(se.InputError, match="3 groups, and max_groups is 2"):
        grouped.update([5, 5], group=["a", "c"])
    with pytest.raises(se.MergeError, match="max_groups"):
        grouped.merge(other)
    assert grouped.to_dict() == {"mean/a": 1, "mean/b": 2}


@pytest.mark.parametrize(
    "make",
    [
        lambda: se.Grouped(se.Window(se.MSE(), "1h")),
        lambda: se.Grouped(se.Grouped(se.MSE())),
        lambda: se.Window(se.LastN(se.MSE(), 5), "1h"),
        lambda: se.LastN(se.Decayed(se.MSE(), "1h"), 5),
        lambda: se.Decayed(se.Grouped(se.MetricSet([se.MaxError()])), "1h"),
    ],
)
def test_what_has_no_meaning_is_refused(make):
    with pytest.raises(se.InputError):
        make()


def test_max_groups_holds_over_a_whole_window_and_frees_those_that_left():
    window = se.Window(se.Grouped(se.MAE(), max_groups=4), 30, 10)
    for time, keys in (0, [0, 1]), (10, [2, 3]), (20, [0, 3]):
        window.update([0, 0], [1, 1], group=keys, time=time)
    with pytest.raises(se.InputError, match="5 groups"):
        window.update(0, 1, group=9, time=25)
    window.update(0, 1, group=9, time=30)
    assert list(window.compute()) == [0, 2, 3, 9]
    other = window.empty()
    other.update(0, 1, group=7, time=15)
    with pytest.raises(se.MergeError, match="5 groups"):
        se.from_bytes(window.to_bytes()).merge(other)


def test_max_groups_holds_over_the_last_rows():
    last = se.LastN(se.Grouped(se.MAE(), max_groups=2), 4)
    for key in "aabb":
        last.update(0, 1, group=key)
    with pytest.raises(se.InputError, match="3 groups"):
        last.update(0, 1, group="c")
    last.update([0, 0], [1, 1], group="c")
    assert list(last.compute()) == ["b", "c"]
