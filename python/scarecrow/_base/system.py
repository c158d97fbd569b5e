"""What the library finds on this machine: instruction set, threads, CPU quota and notebook."""

import os
import sys
from itertools import product
from typing import Any

from scarecrow import _core
from scarecrow._base import checks, devices


def _read_words(folder: str, name: str) -> list[str]:
    try:
        with open(os.path.join(folder, name)) as file:
            return file.read().split()
    except OSError:
        return []


def cpu_quota(root: str = "/") -> float | None:
    """Return how many CPUs' worth of time this process's cgroups allow, or None for no limit."""
    quotas = []
    for line in _read_words(root, "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Any ancestor may set the limit, and a container sees its own group as the top.
        parts = group.split("/")
        # Version 1 may list "cpuacct,cpu" for a folder named "cpu,cpuacct", or just "cpu".
        mounts = {controllers, ",".join(sorted(controllers.split(","))), controllers and "cpu"}
        for mount, depth in product(mounts, range(len(parts))):
            folder = os.path.join(root, "sys/fs/cgroup", mount, *parts[1 : depth + 1])
            limit = _read_words(folder, "cpu.max") or (
                _read_words(folder, "cpu.cfs_quota_us") + _read_words(folder, "cpu.cfs_period_us")
            )
            if len(limit) == 2 and limit[0].isdigit():
                quotas.append(int(limit[0]) / int(limit[1]))
    return min(quotas, default=None)


def configure(root: str = "/") -> None:
    """Tell the engine about the environment. Runs on import."""
    if quota := cpu_quota(root):
        # Rounded down: a thread that the quota stops in mid-step holds up the others.
        _core.set_thread_quota(max(1, int(quota)))
    if name := os.environ.get("SCARECROW_ISA"):
        _core.choose_instruction_set(name)


def interactive_shell() -> Any:
    """Return IPython's shell if this is running in one, or else None. It imports nothing."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def info() -> dict[str, object]:
    """Return the version, the instruction set, whether bfloat16 gains, the threads and any GPU."""
    return {
        "version": _core.VERSION,
        "instruction_set": _core.instruction_set(),
        "instruction_sets": _core.instruction_sets(),
        "bfloat16": _core.uses_bfloat16(),
        "threads": _core.default_threads(),
        "openmp": _core.has_openmp(),
        "cuda": devices.gpu_name(),
    }


def threads_of(n_jobs: int | None) -> int | None:
    """Return a number of threads, or None for the library's default. -1 is every local core."""
    if n_jobs is None:
        return None
    if checks.integer("n_jobs", n_jobs, -checks.MAX_THREADS, checks.MAX_THREADS) == 0:
        raise ValueError("n_jobs cannot be 0. Pass a number of threads, or None for all.")
    if n_jobs > 0:
        return n_jobs
    from joblib import cpu_count

    return max(int(cpu_count()) + 1 + n_jobs, 1)
