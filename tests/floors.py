"""Print pip constraints that hold each library to the lowest version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
lists = [settings["build-system"]["requires"], settings["project"]["dependencies"]]
extras = settings["project"]["optional-dependencies"]
# The tests pin PyTorch's version themselves.
lists += [requirements for extra, requirements in extras.items() if extra != "torch"]
for requirement in sorted({each for requirements in lists for each in requirements}):
    if floor := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        print("{}=={}".format(*floor.groups()))
