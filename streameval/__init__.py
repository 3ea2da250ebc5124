"""Streaming ML evaluation metrics: `update` with batches, `merge` across workers, `compute` in bounded memory."""

from streameval import plots as plots
from streameval.compose.decay import Decayed
from streameval.compose.groups import Grouped
from streameval.compose.last import LastN
from streameval.compose.sets import MetricSet, binary_metrics, multiclass_metrics, regression_metrics
from streameval.compose.tracker import Tracker
from streameval.compose.window import Window
from streameval.core.accumulator import Accumulator, from_bytes, load, merge
from streameval.errors import (
    BrokenStateError,
    FormatError,
    InputError,
    MergeError,
    StorageError,
    UndefinedMetricWarning,
)
from streameval.metrics.agreement import (
    MCC,
    Accuracy,
    BalancedAccuracy,
    ClassificationReport,
    CohenKappa,
    ConfusionMatrix,
    TopKAccuracy,
)
from streameval.metrics.decomposition import MISE, BiasVariance, PointwiseBiasVariance
from streameval.metrics.distribution import ScoreDistribution
from streameval.metrics.means import Mean, MeanMetric
from streameval.metrics.probability import Brier, CalibrationCurve, CalibrationError, LogLoss, Perplexity
from streameval.metrics.ranking import AUROC, KS, AveragePrecision
from streameval.metrics.ratios import (
    F1,
    CountsMetric,
    FalsePositiveRate,
    FBeta,
    Jaccard,
    Precision,
    Recall,
    Specificity,
)
from streameval.metrics.regression import (
    MAE,
    MAPE,
    MSE,
    MSLE,
    R2,
    RMSE,
    ExplainedVariance,
    MaxError,
    MeanError,
    Pearson,
    PinballLoss,
)
from streameval.metrics.thresholds import BestThreshold, PRCurve, ROCCurve, ThresholdSensitivity
from streameval.monitoring.alerts import Alert, AlertEvent
from streameval.monitoring.monitor import Monitor
from streameval.statistics.counts import Counts
from streameval.storage.registry import register

__version__ = "0.1.0"

__all__ = [
    "AUROC",
    "F1",
    "KS",
    "MAE",
    "MAPE",
    "MCC",
    "MISE",
    "MSE",
    "MSLE",
    "R2",
    "RMSE",
    "Accumulator",
    "Accuracy",
    "Alert",
    "AlertEvent",
    "AveragePrecision",
    "BalancedAccuracy",
    "BestThreshold",
    "BiasVariance",
    "Brier",
    "BrokenStateError",
    "CalibrationCurve",
    "CalibrationError",
    "ClassificationReport",
    "CohenKappa",
    "ConfusionMatrix",
    "Counts",
    "CountsMetric",
    "Decayed",
    "ExplainedVariance",
    "FBeta",
    "FalsePositiveRate",
    "FormatError",
    "Grouped",
    "InputError",
    "Jaccard",
    "LastN",
    "LogLoss",
    "MaxError",
    "Mean",
    "MeanError",
    "MeanMetric",
    "MergeError",
    "MetricSet",
    "Monitor",
    "PRCurve",
    "Pearson",
    "Perplexity",
    "PinballLoss",
    "PointwiseBiasVariance",
    "Precision",
    "ROCCurve",
    "Recall",
    "ScoreDistribution",
    "Specificity",
    "StorageError",
    "ThresholdSensitivity",
    "TopKAccuracy",
    "Tracker",
    "UndefinedMetricWarning",
    "Window",
    "binary_metrics",
    "from_bytes",
    "load",
    "merge",
    "multiclass_metrics",
    "register",
    "regression_metrics",
]
