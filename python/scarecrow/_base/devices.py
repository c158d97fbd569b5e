"""Choosing where the arithmetic runs. The CUDA engine is loaded on first use."""

import os
import sys
from functools import cache

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.errors import DeviceError

NAMES = ("cpu", "cuda")
# Beside the compiled core. The tests put a build that runs on the host in its place.
LIBRARY = "_cuda_engine.so"


def _path_of(library: str) -> str:
    return os.path.join(os.path.dirname(_core.__file__), library)


@cache
def _open(library: str) -> _core.Device:
    if not os.path.exists(path := _path_of(library)):
        raise DeviceError(
            'device="cuda" needs the CUDA engine, which this installation was built without. With '
            "nvcc 12.3 or later on the PATH, run this in a clone of the project: "
            "pip install . -Ccmake.define.SCARECROW_CUDA=ON"
        )
    try:
        return _core.open_device(path)
    except RuntimeError as error:
        raise DeviceError(f'device="cuda" cannot be used, because {error}.') from None


# So that the engine can tell a child why it cannot use its parent's device.
os.register_at_fork(after_in_child=_open.cache_clear)


def resolve(device: object) -> _core.Device | None:
    """Return the device of this name, or None for the CPU. It never falls back."""
    return _open(LIBRARY) if checks.choice("device", device, NAMES) == "cuda" else None


def gpu_name() -> str | None:
    """Return the name of the GPU that device="cuda" would use, or None if there is no usable one.

    Another process asks, since initialising CUDA in this one would break it in every child forked
    later, for other libraries too.
    """
    if not os.path.exists(path := _path_of(LIBRARY)):
        return None
    import subprocess

    program = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).scarecrow_print_device_name()"
    command = [sys.executable, "-I", "-S", "-c", program, path]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
