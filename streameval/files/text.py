"""From bytes in any encoding to blocks of whole UTF-8 lines."""

import codecs
from collections.abc import Callable, Iterator

from charset_normalizer import from_bytes

from streameval.errors import InputError
from streameval.files.sources import Stream

BLOCK_BYTES = 1 << 21
HEAD_BYTES = 1 << 20
MAX_ROW_BYTES = 1 << 25
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


def encoding_of(stream: Stream) -> str:
    head = stream.peek(HEAD_BYTES)
    end = len(head)
    if end == HEAD_BYTES:  # the sample must not stop inside a character
        end = next((i for i in range(end - 4, 0, -4) if head[i : i + 2].isascii()), end)
    # A table is not prose, so the library is given none of it to rate: the first encoding that fits is the best.
    match = from_bytes(head[:end], steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise InputError(f"{stream.name}: this is not Parquet, or text in UTF-8, UTF-16 or cp1252. See --encoding.")
    return match.encoding


class Text:
    """A stream as UTF-8. `head` holds the first lines, which are still to be read."""

    def __init__(self, stream: Stream, encoding: str) -> None:
        self._stream, self._encoding, self.name = stream, encoding, stream.name
        # Arrow checks UTF-8 itself, and only in the columns that are used.
        self._decoder = None if codecs.lookup(encoding).name == "utf-8" else codecs.getincrementaldecoder(encoding)()
        data = self._extended(b"", HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
        while stream.peek(1) and line_end(data) < len(data) // 2:
            data = self._extended(data, len(data))
        self._held = data
        self.head = data[: line_end(data)] if stream.peek(1) else data

    def blocks(self, start: int, last_end: Callable[[bytes], int]) -> Iterator[tuple[bytes | memoryview, bool]]:
        """From byte `start`, blocks that stop where `last_end` says a row does, and whether each is the last."""
        held = self._held[start:]
        while self._stream.peek(1):
            if end := last_end(held):
                yield memoryview(held)[:end], False
            held = self._extended(held[end:], max(BLOCK_BYTES, len(held) - end))
        yield held, True

    def _extended(self, data: bytes, size: int) -> bytes:
        if len(data) > MAX_ROW_BYTES:
            raise InputError(
                f"{self.name}: a row is longer than {MAX_ROW_BYTES >> 20} MB. Is a quote never closed, or is the file "
                "not one row to a line?"
            )
        peeked = self._stream.read(size)
        fresh = peeked, self._stream.read(size - len(peeked))
        if self._decoder is None:
            return b"".join((data, *fresh))
        try:
            return data + self._decoder.decode(b"".join(fresh), not self._stream.peek(1)).encode()
        except UnicodeError as error:
            raise InputError(f"{self.name}: this is not {self._encoding} text ({error}). See --encoding.") from error


def line_end(data: bytes, stop: int | None = None) -> int:
    """Just past the last line end that is certainly whole: a final CR may be half of a CRLF."""
    stop = len(data) if stop is None else stop
    feed = data.rfind(b"\n", 0, stop)
    return max(feed, data.rfind(b"\r", feed + 1, max(stop - 1, 0))) + 1
