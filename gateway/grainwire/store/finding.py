"""Queries over whole grains and boards' readings together."""

import heapq
import json
import re
import unicodedata
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple

from .filter import Filter
from .grains import Row, searched_texts
from .lookup import Found

if TYPE_CHECKING:
    from .folder import DataFolder

_MAX_WORDS = 64


class Hit(NamedTuple):
    score: float
    row: Row
    matched_fields: list[str]


def words_of(text: str) -> list[str]:
    """As SQLite's tokenizer has them: folded, and with no accents."""
    plain = "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", plain.lower())


class Finding:
    def __init__(self, folder: "DataFolder") -> None:
        self._folder = folder

    def grain(self, address: str) -> bytes | None:
        """As it was stored: a signed one is in its envelope."""
        with self._folder.database.snapshot():
            row = self._folder.grains.find(address)
            return row.grain.data if row else self._folder.lookup.grain(bytes.fromhex(address))

    def query(self, wanted: Filter, *, newest: bool = False) -> Generator[Found, None, None]:
        with (
            self._folder.database.snapshot(),
            closing(self._folder.lookup.found(wanted, newest=newest)) as readings,
        ):
            order = "time_ms DESC, id DESC" if newest else "time_ms, id"
            rows = (
                Found(r.grain.time_ms, -1, r.id, r.grain.data) for r in self.rows(wanted, order)
            )
            yield from heapq.merge(rows, readings, reverse=newest)

    def rows(self, wanted: Filter, order: str, only: str = "1") -> Iterator[Row]:
        where, values = self._where(wanted)
        for row in self._folder.grains.select(f"{where} AND {only} ORDER BY {order}", *values):
            if row.key_id is None or wanted.matches(row.grain.fields):
                yield row

    def count(self, wanted: Filter) -> int:
        where, values = self._where(wanted)
        sql = f"SELECT count(*) FROM grains WHERE {where} AND key_id IS NULL"
        private = sum(1 for _ in self.rows(wanted, "id", "key_id IS NOT NULL"))
        return (
            int(self._folder.database.one(sql, values))
            + private
            + self._folder.lookup.count(wanted)
        )

    def search(self, text: str, wanted: Filter, end: int) -> tuple[list[Hit], int]:
        """The best `end` grains that have every word, and how many have."""
        words = words_of(text)
        if len(words) > _MAX_WORDS:
            raise ValueError(f"a search has at most {_MAX_WORDS} words")
        if not words:
            return [], 0
        rows, total = self._best(words, wanted, end)
        hits = [
            Hit(1 / (1 + place / 10), row, _matching(row, words)) for place, row in enumerate(rows)
        ]
        # Personal data is in no index, so it is read through. It is ranked after the rest.
        for row in self.rows(wanted, "id", "key_id IS NOT NULL"):
            if set(words) <= set(words_of(" ".join(searched_texts(row.grain.fields).values()))):
                hits += [Hit(1 / (1 + total / 10), row, _matching(row, words))][
                    : max(0, end - total)
                ]
                total += 1
        return hits, total

    def _best(self, words: list[str], wanted: Filter, end: int) -> tuple[list[Row], int]:
        where, values = self._where(wanted)
        sql = f"FROM words CROSS JOIN grains ON id = words.rowid WHERE words MATCH ? AND {where}"
        values = [" ".join(f'"{word}"' for word in words), *values]
        database, grains = self._folder.database, self._folder.grains
        total = database.one(f"SELECT count(*) {sql}", values)
        best = database.all(f"SELECT id {sql} ORDER BY rank, id LIMIT ?", [*values, end])
        return [row for (row_id,) in best for row in grains.select("id = ?", row_id)], total

    def _where(self, wanted: Filter) -> tuple[str, list[Any]]:
        """A private grain shows only its type and time, so the rest is checked once it is open."""
        exact = wanted.exact()
        tests: dict[str, Any] = {
            "type = ?": exact.pop("type", None),
            "time_ms >= ?": wanted.since_ms,
            "time_ms < ?": wanted.until_ms,
            "stored_ms <= ?": wanted.as_of_ms,
        }
        if wanted.user_id is not None:
            keys = self._folder.vault.keys_of(user_id=wanted.user_id)
            tests["key_id IN (SELECT value FROM json_each(?))"] = json.dumps(keys)
        if not wanted.superseded:
            moment = 2**62 if wanted.as_of_ms is None else wanted.as_of_ms
            tests["(ended_ms IS NULL OR ended_ms > ?)"] = moment
        tests = {test: value for test, value in tests.items() if value is not None}
        public = [f"{name} = ?" for name in exact]
        public += ["id IN (SELECT grain FROM tags WHERE tag = ?)"] * len(wanted.tags)
        clauses = ["NOT is_source", *tests]
        clauses += [f"(key_id IS NOT NULL OR {' AND '.join(public)})"] if public else []
        return " AND ".join(clauses), [*tests.values(), *exact.values(), *wanted.tags]


def _matching(row: Row, words: list[str]) -> list[str]:
    texts = searched_texts(row.grain.fields)
    return [name for name, text in texts.items() if set(words) & set(words_of(text))]
