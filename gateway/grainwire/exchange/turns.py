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
        is_shared = storage.path is not None and live_state(storage.path)
        self._pause_s = _PAUSE_FOR_A_GATEWAY_S if is_shared else _PAUSE_S

    @contextmanager
    def take(self) -> Iterator[None]:
        """A transaction, and then a pause, since a waiting writer looks only now and then."""
        with self._writing.transaction():
            start = time.monotonic()
            yield
        time.sleep(min(time.monotonic() - start, self._pause_s))
