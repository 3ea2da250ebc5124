"""The update that feeds statistics, for a lone metric or a set."""

from collections.abc import Sequence
from sys import modules
from typing import Any, Self, TypeVar

from numpy import ndarray

from streameval.aliases import Array, Data
from streameval.core.accumulator import Accumulator
from streameval.core.eager import TRACER, call_untraced, tracing
from streameval.core.inbox import LARGEST_BATCH, LARGEST_MATRIX, USABLE, Inbox, MatrixInbox
from streameval.core.state import Batch, State, Tally
from streameval.inputs.direct import VIEWS, best_classes, flattened, selected
from streameval.inputs.rows import Field
from streameval.jit import DTYPES

R = TypeVar("R")


class Engine(Accumulator[R]):
    """An accumulator whose state is a tally of statistics: a lone metric, or a set."""

    _state: Tally
    _inbox: Any  # an Inbox, a MatrixInbox or None

    def update(self, y_true: Data, y_pred: Data, *, sample_weight: Data = None, mask: Data = None) -> None:
        """Add a batch, or one row: all of it, or on an error none.

        Truth comes first, as in scikit-learn. `mask` is true for the rows to keep; the others are not validated.
        """
        if TRACER in modules and tracing():
            call_untraced(Engine.update, self, y_true, y_pred, sample_weight=sample_weight, mask=mask)
            return
        if self._direct:
            # The short way. A small batch costs what these lines cost, so they call as little as they can.
            truth = y_true if type(y_true) is ndarray else VIEWS[type(y_true)](y_true)
            pred = y_pred if type(y_pred) is ndarray else VIEWS[type(y_pred)](y_pred)
            if sample_weight is None and mask is None:
                inbox = self._inbox
                if (
                    inbox is not None
                    and truth.dtype is inbox.truth_dtype
                    and pred.dtype is inbox.pred_dtype
                    and truth.strides == inbox.truth_strides
                    and pred.strides == inbox.pred_strides
                    and inbox.append(truth, pred, inbox.buffer) > 0
                ) or self._add_plain(truth, pred):
                    return
            elif self._plan.limits is not None and (
                vectors := selected(truth, self._labels(truth, pred), sample_weight, mask)
            ):
                with self._lock:
                    if self._current().try_direct(*vectors):
                        return
            if pred.size > LARGEST_BATCH and pred.dtype in DTYPES:
                y_pred = pred  # converting it may have been work
        self._take(self._plan.read(y_true, y_pred, sample_weight, mask, ()))

    def _add_plain(self, truth: Array, pred: Array) -> bool:
        """Take valid vectors, or valid small matrices, and say whether these were."""
        rule = self._plan.matrices
        if rule is not None and pred.size <= LARGEST_MATRIX and rule.fit(truth, pred):
            with self._lock:
                if self._offer(truth, pred):
                    return True
                self._current()
                if len(pred) and self._outgrown(truth, pred):
                    self._inbox = MatrixInbox(truth, pred, rule, self._close_inbox(MatrixInbox))
                return self._offer(truth, pred)
        if self._plan.limits is None or (rule is not None and truth.shape[1:] == (rule.width,)):  # perhaps one-hot
            return False
        truth, pred = flattened(truth, self._labels(truth, pred))
        if len(truth) != len(pred):
            return False
        with self._lock:
            if len(truth) <= LARGEST_BATCH and self._offer(truth, pred):
                return True
            if not self._current().try_direct(truth, pred, None):
                return False
            if USABLE and len(truth) <= LARGEST_BATCH and self._outgrown(truth, pred):
                self._inbox = Inbox(truth, pred, self._plan.limits, self._close_inbox(Inbox))
        return True

    def _labels(self, truth: Array, pred: Array) -> Array:
        """Statistics that take both vectors and matrices want no more of class scores than each row's best class."""
        rule = self._plan.matrices
        return best_classes(pred) if rule is not None and rule.fit(truth, pred) else pred

    def _offer(self, truth: Array, pred: Array) -> bool:
        return bool(self._inbox is not None and self._inbox.suits(truth, pred) and self._inbox.offer(truth, pred))

    def _outgrown(self, truth: Array, pred: Array) -> bool:
        """Whether to make a new inbox. A lone batch earns none."""
        if self._inbox is None:
            return self._count(self._state) > len(truth)
        return not (self._inbox.suits(truth, pred) and self._inbox.full_grown)

    def _close_inbox(self, kind: type = object) -> Any:
        """Empty the inbox for good. It is returned if it is of this kind, for the next to outgrow."""
        inbox, self._inbox = self._inbox, None
        if inbox is not None:
            inbox.drain(self._state, reopen=False)
        return inbox if isinstance(inbox, kind) else None

    def _current(self) -> Any:
        owner: Any = self._owner or self
        if owner._inbox is not None:
            owner._inbox.drain(owner._state)
        return owner._state

    def _adopt(self, other: Self) -> None:
        with self._lock:
            self._close_inbox()
            super()._adopt(other)

    def _start(self, state: State) -> None:
        super()._start(state)
        self._direct, self._inbox = self._plan.limits is not None or self._plan.matrices is not None, None

    def _read(
        self, y_true: Data, y_pred: Data, *, sample_weight: Data = None, mask: Data = None, tags: Sequence[Field] = ()
    ) -> Batch:
        return self._plan.read(y_true, y_pred, sample_weight, mask, tags)

    def _blank(self) -> Tally:
        return Tally(self._plan)
