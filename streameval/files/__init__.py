"""Prediction files of any size: `read` streams their columns, and `evaluate` is `streameval eval` as a function."""

from streameval.files.evaluation.result import Evaluation
from streameval.files.evaluation.run import evaluate
from streameval.files.reader import read

__all__ = ["Evaluation", "evaluate", "read"]
