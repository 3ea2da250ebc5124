"""A set's numbers with their intervals: what the terminal, the JSON and the page all show."""

import datetime
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import streameval as se
from streameval.errors import quietly
from streameval.results import tidy
from streameval.results.tables import printable

Range = tuple[float, float]
_DRAWN = (se.ConfusionMatrix, se.ROCCurve, se.PRCurve, se.CalibrationCurve, se.BestThreshold, se.ClassificationReport)
_LEADING = ("auroc", "average_precision", "accuracy", "f1", "rmse", "mae", "r2", "mean_error")
_TITLES = {"r2": "R²", "f1": "F1"} | {
    name: name.upper() for name in ("auroc", "mse", "rmse", "mae", "mcc", "mape", "ks")
}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    interval: Range | None = None  # 95%, for the sampling error
    bounds: Range | None = None  # certain, for the binning error; None while there is none


@dataclass(frozen=True)
class Part:
    """A group or a period."""

    key: Any
    count: int
    figures: dict[str, Figure]


def members(metrics: Any) -> list[tuple[str, Any]]:
    return metrics.items() if isinstance(metrics, se.MetricSet) else [(metrics.name, metrics)]


def figures(metrics: Any, intervals: bool = True) -> dict[str, Figure]:
    found: dict[str, Figure] = {}
    with quietly():
        for name, member in members(metrics):
            if isinstance(member, _DRAWN):
                continue
            if not isinstance(result := member.compute(), float):
                found |= {
                    key: Figure(key, value) for key, value in tidy.flat(member.records_of(result, name), "").items()
                }
            elif intervals:
                found[name] = Figure(name, result, _range(member, "confidence_interval"), _range(member, "bounds"))
            else:
                found[name] = Figure(name, result)
    return found


def _range(member: Any, method: str) -> Range | None:
    with suppress(se.InputError):  # a macro average has no interval
        low, high = getattr(member, method)() if hasattr(member, method) else (math.nan, math.nan)
        if low < high or (low == high and method != "bounds"):
            return float(low), float(high)
    return None


def parts(
    split: se.Grouped | Mapping[Any, Any], keys: Iterable[Any] | None = None, intervals: bool = False
) -> list[Part]:
    found = ((key, split[key]) for key in (split if keys is None else keys))
    return [Part(key, metrics.count, figures(metrics, intervals)) for key, metrics in found]


def largest(split: se.Grouped | Mapping[Any, Any], most: int) -> list[Any]:
    """The keys with the most rows, in their own order."""
    keys = list(split)
    kept = set(keys if len(keys) <= most else sorted(keys, key=lambda key: -split[key].count)[:most])
    return [key for key in keys if key in kept]


def leading(names: Iterable[str], most: int) -> list[str]:
    """The metrics that are looked at first."""
    return sorted(names, key=lambda name: _LEADING.index(name) if name in _LEADING else len(_LEADING))[:most]


def title(name: str) -> str:
    words = printable(name).replace("_", " ")
    return _TITLES.get(name, words[:1].upper() + words[1:])


def number(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    if value == 0 or 0.01 <= abs(value) < 10:
        return f"{value:.4f}"
    return f"{value:,.2f}" if 10 <= abs(value) < 1e12 else f"{value:.4g}"


def amount(weight: float) -> str:
    """A number of rows, which weights can make a fraction."""
    return f"{weight:,.0f}" if weight == round(weight) or weight >= 1000 else f"{weight:.4g}"


def key_text(key: Any) -> str:
    return " / ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def moment(key: Any) -> datetime.datetime:
    """A period's key, which is a date, a datetime or ISO 8601 text, in UTC."""
    try:
        found = datetime.datetime.fromisoformat(str(key))
    except ValueError:
        raise se.InputError(f"The keys of periods are dates or datetimes, not {key!r}.") from None
    return found.replace(tzinfo=found.tzinfo or datetime.UTC).astimezone(datetime.UTC)


def period_names(keys: Iterable[Any]) -> list[str]:
    """As short as they can be while staying exact."""
    names = [moment(key).replace(tzinfo=None).isoformat(" ", "seconds") for key in keys]
    for ending in (":00", " 00:00"):
        if all(name.endswith(ending) for name in names):
            names = [name.removesuffix(ending) for name in names]
    return names
