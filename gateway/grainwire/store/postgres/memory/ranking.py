"""Ranking in PostgreSQL, by a tsvector and by pgvector, with the score that a gateway gives."""

from typing import Any, NamedTuple

from ...memory.entries import is_in_no_index, spellings, words_in
from ...memory.index import Query, Wanted
from ...memory.scoring import UNEMBEDDED, brevity_terms, word_weights
from ...words import is_unspaced
from ..connection import HubDatabase
from ..spread import Ordered, Spread, pushed_down
from .filing import stems
from .shortlist import Meaning, Scored, Wording
from .vectors import HubVectors, array_text, tag_of
from .where import Statement

_STALE = 0.05  # the share of the entries that may change before they are counted again
_COMMON = 1000  # entries; a word that so many have is slow to count, and its share is steady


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


def _chosen(statement: Statement, wanted: Wanted, needed: list[Sought]) -> tuple[str, list[Any]]:
    tests = [statement.where(wanted), *(word.test(statement) for word in needed)]
    return f"SELECT 1 FROM memories WHERE {' AND '.join(tests)}", statement.values


class Ranking:
    """Inside a snapshot."""

    def __init__(self, database: HubDatabase, vectors: HubVectors) -> None:
        self._database = database
        self._vectors = vectors
        self._counted_at = -1
        self._size, self._mean_length = 0, 1.0
        self._common: dict[Sought, int] = {}

    def query(
        self, statement: Statement, spread: Spread, query: Query, wanted: Wanted
    ) -> Scored | None:
        """For entry, id, vector and coverage, by score. None if nothing can match."""
        sought = self._sought(query.words)
        meaning = self._meaning(statement, query)
        if not (sought or meaning):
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
        terms = brevity_terms(self._mean_length)
        top, fixed, per_word = map(statement.number, terms)
        score = wording = f"{coverage} * {top} / ({fixed} + {per_word} * length)"
        found_by, vector = list(tests), "NULL"
        if meaning:
            found_by.append(embedded := meaning.embedded)
            weight = statement.number(query.text_weight)
            similarity = f"-(embedding::vector <#> {meaning.vector}::vector)"
            cosine = f"CASE WHEN {embedded} THEN {similarity} ELSE {UNEMBEDDED} * {wording} END"
            score = f"{weight} * {wording} + (1 - {weight}) * {cosine}"
            vector = f"CASE WHEN {embedded} THEN embedding END"
        source = f"FROM memories WHERE {statement.where(wanted)} AND ({' OR '.join(found_by)})"
        if query.needs_every_word:
            source += f" AND {' AND '.join(tests) or 'false'}"
        columns = f"entry, id, {vector}, least({coverage}, 1)"
        every = Ordered(columns, source, (score, "until", "id"), True, statement.values)
        needed = sought if query.needs_every_word else []
        chosen = _chosen(Statement(statement.robots), wanted, needed)
        words = Wording(wording, list(zip(weights, tests, strict=True)), terms[0] / terms[1])
        return Scored(every, chosen, words, meaning, query.text_weight)

    def _meaning(self, statement: Statement, query: Query) -> Meaning | None:
        model = None if query.vector is None else self._vectors.model()
        if query.vector is None or model is None or len(query.vector) != model.dim:
            return None
        vector = f"{statement.mark(array_text(query.vector))}::real[]"
        embedded = f"model = {statement.mark(tag_of(model))}"
        return Meaning(
            vector, f"({embedded} AND cardinality(embedding) = {model.dim:d})", model.dim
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
        known = dict(self._common)
        if unknown := [word for word in sought if word not in known]:
            tests = [word.test(statement) for word in unknown]
            columns = ", ".join(f"count(*) FILTER (WHERE {test})" for test in tests)
            sql = f"SELECT {columns} FROM memories WHERE {' OR '.join(tests)} GROUP BY gateway"
            rows = self._database.all(sql, statement.values)
            known |= {word: sum(row[place] for row in rows) for place, word in enumerate(unknown)}
            self._common = {word: count for word, count in known.items() if count >= _COMMON}
        counts = [known[word] for word in sought]
        return word_weights(max(self._size, *counts, 1), counts)

    def _count(self) -> None:
        changes = int(self._database.one("SELECT sum(changes) FROM progress"))
        if abs(changes - self._counted_at) > self._size * _STALE:
            sql = "SELECT count(*), sum(length) FROM memories WHERE length >= 0 GROUP BY gateway"
            rows = self._database.all(sql)
            size, total = (sum(row[place] for row in rows) for place in (0, 1))
            self._counted_at, self._size, self._common = changes, size, {}
            self._mean_length = total / size if size else 1
