"""How a problem in a file is put into words."""

from collections.abc import Iterable

from streameval.errors import InputError

NOT_UTF_8 = "the text is not UTF-8, as the start of the file is. Try --encoding cp1252"


class Fault(Exception):
    """A problem in one block, found by code that does not know where in which file the block lies."""

    def __init__(self, index: int, cause: str, column: str | None = None) -> None:
        super().__init__(cause)
        self.index, self.cause, self.column = int(index), cause, column

    def located(self, file: str, row: int) -> InputError:
        column = "" if self.column is None else f", column {quoted(self.column)}"
        return InputError(f"{file}, row {row}{column}: {self.cause}.")


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], most: int = 8) -> str:
    values = list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more
