"""DTLS through MicroPython's own `tls`, which has pre-shared keys from 1.29."""

import io

import tls

from .._frames import MAX_ORDER
from .._runtime import IDLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .._packets import Packets


class _Transport(io.IOBase):
    """What mbedTLS takes for a datagram socket."""

    def __init__(self, packets: "Packets") -> None:
        self._packets = packets
        self.datagram: bytes | None = None

    def write(self, data: bytearray) -> int | None:
        return len(data) if self._packets.send(data) else None

    def readinto(self, buffer: bytearray) -> int | None:
        datagram = self.datagram
        self.datagram = None
        if not datagram or len(datagram) > len(buffer):
            return None
        memoryview(buffer)[: len(datagram)] = datagram
        return len(datagram)

    def ioctl(self, _request: int, _argument: int) -> int:
        return 0


class Client:
    worked = IDLE  # all its work is done inside `receive`

    def __init__(self, packets: "Packets", identity: bytes, secret: bytes, _nonce: object) -> None:
        self._transport = _Transport(packets)
        self._identity = identity
        self._secret = secret
        self._context: Any = None
        self._socket: Any = None
        self._plain = bytearray(MAX_ORDER)
        self.established = False

    def open(self) -> None:
        if self._context is None:
            context = tls.SSLContext(tls.PROTOCOL_DTLS_CLIENT)
            context.verify_mode = tls.CERT_NONE  # the key is the proof; only its suites are offered
            context.psk_identity = self._identity
            context.psk_key = self._secret
            self._context = context
        self._socket = self._context.wrap_socket(self._transport, do_handshake_on_connect=False)

    def close(self) -> None:
        socket = self._socket
        self._socket = None
        self.established = False
        if socket:
            socket.close()

    def send(self, frame: bytearray, length: int) -> None:
        if self._socket.write(frame, length) != length:
            raise OSError("the DTLS handshake did not finish")

    def receive(self, datagram: bytes | None) -> bytes | None:
        self._transport.datagram = datagram
        length = self._socket.readinto(self._plain)
        if length == 0:
            raise OSError("the gateway closed the DTLS session")
        # `tls` does not say when its handshake ends, but the server's Finished ends it.
        if datagram and datagram[:5] == b"\x16\xfe\xfd\x00\x01":
            self.established = True
        return bytes(memoryview(self._plain)[:length]) if length else None
