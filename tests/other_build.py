"""Runs the tests that exercise native code on a build made with the sanitizers: `make sanitize`."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

# Left out: tests that cap or measure the process's memory, which the sanitizer's shadow would
# exceed, and those that spend their time in other libraries.
LEFT_OUT = ["process", "against_pytorch", "examples", "estimator_checks"]
LEFT_OUT += ["files", "command_line", "page", "plot"]


def library(name):
    compiler = os.environ.get("CXX", "c++")
    return subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()


def main():
    build = Path(sys.argv[1]).resolve()
    environment = os.environ | {
        # The C++ library too, since the sanitizer must find the real function that throws.
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0",  # the interpreter frees little at exit
        "PYTHONPATH": os.pathsep.join([str(build), sysconfig.get_path("purelib")]),
    }
    # Without -S, the editable install would take the sanitized one's place.
    python = [sys.executable, "-S"]
    imported = subprocess.check_output(
        [*python, "-c", "from scarecrow import _core; print(_core.__file__)"],
        env=environment,
        text=True,
    )
    module = Path(imported.strip())
    assert module.is_relative_to(build)
    assert b"__asan_init" in module.read_bytes()
    ignored = [f"--ignore=tests/test_{name}.py" for name in LEFT_OUT]
    tests = [*python, "-m", "pytest", "-q", "--capture=sys", "-m", "not slow", *ignored, "tests"]
    sys.exit(subprocess.call(tests, env=environment))


if __name__ == "__main__":
    main()
