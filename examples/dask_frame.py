"""Evaluate a Dask DataFrame on a local cluster, as a whole and by country."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import streameval as se
from streameval.integrations import dask as se_dask


def partition(seed, rows=200_000):
    rng = np.random.default_rng(seed)  # stands in for dd.read_parquet
    score = rng.beta(2, 3, rows)
    country, amount = rng.choice(["de", "fr", "jp"], rows), rng.lognormal(size=rows)
    return pd.DataFrame({"label": rng.random(rows) < score, "score": score, "country": country, "amount": amount})


if __name__ == "__main__":
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster):
        frame = dd.from_map(partition, range(10), meta=partition(0, rows=1))

        total = se_dask.evaluate(frame, se.binary_metrics(), y_true="label", y_pred="score")
        print(f"{total.count:,} rows")
        print(total.compute())

        caught = se_dask.evaluate(
            frame, se.Recall(), y_true="label", y_pred="score", sample_weight="amount", by="country"
        )
        print("Recall, weighted by amount:", caught.compute(), sep="\n")
