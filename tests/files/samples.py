"""Seeded predictions, and ways to save them."""

import csv
import json

import numpy as np
from sklearn import metrics as sk

from tests.support.optional import library

pa = library("pyarrow")
parquet = library("pyarrow.parquet")
library("chardet")


def binary(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    label = rng.integers(0, 2, rows)
    return {
        "label": label,
        "score": np.round(0.3 * label + 0.7 * rng.random(rows), 4),
        "weight": rng.integers(1, 5, rows),
        "country": rng.choice(["007", "7", "Côte d'Ivoire", "NA"], rows),
        "when": np.datetime_as_string(
            np.datetime64("2024-01-01T00:00:00") + np.sort(rng.integers(0, 80 * 86400, rows))
        ),
    }


def multiclass(rows=300, seed=0):
    """The columns are not in alphabetical order."""
    rng = np.random.default_rng(seed)
    names, number = np.array(["fox", "cat", "dog"]), rng.integers(0, 3, rows)
    logits = rng.normal(size=(rows, 3)) + 1.5 * np.eye(3)[number]
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    columns = {"label": names[number], "number": number, "guess": names[scores.argmax(axis=1)], "logits": logits}
    return columns | {f"p_{name}": scores[:, i] for i, name in enumerate(names)}, scores


def binary_values(y, p, weight=None):
    decided = {"accuracy": sk.accuracy_score, "precision": sk.precision_score, "recall": sk.recall_score}
    decided |= {"f1": sk.f1_score, "mcc": sk.matthews_corrcoef, "balanced_accuracy": sk.balanced_accuracy_score}
    scored = {"auroc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
    scored |= {"log_loss": sk.log_loss, "brier": sk.brier_score_loss}
    values = {name: metric(y, p > 0.5, sample_weight=weight) for name, metric in decided.items()}
    return values | {name: metric(y, p, sample_weight=weight) for name, metric in scored.items()}


def assert_values(found, expected):
    found = found if isinstance(found, dict) else found.to_dict()
    np.testing.assert_allclose([found[name] for name in expected], list(expected.values()), rtol=1e-9)


def part(columns, rows):
    return {name: np.asarray(values)[rows] for name, values in columns.items()}


def save(path, columns):
    """In the format that the path's suffix names."""
    lists = {name: values.tolist() if isinstance(values, np.ndarray) else values for name, values in columns.items()}
    rows = list(zip(*lists.values(), strict=True))
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        parquet.write_table(pa.table(lists), path, row_group_size=150)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(dict(zip(lists, row, strict=True))) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",", lineterminator="\n").writerows(
                [lists, *rows]
            )
    return path
