"""What the frames of one boot say of it: that it is alive, its health, and its offset in time."""

import math
from collections import deque
from typing import NamedTuple

from .alignment import Alignment
from .clock import Clock
from .dating import without_delay
from .frames import Frame, PromptAnswer, Sync, readings_sent, with_backlog_less
from .rounds import LISTENING_MS, Rounds

_TOLERANCE_MS = 0.6  # a little over the half that rounding costs
_SYNC_AGE_MS = 60_000
_CLOSE_MS = 2_000
_TWIN_RETURNS = 3
_TWIN_APART_MS = 1_000  # a few late frames after a restart are one return, not several
_TWIN_WINDOW_MS = 3_600_000


class Turns:
    """A board never goes back to an earlier boot. If its frames do, two boards have its key."""

    def __init__(self) -> None:
        self._boot = b""
        self._returns: deque[int] = deque(maxlen=_TWIN_RETURNS)

    def note(self, boot: bytes, was_heard_before: bool, mono_ms: int) -> None:
        """For each frame that is its boot's newest."""
        is_apart = not self._returns or mono_ms - self._returns[-1] >= _TWIN_APART_MS
        if boot != self._boot and was_heard_before and is_apart:
            self._returns.append(mono_ms)
        self._boot = boot

    def twin_heard_ms(self, mono_ms: int) -> int | None:
        returns = self._returns
        is_lately = len(returns) == _TWIN_RETURNS and mono_ms - returns[0] < _TWIN_WINDOW_MS
        return returns[-1] if is_lately else None


class Heard(NamedTuple):
    """What a commit keeps of a presence."""

    frame: Frame | None
    seen_mono_ms: int
    first_sync: Sync | None
    host_offset_ms: int


class Presence:
    def __init__(self) -> None:
        self.frame: Frame | None = None  # the newest
        self.seen_mono_ms = 0
        self.first_sync: Sync | None = None
        self.unsaved = False
        self.rounds: Rounds | None = None  # for a board that takes them
        self._alignment = Alignment()
        self._unconfirmed_ms: float | None = None  # when a sync first left, until it comes back
        self.host_offset_ms = 0
        self._handed: Sync | None = None
        self._sent = 0

    def heard(self) -> Heard:
        return Heard._make((self.frame, self.seen_mono_ms, self.first_sync, self.host_offset_ms))

    def hear(self, frame: Frame, clock: Clock) -> Sync | None:
        """Note a frame, and return the time to answer it with."""
        offset = clock.mono_ms - frame.uptime_ms
        if self.frame and frame.uptime_ms == self.frame.uptime_ms and readings_sent(frame):
            self._keep(frame)
        if self.frame is None or frame.uptime_ms > self.frame.uptime_ms:
            self.unsaved |= self.frame is None
            self._keep(frame)
            self.seen_mono_ms = clock.mono_ms
            known_ms = self.host_offset_ms
            self._align(frame, clock)
            if frame.sync and not self.first_sync:
                late_ms = known_ms - self.host_offset_ms if frame.sync == self._handed else 0
                self.first_sync = without_delay(frame.sync, late_ms, frame.uptime_ms)
                self.unsaved = True
        elif abs(offset - self.host_offset_ms) > _CLOSE_MS:
            # Played again, or from a board that has reused its boot id. Only the second will
            # take this answer, and neither changes what is known.
            own = Sync(frame.uptime_ms, offset + clock.offset_ms, clock.sure)
            return None if clock.doubt else own
        assert self.frame
        return None if clock.doubt else self._hand_out(self.frame.uptime_ms, clock)

    def hear_answer(self, frame: Frame, answer: PromptAnswer, clock: Clock) -> float | None:
        """After `hear`. Returns when its prompt left, by the host's monotonic clock."""
        if self.rounds is None or (asked_ms := self.rounds.asked_ms(answer.token)) is None:
            return None
        was_listening = answer.unread_ms <= LISTENING_MS
        self._alignment.note_answer(frame.uptime_ms, asked_ms, was_listening)
        _, lowest_ms, highest_ms, _ = self._alignment.estimate(frame.uptime_ms)
        self.rounds.note_answer(answer.token, clock.exact_ms, was_listening, highest_ms - lowest_ms)
        return asked_ms

    def earliest_ms(self, uptime_ms: int) -> float:
        """The earliest that this uptime can have been, by the host's monotonic clock."""
        assert self.frame
        return uptime_ms + self._alignment.estimate(self.frame.uptime_ms).lowest_ms

    def accuracy(self, clock: Clock) -> tuple[float | None, float | None]:
        """How far from the gateway's clock a reading taken now can be dated; the drift in ppm."""
        assert self.frame
        uptime_ms = self.frame.uptime_ms + clock.mono_ms - self.seen_mono_ms
        _, lowest_ms, highest_ms, drift = self._alignment.estimate(uptime_ms)
        drift_ppm = None if drift is None else round(-1e6 * drift / (1 + drift), 1) + 0.0
        if self.frame.sync is None or lowest_ms == -math.inf:
            return None, drift_ppm
        # It may have taken a newer sync since it last spoke.
        offsets = [
            sync.offset_ms - clock.offset_ms for sync in (self.frame.sync, self._handed) if sync
        ]
        # An uptime is rounded down to a whole millisecond.
        bound_ms = max(highest_ms + 1 - min(offsets), max(offsets) - lowest_ms)
        return math.ceil(10 * bound_ms) / 10, drift_ppm

    def _align(self, frame: Frame, clock: Clock) -> None:
        self._alignment.note_arrival(frame.uptime_ms, clock.exact_ms)
        if self._unconfirmed_ms is not None and frame.sync == self._handed:
            self._alignment.note_answer(frame.uptime_ms, self._unconfirmed_ms, False)
            self._unconfirmed_ms = None
        self.host_offset_ms = math.floor(self._alignment.offset_ms(frame.uptime_ms) + 0.5)
        if frame.takes_prompts and frame.sync and self.rounds is None:
            self.rounds = Rounds(frame.boot, clock.exact_ms)

    def _keep(self, frame: Frame) -> None:
        """A board counts what it has sent as backlog until the ack, and may then say no more."""
        self._sent = readings_sent(frame) or self._sent
        self.frame = frame.without_body(with_backlog_less(frame.health, self._sent))

    def _hand_out(self, uptime_ms: int, clock: Clock) -> Sync:
        """The same sync for as long as it is the nearest, so that a board's times do not jitter."""
        offset_ms = self._alignment.offset_ms(uptime_ms) + clock.offset_ms
        handed = self._handed
        if (
            handed is None
            or handed.sure != clock.sure
            or abs(handed.offset_ms - offset_ms) > _TOLERANCE_MS
        ):
            handed = Sync(uptime_ms, math.floor(offset_ms + 0.5), clock.sure)
        elif uptime_ms - handed.uptime_ms > _SYNC_AGE_MS:
            handed = handed._replace(uptime_ms=uptime_ms)
        if handed != self._handed:
            self._handed, self._unconfirmed_ms = handed, clock.exact_ms
        return handed
