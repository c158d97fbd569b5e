"""Prints the tables of docs/performance.md: `make bench`, or `run.py [section ...]`."""

import os
import statistics
import sys
from importlib.metadata import version
from pathlib import Path

import chart
import workloads
from calls import calls
from contenders import OURS, PREDICTORS, TRAINERS
from estimators import estimators
from harness import best_of, figure, lead, print_header, print_row, race
from large_data import chunks, cluster
from many import many
from precisions import bfloat16, int8, precision_sweep
from promises import promises
from toolkit import soap, toolkit
from workloads import NAMED


def training() -> None:
    print_header("Microseconds a training step", "workload", *TRAINERS, "lead", "gain from threads")
    steps = {}
    for name, workload in NAMED.items():
        times = race(TRAINERS, workload, rounds=14, seconds=0.12)
        steps[name] = {
            library: 1e6 * time / workload.steps for library, time in best_of(times).items()
        }
        gain = times[OURS].one_core / times[OURS].all_cores
        print_row(name, *map(figure, steps[name].values()), f"{lead(times):.2f}", f"{gain:.2f}")
    chart.draw(steps, Path(__file__).parents[1] / "docs" / "pictures" / "speed.svg")


def prediction() -> None:
    print_header("Microseconds a prediction", "workload", "rows", *PREDICTORS, "lead")
    for name in ("colour", "table"):
        for rows in (1, 100_000):
            times = race(PREDICTORS, NAMED[name]._replace(rows=rows, batch=1))
            cells = [figure(1e6 * time) for time in best_of(times).values()]
            print_row(name, f"{rows:,}", *cells, f"{lead(times):.2f}")


def sweep() -> None:
    print_header("Random shapes", "shape", "µs a step", "lead", "gain from threads")
    leads, gains = [], []
    for workload in workloads.sweep():
        times = race(TRAINERS, workload, rounds=3, seconds=0.06)
        leads.append(lead(times))
        gains.append(times[OURS].one_core / times[OURS].all_cores)
        step = figure(1e6 * times[OURS].all_cores / workload.steps)
        print_row(workload.name, step, f"{leads[-1]:.2f}", f"{gains[-1]:.2f}")
    print(f"\nLead: lowest {min(leads):.2f}, median {statistics.median(leads):.2f}.")
    print(f"Gain from threads: lowest {min(gains):.2f}.")


def main() -> None:
    sections = {
        section.__name__: section
        for section in (
            *(training, prediction, bfloat16, int8, promises, many),
            *(estimators, calls, soap, toolkit, chunks, cluster, sweep, precision_sweep),
        )
    }
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"There is no section {unknown.pop()!r}. Choose from: {', '.join(sections)}.")
    packages = ("scarecrow", "scikit-learn", "torch", "jax", "onnxruntime")
    print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {version(name)}" for name in packages))
    for name in sys.argv[1:] or sections:
        sections[name]()


if __name__ == "__main__":
    main()
