"""The examples that run until they are stopped: under uvicorn's workers, and on confluent-kafka's mock cluster."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from tests.support.optional import library

ROOT = Path(__file__).parents[2]
CONSUMER = """
import os, signal, sys
import kafka_consumer as example

class Dying(example.Consumer):
    def commit(self, **options):
        os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[2] == "dies":
    example.Consumer = Dying
example.SETTINGS |= {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300}
example.main(sys.argv[1])
"""


@contextlib.contextmanager
def running(folder, *arguments):
    paths = os.pathsep.join([str(ROOT), str(ROOT / "examples")])
    environment = os.environ | {"MONITOR_DATABASE": str(folder / "monitor.db"), "PYTHONPATH": paths}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)
        print((folder / "log").read_text()[-3000:])


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_services_workers_share_one_report_and_lose_nothing_when_stopped(tmp_path):
    library("fastapi"), library("uvicorn")
    opener, log = urllib.request.build_opener(urllib.request.ProxyHandler({})), tmp_path / "log"

    def call(route, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url + route, data, {"Content-Type": "application/json"})
        with opener.open(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def predict(amounts):
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda amount: call("/predict", {"amount": amount}), amounts))

    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    command = "-m uvicorn fastapi_service:app --host 127.0.0.1 --port 0 --workers 2 --timeout-worker-healthcheck 60"
    with running(tmp_path, *command.split()) as server:
        wait_for(lambda: log.read_text().count("startup complete") == 2, server)
        url = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
        assert call("/report")["auroc"] is None
        answers = predict(rng.exponential(50 + 100 * y).tolist())
        for _ in range(2):
            call("/labels", {answer["id"]: int(label) for answer, label in zip(answers, y, strict=True)})
        wait_for(lambda: call("/report")["labelled"] == 200, server)
        assert call("/report")["auroc"] == pytest.approx(roc_auc_score(y, [answer["score"] for answer in answers]))
        predict(range(50))
    with se.Monitor.open(tmp_path / "monitor.db") as monitor:
        assert (monitor.compute().predictions, monitor.compute().labelled) == (250, 200)


def test_each_row_counts_once_when_the_consumer_dies_between_logging_and_committing(tmp_path):
    kafka, rng = library("confluent_kafka"), np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    scores = np.round(0.7 * rng.random(len(y)) + 0.3 * y, 3)
    producer = kafka.Producer({"test.mock.num.brokers": 1})
    for id, (label, score) in enumerate(zip(y.tolist(), scores.tolist(), strict=True)):
        producer.produce("predictions", json.dumps({"id": id, "score": score, "time": time.time()}), partition=0)
        producer.produce("labels", json.dumps({"id": id, "label": label}), partition=0)
    assert producer.flush(30) == 0
    (broker,) = producer.list_topics(timeout=30).brokers.values()
    address = f"{broker.host}:{broker.port}"

    with running(tmp_path, "-c", CONSUMER, address, "dies") as consumer:
        assert consumer.wait(120) == -signal.SIGKILL
    partitions = [kafka.TopicPartition(topic, 0) for topic in ("predictions", "labels")]
    with (
        contextlib.closing(kafka.Consumer({"bootstrap.servers": address, "group.id": "monitor"})) as watcher,
        running(tmp_path, "-c", CONSUMER, address, "lives") as consumer,
    ):
        wait_for(lambda: all(found.offset == len(y) for found in watcher.committed(partitions, 30)), consumer)
    with se.Monitor.open(tmp_path / "monitor.db") as monitor:
        report = monitor.compute()
    assert report.predictions == report.labelled == len(y)
    assert report.repeated > 0
    assert report.metrics["auroc"] == pytest.approx(roc_auc_score(y, scores))
