"""The bias-variance trade-off: a flexible model follows the truth more closely, and its training noise too."""

import matplotlib.pyplot as plt
import numpy as np
from numpy.polynomial import Polynomial

import streameval as se

rng = np.random.default_rng(0)
NOISE, TRAINING_SETS = 0.4, 300


def truth(x):
    return np.sin(2 * np.pi * x)


x_train, x_test = np.linspace(0, 1, 25), rng.random(2000)
y_test = truth(x_test) + rng.normal(0, NOISE, len(x_test))

results = {}
for degree in range(14):
    split = se.PointwiseBiasVariance(y_test, y_clean=truth(x_test))
    for _ in range(TRAINING_SETS):  # models stream past, and none is kept
        y_train = truth(x_train) + rng.normal(0, NOISE, len(x_train))
        split.update(Polynomial.fit(x_train, y_train, degree)(x_test))
    results[degree] = split.compute()

print("degree     MSE   bias²  variance   noise")
for degree, r in results.items():
    print(f"{degree:6}  {r.mse:6.3f}  {r.bias_squared:6.3f}  {r.variance:8.3f}  {r.noise:6.3f}")
best = min(results, key=lambda degree: results[degree].mse)
print(f"Degree {best} is best: lower degrees miss the shape, and higher ones fit the noise.")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for term, label, colour in (
    ("bias_squared", "bias²", "C0"),
    ("variance", "variance", "C1"),
    ("noise", "noise", "C2"),
    ("mse", "MSE", "0.35"),
):
    left.plot(list(results), [getattr(r, term) for r in results.values()], marker=".", label=label, color=colour)
left.set(xlabel="Polynomial degree", ylabel="Squared error", title="Bias falls and variance rises")
left.legend()
results[best].plot(right).set_title(f"At degree {best}")
figure.savefig("bias_variance.png")
print("Wrote bias_variance.png")
