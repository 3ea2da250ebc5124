"""Columns pair by their names, where those say more than their order does."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any

from streameval.errors import InputError
from streameval.inputs.containers import Column

_AUTOMATIC = re.compile(r"(column_|field_|f|_)\d+")  # what polars, Arrow and Spark call columns that have no name


def reordered(column: Column, order: Sequence[int]) -> Column:
    """With its last axis in this order."""
    if list(order) == sorted(order):
        return column
    return dataclasses.replace(column, values=column.values.take(order, axis=-1), names=None)


def like(truth: Column, pred: Column) -> Column:
    """The predictions, in the order of the truth's columns if they are named after those."""
    order = truth.names and pred.names and order_of(pred.names, truth.names)
    return reordered(pred, order) if order else pred


def batch_kind(truth: Column, pred: Column) -> str | None:
    """The columns' order, which every batch of a stream must share: its state knows them by position alone."""
    found = truth.names or pred.names
    return f"the columns {', '.join(map(repr, found))}" if found else None


@functools.lru_cache(maxsize=64)
def order_of(names: tuple[Any, ...], wanted: Sequence[Any]) -> tuple[int, ...] | None:
    """The column of each wanted name, or None if the columns are named after something else.

    They may differ from those in letter case, and by a prefix or suffix that all share, as in "p_cat" and "p_dog".
    """
    if len(names) != len(wanted) or all(_AUTOMATIC.fullmatch(str(name)) for name in names):
        return None
    for spelled in (_text, lambda name: _text(name).strip().casefold()):
        have, need = list(map(spelled, names)), list(map(spelled, wanted))
        if order := _places(have, need):
            return order
        if order := _places(need, have):  # the wanted names have the prefix, as in "true_a" beside "a"
            return tuple(sorted(range(len(order)), key=order.__getitem__))
    known = {text for text, name in zip(need, wanted, strict=True) if isinstance(name, str)}
    for place, (text, expected) in enumerate(zip(have, need, strict=True)):
        if text != expected and text in known:
            raise InputError(
                f"Column {place} of y_pred is named {names[place]!r}, but stands where {wanted[place]!r} should, and "
                "the other names do not say which column is which. Rename the columns, or pass an array in order."
            )
    return None


def _text(name: Any) -> str:
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def _places(have: list[str], need: list[str]) -> tuple[int, ...] | None:
    places = {name: place for place, name in enumerate(have)}
    for name in sorted((name for name in need if name in have[0]), key=len, reverse=True):
        for prefix, _, suffix in (have[0].partition(name), have[0].rpartition(name)) if name else [("", "", "")]:
            order = tuple(places.get(prefix + other + suffix, -1) for other in need)
            if -1 not in order and len(set(order)) == len(order):
                return order
    return None
