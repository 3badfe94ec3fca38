"""Ranking in PostgreSQL, by a tsvector and by pgvector, with the score that a gateway gives."""

from ...memory.index import Query, Wanted
from ...memory.scoring import UNEMBEDDED, brevity_terms, word_weights
from ..connection import HubDatabase
from ..spread import Ordered, Spread, pushed_down
from .filing import stems
from .vectors import HubVectors, array_text, tag_of
from .where import Statement

_STALE = 0.05  # the share of the entries that may change before they are counted again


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
        known = stems(self._database, query.words)
        lexemes = [known[word] for word in query.words if word in known]
        similarity, embedded = self._similarity(statement, query)
        if not (lexemes or embedded):
            return None
        with pushed_down(self._database, spread.elsewhere):
            self._count()
            weights = self._weights(lexemes)
        shares = [
            f"(words @@ {statement.mark(lexeme)}::tsquery)::int * {statement.number(weight)}"
            for lexeme, weight in zip(lexemes, weights, strict=True)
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
        vector = f"CASE WHEN {embedded} THEN embedding END" if embedded else "NULL"
        source = f"FROM memories WHERE {statement.where(wanted)} AND ({' OR '.join(found_by)})"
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

    def _weights(self, lexemes: list[str]) -> list[float]:
        if not lexemes:
            return []
        tests = (f"count(*) FILTER (WHERE words @@ ${n + 2}::tsquery)" for n in range(len(lexemes)))
        sql = f"SELECT {', '.join(tests)} FROM memories WHERE words @@ $1::tsquery GROUP BY gateway"
        rows = self._database.all(sql, (" | ".join(lexemes), *lexemes))
        counts = [sum(row[place] for row in rows) for place in range(len(lexemes))]
        return word_weights(max(self._size, *counts, 1), counts)

    def _count(self) -> None:
        changes = int(self._database.one("SELECT sum(changes) FROM progress"))
        if abs(changes - self._counted_at) > self._size * _STALE:
            sql = "SELECT count(*), sum(length) FROM memories WHERE length >= 0 GROUP BY gateway"
            rows = self._database.all(sql)
            size, total = (sum(row[place] for row in rows) for place in (0, 1))
            self._counted_at, self._size = changes, size
            self._mean_length = total / size if size else 1
