"""Prediction files of any size: `read` streams their columns, and `evaluate` is `streameval eval` as a function."""

from streameval.evaluation.result import Evaluation
from streameval.evaluation.run import evaluate
from streameval.tables.reader import read

__all__ = ["Evaluation", "evaluate", "read"]
