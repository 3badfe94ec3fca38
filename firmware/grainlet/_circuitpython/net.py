"""Wi-Fi, TCP and TLS on CircuitPython, where joining and connecting block, up to a timeout."""

import errno
from binascii import a2b_base64

import socketpool
import wifi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_JOIN_S = 8
_CONNECT_S = 2
_NOT_NOW = (errno.EAGAIN, errno.ETIMEDOUT)


class Stream:
    def __init__(self, config: "dict[str, Any]", host: str, port: int, secure: bool) -> None:
        self._wifi = config.get("wifi")
        self._wifi_password = config.get("wifi_password", "")
        self._trusted = (config.get("pin") or config.get("ca")) if secure else None
        # `ssl` always checks the name, and the embedded broker's certificate has one of its own.
        pinned = a2b_base64(config["pin"].split("-----")[2]) if "pin" in config else b""
        self._name = "grainwire" if b"\x0c\x09grainwire" in pinned else host
        self._address = (host, port)
        self._pool = socketpool.SocketPool(wifi.radio)
        self._socket: Any = None

    def open(self) -> None:
        if self._wifi and not wifi.radio.connected:
            wifi.radio.connect(self._wifi, self._wifi_password, timeout=_JOIN_S)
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
