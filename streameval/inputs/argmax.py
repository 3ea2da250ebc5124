"""Kernels that find each row's best class and its score, in (blocks, classes, run) scores. A NaN wins."""

import functools
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.jit import Kernel, helper


@functools.cache
def best_of_short_rows(width: int) -> Kernel:
    """A kernel for each width: only a loop of known length unrolls, and lets the loop around it vectorise."""

    def find(blocks: Array, winners: Array, scores: Array) -> None:
        flat = blocks.reshape(blocks.size)
        for i in range(len(winners)):
            winner, top, missing = np.int32(0), flat[np.uint64(i * width)], False
            for c in range(1, width):
                score = flat[np.uint64(i * width + c)]
                winner = np.int32(c) if score > top else winner
                top = score if score > top else top
                missing |= score != score
            winners[i], scores[i] = winner, np.float32(np.nan) if missing else top

    return Kernel(find)


@helper
def _ranked(score: Any, column: int) -> Any:
    """A float32 and its column as one integer. The largest is that of the first NaN, or else the first best score."""
    bits = np.float32(score + np.float32(0)).view(np.int32)  # -0.0 becomes 0.0
    order = np.int32(0x7FFFFFFF if score != score else bits ^ (bits >> 31 & 0x7FFFFFFF))
    return (np.int64(order) << 32) - column


@Kernel
def best_of_long_rows(blocks: Array, winners: Array, scores: Array) -> None:
    """For float32. Memory delivers four rows at once much faster than one after another."""
    rows, last, quarter = blocks.reshape(blocks.shape[:2]), len(blocks) - 1, (len(blocks) + 3) // 4
    for i in range(quarter):
        places = i, min(i + quarter, last), min(i + 2 * quarter, last), min(i + 3 * quarter, last)
        a, b, c, d = rows[places[0]], rows[places[1]], rows[places[2]], rows[places[3]]
        best_a = best_b = best_c = best_d = -(1 << 63)
        for j in range(len(a)):
            best_a, best_b = max(best_a, _ranked(a[j], j)), max(best_b, _ranked(b[j], j))
            best_c, best_d = max(best_c, _ranked(c[j], j)), max(best_d, _ranked(d[j], j))
        for k, best in enumerate((best_a, best_b, best_c, best_d)):
            winner = -best & 0xFFFFFFFF
            winners[places[k]], scores[places[k]] = winner, rows[places[k], winner]


@Kernel
def best_of_planes(blocks: Array, winners: Array, scores: Array) -> None:
    run = blocks.shape[2]
    for i in range(len(blocks)):
        for start in range(0, run, 2048):
            stop = min(start + 2048, run)
            winner, top = winners[i * run + start : i * run + stop], scores[i * run + start : i * run + stop]
            winner[:], top[:] = 0, -np.inf
            for c in range(blocks.shape[1]):
                plane = blocks[i, c, start:stop]
                for j in range(len(plane)):
                    better = (plane[j] > top[j]) | (plane[j] != plane[j])
                    winner[j] = c if better else winner[j]
                    top[j] = plane[j] if better else top[j]
