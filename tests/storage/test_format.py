import io
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import time
import tracemalloc
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from streameval.errors import quietly
from streameval.storage import container
from streameval.testing.samples import sample_for
from tests.support.catalogue import CLASSES
from tests.support.optional import library

FIXTURES = Path(__file__).parent / "version_1"


def filled(accumulator):
    return sample_for(accumulator, (), {}, np.random.default_rng(0))[:60].feed(accumulator)


def rewritten(data, change):
    """With a changed header and right checksums."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        header, arrays = json.loads(archive.read("header.json")), bytearray(archive.read("arrays.bin"))
    change(header, arrays)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        archive.writestr("arrays.bin", bytes(arrays))
    return buffer.getvalue()


SAMPLES = [
    lambda: se.binary_metrics(max_bins=16),
    lambda: se.Window(se.Grouped(se.MetricSet([se.R2(), se.Pearson(), se.MaxError()])), "1h", "30m"),
    lambda: se.LastN(se.Grouped(se.multiclass_metrics(3)), 20),
    lambda: se.Decayed(se.MetricSet([se.F1(num_labels=2), se.CalibrationError(num_labels=2)]), "1h"),
]


@pytest.mark.parametrize("make", SAMPLES)
def test_flipped_and_cut_bytes_are_refused_or_change_nothing(make):
    data, rng, refused = filled(make()).to_bytes(), random.Random(0), 0
    tracemalloc.start()
    for _ in range(600):
        damaged = bytearray(data)
        place = rng.choice([rng.randrange(len(data)), rng.randrange(60), len(data) - 1 - rng.randrange(150)])
        if rng.random() < 0.7:
            damaged[place] ^= 1 << rng.randrange(8)
        else:
            del damaged[place : rng.choice([None, place + 1, place + 8])]
        try:
            assert se.from_bytes(bytes(damaged)).to_bytes() == data
        except se.FormatError:
            refused += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refused > 300
    assert peak < 50e6


def places(tree):
    for key in range(len(tree)) if isinstance(tree, list) else tree:
        yield tree, key
        if isinstance(tree[key], list | dict):
            yield from places(tree[key])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("make", SAMPLES)
def test_a_state_that_is_wrong_behind_its_checksum_is_refused_or_usable(make):
    accumulator, rng = filled(make()), random.Random(1)
    sample = sample_for(accumulator, (), {}, np.random.default_rng(0))[:30]

    def change(header, arrays):
        if rng.random() < 0.4:
            np.frombuffer(arrays, count=len(arrays) // 8)[rng.randrange(len(arrays) // 8)] = rng.choice(
                [-1, np.nan, np.inf, 0]
            )
        else:
            tree, key = rng.choice(list(places(header["state"])))
            tree[key] = rng.choice([None, -1, 0, 1, 3, 2**70, 0.5, "x", [], {}, [[]]])

    refused = 0
    for _ in range(400):
        try:
            loaded = se.from_bytes(rewritten(accumulator.to_bytes(), change))
        except se.FormatError:
            refused += 1
        else:
            with quietly():
                sample.feed(loaded).compute()
    assert refused > 100


def test_each_kind_of_bad_file_says_which_it_is(tmp_path):
    data = filled(se.MSE()).to_bytes()
    flipped = data.replace(b'"omitted":0', b'"omitted":1')
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", b" " * 10**7)
    cases = {
        "truncated": data[:-30],
        "damaged": flipped,
        "oversized": bomb.getvalue(),
        "newer release": rewritten(data, lambda header, _: header.update(version=3)),
        "not a streameval state": pickle.dumps({}),
    }
    for message, content in cases.items():
        (tmp_path / "state").write_bytes(content)
        with pytest.raises(se.FormatError, match=message):
            se.load(tmp_path / "state")
    os.truncate(tmp_path / "state", container.MAX_BYTES + 1)
    with pytest.raises(se.FormatError, match="oversized"):
        se.load(tmp_path / "state")


def test_a_name_in_a_file_is_never_imported():
    data = rewritten(se.MSE().to_bytes(), lambda header, _: header["accumulator"].update({"class": "this.Metric"}))
    with pytest.raises(se.FormatError, match=r"'this.Metric', which is not defined here"):
        se.from_bytes(data)
    assert "this" not in sys.modules

    class Moved(se.MSE):
        pass

    se.register(Moved, "this.Metric")
    assert type(se.from_bytes(data)) is Moved


def test_a_state_dict_with_other_options_is_refused_whole():
    f1 = filled(se.F1())
    with pytest.raises(ValueError, match="threshold"):
        f1.load_state_dict(se.F1(threshold=0.1).state_dict())
    assert f1.count == 60


def test_a_state_dict_survives_a_torch_checkpoint(tmp_path):
    torch, metrics, loaded = library("torch"), filled(se.binary_metrics()), se.binary_metrics()
    torch.save({"metrics": metrics.state_dict(), "empty": loaded.state_dict()}, tmp_path / "checkpoint")
    view = loaded["auroc"]
    loaded.load_state_dict(torch.load(tmp_path / "checkpoint", weights_only=True)["metrics"])
    assert loaded.compute() == metrics.compute()
    assert view.count == 60


def test_mse_saves_as_1_kb_at_most():
    assert len(filled(se.MSE()).to_bytes()) <= 1000


SAVER = """
import sys, numpy as np, streameval as se
auc = se.AUROC(exact=True)
auc.update(np.arange(200_000) % 2, np.arange(200_000.0))
while True:
    auc.save(sys.argv[1])
    print(flush=True)
"""


@pytest.mark.parametrize("delay", [0.001, 0.013, 0.029, 0.05])
def test_a_process_killed_while_saving_leaves_a_whole_file(tmp_path, delay):
    with subprocess.Popen([sys.executable, "-c", SAVER, tmp_path / "state"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(delay)
        process.send_signal(signal.SIGKILL)
    assert se.load(tmp_path / "state").count == 200_000


def test_a_failed_save_keeps_the_old_file_and_a_good_one_its_permissions(tmp_path, monkeypatch):
    path = tmp_path / "state"
    se.MSE().save(path)
    path.chmod(0o600)
    filled(se.MSE()).save(path)
    assert path.stat().st_mode & 0o777 == 0o600

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        se.MSE().save(path)
    assert (se.load(path).count, list(tmp_path.iterdir())) == (60, [path])


EXPECTED = json.loads((FIXTURES / "expected.json").read_text()) if FIXTURES.exists() else {}


@pytest.mark.parametrize("name", EXPECTED)
def test_version_1_states_open_with_the_values_they_were_saved_with(name):
    loaded = se.load(FIXTURES / f"{name}.state")
    with quietly():
        assert loaded.to_dict() == pytest.approx(EXPECTED[name]["values"], rel=1e-9, nan_ok=True)
    assert loaded.count == EXPECTED[name]["count"]


def test_every_accumulator_has_a_saved_fixture():
    assert set(CLASSES) <= set(EXPECTED)


def test_labels_that_the_format_cannot_hold_still_pickle():
    accuracy = se.Accuracy(classes=[Decimal("0.1"), frozenset("a")])
    accuracy.update([frozenset("a")], [[0.2, 0.8]])
    assert pickle.loads(pickle.dumps(accuracy)).merge(accuracy).count == 2
    with pytest.raises(se.FormatError, match="Cannot save Decimal"):
        accuracy.to_bytes()


@pytest.mark.parametrize(
    ("small", "option", "size"),
    [
        (se.ConfusionMatrix(num_classes=3), "num_classes", 20_000),
        (se.AUROC(num_classes=3), "num_classes", 4_000_000),
        (se.F1(num_labels=3), "num_labels", 4_000_000),
        (se.Pearson(num_outputs=3), "num_outputs", 16_000_000),
    ],
)
@pytest.mark.parametrize("wrap", [lambda metric: metric, se.Grouped, lambda metric: se.Window(metric, "1h")])
def test_a_small_state_cannot_ask_for_much_memory(small, option, size, wrap):
    def change(header, arrays):
        options = header["accumulator"]["options"]
        (options["metrics"]["options"] if "metrics" in options else options)[option] = size

    data = rewritten(filled(wrap(small.empty())).to_bytes(), change)
    tracemalloc.start()
    with pytest.raises(se.FormatError):
        se.from_bytes(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_last_rows_with_stray_keys_are_refused():
    def change(header, arrays):
        header["state"][0][0][4] = ["stray"]

    with pytest.raises(se.FormatError):
        se.from_bytes(rewritten(filled(se.LastN(se.MSE(), 9)).to_bytes(), change))
