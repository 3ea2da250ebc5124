import json
import re
import shutil

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.files.samples import assert_values, binary, binary_values, multiclass, part, save

DATA = binary()
Y, P = DATA["label"], DATA["score"]
COLUMNS = ("--truth", "label", "--pred", "score")
SPLITS = ("--by", "country", "--time", "when", "--every", "1w")


@pytest.fixture
def file(tmp_path):
    return save(tmp_path / "p.csv", DATA)


def assert_refused(result, message):
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line


def test_json_is_all_that_standard_output_holds(cli, file):
    result = cli("eval", file, *COLUMNS, *SPLITS, "--json", "--html", "r.html", "--require", "f1>0")
    document, rows = json.loads(result.stdout), DATA["country"] == "007"
    assert document["count"] == sum(period["count"] for period in document["periods"].values()) == len(Y)
    assert_values(document["metrics"], binary_values(Y, P))
    assert_values(document["groups"]["007"]["metrics"], binary_values(Y[rows], P[rows]))
    assert document["intervals"]["auroc"] == pytest.approx(_auroc().confidence_interval())
    assert "taken to be binary" in result.stderr


def _auroc():
    metric = se.AUROC()
    metric.update(Y, P)
    return metric


def test_undefined_values_are_null_and_omitted_rows_are_counted(cli):
    result = cli("eval", "-", *COLUMNS, "--json", "--omit-missing", input="label,score\n0,0.1\n1,\n")
    document = json.loads(result.stdout)
    assert (document["count"], document["omitted"]) == (1, 1)
    assert (document["metrics"]["auroc"], document["metrics"]["accuracy"]) == (None, 1)


def test_tables_have_intervals_the_best_threshold_and_the_groups(cli, file):
    lines = [" ".join(line.split()) for line in cli("eval", file, *COLUMNS, *SPLITS).stdout.splitlines()]
    low, high = _auroc().confidence_interval()
    (tn, _), (fn, _) = sk.confusion_matrix(Y, P > 0.5)
    assert f"auroc {sk.roc_auc_score(Y, P):.4f} {low:.4f} to {high:.4f}" in lines
    assert f"0 {tn} {fn}" in lines
    for start in ("Best threshold: 0.", "Côte d'Ivoire ", "2024-01-04 "):
        assert any(line.startswith(start) for line in lines)


def test_multiclass_columns_are_listed_with_commas(cli, tmp_path):
    columns, _ = multiclass()
    words = ("eval", save(tmp_path / "m.csv", columns), "--truth", "label", "--pred", "p_fox, p_cat,p_dog")
    recall = sk.recall_score(columns["label"] == "cat", columns["guess"] == "cat")
    assert json.loads(cli(*words, "--json").stdout)["classes"]["cat"]["recall"] == pytest.approx(recall)
    assert f"{recall:.4f}" in cli(*words).stdout


def test_users_text_cannot_steer_the_terminal(cli):
    text = "label,score,g\n0,0.1,\x1b[2J\n1,0.9,[/bold]:smile:\n"
    result = cli("eval", "-", *COLUMNS, "--by", "g", input=text)
    assert "\x1b" not in result.stdout + result.stderr
    assert "\\x1b[2J" in result.stdout
    assert "[/bold]:smile:" in result.stdout


@pytest.mark.parametrize(
    ("limits", "status"), [(["auroc>=0.5", "Log_Loss < 9"], 0), (["auroc>=0.5", "count>400"], 1), (["mse<9"], 1)]
)
def test_limits_set_the_exit_status(cli, file, limits, status):
    result = cli("eval", file, *COLUMNS, "--json", *(word for limit in limits for word in ("--require", limit)))
    assert result.exit_code == status
    assert json.loads(result.stdout)["requirements"][-1]["met"] == (not status)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--require", "auc>=0.9"], "Did you mean 'auroc'?"),
        (["--require", "auroc"], "is not a limit"),
        (["--by", "county"], "p.csv, row 1: there is no column 'county'. Did you mean 'country'?"),
        (["--html", "p.csv"], "would be overwritten"),
        (["--html", "nowhere/r.html"], "its folder does not exist"),
        (["--threshold", "nan"], "threshold"),
        (["--encoding", "klingon"], "not an encoding"),
        (["gone.csv"], "gone.csv: there is no such file"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(cli, file, tmp_path, words, message):
    before = file.read_bytes()
    assert_refused(cli("eval", file, *COLUMNS, "--save", "s.state", *words), message)
    assert [(path, path.read_bytes()) for path in tmp_path.iterdir()] == [(file, before)]


@pytest.fixture
def shards(cli, tmp_path):
    for name, rows in (("a", slice(150)), ("b", slice(150, None))):
        cli("eval", save(tmp_path / f"{name}.parquet", part(DATA, rows)), *COLUMNS, *SPLITS, "--save", f"{name}.state")


@pytest.mark.usefixtures("shards")
def test_merged_shards_give_the_whole(cli, file, tmp_path):
    whole = json.loads(cli("eval", file, *COLUMNS, *SPLITS, "--json").stdout)
    merged = json.loads(cli("merge", "a.state", "b.state", "--json", "--save", "all.state", "--html", "r.html").stdout)
    assert merged["metrics"] == pytest.approx(whole["metrics"])
    for split in ("groups", "periods"):
        assert list(merged[split]) == list(whole[split])
        assert all(merged[split][key]["metrics"] == pytest.approx(whole[split][key]["metrics"]) for key in whole[split])
    assert_values(se.load("all.state"), binary_values(Y, P))
    assert "Over time" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("shards")
@pytest.mark.parametrize("again", ["a.state", "copy.state", "all.state"])
def test_a_run_is_not_merged_twice(cli, again):
    shutil.copy("a.state", "copy.state")
    cli("merge", "a.state", "b.state", "--save", "all.state")
    assert_refused(cli("merge", "a.state", again), "would count twice")


@pytest.mark.parametrize("grouped", [False, True])
def test_states_saved_from_python_merge_too(cli, grouped):
    for name, rows in (("a", slice(150)), ("b", slice(150, None))):
        metrics = se.Grouped(se.AUROC()) if grouped else se.binary_metrics()
        metrics.update(Y[rows], P[rows], **({"group": DATA["country"][rows]} if grouped else {}))
        metrics.save(name)
    document = json.loads(cli("merge", "a", "b", "--json").stdout)
    assert_values(document["metrics"], {"auroc": sk.roc_auc_score(Y, P)})
    assert ("groups" in document) == grouped
    assert_refused(cli("merge", "a", "a"), "would count twice")


def test_merge_refuses_what_is_no_state(cli, file):
    assert_refused(cli("merge", file), "p.csv: This is not a streameval state")
    assert_refused(cli("merge", "gone.state"), "gone.state: No such file")


@pytest.mark.parametrize("words", [["--pred", "weight"], ["--by=when", "--by", "country"], ["--html=a", "--html=b"]])
def test_an_option_given_twice_is_refused(cli, file, words):
    assert_refused(cli("eval", file, *COLUMNS, *words), "more than once")


def test_rows_passed_over_are_told_in_every_output(cli, tmp_path):
    result = cli("eval", "-", *COLUMNS, "--json", "--html", "r.html", input="Run 5\nlabel,score\n0,0.1\n1,0.9\n")
    assert json.loads(result.stdout)["passed_over"] == {"titles": 1, "headers": 0, "totals": 0, "blank": 0}
    for output in (result.stdout, result.stderr, (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert "titles above the header: 1." in output


def test_results_are_printed_though_the_files_cannot_be_written(cli, file, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    result = cli("eval", file, *COLUMNS, "--json", "--save", "s.state", "--html", "r.html")
    assert (result.exit_code, json.loads(result.stdout)["count"]) == (2, len(Y))
    assert all(f"{name} could not be written: No space" in result.stderr for name in ("s.state", "r.html"))


@pytest.mark.parametrize(
    ("scores", "flags"),
    [
        (P, []),
        (0.5 + P * 1e-11, []),
        (P * 9 - 4, []),
        (P - 1e9, []),
        (P * 9, ["--from-logits"]),
        (P * 900, ["--from-logits"]),
    ],
)
def test_the_best_threshold_gives_its_rates_when_copied(cli, tmp_path, scores, flags):
    command = ("eval", save(tmp_path / "p.csv", {"label": Y, "score": scores}), *COLUMNS, *flags)
    shown = re.search(r"Best threshold: (\S+)", cli(*command).stdout)[1]
    assert f"threshold {shown}\n" in cli(*command, "--threshold", shown).stdout
    document = json.loads(cli(*command, "--threshold", shown, "--json").stdout)
    best = document["best_threshold"]
    assert_values(document["metrics"], {"precision": best["precision"], "recall": best["tpr"]})


@pytest.mark.parametrize("threshold", [0.5, 0.3, -2.0])
def test_a_given_threshold_cuts_raw_scores_that_come_late(cli, tmp_path, threshold):
    scores = np.concatenate([P[:200], P[200:] * 20 - 10])
    options = (*COLUMNS, *SPLITS, "--threshold", threshold, "--json")
    for name, rows in (("a", slice(200)), ("b", slice(200, None))):
        cli("eval", save(tmp_path / f"t/{name}.csv", part(DATA | {"score": scores}, rows)), *options, "--save", name)
    for result in (cli("eval", "t", *options), cli("merge", "a", "b", "--json")):
        document, rows = json.loads(result.stdout), DATA["country"] == "007"
        expected = {"f1": sk.f1_score(Y, scores > threshold), "auroc": sk.roc_auc_score(Y, scores)}
        assert_values(document["metrics"], expected)
        assert_values(document["groups"]["007"]["metrics"], {"f1": sk.f1_score(Y[rows], scores[rows] > threshold)})
    assert "f1" not in json.loads(cli("eval", "t", *COLUMNS, "--json").stdout)["metrics"]
