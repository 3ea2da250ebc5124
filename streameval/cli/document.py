"""The result as JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from streameval.cli.limits import Limit
from streameval.files import Evaluation
from streameval.report.derived import Details
from streameval.report.figures import Figure, key_text, parts
from streameval.tables.table import NOT_DATA


def as_json(
    result: Evaluation,
    figures: Mapping[str, Figure],
    details: Details,
    verdicts: Sequence[tuple[Limit, float, bool]],
    notes: Sequence[str],
) -> str:
    document: dict[str, Any] = {
        "count": result.count,
        "metrics": _values(figures),
        "task": result.recipe and result.recipe.task,
        "omitted": result.omitted,
        "passed_over": {why: result.passed_over[why] for why in NOT_DATA},
        "intervals": {name: figure.interval for name, figure in figures.items() if figure.interval},
        "bounds": {name: figure.bounds for name, figure in figures.items() if figure.bounds},
    }
    if details.best is not None:
        document["best_threshold"] = dataclasses.asdict(details.best)
    if details.classes:
        fields = ("precision", "recall", "f1", "support")
        document["classes"] = {name: dict(zip(fields, values, strict=True)) for name, *values in details.classes}
    for name, split in (("groups", result.groups), ("periods", result.periods)):
        if split is not None:
            document[name] = {key_text(p.key): {"count": p.count, "metrics": _values(p.figures)} for p in parts(split)}
    if verdicts:
        document["requirements"] = [{"limit": str(limit), "value": value, "met": met} for limit, value, met in verdicts]
    document["notes"] = notes
    return json.dumps(_finite(document), indent=2, allow_nan=False)


def _values(figures: Mapping[str, Figure]) -> dict[str, float]:
    return {name: figure.value for name, figure in figures.items()}


def _finite(value: Any) -> Any:
    """JSON has neither NaN nor infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
