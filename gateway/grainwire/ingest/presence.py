"""What the frames of one boot say of it: that it is alive, its health, and its offset in time."""

from collections import deque

from .clock import Clock
from .frames import Frame, Sync, readings_sent, with_backlog_less

_WINDOW_MS = 10_000
_TOLERANCE_MS = 20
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


class Presence:
    def __init__(self) -> None:
        self.frame: Frame | None = None  # the newest
        self.seen_mono_ms = 0
        self.first_sync: Sync | None = None
        self.unsaved = False
        # A frame can only be late, so the least of (arrival - uptime) is nearest the truth.
        self._samples: deque[tuple[int, int]] = deque()
        self.host_offset_ms = 0
        self._handed: Sync | None = None
        self._sent = 0

    def hear(self, frame: Frame, clock: Clock) -> Sync | None:
        """Note a frame, and return the time to answer it with."""
        offset = clock.mono_ms - frame.uptime_ms
        if self.frame and frame.uptime_ms == self.frame.uptime_ms and readings_sent(frame):
            self._keep(frame)
        if self.frame is None or frame.uptime_ms > self.frame.uptime_ms:
            self.unsaved |= self.frame is None
            self._keep(frame)
            self.seen_mono_ms = clock.mono_ms
            self._sample(clock.mono_ms, offset)
            if frame.sync and not self.first_sync:
                self.first_sync = frame.sync
                self.unsaved = True
        elif abs(offset - self.host_offset_ms) > _CLOSE_MS:
            # Played again, or from a board that has reused its boot id. Only the second will
            # take this answer, and neither changes what is known.
            own = Sync(frame.uptime_ms, offset + clock.offset_ms, clock.sure)
            return None if clock.doubt else own
        assert self.frame
        return None if clock.doubt else self._hand_out(self.frame.uptime_ms, clock)

    def _keep(self, frame: Frame) -> None:
        """A board counts what it has sent as backlog until the ack, and may then say no more."""
        self._sent = readings_sent(frame) or self._sent
        self.frame = frame._replace(body=b"", health=with_backlog_less(frame.health, self._sent))

    def _sample(self, mono_ms: int, offset_ms: int) -> None:
        samples = self._samples
        while samples and samples[-1][1] >= offset_ms:
            samples.pop()
        while samples and samples[0][0] < mono_ms - _WINDOW_MS:
            samples.popleft()
        if not samples or samples[-1][0] < mono_ms - 100:
            samples.append((mono_ms, offset_ms))
        self.host_offset_ms = samples[0][1]

    def _hand_out(self, uptime_ms: int, clock: Clock) -> Sync:
        """The same sync for as long as it is good, so that a board's times do not jitter."""
        fresh = Sync(uptime_ms, self.host_offset_ms + clock.offset_ms, clock.sure)
        handed = self._handed
        if (
            handed is None
            or handed.sure != fresh.sure
            or abs(handed.offset_ms - fresh.offset_ms) > _TOLERANCE_MS
        ):
            self._handed = handed = fresh
        elif uptime_ms - handed.uptime_ms > _SYNC_AGE_MS:
            self._handed = handed = handed._replace(uptime_ms=uptime_ms)
        return handed
