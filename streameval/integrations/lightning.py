"""A callback that evaluates and logs metrics in a Lightning `Trainer`."""

import importlib
import importlib.util
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

import torch

from streameval.core.accumulator import Accumulator
from streameval.errors import InputError
from streameval.inputs.options import choice
from streameval.integrations.draws import watched
from streameval.integrations.epochs import Epoch
from streameval.integrations.handover import Handover

if TYPE_CHECKING:
    from lightning.pytorch import Callback
else:
    # The two packages have separate Callback classes, and each Trainer wants its own.
    _modules = [
        name for name in ("lightning.pytorch", "pytorch_lightning") if importlib.util.find_spec(name.split(".")[0])
    ]
    _bases = [importlib.import_module(name).Callback for name in _modules or ["lightning.pytorch"]]
    Callback = type("Callback", tuple(_bases), {})

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}
_ARGUMENTS = ("y_true", "y_pred", "sample_weight", "mask", "group", "time")


class MetricsCallback(Callback):
    """Accumulates what the steps return, and at each epoch's end logs values such as `val_accuracy`.

    The step of each of `stages` ("train", "val", "test") returns a dict with `y_true` and `y_pred`, and with
    `sample_weight`, `mask` or `group` if it has them; an empty dict skips the batch. Or `select(outputs, batch)` gives
    the keywords for `update`. `metrics` is a template, and `prefix` goes between the stage and the metric's name.

    With several processes the states are merged, without the rows that a sampler repeated to even the shards out, so
    every rank logs the value that one process would. Where it is not clear which rows those are, all ranks raise. Then
    `repeats="drop"` counts each index of a custom sampler once, and `repeats="keep"` counts rows as they come.
    """

    def __init__(
        self,
        metrics: Accumulator[Any],
        *,
        stages: str | Iterable[str] = ("val", "test"),
        prefix: str = "",
        prog_bar: bool = False,
        select: Callable[[Any, Any], Mapping[str, Any]] | None = None,
        repeats: Literal["auto", "drop", "keep"] = "auto",
    ) -> None:
        if not isinstance(metrics, Accumulator):
            raise InputError(f"MetricsCallback cannot use {metrics!r}. Pass a metric such as se.F1(), or a MetricSet.")
        self._stages = (stages,) if isinstance(stages, str) else tuple(stages)
        for stage in self._stages:
            choice("stages", stage, tuple(_STEPS))
        self._template, self._prefix, self._prog_bar, self._select = metrics.empty(), prefix, prog_bar, select
        choice("repeats", repeats, ("auto", "drop", "keep"))
        self._repeats = repeats
        self._totals: dict[str, Any] = {}
        self._handover = Handover()
        self._running: dict[str, Epoch] = {}
        self._logged: set[str] = set()
        self._saved: Mapping[str, Any] = {}

    @property
    def totals(self) -> dict[str, Any]:
        """The last finished epoch's accumulators, over all ranks, by stage: "val", or "val/dataloader_idx_1"."""
        self._receive()
        return self._totals

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._receive()
        if trainer.world_size > 1 and not isinstance(trainer.strategy.process_dataloader, _Watcher):
            trainer.strategy.process_dataloader = _Watcher(trainer)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if trainer.strategy.launcher is not None and trainer.local_rank == 0:
            self._handover.send(self._totals)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        saved, self._saved = self._saved, {}
        self._running.pop("train", None)
        if saved and trainer.world_size == 1:
            self._begin("train", trainer)
            self._running["train"].load_state_dict(saved)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._running.pop("train", None)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        epoch = self._running.get("train")
        if epoch is None or epoch.number != trainer.current_epoch:
            # Not at on_train_epoch_start: the loaders have not begun by then, and a resumed run may not get that call.
            self._begin("train", trainer, skipped=batch_idx)
        self._update("train", trainer, outputs, batch, batch_idx, 0)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end("train", trainer, pl_module)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._begin("val", trainer)

    def on_validation_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._update("val", trainer, outputs, batch, batch_idx, dataloader_idx)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end("val", trainer, pl_module)

    def on_test_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._begin("test", trainer)

    def on_test_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._update("test", trainer, outputs, batch, batch_idx, dataloader_idx)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end("test", trainer, pl_module)

    @property
    def state_key(self) -> str:
        return self._generate_state_key(metrics=self._template.describe(), stages=self._stages, prefix=self._prefix)

    def state_dict(self) -> dict[str, Any]:
        """The training epoch in progress. With several ranks it is left out, as only rank 0's would be written."""
        epoch = self._running.get("train")
        return epoch.state_dict() if epoch is not None and epoch.shard is None else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._saved = state_dict

    def _receive(self) -> None:
        if (sent := self._handover.receive(self._template)) is not None:
            self._totals = sent

    def _begin(self, stage: str, trainer: Any, skipped: int = 0) -> None:
        if stage not in self._stages:
            return
        if trainer.world_size > 1 and not torch.distributed.is_initialized():
            raise InputError(
                f"{type(trainer.strategy).__name__} does not use torch.distributed, so ranks cannot merge."
            )
        if skipped:
            warnings.warn("This epoch's train metrics cover only the batches since the run resumed.", stacklevel=2)
        loaders, mode = _loaders(trainer)
        apart, shard = mode == "sequential", _shard(trainer)
        feeds = len(loaders.flattened) if apart else 1
        epoch = Epoch(self._template, feeds, trainer.current_epoch, shard, self._repeats, training=stage == "train")
        cycles = mode == "max_size_cycle" and len(loaders.flattened) > 1
        for index, loader in enumerate(loaders.flattened):
            cycle = _length(loader) if cycles else None
            if cycles and cycle is None and stage != "train" and self._repeats != "keep":
                raise InputError(
                    "A loader without a length may start again unseen, and its rows would count twice. Combine the "
                    'loaders with mode="max_size" or "min_size", or give MetricsCallback repeats="keep".'
                )
            # On resuming, a loader that saves no state starts from its first batch again.
            epoch.follow(index if apart else 0, loader, cycle, 0 if hasattr(loader, "state_dict") else skipped)
        self._running[stage] = epoch

    def _update(self, stage: str, trainer: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int) -> None:
        if stage not in self._stages or (isinstance(outputs, Mapping) and not outputs):
            return
        if self._select is not None:
            arguments = dict(self._select(outputs, batch))
        elif isinstance(outputs, Mapping) and "y_true" in outputs and "y_pred" in outputs:
            arguments = {name: outputs[name] for name in _ARGUMENTS if name in outputs}
        else:
            found = f"the keys {list(outputs)}" if isinstance(outputs, Mapping) else type(outputs).__name__
            raise InputError(
                f"{_STEPS[stage]} must return a dict with 'y_true' and 'y_pred', but the callback got {found}. Return "
                f"them, pass select=, or leave {stage!r} out of stages=."
            )
        self._running[stage].update(dataloader_idx, batch_idx, _parts(trainer, batch), arguments)

    def _end(self, stage: str, trainer: Any, module: Any) -> None:
        epoch = self._running.pop(stage, None)
        if epoch is None or trainer.sanity_checking:
            return
        self._totals = {name: total for name, total in self._totals.items() if name.partition("/")[0] != stage}
        for index in range(len(epoch.metrics)):
            suffix = f"/dataloader_idx_{index}" if len(epoch.metrics) > 1 else ""
            self._totals[stage + suffix] = total = epoch.total(index)
            values = total.to_dict(f"{stage}_{self._prefix}")
            self._log(trainer, module, {name + suffix: value for name, value in values.items()})

    def _log(self, trainer: Any, module: Any, values: dict[str, float]) -> None:
        for other in trainer.callbacks:
            if isinstance(other, MetricsCallback) and other is not self and (both := other._logged & values.keys()):
                raise InputError(f"Two callbacks log {min(both)!r}. Give one of them a prefix=.")
        self._logged.update(values)
        dtype = torch.float32 if module.device.type == "mps" else torch.float64
        # The values are equal on all ranks. Lightning warns unless it syncs them, and a maximum changes no digit.
        module.log_dict(
            {name: torch.tensor(value, dtype=dtype, device=module.device) for name, value in values.items()},
            prog_bar=self._prog_bar,
            sync_dist=True,
            reduce_fx="max",
            add_dataloader_idx=False,
        )


class _Watcher:
    """Takes the place of the strategy's `process_dataloader`. No hook of a callback sees a loader before it begins."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._process = trainer, trainer.strategy.process_dataloader

    def __call__(self, loader: Any) -> Any:
        trainer, loader = self._trainer, self._process(loader)
        stage = trainer.state.stage.dataloader_prefix
        ours = (callback for callback in trainer.callbacks if isinstance(callback, MetricsCallback))
        return watched(loader) if any(stage in c._stages and c._repeats != "keep" for c in ours) else loader


def _shard(trainer: Any) -> int | None:
    """With tensor parallelism it differs from the rank: the ranks that hold parts of one model get the same rows."""
    if trainer.world_size == 1:
        return None
    return int((trainer.distributed_sampler_kwargs or {}).get("rank", trainer.global_rank))


def _loaders(trainer: Any) -> tuple[Any, str]:
    """The `CombinedLoader` in use, and its mode. Nothing public gives them."""
    loaders = trainer._active_loop._combined_loader
    return loaders, loaders._mode


def _length(loader: Any) -> int | None:
    try:
        return len(loader) or None
    except (TypeError, NotImplementedError):
        return None


def _parts(trainer: Any, batch: Any) -> list[Any]:
    """Each loader's share of a batch. If a hook has rearranged it, the shares are unknown and empty."""
    loaders, mode = _loaders(trainer)
    if mode == "sequential" or len(loaders.flattened) == 1:
        return [batch]

    def shares(layout: Any, part: Any) -> Iterator[Any]:
        if any(layout is loader for loader in loaders.flattened):
            yield part
        else:
            for key in layout if isinstance(layout, Mapping) else range(len(layout)):
                yield from shares(layout[key], part[key])

    try:
        return list(shares(loaders.iterables, batch))
    except (LookupError, TypeError):
        return [None] * len(loaders.flattened)
