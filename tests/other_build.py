"""Runs the tests of native code on a build in some folder, in place of the editable one.

python tests/other_build.py FOLDER sanitized|clang|serial
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

# These spend their time in other libraries.
LEFT_OUT = [
    "examples",
    "estimator_checks",
    "files",
    "command_line",
    "page",
    "plot",
    "export",
    "docs",
]
# These cap or measure the process's memory, which the sanitizer's shadow would exceed, or take
# minutes to reach no native code that the others miss.
NOT_SANITIZED = [
    *("process", "against_pytorch", "importing", "raw", "one_schema", "folders", "*_and_*"),
    *("table_models", "table_columns", "table_distillation", "table_explanations"),
    *("table_limits", "table_losses", "table_targets", "table_time"),
]
# What shows that a build is the kind that was asked for.
SIGNS = {
    "sanitized": lambda binary: b"__asan_init" in binary,
    "clang": lambda binary: b"clang version" in binary and b"__kmpc_fork_call" in binary,
    "serial": lambda binary: b"omp_get_max_threads" not in binary,
}


def library(name):
    compiler = os.environ.get("CXX", "c++")
    return subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()


def main():
    build, kind = Path(sys.argv[1]).resolve(), sys.argv[2]
    paths = os.pathsep.join([str(build), sysconfig.get_path("purelib")])
    environment = os.environ | {"PYTHONPATH": paths}
    if kind == "sanitized":
        # The C++ library too, since the sanitizer must find the real function that throws.
        environment["LD_PRELOAD"] = f"{library('libasan.so')} {library('libstdc++.so')}"
        environment["ASAN_OPTIONS"] = "detect_leaks=0"  # the interpreter frees little at exit
    # Without -S, the editable install would take the sanitized one's place.
    python = [sys.executable, "-S"]
    imported = subprocess.check_output(
        [*python, "-c", "from scarecrow import _core; print(_core.__file__)"],
        env=environment,
        text=True,
    )
    module = Path(imported.strip())
    assert module.is_relative_to(build)
    assert SIGNS[kind](module.read_bytes())
    ignored = [
        f"--ignore-glob=*/test_{name}.py"
        for name in LEFT_OUT + NOT_SANITIZED * (kind == "sanitized")
    ]
    tests = [*python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--capture=sys"]
    sys.exit(subprocess.call([*tests, "-m", "not slow", *ignored, "tests"], env=environment))


if __name__ == "__main__":
    main()
