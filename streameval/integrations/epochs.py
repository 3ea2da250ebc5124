"""One rank's share of an epoch, without the rows that its samplers repeated."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from streameval.core.accumulator import Accumulator
from streameval.errors import InputError
from streameval.integrations.padding import batch_length, is_padded, padded_batch


class Epoch:
    """An accumulator for each feed. A feed is one loader, or several whose batches arrive together."""

    def __init__(self, template: Accumulator[Any], feeds: Sequence[Sequence[Any]], number: int, ranks: int) -> None:
        self.number, self.ranks = number, ranks
        self.metrics = [template.empty() for _ in feeds]
        self._padded = [_padded(loaders) for loaders in feeds]

    def update(self, feed: int, batch_idx: int, arguments: dict[str, Any]) -> None:
        if (size := self._padded[feed].get(batch_idx)) == 1:
            return
        self.metrics[feed].update(**(arguments if size is None else _without_last(arguments, size)))

    def state_dict(self) -> dict[str, Any]:
        return {"number": self.number, "metrics": [metrics.state_dict() for metrics in self.metrics]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.number = state["number"]
        for metrics, saved in zip(self.metrics, state["metrics"], strict=True):
            metrics.load_state_dict(saved)


def _padded(loaders: Sequence[Any]) -> dict[int, int]:
    """The length of the batch that ends in a repeated row, by its index."""
    if not any(map(is_padded, loaders)):
        return {}
    try:
        if len(loaders) > 1:
            raise InputError("Several loaders make up each batch, so repeated rows cannot be found in them.")
        index = padded_batch(loaders[0])
    except InputError as reason:  # at most one row per rank, which is no reason to end a training run
        warnings.warn(f"The metrics count the rows that DistributedSampler repeats twice. {reason}", stacklevel=2)
        return {}
    return {} if index is None else {index: batch_length(loaders[0], index)}


def _without_last(arguments: dict[str, Any], size: int) -> dict[str, Any]:
    given = arguments.get("mask")
    mask = torch.ones(size, dtype=torch.bool) if given is None else torch.as_tensor(given).clone()
    for name, rows in {"y_true": arguments.get("y_true", mask), "mask": mask}.items():
        if len(rows) != size:
            raise InputError(
                f"{name} has {len(rows)} rows for a batch of {size}, so the row that DistributedSampler repeated "
                "cannot be left out. Keep the batch axis first, and drop rows with 'mask' instead of by indexing."
            )
    mask[-1] = False
    return arguments | {"mask": mask}
