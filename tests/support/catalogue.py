"""Every public accumulator, found by looking, in every task and form that it takes."""

import inspect

import numpy as np

import streameval as se
from streameval.metrics.regression import Regression
from streameval.metrics.task import Classification

CLASSES = {
    name: cls
    for name in se.__all__
    if inspect.isclass(cls := getattr(se, name)) and issubclass(cls, se.Accumulator) and not inspect.isabstract(cls)
}

_GRID = np.array([0.0, 0.5, 2.0, 3.0])

#: Only what a constructor cannot do without. A class that is not here is built with no arguments.
REQUIRED = {
    "FBeta": lambda: (2.0,),
    "ThresholdSensitivity": lambda: (0.0731,),
    "PointwiseBiasVariance": lambda: (_GRID + 0.25, _GRID),
    "MISE": lambda: (_GRID, _GRID**2),
    "MetricSet": lambda: ([se.F1(), se.AUROC(), se.Brier(), se.MAE()],),
    "Grouped": lambda: (se.binary_metrics(),),
    "Window": lambda: (se.binary_metrics(), "1h", "5m"),
    "LastN": lambda: (se.binary_metrics(), 100),
    "Decayed": lambda: (se.binary_metrics(), "6h"),
}

TASKS = {
    "binary": {},
    "named logits": {"pos_label": "spam", "neg_label": "ham", "from_logits": True},
    "multiclass": {"num_classes": 4},
    "named classes": {"classes": ["z", "a", "m"], "from_logits": True},
    "ignored class": {"num_classes": 4, "ignore_index": 1},
    "multilabel": {"num_labels": 3},
}

NOT_FOR = {
    "TopKAccuracy": ("binary", "named logits", "multilabel"),
    **dict.fromkeys(("BalancedAccuracy", "MCC", "CohenKappa"), ("multilabel",)),
}


def build(name, **options):
    return CLASSES[name](*REQUIRED.get(name, tuple)(), **options)


def forms():
    """Names, each with an empty accumulator."""
    for name, cls in CLASSES.items():
        if issubclass(cls, Classification):
            for task, options in TASKS.items():
                if task not in NOT_FOR.get(name, ()):
                    yield f"{name}, {task}", build(name, **options)
        else:
            yield name, build(name)
        if issubclass(cls, Regression):
            yield f"{name}, 3 outputs", build(name, num_outputs=3, multioutput="raw_values")
    yield "AUROC, exact", se.AUROC(exact=True)
    yield "AveragePrecision, micro", se.AveragePrecision(num_labels=3, average="micro")
    yield "CohenKappa, quadratic", se.CohenKappa(num_classes=4, weights="quadratic")
    yield "MSE, omitting", se.MSE(nan_policy="omit")
    yield "Window of groups", se.Window(se.Grouped(se.regression_metrics()), "1h", "10m")
    yield "Decayed groups", se.Decayed(se.Grouped(se.multiclass_metrics(3)), "1d")
    yield "Decayed correlation", se.Decayed(se.MetricSet([se.Pearson(), se.R2()]), "1d")
    yield "LastN of groups", se.LastN(se.Grouped(se.F1(num_labels=3)), 100)
    yield "groups of LastN", se.Grouped(se.LastN(se.MSE(), 20))
    yield "groups of Mean", se.Grouped(se.Mean())
    yield "groups of BiasVariance", se.Grouped(se.BiasVariance())
    yield "Window of MISE", se.Window(build("MISE"), "1h")
