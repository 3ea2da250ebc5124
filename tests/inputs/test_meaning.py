"""Inputs with two readings are taken in the one that they prove, or refused."""

import datetime as dt
import math
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn import datasets, linear_model
from sklearn import metrics as sk

import streameval as se
from streameval.testing import assert_same
from streameval.testing.samples import sample_for
from tests.support.catalogue import forms
from tests.support.optional import library

RNG = np.random.default_rng(0)


def ways(metric, y, p):
    """The result by every route, each with its own chance to misread."""
    yield lambda: metric.empty().step(y, p)
    yield lambda: se.Grouped(metric).step(y, p, group="all")["all"]
    yield lambda: se.Window(metric, "1h").step(y, p)

    def repeatedly():
        fed = metric.empty()
        for _ in range(3):
            fed.update(y, p)
        return fed.compute()

    yield repeatedly


def gives(expected, metric, y, p):
    for way in ways(metric, y, p):
        assert way() == pytest.approx(expected, rel=1e-6)


def refused(message, metric, y, p):
    for way in ways(metric, y, p):
        with pytest.raises(se.InputError, match=message):
            way()


@pytest.mark.parametrize(
    ("cls", "oracle"),
    [(se.R2, sk.r2_score), (se.ExplainedVariance, sk.explained_variance_score), (se.RMSE, sk.root_mean_squared_error)],
)
def test_columns_of_targets_need_num_outputs(cls, oracle):
    x, y = datasets.load_linnerud(return_X_y=True)
    p = linear_model.LinearRegression().fit(x, y).predict(x)
    for metric in (cls(), se.Pearson(), se.regression_metrics()):
        refused("num_outputs=3", metric, y, p)
        refused("num_outputs=3", metric, y[:1].tolist(), p[:1].tolist())
    gives(oracle(y, p), cls(num_outputs=3), y, p)
    gives(oracle(y.ravel(), p.ravel()), cls(num_outputs=1), y, p)
    gives(oracle(y[:, :1], p[:, :1]), cls(), y[:, :1], p[:, :1])


def test_an_average_over_columns_needs_num_labels():
    y = RNG.integers(2, size=(40, 3))
    refused("num_labels=3", se.F1(average="macro"), y, y)
    refused("num_labels=3", se.AUROC(average=None), y, y)


def test_floats_that_could_be_labels_or_scores():
    y = np.array([0.0, 0, 0, 1])
    for cls in (se.F1, se.AUROC):
        refused('predictions="labels"', cls(pos_label=0), y, y)
        gives(1, cls(pos_label=0, predictions="labels"), y, y)
        gives(1, cls(pos_label=0, predictions="scores"), y, 1 - y)
        gives(1, cls(pos_label=0), y, [0.9, 1.0, 0.8, 0.0])
        for positive, negative in (1, 2), (2.0, 1.0):
            gives(1, cls(pos_label=positive, neg_label=negative), y + 1, y + 1)
        gives(1, cls(pos_label=1, neg_label=-1), 2 * y - 1, 2 * y - 1)
    with pytest.raises(se.InputError, match="could be labels"):
        se.F1(pos_label=0).update(y, [0.0, 0.0, 0.3, 1.0], mask=[True, True, False, True])


FRAMES = [
    pd.DataFrame,
    pl.DataFrame,
    pa.table,
    lambda d: pl.DataFrame(d).to_struct(),
    lambda d: pa.table(d).to_struct_array(),
]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("pattern", ["{}", "p_{}", "P({})", "{} score"])
def test_named_columns_pair_by_name(frame, pattern):
    y = ["cat", "dog", "dog"]
    scores = frame({pattern.format("Dog"): [0.1, 0.9, 0.8], pattern.format("Cat"): [0.9, 0.1, 0.2]})
    gives(1, se.Accuracy(classes=["cat", "dog"]), y, scores)
    gives(1, se.AUROC(classes=["cat", "dog"]), y, scores)
    gives(1, se.F1(pos_label="cat", neg_label="dog"), y, scores)
    gives(1, se.F1(num_classes=2), [0, 1], frame({pattern.format(1): [0.0, 1.0], pattern.format(0): [1.0, 0.0]}))
    truth, pred = {"a": [1, 1, 0], "b": [0, 1, 1]}, {pattern.format("b"): [0, 1, 1], pattern.format("a"): [1, 1, 0]}
    gives(1, se.F1(num_labels=2), frame(truth), frame(pred))
    gives(0, se.MAE(), frame(truth), frame(pred))
    monitor = se.Monitor(se.Accuracy(classes=["cat", "dog"]), "1h")
    monitor.log_predictions([1, 2, 3], scores)
    monitor.log_labels([1, 2, 3], y)
    assert monitor.compute().metrics == 1


def test_names_that_prove_nothing_leave_the_order_and_names_that_contradict_it_are_refused():
    scores = np.array([[0.9, 0.1], [0.2, 0.8]])
    for frame in (pd.DataFrame(scores), pl.DataFrame(scores, orient="row"), pd.DataFrame(scores, columns=["x", "y"])):
        gives(1, se.Accuracy(classes=[1, 0]), [1, 0], frame)
    refused(
        "named 'dog'", se.Accuracy(classes=["cat", "dog"]), ["cat", "dog"], pd.DataFrame(scores, columns=["dog", "x"])
    )
    assert se.Accuracy(classes=["cat", "dog"]).step("dog", pd.Series({"dog": 0.9, "cat": 0.1})) == 1
    errors, frame = se.MAE(num_outputs=2), pd.DataFrame(scores, columns=["a", "b"])
    errors.update(frame, frame)
    with pytest.raises(se.InputError, match="columns 'b', 'a'"):
        errors.update(frame[["b", "a"]], frame[["b", "a"]])


@pytest.mark.parametrize("shape", [(1,), (2,), (50,), (1, 2, 2), (3, 7)])
@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("classes", [2, 3])
def test_one_hot_truth_is_never_flattened(shape, axis, classes):
    y, p = (np.moveaxis(np.eye(classes)[RNG.integers(classes, size=shape)], -1, axis) for _ in range(2))
    for pred in (p, softmax(p, axis=axis)):
        for metric in (se.Accuracy(num_classes=classes), se.Precision(), se.AUROC(), se.LogLoss(num_classes=classes)):
            refused("one-hot", metric, y, pred)


def test_padding_does_not_hide_one_hot_truth():
    y = np.eye(3, dtype=int)[RNG.integers(3, size=20)]
    y[10:] = 1
    with pytest.raises(se.InputError, match="one-hot"):
        se.Accuracy(num_classes=3).update(y, y, mask=np.arange(20) < 10)


@pytest.mark.parametrize("logits", [False, True])
def test_binary_metrics_take_two_scores_a_row(logits):
    y, z = RNG.integers(2, size=300), RNG.normal(size=(300, 2))
    p = softmax(z, axis=1)
    oracles = {se.AUROC: sk.roc_auc_score, se.LogLoss: sk.log_loss, se.AveragePrecision: sk.average_precision_score}
    for cls, oracle in (oracles | {se.F1: lambda y, p: sk.f1_score(y, p > 0.5)}).items():
        scores = z if logits else p
        gives(oracle(y, p[:, 1]), cls(from_logits=logits), y, scores)
        gives(oracle(1 - y, p[:, 0]), cls(from_logits=logits, pos_label=0), y, scores)
        gives(oracle(y, p[:, 1]), cls(from_logits=logits), y.reshape(3, 100), scores.reshape(3, 100, 2).swapaxes(1, 2))
    monitor = se.Monitor(se.AUROC(from_logits=logits), "1h")
    monitor.log_predictions(range(300), scores)
    monitor.log_labels(range(300), y)
    assert monitor.compute().metrics == pytest.approx(sk.roc_auc_score(y, p[:, 1]))
    refused("from_logits=True", se.AUROC(), y, z)
    refused("column alone", se.AUROC(pos_label="fraud", neg_label="ok"), np.where(y, "fraud", "ok"), p)


@pytest.mark.parametrize("rows", [1, 5, 3000])
def test_probabilities_are_not_taken_for_logits(rows):
    y, z = RNG.integers(2, size=rows), RNG.normal(size=(rows, 3))
    for cls in (se.LogLoss, se.AUROC, se.CalibrationError):
        refused("probabilities that add up to 1", cls(num_classes=3, from_logits=True), y, softmax(z, axis=1))
        refused("probabilities that add up to 1", cls(from_logits=True), y, softmax(z[:, :2], axis=1))
    loss = se.LogLoss(num_classes=3, from_logits=True)
    for _ in range(3):
        loss.update(y, z)
    with pytest.raises(se.InputError, match="add up to 1"):
        loss.update(y, softmax(z, axis=1))


def test_an_average_names_what_it_leaves_out():
    with pytest.warns(se.UndefinedMetricWarning, match="leaves out .* label 0, 2"):
        assert se.AveragePrecision(num_labels=3).step([[0, 1, 0], [0, 0, 0]], [[0.1, 0.9, 0.3], [0.2, 0.2, 0.2]]) == 1


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
def test_the_hour_that_summer_time_repeats(container):
    utc = [dt.datetime(2024, 10, 27, *moment, tzinfo=dt.UTC) for moment in [(0, 10), (1, 10), (1, 40)]]
    times = container([moment.astimezone(ZoneInfo("Europe/Berlin")) for moment in utc])
    assert se.Window(se.MAE(), "1h").step([0, 0, 0], [9, 1, 3], time=times) == 2
    assert list(se.Grouped(se.MAE()).step([0, 0, 0], [9, 1, 3], group=times).values()) == [9, 1, 3]


@pytest.mark.parametrize("sign", [1, -1])
def test_psi_sees_a_shift_beside_a_tie(sign):
    today = se.ScoreDistribution()
    today.update(sign * np.repeat([0, 1], 500))
    expected = 0.45 * math.log(10) - 0.45 * math.log(0.5 / 0.95)
    assert today.drift(sign * np.repeat([0, 1], [50, 950])).psi == pytest.approx(expected)


@pytest.mark.parametrize("excess", [2e-16, 1e-5, 2.0**-10, 2.0**-7])
def test_a_probability_that_is_off_by_rounding_is_one(excess):
    p = np.array([1 + excess, -excess, 0.25])
    gives(sk.brier_score_loss([1, 0, 0], p.clip(0, 1)), se.Brier(), [1, 0, 0], p)
    gives(1, se.F1(), [1, 0, 0], p)
    assert se.LogLoss(num_classes=2).step([0, 1], [[1 + excess, 0], [0.5, 0.5]]) == pytest.approx(math.log(2) / 2)
    gives(1, se.AUROC(num_classes=2), [0, 1], [[1 + excess, -excess], [0.5, 0.5]])
    refused("Probabilities lie", se.Brier(), [1], [1.003])


def test_bfloat16_probabilities_need_not_add_up_closely():
    torch = library("torch")
    p = torch.from_numpy(RNG.normal(size=(2000, 100)) / 30).bfloat16().log_softmax(1).exp()
    p[0] = torch.zeros(98).bfloat16().log_softmax(0).exp()[0]
    y = RNG.integers(100, size=2000)
    assert abs(p.float().sum(1) - 1).max() > 0.01
    gives(-np.log(p.double().numpy()[np.arange(2000), y]).mean(), se.LogLoss(num_classes=100), y, p)
    refused("add up to 1.03", se.LogLoss(num_classes=2), [0], [[0.51, 0.52]])


def test_sparse_labels():
    y, p = RNG.integers(2, size=(2, 30, 4))
    gives(sk.f1_score(y, p, average="macro"), se.F1(num_labels=4), sparse.csr_matrix(y), sparse.coo_array(p))


BIG = 10**19


@pytest.mark.parametrize(
    ("group", "keys"),
    [
        (pd.cut([1, 15, 16], [0, 10, 20]), ["(0, 10]", "(10, 20]"]),
        (
            pd.Series(pd.to_datetime(["2024-01-05", "2024-02-01", "2024-02-09"])).dt.to_period("M"),
            ["2024-01", "2024-02"],
        ),
        ([uuid.UUID(int=0), *[uuid.UUID(int=1)] * 2], [str(uuid.UUID(int=i)) for i in (0, 1)]),
        (pa.array(map(Decimal, [BIG, BIG + 1, BIG + 1])), [BIG, BIG + 1]),
        ([10 * BIG, 10 * BIG + 1, 10 * BIG + 1], [10 * BIG, 10 * BIG + 1]),
        ([-1, BIG + 1, BIG + 1], [-1, BIG + 1]),
    ],
)
def test_buckets_periods_and_long_ids_as_groups(group, keys):
    grouped = se.Grouped(se.MAE())
    grouped.update([0, 0, 0], [1, 2, 4], group=group)
    assert se.from_bytes(grouped.to_bytes()).compute() == dict(zip(keys, [1, 3], strict=True))


SCALE_FREE = {
    k: v for k, v in forms() if not any(word in k for word in ("Matrix", "Report", "CalibrationCurve", "MISE"))
}


@pytest.mark.parametrize("name", SCALE_FREE)
@pytest.mark.parametrize("scale", [1e170, 1e-170])
def test_the_scale_of_the_weights_changes_nothing(name, scale):
    template, rng = SCALE_FREE[name], np.random.default_rng(0)
    sample = sample_for(template, (), {}, rng)
    weights = rng.uniform(0.5, 2, len(sample))
    with se.errors.quietly():
        results = [sample.feed(template.empty(), sample_weight=w).compute() for w in (weights * scale, weights)]
    assert_same(*results, tolerance=1e-9)
