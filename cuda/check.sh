#!/usr/bin/env bash
# On a machine with a GPU: builds, tests, benchmarks and sanitizes the CUDA engine, with no network.
#
#   cuda/check.sh [build] [test] [bench] [sanitize]     all four by default
#
# A step runs even if an earlier one failed. Their limits add up to less than ten minutes, and
# SLOWER=3 triples them. The logs go to $OUT, or else to build/gpu/logs.
#
# It uses the Python in $PYTHON, or else the one that `make test` set up, or else python3. That needs
# NumPy, safetensors, tqdm, pytest and pybind11; PyTorch and JAX are used if they are there.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-$([[ -x .venv/bin/python ]] && echo .venv/bin/python || echo python3)}
build=$PWD/build/gpu
logs=${OUT:-$build/logs}
PATH=$(dirname "$(command -v "$python")"):$PATH

missing=$("$python" -c 'import importlib.util as u
print(*(name for name in ("numpy", "safetensors", "tqdm", "pytest", "pybind11") if not u.find_spec(name)))') || exit
[[ -z $missing ]] || { echo "$python lacks: $missing" >&2; exit 1; }

# -S keeps an editable install from taking this build's place.
export PYTHONPATH=$build/site:$("$python" -c 'import os, sys; print(os.pathsep.join(filter(None, sys.path)))')
run=("$python" -S)
# This machine's PyTorch may be a version whose warnings the tests do not know.
pytest=("${run[@]}" -u -m pytest -v --tb=short -p no:cacheprovider -o filterwarnings=default)

# limited NAME SECONDS COMMAND...: runs it into NAME.log, and adds how it ended to the summary.
limited() {
  local name=$1 limit=$(($2 * ${SLOWER:-1})) start=$SECONDS outcome
  shift 2
  timeout --kill-after=3 "$limit" "$@" >"$logs/$name.log" 2>&1
  case $? in
    0) outcome=passed ;;
    124 | 137) outcome="FAILED: stopped at its limit" ;;
    *) outcome=FAILED ;;
  esac
  echo "$name, $((SECONDS - start)) s: $outcome" | tee -a "$logs/summary.txt"
  [[ $outcome == passed ]] || { tail -n 15 "$logs/$name.log"; return 1; }
}

# Without this, tests that are all skipped would pass.
need_gpu() {
  limited gpu 10 "${run[@]}" -c 'import scarecrow as sc
sc.mlp([1, 1]).predict([], device="cuda")
print(sc.info())'
}

step_build() {
  rm -rf "$build/site" && mkdir -p "$build/site" && cp -r python/scarecrow "$build/site"
  limited configure 25 cmake -S . -B "$build" -G Ninja -DSCARECROW_CUDA=ON -DSCARECROW_PYTHON=ON \
    -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-native}" -DCMAKE_CUDA_FLAGS=-lineinfo \
    -DCMAKE_INSTALL_PREFIX="$build/site" -DPython_EXECUTABLE="$(command -v "$python")" \
    -Dpybind11_DIR="$("$python" -m pybind11 --cmakedir)" &&
    limited build 110 cmake --build "$build" --target install
}

# A process for each file, since one illegal access fails every later call in its context.
step_test() {
  local files=(engine cuda cuda_host_side)
  if "$python" -c 'import importlib.util as u; exit(not u.find_spec("torch"))'; then
    files+=(tensor_cores against_pytorch)
  fi
  for file in "${files[@]}"; do
    OMP_NUM_THREADS=2 limited "test_$file" 70 "${pytest[@]}" -k cuda_on_gpu "tests/engine/test_$file.py" &
  done
  wait
}

step_bench() {
  limited bench 240 "${run[@]}" benchmarks/gpu.py $((230 * ${SLOWER:-1})) && cat "$logs/bench.log"
}

step_sanitize() {
  for tool in memcheck racecheck; do
    for file in cuda tensor_cores; do
      OMP_NUM_THREADS=2 limited "${tool}_$file" 110 compute-sanitizer --tool "$tool" --error-exitcode 1 \
        "${pytest[@]}" -k cuda_on_gpu -m every_kernel "tests/engine/test_$file.py" &
    done
  done
  wait
}

(($#)) || set -- build test bench sanitize
for step in "$@"; do
  declare -F "step_$step" >/dev/null || { echo "There is no step called $step." >&2; exit 2; }
done
mkdir -p "$logs" && : >"$logs/summary.txt"
for step in "$@"; do
  [[ $step == build || -v checked ]] || { checked=yes; need_gpu; }
  "step_$step"
done
echo "== after $SECONDS s, with logs in $logs"
cat "$logs/summary.txt"
! grep -q FAILED "$logs/summary.txt"
