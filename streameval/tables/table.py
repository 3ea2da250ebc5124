"""What the readers of the formats have in common."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from streameval.aliases import Array
from streameval.tables.numbers import Notation

#: "scores" is a list of numbers in each row. A "label" is "text" in which 1, 1.0 and +1 are the same.
Kind = Literal["number", "scores", "label", "text", "time"]
SAMPLE_ROWS = 1000
#: Why a row is not data, and how a note says it.
NOT_DATA = {
    "titles": "titles above the header",
    "headers": "repeated headers",
    "totals": "totals",
    "blank": "blank",
}


def not_data_notes(counts: Counter[str]) -> list[str]:
    return [f"Rows passed over as {words}: {counts[why]:,}." for why, words in NOT_DATA.items() if counts[why]]


@dataclass
class Raw:
    """Some rows of the wanted columns, as Arrow arrays of whatever type the format gave."""

    columns: list[Any]
    span: int  # how many rows of the file they cover, blank ones too
    offsets: Array | None = None  # where in the span each row lies, if some were left out
    passed_over: Counter[str] = field(default_factory=Counter)  # by the keys of `NOT_DATA`


class Table(Protocol):
    #: The number that a spreadsheet or an editor shows beside the first row of data.
    first_row: int
    #: The first values of each wanted column, as Python objects. Nothing decided from them depends on the block size.
    sample: list[list[Any]]
    notation: Notation
    delimiter: str | None

    def jobs(self, kinds: Sequence[Kind]) -> Iterator[Callable[[], Raw]]:
        """Calls that each parse one block. They may run in any order, on any thread."""

    def done(self) -> float | None:
        """The share that has been read, where the bytes taken from the stream do not tell."""
