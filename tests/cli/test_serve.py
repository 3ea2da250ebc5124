import http.client
import re
import subprocess
import sys
import threading
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from tests.files.samples import binary
from tests.support.optional import library

library("typer")
parser = library("prometheus_client.parser")
DATA = binary()


@pytest.fixture
def monitor(tmp_path):
    with se.Monitor(se.binary_metrics(), duration="1h", step="1m", path=tmp_path / "fraud.db") as monitor:
        yield monitor


@pytest.fixture
def port(monitor):
    from streameval.cli.server import Server

    with se.Monitor.open(monitor.path) as opened, Server(opened, "127.0.0.1", 0) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server.server_port
        server.shutdown()
        thread.join()


def get(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_both_endpoints_follow_the_database(monitor, port):
    assert "has no predictions" in get(port, "/")[1]
    ids = list(range(400))
    monitor.log_predictions(ids, DATA["score"], group=DATA["country"])
    monitor.log_labels(ids[:300], DATA["label"][:300])
    auroc = roc_auc_score(DATA["label"][:300], DATA["score"][:300])

    families = {family.name: family for family in parser.text_string_to_metric_families(get(port, "/metrics")[1])}
    values = {sample.labels["metric"]: sample.value for sample in families["streameval_value"].samples}
    assert values["auroc"] == pytest.approx(auroc)
    status, page = get(port, "/")
    assert status == 200
    assert all(text in page for text in (f"{auroc:.4f}", "75.0% of them", "ROC curve", "Côte d", "Over time"))


def test_other_paths_and_other_host_names_are_refused(port):
    assert get(port, "/fraud.db")[0] == 404
    assert get(port, "/", Host="rebound.example")[0] == 403
    assert get(port, "/", Host=f"localhost:{port}")[0] == 200


def test_the_command_listens_on_loopback_by_default(monitor):
    words = [sys.executable, "-m", "streameval", "serve", monitor.path, "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"http://127\.0\.0\.1:(\d+)/", process.stderr.readline())[1]
            assert "streameval_collection_success 1.0" in get(int(port), "/metrics")[1]
        finally:
            process.terminate()


def test_a_wrong_database_or_a_busy_port_is_one_line(cli, monitor, port, tmp_path):
    (tmp_path / "notes.txt").write_text("These are not a monitor's rows. " * 20)
    for words, cause in (
        (["gone.db"], "gone.db"),
        (["notes.txt"], "notes.txt"),
        ([monitor.path, "--port", port], "--port"),
    ):
        result = cli("serve", *words)
        (line,) = result.stderr.splitlines()
        assert result.exit_code == 2
        assert cause in line
    assert not (tmp_path / "gone.db").exists()


def test_the_page_shows_one_model_and_links_to_the_others(monitor, port):
    monitor.log_predictions(range(3), DATA["score"][:3])
    monitor.log_predictions(range(5), DATA["score"][:5], model="<b>a&b é")
    first = get(port, "/")[1]
    (link,) = re.findall(r'href="(\?[^"]*)"', first)
    second = get(port, f"/{link}")[1]
    assert "has 3 predictions" in first
    assert "has 5 predictions" in second
    assert 'href="?"' in second
    assert "<b>a" not in first + second
    assert get(port, "/?model=other")[0] == 404


def test_postgresql_is_served_without_its_password(cli, postgres):
    for name in ("fraud", "churn"):
        with se.Monitor(se.binary_metrics(), "1h", path=postgres, name=name) as monitor:
            monitor.log_predictions("a", 0.5, model=f"{name}-1")
    words = [sys.executable, "-m", "streameval", "serve", postgres, "--name", "fraud", "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", line)[1])
            page, metrics = get(port, "/")[1], get(port, "/metrics")[1]
        finally:
            process.terminate()
    refusal = cli("serve", postgres).stderr
    assert "model fraud-1" in page
    assert 'model="fraud-1"' in metrics
    assert "churn" in refusal
    assert f":{urlsplit(postgres).password}@" not in line + page + metrics + refusal
