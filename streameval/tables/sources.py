"""From paths to streams of bytes: folders, standard input and compression."""

import bz2
import gzip
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from streameval.errors import InputError
from streameval.tables.folders import parts_of, refuse_files_of_tables, same_but_for_format
from streameval.tables.problems import listed

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
_COMPRESSIONS |= {b"BZh%d" % level: bz2.open for level in range(1, 10)}


@dataclass(frozen=True)
class Source:
    path: Path | None  # None is standard input
    in_folder: bool = False

    @property
    def name(self) -> str:
        return "standard input" if self.path is None else str(self.path)

    @property
    def size(self) -> int | None:
        """None for a pipe, which has no size and can be read only once."""
        return self.path.stat().st_size if self.path is not None and self.path.is_file() else None


class Stream:
    """A source's bytes, decompressed, with a way to look ahead that also works on pipes."""

    def __init__(self, file: "IO[bytes] | Stream", name: str) -> None:
        self._file, self.name, self._ahead = file, name, b""
        self.consumed = 0

    def peek(self, size: int) -> bytes:
        if len(self._ahead) < size:
            self._ahead += self._fetch(size - len(self._ahead))
        return self._ahead[:size]

    def read(self, size: int) -> bytes:
        if not self._ahead:
            return self._fetch(size)
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        return data

    def _fetch(self, size: int) -> bytes:
        try:
            data = self._file.read(size)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self.name}: the file is cut off or damaged ({error}).") from error
        self.consumed += len(data)
        return data


@contextmanager
def opened(source: Source) -> Iterator[tuple[Stream, Stream]]:
    """The content, and the stored bytes that it comes from. They are one stream unless the source is compressed."""
    with ExitStack() as stack:
        file = sys.stdin.buffer if source.path is None else stack.enter_context(source.path.open("rb"))
        content = stored = Stream(file, source.name)
        for magic, decompress in _COMPRESSIONS.items():
            if stored.peek(len(magic)) == magic:
                content = Stream(stack.enter_context(decompress(stored)), source.name)
        yield content, stored


def find_sources(paths: Paths, note: Callable[[str], None] = lambda note: None) -> list[Source]:
    """The files that some paths name, each once. "-" is standard input."""
    found: dict[Any, Source] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for source in _expanded(given, note):
            status = None if source.path is None else source.path.stat()
            identity = status and (status.st_dev, status.st_ino or source.name)
            if identity in found:
                raise InputError(f"{source.name} was given twice: its rows would count twice.")
            found[identity] = source
    if not found:
        raise InputError("There is nothing to read. Give at least one file.")
    files = [source.path for source in found.values() if source.path]
    refuse_files_of_tables(files)
    if pair := same_but_for_format(files):
        note(f"{pair[0]} and {pair[1]} are both read. If one is a copy of the other, its rows count twice.")
    return list(found.values())


def _expanded(given: PathLike, note: Callable[[str], None]) -> list[Source]:
    if given == "-":
        return [Source(None)]
    path = Path(given)
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if not path.is_dir():
        return [Source(path)]
    parts, others = parts_of(path)
    if not parts:
        raise InputError(f"{path}: the folder holds no CSV, TSV, JSON Lines or Parquet file.")
    if pair := same_but_for_format(parts):
        raise InputError(
            f"{pair[0]} and {pair[1]} look like one table in two formats, whose rows would count twice. Move one out "
            "of the folder, or give the files to read by name."
        )
    if others:
        names = listed((other.relative_to(path) for other in others), 20)
        note(f"{path}: passed over, and not read as parts: {names}. Give one by name to read it.")
    return [Source(part, in_folder=True) for part in parts]
