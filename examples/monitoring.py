"""Replay a day of a fraud model whose labels come late, and which starts to fail in one country at noon."""

import datetime
import tempfile
from pathlib import Path

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np

import streameval as se

rng = np.random.default_rng(0)
START = datetime.datetime(2026, 3, 2, tzinfo=datetime.UTC).timestamp()
now, events = START, []


def payments(count, broken):
    country, fraud = rng.choice(["de", "fr"], count), rng.random(count) < 0.05
    strength = np.where(country == "fr", 2.4 - 1.6 * broken, 2.4)
    logits = rng.normal(size=count) + strength * fraud - 2.5 + 0.6 * broken * (country == "fr")
    return country, fraud, 1 / (1 + np.exp(-logits))


def page(event):
    print(event)
    events.append(event)


with tempfile.TemporaryDirectory() as folder:
    monitor = se.Monitor(
        se.binary_metrics(threshold=0.3),
        duration="1h",
        step="5m",
        label_wait="45m",
        keep="1d",
        path=Path(folder) / "fraud.db",
        reference=payments(20_000, broken=0)[2],
        alerts=[se.Alert("auroc", below=0.9, per_group=True), se.Alert("psi", above=0.1, per_group=True)],
        on_alert=page,
        clock=lambda: now,
    )
    pending = np.empty((0, 3))  # id, label, and when it will be known
    for pane in range(24 * 12):
        now = START + 300 * (pane + 1) - 1
        ids = np.arange(500) + 500 * pane
        country, fraud, scores = payments(len(ids), broken=12 * 12 <= pane < 18 * 12)
        monitor.log_predictions(ids, scores, time=now - rng.uniform(0, 299, len(ids)), group=country)

        pending = np.r_[pending, np.c_[ids, fraud, now + rng.exponential(900, len(ids))]]
        known, pending = pending[pending[:, 2] <= now], pending[pending[:, 2] > now]
        monitor.log_labels(known[:, 0], known[:, 1])
        monitor.check()

    print(f"\n{monitor.compute()}")
    history = monitor.history()
    monitor.close()

figure, (top, bottom) = plt.subplots(2, 1, figsize=(9, 6), sharex=True, layout="constrained")
for country in ("de", "fr"):
    reports = [report.group_reports[country] for report in history.values()]
    top.plot(list(history), [report.metrics["auroc"] for report in reports], marker=".", label=country)
    bottom.plot(list(history), [report.drift.psi for report in reports], marker=".", label=country)
for ax, name, limit, title in (
    (top, "auroc", 0.9, "AUROC, which needs the labels"),
    (bottom, "psi", 0.1, "Drift of the scores (PSI), which does not"),
):
    ax.axhline(limit, color="0.55", linestyle="--", linewidth=1, label="limit")
    for event in (event for event in events if event.name.startswith(name)):
        ax.axvline(event.time, color="C3" if event.firing else "C2", label="fired" if event.firing else "recovered")
    ax.set_title(title)
    ax.legend()
bottom.xaxis.set_major_formatter(matplotlib.dates.DateFormatter("%H:%M"))
bottom.set_xlabel("End of the hour's window (UTC)")
figure.savefig("monitoring.png")
print("Wrote monitoring.png")
