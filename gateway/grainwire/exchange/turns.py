"""A long import writes in turns, so that a gateway can run on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..service.control import live_state
from ..store.storage import Storage

READINGS_A_COMMIT = 8192
_PAUSE_S, _PAUSE_FOR_A_GATEWAY_S = 0.005, 0.11


class Turns:
    def __init__(self, storage: Storage) -> None:
        self._writing = storage.writing
        self.is_shared = bool(storage.path is not None and live_state(storage.path))
        self._pause_s = _PAUSE_FOR_A_GATEWAY_S if self.is_shared else _PAUSE_S
        self._next_turn = 0.0

    @contextmanager
    def take(self) -> Iterator[None]:
        """A transaction, a while after the last, since a waiting writer looks only now and then.

        Work that was done in between counts towards that pause.
        """
        if (left_s := self._next_turn - time.monotonic()) > 0:
            time.sleep(left_s)
        with self._writing.transaction():
            start = time.monotonic()
            yield
        end = time.monotonic()
        self._next_turn = end + min(end - start, self._pause_s)
