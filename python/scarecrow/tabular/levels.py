"""Categories as people type them: padded, and cased this way and that."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow.tabular.cells import MISSING_WORDS

# "None" and "-" are often real answers.
_MISSING = MISSING_WORDS - {"none", "nat", "-", "."}
FORMULA_STARTS = ("=", "+", "-", "@")


def unguarded(text: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running text as a formula."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _key(level: str) -> str:
    """In a short code, case may matter: "Aa" and "aa" are different genes."""
    plain = " ".join(unicodedata.normalize("NFC", level).split())
    return plain.casefold() if len(plain) > 2 or plain.lower() == "no" else plain


def read_levels(cells: NDArray[Any], known: Sequence[str | None] = ()) -> NDArray[Any]:
    """Return each cell's level, as it is `known` or else mostly spelled, or None if missing."""
    counts = Counter(cells.tolist())
    names = {
        text: unguarded(text) or None
        for text in sorted(counts, key=lambda text: (-counts[text], text))
    }
    spellings = {_key(level): level for level in known if level}
    exact = {level for level in known if level}
    others = (exact or set(filter(None, names.values()))) - {"NA"}
    # Among "EU" and "AS", it is North America.
    if len(others) > 1 and all(len(each) == 2 and each.isupper() for each in others):
        exact.add("NA")
    for text, name in names.items():
        if name and name not in exact:
            names[text] = (
                None if name.lower() in _MISSING else spellings.setdefault(_key(name), name)
            )
    return np.array([names[text] for text in cells.tolist()], object)
