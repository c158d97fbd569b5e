"""A column of free text, as TF-IDF of its words and word pairs, and scores learned from those."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scarecrow import _core
from scarecrow._base.arrays import Floats, Rows
from scarecrow.layers.dense import DenseLayer
from scarecrow.model.network import Sequential

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces. There, and for an emoji, each
# character counts as a word, so that the pairs are character bigrams.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
    r"\u2600-\u27bf\U0001f300-\U0001faff"
)
# Combining marks, which `\w` leaves out: Latin, Hebrew, Arabic and Indic.
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+")
_MAX_WORDS, _MAX_PAIRS = 100_000, 200_000
_MAX_VOCABULARY_ROWS = 200_000
_MAX_CHARACTERS = 20_000  # of a cell, past which it is not read


def words_of(text: str | None) -> list[str]:
    """Return a text's words, in lower case."""
    words, _, numbers = _core.number_words([_prepared(text)])
    return [words[number] for number in numbers.tolist()]


def _prepared(text: str | None) -> str:
    """Return text that the core can split. It knows the letters and cases of ASCII alone."""
    text = (text or "")[:_MAX_CHARACTERS]
    if text.isascii():
        return text
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def _document_frequencies(rows: Rows, keys: Rows) -> tuple[Rows, Rows]:
    """Return the distinct keys, and how many rows have each."""
    size = keys.max(initial=0) + 1
    cells = np.sort(rows * size + keys)
    return np.unique(cells[np.diff(cells, prepend=-1) > 0] % size, return_counts=True)


@dataclass(frozen=True)
class Text:
    """A text's terms are its words and pairs of neighbouring words, if two training rows had them.

    Attributes:
        pairs: Each is `first * len(words) + second`.
        idf: The inverse document frequency of each word, and then of each pair.
        weights: [terms + 1, scores], of a linear layer with its bias last. None until learned.
    """

    words: list[str]
    pairs: Rows
    idf: Floats
    weights: Floats | None = None

    widths = (0, 0, 0)  # its scores come with a schema's other learned inputs
    has_missing = True

    @classmethod
    def fit(cls, texts: NDArray[Any]) -> Self:
        """Return the vocabulary of some texts."""
        sample = texts[:: len(texts) // _MAX_VOCABULARY_ROWS + 1].tolist()
        found, rows, numbers = _core.number_words([*map(_prepared, sample)])
        _, counts = _document_frequencies(rows, numbers)
        by_name = np.array(sorted(np.flatnonzero(counts > 1).tolist(), key=found.__getitem__), int)
        common = by_name[np.argsort(-counts[by_name], kind="stable")[:_MAX_WORDS]]
        renumbered = np.full(len(found), -1)
        renumbered[common] = np.arange(len(common))
        words = renumbered[numbers]
        joins = (rows[:-1] == rows[1:]) & (words[:-1] >= 0) & (words[1:] >= 0)
        keys = words[:-1] * len(common) + words[1:]
        pairs, rows_with = _document_frequencies(rows[1:][joins], keys[joins])
        kept = np.argsort(-rows_with, kind="stable")[: min((rows_with > 1).sum(), _MAX_PAIRS)]
        idf = 1 + np.log((1 + len(sample)) / (1 + np.r_[counts[common], rows_with[kept]]))
        return cls([found[each] for each in common], pairs[kept], idf.astype(np.float32))

    def commonest(self, count: int) -> "Text":
        """Return the vocabulary with at most so many terms. Pairs are the first to go."""
        if count < len(self.words):
            return Text(self.words[:count], self.pairs[:0], self.idf[:count])
        return Text(self.words, self.pairs[: count - len(self.words)], self.idf[:count])

    @cached_property
    def _vocabulary(self) -> _core.Vocabulary:
        return _core.Vocabulary(self.words, self.pairs, self.idf)

    def tf_idf(self, texts: NDArray[Any], threads: int = 1) -> tuple[Floats, Rows, Rows]:
        """Return the three arrays of a CSR matrix [rows, terms], whose rows have length one."""
        return self._vocabulary.tf_idf([*map(_prepared, texts.tolist())], threads)

    @cached_property
    def _network(self) -> Sequential:
        assert self.weights is not None
        layer = DenseLayer(len(self.idf), self.weights.shape[1])
        layer.weights, layer.bias = self.weights[:-1], self.weights[-1]
        return Sequential([layer])

    def scores(self, texts: NDArray[Any], threads: int) -> Floats:
        """Return the linear layer's outputs [rows, scores]."""
        matrix: Any = _core.SparseMatrix(*self.tf_idf(texts, threads), len(self.idf))
        return self._network.predict(matrix, threads=threads or None)
