"""Train a small network on scikit-learn's digits with Lightning, and keep the checkpoint with the best F1."""

import tempfile

import lightning.pytorch as pl
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

import streameval as se
from streameval.integrations.lightning import MetricsCallback


class Digits(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))

    def training_step(self, batch, batch_idx):
        x, y = batch
        logits = self.layers(x)
        return {"loss": torch.nn.functional.cross_entropy(logits, y), "y_true": y, "y_pred": logits}

    validation_step = test_step = training_step

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


def main():
    pl.seed_everything(0)
    images, digits = load_digits(return_X_y=True)
    dataset = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(digits))
    train, validation, test = random_split(dataset, [0.7, 0.15, 0.15])

    metrics = se.MetricSet([se.multiclass_metrics(10, from_logits=True), se.ConfusionMatrix(num_classes=10)])
    callback = MetricsCallback(metrics, stages=["train", "val", "test"])
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = pl.callbacks.ModelCheckpoint(folder, monitor="val_f1", mode="max")
        trainer = pl.Trainer(
            max_epochs=8, devices=1, callbacks=[callback, checkpoint], logger=False, enable_progress_bar=False
        )
        trainer.fit(Digits(), DataLoader(train, batch_size=64, shuffle=True), DataLoader(validation, batch_size=64))
        print(f"Best validation F1: {checkpoint.best_model_score:.3f}")
        trainer.test(dataloaders=DataLoader(test, batch_size=64), ckpt_path="best")

    # A log holds numbers only. Matrices and curves are in the callback's totals.
    print(callback.totals["test"]["confusion_matrix"].compute())


if __name__ == "__main__":
    main()
