"""Reading and writing state files."""

import os
import secrets
import shutil
from pathlib import Path

from streameval.storage.container import check_size


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write beside the file, flush to disk, then rename over it."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"{os.fspath(path)} is not a regular file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {os.fspath(path)}: its folder does not exist.")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # the rename itself is durable once the folder is
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def read(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        check_size(os.fstat(file.fileno()).st_size)
        return file.read()
