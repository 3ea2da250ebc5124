"""Work beside the logging: joining the inbox, dropping old panes, and keeping large panes' summaries fresh."""

import contextlib
import logging
import os
import random
import threading
import time
from collections.abc import Callable

from streameval.compose.window import Panes
from streameval.monitoring.join import join_slice
from streameval.monitoring.panes import LARGE, PaneReader
from streameval.monitoring.retention import Retention
from streameval.monitoring.settings import Settings
from streameval.monitoring.store import Store

_DELAY = 0.5  # seconds from a logging call to the upkeep that follows it
_REST = 10  # summaries are refreshed for one part in so many of the time at most, while logging goes on
_log = logging.getLogger("streameval")


class Worker:
    """Calls a function in a thread, a moment after it is woken. The thread ends when there is nothing to do.

    It is no daemon, so a program that ends waits for it, also in a child of `multiprocessing`.
    """

    def __init__(self, function: Callable[[], None], name: str, delay: float) -> None:
        self._function, self._name, self._delay = function, name, delay
        self.wanted, self._process = False, 0

    def wake(self) -> None:
        if self._process != os.getpid():
            self._lock, self._hurry, self._process = threading.Lock(), threading.Event(), os.getpid()
            self._thread: threading.Thread | None = None
        elif self.wanted and self._thread is not None:
            return
        with self._lock:
            self.wanted = True
            if self._thread is None:
                thread = threading.Thread(target=self._run, name=self._name, daemon=False)
                with contextlib.suppress(RuntimeError):  # Python is shutting down
                    thread.start()
                    self._thread = thread

    def finish(self, seconds: float | None = None) -> None:
        """Have it do what is wanted now, and wait for that."""
        if self._process == os.getpid() and (thread := self._thread) is not None:
            self._hurry.set()
            thread.join(seconds)

    def _run(self) -> None:
        while True:
            self._hurry.wait(self._delay)
            with self._lock:
                self._hurry.clear()
                self.wanted = False
            try:
                self._function()
            except Exception as error:
                _log.warning("%s failed, and will be tried again after the next logging call: %s", self._name, error)
            with self._lock:
                if not self.wanted:
                    self._thread = None
                    return


class Upkeep:
    def __init__(self, store: Store, settings: Settings, stored: Panes, clock: Callable[[], float]) -> None:
        self._store, self._settings, self._stored, self._clock = store, settings, stored, clock
        self._reader = PaneReader(store, settings, stored)
        self._retention = Retention(store, settings, stored, self._reader)
        self._joining, self._process = threading.RLock(), os.getpid()
        self._unreclaimed, self._rested = 0, 0.0
        self.worker = Worker(self._round, "The monitor's upkeep", _DELAY)
        #: How far the database's clock was last ahead of this machine's.
        self.clock_offset = store.clock_offset()

    def join(self, eager: bool = True) -> None:
        """Join all that has been logged so far. Unless `eager`, stand back from another process that is at it."""
        if self._process != os.getpid():
            self._joining, self._process = threading.RLock(), os.getpid()
        last = self._store.scalar("SELECT max(number) FROM @inbox")
        while last is not None:
            with self._joining:
                joined = join_slice(self._store, self._settings, self._stored, last)
            if joined is None:
                return
            if not joined and not eager:
                time.sleep(random.uniform(0.05, _DELAY))
            self._unreclaimed += joined
            if self._unreclaimed >= 50:
                self._unreclaimed = 0
                self._store.reclaim()

    def finish(self) -> None:
        """Do all that the logging so far has left to do."""
        self._rested = 0.0
        self.worker.finish()

    def _round(self) -> None:
        self.join(eager=False)
        self.clock_offset = self._store.clock_offset()
        self._retention.drop_old(self._clock(), time.time() + self.clock_offset)
        if not self.worker.wanted or time.monotonic() > self._rested:
            start = time.monotonic()
            for part in self._reader.stale(None, LARGE):
                self._reader.total(self._reader.pieces_of(part), self._clock())
                if self.worker.wanted and time.monotonic() > start + 5:
                    break
            self._rested = time.monotonic() + _REST * (time.monotonic() - start)
