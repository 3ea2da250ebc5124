"""The period that each row falls in."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import InputError
from streameval.inputs.times import duration
from streameval.tables.problems import quoted


@dataclass(frozen=True)
class Every:
    """Periods are counted from 1970 in UTC, as a `Window`'s panes are."""

    length: int
    unit: str  # NumPy's: "s" for seconds, or "M" for calendar months

    @classmethod
    def of(cls, text: str) -> "Every":
        if found := re.fullmatch(r"([1-9]\d{0,2}) ?(mo|y)", text.strip().lower()):
            return cls(int(found[1]) * (12 if found[2] == "y" else 1), "M")
        try:
            seconds = duration("--every", text)
        except InputError:
            seconds = 0.5
        if not seconds.is_integer():
            raise InputError(
                f"--every is whole seconds or months, as in 90s, 15m, 1h, 1d, 1w, 1mo or 1y, not {quoted(text)}."
            )
        return cls(int(seconds), "s")

    @property
    def name(self) -> str:
        return f"{self.length}{'mo' if self.unit == 'M' else 's'}"

    def keys(self, times: Any) -> Any:
        """The start of each row's period, as a dictionary array of ISO 8601 text."""
        unit = f"datetime64[{self.unit}]"
        counts = times.view(pa.int64()).to_numpy().view("datetime64[us]").astype(unit).view(np.int64)
        coded = pa.array(counts // self.length).dictionary_encode()
        starts = (coded.dictionary.to_numpy() * self.length).view(unit).astype("datetime64[s]")
        return pa.DictionaryArray.from_arrays(coded.indices, np.datetime_as_string(starts, timezone="UTC").tolist())
