"""The time of each message in a bag, and a word to the user wherever it is not the stamp.

A message with no header, or a stamp of zero, is dated by the recorder's clock; or by the last
/clock, if the bag has that topic and was recorded in wall time.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...oms.errors import GrainwireError
from ...times import format_time, parse_time
from ..choices import Choices
from .messages import MILLISECOND_NS, SECOND_NS, nanoseconds

_CALENDAR_NS = 946_684_800 * SECOND_NS  # a time before 2000 is a simulation's, or an uptime
_END_NS = (2**32 - 1) * SECOND_NS  # as for any grain
_FAR_NS = 60 * SECOND_NS  # no message takes so long to reach its recorder


class Stamps:
    def __init__(self, choices: Choices) -> None:
        if len(choices.start) > 1:
            raise GrainwireError("a bag takes one --start")
        starts = (
            parse_time(text, None, choices.timezone, dates_too=True) for text in choices.start
        )
        self._start_ms = next(starts, None)
        self.simulated_ns: int | None = None  # the last that /clock said
        self._said = Counter[tuple[str, str]]()
        self._is_shifted = False

    def time_ns(self, topic: str, stamp: Any, recorded_ns: int) -> int:
        """`stamp` is None for a message with no header. Raises ValueError for an impossible one."""
        time_ns = 0 if stamp is None else nanoseconds(stamp)
        if not time_ns:
            # A recorder on the wall's clock would put these apart from a simulation's stamps.
            simulated = self.simulated_ns if recorded_ns >= _CALENDAR_NS else None
            time_ns = recorded_ns if simulated is None else simulated
            lack = "no header" if stamp is None else "a stamp of zero"
            clock = "the recorder's clock" if simulated is None else "/clock"
            self._said[f"messages with {lack} were dated by {clock}", topic] += 1
        elif min(time_ns, recorded_ns) >= _CALENDAR_NS and abs(time_ns - recorded_ns) > _FAR_NS:
            self._said["stamps over a minute from the recorder's clock were kept", topic] += 1
        if 0 <= time_ns < _CALENDAR_NS:
            time_ns += self._start_ns(topic, time_ns, recorded_ns)
        if not 0 <= time_ns < _END_NS:
            raise ValueError("its time is not between 1970 and 2106")
        return time_ns

    def _start_ns(self, topic: str, time_ns: int, recorded_ns: int) -> int:
        if self._start_ms is None:
            start = format_time((recorded_ns - time_ns) // MILLISECOND_NS % (_END_NS // 10**6))
            hint = f" (by the recorder's clock, {start})" if recorded_ns >= _CALENDAR_NS else ""
            raise GrainwireError(
                f"{topic} is dated {time_ns / SECOND_NS:.3f} s after 1970, as by a simulation or an"
                f" uptime. Nothing was imported: --start TIME says when that clock read zero{hint},"
                " and --start 1970-01-01T00:00Z keeps the times as they are"
            )
        self._is_shifted = True
        return self._start_ms * MILLISECOND_NS

    def remarks(self) -> Iterator[str]:
        for what in dict.fromkeys(what for what, _ in self._said):
            topics = (f"{topic} ({n:,})" for (one, topic), n in self._said.items() if one == what)
            yield f"{what}: {', '.join(topics)}"
        if self._start_ms is not None and self._is_shifted:
            yield f"times near 1970 were counted from {format_time(self._start_ms)}"
        elif self._start_ms is not None:
            yield "--start was not used, since all its times are dates"
