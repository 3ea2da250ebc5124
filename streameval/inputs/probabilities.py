"""What counts as a probability: in [0, 1] and adding up to 1, but for the rounding of the dtype that it was made in.

That dtype is read off the values, since callers often widen half-precision results before they pass them.
"""

import numpy as np

from streameval.aliases import Array, BoolArray
from streameval.errors import InputError
from streameval.inputs.domains import PROBABILITY

SLACK = 1e-4  # beyond 0 or 1, in any dtype
SUM_TOLERANCE = 0.01  # probabilities that were rounded for a file miss 1 by this much
_BFLOAT16_SUM_TOLERANCE = 0.05  # exp(log_softmax) keeps only five bits of a small probability

NEEDED = "Probabilities lie in [0, 1]. If these are logits, say from_logits=True"
NEEDED_IN_ROWS = NEEDED.replace("]", "] and each row's add up to 1")


def barely_outside(values: Array) -> BoolArray:
    """Outside [0, 1] by `SLACK` at most, or by a few steps of float16 or bfloat16."""
    with np.errstate(all="ignore"):
        steps = 1024 * np.maximum(values - 1.0, 0.0 - values, dtype=np.float64)
    return np.asarray((steps > 0) & ((steps <= 1024 * SLACK) | ((steps <= 16) & (steps == np.floor(steps)))))


def clipped(values: Array) -> Array:
    """With what lies barely outside [0, 1] moved onto it."""
    if values.dtype.kind != "f" or PROBABILITY.holds(values):
        return values
    return np.where(barely_outside(values), values.clip(0, 1), values)


def add_up(rows: Array) -> BoolArray:
    """Which rows of a matrix are probabilities that add up to 1."""
    with np.errstate(all="ignore"):
        narrow = rows.astype(np.float32)
        bfloat16 = ((narrow == rows) & (narrow.view(np.uint32) & 0xFFFF == 0)).all(axis=1)
        near = abs(rows.sum(axis=1, dtype=np.float64) - 1) <= np.where(bfloat16, _BFLOAT16_SUM_TOLERANCE, SUM_TOLERANCE)
    return np.asarray(near & (((rows >= 0) & (rows <= 1)) | barely_outside(rows)).all(axis=1))


def refuse_as_logits(rows: Array) -> None:
    """Raise if rows that were declared logits are all probabilities, which a second softmax would flatten."""
    rows = rows[~np.isnan(rows).any(axis=1)]
    # A few real logits can come near a sum of 1 by chance, but not this near.
    few = rows.size < 8 and (abs(rows.sum(axis=1) - 1) > 1e-6).any()
    if len(rows) and not few and add_up(rows).all():
        raise InputError(
            "y_pred's rows are probabilities that add up to 1, but from_logits=True says that they are logits. Leave "
            "out from_logits, or pass the scores from before the softmax."
        )
