"""A `compute_metrics` for the Hugging Face `Trainer`."""

from typing import Any, Literal

import numpy as np
from accelerate.state import GradientState  # type: ignore[import-untyped]

from streameval.aliases import Array, Data
from streameval.core.accumulator import Accumulator
from streameval.errors import InputError
from streameval.inputs.containers import to_column
from streameval.inputs.options import choice, flag
from streameval.integrations.gathered import Evaluation

_PADDING = -100


class ComputeMetrics:
    """Pass as `Trainer(compute_metrics=...)`, with or without `batch_eval_metrics`. `metrics` is a template.

    `shift` must be given where each row is a sequence of tokens: True for a causal language model, whose logits at one
    position predict the label at the next, and False for other models.

    Whole-number labels of -100 are left out. In float labels -100 could be a target, so there it raises unless
    `ignore_index` is -100, to leave it out, or None, to keep it.

    Where the model gives several outputs, `output` is the position of the scores, the loss not counted. Where it takes
    several labels, `label` is the position of the truth.

    The `Trainer` has gathered every rank's rows before it calls this, so nothing needs merging. Rows that were repeated
    to fill the last batch are left out. Where they cannot be found it raises, unless `repeats` is "keep".
    """

    def __init__(
        self,
        metrics: Accumulator[Any],
        *,
        shift: bool | None = None,
        ignore_index: int | Literal["auto"] | None = "auto",
        output: int = 0,
        label: int | None = None,
        repeats: Literal["auto", "keep"] = "auto",
    ) -> None:
        if not isinstance(metrics, Accumulator):
            raise InputError(f"ComputeMetrics cannot use {metrics!r}. Pass a metric such as se.F1(), or a MetricSet.")
        if not (ignore_index in (None, "auto") or isinstance(ignore_index, int)):
            raise InputError(f'ignore_index must be a whole number, None or "auto", not {ignore_index!r}.')
        choice("repeats", repeats, ("auto", "keep"))
        #: The accumulator of the last finished evaluation, for the curves and matrices that a log cannot hold.
        self.total: Any = metrics.empty()
        self._running = metrics.empty()
        self._pass: tuple[Any, int] | None = None
        self._shift = None if shift is None else flag("shift", shift)
        self._ignore_index, self._output, self._label = ignore_index, output, label
        self._repeats = repeats

    def __call__(self, prediction: Any, compute_result: bool | None = None) -> dict[str, float]:
        """Take one batch, or a whole evaluation if `compute_result` is not given. The last call gives the values."""
        current = _current_pass()
        if compute_result is None or current != self._pass:
            self._running, self._pass = self._running.empty(), current
        final, evaluation = compute_result is None or bool(compute_result), Evaluation.calling()
        batches = self._batches(prediction.predictions, prediction.label_ids)
        if evaluation is not None and batches:
            scores, truth = batches[-1]
            if evaluation.generates and truth.ndim == 2 and _are_tokens(scores):
                raise InputError(
                    "With predict_with_generate=True the predictions are generated text, whose tokens do not line up "
                    "with the labels. Turn it off to score each next token. Or decode both in a compute_metrics of "
                    "your own, and pass on one label for each row."
                )
            if self._repeats == "auto":
                rows = sum(len(np.atleast_1d(labels)) for _, labels in batches)
                if repeated := evaluation.repeated(rows, compute_result is not None, final):
                    batches[-1] = scores[:-repeated], truth[:-repeated]
        for batch in batches:
            self._update(*batch)
        if not final:
            return {}
        self.total, self._pass = self._running, None
        return dict(self.total.to_dict())

    def _batches(self, outputs: Data, labels: Data) -> list[tuple[Any, Array]]:
        """Scores and truth. eval_do_concat_batches=False gives lists of batches."""
        pairs = zip(outputs, labels, strict=True) if isinstance(labels, list) else [(outputs, labels)]
        return [
            (
                _chosen(scores, self._output, "output"),
                to_column(_chosen(truth, self._label, "label"), "label_ids").values,
            )
            for scores, truth in pairs
        ]

    def _update(self, scores: Any, truth: Array) -> None:
        keep = self._kept(truth)
        per_token = truth.ndim == 2 and scores.ndim == 3
        if self._shift is None and (per_token or (truth.ndim == 2 and _are_tokens(scores))):
            raise InputError(
                f"The labels have shape {truth.shape}, a sequence to each row. Pass shift=True for a causal language "
                "model, which predicts the next label, or shift=False for any other model."
            )
        if self._shift:
            if truth.ndim != 2:
                raise InputError(f"shift=True needs a sequence of labels in each row, not shape {truth.shape}.")
            # The labels move and the logits stay, since a slice of the logits would have to be copied.
            truth, keep = np.roll(truth, -1, axis=1), np.roll(keep, -1, axis=1)
            keep[:, -1:] = False
        if per_token and tuple(scores.shape[:2]) == truth.shape:  # else as many tokens as classes would be ambiguous
            truth, keep, scores = truth.ravel(), keep.ravel(), scores.reshape(truth.size, scores.shape[2])
        self._running.update(truth, scores, mask=None if keep.all() else keep)

    def _kept(self, truth: Array) -> Array:
        if self._ignore_index is None:
            return np.ones(truth.shape, bool)
        keep: Array = truth != (_PADDING if self._ignore_index == "auto" else self._ignore_index)
        if self._ignore_index == "auto" and truth.dtype.kind == "f" and not keep.all():
            raise InputError(
                "The labels are floats and some are -100, which may be padding or a target. Give ComputeMetrics "
                "ignore_index=-100 to leave them out, or ignore_index=None to keep them."
            )
        return keep


def _are_tokens(scores: Any) -> bool:
    return "int" in str(scores.dtype)


def _chosen(values: Data, position: int | None, option: str) -> Any:
    if not isinstance(values, tuple | list):
        values, position = (values,), position or 0
    if position is None or not -len(values) <= position < len(values):
        raise InputError(f"The Trainer gave {len(values)} {option}(s). Set {option}= to the position of one, from 0.")
    return values[position]


def _current_pass() -> tuple[Any, int]:
    """What tells an evaluation from an interrupted one before it, as the Trainer gives no signal at the start.

    accelerate stacks each loader that it starts, and an interrupted one stays on the stack, so the height differs
    even when the loader is reused.
    """
    stack = GradientState().dataloader_references
    return stack[-1], len(stack)
