"""Types, docstrings and the errors for other libraries' keywords."""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import streameval as se
from tests.support.catalogue import CLASSES
from tests.support.optional import library

ROOT = Path(__file__).parent.parent
RESULTS = "tests/typing/results.py"


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_type_checkers_know_each_result(checker, tmp_path):
    library(checker)
    settings = {"include": [], "extraPaths": [str(ROOT)], "reportUnnecessaryTypeIgnoreComment": "error"}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    options = {"mypy": ["--follow-imports=silent"], "pyright": ["--pythonpath", sys.executable, "-p", tmp_path]}[
        checker
    ]
    environment = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it asks the network for its newest version
    command = [sys.executable, "-m", checker, *options, RESULTS]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", CLASSES)
def test_the_docstring_explains_every_option(name):
    explained = CLASSES[name].__doc__.partition("Options:")[2]
    assert [option for option in inspect.signature(CLASSES[name]).parameters if f" {option}: " not in explained] == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: se.F1(task="multiclass"), r"F1\(\) has no keyword task=.*num_classes="),
        (lambda: se.AUROC(num_clases=3), r"AUROC\(\).*Did you mean num_classes="),
        (lambda: se.binary_metrics(task="binary"), "no keyword task="),
        (lambda: se.MSE().update(preds=[1], target=[1]), r"MSE.update\(\) has no keyword preds=. Use y_pred="),
        (lambda: se.MSE().step(preds=[1], target=[1]), r"MSE.step\(\).*Use y_pred="),
        (lambda: se.MSE().update([1], [1], group="a"), "Wrap it in Grouped"),
        (lambda: se.Mean().update([1], weight=[1]), r"Mean.update\(\).*sample_weight="),
        (lambda: se.BiasVariance().update(preds=[1], target=[1]), r"BiasVariance.update\(\).*preds"),
        (lambda: se.Grouped(se.MSE()).update([1], [1], group="a", weight=1), r"Grouped.update\(\).*sample_weight="),
    ],
)
def test_an_unknown_keyword_names_the_class_and_ours(call, message):
    with pytest.raises(TypeError, match=message):
        call()
