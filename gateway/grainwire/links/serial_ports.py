"""Keeps serial ports open as they come and go. A board is known by its key, not by its port."""

import glob
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..ingest.foreign.source import is_board
from ..ingest.reception import Reception
from . import usb
from .line_ports import line_sources

if TYPE_CHECKING:
    from .serial_port import SerialPort

_SCAN_S = 0.25
_USB_SCAN_S = 2
_LISTEN_S = 30  # a board speaks at least this often; a port found by search is then let go
_REST_S = 30

_log = logging.getLogger(__name__)


class SerialPorts:
    failure = None
    ready = True

    def __init__(self, reception: Reception, patterns: list[str], baud: int) -> None:
        """With no pattern, or while one matches nothing, USB is searched for missing boards."""
        self._reception = reception
        self._patterns = patterns
        self._baud = baud
        self._open: dict[str, SerialPort] = {}
        self._lent: set[str] = set()
        self._printing: set[str] = set()  # the ports of devices that print lines
        self._resting: dict[str, tuple[float, float]] = {}  # until when, and for how long
        self._troubles: dict[str, str] = {}
        self._searched_at = 0.0
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        self._scan()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        with self._lock:
            for port in self._open.values():
                port.close()
            self._open.clear()

    def describe(self) -> str:
        return "serial on " + (", ".join(self._patterns) or "USB ports with enrolled boards")

    def paths(self) -> dict[bytes, str]:
        """Where each connected device is."""
        return {device: port.path for port in list(self._open.values()) if (device := port.device)}

    @contextmanager
    def lend(self, path: str) -> Iterator[None]:
        """Leave a port to another program until the block ends."""
        path = os.path.realpath(path)
        with self._lock:
            self._lent.add(path)
            if port := self._open.pop(path, None):
                port.close()
        try:
            yield
        finally:
            with self._lock:
                self._lent.discard(path)
                self._resting.clear()

    def _watch(self) -> None:
        while not self._stopping.wait(_SCAN_S):
            self._scan()

    def _scan(self) -> None:
        with self._lock:
            if self._stopping.is_set():
                return
            matches = {pattern: glob.glob(pattern) for pattern in self._patterns}
            named = {os.path.realpath(path) for paths in matches.values() for path in paths}
            printing = line_sources(self._reception.roster).values()
            self._printing = {os.path.realpath(source.port) for source in printing}
            self._close_finished(named)
            for pattern, paths in matches.items():
                if not paths:
                    self._report(pattern, "no such port; waiting for it")
            for path in named:
                self._try(path)
            if not (matches and all(matches.values())):
                self._search()

    def _close_finished(self, named: set[str]) -> None:
        now = time.monotonic()
        for path, port in list(self._open.items()):
            stranger = path not in named and not port.heard_at and now - port.opened_at > _LISTEN_S
            if stranger:
                rest = min(2 * self._resting.get(path, (0, _REST_S / 2))[1], 3600)
                self._resting[path] = (now + rest, rest)
            if stranger or not port.alive or path in self._printing:
                self._open.pop(path).close()

    def _search(self) -> None:
        now = time.monotonic()
        if now - self._searched_at < _USB_SCAN_S:
            return
        self._searched_at = now
        wired = {
            device.id
            for device in self._reception.roster.devices()
            if is_board(device) and not str(device.link).startswith("mqtt")
        }
        if not wired - self.paths().keys():
            return
        present = usb.board_ports()
        self._resting = {path: rest for path, rest in self._resting.items() if path in present}
        for path in present:
            rested = now >= self._resting.get(path, (0, 0))[0]
            # Reading a port that another program has open would steal its bytes.
            if rested and path not in self._open and not usb.holders(path):
                self._try(path)

    def _try(self, path: str) -> None:
        if path in self._open or path in self._lent or path in self._printing:
            return
        try:
            from .serial_port import SerialPort  # with pyOpenSSL, which most hosts never need

            self._open[path] = SerialPort(path, self._baud, self._reception)
        except (OSError, ValueError) as error:
            self._report(path, f"{error}; `grainwire doctor` may say why")
        else:
            self._troubles.pop(path, None)
            _log.info("listening on %s", path)

    def _report(self, path: str, trouble: str) -> None:
        if self._troubles.get(path) != trouble:
            self._troubles[path] = trouble
            _log.warning("%s: %s", path, trouble)
