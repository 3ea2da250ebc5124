"""A tiny Lightning model, and what each rank does with it under DDP."""

import importlib
import warnings

import torch
from torch.utils.data import DataLoader, TensorDataset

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

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), rate)

    return Model()


def trainer(folder, *callbacks, package="lightning.pytorch", **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    defaults = {"max_epochs": 1, "enable_checkpointing": False, "accelerator": "cpu", "default_root_dir": folder}
    return importlib.import_module(package).Trainer(callbacks=list(callbacks), **(quiet | defaults | options))


def positive_only(outputs, x):
    return outputs | {"mask": x[:, 3] > -1}


def on_rank(rank, world, folder):
    def run(stages, act):
        callback = MetricsCallback(metrics(), stages=stages)
        ddp = trainer(folder, callback, strategy="ddp", devices=world, max_epochs=2)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            act(ddp)
        logged = {name: value.item() for name, value in ddp.callback_metrics.items()}
        return {"logged": logged, "totals": callback.totals, "warnings": [str(warning.message) for warning in caught]}

    train = DataLoader(rows(21), 4, shuffle=True)
    several = [DataLoader(rows(9, 1), 4), DataLoader(rows(13, 2), 4, sampler=range(13)), DataLoader(rows(8, 3), 3)]
    return {
        "fit": run(["train", "val"], lambda ddp: ddp.fit(model(), train, several)),
        "masked": run("test", lambda ddp: ddp.test(model(returned=positive_only), train, verbose=False)),
        "combined": run("train", lambda ddp: ddp.fit(model(), {"a": train, "b": train})),
    }
