"""Installs the project into a clean environment outside the checkout, and uses it there.

python tests/installed.py WHEEL-OR-URL
"""

import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

MOST_WHEEL_BYTES = 3_000_000
PROGRAM = """
import subprocess, sys
from pathlib import Path
import scarecrow as sc

assert Path(sc.__file__).is_relative_to(sys.prefix)
x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
net = sc.mlp([2, 16, 2], output="softmax", seed=0)
sc.AdamTrainer(300, 0.05, seed=0).train(net, x, y)
net.save("model.safetensors")
loaded = sc.load("model.safetensors")
assert loaded.predict(x).argmax(axis=1).tolist() == y
sc.export.to_c(loaded, "model.h")
script = Path(sys.prefix, "bin", "scarecrow")
command = subprocess.run([script, "info"], capture_output=True, text=True)
assert 'pip install ".[cli]"' in command.stderr, command.stderr
print(sc.info())
"""


def check_contents(wheel):
    assert "manylinux" in wheel.name
    assert wheel.stat().st_size < MOST_WHEEL_BYTES
    names = zipfile.ZipFile(wheel).namelist()
    for wanted in ("py.typed", "_core.pyi", "LICENSE", "report.html", "page.css"):
        assert any(name.endswith(f"/{wanted}") for name in names), wanted
    assert any("libgomp" in name for name in names)
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.2f} MB")


def main():
    source = sys.argv[1]
    if source.endswith(".whl"):
        check_contents(source := Path(source).resolve())
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "environment"), with_pip=True)
        python = Path(folder, "environment", "bin", "python")
        subprocess.run([python, "-m", "pip", "install", "--quiet", source], cwd=folder, check=True)
        subprocess.run([python, "-c", PROGRAM], cwd=folder, check=True)


if __name__ == "__main__":
    main()
