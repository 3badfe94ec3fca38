"""What follows an add, on threads that exist only while there is something to do.

Commits have a thread of their own, so that no model can hold them up.
"""

import logging
import threading
import time
from collections.abc import Callable

from .view import View
from .working import Working

_log = logging.getLogger(__name__)

_EARLY = 0.8  # of the flush interval, so that the commit ends within it
_RETRY_S = 1.0
_SHORTEST_POLL_S = 0.05
_LONGEST_WAIT_S = 86400.0


class Background:
    """`extract` looks for entities, and is None where there is no language model."""

    def __init__(self, view: View, working: Working, extract: Callable[[], None] | None) -> None:
        self._view = view
        self._working = working
        self._extract = extract
        self._delay_s = view.config.flush_interval * _EARLY
        self._committing = Chore(self._commit, _RETRY_S)
        self._embedding = Chore(view.embedder.catch_up)
        self._extraction = Chore(self._run_extraction)
        self._progress = threading.Condition()
        self._extracted_at = time.monotonic()
        self._due = self._done = 0  # extractions

    def added(self) -> None:
        """Under the view's lock."""
        self._committing.after(self._delay_s)
        if (
            self._extract
            and self._working.flushes >= self._view.config.entity_extract_flush_interval
        ):
            self._call_extraction()

    def settle_entities(self) -> bool:
        """Whoever asks for entities waits a while for an extraction that is due."""
        due, patience = self._due, min(self._view.config.model_patience, _LONGEST_WAIT_S)
        with self._progress:
            return self._progress.wait_for(lambda: self._done >= due, patience)

    def stop(self) -> None:
        for chore in (self._committing, self._extraction, self._embedding):
            chore.stop()

    def _commit(self) -> None:
        with self._view.lock:
            self._view.refresh()
            if self._view.embedder:
                self._embedding.after(0)
            if self._extract and self._working.flushes:
                waited = time.monotonic() - self._extracted_at
                if waited >= self._view.config.entity_extract_time_interval:
                    self._call_extraction()
                else:
                    self._committing.after(max(self._delay_s, _SHORTEST_POLL_S))

    def _run_extraction(self) -> None:
        due = self._due
        try:
            if self._extract:
                self._extract()
        finally:
            with self._progress:
                self._done = due
                self._progress.notify_all()

    def _call_extraction(self) -> None:
        self._working.flushes, self._extracted_at = 0, time.monotonic()
        self._due += 1
        self._extraction.after(0)


class Chore:
    """Runs a function on a thread of its own, a while after it is first asked for."""

    def __init__(self, function: Callable[[], None], retry_s: float | None = None) -> None:
        self._function = function
        self._retry_s = retry_s
        self._timer: threading.Timer | None = None
        self._stopped = False
        self._asking = threading.Lock()
        self._running = threading.Lock()

    def after(self, delay_s: float) -> None:
        if self._timer is None:
            with self._asking:
                if self._timer is None and not self._stopped:
                    self._timer = threading.Timer(min(delay_s, _LONGEST_WAIT_S), self._run)
                    self._timer.daemon = True
                    self._timer.start()

    def stop(self) -> None:
        """Waits for a run that has begun."""
        with self._asking:
            self._stopped = True
            if timer := self._timer:
                timer.cancel()
        with self._running:
            pass
        if timer:
            timer.join()

    def _run(self) -> None:
        with self._running:
            with self._asking:
                self._timer = None
            try:
                if not self._stopped:
                    self._function()
            except Exception as error:
                _log.warning("the memory could not finish its work in the background: %s", error)
                if self._retry_s:
                    self.after(self._retry_s)
