"""`evaluate` on a real Dask cluster and a real Spark session."""

import functools
from decimal import Decimal

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.integrations import whole
from tests.support.optional import library

pd = library("pandas")
TABLE = pd.DataFrame(whole.columns())
Y, P = TABLE["label"].to_numpy(), TABLE["score"].to_numpy()
BINARY = {"y_true": "label", "y_pred": "score"}


class Dask:
    def __init__(self, client):
        self.client = client
        self.evaluate = functools.partial(library("streameval.integrations.dask").evaluate, scheduler=client)

    def frame(self, table, partitions=11):
        return library("dask.dataframe").from_pandas(table, npartitions=partitions)


class Spark:
    def __init__(self, session):
        self.session, self.evaluate = session, library("streameval.integrations.spark").evaluate

    def frame(self, table, partitions=3):
        rows = library("pyarrow").Table.from_pandas(table, preserve_index=False)
        return self.session.createDataFrame(rows).repartition(partitions)


@pytest.fixture(scope="module", params=["dask", "spark"])
def engine(request):
    if request.param == "dask":
        return Dask(request.getfixturevalue("client"))
    return Spark(request.getfixturevalue("spark"))


@pytest.fixture(scope="module")
def frame(engine):
    frame = engine.frame(TABLE)
    return frame.cache() if isinstance(engine, Spark) else frame


def test_partitions_give_the_one_process_answer(engine, frame):
    whole.check_binary(engine.evaluate(frame, whole.binary(), **BINARY), Y, P)
    whole.check_exact(engine.evaluate(frame, se.AUROC(exact=True), **BINARY), Y, P)
    total = engine.evaluate(frame, se.regression_metrics(), y_true="target", y_pred="estimate")
    whole.check_regression(total, TABLE["target"], TABLE["estimate"])


def test_a_filled_template_is_neither_counted_nor_changed(engine, frame):
    template = whole.binary()
    template.update([0, 1], [0.9, 0.1])
    before = template.to_bytes()
    whole.check_binary(engine.evaluate(frame, template, **BINARY, sample_weight="weight"), Y, P, TABLE["weight"])
    assert template.to_bytes() == before


def test_several_score_columns_are_classes(engine, frame):
    scores = ["p0", "p1", "p2"]
    result = engine.evaluate(frame, se.multiclass_metrics(3), y_true="kind", y_pred=scores).compute()
    assert result["accuracy"] == sk.accuracy_score(TABLE["kind"], TABLE[scores].to_numpy().argmax(axis=1))
    assert result["auroc"] == pytest.approx(sk.roc_auc_score(TABLE["kind"], TABLE[scores], multi_class="ovr"), abs=5e-5)


@pytest.mark.parametrize(("by", "wrap"), [("country", lambda metrics: metrics), (["country", "tier"], se.Grouped)])
def test_by_gives_each_group_its_answer(engine, frame, by, wrap):
    total = engine.evaluate(frame, wrap(whole.binary()), **BINARY, by=by)
    groups = dict(iter(TABLE.groupby(by)))
    assert total.keys() == list(groups)
    for key, rows in groups.items():
        whole.check_binary(total[key], rows["label"].to_numpy(), rows["score"].to_numpy())


def test_time_feeds_a_window_of_groups(engine, frame):
    window = se.Window(se.Grouped(se.MAE()), duration="2m", step="1m")
    total = engine.evaluate(frame, window, y_true="target", y_pred="estimate", by="tier", time="when")
    recent = TABLE[TABLE["when"] >= 480].groupby("tier")
    expected = {tier: sk.mean_absolute_error(rows["target"], rows["estimate"]) for tier, rows in recent}
    assert dict(total.compute()) == pytest.approx(expected, rel=1e-12)


def test_a_window_does_not_depend_on_the_partitions(engine):
    table = pd.DataFrame({"label": 0.0, "score": np.arange(6.0), "when": [1000.0, 0, 1, 2, 3, 999]})
    window = se.Window(se.MAE(), duration="1m")
    totals = [engine.evaluate(engine.frame(table, parts), window, **BINARY, time="when") for parts in (1, 2, 6)]
    assert [(total.late, total.count, total.compute()) for total in totals] == [(0, 2, 2.5)] * 3


def test_score_columns_reach_update_with_their_names(engine, frame):
    class Named(se.Accuracy):
        def update(self, y_true, y_pred):
            assert list(getattr(y_pred, "column_names", y_pred.columns)) == ["p2", "p0", "p1"]
            super().update(y_true, y_pred)

    assert engine.evaluate(frame, Named(num_classes=3), y_true="kind", y_pred=["p2", "p0", "p1"]).count == len(Y)


@pytest.mark.parametrize(("digits", "scale", "first"), [(20, 0, 10**19), (38, 2, 2**53)])
def test_decimal_ids_are_kept_apart(engine, digits, scale, first):
    ids = pd.array([Decimal(first + i) for i in range(3)], pd.ArrowDtype(library("pyarrow").decimal128(digits, scale)))
    frame = engine.frame(pd.DataFrame({"label": 0.0, "score": [0.0, 1.0, 2.0], "id": ids}), 2)
    assert dict(engine.evaluate(frame, se.MAE(), **BINARY, by="id").compute()) == {first + i: i for i in range(3)}


def test_empty_partitions_and_frames(engine):
    few = engine.frame(pd.DataFrame({"the.truth": [0.0, 0.0, 0.0], "a `guess`": [1.0, 2.0, 9.0]}), 3)
    guess = few["a `guess`"] if isinstance(engine, Dask) else few["`a ``guess```"]
    names = {"y_true": "the.truth", "y_pred": "a `guess`"}
    assert engine.evaluate(few[guess < 5], se.MSE(), **names).compute() == 2.5
    assert engine.evaluate(few[guess < 0], se.MSE(), **names).count == 0


def test_a_metric_that_workers_cannot_import_travels(engine, frame):
    class Overshoot(se.MeanMetric):
        def per_sample(self, y_true, y_pred):
            return np.maximum(y_pred - y_true, 0)

    total = engine.evaluate(frame, Overshoot(), y_true="target", y_pred="estimate")
    assert type(total) is Overshoot
    assert total.compute() == pytest.approx((TABLE["estimate"] - TABLE["target"]).clip(0).mean(), rel=1e-12)


def test_a_null_is_refused_or_omitted(engine):
    holed = engine.frame(pd.DataFrame({"label": pd.array([0, None, 1], "Int64"), "score": [0.1, 0.5, 0.9]}), 1)
    with pytest.raises(se.InputError, match=r"partition 0 \(y_true=label, y_pred=score\): y_true has a missing value"):
        engine.evaluate(holed, se.AUROC(), **BINARY)
    total = engine.evaluate(holed, se.AUROC(nan_policy="omit"), **BINARY)
    assert (total.count, total.omitted, total.compute()) == (2, 1, 1.0)


@pytest.mark.parametrize(
    ("metrics", "more", "cause"),
    [
        (se.AUROC(), {"y_pred": "scores"}, "y_pred names 'scores', but the frame has no such column"),
        (se.AUROC(), {"y_pred": []}, "y_pred must be a column's name"),
        (se.AUROC, {}, "Cannot evaluate"),
        (se.Grouped(se.AUROC()), {}, "Grouped needs by="),
        (se.LastN(se.AUROC(), 5), {}, "order of rows"),
        (se.Mean(), {}, "does not take y_true and y_pred"),
        (se.Window(se.AUROC(), duration="1h", step="1m"), {}, "time="),
        (se.AUROC(), {"time": "when"}, "time="),
    ],
)
def test_a_call_that_cannot_work_is_refused(engine, frame, metrics, more, cause):
    with pytest.raises(se.InputError, match=cause):
        engine.evaluate(frame, metrics, **(BINARY | more))


def test_a_pandas_frame_is_refused(engine):
    with pytest.raises(se.InputError, match="not pandas"):
        engine.evaluate(TABLE, se.AUROC(), **BINARY)


def test_dask_counts_a_retried_task_once(client, tmp_path):
    class FailsOnce(se.MSE):
        def update(self, y_true, y_pred):
            super().update(y_true, y_pred)
            marker = tmp_path / str(y_true.index[0])
            if not marker.exists():
                marker.touch()
                raise OSError("lost")

    def retrying(graph, keys, **options):
        return client.get(graph, keys, retries=1, **options)

    engine = Dask(client)
    total = engine.evaluate(engine.frame(TABLE), FailsOnce(), **BINARY, scheduler=retrying)
    assert len(list(tmp_path.iterdir())) == 11
    assert (total.count, total.compute()) == (len(Y), pytest.approx(sk.mean_squared_error(Y, P), rel=1e-12))


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_dask_needs_no_cluster(scheduler):
    engine = Dask(scheduler)
    whole.check_binary(engine.evaluate(engine.frame(TABLE, 70), whole.binary(), **BINARY), Y, P)


def test_spark_counts_a_retried_task_once(spark, tmp_path):
    context = library("pyspark").TaskContext

    class FailsOnce(se.MSE):
        def update(self, y_true, y_pred):
            super().update(y_true, y_pred)
            if context.get().attemptNumber() == 0 and self.count > len(y_true):
                (tmp_path / str(context.get().partitionId())).touch()
                raise OSError("lost")

    engine = Spark(spark)
    total = engine.evaluate(engine.frame(TABLE[["label", "score"]], 2), FailsOnce(), **BINARY)
    assert len(list(tmp_path.iterdir())) == 2
    assert (total.count, total.compute()) == (len(Y), pytest.approx(sk.mean_squared_error(Y, P), rel=1e-12))


def test_spark_sends_the_driver_a_bounded_number_of_states(spark, monkeypatch):
    se_spark, job = library("streameval.integrations.spark"), library("streameval.integrations.frames").Job
    arrived, merge = [], job.total
    monkeypatch.setattr(se_spark, "_BRANCHES", 2)
    monkeypatch.setattr(job, "total", lambda self, states: arrived.extend(states) or merge(self, arrived))
    frame = spark.range(0, 100, 1, 6).selectExpr("id", "0 * id as zero")
    assert se_spark.evaluate(frame, se.MAE(), y_true="id", y_pred="zero").compute() == pytest.approx(49.5, rel=1e-12)
    assert 1 <= len(arrived) <= 2


def test_spark_takes_a_connect_frame_that_is_no_dataframe_subclass(spark):
    frame = spark.range(5).selectExpr("id", "0 as zero")
    members = {"__module__": "pyspark.sql.connect.dataframe", "__getitem__": lambda self, name: frame[name]}
    like_3_5 = type("DataFrame", (), members | {"__getattr__": lambda self, name: getattr(frame, name)})()
    assert Spark(spark).evaluate(like_3_5, se.MAE(), y_true="id", y_pred="zero").compute() == 2


def test_spark_reads_vectors_arrays_and_decimals(spark):
    vectors, evaluate = library("pyspark.ml.functions"), Spark(spark).evaluate
    frame = spark.sql(
        "select * from values (0, array(0.7d, 0.3d), 1.5), (1, array(0.6d, 0.4d), 0.5) as t(label, scores, weight)"
    ).withColumn("probability", vectors.array_to_vector("scores"))
    for scores in ("scores", "probability"):
        total = evaluate(frame, se.Accuracy(num_classes=2), y_true="label", y_pred=scores, sample_weight="weight")
        assert total.compute() == 0.75
