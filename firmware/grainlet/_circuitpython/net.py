"""TCP and TLS on CircuitPython, where connecting blocks, up to a timeout."""

import errno
from binascii import a2b_base64

import socketpool
import wifi

from .._runtime import load, own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONNECT_S = 2
_NOT_NOW = (errno.EAGAIN, errno.ETIMEDOUT)
_COMMON_NAME = b"\x06\x03\x55\x04\x03"


def _items(der: bytes) -> list[bytes]:
    """The contents of each item in a DER sequence."""
    items = []
    while len(der) > 1:
        start = 2 + (der[1] & 127 if der[1] > 127 else 0)
        end = start + (int.from_bytes(der[2:start], "big") if start > 2 else der[1])
        items.append(der[start:end])
        der = der[end:]
    return items


def _pinned_name(pem: str, host: str) -> str:
    """`ssl` can only take a pin for a trusted root, and always checks the server's name."""
    certificate = a2b_base64(pem.split("-----")[2])
    fields = _items(_items(_items(certificate)[0])[0])
    issuer, _, subject = fields[3:6] if len(fields) > 6 else fields[2:5]  # after any version
    if issuer != subject:
        raise ValueError(
            "CircuitPython can pin only a self-signed certificate: give its ca instead"
        )
    if host.encode() in certificate or _COMMON_NAME not in subject:
        return host
    return _items(subject[subject.index(_COMMON_NAME) :])[1].decode()


class Stream:
    window = 0

    def __init__(self, config: "dict[str, Any]", host: str, port: int, secure: bool) -> None:
        self.wifi: Any = None
        if config.get("wifi"):
            self.wifi = load(own("wifi")).Wifi(config["wifi"], config.get("wifi_password", ""))
        self._trusted = (config.get("pin") or config.get("ca")) if secure else None
        self._name = _pinned_name(config["pin"], host) if secure and "pin" in config else host
        self._address = (host, port)
        self._pool = socketpool.SocketPool(wifi.radio)
        self._socket: Any = None

    def open(self) -> None:
        if self.wifi:
            self.wifi.join()
        pool = self._pool
        try:
            self._socket = pool.socket(pool.AF_INET, pool.SOCK_STREAM)
        except RuntimeError as error:  # out of sockets
            raise OSError(str(error))
        self._socket.setsockopt(pool.IPPROTO_TCP, pool.TCP_NODELAY, 1)
        if self._trusted:
            import ssl

            context = ssl.create_default_context()
            context.load_verify_locations(cadata=self._trusted)
            self._socket = context.wrap_socket(self._socket, server_hostname=self._name)
        self._socket.settimeout(_CONNECT_S)
        self._socket.connect(self._address)
        self._socket.settimeout(0)

    def close(self) -> None:
        socket = self._socket
        self._socket = None
        if socket:
            socket.close()

    def connected(self) -> bool:
        return True

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        try:
            return int(self._socket.send(memoryview(buffer)[start:end]))
        except OSError as error:
            if error.errno in _NOT_NOW:
                return 0
            raise

    def readinto(self, buffer: bytearray) -> int:
        try:
            count: int = self._socket.recv_into(buffer)
        except OSError as error:
            if error.errno in _NOT_NOW:
                return 0
            raise
        if not count:
            raise OSError("the broker closed the connection")
        return count
