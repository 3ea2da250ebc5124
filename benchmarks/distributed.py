"""AUROC on two gloo ranks and on Spark: `[ROWS=10000000] python -m benchmarks.distributed [WORD...]`."""

import contextlib
import multiprocessing
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import streameval as se
from benchmarks.timing import Race, Work, batches, report
from tests.support import families

ROWS = int(os.environ.get("ROWS", 10_000_000))
RANKS = 2


def join(rank: int, meeting: str) -> dict[str, Work]:
    """Fill both libraries' metrics with this rank's rows. What is timed is the sync and the compute."""
    import torch
    from torchmetrics.classification import BinaryAUROC

    from streameval.integrations.torch import all_merge

    torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=RANKS)
    y, p = families.calibrated(np.random.default_rng(rank), ROWS // RANKS)
    ours, theirs = se.AUROC(), BinaryAUROC(compute_with_cache=False)  # else only its first compute would work
    for truth, scores in batches(65_536, y.astype(np.int64), p.astype(np.float32), convert=torch.from_numpy):
        ours.update(truth, scores)
        theirs.update(scores, truth)
    return {"streameval": lambda: all_merge(ours).compute(), "torchmetrics": theirs.compute}


def follow(meeting: str, orders: Any) -> None:
    """Rank 1, which does what rank 0 is timing."""
    works = join(1, meeting)
    for name in iter(orders.recv, None):
        works[name]()
        orders.send("done")


def ranks(cleanup: contextlib.ExitStack) -> Race:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    meeting = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "store").as_uri()
    orders, theirs = multiprocessing.Pipe()
    other = multiprocessing.get_context("spawn").Process(target=follow, args=(meeting, theirs), daemon=True)
    other.start()
    works = join(0, meeting)
    cleanup.callback(sys.modules["torch"].distributed.destroy_process_group)
    cleanup.callback(other.join, 30)
    cleanup.callback(orders.send, None)

    def on_both(name: str) -> Any:
        orders.send(name)
        result = works[name]()
        orders.recv()
        return result

    return Race(partial(on_both, "streameval"), {"torchmetrics": partial(on_both, "torchmetrics")})


def spark(cleanup: contextlib.ExitStack) -> Race:
    from pyspark.ml.evaluation import BinaryClassificationEvaluator
    from pyspark.sql import SparkSession

    from streameval.integrations.spark import evaluate

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    session = cleanup.enter_context(
        SparkSession.builder.master("local[2]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.memory", "3g")  # so that MLlib's sort has room
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .getOrCreate()
    )
    rows = session.range(ROWS, numPartitions=4).selectExpr("rand(1) as score")
    frame = rows.selectExpr("score", "double(rand(100) < score) as label").cache()
    frame.count()
    mllib = BinaryClassificationEvaluator(rawPredictionCol="score", labelCol="label")
    return Race(
        lambda: evaluate(frame, se.AUROC(), y_true="label", y_pred="score").compute(),
        {"MLlib": lambda: mllib.evaluate(frame)},
    )


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        report(
            [
                (f"AUROC sync and compute, {RANKS} gloo ranks of {ROWS // RANKS:,} rows", 50, partial(ranks, stack)),
                (f"AUROC on Spark local[2], {ROWS:,} cached rows", 3, partial(spark, stack)),
            ]
        )
