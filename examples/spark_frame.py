"""Evaluate a Spark DataFrame in a local session, as a whole and by country. It needs Java."""

import os
import sys

from pyspark.sql import SparkSession

import streameval as se
from streameval.integrations import spark as se_spark

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # the workers need streameval too

builder = (
    SparkSession.builder.master("local[2]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.ui.showConsoleProgress", "false")
)
with builder.getOrCreate() as spark:
    frame = (  # stands in for spark.read.parquet
        spark.range(500_000, numPartitions=2)
        .selectExpr("rand(1) as score", "exp(randn(2)) as amount", "array('de', 'fr', 'jp')[id % 3] as country")
        .selectExpr("*", "rand(100) < score as label")
    )

    total = se_spark.evaluate(frame, se.binary_metrics(), y_true="label", y_pred="score")
    print(f"{total.count:,} rows")
    print(total.compute())

    caught = se_spark.evaluate(frame, se.Recall(), y_true="label", y_pred="score", sample_weight="amount", by="country")
    print("Recall, weighted by amount:", caught.compute(), sep="\n")
