"""The gateway holds every reading that it commits against the safety rules, step or no step."""

import logging
import math
import threading
from dataclasses import dataclass

from ..oms.errors import GrainError, GrainwireError
from ..oms.grain import Grain
from ..store.breaches import breach_grain
from ..store.limits import Limits
from ..store.sqlite import arrivals
from ..store.sqlite.folder import DataFolder

_LOOK_S = 0.2
_IDLE_LOOKS = 50  # with no limit in force, the feed is not read, and begins anew so often
_BATCH = 2000  # readings
_APART_MS = 1000  # a value that wavers about its limit breaks it once
_BURST, _EVERY_MS = 10, 60_000  # records of one limit on one channel: at once, and after that
_MAX_UNSTORED = 1000

_log = logging.getLogger(__name__)


@dataclass
class Episodes:
    """Of one limit on one channel, by the readings' own times."""

    _is_over: bool = False
    _last_ms: float = -math.inf
    _paid_ms: float = -math.inf

    def begins_one(self, time_ms: int, breaks: bool) -> bool:
        """For each reading: whether it is to be recorded."""
        was_over, self._is_over = self._is_over, breaks
        if not breaks:
            return False
        last_ms, self._last_ms = self._last_ms, time_ms
        if time_ms < last_ms - _EVERY_MS:  # a clock went back
            self._paid_ms = -math.inf
        is_new = not was_over and abs(time_ms - last_ms) >= _APART_MS
        if not is_new or self._paid_ms - time_ms > (_BURST - 1) * _EVERY_MS:
            return False
        self._paid_ms = max(self._paid_ms, time_ms) + _EVERY_MS
        return True


class Sentry:
    def __init__(self, folder: DataFolder) -> None:
        """Nothing else may use `folder`'s connection."""
        self._folder = folder
        self._limits = Limits(folder)
        self._feed, self._idle_looks = folder.raw_feed(), 0
        self._last_row = arrivals.last_row(folder)
        self._episodes: dict[tuple[object, ...], Episodes] = {}
        self._unstored: list[Grain] = []
        self._trouble = ""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sentry", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """After it has seen all that is committed."""
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopping.wait(_LOOK_S)
            try:
                while self._look():
                    self._store()
                self._store()
            except (GrainwireError, OSError) as error:
                if str(error) != self._trouble:
                    _log.warning("breaches of the safety rules cannot be recorded now: %s", error)
                self._trouble = str(error)

    def _look(self) -> bool:
        """True if there may be more."""
        folder, limits = self._folder, self._limits
        with folder.database.snapshot():
            limits.refresh()
            if not limits.in_force:
                self._idle_looks += 1
                if self._idle_looks % _IDLE_LOOKS == 0:
                    self._feed, self._last_row = folder.raw_feed(), arrivals.last_row(folder)
                return False
            fed = self._feed.poll(_BATCH)
            readings = [reading for reading in fed if reading.sensor.device]
            readings += arrivals.observed_after(folder, self._last_row)
            self._last_row = arrivals.last_row(folder)
            for gauge, reading, value in limits.measured(limits.in_force, readings):
                key = (gauge.limit, gauge.sensor.key, gauge.channel)
                episodes = self._episodes.setdefault(key, Episodes())
                if episodes.begins_one(reading.time_ms, value is not None):
                    grain = breach_grain(gauge, reading, value or "", folder.keys.gateway)
                    _log.warning("breach: %r", grain.fields["content"])
                    self._unstored += [grain] * (len(self._unstored) < _MAX_UNSTORED)
        return len(fed) >= _BATCH

    def _store(self) -> None:
        if not self._unstored:
            return
        with self._folder.writing.transaction():
            for grain in self._unstored:
                try:
                    self._folder.writing.put(grain)
                except GrainError as error:
                    _log.warning("a breach cannot be recorded: %s", error)
        self._unstored.clear()
