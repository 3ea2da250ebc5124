import os
import pickle
import subprocess
import sys

import pytest
from sklearn import metrics as sk

import streameval as se
from tests.integrations import ranks
from tests.support.optional import library

torch, pl = library("torch"), library("lightning.pytorch")
cases = library("tests.integrations.lightning_cases")
MetricsCallback, DataLoader = cases.MetricsCallback, torch.utils.data.DataLoader
metrics, model, rows, trainer = cases.metrics, cases.model, cases.rows, cases.trainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:::pytorch_lightning")


def expected(y, logits, name, weight=None):
    probabilities = logits.detach().double().softmax(dim=1)
    return {
        name.format("accuracy"): sk.accuracy_score(y, probabilities.argmax(dim=1), sample_weight=weight),
        name.format("log_loss"): sk.log_loss(y, probabilities, labels=[0, 1, 2], sample_weight=weight),
    }


def on_all(net, dataset, name, weight=None):
    x, y = dataset.tensors
    return expected(y, net(x), name, weight)


def trained(batches, epoch):
    _, y, logits = zip(*(batch for batch in batches if batch[0] == epoch), strict=True)
    return expected(torch.cat(y), torch.cat(logits), "train_{}")


def logged(fitted):
    return pytest.approx({name: value.item() for name, value in fitted.callback_metrics.items()}, rel=1e-6)


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_each_stage_logs_its_own_epoch(tmp_path, package):
    library(package)
    net, callback = model(package, rate=0.3), MetricsCallback(metrics(), stages=["train", "val", "test"])
    callback = pickle.loads(pickle.dumps(callback))  # as ddp_spawn does
    fitted = trainer(tmp_path, callback, package=package, max_epochs=2, val_check_interval=0.5)
    fitted.fit(net, DataLoader(rows(46), 8), DataLoader(rows(21, 1), 8))
    assert logged(fitted) == trained(net.trained_on, 1) | on_all(net, rows(21, 1), "val_{}")
    (tested,) = fitted.test(net, DataLoader(rows(30, 2), 8), verbose=False)
    assert tested == pytest.approx(on_all(net, rows(30, 2), "test_{}"), rel=1e-6)
    assert {stage: total.count for stage, total in callback.totals.items()} == {"train": 46, "val": 21, "test": 30}


def test_the_sanity_check_is_not_logged_but_finds_a_wrong_step(tmp_path):
    callback = MetricsCallback(metrics())
    trainer(tmp_path, callback, check_val_every_n_epoch=2).fit(model(), DataLoader(rows(8)), DataLoader(rows(8)))
    assert callback.totals == {}
    net = model(returned=lambda outputs, x: outputs["loss"])
    with pytest.raises(se.InputError, match="validation_step must return a dict with 'y_true' and 'y_pred'"):
        trainer(tmp_path, callback).fit(net, DataLoader(rows(8)), DataLoader(rows(8)))
    assert net.trained_on == []


def test_several_loaders_are_kept_apart(tmp_path):
    net, fitted = model(), trainer(tmp_path, MetricsCallback(metrics()))
    fitted.validate(net, {"near": DataLoader(rows(9), 4), "far": DataLoader(rows(14, 1), 4)}, verbose=False)
    first, second = on_all(net, rows(9), "val_{}/dataloader_idx_0"), on_all(net, rows(14, 1), "val_{}/dataloader_idx_1")
    assert logged(fitted) == first | second


def test_a_checkpoint_can_monitor_a_metric(tmp_path):
    best = pl.callbacks.ModelCheckpoint(tmp_path, monitor="val_log_loss", save_top_k=-1)
    fitted = trainer(tmp_path, MetricsCallback(metrics()), best, max_epochs=3, enable_checkpointing=True)
    fitted.fit(model(rate=0.5), DataLoader(rows(40), 8), DataLoader(rows(21, 1), 8))
    assert len(best.best_k_models) == 3
    for path, score in best.best_k_models.items():
        net = model()
        net.load_state_dict(torch.load(path, weights_only=True)["state_dict"])
        assert score.item() == pytest.approx(on_all(net, rows(21, 1), "{}")["log_loss"], rel=1e-6)


@pytest.mark.parametrize(("step", "epochs"), [(3, 1), (3, 2), (5, 2)])
def test_a_resumed_run_continues_its_epoch(tmp_path, step, epochs):
    def fit(net, *more, start=None, **options):
        fitted = trainer(tmp_path, MetricsCallback(metrics(), stages="train"), *more, max_epochs=epochs, **options)
        fitted.fit(net, DataLoader(rows(40), 8), ckpt_path=start)
        return fitted

    before, after = model(rate=0.3), model(rate=0.3)
    saver = pl.callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    fit(before, saver, enable_checkpointing=True)
    resumed = fit(after, start=tmp_path / f"step={step}.ckpt")
    assert logged(resumed) == trained(before.trained_on[:step] + after.trained_on, epochs - 1)


def test_a_resumed_epoch_without_its_state_warns(tmp_path):
    first = trainer(
        tmp_path, pl.callbacks.ModelCheckpoint(tmp_path, "a", every_n_train_steps=3), enable_checkpointing=True
    )
    first.fit(model(), DataLoader(rows(40), 8))
    net, resumed = model(), trainer(tmp_path, MetricsCallback(metrics(), stages="train"))
    with pytest.warns(UserWarning, match="only the batches since the run resumed"):
        resumed.fit(net, DataLoader(rows(40), 8), ckpt_path=tmp_path / "a.ckpt")
    assert logged(resumed) == trained(net.trained_on, 0)


def test_weights_groups_and_a_selection_reach_the_metrics(tmp_path):
    net = model(returned=lambda outputs, x: outputs | {"sample_weight": x[:, 0].abs(), "group": (x[:, 1] > 0).long()})
    mean = MetricsCallback(se.Mean(), prefix="x_", select=lambda outputs, batch: {"values": batch[0]})
    fitted = trainer(tmp_path, MetricsCallback(se.Grouped(metrics())), mean)
    fitted.validate(net, DataLoader(rows(40), 8), verbose=False)
    x = rows(40).tensors[0]
    low, high = (on_all(net, rows(40), f"val_{{}}/{i}", x[:, 0].abs() * ((x[:, 1] > 0) == i)) for i in (0, 1))
    assert logged(fitted) == low | high | {"val_x_mean": x.double().mean().item()}


def test_an_empty_dict_skips_a_batch(tmp_path):
    callback = MetricsCallback(metrics())
    net = model(returned=lambda outputs, x: outputs if len(x) == 8 else {})
    trainer(tmp_path, callback).validate(net, DataLoader(rows(21), 8), verbose=False)
    assert callback.totals["val"].count == 16


def test_an_undefined_value_is_logged_as_nan(tmp_path):
    net = model(returned=lambda outputs, x: {"y_true": torch.ones(len(x)), "y_pred": x[:, 0]})
    with pytest.warns(se.UndefinedMetricWarning):
        (values,) = trainer(tmp_path, MetricsCallback(se.AUROC())).validate(net, DataLoader(rows(8), 4), verbose=False)
    assert values == pytest.approx({"val_auroc": float("nan")}, nan_ok=True)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(se.InputError, match="stages must be one of"):
        MetricsCallback(metrics(), stages=["validation"])
    with pytest.raises(se.InputError, match="cannot use"):
        MetricsCallback([se.F1()])
    both = trainer(tmp_path, MetricsCallback(metrics()), MetricsCallback(se.Accuracy(num_classes=3)))
    with pytest.raises(se.InputError, match="Two callbacks log 'val_accuracy'"):
        both.validate(model(), DataLoader(rows(8), 4))


def test_a_loader_that_starts_again_is_evaluated_once(tmp_path):
    def validate(short):
        fitted = trainer(tmp_path, MetricsCallback(metrics()))
        both = cases.CombinedLoader({"a": short, "b": DataLoader(rows(40, 1), 4)}, "max_size_cycle")
        fitted.validate(model(), both, verbose=False)
        return fitted

    assert logged(validate(DataLoader(rows(9), 4))) == on_all(model(), rows(9), "val_{}")
    with pytest.raises(se.InputError, match="without a length may start again"):
        validate(DataLoader(cases.Stream(), 4))


def test_totals_come_back_from_spawned_processes(tmp_path):
    command = [sys.executable, "-m", "tests.integrations.lightning_cases", str(tmp_path)]
    env = os.environ | ranks.LOOPBACK | {"OMP_NUM_THREADS": "1", "TMPDIR": str(tmp_path)}
    done = subprocess.run(command, cwd=ranks.ROOT, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    totals = pickle.loads((tmp_path / "totals.pickle").read_bytes())
    assert {stage: (t.count, t.compute()) for stage, t in totals.items()} == {"val": (20_001, 1), "test": (20_001, 1)}
    assert not list(tmp_path.glob("streameval-*"))


@pytest.fixture(scope="module")
def ddp(tmp_path_factory):
    return ranks.run("tests.integrations.lightning_cases", 2, tmp_path_factory.mktemp("ddp"))


def test_ddp_logs_the_one_process_values_despite_padding(ddp):
    values = on_all(model(), rows(21), "train_{}")
    for i, count in enumerate((9, 13, 8)):
        values |= on_all(model(), rows(count, i + 1), f"val_{{}}/dataloader_idx_{i}")
    assert ddp[0]["fit"]["logged"] == ddp[1]["fit"]["logged"] == pytest.approx(values, rel=1e-6)
    assert sorted(total.count for total in ddp[1]["fit"]["totals"].values()) == [8, 9, 13, 21]
    assert not [text for text in ddp[0]["fit"]["warnings"] if "sync_dist" in text or "repeats" in text]


def test_ddp_joins_the_steps_mask_with_the_padding(ddp):
    kept = rows(21).tensors[0][:, 3] > -1
    assert ddp[0]["masked"]["totals"]["test"].count == kept.sum() < 21
    assert ddp[0]["masked"]["logged"] == pytest.approx(on_all(model(), rows(21), "test_{}", kept), rel=1e-6)


@pytest.mark.parametrize(
    "case",
    [
        "batch sampler",
        "batch sampler in training",
        "batch sampler by hand",
        "fixed batches",
        "lists of indices",
        "own order",
        "own order in training",
        "whole batches of padding",
        "out of order",
        "combined",
        "combined alike",
        "combined and cycled",
        "tensor parallel",
        "not divided",
        "stream not divided",
        "oversampled, dropped",
    ],
)
def test_ddp_counts_each_row_once(ddp, case):
    for found in ddp:
        ((stage, total),) = found[case]["totals"].items()
        assert total.count == 17
        assert found[case]["logged"] == pytest.approx(on_all(model(), rows(17), stage + "_{}"), rel=1e-6)


@pytest.mark.parametrize(("case", "count"), [("oversampled, kept", 32), ("own rows", 16), ("listed twice", 19)])
def test_ddp_keeps_rows_that_are_no_padding(ddp, case, count):
    assert [found[case]["totals"]["test"].count for found in ddp] == [count] * 2


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("oversampled", "17 different rows and 15 repeats"),
        ("combined unclear", "not clear which of them y_true is from"),
        ("flattened", "y_true has 8 rows for a batch of 4"),
    ],
)
def test_every_rank_refuses_repeats_that_cannot_be_found(ddp, case, cause):
    for found in ddp:
        assert cause in found[case]
        assert 'repeats="keep"' in found[case]
