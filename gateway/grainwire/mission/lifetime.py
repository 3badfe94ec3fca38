"""A robot's program from its start to its end: the runs under way, and how it ended."""

import atexit
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..oms.errors import GrainwireError
from .awaiting import CTRL_C
from .interruption import Cause, Effect, Interruption
from .ledger import Ledger
from .logbook import Logbook

_CLOSED = Cause("the robot was closed", Effect.PAUSE)


def _last_uncaught() -> BaseException | None:
    """At a prompt, an error ends nothing."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


class Lifetime:
    def __init__(self, log: Logbook, ledger: Ledger) -> None:
        self._log, self._ledger = log, ledger
        self._lock = threading.RLock()
        self._running: set[Interruption] = set()
        self._is_closed = False
        self._error: BaseException | None = None
        self._error_before = _last_uncaught()
        atexit.register(self._at_exit)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around each call that runs steps or waits."""
        interruption = Interruption(self._look)
        with self._lock:
            if self._is_closed:
                raise GrainwireError("this robot has been closed")
            self._running.add(interruption)
        try:
            with interruption.entered():
                yield
        finally:
            with self._lock:
                self._running.remove(interruption)
                self._close_if_due()

    def close(self, error: BaseException | None) -> None:
        """Runs are stopped. The last to end closes the store, since it has a record to write."""
        with self._lock:
            if not self._is_closed:
                self._is_closed, self._error = True, error
                for interruption in self._running:
                    interruption.interrupt(_CLOSED)
                self._close_if_due()

    def _close_if_due(self) -> None:
        if self._is_closed and not self._running:
            atexit.unregister(self._at_exit)
            with self._log.alone() as storage, storage:
                self._ledger.close(self._error)

    def _uncaught(self) -> BaseException | None:
        return None if (error := _last_uncaught()) is self._error_before else error

    def _look(self) -> Cause | None:
        """Ctrl-C reaches only the main thread, and Python then waits for the others."""
        return CTRL_C if isinstance(self._uncaught(), KeyboardInterrupt) else None

    def _at_exit(self) -> None:
        if not self._running:  # a daemon thread's run is cut off as by a kill
            with suppress(GrainwireError, OSError):
                self._ledger.close(self._uncaught())
