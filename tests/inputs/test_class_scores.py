"""Scores with more axes, and tensors that are reduced before they move."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import streameval as se
from streameval.inputs import class_scores, multiclass
from tests.support.optional import library


def metrics(classes, **options):
    kinds = se.Jaccard, se.LogLoss, se.Brier, se.TopKAccuracy, se.CalibrationError
    return se.MetricSet([cls(num_classes=classes, ignore_index=-100, **options) for cls in kinds])


def batch(shape, axis, from_logits=True):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=shape).astype(np.float32)
    y = np.where(
        rng.random(scores.sum(axis).shape) < 0.3,
        scores.argmax(axis),
        rng.integers(shape[axis], size=scores.sum(axis).shape),
    )
    y[rng.random(y.shape) < 0.2] = -100
    scores = scores if from_logits else softmax(scores, axis)
    np.moveaxis(scores, axis, -1)[y == -100] = np.nan  # ignored rows are not validated
    return y, scores


@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 6, 50, 47), 1), ((4, 300, 40), -1), ((5, 200, 3), -1), ((90, 4, 4), 1), ((4, 300), 0)]
)
def test_scores_with_more_axes_equal_the_flat_rows(shape, axis):
    y, logits = batch(shape, axis)
    classes = shape[axis]
    named = {"class_axis": axis} if shape in ((90, 4, 4), (4, 300)) else {}
    streamed = metrics(classes, from_logits=True, **named)
    result = streamed.step(y, logits)
    truth, p = y[y >= 0], softmax(np.moveaxis(logits, axis, -1)[y >= 0].astype(float), axis=1)
    assert streamed.count == len(truth)
    assert result["jaccard"] == pytest.approx(sk.jaccard_score(truth, p.argmax(axis=1), average="macro"), rel=1e-12)
    assert result["log_loss"] == pytest.approx(sk.log_loss(truth, p), rel=1e-12)
    assert result["top_2_accuracy"] == pytest.approx(sk.top_k_accuracy_score(truth, p), rel=1e-12)
    assert se.AUROC(num_classes=classes, ignore_index=-100, from_logits=True, **named).step(y, logits) == pytest.approx(
        sk.roc_auc_score(truth, p, multi_class="ovr"), rel=1e-12
    )


def test_truth_may_keep_its_channel_axis():
    y, logits = batch((2, 3, 5, 7), 1)
    accuracy = se.Accuracy(num_classes=3, ignore_index=-100)
    assert accuracy.step(y[:, None], logits) == accuracy.step(y, logits)


@pytest.mark.parametrize("shape", [(4, 3), (4, 40), (4, 3, 5)])
@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("nan", [np.float64("nan"), np.float32("nan"), -np.float32("nan")])
@pytest.mark.parametrize("cls", [se.Accuracy, se.TopKAccuracy])
def test_a_nan_in_any_column_is_found(shape, column, nan, cls):
    scores = np.random.default_rng(0).random(shape, nan.dtype)
    scores[2, column] = nan
    with pytest.raises(se.InputError, match="missing value"):
        cls(num_classes=shape[1]).update(np.zeros(scores.sum(1).shape), scores)


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("framework", ["torch", "jax.numpy"])
def test_the_accelerator_path_moves_only_a_few_values_per_row(framework, from_logits, monkeypatch):
    """Run on the CPU, by declaring the tensor remote."""
    y, scores = batch((3, 50, 9, 8), 1, from_logits)
    expected, tensor = metrics(50, from_logits=from_logits).step(y, scores), library(framework).asarray(scores)
    moved, to_column = [], class_scores.to_column
    monkeypatch.setattr(multiclass, "on_accelerator", lambda data: data is tensor)
    monkeypatch.setattr(class_scores, "to_column", lambda data, name: moved.append(data.shape) or to_column(data, name))
    assert metrics(50, from_logits=from_logits).step(y, tensor) == pytest.approx(expected, rel=1e-6)
    assert {tuple(shape) for shape in moved} == {(y.size,)}


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_an_update_inside_a_compiled_step(backend):
    library("torch")
    code = f"""
import torch, streameval as se
lone, several, loss, grouped = se.MSE(), se.multiclass_metrics(3, from_logits=True), se.Mean(), se.Grouped(se.MAE())
many = [cls() for cls in (se.MAE, se.R2, se.RMSE, se.Pearson, se.MaxError, se.MeanError, se.PinballLoss) * 2]
model = torch.nn.Linear(4, 3)

@torch.compile(backend="{backend}")
def step(x, y):
    logits = model(x)
    value = torch.nn.functional.cross_entropy(logits, y)
    lone.update(y, logits[:, 0])
    several.update(y, logits)
    for metric in many:
        metric.update(y, logits[:, 1])
    loss.update(value, sample_weight=len(y))
    grouped.update(y, logits[:, 0], group=y)
    return value, lone.step(y, logits[:, 0])

x, y = torch.randn(120, 4), torch.arange(120) % 3
for rows in torch.arange(120).split([20, 20, 30, 7, 43]):
    step(x[rows], y[rows])[0].backward()
logits = model(x).detach()
assert abs(lone.compute() - ((logits[:, 0] - y) ** 2).mean()) < 1e-5 and lone.count == 240
assert abs(several.compute()["accuracy"] - (logits.argmax(1) == y).double().mean()) < 1e-9
assert abs(loss.compute() - torch.nn.functional.cross_entropy(logits, y)) < 1e-5
assert grouped.count == many[-1].count == 120
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("bad", [[0.5, 0.5, 0.5], [np.nan, 0.5, 0.5], [1.5, -0.5, 0.0]], ids=str)
def test_a_bad_row_is_refused_at_once_among_small_batches_that_are_gathered(bad):
    streamed, good = se.MetricSet([se.Accuracy(num_classes=3), se.LogLoss(num_classes=3)]), [0.2, 0.3, 0.5]
    for _ in range(10):
        streamed.update([2, 0], [good, good])
    with pytest.raises(se.InputError, match="in row 1"):
        streamed.update([2, 2], [good, bad])
    assert (streamed.count, streamed.compute()["accuracy"]) == (20, 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 30), (2, 30), (5, 300), (403, 25), (403, 3), (9, 4, 11)])
def test_ties_zeros_and_infinities_pick_the_class_that_argmax_picks(shape, dtype):
    rng = np.random.default_rng(0)
    for values in ([-np.inf, -3e38, -1, -0.0, 0.0], [-np.inf], [-np.inf, -2, -1e-45], [0, 1e-45, 2, np.inf]):
        scores = rng.choice(values, shape).astype(dtype)
        assert se.Accuracy(num_classes=shape[1]).step(scores.argmax(axis=1), scores) == 1
