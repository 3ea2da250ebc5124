"""What some metrics need of a batch, and how they read it."""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streameval.aliases import Array, Data
from streameval.errors import InputError
from streameval.inputs.containers import to_column
from streameval.inputs.plain import VIEWS, Arrays, Plain, check_plain, selected
from streameval.inputs.rows import Field, Reader, Rows, squeezed
from streameval.jit import DTYPES
from streameval.locks import once
from streameval.statistics.base import Spec

#: The same batch as each reader of an accumulator saw it, in the order of its plan.
Batch = Sequence[Rows]


class Plan:
    """The distinct statistics and readers that some metrics need."""

    def __init__(
        self, specs: Iterable[Spec[Any]], no_columns: str | None = None, counted: Iterable[Reader] = ()
    ) -> None:
        """`no_columns` is the error for (rows, columns) truth, where a metric could read that in two ways.

        The rows of the `counted` readers feed no statistic.
        """
        self._given, self.no_columns = tuple(specs), no_columns
        self.specs = tuple(dict.fromkeys(self._given))
        self.readers = (*dict.fromkeys(spec.reader for spec in self.specs), *counted)
        self._places = {spec: place for place, spec in enumerate(self.specs)}
        self._by_identity = {id(spec): self._places[spec] for spec in self._given}  # far faster than hashing one
        self.fed_by = [[i for i, spec in enumerate(self.specs) if spec.reader == reader] for reader in self.readers]

        declared = [{(form.width, form.wide_truth): form for form in r.declared_plain()} for r in self.readers]
        common = [shape for shape in declared[0] if all(shape in forms for forms in declared)]
        plain = {bool(shape[0]): functools.reduce(operator.and_, (d[shape] for d in declared)) for shape in common}
        #: The batches that every reader has declared plain.
        self.vectors: Plain | None = plain.get(False)
        self.matrices: Plain | None = plain.get(True)
        self._rule = None if self.vectors is None else self.vectors.rule

    @once
    def first_checks(self) -> bool:
        """Whether the first statistic can test plain vectors in the pass that adds them."""
        return self.vectors is not None and self.specs[0].create(0).checks == (self.vectors.truth, self.vectors.pred)

    def place(self, spec: Spec[Any]) -> int:
        place = self._by_identity.get(id(spec))
        return self._places[spec] if place is None else place

    def simplified(self, truth: Array, pred: Array, weight: Array | None, mask: Data, most: int = 0) -> Arrays | None:
        """The rows that count as contiguous plain arrays, whose values are still to be tested, if they are such.

        They are vectors, or matrices of `most` values at most.
        """
        vectors, matrices = self.vectors, self.matrices
        if truth.dtype not in DTYPES or pred.dtype not in DTYPES:
            return None
        if matrices is not None and pred.ndim == 2 and matrices.fits(truth, pred):
            if pred.size <= most:
                return selected(np.ascontiguousarray(truth), np.ascontiguousarray(pred), weight, mask)
            if matrices.to_vector is None or (pred := matrices.to_vector(pred)).ndim > 1:
                return None
        if vectors is None:
            return None
        first, second = truth.shape, pred.shape
        if first != second or len(first) != 1:
            any_shape = vectors.any_shape and self.no_columns is None and weight is None and mask is None
            pair = first == second or first == (*second, 1) or second == (*first, 1)
            if not pair or not (any_shape or first[1:] in ((), (1,))):
                return None
        if weight is None and mask is None:
            return truth.ravel(), pred.ravel(), None
        return selected(truth.ravel(), pred.ravel(), weight, mask)

    def holds(self, truth: Array, pred: Array, weight: Array | None) -> bool:
        """Whether simplified vectors are plain in their values too."""
        kind = truth.dtype, pred.dtype, weight is None or weight.dtype.char
        return bool(check_plain[kind](truth, pred, weight, self._rule) > 0)

    def read(self, y_true: Data, y_pred: Data, weight: Data, mask: Data, tags: Mapping[str, Field]) -> Batch:
        """A batch for the statistics: as it is if it is plain, and otherwise through the readers."""
        if self.vectors is not None and (mask is None or not tags):
            weights = None if weight is None else VIEWS[type(weight)](weight)
            arrays = self.simplified(VIEWS[type(y_true)](y_true), VIEWS[type(y_pred)](y_pred), weights, mask)
            if arrays and self.holds(*arrays) and (rows := _tagged(*arrays, tags)) is not None:
                return [rows] * len(self.readers)
        return self.read_fully(y_true, y_pred, weight, mask, tags)

    def read_fully(self, y_true: Data, y_pred: Data, weight: Data, mask: Data, tags: Mapping[str, Field]) -> Batch:
        """Through the readers, which alone raise errors. Their rows mean the same once joined with other batches'."""
        if self.no_columns is not None:
            y_true = to_column(y_true, "y_true")
            if len(shape := squeezed(y_true.values.shape[1:])) == 1:
                raise InputError(f"y_true has shape {y_true.values.shape}. {self.no_columns.format(columns=shape[0])}")
        return [reader.read(y_true, y_pred, weight, mask, tags) for reader in self.readers]


def _tagged(truth: Array, pred: Array, weight: Array | None, tags: Mapping[str, Field]) -> Rows | None:
    """The rows, if each tag is valid, and is one value or a vector."""
    values = {}
    for name, tag in tags.items():
        shape = tag.column.values.shape
        if shape not in ((), truth.shape) or tag.column.hidden is not None or not tag.domain.holds(tag.values):
            return None
        values[name] = tag.values if shape else tag.values.repeat(len(truth))
    weight = None if weight is None else weight.astype(np.float64, copy=False)
    return Rows(truth, pred, weight, values, tags["group"].keys if "group" in tags else None)
