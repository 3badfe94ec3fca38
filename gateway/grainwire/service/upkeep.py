"""The running gateway's chores, a small step at a time: sealing readings, and retention."""

import logging
from collections.abc import Iterator
from contextlib import suppress

from ..ingest.clock import Clock
from ..oms.errors import GrainwireError
from ..store.database import StoreError
from ..store.files import sweep
from ..store.jumps import Jumps
from ..store.retention import apply_rules
from ..store.sqlite import witness
from ..store.sqlite.folder import DataFolder

_SEAL_INTERVAL_MS = 3_600_000
_RETENTION_INTERVAL_MS = 600_000
_LOOK_INTERVAL_MS = 1_000

_log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, folder: DataFolder, jumps: Jumps, host_boot: bytes, clock: Clock) -> None:
        self._folder = folder
        self._host_boot = host_boot
        self._jumps = self._saved = jumps
        self._sealed_ms = clock.mono_ms
        self._started_ms = clock.mono_ms - _RETENTION_INTERVAL_MS
        self._steps: Iterator[int] = iter(())
        self._look(clock)

    def step(self, clock: Clock) -> None:
        """While the time is not trusted, nothing is removed for its age."""
        mono_ms = clock.mono_ms
        # A wrong time can date readings, and be put right again before the next look is due.
        has_stepped = not clock.doubt and self._jumps.is_step_to(clock.offset_ms)
        if has_stepped or mono_ms - self._looked_ms >= _LOOK_INTERVAL_MS:
            self._look(clock)
        if mono_ms - self._sealed_ms >= _SEAL_INTERVAL_MS:
            self._sealed_ms = mono_ms
            self.seal()
        try:
            idle = next(self._steps, None) is None
        except GrainwireError as error:
            _log.warning("retention will be tried again: %s", error)
            return
        if idle and mono_ms - self._started_ms >= _RETENTION_INTERVAL_MS:
            self._started_ms = mono_ms
            self._look(clock)
            self._steps = self._round(self._jumps if clock.sure else None)

    def seal(self) -> None:
        folder = self._folder
        try:
            if folder.segments.journal_size():
                with folder.database.transaction():
                    folder.segments.compact()
                    self._jumps.save(folder.database)  # so that a restart knows how long it took
                self._saved = self._jumps
        except GrainwireError as error:
            _log.warning("the latest readings are stored, but not sealed yet: %s", error)
        if folder.reserve:
            witness.note(folder.database, folder.keys)

    def _look(self, clock: Clock) -> None:
        """At the host's clock and its disk. It writes only what is news."""
        self._looked_ms, folder = clock.mono_ms, self._folder
        if folder.reserve:
            folder.reserve.hold()
        if clock.doubt:  # no time is handed out meanwhile
            return
        with suppress(StoreError):
            if (stored := Jumps.load(folder.database)).is_news_to(self._saved):
                self._jumps = self._saved = stored  # a command has looked too
        self._jumps = self._jumps.after(
            self._host_boot, clock.now_ms, clock.mono_ms, sure=clock.sure
        )
        if self._jumps.is_news_to(self._saved):
            with suppress(StoreError):
                self._jumps.save(folder.database)
                self._saved = self._jumps

    def _round(self, clock: Jumps | None) -> Iterator[int]:
        folder = self._folder
        for litter in (folder.keys.folder, folder.keys.folder.parent):
            sweep(litter)
        folder.memory_writer.recover()  # what a robot's program left when it was killed
        yield from apply_rules(folder, clock)
