"""Scoring every entry against a query's words.

SQLite's own ranking costs a microsecond or more for each entry that has any of the words. So it is
asked only which entries have each word, and the sums are done on arrays.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..database import Database
from .columns import Columns, Rows

Scores = NDArray[np.float32]

_K1, _B = 0.9, 0.4  # BM25's, with each word counted once in a text
_MAX_REMEMBERED = 4_000_000  # rows, over all words
_PER_WORD = 50  # what remembering a word costs, in rows


def word_weights(size: int, counts: Sequence[int]) -> list[float]:
    """For words that so many of `size` entries have. They add up to 1."""
    weights = [math.log(1 + (size - max(n, 1) + 0.5) / (max(n, 1) + 0.5)) for n in counts]
    return [weight / sum(weights) for weight in weights]


def brevity_terms(mean_length: float) -> tuple[float, float, float]:
    """A text's brevity is the first / (the second + the third * its length)."""
    return _K1 + 1, 1 + _K1 * (1 - _B), _K1 * _B / max(mean_length, 1)


class Words:
    def __init__(self, database: Database, columns: Columns) -> None:
        self._database = database
        self._columns = columns
        self._known: dict[str, tuple[int, Rows]] = {}
        self._held = 0
        self._brevity: Scores = np.zeros(0, np.float32)

    def coverage(self, words: tuple[str, ...]) -> Scores:
        size = self._columns.size
        found = [self._rows_with(word) for word in words]
        weights = word_weights(size, [len(rows) for rows in found])
        shares = np.zeros(size, np.float32)
        for rows, weight in zip(found, weights, strict=True):
            np.add.at(shares, rows, np.float32(weight))
        return shares

    def brevity(self) -> Scores:
        """For each entry: 1 for a text of the mean length, and less for a longer one."""
        columns = self._columns
        if len(self._brevity) != columns.size:
            top, fixed, per_word = brevity_terms(columns.total_length / columns.size)
            self._brevity = top / (fixed + per_word * columns["length"])
        return self._brevity

    def _rows_with(self, word: str) -> Rows:
        if self._held > _MAX_REMEMBERED:
            self._known, self._held = {}, 0
        seen, rows = self._known.get(word, (0, np.zeros(0, np.intp)))
        if seen < (last := self._columns.last_id):
            listed = self._database.one(
                "SELECT group_concat(rowid) FROM memory_words(?) WHERE rowid > ? AND rowid <= ?",
                (f'"{word}"', seen, last),
            )
            new = self._columns.rows_of(np.fromstring(listed or "", np.int64, sep=","))
            self._held += len(new) + (0 if seen else _PER_WORD)
            rows = np.concatenate([rows, new])
            self._known[word] = last, rows
        return rows
