"""Which files of a folder are the parts of one table."""

import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from streameval.errors import InputError

_TEXT = r"\.(csv|tsv|tab|jsonl|ndjson)"
_FORMAT, _PACKED = rf"({_TEXT}|\.json|\.parquet|\.pq)", r"(\.(gz|gzip|bz2|xz|zst|zip|snappy|zstd))"
_PART = re.compile(rf"^part|^\d{{5,}}_\d|{_FORMAT}{_PACKED}?$", re.IGNORECASE)
_SUFFIXES = re.compile(rf"({_FORMAT}|{_PACKED})+$", re.IGNORECASE)
_LEFTOVER = re.compile(r"(\.(bak|old|orig|te?mp|crc|swp|part|partial|inprogress|_COPYING_)|~)$", re.IGNORECASE)
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|\.DS_Store|\.git(keep|ignore)|.*\.crc")
#: What marks a folder whose log, and not its listing, says which rows are live.
_TABLE_LOGS = {
    "_delta_log": "a Delta Lake table",
    ".hoodie": "a Hudi table",
    "metadata/[v0-9]*.metadata.json*": "an Iceberg table",
    "metadata/snap-*.avro": "an Iceberg table",
    "_spark_metadata": "the output of a Spark stream",
}


def parts_of(folder: Path) -> tuple[list[Path], list[Path]]:
    """The parts at any depth, and what is passed over. Writers' markers and checksums hold no rows and are neither."""
    parts: list[Path] = []
    others: list[Path] = []
    seen, waiting = set(), deque([folder])
    while waiting:
        current = waiting.popleft()
        if (real := current.resolve()) in seen:
            others.append(current)
            continue
        seen.add(real)
        _refuse_table(current, folder)
        for entry in sorted(current.iterdir()):
            if _MARKER.fullmatch(entry.name):
                continue
            if entry.name.startswith((".", "_")) or _LEFTOVER.search(entry.name):
                others.append(entry)
            elif entry.is_dir() and entry.is_symlink():  # last, so that a folder is read under its own name
                waiting.append(entry)
            elif entry.is_dir():
                waiting.appendleft(entry)
            elif not _PART.search(entry.name):
                others.append(entry)
            elif not entry.exists():
                raise InputError(f"{entry} is a link to a file that does not exist. Restore the file or drop the link.")
            else:
                (parts if entry.is_file() else others).append(entry)
    return sorted(parts), sorted(others)


def same_but_for_format(files: Iterable[Path]) -> tuple[Path, Path] | None:
    """Two files of one folder such as p.csv and p.parquet, of which one is likely a copy of the other."""
    seen: dict[tuple[Path, str], Path] = {}
    for file in files:
        if (first := seen.setdefault((file.parent, _SUFFIXES.sub("", file.name)), file)) != file:
            return first, file
    return None


def refuse_files_of_tables(files: Iterable[Path]) -> None:
    """A text file that someone keeps below a table is not one of the table's own files."""
    homes = {file.resolve().parent: file for file in files if not re.search(f"{_TEXT}$", file.name) and file.is_file()}
    for folder, file in {folder: file for home, file in homes.items() for folder in (home, *home.parents)}.items():
        _refuse_table(folder, file)


def _refuse_table(folder: Path, given: Path) -> None:
    for pattern, what in _TABLE_LOGS.items():
        if any(folder.glob(pattern)):
            raise InputError(
                f"{given}: {folder} is {what}, whose files can hold deleted, replaced or uncommitted rows. Read it "
                "with its own library, save the live rows as Parquet in another folder, and give that."
            )
