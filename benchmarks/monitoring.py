"""Windows, groups and the monitor against their peers: `python -m benchmarks.monitoring`."""

import itertools
import sqlite3
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars_ds
from river import metrics as river
from river import utils
from sklearn import metrics as sk

import streameval as se
from benchmarks.timing import Race, batches, report
from tests.support import families

FOLDER = tempfile.TemporaryDirectory()
_names = itertools.count()


def rows(count: int) -> tuple[Any, Any]:
    y, p = families.calibrated(np.random.default_rng(7), count)
    return y.astype(np.int64), p


def new_path() -> Path:
    return Path(FOLDER.name) / f"{next(_names)}.db"


def window() -> Race:
    y, p = rows(200_000)
    parts, pairs = (
        batches(1000, y, p, np.arange(len(y)) * 3600 / 50_000),
        list(zip(y.tolist(), p.tolist(), strict=True)),
    )

    def ours() -> None:
        metric = se.Window(se.AUROC(), "1h", "1m")
        for number, (truth, scores, times) in enumerate(parts, 1):
            metric.update(truth, scores, time=times)
            if number % 10 == 0:
                metric.compute()

    def theirs() -> None:
        metric = utils.Rolling(river.ROCAUC, window_size=50_000)
        for number, (truth, score) in enumerate(pairs, 1):
            metric.update(truth, score)
            if number % 10_000 == 0:
                metric.get()

    return Race(ours, {"river": theirs}, None)


def one_row() -> Race:
    pairs = list(zip(*(column.tolist() for column in rows(100_000)), strict=True))

    def ours() -> Any:
        metrics = se.binary_metrics()
        for truth, score in pairs:
            metrics.update(truth, score)
        return list(metrics.compute().values())[:5]

    def theirs() -> Any:
        counted = river.Accuracy() + river.Precision() + river.Recall() + river.F1()
        roc, pr = river.ROCAUC(), river.RollingPRAUC()
        for truth, score in pairs:
            counted.update(truth, score > 0.5)
            roc.update(truth, score)
            pr.update(truth, score)
        return [*counted.get(), roc.get(), pr.get()][:5]

    return Race(ours, {"river": theirs}, 2e-2)


def groups() -> Race:
    (y, p), keys = rows(2_000_000), np.random.default_rng(8).integers(1000, size=2_000_000)
    parts, frame = batches(10_000, y, p, keys), pl.DataFrame({"y": y, "p": p, "key": keys})

    def ours() -> Any:
        metric = se.Grouped(se.AUROC())
        for truth, scores, group in parts:
            metric.update(truth, scores, group=group)
        return metric.compute()

    return Race(
        ours, {"polars-ds": lambda: frame.group_by("key").agg(polars_ds.query_roc_auc("y", "p")).sort("key")[:, 1]}
    )


def bare_sqlite() -> sqlite3.Connection:
    """With the monitor's journal and durability."""
    connection = sqlite3.connect(new_path())
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
        "CREATE TABLE rows (id TEXT PRIMARY KEY, time REAL, score REAL, label INTEGER)"
    )
    return connection


def on_disk() -> Race:
    parts = batches(1000, np.char.add("id-", np.arange(200_000).astype(str)), *rows(200_000), convert=np.ndarray.tolist)

    def ours() -> None:
        with se.Monitor(se.binary_metrics(), "1h", "1m", "45m", path=new_path()) as monitor:
            for ids, truth, scores in parts:
                monitor.log_predictions(ids, scores)
                monitor.log_labels(ids, truth)

    def theirs() -> None:
        connection = bare_sqlite()
        for ids, truth, scores in parts:
            with connection:
                new = zip(ids, itertools.repeat(time.time()), scores, strict=False)
                connection.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?, ?, NULL)", new)
            with connection:
                connection.executemany("UPDATE rows SET label = ? WHERE id = ?", zip(truth, ids, strict=True))
        connection.close()

    return Race(ours, {"bare SQLite": theirs}, None)


def one_prediction() -> Race:
    pairs = [(f"id-{i}", score) for i, score in enumerate(rows(10_000)[1].tolist())]

    def ours() -> None:
        with se.Monitor(se.binary_metrics(), "1h", "1m", "45m", path=new_path()) as monitor:
            for id_, score in pairs:
                monitor.log_predictions(id_, score)

    def theirs() -> None:
        connection = bare_sqlite()
        for id_, score in pairs:
            connection.execute("INSERT INTO rows VALUES (?, ?, ?, NULL)", (id_, time.time(), score))
            connection.commit()
        connection.close()

    return Race(ours, {"bare SQLite": theirs}, None)


def one_more_batch() -> Race:
    (y, p), now, numbers = rows(1_000_000), 1.7e9 + 39, itertools.count(1_000_000, 1000)
    monitor = se.Monitor(se.binary_metrics(), "1h", "1m", "2h", path=new_path(), clock=lambda: now)
    for ids, truth, scores in batches(10_000, np.arange(len(y)), y, p):
        monitor.log_predictions(ids, scores, time=now - 3599 * (1 - ids / len(y)))
        monitor.log_labels(ids, truth)
    monitor.compute()

    def ours() -> Any:  # the time includes logging the batch
        ids = next(numbers) + np.arange(1000)
        monitor.log_predictions(ids, p[ids % len(y)])
        monitor.log_labels(ids, y[ids % len(y)])
        return monitor.compute().metrics

    def theirs() -> Any:
        counted = sk.accuracy_score(y, p > 0.5), *sk.precision_recall_fscore_support(y, p > 0.5, average="binary")[:3]
        return [*counted, sk.roc_auc_score(y, p), sk.average_precision_score(y, p)]

    return Race(ours, {"scikit-learn": theirs}, 5e-3)


RACES = [
    ("AUROC over 60 panes holding 50,000 rows, read every 10,000", 10, window),
    ("Six binary metrics, one row at a time", 3, one_row),
    ("AUROC in 1,000 groups, 2M rows in batches of 10,000", 2, groups),
    ("Monitor on disk, 200,000 predictions and labels in batches of 1,000", 0.6, on_disk),
    ("Monitor on disk, 10,000 predictions one at a time", 0.5, one_prediction),
    ("One more batch and a report, on a window of 1M rows", 10, one_more_batch),
]

if __name__ == "__main__":
    report(RACES)
