"""A column of free text, as TF-IDF of its words and word pairs, and scores learned from those."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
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
_SEPARATORS = bytes(byte if chr(byte).isalnum() else 32 for byte in range(128)).ljust(256)
_MAX_WORDS, _MAX_PAIRS = 100_000, 200_000
_MAX_VOCABULARY_ROWS = 200_000
_MAX_CHARACTERS = 20_000  # of a cell, past which it is not read


def words_of(text: str | None) -> list[str]:
    """Return a text's words, in lower case."""
    text = (text or "")[:_MAX_CHARACTERS]
    if text.isascii():  # several times as fast as the pattern
        return text.lower().encode().translate(_SEPARATORS).decode().split()
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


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
        documents = [*map(words_of, sample)]
        counts = Counter(chain.from_iterable(map(set, documents)))
        common = sorted(
            (word for word in counts if counts[word] > 1), key=lambda word: (-counts[word], word)
        )
        words = cls(common[:_MAX_WORDS], np.zeros(0, np.int64), np.zeros(0, np.float32))
        rows, _, keys = words._numbered(documents)
        size = len(words.words) ** 2 + 1
        pairs, rows_with = np.unique(
            np.unique((rows * size + keys)[keys >= 0]) % size, return_counts=True
        )
        kept = np.argsort(-rows_with, kind="stable")[: min((rows_with > 1).sum(), _MAX_PAIRS)]
        frequencies = np.r_[[counts[word] for word in words.words], rows_with[kept]]
        idf = 1 + np.log((1 + len(sample)) / (1 + frequencies))
        return cls(words.words, pairs[kept], idf.astype(np.float32))

    def commonest(self, count: int) -> "Text":
        """Return the vocabulary with at most so many terms. Pairs are the first to go."""
        if count < len(self.words):
            return Text(self.words[:count], self.pairs[:0], self.idf[:count])
        return Text(self.words, self.pairs[: count - len(self.words)], self.idf[:count])

    @cached_property
    def _number_of(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def _pair_index(self) -> _core.KeyIndex:
        return _core.KeyIndex(self.pairs)

    def _numbered(self, documents: list[list[str]]) -> tuple[Rows, Rows, Rows]:
        """Return each word's row, its number, and its pair with the next word; -1 for none."""
        rows = np.repeat(np.arange(len(documents)), [*map(len, documents)])
        found = map(self._number_of.get, chain.from_iterable(documents), repeat(-1))
        words, pairs = np.fromiter(found, np.int64, len(rows)), np.full(len(rows), -1)
        joins = (rows[:-1] == rows[1:]) & (words[:-1] >= 0) & (words[1:] >= 0)
        pairs[:-1] = np.where(joins, words[:-1] * len(self.words) + words[1:], -1)
        return rows, words, pairs

    def tf_idf(self, texts: NDArray[Any]) -> tuple[Floats, Rows, Rows]:
        """Return the three arrays of a CSR matrix [rows, terms], whose rows have length one."""
        rows, words, keys = self._numbered([*map(words_of, texts.tolist())])
        pairs, size = self._pair_index.find(keys), len(self.idf)
        starts = rows * size
        cells = [(starts + words)[words >= 0], (starts + len(self.words) + pairs)[pairs >= 0]]
        present, counts = np.unique(np.concatenate(cells), return_counts=True)
        rows, terms = np.divmod(present, max(size, 1))
        values = (1 + np.log(counts)) * self.idf[terms]
        values /= np.sqrt(np.bincount(rows, values * values))[rows]
        return values.astype(np.float32), terms, rows.searchsorted(np.arange(len(texts) + 1))

    @cached_property
    def _network(self) -> Sequential:
        assert self.weights is not None
        layer = DenseLayer(len(self.idf), self.weights.shape[1])
        layer.weights, layer.bias = self.weights[:-1], self.weights[-1]
        return Sequential([layer])

    def scores(self, texts: NDArray[Any]) -> Floats:
        """Return the linear layer's outputs [rows, scores]."""
        matrix: Any = _core.SparseMatrix(*self.tf_idf(texts), len(self.idf))
        return self._network.predict(matrix, threads=1)
