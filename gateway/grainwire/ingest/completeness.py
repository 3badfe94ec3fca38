"""Up to which moment all of a device's readings are committed, by the host's monotonic clock."""

import math
from collections import deque
from collections.abc import Callable

from .frames import Frame, Run, parse_health

_KEPT = 64
_ASKED_MS = 300  # for so long after someone has asked, what is of use is committed at once
_HABIT = 20  # flushes in a row, after which another one marks no end
_SLOW_TAG_MS = 5000  # a board that hashes in bytecode counts its backlog so long before its uptime


class Completeness:
    def __init__(self) -> None:
        self.until_ms = self._asked_ms = -math.inf
        self._flushes = 0
        # It is complete up to a time, once a boot's readings below some number are committed.
        self._awaited: deque[tuple[bytes, int, float]] = deque(maxlen=_KEPT)
        self._committed = (b"", 0)  # the last boot, and its next number
        self._queued: tuple[int, float] | None = None  # or once so many arrivals are

    @property
    def has_flushed(self) -> bool:
        """Its last word was a flush, as before it sleeps, exits or waits for something else."""
        return 0 < self._flushes < _HABIT

    def note_readings(self, frame: Frame, has_run: bool) -> None:
        """Of every frame of readings, and every hello."""
        self._flushes = max(1, self._flushes + has_run) if frame.urgent else 0

    def ask(self, now_ms: float) -> None:
        self._asked_ms = now_ms

    def is_asked(self, now_ms: float) -> bool:
        return now_ms - self._asked_ms < _ASKED_MS

    def note_held(self, frame: Frame, taken: int, asked_ms: float) -> bool:
        """A board has answered a prompt. True if that leaves readings to be committed."""
        is_committed = self._committed[0] == frame.boot and 0 < taken <= self._committed[1]
        if is_committed or parse_health(frame.health).get("backlog") == 0:
            self.until_ms = max(self.until_ms, asked_ms)
            return False
        if taken:  # else they are an earlier boot's, and the next prompt will tell
            self._awaited.append((frame.boot, taken, asked_ms))
        return True

    def note_frame(
        self, frame: Frame, run: Run | None, earliest_ms: Callable[[int], float]
    ) -> bool:
        """The same, for a board that takes no prompts. It sends its readings oldest first."""
        if run is None:
            health = parse_health(frame.health)
            if health.get("backlog") == 0:
                ahead_ms = _SLOW_TAG_MS if health["sha256"] == "bytecode" else 1
                self.until_ms = max(self.until_ms, earliest_ms(frame.uptime_ms - ahead_ms))
            return bool(health.get("backlog"))
        if run.boot == frame.boot and run.uptimes:
            self._awaited.append((run.boot, run.end, earliest_ms(run.uptimes[-1])))
        return True

    def note_queue(self, now_ms: float, queued: int) -> None:
        """A device with no frames holds nothing back: what has arrived is all there is."""
        self._queued = self._queued or (queued, now_ms)
        self.note_settled(0)

    def is_awaited(self, run: Run) -> bool:
        """Does it bring the last reading that some answer spoke of?"""
        return any(
            boot == run.boot and run.first < end <= run.end for boot, end, _ in self._awaited
        )

    def note_settled(self, count: int) -> None:
        if self._queued:
            left, then_ms = self._queued[0] - count, self._queued[1]
            self._queued = (left, then_ms) if left > 0 else None
            self.until_ms = max(self.until_ms, then_ms) if left <= 0 else self.until_ms

    def note_commit(self, boot_id: bytes, next_seq: int) -> None:
        self._committed = (boot_id, next_seq)
        for awaited in [one for one in self._awaited if one[0] == boot_id and one[1] <= next_seq]:
            self._awaited.remove(awaited)
            self.until_ms = max(self.until_ms, awaited[2])
