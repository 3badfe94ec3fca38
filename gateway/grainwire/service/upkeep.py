"""The running gateway's chores, a small step at a time: sealing readings, and retention."""

import logging
from collections.abc import Iterator

from ..oms.errors import GrainwireError
from ..store.retention import apply_rules
from ..store.sqlite.folder import DataFolder

_SEAL_INTERVAL_MS = 3_600_000
_RETENTION_INTERVAL_MS = 600_000

_log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, folder: DataFolder, mono_ms: int) -> None:
        self._folder = folder
        self._sealed_ms = mono_ms
        self._started_ms = mono_ms - _RETENTION_INTERVAL_MS
        self._steps: Iterator[int] = iter(())

    def step(self, mono_ms: int, trusted_ms: int | None) -> None:
        """While the time is not trusted, nothing is removed for its age."""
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
            self._steps = self._round(trusted_ms or 0)

    def _round(self, now_ms: int) -> Iterator[int]:
        self._folder.memory_writer.recover()  # what a robot's program left when it was killed
        yield from apply_rules(self._folder, now_ms)

    def seal(self) -> None:
        try:
            if self._folder.segments.journal_size():
                self._folder.segments.compact()
        except GrainwireError as error:
            _log.warning("the latest readings are stored, but not sealed yet: %s", error)
