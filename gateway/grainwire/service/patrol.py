"""The gateway's slow round of its own store, so that damage shows before anyone reads it."""

import logging
import threading
import time
from pathlib import Path
from typing import Any

from ..oms.errors import GrainwireError
from ..store.damage import REPAIR
from ..store.database import DamagedError
from ..store.sqlite import checkup
from ..store.sqlite.folder import DataFolder, locate
from ..times import now_ms

_FIRST_S = 5
_REST_S = (30, 86_400)  # between two rounds, at least and at most
_BYTES_A_SECOND = 20_000  # over a round and its rest: 400 MB take about six hours
_PAUSE = 9  # times as long as each step took

_log = logging.getLogger(__name__)


class Patrol:
    def __init__(self, data: Path) -> None:
        self.unnoted: dict[str, Any] | None = None  # damage of which the disk took no note
        self._data = data
        self._has_found = False
        self._stopping = threading.Event()
        self._stirred = threading.Event()
        self._thread = threading.Thread(target=self._run, name="patrol", daemon=True)
        self._thread.start()

    def hasten(self) -> None:
        if not self._has_found:
            self._stirred.set()

    def stop(self) -> None:
        self._stopping.set()
        self._stirred.set()
        self._thread.join(1)  # SQLite may be in the middle of a large table

    def _run(self) -> None:
        rest_s: float = _FIRST_S
        while not (self._stirred.wait(rest_s) and self._stopping.is_set()):
            self._stirred.clear()
            try:
                self._round()
                size = locate(self._data)[0].stat().st_size
            except DamagedError as error:
                self._report(str(error))
                size, self.unnoted = 0, {"found_ms": now_ms(), "fault": str(error)}
            except (GrainwireError, OSError) as error:
                _log.debug("the store could not be checked: %s", error)
                size = 0
            rest_s = min(max(_REST_S[0], size / _BYTES_A_SECOND), _REST_S[1])
            if self._stopping.wait(_FIRST_S):
                return

    def _round(self) -> None:
        """On a new connection, which has no page in its cache."""
        with DataFolder(self._data) as folder:
            folder.database.run("PRAGMA cache_size = 32")
            began = time.monotonic()
            for fault in checkup.steps(folder):
                if fault:
                    checkup.note(folder, fault)
                    found = {"found_ms": now_ms(), "fault": fault}
                    self.unnoted = None if checkup.noted(folder) else found
                    self._report(f"the store is damaged: {fault}; {REPAIR}")
                    return
                if self._stopping.wait(_PAUSE * (time.monotonic() - began)):
                    return
                began = time.monotonic()

    def _report(self, text: str) -> None:
        if not self._has_found:
            _log.error("%s", text)
        self._has_found = True
