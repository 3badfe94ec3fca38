"""Queries over whole grains and boards' readings together."""

import heapq
import itertools
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from ..oms.errors import ArgumentError
from ..oms.grain import address as address_of
from .database import Database
from .filter import Filter
from .grains import Grains, Row, RowOrder, searched_texts, words_of
from .names import Names, boot_of
from .readings.merging import Found, Readings
from .words import folded, runs_among, runs_in, unmarked

_SHORTEST = 8  # hex digits of an address
_ENOUGH = 5  # to show that they are ambiguous
_TYPED = re.compile(r"[\s\[<(#]*(?:(?:grain:)?sha256:)?([0-9a-f]{8,64})[\s\]>).,…]*")
_MAX_WORDS = 64


def typed_address(text: object) -> str | None:
    """The digits of an address or of its start, as people and models copy one from an answer."""
    found = _TYPED.fullmatch(text.lower()) if isinstance(text, str) else None
    return found[1] if found else None


class Hit(NamedTuple):
    score: float
    row: Row
    matched_fields: list[str]


class Queries:
    def __init__(
        self, database: Database, grains: Grains, readings: Readings, names: Callable[[], Names]
    ) -> None:
        self._names = names
        self._database = database
        self._grains = grains
        self._readings = readings

    def starting_with(self, prefix: str, *, public: bool = False) -> list[bytes]:
        """A few of the grains whose address starts with these 8 to 64 lowercase hex digits."""
        with self._database.snapshot():
            rows = self._grains.starting_with(prefix, _ENOUGH)
            found = [row.grain.data for row in rows if not (public and row.key_id)]
            found += self._readings.starting_with(bytes.fromhex(prefix[:_SHORTEST]))
        return [one for one in dict.fromkeys(found) if address_of(one).startswith(prefix)][:_ENOUGH]

    def grain(self, address: str) -> bytes | None:
        """As it was stored: a signed one is in its envelope."""
        with self._database.snapshot():
            row = self._grains.find(address)
            return row.grain.data if row else self._readings.grain(bytes.fromhex(address))

    def query(self, wanted: Filter, *, newest: bool = False) -> Generator[Found, None, None]:
        with (
            self._database.snapshot(),
            closing(self._readings.found(wanted, newest=newest)) as readings,
        ):
            whole = self.rows(wanted, "newest" if newest else "oldest")
            rows = (Found(row.grain.time_ms, -1, row.id, row.grain.data) for row in whole)
            yield from heapq.merge(rows, readings, reverse=newest)

    def count(self, wanted: Filter) -> int:
        if self._is_renamed(wanted):
            return sum(1 for _ in self.rows(wanted, "arrival")) + self._readings.count(wanted)
        return self._grains.count_matching(wanted) + self._readings.count(wanted)

    def rows(self, wanted: Filter, order: RowOrder) -> Iterator[Row]:
        """The whole grains that match. A device's are found by its present name."""
        if not self._is_renamed(wanted):
            return self._grains.matching(wanted, order)
        names, (name, at, gateway) = self._names(), str(wanted.device).partition("@")

        def bearing(borne: str) -> Iterator[Row]:
            for row in self._grains.matching(replace(wanted, device=borne + at + gateway), order):
                if names.present(borne, row.grain.time_ms, boot_of(row.grain)) == name:
                    yield row

        each = map(bearing, sorted(names.borne_by(name)))
        return heapq.merge(*each, key=lambda r: (r.grain.time_ms, r.id), reverse=order == "newest")

    def _is_renamed(self, wanted: Filter) -> bool:
        name = (wanted.device or "").partition("@")[0]
        return bool(name) and self._names().has_changed_hands(name)

    def search(self, text: str, wanted: Filter, end: int) -> tuple[list[Hit], int]:
        """The best `end` grains that have every word, and how many have."""
        runs = runs_in(folded(text))
        if len(runs) > _MAX_WORDS:
            raise ValueError(f"a search has at most {_MAX_WORDS} words")
        if not (words := words_of(" ".join(runs))):
            return [], 0
        rows, total = self._grains.with_words(words, wanted, end)

        def may_match(indexed: str) -> bool:
            return all(map(unmarked(folded(indexed)).__contains__, words))

        # What is poorly indexed is read through, and so is personal data, which is in no index.
        # They rank after the rest, in that order, with the shortest texts first.
        for unranked in (
            self._grains.poorly_indexed(wanted, may_match),
            self._grains.matching(wanted, "arrival", "private"),
        ):
            found = (row for row in unranked if runs_among(runs, _text(row)) == set(runs))
            tally = itertools.count()  # they may be too many to hold
            counted = (row for row, _ in zip(found, tally, strict=False))
            best = heapq.nsmallest(end + 1, counted, key=lambda row: len(_text(row)))
            rows += best[: end - len(rows)]
            total += next(tally)
        hits = (Hit(1 / (1 + at / 10), row, _matching(row, runs)) for at, row in enumerate(rows))
        return list(hits), total

    def whole_address(self, start: str) -> str | None:
        """Of the one grain whose address starts so, if any. A whole address is not looked up."""
        found = [start] if len(start) == 64 else list(map(address_of, self.starting_with(start)))
        if len(found) > 1:
            raise ArgumentError(f"several addresses start with {start}: give more digits")
        return found[0] if found else None


def _text(row: Row) -> str:
    return " ".join(searched_texts(row.grain.fields).values())


def _matching(row: Row, runs: list[str]) -> list[str]:
    texts = searched_texts(row.grain.fields)
    return [name for name, text in texts.items() if runs_among(runs, text)]
