"""Ranking in PostgreSQL, by a tsvector and by pgvector, with the score that a gateway gives."""

from typing import NamedTuple

from ...memory.entries import is_in_no_index, spellings, words_in
from ...memory.index import Query, Wanted
from ...memory.scoring import UNEMBEDDED, brevity_terms, word_weights
from ...words import is_unspaced
from ..connection import HubDatabase
from ..spread import Ordered, Spread, pushed_down
from .filing import stems
from .vectors import HubVectors, array_text, tag_of
from .where import Statement

_STALE = 0.05  # the share of the entries that may change before they are counted again


class Sought(NamedTuple):
    """A word of a question."""

    lexemes: str | None
    letters: bytes | None  # of an unspaced script: a tsvector does not say that they are neighbours

    def test(self, statement: Statement) -> str:
        test = (
            f"words @@ {statement.mark(self.lexemes)}::tsquery" if self.lexemes else "length >= 0"
        )
        if self.letters:
            test += f" AND position({statement.mark(self.letters)}::bytea IN entry) > 0"
        return f"({test})"


class Ranking:
    """Inside a snapshot."""

    def __init__(self, database: HubDatabase, vectors: HubVectors) -> None:
        self._database = database
        self._vectors = vectors
        self._counted_at = -1
        self._size, self._mean_length = 0, 1.0

    def query(
        self, statement: Statement, spread: Spread, query: Query, wanted: Wanted
    ) -> Ordered | None:
        """For entry, id, vector and coverage, by score. None if nothing can match."""
        sought = self._sought(query.words)
        similarity, embedded = self._similarity(statement, query)
        if not (sought or embedded):
            return None
        with pushed_down(self._database, spread.elsewhere):
            self._count()
            weights = self._weights(Statement(statement.robots), sought)
        tests = [word.test(statement) for word in sought]
        shares = [
            f"{test}::int * {statement.number(weight)}"
            for test, weight in zip(tests, weights, strict=True)
        ]
        coverage = f"({' + '.join(shares) or '0::float8'})"
        top, fixed, per_word = map(statement.number, brevity_terms(self._mean_length))
        score = wording = f"{coverage} * {top} / ({fixed} + {per_word} * length)"
        found_by = list(tests)
        if embedded:
            found_by.append(embedded)
            weight = statement.number(query.text_weight)
            meaning = f"CASE WHEN {embedded} THEN {similarity} ELSE {UNEMBEDDED} * {wording} END"
            score = f"{weight} * {wording} + (1 - {weight}) * {meaning}"
        vector = f"CASE WHEN {embedded} THEN embedding END" if embedded else "NULL"
        source = f"FROM memories WHERE {statement.where(wanted)} AND ({' OR '.join(found_by)})"
        if query.needs_every_word:
            source += f" AND {' AND '.join(tests) or 'false'}"
        columns = f"entry, id, {vector}, least({coverage}, 1)"
        return Ordered(columns, source, (score, "until", "id"), True, statement.values)

    def _similarity(self, statement: Statement, query: Query) -> tuple[str, str]:
        """The cosine, and the test for a vector that it can be taken with."""
        model = None if query.vector is None else self._vectors.model()
        if query.vector is None or model is None or len(query.vector) != model.dim:
            return "", ""
        vector = f"{statement.mark(array_text(query.vector))}::real[]::vector"
        embedded = f"model = {statement.mark(tag_of(model))}"
        return (
            f"-(embedding::vector <#> {vector})",
            f"({embedded} AND cardinality(embedding) = {model.dim:d})",
        )

    def _sought(self, words: tuple[str, ...]) -> list[Sought]:
        forms = {word: list(map(words_in, spellings(word))) for word in words}
        known = stems(self._database, {p for each in forms.values() for form in each for p in form})
        return [
            Sought(
                None
                if is_in_no_index(word)
                else " | ".join(" & ".join(known.get(p, "'?'") for p in form) for form in each),
                word.encode() if is_unspaced(word) else None,
            )
            for word, each in forms.items()
        ]

    def _weights(self, statement: Statement, sought: list[Sought]) -> list[float]:
        if not (tests := [word.test(statement) for word in sought]):
            return []
        columns = ", ".join(f"count(*) FILTER (WHERE {test})" for test in tests)
        sql = f"SELECT {columns} FROM memories WHERE {' OR '.join(tests)} GROUP BY gateway"
        rows = self._database.all(sql, statement.values)
        counts = [sum(row[place] for row in rows) for place in range(len(tests))]
        return word_weights(max(self._size, *counts, 1), counts)

    def _count(self) -> None:
        changes = int(self._database.one("SELECT sum(changes) FROM progress"))
        if abs(changes - self._counted_at) > self._size * _STALE:
            sql = "SELECT count(*), sum(length) FROM memories WHERE length >= 0 GROUP BY gateway"
            rows = self._database.all(sql)
            size, total = (sum(row[place] for row in rows) for place in (0, 1))
            self._counted_at, self._size = changes, size
            self._mean_length = total / size if size else 1
