"""A tree of JSON values and arrays as an uncompressed ZIP archive."""

import io
import json
import math
import zipfile
import zlib
from typing import Any

import numpy as np

from streameval.errors import FormatError
from streameval.interrupts import held

VERSION = 2
MAX_BYTES = 1 << 33
_HEADER, _ARRAYS = "header.json", "arrays.bin"
_DTYPES = frozenset(("|b1", "|u1", "<i4", "<i8", "<f4", "<f8"))


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise FormatError(f"The state is oversized: {size:,} bytes, and the limit is {MAX_BYTES:,}.")


def pack(tree: dict[str, Any]) -> bytes:
    chunks: list[Any] = []
    size = 0

    def set_aside(array: Any) -> dict[str, Any]:
        nonlocal size
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        chunks.append(array)
        size += array.nbytes
        return {"$array": [array.dtype.str, array.shape, size - array.nbytes]}

    header = {"format": "streameval", "version": VERSION, **tree}
    text = json.dumps(header, default=set_aside, separators=(",", ":"), allow_nan=False)
    check_size(size + len(text) + 1024)
    buffer = io.BytesIO()
    with held, zipfile.ZipFile(buffer, "w") as archive:  # interrupted, it raises another error in its place
        # A bare ZipInfo has a fixed date, so equal states give equal bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        archive.writestr(zipfile.ZipInfo(_ARRAYS), b"".join(chunks))
    return buffer.getvalue()


def unpack(data: bytes) -> dict[str, Any]:
    """The tree, whose arrays are read-only. Together they are never larger than `data`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise FormatError(f"A saved state is bytes, not {type(data).__name__}.")
    check_size(len(data))
    if not b"PK\x03\x04".startswith(bytes(data[:4])):
        raise FormatError("This is not a streameval state, or its first bytes are damaged.")
    if bytes(data[-22:-18]) != b"PK\x05\x06":
        raise FormatError("The saved state is truncated or damaged: it does not end as an archive does.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if any(entry.compress_type or entry.file_size > len(data) for entry in archive.infolist()):
                raise FormatError("The saved state is damaged or oversized: an entry claims more bytes than it holds.")
            if _HEADER not in archive.namelist():
                raise FormatError(f"This archive is damaged or is not a streameval state: it has no {_HEADER}.")
            text = archive.read(_HEADER)
            arrays = _Arrays(archive.read(_ARRAYS) if _ARRAYS in archive.namelist() else b"")
        tree = json.loads(text, object_hook=arrays.resolve)
        if tree["format"] != "streameval" or type(tree["version"]) is not int or tree["version"] < 1:
            raise FormatError("This is not a streameval state.")
    except FormatError:
        raise
    except _DAMAGE as error:
        raise FormatError(f"The saved state is damaged: {error}") from error
    if tree["version"] > VERSION:
        raise FormatError(
            f"The state is from a newer release: its format version is {tree['version']}, and this release reads up "
            f"to {VERSION}. Upgrade streameval."
        )
    if arrays.amiss:
        raise FormatError("The saved state is damaged: an array lies outside its data or has an unknown type.")
    return dict(tree)


_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError, OverflowError)


class _Arrays:
    def __init__(self, data: bytes) -> None:
        self._data, self._next = data, 0
        self.amiss = False  # reported after the version, since a newer format may describe arrays otherwise

    def resolve(self, entry: dict[str, Any]) -> Any:
        if "$array" not in entry:
            return entry
        try:
            dtype, shape, offset = entry["$array"]
            if dtype in _DTYPES and offset == self._next and all(type(size) is int and size >= 0 for size in shape):
                array = np.frombuffer(self._data, dtype, math.prod(shape), offset).reshape(shape)
                self._next += array.nbytes
                return array.astype(array.dtype.newbyteorder("="), copy=False)
        except (TypeError, ValueError, OverflowError):
            pass
        self.amiss = True
        return None
