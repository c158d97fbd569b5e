"""Choosing where the arithmetic runs. The CUDA engine is loaded on first use."""

import os
from functools import cache

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.errors import DeviceError

NAMES = ("cpu", "cuda")
# Beside the compiled core. The tests put a build that runs on the host in its place.
LIBRARY = "_cuda_engine.so"


@cache
def _open(library: str) -> _core.Device:
    path = os.path.join(os.path.dirname(_core.__file__), library)
    if not os.path.exists(path):
        raise DeviceError(
            'device="cuda" needs the CUDA engine, which this installation was built without. With '
            "nvcc 12.3 or later on the PATH, run this in a clone of the project: "
            "pip install . -Ccmake.define.SCARECROW_CUDA=ON"
        )
    try:
        return _core.open_device(path)
    except RuntimeError as error:
        raise DeviceError(f'device="cuda" cannot be used, because {error}.') from None


def resolve(device: object) -> _core.Device | None:
    """Return the device of this name, or None for the CPU. It never falls back."""
    return _open(LIBRARY) if checks.choice("device", device, NAMES) == "cuda" else None


def gpu_name() -> str | None:
    """Return the name of the GPU that device="cuda" would use, or None if it cannot be used."""
    try:
        return _open(LIBRARY).name
    except DeviceError:
        return None
