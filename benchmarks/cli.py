"""`streameval eval` as a whole process, beside scripts that load the file: python -m benchmarks.cli [ROWS]

The command reads on several threads, so here every library gets every core. Peak memory is measured at a quarter of
ROWS and at two and a half times ROWS, which needs Linux.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.timing import Race, best_time, duration, report

NAMES = ("accuracy", "precision", "recall", "f1", "auroc", "average_precision")
OPTIONS = ("--truth", "label", "--pred", "score", "--json")
PANDAS = """
import sys, pandas
from sklearn import metrics as m
path, columns = sys.argv[1], ["label", "score"]
frame = pandas.read_csv(path, usecols=columns) if path.endswith("csv") else pandas.read_parquet(path, columns=columns)
y, p = frame["label"].to_numpy(), frame["score"].to_numpy()
flagged = p > 0.5
decided = [f(y, flagged) for f in (m.accuracy_score, m.precision_score, m.recall_score, m.f1_score)]
print(*decided, m.roc_auc_score(y, p), m.average_precision_score(y, p))
"""
POLARS = """
import sys, polars
from rapidstats import metrics as m
path = sys.argv[1]
frame = (polars.read_csv if path.endswith("csv") else polars.read_parquet)(path, columns=["label", "score"])
y, p = frame["label"], frame["score"]
c = m.confusion_matrix(y, p > 0.5)
print(c.acc, c.precision, c.tpr, c.fbeta, m.roc_auc(y, p), m.average_precision(y, p))
"""
# A child's ru_maxrss starts from its parent's, so the process reads its own peak.
PEAK = """
import atexit
from streameval.cli import main
atexit.register(lambda: print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]))
main()
"""


def write(path: Path, rows: int) -> Path:
    rng = np.random.default_rng(0)
    schema = pa.schema({"id": pa.int64(), "label": pa.int64(), "score": pa.float64()})
    with (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(path, schema) as file:
        for start in range(0, rows, 1_000_000):
            ids = np.arange(start, min(start + 1_000_000, rows))
            labels = (rng.random(len(ids)) < 0.3).astype(np.int64)
            scores = 1 / (1 + np.exp(1 - 1.5 * labels - rng.normal(size=len(ids))))
            file.write_table(pa.table([ids, labels, scores], schema=schema))
    return path


def python(*words: object) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment).stdout


def race(path: Path, peer: str, script: str) -> Race:
    def ours() -> list[float]:
        values = json.loads(python("-m", "streameval", "eval", path, *OPTIONS, "--task", "binary"))["metrics"]
        return [values[name] for name in NAMES]

    return Race(ours, {peer: lambda: list(map(float, python("-c", script, path).split()))}, tolerance=1e-4)


def peak(path: Path) -> str:
    kilobytes = int(python("-c", PEAK, "eval", path, *OPTIONS, "--task", "binary").split()[-1])
    return f"{kilobytes / 1024:.0f} MB"


def main() -> None:
    rows = int(float(sys.argv.pop(1))) if len(sys.argv) > 1 else 20_000_000
    peers = (("pandas and scikit-learn", PANDAS, 10), ("polars and rapidstats", POLARS, 2))
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: write(Path(folder, f"p.{name.lower()}"), rows) for name in ("CSV", "Parquet")}
        report(
            (f"{rows:,} rows of {name}", target, functools.partial(race, path, peer, script))
            for name, path in paths.items()
            for peer, script, target in peers
        )
        sizes = (rows // 4, rows * 5 // 2)
        print(f"\n| Peak memory | {sizes[0]:,} rows | {sizes[1]:,} rows | Target |\n| --- | --- | --- | --- |")
        for name, path in paths.items():
            print(
                f"| {name} | {' | '.join(peak(write(path, size)) for size in sizes)} | flat, under 500 MB |", flush=True
            )
    seconds, _ = best_time(lambda: python("-m", "streameval", "--help"))
    print(f"\n`streameval --help` takes {duration(seconds)}. The target is 300 ms.")


if __name__ == "__main__":
    main()
