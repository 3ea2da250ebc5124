"""The update that feeds statistics, for a lone metric or a set."""

from abc import abstractmethod
from collections.abc import Mapping
from sys import modules
from types import MappingProxyType
from typing import Any, Never, TypeVar

from numpy import ndarray

from streameval.aliases import Array, Data
from streameval.core.accumulator import Accumulator
from streameval.core.eager import TRACER, call_untraced, tracing
from streameval.core.help import unknown_keyword
from streameval.core.inbox import LARGEST_BATCH, LARGEST_MATRIX
from streameval.core.plan import Batch
from streameval.core.state import Tally
from streameval.inputs.plain import VIEWS
from streameval.inputs.rows import Field
from streameval.jit import DTYPES

R = TypeVar("R")
NO_TAGS: Mapping[str, Any] = MappingProxyType({})
_MISSING: Any = object()  # so that a call with another library's keywords gets as far as our own error


class Engine(Accumulator[R]):
    """An accumulator whose state is a tally of statistics: a lone metric, or a set."""

    #: Whether `update` takes truth and prediction, as the members of a set must.
    paired = True

    def update(
        self,
        y_true: Data = _MISSING,
        y_pred: Data = _MISSING,
        *,
        sample_weight: Data = None,
        mask: Data = None,
        **unknown: Never,
    ) -> None:
        """Add a batch, or one row: all of it, or on an error none.

        Truth comes first, as in scikit-learn. `mask` is true for the rows to keep; the others are not validated.
        """
        if unknown:
            raise self._misuse(unknown)
        if TRACER in modules and tracing():
            call_untraced(Engine.update, self, y_true, y_pred, sample_weight=sample_weight, mask=mask)
            return
        truth = y_true if type(y_true) is ndarray else VIEWS[type(y_true)](y_true)
        pred = y_pred if type(y_pred) is ndarray else VIEWS[type(y_pred)](y_pred)
        weight, inbox = sample_weight, self._inbox
        if weight is not None and type(weight) is not ndarray:
            weight = VIEWS[type(weight)](weight)

        # 1. Small plain batches wait in the inbox. One that is like the last costs just these lines.
        if inbox is not None and mask is None:
            dtypes = truth.dtype is inbox.truth_dtype and pred.dtype is inbox.pred_dtype
            alike = dtypes and truth.strides == inbox.truth_strides and pred.strides == inbox.pred_strides
            if weight is None:
                alike = alike and inbox.weight_dtype is None
            else:
                alike = alike and weight.dtype is inbox.weight_dtype and weight.strides == inbox.weight_strides
            if alike and inbox.append(truth, pred, weight, inbox.buffer) > 0:
                return
        if arrays := self.plan.simplified(truth, pred, weight, mask, LARGEST_MATRIX):
            first, second, weight = arrays
            if (second.ndim > 1 or len(first) <= LARGEST_BATCH) and self.gather(first, second, weight, NO_TAGS):
                return
            # 2. Other plain batches go straight to the statistics.
            if second.ndim == 1 and self._add_plain(first, second, weight):
                return
        # 3. All else goes through the readers.
        if y_true is _MISSING or y_pred is _MISSING:
            raise self._misuse(unknown)
        converted = pred.size > LARGEST_BATCH and pred.dtype in DTYPES
        self._take(self.plan.read_fully(y_true, pred if converted else y_pred, sample_weight, mask, NO_TAGS))

    def read_batch(
        self,
        y_true: Data,
        y_pred: Data,
        *,
        sample_weight: Data = None,
        mask: Data = None,
        tags: Mapping[str, Field] = NO_TAGS,
        fully: bool = False,
    ) -> Batch:
        return (self.plan.read_fully if fully else self.plan.read)(y_true, y_pred, sample_weight, mask, tags)

    def plain_tags(self, columns: dict[str, Any]) -> dict[str, Any] | None:
        return {} if self.paired else None

    def new_state(self) -> Tally:
        return Tally(self.plan)

    @abstractmethod
    def evaluate_slots(self, state: Tally) -> Any: ...

    def _add_plain(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        if self._owner is not None:
            return False
        with self._lock:
            state: Tally = self._state if self._inbox is None else self._current()
            return (
                state.add_plain(truth, pred, weight)
                if state.can_undo
                else self._commit(state.add_plain, truth, pred, weight)
            )

    def _misuse(self, keywords: Mapping[str, Any]) -> Exception:
        call, known = f"{type(self).__name__}.update", ("y_true", "y_pred", "sample_weight", "mask")
        return (
            unknown_keyword(call, next(iter(keywords)), known)
            if keywords
            else TypeError(f"{call}() needs y_true and y_pred.")
        )
