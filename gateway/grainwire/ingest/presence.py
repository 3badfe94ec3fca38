"""What the frames of one boot say of it: that it is alive, its health, and its offset in time."""

from collections import deque

from .clock import Clock
from .frames import Frame, Sync

_WINDOW_MS = 10_000
_TOLERANCE_MS = 20
_SYNC_AGE_MS = 60_000
_CLOSE_MS = 2_000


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

    def hear(self, frame: Frame, clock: Clock) -> Sync | None:
        """Note a frame, and return the time to answer it with."""
        offset = clock.mono_ms - frame.uptime_ms
        if self.frame is None or frame.uptime_ms > self.frame.uptime_ms:
            self.unsaved |= self.frame is None
            self.frame = frame._replace(body=b"")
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
        return None if clock.doubt else self._hand_out(self.frame.uptime_ms, clock)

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
