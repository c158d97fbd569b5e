"""The CUDA engine beside JAX and PyTorch on one GPU, then the CPU engine on 1 to 16 threads.

    python benchmarks/gpu.py [SECONDS]

Each library has a process of its own, ours first, since one illegal access poisons a context and
JAX can break PyTorch's graph capture. The processes share SECONDS; one that fails or runs out of
time keeps the figures that it has sent. Our training times include sending the data and fetching
the results, while the peers' data is on the GPU before the clock starts. Every prediction goes from
an array on the host to another.
"""

import importlib.util
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import gpu_contenders as on_gpu
import scarecrow as sc
from contenders import OURS, Work, train_ours
from harness import figure, print_header, print_row, seconds_of
from many import train_many_ours
from workloads import NAMED, Workload

# Workload and networks, for `EPOCHS`: enough for a fit to take some tenths of a second.
TRAININGS = [("titanic", 4096), ("titanic", 1), ("table", 1), ("mnist", 1), ("wide", 1)]
EPOCHS = 100
# Workload, rows and calls.
PREDICTIONS = [("table", 1, 500), ("table", 100_000, 5), ("wide", 5120, 5)]
# Workload, networks and epochs.
ON_CPU = [("titanic", 256, 40), ("table", 1, 5), ("mnist", 1, 5), ("wide", 1, 1)]
THREADS = (1, 2, 4, 8, 16)

# Microseconds, by the row and the column of a table.
Times = dict[tuple[str, str], float]


class Cell(NamedTuple):
    row: str
    column: str
    prepare: Callable[[], Work]
    repeats: int
    steps: int = 1  # in a repeat


class Library(NamedTuple):
    module: str
    has_gpu: Callable[[Any], object]
    precisions: tuple[str, ...]  # its default first
    train: Callable[[Workload, int, str], Work]
    predict: Callable[[Workload, str], Work]


LIBRARIES = {
    OURS: Library(
        "scarecrow",
        lambda module: module.info()["cuda"],
        ("float32", "bfloat16"),
        on_gpu.train_ours,
        on_gpu.predict_ours,
    ),
    "JAX": Library(
        "jax",
        lambda module: module.default_backend() == "gpu",
        ("TF32", "bfloat16"),
        on_gpu.train_jax,
        on_gpu.predict_jax,
    ),
    "PyTorch": Library(
        "torch",
        lambda module: module.cuda.is_available(),
        ("float32", "TF32", "bfloat16"),
        on_gpu.train_torch,
        on_gpu.predict_torch,
    ),
}


def gpu_cells(name: str) -> Iterator[Cell]:
    library = LIBRARIES[name]
    for precision in library.precisions:
        column = f"{name} {precision}"
        for kind, count in TRAININGS:
            prepare = partial(library.train, NAMED[kind], count, precision)
            yield Cell(f"a step of {count:,} {kind}", column, prepare, EPOCHS, NAMED[kind].steps)
        for kind, rows, calls in PREDICTIONS:
            prepare = partial(library.predict, NAMED[kind]._replace(rows=rows), precision)
            yield Cell(f"predict {rows:,} of {kind}", column, prepare, calls)


def cpu_cells() -> Iterator[Cell]:
    cores = len(os.sched_getaffinity(0))
    for kind, count, epochs in ON_CPU:
        train = train_ours if count == 1 else partial(train_many_ours, count=count)
        for threads in (threads for threads in THREADS if threads <= cores):
            prepare = partial(train, NAMED[kind], threads=threads)
            yield Cell(
                f"a step of {count:,} {kind}", str(threads), prepare, epochs, NAMED[kind].steps
            )


def microseconds(cell: Cell) -> float:
    """Return the best of three runs, or of as many as take a second, after one that compiles."""
    work, runs = cell.prepare(), []
    work(cell.repeats)
    while len(runs) < 3 and sum(runs) < 1:
        runs.append(seconds_of(work, cell.repeats))
    return 1e6 * min(runs) / cell.repeats / cell.steps


def send_times(cells: list[Cell], name: str, results: Connection) -> None:
    if library := LIBRARIES.get(name):
        if not importlib.util.find_spec(library.module):
            sys.exit(f"{name} is not installed.")
        if not library.has_gpu(importlib.import_module(library.module)):
            sys.exit(f"{name} finds no GPU.")
    for cell in cells:
        try:
            results.send(((cell.row, cell.column), microseconds(cell)))
        except Exception:  # the other cells may still work
            traceback.print_exc()


def times_in_a_process(name: str, cells: list[Cell], seconds: float) -> Times:
    context, times = multiprocessing.get_context("spawn"), {}
    results, sender = context.Pipe(duplex=False)
    process = context.Process(target=send_times, args=(cells, name, sender))
    process.start()
    sender.close()
    deadline = time.monotonic() + seconds
    with suppress(EOFError):
        while results.poll(max(0, deadline - time.monotonic())):
            times.update([results.recv()])
    process.kill()
    process.join()
    print(f"{name}: {len(times)} of {len(cells)} figures", flush=True)
    return times


def print_table(title: str, cells: list[Cell], times: Times, with_lead: bool) -> None:
    columns = list(dict.fromkeys(cell.column for cell in cells))
    print_header(title, "work", *columns, *["lead"] * with_lead)
    for row in dict.fromkeys(cell.row for cell in cells):
        found = {column: times[row, column] for column in columns if (row, column) in times}
        ours = [taken for column, taken in found.items() if column.startswith(OURS)]
        peers = [taken for column, taken in found.items() if not column.startswith(OURS)]
        # A missing figure might have been the fastest.
        lead = f"{min(peers) / min(ours):.2f}" if peers and len(found) == len(columns) else ""
        figures = [figure(found[column]) if column in found else "" for column in columns]
        print_row(row, *figures, *[lead] * with_lead)


def main(seconds: float = 600) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the GPU's memory
    deadline, times = time.monotonic() + seconds, {}
    cells = {name: list(gpu_cells(name)) for name in LIBRARIES} | {"CPU": list(cpu_cells())}
    # Each may take this share of the time that is left. JAX spends most of its share compiling.
    for name, share in zip(cells, (0.25, 0.5, 0.7, 1), strict=True):
        times |= times_in_a_process(name, cells[name], share * (deadline - time.monotonic()))
    on_the_gpu = [cell for name in LIBRARIES for cell in cells[name]]
    print_table(f"Microseconds on {sc.info()['cuda']}", on_the_gpu, times, True)
    print_table("Microseconds on the CPU, by threads", cells["CPU"], times, False)
    if any((cell.row, cell.column) not in times for cell in cells[OURS]):
        sys.exit("Some of our figures are missing.")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
