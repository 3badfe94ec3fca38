"""Ranking by words and by meaning at once, among the entries that a filter has chosen."""

import json
import math

import numpy as np
import simsimd
from numpy.typing import NDArray

from ...memory.entries import is_in_no_index, searched_text, spellings
from ...memory.index import Match, Query, Wanted
from ...memory.scoring import EVERY_WORD, UNEMBEDDED, Vector, brevity_terms, planes, word_weights
from ..connection import LocalDatabase
from .blocks import Blocks, block_of
from .columns import Columns, Mask, Rows
from .shortlist import Shortlist
from .vectors import LocalVectors
from .where import AMONG, COLUMNS, entry_from

Scores = NDArray[np.float32]
_MAX_REMEMBERED = 4_000_000  # rows, over all words
_PER_WORD = 50  # what remembering a word costs, in rows
WORTHWHILE = 20_000  # vectors; fewer are quicker to scan
_COARSE_ERROR = 0.004  # five standard deviations of the gap between two cosines taken at 8 bits
_MAX_REFINED = 200  # beyond the number asked for
_SHORTLIST = 1000
_DEVIATIONS = 3.5  # of the error in the index's cosines, as measured on each shortlist
_BLOCK = 2048


class Words:
    """Scores every entry against a query's words.

    SQLite's own ranking costs a microsecond or more for each entry that has any of the words. So it
    is asked only which entries have each word, and the sums are done on arrays.
    """

    def __init__(self, database: LocalDatabase, columns: Columns) -> None:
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
            source = "memory_words(?) WHERE"
            sought = " OR ".join(f'"{searched_text(one)}"' for one in spellings(word))
            if is_in_no_index(word):
                source, sought = "memories WHERE length IS NOT NULL AND instr(text, ?) AND", word
            sql = f"SELECT group_concat(rowid) FROM {source} rowid > ? AND rowid <= ?"
            listed = self._database.one(sql, (sought, seen, last))
            new = self._columns.rows_of(np.fromstring(listed or "", np.int64, sep=","))
            self._held += len(new) + (0 if seen else _PER_WORD)
            rows = np.concatenate([rows, new])
            self._known[word] = last, rows
        return rows


class Ranking:
    _check_at: int  # the size at which to see how many of the columns' rows are gone

    def __init__(self, database: LocalDatabase, vectors: LocalVectors) -> None:
        self._database = database
        self._vectors = vectors
        self._blocks = Blocks(database, vectors)
        self._forget()

    def ranked(self, query: Query, wanted: Wanted, count: int) -> list[Match]:
        """Inside a snapshot."""
        if self._columns.size > self._check_at:
            if self._columns.size > 2 * self._database.one("SELECT count(*) FROM memories"):
                for block in range(self._columns.whole):
                    self._columns.check(block)
                self._forget()
            self._check_at = self._columns.size * 5 // 4 + _BLOCK
        is_first = True
        while (matches := self._try(query, wanted, count, is_first)) is None:
            is_first = False
        return matches

    def _forget(self) -> None:
        self._columns = Columns(self._database, self._vectors, self._blocks)
        self._words = Words(self._database, self._columns)
        self._shortlist = Shortlist(self._columns, self._blocks)
        self._check_at = _BLOCK

    def _try(self, query: Query, wanted: Wanted, count: int, is_first: bool) -> list[Match] | None:
        """None if one of the winners has been removed. After the first, it looks for more."""
        columns, vector = self._columns, query.vector
        columns.read_new()
        if not columns.size or count < 1:
            return []
        if vector is not None:
            columns.read_vectors()
            vector = (
                vector if columns.vector_count and len(vector) == columns.coarse.shape[1] else None
            )
        chosen, coverage = columns.chosen(wanted), self._words.coverage(query.words)
        if query.needs_every_word:
            chosen = chosen & (coverage > EVERY_WORD)
        wording = coverage * self._words.brevity()
        similarity: dict[int, float] = {}
        if vector is None:
            rows = np.flatnonzero(chosen & (coverage > 0))
            scores = wording[rows]
        else:
            if columns.vector_count < columns.size:
                chosen &= (columns["scale"] > 0) | (coverage > 0)
            rows, scores, similarity = self._fused(query, vector, chosen, wording, count)
        best = _best(scores, count)
        rows, scores = rows[best], scores[best]
        ids = columns["id"][rows].tolist()
        sql = f"SELECT id, {COLUMNS} FROM memories WHERE {AMONG}"
        found = {row[0]: row[1:] for row in self._database.all(sql, (json.dumps(ids),))}
        if len(found) < len(ids):
            columns["gone"][rows[[row_id not in found for row_id in ids]]] = True
            for block in () if is_first else set(map(block_of, set(ids) - set(found))):
                columns.check(block)
            return None
        matches = [
            Match(entry_from(found[row_id]), score, similarity.get(row_id), min(share, 1.0))
            for row_id, score, share in zip(
                ids, scores.tolist(), coverage[rows].tolist(), strict=True
            )
        ]
        return sorted(matches, key=lambda match: (match.score, match.entry.until))[::-1]

    def _fused(
        self, query: Query, vector: Vector, chosen: Mask, wording: Scores, count: int
    ) -> tuple[Rows, Scores, dict[int, float]]:
        """The contenders, their exact scores, and their similarities by id."""
        columns, weight = self._columns, query.text_weight
        rows = self._narrowed(vector, chosen, wording, weight, count)
        wording, cosines = wording[rows], self._cosines(vector, rows)
        if columns.vector_count < columns.size:
            cosines = np.where(columns["scale"][rows] > 0, cosines, UNEMBEDDED * wording)
        scores = weight * wording + (1 - weight) * cosines
        close = _best(scores, count + _MAX_REFINED)
        close = close[scores[close] >= _least_of_best(scores[close], count) - _COARSE_ERROR]
        ids = columns["id"][rows[close]].tolist()
        exact = self._vectors.exact(ids)
        # Summed row by row, so that equal vectors get equal scores.
        products = (np.array(list(exact.values())) * vector).sum(axis=1).tolist() if exact else []
        similarity = dict(zip(exact, products, strict=True))
        fine = np.array([similarity.get(i, c) for i, c in zip(ids, cosines[close], strict=True)])
        return rows[close], (weight * wording[close] + (1 - weight) * fine).astype("f4"), similarity

    def _narrowed(
        self, vector: Vector, chosen: Mask, wording: Scores, weight: float, count: int
    ) -> Rows:
        """The chosen rows that may be among the best. Where the index cannot tell, all of them."""
        size = int(np.count_nonzero(chosen))
        listed = max(_SHORTLIST, size // 400, 4 * count)
        found = size >= max(WORTHWHILE, 4 * listed) and self._shortlist.nearest(
            vector, chosen, listed
        )
        if not found or len(found[0]) < listed:
            return np.flatnonzero(chosen)
        rows, rough, possible = found
        cosines = self._cosines(vector, rows)
        errors = cosines - rough
        ceiling = rough[-1] + errors.mean() + _DEVIATIONS * errors.std()  # for those not listed
        scores = weight * wording[rows] + (1 - weight) * cosines
        to_beat = _least_of_best(scores, count) - _COARSE_ERROR
        possible |= chosen & (weight * wording >= to_beat - (1 - weight) * ceiling)
        possible[rows] = scores >= to_beat
        return np.flatnonzero(possible)

    def _cosines(self, vector: Vector, rows: Rows) -> Scores:
        columns = self._columns
        scale, coarse, _ = planes(vector[None])
        if len(rows) > columns.size * 0.7:
            products = _products(coarse, columns.coarse)[rows]
        else:
            products = np.empty(len(rows), np.float32)
            for at in range(0, len(rows), _BLOCK):
                block = columns.coarse.take(rows[at : at + _BLOCK], axis=0)
                products[at : at + _BLOCK] = _products(coarse, block)
        cosines: Scores = products * columns["scale"][rows] * scale
        return cosines


def _products(one: np.ndarray, many: np.ndarray) -> Scores:
    return np.asarray(simsimd.cdist(one, many, "dot", out_dtype="float32")).reshape(-1)


def _least_of_best(scores: Scores, count: int) -> float:
    return float(np.partition(scores, -count)[-count]) if len(scores) >= count else -math.inf


def _best(scores: Scores, count: int) -> Rows:
    """The places of the highest, in order of place. Of equals, the last are taken."""
    if len(scores) <= count:
        return np.arange(len(scores))
    least = np.partition(scores, -count)[-count]
    places = np.flatnonzero(scores >= least)
    return np.delete(places, np.flatnonzero(scores[places] == least)[: len(places) - count])
