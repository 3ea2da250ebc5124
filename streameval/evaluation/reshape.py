"""Carrying rows over to a set with more classes, fewer metrics, or wider limits on its scores."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.compose.groups import Grouped
from streameval.compose.sets import MetricSet
from streameval.core.state import Tally
from streameval.statistics.counts import MatrixConfusion


def reshaped(old: Any, metrics: MetricSet, places: Sequence[int] | None) -> Any:
    """A set or `Grouped` of `metrics` with the rows of `old`, whose class i becomes class `places[i]`."""
    if not isinstance(old, Grouped):
        return metrics.with_state(old.read_state(lambda state: _carried(state, old, metrics, places)))
    groups = old.read_state(copy.copy)
    groups.inner = _carried(groups.inner, old.metrics, metrics, places)
    return Grouped(metrics).with_state(groups.copy())


def _carried(state: Tally, old: MetricSet, new: MetricSet, places: Sequence[int] | None) -> Tally:
    tally, slots = Tally(new.plan, state.size), np.arange(state.size)
    sources = {
        spec: source
        for name, metric in new.metrics.items()
        for spec, source in zip(metric.specs, old.metrics[name].specs, strict=True)
    }
    for spec, source in sources.items():
        tally.counts()[:, new.plan.readers.index(spec.reader)] = state.counts()[
            :, old.plan.readers.index(source.reader)
        ]
        before, after = state[source], tally[spec]
        if places is None:
            after.merge(before, slots, slots)
            continue
        # Predicted labels have only tables of sums.
        axes: Any = [places, places if isinstance(after, MatrixConfusion) else range(before.shape[1])]
        known = before.state.reshape(state.size, 2, *before.shape)[..., : len(axes[0]), : len(axes[1])]
        after.state.reshape(state.size, 2, *after.shape)[np.ix_(slots, np.arange(2), *axes)] = known
    return tally
