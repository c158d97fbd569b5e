import subprocess
import sys
import textwrap
from functools import cache, partial

import numpy as np
import pytest

import scarecrow as sc
from scarecrow import _core
from scarecrow._base import devices

INSTRUCTION_SETS = ["baseline", "avx2", "avx512"]
# The CUDA engine's own source run on the host, and a real GPU.
CUDA_LIBRARIES = {"cuda_on_host": "_cuda_on_host.so", "cuda_on_gpu": devices.LIBRARY}
gpu_name = cache(devices.gpu_name)


def use_instruction_set(request):
    if request.param not in _core.instruction_sets():
        pytest.skip(f"this processor has no {request.param}")
    request.addfinalizer(partial(_core.choose_instruction_set, _core.instruction_set()))
    _core.choose_instruction_set(request.param)
    return "cpu"


def use_cuda(request):
    if request.param == "cuda_on_gpu" and not gpu_name():
        pytest.skip("needs a GPU")
    request.getfixturevalue("monkeypatch").setattr(
        devices, "LIBRARY", CUDA_LIBRARIES[request.param]
    )
    return "cuda"


@pytest.fixture(params=INSTRUCTION_SETS)
def instruction_set(request):
    """Networks made during the test use each instruction set's kernels in turn."""
    use_instruction_set(request)


@pytest.fixture(params=CUDA_LIBRARIES)
def cuda(request):
    return use_cuda(request)


@pytest.fixture(params=[*INSTRUCTION_SETS, *CUDA_LIBRARIES])
def device(request):
    """The CPU with each instruction set, and then the CUDA engine."""
    return use_cuda(request) if request.param in CUDA_LIBRARIES else use_instruction_set(request)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def blobs(random):
    """150 rows of 4 columns in 3 classes that overlap a little, sorted by class."""
    y = np.repeat(np.arange(3), 50)
    return (random.normal(size=(150, 4)) + 2.5 * np.eye(4)[y]).astype(np.float32), y


@pytest.fixture
def classifier():
    return sc.mlp([4, 20, 3], output="softmax", seed=0)


@pytest.fixture
def run_python():
    """Run a program in a new interpreter that has imported NumPy, and return what it printed."""

    def run(program, *, launcher=(), imports="import numpy as np, scarecrow as sc", **options):
        # Tests of another build run with -S, without which the editable install would be imported.
        python = [sys.executable, *["-S"] * sys.flags.no_site]
        result = subprocess.run(
            [*launcher, *python, "-c", f"{imports}\n{textwrap.dedent(program)}"],
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run
