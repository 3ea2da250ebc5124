"""Reading and parsing ahead of the consumer, by a fixed number of blocks."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
WORKERS = min(os.cpu_count() or 1, 6)


def ahead(jobs: Iterator[Callable[[], T]]) -> Generator[T, None, None]:
    """The jobs' results, and their errors, in order. One thread draws the jobs and others run them."""
    workers, feeder = ThreadPoolExecutor(WORKERS), ThreadPoolExecutor(1)

    def start_next() -> Future[T] | None:
        job = next(jobs, None)
        return None if job is None else workers.submit(job)

    try:
        pending = deque(feeder.submit(start_next) for _ in range(WORKERS + 2))
        while running := pending.popleft().result():
            pending.append(feeder.submit(start_next))
            yield running.result()
    finally:
        feeder.shutdown(cancel_futures=True)
        workers.shutdown(cancel_futures=True)
