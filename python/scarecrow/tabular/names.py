"""Column names, which match however they are cased or padded."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from scarecrow._base import checks
from scarecrow.tabular.levels import unguarded


def tidy(name: str) -> str:
    """Return a name without padding. One made of separators alone is no name."""
    spaced = " ".join(unicodedata.normalize("NFC", name).strip("\ufeff\u200b").split())
    return unguarded(spaced) if spaced.strip(",;") else ""


def key(name: str) -> str:
    """Return what the spellings of one name share."""
    return tidy(name.replace("_", " ")).casefold()


def as_words(name: str) -> str:
    """Return "sale year" for "saleYear" or "SALE_YEAR"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def distinct_names(names: Iterable[str]) -> list[str]:
    """Return the names, with a number for each that is blank or repeats another."""
    found: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        unique, repeats = name or f"column{position}", 1
        while unique in found:
            repeats += 1
            unique = f"{name or f'column{position}'} ({repeats})"
        found[unique] = None
    return list(found)


class Finder:
    """Looks names up among a table's."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._exact = names, set(names)
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            # Also by what `distinct_names` would call a name that pandas made up.
            ours = re.sub(r"^Unnamed: (\d+)$", lambda found: f"column{int(found[1]) + 1}", name)
            ours = re.sub(r"\.(\d\d?)$", lambda found: f" ({int(found[1]) + 1})", ours)
            for each in {key(name), key(ours)}:
                self._by_key.setdefault(each, []).append(name)

    def get(self, wanted: str) -> str | None:
        """Return the table's spelling of a name, or None if it has no such column."""
        alike = self._by_key.get(key(wanted), [])
        if exact := [name for name in (wanted, tidy(wanted)) if name in self._exact]:
            return exact[0]
        if len(alike) > 1:
            raise ValueError(f"{wanted!r} could be the column {alike[0]!r} or {alike[1]!r}.")
        return alike[0] if alike else None

    def require(self, wanted: str, option: str) -> str:
        """Return the column with this name or, failing that, at this position from 1."""
        if (name := self.get(wanted)) is not None:
            return name
        if wanted.isdecimal() and 1 <= int(wanted[:9]) <= len(self._names):
            return self._names[int(wanted) - 1]
        near = difflib.get_close_matches(key(wanted), self._by_key, 1)
        advice = (
            f"Did you mean {self._by_key[near[0]][0]!r}?"
            if near and not wanted.isdecimal()
            else f"The {len(self._names)} columns are {checks.quoted(self._names)}."
        )
        raise ValueError(f"{option} is {wanted!r}, but there is no such column. {advice}")
