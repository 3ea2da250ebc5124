"""A tiny Lightning model, and what each rank does with it under DDP."""

import importlib
import pickle
import random
import sys
import warnings
from pathlib import Path

import torch
from lightning.fabric.utilities.distributed import DistributedSamplerWrapper
from lightning.pytorch import LightningModule
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset, TensorDataset

import streameval as se
from streameval.integrations.lightning import MetricsCallback


def rows(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(count, 4, generator=generator)
    return TensorDataset(x, (x[:, :3] + torch.randn(count, 3, generator=generator)).argmax(dim=1))


def metrics():
    return se.MetricSet([se.Accuracy(num_classes=3), se.LogLoss(num_classes=3, from_logits=True)])


def model(package="lightning.pytorch", rate=0.0, returned=lambda outputs, x: outputs):
    class Model(importlib.import_module(package).LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.randn(4, 3, generator=torch.Generator().manual_seed(1)))
            self.trained_on = []

        def forward(self, x):
            return x @ self.weight

        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            x, y = batch["a"] if isinstance(batch, dict) else batch
            logits = self(x)
            return returned({"loss": torch.nn.functional.cross_entropy(logits, y), "y_true": y, "y_pred": logits}, x)

        test_step = validation_step

        def training_step(self, batch, batch_idx):
            outputs = self.validation_step(batch, batch_idx)
            self.trained_on.append((self.current_epoch, outputs["y_true"], outputs["y_pred"].detach()))
            return outputs

        def configure_model(self):
            """ModelParallelStrategy asks for it. The weight stays whole on each rank."""

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), rate)

    return Model()


def trainer(folder, *callbacks, package="lightning.pytorch", **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    defaults = {"max_epochs": 1, "enable_checkpointing": False, "accelerator": "cpu", "default_root_dir": folder}
    return importlib.import_module(package).Trainer(callbacks=list(callbacks), **(quiet | defaults | options))


def positive_only(outputs, x):
    return outputs | {"mask": x[:, 3] > -1}


class Shuffled(BatchSampler):
    """Other batches on every pass, so that a second pass tells nothing about the first."""

    def __iter__(self):
        indices = list(self.sampler)
        random.SystemRandom().shuffle(indices)
        return (indices[i : i + self.batch_size] for i in range(0, len(indices), self.batch_size))


class Fixed(BatchSampler):
    """The batches of the first epoch, in every epoch."""

    def __init__(self, sampler, batch_size, drop_last):
        super().__init__(sampler, batch_size, drop_last)
        self.batches = list(super().__iter__())

    def __iter__(self):
        return iter(self.batches)


class Blocks(DistributedSampler):
    """Each rank takes a run of `length` rows, backwards. The last rank's wraps around."""

    def __init__(self, dataset, length=9):
        super().__init__(dataset)
        self.num_samples = length

    def __iter__(self):
        return ((self.rank * self.num_samples + i) % len(self.dataset) for i in reversed(range(self.num_samples)))


class Stream(IterableDataset):
    def __iter__(self):
        return zip(*rows(17).tensors, strict=True)


def on_rank(rank, world, folder):
    def run(stages, act, repeats="auto", **options):
        callback = MetricsCallback(metrics(), stages=stages, repeats=repeats)
        ddp = trainer(folder, callback, **({"strategy": "ddp", "devices": world, "max_epochs": 2} | options))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                act(ddp)
            except se.InputError as error:
                return str(error)
        logged = {name: value.item() for name, value in ddp.callback_metrics.items()}
        return {"logged": logged, "totals": callback.totals, "warnings": [str(warning.message) for warning in caught]}

    def test(loader, returned=lambda outputs, x: outputs, **options):
        return run("test", lambda ddp: ddp.test(model(returned=returned), loader, verbose=False), **options)

    def fit(loader, **options):
        return run("train", lambda ddp: ddp.fit(model(), loader), **options)

    def copied(outputs, x):
        return outputs | {"y_true": outputs["y_true"].clone()}

    def flattened(outputs, x):
        return {"y_true": outputs["y_true"].repeat(2), "y_pred": outputs["y_pred"].repeat(2, 1)}

    def plain(count=17, size=4, **options):
        return DataLoader(rows(count), size, **options)

    def batches(sampler, **options):
        return DataLoader(rows(17), batch_sampler=Shuffled(sampler, 4, False), **options)

    def combined(mode, other):
        return CombinedLoader({"b": other, "a": plain()}, mode)

    train = DataLoader(rows(21), 4, shuffle=True)
    several = [DataLoader(rows(9, 1), 4), DataLoader(rows(13, 2), 4, sampler=range(13)), DataLoader(rows(8, 3), 3)]
    by_hand = {"use_distributed_sampler": False}
    lists = [[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]], [[10, 11, 12, 13], [0, 14, 15, 1], [16, 2]]]
    own_rows = TensorDataset(*(tensor[rank * 8 : rank * 8 + 8] for tensor in rows(16).tensors))
    return {
        "fit": run(["train", "val"], lambda ddp: ddp.fit(model(), train, several)),
        "masked": test(train, positive_only),
        "batch sampler": test(batches(range(17))),
        "batch sampler in training": fit(batches(range(17), num_workers=1, persistent_workers=True)),
        "fixed batches": fit(
            DataLoader(rows(17), batch_sampler=Fixed(DistributedSampler(rows(17)), 4, False)), **by_hand
        ),
        "batch sampler by hand": test(batches(DistributedSampler(rows(17))), **by_hand),
        "lists of indices": test(DataLoader(rows(17), batch_sampler=lists[rank]), **by_hand),
        "own order": test(plain(sampler=Blocks(rows(17)))),
        "own order in training": fit(plain(sampler=Blocks(rows(17)))),
        "whole batches of padding": test(plain(sampler=Blocks(rows(17), 12))),
        "out of order": test(plain(num_workers=2, in_order=False)),
        "combined": fit({"a": plain(shuffle=True), "b": plain(8, 3)}),
        "combined alike": test(combined("min_size", plain()), copied),
        "combined and cycled": test(combined("max_size_cycle", plain(60))),
        "tensor parallel": test(plain(), strategy=ModelParallelStrategy(1, 2, process_group_backend="gloo")),
        "not divided": test(plain(), **by_hand),
        "stream not divided": test(DataLoader(Stream(), 4)),
        "oversampled, dropped": test(plain(sampler=Blocks(rows(17), 16)), repeats="drop"),
        "oversampled, kept": test(plain(sampler=Blocks(rows(17), 16)), repeats="keep"),
        "own rows": test(DataLoader(own_rows, batch_sampler=Shuffled(range(8), 4, False)), **by_hand),
        "listed twice": test(batches(DistributedSamplerWrapper([*range(17), 3, 3])), **by_hand),
        "oversampled": test(plain(sampler=Blocks(rows(17), 16))),
        "combined unclear": test(combined("min_size", plain(18)), copied),
        "flattened": test(plain(sampler=Blocks(rows(17))), flattened),
    }


class Spawned(LightningModule):
    def test_step(self, batch, batch_idx):
        return {"y_true": batch[0], "y_pred": batch[1]}

    validation_step = test_step


class ThroughFile(DDPStrategy):
    """The ranks meet through a file, since Lightning's own meeting point listens on every interface."""

    def __init__(self, store, start_method):
        super().__init__(start_method=start_method)
        self.store = store

    def setup_distributed(self):
        self.set_world_ranks()
        torch.distributed.init_process_group(
            "gloo", self.store.as_uri(), rank=self.global_rank, world_size=self.world_size
        )
        super().setup_distributed()


def spawn(folder):
    """Run in a process of its own, since Lightning changes the environment."""
    scores = torch.rand(20_001, generator=torch.Generator().manual_seed(0))  # a state too large for a pipe
    loader = DataLoader(TensorDataset(scores > 0.5, scores), 5000)
    callback = MetricsCallback(se.AUROC(exact=True))
    trainer(folder, callback, strategy=ThroughFile(folder / "a", "fork"), devices=1).validate(
        Spawned(), loader, verbose=False
    )
    trainer(folder, callback, strategy=ThroughFile(folder / "b", "spawn"), devices=2).test(
        Spawned(), loader, verbose=False
    )
    (folder / "totals.pickle").write_bytes(pickle.dumps(callback.totals))


if __name__ == "__main__":
    spawn(Path(sys.argv[1]))
