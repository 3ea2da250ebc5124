"""What only a process of its own can show."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from tests.files.samples import binary, pa, parquet, save
from tests.support.optional import library

library("typer")
COLUMNS = ["--truth", "label", "--pred", "score", "--json"]


def command(*words, before="", after="None", **options):
    code = f"import atexit, sys\n{before}\natexit.register(lambda: print({after}))\n"
    code += "from streameval.cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, text=True, **options)


def imported(*words):
    return set(command(*words, after="*sys.modules", check=True).stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert imported("eval", "--help") & {"typer", "pyarrow", "numba", "rich", "jinja2"} == {"typer"}


def test_eval_imports_neither_pandas_nor_scipy(tmp_path):
    path = save(tmp_path / "p.parquet", binary())
    assert imported("eval", path, *COLUMNS, "--by", "country") & {"pyarrow", "pandas", "scipy"} == {"pyarrow"}


def test_without_the_extra_the_command_says_how_to_get_it():
    result = command("--help", before="sys.modules['pyarrow'] = None")
    assert result.returncode == 2
    assert result.stderr.endswith('needs pyarrow. In a clone of streameval, run: pip install ".[cli]"\n')


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_goes_to_the_terminal_and_json_to_the_pipe(tmp_path):
    screen, terminal = os.openpty()
    words = [sys.executable, "-m", "streameval", "eval", save(tmp_path / "p.csv", binary()), *COLUMNS]
    shown = b""
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while chunk := os.read(screen, 4096):
                shown += chunk
        assert json.load(process.stdout)["count"] == 400
    os.close(screen)
    assert b"400 rows" in shown


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_memory_does_not_grow_with_the_file(tmp_path, suffix):
    rng = np.random.default_rng(0)
    table = pa.table({"label": rng.integers(0, 2, 2_000_000), "score": rng.random(2_000_000)})
    path, peaks = tmp_path / f"p.{suffix}", []
    for repeats in (1, 5):
        writer = parquet.ParquetWriter if suffix == "parquet" else library("pyarrow.csv").CSVWriter
        with writer(path, table.schema) as file:
            for _ in range(repeats):
                file.write_table(table)
        peak = "open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]"
        peaks.append(int(command("eval", path, *COLUMNS, after=peak, check=True).stdout.split()[-1]) / 1024)
    path.unlink()
    assert peaks[1] < min(peaks[0] + 60, 500)  # holding the extra rows would take 128 MB


@pytest.mark.parametrize(("limit", "status"), [("auroc>0.5", 0), ("auroc>1", 1)])
def test_a_closed_pipe_leaves_the_status_to_the_limits(tmp_path, limit, status):
    reading, writing = os.pipe()
    os.close(reading)
    words = ["eval", save(tmp_path / "p.csv", binary()), *COLUMNS[:-1], "--require", limit]
    result = subprocess.run([sys.executable, "-m", "streameval", *words], stdout=writing, stderr=writing)
    os.close(writing)
    assert result.returncode == status
