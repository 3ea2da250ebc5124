"""CPU tensors, as a training loop has them, against torchmetrics and torcheval: `python -m benchmarks.training`."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torcheval.metrics as te
from torchmetrics import classification as tmc
from torchmetrics import text

import streameval as se
from benchmarks import core
from benchmarks.timing import Race, report, stream
from tests.support import families

SMALL = 500_000


def race(ours: Any, pairs: list[Any], **peers: Any) -> Race:
    swapped = [(p, y) for y, p in pairs]
    return Race(stream(ours, pairs), {name: stream(make, swapped) for name, make in peers.items()})


def logits(count: int, shape: tuple[int, ...], axis: int) -> list[Any]:
    torch.manual_seed(7)
    scores = [torch.randn(shape) for _ in range(count)]
    return [((s + torch.randn(shape) / 2).argmax(axis), s) for s in scores]


def f1() -> Race:
    pairs = core.tensors(64, *core.scores(families.calibrated, SMALL))
    return race(se.F1, pairs, torcheval=te.BinaryF1Score, torchmetrics=tmc.BinaryF1Score)


def accuracy() -> Race:
    return race(
        partial(se.Accuracy, num_classes=1000),
        logits(50, (256, 1000), 1),
        torcheval=te.MulticlassAccuracy,
        torchmetrics=partial(tmc.MulticlassAccuracy, 1000, average="micro"),
    )


def jaccard() -> Race:
    pairs = [(y.masked_fill(torch.rand(y.shape) < 0.1, 255), p) for y, p in logits(6, (8, 21, 128, 128), 1)]
    options = {"num_classes": 21, "ignore_index": 255}
    return race(partial(se.Jaccard, **options), pairs, torchmetrics=partial(tmc.MulticlassJaccardIndex, **options))


def perplexity() -> Race:
    ours = partial(se.Perplexity, num_classes=32000, from_logits=True)
    return race(ours, logits(3, (4, 128, 32000), -1), torcheval=te.Perplexity, torchmetrics=text.Perplexity)


def macro_auroc() -> Race:
    ((y, scores),) = logits(1, (SMALL, 10), 1)
    return race(
        partial(se.AUROC, num_classes=10),
        list(zip(y.split(512), scores.softmax(1).split(512), strict=True)),
        torcheval=partial(te.MulticlassAUROC, num_classes=10),
        torchmetrics=partial(tmc.MulticlassAUROC, 10),
    )


def multilabel() -> Race:
    y, p = core.scores(families.calibrated, 200 * 512 * 100)
    pairs = core.tensors(512, y.reshape(-1, 100), p.reshape(-1, 100))
    return race(partial(se.F1, num_labels=100), pairs, torchmetrics=partial(tmc.MultilabelF1Score, 100))


RACES = [
    ("MSE, batches of 64", 4, partial(core.mse, 64, SMALL, torch.from_numpy)),
    ("F1, batches of 64", 4, f1),
    (
        "AUROC, batches of 64",
        4,
        partial(core.auroc, families.calibrated, 64, SMALL, np.float32, False, torch.from_numpy),
    ),
    ("Accuracy from 256 × 1,000 logits", 3, accuracy),
    ("Mean Jaccard from (8, 21, 128, 128) logits, with an ignored label", 5, jaccard),
    ("Perplexity from (4, 128, 32000) logits", 2, perplexity),
    ("10-class macro AUROC, 500,000 rows in batches of 512", 10, macro_auroc),
    ("Macro F1 over 100 labels, batches of 512", 5, multilabel),
]

if __name__ == "__main__":
    report(RACES)
