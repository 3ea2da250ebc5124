"""Per-row summaries of multiclass scores, made where the scores are.

`ClassScores` works on the host. `DeviceScores` gives the same summaries for a tensor on an accelerator, so that only
a few values per row cross to the host.
"""

import math
import sys
from typing import Any

import numpy as np

from streameval import numerics
from streameval.aliases import Array, Data, FloatArray
from streameval.inputs import argmax
from streameval.inputs.containers import Column, library_of, to_column
from streameval.inputs.domains import ANY
from streameval.inputs.plain import NOT_PLAIN
from streameval.jit import Kernel, helper, reordered
from streameval.locks import once
from streameval.numerics import COLUMN, copy_column


def on_accelerator(data: Data) -> bool:
    library = library_of(type(data))
    if library == "torch":
        return not data.is_cpu
    return library.startswith("jax") and any(device.platform != "cpu" for device in data.devices())


class ClassScores:
    """Scores with the classes along `axis`. Every method gives flat arrays with one entry per row."""

    def __init__(self, column: Column, axis: int) -> None:
        shape = column.values.shape
        values = column.numbers()
        if values.dtype.kind != "f":
            values = values.astype(np.float64)
        self._blocks: Any = values.reshape(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
        if self._blocks.shape[2] == 1:
            self._rows = self._blocks[:, :, 0]

    @once
    def _rows(self) -> Any:
        return np.ascontiguousarray(self._blocks.swapaxes(1, 2)).reshape(-1, self._blocks.shape[1])

    def matrix(self) -> Array:
        """All the scores, as (rows, classes)."""
        return np.asarray(self._rows)

    def rows(self, positions: Array) -> Array:
        return self._host(self._rows[positions]).reshape(len(positions), self._rows.shape[1])

    @once
    def best(self) -> tuple[Array, Array]:
        """The first class with the highest score, and that score; it is NaN if any of the row's is."""
        blocks, classes, run = self._blocks.shape
        if run == 1 and classes > 24 and self._blocks.dtype == np.float64:
            winners = self._rows.argmax(axis=1)
            return winners, self.at(winners)
        winners, scores = np.empty(blocks * run, np.int32), np.empty(blocks * run, self._blocks.dtype)
        along_rows = argmax.best_of_long_rows if classes > 24 else argmax.best_of_short_rows(classes)
        (along_rows if run == 1 else argmax.best_of_planes)[scores.dtype,](self._blocks, winners, scores)
        return winners, scores

    def at(self, classes: Array) -> Array:
        """Each row's score for its own class."""
        scores = np.empty(len(classes), self._rows.dtype)
        _gather[scores.dtype, classes.dtype](self._rows, classes, scores)
        return scores

    def top_k_credit(self, classes: Array, k: int) -> Array:
        """The chance that the row's own class is among the best `k`, with ties broken at random; NaN if a score is."""
        out, rows = np.empty(len(classes)), self._rows
        work = np.empty(COLUMN, rows.dtype), np.empty((3, COLUMN), np.int32)
        _top_k_credit[rows.dtype,](rows, self.at(classes), k, *work, out)
        return out

    @once
    def probability_sums(self) -> tuple[Array, Array]:
        """The sum of the row and of its squares. The first is infinite if a value is outside [0, 1]."""
        out = np.empty((2, len(self._rows)))
        _probability_sums[self._rows.dtype,](self._rows, out)
        return out[0], out[1]

    def exponential_sums(self) -> tuple[Array, Array]:
        """The sums of exp(score - the row's highest) and of its square."""
        out = np.empty((2, len(self._rows)))
        _exponential_sums[self._rows.dtype,](self._rows, self.best[1], out)
        return out[0], out[1]

    def _host(self, values: Any) -> Array:
        return values  # type: ignore[no-any-return]


class DeviceScores(ClassScores):
    """Written in the operations that PyTorch and JAX share. Sums are in float32, which every device has."""

    def __init__(self, scores: Any, axis: int) -> None:
        torch = library_of(type(scores)) == "torch"
        self._xp = sys.modules["torch" if torch else "jax.numpy"]
        scores = scores.detach() if torch else scores
        if scores.dtype != self._xp.float64:
            scores = scores.float() if torch else scores.astype("float32")
        self._rows = self._xp.moveaxis(scores, axis, -1).reshape(-1, scores.shape[axis])

    def matrix(self) -> Array:
        return self._host(self._rows).reshape(self._rows.shape)

    @once
    def best(self) -> tuple[Array, Array]:
        return self._host(self._rows.argmax(axis=1)), self._host(self._xp.amax(self._rows, axis=1))

    def at(self, classes: Array) -> Array:
        return self._host(self._rows[np.arange(len(classes)), classes])

    def top_k_credit(self, classes: Array, k: int) -> Array:
        rows, own = self._rows, self._beside(self.at(classes))
        above, equal, missing = (self._host(flags.sum(axis=1)) for flags in (rows > own, rows == own, rows != rows))
        return np.where(missing > 0, np.nan, _credit(k, above, equal))

    @once
    def probability_sums(self) -> tuple[Array, Array]:
        rows = self._rows
        sums, squares = self._sums(self._xp.where((rows < 0) | (rows > 1), math.inf, rows))
        return sums, squares

    def exponential_sums(self) -> tuple[Array, Array]:
        return self._sums(self._xp.exp(self._rows - self._beside(self.best[1])))

    def _sums(self, values: Any) -> tuple[Array, Array]:
        return self._host(values.sum(axis=1)).astype(np.float64), self._host((values * values).sum(axis=1))

    def _beside(self, values: Array) -> Any:
        return self._xp.asarray(values.copy(), device=self._rows.device)[:, None]

    def _host(self, values: Any) -> Array:
        return to_column(values, "y_pred").numbers()


def best_classes(scores: Array) -> Array:
    """The class with the highest score in each row, unless a score is missing."""
    winners, top = ClassScores(Column("y_pred", scores), 1).best
    return winners if ANY.holds(top) else NOT_PLAIN


def log_odds(logits: Array, winners: Array) -> FloatArray:
    """log(p / (1 - p)) for the softmax p of each row. It ranks as p does, but never saturates."""
    out = np.empty(logits.shape)
    _log_odds(logits, winners, out)
    return out


@Kernel
def _gather(rows: Array, classes: Array, scores: Array) -> None:
    for i in range(len(rows)):
        scores[i] = rows[i, np.uint64(classes[i])]


@helper
def _credit(k: int, above: Any, equal: Any) -> Any:
    return np.minimum(np.maximum(k - above, 0), equal) / equal


@Kernel
def _top_k_credit(rows: Array, scores: Array, k: int, work: Array, counts: Array, out: FloatArray) -> None:
    width, above, equal, below = rows.shape[1], counts[0], counts[1], counts[2]
    for start in range(0, len(rows), COLUMN):
        credit = out[start : start + COLUMN]
        own, column = scores[start : start + COLUMN], work[: len(credit)]
        if width < 16:
            above[:], equal[:], below[:] = 0, 0, 0
            for c in range(width):
                copy_column(rows, start, c, column)
                for i in range(len(own)):
                    score, mine = column[i], own[i]
                    above[i] += score > mine
                    equal[i] += score == mine
                    below[i] += score < mine
        else:
            for i in range(len(own)):
                row, mine = rows[start + i], own[i]
                more = same = less = 0
                for c in range(width):
                    more, same, less = more + (row[c] > mine), same + (row[c] == mine), less + (row[c] < mine)
                above[i], equal[i], below[i] = more, same, less
        for i in range(len(own)):
            credit[i] = _credit(k, above[i], equal[i]) if above[i] + equal[i] + below[i] == width else np.nan


@reordered
def _row_probability_sums(row: Array) -> tuple[Any, Any]:
    total, squares = np.float64(0), np.float64(0)
    for c in range(len(row)):
        value = np.float64(row[c])
        total += np.inf if (value < 0) | (value > 1) else value
        squares += value * value
    return total, squares


@Kernel
def _probability_sums(rows: Array, out: FloatArray) -> None:
    for i in range(len(rows)):
        out[0, i], out[1, i] = _row_probability_sums(rows[i])


@helper
def _exp_below(score: Any, top: Any) -> Any:
    return numerics.exp(np.float64(score) - np.float64(top))


@reordered
def _row_exponential_sums(row: Array, top: Any) -> tuple[float, float]:
    total = squares = 0.0
    for c in range(len(row)):
        value = _exp_below(row[c], top)
        total += value
        squares += value * value
    return total, squares


@Kernel
def _exponential_sums(rows: Array, top: Array, out: FloatArray) -> None:
    for i in range(len(rows)):
        out[0, i], out[1, i] = _row_exponential_sums(rows[i], top[i])


@Kernel
def _log_odds(logits: Array, winners: Array, out: FloatArray) -> None:
    for i in range(len(logits)):
        row, odds, winner = logits[i], out[i], winners[i]
        top, second = np.float64(row[winner]), -1e300
        for c in range(len(row)):
            second = max(second, -1e300 if c == winner else np.float64(row[c]))
        # The others are summed relative to the runner-up, so that the winner's odds stay finite.
        rest = 0.0
        for c in range(len(row)):
            odds[c] = numerics.exp(min(np.float64(row[c]) - second, 0.0))
        odds[winner] = 0.0
        for c in range(len(row)):
            rest += odds[c]
        scale = numerics.exp(min(second - top, 0.0))
        for c in range(len(row)):
            odds[c] = (np.float64(row[c]) - top) - numerics.log1p((rest - odds[c]) * scale)
        odds[winner] = (top - second) - numerics.log(rest) if rest > 0 else np.inf
