"""Forward jumps of the host's clock, which must not make anything older.

The clock is held against the host's uptime, so a jump shows even if no gateway ran at the time.
Nobody can know whether a jump was true. But once a rule's age has passed since, all that was stored
before it is old enough either way. So a jump is left out of ages for that long, and then forgotten.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from .damage import UNREADABLE
from .database import Database

LAST_RUN = "last_run_ms"  # the setting with the last trusted time at which readings came
_SETTING = "clock"
_LEAST_MS = 2_000
_KEPT = 1000
_BELIEVED_SHARE = 4  # a host may have been switched off for this fraction of a rule's age


@dataclass(frozen=True)
class Jumps:
    host_boot: str = ""
    offset_ms: int = 0  # the clock minus the uptime
    sure_offset_ms: int | None = None  # the same, when it was last trusted in this boot
    seen_ms: int | None = None  # what the clock last said
    # Oldest first: each one's size, the time after it, and whether the host was restarted in it.
    jumps: list[tuple[int, int, bool]] = field(default_factory=list)

    @classmethod
    def load(cls, database: Database) -> "Jumps":
        if text := database.setting(_SETTING):
            with suppress(*UNREADABLE):
                known = json.loads(text)
                return cls(**known | {"jumps": [(int(a), int(b), c) for a, b, c in known["jumps"]]})
        return cls(seen_ms=database.setting(LAST_RUN))

    def save(self, database: Database) -> None:
        with database.urgently(), database.transaction():
            database.set(_SETTING, json.dumps(asdict(self)))

    def after(self, host_boot: bytes, wall_ms: int, mono_ms: int, *, sure: bool) -> "Jumps":
        """With one more look at the host's clocks."""
        offset, restarted = wall_ms - mono_ms, host_boot.hex() != self.host_boot
        if restarted:
            size = 0 if self.seen_ms is None else offset - self.seen_ms
        else:
            size = offset - self.offset_ms
        if not (restarted or self.is_step_to(offset)):
            offset = self.offset_ms
        jumps = self.jumps
        if size > _LEAST_MS:
            jumps = [*jumps, (size, wall_ms, restarted)][-_KEPT:]
        elif size < -_LEAST_MS and not restarted:
            jumps = _undone(jumps, -size)
        elif restarted and self.seen_ms is not None and wall_ms < self.seen_ms:
            jumps = _undone(jumps, self.seen_ms - wall_ms)
        trusted = offset if sure else None if restarted else self.sure_offset_ms
        return Jumps(host_boot.hex(), offset, trusted, wall_ms, jumps)

    def is_step_to(self, offset_ms: int) -> bool:
        return abs(offset_ms - self.offset_ms) > _LEAST_MS

    def is_news_to(self, other: "Jumps") -> bool:
        return replace(self, seen_ms=other.seen_ms) != other

    def believed(self) -> "Jumps":
        return replace(self, sure_offset_ms=self.offset_ms, jumps=[])

    def trusted_offset_ms(self, host_boot: bytes) -> int | None:
        return self.sure_offset_ms if host_boot.hex() == self.host_boot else None

    def has_jumped_since(self, time_ms: int) -> bool:
        return any(at_ms > time_ms for _, at_ms, _ in self.jumps)

    def earliest_now_ms(self, age_ms: int) -> int:
        """The time by which to judge whether something is of this age."""
        now = self.seen_ms or 0
        for size, at_ms, restarted in reversed(self.jumps):
            if now - at_ms >= age_ms:
                break
            if not (restarted and size <= age_ms // _BELIEVED_SHARE):
                now -= size
        return now

    def held_back_ms(self, age_ms: int) -> int:
        """By how much this age is reckoned short."""
        return (self.seen_ms or 0) - self.earliest_now_ms(age_ms)


def _undone(jumps: list[tuple[int, int, bool]], back_ms: int) -> list[tuple[int, int, bool]]:
    """A step back takes the latest jumps back."""
    jumps = list(jumps)
    while jumps and back_ms > 0:
        size, at_ms, restarted = jumps.pop()
        if size - back_ms > _LEAST_MS:
            jumps.append((size - back_ms, at_ms - back_ms, restarted))
        back_ms -= size
    return jumps
