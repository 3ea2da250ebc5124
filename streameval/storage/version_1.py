"""States of format version 1, rewritten as today's. There each group and pane had a state to itself."""

from typing import Any

import numpy as np

from streameval.storage.checks import Tree, require, saved_count, saved_list


def upgraded(state: Tree) -> Tree:
    if isinstance(state, dict) and "inner" in state:
        return state | {"inner": upgraded(state["inner"])}
    if isinstance(state, dict) and "panes" in state:
        panes = [saved_list(entry, 2) for entry in state["panes"]]
        require(all(type(pane) is int for pane, _ in panes), "a pane is amiss")
        if any(_is_groups(saved) for _, saved in panes):
            return state | {"panes": keyed([[pane, *entry] for pane, groups in panes for entry in groups])}
        return state | {"panes": keyed(panes)}
    return keyed(state) if _is_groups(state) else slotted([state])


def keyed(entries: list[Any]) -> Tree:
    """From lists of a slot's keys followed by its state."""
    if not entries:
        return None
    *columns, states = zip(*entries, strict=True)
    return {"keys": [{"objects": list(column), "codes": None} for column in columns], "slots": slotted(list(states))}


def slotted(states: list[Tree]) -> Tree:
    if not isinstance(states[0], dict):
        return states  # the last rows
    counts = np.array([list(map(saved_count, state["counts"])) for state in states], np.int64)
    return {"counts": counts, "statistics": _statistic([state["statistics"] for state in states])}


def _is_groups(state: Tree) -> bool:
    return isinstance(state, list) and all(isinstance(entry, list) and len(entry) == 2 for entry in state)


def _statistic(slots: list[Tree]) -> Tree:
    if isinstance(slots[0], list):
        return [_statistic(list(parts)) for parts in zip(*slots, strict=True)]
    if isinstance(slots[0], dict):
        return {"own": [[slot, _histogram(saved)] for slot, saved in enumerate(slots)], "shared": None}
    rows = min(max(map(len, slots)), 2)  # sums were saved without their remainders where they had none
    return np.stack([array if len(array) >= rows else np.vstack([array, 0 * array]) for array in slots])


def _histogram(saved: Tree) -> Tree:
    limits = saved["limits"]  # one for both classes
    tuning = None if limits is None else {"limits": np.column_stack([limits, limits]), "raised_at": saved["raised_at"]}
    return saved | {"tuning": tuning}
