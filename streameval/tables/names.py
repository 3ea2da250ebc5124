"""Finding the columns that were asked for."""

import difflib
import unicodedata
from collections.abc import Sequence

from streameval.errors import InputError
from streameval.tables.problems import listed, quoted


def folded(name: str) -> str:
    """A name without what people do not see as a difference: letter case and the spaces around it."""
    return unicodedata.normalize("NFKC", name).strip().strip('\ufeff"').casefold()


def nearest(name: str, known: Sequence[str]) -> str:
    """A sentence that suggests one of `known`, or nothing."""
    by_fold = {folded(other): other for other in known}
    close = difflib.get_close_matches(folded(name), by_fold, 1) or [key for key in by_fold if folded(name) in key]
    return f" Did you mean {quoted(by_fold[close[0]].strip())}?" if close else ""


def places(wanted: Sequence[str], header: Sequence[str], where: str) -> list[int]:
    """The position of each wanted column. An exact name wins over one in another case."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        exact.setdefault(name.strip(), []).append(place)
        loose.setdefault(folded(name), []).append(place)
    found: dict[int, str] = {}
    for name in wanted:
        matches = exact.get(name.strip()) or loose.get(folded(name))
        if not matches:
            hint = nearest(name, header)
            raise InputError(f"{where}: there is no column {quoted(name)}.{hint} The columns are {listed(header, 20)}.")
        if len(matches) > 1:
            raise InputError(f"{where}: {len(matches)} columns are named {quoted(name)}. Rename all but one.")
        if matches[0] in found:
            raise InputError(f"{where}: {listed([found[matches[0]], name])} name the same column. Give each once.")
        found[matches[0]] = name
    return list(found)
