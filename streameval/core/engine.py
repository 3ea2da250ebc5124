"""The update that feeds statistics, for a lone metric or a set."""

from collections.abc import Sequence
from sys import modules
from typing import Any, Self, TypeVar

from numpy import ascontiguousarray, ndarray

from streameval.aliases import Array, Data
from streameval.core.accumulator import Accumulator
from streameval.core.eager import TRACER, call_untraced, tracing
from streameval.core.inbox import LARGEST_BATCH, LARGEST_MATRIX, Inbox
from streameval.core.state import Batch, State, Tally
from streameval.inputs.direct import VIEWS, best_classes, flattened, selected
from streameval.inputs.rows import Field
from streameval.interrupts import held
from streameval.jit import DTYPES

R = TypeVar("R")


class Engine(Accumulator[R]):
    """An accumulator whose state is a tally of statistics: a lone metric, or a set."""

    _state: Tally
    _inbox: Inbox | None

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
            weight, inbox = sample_weight, self._inbox
            if weight is not None and type(weight) is not ndarray:
                weight = VIEWS[type(weight)](weight)
            if (
                inbox is not None
                and mask is None
                and truth.dtype is inbox.truth_dtype
                and pred.dtype is inbox.pred_dtype
                and truth.strides == inbox.truth_strides
                and pred.strides == inbox.pred_strides
                and (
                    inbox.weight_dtype is None
                    if weight is None
                    else weight.dtype is inbox.weight_dtype and weight.strides == inbox.weight_strides
                )
                and inbox.append(truth, pred, weight, inbox.buffer) > 0
            ):
                return
            if weight is None and mask is None:
                if self._add_plain(truth, pred, None):
                    return
            else:
                labels = pred if pred.size <= LARGEST_MATRIX else self._labels(truth, pred)
                plain = truth.ndim == labels.ndim == 1 or self._is_small_matrix(truth, labels)
                if plain and (rows := selected(truth, labels, weight, mask)) and self._add_plain(*rows):
                    return
            if pred.size > LARGEST_BATCH and pred.dtype in DTYPES:
                y_pred = pred  # converting it may have been work
        self._take(self._plan.read(y_true, y_pred, sample_weight, mask, ()))

    def _add_plain(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        """Take valid vectors, or valid small matrices, and say whether these were."""
        if truth.ndim == pred.ndim == 1:
            truth, pred = truth.ravel(), pred.ravel()
        elif self._is_small_matrix(truth, pred):
            truth, pred = ascontiguousarray(truth), ascontiguousarray(pred)
            with self._lock:
                return self._gather(truth, pred, weight)
        elif (rule := self._plan.matrices) is not None and truth.shape[1:] == (rule.width,):  # perhaps one-hot
            return False
        else:
            truth, pred = flattened(truth, self._labels(truth, pred), self._plan.flattens)
        if self._plan.limits is None or len(truth) != len(pred):
            return False
        with self._lock:
            if len(truth) <= LARGEST_BATCH and self._gather(truth, pred, weight):
                return True
            return self._commit(self._current().try_direct, truth, pred, weight)  # type: ignore[no-any-return]

    def _is_small_matrix(self, truth: Array, pred: Array) -> bool:
        rule = self._plan.matrices
        return rule is not None and pred.size <= LARGEST_MATRIX and rule.fit(truth, pred)

    def _labels(self, truth: Array, pred: Array) -> Array:
        """Statistics that take both vectors and matrices want no more of class scores than each row's best class."""
        rule = self._plan.matrices
        usable = rule is not None and self._plan.limits is not None and rule.fit(truth, pred)
        return best_classes(pred) if usable else pred

    def _gather(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        """Put valid rows in the inbox, or failing that in an empty one that suits them. A lone batch earns none."""
        inbox = self._inbox
        suits = inbox is not None and inbox.suits(truth, pred, weight)
        if inbox is not None and suits and inbox.append(truth, pred, weight, inbox.buffer) > 0:
            return True
        state = self._current()
        if not len(truth) or not self._count(state) or truth.dtype not in DTYPES or pred.dtype not in DTYPES:
            return False
        if inbox is None or not (suits and inbox.full_grown):
            inbox = Inbox(truth, pred, weight, self._plan, inbox)
            self._commit(self._replace_inbox, inbox)
        return bool(inbox.append(truth, pred, weight, inbox.buffer) > 0)

    def _replace_inbox(self, new: Inbox | None) -> None:
        if self._inbox is not None:
            self._inbox.drain(self._state, reopen=False)
        self._inbox = new

    def _break(self, error: BaseException) -> None:
        super()._break(error)
        self._inbox = None

    def _current(self) -> Any:
        owner: Any = self._owner or self
        if owner._inbox is not None and owner._inbox.has_rows():
            owner._commit(owner._inbox.drain, owner._state)
        return owner._state

    def _adopt(self, other: Self) -> None:
        with self._lock, held:
            self._commit(self._replace_inbox, None)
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
