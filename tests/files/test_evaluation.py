import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.files.samples import assert_values, binary, binary_values, multiclass, part, save

# isort: split
from streameval.files import Evaluation, evaluate

pytestmark = pytest.mark.usefixtures("blocks")
DATA = binary()
Y, P = DATA["label"], DATA["score"]
ANIMALS, SCORES = multiclass()


@pytest.fixture
def run(tmp_path):
    def evaluated(columns, suffix="csv", **options):
        return evaluate(save(tmp_path / f"p.{suffix}", columns), **{"truth": "label", "pred": "score"} | options)

    return evaluated


def label_values(y, guess):
    return {"accuracy": sk.accuracy_score(y, guess), "f1": sk.f1_score(y, guess, average="macro", zero_division=0)}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_binary_values_overall_by_group_and_by_month(run, suffix):
    result = run(DATA, suffix, weight="weight", by="country", time="when", every="1mo")
    assert result.count == len(Y)
    assert_values(result.metrics, binary_values(Y, P, DATA["weight"]))
    months = np.array([f"{when[:7]}-01T00:00:00Z" for when in DATA["when"]])
    for split, keys in ((result.groups, DATA["country"]), (result.periods, months)):
        assert split.keys() == sorted(set(keys))
        for key in split:
            assert_values(split[key], binary_values(*(values[keys == key] for values in (Y, P, DATA["weight"]))))


def test_large_groups_are_pooled_unless_exact_is_asked_for(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 6000)
    p = 0.3 * y + 0.7 * rng.random(len(y))
    path, expected = save(tmp_path / "p.parquet", {"y": y, "p": p, "g": 0 * y}), sk.roc_auc_score(y, p)
    pooled, exact = (evaluate(path, truth="y", pred="p", by="g", exact=on).groups["0"]["auroc"] for on in (False, True))
    assert pooled.bounds().low <= expected <= pooled.bounds().high
    assert pooled.compute() == pytest.approx(expected, abs=1e-4)
    assert exact.bounds() == pytest.approx((expected, expected), rel=1e-12)


def test_periods_of_a_fixed_length_start_at_its_multiples(run):
    data = {"label": [0, 1, 1], "score": [0, 1, 1], "t": ["1969-12-31 23:59", "2024-01-01 05:59", "2024-01-01 06:00"]}
    keys = run(data, time="t", every="6h").periods.keys()
    assert keys == ["1969-12-31T18:00:00Z", "2024-01-01T00:00:00Z", "2024-01-01T06:00:00Z"]


@pytest.mark.parametrize("pair", [("-1", "+1"), ("False", "TRUE"), ("NO", "Yes"), ("0.0", "1.0")])
def test_the_usual_labels_need_no_flag(run, pair):
    result = run({"label": np.array(pair)[Y], "score": P})
    assert_values(result.metrics, binary_values(Y, P))
    assert "binary" in result.notes[0]


@pytest.mark.parametrize("pair", [("ham", "spam"), ("2", "1"), ("-1", "0")])
def test_other_labels_need_the_positive_one(run, pair):
    data = {"label": np.array(pair)[Y], "score": P}
    for options in ({}, {"pos_label": "eggs"}):
        with pytest.raises(se.InputError, match="--pos-label") as error:
            run(data, **options)
        assert all(repr(label) in str(error.value) for label in pair)
    assert_values(run(data, pos_label=pair[1].upper()).metrics, binary_values(Y, P))


@pytest.mark.parametrize(("pair", "positive"), [(("no", "yes"), None), ((-1, 1), None), ((1, 0), 0), ((2, 1), 1)])
def test_binary_predictions_may_be_labels(run, pair, positive):
    result = run({"label": np.array(pair)[Y], "score": np.array(pair)[1 * (P > 0.5)]}, pos_label=positive)
    assert_values(result.metrics, {"precision": sk.precision_score(Y, P > 0.5), "recall": sk.recall_score(Y, P > 0.5)})
    assert "auroc" not in result.metrics.keys()  # noqa: SIM118


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_true_and_false_may_be_predicted_for_one_and_zero(run, suffix):
    assert_values(run({"label": Y, "score": P > 0.5}, suffix).metrics, {"f1": sk.f1_score(Y, P > 0.5)})


def test_labels_in_brackets_are_not_lists(run):
    result = run({"label": ["[CLS]", "(none)", "x"], "score": ["[CLS]", "(none)", "(none)"]})
    assert_values(result.metrics, {"accuracy": 2 / 3})


def test_a_late_fraction_among_whole_scores_is_read(run):
    y, p = np.append(np.tile(Y, 3), 1), np.append(np.tile(P > 0.5, 3), 0.7)
    assert_values(run({"label": y, "score": [f"{value:g}" for value in p]}).metrics, binary_values(y, p))


@pytest.mark.parametrize("late", ["2", "0.5", "maybe"])
def test_a_late_third_label_is_reported(run, late):
    with pytest.raises(se.InputError, match=f"row 1202, column 'label': a binary task has two labels.*'{late}'"):
        run({"label": [*np.tile(Y, 3), late], "score": [*np.tile(P, 3), 0.5]})


def test_a_late_score_that_is_no_probability_leaves_the_ranking_metrics(run):
    data = DATA | {"score": np.append(P[:-1], 7.5)}
    result = run(data, by="country")
    assert result.metrics.keys() == ["auroc", "average_precision"]
    assert_values(result.metrics, {"auroc": sk.roc_auc_score(Y, data["score"])})
    rows = DATA["country"] == "007"
    assert_values(result.groups["007"], {"auroc": sk.roc_auc_score(Y[rows], data["score"][rows])})
    assert "--from-logits" in result.caveats()[0]


def test_binary_logits_and_two_columns(run):
    logits = 8 * (P - 0.45)
    expected = binary_values(Y, 1 / (1 + np.exp(-logits)))
    assert_values(run({"label": Y, "score": logits}, from_logits=True).metrics, expected)
    pairs = {"label": Y, "score": np.stack([np.ones(len(Y)), logits + 1], axis=1)}
    assert_values(run(pairs, "jsonl", task="binary", from_logits=True).metrics, expected)
    named = {"label": np.array(["b", "a"])[Y], "a": P, "b": 1 - P}
    assert_values(run(named, pred=["a", "b"], pos_label="a").metrics, binary_values(Y, P))


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("csv", {"pred": ["p_fox", "p_cat", "p_dog"]}),
        ("csv", {"pred": "logits", "from_logits": True, "classes": ["fox", "cat", "dog"]}),
        ("jsonl", {"truth": "number", "pred": "logits", "from_logits": True}),
        ("parquet", {"truth": "number", "pred": "logits", "from_logits": True}),
    ],
)
def test_multiclass_scores(run, suffix, options):
    y = ANIMALS["number"]
    expected = {"auroc": sk.roc_auc_score(y, SCORES, multi_class="ovr"), "log_loss": sk.log_loss(y, SCORES)}
    assert_values(run(ANIMALS, suffix, **options).metrics, expected | label_values(y, SCORES.argmax(axis=1)))


def test_undeclared_multiclass_logits_give_the_decisions_alone(run):
    result = run(ANIMALS, "parquet", truth="number", pred="logits")
    assert_values(result.metrics, label_values(ANIMALS["number"], SCORES.argmax(axis=1)))
    assert "log_loss" not in result.metrics.to_dict()
    assert "--from-logits" in result.caveats()[0]


@pytest.mark.parametrize("matrix_limit", [1000, 5])
def test_classes_may_arrive_late(run, monkeypatch, matrix_limit):
    monkeypatch.setattr("streameval.evaluation.recipe.MAX_MATRIX_CLASSES", matrix_limit)
    rng = np.random.default_rng(0)
    y = np.repeat([7, 30, 2, 11, 100, 0, 5], 200)
    guess, group = np.where(rng.random(len(y)) < 0.3, 7, y), rng.integers(0, 2, len(y))
    result = run({"label": y, "score": guess, "g": group}, task="multiclass", by="g")
    assert result.count == len(y)
    assert_values(result.metrics, label_values(y, guess))
    assert_values(result.groups["1"], label_values(y[group == 1], guess[group == 1]))
    if matrix_limit > 7:
        matrix = result.metrics["confusion_matrix"].compute().to_numpy(rows="actual")
        np.testing.assert_array_equal(matrix, sk.confusion_matrix(y, guess))


def test_regression(run):
    y, p, w = 10 * P, 10 * P + np.sin(np.arange(len(P))), DATA["weight"]
    peers = {"mse": sk.mean_squared_error, "mae": sk.mean_absolute_error, "r2": sk.r2_score}
    result = run({"label": y, "score": p, "w": w}, weight="w")
    assert_values(result.metrics, {name: peer(y, p, sample_weight=w) for name, peer in peers.items()})


@pytest.mark.parametrize(
    ("y", "p"), [([0, 1, 2, 3], [0, 2, 2, 3]), ([0, 1, 2, 1], [0.1, 0.9, 0.5, 0.7]), ([0, 0, 1, 1], [0, 2, 1, 3])]
)
def test_a_doubtful_task_is_asked_for(run, y, p):
    with pytest.raises(se.InputError, match=r"not beyond doubt.*--task"):
        run({"label": y, "score": p})


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"w": [1, -2]}, {"weight": "w"}, "row 3, column 'w': -2 is negative"),
        ({"score": [0.5, np.inf]}, {"task": "regression"}, "row 3, column 'score': inf is not a finite"),
        ({"score": [0.5, np.inf]}, {"from_logits": True}, "row 3, column 'score': inf is not a finite logit"),
        ({"score": [[0.5, 0.5], [0.2, 0.2, 0.6]]}, {}, "row 3, column 'score': 3 scores are listed"),
        ({"label": [0, 2], "score": [[0.5, 0.5]] * 2}, {}, "row 3, column 'label': the label '2' has no score"),
        ({"a": [1, 0], "b": [0, 1]}, {"pred": ["a", "b"]}, "--classes"),
        ({}, {"task": "multiclass"}, "one score for each class"),
        ({}, {"task": "regression", "pos_label": 1}, "--pos-label has no use"),
        ({}, {"time": "label"}, "--time and --every go together"),
        ({}, {"time": "t", "every": "1M"}, "--every is whole seconds or months"),
        ({}, {"pred": "label"}, "named twice"),
        ({"label": [], "score": []}, {}, "no rows"),
        ({"score": [None, None]}, {"omit_missing": True}, "no row is left"),
        ({"score": ["cat", "dog"]}, {}, "no label in common"),
        ({"label": ["cat", "cat"]}, {}, "the only label is 'cat'"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(run, columns, options, message):
    with pytest.raises(se.InputError, match=message):
        run({"label": [0, 1], "score": [0.2, 0.7]} | columns, **options)


def test_keys_that_look_alike_are_pointed_out(run):
    result = run({"label": [0, 1], "score": [0.2, 0.7], "g": ["Peru", "PERU"]}, by="g")
    assert "'PERU', 'Peru'" in result.caveats()[0]


def test_shards_with_different_classes_merge_into_the_whole(run, tmp_path):
    data = {"label": ANIMALS["label"], "score": ANIMALS["guess"], "g": ANIMALS["number"] % 2}
    shards = np.where(data["label"] != data["score"], 3, ANIMALS["number"])
    for shard in range(4):
        run(part(data, shards == shard), task="multiclass", by="g").save(tmp_path / f"{shard}.state")
    total = Evaluation.merge_files(sorted(tmp_path.glob("*.state")))
    assert_values(total.metrics, label_values(data["label"], data["score"]))
    assert_values(total.groups["0"], label_values(*(data[name][data["g"] == 0] for name in ("label", "score"))))
    matrix = total.metrics["confusion_matrix"].compute().to_numpy(rows="actual")
    np.testing.assert_array_equal(matrix, sk.confusion_matrix(data["label"], data["score"]))


def test_binary_shards_of_one_class_each_merge_and_stay_unchanged(run):
    data = DATA | {"score": np.where(Y, P + 0.2, P)}
    negatives, positives = (run(part(data, label == Y)) for label in (0, 1))
    assert_values(negatives.merged(positives).metrics, {"auroc": sk.roc_auc_score(Y, data["score"])})
    assert (negatives.count, negatives.metrics["accuracy"].compute()) == ((Y == 0).sum(), (P[Y == 0] <= 0.5).mean())


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"task": "regression"}, "task is 'binary' in one"),
        ({}, {"by": "country"}, "by is None in one"),
        ({}, {"weight": "weight"}, "weighted is False in one"),
        ({"label": 2 * Y - 1}, {}, "two labels"),
    ],
)
def test_runs_that_differ_do_not_merge(run, columns, options, message):
    with pytest.raises(se.MergeError, match=message):
        run(DATA).merged(run(DATA | columns, **options))
