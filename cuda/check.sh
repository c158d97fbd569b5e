#!/usr/bin/env bash
# On a machine with a GPU: builds, tests, benchmarks and sanitizes the CUDA engine, with no network.
#
#   cuda/check.sh [build] [test] [bench] [sanitize]     all four by default
#
# A step runs even if an earlier one failed. Their limits add up to less than ten minutes, and
# SLOWER=3 triples them. The logs go to build/gpu/logs. Their summary, and all of them in one file,
# go to $OUT if that is set.
#
# It uses the Python in $PYTHON, or else the one that `make test` set up, or else python3. That needs
# NumPy, safetensors, tqdm, pytest and pybind11; PyTorch and JAX are used if they are there.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-$([[ -x .venv/bin/python ]] && echo .venv/bin/python || echo python3)}
build=$PWD/build/gpu
logs=$build/logs
summary=${OUT:-$logs}/summary.txt
all=${OUT:-$logs}/all.log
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
  echo "$name, $((SECONDS - start)) s: $outcome" | tee -a "$summary"
  flock "$all" tail -v -n +1 "$logs/$name.log" >>"$all"
  [[ $outcome == passed ]] || { tail -n 15 "$logs/$name.log"; return 1; }
}

# Without this, tests that are all skipped would pass.
need_gpu() {
  limited gpu 20 "${run[@]}" -c 'import scarecrow as sc
sc.mlp([1, 1]).predict([], device="cuda")
print(info := sc.info())
assert info["cuda"]'
}

step_build() {
  rm -rf "$build/site" && mkdir -p "$build/site" && cp -r python/scarecrow "$build/site"
  limited configure 20 cmake -S . -B "$build" -G Ninja -DSCARECROW_CUDA=ON -DSCARECROW_PYTHON=ON \
    -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-native}" -DCMAKE_CUDA_FLAGS=-lineinfo \
    -DCMAKE_INSTALL_PREFIX="$build/site" -DPython_EXECUTABLE="$(command -v "$python")" \
    -Dpybind11_DIR="$("$python" -m pybind11 --cmakedir)" &&
    limited build 85 cmake --build "$build" --target install
}

# A process for each file, since one illegal access fails every later call in its context.
step_test() {
  # A file that needs a library which this machine lacks is left out, and named in the log.
  limited collect 20 bash -c '"$@" | grep -E "^(tests/.*::|ERROR )"' - \
    "${pytest[@]}" -qq --collect-only -k cuda_on_gpu tests
  for file in $(grep -o '^tests/[^:]*::' "$logs/collect.log" | tr -d : | sort -u); do
    OMP_NUM_THREADS=2 limited "$(basename "$file" .py)" 65 "${pytest[@]}" "$file" \
      -k "cuda_on_gpu and not really_running_out" &
  done
  wait
  # Alone, since it might take memory from the others.
  limited out_of_memory 10 "${pytest[@]}" -k really_running_out tests/engine/test_cuda_host_side.py
}

step_bench() {
  limited bench 235 "${run[@]}" benchmarks/gpu.py $((225 * ${SLOWER:-1})) && cat "$logs/bench.log"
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
mkdir -p "$logs" "${OUT:-$logs}" && : >"$summary" && : >"$all"
for step in "$@"; do
  [[ $step == build || -v checked ]] || { checked=yes; need_gpu; }
  "step_$step"
done
echo "== after $SECONDS s, with logs in $logs"
cat "$summary"
! grep -q FAILED "$summary"
