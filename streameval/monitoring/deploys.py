"""The options and references that processes have brought. The one that was first seen last is served.

So an old replica that restarts reverts nothing.
"""

import hashlib
from typing import Any

from streameval.errors import InputError
from streameval.inputs.containers import to_column
from streameval.monitoring import parts, records
from streameval.monitoring.gate import Gate
from streameval.monitoring.store import Store
from streameval.storage import container

OPTIONS, REFERENCE = "options", "reference"


def record(store: Store, kind: str, data: bytes) -> None:
    if not is_known(store, data):
        statement = "INSERT INTO @deploys (kind, digest, data) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        store.query(statement, kind, hashlib.sha256(data).hexdigest(), data)


def is_known(store: Store, data: bytes) -> bool:
    return bool(store.query("SELECT 1 FROM @deploys WHERE digest = ?", hashlib.sha256(data).hexdigest()))


def newest(store: Store, kind: str, column: str = "data") -> Any:
    return store.scalar(f"SELECT {column} FROM @deploys WHERE kind = ? ORDER BY number DESC LIMIT 1", kind)


def newest_spans(store: Store) -> list[float]:
    return list(container.unpack(newest(store, OPTIONS))["spans"])


def must_suit(store: Store, options: bytes, gate: Gate) -> None:
    """Refuse options that would misread the stored rows."""
    if is_known(store, options) or (served := newest(store, OPTIONS)) is None:
        return
    mine, theirs = (set(container.unpack(data)["tasks"]) for data in (options, served))
    advice = "Use another path or name= for that."
    if not (mine <= theirs or theirs <= mine):
        held, given = (" and ".join(sorted(tasks)) for tasks in (theirs, mine))
        raise InputError(f"{store.where} holds another task: {held}, not {given}. {advice}")
    for part in parts.find(store, "settled = 0 ORDER BY pane DESC LIMIT 3"):
        for chunk in parts.read(store, part)[0]:
            if chunk.form % records.WEIGHTED != records.WORD:
                try:
                    gate.check_scores(to_column(chunk.records["pred"].copy(), "scores"), len(chunk.records))
                except InputError as error:
                    raise InputError(
                        f"These metrics cannot read the predictions in {store.where}: {error} {advice}"
                    ) from None
