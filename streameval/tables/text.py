"""From bytes in any encoding to blocks of whole UTF-8 lines."""

import codecs
from collections.abc import Callable, Iterator

import chardet

from streameval.errors import InputError
from streameval.tables.sources import Stream

BLOCK_BYTES = 1 << 21
HEAD_BYTES = 1 << 20
MAX_ROW_BYTES = 1 << 25
#: Read as they are: Arrow checks UTF-8 itself, and only in the columns that are used. ASCII may go on as UTF-8.
_UTF_8 = ("ascii", "utf-8", "utf-8-sig")
_ENCODINGS = (*_UTF_8, "utf-16", "utf-32", "cp1252")


def encoding_of(stream: Stream) -> str:
    sample = stream.peek(HEAD_BYTES)
    found = chardet.detect(
        sample, max_bytes=HEAD_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None, compat_names=False
    )
    return found["encoding"] or "utf-8"  # the default, whose errors name the row


class Text:
    """A stream as UTF-8. `head` holds the first lines, which are still to be read."""

    def __init__(self, stream: Stream, encoding: str) -> None:
        self._stream, self._encoding, self.name = stream, encoding, stream.name
        self._decoder = None if codecs.lookup(encoding).name in _UTF_8 else codecs.getincrementaldecoder(encoding)()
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
