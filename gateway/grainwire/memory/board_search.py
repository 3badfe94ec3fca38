"""Finding sensors by words: what they are, where they are, and the words that they reported."""

from functools import lru_cache
from itertools import islice

from ..store.memory_index import Match, Wanted
from ..store.memory_rows import words_in
from ..store.sensor import Reading, Sensor
from .boards import Boards, candidates, distance, span_of
from .placing import Placed
from .poses import milliseconds

_LOOKED_BACK = 2000  # readings of a sensor of words
_LEAST_COVERAGE = 1 / 3


class BoardSearch:
    def __init__(self, boards: Boards) -> None:
        self._boards = boards
        self._numeric: dict[tuple[str, str, str], bool] = {}
        self._reports = lru_cache(maxsize=256)(self._read_reports)

    def matches(
        self, sensors: list[Placed], words: tuple[str, ...], wanted: Wanted, count: int
    ) -> list[Match]:
        """Best first."""
        scored: list[tuple[float, int, Placed, Reading | None]] = []
        for placed in candidates(sensors, wanted) if words else ():
            sensor, _, _, _, tags, _, last_ms = placed.stay
            described = (*sensor[:5], placed.stay.place, *tags, *sensor.channels)
            named = _among(words, " ".join(filter(None, described)))
            scored.append((len(named) / len(words), last_ms, placed, None))
            for text, reading in self._said(placed, wanted).items():
                if said := _among(words, text) - named:
                    scored.append(
                        (len(named | said) / len(words), reading.time_ms, placed, reading)
                    )
        scored.sort(key=lambda item: item[:2], reverse=True)
        found = (
            self._match(share, p, r, wanted)
            for share, _, p, r in scored
            if share >= _LEAST_COVERAGE
        )
        return list(
            {m.entry.address: m for m in list(islice(filter(None, found), count))[::-1]}.values()
        )[::-1]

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

    def _said(self, placed: Placed, wanted: Wanted) -> dict[str, Reading]:
        sensor = placed.stay.sensor
        if sensor.key not in self._numeric:
            last = self._boards.read(
                sensor, (placed.stay.first_ms, placed.stay.last_ms + 1), True, 1
            )
            self._numeric[sensor.key] = bool(last and last[0].values)
        if self._numeric[sensor.key]:
            return {}
        return self._reports(sensor, milliseconds(*span_of(placed, wanted)))

    def _read_reports(self, sensor: Sensor, span: tuple[int, int]) -> dict[str, Reading]:
        """The last reading with each text."""
        readings = self._boards.read(sensor, span, True, _LOOKED_BACK)
        return {" ".join(reading.texts.values()): reading for reading in reversed(readings)}


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(words_in(text))


def is_form_of(word: str, other: str) -> bool:
    """Whether they differ only by an ending."""
    if word == other or word[:3] != other[:3]:
        return word == other
    short, long = sorted((word, other), key=len)
    shared = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if shared < 5:
        return long[shared:] in ("s", "es", "ed", "ing") and short[shared:] in ("", "e")
    return len(long) - shared <= 3 and not long[shared:].isdigit()


def _among(words: tuple[str, ...], text: str) -> set[str]:
    own = _words(text)
    starts = {other[:3] for other in own}
    return {w for w in words if w[:3] in starts and any(is_form_of(w, other) for other in own)}
