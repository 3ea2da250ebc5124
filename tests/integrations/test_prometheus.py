import datetime
import json
import math
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest

import streameval as se
from tests.support.clock import Clock
from tests.support.optional import library, program

client = library("prometheus_client")
Collector = library("streameval.integrations.prometheus").Collector

AWKWARD = 'a"b\\c\n{d}'


def registry_of(source, **options):
    registry = client.CollectorRegistry()
    registry.register(Collector(source, **options))
    return registry


@pytest.fixture
def monitor():
    alerts = [se.Alert("accuracy", below=0.9, min_support=1, per_group=True)]
    monitor = se.Monitor(se.binary_metrics(), "1h", reference=[0.1, 0.5, 0.9], alerts=alerts)
    monitor.log_predictions(range(6), [0.1, 0.9, 0.8, 0.3, 0.5, 0.5], group=[AWKWARD, AWKWARD, "", "", 1, "2"])
    monitor.log_labels([0, 1, 2, 3, 3], [0, 1, 0, 1, 1])
    monitor.check()
    return monitor


def test_a_monitor_gives_values_support_coverage_and_counters(monitor):
    value = registry_of(monitor, labels={"model": "fraud"}).get_sample_value
    for name, labels, expected in [
        ("value", {"metric": "auroc"}, 0.75),
        ("group_value", {"metric": "auroc", "group": AWKWARD}, 1),
        ("support_rows", {}, 4),
        ("coverage_ratio", {}, 4 / 6),
        ("predictions", {"state": "waiting"}, 2),
        ("irregular_rows_total", {"kind": "repeated_labels"}, 1),
        ("alert_firing", {"alert": "accuracy < 0.9 per group", "group": ""}, 1),
    ]:
        assert value(f"streameval_{name}", {"model": "fraud", **labels}) == expected
    assert math.isnan(value("streameval_group_value", {"model": "fraud", "metric": "auroc", "group": "1"}))


def test_a_window_empties_on_an_idle_stream_and_like_names_stay_apart():
    clock = Clock()
    recall = {"classes": ["x", "y"], "average": None}
    window = se.Window(
        se.Grouped(se.MetricSet({"r@5": se.Recall(**recall), "r/5": se.Recall(**recall)})), "1h", clock=clock
    )
    window.update(["x", "y"], ["x", "x"], group=[1, "1"])
    registry = registry_of(window)
    series = [line.rsplit(b" ", 1)[0] for line in client.generate_latest(registry).splitlines() if b"value{" in line]
    assert len(set(series)) == len(series) == 8
    clock.now += 7200
    assert b"value{" not in client.generate_latest(registry)


def exported(source, family):
    (found,) = [each for each in Collector(source).collect() if each.name == f"streameval_{family}"]
    values = {frozenset(sample.labels.items()): sample.value for sample in found.samples}
    assert len(values) == len(found.samples)
    return values


def test_a_member_named_like_anothers_field_has_its_own_series():
    metrics = se.MetricSet({"best": se.BestThreshold("f1"), "best_tpr": se.Recall()})
    metrics.update([0, 1, 1], [0.1, 0.3, 0.9])
    values = {dict(labels)["metric"]: value for labels, value in exported(metrics, "value").items()}
    assert (values["best.tpr"], values["best_tpr"], values["best_fpr"]) == (1, 0.5, 0)


def test_classes_that_read_alike_have_their_own_series():
    recall = se.Recall(classes=[1, "1", "a"], average=None)
    recall.update([1, "1", "a"], [1, "a", "a"])
    values = {(dict(k)["class"], dict(k).get("class_repr")): value for k, value in exported(recall, "value").items()}
    assert values == {("1", "1"): 1, ("1", "'1'"): 0, ("a", None): 1}


DAY = datetime.date(2024, 1, 2)


@pytest.mark.parametrize(
    "keys",
    [
        ["de", 1, "1", "'1'"],
        ["-1", -1, "True", True],
        [DAY, str(DAY), b"a", "b'a'"],
        ["\udc80", "\\udc80"],
        [("de", DAY), ("de", str(DAY)), ("de", 1), ("de", "1")],
    ],
)
def test_a_new_group_leaves_the_other_series_as_they_were(keys):
    grouped, before = se.Grouped(se.MAE()), {}
    for error, key in enumerate(keys):
        grouped.update([0], [error], group=[key])
        now = exported(grouped, "group_value")
        assert len(now) == error + 1
        assert before.items() <= now.items()
        before = now


def test_a_failure_does_not_fail_the_scrape(monitor, monkeypatch):
    registry = registry_of(monitor)
    monkeypatch.setattr(monitor, "compute", lambda model: 1 / 0)
    assert registry.get_sample_value("streameval_collection_success") == 0


@pytest.mark.parametrize("options", [{"namespace": "my model"}, {"labels": {"__x": "1"}}, {"labels": {"group": "1"}}])
def test_bad_names_are_refused(options):
    with pytest.raises(se.InputError):
        Collector(se.MSE(), **options)


def test_promtool_finds_nothing(monitor):
    text = client.generate_latest(registry_of(monitor))
    done = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_a_real_prometheus_scrapes_it_and_answers_a_query(monitor, tmp_path):
    binary = program("prometheus")
    exporter, _ = client.start_http_server(0, "127.0.0.1", registry_of(monitor))
    job = {
        "job_name": "model",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}],
    }
    (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = (
        f"--config.file={tmp_path}/config.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    )
    query = urllib.parse.urlencode({"query": 'streameval_group_value{metric="auroc"} > 0.5'})
    opener, found = urllib.request.build_opener(urllib.request.ProxyHandler({})), []
    with subprocess.Popen([binary, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(240):
                time.sleep(0.25)
                try:
                    with opener.open(f"http://{address}/api/v1/query?{query}", timeout=5) as answer:
                        if found := json.load(answer)["data"]["result"]:
                            break
                except urllib.error.URLError:
                    continue
        finally:
            server.terminate()
            exporter.shutdown()
    assert [(series["metric"]["group"], series["value"][1]) for series in found] == [(AWKWARD, "1")]


@pytest.mark.parametrize(("labels", "ours"), [({}, "model"), ({"model": "fraud"}, "variant")])
def test_each_model_has_its_series_and_the_monitors_counters_come_once(labels, ours):
    alerts = [se.Alert("accuracy", below=0.9, min_support=1)]
    with se.Monitor(se.binary_metrics(), "1h", alerts=alerts) as monitor:
        monitor.log_predictions([0, 1, 1], [0.1, 0.9, 0.9])
        monitor.log_predictions([0, 1], [0.9, 0.1], model="new")
        monitor.log_labels([0, 1], [0, 1])
        monitor.check()
        registry = registry_of(monitor, labels=labels)
        samples = [sample for family in registry.collect() for sample in family.samples]
    auroc = {s.labels.get(ours): s.value for s in samples if s.labels.get("metric") == "auroc"}
    assert auroc == {None: 1, "new": 0}
    assert [s.labels.get(ours) for s in samples if "alert" in s.labels] == ["new"]
    repeats = [(s.labels, s.value) for s in samples if s.labels.get("kind") == "repeated_predictions"]
    assert repeats == [({"kind": "repeated_predictions", **labels}, 1)]
