"""Time our work beside the peers' in one run, check that the answers agree, and print a Markdown table."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Work = Callable[[], Any]


@dataclass
class Race:
    ours: Work
    peers: dict[str, Work]
    tolerance: float | None = 1e-3  # None where the peer computes something else


def batches(size: int, *arrays: Any, convert: Callable[[Any], Any] = np.asarray) -> list[tuple[Any, ...]]:
    return [tuple(convert(array[i : i + size]) for array in arrays) for i in range(0, len(arrays[0]), size)]


def stream(make: Callable[[], Any], pairs: Sequence[tuple[Any, ...]], third: str = "sample_weight") -> Work:
    """Make a metric, update it with every batch, and compute."""

    def work() -> Any:
        metric = make()
        if len(pairs[0]) == 2:
            for first, second in pairs:
                metric.update(first, second)
        else:
            for first, second, extra in pairs:
                metric.update(first, second, **{third: extra})
        return metric.compute()

    return work


def best_time(work: Work, budget: float = 1.0) -> tuple[float, Any]:
    """The fastest of several runs (two, if they are slow), so that no library pays for its first calls."""
    times: list[float] = []
    while len(times) < 2 + (sum(times) < 5) or (sum(times[1:]) < budget and len(times) < 200):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def numbers(result: Any) -> Any:
    if isinstance(result, dict):
        result = list(result.values())
    return np.asarray(result.to_numpy(rows="actual") if hasattr(result, "classes") else result, dtype=np.float64)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1 if seconds * scale >= 10 else 2}f} {unit}"


def report(races: Iterable[tuple[str, float, Callable[[], Race]]]) -> None:
    """Run the races whose titles hold every word on the command line."""
    print("| Work | streameval | Fastest peer | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for title, target, prepare in races:
        if not all(word in title for word in sys.argv[1:]):
            continue
        race = prepare()
        ours, answer = best_time(race.ours)
        peers = {name: best_time(work) for name, work in race.peers.items()}
        for name, (_, theirs) in peers.items():
            if race.tolerance is not None:
                np.testing.assert_allclose(numbers(answer), numbers(theirs), rtol=race.tolerance, err_msg=name)
        fastest = min(peers, key=lambda name: peers[name][0])
        ratio = peers[fastest][0] / ours
        shown = f"{ratio:.2f}" if ratio < 2 else f"{ratio:.1f}"
        verdict = f"{target:g}×" + ("" if ratio >= target else ", missed")
        print(
            f"| {title} | {duration(ours)} | {duration(peers[fastest][0])}, {fastest} | {shown}× | {verdict} |",
            flush=True,
        )
