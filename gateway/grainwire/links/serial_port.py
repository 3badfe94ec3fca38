"""One open serial port: packets, DTLS, and a thread that reads."""

import logging
import threading
import time
from contextlib import suppress

import serial

from ..ingest.reception import Reception
from . import packets
from .dtls import DtlsServer, is_hello

_MAX_LINES_A_MINUTE = 600
# What a board wrote before the port was opened waits in its buffers, with pieces missing.
_STALE_BYTES = 512
_STALE_S = 0.05  # by when all of that has come
_log = logging.getLogger(__name__)


class SerialPort:
    """Writes nothing until a board has sent a whole packet, so other equipment is left alone."""

    def __init__(self, path: str, baud: int, reception: Reception) -> None:
        self.path = path
        self.heard_at: float | None = None
        self.opened_at = time.monotonic()
        self._reception = reception
        # The defaults raise DTR and RTS together: a Pico needs DTR, and RTS alone resets an ESP32.
        self._serial = serial.Serial(path, baud, timeout=0.1, write_timeout=0.05, exclusive=True)
        self._dtls = DtlsServer(self._find_key, self._write, self._reject)
        self._lock = threading.RLock()
        self._lines = (0, 0)  # a minute, and the lines logged in it
        self._closing = False
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def device(self) -> bytes | None:
        """Who is on the line, by the key that it has proven."""
        identity = self._dtls.identity
        return bytes.fromhex(identity[:16].decode()) if identity else None

    def close(self) -> None:
        self._closing = True
        self._thread.join()

    def _read(self) -> None:
        decoder = packets.Decoder()
        taken = 0
        time.sleep(_STALE_S)
        try:
            while not self._closing:
                data = self._serial.read(self._serial.in_waiting or 1)
                stale = taken - decoder.held < _STALE_BYTES
                items = decoder.feed(data) if data else decoder.pause()
                taken += len(data)
                for item in _newest_hello_alone(items):
                    if item is not None or not stale:
                        self._take(item)
                with self._lock:
                    self._dtls.tick()
        except OSError:
            _log.warning("%s has gone away", self.path)
        finally:
            with self._lock, suppress(OSError):
                self._serial.close()

    def _take(self, item: bytes | str | None) -> None:
        if item is None:
            self._reject("noise on a serial port")
        elif isinstance(item, str):
            self._log_line(item)
        else:
            self.heard_at = time.monotonic()
            with self._lock:
                frames = self._dtls.receive(item)
                device = self.device
            for frame in frames:
                self._reception.receive(frame, self._reply, device or b"")

    def _log_line(self, line: str) -> None:
        minute = int(time.monotonic() // 60)
        count = self._lines[1] + 1 if self._lines[0] == minute else 1
        self._lines = (minute, count)
        if count <= _MAX_LINES_A_MINUTE:
            _log.info("%s prints: %s", self.path, line)

    def _find_key(self, identity: bytes) -> bytes | None:
        device, _, number = identity.decode(errors="replace").partition("-")
        try:
            member = (
                self._reception.roster.get(bytes.fromhex(device)) if len(device) == 16 else None
            )
        except ValueError:
            return None
        return (
            next((k.dtls for k in member.keys if str(k.number) == number), None) if member else None
        )

    def _reply(self, ack: bytes) -> None:
        with self._lock:
            self._dtls.send(ack)

    def _write(self, datagram: bytes) -> None:
        with suppress(OSError):  # the board asks again, and the reader notices a port that is gone
            self._serial.write(packets.encode(datagram))

    def _reject(self, reason: str) -> None:
        self._reception.reject(reason, self.path)


def _newest_hello_alone(items: list[bytes | str | None]) -> list[bytes | str | None]:
    """The board has given up on the others, and would take an answer to one for its own."""
    hellos = [at for at, item in enumerate(items) if isinstance(item, bytes) and is_hello(item)]
    return [item for at, item in enumerate(items) if at not in hellos[:-1]]
