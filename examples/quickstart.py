"""Two workers stream real predictions in batches, merge, and get what scikit-learn gets on the whole data."""

import numpy as np
from sklearn import datasets
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import streameval as se


def two_workers(template, y_true, y_pred, batch=32):
    workers = [template.empty(), template.empty()]
    for number, start in enumerate(range(0, len(y_true), batch)):
        workers[number % 2].update(y_true[start : start + batch], y_pred[start : start + batch])
    return se.merge(workers)


def compare(title, metrics, expected):
    print(f"\n{title} ({metrics.count:,} rows)\n{'':20}{'streameval':>18}{'scikit-learn':>18}")
    for name, value in metrics.compute().items():
        print(f"{name:20}{value:18.10f}{expected[name]:18.10f}")
        np.testing.assert_allclose(value, expected[name], rtol=1e-12)


def class_probabilities(features, labels):
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, max_iter=1000))
    return cross_val_predict(model, features, labels, method="predict_proba")


def classification_scores(y, predicted, scores, average):
    return {
        "accuracy": sk.accuracy_score(y, predicted),
        "precision": sk.precision_score(y, predicted, average=average),
        "recall": sk.recall_score(y, predicted, average=average),
        "f1": sk.f1_score(y, predicted, average=average),
        "auroc": sk.roc_auc_score(y, scores, multi_class="ovr"),
        "average_precision": sk.average_precision_score(y, scores),
    }


def diabetes():
    features, y = datasets.load_diabetes(return_X_y=True)
    p = cross_val_predict(RidgeCV(), features, y)
    expected = {
        "mse": sk.mean_squared_error(y, p),
        "rmse": sk.root_mean_squared_error(y, p),
        "mae": sk.mean_absolute_error(y, p),
        "r2": sk.r2_score(y, p),
    }
    compare("Regression: diabetes", two_workers(se.regression_metrics(), y, p), expected)


def breast_cancer():
    features, benign = datasets.load_breast_cancer(return_X_y=True)
    y = 1 - benign
    p = class_probabilities(features, y)[:, 1]
    metrics = two_workers(se.binary_metrics(), y, p)
    compare("Binary: breast cancer", metrics, classification_scores(y, p > 0.5, p, "binary"))
    low, high = metrics["auroc"].confidence_interval()
    print(f"\nAUROC's 95% confidence interval: {low:.4f} to {high:.4f}\n")
    print(two_workers(se.ConfusionMatrix(), y, p).compute(), end="\n\n")
    print(two_workers(se.BestThreshold(), y, p).compute())


def digits():
    features, y = datasets.load_digits(return_X_y=True)
    p = class_probabilities(features, y)
    expected = classification_scores(y, p.argmax(axis=1), p, "macro")
    compare("Multiclass: digits", two_workers(se.multiclass_metrics(10), y, p), expected)


if __name__ == "__main__":
    diabetes()
    breast_cancer()
    digits()
