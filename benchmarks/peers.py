"""The same metric in torchmetrics and torcheval, at their default settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torcheval.metrics as te
import torchmetrics as tm

CLASSES = 10
TASKS: dict[str, dict[str, Any]] = {
    "binary": {},
    "multiclass": {"num_classes": CLASSES},
    "multilabel": {"num_labels": CLASSES},
}

_REGRESSION: dict[str, tuple[Any, Any]] = {
    "MSE": (tm.MeanSquaredError, te.MeanSquaredError),
    "RMSE": (partial(tm.MeanSquaredError, squared=False), None),
    "MAE": (tm.MeanAbsoluteError, None),
    "R2": (tm.R2Score, te.R2Score),
    "ExplainedVariance": (tm.ExplainedVariance, None),
    "MAPE": (tm.MeanAbsolutePercentageError, None),
    "MSLE": (tm.MeanSquaredLogError, None),
    "Pearson": (tm.PearsonCorrCoef, None),
    "Mean": (tm.MeanMetric, te.Mean),
}

# Our name, then torchmetrics' and torcheval's.
_CLASSIFICATION = {
    "Accuracy": ("Accuracy", "Accuracy"),
    "Precision": ("Precision", "Precision"),
    "Recall": ("Recall", "Recall"),
    "F1": ("F1Score", "F1Score"),
    "FBeta": ("FBetaScore", ""),
    "Specificity": ("Specificity", ""),
    "Jaccard": ("JaccardIndex", ""),
    "MCC": ("MatthewsCorrCoef", ""),
    "CohenKappa": ("CohenKappa", ""),
    "ConfusionMatrix": ("ConfusionMatrix", "ConfusionMatrix"),
    "TopKAccuracy": ("Accuracy", "Accuracy"),
    "AUROC": ("AUROC", "AUROC"),
    "AveragePrecision": ("AveragePrecision", "AUPRC"),
    "ROCCurve": ("ROC", ""),
    "PRCurve": ("PrecisionRecallCurve", "PrecisionRecallCurve"),
    "CalibrationError": ("CalibrationError", ""),
}


def peers_of(name: str, task: str | None) -> dict[str, Callable[[], Any]]:
    found = _REGRESSION.get(name, (None, None))
    if task and name in _CLASSIFICATION:
        first, second = (f"{task.title()}{suffix}" for suffix in _CLASSIFICATION[name])
        one, other = getattr(tm.classification, first, None), getattr(te, second, None)
        more: dict[str, Any] = {"FBeta": {"beta": 2.0}, "TopKAccuracy": {"top_k": 2}}.get(name, {})
        options = (
            {} if (name, task) == ("Accuracy", "multilabel") else TASKS[task] | ({"k": 2} if "top_k" in more else {})
        )
        if task == "multiclass" and name in ("Precision", "Recall", "F1"):
            options["average"] = "macro"
        found = one and partial(one, **TASKS[task], **more), other and partial(other, **options)
    return {library: make for library, make in zip(("torchmetrics", "torcheval"), found, strict=True) if make}
