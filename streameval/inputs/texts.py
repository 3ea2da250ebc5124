"""Many strings as one run of UTF-8, the way Arrow holds them, so that kernels can read them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streameval.aliases import Array


@dataclass(frozen=True, eq=False)
class Texts:
    """String i is `data[offsets[i] : offsets[i + 1]]`."""

    offsets: Array
    data: Array
    is_dictionary: bool = False  # of a categorical column, which may come again with the next batch

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        parts = [string.encode(errors="surrogatepass") for string in strings]
        return cls(np.cumsum([0, *map(len, parts)], dtype=np.int64), np.frombuffer(b"".join(parts), np.uint8))

    @classmethod
    def from_arrow(cls, array: Any, is_dictionary: bool = False) -> Self | None:
        """A view of an Arrow array, if it holds strings."""
        kind = str(array.type)
        if kind == "string_view":
            array, kind = array.cast(sys.modules["pyarrow"].large_string()), "large_string"
        if kind not in ("string", "large_string") or not len(array):
            return None
        _, offsets, data = array.buffers()
        offsets = np.frombuffer(offsets, np.int32 if kind == "string" else np.int64, array.offset + len(array) + 1)
        return cls(offsets[array.offset :], np.frombuffer(data or b"", np.uint8), is_dictionary)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __eq__(self, other: object) -> bool:
        """Whether both are views of the same memory, which Arrow never changes."""
        return isinstance(other, Texts) and self._address() == other._address()

    def __hash__(self) -> int:
        return hash(self._address())

    def _address(self) -> tuple[Any, ...]:
        return len(self), *(array.__array_interface__["data"] for array in (self.offsets, self.data))

    def strings(self, positions: Array) -> list[str]:
        ends = zip(self.offsets[positions].tolist(), self.offsets[positions + 1].tolist(), strict=True)
        if 4 * len(positions) >= len(self) and len(self.data) <= 2 * (self.offsets[-1] - self.offsets[0]):
            text = self.data.tobytes().decode("latin-1")
            if text.isascii():  # slices of one string are made three times as fast
                return [text[start:stop] for start, stop in ends]
        data = self.data.data
        return [str(data[start:stop], "utf-8", "surrogatepass") for start, stop in ends]
