"""Where `DistributedSampler` repeats rows to make its shards equally long."""

from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset

from streameval.errors import InputError
from streameval.inputs.options import whole

_WAY_OUT = "Give the DistributedSampler drop_last=True, or have the dataset return each row's index and mask by that."


def padding_mask(loader: DataLoader[Any], batch_idx: int) -> torch.Tensor:
    """The `mask=` for one batch of `loader`: false for a row that `DistributedSampler` repeated, true for the others.

    It holds with shuffling, and is all true for a loader that is not distributed.
    """
    size = batch_length(loader, whole("batch_idx", batch_idx, 0, _batches(loader) - 1))
    mask = torch.ones(size, dtype=torch.bool)
    mask[-1] = batch_idx != padded_batch(loader)
    return mask


def batch_length(loader: DataLoader[Any], batch_idx: int) -> int:
    size = _batch_size(loader)
    return min(size, len(sampler_of(loader)) - batch_idx * size)


def padded_batch(loader: Any) -> int | None:
    """The batch whose last row is a repeat. A shard has at most one such row, and it comes last."""
    if not is_padded(loader):
        return None
    sampler, size = sampler_of(loader), _batch_size(loader)
    if not has_stock_order(sampler):
        raise InputError(f"{type(sampler).__name__} has its own order, so its repeats cannot be found. {_WAY_OUT}")
    if not getattr(loader, "in_order", True):
        raise InputError("The loader has in_order=False, so its repeated rows cannot be found. Leave that option out.")
    return (len(sampler) - 1) // size if ends_in_repeat(sampler) else None


def has_stock_order(sampler: Any) -> bool:
    # Lightning's wrapper has its own __iter__, but deals positions out through the stock one.
    stock = ("DistributedSampler.__iter__", "DistributedSamplerWrapper.__iter__")
    return isinstance(sampler, DistributedSampler) and type(sampler).__iter__.__qualname__ in stock


def has_stock_batches(loader: Any) -> bool:
    return loader.batch_sampler is None or type(loader.batch_sampler).__iter__ is BatchSampler.__iter__


def ends_in_repeat(sampler: Any) -> bool:
    """Whether this rank's shard of a sampler with the stock order was filled up."""
    return bool((len(sampler) - 1) * sampler.num_replicas + sampler.rank >= len(sampler.dataset))


def is_padded(loader: Any) -> bool:
    """Whether any rank's shard has a repeated row."""
    sampler = sampler_of(loader)
    return isinstance(sampler, DistributedSampler) and sampler.total_size > len(sampler.dataset)  # type: ignore[arg-type]


def sampler_of(loader: Any) -> Any:
    return getattr(getattr(loader, "batch_sampler", None), "sampler", getattr(loader, "sampler", None))


def _batches(loader: Any) -> int:
    if not isinstance(loader, DataLoader):
        raise InputError(f"Pass the DataLoader, not a {type(loader).__name__}.")
    if isinstance(loader.dataset, IterableDataset):
        raise InputError("An IterableDataset has no sampler to pad it. Update without this mask.")
    return len(loader)


def _batch_size(loader: Any) -> int:
    batches = loader.batch_sampler
    if not has_stock_batches(loader):
        raise InputError(f"{type(batches).__name__} makes its own batches, so repeats cannot be found. {_WAY_OUT}")
    return 1 if batches is None else int(batches.batch_size)
