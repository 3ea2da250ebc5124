"""Runs that the released command saved, from the first rows of the seeded samples, open and merge with new runs."""

from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.files.samples import assert_values, binary, binary_values, multiclass, part, save

# isort: split
from streameval.files import Evaluation, evaluate

SAVED = Path(__file__).parent / "version_1"
DATA = part(binary(), slice(120))  # the saved runs hold the even rows
Y, P = DATA["label"], DATA["score"]


def merged(name, tmp_path, columns, **options):
    evaluate(save(tmp_path / "p.csv", columns), truth="label", **options).save(tmp_path / "new.state")
    return Evaluation.merge_files([SAVED / name, tmp_path / "new.state"])


def test_binary_with_groups_and_periods(tmp_path):
    assert_values(Evaluation.load(SAVED / "binary.state").metrics, binary_values(Y[::2], P[::2]))
    options = {"pred": "score", "by": "country", "time": "when", "every": "1w"}
    total = merged("binary.state", tmp_path, part(DATA, slice(1, None, 2)), **options)
    assert_values(total.metrics, binary_values(Y, P))
    weeks = np.datetime_as_string(DATA["when"].astype("M8[s]").astype("M8[W]").astype("M8[s]"), timezone="UTC")
    for split, keys in ((total.groups, DATA["country"]), (total.periods, weeks)):
        assert split.keys() == sorted(set(keys))
        for key in split:
            assert_values(split[key], binary_values(Y[keys == key], P[keys == key]))


def test_a_threshold_of_its_own(tmp_path):
    total = merged("threshold.state", tmp_path, part(DATA, slice(1, None, 2)), pred="score", threshold=0.3)
    assert_values(total.metrics, {"f1": sk.f1_score(Y, P > 0.3), "log_loss": sk.log_loss(Y, P)})


@pytest.mark.parametrize(
    ("name", "pred"), [("multiclass.state", ["p_fox", "p_cat", "p_dog"]), ("labels.state", "guess")]
)
def test_multiclass(tmp_path, name, pred):
    columns, scores = multiclass()  # the saved runs hold the first 60 rows
    total = merged(name, tmp_path, part(columns, slice(60, None)), pred=pred)
    for result, rows in ((Evaluation.load(SAVED / name), slice(60)), (total, slice(None))):
        expected = {"f1": sk.f1_score(columns["label"][rows], columns["guess"][rows], average="macro")}
        if pred != "guess":
            expected["auroc"] = sk.roc_auc_score(columns["number"][rows], scores[rows], multi_class="ovr")
            expected["log_loss"] = sk.log_loss(columns["number"][rows], scores[rows])
        assert_values(result.metrics, expected)
