"""Feed a monitor from two Kafka topics, so that each row counts once even if the consumer crashes.

    python kafka_consumer.py localhost:9092

"predictions" has messages such as {"id": "a", "score": 0.9, "time": 1772409600}, and "labels" {"id": "a", "label": 1}.
Offsets are committed only after logging. A crash in between has the batch delivered again, and the monitor counts a
repeated id once. A bad message stops the consumer with its batch uncommitted.

MONITOR_DATABASE is a SQLite file or a postgresql:// URL. This is tested on confluent-kafka's mock cluster, not on a
real broker.
"""

import json
import os
import sys

from confluent_kafka import Consumer, KafkaException

import streameval as se

SETTINGS = {"group.id": "monitor", "enable.auto.commit": False, "auto.offset.reset": "earliest"}


def open_monitor() -> se.Monitor:
    path = os.getenv("MONITOR_DATABASE", "consumer.db")
    # With fsync, rows whose offsets are committed also survive a loss of power.
    return se.Monitor(se.binary_metrics(), duration="1h", step="1m", label_wait="45m", path=path, fsync=True)


def log_batch(consumer: Consumer, monitor: se.Monitor) -> None:
    rows: dict[str | None, list[dict[str, object]]] = {}
    for message in consumer.consume(1000, timeout=0.5):
        if message.error():
            raise KafkaException(message.error())
        rows.setdefault(message.topic(), []).append(json.loads(message.value() or ""))
    # Not buffered(): the rows must be in the database before their offsets are committed.
    if predictions := rows.get("predictions"):
        ids, scores, times = ([row[name] for row in predictions] for name in ("id", "score", "time"))
        monitor.log_predictions(ids, scores, time=times)
    if labels := rows.get("labels"):
        monitor.log_labels([row["id"] for row in labels], [row["label"] for row in labels])
    if rows:
        consumer.commit(asynchronous=False)


def main(brokers: str) -> None:
    consumer = Consumer({"bootstrap.servers": brokers, **SETTINGS})
    consumer.subscribe(["predictions", "labels"])
    try:
        with open_monitor() as monitor:
            while True:
                log_batch(consumer, monitor)
    finally:
        consumer.close()


if __name__ == "__main__":
    main(sys.argv[1])
