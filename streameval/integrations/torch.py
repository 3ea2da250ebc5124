"""Merge accumulators across the ranks of `torch.distributed`."""

import os
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from streameval.core.accumulator import Accumulator, from_bytes
from streameval.errors import FormatError, MergeError
from streameval.inputs.options import whole
from streameval.integrations.padding import padding_mask

__all__ = ["all_merge", "padding_mask"]

A = TypeVar("A", bound=Accumulator[Any])


def all_merge(metrics: A, *, group: "dist.ProcessGroup | None" = None, expected_count: int | None = None) -> A:
    """A new accumulator with the rows of every rank, the same on each. `metrics` is not changed.

    Every rank of `group` must call this, even one with no rows. It takes two collectives, whatever `metrics` holds.
    If the ranks' options differ, all of them raise `MergeError`. Outside a distributed run it gives a copy.

    `expected_count` is the number of rows in the whole data, those that `nan_policy="omit"` skips included. Any other
    total raises `MergeError`, which catches a sampler that pads or drops rows.
    """
    if dist.is_available() and dist.is_initialized():
        total = _merged(metrics, _exchange(metrics, group))
    elif os.environ.get("WORLD_SIZE", "1") != "1":
        raise MergeError(
            f"WORLD_SIZE is {os.environ['WORLD_SIZE']}, but there is no process group, so the other ranks' rows would "
            "be missing. Call all_merge between init_process_group and destroy_process_group."
        )
    else:
        total = _accumulator(metrics).copy()
    if expected_count is not None:
        _check_count(total.count + total.omitted, whole("expected_count", expected_count, 0, 2**63 - 1))
    return total


def _accumulator(metrics: A) -> A:
    if not isinstance(metrics, Accumulator):
        raise MergeError(f"Cannot merge a {type(metrics).__name__}. Pass one metric, or several in a MetricSet.")
    return metrics


def _exchange(metrics: Accumulator[Any], group: "dist.ProcessGroup | None") -> list[bytes]:
    """Every rank's state. A rank that has none to send sends its error, so that the others are not left waiting."""
    if dist.get_rank(group) < 0:
        raise MergeError(f"Rank {dist.get_rank()} is not in this group. Call all_merge on the group's ranks only.")
    failure = None
    try:
        payload = _accumulator(metrics).to_bytes()
    except Exception as error:
        payload, failure = f"{type(error).__name__}: {error}".encode(errors="replace"), error

    heads = _all_gather(np.array([len(payload), failure is not None], np.int64), group)
    padded = np.zeros(heads[:, 0].max(), np.uint8)  # gloo gathers equal sizes only
    padded[: len(payload)] = np.frombuffer(payload, np.uint8)
    states = [row[:size].tobytes() for row, size in zip(_all_gather(padded, group), heads[:, 0], strict=True)]
    for rank in np.flatnonzero(heads[:, 1]):
        raise MergeError(f"Rank {rank} could not send its state. {states[rank].decode()}") from failure
    return states


def _all_gather(values: np.ndarray[Any, Any], group: "dist.ProcessGroup | None") -> np.ndarray[Any, Any]:
    mine = torch.from_numpy(values).to(_device(group))
    everyone = mine.new_empty((dist.get_world_size(group), len(mine)))
    dist.all_gather(list(everyone), mine, group=group)
    return everyone.cpu().numpy()


def _device(group: "dist.ProcessGroup | None") -> str:
    """The CPU if the group can use it. NCCL cannot, and "cuda" is then the rank's current device."""
    devices = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    return "cpu" if "cpu" in devices else devices[0]


def _merged(metrics: A, states: list[bytes]) -> A:
    total = metrics.empty()
    for rank, state in enumerate(states):  # in one order everywhere, so that all ranks round alike
        try:
            total.merge(from_bytes(state))
        except (MergeError, FormatError) as error:
            raise MergeError(f"The state of rank {rank} does not fit this rank's. {error}") from error
    return total


def _check_count(found: int, expected: int) -> None:
    if found > expected:
        cause = "DistributedSampler repeats rows to even out its shards: update with mask=padding_mask(loader, i)"
    elif found < expected:
        cause = "Look for drop_last=True, a loop that ended early, or rows dropped by mask= or ignore_index="
    else:
        return
    raise MergeError(f"The ranks hold {found:,} rows, but expected_count is {expected:,}. {cause}.")
