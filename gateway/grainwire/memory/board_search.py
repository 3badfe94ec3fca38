"""Finding sensors by words: what they are, where they are, and the words that they reported."""

from collections.abc import Iterator
from functools import lru_cache

from ..store.memory.index import Match, Wanted
from ..store.memory.rows import words_in
from ..store.series.reader import Series
from ..store.series.sensor import Reading, Sensor
from .boards import Boards, candidates, described, distance, span_of
from .placing import Placed
from .poses import milliseconds
from .wording import is_form_of

_LOOKED_BACK = 2000  # readings of a sensor of words
_LEAST_COVERAGE = 1 / 3


class BoardSearch:
    def __init__(self, series: Series) -> None:
        self._series = series
        self._boards = Boards(series)
        self._reports_words: dict[tuple[str, str, str], bool] = {}
        self._reports = lru_cache(maxsize=256)(self._read_reports)

    def matches(
        self, sensors: list[Placed], words: tuple[str, ...], wanted: Wanted, count: int
    ) -> list[Match]:
        """Best first."""
        sensors = candidates(sensors, wanted) if words else []
        self._learn_kinds([placed.stay.sensor for placed in sensors])
        scored = [item for placed in sensors for item in self._scored(placed, words, wanted)]
        found: dict[str, Match] = {}
        for share, _, placed, reading in sorted(scored, key=lambda item: item[:2], reverse=True):
            if share < _LEAST_COVERAGE or len(found) >= count:
                break
            if match := self._match(share, placed, reading, wanted):
                found.setdefault(match.entry.address, match)
        return list(found.values())

    def _scored(
        self, placed: Placed, words: tuple[str, ...], wanted: Wanted
    ) -> Iterator[tuple[float, int, Placed, Reading | None]]:
        """The share of the words and the time, for the sensor and for each text that adds to it."""
        sensor, stay = placed.stay.sensor, placed.stay
        named = _among(words, " ".join(filter(None, (described(sensor), stay.place, *stay.tags))))
        yield len(named) / len(words), stay.last_ms, placed, None
        if self._reports_words.get(sensor.key):
            for text, reading in self._reports(
                sensor, milliseconds(*span_of(placed, wanted))
            ).items():
                if said := _among(words, text) - named:
                    yield len(named | said) / len(words), reading.time_ms, placed, reading

    def _match(
        self, share: float, placed: Placed, reading: Reading | None, wanted: Wanted
    ) -> Match | None:
        boards = self._boards
        entry = (
            boards.entry(placed, reading) if reading else boards.summary(placed, wanted, "newest")
        )
        if entry is None:
            return None
        place = (entry.frame, entry.point) if entry.frame else None
        if wanted.near and distance(wanted.near, place) == float("inf"):
            return None
        return Match(entry, share, None, share)

    def _learn_kinds(self, sensors: list[Sensor]) -> None:
        if unknown := [sensor for sensor in sensors if sensor.key not in self._reports_words]:
            self._reports_words |= {sensor.key: False for sensor in unknown}
            self._reports_words |= {
                r.sensor.key: not r.values for r in self._series.latest_of(unknown)
            }

    def _read_reports(self, sensor: Sensor, span: tuple[int, int]) -> dict[str, Reading]:
        """The last reading with each text."""
        readings = self._boards.read(sensor, span, True, _LOOKED_BACK)
        return {" ".join(reading.texts.values()): reading for reading in reversed(readings)}


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(words_in(text))


def _among(words: tuple[str, ...], text: str) -> set[str]:
    own = _words(text)
    starts = {other[:3] for other in own}
    return {w for w in words if w[:3] in starts and any(is_form_of(w, other) for other in own)}
