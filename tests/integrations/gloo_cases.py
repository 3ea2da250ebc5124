"""What each rank does in test_torch.py. It is apart from the tests so that the ranks need not import scikit-learn."""

import pickle
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import streameval as se
from streameval.integrations.torch import all_merge, padding_mask


def refusal(*args, **kwargs):
    try:
        all_merge(*args, **kwargs)
    except se.MergeError as error:
        return str(error)
    return None


def on_rank(rank, world, folder):
    data, binary = pickle.loads((folder / "inputs.pickle").read_bytes())
    edges = (np.linspace(0, 1, world + 1) ** 2 * len(data["label"])).astype(int)
    mine = {name: values[edges[rank] : edges[rank + 1]] for name, values in data.items()}

    def filled(template, y="label", p="score", **more):
        metrics = template.empty()
        metrics.update(torch.from_numpy(mine[y]), torch.from_numpy(mine[p]), **more)
        return metrics

    local = filled(binary)
    out = {"before": local.to_bytes(), "alone": local.compute()["auroc"] if rank == 0 else None, "edge": edges[1]}
    group = dist.group.WORLD
    start = group._get_sequence_number_for_group()
    out["binary"] = all_merge(local, expected_count=len(data["label"]))
    out["collectives"] = group._get_sequence_number_for_group() - start
    out["again"], out["after"] = all_merge(local), local.to_bytes()
    out["weighted"] = all_merge(filled(binary, sample_weight=mine["weight"]))
    out["regression"] = all_merge(filled(se.regression_metrics(), "target", "estimate"))
    out["exact"] = all_merge(filled(se.AUROC(exact=True)))
    out["grouped"] = all_merge(filled(se.Grouped(binary), group=mine["country"]))
    out["first empty"] = all_merge(local if rank else binary.empty())
    out["all empty"] = all_merge(binary.empty(), expected_count=0)

    last = rank == world - 1
    out["other option"] = refusal(se.F1(threshold=0.8 if last else 0.3))
    out["other class"] = refusal(se.MSE() if last else se.F1())
    out["no accumulator"] = refusal({"f1": se.F1()} if last else se.F1())
    with mock.patch.object(se.F1, "to_bytes", side_effect=MemoryError("full")) if last else mock.MagicMock():
        out["cannot send"] = refusal(se.F1())
    out["too few"] = refusal(local, expected_count=len(data["label"]) + 1)

    omitting = se.MSE(nan_policy="omit")
    omitting.update([1.0, np.nan], [0.0, 0.0])
    out["omitting"] = all_merge(omitting, expected_count=2 * world)

    later = dist.new_group(list(range(1, world)))
    out["subgroup"] = all_merge(local, group=later) if rank else refusal(local, group=later)

    rows = TensorDataset(torch.tensor([1, 1, 1]), torch.tensor([0, 1, 1]))
    loader = DataLoader(rows, 2, sampler=DistributedSampler(rows, shuffle=False))
    masked, padded = se.Accuracy(), se.Accuracy()
    for i, (y, p) in enumerate(loader):
        masked.update(y, p, mask=padding_mask(loader, i))
        padded.update(y, p)
    out["masked"], out["padded"] = all_merge(masked, expected_count=3), refusal(padded, expected_count=3)
    return out
