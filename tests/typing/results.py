"""What type checkers must infer. `tests/test_help.py` runs mypy and pyright on it."""

from typing import assert_type

import streameval as se
from streameval.aliases import FloatArray
from streameval.results.base import ClassCurves, Results
from streameval.results.types import BestThresholdResult, ConfusionMatrixResult, ROCCurveResult

assert_type(se.AUROC().compute(), float)
assert_type(se.AUROC().step([0, 1], [0.1, 0.9]), float)
assert_type(se.AUROC(num_classes=3, average="weighted").compute(), float)
assert_type(se.AUROC(num_classes=3, average=None).compute(), FloatArray)
assert_type(se.AveragePrecision(num_labels=3, average=None).compute(), FloatArray)
assert_type(se.F1().compute(), float)
assert_type(se.F1(num_classes=3, average=None).step([0], [0]), FloatArray)
assert_type(se.FBeta(2.0).compute(), float)
assert_type(se.FBeta(2.0, average=None).compute(), FloatArray)
assert_type(se.Accuracy().compute(), float)
assert_type(se.LogLoss().compute(), float)
assert_type(se.Mean().compute(), float)
assert_type(se.MSE().compute(), float)
assert_type(se.R2(num_outputs=2, multioutput=[1.0, 2.0]).compute(), float)
assert_type(se.MAE(num_outputs=2, multioutput="raw_values").compute(), FloatArray)
assert_type(se.PinballLoss(0.9).compute(), float)
assert_type(se.ConfusionMatrix().compute(), ConfusionMatrixResult)
assert_type(se.ROCCurve().compute(), ROCCurveResult)
assert_type(se.ROCCurve(num_classes=3).compute(), ClassCurves[ROCCurveResult])
assert_type(se.BestThreshold("f1").compute(), BestThresholdResult)

assert_type(se.binary_metrics().compute()["auroc"], float)
assert_type(se.regression_metrics().step([1], [1]), Results[float])
assert_type(se.multiclass_metrics(3, from_logits=True).compute(), Results[float])
assert_type(se.Grouped(se.MAE()).compute(), Results[float])
assert_type(se.Grouped(se.F1(average=None)).compute()["de"], FloatArray)
assert_type(se.Window(se.Grouped(se.binary_metrics()), "1h").compute(), Results[Results[float]])
assert_type(se.Decayed(se.AUROC(), "1h").compute(), float)
assert_type(se.LastN(se.MSE(), 5).copy().compute(), float)
assert_type(se.merge([se.AUROC(), se.AUROC()]).compute(), float)

# Each of these must be an error, or its comment is.
se.F1(average="mean")  # type: ignore[type-var]
se.MSE(nan_policy="skip")  # type: ignore[arg-type]
se.BestThreshold("best")  # type: ignore[arg-type]
se.CalibrationError(norm="l3")  # type: ignore[arg-type]
se.AUROC(task="binary")  # type: ignore[call-arg]
