import numpy as np

import streameval as se


def merged(template, *arrays, seed=0, **columns):
    """The rows in uneven batches through three workers."""
    rng = np.random.default_rng(seed)
    workers = [template.empty() for _ in range(3)]
    cuts = np.sort(rng.integers(len(arrays[0]), size=11))
    for rows in np.split(np.arange(len(arrays[0])), cuts):
        extras = {name: column[rows] for name, column in columns.items() if column is not None}
        workers[rng.integers(3)].update(*(array[rows] for array in arrays), **extras)
    return se.merge(workers)


def merged_result(template, *arrays, **columns):
    return merged(template, *arrays, **columns).compute()


def classified(task, rows=1500, classes=5, seed=3, weighted=False):
    """Truth, probabilities, the logits behind them, predicted labels and weights."""
    from scipy.special import expit, softmax

    rng = np.random.default_rng(seed)
    if task == "multiclass":
        y = rng.choice(classes, rows, p=np.arange(1, classes + 1) / (classes * (classes + 1) / 2))
        logits = rng.normal(size=(rows, classes)) + 1.5 * np.eye(classes)[y]
        p, labels = softmax(logits, axis=1), logits.argmax(axis=1)
    else:
        y = (rng.random((rows, classes) if task == "multilabel" else rows) < 0.35).astype(int)
        logits = np.round(rng.normal(size=y.shape) + 1.5 * y - 0.8, 2)
        p, labels = expit(logits), (logits > 0).astype(int)
    return y, p, logits, labels, rng.exponential(size=rows) if weighted else None


OPTIONS = {"binary": {}, "multiclass": {"num_classes": 5}, "multilabel": {"num_labels": 5}}
