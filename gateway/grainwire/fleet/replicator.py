"""Pass after pass beside a running gateway, which never waits for its hub."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path

from ..oms.errors import GrainwireError
from ..store.postgres.connection import HubUrl
from ..store.postgres.hub import Hub
from ..store.sqlite.folder import DataFolder
from .passes import Outcome, Replication, enlist

_LONGEST_PAUSE_S = 30
_LAST_PASS_S = 5
_BATCH_BYTES = 1 << 18  # smaller than a lone pass takes, to keep a running gateway small

_log = logging.getLogger(__name__)


class Replicator:
    ready = True
    failure: str | None = None

    def __init__(
        self,
        data: Path,
        url: str,
        name: str | None,
        robots: Sequence[str] | None,
        interval_s: float,
    ) -> None:
        self._shown = str(HubUrl(url))
        self._data = data
        self._url = url
        self._name = name
        self._robots = robots
        self._interval_s = interval_s
        self._trouble: str | None = None
        self._told: set[str] = set()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_at_it, name="hub", daemon=True)

    def start(self) -> None:
        with DataFolder(self._data) as folder:
            enlist(folder, self._robots)
        self._thread.start()

    def stop(self) -> None:
        """After one more pass, if the hub is quick about it. A pass that is cut loses nothing."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_LAST_PASS_S)

    def describe(self) -> str:
        return f"hub {self._shown}" + (f" ({self._trouble})" if self._trouble else "")

    def _keep_at_it(self) -> None:
        pause_s = 0.0
        while not self._stopping.wait(pause_s):
            try:
                self._run_passes()
            except (GrainwireError, OSError) as error:
                pause_s = min(max(2 * pause_s, 0.5) if self._trouble else 0.5, _LONGEST_PAUSE_S)
                self._report(str(error))
            except Exception as error:  # the readings must go on arriving, whatever the hub holds
                pause_s = _LONGEST_PAUSE_S
                if self._trouble != (trouble := f"a pass failed with {type(error).__name__}"):
                    _log.exception(trouble)
                self._trouble = trouble

    def _run_passes(self) -> None:
        with DataFolder(self._data) as folder, Hub(self._url) as hub:
            replication = Replication(folder, hub, self._name, _BATCH_BYTES)
            while True:
                last = self._stopping.is_set()
                self._tell(replication.run())
                self._report(None)
                if last:
                    return
                self._stopping.wait(self._interval_s)

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            _log.warning("%s; this gateway goes on, and will try again", trouble)
        elif self._trouble and not trouble:
            _log.info("the hub %s is up to date again", self._shown)
        self._trouble = trouble

    def _tell(self, outcome: Outcome) -> None:
        for name in outcome.boards:
            _log.info("the board %s has moved here", name)
        lines = outcome.troubles()
        for line in lines:
            if line not in self._told:
                _log.warning("%s", line)
        self._told = set(lines)
