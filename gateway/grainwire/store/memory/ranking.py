"""Ranking by words and by meaning at once, among the entries that a filter has chosen."""

import json
import math

import numpy as np
import simsimd

from ..database import Database
from .columns import Columns, Mask, Rows
from .index import Match, Query, Wanted
from .shortlist import WORTHWHILE, Shortlist
from .vectors import AMONG, Vector, Vectors, planes
from .where import COLUMNS, entry_from
from .words import Scores, Words

_COARSE_ERROR = 0.004  # five standard deviations of the gap between two cosines taken at 8 bits
_MAX_REFINED = 200  # beyond the number asked for
UNEMBEDDED = 0.6  # the similarity credited to an entry that has all the words and no vector yet
_SHORTLIST = 1000
_DEVIATIONS = 3.5  # of the error in the index's cosines, as measured on each shortlist
_BLOCK = 2048
_MISSES = 3  # rounds that meet a removed entry, before the columns are read afresh


class Ranking:
    _check_at: int  # the size at which to see how many of the columns' rows are gone

    def __init__(self, database: Database, vectors: Vectors) -> None:
        self._database = database
        self._vectors = vectors
        self._forget()

    def ranked(self, query: Query, wanted: Wanted, count: int) -> list[Match]:
        """Inside a snapshot."""
        if self._columns.size > self._check_at:
            if self._columns.size > 2 * self._database.one("SELECT count(*) FROM memories"):
                self._forget()
            self._check_at = self._columns.size * 5 // 4 + _BLOCK
        misses = 0
        while (matches := self._try(query, wanted, count)) is None:
            if (misses := misses + 1) == _MISSES:
                self._forget()
        return matches

    def _forget(self) -> None:
        self._columns = Columns(self._database, self._vectors)
        self._words = Words(self._database, self._columns)
        self._shortlist = Shortlist(self._columns)
        self._check_at = _BLOCK

    def _try(self, query: Query, wanted: Wanted, count: int) -> list[Match] | None:
        """None if one of the winners has been removed."""
        columns, vector = self._columns, query.vector
        columns.read_new()
        if vector is not None:
            columns.read_vectors()
            vector = (
                vector if columns.vector_count and len(vector) == columns.coarse.shape[1] else None
            )
        if not columns.size or count < 1:
            return []
        chosen, coverage = columns.chosen(wanted), self._words.coverage(query.words)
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
