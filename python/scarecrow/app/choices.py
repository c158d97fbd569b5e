"""What a visitor has chosen: the text of each control that they have used, by its name."""

from pathlib import Path
from typing import NamedTuple

from scarecrow._base import checks
from scarecrow.app.examples import EXAMPLES, Example
from scarecrow.estimators.table.design import Design
from scarecrow.files.options import Options
from scarecrow.workflow.roles import Roles

ACTIVATIONS = ("relu", "tanh", "sigmoid", "gelu", "elu", "silu")
PACES = {"Full speed": 0, "10 seconds": 10, "30 seconds": 30}
_DESIGN_LIMITS = {"layers": 10, "neurons": 1024, "epochs": 10_000, "batch_size": 1_000_000}


class DataSpec(NamedTuple):
    """All that a dataset depends on. A model is shown only beside the one it was trained on."""

    path: Path
    options: Options
    roles: Roles


class Choices(dict[str, str]):
    """A control that has not been used is empty."""

    def __missing__(self, name: str) -> str:
        return ""

    @property
    def example(self) -> Example | None:
        """The one that is picked."""
        return EXAMPLES.get(self["example"])

    @property
    def pace(self) -> str:
        """One of `PACES`."""
        return self["pace"] or "10 seconds"

    def options(self) -> Options:
        """Return how to read the file."""
        return Options(
            self["encoding"].strip() or "utf-8",
            self["decimal"] or None,
            self["date-format"].strip() or None,
            tuple(filter(None, map(str.strip, self["missing"].split(";")))),
            {"yes": True, "no": False}.get(self["header"]),
            self["sheet"].strip() or None,
        )

    def data_spec(self, path: Path, names: list[str]) -> DataSpec:
        """Return what to learn from a file with these columns. The last is the usual target."""
        target = self.get("target", names[-1])
        kinds = {name: self[f"type:{name}"] for name in names if name != target}
        types = tuple((name, kind) for name, kind in kinds.items() if kind not in ("", "ignored"))
        dropped = tuple(name for name, kind in kinds.items() if kind == "ignored")
        group, time = (self[role] if self[role] in names else None for role in ("group", "time"))
        roles = Roles(target, self["task"] or None, types, dropped, group, time)
        return DataSpec(path, self.options(), roles)

    def design_texts(self) -> dict[str, str]:
        """Return the network's settings. Those that were not typed suit the example."""
        usual = self.example.design if self.example else Design()
        return {name: self.get(name, str(value)) for name, value in usual._asdict().items()}

    def design(self) -> Design | None:
        """Return the visitor's own network, or None for the automatic model."""
        if self["model"] != "own":
            return None
        texts = self.design_texts()
        counts = {
            name: checks.integer(_label(name), _number(name, texts[name]), 1, limit)
            for name, limit in _DESIGN_LIMITS.items()
        }
        return Design(
            activation=checks.choice("Activation", texts["activation"], ACTIVATIONS),
            rate=checks.real("Rate", _number("rate", texts["rate"]), above=0),
            **counts,
        )


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _number(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"{_label(name)} must be a number, not {text!r}.") from None
    return int(number) if number.is_integer() else number
