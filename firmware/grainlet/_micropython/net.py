"""TCP and TLS on MicroPython. Only looking up a host name blocks."""

import errno
import select
import socket
import sys
from binascii import a2b_base64

from .._runtime import load, own, system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IN_PROGRESS = (errno.EINPROGRESS, 119)  # ESP-IDF has a number of its own


def _der(pem: str) -> bytes:
    return a2b_base64(pem.split("-----")[2])


class Stream:
    # A Pico W's lwIP has 8,000 bytes for all that is unacknowledged. A write that finds no room
    # waits for up to 10 s, even on a socket that does not block.
    window = 4500 if system.RP2 else 0

    def __init__(self, config: "dict[str, Any]", host: str, port: int, secure: bool) -> None:
        self.wifi: Any = None
        if config.get("wifi"):
            self.wifi = load(own("wifi")).Wifi(config["wifi"], config.get("wifi_password", ""))
        self._pin = _der(config["pin"]) if secure and "pin" in config else None
        self._ca = _der(config["ca"]) if secure and "ca" in config else None
        self._host = host
        self._port = port
        self._address: Any = None
        self._context: Any = None
        self._plain: Any = None
        self._socket: Any = None
        self._attempts = 0

    def open(self) -> None:
        if self.wifi:
            self.wifi.join()

    def close(self) -> None:
        for layer in (self._socket, self._plain):
            try:
                if layer:
                    layer.close()
            except OSError:
                pass
        self._socket = self._plain = None

    def connected(self) -> bool:
        if self._socket:
            return True
        if not self._plain:
            if self.wifi and not self.wifi.joined():
                return False
            self._connect()
        for _, events in self._poller.ipoll(0):
            if events & (select.POLLERR | select.POLLHUP):
                raise OSError("cannot reach the broker")
            self._socket = self._secure() if self._pin or self._ca else self._plain
            return True
        return False

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        return self._socket.write(buffer, start, end - start) or 0

    def readinto(self, buffer: bytearray) -> int:
        count: int | None = self._socket.readinto(buffer)
        if count == 0:
            raise OSError("the broker closed the connection")
        return count or 0

    def _connect(self) -> None:
        self._attempts += 1
        if not self._address or not self._attempts % 8:  # the lookup blocks, so it is rare
            found = socket.getaddrinfo(self._host, self._port, socket.AF_INET, socket.SOCK_STREAM)
            if not found:
                raise OSError("cannot find " + self._host)
            self._address = found[0][-1]
        self._plain = plain = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
        plain.setblocking(False)
        no_delay = getattr(socket, "TCP_NODELAY", 1 if sys.platform in ("linux", "darwin") else 0)
        if no_delay:
            plain.setsockopt(6, no_delay, 1)
        try:
            plain.connect(self._address)
        except OSError as error:
            if error.errno not in _IN_PROGRESS:
                raise
        self._poller: Any = select.poll()
        self._poller.register(plain, select.POLLOUT)

    def _secure(self) -> "Any":
        import tls

        if not self._context:
            context = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
            if self._pin:
                # Comparing the certificate itself needs no clock. A mismatch ends the handshake.
                context.verify_mode = tls.CERT_OPTIONAL
                context.verify_callback = self._check_pin
            else:
                context.load_verify_locations(self._ca)
            self._context = context
        return self._context.wrap_socket(
            self._plain, do_handshake_on_connect=False, server_hostname=self._host
        )

    def _check_pin(self, certificate: memoryview, depth: int) -> int:
        return 0 if depth or bytes(certificate) == self._pin else -0x3000  # a fatal X.509 error
