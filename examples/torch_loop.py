"""Train a small network on scikit-learn's digits in a plain PyTorch loop, and keep each epoch's metrics."""

import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

import streameval as se

torch.manual_seed(0)
images, digits = load_digits(return_X_y=True)
dataset = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(digits))
train, held_out = random_split(dataset, [0.8, 0.2])

model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

task = {"num_classes": 10, "from_logits": True}
training = se.Tracker(se.MetricSet([se.Accuracy(**task), se.LogLoss(**task)]))
validation = se.Tracker(se.multiclass_metrics(10, from_logits=True))

for epoch in range(8):
    for x, y in DataLoader(train, batch_size=64, shuffle=True):
        logits = model(x)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, y).backward()
        optimizer.step()
        training.update(y, logits)  # truth first; no need to detach

    with torch.no_grad():
        for x, y in DataLoader(held_out, batch_size=64):
            validation.update(y, model(x))

    # A flat dict of floats, as TensorBoard, MLflow and W&B take them.
    values = training.end_epoch(prefix="train_") | validation.end_epoch(prefix="val_")
    print(f"epoch {epoch}: train log loss {values['train_log_loss']:.3f}, val accuracy {values['val_accuracy']:.3f}")

print(validation)
best = validation.best("f1")
print(f"Best macro F1: {best.value:.3f}, in epoch {best.epoch}")

confusion = se.ConfusionMatrix(**task)
with torch.no_grad():
    for x, y in DataLoader(held_out, batch_size=64):
        confusion.update(y, model(x))
print(confusion.compute())
