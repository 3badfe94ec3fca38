"""Ranking in PostgreSQL, by a tsvector and by pgvector, with the score that a gateway gives."""

from typing import Any

from ..memory_index import Query, Wanted
from ..memory_ranking import UNEMBEDDED
from ..memory_words import brevity_terms, word_weights
from .connection import HubDatabase
from .view_filing import stems
from .view_vectors import HubVectors, array_text, tag_of
from .view_where import Statement

_STALE = 0.05  # the share of the entries that may change before they are counted again


class Ranking:
    """Inside a snapshot."""

    def __init__(self, database: HubDatabase, vectors: HubVectors) -> None:
        self._database = database
        self._vectors = vectors
        self._counted_at = -1
        self._size, self._mean_length = 0, 1.0

    def statement(
        self, statement: Statement, query: Query, wanted: Wanted
    ) -> tuple[str, list[Any]]:
        """For entry, id, score, similarity and coverage, best first. Empty if none can match."""
        known = stems(self._database, query.words)
        lexemes = [known[word] for word in query.words if word in known]
        similarity, embedded = self._similarity(statement, query)
        if not (lexemes or embedded):
            return "", []
        self._count()
        shares = [
            f"(words @@ {statement.mark(lexeme)}::tsquery)::int * {statement.number(weight)}"
            for lexeme, weight in zip(lexemes, self._weights(lexemes), strict=True)
        ]
        coverage = f"({' + '.join(shares) or '0::float8'})"
        top, fixed, per_word = map(statement.number, brevity_terms(self._mean_length))
        score = wording = f"{coverage} * {top} / ({fixed} + {per_word} * length)"
        found_by = [f"words @@ {statement.mark(' | '.join(lexemes))}::tsquery"] if lexemes else []
        if embedded:
            found_by.append(embedded)
            weight = statement.number(query.text_weight)
            meaning = f"CASE WHEN {embedded} THEN {similarity} ELSE {UNEMBEDDED} * {wording} END"
            score = f"{weight} * {wording} + (1 - {weight}) * {meaning}"
            similarity = f"CASE WHEN {embedded} THEN {similarity} END"
        return (
            f"SELECT entry, id, {score} AS score, {similarity}, least({coverage}, 1) FROM memories"
            f" WHERE {statement.where(wanted)} AND ({' OR '.join(found_by)})"
            " ORDER BY score DESC, until DESC, id DESC"
        ), statement.values

    def _similarity(self, statement: Statement, query: Query) -> tuple[str, str]:
        """The cosine, and the test for a vector that it can be taken with."""
        model = None if query.vector is None else self._vectors.model()
        if query.vector is None or model is None or len(query.vector) != model.dim:
            return "NULL", ""
        vector = f"{statement.mark(array_text(query.vector))}::real[]::vector"
        embedded = f"model = {statement.mark(tag_of(model))}"
        return (
            f"-(embedding::vector <#> {vector})",
            f"({embedded} AND cardinality(embedding) = {model.dim:d})",
        )

    def _weights(self, lexemes: list[str]) -> list[float]:
        if not lexemes:
            return []
        tests = (f"count(*) FILTER (WHERE words @@ ${n + 2}::tsquery)" for n in range(len(lexemes)))
        sql = f"SELECT {', '.join(tests)} FROM memories WHERE words @@ $1::tsquery"
        (counts,) = self._database.all(sql, (" | ".join(lexemes), *lexemes))
        return word_weights(max(self._size, *counts, 1), counts)

    def _count(self) -> None:
        changes = int(self._database.one("SELECT sum(changes) FROM progress"))
        if abs(changes - self._counted_at) > self._size * _STALE:
            ((size, total),) = self._database.all("SELECT count(length), sum(length) FROM memories")
            self._counted_at, self._size = changes, size
            self._mean_length = total / size if size else 1
