"""Why the PR curve says more than ROC when positives are rare.

One model scores two populations. ROC compares each class only with itself, so it cannot see how many there are of
each. Precision can: a false positive rate that looks small is then a flood of false alarms.
"""

import matplotlib.pyplot as plt
import numpy as np

import streameval as se

rng = np.random.default_rng(0)
template = se.MetricSet([se.ROCCurve(), se.PRCurve(), se.AUROC(), se.AveragePrecision(), se.BestThreshold()])

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
for share in (0.3, 0.002):
    metrics = template.empty()
    for _ in range(40):  # 4 million rows, in bounded memory
        y = rng.random(100_000) < share
        metrics.update(y, rng.normal(size=len(y)) + 2.3 * y)
    result, label = metrics.compute(), f"{share:.1%} positive"
    best, (low, high) = result["best_threshold"], metrics["auroc"].bounds()
    auroc, ap = result["auroc"], result["average_precision"]
    print(f"{label}: AUROC {auroc:.4f} (certainly {low:.4f} to {high:.4f}), average precision {ap:.4f}")
    print(
        f"  catching {best.tpr:.0%} flags {best.fpr:.0%} of the negatives, and {best.precision:.1%} of alarms are real"
    )
    result["roc_curve"].plot(left, label=label, best=best)
    result["pr_curve"].plot(right, label=label)
left.set_title("ROC: the two curves coincide")
right.set_title("Precision and recall: they do not")
figure.savefig("rare_positives.png")
print("Wrote rare_positives.png")
