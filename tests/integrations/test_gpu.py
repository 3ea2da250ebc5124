"""Tensors on a real GPU. These are collected only where there is one: see `conftest.py`."""

import numpy as np
import pytest
import torch

import streameval as se
from streameval.integrations import torch as se_torch
from streameval.testing import assert_same


def class_scores(**task):
    members = [cls(**task) for cls in (se.LogLoss, se.Brier, se.CalibrationError, se.TopKAccuracy)]
    return se.MetricSet([se.multiclass_metrics(**task), *members])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("shape", [(4000, 7), (8, 7, 20, 20)])
def test_class_scores_on_the_device_give_the_hosts_values(dtype, from_logits, shape):
    torch.manual_seed(0)
    scores = torch.randn(shape, device="cuda", requires_grad=True)
    scores = (scores if from_logits else scores.softmax(1)).to(dtype)
    y = torch.randint(7, scores[:, 0].shape, device="cuda")
    y[:2] = -100
    columns = {"sample_weight": torch.rand(len(y), device="cuda"), "mask": torch.rand(len(y), device="cuda") < 0.9}
    metrics = class_scores(num_classes=7, from_logits=from_logits, ignore_index=-100)
    expected = metrics.step(y.cpu(), scores.cpu(), **{name: column.cpu() for name, column in columns.items()})
    assert_same(metrics.step(y, scores, **columns), expected, tolerance=1e-5)


def test_vectors_two_logits_and_groups_on_the_device():
    torch.manual_seed(0)
    logits, group = torch.randn(5000, 2, device="cuda"), torch.randint(5, (5000,), device="cuda")
    y = torch.bernoulli(logits.softmax(1)[:, 1])
    for metrics, pred in (se.binary_metrics(from_logits=True), logits), (se.regression_metrics(), logits[:, 0]):
        grouped = se.Grouped(metrics)
        for part in zip(y.split(100), pred.split(100), group.split(100), strict=True):
            metrics.update(*part[:2])
            grouped.update(*part[:2], group=part[2])
        assert_same(metrics.compute(), metrics.step(y.cpu(), pred.cpu()))
        assert_same(grouped.compute(), grouped.step(y.cpu(), pred.cpu(), group=group.cpu()))


def test_bad_values_on_the_device_are_refused():
    y, logits = torch.zeros(50, dtype=torch.long, device="cuda"), torch.randn(50, 3, device="cuda")
    loss = se.LogLoss(num_classes=3, from_logits=True)
    with pytest.raises(se.InputError, match="probabilities that add up to 1"):
        loss.update(y, logits.softmax(1))
    logits[7, 1] = np.nan
    with pytest.raises(se.InputError, match="row 7"):
        loss.update(y, logits)
    assert loss.count == 0


def test_states_go_through_nccl(tmp_path):
    torch.cuda.set_device(0)
    torch.distributed.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        metrics = se.binary_metrics()
        metrics.update([0, 1, 1], [0.2, 0.9, 0.4])
        assert se_torch.all_merge(metrics, expected_count=3).compute() == metrics.compute()
    finally:
        torch.distributed.destroy_process_group()
