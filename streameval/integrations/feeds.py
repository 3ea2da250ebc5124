"""The rows of each training or evaluation batch that count: all but those that a loader repeats."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import torch

from streameval.errors import InputError
from streameval.integrations.draws import WatchedLoader, repeats_in
from streameval.integrations.padding import batch_length, padded_batch, sampler_of


class Source:
    """One loader in one epoch. With several ranks, all of them must make one at the same time."""

    def __init__(self, loader: Any, *, shard: int | None, drop_all: bool, cycle: int | None, skipped: int) -> None:
        """`shard` is None in a run with one process. `cycle` is the loader's length if it starts again when it ends,
        and `skipped` the number of batches that the epoch had before the loader's first."""
        self._loader, self._cycle, self._skipped = loader, cycle, skipped
        #: The part of the data that the sampler says it gives, if it says.
        self.rank = getattr(sampler_of(loader), "rank", None)
        is_watched = isinstance(loader, WatchedLoader)
        self._drawn: list[list[Hashable]] = loader.drawn() if is_watched else []
        self._repeats: Counter[Hashable] = Counter()
        if shard is not None:
            self._repeats = repeats_in(loader if is_watched else None, shard, drop_all)
        self._masks = _masks(self._drawn, self._repeats)
        if not is_watched and (index := padded_batch(loader)) is not None:
            self._masks[index] = [True] * (batch_length(loader, index) - 1) + [False]

    def restarted(self, batch_idx: int) -> bool:
        return self._cycle is not None and batch_idx - self._skipped >= self._cycle

    def mask(self, batch_idx: int) -> list[bool] | None:
        """False for each repeated row of the batch, or None if it has none."""
        if self._repeats and (drawn := self._loader.drawn()) is not self._drawn:
            if Counter(itertools.chain(*drawn)) != Counter(itertools.chain(*self._drawn)):
                raise InputError("A loader started again with other rows, so its repeats are unknown. Use one loader.")
            self._drawn, self._masks = drawn, _masks(drawn, self._repeats)
        position = batch_idx - self._skipped
        return self._masks.get(position % self._cycle if self._cycle else position)


def kept_rows(
    sources: Sequence[Source], parts: Sequence[Any], batch_idx: int, truth: Any, restarts_count: bool
) -> list[bool] | None:
    """The mask for a step's rows, or None to keep them all. `parts` has each source's share of the batch."""
    masks = [
        [False] if source.restarted(batch_idx) and not restarts_count else source.mask(batch_idx) for source in sources
    ]
    if len(sources) == 1 or not any(masks):
        return masks[0]
    # The step's rows are those of the loader that gave y_true itself, or else of one with as many rows.
    tensors = [list(tensors_in(part)) for part in parts]
    found = [i for i, own in enumerate(tensors) if any(_same_memory(tensor, truth) for tensor in own)]
    if not found and hasattr(truth, "__len__"):
        found = [i for i, own in enumerate(tensors) if own and own[0].shape[:1] == (len(truth),)]
    if not found or any(masks[i] != masks[found[0]] for i in found):
        raise InputError(
            "Several loaders make up each batch and one repeats rows, but it is not clear which of them y_true is "
            "from. Return one loader's labels as the batch holds them, with a callback for each loader."
        )
    return masks[found[0]]


def tensors_in(batch: Any) -> Iterator[torch.Tensor]:
    if isinstance(batch, torch.Tensor):
        yield batch
    elif isinstance(batch, Mapping | list | tuple):
        for item in batch.values() if isinstance(batch, Mapping) else batch:
            yield from tensors_in(item)


def _same_memory(tensor: torch.Tensor, other: Any) -> bool:
    if not isinstance(other, torch.Tensor) or tensor.is_sparse or other.is_sparse:
        return False
    return tensor.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()


def _masks(batches: list[list[Hashable]], repeats: Counter[Hashable]) -> dict[int, list[bool]]:
    """By batch, where the last draws of the repeated indices are."""
    masks: dict[int, list[bool]] = {}
    repeats = repeats.copy()
    for number, batch in reversed(list(enumerate(batches))) if repeats else ():
        for row in reversed(range(len(batch))):
            if repeats[batch[row]] > 0:
                repeats[batch[row]] -= 1
                masks.setdefault(number, [True] * len(batch))[row] = False
    return masks
