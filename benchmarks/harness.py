"""Timing libraries against each other.

Each library lives in two processes of its own, one with all the cores and one with a single core,
so that thread pools do not meet and each gets whichever suits it. They take turns, round after
round, and the best run counts.
"""

import multiprocessing
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import NamedTuple

from contenders import OURS, Work
from workloads import Workload

# Long enough for the previous library's threads to stop spinning.
REST_SECONDS = 0.03

_prepared: dict[str, tuple[Work, int]] = {}


class Times(NamedTuple):
    """Seconds for one repeat of the work."""

    all_cores: float
    one_core: float


class Case(NamedTuple):
    """One row of a table: each library's contender, ours first, and what they are given."""

    title: str
    contenders: Mapping[str, Callable[[Workload], Work]]
    workload: Workload
    rounds: int = 4


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _prepare(contender: Callable[[Workload], Work], workload: Workload, seconds: float) -> None:
    """Find how many repeats fill `seconds`. Each count is first run untimed, for JAX."""
    _prepared.clear()
    work, count = contender(workload), 1
    while True:
        work(count)
        taken = seconds_of(work, count)
        if taken > seconds / 2:
            break
        count = int(count * seconds / taken)
    _prepared["work"] = work, count


def _measure() -> float:
    work, count = _prepared["work"]
    return seconds_of(work, count) / count


@cache
def _process(library: str, one_core: bool) -> ProcessPoolExecutor:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    cores = os.sched_getaffinity(0)
    # Set here and inherited, because libraries count their cores as they are imported.
    os.sched_setaffinity(0, {max(cores)} if one_core else cores)
    pool.submit(int).result()
    os.sched_setaffinity(0, cores)
    return pool


def race(
    contenders: Mapping[str, Callable[[Workload], Work]],
    workload: Workload,
    rounds: int = 7,
    seconds: float = 0.2,
) -> dict[str, Times]:
    """Return each library's best times."""
    best = {(name, one_core): float("inf") for name in contenders for one_core in (False, True)}
    for name, one_core in best:
        _process(name, one_core).submit(_prepare, contenders[name], workload, seconds).result()
    for _ in range(rounds):
        for entrant in best:
            time.sleep(REST_SECONDS)
            best[entrant] = min(best[entrant], _process(*entrant).submit(_measure).result())
    return {name: Times(best[name, False], best[name, True]) for name in contenders}


def best_of(times: Mapping[str, Times]) -> dict[str, float]:
    """Return our time at the default settings, and each peer's at its better one."""
    return {name: pair.all_cores if name == OURS else min(pair) for name, pair in times.items()}


def lead(times: Mapping[str, Times]) -> float:
    """Return how many times faster we are than the fastest peer."""
    best = best_of(times)
    ours = best.pop(OURS)
    return min(best.values()) / ours


def print_row(*cells: object) -> None:
    """Print a line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def figure(value: float) -> str:
    """Return about three significant digits, without an exponent."""
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
