"""Bring accumulators back from a process that Lightning spawned."""

import io
import multiprocessing
import multiprocessing.context
import os
import tempfile
import uuid
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from streameval.core.accumulator import Accumulator
from streameval.storage.files import write_atomically


class Handover:
    """A temporary file that a child writes and its parent reads.

    Lightning's own channel will not do: it is a pipe that is read once the child has ended, so a large state blocks it.
    """

    def __init__(self, parent: int | None = None, path: Path | None = None) -> None:
        self._parent = parent or os.getpid()
        self._path = path or Path(tempfile.gettempdir(), f"streameval-{uuid.uuid4().hex}")
        weakref.finalize(self, _remove, self._parent, self._path)

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the copy that goes to a new process shares the file.
        spawning = multiprocessing.context.get_spawning_popen() is not None
        return Handover, (self._parent, self._path) if spawning else ()

    def send(self, totals: Mapping[str, Accumulator[Any]]) -> None:
        """It does nothing unless this is a child of the process that made the handover."""
        if getattr(multiprocessing.parent_process(), "pid", None) == self._parent:
            buffer = io.BytesIO()
            torch.save({name: total.state_dict() for name, total in totals.items()}, buffer)
            write_atomically(self._path, buffer.getvalue())

    def receive(self, template: Accumulator[Any]) -> dict[str, Any] | None:
        """What the last child sent, if the parent has not yet taken it."""
        if not self._path.exists():
            return None
        totals = {}
        for name, state in torch.load(self._path, weights_only=True).items():
            totals[name] = template.empty()
            totals[name].load_state_dict(state)
        _remove(self._parent, self._path)
        return totals


def _remove(parent: int, path: Path) -> None:
    if os.getpid() == parent:
        path.unlink(missing_ok=True)
