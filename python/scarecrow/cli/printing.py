"""Text for a terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

from scarecrow._base import checks

if TYPE_CHECKING:
    from scarecrow.workflow.scores import Scores


def _inert(text: str) -> str:
    """Return text in which nothing from a file can move the cursor or start a line."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def say(text: str, stream: TextIO) -> None:
    """Print one line."""
    encoding = stream.encoding or "utf-8"
    print(
        _inert(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True
    )


def say_all(sentences: Iterable[str], prefix: str, stream: TextIO) -> None:
    """Print a line for each."""
    for sentence in sentences:
        say(f"{prefix}: {sentence}", stream)


def say_table(rows: Sequence[Sequence[str]], sides: str, stream: TextIO) -> None:
    """Print rows in columns, between blank lines. `sides` has "<" or ">" for each column."""
    cells = [[*map(_inert, row)] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells, strict=True)]
    say("", stream)
    for row in cells:
        padded = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        )
        say(("  " + "  ".join(padded)).rstrip(), stream)
    say("", stream)


def say_scores(scores: "Scores", which: str, stream: TextIO) -> None:
    """Print the scores beside the baseline's."""
    say(f"Scores on {checks.plural(scores.rows, 'row')} {which}:", stream)
    say_table([("", "model", scores.baseline_name), *scores.table()], "<>>", stream)
