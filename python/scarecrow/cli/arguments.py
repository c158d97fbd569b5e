"""The arguments and options that several commands take, and checks on their paths."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_READING = "Reading the file"

Model = Annotated[Path, Argument(help="A model that `train` saved.", show_default=False)]
Data = Annotated[Path, Argument(help="CSV, TSV, ARFF, xlsx, Parquet or JSON.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
Encoding = Annotated[
    str, Option(help="Any Python codec, such as cp1252.", metavar="CODEC", rich_help_panel=_READING)
]
Decimal = Annotated[
    str | None, Option(help="The decimal mark: . or ,", metavar="MARK", rich_help_panel=_READING)
]
DateFormat = Annotated[
    str | None, Option(help="Such as %d/%m/%Y.", metavar="FORMAT", rich_help_panel=_READING)
]
Missing = Annotated[
    list[str] | None,
    Option(
        help="A value that stands for a missing value. Repeat for more.",
        metavar="VALUE",
        rich_help_panel=_READING,
    ),
]
Header = Annotated[
    bool | None,
    Option(help="Whether a row names the columns.", rich_help_panel=_READING, show_default=False),
]
Sheet = Annotated[
    str | None, Option(help="Which one of a workbook.", metavar="NAME", rich_help_panel=_READING)
]


def check_paths(inputs: list[Path], outputs: list[Path | None]) -> None:
    """Refuse, before any work, what could not be read or written, or would be lost."""
    for path in inputs:
        if path.is_dir() or not path.exists():
            raise ValueError(
                f"{path} is a folder, not a file." if path.is_dir() else f"{path} does not exist."
            )
    others = list(inputs)
    for path in filter(None, outputs):
        real = Path(os.path.realpath(path))
        if any(
            real == other or (real.exists() and other.exists() and real.samefile(other))
            for other in others
        ):
            raise ValueError(
                f"Writing {path} would overwrite one of this command's files. Choose a new name."
            )
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file in it.")
        if not path.exists() and not real.parent.is_dir():
            raise ValueError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if not os.access(path if path.exists() else real.parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: permission denied.")
        others.append(real)
