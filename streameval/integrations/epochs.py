"""One rank's share of an epoch, and the total over the ranks in which each row counts once."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist

from streameval.core.accumulator import Accumulator
from streameval.errors import InputError
from streameval.inputs.containers import tensor_to_numpy
from streameval.integrations.draws import from_every_rank
from streameval.integrations.feeds import Source, kept_rows, tensors_in
from streameval.integrations.torch import all_merge


class Epoch:
    """An accumulator for each feed. A feed is one loader, or several whose batches arrive together.

    `shard` is this rank's place among those that get different rows, or None in a run with one process.
    """

    def __init__(
        self, template: Accumulator[Any], feeds: int, number: int, shard: int | None, repeats: str, training: bool
    ) -> None:
        self.number, self.shard, self._repeats, self._training = number, shard, repeats, training
        self.metrics = [template.empty() for _ in range(feeds)]
        self._sources: list[list[Source]] = [[] for _ in range(feeds)]
        self._first_batches: dict[int, bytes] = {}
        self._failure: str | None = None

    def follow(self, feed: int, loader: Any, cycle: int | None, skipped: int) -> None:
        """Add a loader that has begun its pass to a feed. Every rank must call this."""
        if self._repeats != "keep":
            with self._on_every_rank():
                source = Source(
                    loader, shard=self.shard, drop_all=self._repeats == "drop", cycle=cycle, skipped=skipped
                )
                self._sources[feed].append(source)

    def update(self, feed: int, batch_idx: int, parts: Sequence[Any], arguments: dict[str, Any]) -> None:
        """`parts` has each of the feed's loaders' share of the batch."""
        if self.shard is not None and feed not in self._first_batches:
            digest, ranks = _digest(parts), [source.rank for source in self._sources[feed]]
            self._first_batches[feed] = digest and digest + repr(ranks).encode()
        if self._sources[feed] and not self._failure:
            with self._on_every_rank():
                keep = kept_rows(self._sources[feed], parts, batch_idx, arguments.get("y_true"), self._training)
                if keep is not None:
                    if not any(keep):
                        return
                    arguments = _masked(arguments, keep)
        self.metrics[feed].update(**arguments)

    def total(self, feed: int) -> Any:
        """The feed's rows on all ranks. Every rank must call this."""
        local = self.metrics[feed]
        if self.shard is None:
            return local
        # Ranks have the same rows if they hold parts of one model, or if nothing divided the data among them.
        first = self._first_batches.get(feed) if self._repeats != "keep" else None
        content = first and hashlib.sha256(first + local.to_bytes()).digest()
        failures, shards, contents = zip(*from_every_rank((self._failure, self.shard, content)), strict=True)
        if failure := next(filter(None, failures), None):
            raise InputError(failure)
        rank = dist.get_rank()
        is_copy = self.shard in shards[:rank] or (content and content in contents[:rank])
        return all_merge(local.empty() if is_copy else local)

    def state_dict(self) -> dict[str, Any]:
        return {"number": self.number, "metrics": [metrics.state_dict() for metrics in self.metrics]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.number = state["number"]
        for metrics, saved in zip(self.metrics, state["metrics"], strict=True):
            metrics.load_state_dict(saved)

    @contextlib.contextmanager
    def _on_every_rank(self) -> Iterator[None]:
        """Keep an error for `total`, where all ranks raise it. Raised by one alone, it would leave the rest waiting."""
        try:
            yield
        except InputError as error:
            self._failure = f'{error} To count rows as often as they come, give MetricsCallback repeats="keep".'
            if self.shard is None:
                raise InputError(self._failure) from None


def _masked(arguments: dict[str, Any], keep: list[bool]) -> dict[str, Any]:
    given = arguments.get("mask")
    mask = torch.ones(len(keep), dtype=torch.bool) if given is None else torch.as_tensor(given).clone()
    for name, rows in {"y_true": arguments.get("y_true", mask), "mask": mask}.items():
        if len(rows) != len(keep):
            raise InputError(
                f"{name} has {len(rows)} rows for a batch of {len(keep)}, so the rows that the sampler repeated "
                "cannot be left out. Keep the batch axis first, and drop rows with 'mask' instead of by indexing."
            )
    mask[[row for row, kept in enumerate(keep) if not kept]] = False
    return arguments | {"mask": mask}


def _digest(batch: Any) -> bytes:
    """Empty for a batch with no tensors, of which nothing is known."""
    tensors = (tensor for tensor in tensors_in(batch) if type(tensor) is torch.Tensor and not tensor.is_nested)
    return b"".join(hashlib.sha256(tensor_to_numpy(t).tobytes()).digest() for t in tensors if not t.is_sparse)
