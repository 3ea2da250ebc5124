"""From a format's raw columns to complete rows of the kinds that were asked for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.aliases import Array, BoolArray
from streameval.errors import InputError
from streameval.tables.dates import to_times
from streameval.tables.labels import as_label, as_text, to_categories
from streameval.tables.numbers import Notation, to_lists, to_numbers
from streameval.tables.problems import Fault
from streameval.tables.table import Kind, Raw


@dataclass
class Block:
    """Rows with no missing value, which remember where they came from."""

    columns: dict[str, Any]
    span: int
    offsets: Array | None
    passed_over: Counter[str]
    omitted: int = 0
    file: str = ""
    first_row: int = 0

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def offset(self, index: int) -> int:
        return index if self.offsets is None else int(self.offsets[index])

    def error(self, fault: Fault) -> InputError:
        return fault.located(self.file, self.first_row + self.offset(fault.index))


def typed(raw: Raw, kinds: Mapping[str, Kind], notation: Notation, time_forms: Mapping[str, Any], omit: bool) -> Block:
    """A `Fault` from here counts rows as `Raw.offsets` does."""
    block = Block({}, raw.span, raw.offsets, raw.passed_over)
    gaps: dict[str, BoolArray] = {}
    for (name, kind), array in zip(kinds.items(), raw.columns, strict=True):
        try:
            block.columns[name] = array = _converted(array, kind, notation, time_forms.get(name))
        except Fault as fault:
            raise Fault(block.offset(fault.index), fault.cause, name) from None
        except pa.ArrowNotImplementedError:
            raise Fault(block.offset(0), f"values of type {array.type} cannot be read as {kind!r}", name) from None
        if (missing := _missing(array, kind)) is not None:
            gaps[name] = missing
    if gaps and not omit:
        name = min(gaps, key=lambda name: int(gaps[name].argmax()))
        raise Fault(
            block.offset(int(gaps[name].argmax())), "the value is missing. --omit-missing skips such rows", name
        )
    if gaps:
        kept = np.flatnonzero(~np.logical_or.reduce(list(gaps.values())))
        block.omitted = len(block) - len(kept)
        block.columns = {name: array.take(kept) for name, array in block.columns.items()}
        block.offsets = kept if raw.offsets is None else raw.offsets[kept]
    return block


def _converted(array: Any, kind: Kind, notation: Notation, time_form: str | None) -> Any:
    if kind == "time":
        return to_times(array, time_form, notation)
    if kind in ("label", "text"):
        return to_categories(array, as_label if kind == "label" else as_text)
    return to_numbers(array, notation) if kind == "number" else to_lists(array, notation)


def _missing(array: Any, kind: Kind) -> BoolArray | None:
    if kind == "number":
        flags = np.isnan(array.to_numpy(zero_copy_only=False))
    elif array.null_count or kind == "scores":
        flags = array.is_null().to_numpy(zero_copy_only=False)
    else:
        return None
    if kind == "scores" and (inner := _missing(array.flatten(), "number")) is not None:
        flags[array.value_parent_indices().to_numpy()[inner]] = True
    return flags if flags.any() else None
