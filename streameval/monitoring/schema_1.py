"""Databases of schema 1: moving their rows into today's tables, and reading the summaries of their closed panes."""

from collections import defaultdict
from typing import Any

import numpy as np

from streameval.compose.keyed import Keyed
from streameval.core.accumulator import from_bytes
from streameval.core.state import Tally
from streameval.errors import FormatError
from streameval.inputs.containers import to_column
from streameval.monitoring import deploys, gaps, ledger, parts, records, schema
from streameval.monitoring.gate import Packed
from streameval.monitoring.settings import COUNTS, Settings
from streameval.monitoring.store import Store
from streameval.monitoring.summary import EVERYONE, Summary
from streameval.storage import container, registry, version_1

_KINDS = ("<f8", "<f4", "<f2", "?", None)
_PANE_SHIFT = 30
_TABLES = ("settings", "rows", "early", "arrivals", "settled", "groups", "alerts")


def migrate(store: Store, name: str, classes: dict[str, type]) -> None:
    """In the caller's transaction, so that a crash leaves schema 1 as it was."""
    old = dict(store.query("SELECT name, value FROM settings"))
    settings = Settings.from_bytes(old["options"], classes)
    schema.create(store, name, step := settings.cut.step)
    deploys.record(store, deploys.OPTIONS, settings.to_bytes())
    schema.set_data(store, "schema_1", old["options"])
    if "reference" in old:
        deploys.record(store, deploys.REFERENCE, from_bytes(old["reference"]).to_bytes())
    schema.count_up(store, {name: old[name] for name in schema.COUNTERS})
    if old["first_kept"] > gaps.EARLIEST:
        gaps.add(store, old["first_kept"] - 1)
    store.query("INSERT INTO @alerts SELECT rule, '', grp, firing, since, judged FROM alerts")
    _move_settled(store, step)

    place, statement = (
        -(1 << 63),
        "SELECT place, id, pred, kind, grp, weight, label FROM rows WHERE place > ? ORDER BY 1",
    )
    while rows := store.query(f"{statement} LIMIT 50000", place):
        place = rows[-1][0]
        _move_predictions(store, rows, step)
        _move_labels(store, [(row[1], row[6], row[0] >> _PANE_SHIFT) for row in rows if row[6] is not None], step)
    _move_labels(store, store.query("SELECT id, label, pane FROM early"), step)
    for table in _TABLES:
        store.query(f"DROP TABLE {table}")


def _column(values: Any, dtype: str | None) -> Any:
    if isinstance(values[0], bytes):
        return to_column(np.frombuffer(b"".join(values), dtype or "<f8").reshape(len(values), -1), "")
    return to_column(np.array(values, dtype or object), "")


def _move_predictions(store: Store, rows: list[Any], step: float) -> None:
    alike = defaultdict(list)
    for row in rows:
        alike[row[3], type(row[2]) is bytes, row[5] is not None].append(row)
    for (kind, _, weighted), some in alike.items():
        places, ids, preds, _, texts, weights, _ = zip(*some, strict=True)
        names, groups = dict[int, str](), dict[int, str]()
        form, values = records.encoded(_column(preds, _KINDS[kind]), names, exact=True)
        packed = np.zeros(len(ids), records.prediction_type(form := form | records.WEIGHTED * weighted))
        packed["time"] = packed["logged"] = _starts(np.array(places) >> _PANE_SHIFT, step)
        numbers = {text: records.numbered([text], groups)[0] if text else 0 for text in set(texts)}
        packed["form"], packed["pred"], packed["group"] = form, values, [numbers[text] for text in texts]
        if weighted:
            packed["weight"] = weights
        ledger.append(store, ledger.entries(0, Packed(list(ids), form, packed, names, groups)))


def _move_labels(store: Store, rows: list[Any], step: float) -> None:
    if rows:
        (ids, labels, panes), names = zip(*rows, strict=True), dict[int, str]()
        form, values = records.encoded(_column(labels, None), names, exact=False)
        packed = np.zeros(len(ids), records.label_type(form))
        packed["arrived"], packed["label"] = _starts(np.array(panes), step), values
        ledger.append(store, ledger.entries(ledger.LABELS, Packed(list(ids), form, packed, names, {})))


def _starts(panes: Any, step: float) -> Any:
    """Schema 1 kept only the pane. This time lies in it whatever the rounding."""
    return (panes + 0.001) * step


def _move_settled(store: Store, step: float) -> None:
    groups: dict[int, str] = {}
    panes = [pane for (pane,) in store.query("SELECT pane FROM settled ORDER BY pane")]
    for number, pane in enumerate(panes, 1):
        data = store.scalar("SELECT summary FROM settled WHERE pane = ?", pane)
        records.numbered((part[0] for part in container.unpack(data)["parts"] if part[0]), groups)
        parts.save(store, [parts.Part(number, 0, pane, 0, 0, pane * step, pane * step, 1)])
        store.query("INSERT INTO @chunks VALUES (NULL, ?, 0, 0, ?, ?)", number, parts.SETTLED, data)
    seen = [(max(panes, default=0) + 1) * step] * len(groups)
    store.insert(
        "@names", {"number": list(groups), "is_group": [1] * len(groups), "text": list(groups.values()), "seen": seen}
    )


def old_settings(store: Store, settings: Settings) -> Settings:
    return Settings.from_bytes(schema.data(store, "schema_1"), registry.classes_in(settings.metrics))


def settled_summary(store: Store, part: parts.Part, settings: Settings) -> Summary:
    """With those of today's statistics that it has. Its rows are gone."""
    summary, old = Summary(settings), Keyed(Tally(old_settings(store, settings).plan), ["group"])
    if (data := store.scalar("SELECT data FROM @chunks WHERE part = ?", part.part)) is None:
        return summary

    def joined(counts: Any, metrics: Any, scores: Any) -> Any:
        rows = [*metrics["counts"], *scores["counts"], *(counts[name] for name in COUNTS)]
        return {"counts": rows, "statistics": metrics["statistics"] + scores["statistics"]}

    try:
        saved = container.unpack(data)["parts"]
        old.restore(
            version_1.keyed([[records.number_of(text) if text else EVERYONE, joined(*rest)] for text, *rest in saved])
        )
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise FormatError(f"A settled pane in the monitor's database is damaged: {error}") from error
    before, slots = old.inner, np.arange(old.inner.size)
    old.inner = after = Tally(settings.plan, before.size)
    for spec in set(after.plan.specs) & set(before.plan.specs):
        after[spec].merge(before[spec], slots, slots)
    for number, reader in enumerate(after.plan.readers):
        if reader in before.plan.readers:
            after.counts()[:, number] = before.counts()[:, before.plan.readers.index(reader)]
    summary.slots = old
    return summary
