"""The serial ports of devices that print their readings as lines. Nothing is written to them."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from ..ingest.foreign.lines import Heading
from ..ingest.foreign.messages import Message
from ..ingest.foreign.source import LINES, Source, source_of
from ..ingest.reception import Reception
from ..ingest.roster import Roster

_SCAN_S = 0.25
_MID_LINE_S = 0.05  # what comes sooner after the opening may be the rest of a line
_MAX_LINE = 4096  # bytes; at the wrong speed, no line may ever end

_log = logging.getLogger(__name__)


def line_sources(roster: Roster) -> dict[bytes, Source]:
    sources = ((device.id, source_of(device)) for device in roster.devices())
    return {device: source for device, source in sources if source and source.way == LINES}


class _Port:
    def __init__(self, reception: Reception, device: bytes, source: Source) -> None:
        self.source, self.path = source, os.path.realpath(source.port)
        self._reception, self._device = reception, device
        self._serial = serial.Serial(self.path, source.baud, timeout=0.1, exclusive=True)
        self._closing = False
        time.sleep(_MID_LINE_S)
        self.thread = threading.Thread(target=self._read, daemon=True)
        self.thread.start()

    def close(self) -> None:
        self._closing = True
        self.thread.join()

    def _read(self) -> None:
        heading, held = Heading(), b""
        try:
            is_cut = bool(self._serial.in_waiting)
            while not self._closing:
                held += self._serial.read(self._serial.in_waiting or 1)
                *lines, held = re.split(rb"[\r\n]", held)
                if is_cut and lines:
                    lines, is_cut = lines[1:], False
                for line in lines:
                    self._take(line.strip(b"\0 \t"), heading)
                if len(held) > _MAX_LINE:
                    if not is_cut:
                        self._reception.reject("printed line that never ended", self.source.port)
                    held, is_cut = b"", True
        except OSError:
            _log.warning("%s has gone away", self.source.port)
        finally:
            with suppress(OSError):
                self._serial.close()

    def _take(self, line: bytes, heading: Heading) -> None:
        if heading.takes(line.decode(errors="replace")):
            _log.info("%s labels its values %s", self.source.port, ", ".join(heading.labels))
        elif line:
            self._reception.receive_foreign(self._device, Message(line, "\t".join(heading.labels)))


class LinePorts:
    failure = None
    ready = True

    def __init__(self, reception: Reception) -> None:
        self.troubles: dict[bytes, str] = {}  # why a device's port is not open
        self._reception = reception
        self._open: dict[bytes, _Port] = {}
        self._lent: set[str] = set()
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def start(self) -> None:
        self.scan()
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self.scan()

    def describe(self) -> str:
        ports = sorted(source.port for source in line_sources(self._reception.roster).values())
        return f"printed lines on {', '.join(ports)}" if ports else ""

    @contextmanager
    def lend(self, path: str) -> Iterator[None]:
        """Leave a port to another program until the block ends."""
        self._lent.add(path := os.path.realpath(path))
        self.scan()
        try:
            yield
        finally:
            self._lent.discard(path)

    def _watch(self) -> None:
        while not self._stopping.wait(_SCAN_S):
            self.scan()

    def scan(self) -> None:
        """Open and close ports, as devices and cables have come and gone."""
        with self._lock:
            wanted = {} if self._stopping.is_set() else line_sources(self._reception.roster)
            wanted = {d: s for d, s in wanted.items() if os.path.realpath(s.port) not in self._lent}
            for device, port in list(self._open.items()):
                now = wanted.get(device)
                is_same = now and (now.port, now.baud) == (port.source.port, port.source.baud)
                if not (is_same and port.thread.is_alive()):
                    self._open.pop(device).close()
            troubles = {}
            for device in wanted.keys() - self._open.keys():
                try:
                    self._open[device] = _Port(self._reception, device, wanted[device])
                    _log.info("reading lines from %s", wanted[device].port)
                except (OSError, ValueError) as error:
                    troubles[device] = _why_not(wanted[device].port, error)
                    if troubles[device] != self.troubles.get(device):
                        _log.warning("%s; waiting for it", troubles[device])
            self.troubles = troubles


def _why_not(port: str, error: Exception) -> str:
    return f"{port} cannot be opened: {error}" if os.path.exists(port) else f"{port} is not there"
