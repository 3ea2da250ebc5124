"""Choosing a kernel density estimate's bandwidth by MISE, checked against the closed form for N(0, 1)."""

import matplotlib.pyplot as plt
import numpy as np

import streameval as se

rng = np.random.default_rng(0)
SAMPLE_SIZE, SAMPLES = 100, 400
grid = np.linspace(-6, 6, 241)


def normal(x, scale=1.0):
    return np.exp(-((x / scale) ** 2) / 2) / (scale * np.sqrt(2 * np.pi))


def exact_mise(h, n=SAMPLE_SIZE):
    return (1 / (n * h) + (1 - 1 / n) / np.sqrt(1 + h**2) - 2**1.5 / np.sqrt(2 + h**2) + 1) / (2 * np.sqrt(np.pi))


bandwidths = np.geomspace(0.1, 1.5, 12)
accumulators = {h: se.MISE(grid, truth=normal(grid)) for h in bandwidths}
for _ in range(SAMPLES):
    distances = grid - rng.normal(size=(SAMPLE_SIZE, 1))
    for h, mise in accumulators.items():
        mise.update(normal(distances, h).mean(axis=0))
results = {h: mise.compute() for h, mise in accumulators.items()}

print("bandwidth      MISE  ± error  closed form     bias²  variance")
for h, r in results.items():
    print(
        f"{h:9.2f} {r.mise:9.5f} {r.standard_error:8.5f} {exact_mise(h):12.5f} {r.bias_squared:9.5f} {r.variance:9.5f}"
    )
best = min(results, key=lambda h: results[h].mise)
print(f"{best:.2f} is best: a narrower kernel is noisy, and a wider one flattens the peak.")

figure, ax = plt.subplots(layout="constrained")
ax.plot(bandwidths, [r.bias_squared for r in results.values()], label="integrated bias²")
ax.plot(bandwidths, [r.variance for r in results.values()], label="integrated variance")
ax.plot(fine := np.geomspace(0.1, 1.5), exact_mise(fine), color="0.6", label="MISE, closed form")
ax.plot(bandwidths, [r.mise for r in results.values()], "o", color="0.2", label="MISE, measured")
ax.set(xscale="log", xlabel="Bandwidth", ylabel="Integrated squared error", title=f"MISE is least near {best:.2f}")
ax.set_xticks([0.1, 0.2, 0.5, 1], ["0.1", "0.2", "0.5", "1"])
ax.legend()
figure.savefig("bandwidth.png")
print("Wrote bandwidth.png")
