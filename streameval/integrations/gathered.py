"""What the Hugging Face `Trainer` does not tell `compute_metrics` about the rows that it gathered."""

import inspect
from typing import Any

from accelerate.data_loader import (  # type: ignore[import-untyped]
    BatchSamplerShard,
    DataLoaderDispatcher,
    IterableDatasetShard,
)
from torch.utils.data import BatchSampler, DistributedSampler
from transformers import Seq2SeqTrainer, Trainer

from streameval.errors import InputError
from streameval.integrations.padding import is_padded, sampler_of


class Evaluation:
    """A `Trainer.evaluation_loop` in progress, made from its local variables."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._trainer, self._loader = variables["self"], variables["dataloader"]
        self._ranks: int = self._trainer.accelerator.num_processes
        self._seen, self._last = variables.get("observed_num_examples"), variables.get("observed_batch_size")
        self.generates = bool(getattr(self._trainer.args, "predict_with_generate", False))

    @classmethod
    def calling(cls) -> "Evaluation | None":
        """The evaluation that led to this call, if any. Only the stack has it: `compute_metrics` gets just arrays."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code.co_name == "evaluation_loop":
                variables = frame.f_locals
                if isinstance(variables.get("self"), Trainer) and "dataloader" in variables:
                    return cls(variables)
        return None

    def repeated(self, rows: int, batched: bool, final: bool) -> int:
        """How many rows at the end of this call's `rows` only fill the last batch up."""
        if self._ranks == 1:
            return 0
        self._check_divided()
        if not final:
            return 0
        if not self._seen or not self._last:
            raise _unclear("The Trainer did not count the rows of its batches.", "Give it batches of tensors.")
        padding, remainder = self._padding(self._seen * self._ranks), getattr(self._loader, "remainder", -1)
        trims = remainder > 0 and not isinstance(self._trainer, Seq2SeqTrainer)
        gathered = (self._last if batched else self._seen) * self._ranks
        if rows == gathered - padding or padding == (self._last * self._ranks - remainder if trims else 0):
            return 0
        if rows == gathered:
            return padding
        raise _unclear(
            f"The ranks gathered {gathered:,} rows, {padding:,} of them repeats, but ComputeMetrics got {rows:,}.",
            "Pass it one row for each example, and evaluate a Subset in place of a sampler that leaves rows out.",
        )

    def _check_divided(self) -> None:
        """Raise unless each rank gets other rows."""
        sizes = (getattr(self._trainer, f"get_{kind}_size", lambda: 1)() for kind in ("tp", "cp", "sp"))
        if max(sizes) > 1:
            raise _unclear(
                "With tensor, context or sequence parallelism the Trainer gathers each row from several ranks.",
                "Evaluate in a loop of your own, and call all_merge with the data-parallel group.",
            )
        divided = isinstance(sampler_of(self._loader), DistributedSampler) and not is_padded(self._loader)
        if not hasattr(self._loader, "remainder") and not divided:
            raise _unclear("The loader is not accelerate's.", "Pass it through trainer.accelerator.prepare.")

    def _padding(self, gathered: int) -> int:
        loader = self._loader
        # Not isinstance: accelerate's loaders give DataLoader as their __class__.
        if issubclass(type(loader), DataLoaderDispatcher):
            return int(-loader.remainder % self._ranks)
        shard = loader.sampler if isinstance(loader.sampler, BatchSamplerShard) else loader.batch_sampler
        if isinstance(shard, BatchSamplerShard):
            batches = shard.batch_sampler
            stock = type(batches) is BatchSampler
            return max(gathered - (len(batches.sampler) if stock else sum(map(len, batches))), 0)
        if not isinstance(loader.dataset, IterableDatasetShard) or loader.dataset.drop_last:
            return 0
        try:
            return max(gathered - len(loader.dataset.dataset), 0)
        except TypeError:
            raise _unclear(
                "The dataset has no length and dispatch_batches is False, so the last batch is filled up unseen.",
                "Give the dataset a __len__, or leave dispatch_batches unset.",
            ) from None


def _unclear(cause: str, way_out: str) -> InputError:
    return InputError(
        f'Some rows may count twice. {cause} {way_out} To count rows as they come, give ComputeMetrics repeats="keep".'
    )
