"""TCP and TLS on CPython. Only looking up a host name blocks."""

import contextlib
import os
import selectors
import socket
import ssl
from typing import Any

_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Stream:
    window = 0
    wifi = None

    def __init__(self, config: dict[str, Any], host: str, port: int, secure: bool) -> None:
        self._address = (host, port)
        self._pin = ssl.PEM_cert_to_DER_cert(config["pin"]) if secure and "pin" in config else None
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if secure else None
        if self._context and self._pin:
            self._context.check_hostname = False
            self._context.verify_mode = ssl.CERT_NONE  # the pin is checked before a byte is sent
        elif self._context:
            self._context.load_verify_locations(cadata=config["ca"])
        self._socket: Any = None
        self._connected = False

    def open(self) -> None:
        self._socket = socket.socket()
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(BlockingIOError):
            self._socket.connect(self._address)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._connected = False

    def connected(self) -> bool:
        if not self._connected:
            self._connected = self._reached() and self._secured()
        return self._connected

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        try:
            return int(self._socket.send(memoryview(buffer)[start:end]))
        except _NOT_NOW:
            return 0

    def readinto(self, buffer: bytearray) -> int:
        try:
            count: int = self._socket.recv_into(buffer)
        except _NOT_NOW:
            return 0
        if not count:
            raise OSError("the broker closed the connection")
        return count

    def _reached(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_WRITE)
            if not selector.select(0):
                return False
        if failure := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(failure, os.strerror(failure))
        return True

    def _secured(self) -> bool:
        if not self._context:
            return True
        if not isinstance(self._socket, ssl.SSLSocket):
            self._socket = self._context.wrap_socket(
                self._socket, do_handshake_on_connect=False, server_hostname=self._address[0]
            )
        try:
            self._socket.do_handshake()
        except _NOT_NOW:
            return False
        if self._pin and self._socket.getpeercert(binary_form=True) != self._pin:
            raise OSError("the broker's certificate is not the pinned one")
        return True
