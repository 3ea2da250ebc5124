import math

import pytest

import streameval as se
from tests.support.optional import library
from tests.support.streaming import classified, merged


def test_the_ready_made_sets_have_their_keys():
    six = ["accuracy", "precision", "recall", "f1", "auroc", "average_precision"]
    assert list(se.regression_metrics()) == ["mse", "rmse", "mae", "r2"]
    assert list(se.binary_metrics()) == list(se.multiclass_metrics(10)) == six


def test_six_binary_metrics_share_two_statistics():
    assert len(se.binary_metrics()._state.statistics) == 2


def test_members_give_what_they_would_alone():
    y, p, *_ = classified("multiclass")
    members = [se.multiclass_metrics(5), se.MCC(num_classes=5), se.LogLoss(num_classes=5, ignore_index=3)]
    metrics = merged(se.MetricSet(members), y, p)
    for key, member in metrics.items():
        alone = member.empty()
        assert metrics.compute()[key] == pytest.approx(alone.step(y, p), rel=1e-12)
        assert member.count == member.copy().count == alone.count


def test_templates_are_neither_changed_nor_counted():
    template = se.MSE()
    template.update(0, 9)
    assert se.MetricSet([template]).step(0, 1) == {"mse": 1}
    assert template.compute() == 81


def test_a_member_is_a_live_view_that_only_its_set_can_change():
    metrics = se.binary_metrics()
    member = metrics["accuracy"]
    for _ in range(5):
        metrics.update([0, 1], [0.2, 0.4])
    assert member.compute() == se.from_bytes(member.to_bytes()).compute() == 0.5
    for change in (lambda: member.update(1, 1.0), member.reset, lambda: member.merge(se.Accuracy())):
        with pytest.raises(ValueError, match="shares its state with a set"):
            change()
    metrics.reset()
    assert member.count == 0


def test_a_mismatch_names_the_member():
    with pytest.raises(se.MergeError, match="in 'auroc', max_bins is None in one and 64"):
        se.binary_metrics().merge(se.binary_metrics(max_bins=64))


def test_step_gives_the_batch_and_keeps_the_total():
    mse = se.MSE()
    assert [mse.step(0, 1), mse.step(0, 3), mse.compute()] == [1, 9, 5]


@pytest.fixture
def pets():
    options = {"classes": ["cat", "dog"]}
    metrics = se.MetricSet([se.Accuracy(**options), se.Recall(average=None, **options), se.ConfusionMatrix(**options)])
    metrics.update(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    return metrics


def test_a_logger_gets_flat_floats_under_class_names(pets):
    logged = pets.to_dict("val/")
    assert logged == {"val/accuracy": 2 / 3, "val/recall/cat": 0.5, "val/recall/dog": 1.0}
    assert {type(value) for value in logged.values()} == {float}


def test_a_data_frame_gets_tidy_rows(pets):
    frame = library("pandas").DataFrame(pets.to_rows())
    assert list(frame.columns) == ["metric", "class", "value"]
    assert frame.set_index(["metric", "class"]).value["recall", "cat"] == 0.5


def test_results_print_as_tables_in_which_labels_stay_text():
    matrix = se.MetricSet([se.ConfusionMatrix(classes=["<b>", "\x1b[2J"]), se.Accuracy(classes=["<b>", "\x1b[2J"])])
    result = matrix.step(["<b>"], ["<b>"])
    assert "accuracy      1" in repr(result)
    assert "\x1b" not in repr(result)
    assert "<th>&lt;b&gt;</th>" in result._repr_html_()


def test_the_tracker_knows_each_values_best_epoch():
    tracker = se.Tracker(se.MetricSet([se.AUROC(), se.Brier(), se.MeanError()]))
    tracker.update([1, 1], [0.5, 0.5])
    with pytest.warns(se.UndefinedMetricWarning):
        assert math.isnan(tracker.end_epoch(prefix="val/")["val/auroc"])
    for scores in ([0.6, 0.4], [0.9, 1.0], [0.5, 0.5]):
        tracker.update([0, 1], scores)
        tracker.end_epoch()
    restored = se.Tracker(tracker.metrics)
    restored.load_state_dict(tracker.state_dict())
    assert (restored.best("auroc"), restored.best("brier")) == ((2, 1.0), (0, 0.25))
    with pytest.raises(se.InputError, match="no better direction"):
        tracker.best("mean_error")
