"""From the time on a wall clock to the instant, through the changes to and from summer time."""

from datetime import datetime, timedelta, tzinfo

_QUARTER_MS = 900_000  # clocks change on a quarter of an hour
_MILLISECOND = timedelta(milliseconds=1)


class WallClock:
    """Reads times in the order of their rows, which tells the two passes of a repeated hour."""

    def __init__(self, zone: tzinfo) -> None:
        self.guessed = False
        self._zone = zone
        self._quarter: int | None = None
        self._offsets = (0, 0)
        self._last: int | None = None
        self._step = 0  # the last one between rows that was not zero
        self._repeats = False  # whether rows share a time

    def instant(self, local_ms: int) -> int:
        if (quarter := local_ms // _QUARTER_MS) != self._quarter:
            self._quarter, self._offsets = quarter, self._offsets_at(local_ms)
        early, late = (local_ms - offset for offset in self._offsets)
        if early > late:
            raise ValueError(
                f"never happened in {self._zone}, whose clocks went forward then; a logger that"
                " ignores summer time needs a fixed --timezone, such as UTC+01:00"
            )
        instant = early if early == late else self._which(early, late)
        if self._last is not None:
            self._step = instant - self._last or self._step
            self._repeats |= instant == self._last
        self._last = instant
        return instant

    def _which(self, early: int, late: int) -> int:
        if self._last is None:
            self.guessed = True
            return early
        first, second, way = (late, early, -1) if self._step < 0 else (early, late, 1)
        ahead = (first - self._last) * way
        hourly = not self._repeats and abs(self._step) >= late - early
        return second if ahead < 0 or (ahead == 0 and hourly) else first

    def _offsets_at(self, local_ms: int) -> tuple[int, int]:
        local = datetime(1970, 1, 1) + local_ms * _MILLISECOND
        before, after = (self._zone.utcoffset(local.replace(fold=fold)) for fold in (0, 1))
        assert before is not None and after is not None
        return before // _MILLISECOND, after // _MILLISECOND
