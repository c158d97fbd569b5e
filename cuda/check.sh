#!/usr/bin/env bash
# On a machine with a GPU: builds, tests, sanitizes and benchmarks the CUDA engine, with no network.
#
#   cuda/check.sh [build] [test] [sanitize] [bench]     all four by default
#
# It uses the Python in $PYTHON, or else the one that `make test` set up, or else python3. That needs
# NumPy, safetensors, tqdm, pytest and pybind11; PyTorch and JAX are used if they are there.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-$([[ -x .venv/bin/python ]] && echo .venv/bin/python || echo python3)}
build=$PWD/build/gpu
PATH=$(dirname "$(command -v "$python")"):$PATH

missing=$("$python" -c 'import importlib.util as u
print(*(name for name in ("numpy", "safetensors", "tqdm", "pytest", "pybind11") if not u.find_spec(name)))')
[[ -z $missing ]] || { echo "$python lacks: $missing" >&2; exit 1; }

# -S keeps an editable install from taking this build's place.
export PYTHONPATH=$build/site:$("$python" -c 'import os, sys; print(os.pathsep.join(filter(None, sys.path)))')
run=("$python" -S)
pytest=("${run[@]}" -m pytest -q -p no:cacheprovider)

need_gpu() {
  "${run[@]}" -c 'import sys, scarecrow as sc
from scarecrow._base import devices
try:
    print("GPU:", devices.resolve("cuda").name)
except sc.DeviceError as error:
    sys.exit(str(error))'
}

step_build() {
  cmake -S . -B "$build" -DSCARECROW_CUDA=ON -DSCARECROW_PYTHON=ON -DCMAKE_CUDA_FLAGS=-lineinfo \
    -DPython_EXECUTABLE="$(command -v "$python")" -Dpybind11_DIR="$("$python" -m pybind11 --cmakedir)"
  cmake --build "$build" --parallel "$(nproc)"
  rm -rf "$build/site" && mkdir "$build/site" && cp -r python/scarecrow "$build/site"
  cmake --install "$build" --prefix "$build/site"
}

step_test() {
  need_gpu
  local files=(tests/engine/test_engine.py tests/engine/test_cuda.py)
  if "$python" -c 'import torch' 2>/dev/null; then files+=(tests/engine/test_against_pytorch.py); fi
  "${pytest[@]}" -k cuda_on_gpu "${files[@]}"
}

# These tests reach every kernel and every size of block tile, and are short enough for racecheck.
step_sanitize() {
  need_gpu
  local tests='cuda_on_gpu and (with_everything or loss_function or larger_than_a_tile or large_block_tiles or one_launch or for_tables)'
  for tool in memcheck racecheck; do
    timeout 150 compute-sanitizer --tool "$tool" --error-exitcode 1 "${pytest[@]}" -k "$tests" tests/engine/test_cuda.py
  done
}

step_bench() {
  need_gpu
  timeout 200 "${run[@]}" benchmarks/gpu.py
}

(($#)) || set -- build test sanitize bench
for step in "$@"; do
  echo "== $step, at $SECONDS s"
  "step_$step"
done
echo "== done, at $SECONDS s"
