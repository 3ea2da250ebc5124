"""Several metrics that take one batch and share their statistics."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, Unpack, overload

from streameval.aliases import Array, Averaged, FloatArray, TypeVar
from streameval.core.engine import Engine
from streameval.core.metric import Combined, Metric
from streameval.core.plan import Plan
from streameval.core.state import Tally
from streameval.errors import InputError
from streameval.metrics.agreement import Accuracy
from streameval.metrics.ranking import AUROC, AveragePrecision
from streameval.metrics.ratios import F1, Precision, Recall
from streameval.metrics.regression import MAE, MSE, R2, RMSE, RegressionOptions
from streameval.metrics.task import LabelOptions, TaskOptions
from streameval.results import tidy
from streameval.results.base import Results

V = TypeVar("V", default=Any)


class MetricSet(Engine[Results[V]]):
    """Metrics updated together, from a dict or a list. `compute()` gives a dict, and `metrics[key]` reads one member.

    Members whose statistics have the same options share them. What is passed in is a template: it is not changed, and
    its rows are not taken.

    >>> metrics = MetricSet({"f1": F1(), "auc": AUROC()})
    >>> metrics.update([0, 1, 1], [0.2, 0.9, 0.4])
    >>> metrics.compute()["auc"], metrics["auc"].bounds().low
    (1.0, 1.0)
    """

    option_help = {"metrics": "A dict of metrics by name, or a list of metrics and sets."}

    def __init__(self, metrics: "Mapping[str, Metric[Any]] | Iterable[Metric[Any] | MetricSet]") -> None:
        self.metrics: dict[str, Metric[Any]] = {}
        for key, metric in _named(metrics):
            if not isinstance(metric, Metric):
                advice = "Pass metrics such as se.F1(); for groups or windows, wrap the whole set"
                raise InputError(f"A MetricSet cannot hold {metric!r}. {advice}.")
            if not metric.paired:
                raise InputError(f"{type(metric).__name__} has its own update() arguments. Keep it outside the set.")
            if not isinstance(key, str):
                raise InputError(f"The keys of a MetricSet are strings, not {key!r}.")
            if key in self.metrics:
                raise InputError(f"Two metrics are named {key!r}. Pass a dict to name them yourself.")
            self.metrics[key] = metric.empty()
        if not self.metrics:
            raise InputError("A MetricSet needs at least one metric.")
        no_columns = next(filter(None, (metric.plan.no_columns for metric in self.metrics.values())), None)
        self.plan = Plan((spec for metric in self.metrics.values() for spec in metric.specs), no_columns)

    def __getitem__(self, key: str) -> Any:
        """A live view of one member. It can be read, copied and saved; the set does the updating."""
        if key not in self.metrics:
            raise KeyError(f"{key!r} is not in this set, which has {', '.join(self.metrics)}")
        return self.metrics[key].view_of(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def keys(self) -> list[str]:
        return list(self.metrics)

    def items(self) -> list[tuple[str, Any]]:
        return [(key, self[key]) for key in self.metrics]

    def evaluate_slots(self, state: Tally) -> dict[str, Any]:
        return {key: metric.evaluate_slots(state) for key, metric in self.metrics.items()}

    def records_of(self, result: Any) -> Iterator[tidy.Record]:
        for key, metric in self.metrics.items():
            yield from metric.records_of(result[key], key)

    def columns_of(self, results: Any) -> Iterator[tuple[str, Array]]:
        for key, metric in self.metrics.items():
            yield from metric.columns_of(results[key], key)


def _named(metrics: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(metrics, Mapping):
        yield from metrics.items()
        return
    for item in [metrics] if isinstance(metrics, MetricSet) or not isinstance(metrics, Iterable) else metrics:
        yield from item.metrics.items() if isinstance(item, MetricSet) else [(getattr(item, "name", None), item)]


@overload
def regression_metrics(**options: Unpack[RegressionOptions[Combined]]) -> MetricSet[float]: ...
@overload
def regression_metrics(**options: Unpack[RegressionOptions[Literal["raw_values"]]]) -> MetricSet[FloatArray]: ...
def regression_metrics(**options: Any) -> MetricSet:
    """MSE, RMSE, MAE and R², each with these options."""
    return MetricSet([cls(**options) for cls in (MSE, RMSE, MAE, R2)])


def binary_metrics(
    *, threshold: float = 0.5, max_bins: int | None = None, exact: bool = False, **task: Unpack[TaskOptions]
) -> MetricSet[float]:
    """Accuracy, precision, recall, F1, AUROC and average precision, from probabilities or declared logits."""
    counted: list[Any] = [cls(threshold=threshold, **task) for cls in (Accuracy, Precision, Recall, F1)]
    ranked: list[Any] = [cls(max_bins=max_bins, exact=exact, **task) for cls in (AUROC, AveragePrecision)]
    return MetricSet([*counted, *ranked])


class _MulticlassOptions(LabelOptions, total=False):
    num_classes: int
    scores: bool
    max_bins: int | None
    exact: bool


@overload
def multiclass_metrics(
    classes: int | Iterable[Any] | None = None, *, average: Averaged = "macro", **options: Unpack[_MulticlassOptions]
) -> MetricSet[float]: ...
@overload
def multiclass_metrics(
    classes: int | Iterable[Any] | None = None, *, average: None, **options: Unpack[_MulticlassOptions]
) -> MetricSet[float | FloatArray]: ...
def multiclass_metrics(
    classes: int | Iterable[Any] | None = None,
    *,
    average: Averaged | None = "macro",
    scores: bool = True,
    max_bins: int | None = None,
    exact: bool = False,
    **options: Any,
) -> MetricSet:
    """The same six for a number of classes, or a list of them. `scores=False` leaves out the two that need scores."""
    if classes is not None:
        options |= {"classes": list(classes)} if isinstance(classes, Iterable) else {"num_classes": classes}
    if options.get("num_classes") is None and options.get("classes") is None:
        raise InputError("multiclass_metrics needs the number of classes, or a list of them.")
    members: list[Metric[Any]] = [
        Accuracy(**options),
        *(cls(average=average, **options) for cls in (Precision, Recall, F1)),
    ]
    if scores:
        members += [
            cls(average=average, max_bins=max_bins, exact=exact, **options) for cls in (AUROC, AveragePrecision)
        ]
    return MetricSet(members)
