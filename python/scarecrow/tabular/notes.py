"""What a user should know about how a table was read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from scarecrow._base import checks
from scarecrow._base.arrays import Rows

_MAX_EXAMPLES = 5
_FILE_LINES = 10**12  # in a folder, a line is numbered `file * _FILE_LINES + line`


@dataclass
class _Tally:
    count: int = 0
    examples: list[str] = field(default_factory=list)


class Notes:
    """Sentences, each with a count of rows and the first few of their places.

    Args:
        unit: "line" or "row".
    """

    def __init__(self, unit: str = "row") -> None:
        self.unit = unit
        self._tallies: dict[str, _Tally] = {}
        self._remarks: list[str] = []
        self._files: list[str] = []

    def begin_file(self, name: str) -> int:
        """Return what to add to the lines of a folder's next file, so that `place` names it."""
        self._files.append(name)
        return (len(self._files) - 1) * _FILE_LINES

    def add_those_of(self, other: "Notes", name: str) -> None:
        """Take over the notes on one of a folder's files."""
        for sentence, theirs in other._tallies.items():  # noqa: SLF001
            tally = self._tallies.setdefault(sentence, _Tally())
            tally.count += theirs.count
            tally.examples += [f"{name} {each}" for each in theirs.examples]
            del tally.examples[_MAX_EXAMPLES:]

    def remark(self, sentence: str) -> None:
        """Add a sentence that is about no rows in particular."""
        self._remarks.append(sentence)

    def place(self, line: int) -> str:
        """Return "line 7", or "row 7"; in a folder, after the file's name."""
        if self._files:
            return f"{self._files[line // _FILE_LINES]} {self.unit} {line % _FILE_LINES}"
        return f"{self.unit} {line}"

    def add(self, sentence: str, lines: Sequence[int] | Rows, cells: Sequence[str] = ()) -> None:
        """Count some rows towards a sentence, whose "{rows}" stands for how many."""
        if not len(lines):
            return
        tally = self._tallies.setdefault(sentence, _Tally())
        tally.count += len(lines)
        for number, line in enumerate(lines[: _MAX_EXAMPLES - len(tally.examples)]):
            shown = f" ({cells[number][:40]!r})" if len(cells) else ""
            tally.examples.append(self.place(line) + shown)

    def __iter__(self) -> Iterator[str]:
        yield from self._remarks
        for sentence, tally in self._tallies.items():
            counted = sentence.replace("{rows}", checks.plural(tally.count, "row"), 1)
            more = ", ..." if tally.count > len(tally.examples) else "."
            yield f"{counted}: {', '.join(tally.examples)}{more}"
