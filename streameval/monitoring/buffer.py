"""Logging for request handlers: calls that neither wait nor raise."""

import copy
import itertools
import logging
import os
import threading
import time as _time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.aliases import Data
from streameval.errors import StorageError
from streameval.inputs.containers import library_of
from streameval.monitoring.upkeep import Worker

_DELAY = 0.1  # seconds from a call to its writing
_LAST_TRY = 10.0  # seconds for which a database that is down is waited for, at the end
_FIXED = frozenset((str, int, float, bool, type(None), uuid.UUID, np.float64, np.float32, np.int64, np.bool_, np.str_))
_log = logging.getLogger("streameval")


class _Call(NamedTuple):
    rows: int  # 0 for one row of plain values, which can be joined with others
    now: float
    is_label: bool
    model: Any
    ids: Data
    values: Data
    time: Data
    group: Data
    weight: Data

    def sort(self) -> Any:
        """Equal for calls that can be written as one."""
        kinds = type(self.values), self.time is None, type(self.group), self.weight is None
        return id(self) if self.rows else (self.is_label, self.model, *kinds)


class Buffered:
    """Has the monitor's two logging calls. A thread writes their rows a moment later, in batches, and in their order.

    It tries again while the database is down. Rows that are bad, or past `max_rows` waiting, are counted in `dropped`
    and logged. A crash of the process loses the rows that wait.
    """

    def __init__(self, write: Callable[..., None], clock: Callable[[], float], max_rows: int) -> None:
        self._write, self._clock, self._max_rows = write, clock, max_rows
        #: The rows that were not written, and will not be.
        self.dropped = 0
        self._worker = Worker(self._round, "Buffered logging", _DELAY)
        self._start()

    def log_predictions(
        self,
        ids: Data,
        scores: Data,
        *,
        time: Data = None,
        group: Data = None,
        sample_weight: Data = None,
        model: str | None = None,
    ) -> None:
        fixed = type(ids) in _FIXED and type(scores) in _FIXED and type(time) in _FIXED and type(group) in _FIXED
        self._put(fixed and type(sample_weight) in _FIXED, False, model, ids, scores, time, group, sample_weight)

    def log_labels(self, ids: Data, y_true: Data) -> None:
        self._put(type(ids) in _FIXED and type(y_true) in _FIXED, True, None, ids, y_true, None, None, None)

    def flush(self, timeout: float = _LAST_TRY) -> bool:
        """Wait `timeout` seconds at most for the rows so far to be written or dropped, and say whether they are."""
        deadline, wanted = _time.monotonic() + timeout, self._taken
        while self._process == os.getpid() and self._done < wanted:
            if _time.monotonic() > deadline:
                return False
            self._worker.wake()
            self._worker.finish(0.02)
        self._say_drops()
        return True

    def close(self, timeout: float = _LAST_TRY) -> None:
        """Flush, and drop the rows that could not be written in that time."""
        if not self.flush(timeout):
            self._closing = True
            self._worker.wake()
            self._worker.finish()
            self._closing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self) -> None:
        """Also after a fork: the rows that wait are the parent's to write."""
        self._queue: deque[tuple[Any, ...]] = deque()
        self._lock, self._process, self._closing = threading.Lock(), os.getpid(), False
        self._taken = self._done = 0
        self._unsaid = ""

    def _put(self, fixed: bool, is_label: bool, model: Any, *columns: Data) -> None:
        if self._process != os.getpid():
            self._start()
        rows = 0
        try:
            if not fixed:
                rows = 1 if isinstance(columns[0], str) or not hasattr(columns[0], "__len__") else len(columns[0]) or 1
                columns = tuple(map(_copied, columns))  # the caller may fill them again
            call = (rows, self._clock(), is_label, model, *columns)
        except Exception as error:
            self._drop(rows or 1, error)
            return
        with self._lock:
            if room := self._taken - self._done + (rows or 1) <= self._max_rows:
                self._queue.append(call)
                self._taken += rows or 1
        if room:
            self._worker.wake()
        else:
            self._drop(rows or 1, f"no more than max_rows={self._max_rows:,} may wait for the database")

    def _drop(self, rows: int, why: object) -> None:
        with self._lock:
            self.dropped, self._unsaid = self.dropped + rows, str(why)
        self._worker.wake()

    def _round(self) -> None:
        try:
            self._work()
        finally:
            self._say_drops()

    def _say_drops(self) -> None:
        """Once for many, so that a flood of bad rows is no flood of messages."""
        with self._lock:
            why, self._unsaid = self._unsaid, ""
        if why:
            _log.warning("Buffered logging has dropped %s rows in all. The last: %s", self.dropped, why)

    def _work(self) -> None:
        pause, give_up = 0.05, np.inf
        while self._queue:
            self._say_drops()
            calls, written = [_Call(*self._queue.popleft()) for _ in range(min(len(self._queue), 2000))], set[int]()
            runs: dict[Any, list[_Call]] = {}
            for call in calls:  # predictions and labels may pass each other, but none passes one of its own sort
                runs.setdefault((call.is_label, repr(call.model)), []).append(call)
            try:
                for run in [runs[key] for key in sorted(runs)]:
                    for _, alike in itertools.groupby(run, _Call.sort):
                        self._write_all(list(alike), written)
                pause = 0.05
            except StorageError as error:
                self._queue.extendleft(call for call in reversed(calls) if id(call) not in written)
                if not threading.main_thread().is_alive():
                    give_up = min(give_up, _time.monotonic() + _LAST_TRY)
                if self._closing or _time.monotonic() > give_up:
                    with self._lock:
                        lost, self._done = self._taken - self._done, self._taken
                        self._queue.clear()
                    self._drop(lost, error)
                    return
                if pause == 0.05:
                    _log.warning("Buffered logging waits for the database: %s", error)
                _time.sleep(pause := min(2 * pause, 1.0))

    def _write_all(self, alike: list[_Call], written: set[int]) -> None:
        """Write them as one if that is taken, and otherwise by halves, so that a bad row takes no other with it."""
        first = alike[0]
        columns: list[Any] = list(first[4:])
        if len(alike) > 1:
            columns = [None if column[0] is None else list(column) for column in list(zip(*alike, strict=True))[4:]]
            columns[2] = columns[2] or [call.now for call in alike]
        try:
            self._write(alike[-1].now, first.is_label, first.model, *columns)
        except StorageError:
            raise
        except Exception as error:
            if len(alike) > 1:
                self._write_all(alike[: len(alike) // 2], written)
                self._write_all(alike[len(alike) // 2 :], written)
                return
            self._drop(first.rows or 1, error)
        written.update(map(id, alike))
        self._done += first.rows or len(alike)


def _copied(data: Data) -> Data:
    return data.detach().clone() if library_of(type(data)) == "torch" else copy.deepcopy(data)
