"""Evaluate across the ranks of torch.distributed. Any number of ranks prints what one process prints.

python examples/torchrun_ranks.py
torchrun --standalone --nproc-per-node 4 examples/torchrun_ranks.py
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import streameval as se
from streameval.integrations import torch as se_torch

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--init-method", default="env://", help="where the ranks meet, such as file:///tmp/meeting")
init_method = parser.parse_args().init_method

rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
if world_size > 1:
    dist.init_process_group("gloo", init_method, rank=rank, world_size=world_size)

torch.manual_seed(0)  # every rank makes the same data and the same model
features = torch.randn(10_007, 8)  # a prime, so that the sampler has to pad
model = torch.nn.Linear(8, 1).requires_grad_(False)
dataset = TensorDataset(features, torch.bernoulli(torch.sigmoid(4 * model(features))))
loader = DataLoader(dataset, batch_size=256, sampler=DistributedSampler(dataset, world_size, rank, shuffle=False))

metrics = se.binary_metrics(from_logits=True)
for i, (x, y) in enumerate(loader):
    metrics.update(y, model(x), mask=se_torch.padding_mask(loader, i))

total = se_torch.all_merge(metrics, expected_count=len(dataset))  # every rank calls this
if rank == 0:
    print(f"{total.count:,} rows")
    print(total.compute())

if world_size > 1:
    dist.destroy_process_group()
