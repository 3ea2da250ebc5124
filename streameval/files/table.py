"""What the readers of the formats have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from streameval.aliases import Array
from streameval.files.numbers import Notation

#: "scores" is a list of numbers in each row. A "label" is "text" in which 1, 1.0 and +1 are the same.
Kind = Literal["number", "scores", "label", "text", "time"]
SAMPLE_ROWS = 1000


@dataclass
class Raw:
    """Some rows of the wanted columns, as Arrow arrays of whatever type the format gave."""

    columns: list[Any]
    span: int  # how many rows of the file they cover, blank ones too
    offsets: Array | None = None  # where in the span each row lies, if some were left out


class Table(Protocol):
    #: The number that a spreadsheet or an editor shows beside the first row of data.
    first_row: int
    #: The first values of each wanted column, as Python objects. Nothing decided from them depends on the block size.
    sample: list[list[Any]]
    notation: Notation

    def jobs(self, kinds: Sequence[Kind]) -> Iterator[Callable[[], Raw]]:
        """Calls that each parse one block. They may run in any order, on any thread."""

    def done(self) -> float | None:
        """The share that has been read, where the bytes taken from the stream do not tell."""
