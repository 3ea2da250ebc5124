"""Carrying rows over to a set with more classes or fewer metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.compose.groups import Grouped
from streameval.compose.sets import MetricSet
from streameval.core.state import Tally
from streameval.statistics.counts import MatrixSpec


def reshaped(old: Any, metrics: MetricSet, places: Sequence[int] | None) -> Any:
    """A set or `Grouped` of `metrics` with the rows of `old`, whose class i becomes class `places[i]`."""
    if isinstance(old, Grouped):
        groups = Grouped(metrics)
        for key, state in old._state.by_key().items():
            groups._state._open(key, _carried(state, old.metrics, metrics, places))
        return groups
    return metrics._twin(_carried(old._current(), old, metrics, places))


def _carried(state: Tally, old: MetricSet, new: MetricSet, places: Sequence[int] | None) -> Tally:
    if places is None:
        return state.copy(new._plan)
    tally = Tally(new._plan, counts=state.counts()[:1])  # predicted labels have one reader, and only tables of sums
    sources = {metric._specs[0]: old.metrics[name]._specs[0] for name, metric in new.metrics.items()}
    for spec, source in sources.items():
        before: Any = state[source]
        after: Any = tally[spec]
        axes = [places, places if isinstance(spec, MatrixSpec) else range(before.shape[1])]
        known = before.sums.reshape(2, *before.shape)[:, : len(axes[0]), : len(axes[1])]
        after.sums.reshape(2, *after.shape)[np.ix_(range(2), *axes)] = known
    return tally
