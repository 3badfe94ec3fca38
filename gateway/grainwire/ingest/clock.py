"""Whether the gateway's own clock can be believed."""

from typing import NamedTuple

_STEP_MS = 2_000
_YOUNG_HOST_MS = 300_000  # a time server usually answers within this
_BEHIND_WAIT_MS = 300_000
_STEP_WAIT_MS = 30_000
_PROBATION_MS = 60_000

_YOUNG = "the host has just booted and its clock is not synchronised"
_BEHIND = "the clock is behind the gateway's last run"
_STEPPED = "the clock has jumped"


class Moment(NamedTuple):
    wall_ms: int
    mono_ms: int  # since the host booted
    synchronised: bool | None  # None where the host cannot say
    fraction_ms: float = 0  # what `mono_ms` leaves out


class Clock:
    """The clock is believed unless there is a reason not to, and no doubt lasts for ever.

    A clock that was accepted only because a deadline passed is used, but is not `sure`.
    """

    def __init__(
        self,
        now: Moment,
        last_run_ms: int | None,
        sure_offset_ms: int | None = None,
        *,
        trust: bool = False,
    ) -> None:
        """`sure_offset_ms` is what an earlier gateway trusted, in this same boot of the host."""
        self._trust = trust
        self._last_run_ms = last_run_ms or 0
        self.mono_ms = self.settled_ms = now.mono_ms
        self.exact_ms = now.mono_ms + now.fraction_ms
        self.offset_ms = now.wall_ms - now.mono_ms
        self.doubt: str | None = None
        self._deadline_ms = 0
        self._sure_from_ms: int | None = 0
        self._sure_offset_ms = sure_offset_ms
        self._awaits_correction = False
        if trust or now.synchronised:
            pass
        elif now.wall_ms < self._last_run_ms - _STEP_MS:
            self._doubt(_BEHIND, now.mono_ms + _BEHIND_WAIT_MS)
        elif now.synchronised is False and now.mono_ms < _YOUNG_HOST_MS:
            self._doubt(_YOUNG, _YOUNG_HOST_MS)
        self._awaits_correction = self.doubt is not None
        has_jumped = sure_offset_ms is not None and abs(self.offset_ms - sure_offset_ms) > _STEP_MS
        if has_jumped and not (trust or now.synchronised):
            self._doubt(_STEPPED, now.mono_ms + _STEP_WAIT_MS)
            self._awaits_correction = False

    @property
    def sure(self) -> bool:
        since = self._sure_from_ms
        return self.doubt is None and since is not None and self.mono_ms >= since

    @property
    def now_ms(self) -> int:
        return self.mono_ms + self.offset_ms

    def observe(self, now: Moment) -> None:
        offset = now.wall_ms - now.mono_ms
        if abs(offset - self.offset_ms) > _STEP_MS:
            if self.sure:
                self._sure_offset_ms = self.offset_ms
            self._doubt(_STEPPED, now.mono_ms + _STEP_WAIT_MS)
        self.mono_ms, self.exact_ms = now.mono_ms, now.mono_ms + now.fraction_ms
        if abs(offset - self.offset_ms) > 1:  # two clocks in whole milliseconds waver by one
            self.offset_ms = offset
        if self.sure:
            return
        before = self._sure_offset_ms
        came_back = before is not None and abs(offset - before) <= _STEP_MS
        if self._trust or now.synchronised or came_back:
            self._settle(0)
        elif self.doubt and now.mono_ms >= self._deadline_ms:
            corrected = self._awaits_correction and now.wall_ms >= self._last_run_ms
            if self.doubt == _YOUNG:  # no network: the clock is as good as it will get
                self._settle(now.mono_ms + _PROBATION_MS)
            else:
                self._settle(0 if self.doubt == _STEPPED and corrected else None)

    def last_run_mark(self) -> int:
        """What the next run should compare its clock with. An unsure time never raises it."""
        if self.sure:
            self._last_run_ms = self.now_ms
        elif self.doubt is None:
            self._last_run_ms = min(self._last_run_ms, self.now_ms)
        return self._last_run_ms

    def _doubt(self, reason: str, deadline_ms: int) -> None:
        self.doubt = reason
        self._deadline_ms = deadline_ms

    def _settle(self, sure_from_ms: int | None) -> None:
        if self.doubt:
            self.settled_ms = self.mono_ms
        self.doubt = None
        self._sure_from_ms = sure_from_ms
        self._awaits_correction = self._awaits_correction and sure_from_ms != 0
