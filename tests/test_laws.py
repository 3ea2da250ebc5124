import numpy as np
import pytest

import streameval as se
from streameval.core.metric import Metric
from streameval.inputs.regression import Targets
from streameval.statistics.base import Spec, Table
from streameval.testing import check_metric
from streameval.testing.compare import leaves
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
            found = dict(leaves(accumulator.compute()))
        numbers = [
            value for path, value in found.items() if isinstance(value, float | np.ndarray) and "support" not in path
        ]
        assert numbers
        if isinstance(accumulator, se.CalibrationCurve):
            assert [len(values) for values in numbers] == [0, 0, 0]
        else:
            assert all(np.size(values) and np.isnan(values).all() for values in numbers)
    assert repr(accumulator).endswith("count=0)")


@pytest.mark.parametrize(
    "metric", [se.binary_metrics(), se.AUROC(num_classes=2, from_logits=True), se.Window(se.KS(), "1h", "1h")]
)
def test_the_laws_hold_past_pooling(metric):
    check_metric(metric, rows=80_000)


class Doubled(Targets):
    def finish(self, *values):
        return values[0], 2 * values[1]


class Totals(Table):
    def add(self, truth, pred, weight, slots):
        np.add.at(self.state, np.broadcast_to(slots, len(pred)), pred * (1 if weight is None else weight))

    def merge(self, other, source, target):
        np.add.at(self.state, target, other.state[source])

    def scale(self, factor):
        self.state *= factor


class Total(Metric):
    """A metric with a reader and a statistic of its own."""

    def __init__(self):
        self.uses(Spec(Doubled(omit=False), Totals))

    def read_out(self, totals):
        return totals.state.copy()


def test_a_new_reader_and_statistic_need_nothing_else():
    total = Total()
    for _ in range(3):
        total.update([0.0], [2.0])
    assert (total.compute(), total.step([0.0], [2.0])) == (12, 4)
    for metric in (total, se.Window(se.Grouped(total), "1h"), se.Decayed(total, "1h"), se.LastN(total, 50)):
        check_metric(metric)


def test_a_reader_whose_plain_batches_are_not_read_as_they_are_is_caught():
    class Careless(Doubled):
        def plain(self):
            return super().plain()

    class Careless2(Total):
        def __init__(self):
            self.uses(Spec(Careless(omit=False), Totals))

    with pytest.raises(AssertionError, match="One way in"):
        check_metric(Careless2())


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
