"""Many strings as one run of UTF-8, the way Arrow holds them, so that kernels can read them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streameval.aliases import Array
from streameval.jit import Kernel, prefetch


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
        starts, stops = self.offsets[positions].astype(np.int64), self.offsets[positions + 1].astype(np.int64)
        if len(positions) > 50:  # one text is split several times as fast as many are decoded
            joined = np.zeros(int((stops - starts).sum()) + len(starts), np.uint8)
            _join[()](self.data, starts, stops, joined)
            if len(strings := str(joined[:-1].data, "utf-8", "surrogatepass").split("\0")) == len(positions):
                return strings
        data = self.data.data
        return [
            str(data[start:stop], "utf-8", "surrogatepass")
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
        ]


@Kernel
def _join(data: Array, starts: Array, stops: Array, joined: Array) -> None:
    """Leaves a 0 after each string."""
    end = 0
    for i in range(len(starts)):
        prefetch(data, starts[min(i + 16, len(starts) - 1)])
        for k in range(starts[i], stops[i]):
            joined[np.uint64(end)] = data[np.uint64(k)]
            end += 1
        end += 1
