"""Tensors on a GPU against torchmetrics, which keeps its state there: `python -m benchmarks.gpu [WORD...]`."""

from functools import partial
from typing import Any

import torch
import torchmetrics as tm
from torchmetrics import classification as tmc

import streameval as se
from benchmarks.timing import Race, report, stream


def race(ours: Any, theirs: Any, y: torch.Tensor, p: torch.Tensor, steps: int) -> Race:
    def peer(**options: Any) -> Any:
        return lambda: float(stream(lambda: theirs(**options).cuda(), [(p, y)] * steps)())

    peers = {"torchmetrics": peer()}
    if "Squared" not in repr(theirs) and "Perplexity" not in repr(theirs):
        peers["torchmetrics, checks off"] = peer(validate_args=False)
    return Race(stream(ours, [(y, p)] * steps), peers, 1e-2)


def regression() -> Race:
    return race(se.MSE, tm.MeanSquaredError, *torch.randn(2, 256, device="cuda"), 1000)


def auroc() -> Race:
    p = torch.rand(256, device="cuda")
    return race(se.AUROC, tmc.BinaryAUROC, torch.bernoulli(p).long(), p, 1000)


def f1() -> Race:
    y, logits = torch.randint(10, (256,), device="cuda"), torch.randn(256, 10, device="cuda")
    return race(partial(se.F1, num_classes=10), partial(tmc.MulticlassF1Score, 10), y, logits, 1000)


def perplexity() -> Race:
    y, logits = torch.randint(32_000, (8, 512), device="cuda"), torch.randn(8, 512, 32_000, device="cuda")
    return race(partial(se.Perplexity, num_classes=32_000, from_logits=True), tm.text.Perplexity, y, logits, 20)


if __name__ == "__main__":
    report(
        [
            ("MSE, 1,000 batches of 256", 2, regression),
            ("AUROC, 1,000 batches of 256", 2, auroc),
            ("Macro F1, 1,000 batches of 256 × 10 logits", 2, f1),
            ("Perplexity, 20 batches of (8, 512, 32000) logits", 2, perplexity),
        ]
    )
