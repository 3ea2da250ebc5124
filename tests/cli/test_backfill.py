import re
import time

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, log_loss, mean_absolute_error, roc_auc_score

import streameval as se
from tests.support.optional import library

pa, csv, parquet = map(library, ("pyarrow", "pyarrow.csv", "pyarrow.parquet"))
N = 300
RNG = np.random.default_rng(0)
TRUTH, SCORE, WEIGHT = RNG.integers(2, size=N), RNG.random(N), RNG.random(N)
WORDS = ("--predictions", "p.parquet", "--labels", "l.csv", "--id", "id", "--truth", "y", "--time", "at")


@pytest.fixture
def backfill(cli):
    def run(*words, database="m.db", pred="p", age=60, labels=None, **columns):
        times = np.full(N, time.time()) - age
        parquet.write_table(pa.table({"id": np.arange(N), "p": SCORE, "at": times} | columns), "p.parquet")
        csv.write_csv(pa.table({"id": np.arange(N), "y": TRUTH} | (labels or {}))[::-1], "l.csv")
        return cli("backfill", database, *WORDS, "--pred", pred, *words)

    return run


def made(metrics=None, path="m.db", **options):
    monitor = se.Monitor(metrics or se.binary_metrics(), "1h", "1m", path=path, **options)
    monitor.close()
    return monitor


def test_it_agrees_with_scikit_learn_and_a_second_run_changes_nothing(backfill):
    made(se.MAE(), name="other")
    shop = np.arange(N) % 2
    with made(name="fraud") as monitor:
        monitor.log_predictions("live", 0.5, group=("de", 1), model="new")
        for _ in range(2):
            words = ("--group", "land", "--group", "shop", "--weight", "w", "--model", "new", "--name", "fraud")
            result = backfill(*words, land=["de"] * N, shop=shop, w=WEIGHT)
            assert result.stdout.startswith("Loaded 300 predictions and 300 labels"), result.stderr
            report = monitor.compute(model="new")
            assert (report.predictions, report.labelled) == (N + 1, N)
            assert report.metrics["auroc"] == pytest.approx(roc_auc_score(TRUTH, SCORE, sample_weight=WEIGHT))
            assert {key: part.labelled for key, part in report.group_reports.items()} == {
                ("de", "0"): 150,
                ("de", 1): 150,
            }


def test_ids_are_text(backfill):
    with made() as monitor:
        assert backfill(labels={"id": [f"{i:03}" for i in range(N)], "y": TRUTH == 1}).exit_code == 0
        assert monitor.compute().labelled == N - 100


def test_old_rows_are_refused_with_a_keep_that_takes_them(backfill):
    age = np.linspace(60, 20 * 86400, N)
    with made() as monitor:
        result = backfill(age=age)
        assert (result.exit_code, monitor.models()) == (2, [])
    se.Monitor.open("m.db", keep=re.search(r'keep="(\w+)"', result.stderr)[1]).close()
    assert backfill(age=age).exit_code == 0
    with se.Monitor.open("m.db") as monitor:
        assert sum(report.labelled for report in monitor.history().values()) == N


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": {"y": np.where(np.arange(N) == 9, 2, TRUTH)}}, "l.csv, row 292"),
        ({"p": np.where(np.arange(N) == 9, 1.5, SCORE)}, "p.parquet, row 10"),
        ({"age": -86400}, "p.parquet, row 1"),
        ({"pred": "at"}, "two options"),
        ({"pred": "score"}, "score"),
        ({"database": "gone.db"}, "gone.db"),
    ],
)
def test_a_bad_file_writes_nothing(backfill, options, cause):
    with made() as monitor:
        result = backfill(**options)
        (line,) = result.stderr.splitlines()
        assert (result.exit_code, monitor.models()) == (2, [])
        assert cause in line


def test_too_many_groups_write_nothing(cli, tmp_path):
    rows = "".join(f"{i},0.5,1,{time.time()}\n" for i in range(10_001))
    (tmp_path / "all.csv").write_text("id,p,y,at\n" + rows)
    with made() as monitor:
        words = ("--predictions", "all.csv", "--labels", "all.csv", *WORDS[4:], "--pred", "p")
        assert "10,000 groups" in cli("backfill", "m.db", *words, "--group", "id").stderr
        assert monitor.models() == []
        assert "only once" in cli("backfill", "m.db", "--predictions", "-", *words[2:]).stderr


def test_other_tasks(backfill):
    names, scores = np.array(["cat", "dog", "fox"]), RNG.dirichlet([1, 1, 1], N)
    truth, guess = names[np.arange(N) % 3], names[scores.argmax(axis=1)]
    by_name = {"pred": "fox,cat,dog", **dict(zip(names.tolist(), scores.T, strict=True))}
    cases = [
        (se.MAE(), {}, WEIGHT, mean_absolute_error(WEIGHT, SCORE)),
        (se.Accuracy(classes=names), {"p": guess}, truth, accuracy_score(truth, guess)),
        (se.LogLoss(classes=names), {"p": scores.tolist()}, truth, log_loss(truth, scores)),
        (se.LogLoss(classes=names), by_name, truth, log_loss(truth, scores)),
        (se.AUROC(pos_label="dog", neg_label="cat"), {}, names[TRUTH], roc_auc_score(TRUTH, SCORE)),
    ]
    for number, (metric, columns, y, expected) in enumerate(cases):
        with made(metric, f"{number}.db") as monitor:
            result = backfill(database=f"{number}.db", labels={"y": y}, **columns)
            assert result.exit_code == 0, result.stderr
            assert monitor.compute().metrics == pytest.approx(expected)


def test_postgresql(backfill, postgres):
    with made(path=postgres) as monitor:
        result = backfill(database=postgres)
        assert result.output == f"Loaded 300 predictions and 300 labels into {monitor.path}.\n"
        assert monitor.compute().metrics["auroc"] == pytest.approx(roc_auc_score(TRUTH, SCORE))


@pytest.mark.parametrize(
    "text",
    [
        '{"id": 7, "p": [0.2, 0.1, 0.7], "y": 2, "at": NOW}\n{"id": "007", "p": [0.5, 0.5, 0], "y": 1, "at": NOW}\n',
        'id,p,y,at\n7,"[0.2, 0.1, 0.7]",2,NOW\n007,"[0.5, 0.5, 0]",1,NOW\n',
    ],
)
def test_one_text_file_with_lists(cli, tmp_path, text):
    (tmp_path / "all").write_text(text.replace("NOW", str(int(time.time()))))
    with made(se.LogLoss(num_classes=3)) as monitor:
        result = cli("backfill", "m.db", "--predictions", "all", "--labels", "all", *WORDS[4:], "--pred", "p")
        assert result.exit_code == 0, result.stderr
        assert monitor.compute().metrics == pytest.approx(-np.log([0.7, 0.5]).mean())
