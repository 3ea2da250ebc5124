import numpy as np
import pytest
from scipy import stats

import streameval as se
from tests.support.clock import Clock


def rows(rng, auc, n):
    y = rng.random(n) < 0.2
    return y, rng.normal(size=n) + y * np.sqrt(2) * stats.norm.ppf(auc)


class Service:
    def __init__(self, *alerts, metric=se.AUROC, step="1m", label_wait="5m", **options):
        self.clock, self.rng, self.next, self.events = Clock(), np.random.default_rng(0), 0, []
        self.options = {"clock": self.clock, "alerts": alerts, "on_alert": self.events.append, **options}
        self.arguments = metric(), "10m", step, label_wait
        self.restart()

    def restart(self):
        self.monitor = se.Monitor(*self.arguments, **self.options)

    def run(self, minutes, auc, n=100, seconds=60, shift=0, labelled=1, group=None):
        for _ in range(minutes):
            self.clock.now += seconds
            (y, scores), ids = rows(self.rng, auc, n), np.arange(self.next, self.next + n)
            self.next += n
            self.monitor.log_predictions(ids, scores + shift, group=group)
            known = y if labelled == "positives" else self.rng.random(n) < labelled
            self.monitor.log_labels(ids[known], y[known])
            self.monitor.check()
        return [event.firing for event in self.events]


def test_a_steady_stream_at_the_very_limit_raises_at_most_one_false_alarm_in_a_thousand_checks():
    service = Service(se.Alert("auroc", below=0.95), step="10m")
    assert sum(service.run(3000, 0.95, n=300, seconds=600)) <= 3


def test_a_fall_is_caught_within_one_window_and_recovery_is_announced():
    service = Service(se.Alert("auroc", below=0.9))
    assert service.run(20, 0.95) == []
    assert service.run(10, 0.80) == [True]
    assert service.events[0].interval.high < 0.9
    assert service.monitor.firing() == [("auroc < 0.9", None)]
    assert service.run(20, 0.80) == [True]
    assert service.run(15, 0.95) == [True, False]


def test_a_rule_waits_for_its_support_and_its_hold():
    service = Service(se.Alert("auroc", below=0.9, min_support=500, hold="3m"))
    assert service.run(7, 0.5) == []
    assert service.run(1, 0.5) == [True]


def test_each_change_is_announced_once_across_restarts_and_replicas(tmp_path):
    service = Service(se.Alert("auroc", below=0.9, hold="2m"), path=tmp_path / "db")
    replica = service.monitor
    for auc in [0.6] * 8 + [0.999] * 14:
        service.restart()
        service.run(1, auc)
        replica.check()
    assert [event.firing for event in service.events] == [True, False]


def test_a_failing_callback_breaks_nothing(caplog):
    def callback(event):
        calls.append(event.name)
        raise RuntimeError("the pager is down")

    calls = []
    service = Service(se.Alert("auroc", below=0.9), se.Alert("auroc", below=0.8), on_alert=callback)
    service.run(5, 0.5)
    assert calls == ["auroc < 0.9", "auroc < 0.8"]
    assert "the pager is down" in caplog.text


def test_a_group_fires_alone_and_recovers_when_it_is_gone():
    service = Service(se.Alert("auroc", below=0.9, per_group=True))
    service.run(3, 0.99, group="de")
    service.run(3, 0.5, group=["fr"] * 100)
    assert [(event.group, event.firing) for event in service.events] == [("fr", True)]
    assert service.run(20, 0.99, group="de") == [True, False]


def test_labels_that_come_first_do_not_page_anyone():
    options = {"metric": lambda: se.Accuracy(from_logits=True, threshold=0.9), "default_label": 0}
    hasty = Service(se.Alert("accuracy", below=0.6, window="current"), label_wait="30m", **options)
    assert hasty.run(60, 0.9, labelled="positives") == [True]
    assert (
        Service(se.Alert("accuracy", below=0.6), label_wait="30m", **options).run(60, 0.9, labelled="positives") == []
    )


def test_coverage_and_drift_have_alerts():
    reference = rows(np.random.default_rng(1), 0.9, 5000)[1]
    alerts = se.Alert("coverage", below=0.8), se.Alert("psi", above=0.1), se.Alert("drift_ks", above=0.05)
    service = Service(*alerts, reference=reference)
    assert service.run(30, 0.9) == []
    service.run(10, 0.9, shift=1)
    assert {event.name for event in service.events} == {"psi > 0.1", "drift_ks > 0.05"}
    service.run(15, 0.9, shift=1, labelled=0)
    assert service.events[-1].name == "coverage < 0.8"


@pytest.mark.parametrize(
    ("alert", "message"), [(se.Alert("auc", below=0.9), "one of auroc"), (se.Alert("psi", above=1), "reference=")]
)
def test_a_rule_that_could_never_fire_is_refused(alert, message):
    with pytest.raises(se.InputError, match=message):
        se.Monitor(se.AUROC(), "1h", alerts=[alert])
