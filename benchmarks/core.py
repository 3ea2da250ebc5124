"""NumPy batches against torchmetrics, torcheval, rapidstats and NumPy: `python -m benchmarks.core [WORD...]`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import rapidstats
import torch
import torcheval.metrics as te
import torchmetrics as tm
from torchmetrics import classification as tmc

import streameval as se
from benchmarks.timing import Race, batches, report, stream
from tests.support import families

ROWS = 4_000_000
Convert = Callable[[Any], Any]


def scores(family: Any, rows: int = ROWS, dtype: Any = np.float32) -> tuple[Any, Any]:
    y, p = family(np.random.default_rng(7), rows)
    return y.astype(np.int64), p.astype(dtype)


def tensors(size: int, *arrays: Any) -> list[tuple[Any, ...]]:
    return batches(size, *arrays, convert=torch.from_numpy)


def auc_by_hand(pairs: list[tuple[Any, ...]]) -> float:
    """Sort each class and search one in the other. It is the fastest way that we know, and counts no tie as half."""
    y, p = map(np.concatenate, zip(*pairs, strict=True))
    negatives, positives = np.sort(p.compress(y == 0)), np.sort(p.compress(y == 1))
    return np.searchsorted(negatives, positives).sum() / len(negatives) / len(positives)


def auroc(
    family: Any,
    size: int,
    rows: int = ROWS,
    dtype: Any = np.float32,
    weighted: bool = False,
    convert: Convert = np.asarray,
    **options: Any,
) -> Race:
    y, p = scores(family, rows, dtype)
    weights = [np.random.default_rng(8).lognormal(size=rows).astype(dtype)] * weighted
    theirs = tensors(size, p, y, *weights)
    peers = {"torcheval": stream(te.BinaryAUROC, theirs, "weight")}
    if not weighted:
        peers["torchmetrics"] = stream(tmc.BinaryAUROC, theirs)
    if convert is np.asarray:  # rapidstats has no update(), so it gets the batches to join
        series = list(zip(*batches(size, y, p, *weights, convert=pl.Series), strict=True))
        peers["rapidstats"] = lambda: rapidstats.metrics.roc_auc(*(pl.concat(column) for column in series))
        if not weighted and family not in (families.heavy_tie, families.many_spikes):
            peers["NumPy by hand"] = partial(auc_by_hand, batches(size, y, p))
    return Race(stream(partial(se.AUROC, **options), batches(size, y, p, *weights, convert=convert)), peers, 2e-2)


def confusion(size: int, rows: int = ROWS, checked: bool = True) -> Race:
    rng = np.random.default_rng(7)
    y = rng.integers(10, size=rows)
    p = np.where(rng.random(rows) < 0.7, y, rng.integers(10, size=rows))
    peers = {
        "torcheval": stream(partial(te.MulticlassConfusionMatrix, 10), tensors(size, p, y)),
        "torchmetrics": stream(partial(tmc.MulticlassConfusionMatrix, 10, validate_args=checked), tensors(size, p, y)),
    }
    return Race(stream(partial(se.ConfusionMatrix, num_classes=10), batches(size, y, p)), peers)


def mse(size: int, rows: int = ROWS, convert: Convert = np.asarray) -> Race:
    y, p = np.random.default_rng(7).standard_normal((2, rows), dtype=np.float32)
    peers = {
        "torcheval": stream(te.MeanSquaredError, tensors(size, p, y)),
        "torchmetrics": stream(tm.MeanSquaredError, tensors(size, p, y)),
    }
    return Race(stream(se.MSE, batches(size, y, p, convert=convert)), peers)


class Several(list[Any]):
    """torcheval has no collection."""

    def update(self, *batch: Any) -> None:
        for metric in self:
            metric.update(*batch)

    def compute(self) -> list[float]:
        return [float(metric.compute()) for metric in self]


def six(size: int, rows: int = ROWS) -> Race:
    y, p = scores(families.calibrated, rows)
    evals = te.BinaryAccuracy, te.BinaryPrecision, te.BinaryRecall, te.BinaryF1Score, te.BinaryAUROC, te.BinaryAUPRC
    names = "Accuracy", "Precision", "Recall", "F1Score", "AUROC", "AveragePrecision"

    def collection() -> Any:
        return tm.MetricCollection([getattr(tmc, f"Binary{name}")() for name in names])

    peers = {
        "torcheval": stream(lambda: Several(cls() for cls in evals), tensors(size, p, y)),
        "torchmetrics": stream(collection, tensors(size, p, y)),
    }
    return Race(stream(se.binary_metrics, batches(size, y, p)), peers)


def against_bincount() -> Race:
    y, p = scores(families.calibrated)
    pairs = batches(65_536, y, p)

    def count() -> Any:
        return sum(np.bincount((s * 200).astype(np.intp) * 2 + t, minlength=402) for t, s in pairs)

    return Race(stream(se.AUROC, pairs), {"unchecked np.bincount, 200 bins": count}, None)


def against_reading() -> Race:
    pairs = batches(65_536, *np.random.default_rng(7).standard_normal((2, ROWS), dtype=np.float32))
    return Race(stream(se.MSE, pairs), {"reading both (np.dot)": lambda: [y @ p for y, p in pairs]}, None)


RACES = [
    ("AUROC, probabilities, batches of 65,536", 25, partial(auroc, families.calibrated, 65_536)),
    ("AUROC, logits, batches of 65,536", 25, partial(auroc, families.logit, 65_536)),
    ("AUROC, float64 probabilities", 15, partial(auroc, families.calibrated, 65_536, dtype=np.float64)),
    ("AUROC, overconfident probabilities", 4, partial(auroc, families.overconfident, 65_536)),
    ("AUROC, weighted", 4, partial(auroc, families.calibrated, 65_536, weighted=True)),
    ("AUROC, spiked float64 scores", 4, partial(auroc, families.spike, 65_536, dtype=np.float64)),
    ("AUROC, 60% of scores tied", 4, partial(auroc, families.heavy_tie, 65_536)),
    ("AUROC, 200 distinct scores", 4, partial(auroc, families.many_spikes, 65_536, dtype=np.float32)),
    ("AUROC, exact=True", 4, partial(auroc, families.calibrated, 65_536, exact=True)),
    ("AUROC, exact=True, float64", 4, partial(auroc, families.logit, 65_536, dtype=np.float64, exact=True)),
    ("10-class confusion matrix, batches of 65,536", 10, partial(confusion, 65_536)),
    ("MSE, batches of 65,536", 2, partial(mse, 65_536)),
    ("AUROC, batches of 64", 6, partial(auroc, families.calibrated, 64)),
    ("10-class confusion matrix, batches of 64", 6, partial(confusion, 64)),
    ("MSE, batches of 64", 6, partial(mse, 64)),
    ("Six binary metrics, batches of 256", 20, partial(six, 256)),
    ("AUROC, only 200,000 rows in batches of 64", 2, partial(auroc, families.calibrated, 64, 200_000)),
    ("AUROC, only 10,000 rows in batches of 64", 2, partial(auroc, families.calibrated, 64, 10_000)),
    ("10-class confusion matrix, torchmetrics' checks off", 2, partial(confusion, 65_536, checked=False)),
    ("AUROC against a floor", 0.67, against_bincount),
    ("MSE against a floor", 0.67, against_reading),
]

if __name__ == "__main__":
    report(RACES)
