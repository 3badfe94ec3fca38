"""Two pseudo-terminals joined like the ends of a serial cable."""

import os
import select
import threading
from collections.abc import Callable
from contextlib import suppress

from ..oms.errors import GrainwireError


class Cable:
    def __init__(self, carry: Callable[[int, bytes], bytes] = lambda _end, data: data) -> None:
        """`carry` sees the bytes that come in at end 0 or 1, and returns those that get across."""
        try:
            import tty
        except ImportError:
            raise GrainwireError(
                "the demo needs pseudo-terminals, which Windows lacks: run it in WSL"
            ) from None
        self._carry = carry
        self._pairs = [os.openpty(), os.openpty()]
        for master, slave in self._pairs:
            tty.setraw(slave)
            os.set_blocking(master, False)
        self.ends = [os.ttyname(slave) for _, slave in self._pairs]
        self._cut = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        if not self._cut:
            self._cut = True
            self._thread.join()
            for pair in self._pairs:
                os.close(pair[0])
                os.close(pair[1])

    def _run(self) -> None:
        masters = [master for master, _ in self._pairs]
        while not self._cut:
            for master in select.select(masters, [], [], 0.05)[0]:
                end = masters.index(master)
                with suppress(BlockingIOError):
                    data = self._carry(end, os.read(master, 4096))
                    # What nobody reads is lost, as on a wire.
                    while data and select.select([], [masters[1 - end]], [], 0.2)[1]:
                        data = data[os.write(masters[1 - end], data) :]
