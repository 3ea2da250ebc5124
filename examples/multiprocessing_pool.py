"""Evaluate shards in a pool of processes. Accumulators pickle, so a worker simply returns one."""

import multiprocessing

import numpy as np

import streameval as se


def evaluate_shard(shard):
    rng = np.random.default_rng(shard)  # stands in for reading the shard's file
    metrics = se.binary_metrics()
    for _ in range(10):
        scores = rng.beta(2, 3, 50_000)
        metrics.update(rng.random(len(scores)) < scores, scores)
    return metrics


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        total = se.merge(pool.imap(evaluate_shard, range(8)))
    print(f"{total.count:,} rows")
    print(total.compute())
    print("The exact AUROC lies in", total["auroc"].bounds())
