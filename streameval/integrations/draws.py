"""Which rows a loader with a custom sampler draws, and which of them only fill the ranks' shards up."""

import copy
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, RandomSampler, SequentialSampler

from streameval.errors import InputError
from streameval.integrations.padding import ends_in_repeat, has_stock_batches, has_stock_order, is_padded, sampler_of


class Draw:
    """One pass of a sampler, read ahead. A second pass could not stand in for it, since its order may be random."""

    def __init__(self, sampler: Any, batched: bool, rows: int) -> None:
        self._source, self._batched = iter(sampler), batched
        self._most = 4 * rows + 4096  # a sampler that draws more is taken to have no end
        self._ahead: list[Any] = []
        self._batches: list[list[Hashable]] | None = None

    def __iter__(self) -> Iterator[Any]:
        self.batches()
        yield from self._ahead
        yield from self._source

    def batches(self) -> list[list[Hashable]]:
        """Each batch's indices. They are read on first use, since Lightning may set the epoch after `iter`."""
        if self._batches is None:
            self._batches, rows = [], 0
            for item in self._source:
                self._ahead.append(copy.copy(item))  # a sampler may use one list for all its batches
                self._batches.append([_hashable(index) for index in (item if self._batched else [item])])
                if (rows := rows + len(self._batches[-1])) > self._most:
                    self._batches = []
                    break
        return self._batches


class _Recorder:
    """Stands in for a sampler, and keeps its latest pass."""

    def __init__(self, sampler: Any, batched: bool, rows: int) -> None:
        self._sampler, self._batched, self._rows = sampler, batched, rows
        self.latest: Draw | None = None

    def __iter__(self) -> Iterator[Any]:
        self.latest = Draw(self._sampler, self._batched, self._rows)
        return iter(self.latest)

    def __len__(self) -> int:
        return len(self._sampler)


class WatchedLoader:
    """Gives the batches of `loader`, which is not changed, and knows their indices."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._twin: DataLoader[Any] = copy.copy(loader)
        batched = loader.batch_sampler is not None
        name = "batch_sampler" if batched else "sampler"
        self._recorder = _Recorder(getattr(loader, name), batched, len(loader.dataset))
        # DataLoader refuses a new sampler by assignment. Persistent workers (`_iterator`) would keep the old one.
        vars(self._twin).update({name: self._recorder, "in_order": True, "_iterator": None})

    def __iter__(self) -> Iterator[Any]:
        self._twin.worker_init_fn = self.worker_init_fn  # Lightning sets it on this object, to seed the workers
        return iter(self._twin)

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def drawn(self) -> list[list[Hashable]]:
        """The indices of each batch of the pass in progress."""
        return [] if self._recorder.latest is None else self._recorder.latest.batches()


def watched(loader: Any) -> Any:
    """A `WatchedLoader` where a row's position does not tell whether it is a repeat, and otherwise the loader."""
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        return loader
    if hasattr(loader, "state_dict") or not hasattr(loader.dataset, "__len__"):
        return loader  # reading ahead would move the position that a stateful loader saves
    sampler = sampler_of(loader)
    plain = has_stock_batches(loader) and (
        has_stock_order(sampler) or type(sampler) in (SequentialSampler, RandomSampler)
    )
    unordered = is_padded(loader) and not getattr(loader, "in_order", True)
    return loader if plain and not unordered else WatchedLoader(loader)


def repeats_in(loader: Any, shard: int, drop_all: bool) -> Counter[Hashable]:
    """How many draws of each index this rank leaves out. Every rank must call this, and all raise or none does.

    `loader` is a `WatchedLoader` or None. Ranks with the same `shard` are meant to see the same rows.
    """
    batches = [] if loader is None else loader.drawn()
    mine, sampler = list(itertools.chain.from_iterable(batches)), sampler_of(loader)
    dealt = _dealt(sampler) if mine and has_stock_order(sampler) else []
    stock = bool(dealt) and Counter(dealt) == Counter(mine)  # a batch sampler may have rows of its own
    shard = sampler.rank if isinstance(sampler, DistributedSampler) else shard
    size = 0 if loader is None else len(loader.dataset)
    shards, indices, stocks, sizes, widths = zip(
        *from_every_rank((shard, mine, stock, size, max(map(len, batches), default=0))), strict=True
    )
    if all(stocks):
        return Counter(dealt[-1:] if ends_in_repeat(sampler) else [])
    by_shard = dict(zip(shards, indices, strict=True))
    if len(set(sizes)) > 1 or not size:  # the ranks have datasets of their own
        return Counter()
    if not drop_all and not _only_padded(list(by_shard.values()), size, max(widths), _is_distributed(loader)):
        return Counter()
    earlier = {index for other, drawn in by_shard.items() if other < shard for index in drawn}
    return Counter(mine) - Counter(set(mine) - earlier)


def from_every_rank(value: Any) -> list[Any]:
    values: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def _only_padded(shards: Sequence[Sequence[Hashable]], size: int, batch_size: int, distributed: bool) -> bool:
    """Whether the repeats are there to even the shards out, and not because the sampler wants some rows more often."""
    distinct = len(set().union(*shards))
    repeats, one_step = sum(map(len, shards)) - distinct, len(shards) * batch_size
    if not distributed:  # each rank may have its own dataset, unless they plainly divide one among them
        return distinct == size and repeats < one_step and all(len(set(shard)) < size for shard in shards)
    if repeats < len(shards) or (distinct == size and repeats < one_step):
        return True
    if distinct < size and repeats >= one_step:  # drawn with replacement
        return False
    raise InputError(
        f"The ranks draw {distinct:,} different rows and {repeats:,} repeats, which may be padding or oversampling. "
        'To count each row once, give MetricsCallback repeats="drop".'
    )


def _is_distributed(loader: Any) -> bool:
    """Whether a sampler says that it divides one dataset among the ranks."""
    outer = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    parts = [outer, *getattr(outer, "__dict__", {}).values()]
    return any(hasattr(part, name) for part in parts for name in ("num_replicas", "world_size"))


def _dealt(sampler: Any) -> list[Hashable]:
    """The indices that a sampler with the stock order gives in this pass."""
    is_wrapper = type(sampler).__iter__ is not DistributedSampler.__iter__
    # Lightning's wrapper deals out positions in another sampler's pass, which it holds as its dataset.
    return [_hashable(sampler.dataset[i] if is_wrapper else i) for i in DistributedSampler.__iter__(sampler)]


def _hashable(index: Any) -> Hashable:
    index = index.tolist() if hasattr(index, "tolist") else index
    return index if isinstance(index, int | str) else repr(index)
