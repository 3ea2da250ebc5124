import numpy as np
import pytest

import streameval as se
from streameval.testing import check_metric
from tests.support.catalogue import forms

FORMS = dict(forms())


@pytest.mark.parametrize("name", FORMS)
def test_every_public_accumulator_obeys_the_laws(name):
    check_metric(FORMS[name], seed=len(name))


@pytest.mark.parametrize("name", FORMS)
def test_an_empty_accumulator_reports_nothing_made_up(name):
    accumulator = FORMS[name].empty()
    if isinstance(accumulator, se.ConfusionMatrix):
        assert not accumulator.compute().to_numpy(rows="actual").any()
    elif "group" in name.lower():
        assert accumulator.compute() == {}
    else:
        with pytest.warns(se.UndefinedMetricWarning, match="no rows"):
            values = accumulator.to_dict()
        assert np.isnan(list(values.values())).all()
    assert repr(accumulator).endswith("count=0)")


class Markedness(se.CountsMetric):
    higher_is_better = True

    def formula(self, c):
        return c.tp / (c.tp + c.fp) + c.tn / (c.tn + c.fn) - 1


class Overshoot(se.MeanMetric):
    def __init__(self, margin=0.0, **options):
        self.margin = margin
        super().__init__(**options)

    def per_sample(self, y_true, y_pred):
        return np.maximum(y_pred - y_true - self.margin, 0)


@pytest.mark.parametrize(
    "metric",
    [Markedness, Markedness(num_classes=3), Overshoot(0.5, num_outputs=2), se.Window(se.Grouped(Overshoot()), "1h")],
)
def test_users_metrics_get_the_whole_contract(metric):
    check_metric(metric)


def test_users_metrics_give_their_formula_and_keep_their_options():
    assert Markedness().step([1, 1, 0, 0, 0], [1, 0, 1, 0, 0]) == pytest.approx(1 / 2 + 2 / 3 - 1)
    assert se.from_bytes(Overshoot(1.0).to_bytes()).step([0, 0], [4, 0]) == 1.5
    with pytest.raises(se.MergeError, match=r"margin is 1\.0 in one and 2\.0"):
        Overshoot(1.0).merge(Overshoot(2.0))


def test_a_metric_that_depends_on_its_batch_is_caught():
    class Centred(se.MeanMetric):
        def per_sample(self, y_true, y_pred):
            return abs(y_pred - y_pred.sum() / max(len(y_pred), 1))

    with pytest.raises(AssertionError, match="Split invariance"):
        check_metric(Centred())


def test_a_metric_with_state_of_its_own_is_caught():
    class Running(se.CountsMetric):
        calls = 0

        def formula(self, c):
            self.calls += 1
            return c.tp + self.calls

    with pytest.raises(AssertionError):
        check_metric(Running())


def test_a_formula_that_gives_no_number_is_refused_whole():
    class Ratio(se.MeanMetric):
        def per_sample(self, y_true, y_pred):
            return np.where(y_true == 0, np.inf, y_pred)

    metrics = se.MetricSet([se.MSE(), Ratio()])
    with pytest.raises(se.InputError, match="per_sample returned inf for y_true=0"):
        metrics.update([1, 0], [1, 1])
    assert metrics.count == 0
